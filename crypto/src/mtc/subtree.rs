//! Subtrees of a log and their inclusion proofs (section 4), with RFC 9162's hashing.

use crate::Hash;

/// The SHA-256 hash of an entry or of a subtree.
pub type NodeHash = [u8; 32];

pub(super) fn hash_parts(parts: &[&[u8]]) -> NodeHash {
    let mut context = Hash::Sha256.start();
    parts.iter().for_each(|part| context.update(part));
    *context.finish().as_array().expect("SHA-256 has 32 bytes")
}

/// The hash of the entry that is the concatenation of `parts`.
pub(super) fn hash_entry(parts: &[&[u8]]) -> NodeHash {
    hash_parts(&[&[&[0][..]], parts].concat())
}

pub(super) fn hash_children(left: &NodeHash, right: &NodeHash) -> NodeHash {
    hash_parts(&[&[1], left, right])
}

/// The entries with indices in `start..end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subtree {
    pub start: u64,
    pub end: u64,
}

impl Subtree {
    /// The subtree of 2^`depth` entries that contains `index`.
    pub(super) fn enclosing(index: u64, depth: usize) -> Self {
        let start = index >> depth << depth;
        Self { start, end: start + (1 << depth) }
    }

    /// Whether `start` is a multiple of the size, rounded up to a power of two.
    pub fn is_valid(self) -> bool {
        self.end.checked_sub(self.start).is_some_and(|size| {
            // A size above 2^63 rounds up to 2^64, whose only multiple is 0.
            self.start.is_multiple_of(size.checked_next_power_of_two().unwrap_or(0))
        })
    }

    /// The left and right children. The subtree must have at least two entries.
    pub(super) fn split(self) -> [Self; 2] {
        let middle = self.start + (1 << (self.end - self.start - 1).ilog2());
        [Self { end: middle, ..self }, Self { start: middle, ..self }]
    }

    /// The hash that the subtree has if `proof` is correct for the entry at `index`. `None` if the
    /// subtree is invalid or lacks `index`, or if `proof` has the wrong length.
    pub fn evaluate_inclusion_proof(
        self,
        index: u64,
        entry_hash: NodeHash,
        proof: &[NodeHash],
    ) -> Option<NodeHash> {
        if !self.is_valid() || !(self.start..self.end).contains(&index) {
            return None;
        }
        // Both are indices within the current level.
        let (mut node_index, mut last_index) = (index - self.start, self.end - self.start - 1);
        let (mut hash, mut siblings) = (entry_hash, proof.iter());
        while last_index > 0 {
            // The last node of a level has no sibling if it is a left child.
            if node_index % 2 == 1 {
                hash = hash_children(siblings.next()?, &hash);
            } else if node_index < last_index {
                hash = hash_children(&hash, siblings.next()?);
            }
            (node_index, last_index) = (node_index / 2, last_index / 2);
        }
        siblings.next().is_none().then_some(hash)
    }
}
