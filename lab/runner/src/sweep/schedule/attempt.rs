//! One attempt at a sample, and the retry policy.

use std::time::Duration;

/// Later attempts run with no other sample on their shard.
const MAX_CONCURRENT_ATTEMPTS: u32 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub cell_index: usize,
    pub sample_index: u32,
    /// From 1.
    pub number: u32,
    exclusive_failures: ExclusiveFailures,
}

/// The sample's attempts that were invalid although no other sample ran on their shard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct ExclusiveFailures {
    count: u32,
    total_duration: Duration,
    consecutive_severe_count: u32,
}

impl Attempt {
    pub fn new(cell_index: usize, sample_index: u32) -> Attempt {
        let exclusive_failures = ExclusiveFailures::default();
        Attempt { cell_index, sample_index, number: 1, exclusive_failures }
    }

    /// The same for every attempt at a sample.
    pub fn derive_lane_seed(&self, cell_seed: u64) -> u64 {
        cell_seed.wrapping_add(u64::from(self.sample_index).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    pub fn is_exclusive(&self) -> bool {
        self.number > MAX_CONCURRENT_ATTEMPTS
    }

    /// `is_severe` means far beyond a limit, with no host stall to explain it.
    pub fn record_exclusive_failure(&mut self, duration: Duration, is_severe: bool) {
        let failures = &mut self.exclusive_failures;
        failures.count += 1;
        failures.total_duration += duration;
        failures.consecutive_severe_count =
            if is_severe { failures.consecutive_severe_count + 1 } else { 0 };
    }

    /// Whether the failures show that the host cannot emulate the cell's link. Fewer suffice if
    /// the cell's cost estimate predicted that.
    pub fn exceeds_host_capacity(&self, is_predicted: bool) -> bool {
        let ExclusiveFailures { total_duration, consecutive_severe_count, .. } =
            self.exclusive_failures;
        consecutive_severe_count >= 10
            || (consecutive_severe_count >= 3
                && (is_predicted || total_duration >= Duration::from_secs(20)))
    }

    /// Transient load on the host gets 30 s to pass.
    pub fn are_retries_exhausted(&self) -> bool {
        let ExclusiveFailures { count, total_duration, .. } = self.exclusive_failures;
        count >= 8 && total_duration >= Duration::from_secs(30)
    }
}
