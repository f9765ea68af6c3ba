//! Integers and length-prefixed vectors in TLS's presentation language (RFC 8446, section 3).
//!
//! `WIDTH` is the width of an integer or of a length prefix, in bytes.

pub(crate) fn read_uint<const WIDTH: usize>(input: &mut &[u8]) -> Option<u64> {
    let bytes = input.split_off(..WIDTH)?;
    Some(bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

pub(crate) fn read_vector<'a, const WIDTH: usize>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = read_uint::<WIDTH>(input)?;
    input.split_off(..usize::try_from(len).ok()?)
}

/// Calls `read_item` until `input` is empty.
pub(crate) fn parse_list<'a, T>(
    mut input: &'a [u8],
    mut read_item: impl FnMut(&mut &'a [u8]) -> Option<T>,
) -> Option<Vec<T>> {
    let mut items = Vec::new();
    while !input.is_empty() {
        items.push(read_item(&mut input)?);
    }
    Some(items)
}

/// Parses pairs of a 16-bit type and a 16-bit vector, whose types must be strictly ascending.
pub(crate) fn parse_sorted_fields(input: &[u8]) -> Option<Vec<(u64, &[u8])>> {
    let fields =
        parse_list(input, |input| Some((read_uint::<2>(input)?, read_vector::<2>(input)?)))?;
    fields.is_sorted_by(|a, b| a.0 < b.0).then_some(fields)
}

/// Panics if `value` does not fit. Callers must bound it.
pub(crate) fn encode_uint<const WIDTH: usize>(value: u64) -> Vec<u8> {
    assert!(value.unbounded_shr(8 * WIDTH as u32) == 0, "{value} does not fit in {WIDTH} bytes");
    value.to_be_bytes()[8 - WIDTH..].to_vec()
}

/// Panics if the length of `content` does not fit. Callers must bound it.
pub(crate) fn encode_vector<const WIDTH: usize>(content: &[u8]) -> Vec<u8> {
    [&encode_uint::<WIDTH>(content.len() as u64), content].concat()
}
