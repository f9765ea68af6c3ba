//! Sets how densely one shard packs its connections, so that invalid attempts stay rare.
//!
//! One factor, the *load*, scales both the rate of starts and the tolerated overlap of steps. At 1,
//! the cost estimates are used unchanged. It rises while lag is low, and falls otherwise.

use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

const INITIAL_LOAD: f64 = 0.8;
/// Host stalls do not lower the load below this.
const MIN_STALLED_LOAD: f64 = 0.25;
/// Below this, cache misses between connections add more time than queueing does.
const MIN_CACHE_WARM_LOAD: f64 = 0.25;
const MAX_LOAD: f64 = 3.0;
/// The relative increase over a window of low-lag attempts. A window has as many attempts as there
/// are open connections, since a change takes that long to have an effect.
const GROWTH_RATE: f64 = 0.2;
const MIN_WINDOW_LENGTH: f64 = 100.0;
/// After the load has fallen by this factor, feedback from earlier attempts is ignored.
const BACKOFF_FACTOR: f64 = 0.7;

/// What depends on whether all of a sweep's samples are corrected.
struct Settings {
    min_load: f64,
    /// Elevated lag does not lower the load below this.
    min_elevated_load: f64,
    /// One contended attempt outweighs this many with low lag.
    contention_weight: f64,
    /// Without real-time priority, using more than a fair share of the CPU causes host stalls.
    treats_stall_as_contention: bool,
    /// The bounds of the load at the start of a tier.
    initial_load_bounds: (f64, f64),
    /// The relative variation of the intervals. Even spacing would align each connection's steps with
    /// those of the same few others.
    interval_spread: f64,
    /// The maximum backlog of starts that were postponed while the shard was busy.
    max_start_backlog: Duration,
}

/// At most about 20% of the attempts are invalid.
const CORRECTED_SETTINGS: Settings = Settings {
    min_load: 0.15,
    min_elevated_load: 0.6,
    contention_weight: 4.0,
    treats_stall_as_contention: true,
    initial_load_bounds: (1.0, 1.0),
    interval_spread: 0.2,
    max_start_backlog: Duration::from_millis(2),
};
/// At most about 7% of the attempts are invalid.
const UNCORRECTED_SETTINGS: Settings = Settings {
    min_load: 0.02,
    min_elevated_load: MIN_CACHE_WARM_LOAD,
    contention_weight: 13.0,
    treats_stall_as_contention: false,
    initial_load_bounds: (0.0, INITIAL_LOAD),
    interval_spread: 0.5,
    max_start_backlog: Duration::ZERO,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LagFeedback {
    Low,
    /// Valid, but with enough lag to obscure a small difference between variants, or to approach the
    /// limit of correction.
    Elevated,
    /// Invalid because of the shard's other connections.
    Contention,
    /// Invalid because of other activity on the host, against which a lower load rarely helps.
    HostStall,
}

pub struct LoadController {
    load: f64,
    settings: &'static Settings,
    /// Where utilisation alone sets the rate, a load above 1 would only delay the next decrease.
    max_load: f64,
    pub next_start_time: Instant,
    /// Feedback from attempts that started before this is ignored.
    feedback_cutoff: Instant,
    /// The maximum since `feedback_cutoff`.
    peak_load: f64,
    rng: Pcg64Mcg,
}

impl LoadController {
    pub fn new(now: Instant, seed: u64, is_corrected: bool) -> LoadController {
        LoadController {
            load: INITIAL_LOAD,
            settings: if is_corrected { &CORRECTED_SETTINGS } else { &UNCORRECTED_SETTINGS },
            max_load: MAX_LOAD,
            next_start_time: now,
            feedback_cutoff: now,
            peak_load: INITIAL_LOAD,
            rng: Pcg64Mcg::seed_from_u64(seed),
        }
    }

    /// How long a new connection's steps and the reserved ones may wait for each other.
    pub fn get_overlap_tolerance(&self, negligible_lag: Duration) -> Duration {
        negligible_lag.mul_f64(self.load.max(MIN_CACHE_WARM_LOAD))
    }

    /// Whether lag, and not utilisation, limits the rate of starts.
    pub fn is_limiting(&self) -> bool {
        self.load < 0.95 * self.max_load
    }

    /// For the start of a new tier, to which the feedback so far does not apply.
    pub fn reset_load(&mut self, now: Instant, allows_step_overlap: bool) {
        self.max_load = if allows_step_overlap { 1.0 } else { MAX_LOAD };
        let (min_load, max_load) = self.settings.initial_load_bounds;
        self.load = self.load.clamp(min_load, max_load);
        (self.feedback_cutoff, self.peak_load) = (now, self.load);
    }

    /// `interval` is the time until the next start at a load of 1. No load shortens it
    /// below `min_interval`.
    pub fn record_start(&mut self, now: Instant, interval: Duration, min_interval: Duration) {
        let spread = self.settings.interval_spread;
        let start_interval = interval
            .div_f64(self.load)
            .max(min_interval)
            .mul_f64(self.rng.random_range(1.0 - spread..1.0 + spread));
        let max_backlog = (start_interval / 2).max(self.settings.max_start_backlog);
        self.next_start_time = self.next_start_time.clamp(now - max_backlog, now) + start_interval;
    }

    pub fn record_feedback(
        &mut self,
        now: Instant,
        attempt_start_time: Instant,
        feedback: LagFeedback,
        open_count: usize,
    ) {
        let feedback_weight = match feedback {
            _ if attempt_start_time < self.feedback_cutoff => return,
            LagFeedback::Elevated if self.load > self.settings.min_elevated_load => -1.0,
            LagFeedback::Low | LagFeedback::Elevated => 1.0,
            LagFeedback::Contention => -self.settings.contention_weight,
            LagFeedback::HostStall if self.settings.treats_stall_as_contention => {
                -self.settings.contention_weight
            }
            LagFeedback::HostStall if self.load > MIN_STALLED_LOAD => -1.0,
            LagFeedback::HostStall => return,
        };
        // At a low load, feedback is infrequent, so each has more weight.
        let min_window_length = MIN_WINDOW_LENGTH * (self.load / INITIAL_LOAD).clamp(0.3, 1.0);
        let window_length = min_window_length.max(open_count as f64);
        self.load = (self.load * (GROWTH_RATE * feedback_weight / window_length).exp())
            .clamp(self.settings.min_load, self.max_load);
        self.peak_load = self.peak_load.max(self.load);
        if self.load < BACKOFF_FACTOR * self.peak_load {
            (self.feedback_cutoff, self.peak_load) = (now, self.load);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The steady-state load on a host whose feedback is `get_feedback(load, a uniform draw)`.
    fn simulate_load(get_feedback: impl Fn(f64, f64) -> LagFeedback) -> f64 {
        let mut rng = Pcg64Mcg::seed_from_u64(1);
        let mut controller = LoadController::new(Instant::now(), 1, false);
        for _ in 0..20_000 {
            let now = controller.next_start_time;
            controller.record_start(now, Duration::from_millis(1), Duration::ZERO);
            controller.record_feedback(now, now, get_feedback(controller.load, rng.random()), 1);
        }
        controller.load
    }

    #[test]
    fn load_converges_below_host_capacity() {
        for capacity in [0.05f64, 0.3, 0.9] {
            let load =
                simulate_load(|load, random_draw| match random_draw < (load / capacity).powi(8) {
                    true => LagFeedback::Contention,
                    false => LagFeedback::Low,
                });
            assert!((0.45 * capacity..0.85 * capacity).contains(&load), "{load} of {capacity}");
        }
    }

    #[test]
    fn load_converges_where_half_of_the_attempts_have_elevated_lag() {
        let load = simulate_load(|load, random_draw| {
            if random_draw < load { LagFeedback::Elevated } else { LagFeedback::Low }
        });
        assert!((0.42..0.58).contains(&load), "{load}");
    }

    #[test]
    fn occasional_host_stalls_do_not_lower_the_load() {
        let load = simulate_load(|_, random_draw| {
            if random_draw < 0.15 { LagFeedback::HostStall } else { LagFeedback::Low }
        });
        assert!(load > 1.0, "{load}");
    }
}
