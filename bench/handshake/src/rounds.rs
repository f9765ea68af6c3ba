//! Measurement in short interleaved rounds, so that the machine's drift affects every entry
//! equally.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::primitives::{ComponentTimes, Primitives};
use crate::stacks::Stack;

/// What a server writes at once in the bulk test: four full records.
pub const CHUNK_SIZE_BYTES: usize = 64 << 10;
/// Long enough to refill the caches, and to include Go's garbage collection.
const BATCH_DURATION: Duration = Duration::from_millis(10);
const MIN_ROUND_COUNT: usize = 9;

#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    Handshake,
    /// One chunk from server to client.
    Bulk,
}

/// Time spent on each side, in seconds.
#[derive(Clone, Copy, Default)]
pub struct SideTimes {
    pub client_s: f64,
    pub server_s: f64,
}

/// Runs `operation`, and adds the time that it took to `total_s`.
pub fn time_call<T>(total_s: &mut f64, operation: impl FnOnce() -> T) -> T {
    let start_time = Instant::now();
    let result = std::hint::black_box(operation());
    *total_s += start_time.elapsed().as_secs_f64();
    result
}

impl SideTimes {
    pub fn total_s(self) -> f64 {
        self.client_s + self.server_s
    }

    pub fn divide_by(self, iteration_count: usize) -> Self {
        Self {
            client_s: self.client_s / iteration_count as f64,
            server_s: self.server_s / iteration_count as f64,
        }
    }
}

pub enum BenchmarkTarget {
    Stack(Box<dyn Stack>),
    /// The primitives that the stack of the same name uses.
    Primitives(Box<Primitives>),
}

pub struct BenchmarkEntry {
    pub variant_name: &'static str,
    pub stack_name: &'static str,
    pub task: Task,
    /// The mean time of one task in each round. Empty for primitives, which use `component_times`.
    pub side_times_by_round: Vec<SideTimes>,
    pub component_times: Vec<ComponentTimes>,
    target: BenchmarkTarget,
    batch_size: usize,
}

impl BenchmarkEntry {
    pub fn new(
        variant_name: &'static str,
        stack_name: &'static str,
        task: Task,
        target: BenchmarkTarget,
    ) -> Self {
        Self {
            variant_name,
            stack_name,
            task,
            side_times_by_round: Vec::new(),
            component_times: Vec::new(),
            target,
            batch_size: 4,
        }
    }

    fn run_batch(&mut self) -> Result<()> {
        let (task, iteration_count) = (self.task, self.batch_size);
        match &mut self.target {
            BenchmarkTarget::Stack(stack) => {
                stack.run_task(task, iteration_count).map(|side_times| {
                    self.side_times_by_round.push(side_times.divide_by(iteration_count))
                })
            }
            BenchmarkTarget::Primitives(primitives) => {
                primitives.run_task(task, iteration_count).map(|component_times| {
                    self.component_times.push(component_times.divide_by(iteration_count))
                })
            }
        }
        .with_context(|| format!("{} failed on the {} variant", self.stack_name, self.variant_name))
    }

    /// Warms up, and sets `batch_size` so that a batch takes `BATCH_DURATION`.
    fn calibrate_batch_size(&mut self) -> Result<()> {
        for _ in 0..3 {
            let mut duration_s = 0.0;
            time_call(&mut duration_s, || self.run_batch())?;
            self.batch_size = (self.batch_size as f64 * BATCH_DURATION.as_secs_f64() / duration_s)
                .ceil() as usize;
        }
        self.side_times_by_round.clear();
        self.component_times.clear();
        Ok(())
    }
}

pub fn run_rounds(entries: &mut [BenchmarkEntry], duration: Duration) -> Result<()> {
    entries.iter_mut().try_for_each(BenchmarkEntry::calibrate_batch_size)?;
    let (start_time, mut round_count) = (Instant::now(), 0);
    while round_count < MIN_ROUND_COUNT || start_time.elapsed() < duration {
        // Alternate the direction, so that no entry always follows the same one.
        match round_count % 2 {
            0 => entries.iter_mut().try_for_each(BenchmarkEntry::run_batch)?,
            _ => entries.iter_mut().rev().try_for_each(BenchmarkEntry::run_batch)?,
        }
        round_count += 1;
    }
    Ok(())
}
