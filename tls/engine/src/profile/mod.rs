//! Builds a client and a server that negotiate exactly a variant's keys.

mod chains;
mod error;
mod issuance;
mod names;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use pqlab_crypto::mtc::Mtc;
use pqlab_crypto::{CertificateType, Identity, Roots, TrustStore};
use serde::{Deserialize, Serialize};

use crate::{
    ClientConfig, Connection, Error, MAX_RECORD_SIZE, MIN_RECORD_SIZE, ServerConfig, Ticket,
    TicketKey, create_verifier,
};
pub use error::ProfileError;
use error::Result;
pub use names::parse_groups;

const ALPN_PROTOCOL: &[u8] = b"http/1.1";
/// A raw public key has no name, but the client still sends server_name.
const RAW_KEY_SERVER_NAME: &str = "localhost";

/// A variant's TLS keys, as docs/experiments.md describes them. Sizes are in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub group: String,
    pub signature: Option<String>,
    pub ca_signature: Option<String>,
    pub certificate_type: Option<String>,
    pub cosignatures: Option<usize>,
    pub proof_depth: Option<usize>,
    pub stale_landmarks: Option<bool>,
    pub intermediates: Option<usize>,
    pub chain_size: Option<usize>,
    pub hello_size: Option<usize>,
    pub key_shares: Option<String>,
    pub cipher: Option<String>,
    pub record_size: Option<usize>,
    pub kernels: Option<String>,
    pub scts: Option<usize>,
    pub ocsp: Option<bool>,
    pub client_signature: Option<String>,
    pub client_certificate_type: Option<String>,
    pub client_ca_signature: Option<String>,
    pub client_intermediates: Option<usize>,
    pub client_chain_size: Option<usize>,
    pub resume: Option<bool>,
    pub compression: Option<String>,
    pub chain: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    pub like_chain: Option<PathBuf>,
}

/// The two sides of a variant. They have completed a handshake in memory.
#[derive(Clone)]
pub struct Peers {
    pub client: Arc<ClientConfig>,
    pub server: Arc<ServerConfig>,
    pub server_name: String,
    /// The roots that the client trusts, if the server has an X.509 chain.
    pub x509_roots: Option<Roots>,
    /// The type of certificate that the server sends.
    pub certificate_type: CertificateType,
    /// The same for the client. `None` without mutual TLS.
    pub client_certificate_type: Option<CertificateType>,
    /// The number of hashes and of cosignatures in the server's certificate, if it is an MTC.
    pub proof_depth: Option<usize>,
    pub cosignatures: Option<usize>,
    /// The DER bytes of the server's chain, as sent but before any compression.
    pub chain_bytes: usize,
    /// The number of certificates in the server's chain.
    pub chain_certificates: usize,
    /// `chain_bytes` for the client's chain. `None` without mutual TLS.
    pub client_chain_bytes: Option<usize>,
    /// `chain_certificates` for the client's chain. `None` without mutual TLS.
    pub client_chain_certificates: Option<usize>,
    /// The sorted, distinct algorithm names of every key and signature in both chains.
    pub signature_algorithms: Vec<&'static str>,
    /// If the variant resumes, the ticket for every connection to use.
    pub ticket: Option<Ticket>,
}

impl Profile {
    /// The value of `cipher` if it is unset.
    pub const DEFAULT_CIPHER: &str = "AES-128-GCM";

    pub fn new(group: &str, signature: &str) -> Self {
        Self { group: group.to_owned(), signature: Some(signature.to_owned()), ..Self::default() }
    }

    /// Issues or reads the certificates, and validates them with a handshake in memory. That also
    /// compresses the chains and issues the ticket, so that no timed connection does either.
    pub fn build(&self) -> Result<Peers> {
        let group = names::parse_group("group", &self.group)?;
        let key_shares = match &self.key_shares {
            Some(list) => parse_groups("key_shares", list)?,
            None => vec![group],
        };
        let cipher = names::parse_cipher(self.cipher.as_deref().unwrap_or(Self::DEFAULT_CIPHER))?;
        let compression = self.compression.as_deref().map(names::parse_compression).transpose()?;
        let record_size = self.validate_record_size()?;
        let kernels =
            self.kernels.as_deref().map(names::parse_kernels).transpose()?.unwrap_or_default();
        let client_side = self.build_client_authentication(kernels)?;
        let server_side = self.build_authentication(kernels)?;
        let identity = server_side.get_sent_identity().clone();
        let client_identity = client_side.as_ref().map(|side| side.get_sent_identity().clone());

        let mut groups = key_shares.clone();
        if !groups.contains(&group) {
            groups.insert(0, group);
        }
        let mut signatures = server_side.list_signatures("ca_signature", &self.ca_signature)?;
        if let Some(side) = &client_side {
            signatures
                .extend(side.list_signatures("client_ca_signature", &self.client_ca_signature)?);
        }
        kernels
            .validate(&groups, &signatures)
            .map_err(|error| ProfileError::new("kernels", error))?;

        let should_resume = self.resume.unwrap_or(false);
        let server_name = match server_side.sent_type {
            CertificateType::RawPublicKey => RAW_KEY_SERVER_NAME.to_owned(),
            _ => identity
                .host_name()
                .map_err(|error| ProfileError::new(self.get_chain_key(), error))?,
        };
        let algorithms =
            client_identity.iter().chain([&identity]).flat_map(Identity::list_algorithms);
        let algorithm_names: BTreeSet<_> =
            algorithms.chain(signatures).map(|algorithm| algorithm.name).collect();
        let x509_roots = match &server_side.trust_store {
            TrustStore::X509(roots) => Some(roots.clone()),
            _ => None,
        };
        let client_certificate_type = client_side.as_ref().map(|side| side.sent_type);
        let (client_credentials, client_verifier) =
            client_side.map(|side| (side.credentials, create_verifier(side.trust_store))).unzip();
        let client = ClientConfig {
            groups,
            key_shares,
            ciphers: vec![cipher],
            alpn: vec![ALPN_PROTOCOL.to_vec()],
            record_size,
            kernels,
            credentials: client_credentials.unwrap_or_default(),
            compression: Vec::from_iter(compression),
            ocsp: identity.ocsp.is_some(),
            requests_tickets: should_resume,
            ..ClientConfig::with_verifier(create_verifier(server_side.trust_store))
        };
        let server = ServerConfig {
            groups: vec![group],
            ciphers: vec![cipher],
            alpn: vec![ALPN_PROTOCOL.to_vec()],
            record_size,
            kernels,
            client_verifier,
            compression: Vec::from_iter(compression),
            ticket_key: should_resume.then(TicketKey::generate),
            ..ServerConfig::with_credentials(server_side.credentials)
        };
        let proof = Mtc::parse(&identity.chain[0]).map(|certificate| certificate.proof);
        self.validate_handshake(Peers {
            client: Arc::new(client),
            server: Arc::new(server),
            server_name,
            x509_roots,
            certificate_type: server_side.sent_type,
            client_certificate_type,
            proof_depth: proof.as_ref().map(|proof| proof.inclusion_proof.len()),
            cosignatures: proof.as_ref().map(|proof| proof.cosignatures.len()),
            chain_bytes: identity.chain_bytes(),
            chain_certificates: identity.chain.len(),
            client_chain_bytes: client_identity.as_ref().map(Identity::chain_bytes),
            client_chain_certificates: client_identity.as_ref().map(|client| client.chain.len()),
            signature_algorithms: Vec::from_iter(algorithm_names),
            ticket: None,
        })
    }

    /// Runs a full handshake, stores its ticket, and then applies and validates `hello_size`.
    fn validate_handshake(&self, mut peers: Peers) -> Result<Peers> {
        let now = SystemTime::now();
        let (mut client, mut server) =
            peers.connect(now).map_err(|error| ProfileError::new("key_shares", error))?;
        let chain_key = self.get_chain_key();
        while !client.outgoing().is_empty() {
            client.deliver_to(&mut server).and_then(|()| server.deliver_to(&mut client)).map_err(
                |error| ProfileError::new(chain_key, format!("a trial handshake failed: {error}")),
            )?;
        }
        assert_eq!(client.summary().certificate_type, Some(peers.certificate_type));
        peers.ticket = client.take_ticket();
        // The size is that of the hello with the ticket, so it is applied last.
        Arc::make_mut(&mut peers.client).hello_size = self.hello_size;
        let (mut client, mut server) =
            peers.connect(now).map_err(|error| ProfileError::new("hello_size", error))?;
        if client.summary().handshake_bytes_sent > MAX_RECORD_SIZE {
            // A second hello, with a larger share, may exceed the limit although the first does
            // not.
            let result =
                client.deliver_to(&mut server).and_then(|()| server.deliver_to(&mut client));
            result.map_err(|error| ProfileError::new("hello_size", error))?;
        }
        Ok(peers)
    }

    /// Returns the key that determines the server's chain.
    fn get_chain_key(&self) -> &'static str {
        match (&self.chain, &self.like_chain) {
            (Some(_), _) => "chain",
            (_, Some(_)) => "like_chain",
            _ => "signature",
        }
    }

    fn validate_record_size(&self) -> Result<usize> {
        match self.record_size.unwrap_or(MAX_RECORD_SIZE) {
            size @ MIN_RECORD_SIZE..=MAX_RECORD_SIZE => Ok(size),
            size => Err(ProfileError::new(
                "record_size",
                format!(
                    "{size} bytes is out of range; expected {MIN_RECORD_SIZE} to {MAX_RECORD_SIZE} bytes"
                ),
            )),
        }
    }
}

impl Peers {
    /// Returns a new client, with its ClientHello queued, and a new server.
    pub fn connect(&self, now: SystemTime) -> std::result::Result<(Connection, Connection), Error> {
        let client =
            Connection::client(self.client.clone(), &self.server_name, now, self.ticket.clone())?;
        Ok((client, Connection::server(self.server.clone(), now)))
    }
}
