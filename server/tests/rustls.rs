//! pqlab's server against rustls's client, over loopback.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use pqlab_server::Service;
use pqlab_stream::Timeouts;
use pqlab_stream::tls::ServerConfig;
use pqlab_stream::tls::crypto::{ChainSpec, SignatureAlgorithm};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::{ClientConfig, ClientConnection, NamedGroup, RootCertStore, StreamOwned};

#[test]
fn rustls_fetches_over_the_hybrid_group() {
    for signature in ["ed25519", "ecdsa_p256", "rsa2048", "mldsa44"] {
        let spec = ChainSpec::new(SignatureAlgorithm::from_name(signature).unwrap());
        let issued_chain = spec.issue().unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(issued_chain.root).unwrap();

        let timeout = Duration::from_secs(300);
        let timeouts = Timeouts { handshake: timeout, idle: timeout };
        let config = Arc::new(ServerConfig::new(issued_chain.identity));
        let service = Service::bind(([127, 0, 0, 1], 0).into(), config, timeouts).unwrap();
        let socket = TcpStream::connect(service.address().unwrap()).unwrap();
        thread::spawn(|| service.run(|_| {}));

        let config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let client = ClientConnection::new(config.into(), "localhost".try_into().unwrap());
        let mut stream = StreamOwned::new(client.unwrap(), socket);
        stream.write_all(b"GET / HTTP/1.1\r\n\r\nGET /bytes/300000 HTTP/1.0\r\n\r\n").unwrap();
        // This fails unless the server ends with close_notify.
        let mut responses = String::new();
        stream.read_to_string(&mut responses).unwrap();

        let group = stream.conn.negotiated_key_exchange_group().unwrap();
        assert_eq!(group.name(), NamedGroup::X25519MLKEM768);
        assert!(responses.contains(&format!("signature: {signature}\n")));
        let (_, body) = responses.rsplit_once("\r\n\r\n").unwrap();
        assert_eq!(body, "\0".repeat(300_000));
    }
}
