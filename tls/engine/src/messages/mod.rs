//! The wire format of handshake messages (RFC 8446, section 4).
//!
//! Parsers borrow from their input and apply the rules that need no context. The state machines
//! apply the rest. Encoders append a complete message, header included.

pub(crate) mod certificate;
pub(crate) mod client_hello;
pub(crate) mod extension;
pub(crate) mod server_hello;
pub(crate) mod session_ticket;

use crate::codec::Writer;
use crate::error::{Error, Result};

pub(crate) const TLS10: u16 = 0x0301;
pub(crate) const TLS12: u16 = 0x0303;
pub(crate) const TLS13: u16 = 0x0304;
pub(crate) const HEADER_LEN: usize = 4;

/// The longest Certificate message body, sent or received, compressed or not. Path validation
/// takes seven certificates of under 64 KiB, and a stapled response is under 64 KiB too.
pub const MAX_CERTIFICATE_MESSAGE: usize = 576 << 10;
/// The longest body of any other message: one full 16-bit vector and the fields around it.
pub const MAX_MESSAGE: usize = 66 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HandshakeType {
    ClientHello = 1,
    ServerHello = 2,
    NewSessionTicket = 4,
    EncryptedExtensions = 8,
    Certificate = 11,
    CertificateRequest = 13,
    CertificateVerify = 15,
    Finished = 20,
    KeyUpdate = 24,
    CompressedCertificate = 25,
}

impl HandshakeType {
    pub fn max_body_len(self) -> usize {
        match self {
            Self::Certificate | Self::CompressedCertificate => MAX_CERTIFICATE_MESSAGE,
            Self::Finished => 48,
            Self::KeyUpdate => 1,
            _ => MAX_MESSAGE,
        }
    }

    pub fn encode(self, out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
        out.push(self as u8);
        out.write_nested::<3>(body);
    }
}

/// The RFC's name of `message`, which includes its header.
pub(crate) fn get_message_name(message: &[u8]) -> &'static str {
    match message[0] {
        1 => "ClientHello",
        2 if server_hello::is_retry(message) => "HelloRetryRequest",
        2 => "ServerHello",
        4 => "NewSessionTicket",
        8 => "EncryptedExtensions",
        11 => "Certificate",
        13 => "CertificateRequest",
        15 => "CertificateVerify",
        20 => "Finished",
        24 => "KeyUpdate",
        25 => "CompressedCertificate",
        _ => "unknown",
    }
}

/// The body length in a handshake header.
pub(crate) fn parse_body_len(&[_, high, middle, low]: &[u8; HEADER_LEN]) -> usize {
    u32::from_be_bytes([0, high, middle, low]) as usize
}

/// A complete message from the peer.
#[derive(Clone, Copy)]
pub(crate) struct Message<'a> {
    pub kind: HandshakeType,
    /// Includes the header, as the transcript requires.
    pub bytes: &'a [u8],
    pub ends_record: bool,
}

impl<'a> Message<'a> {
    pub fn body(&self) -> &'a [u8] {
        &self.bytes[HEADER_LEN..]
    }

    /// Section 5.1: a message that precedes a key change must end at a record boundary.
    pub fn require_record_end(&self) -> Result<()> {
        if !self.ends_record {
            return Err(Error::unexpected_message("a record continues past a key change"));
        }
        Ok(())
    }
}
