//! An issuance log that stores only its certificate entries.
//!
//! Every other index holds a `null_entry`, which the draft allows anywhere. All full subtrees of
//! those that have the same size have the same hash, so a proof in a subtree of 2^45 entries takes
//! about a thousand hashes to build.

use std::{collections::BTreeMap, iter};

use super::subtree::{NodeHash, Subtree, hash_children, hash_entry, hash_parts};

/// An MTCLogEntry with no extensions and the type `null_entry`.
pub(super) const NULL_ENTRY: [u8; 4] = [0; 4];

pub(super) struct IssuanceLog {
    entry_hashes: BTreeMap<u64, NodeHash>,
    /// Element `n` is the hash of 2^`n` null entries.
    null_hashes: Vec<NodeHash>,
}

impl IssuanceLog {
    /// `entry_hashes` has the index and the hash of each entry that is not null.
    pub(super) fn new(entry_hashes: impl IntoIterator<Item = (u64, NodeHash)>) -> Self {
        let null_hashes = iter::successors(Some(hash_entry(&[&NULL_ENTRY])), |hash| {
            Some(hash_children(hash, hash))
        });
        Self {
            entry_hashes: BTreeMap::from_iter(entry_hashes),
            null_hashes: null_hashes.take(u64::BITS as usize).collect(),
        }
    }

    /// RFC 9162's Merkle Tree Hash of a valid subtree.
    pub(super) fn hash_subtree(&self, subtree: Subtree) -> NodeHash {
        let first_entry = self.entry_hashes.range(subtree.start..subtree.end).next();
        match (subtree.end - subtree.start, first_entry) {
            (0, _) => hash_parts(&[]),
            (1, Some((_, hash))) => *hash,
            (size, None) if size.is_power_of_two() => self.null_hashes[size.ilog2() as usize],
            _ => {
                let [left, right] = subtree.split().map(|child| self.hash_subtree(child));
                hash_children(&left, &right)
            }
        }
    }

    /// The siblings of the nodes above `index`, from the lowest. `subtree` must contain `index`.
    pub(super) fn build_inclusion_proof(&self, mut subtree: Subtree, index: u64) -> Vec<NodeHash> {
        let mut proof = Vec::new();
        while subtree.end - subtree.start > 1 {
            let [left, right] = subtree.split();
            let sibling;
            (subtree, sibling) = if index < left.end { (left, right) } else { (right, left) };
            proof.push(self.hash_subtree(sibling));
        }
        proof.reverse();
        proof
    }
}
