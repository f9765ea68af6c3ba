//! One assignment, as its shards share it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use super::cost_estimate::CostEstimate;
use super::schedule::Schedule;
use super::setup::Sweep;
use crate::endpoint::external::Commands;
use crate::error::Error;
use crate::protocol::Assignment;

/// Fewer samples take less time than starting another shard.
const MIN_SAMPLES_PER_SHARD: u64 = 16;

pub struct Workload<'sweep> {
    pub sweep: &'sweep Sweep,
    pub schedule: Mutex<Schedule>,
    /// Indexed by cell. It does not include extensions.
    pub sample_counts: Vec<u64>,
    pub shard_count: usize,
    open_count: AtomicUsize,
    peak_open_count: AtomicUsize,
}

impl<'sweep> Workload<'sweep> {
    pub fn new(sweep: &'sweep Sweep, assignment: &Assignment) -> Result<Self, Error> {
        let (range_list_count, cell_count) = (assignment.samples.len(), sweep.cells.len());
        if range_list_count != cell_count {
            return Err(Error::input(format!(
                "invalid request: samples has {range_list_count} entries; expected one for each of \
                 {cell_count} cells"
            )));
        }
        let ranges_by_cell: Vec<Vec<_>> = (assignment.samples.iter())
            .map(|ranges| ranges.iter().map(|&(start, end)| start..end).collect())
            .collect();
        let sample_counts: Vec<u64> = (ranges_by_cell.iter())
            .map(|ranges| ranges.iter().map(|range| range.len() as u64).sum())
            .collect();
        let useful_shard_count = sample_counts.iter().sum::<u64>().div_ceil(MIN_SAMPLES_PER_SHARD);
        let tiers = sweep.cells.iter().map(|cell| cell.tier);
        Ok(Workload {
            sweep,
            schedule: Mutex::new(Schedule::new(tiers.zip(ranges_by_cell).collect(), sweep.seed)),
            sample_counts,
            shard_count: (useful_shard_count as usize).clamp(1, sweep.resources.shard_cpus.len()),
            open_count: AtomicUsize::new(0),
            peak_open_count: AtomicUsize::new(0),
        })
    }

    /// Moves the samples of `extension` to the end of this schedule, unless the shards may have
    /// returned, or `extension` needs more shards or external servers than were started.
    pub fn try_take_schedule(&self, extension: &Workload) -> bool {
        let has_resources = extension.shard_count <= self.shard_count
            && extension.count_external_samples().iter().all(|&(_, count)| count == 0);
        let mut schedule = self.schedule.lock();
        let can_extend = has_resources && !schedule.is_complete();
        if can_extend {
            schedule.append(&mut extension.schedule.lock());
        }
        can_extend
    }

    pub fn sum_over_samples(&self, get_time: impl Fn(&CostEstimate) -> Duration) -> Duration {
        let cells = self.sweep.cells.iter().zip(&self.sample_counts);
        cells.map(|(cell, &count)| get_time(&cell.cost).mul_f64(count as f64)).sum()
    }

    /// Describes the first cell that the host may be too slow for.
    pub fn describe_capacity_risk(&self) -> Option<String> {
        let mut cells = self.sweep.cells.iter().zip(&self.sample_counts);
        let (cell, _) =
            cells.find(|(cell, count)| **count > 0 && cell.cost.sustainable_rate_mbit.is_some())?;
        let hint = cell.format_capacity_hint();
        Some(format!("This machine may be too slow for {cell}. If the run is refused, {hint}."))
    }

    /// For each variant with commands, an upper bound of its concurrent samples.
    pub fn count_external_samples(&self) -> Vec<(Arc<Commands>, usize)> {
        let mut sample_counts_by_variant = vec![0; self.sweep.variants.len()];
        for (cell, &count) in self.sweep.cells.iter().zip(&self.sample_counts) {
            sample_counts_by_variant[cell.variant.index] += count as usize;
        }
        let max_count = if self.sweep.is_serial { 1 } else { usize::MAX };
        (self.sweep.variants.iter().zip(sample_counts_by_variant))
            .filter_map(|(variant, count)| Some((variant.commands.clone()?, count.min(max_count))))
            .collect()
    }

    pub fn record_connection_opened(&self) {
        let open_count = self.open_count.fetch_add(1, Ordering::Relaxed) + 1;
        self.peak_open_count.fetch_max(open_count, Ordering::Relaxed);
    }

    pub fn record_connection_closed(&self) {
        self.open_count.fetch_sub(1, Ordering::Relaxed);
    }

    pub fn get_peak_open_count(&self) -> usize {
        self.peak_open_count.load(Ordering::Relaxed)
    }
}
