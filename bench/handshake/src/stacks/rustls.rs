//! rustls on aws-lc-rs, through its buffered API and with no copy of received data.

use std::io::{BufRead, Write};
use std::sync::Arc;

use anyhow::Result;
use rustls::client::Resumption;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::NoServerSessionStorage;
use rustls::{
    ClientConfig, ClientConnection, Connection, HandshakeKind, RootCertStore, ServerConfig,
    ServerConnection, version,
};

use super::{Endpoint, Library};
use crate::variant::Variant;

pub struct Rustls {
    host: &'static str,
    client_config: Arc<ClientConfig>,
    server_config: Arc<ServerConfig>,
}

impl Rustls {
    pub fn new(variant: &Variant) -> Result<Self> {
        let mut provider = aws_lc_rs::default_provider();
        provider.kx_groups.retain(|group| u16::from(group.name()) == variant.group.code);
        provider.cipher_suites.retain(|suite| u16::from(suite.suite()) == variant.cipher.code);
        let provider = Arc::new(provider);

        let mut roots = RootCertStore::empty();
        roots.add(variant.root_certificate.clone())?;
        let mut client_config = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&version::TLS13])?
            .with_root_certificates(roots)
            .with_no_client_auth();
        client_config.resumption = Resumption::disabled();
        client_config.cert_decompressors.clear();

        let private_key = PrivatePkcs8KeyDer::from(variant.identity.key.pkcs8().to_vec());
        let mut server_config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&version::TLS13])?
            .with_no_client_auth()
            .with_single_cert(variant.identity.chain.clone(), private_key.into())?;
        server_config.session_storage = Arc::new(NoServerSessionStorage {});
        server_config.send_tls13_tickets = 0;
        Ok(Self {
            host: variant.host,
            client_config: client_config.into(),
            server_config: server_config.into(),
        })
    }
}

impl Library for Rustls {
    type Endpoint = Connection;

    fn create_client(&self) -> Result<Connection> {
        Ok(ClientConnection::new(self.client_config.clone(), self.host.try_into()?)?.into())
    }

    fn create_server(&self) -> Result<Connection> {
        let mut server = ServerConnection::new(self.server_config.clone())?;
        server.set_buffer_limit(None);
        Ok(server.into())
    }
}

impl Endpoint for Connection {
    fn read(&mut self, mut wire_bytes: &[u8]) -> Result<usize> {
        let mut received_len = 0;
        while !wire_bytes.is_empty() {
            self.read_tls(&mut wire_bytes)?;
            let pending_len = received_len + self.process_new_packets()?.plaintext_bytes_to_read();
            while received_len < pending_len {
                let read_len = self.reader().fill_buf()?.len();
                self.reader().consume(read_len);
                received_len += read_len;
            }
        }
        Ok(received_len)
    }

    fn write(&mut self, data: &[u8], wire_bytes: &mut Vec<u8>) -> Result<()> {
        self.writer().write_all(data)?;
        while self.wants_write() {
            self.write_tls(wire_bytes)?;
        }
        Ok(())
    }

    fn has_completed_full_handshake(&self) -> bool {
        !self.is_handshaking() && self.handshake_kind() == Some(HandshakeKind::Full)
    }
}
