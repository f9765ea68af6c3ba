//! The protocol features that no variant key controls, and the contracts of the API.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::SystemTime;

use pqlab_tls::crypto::{ChainSpec, SignatureAlgorithm};
use pqlab_tls::{Alert, ClientConfig, Connection, Error, KeyLog, Profile, ServerConfig};

use crate::support::scripted_peer::{Role, Scenario};
use crate::support::wire::*;
use crate::support::*;

#[test]
fn default_configs_negotiate_hybrid_without_retry() {
    let issued_chain =
        ChainSpec::new(SignatureAlgorithm::from_name("ed25519").unwrap()).issue().unwrap();
    let now = SystemTime::now();
    let mut client =
        Connection::client(ClientConfig::new(issued_chain.roots()).into(), "localhost", now, None)
            .unwrap();
    let mut server = Connection::server(ServerConfig::new(issued_chain.identity).into(), now);
    assert_eq!(run_handshake(&mut client, &mut server), Ok(2));
    assert_eq!(server.summary().group.unwrap().name, "X25519MLKEM768");
}

#[test]
fn sni_is_sent_for_host_name_but_not_ip_address() {
    let mut peers = create_classical_profile().build().unwrap();
    for (name, expected_name) in
        [("localhost", Some("localhost")), ("localhost.", Some("localhost")), ("127.0.0.1", None)]
    {
        peers.server_name = name.to_owned();
        assert_eq!(establish_connection(&peers).1.summary().server_name.as_deref(), expected_name);
    }
    for name in [String::new(), "é".to_owned(), "a".repeat(70_000)] {
        peers.server_name = name;
        let error = peers.connect(SystemTime::now()).err().unwrap();
        assert!(error.to_string().contains("is not a host name"), "{error}");
    }
}

#[test]
fn alpn_follows_server_preference() {
    let mut peers = create_classical_profile().build().unwrap();
    let parse_protocols = |names: &str| names.split_whitespace().map(Vec::from).collect();
    for (client, server, expected_protocol) in
        [("a b c", "d c b", Some("c")), ("", "a", None), ("a", "", None)]
    {
        Arc::make_mut(&mut peers.client).alpn = parse_protocols(client);
        Arc::make_mut(&mut peers.server).alpn = parse_protocols(server);
        let (client, server) = establish_connection(&peers);
        assert_eq!(client.summary().alpn, expected_protocol.map(Vec::from));
        assert_eq!(server.summary().alpn, expected_protocol.map(Vec::from));
    }
}

#[test]
fn change_cipher_spec_is_optional_and_coalesced_with_flight() {
    let mut peers = create_classical_profile().build().unwrap();
    let (mut client, mut server) = peers.connect(SystemTime::now()).unwrap();
    client.deliver_to(&mut server).unwrap();
    let (last_byte, preceding_bytes) = server.outgoing().split_last().unwrap();
    client.receive(preceding_bytes).unwrap();
    assert!(client.outgoing().is_empty());
    client.receive(&[*last_byte]).unwrap();
    assert!(client.outgoing().starts_with(&encode_record(CHANGE_CIPHER_SPEC, &[1])));

    Arc::make_mut(&mut peers.client).middlebox_compatibility = false;
    assert!(
        establish_connection(&peers)
            .0
            .summary()
            .messages
            .iter()
            .all(|message| message.name != "ChangeCipherSpec")
    );
}

#[test]
fn alert_before_handshake_keys_omits_change_cipher_spec() {
    let (mut client, _) =
        create_classical_profile().build().unwrap().connect(SystemTime::now()).unwrap();
    client.consume_outgoing(client.outgoing().len());
    assert_eq!(get_alert(client.receive(b"HTTP/1.1 400")), Alert::UNEXPECTED_MESSAGE);
    assert_eq!(client.outgoing(), encode_record(ALERT, &[2, 10]));
}

#[test]
fn keys_are_updated_on_request_from_either_side() {
    for subject in [Role::Client, Role::Server] {
        let scenario = Scenario::new(subject, &create_classical_profile());
        let mut peer = scenario.advance_to(scenario.messages.len());
        let initial_count = peer.decoder.messages.len();
        peer.send_message(&encode_message(KEY_UPDATE, &[0])).unwrap();
        peer.send_message(&encode_message(KEY_UPDATE, &[1])).unwrap();
        peer.subject.update_keys().unwrap();
        peer.subject.send(b"out").unwrap();
        peer.send_record(APPLICATION_DATA, b"in").unwrap();
        assert_eq!(
            peer.decoder.messages[initial_count..],
            [encode_message(KEY_UPDATE, &[1]), encode_message(KEY_UPDATE, &[0])]
        );
        assert_eq!((peer.subject.plaintext(), &peer.decoder.data[..]), (&b"in"[..], &b"out"[..]));
    }
}

/// RFC 8446, 4.6.3.
#[test]
fn key_update_requests_get_one_reply_before_the_next_data() {
    for subject in [Role::Client, Role::Server] {
        let scenario = Scenario::new(subject, &create_classical_profile());
        let mut peer = scenario.advance_to(scenario.messages.len());
        let handshake_message_count = peer.decoder.messages.len();
        for _ in 0..100 {
            peer.send_message(&encode_message(KEY_UPDATE, &[1])).unwrap();
            peer.send_record(APPLICATION_DATA, b"in").unwrap();
        }
        for _ in 0..2 {
            peer.subject.send(b"out").unwrap();
            peer.decode_output();
            assert_eq!(
                peer.decoder.messages[handshake_message_count..],
                [encode_message(KEY_UPDATE, &[0])]
            );
        }
        assert_eq!(peer.decoder.data, b"outout");
        assert_eq!(peer.subject.summary().messages.len(), 32);
    }
}

/// RFC 8446, 5.1.
#[test]
fn only_the_initial_client_hello_has_record_version_0x0301() {
    let get_versions = |connection: &Connection| -> Vec<_> {
        split_records(connection.outgoing())
            .iter()
            .map(|record| decode_uint(&record[1..3]))
            .collect()
    };
    let profile = Profile {
        key_shares: to_optional_string("X25519"),
        hello_size: Some(20_000),
        ..create_hybrid_profile()
    };
    let (mut client, mut server) = profile.build().unwrap().connect(SystemTime::now()).unwrap();
    // The ClientHello; ChangeCipherSpec and the second ClientHello; Finished.
    for expected_versions in [&[0x0301; 2][..], &[0x0303; 3], &[0x0303]] {
        assert_eq!(get_versions(&client), expected_versions);
        client.deliver_to(&mut server).unwrap();
        assert!(get_versions(&server).iter().all(|&version| version == 0x0303));
        server.deliver_to(&mut client).unwrap();
    }
    assert!(server.is_established());
}

#[test]
fn key_update_request_does_not_count_as_reply() {
    let (mut client, mut server) =
        establish_connection(&create_classical_profile().build().unwrap());
    client.update_keys().unwrap();
    client.deliver_to(&mut server).unwrap();
    server.update_keys().unwrap();
    server.send(b"after the answer").unwrap();
    assert_eq!(count_key_updates_sent(&server), 2);
    server.deliver_to(&mut client).unwrap();
}

#[test]
fn pending_key_update_reply_precedes_close_notify() {
    let (mut client, mut server) =
        establish_connection(&create_classical_profile().build().unwrap());
    server.update_keys().unwrap();
    server.deliver_to(&mut client).unwrap();
    client.close();
    client.deliver_to(&mut server).unwrap();
    assert_eq!((count_key_updates_sent(&client), server.peer_closed()), (1, true));
}

#[test]
fn closed_side_sends_no_key_update() {
    let (mut client, mut server) =
        establish_connection(&create_classical_profile().build().unwrap());
    client.close();
    client.deliver_to(&mut server).unwrap();
    server.update_keys().unwrap();
    assert_data_transferred(&mut server, &mut client, b"under the new key");
    assert_eq!((count_key_updates_sent(&client), client.outgoing()), (0, &[][..]));
}

fn count_key_updates_sent(side: &Connection) -> usize {
    side.summary()
        .messages
        .iter()
        .filter(|message| message.sent && message.name == "KeyUpdate")
        .count()
}

#[test]
fn close_affects_only_one_direction() {
    let (mut client, mut server) =
        establish_connection(&create_classical_profile().build().unwrap());
    client.send(b"last").unwrap();
    client.close();
    client.close();
    assert_eq!(split_records(client.outgoing()).len(), 2);
    assert_eq!(client.send(b"more"), Err(Error::Local("cannot send after close".into())));
    client.deliver_to(&mut server).unwrap();
    server.receive(b"ignored from here on").unwrap();
    assert!(server.peer_closed() && !client.peer_closed());
    assert_eq!(server.plaintext(), b"last");
    assert_data_transferred(&mut server, &mut client, b"reply");
}

#[test]
fn no_data_is_sent_before_the_peer_is_verified() {
    let (mut client, mut server) =
        create_classical_profile().build().unwrap().connect(SystemTime::now()).unwrap();
    client.deliver_to(&mut server).unwrap();
    for connection in [&mut client, &mut server] {
        let expected_error = Error::Local("cannot send before the handshake is complete".into());
        assert_eq!(connection.send(b"early"), Err(expected_error));
    }
    server.deliver_to(&mut client).unwrap();
    assert_data_transferred(&mut client, &mut server, b"with Finished");
}

#[test]
fn message_ranges_are_contiguous_and_equal_on_both_sides() {
    for record_size in (64..100).chain([16_384]) {
        let profile = Profile {
            record_size: Some(record_size),
            key_shares: to_optional_string("X25519"),
            client_signature: to_optional_string("ed25519"),
            ..create_hybrid_profile()
        };
        let (client, server) = establish_connection(&profile.build().unwrap());
        for (sender, receiver) in [(&client, &server), (&server, &client)] {
            let list_messages = |side: &Connection, is_sent| -> Vec<_> {
                let messages =
                    side.summary().messages.iter().filter(|message| message.sent == is_sent);
                messages
                    .map(|message| (message.name, message.length, message.stream.clone()))
                    .collect()
            };
            assert_eq!(list_messages(sender, true), list_messages(receiver, false));
            let end =
                list_messages(sender, true).into_iter().fold(0, |end, (_, length, stream)| {
                    assert!(stream.start == end && stream.len() >= length);
                    stream.end
                });
            assert_eq!(end, sender.summary().handshake_bytes_sent);
        }
    }
}

#[test]
fn key_log_has_mode_0600_and_is_appended_to() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("keys.log");
    let mut peers = create_classical_profile().build().unwrap();
    for _ in 0..2 {
        Arc::make_mut(&mut peers.client).key_log = Some(KeyLog::open(&path).unwrap());
        establish_connection(&peers);
    }
    assert_eq!(std::fs::read_to_string(&path).unwrap().lines().count(), 8);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn no_two_connections_share_a_random_or_a_secret() {
    let mut peers = Profile { resume: Some(true), ..create_hybrid_profile() }.build().unwrap();
    let secrets = MemoryKeyLog::default();
    Arc::make_mut(&mut peers.client).key_log = secrets.key_log();
    (0..20).for_each(|_| drop(establish_connection(&peers)));
    let log = secrets.text();
    let count_distinct_values = |field_index| {
        log.lines()
            .map(|line| line.split(' ').nth(field_index))
            .collect::<std::collections::HashSet<_>>()
            .len()
    };
    assert_eq!((count_distinct_values(1), count_distinct_values(2)), (20, 80));
}

#[test]
fn handshake_fails_after_close() {
    let (mut client, mut server) =
        create_classical_profile().build().unwrap().connect(SystemTime::now()).unwrap();
    client.deliver_to(&mut server).unwrap();
    client.close();
    let expected_error = Error::Local("the connection was closed during the handshake".into());
    assert_eq!(server.deliver_to(&mut client), Err(expected_error));
    assert!(!client.is_established());
}
