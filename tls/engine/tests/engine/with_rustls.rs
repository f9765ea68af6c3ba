//! Against rustls, in memory and in both roles.

use std::io::{Read, Write};
use std::sync::Arc;
use std::time::SystemTime;

use pqlab_tls::crypto::{ChainSpec, CipherSuite, Group, IssuedChain, SignatureAlgorithm};
use pqlab_tls::{
    Alert, ClientConfig, Compression, Connection, Credential, Error, ServerConfig, Summary,
    TicketKey,
};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::{HandshakeKind, SupportedProtocolVersion, version};

use crate::support::scripted_peer::Role;
use crate::support::wire::MemoryKeyLog;

#[derive(Clone, Copy)]
struct InteropCase {
    group: &'static str,
    signature: &'static str,
    cipher: &'static str,
    has_retry: bool,
    is_mutual: bool,
    should_resume: bool,
    compression: Option<Compression>,
    record_size: usize,
    version: &'static SupportedProtocolVersion,
}

static HYBRID_CASE: InteropCase = InteropCase {
    group: "X25519MLKEM768",
    signature: "ed25519",
    cipher: "AES-128-GCM",
    has_retry: false,
    is_mutual: false,
    should_resume: false,
    compression: None,
    record_size: 16_384,
    version: &version::TLS13,
};

/// Both stacks' configurations for a case. The engine takes the role that is passed to `connect`.
struct Configs {
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
    rustls_client: Arc<rustls::ClientConfig>,
    rustls_server: Arc<rustls::ServerConfig>,
    engine_secrets: MemoryKeyLog,
    rustls_secrets: MemoryKeyLog,
}

#[derive(Debug)]
struct RustlsKeyLog(MemoryKeyLog);

impl rustls::KeyLog for RustlsKeyLog {
    fn log(&self, label: &str, random: &[u8], secret: &[u8]) {
        writeln!(self.0.clone(), "{label} {} {}", hex::encode(random), hex::encode(secret))
            .unwrap();
    }
}

fn create_provider(groups: &[&Group]) -> Arc<CryptoProvider> {
    let find_rustls_group = |engine_group: &&Group| {
        aws_lc_rs::ALL_KX_GROUPS
            .iter()
            .copied()
            .find(|group| u16::from(group.name()) == engine_group.code)
    };
    let kx_groups = groups.iter().map(|group| find_rustls_group(group).unwrap()).collect();
    Arc::new(CryptoProvider { kx_groups, ..aws_lc_rs::default_provider() })
}

fn get_private_key(issued_chain: &IssuedChain) -> PrivateKeyDer<'static> {
    PrivatePkcs8KeyDer::from(issued_chain.identity.key.pkcs8().to_vec()).into()
}

impl Configs {
    fn new(case: InteropCase) -> Self {
        let spec = ChainSpec::new(SignatureAlgorithm::from_name(case.signature).unwrap());
        let issued_chain = ChainSpec { ocsp: true, ..spec }.issue().unwrap();
        let group = Group::from_name(case.group).unwrap();
        let first_group = Group::from_name("secp384r1").filter(|_| case.has_retry);
        let offered_groups: Vec<_> = first_group.into_iter().chain([group]).collect();
        let ciphers = Vec::from_iter(CipherSuite::from_name(case.cipher));
        let (engine_secrets, rustls_secrets) = (MemoryKeyLog::default(), MemoryKeyLog::default());
        let alpn = vec![b"http/1.1".to_vec()];

        let mut roots = rustls::RootCertStore::empty();
        roots.add(issued_chain.root.clone()).unwrap();
        let roots = Arc::new(roots);
        let clone_chain = || issued_chain.identity.chain.clone();
        let builder = rustls::ClientConfig::builder_with_provider(create_provider(&offered_groups));
        let builder = builder
            .with_protocol_versions(&[case.version])
            .unwrap()
            .with_root_certificates(roots.clone());
        let mut rustls_client =
            builder.with_client_auth_cert(clone_chain(), get_private_key(&issued_chain)).unwrap();
        rustls_client.alpn_protocols = vec![b"h2".to_vec(), alpn[0].clone()];
        rustls_client.max_fragment_size = Some(case.record_size);
        rustls_client.key_log = Arc::new(RustlsKeyLog(rustls_secrets.clone()));

        let verifier = match case.is_mutual {
            true => rustls::server::WebPkiClientVerifier::builder_with_provider(
                roots,
                create_provider(&[group]),
            )
            .build()
            .unwrap(),
            false => rustls::server::WebPkiClientVerifier::no_client_auth(),
        };
        let builder = rustls::ServerConfig::builder_with_provider(create_provider(&[group]));
        let builder = builder
            .with_protocol_versions(&[case.version])
            .unwrap()
            .with_client_cert_verifier(verifier);
        let ocsp = issued_chain.identity.ocsp.clone().unwrap();
        let mut rustls_server = builder
            .with_single_cert_with_ocsp(clone_chain(), get_private_key(&issued_chain), ocsp)
            .unwrap();
        rustls_server.alpn_protocols = alpn.clone();
        rustls_server.max_fragment_size = Some(case.record_size);
        rustls_server.key_log = rustls_client.key_log.clone();

        let client = ClientConfig {
            key_shares: offered_groups[..1].to_vec(),
            groups: offered_groups,
            ciphers: ciphers.clone(),
            alpn: alpn.clone(),
            record_size: case.record_size,
            credentials: vec![Credential::new(issued_chain.identity.clone())],
            compression: Vec::from_iter(case.compression),
            ocsp: true,
            requests_tickets: case.should_resume,
            key_log: engine_secrets.key_log(),
            ..ClientConfig::new(issued_chain.roots())
        };
        let server = ServerConfig {
            groups: vec![group],
            ciphers,
            alpn,
            record_size: case.record_size,
            client_verifier: case.is_mutual.then(|| Arc::new(issued_chain.roots()) as _),
            compression: Vec::from_iter(case.compression),
            ticket_key: case.should_resume.then(TicketKey::generate),
            key_log: engine_secrets.key_log(),
            ..ServerConfig::new(issued_chain.identity)
        };
        Self {
            client: client.into(),
            server: server.into(),
            rustls_client: rustls_client.into(),
            rustls_server: rustls_server.into(),
            engine_secrets,
            rustls_secrets,
        }
    }

    fn connect(&self, role: Role, ticket: Option<pqlab_tls::Ticket>) -> ConnectionPair {
        let now = SystemTime::now();
        let (engine, rustls_peer) = match role {
            Role::Client => (
                Connection::client(self.client.clone(), "localhost", now, ticket).unwrap(),
                rustls::ServerConnection::new(self.rustls_server.clone()).unwrap().into(),
            ),
            Role::Server => (
                Connection::server(self.server.clone(), now),
                rustls::ClientConnection::new(
                    self.rustls_client.clone(),
                    "localhost".try_into().unwrap(),
                )
                .unwrap()
                .into(),
            ),
        };
        ConnectionPair { engine, rustls_peer }
    }
}

pub struct ConnectionPair {
    pub engine: Connection,
    pub rustls_peer: rustls::Connection,
}

impl ConnectionPair {
    /// Exchanges bytes until neither side has output, and returns the engine's error, if any.
    pub fn exchange_until_idle(&mut self) -> Result<(), Error> {
        while !self.engine.outgoing().is_empty() || self.rustls_peer.wants_write() {
            let len = match self.engine.outgoing() {
                [] => 0,
                mut bytes => self.rustls_peer.read_tls(&mut bytes).unwrap(),
            };
            self.engine.consume_outgoing(len);
            _ = self.rustls_peer.process_new_packets();
            let mut reply = Vec::new();
            self.rustls_peer.write_tls(&mut reply).unwrap();
            self.engine.receive(&reply)?;
        }
        Ok(())
    }

    pub fn assert_echoes(&mut self) {
        let data: Vec<u8> = (0..9000).map(|i| i as u8).collect();
        self.engine.send(&data).unwrap();
        self.exchange_until_idle().unwrap();
        let mut received_bytes = vec![0; data.len()];
        self.rustls_peer.reader().read_exact(&mut received_bytes).unwrap();
        self.rustls_peer.writer().write_all(&received_bytes).unwrap();
        self.exchange_until_idle().unwrap();
        assert_eq!(self.engine.plaintext(), data);
        self.engine.consume_plaintext(data.len());
    }
}

/// Runs a connection in each role: data, key updates from both sides, and close_notify.
fn assert_interoperates(case: InteropCase) {
    for role in [Role::Client, Role::Server] {
        let configs = Configs::new(case);
        let mut pair = configs.connect(role, None);
        pair.exchange_until_idle().unwrap();
        if case.should_resume {
            pair = configs.connect(role, pair.engine.take_ticket());
            pair.exchange_until_idle().unwrap();
        }
        pair.assert_echoes();
        pair.engine.update_keys().unwrap();
        pair.assert_echoes();
        pair.rustls_peer.refresh_traffic_keys().unwrap();
        pair.assert_echoes();
        pair.engine.close();
        pair.rustls_peer.send_close_notify();
        pair.exchange_until_idle().unwrap();
        assert!(
            pair.engine.peer_closed()
                && pair.rustls_peer.process_new_packets().unwrap().peer_has_closed()
        );
        assert_same_parameters(case, pair.engine.summary(), &pair.rustls_peer);

        let (engine, rustls_peer) = (configs.engine_secrets.text(), configs.rustls_secrets.text());
        assert!(
            engine.lines().count() >= 4 && engine.lines().all(|line| rustls_peer.contains(line))
        );
    }
}

fn assert_same_parameters(
    case: InteropCase,
    engine_summary: &Summary,
    rustls_peer: &rustls::Connection,
) {
    assert_eq!(engine_summary.group.unwrap().name, case.group);
    assert_eq!(
        u16::from(rustls_peer.negotiated_key_exchange_group().unwrap().name()),
        engine_summary.group.unwrap().code
    );
    assert_eq!(engine_summary.cipher.unwrap().name, case.cipher);
    assert_eq!(engine_summary.alpn.as_deref(), Some(&b"http/1.1"[..]));
    assert_eq!(engine_summary.resumed, case.should_resume);
    assert_eq!(rustls_peer.handshake_kind() == Some(HandshakeKind::Resumed), case.should_resume);
    if !case.should_resume {
        assert_eq!(engine_summary.hello_retry, case.has_retry);
        assert_eq!(engine_summary.signature.unwrap().name, case.signature);
        assert_eq!(engine_summary.client_signature.is_some(), case.is_mutual);
        assert!(engine_summary.ocsp_stapled);
        let compressed_messages =
            engine_summary.messages.iter().filter(|info| info.name == "CompressedCertificate");
        assert_eq!(
            compressed_messages.count(),
            case.compression.map_or(0, |_| 1 + usize::from(case.is_mutual))
        );
    }
}

#[test]
fn each_group_interoperates() {
    for group in
        ["X25519MLKEM768", "SecP256r1MLKEM768", "MLKEM768", "X25519", "secp256r1", "secp384r1"]
    {
        assert_interoperates(InteropCase { group, ..HYBRID_CASE });
    }
}

#[test]
fn each_signature_interoperates_in_mutual_tls() {
    for signature in ["ed25519", "ecdsa_p256", "ecdsa_p384", "rsa2048"] {
        assert_interoperates(InteropCase { signature, is_mutual: true, ..HYBRID_CASE });
    }
}

#[test]
fn each_cipher_interoperates_with_retry_and_resumption() {
    for cipher in CipherSuite::all() {
        for (has_retry, should_resume) in
            [(false, false), (true, false), (false, true), (true, true)]
        {
            // rustls always sends a share for its first hybrid, so only another group is retried.
            assert_interoperates(InteropCase {
                group: "X25519",
                cipher: cipher.name,
                has_retry,
                should_resume,
                ..HYBRID_CASE
            });
        }
    }
}

#[test]
fn compression_interoperates_with_small_records() {
    for compression in [Some(Compression::Zlib), Some(Compression::Brotli), None] {
        assert_interoperates(InteropCase {
            compression,
            is_mutual: true,
            record_size: 100,
            ..HYBRID_CASE
        });
    }
}

#[test]
fn tls_1_2_peer_gets_protocol_version() {
    let configs =
        Configs::new(InteropCase { group: "X25519", version: &version::TLS12, ..HYBRID_CASE });
    let mut pair = configs.connect(Role::Server, None);
    let error = pair.exchange_until_idle().unwrap_err();
    assert!(matches!(error, Error::Incompatible(Alert::PROTOCOL_VERSION, _)));
    assert!(error.to_string().contains("only TLS 1.3"));
    _ = pair.exchange_until_idle();
    let expected_error = rustls::Error::AlertReceived(rustls::AlertDescription::ProtocolVersion);
    assert_eq!(pair.rustls_peer.process_new_packets().unwrap_err(), expected_error);

    let error = configs.connect(Role::Client, None).exchange_until_idle().unwrap_err();
    assert!(error.to_string().contains("TLS 1.3"), "{error}");
}
