//! The completed fraction of an assignment, and an estimate of the remaining time.

use std::time::{Duration, Instant};

use super::cost_estimate::CostEstimate;
use super::workload::Workload;
use crate::protocol::{Event, Row, Totals};

const EVENT_INTERVAL: Duration = Duration::from_millis(200);
/// The estimated throughput has the weight of this many seconds of observed throughput.
const PRIOR_WEIGHT_S: f64 = 3.0;
/// Under loss, a cell's slowest sample takes about this many times its estimated duration.
const LOSS_TAIL_FACTOR: u32 = 5;

pub struct Progress<'run> {
    workload: &'run Workload<'run>,
    remaining_sample_count: u64,
    /// Estimates, summed over all shards.
    total_shard_time: Duration,
    remaining_shard_time: Duration,
    /// The estimated duration of the slowest sample, which concurrency does not shorten.
    max_duration: Duration,
    cpu_time: Duration,
    start_time: Instant,
    last_event_time: Instant,
}

impl<'run> Progress<'run> {
    pub fn new(workload: &'run Workload<'run>) -> Self {
        let mut progress = Progress {
            workload,
            remaining_sample_count: 0,
            total_shard_time: Duration::ZERO,
            remaining_shard_time: Duration::ZERO,
            max_duration: Duration::ZERO,
            cpu_time: Duration::ZERO,
            start_time: Instant::now(),
            last_event_time: Instant::now(),
        };
        progress.add_workload(workload);
        progress
    }

    /// Counts the samples of `workload`, which start now.
    pub fn add_workload(&mut self, workload: &Workload) {
        let shard_time = workload.sum_over_samples(|cost| get_shard_time(workload, cost));
        let cells = workload.sweep.cells.iter().zip(&workload.sample_counts);
        let durations = cells.filter(|(_, count)| **count > 0).map(|(cell, _)| {
            let tail_factor = if cell.network.loss_pct > 0.0 { LOSS_TAIL_FACTOR } else { 1 };
            (cell.cost.duration * tail_factor).min(cell.timeout)
        });
        self.remaining_sample_count += workload.sample_counts.iter().sum::<u64>();
        self.total_shard_time += shard_time;
        self.remaining_shard_time += shard_time;
        self.max_duration = self.start_time.elapsed() + durations.max().unwrap_or_default();
    }

    pub fn record_rows(&mut self, rows: &[Row]) {
        for row in rows {
            let shard_time =
                get_shard_time(self.workload, &self.workload.sweep.cells[row.cell].cost);
            self.remaining_shard_time = self.remaining_shard_time.saturating_sub(shard_time);
            self.remaining_sample_count -= 1;
            self.cpu_time += row.cpu_time;
        }
    }

    pub fn is_finished(&self) -> bool {
        self.remaining_sample_count == 0
    }

    pub fn get_totals(&self) -> Totals {
        Totals {
            remeasured: self.workload.schedule.lock().invalid_attempt_count,
            peak_open: self.workload.get_peak_open_count(),
            work_s: self.cpu_time.as_secs_f64(),
        }
    }

    pub fn estimate_remaining_s(&self) -> f64 {
        let elapsed_time = self.start_time.elapsed();
        let completed_s = (self.total_shard_time - self.remaining_shard_time).as_secs_f64();
        let throughput = (completed_s + PRIOR_WEIGHT_S * self.workload.shard_count as f64)
            / (elapsed_time.as_secs_f64() + PRIOR_WEIGHT_S);
        let slowest_sample_s = self.max_duration.saturating_sub(elapsed_time).as_secs_f64();
        (self.remaining_shard_time.as_secs_f64() / throughput).max(slowest_sample_s)
    }

    /// Returns a progress event, at most once per `EVENT_INTERVAL`.
    pub fn poll_event(&mut self) -> Option<Event> {
        if self.is_finished() || self.last_event_time.elapsed() < EVENT_INTERVAL {
            return None;
        }
        self.last_event_time = Instant::now();
        Some(Event::Progress {
            fraction: 1.0 - self.remaining_shard_time.div_duration_f64(self.total_shard_time),
            remaining_s: self.estimate_remaining_s(),
            totals: self.get_totals(),
        })
    }
}

fn get_shard_time(workload: &Workload, cost: &CostEstimate) -> Duration {
    if workload.sweep.is_serial { cost.duration } else { cost.get_shard_time() }
}
