//! The interface between an event loop and one side of a connection.

use std::io;
use std::time::{Instant, SystemTime};

use mio::event::{Event, Source};
use pqlab_tls::Summary;

use crate::{Error, TcpStats};

/// The recommended size of the buffer that is passed to [`Endpoint::process_input`].
pub const READ_BUFFER_SIZE: usize = 64 << 10;

/// When an endpoint needs its next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Immediately: work remains, and no event will be raised for it.
    Again,
    /// After the next event, or at [`Endpoint::next_deadline`].
    Wait,
    /// Never: the endpoint has completed.
    Done,
}

/// The timed events of a connection, in order of occurrence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Milestone {
    /// The client's `connect()` has completed, or the server has accepted the connection.
    Connected,
    /// The client has verified the server and written its Finished, or the server has verified
    /// that Finished.
    Handshake,
    /// The client has decrypted the first byte of the response. With no request, this and
    /// `LastByte` equal `Handshake`. A server has neither.
    FirstByte,
    /// The client has decrypted the last byte of the response.
    LastByte,
}

impl Milestone {
    pub const ALL: [Self; 4] = [Self::Connected, Self::Handshake, Self::FirstByte, Self::LastByte];
}

/// One side of a connection, advanced in short non-blocking steps so that many share a thread.
///
/// A step is [`process_input`](Self::process_input) followed by
/// [`flush_output`](Self::flush_output). The event loop runs one after each event, after
/// [`Next::Again`] and at the deadline. It runs none after [`Next::Done`] or an error.
pub trait Endpoint {
    /// The source to register for both readable and writable events.
    fn get_event_source(&mut self) -> &mut dyn Source;

    /// Records an event of that source. It makes no system call.
    fn handle_event(&mut self, _event: &Event) {}

    /// Reads and computes, and sends nothing. `buffer` is scratch space. An error that must be
    /// sent to the peer as an alert is deferred to `flush_output`.
    fn process_input(&mut self, buffer: &mut [u8]) -> Result<(), Error>;

    /// Sends what `process_input` produced, in at most one write.
    fn flush_output(&mut self) -> Result<Next, Error>;

    /// When a step is due even if no event occurs.
    fn next_deadline(&self) -> Option<Instant> {
        None
    }

    /// When `milestone` was reached, if it has been.
    fn get_milestone(&self, milestone: Milestone) -> Option<Instant>;

    /// The kernel's statistics, or `None` if the endpoint has no socket in this process.
    fn get_transport_stats(&self) -> io::Result<Option<TcpStats>> {
        Ok(None)
    }

    /// What TLS has negotiated so far. `None` before TCP has connected, and for an external process.
    fn get_tls_summary(&self) -> Option<&Summary> {
        None
    }

    /// Whether the handshake has completed, and so the TLS summary is final.
    fn is_tls_established(&self) -> bool {
        false
    }

    /// The kernel's receive timestamp of the latest input.
    fn get_receive_timestamp(&self) -> Option<SystemTime> {
        None
    }

    /// The status code of the response that a client received.
    fn get_response_status(&self) -> Option<u16> {
        None
    }

    /// How many bytes of the response body a client has received.
    fn get_response_body_bytes(&self) -> u64 {
        0
    }

    /// Runs both halves of a step.
    fn run_step(&mut self, buffer: &mut [u8]) -> Result<Next, Error> {
        self.process_input(buffer)?;
        self.flush_output()
    }
}
