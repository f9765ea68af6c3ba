//! MTCProof, the content of a certificate's signatureValue (section 6.2).

use super::{
    subtree::{NodeHash, Subtree},
    trust_anchor_id::TrustAnchorId,
};
use crate::wire::{
    encode_uint, encode_vector, parse_list, parse_sorted_fields, read_uint, read_vector,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof<'a> {
    /// The log entry's extensions, which are hashed with it and otherwise ignored.
    pub entry_extensions: &'a [u8],
    pub subtree: Subtree,
    pub inclusion_proof: &'a [NodeHash],
    /// Sorted by the length of `cosigner_id`, and then by its bytes.
    pub cosignatures: Vec<Cosignature<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cosignature<'a> {
    /// Unparsed, since unknown cosigners must be ignored.
    pub cosigner_id: &'a [u8],
    pub signature: &'a [u8],
}

impl<'a> Proof<'a> {
    pub fn parse(mut input: &'a [u8]) -> Option<Self> {
        let entry_extensions = read_vector::<2>(&mut input)?;
        parse_sorted_fields(entry_extensions)?;
        let subtree =
            Subtree { start: read_uint::<6>(&mut input)?, end: read_uint::<6>(&mut input)? };
        let (inclusion_proof, []) = read_vector::<2>(&mut input)?.as_chunks() else {
            return None;
        };
        let cosignatures = parse_list(read_vector::<3>(&mut input)?, |input| {
            let cosigner_id = read_vector::<1>(input)
                .filter(|id| (1..=TrustAnchorId::MAX_LEN).contains(&id.len()))?;
            Some(Cosignature { cosigner_id, signature: read_vector::<2>(input)? })
        })?;
        let is_sorted = cosignatures.is_sorted_by(|a, b| {
            (a.cosigner_id.len(), a.cosigner_id) < (b.cosigner_id.len(), b.cosigner_id)
        });
        let proof = Self { entry_extensions, subtree, inclusion_proof, cosignatures };
        (is_sorted && input.is_empty()).then_some(proof)
    }

    /// Panics if a field exceeds the range of its encoding.
    pub fn encode(&self) -> Vec<u8> {
        let cosignatures = self.cosignatures.iter().flat_map(|cosignature| {
            [encode_vector::<1>(cosignature.cosigner_id), encode_vector::<2>(cosignature.signature)]
        });
        [
            encode_vector::<2>(self.entry_extensions),
            encode_uint::<6>(self.subtree.start),
            encode_uint::<6>(self.subtree.end),
            encode_vector::<2>(self.inclusion_proof.as_flattened()),
            encode_vector::<3>(&Vec::from_iter(cosignatures).concat()),
        ]
        .concat()
    }
}
