//! The intervals in which a shard's open connections will need a CPU. A new connection starts when
//! its own demands fall into the gaps.

use std::time::{Duration, Instant};

use rangemap::RangeSet;

use crate::sweep::cpu_profile::CpuDemand;

/// Bounds the time for which one search blocks the link.
const MAX_SEARCH_ITERATIONS: usize = 64;

/// Indexed by `CpuKind`.
#[derive(Default)]
pub struct CpuReservations([RangeSet<Instant>; 2]);

impl CpuReservations {
    /// The earliest start from `start_time` on at which `demands` and the reservations would wait
    /// for each other at most `tolerance` in total. The error is where to resume a long search.
    pub fn find_first_fit(
        &self,
        demands: &[CpuDemand],
        tolerance: Duration,
        mut start_time: Instant,
    ) -> Result<Instant, Instant> {
        for _ in 0..MAX_SEARCH_ITERATIONS {
            match self.find_conflict(demands, tolerance, start_time) {
                Some(start_shift) => {
                    start_time += start_shift.saturating_sub(tolerance).max(tolerance / 4)
                }
                None => return Ok(start_time),
            }
        }
        Err(start_time)
    }

    /// Reserves `demands` relative to `now`, and removes past reservations.
    pub fn reserve(&mut self, demands: &[CpuDemand], now: Instant) {
        for reserved_time in &mut self.0 {
            if let Some(first_interval) =
                reserved_time.first().filter(|first_interval| first_interval.start < now)
            {
                reserved_time.remove(first_interval.start..now);
            }
        }
        for (cpu, interval) in demands {
            self.0[*cpu as usize].insert(now + interval.start..now + interval.end);
        }
    }

    /// Returns the start-time shift that removes the overlap at which the waits exceed `tolerance`.
    fn find_conflict(
        &self,
        demands: &[CpuDemand],
        tolerance: Duration,
        start_time: Instant,
    ) -> Option<Duration> {
        let mut total_wait = Duration::ZERO;
        demands.iter().find_map(|(cpu, interval)| {
            let interval = start_time + interval.start..start_time + interval.end;
            self.0[*cpu as usize].overlapping(&interval).find_map(|reserved_time| {
                let start_shift = reserved_time.end - interval.start;
                // Whichever starts second waits for the first to end.
                let starts_after_reservation = reserved_time.start <= interval.start;
                total_wait += if starts_after_reservation {
                    start_shift
                } else {
                    interval.end - reserved_time.start
                };
                (total_wait > tolerance).then_some(start_shift)
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sweep::cpu_profile::CpuKind;

    const TOLERANCE: Duration = Duration::from_micros(40);

    /// The start times of `count` connections with `intervals`, all in microseconds.
    fn schedule_starts(intervals: &[(u64, u64)], count: usize) -> Vec<u64> {
        let from_us = Duration::from_micros;
        let to_demand = |&(start, end)| (CpuKind::Shard, from_us(start)..from_us(end));
        let demands: Vec<_> = intervals.iter().map(to_demand).collect();
        let (mut reservations, epoch) = (CpuReservations::default(), Instant::now());
        let (mut now, mut start_times) = (epoch, Vec::new());
        while start_times.len() < count {
            let result = reservations.find_first_fit(&demands, TOLERANCE, now);
            now = result.unwrap_or_else(|resume_time| resume_time);
            if result.is_ok() {
                reservations.reserve(&demands, now);
                start_times.push((now - epoch).as_micros() as u64);
            }
        }
        start_times
    }

    #[test]
    fn long_steps_are_scheduled_contiguously() {
        assert_eq!(schedule_starts(&[(50_000, 57_000)], 3), [0, 6_960, 13_920]);
    }

    #[test]
    fn reservation_on_one_cpu_does_not_block_the_other() {
        let (mut reservations, now) = (CpuReservations::default(), Instant::now());
        let step_duration = Duration::from_millis(8);
        reservations.reserve(&[(CpuKind::External, Duration::ZERO..step_duration)], now);
        let results = [CpuKind::Shard, CpuKind::External].map(|cpu| {
            reservations.find_first_fit(&[(cpu, Duration::ZERO..step_duration)], TOLERANCE, now)
        });
        assert_eq!(results, [Ok(now), Ok(now + step_duration - TOLERANCE)]);
    }

    #[test]
    fn slow_handshakes_overlap_but_their_steps_do_not() {
        let intervals = [(0, 30), (35_000, 36_500), (54_000, 57_000), (74_000, 78_500)];
        let start_times = schedule_starts(&intervals, 500);
        assert!(start_times[499] < 500 * 78_500 / 3, "{}", start_times[499]);
        let shift_intervals =
            |offset: u64| intervals.map(|(start, end)| (offset + start, offset + end));
        let mut steps: Vec<_> = start_times.into_iter().flat_map(shift_intervals).collect();
        steps.sort();
        let overlaps_us = steps.windows(2).map(|pair| pair[0].1.saturating_sub(pair[1].0));
        assert!(overlaps_us.max() <= Some(TOLERANCE.as_micros() as u64));
    }
}
