//! pqlab's engine.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use pqlab_crypto::{Identity, Kernels};
use pqlab_tls::{ClientConfig, Connection, ServerConfig, Summary};

use super::{Endpoint, Library};
use crate::rounds::CHUNK_SIZE_BYTES;
use crate::variant::Variant;

thread_local! {
    /// The engine has no read buffer: an event loop shares one among all its connections.
    static READ_BUFFER: RefCell<Vec<u8>> = RefCell::new(Vec::with_capacity(2 * CHUNK_SIZE_BYTES));
}

pub struct Pqlab {
    host: &'static str,
    client_config: Arc<ClientConfig>,
    server_config: Arc<ServerConfig>,
}

impl Pqlab {
    pub fn new(variant: &Variant, kernels: Kernels) -> Self {
        let identity = Identity {
            key: variant.identity.key.with_kernels(kernels),
            ..variant.identity.clone()
        };
        Self {
            host: variant.host,
            client_config: Arc::new(ClientConfig {
                groups: vec![variant.group],
                ciphers: vec![variant.cipher],
                kernels,
                ..ClientConfig::new(variant.roots.clone())
            }),
            server_config: Arc::new(ServerConfig {
                groups: vec![variant.group],
                ciphers: vec![variant.cipher],
                kernels,
                ..ServerConfig::new(identity)
            }),
        }
    }

    /// The client's summary of one handshake.
    pub fn capture_handshake_summary(&self) -> Result<Summary> {
        let (mut client, mut server) = (self.create_client()?, self.create_server()?);
        client.deliver_to(&mut server)?;
        server.deliver_to(&mut client)?;
        Ok(client.summary().clone())
    }
}

impl Library for Pqlab {
    type Endpoint = Connection;

    fn create_client(&self) -> Result<Connection> {
        Ok(Connection::client(self.client_config.clone(), self.host, SystemTime::now(), None)?)
    }

    fn create_server(&self) -> Result<Connection> {
        Ok(Connection::server(self.server_config.clone(), SystemTime::now()))
    }
}

impl Endpoint for Connection {
    fn read(&mut self, wire_bytes: &[u8]) -> Result<usize> {
        READ_BUFFER.with_borrow_mut(|buffer| {
            wire_bytes.clone_into(buffer);
            self.receive(buffer)
        })?;
        let read_len = self.plaintext().len();
        self.consume_plaintext(read_len);
        Ok(read_len)
    }

    fn write(&mut self, data: &[u8], wire_bytes: &mut Vec<u8>) -> Result<()> {
        if !data.is_empty() {
            self.send(data)?;
        }
        wire_bytes.extend_from_slice(self.outgoing());
        self.consume_outgoing(self.outgoing().len());
        Ok(())
    }

    fn has_completed_full_handshake(&self) -> bool {
        self.is_established() && !self.summary().resumed
    }
}
