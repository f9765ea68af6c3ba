//! The standalone server: one thread that accepts, steps and times out every connection.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::{self, ErrorKind, Read};
use std::net::{Shutdown, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token};
use pqlab_stream::tls::{ServerConfig, Summary};
use pqlab_stream::{Endpoint, Error, Next, READ_BUFFER_SIZE, Timeouts};
use slab::Slab;

use crate::ServerConnection;

const LISTENER_TOKEN: Token = Token(usize::MAX);
/// How often deadlines are checked, and a failed accept is retried.
const TICK_INTERVAL: Duration = Duration::from_millis(100);
/// How long input is discarded after the last write. Closing a socket with unread input sends a
/// reset, which can make the peer lose the final response or alert.
const LINGER_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ACCEPTS_PER_ITERATION: usize = 64;

/// The outcome of a connection that has ended.
pub struct ConnectionReport<'a> {
    pub peer: SocketAddr,
    pub tls: &'a Summary,
    pub error: Option<Error>,
}

pub struct Service {
    listener: TcpListener,
    config: Arc<ServerConfig>,
    timeouts: Timeouts,
    poll: Poll,
    clients: Slab<ClientState>,
    /// The keys of the clients that need a step, in round-robin order.
    ready_queue: VecDeque<usize>,
}

struct ClientState {
    connection: ServerConnection,
    peer: SocketAddr,
    is_queued: bool,
    /// Set once the connection has been reported. Input is discarded until this time.
    linger_deadline: Option<Instant>,
}

impl Service {
    pub fn bind(
        address: SocketAddr,
        config: Arc<ServerConfig>,
        timeouts: Timeouts,
    ) -> io::Result<Service> {
        let (mut listener, poll) = (pqlab_stream::listen(address)?, Poll::new()?);
        poll.registry().register(&mut listener, LISTENER_TOKEN, Interest::READABLE)?;
        let (clients, ready_queue) = (Slab::new(), VecDeque::new());
        Ok(Service { listener, config, timeouts, poll, clients, ready_queue })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until the process exits. `on_close` must not block.
    pub fn run(mut self, mut on_close: impl FnMut(ConnectionReport)) -> io::Result<Infallible> {
        let (mut events, mut buffer) = (Events::with_capacity(1024), vec![0; READ_BUFFER_SIZE]);
        let (mut may_accept, mut next_tick_time) = (true, Instant::now());
        loop {
            let has_work = may_accept || !self.ready_queue.is_empty();
            let timeout = if has_work { Duration::ZERO } else { TICK_INTERVAL };
            match self.poll.poll(&mut events, Some(timeout)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            for event in &events {
                match self.clients.get_mut(event.token().0) {
                    Some(client) => {
                        client.connection.handle_event(event);
                        self.enqueue_client(event.token().0);
                    }
                    None => may_accept = true,
                }
            }
            for _ in 0..self.ready_queue.len() {
                let key = self.ready_queue.pop_front().expect("the loop is bounded by the length");
                let client = &mut self.clients[key];
                client.is_queued = false;
                match client.run_step(&mut buffer, &mut on_close) {
                    Next::Again => self.enqueue_client(key),
                    Next::Wait => {}
                    Next::Done => drop(self.clients.remove(key)),
                }
            }
            let now = Instant::now();
            if now >= next_tick_time {
                self.remove_expired_clients(now, &mut buffer, &mut on_close);
                (may_accept, next_tick_time) = (true, now + TICK_INTERVAL);
            }
            // If descriptors or memory are exhausted, new connections wait in the listen backlog.
            may_accept =
                may_accept && (0..MAX_ACCEPTS_PER_ITERATION).all(|_| self.accept_client().is_ok());
        }
    }

    fn accept_client(&mut self) -> io::Result<()> {
        let (socket, peer) = self.listener.accept()?;
        let mut connection = ServerConnection::new(socket, self.config.clone());
        connection.set_timeouts(self.timeouts);
        let entry = self.clients.vacant_entry();
        let (token, interest) = (Token(entry.key()), Interest::READABLE | Interest::WRITABLE);
        self.poll.registry().register(connection.get_event_source(), token, interest)?;
        entry.insert(ClientState { connection, peer, is_queued: false, linger_deadline: None });
        Ok(())
    }

    fn enqueue_client(&mut self, key: usize) {
        if !std::mem::replace(&mut self.clients[key].is_queued, true) {
            self.ready_queue.push_back(key);
        }
    }

    fn remove_expired_clients(
        &mut self,
        now: Instant,
        buffer: &mut [u8],
        on_close: &mut impl FnMut(ConnectionReport),
    ) {
        self.clients.retain(|_, client| {
            let deadline = client.linger_deadline.or(client.connection.next_deadline());
            let is_expired = deadline.is_some_and(|deadline| deadline <= now);
            if is_expired && client.linger_deadline.is_none() {
                // A step after the deadline sends close_notify and reports the timeout.
                client.run_step(buffer, on_close);
            }
            !is_expired
        });
        self.ready_queue.retain(|key| self.clients.contains(*key));
    }
}

impl ClientState {
    fn run_step(&mut self, buffer: &mut [u8], on_close: &mut impl FnMut(ConnectionReport)) -> Next {
        let connection = &mut self.connection;
        if self.linger_deadline.is_some() {
            return match connection.stream.socket.read(buffer) {
                Ok(1..) => Next::Again,
                Err(error) if error.kind() == ErrorKind::WouldBlock => Next::Wait,
                _ => Next::Done,
            };
        }
        let error = match connection.run_step(buffer) {
            Ok(Next::Done) => None,
            Ok(next) => return next,
            // Many clients reset the connection after the last response.
            Err(Error::Io(_)) if connection.is_idle() => None,
            Err(error) => Some(error),
        };
        on_close(ConnectionReport { peer: self.peer, tls: connection.stream.tls.summary(), error });
        self.linger_deadline = Some(Instant::now() + LINGER_TIMEOUT);
        connection.stream.socket.shutdown(Shutdown::Write).map_or(Next::Done, |()| Next::Again)
    }
}
