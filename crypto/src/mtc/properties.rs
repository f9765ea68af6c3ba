//! The CertificatePropertyList, with which a CA tells a server when to send a certificate.

use super::trust_anchor_id::{TrustAnchorId, pattern_contains};
use crate::wire::{encode_uint, encode_vector, parse_list, parse_sorted_fields, read_vector};

const TRUST_ANCHOR_ID: u64 = 0;
const TRUST_ANCHOR_GROUPS: u64 = 1;

/// The default has no properties, and matches no ID.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CertificateProperties {
    pub trust_anchor_id: Option<TrustAnchorId>,
    /// The patterns of the groups that contain `trust_anchor_id`.
    pub(super) group_patterns: Vec<Vec<u8>>,
}

impl CertificateProperties {
    /// Unknown properties are ignored.
    pub fn parse(mut input: &[u8]) -> Option<Self> {
        let mut properties = Self::default();
        for (kind, mut data) in parse_sorted_fields(read_vector::<2>(&mut input)?)? {
            match kind {
                TRUST_ANCHOR_ID => properties.trust_anchor_id = Some(TrustAnchorId::parse(data)?),
                TRUST_ANCHOR_GROUPS => {
                    let list = read_vector::<2>(&mut data)
                        .filter(|list| !list.is_empty() && data.is_empty())?;
                    properties.group_patterns =
                        parse_list(list, |list| read_vector::<1>(list).map(<[u8]>::to_vec))?;
                }
                _ => {}
            }
        }
        input.is_empty().then_some(properties)
    }

    pub fn encode(&self) -> Vec<u8> {
        let encode_property =
            |kind, data: &[u8]| [encode_uint::<2>(kind), encode_vector::<2>(data)].concat();
        let mut list = Vec::new();
        if let Some(id) = &self.trust_anchor_id {
            list.extend(encode_property(TRUST_ANCHOR_ID, id.as_bytes()));
        }
        if !self.group_patterns.is_empty() {
            let patterns = self.group_patterns.iter().flat_map(|item| encode_vector::<1>(item));
            let data = encode_vector::<2>(&Vec::from_iter(patterns));
            list.extend(encode_property(TRUST_ANCHOR_GROUPS, &data));
        }
        encode_vector::<2>(&list)
    }

    /// Whether a peer that lists `requested_id`, in binary, trusts the certificate.
    pub fn matches(&self, requested_id: &[u8]) -> bool {
        self.trust_anchor_id.as_ref().is_some_and(|id| id.as_bytes() == requested_id)
            || self.group_patterns.iter().any(|pattern| pattern_contains(pattern, requested_id))
    }
}
