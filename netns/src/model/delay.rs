//! The delay stage: propagation delay and jitter, without reordering.

use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

/// netem's `NETEM_DIST_SCALE`: the table entry that stands for one standard deviation.
const TABLE_SCALE: f64 = 8192.0;

/// An inverse cumulative distribution function, in the format of iproute2's `*.dist` files.
pub type JitterTable = Arc<[i16]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Distribution {
    Normal,
    Uniform,
    Pareto,
    Paretonormal,
}

/// Draws each packet's delay as netem does. Without a table, jitter is uniform.
pub struct DelaySampler {
    mean_ns: u64,
    jitter_ns: i64,
    table: Option<JitterTable>,
    rng: Pcg64Mcg,
}

impl DelaySampler {
    pub fn new(
        mean: Duration,
        jitter: Duration,
        table: Option<JitterTable>,
        rng: Pcg64Mcg,
    ) -> DelaySampler {
        let (mean_ns, jitter_ns) = (mean.as_nanos() as u64, jitter.as_nanos() as i64);
        DelaySampler { mean_ns, jitter_ns, table, rng }
    }

    /// A negative draw is clamped to zero.
    pub fn draw_delay(&mut self) -> u64 {
        let offset_ns = match &self.table {
            Some(table) => {
                let entry = table[self.rng.random_range(0..table.len())];
                (self.jitter_ns as f64 * f64::from(entry) / TABLE_SCALE).round() as i64
            }
            None if self.jitter_ns == 0 => 0,
            None => self.rng.random_range(-self.jitter_ns..self.jitter_ns),
        };
        self.mean_ns.saturating_add_signed(offset_ns)
    }
}

/// A FIFO of unlimited capacity: no packet exits before its predecessor.
#[derive(Default)]
pub struct DelayLine {
    last_exit_time: u64,
}

impl DelayLine {
    /// Returns the exit time of a packet that enters at `entry_time` and has drawn `delay`.
    pub fn push(&mut self, entry_time: u64, delay: u64) -> u64 {
        self.last_exit_time = self.last_exit_time.max(entry_time + delay);
        self.last_exit_time
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::SeedableRng;

    use super::*;

    fn draw_delays(mean_ns: u64, jitter_ns: u64, table: Option<JitterTable>) -> BTreeSet<u64> {
        let [mean, jitter] = [mean_ns, jitter_ns].map(Duration::from_nanos);
        let mut sampler = DelaySampler::new(mean, jitter, table, Pcg64Mcg::seed_from_u64(1));
        (0..1000).map(|_| sampler.draw_delay()).collect()
    }

    #[test]
    fn table_entries_scale_the_jitter_and_negative_delays_are_clamped() {
        let table = JitterTable::from([-32768, -4096, 8192]);
        assert_eq!(draw_delays(300, 100, Some(table)), [0, 250, 400].into());
    }

    #[test]
    fn uniform_jitter_is_the_half_width() {
        assert_eq!(draw_delays(100, 5, None), (95..105).collect());
        assert_eq!(draw_delays(100, 0, None), [100].into());
    }

    #[test]
    fn delay_line_preserves_order() {
        let mut line = DelayLine::default();
        let exit_times = [(0, 50), (10, 20), (20, 40)].map(|(time, delay)| line.push(time, delay));
        assert_eq!(exit_times, [50, 50, 60]);
    }
}
