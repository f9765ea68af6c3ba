//! The intervals in which a connection needs a CPU, relative to its start.
//!
//! Without jitter, a cell's connections run the same steps at nearly the same offsets until one
//! loses a packet. Each records a [`CpuTimeline`], and the latest timelines form the cell's
//! [`CpuProfile`].

use std::ops::Range;
use std::time::{Duration, Instant};

use rangemap::RangeSet;

/// Intervals closer than this are merged, since no other step fits between them.
const MIN_GAP: Duration = Duration::from_micros(12);
/// The later intervals of a long transfer are too unpredictable to keep.
const MAX_INTERVALS: usize = 48;
/// More timelines in a profile would cover more of the variation, and pack less densely.
const TIMELINES_PER_PROFILE: u32 = 8;
/// The relative variation of CPU time between connections.
const CPU_TIME_VARIATION: f64 = 0.04;
/// An external client's start-up varies more, so the union of several timelines would have no gaps.
const EXTERNAL_CPU_TIME_VARIATION: f64 = 0.15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CpuKind {
    Shard,
    /// The CPU of the shard's external programs.
    External,
}

/// An interval on one CPU, relative to the connection's start.
pub type CpuDemand = (CpuKind, Range<Duration>);

/// Indexed by [`CpuKind`].
type IntervalSets = [RangeSet<Duration>; 2];

/// The intervals in which one connection would have used a CPU without lag.
pub struct CpuTimeline {
    start_time: Instant,
    /// Shorter intervals are discarded unless they are critical.
    min_duration: Duration,
    intervals: Vec<Range<Instant>>,
    is_last_critical: bool,
    external_intervals: Vec<Range<Instant>>,
}

impl CpuTimeline {
    pub fn new(start_time: Instant, min_duration: Duration) -> CpuTimeline {
        CpuTimeline {
            start_time,
            min_duration,
            intervals: Vec::new(),
            is_last_critical: false,
            external_intervals: Vec::new(),
        }
    }

    /// An interval is critical if one of the connection's metrics depends on it.
    pub fn record_interval(&mut self, interval: Range<Instant>, is_critical: bool) {
        if let Some(last_interval) = self.intervals.last_mut() {
            if (last_interval.start..last_interval.end + MIN_GAP).contains(&interval.start) {
                last_interval.end = last_interval.end.max(interval.end);
                self.is_last_critical |= is_critical;
                return;
            }
            if !self.is_last_critical
                && last_interval.end - last_interval.start <= self.min_duration
            {
                self.intervals.pop();
                self.is_last_critical = true;
            }
        }
        if is_critical || self.intervals.len() < MAX_INTERVALS {
            self.intervals.push(interval);
            self.is_last_critical = is_critical;
        }
    }

    pub fn record_external_interval(&mut self, interval: Range<Instant>) {
        self.external_intervals.push(interval);
    }

    /// Widens each interval by `cpu_time_variation` times the CPU time up to it.
    fn to_demands(&self, cpu_time_variation: f64) -> Vec<CpuDemand> {
        let to_relative_interval = |interval: &Range<Instant>| {
            interval.start - self.start_time
                ..interval.end - self.start_time + Duration::from_nanos(1)
        };
        let interval_lists = [&self.intervals, &self.external_intervals];
        let mut demands = sort_demands(
            &interval_lists
                .map(|interval_list| interval_list.iter().map(to_relative_interval).collect()),
        );
        let mut accumulated_drift = Duration::ZERO;
        for (_, interval) in &mut demands {
            let earliest_start = interval.start.saturating_sub(accumulated_drift);
            accumulated_drift += (interval.end - interval.start).mul_f64(cpu_time_variation);
            *interval = earliest_start..interval.end + accumulated_drift;
        }
        demands
    }
}

fn sort_demands(interval_sets: &IntervalSets) -> Vec<CpuDemand> {
    let iter_demands =
        |cpu| interval_sets[cpu as usize].iter().map(move |interval| (cpu, interval.clone()));
    let mut demands: Vec<_> =
        [CpuKind::Shard, CpuKind::External].into_iter().flat_map(iter_demands).collect();
    demands.sort_by_key(|(_, interval)| interval.start);
    demands
}

pub struct CpuProfile {
    required_timeline_count: u32,
    cpu_time_variation: f64,
    /// Empty until `required_timeline_count` timelines have been added.
    demands: Vec<CpuDemand>,
    pending_intervals: IntervalSets,
    pending_timeline_count: u32,
}

impl CpuProfile {
    pub fn new(has_external_client: bool) -> CpuProfile {
        let (required_timeline_count, cpu_time_variation) = match has_external_client {
            true => (1, EXTERNAL_CPU_TIME_VARIATION),
            false => (TIMELINES_PER_PROFILE, CPU_TIME_VARIATION),
        };
        CpuProfile {
            required_timeline_count,
            cpu_time_variation,
            demands: Vec::new(),
            pending_intervals: IntervalSets::default(),
            pending_timeline_count: 0,
        }
    }

    pub fn add_timeline(&mut self, timeline: &CpuTimeline) {
        for (cpu, interval) in timeline.to_demands(self.cpu_time_variation) {
            self.pending_intervals[cpu as usize].insert(interval);
        }
        self.pending_timeline_count += 1;
        if self.pending_timeline_count == self.required_timeline_count {
            self.demands = sort_demands(&std::mem::take(&mut self.pending_intervals));
            self.pending_timeline_count = 0;
        }
    }

    pub fn is_complete(&self) -> bool {
        !self.demands.is_empty()
    }

    /// Sorted by start. Empty before the first timeline.
    pub fn get_demands(&self) -> Vec<CpuDemand> {
        if self.is_complete() {
            self.demands.clone()
        } else {
            sort_demands(&self.pending_intervals)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each interval is `(start, end, is_critical)`, in microseconds.
    fn build_timeline(intervals: &[(u64, u64, bool)]) -> CpuTimeline {
        let (start_time, from_us) = (Instant::now(), Duration::from_micros);
        let mut timeline = CpuTimeline::new(start_time, from_us(50));
        for &(start, end, is_critical) in intervals {
            timeline.record_interval(
                start_time + from_us(start)..start_time + from_us(end),
                is_critical,
            );
        }
        timeline
    }

    fn get_demands_us(profile: &CpuProfile) -> Vec<(u128, u128)> {
        let demands = profile.get_demands().into_iter();
        demands
            .map(|(_, interval)| (interval.start.as_micros(), interval.end.as_micros()))
            .collect()
    }

    #[test]
    fn only_long_or_critical_intervals_are_kept_and_later_ones_are_widened() {
        let mut profile = CpuProfile::new(false);
        profile.add_timeline(&build_timeline(&[
            (1000, 1010, false),
            (2000, 2040, false),
            (2045, 3000, false),
            (4000, 4010, false),
            (5000, 5025, true),
        ]));
        assert_eq!(get_demands_us(&profile), [(2000, 3040), (4960, 5066)]);
    }

    #[test]
    fn outlier_timeline_expires_with_the_next_profile() {
        let mut profile = CpuProfile::new(false);
        profile.add_timeline(&build_timeline(&[(0, 9000, true)]));
        for _ in 1..2 * TIMELINES_PER_PROFILE {
            assert_eq!(get_demands_us(&profile), [(0, 9360)]);
            profile.add_timeline(&build_timeline(&[(0, 100, true)]));
        }
        assert_eq!(get_demands_us(&profile), [(0, 104)]);
    }
}
