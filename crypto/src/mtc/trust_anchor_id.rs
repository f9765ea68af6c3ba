//! Trust anchor IDs, and the patterns that describe groups of them.

use std::{fmt, iter};

use der::{Any, Tag, Tagged, asn1::ObjectIdentifier};
use x509_cert::{attr::AttributeTypeAndValue, name::Name};

use crate::x509::encoding::{WELL_FORMED_MESSAGE, encode_der};

const NAME_ATTRIBUTE_OID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.25.3");
/// In a pattern, a maximum that every component is below.
const UNBOUNDED: u8 = 0x80;

/// An OID relative to 1.3.6.1.4.1, whose components are at most 2^64 - 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrustAnchorId {
    components: Vec<u64>,
    bytes: Vec<u8>,
}

impl TrustAnchorId {
    /// The most bytes in the binary representation.
    pub const MAX_LEN: usize = 32;

    /// Parses the binary representation.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let components = crate::wire::parse_list(bytes, |input| {
            read_component(input)?.iter().try_fold(0u64, |value, byte| {
                Some(value.checked_mul(128)? | u64::from(byte & 0x7f))
            })
        })?;
        Self::from_components(components)
    }

    /// `None` if `components` is empty, or encodes to more than [`Self::MAX_LEN`] bytes.
    pub fn from_components(components: Vec<u64>) -> Option<Self> {
        let bytes: Vec<u8> = components.iter().copied().flat_map(encode_component).collect();
        (1..=Self::MAX_LEN).contains(&bytes.len()).then_some(Self { components, bytes })
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The ID with `suffix` appended, unless that is too long.
    pub(super) fn join(&self, suffix: &[u64]) -> Option<Self> {
        Self::from_components([&self.components, suffix].concat())
    }

    /// The pattern of this ID, then `exact_components`, then one component for each of `minimums`
    /// that is at least that value.
    pub(super) fn build_pattern(&self, exact_components: &[u64], minimums: &[u64]) -> Vec<u8> {
        let exact_ranges = self.components.iter().chain(exact_components);
        let exact_ranges =
            exact_ranges.flat_map(|&value| encode_component(value).chain(encode_component(value)));
        let open_ranges = minimums.iter().flat_map(|&min| encode_component(min).chain([UNBOUNDED]));
        exact_ranges.chain(open_ranges).collect()
    }

    /// The ID of a name whose only attribute is a trust anchor ID.
    pub(super) fn from_name(name: &Name) -> Option<Self> {
        let [AttributeTypeAndValue { oid, value }] = Vec::from_iter(name.iter())[..] else {
            return None;
        };
        let is_id = *oid == NAME_ATTRIBUTE_OID && value.tag() == Tag::RelativeOid;
        Self::parse(value.value()).filter(|_| is_id)
    }

    pub(super) fn to_name(&self) -> Name {
        let value = Any::new(Tag::RelativeOid, &self.bytes[..]).expect(WELL_FORMED_MESSAGE);
        build_name(NAME_ATTRIBUTE_OID, &value)
    }
}

/// A name with one attribute. RFC 4514's syntax is x509-cert's only safe constructor.
pub(super) fn build_name(oid: ObjectIdentifier, value: &Any) -> Name {
    let digits: String = encode_der(value).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{oid}=#{digits}").parse().expect(WELL_FORMED_MESSAGE)
}

/// Dotted decimal, such as 32473.1.
impl fmt::Display for TrustAnchorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.components.iter().map(u64::to_string)).join("."))
    }
}

/// Base 128 in the fewest bytes (X.690, 8.19.2).
fn encode_component(value: u64) -> impl Iterator<Item = u8> {
    let leading_digit_count = value.checked_ilog(128).unwrap_or(0);
    let leading_digits =
        (1..=leading_digit_count).rev().map(move |n| (value >> (7 * n)) as u8 | 0x80);
    leading_digits.chain(iter::once(value as u8 & 0x7f))
}

/// Splits off one encoded component, of any size. `None` if it is truncated or not minimal.
fn read_component<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let last_index = input.iter().position(|byte| byte & 0x80 == 0)?;
    input.split_off(..=last_index).filter(|component| component[0] != 0x80)
}

/// Whether `pattern` contains `id`. Both are binary, and either may be invalid.
pub(super) fn pattern_contains(mut pattern: &[u8], id: &[u8]) -> bool {
    // Minimal encodings have the order of their values when compared by length, then by bytes.
    fn read_value<'a>(input: &mut &'a [u8]) -> Option<(usize, &'a [u8])> {
        read_component(input).map(|bytes| (bytes.len(), bytes))
    }
    let matched_components = crate::wire::parse_list(id, |id| {
        let (value, min) = (read_value(id)?, read_value(&mut pattern)?);
        let max = match pattern {
            [UNBOUNDED, ..] => pattern.split_off_first().map(|_| value),
            _ => read_value(&mut pattern),
        };
        (min..=max?).contains(&value).then_some(())
    });
    matched_components.is_some() && pattern.is_empty()
}
