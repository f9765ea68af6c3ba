//! The order of first attempts.
//!
//! Cells with similar samples form a tier, to which one admission load applies. Tiers of long samples
//! go first, so that their tails overlap the short ones. Within a tier, each round has one sample of
//! every cell, in seeded random order, so that drift cannot become a difference between cells.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use pqlab_netns::Network;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

/// Tiers are scheduled in descending order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tier {
    /// These go first, so that a sweep that the host cannot run is refused early.
    may_exceed_host_capacity: bool,
    duration_bucket: u32,
    /// The round trip determines a handshake's lag limit.
    rtt_bucket: u32,
    has_loss: bool,
    has_jitter: bool,
}

impl Tier {
    pub fn new(duration: Duration, network: &Network, may_exceed_host_capacity: bool) -> Tier {
        Tier {
            may_exceed_host_capacity,
            duration_bucket: (duration.as_millis() / 32).max(1).ilog(4),
            rtt_bucket: (network.rtt_ms as u32 / 8).max(1).ilog(3),
            has_loss: network.loss_pct > 0.0,
            has_jitter: network.jitter_ms > 0.0,
        }
    }
}

/// A cell's index, and the samples that it still needs, last range first.
type PendingSamples = (usize, Vec<Range<u32>>);

pub struct SampleOrder {
    /// The last is the current one.
    tiers: Vec<Vec<PendingSamples>>,
    current_round: Vec<(usize, u32)>,
    rng: Pcg64Mcg,
}

impl SampleOrder {
    /// Cells that are to be compared must be given the same tier.
    pub fn new(cells: impl IntoIterator<Item = (Tier, Vec<Range<u32>>)>, seed: u64) -> SampleOrder {
        let mut tiers = BTreeMap::<_, Vec<_>>::new();
        for (index, (tier, mut samples)) in cells.into_iter().enumerate() {
            samples.retain(|range| !range.is_empty());
            samples.sort_by_key(|range| Reverse(range.start));
            tiers.entry(tier).or_default().push((index, samples));
        }
        SampleOrder {
            tiers: tiers.into_values().collect(),
            current_round: Vec::new(),
            rng: Pcg64Mcg::seed_from_u64(seed),
        }
    }

    /// Moves the samples of `other`, which has yielded none, after those of `self`.
    pub fn append(&mut self, other: &mut SampleOrder) {
        self.tiers.splice(..0, other.tiers.drain(..));
    }
}

impl Iterator for SampleOrder {
    /// A cell's index and a sample's index.
    type Item = (usize, u32);

    fn next(&mut self) -> Option<(usize, u32)> {
        while self.current_round.is_empty() {
            let tier = self.tiers.last_mut()?;
            tier.retain_mut(|(cell, samples)| {
                self.current_round.extend(
                    samples.last_mut().and_then(Iterator::next).map(|sample| (*cell, sample)),
                );
                samples.pop_if(|range| range.start == range.end);
                !samples.is_empty()
            });
            self.tiers.pop_if(|tier| tier.is_empty());
            self.current_round.shuffle(&mut self.rng);
        }
        self.current_round.pop()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collect_order(seed: u64) -> Vec<(usize, u32)> {
        let [short_tier, long_tier] =
            [70, 5000].map(|ms| Tier::new(Duration::from_millis(ms), &Network::default(), false));
        SampleOrder::new(
            [
                (short_tier, vec![0..40, 40..50]),
                (short_tier, vec![0..9, 9..50]),
                (long_tier, vec![7..9, 2..3]),
                (long_tier, vec![]),
            ],
            seed,
        )
        .collect()
    }

    #[test]
    fn long_cells_are_scheduled_first_and_each_round_is_shuffled() {
        let order = collect_order(1);
        assert_eq!(order[..3], [(2, 2), (2, 7), (2, 8)]);
        let rounds: Vec<_> = order[3..].chunks(2).collect();
        assert_eq!(rounds.len(), 50);
        assert!(
            rounds
                .iter()
                .zip(0..)
                .all(|(current_round, sample)| current_round.contains(&(0, sample))
                    && current_round.contains(&(1, sample)))
        );
        assert!(
            (15..35)
                .contains(&rounds.iter().filter(|current_round| current_round[0].0 == 0).count())
        );
        assert_eq!(order, collect_order(1));
        assert_ne!(order, collect_order(2));
    }
}
