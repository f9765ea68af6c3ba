//! The negotiated parameters of a handshake, and the sizes of its messages.

use std::ops::Range;

use pqlab_crypto::mtc::TrustAnchorId;
use pqlab_crypto::{CertificateType, CipherSuite, Group, SignatureAlgorithm};

/// Filled in during the handshake, and complete once the connection is established.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub group: Option<&'static Group>,
    /// The algorithm of the server's CertificateVerify. A resumed handshake has none.
    pub signature: Option<&'static SignatureAlgorithm>,
    pub client_signature: Option<&'static SignatureAlgorithm>,
    /// What the server authenticated with. A resumed handshake has none.
    pub certificate_type: Option<CertificateType>,
    pub client_certificate_type: Option<CertificateType>,
    /// Whether the server's certificate matched the client's `trust_anchors`.
    pub trust_anchor_matched: bool,
    /// The IDs that the server listed in response to `trust_anchors`, in its order of preference.
    pub available_trust_anchors: Vec<TrustAnchorId>,
    pub cipher: Option<&'static CipherSuite>,
    pub hello_retry: bool,
    pub resumed: bool,
    /// How the server's chain was compressed.
    pub compression: Option<&'static str>,
    pub ocsp_stapled: bool,
    pub alpn: Option<Vec<u8>>,
    /// On a server, the value of the client's server_name extension.
    pub server_name: Option<String>,
    /// On the wire, record headers included, up to the end of Finished. Tickets come after that.
    pub handshake_bytes_sent: usize,
    pub handshake_bytes_received: usize,
    /// The first 32 handshake messages and ChangeCipherSpec records, in the order of handling.
    pub messages: Vec<MessageInfo>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MessageInfo {
    /// As in the RFC: "ClientHello", "HelloRetryRequest", "CompressedCertificate" and so on.
    pub name: &'static str,
    /// True if this side sent it, and false if it received it.
    pub sent: bool,
    /// Includes the handshake header, and excludes record overhead.
    pub length: usize,
    /// Its byte range in the TCP stream of its direction. A record's header is attributed to the
    /// first message in the record and its tag to the last, so the ranges are contiguous.
    pub stream: Range<usize>,
}

impl Summary {
    const MAX_RECORDED_MESSAGES: usize = 32;

    pub(crate) fn new() -> Self {
        Self { messages: Vec::with_capacity(10), ..Self::default() }
    }

    pub(crate) fn record_message(
        &mut self,
        name: &'static str,
        sent: bool,
        length: usize,
        stream: Range<usize>,
    ) {
        if self.messages.len() < Self::MAX_RECORDED_MESSAGES {
            self.messages.push(MessageInfo { name, sent, length, stream });
        }
    }
}
