//! pqlab's client against rustls's server, over loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use pqlab_client::{Fetch, Request};
use pqlab_stream::tls::ClientConfig;
use pqlab_stream::tls::crypto::{ChainSpec, Identity, SignatureAlgorithm};
use pqlab_stream::{Endpoint, Milestone, Timeouts, run_to_completion};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::{NamedGroup, ServerConfig, ServerConnection, StreamOwned};

/// Responds to one request with `body`, and returns the negotiated group.
fn serve_one_request(listener: &TcpListener, identity: Identity, body: &[u8]) -> NamedGroup {
    let key = identity.key.pkcs8().to_vec().try_into().unwrap();
    let config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(identity.chain, key);
    let server = ServerConnection::new(config.unwrap().into()).unwrap();
    let mut stream = StreamOwned::new(server, listener.accept().unwrap().0);
    let lines = BufReader::new(&mut stream).lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    assert_eq!(head, ["GET /page HTTP/1.1", "Host: localhost"]);
    let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    stream.flush().unwrap();
    stream.conn.negotiated_key_exchange_group().unwrap().name()
}

#[test]
fn rustls_serves_over_the_hybrid_group() {
    let expected_body: Vec<u8> = (0..=250).cycle().take(300_000).collect();
    for signature in ["ed25519", "ecdsa_p256", "rsa2048", "mldsa44"] {
        let spec = ChainSpec::new(SignatureAlgorithm::from_name(signature).unwrap());
        let issued_chain = spec.issue().unwrap();
        let request = Request {
            config: Arc::new(ClientConfig::new(issued_chain.roots())),
            server_name: "localhost".into(),
            ticket: None,
            authority: "localhost".into(),
            path: Some("/page".into()),
            body_bytes: 0,
        };
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut fetch = Fetch::start(listener.local_addr().unwrap(), request.into()).unwrap();
        let response_body = expected_body.clone();
        let server = thread::spawn(move || {
            serve_one_request(&listener, issued_chain.identity, &response_body)
        });

        let timeout = Duration::from_secs(300);
        fetch.set_timeouts(Timeouts { handshake: timeout, idle: timeout });
        fetch.capture_body();
        run_to_completion(&mut fetch).unwrap();

        assert_eq!(server.join().unwrap(), NamedGroup::X25519MLKEM768);
        let summary = fetch.get_tls_summary().unwrap();
        assert_eq!(summary.signature.unwrap().name, signature);
        assert_eq!(fetch.captured_body(), expected_body);
        assert_eq!(fetch.get_response_status(), Some(200));
        let milestones = Milestone::ALL.map(|milestone| fetch.get_milestone(milestone).unwrap());
        assert!(milestones.is_sorted());
    }
}
