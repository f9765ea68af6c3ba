//! The speed of every operation of every algorithm on every path that this CPU runs.
//!
//! Each round times one short batch of each operation, in a new random order, so that drift does
//! not bias a comparison. A result is the median over rounds of a batch's CPU time per operation.

mod median;
mod operations;

use std::time::{Duration, Instant};

use rand::{SeedableRng, seq::SliceRandom};
use serde::Serialize;

use crate::{CipherSuite, Group, Kernels, SignatureAlgorithm, warm_up};
pub use median::Median;
use operations::{
    Operation, build_cipher_operations, build_group_operations, build_signature_operations,
};

/// The fewest values for which a median has a 95% confidence interval.
const MIN_ROUND_COUNT: usize = 6;
const PLANNED_ROUND_COUNT: u32 = 60;
/// A shorter run omits the algorithms with `has_slow_signing`, whose `MIN_ROUND_COUNT` rounds take
/// about this long.
const MIN_DURATION_FOR_SLOW_SIGNING: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    pub algorithm: &'static str,
    pub operation: &'static str,
    pub kernels: Kernels,
    pub ns_per_op: f64,
    /// The median's distribution-free 95% confidence interval.
    pub ci_low_ns: f64,
    pub ci_high_ns: f64,
}

struct BenchmarkCase {
    algorithm: &'static str,
    kernels: Kernels,
    operation: Operation,
    batch_size: u32,
    ns_per_op: Vec<f64>,
}

/// Measures for about `duration`, and at least for key generation and `MIN_ROUND_COUNT` rounds.
pub fn measure_operations(duration: Duration) -> Vec<Measurement> {
    let start_time = Instant::now();
    warm_up();
    let mut cases = build_cases(duration >= MIN_DURATION_FOR_SLOW_SIGNING);
    let batch_time = duration / PLANNED_ROUND_COUNT / cases.len() as u32;
    cases.iter_mut().for_each(|case| case.calibrate_batch_size(batch_time));
    let mut shuffled_cases: Vec<&mut BenchmarkCase> = cases.iter_mut().collect();
    let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
    let mut round_count = 0;
    while round_count < MIN_ROUND_COUNT || start_time.elapsed() < duration {
        shuffled_cases.shuffle(&mut rng);
        shuffled_cases.iter_mut().for_each(|case| case.record_sample());
        round_count += 1;
    }
    cases.into_iter().map(BenchmarkCase::summarize).collect()
}

fn build_cases(includes_slow_signing: bool) -> Vec<BenchmarkCase> {
    let mut cases = Vec::new();
    let mut add_cases = |algorithm, kernels, operations: Vec<Operation>| {
        let case = |operation| BenchmarkCase {
            algorithm,
            kernels,
            operation,
            batch_size: 1,
            ns_per_op: Vec::new(),
        };
        cases.extend(operations.into_iter().map(case));
    };
    for group in Group::all() {
        for kernels in Kernels::list_available().filter(|kernels| group.is_implemented_by(*kernels))
        {
            add_cases(group.name, kernels, build_group_operations(group, kernels));
        }
    }
    let algorithms = SignatureAlgorithm::all().iter();
    for algorithm in algorithms.filter(|row| includes_slow_signing || !row.has_slow_signing) {
        for kernels in
            Kernels::list_available().filter(|kernels| algorithm.is_implemented_by(*kernels))
        {
            add_cases(algorithm.name, kernels, build_signature_operations(algorithm, kernels));
        }
    }
    for suite in CipherSuite::all() {
        add_cases(suite.name, Kernels::AwsLc, build_cipher_operations(suite));
    }
    cases
}

impl BenchmarkCase {
    fn calibrate_batch_size(&mut self, batch_time: Duration) {
        // In a shorter batch, the cost of reading the clock would be significant.
        let batch_time = batch_time.max(Duration::from_micros(200));
        // ML-DSA's rejection sampling makes its time right-skewed, so the median of short batches
        // would be below the mean.
        if self.algorithm.starts_with("mldsa") && self.operation.name == "sign" {
            self.batch_size = 64;
        }
        while self.time_batch(self.batch_size) < batch_time.mul_f64(0.7) {
            self.batch_size *= 2;
        }
    }

    fn record_sample(&mut self) {
        // Warms the caches, from which the other operations have evicted this one.
        self.time_batch(self.batch_size.div_ceil(8).min(self.batch_size - 1));
        let batch_duration = self.time_batch(self.batch_size);
        self.ns_per_op.push(batch_duration.as_nanos() as f64 / f64::from(self.batch_size));
    }

    fn time_batch(&mut self, call_count: u32) -> Duration {
        let start_time = get_thread_cpu_time();
        (0..call_count).for_each(|_| (self.operation.run)());
        get_thread_cpu_time() - start_time
    }

    fn summarize(self) -> Measurement {
        let Median { value, low, high } = Median::from_values(self.ns_per_op);
        Measurement {
            algorithm: self.algorithm,
            operation: self.operation.name,
            kernels: self.kernels,
            ns_per_op: value,
            ci_low_ns: low,
            ci_high_ns: high,
        }
    }
}

/// Unlike wall-clock time, it excludes waiting for a core.
fn get_thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    assert_eq!(status, 0, "clock_gettime(CLOCK_THREAD_CPUTIME_ID) failed");
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
