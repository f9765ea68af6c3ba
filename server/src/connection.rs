//! The server endpoint: one accepted connection.

use std::io;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use mio::event::{Event, Source};
use mio::net::TcpStream;
use pqlab_stream::tls::{Connection, ServerConfig, Summary};
use pqlab_stream::{Deadline, Endpoint, Error, Milestone, Next, TcpStats, Timeouts, TlsStream};

use crate::http1::Transaction;

pub struct ServerConnection {
    pub(crate) stream: TlsStream,
    /// When the client's Finished was verified.
    handshake_time: Option<Instant>,
    accept_time: Instant,
    state: State,
    /// Whether the current step completed the handshake.
    has_just_completed_handshake: bool,
    consumed_bytes: u64,
    deadline: Option<Deadline<Progress>>,
}

enum State {
    ReadingHead,
    ReadingBody(Transaction),
    Responding {
        keep_alive: bool,
    },
    Closing,
    /// The idle timeout expired between requests, which is not an error.
    Expired,
}

/// A change in any field restarts the idle timeout. A partial request head changes none.
#[derive(Default, PartialEq)]
struct Progress {
    is_handshake_complete: bool,
    consumed_bytes: u64,
    unsent_bytes: u64,
}

impl ServerConnection {
    /// The connection has no timeout until [`Self::set_timeouts`] is called.
    pub fn new(socket: TcpStream, config: Arc<ServerConfig>) -> Self {
        Self {
            stream: TlsStream::new(socket, Connection::server(config, SystemTime::now())),
            handshake_time: None,
            accept_time: Instant::now(),
            state: State::ReadingHead,
            has_just_completed_handshake: false,
            consumed_bytes: 0,
            deadline: None,
        }
    }

    pub fn set_timeouts(&mut self, timeouts: Timeouts) {
        self.deadline = Some(Deadline::new(timeouts, self.accept_time));
    }

    /// Whether the handshake has completed and no request is in progress.
    pub(crate) fn is_idle(&self) -> bool {
        let is_between_requests = match self.state {
            State::ReadingHead => self.stream.tls.plaintext().is_empty(),
            State::Closing | State::Expired => true,
            State::ReadingBody(_) | State::Responding { .. } => false,
        };
        self.handshake_time.is_some() && is_between_requests
    }

    fn handle_timeout(&mut self, error: Error) {
        match self.is_idle() {
            true => self.state = State::Expired,
            false => self.stream.defer_error(error),
        }
        self.stream.tls.close();
    }

    /// Advances the state machine until it needs input or has output pending.
    fn handle_requests(&mut self) -> Result<(), Error> {
        let stream = &mut self.stream;
        loop {
            let input = stream.tls.plaintext();
            let next_state = match &mut self.state {
                State::ReadingHead => Transaction::parse(input, stream.tls.summary()).map(
                    |(transaction, consumed_len)| {
                        stream.tls.consume_plaintext(consumed_len);
                        self.consumed_bytes += consumed_len as u64;
                        State::ReadingBody(transaction)
                    },
                ),
                State::ReadingBody(transaction) if transaction.unread_body_bytes == 0 => {
                    let Transaction { response_text, zero_byte_count, keep_alive, .. } =
                        transaction;
                    stream.queue_payload(response_text.as_bytes(), *zero_byte_count)?;
                    Some(State::Responding { keep_alive: *keep_alive })
                }
                State::ReadingBody(_) if input.is_empty() => None,
                State::ReadingBody(transaction) => {
                    let consumed_len = transaction.unread_body_bytes.min(input.len() as u64);
                    stream.tls.consume_plaintext(consumed_len as usize);
                    transaction.unread_body_bytes -= consumed_len;
                    self.consumed_bytes += consumed_len;
                    continue;
                }
                State::Responding { .. } if stream.has_pending_output() => return Ok(()),
                State::Responding { keep_alive: true } => Some(State::ReadingHead),
                State::Responding { keep_alive: false } => Some(State::Closing),
                State::Closing | State::Expired => return Ok(()),
            };
            self.state = match next_state {
                Some(state) => state,
                None if !stream.is_input_closed() => return Ok(()),
                None if self.handshake_time.is_none() => {
                    return Err(Error::Closed("during the handshake"));
                }
                None => State::Closing,
            };
            if matches!(self.state, State::Closing) {
                stream.tls.close();
            }
        }
    }
}

impl Endpoint for ServerConnection {
    fn get_event_source(&mut self) -> &mut dyn Source {
        &mut self.stream.socket
    }

    fn handle_event(&mut self, event: &Event) {
        self.stream.handle_event(event);
    }

    fn process_input(&mut self, buffer: &mut [u8]) -> Result<(), Error> {
        if let Some(deadline) = &self.deadline
            && let Err(error) = deadline.check_expiry(self.handshake_time.is_some())
        {
            self.handle_timeout(error);
            return Ok(());
        }
        // Backpressure: nothing is read while output is pending, which bounds both buffers.
        let is_reading = matches!(self.state, State::ReadingHead | State::ReadingBody(_));
        if is_reading && !self.stream.has_pending_output() {
            self.stream.read_input(buffer)?;
        }
        if self.stream.has_failed() {
            return Ok(());
        }
        if self.handshake_time.is_none() && self.stream.tls.is_established() {
            (self.handshake_time, self.has_just_completed_handshake) = (Some(Instant::now()), true);
            return Ok(());
        }
        self.handle_requests()?;
        self.stream.encrypt_pending()
    }

    fn flush_output(&mut self) -> Result<Next, Error> {
        if let Some(deadline) = &mut self.deadline {
            deadline.record_progress(Progress {
                is_handshake_complete: self.handshake_time.is_some(),
                consumed_bytes: self.consumed_bytes,
                unsent_bytes: self.stream.pending_payload_len(),
            });
        }
        // Handshake CPU time is counted in whole steps, so the response gets a separate step.
        if std::mem::take(&mut self.has_just_completed_handshake) {
            return Ok(Next::Again);
        }
        self.stream.write_output()?;
        Ok(match self.state {
            State::Expired => Next::Done,
            _ if self.stream.can_write() => Next::Again,
            _ if self.stream.has_pending_output() => Next::Wait,
            State::Closing => Next::Done,
            State::Responding { .. } => Next::Again,
            _ if self.stream.can_read() => Next::Again,
            _ => Next::Wait,
        })
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.deadline.as_ref().map(Deadline::expiry_time)
    }

    fn get_milestone(&self, milestone: Milestone) -> Option<Instant> {
        match milestone {
            Milestone::Connected => Some(self.accept_time),
            Milestone::Handshake => self.handshake_time,
            Milestone::FirstByte | Milestone::LastByte => None,
        }
    }

    fn get_transport_stats(&self) -> io::Result<Option<TcpStats>> {
        TcpStats::from_socket(&self.stream.socket).map(Some)
    }

    fn get_tls_summary(&self) -> Option<&Summary> {
        Some(self.stream.tls.summary())
    }

    fn is_tls_established(&self) -> bool {
        self.stream.tls.is_established()
    }

    fn get_receive_timestamp(&self) -> Option<SystemTime> {
        self.stream.receive_timestamp
    }
}
