//! Which sample is attempted next.
//!
//! An invalid sample is attempted again with the same lane seed. A fresh draw would favour short
//! samples, which are less exposed to host stalls.

mod attempt;
mod order;

use std::collections::VecDeque;
use std::ops::Range;

pub use self::attempt::Attempt;
use self::order::SampleOrder;
pub use self::order::Tier;

/// Exclusive attempts are deferred to the end of the run, unless this many are queued.
const MAX_DEFERRED_EXCLUSIVE_ATTEMPTS: usize = 32;

pub struct Schedule {
    first_attempts: SampleOrder,
    retries: VecDeque<Attempt>,
    exclusive_retries: VecDeque<Attempt>,
    /// The samples that have no valid attempt yet.
    remaining_count: usize,
    pub invalid_attempt_count: u64,
}

impl Schedule {
    /// Takes each cell's tier and sample indices.
    pub fn new(cells: Vec<(Tier, Vec<Range<u32>>)>, seed: u64) -> Self {
        Schedule {
            remaining_count: cells.iter().flat_map(|(_, ranges)| ranges).map(Range::len).sum(),
            first_attempts: SampleOrder::new(cells, seed),
            retries: VecDeque::new(),
            exclusive_retries: VecDeque::new(),
            invalid_attempt_count: 0,
        }
    }

    /// Moves the samples of `other`, which has not started, after those of `self`.
    pub fn append(&mut self, other: &mut Schedule) {
        self.first_attempts.append(&mut other.first_attempts);
        self.remaining_count += std::mem::take(&mut other.remaining_count);
    }

    /// `None` is final only if the schedule is complete, since a running attempt may be retried.
    pub fn pop_attempt(&mut self) -> Option<Attempt> {
        if self.exclusive_retries.len() >= MAX_DEFERRED_EXCLUSIVE_ATTEMPTS {
            return self.exclusive_retries.pop_front();
        }
        (self.retries.pop_front())
            .or_else(|| self.first_attempts.next().map(|(cell, sample)| Attempt::new(cell, sample)))
            .or_else(|| self.exclusive_retries.pop_front())
    }

    pub fn record_valid(&mut self) {
        self.remaining_count -= 1;
    }

    pub fn record_invalid(&mut self, mut attempt: Attempt) {
        self.invalid_attempt_count += 1;
        attempt.number += 1;
        match attempt.is_exclusive() {
            // At the front, so that a cell that is never valid exhausts one sample's retries soon.
            true => self.exclusive_retries.push_front(attempt),
            false => self.retries.push_back(attempt),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.remaining_count == 0
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64Mcg;

    use super::*;
    use crate::sweep::lag::max_lag;

    const SAMPLE_COUNT: u32 = 20_000;

    /// A heavy-tailed transfer time in seconds, as under loss.
    fn draw_transfer_time(seed: u64) -> f64 {
        1.0 / Pcg64Mcg::seed_from_u64(seed).random_range(0.001..1.0f64).powf(0.6)
    }

    /// Simulates a host that stalls for 300 ms every `period_s`. Returns the 90th percentile and the
    /// number of invalid attempts.
    fn simulate_p90(period_s: f64, get_seed: impl Fn(Attempt) -> u64) -> (f64, u64) {
        let ranges = vec![0..SAMPLE_COUNT / 2, SAMPLE_COUNT / 2..SAMPLE_COUNT];
        let mut schedule = Schedule::new(vec![(Tier::default(), ranges)], 1);
        let (mut transfer_times_s, mut now_s, mut rng) =
            (Vec::new(), 0.0, Pcg64Mcg::seed_from_u64(2));
        while let Some(attempt) = schedule.pop_attempt() {
            now_s += rng.random_range(0.0..100.0);
            let transfer_time_s = draw_transfer_time(get_seed(attempt));
            let lag_s =
                0.3 * (((now_s + transfer_time_s) / period_s).floor() - (now_s / period_s).floor());
            if lag_s <= max_lag(Duration::from_secs_f64(transfer_time_s + lag_s)).as_secs_f64() {
                schedule.record_valid();
                transfer_times_s.push(transfer_time_s + lag_s);
            } else {
                schedule.record_invalid(attempt);
            }
        }
        assert!(schedule.is_complete());
        transfer_times_s.sort_by(f64::total_cmp);
        (transfer_times_s[transfer_times_s.len() * 9 / 10], schedule.invalid_attempt_count)
    }

    #[test]
    fn retries_with_the_same_seed_do_not_bias_p90() {
        let get_lane_seed = |attempt: Attempt| attempt.derive_lane_seed(7);
        let (expected_p90, _) = simulate_p90(f64::MAX, get_lane_seed);
        let (stalled_p90, invalid_count) = simulate_p90(90.0, get_lane_seed);
        assert!(invalid_count > 500, "{invalid_count}");
        assert_eq!(stalled_p90, expected_p90);
        // The control: with a fresh seed for each attempt, the same stalls shorten the tail.
        let (reseeded_p90, _) =
            simulate_p90(90.0, |attempt| attempt.derive_lane_seed(6 + u64::from(attempt.number)));
        assert!(reseeded_p90 < 0.97 * expected_p90, "{reseeded_p90} against {expected_p90}");
    }

    #[test]
    fn always_invalid_cell_exhausts_retries_of_one_sample_early() {
        let mut schedule = Schedule::new(vec![(Tier::default(), vec![0..500, 500..1000])], 1);
        let attempt_count = (0..).position(|_| {
            let mut attempt = schedule.pop_attempt().unwrap();
            if attempt.is_exclusive() {
                attempt.record_exclusive_failure(Duration::from_millis(70), false);
            }
            schedule.record_invalid(attempt);
            attempt.are_retries_exhausted()
        });
        assert!((Some(430)..Some(1500)).contains(&attempt_count), "{attempt_count:?}");
    }
}
