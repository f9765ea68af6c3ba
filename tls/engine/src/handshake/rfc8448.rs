//! The key schedule, records and parsers against the traces of RFC 8448.

use pqlab_crypto::{CipherSuite, Group, Hash, Kernels};

use super::Side;
use super::keys::{HandshakeKeys, HelloParameters, build_message_hash};
use crate::key_schedule::EarlySecret;
use crate::messages::client_hello::ClientHello;
use crate::messages::server_hello::{ServerHello, ServerHelloContent};
use crate::messages::session_ticket::NewSessionTicket;
use crate::messages::{HandshakeType, Message};
use crate::record::ContentType;
use crate::record_layer::RecordLayer;
use crate::{Alert, MAX_RECORD_SIZE};

const FINISHED_LEN: usize = 36;

fn read_test_vector(name: &str) -> Vec<u8> {
    let mut entries = include_str!("rfc8448.txt").split("\n\n");
    let hex_digits = entries.find_map(|entry| entry.strip_prefix(name)?.strip_prefix('\n'));
    hex::decode(hex_digits.unwrap().replace('\n', "")).unwrap()
}

fn process_hellos(side: Side) -> (HandshakeKeys, RecordLayer) {
    let (client_hello, server_hello) =
        (read_test_vector("client_hello"), read_test_vector("server_hello"));
    let hello = ServerHello::parse(&server_hello[4..]).unwrap();
    let ServerHelloContent::Accept { key_share, .. } = hello.content else {
        panic!("the trace has no retry");
    };
    let private_key = read_test_vector("client_private").try_into().unwrap();
    let group = Group::from_name("X25519").unwrap();
    let suite = CipherSuite::from_name("AES-128-GCM").unwrap();
    assert_eq!((key_share.group, hello.cipher), (group.code, suite.code));
    let share = group.start_with_x25519_key(Kernels::default(), private_key);
    let offer = ClientHello::parse(&client_hello[4..]).unwrap();
    let sent_share = offer.key_shares.unwrap().iter().next().unwrap();
    assert_eq!(sent_share.key_exchange, share.public_key());
    assert_eq!(offer.server_name, Some(&b"server"[..]));

    let mut transcript = suite.hash.start();
    transcript.update(&client_hello);
    transcript.update(&server_hello);
    let parameters =
        HelloParameters { side, suite, transcript, client_random: offer.random, key_log: None };
    let mut record_layer = RecordLayer::new(MAX_RECORD_SIZE);
    let shared_secret = share.finish(key_share.key_exchange).unwrap();
    let keys =
        parameters.into_keys(EarlySecret::new(suite.hash, None), &shared_secret, &mut record_layer);
    (keys.unwrap(), record_layer)
}

fn assert_sent(record_layer: &mut RecordLayer, name: &str) {
    assert_eq!(record_layer.outgoing.pending_bytes(), read_test_vector(name), "{name}");
    record_layer.outgoing.consume(read_test_vector(name).len());
}

fn open_record(record_layer: &mut RecordLayer, name: &str, content_type: ContentType) -> Vec<u8> {
    let mut content = Vec::new();
    let open_result =
        record_layer.read_key.as_mut().unwrap().open(&read_test_vector(name), &mut content);
    assert_eq!(open_result, Ok(Some((content_type, content.len()))), "{name}");
    content
}

fn wrap_finished(bytes: &[u8]) -> Message<'_> {
    Message { kind: HandshakeType::Finished, bytes, ends_record: true }
}

#[test]
fn client_records_match_trace() {
    let (mut keys, mut record_layer) = process_hellos(Side::Client);
    let flight = open_record(&mut record_layer, "server_flight_record", ContentType::Handshake);
    assert_eq!(flight, read_test_vector("server_flight"));
    let (preceding_messages, finished_message) = flight.split_at(flight.len() - FINISHED_LEN);
    keys.add_to_transcript(preceding_messages);
    keys.verify_finished(wrap_finished(finished_message), &record_layer).unwrap();
    let application_keys = keys.derive_application_keys().unwrap();
    keys.send_flight(Vec::new(), &mut record_layer);
    assert_sent(&mut record_layer, "client_finished_record");

    (record_layer.read_key, record_layer.write_key) =
        (Some(application_keys.read), Some(application_keys.write));
    let ticket = open_record(&mut record_layer, "ticket_record", ContentType::Handshake);
    let ticket = NewSessionTicket::parse(&ticket[4..]).unwrap();
    assert_eq!(*keys.into_resumption().derive_psk(ticket.nonce), read_test_vector("psk"));
    let data = open_record(&mut record_layer, "server_data_record", ContentType::ApplicationData);
    assert_eq!(data, Vec::from_iter(0..50));
    assert_eq!(open_record(&mut record_layer, "server_alert_record", ContentType::Alert), [1, 0]);
    record_layer.send_data(&data);
    assert_sent(&mut record_layer, "client_data_record");
    record_layer.send_alert(Alert::CLOSE_NOTIFY);
    assert_sent(&mut record_layer, "client_alert_record");
}

#[test]
fn server_records_match_trace() {
    let (mut keys, mut record_layer) = process_hellos(Side::Server);
    let mut flight = read_test_vector("server_flight");
    flight.truncate(flight.len() - FINISHED_LEN);
    keys.add_to_transcript(&flight);
    keys.send_flight(flight, &mut record_layer);
    assert_sent(&mut record_layer, "server_flight_record");
    let application_keys = keys.derive_application_keys().unwrap();
    let finished_message =
        open_record(&mut record_layer, "client_finished_record", ContentType::Handshake);
    keys.verify_finished(wrap_finished(&finished_message), &record_layer).unwrap();

    record_layer.read_key = Some(application_keys.read);
    let data = open_record(&mut record_layer, "client_data_record", ContentType::ApplicationData);
    assert_eq!(data, Vec::from_iter(0..50));
    assert_eq!(*keys.into_resumption().derive_psk(&[0, 0]), read_test_vector("psk"));
}

#[test]
fn binder_matches_trace() {
    let message = read_test_vector("resumed_client_hello");
    let psks = ClientHello::parse(&message[4..]).unwrap().psks.unwrap();
    let truncated_hello_hash = Hash::Sha256.digest(&message[..message.len() - psks.binders_len()]);
    let binder = EarlySecret::new(Hash::Sha256, Some(&read_test_vector("psk")))
        .compute_binder(&truncated_hello_hash);
    assert_eq!(psks.binders.iter().next(), Some(&*binder));
}

#[test]
fn transcript_after_retry_matches_trace() {
    let request = read_test_vector("retry_request");
    let content = ServerHello::parse(&request[4..]).unwrap().content;
    assert!(matches!(content, ServerHelloContent::Retry { group: Some(0x17), cookie: Some(_) }));
    let message_hash = build_message_hash(Hash::Sha256, &read_test_vector("retry_first_hello"));
    let transcript = [
        message_hash,
        request,
        read_test_vector("retry_second_hello"),
        read_test_vector("retry_server_hello"),
    ];
    assert_eq!(
        *Hash::Sha256.digest(&transcript.concat()),
        read_test_vector("retry_transcript_hash")
    );
}
