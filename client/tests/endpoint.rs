//! The `Endpoint` contract of `Fetch` and `ServerConnection`, stepped alternately over loopback.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use pqlab_client::{Fetch, Request};
use pqlab_server::ServerConnection;
use pqlab_stream::tls::{Alert, Profile};
use pqlab_stream::{Endpoint, Error, Milestone, Next, READ_BUFFER_SIZE, Timeouts};

const TIMEOUT: Duration = Duration::from_secs(300);

/// An endpoint with its own event queue.
struct Driver<E> {
    endpoint: E,
    poll: Poll,
}

impl<E: Endpoint> Driver<E> {
    fn new(mut endpoint: E, interest: Interest) -> Self {
        let poll = Poll::new().unwrap();
        poll.registry().register(endpoint.get_event_source(), Token(0), interest).unwrap();
        Self { endpoint, poll }
    }

    /// Returns whether an event occurred within `timeout`.
    fn poll_event(&mut self, timeout: Duration) -> bool {
        let mut events = Events::with_capacity(1);
        self.poll.poll(&mut events, Some(timeout)).unwrap();
        events.iter().for_each(|event| self.endpoint.handle_event(event));
        !events.is_empty()
    }

    /// Runs the step after the next event. `peer` must receive nothing before its second half.
    fn run_step(&mut self, peer: &mut Driver<impl Endpoint>) -> Result<Next, Error> {
        assert!(self.poll_event(TIMEOUT));
        self.endpoint.process_input(&mut vec![0; READ_BUFFER_SIZE]).unwrap();
        assert!(!peer.poll_event(Duration::from_millis(20)), "process_input sent data");
        self.endpoint.flush_output()
    }

    fn count_milestones(&self) -> usize {
        Milestone::ALL
            .iter()
            .filter_map(|&milestone| self.endpoint.get_milestone(milestone))
            .count()
    }
}

fn connect_endpoints(
    server_name: &str,
    path: Option<&str>,
) -> (Driver<Fetch>, Driver<ServerConnection>) {
    let peers = Profile::new("X25519MLKEM768", "ed25519").build().unwrap();
    let request = Request {
        config: peers.client,
        server_name: server_name.into(),
        ticket: None,
        authority: server_name.into(),
        path: path.map(String::from),
        body_bytes: 0,
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let fetch = Fetch::start(listener.local_addr().unwrap(), Arc::new(request)).unwrap();
    let socket = listener.accept().unwrap().0;
    socket.set_nonblocking(true).unwrap();
    let server = ServerConnection::new(TcpStream::from_std(socket), peers.server);
    let client = Driver::new(fetch, Interest::READABLE | Interest::WRITABLE);
    (client, Driver::new(server, Interest::READABLE))
}

#[test]
fn each_flight_takes_one_step_and_the_request_accompanies_finished() {
    let (mut client, mut server) = connect_endpoints("localhost", Some("/bytes/100"));
    assert_eq!(client.run_step(&mut server).unwrap(), Next::Wait);
    assert_eq!(server.run_step(&mut client).unwrap(), Next::Wait);
    assert_eq!((client.count_milestones(), server.count_milestones()), (1, 1));
    assert!(!client.endpoint.is_tls_established());

    assert_eq!(client.run_step(&mut server).unwrap(), Next::Wait);
    assert_eq!(server.run_step(&mut client).unwrap(), Next::Again);
    assert_eq!((client.count_milestones(), server.count_milestones()), (2, 2));
    assert!(client.endpoint.is_tls_established() && server.endpoint.is_tls_established());

    // The server responds without another event, so it read the request together with Finished.
    server.endpoint.run_step(&mut vec![0; READ_BUFFER_SIZE]).unwrap();
    assert_eq!(client.run_step(&mut server).unwrap(), Next::Done);
    assert_eq!(client.count_milestones(), 4);
    assert_eq!(client.endpoint.get_response_status(), Some(200));
    assert_eq!(client.endpoint.get_response_body_bytes(), 100);
}

#[test]
fn without_a_request_all_later_milestones_equal_the_handshake() {
    let (mut client, mut server) = connect_endpoints("localhost", None);
    client.run_step(&mut server).unwrap();
    server.run_step(&mut client).unwrap();
    assert_eq!(client.run_step(&mut server).unwrap(), Next::Done);
    let [_, handshake, first_byte, last_byte] =
        Milestone::ALL.map(|milestone| client.endpoint.get_milestone(milestone).unwrap());
    assert_eq!([first_byte, last_byte], [handshake; 2]);
}

#[test]
fn flush_output_sends_the_alert_and_returns_the_tls_error() {
    let (mut client, mut server) = connect_endpoints("other.example", None);
    client.run_step(&mut server).unwrap();
    server.run_step(&mut client).unwrap();
    let result = client.run_step(&mut server);
    let expected_alert = Alert::BAD_CERTIFICATE;
    assert!(matches!(&result, Err(Error::Tls(error)) if error.alert() == Some(expected_alert)));
    assert_eq!(client.count_milestones(), 1);
    let error = server.run_step(&mut client).unwrap_err();
    assert_eq!(error.to_string(), "the peer sent the alert bad_certificate");
}

#[test]
fn step_after_the_deadline_fails_with_handshake_timeout() {
    let (mut client, mut server) = connect_endpoints("localhost", None);
    let timeouts = Timeouts { handshake: Duration::ZERO, idle: TIMEOUT };
    assert_eq!((client.endpoint.next_deadline(), server.endpoint.next_deadline()), (None, None));
    client.endpoint.set_timeouts(timeouts);
    server.endpoint.set_timeouts(timeouts);
    for endpoint in [&mut client.endpoint as &mut dyn Endpoint, &mut server.endpoint] {
        assert!(endpoint.next_deadline().is_some());
        let result = endpoint.run_step(&mut []);
        assert!(matches!(result, Err(Error::HandshakeTimeout(Duration::ZERO))), "{result:?}");
    }
}
