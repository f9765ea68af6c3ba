//! The client endpoint: one connection, from `connect()` to the last byte of the response.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use mio::event::{Event, Source};
use mio::net::TcpStream;
use pqlab_stream::tls::{ClientConfig, Connection, Summary, Ticket};
use pqlab_stream::{Deadline, Endpoint, Error, Milestone, Next, TcpStats, Timeouts, TlsStream};

use crate::http1::{ResponseParser, format_request_head};

#[derive(Clone)]
pub struct Request {
    pub config: Arc<ClientConfig>,
    pub server_name: String,
    pub ticket: Option<Ticket>,
    /// The value of the `Host` header.
    pub authority: String,
    /// If `None`, no request is sent, and the fetch ends with the handshake.
    pub path: Option<String>,
    /// If not 0, the request is a POST.
    pub body_bytes: u64,
}

/// The time of each [`Milestone`] reached so far, measured from just before `connect()`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MilestoneTimes {
    pub connect: Option<Duration>,
    pub handshake: Option<Duration>,
    pub first_byte: Option<Duration>,
    pub last_byte: Option<Duration>,
}

impl MilestoneTimes {
    pub fn get(&self, milestone: Milestone) -> Option<Duration> {
        match milestone {
            Milestone::Connected => self.connect,
            Milestone::Handshake => self.handshake,
            Milestone::FirstByte => self.first_byte,
            Milestone::LastByte => self.last_byte,
        }
    }
}

/// A change in any field restarts the idle timeout. A partial response head changes none.
#[derive(Default, PartialEq)]
struct Progress {
    is_handshake_complete: bool,
    unsent_bytes: u64,
    status: Option<u16>,
    received_bytes: u64,
}

pub struct Fetch {
    /// The time just before `connect()`.
    pub start_time: Instant,
    pub times: MilestoneTimes,
    request: Arc<Request>,
    /// Exactly one of this and `stream` is set: key shares are generated after TCP has connected.
    connecting_socket: Option<TcpStream>,
    stream: Option<TlsStream>,
    /// The first event of a connecting socket signals its success or failure.
    is_connect_complete: bool,
    is_finished_queued: bool,
    response_parser: ResponseParser,
    deadline: Option<Deadline<Progress>>,
}

impl Fetch {
    /// Starts a non-blocking connect. The fetch has no timeout, and discards the response body.
    pub fn start(address: SocketAddr, request: Arc<Request>) -> io::Result<Fetch> {
        let (socket, start_time) = pqlab_stream::connect(address)?;
        Ok(Fetch {
            start_time,
            times: MilestoneTimes::default(),
            request,
            connecting_socket: Some(socket),
            stream: None,
            is_connect_complete: false,
            is_finished_queued: false,
            response_parser: ResponseParser::default(),
            deadline: None,
        })
    }

    pub fn set_timeouts(&mut self, timeouts: Timeouts) {
        self.deadline = Some(Deadline::new(timeouts, self.start_time));
    }

    /// Stores the response body in memory, for [`Self::captured_body`].
    pub fn capture_body(&mut self) {
        self.response_parser.captured_body.get_or_insert_default();
    }

    pub fn captured_body(&self) -> &[u8] {
        self.response_parser.captured_body.as_deref().unwrap_or_default()
    }

    pub fn socket(&mut self) -> &mut TcpStream {
        let connected_socket = self.stream.as_mut().map(|stream| &mut stream.socket);
        connected_socket.or(self.connecting_socket.as_mut()).expect("one of the two is set")
    }

    /// The server's latest ticket, if the configuration requests tickets.
    pub fn take_ticket(&mut self) -> Option<Ticket> {
        self.stream.as_mut()?.tls.take_ticket()
    }

    /// Sends close_notify. A write error is ignored, since the server may already have closed.
    pub fn close(&mut self) {
        if let Some(stream) = &mut self.stream {
            stream.tls.close();
            _ = stream.write_output();
        }
    }

    /// Completes the TCP connect, and queues the ClientHello.
    fn start_handshake(&mut self) -> Result<(), Error> {
        if let Some(error) = self.socket().take_error()? {
            return Err(error.into());
        }
        self.times.connect = Some(self.start_time.elapsed());
        let Request { config, server_name, ticket, .. } = &*self.request;
        let tls =
            Connection::client(config.clone(), server_name, SystemTime::now(), ticket.clone())?;
        self.stream = self.connecting_socket.take().map(|socket| TlsStream::new(socket, tls));
        Ok(())
    }
}

impl Endpoint for Fetch {
    fn get_event_source(&mut self) -> &mut dyn Source {
        self.socket()
    }

    fn handle_event(&mut self, event: &Event) {
        match &mut self.stream {
            Some(stream) => stream.handle_event(event),
            None => self.is_connect_complete = true,
        }
    }

    fn process_input(&mut self, buffer: &mut [u8]) -> Result<(), Error> {
        if let Some(deadline) = &self.deadline {
            deadline.check_expiry(self.times.handshake.is_some())?;
        }
        let Some(stream) = &mut self.stream else {
            return if self.is_connect_complete { self.start_handshake() } else { Ok(()) };
        };
        stream.read_input(buffer)?;
        if stream.tls.is_established() && !self.is_finished_queued && !stream.has_failed() {
            self.is_finished_queued = true;
            // Queued before the write, so that the request shares it with Finished.
            if let Request { path: Some(path), authority, body_bytes, .. } = &*self.request {
                let head = format_request_head(authority, path, *body_bytes);
                stream.queue_payload(head.as_bytes(), *body_bytes)?;
            }
        }
        stream.encrypt_pending()
    }

    /// The response is timed here, after the write, so that no time precedes the handshake's.
    fn flush_output(&mut self) -> Result<Next, Error> {
        let Some(stream) = &mut self.stream else {
            return Ok(Next::Wait);
        };
        stream.write_output()?;

        let (times, has_request) = (&mut self.times, self.request.path.is_some());
        let is_finished_written =
            self.is_finished_queued && (has_request || !stream.has_pending_output());
        if is_finished_written && times.handshake.is_none() {
            times.handshake = Some(self.start_time.elapsed());
            if !has_request {
                (times.first_byte, times.last_byte) = (times.handshake, times.handshake);
            }
        }
        if times.last_byte.is_none() {
            if times.first_byte.is_none() && !stream.tls.plaintext().is_empty() {
                times.first_byte = Some(self.start_time.elapsed());
            }
            let consumed_len = self.response_parser.parse(stream.tls.plaintext())?;
            stream.tls.consume_plaintext(consumed_len);
            if stream.tls.peer_closed() {
                self.response_parser.handle_close_notify();
            }
            if self.response_parser.is_complete() {
                times.last_byte = Some(self.start_time.elapsed());
            }
        }
        if let Some(deadline) = &mut self.deadline {
            deadline.record_progress(Progress {
                is_handshake_complete: times.handshake.is_some(),
                unsent_bytes: stream.pending_payload_len(),
                status: self.response_parser.status,
                received_bytes: self.response_parser.body_bytes,
            });
        }
        match times {
            MilestoneTimes { last_byte: Some(_), .. } => Ok(Next::Done),
            MilestoneTimes { handshake: None, .. } if stream.is_input_closed() => {
                Err(Error::Closed("during the handshake"))
            }
            _ if stream.is_input_closed() => Err(Error::Closed("before the end of the response")),
            _ if stream.can_read() || stream.can_write() => Ok(Next::Again),
            _ => Ok(Next::Wait),
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.deadline.as_ref().map(Deadline::expiry_time)
    }

    fn get_milestone(&self, milestone: Milestone) -> Option<Instant> {
        Some(self.start_time + self.times.get(milestone)?)
    }

    fn get_transport_stats(&self) -> io::Result<Option<TcpStats>> {
        let connected_socket = self.stream.as_ref().map(|stream| &stream.socket);
        connected_socket.or(self.connecting_socket.as_ref()).map(TcpStats::from_socket).transpose()
    }

    fn get_tls_summary(&self) -> Option<&Summary> {
        Some(self.stream.as_ref()?.tls.summary())
    }

    fn is_tls_established(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| stream.tls.is_established())
    }

    fn get_receive_timestamp(&self) -> Option<SystemTime> {
        self.stream.as_ref()?.receive_timestamp
    }

    fn get_response_status(&self) -> Option<u16> {
        self.response_parser.status
    }

    fn get_response_body_bytes(&self) -> u64 {
        self.response_parser.body_bytes
    }
}
