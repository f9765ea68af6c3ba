//! A shard's epoll instance, and the builtin server's listener.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token};
use pqlab_netns::{Hosts, Side};
use pqlab_server::ServerConnection;
use pqlab_stream::Endpoint;

use super::active_samples::{ActiveSamples, EndpointId};
use crate::endpoint::builtin::{self, SERVER_PORT};
use crate::error::Error;

const LISTENER_TOKEN: Token = Token(usize::MAX);

pub struct Poller {
    listener: TcpListener,
    poll: Poll,
    events: Events,
}

impl Poller {
    /// Leaves the calling thread in the client's namespace.
    pub fn new(hosts: &Hosts) -> Result<Poller, Error> {
        hosts.server.enter()?;
        let mut listener = pqlab_stream::listen((Ipv4Addr::UNSPECIFIED, SERVER_PORT).into())?;
        pqlab_stream::reset_on_close(&listener)?;
        hosts.client.enter()?;
        let poll = Poll::new()?;
        poll.registry().register(&mut listener, LISTENER_TOKEN, Interest::READABLE)?;
        Ok(Poller { listener, poll, events: Events::with_capacity(256) })
    }

    pub fn register(
        &self,
        endpoint: &mut dyn Endpoint,
        (address, side): EndpointId,
    ) -> io::Result<()> {
        let token = Token((address.to_bits() as usize) << 1 | side as usize);
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(endpoint.get_event_source(), token, interest)
    }

    /// Readable when [`Poller::poll_events`] has an event.
    pub fn poll_fd(&self) -> BorrowedFd<'_> {
        self.poll.registry().as_fd()
    }

    pub fn poll_events(
        &mut self,
        samples: &mut ActiveSamples,
        mut on_ready: impl FnMut(EndpointId),
    ) -> io::Result<()> {
        match self.poll.poll(&mut self.events, Some(Duration::ZERO)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            result => result?,
        }
        let mut has_accepted = false;
        for event in &self.events {
            let Token(token) = event.token();
            let (address, side) = (Ipv4Addr::from_bits((token >> 1) as u32), Side::BOTH[token & 1]);
            if event.token() == LISTENER_TOKEN {
                self.accept_connections(samples)?;
                has_accepted = true;
            } else if let Some(sample) = samples.get_mut(address)
                && let Some(endpoint) = sample.connection.endpoint_mut(side)
            {
                endpoint.handle_event(event);
                on_ready((address, side));
            }
        }
        // A step reads its input only if its endpoint has had the event for it.
        let may_have_more_events =
            has_accepted || self.events.iter().count() == self.events.capacity();
        if may_have_more_events { self.poll_events(samples, on_ready) } else { Ok(()) }
    }

    fn accept_connections(&self, samples: &mut ActiveSamples) -> io::Result<()> {
        loop {
            let socket = match self.listener.accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                result => result?.0,
            };
            // The sample may have ended while its connection was in the accept queue.
            if let IpAddr::V4(address) = socket.local_addr()?.ip()
                && let Some(sample) = samples.get_mut(address)
            {
                if sample.cell.limits_write_bursts {
                    builtin::limit_write_bursts(&socket, sample.cell.size_bytes)?;
                }
                let mut server =
                    ServerConnection::new(socket, sample.cell.variant.peers.server.clone());
                self.register(&mut server, (address, Side::Server))?;
                sample.connection.set_server(Box::new(server));
            }
        }
    }
}
