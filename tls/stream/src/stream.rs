//! One TLS connection on one non-blocking socket.

use std::io::ErrorKind;
use std::time::SystemTime;

use mio::event::Event;
use mio::net::TcpStream;
use pqlab_tls::{Connection, MAX_RECORD_SIZE};
use socket2::SockRef;

use crate::Error;
use crate::socket::receive_with_timestamp;

/// The approximate amount of payload that one step encrypts and writes.
const WRITE_BATCH_SIZE: usize = 32 << 10;
static ZERO_BYTES: [u8; MAX_RECORD_SIZE] = [0; _];

pub struct TlsStream {
    pub socket: TcpStream,
    pub tls: Connection,
    /// The kernel's timestamp of the packet that was read last.
    pub receive_timestamp: Option<SystemTime>,
    // Events are edge-triggered, so readiness is stored until a system call shows that it ended.
    is_readable: bool,
    is_writable: bool,
    is_read_closed: bool,
    has_reached_eof: bool,
    pending_zero_count: u64,
    /// Returned by the next `write_output`, after it has sent the alert.
    deferred_error: Option<Error>,
}

impl TlsStream {
    pub fn new(socket: TcpStream, tls: Connection) -> TlsStream {
        TlsStream {
            socket,
            tls,
            receive_timestamp: None,
            is_readable: false,
            is_writable: true,
            is_read_closed: false,
            has_reached_eof: false,
            pending_zero_count: 0,
            deferred_error: None,
        }
    }

    pub fn handle_event(&mut self, event: &Event) {
        self.is_read_closed |= event.is_read_closed() || event.is_error();
        self.is_readable |= event.is_readable() || self.is_read_closed;
        self.is_writable |= event.is_writable() || event.is_error();
    }

    /// Reads once if the socket is readable, and passes the bytes to the engine. An error of the
    /// engine is deferred: see [`Self::defer_error`].
    pub fn read_input(&mut self, buffer: &mut [u8]) -> Result<(), Error> {
        if !self.is_readable {
            return Ok(());
        }
        let (read_len, timestamp) = match receive_with_timestamp(&self.socket, buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.is_readable = false;
                return Ok(());
            }
            result => result?,
        };
        self.receive_timestamp = timestamp.or(self.receive_timestamp);
        self.has_reached_eof = read_len == 0;
        // A short read drained the socket, except for an end of file whose event is already past.
        self.is_readable =
            read_len == buffer.len() || (self.is_read_closed && !self.has_reached_eof);
        if let Err(error) = self.tls.receive(&buffer[..read_len]) {
            self.defer_error(error.into());
        }
        Ok(())
    }

    /// Makes the next [`Self::write_output`] send the queued alert and then return `error`.
    pub fn defer_error(&mut self, error: Error) {
        (self.deferred_error, self.pending_zero_count) = (Some(error), 0);
    }

    pub fn has_failed(&self) -> bool {
        self.deferred_error.is_some()
    }

    /// Queues `prefix` and then `zero_byte_count` zero bytes, which fill the last record of
    /// `prefix`. [`Self::encrypt_pending`] encrypts the remaining zeros.
    pub fn queue_payload(&mut self, prefix: &[u8], zero_byte_count: u64) -> Result<(), Error> {
        let free_len = prefix.len().next_multiple_of(self.tls.record_size()) - prefix.len();
        let fill_len = zero_byte_count.min(free_len as u64);
        self.tls.send(&[prefix, &ZERO_BYTES[..fill_len as usize]].concat())?;
        self.pending_zero_count = zero_byte_count - fill_len;
        Ok(())
    }

    /// Encrypts the next batch of the queued payload, if the socket is writable.
    pub fn encrypt_pending(&mut self) -> Result<(), Error> {
        while self.is_writable
            && self.pending_zero_count > 0
            && self.tls.outgoing().len() < WRITE_BATCH_SIZE
        {
            let record_len = self.pending_zero_count.min(self.tls.record_size() as u64);
            self.tls.send(&ZERO_BYTES[..record_len as usize])?;
            self.pending_zero_count -= record_len;
        }
        Ok(())
    }

    /// Writes the engine's output in one system call, if the socket is writable.
    pub fn write_output(&mut self) -> Result<(), Error> {
        let result = self.write_socket();
        // The alert is best effort, so its cause takes precedence over a failure to write it.
        self.deferred_error.take().map_or(result, Err)
    }

    fn write_socket(&mut self) -> Result<(), Error> {
        let outgoing_bytes = self.tls.outgoing();
        if !self.is_writable || outgoing_bytes.is_empty() {
            return Ok(());
        }
        // MSG_MORE prevents the end of a batch from being sent as a short segment.
        let flags =
            libc::MSG_NOSIGNAL | if self.pending_zero_count > 0 { libc::MSG_MORE } else { 0 };
        let written_len = match SockRef::from(&self.socket).send_with_flags(outgoing_bytes, flags) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            result => result?,
        };
        self.is_writable = written_len == outgoing_bytes.len();
        self.tls.consume_outgoing(written_len);
        Ok(())
    }

    /// How many bytes of the queued payload have yet to be encrypted.
    pub fn pending_payload_len(&self) -> u64 {
        self.pending_zero_count
    }

    pub fn has_pending_output(&self) -> bool {
        self.pending_zero_count > 0 || !self.tls.outgoing().is_empty()
    }

    pub fn can_read(&self) -> bool {
        self.is_readable
    }

    pub fn can_write(&self) -> bool {
        self.is_writable && self.has_pending_output()
    }

    /// Whether the peer has closed its direction, with or without close_notify.
    pub fn is_input_closed(&self) -> bool {
        self.has_reached_eof || self.tls.peer_closed()
    }
}
