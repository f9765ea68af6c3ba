//! Extension blocks (RFC 8446, section 4.2), and the bodies that several messages share.

use crate::codec::{List, Reader, Writer};
use crate::error::{Error, Result};

pub(crate) const SERVER_NAME: u16 = 0;
pub(crate) const STATUS_REQUEST: u16 = 5;
pub(crate) const SUPPORTED_GROUPS: u16 = 10;
pub(crate) const SIGNATURE_ALGORITHMS: u16 = 13;
pub(crate) const ALPN: u16 = 16;
pub(crate) const CLIENT_CERTIFICATE_TYPE: u16 = 19;
pub(crate) const SERVER_CERTIFICATE_TYPE: u16 = 20;
pub(crate) const PADDING: u16 = 21;
pub(crate) const COMPRESS_CERTIFICATE: u16 = 27;
pub(crate) const PRE_SHARED_KEY: u16 = 41;
pub(crate) const EARLY_DATA: u16 = 42;
pub(crate) const SUPPORTED_VERSIONS: u16 = 43;
pub(crate) const COOKIE: u16 = 44;
pub(crate) const PSK_KEY_EXCHANGE_MODES: u16 = 45;
pub(crate) const KEY_SHARE: u16 = 51;
pub(crate) const TRUST_ANCHORS: u16 = 0xca34;

/// A reserved code point that every peer must ignore (RFC 8701).
pub(crate) const GREASE: u16 = 0x5a5a;
/// The only status type in `status_request` (RFC 6066, section 8).
pub(crate) const OCSP: u8 = 1;
/// The certificate types of RFC 7250. A Merkle Tree Certificate is X.509.
pub(crate) const X509: u8 = 0;
pub(crate) const RAW_PUBLIC_KEY: u8 = 2;
const MAX_TRUST_ANCHOR_ID_LEN: usize = 32;
/// Further IDs are not sent, so that the list always fits in an extension block.
const MAX_SENT_TRUST_ANCHORS: usize = 1024;

pub(crate) fn get_type_code(is_raw_key: bool) -> u8 {
    if is_raw_key { RAW_PUBLIC_KEY } else { X509 }
}

/// Calls `visit_extension` with each extension's type and body, which it must consume entirely.
pub(crate) fn for_each<'a>(
    extension_block: &'a [u8],
    mut visit_extension: impl FnMut(u16, &mut Reader<'a>) -> Result<()>,
) -> Result<()> {
    let mut extension_block = Reader::new(extension_block);
    let mut seen_types = ExtensionTypeSet::default();
    while !extension_block.is_empty() {
        let kind = extension_block.read_u16()?;
        let body = extension_block.read_vector::<2>()?;
        if !seen_types.insert(kind) {
            return Err(Error::illegal_parameter("an extension type is duplicated"));
        }
        Reader::parse_exact(body, |body| visit_extension(kind, body))?;
    }
    Ok(())
}

/// A set of extension types that needs no allocation for the common ones.
#[derive(Default)]
struct ExtensionTypeSet {
    low_type_bitmask: u64,
    high_types: std::collections::BTreeSet<u16>,
}

impl ExtensionTypeSet {
    fn insert(&mut self, kind: u16) -> bool {
        let Some(bit) = 1u64.checked_shl(kind.into()) else {
            return self.high_types.insert(kind);
        };
        let is_new = self.low_type_bitmask & bit == 0;
        self.low_type_bitmask |= bit;
        is_new
    }
}

/// A recognized extension in a message that does not permit it is illegal_parameter.
fn reject_if_known(kind: u16) -> Result<()> {
    match kind {
        SERVER_NAME
        | STATUS_REQUEST
        | SUPPORTED_GROUPS
        | SIGNATURE_ALGORITHMS
        | ALPN
        | CLIENT_CERTIFICATE_TYPE
        | SERVER_CERTIFICATE_TYPE
        | TRUST_ANCHORS
        | PADDING
        | COMPRESS_CERTIFICATE
        | PRE_SHARED_KEY..=PSK_KEY_EXCHANGE_MODES
        | KEY_SHARE => {
            Err(Error::illegal_parameter("an extension is not permitted in this message"))
        }
        _ => Ok(()),
    }
}

/// Handles any other extension of a request. Unrecognized ones are skipped.
pub(crate) fn skip_request_extension(kind: u16, body: &mut Reader) -> Result<()> {
    body.read_remaining();
    reject_if_known(kind)
}

/// Handles any other extension of a response, which is always an error.
pub(crate) fn reject_response_extension(kind: u16) -> Result<()> {
    reject_if_known(kind)?;
    Err(Error::unsupported_extension("a response has an extension that was not requested"))
}

pub(crate) fn encode(out: &mut Vec<u8>, kind: u16, body: impl FnOnce(&mut Vec<u8>)) {
    out.write_u16(kind);
    out.write_nested::<2>(body);
}

/// Reads a list of trust anchor IDs, which may be empty.
pub(crate) fn read_trust_anchors<'a>(body: &mut Reader<'a>) -> Result<Vec<&'a [u8]>> {
    let ids = List::new(body.read_vector::<2>()?, |list| match list.read_non_empty::<1>()? {
        id if id.len() > MAX_TRUST_ANCHOR_ID_LEN => {
            Err(Error::Malformed("a trust anchor ID exceeds 32 bytes"))
        }
        id => Ok(id),
    })?;
    Ok(ids.iter().collect())
}

/// Appends `trust_anchors`, unless `ids` is empty.
pub(crate) fn encode_trust_anchors(out: &mut Vec<u8>, ids: &[&[u8]]) {
    if !ids.is_empty() {
        encode(out, TRUST_ANCHORS, |out| {
            out.write_nested::<2>(|out| {
                ids.iter().take(MAX_SENT_TRUST_ANCHORS).for_each(|id| out.write_vector::<1>(id));
            });
        });
    }
}

#[derive(Clone, Copy)]
pub(crate) struct KeyShareEntry<'a> {
    pub group: u16,
    pub key_exchange: &'a [u8],
}

impl<'a> KeyShareEntry<'a> {
    pub fn parse(reader: &mut Reader<'a>) -> Result<Self> {
        Ok(Self { group: reader.read_u16()?, key_exchange: reader.read_non_empty::<2>()? })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.write_u16(self.group);
        out.write_vector::<2>(self.key_exchange);
    }
}
