//! Records and their protection (RFC 8446, section 5).

use pqlab_crypto::{AeadKey, CipherSuite, HmacKey, NONCE_LEN, Secret, TAG_LEN};

use crate::Alert;
use crate::error::{Error, Result};
use crate::key_schedule::expand_label;
use crate::messages::TLS12;

/// The maximum plaintext length of a record.
pub const MAX_RECORD_SIZE: usize = 1 << 14;
/// The minimum `record_size`, as in RFC 8449.
pub const MIN_RECORD_SIZE: usize = 64;

pub(crate) const HEADER_LEN: usize = 5;
/// The overhead after the content of a protected record: the content type and the AEAD tag.
pub(crate) const TRAILER_LEN: usize = 1 + TAG_LEN;
/// Section 5.5 allows AES-GCM 2^24.5 records under one key.
const MAX_RECORDS_PER_KEY: u64 = 1 << 24;

const OVERFLOW_ERROR: Error =
    Error::Misbehaved(Alert::RECORD_OVERFLOW, "a record exceeds 16,384 bytes of content");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ContentType {
    ChangeCipherSpec = 20,
    Alert = 21,
    Handshake = 22,
    ApplicationData = 23,
}

impl ContentType {
    pub fn parse(byte: u8) -> Result<Self> {
        match byte {
            20 => Ok(Self::ChangeCipherSpec),
            21 => Ok(Self::Alert),
            22 => Ok(Self::Handshake),
            23 => Ok(Self::ApplicationData),
            _ => Err(Error::unexpected_message(
                "the input is not a TLS record: unknown content type",
            )),
        }
    }

    pub fn encode_header(self, version: u16, body_len: usize) -> [u8; HEADER_LEN] {
        let ([major, minor], [high, low]) =
            (version.to_be_bytes(), (body_len as u16).to_be_bytes());
        [self as u8, major, minor, high, low]
    }
}

/// The body length in a received header. legacy_record_version is ignored, as 5.1 requires.
pub(crate) fn parse_body_len(&[content_type, _, _, high, low]: &[u8; HEADER_LEN]) -> Result<usize> {
    let max_len = match ContentType::parse(content_type)? {
        ContentType::ApplicationData => MAX_RECORD_SIZE + 256,
        _ => MAX_RECORD_SIZE,
    };
    match u16::from_be_bytes([high, low]).into() {
        len if len > max_len => Err(OVERFLOW_ERROR),
        len => Ok(len),
    }
}

/// The protection of one direction under one traffic secret.
pub(crate) struct RecordKey {
    suite: &'static CipherSuite,
    secret: HmacKey,
    aead: AeadKey,
    iv: Secret,
    sequence_number: u64,
}

impl RecordKey {
    /// Section 7.3.
    pub fn new(suite: &'static CipherSuite, secret: &[u8]) -> Self {
        let secret = HmacKey::new(suite.hash, secret);
        Self {
            suite,
            aead: suite.create_key(&expand_label(&secret, "key", &[], suite.key_len)),
            iv: expand_label(&secret, "iv", &[], NONCE_LEN),
            secret,
            sequence_number: 0,
        }
    }

    pub fn secret(&self) -> &HmacKey {
        &self.secret
    }

    /// Section 7.2.
    pub fn update(&mut self) {
        let len = self.suite.hash.output_len();
        let next_secret = expand_label(&self.secret, "traffic upd", &[], len);
        *self = Self::new(self.suite, &next_secret);
    }

    pub fn needs_key_update(&self) -> bool {
        self.sequence_number >= MAX_RECORDS_PER_KEY
    }

    fn nonce(&self) -> [u8; NONCE_LEN] {
        let sequence_number = u128::from(self.sequence_number).to_be_bytes();
        let iv: &[u8; NONCE_LEN] = self.iv.first_chunk().expect("the IV has NONCE_LEN bytes");
        std::array::from_fn(|i| iv[i] ^ sequence_number[16 - NONCE_LEN + i])
    }

    /// Encrypts `content`, and appends the record with its header to `out`.
    pub fn seal(&mut self, content_type: ContentType, content: &[u8], out: &mut Vec<u8>) {
        let header = ContentType::ApplicationData.encode_header(TLS12, content.len() + TRAILER_LEN);
        out.extend_from_slice(&header);
        let trailer = [content_type as u8];
        self.aead.seal_append(&self.nonce(), &header, content, &trailer, out);
        self.sequence_number += 1;
    }

    /// Decrypts `record`, appends its content to `out`, and returns its type and length. Returns
    /// `None` if authentication fails. A failure appends nothing.
    pub fn open(
        &mut self,
        record: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<Option<(ContentType, usize)>> {
        let (header, ciphertext) = record.split_at(HEADER_LEN);
        let start_offset = out.len();
        let Ok(()) = self.aead.open_append(&self.nonce(), header, ciphertext, out) else {
            return Ok(None);
        };
        self.sequence_number += 1;
        let content = strip_padding(&out[start_offset..]);
        out.truncate(start_offset + content.as_ref().map_or(0, |(_, len)| *len));
        content.map(Some)
    }
}

/// Section 5.4: the type is the last byte that is not zero.
fn strip_padding(inner_plaintext: &[u8]) -> Result<(ContentType, usize)> {
    if inner_plaintext.len() > MAX_RECORD_SIZE + 1 {
        return Err(OVERFLOW_ERROR);
    }
    match inner_plaintext.iter().rposition(|&byte| byte != 0) {
        Some(len) => Ok((ContentType::parse(inner_plaintext[len])?, len)),
        None => Err(Error::unexpected_message("a record has no content type")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record_layer::RecordLayer;

    #[test]
    fn key_is_updated_at_record_limit() {
        let mut key = RecordKey::new(&CipherSuite::all()[0], &[1; 32]);
        key.sequence_number = MAX_RECORDS_PER_KEY - 1;
        let mut record_layer = RecordLayer::new(MAX_RECORD_SIZE);
        record_layer.write_key = Some(key);
        record_layer.send_data(b"the old key's last");
        assert!(record_layer.summary.messages.is_empty());
        record_layer.send_data(b"the new key's first");
        assert_eq!(record_layer.summary.messages[0].name, "KeyUpdate");
        assert_eq!(record_layer.write_key.unwrap().sequence_number, 1);
    }
}
