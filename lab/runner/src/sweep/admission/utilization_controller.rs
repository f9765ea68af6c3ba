//! Limits the rate of starts so that a shard's CPU stays near a target utilisation.
//!
//! A sample's work follows its start by round trips or by seconds, which is too late for feedback
//! alone. So each start is charged its predicted CPU time, and feedback corrects only the remainder.

use std::time::Duration;

/// The kernel throttles a real-time thread that idles too little, and the rows' reader needs CPU time.
const TARGET_UTILIZATION: f64 = 0.91;
/// The bounds of the fraction of the CPU that is given to the samples' predicted CPU time. The rest
/// of the utilisation is the event loop's overhead, and opening and closing sockets.
const MIN_BUDGET: f64 = 0.2;
const MAX_BUDGET: f64 = 0.9;
const INITIAL_BUDGET: f64 = 0.75;
/// A transfer in slow start sends faster than its average, and needs the remainder.
const MAX_TRANSFER_UTILIZATION: f64 = 0.55;
/// The fraction of a relative utilisation error that one reading corrects.
const FEEDBACK_GAIN: f64 = 0.5;
const MAX_BUDGET_GROWTH: f64 = 1.03;
/// A change of the rate takes a sample's duration to have its effect, so for samples that are longer
/// than this the feedback is slower in proportion, down to `MIN_FEEDBACK_SCALE`.
const MAX_FAST_SAMPLE_DURATION: Duration = Duration::from_millis(300);
const MIN_FEEDBACK_SCALE: f64 = 0.15;
/// A sample's weight in the cost ratio decays by 1/e over this much further CPU time.
const COST_DECAY_TIME_S: f64 = 1.0;
/// The initial estimate has the weight of this much measured CPU time.
const PRIOR_WEIGHT_S: f64 = 0.02;

pub struct UtilizationController {
    budget: f64,
    feedback_scale: f64,
    /// Exponentially decaying sums over the completed samples.
    measured_cpu_s: f64,
    estimated_cpu_s: f64,
}

impl UtilizationController {
    pub fn new() -> UtilizationController {
        UtilizationController {
            budget: INITIAL_BUDGET,
            feedback_scale: 1.0,
            measured_cpu_s: PRIOR_WEIGHT_S,
            estimated_cpu_s: PRIOR_WEIGHT_S,
        }
    }

    /// The shortest interval after starting a sample whose estimate is `estimated_cpu_time`.
    pub fn get_start_interval(&self, estimated_cpu_time: Duration) -> Duration {
        estimated_cpu_time.mul_f64(self.measured_cpu_s / self.estimated_cpu_s / self.budget)
    }

    /// Whether the CPU can carry transfers whose estimated utilisations add up to `utilization`.
    pub fn can_carry_transfers(&self, utilization: f64) -> bool {
        utilization * self.measured_cpu_s / self.estimated_cpu_s <= MAX_TRANSFER_UTILIZATION
    }

    pub fn set_sample_duration(&mut self, duration: Duration) {
        self.feedback_scale =
            MAX_FAST_SAMPLE_DURATION.div_duration_f64(duration).clamp(MIN_FEEDBACK_SCALE, 1.0);
    }

    pub fn record_cpu_time(&mut self, estimated_cpu_time: Duration, measured_cpu_time: Duration) {
        let decay = (-measured_cpu_time.as_secs_f64() / COST_DECAY_TIME_S).exp();
        self.measured_cpu_s = self.measured_cpu_s * decay + measured_cpu_time.as_secs_f64();
        self.estimated_cpu_s = self.estimated_cpu_s * decay + estimated_cpu_time.as_secs_f64();
    }

    /// `may_grow` is false while something else limits the rate of starts.
    pub fn record_utilization(&mut self, utilization: f64, may_grow: bool) {
        let max_factor = if may_grow { MAX_BUDGET_GROWTH } else { 1.0 };
        let factor = (TARGET_UTILIZATION / utilization).powf(FEEDBACK_GAIN).min(max_factor);
        self.budget =
            (self.budget * factor.powf(self.feedback_scale)).clamp(MIN_BUDGET, MAX_BUDGET);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the final utilisation on a host where a sample takes `cost_factor` times its estimate,
    /// and where the event loop adds `overhead_factor` to that.
    fn converge_utilization(cost_factor: f64, overhead_factor: f64) -> f64 {
        let (mut controller, estimate) = (UtilizationController::new(), Duration::from_millis(1));
        let mut utilization = 0.0;
        for _ in 0..100 {
            let cpu_time = estimate.mul_f64(cost_factor);
            let interval = controller.get_start_interval(estimate);
            utilization = (overhead_factor * cpu_time.div_duration_f64(interval)).min(1.0);
            (0..50).for_each(|_| controller.record_cpu_time(estimate, cpu_time));
            controller.record_utilization(utilization, true);
        }
        utilization
    }

    #[test]
    fn utilization_converges_to_the_target_despite_a_wrong_estimate() {
        for (cost_factor, overhead_factor) in [(1.0, 1.2), (0.3, 1.2), (5.0, 1.2), (1.0, 3.0)] {
            let utilization = converge_utilization(cost_factor, overhead_factor);
            assert!((utilization - TARGET_UTILIZATION).abs() < 0.01, "{utilization}");
        }
    }

    #[test]
    fn number_of_concurrent_transfers_follows_their_measured_cost() {
        let mut controller = UtilizationController::new();
        assert!(!controller.can_carry_transfers(0.8));
        controller.record_cpu_time(Duration::from_secs(2), Duration::from_secs(1));
        assert!(controller.can_carry_transfers(0.8));
    }

    #[test]
    fn permanent_saturation_does_not_stop_the_starts() {
        let mut controller = UtilizationController::new();
        (0..10_000).for_each(|_| controller.record_utilization(1.0, true));
        assert!(controller.get_start_interval(Duration::from_millis(1)) < Duration::from_millis(6));
    }
}
