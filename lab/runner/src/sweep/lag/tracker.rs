//! Computes an uncorrected sample's lag, step by step.

use std::time::{Duration, Instant};

use pqlab_netns::Side;

use super::validate::{MetricLag, Observations};

/// One call of an endpoint's `process_input` and `flush_output`.
pub struct Step {
    pub side: Side,
    pub cpu_time: Duration,
    pub start_time: Instant,
    pub end_time: Instant,
}

/// The event that a step handled.
pub struct StepInput {
    /// The earliest time at which the endpoint can have become ready.
    pub ready_time: Instant,
    /// When its latest packet would have arrived on an unloaded host.
    pub ideal_arrival_time: Instant,
}

pub struct LagTracker {
    /// Indexed by side.
    endpoints: [EndpointState; 2],
    has_request_body: bool,
}

struct EndpointState {
    /// When its latest step would have ended with a dedicated CPU and no late packet.
    ideal_time: Instant,
    last_step_end: Instant,
    /// How many of its metrics have been recorded.
    metric_count: usize,
}

impl LagTracker {
    pub fn new(start_time: Instant, has_request_body: bool) -> LagTracker {
        let endpoints = Side::BOTH.map(|_| EndpointState {
            ideal_time: start_time,
            last_step_end: start_time,
            metric_count: 0,
        });
        LagTracker { endpoints, has_request_body }
    }

    /// `metrics` are all that the endpoint has reached, in order. Returns how late the step ended,
    /// and whether it reached a new metric.
    pub fn record_step(
        &mut self,
        step: &Step,
        input: &StepInput,
        metrics: &[Duration],
        observations: &mut Observations,
    ) -> (Duration, bool) {
        let state = &mut self.endpoints[step.side as usize];
        state.ideal_time =
            (state.ideal_time.max(input.ideal_arrival_time) + step.cpu_time).min(step.end_time);
        let step_lag = step.end_time - state.ideal_time;
        let wait_time = step.start_time - input.ready_time.max(state.last_step_end);
        // The packet with the first byte, or with a Finished before a body, may not be the latest, so
        // `ideal_arrival_time` is that of a later packet and understates their wait.
        let metric_precedes_latest_input = match step.side {
            Side::Client => state.metric_count == 1,
            Side::Server => self.has_request_body,
        };
        let new_metric = metrics.get(state.metric_count).copied();
        (state.metric_count, state.last_step_end) = (metrics.len(), step.end_time);
        if let Some(time) = new_metric {
            let unobserved_wait =
                if metric_precedes_latest_input { wait_time } else { Duration::ZERO };
            let lag = step_lag.max(unobserved_wait);
            observations.metric_lags.push(MetricLag { time, lag });
        } else if step.side == Side::Client {
            observations.max_step_lag = observations.max_step_lag.max(step_lag);
        }
        (step_lag, new_metric.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lag_includes_waits_for_other_samples_and_excludes_own_steps() {
        let (start_time, from_us) = (Instant::now(), Duration::from_micros);
        let mut tracker = LagTracker::new(start_time, false);
        // The second packet arrives during the first step. The third step's lag does not affect
        // the fourth, whose packet arrives on time.
        let steps = [(100, 500, 600), (200, 10, 610), (1000, 10, 1300), (5000, 10, 5010)];
        let lags_us = steps.map(|(arrival_us, cpu_us, end_us)| {
            let (arrival_time, end_time) =
                (start_time + from_us(arrival_us), start_time + from_us(end_us));
            let cpu_time = from_us(cpu_us);
            let step =
                Step { side: Side::Client, cpu_time, start_time: end_time - cpu_time, end_time };
            let input = StepInput { ready_time: arrival_time, ideal_arrival_time: arrival_time };
            tracker.record_step(&step, &input, &[], &mut Observations::default()).0.as_micros()
        });
        assert_eq!(lags_us, [0, 0, 290, 0]);
    }
}
