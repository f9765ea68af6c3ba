//! What each role offers and accepts. Lists are in order of preference.

use std::sync::Arc;

use pqlab_crypto::{CipherSuite, Group, Identity, Kernels};

use crate::{CertificateVerifier, Compression, Credential, KeyLog, MAX_RECORD_SIZE, TicketKey};

#[derive(Clone)]
pub struct ClientConfig {
    pub verifier: Arc<dyn CertificateVerifier>,
    pub groups: Vec<&'static Group>,
    /// Which of `groups` get a share in the first ClientHello. If none does, the first one does.
    pub key_shares: Vec<&'static Group>,
    pub ciphers: Vec<&'static CipherSuite>,
    pub alpn: Vec<Vec<u8>>,
    /// The size of the first ClientHello on the wire. By default it is padded as if it carried
    /// OpenSSL's other extensions: to 350 bytes with an X25519 share, and more with larger ones.
    pub hello_size: Option<usize>,
    /// The maximum plaintext length of a sent record, clamped to 64..=16384.
    pub record_size: usize,
    pub kernels: Kernels,
    /// One is selected, as on a server, if the server requests a certificate.
    pub credentials: Vec<Credential>,
    /// The certificate compression algorithms, for both chains.
    pub compression: Vec<Compression>,
    /// Whether to request a stapled OCSP response. It is verified if pqlab issued the chain.
    pub ocsp: bool,
    /// Whether to request and store session tickets.
    pub requests_tickets: bool,
    /// Whether to send a session id and ChangeCipherSpec, as deployed clients do.
    pub middlebox_compatibility: bool,
    pub key_log: Option<KeyLog>,
}

impl ClientConfig {
    pub fn new(roots: impl CertificateVerifier + 'static) -> Self {
        Self::with_verifier(Arc::new(roots))
    }

    pub fn with_verifier(verifier: Arc<dyn CertificateVerifier>) -> Self {
        let key_share_group_names = ["X25519MLKEM768", "X25519"].into_iter();
        Self {
            verifier,
            groups: list_standard_groups(),
            key_shares: key_share_group_names.filter_map(Group::from_name).collect(),
            ciphers: CipherSuite::all().iter().collect(),
            alpn: Vec::new(),
            hello_size: None,
            record_size: MAX_RECORD_SIZE,
            kernels: Kernels::default(),
            credentials: Vec::new(),
            compression: Vec::new(),
            ocsp: false,
            requests_tickets: false,
            middlebox_compatibility: true,
            key_log: None,
        }
    }
}

#[derive(Clone)]
pub struct ServerConfig {
    /// The first that matches the client's `trust_anchors` is sent, or else the first that is not
    /// relative to a landmark. Both must have a type and a signature scheme that the client accepts.
    pub credentials: Vec<Credential>,
    /// The first group for which the client sent a share is selected. If there is none, a
    /// HelloRetryRequest names the first that the client supports.
    pub groups: Vec<&'static Group>,
    pub ciphers: Vec<&'static CipherSuite>,
    /// If empty, the client's offer is ignored.
    pub alpn: Vec<Vec<u8>>,
    /// The maximum plaintext length of a sent record, clamped to 64..=16384.
    pub record_size: usize,
    pub kernels: Kernels,
    /// If set, every client must present a certificate that this accepts.
    pub client_verifier: Option<Arc<dyn CertificateVerifier>>,
    /// The certificate compression algorithms, for both chains.
    pub compression: Vec<Compression>,
    /// If set, a client that can resume gets one ticket after each handshake.
    pub ticket_key: Option<TicketKey>,
    pub key_log: Option<KeyLog>,
}

impl ServerConfig {
    pub fn new(identity: Identity) -> Self {
        Self::with_credentials(vec![Credential::new(identity)])
    }

    pub fn with_credentials(credentials: Vec<Credential>) -> Self {
        Self {
            credentials,
            groups: list_standard_groups(),
            ciphers: CipherSuite::all().iter().collect(),
            alpn: Vec::new(),
            record_size: MAX_RECORD_SIZE,
            kernels: Kernels::default(),
            client_verifier: None,
            compression: Vec::new(),
            ticket_key: None,
            key_log: None,
        }
    }
}

/// The groups that are not experimental, the post-quantum ones first.
fn list_standard_groups() -> Vec<&'static Group> {
    let mut groups: Vec<_> = Group::all().iter().filter(|g| !g.experimental).collect();
    groups.sort_by_key(|group| !group.post_quantum);
    groups
}
