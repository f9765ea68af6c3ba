//! Padding a ClientHello to its size on the wire.

use crate::error::{Error, Result};
use crate::messages::client_hello::Offer;
use crate::{MAX_RECORD_SIZE, record};

/// The upper bound of `hello_size`. The lower bound is the unpadded size of the ClientHello,
/// which depends on its key shares and extensions.
pub const MAX_HELLO_SIZE: usize = 1 << 16;
/// The default size of a ClientHello on the wire, without its key share entries, its ticket and
/// the extensions that negotiate the type of certificate. It is about that of OpenSSL's, whose
/// hybrid hello takes two segments.
const DEFAULT_HELLO_BASE_LEN: usize = 314;

/// The padding length that gives the first ClientHello its wire size.
pub(super) fn compute_padding_len(
    offer: &Offer,
    unpadded_len: usize,
    hello_size: Option<usize>,
) -> Result<usize> {
    let Some(size) = hello_size else {
        let psk_len = offer.psk.map_or(0, |psk| psk.wire_len());
        let mut certificate_extensions = Vec::new();
        offer.encode_certificate_extensions(&mut certificate_extensions);
        let added_len = offer.shares_len() + psk_len + certificate_extensions.len();
        let len = DEFAULT_HELLO_BASE_LEN - record::HEADER_LEN + added_len;
        return Ok(len.saturating_sub(unpadded_len));
    };
    if size > MAX_HELLO_SIZE {
        return Err(Error::Local(format!(
            "{size} bytes exceeds the maximum, {MAX_HELLO_SIZE} bytes"
        )));
    }
    let compute_wire_len = |len: usize| len + len.div_ceil(MAX_RECORD_SIZE) * record::HEADER_LEN;
    let min_size = compute_wire_len(unpadded_len);
    if size < min_size {
        let message =
            format!("{size} bytes is below this ClientHello's natural size, {min_size} bytes");
        return Err(Error::Local(message));
    }
    let len = size - size.div_ceil(MAX_RECORD_SIZE + record::HEADER_LEN) * record::HEADER_LEN;
    if compute_wire_len(len) != size {
        let message =
            format!("a ClientHello cannot be {size} bytes, which ends in a record header");
        return Err(Error::Local(message));
    }
    Ok(len - unpadded_len)
}
