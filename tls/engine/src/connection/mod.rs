//! The public API of a connection.

mod receive;

use std::sync::Arc;
use std::time::SystemTime;

use crate::buffer::{ByteQueue, Deframer};
use crate::error::{Error, Result};
use crate::handshake::{self, State};
use crate::record_layer::RecordLayer;
use crate::{Alert, ClientConfig, ServerConfig, Summary, Ticket, messages, record};

/// One side of a TLS connection. It never blocks and never reads a clock.
pub struct Connection {
    /// An error is final: every later call returns it again.
    state: Result<Box<dyn State>>,
    record_layer: RecordLayer,
    record_deframer: Deframer<{ record::HEADER_LEN }>,
    message_deframer: Deframer<{ messages::HEADER_LEN }>,
    plaintext: ByteQueue,
    /// Offsets in the peer's stream: the end of its last complete record, and of its last message.
    bytes_received: usize,
    message_start_offset: usize,
    ignored_record_count: u8,
    /// KeyUpdate messages received since the last application data.
    key_update_count: u8,
    has_received_encrypted_record: bool,
    is_peer_closed: bool,
}

impl Connection {
    /// Generates the key shares and queues the ClientHello. `server_name` is a host name or an IP
    /// address. A ticket that has expired, or is for another name, is ignored.
    pub fn client(
        config: Arc<ClientConfig>,
        server_name: &str,
        now: SystemTime,
        ticket: Option<Ticket>,
    ) -> Result<Self> {
        let mut record_layer = RecordLayer::new(config.record_size);
        let state = handshake::client::start(config, server_name, now, ticket, &mut record_layer)?;
        Ok(Self::new(state, record_layer))
    }

    pub fn server(config: Arc<ServerConfig>, now: SystemTime) -> Self {
        let record_layer = RecordLayer::new(config.record_size);
        Self::new(handshake::server::start(config, now), record_layer)
    }

    fn new(state: Box<dyn State>, record_layer: RecordLayer) -> Self {
        Self {
            state: Ok(state),
            record_layer,
            record_deframer: Deframer::default(),
            message_deframer: Deframer::default(),
            plaintext: ByteQueue::default(),
            bytes_received: 0,
            message_start_offset: 0,
            ignored_record_count: 0,
            key_update_count: 0,
            has_received_encrypted_record: false,
            is_peer_closed: false,
        }
    }

    /// Processes the peer's next bytes, split at any offset. On an error, the alert for the peer is
    /// in [`outgoing`](Self::outgoing).
    pub fn receive(&mut self, bytes: &[u8]) -> Result<()> {
        self.check_not_failed()?;
        self.receive_records(bytes).inspect_err(|error| {
            if let Some(alert) = error.alert() {
                self.record_layer.send_alert(alert);
            }
            (self.record_layer.read_key, self.record_layer.write_key) = (None, None);
            self.state = Err(error.clone());
        })
    }

    /// The bytes to write to the peer. Each flight is queued in full by one call.
    pub fn outgoing(&self) -> &[u8] {
        self.record_layer.outgoing.pending_bytes()
    }

    pub fn consume_outgoing(&mut self, len: usize) {
        self.record_layer.outgoing.consume(len);
    }

    /// Passes all outgoing bytes to `peer` in memory, and returns the result of its `receive`.
    pub fn deliver_to(&mut self, peer: &mut Self) -> Result<()> {
        let result = peer.receive(self.outgoing());
        self.consume_outgoing(self.outgoing().len());
        result
    }

    /// Appends `plaintext` to the outgoing bytes, in records of the configured size.
    pub fn send(&mut self, plaintext: &[u8]) -> Result<()> {
        self.check_writable()?;
        self.record_layer.send_data(plaintext);
        Ok(())
    }

    /// Sends KeyUpdate with `update_requested`. Keys are also updated automatically at their limit.
    pub fn update_keys(&mut self) -> Result<()> {
        self.check_writable()?;
        self.record_layer.send_key_update(true);
        Ok(())
    }

    /// Authenticated application data that has not been consumed.
    pub fn plaintext(&self) -> &[u8] {
        self.plaintext.pending_bytes()
    }

    pub fn consume_plaintext(&mut self, len: usize) {
        self.plaintext.consume(len);
    }

    /// A client has verified the server and queued its Finished; a server has verified that.
    pub fn is_established(&self) -> bool {
        self.record_layer.is_established()
    }

    /// Queues close_notify. The peer's data can still be received, but an incomplete handshake
    /// fails.
    pub fn close(&mut self) {
        if self.state.is_ok() {
            self.record_layer.send_alert(Alert::CLOSE_NOTIFY);
            if !self.is_established() {
                self.state = Err(Error::local("the connection was closed during the handshake"));
            }
        }
    }

    /// Whether the peer has ended its data with close_notify.
    pub fn peer_closed(&self) -> bool {
        self.is_peer_closed
    }

    /// The server's latest ticket, if the client's configuration requests tickets.
    pub fn take_ticket(&mut self) -> Option<Ticket> {
        self.record_layer.ticket.take()
    }

    /// The maximum plaintext length of a record that this side sends.
    pub fn record_size(&self) -> usize {
        self.record_layer.record_size
    }

    pub fn summary(&self) -> &Summary {
        &self.record_layer.summary
    }

    fn check_not_failed(&self) -> Result<()> {
        self.state.as_ref().map(drop).map_err(Error::clone)
    }

    fn check_writable(&self) -> Result<()> {
        self.check_not_failed()?;
        if !self.is_established() {
            return Err(Error::local("cannot send before the handshake is complete"));
        }
        if self.record_layer.is_closed() {
            return Err(Error::local("cannot send after close"));
        }
        Ok(())
    }
}
