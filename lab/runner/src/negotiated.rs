//! The parameters that a handshake negotiated, named as the samples' columns are.

use pqlab_crypto::CertificateType;
use pqlab_netns::Side;
use pqlab_tls::Summary;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct NegotiatedColumns {
    negotiated_group: Option<&'static str>,
    negotiated_signature: Option<&'static str>,
    negotiated_client_signature: Option<&'static str>,
    negotiated_cipher: Option<&'static str>,
    negotiated_compression: Option<&'static str>,
    hello_retry: bool,
    resumed: bool,
    client_handshake_bytes: usize,
    server_handshake_bytes: usize,
}

impl NegotiatedColumns {
    /// `summary` is that of the connection on `side`.
    pub fn new(side: Side, summary: &Summary) -> NegotiatedColumns {
        let get_bytes_sent = |sender| match sender == side {
            true => summary.handshake_bytes_sent,
            false => summary.handshake_bytes_received,
        };
        NegotiatedColumns {
            negotiated_group: summary.group.map(|group| group.name),
            negotiated_signature: summary.signature.map(|signature| signature.name),
            negotiated_client_signature: summary.client_signature.map(|signature| signature.name),
            negotiated_cipher: summary.cipher.map(|cipher| cipher.name),
            negotiated_compression: summary.compression,
            hello_retry: summary.hello_retry,
            resumed: summary.resumed,
            client_handshake_bytes: get_bytes_sent(Side::Client),
            server_handshake_bytes: get_bytes_sent(Side::Server),
        }
    }
}

/// What `serve` and `fetch` print: the columns, and the fields that samples do not store.
#[derive(Serialize)]
pub struct NegotiatedDetails {
    #[serde(flatten)]
    columns: NegotiatedColumns,
    alpn: Option<String>,
    ocsp_stapled: bool,
    certificate_type: Option<CertificateType>,
    client_certificate_type: Option<CertificateType>,
    trust_anchor_matched: bool,
    available_trust_anchors: Vec<String>,
}

impl NegotiatedDetails {
    pub fn new(side: Side, summary: &Summary) -> NegotiatedDetails {
        NegotiatedDetails {
            columns: NegotiatedColumns::new(side, summary),
            alpn: summary.alpn.as_deref().map(|name| String::from_utf8_lossy(name).into_owned()),
            ocsp_stapled: summary.ocsp_stapled,
            certificate_type: summary.certificate_type,
            client_certificate_type: summary.client_certificate_type,
            trust_anchor_matched: summary.trust_anchor_matched,
            available_trust_anchors: summary
                .available_trust_anchors
                .iter()
                .map(ToString::to_string)
                .collect(),
        }
    }
}
