//! Each invalid handshake message gets the alert that its RFC specifies.

use std::sync::Arc;

use pqlab_tls::{Alert, MAX_CERTIFICATE_MESSAGE, MAX_MESSAGE, Profile};

use crate::support::edit::*;
use crate::support::scripted_peer::{Role, Scenario};
use crate::support::wire::*;
use crate::support::*;

const SERVER_NAME: u16 = 0;
const SUPPORTED_GROUPS: u16 = 10;
const SIGNATURE_ALGORITHMS: u16 = 13;
const ALPN: u16 = 16;
const COMPRESS_CERTIFICATE: u16 = 27;
const PSK: u16 = 41;
const EARLY_DATA: u16 = 42;
const SUPPORTED_VERSIONS: u16 = 43;
const COOKIE: u16 = 44;
const PSK_MODES: u16 = 45;
const KEY_SHARE: u16 = 51;
const UNKNOWN_EXTENSION: u16 = 0x7777;

/// Sends each of `messages` instead of the scenario's message at `index`.
#[track_caller]
fn assert_alerts(scenario: &Scenario, index: usize, alert: Alert, messages: &[Vec<u8>]) {
    for (case_index, message) in messages.iter().enumerate() {
        let mut peer = scenario.advance_to(index);
        let result = peer.send_message(message);
        assert_eq!(
            peer.decoder.alerts,
            [alert],
            "case {case_index} at message {index}: {result:?}"
        );
        assert_eq!(result.unwrap_err().alert(), Some(alert));
    }
}

fn encode_key_share(group: u16, key: &[u8]) -> Vec<u8> {
    [&group.to_be_bytes()[..], &encode_vector(2, key)].concat()
}

fn get_all_scenarios() -> impl Iterator<Item = &'static Scenario> {
    [Role::Client, Role::Server].into_iter().flat_map(script::get_scenarios)
}

#[test]
fn truncated_and_overlong_messages_get_decode_error() {
    for scenario in get_all_scenarios() {
        for (index, recorded_message) in scenario.messages.iter().enumerate() {
            let (kind, body) = (recorded_message[0], &recorded_message[4..]);
            // A hello truncated just before its extensions is a valid TLS 1.2 hello.
            let legacy_len = match kind {
                CLIENT_HELLO => 43,
                SERVER_HELLO => 38,
                _ => usize::MAX,
            };
            let lengths = (0..body.len().min(48)).chain([body.len() / 2, body.len() - 1]);
            let mut cases: Vec<_> = lengths
                .filter(|len| *len != legacy_len)
                .map(|len| encode_message(kind, &body[..len]))
                .collect();
            cases.push(encode_message(kind, &[body, &[0]].concat()));
            assert_alerts(scenario, index, Alert::DECODE_ERROR, &cases);
        }
    }
}

#[test]
fn out_of_order_messages_get_unexpected_message() {
    for scenario in get_all_scenarios() {
        let is_client = scenario.subject == Role::Client;
        let has_compression = !scenario.peers.client.compression.is_empty();
        for index in 0..=scenario.messages.len() {
            let is_established = scenario.advance_to(index).subject.is_established();
            let mut allowed_types = match scenario.messages.get(index).map(|message| message[0]) {
                _ if is_established && is_client => vec![KEY_UPDATE, NEW_SESSION_TICKET],
                _ if is_established => vec![KEY_UPDATE],
                Some(CERTIFICATE | COMPRESSED_CERTIFICATE | CERTIFICATE_REQUEST) => {
                    vec![CERTIFICATE]
                }
                next_type => Vec::from_iter(next_type),
            };
            if allowed_types == [CERTIFICATE] {
                allowed_types.extend(has_compression.then_some(COMPRESSED_CERTIFICATE));
                allowed_types.extend(
                    (scenario.messages[index - 1][0] == ENCRYPTED_EXTENSIONS)
                        .then_some(CERTIFICATE_REQUEST),
                );
            }
            let kinds = (0..=26).chain([254]).filter(|kind| !allowed_types.contains(kind));
            let find_recorded_message =
                |kind| scenario.messages.iter().find(|message| message[0] == kind).cloned();
            let cases: Vec<_> = kinds
                .map(|kind| find_recorded_message(kind).unwrap_or(encode_message(kind, &[0])))
                .collect();
            assert_alerts(scenario, index, Alert::UNEXPECTED_MESSAGE, &cases);
        }
    }
}

#[test]
fn oversized_message_is_rejected_from_its_header() {
    for scenario in get_all_scenarios() {
        for (index, recorded_message) in scenario.messages.iter().enumerate() {
            let max_len = match recorded_message[0] {
                CERTIFICATE | COMPRESSED_CERTIFICATE => MAX_CERTIFICATE_MESSAGE,
                FINISHED => 48,
                _ => MAX_MESSAGE,
            };
            let encode_header = |len: usize| {
                overwrite_bytes(&(len as u32).to_be_bytes(), 0, &recorded_message[..1])
            };
            assert_eq!(scenario.advance_to(index).send_message(&encode_header(max_len)), Ok(()));
            assert_alerts(
                scenario,
                index,
                Alert::DECODE_ERROR,
                &[encode_header(max_len + 1), encode_header(0xff_ffff)],
            );
        }
    }
}

#[test]
fn invalid_client_hello_is_rejected() {
    let scenario = Scenario::new(Role::Server, &create_classical_profile());
    let hello = &scenario.messages[0];
    let assert_rejected = |alert, cases: &[Vec<u8>]| assert_alerts(&scenario, 0, alert, cases);
    let x25519_share = encode_key_share(0x1d, &[9; 32]);
    assert_rejected(
        Alert::PROTOCOL_VERSION,
        &[
            remove_extension(hello, SUPPORTED_VERSIONS),
            set_extension(hello, SUPPORTED_VERSIONS, &[2, 3, 3]),
            encode_message(CLIENT_HELLO, &hello[4..47]),
            overwrite_bytes(hello, 4, &[3, 0]),
        ],
    );
    assert_rejected(
        Alert::MISSING_EXTENSION,
        &[
            remove_extension(hello, SUPPORTED_GROUPS),
            remove_extension(hello, KEY_SHARE),
            remove_extension(&remove_extension(hello, SUPPORTED_GROUPS), KEY_SHARE),
            remove_extension(hello, SIGNATURE_ALGORITHMS),
        ],
    );
    assert_rejected(
        Alert::HANDSHAKE_FAILURE,
        &[
            overwrite_bytes(hello, 43, &[0xc0, 0x2f]),
            set_extension(hello, SIGNATURE_ALGORITHMS, &[0, 2, 4, 1]),
            set_extension(
                &set_extension(hello, SUPPORTED_GROUPS, &[0, 2, 1, 0]),
                KEY_SHARE,
                &[0, 0],
            ),
        ],
    );
    assert_rejected(
        Alert::ILLEGAL_PARAMETER,
        &[
            overwrite_bytes(hello, 46, &[1]),
            edit_extensions(hello, |extensions| extensions.push(extensions[1].clone())),
            edit_extensions(hello, |extensions| {
                extensions.extend([(UNKNOWN_EXTENSION, vec![]), (UNKNOWN_EXTENSION, vec![])])
            }),
            set_extension(hello, KEY_SHARE, &encode_vector(2, &x25519_share.repeat(2))),
            set_extension(hello, SUPPORTED_GROUPS, &[0, 2, 0, 0x17]),
            set_extension(hello, SERVER_NAME, b"\0\x06\0\0\x03a\nb"),
        ],
    );
    assert_rejected(
        Alert::DECODE_ERROR,
        &[
            encode_message(
                CLIENT_HELLO,
                &[&hello[4..38], &encode_vector(1, &[0; 33]), &hello[39..]].concat(),
            ),
            set_extension(hello, SUPPORTED_GROUPS, &[0, 3, 0, 0x1d, 0]),
            set_extension(hello, SIGNATURE_ALGORITHMS, &[0, 0]),
            set_extension(hello, ALPN, &[0, 1, 0]),
            set_extension(hello, EARLY_DATA, &[0]),
            set_extension(hello, KEY_SHARE, &encode_vector(2, &encode_key_share(0x1d, &[]))),
        ],
    );
    assert_rejected(Alert::NO_APPLICATION_PROTOCOL, &[set_extension(hello, ALPN, b"\0\x03\x02h3")]);
}

#[test]
fn invalid_key_share_is_rejected() {
    let low_order_points = [
        [0; 32].to_vec(),
        overwrite_bytes(&[0; 32], 0, &[1]),
        hex::decode("e0eb7a7c3b41b8ae1656e3faf19fc46ada098deb9c32b1fd866205165f49b800").unwrap(),
        [&[0xec][..], &[0xff; 30], &[0x7f]].concat(),
    ];
    for subject in [Role::Client, Role::Server] {
        for group in ["X25519", "X25519MLKEM768", "secp256r1", "SecP384r1MLKEM1024", "MLKEM512"] {
            let scenario = Scenario::new(subject, &Profile::new(group, "ed25519"));
            let (hello, is_server) = (&scenario.messages[0], subject == Role::Server);
            let key = &find_extension(hello, KEY_SHARE).unwrap()[if is_server { 6 } else { 4 }..];
            let mut keys = vec![key[1..].to_vec(), [key, &[0]].concat()];
            if group.starts_with("X25519") {
                keys.extend(
                    low_order_points
                        .iter()
                        .map(|point| overwrite_bytes(key, key.len() - 32, point)),
                );
            }
            if group.contains("r1") {
                keys.extend([overwrite_bytes(key, 40, &[!key[40]]), overwrite_bytes(key, 0, &[2])]);
            }
            if group.contains("MLKEM") && is_server {
                // Coefficients that are not reduced modulo 3329.
                keys.push(overwrite_bytes(key, 300, &[0xff; 4]));
            }
            let cases = keys.iter().map(|key| {
                let entry = encode_key_share(scenario.peers.server.groups[0].code, key);
                set_extension(
                    hello,
                    KEY_SHARE,
                    &if is_server { encode_vector(2, &entry) } else { entry },
                )
            });
            assert_alerts(&scenario, 0, Alert::ILLEGAL_PARAMETER, &cases.collect::<Vec<_>>());
        }
    }
}

fn create_retry_profile() -> Profile {
    Profile { key_shares: to_optional_string("secp256r1"), ..create_classical_profile() }
}

#[test]
fn invalid_second_client_hello_is_rejected() {
    let scenario = Scenario::new(Role::Server, &create_retry_profile());
    let (first_hello, second_hello) = (&scenario.messages[0], &scenario.messages[1]);
    let both_key_shares = [
        encode_key_share(0x1d, &[9; 32]),
        find_extension(first_hello, KEY_SHARE).unwrap()[2..].to_vec(),
    ];
    assert_alerts(
        &scenario,
        1,
        Alert::ILLEGAL_PARAMETER,
        &[
            first_hello.clone(),
            set_extension(second_hello, KEY_SHARE, &[0, 0]),
            set_extension(second_hello, KEY_SHARE, &encode_vector(2, &both_key_shares.concat())),
            set_extension(second_hello, EARLY_DATA, &[]),
            overwrite_bytes(second_hello, 6, &[!second_hello[6]]),
        ],
    );
}

#[test]
fn invalid_psk_offer_is_rejected() {
    let scenario =
        Scenario::new(Role::Server, &Profile { resume: Some(true), ..create_classical_profile() });
    let hello = &scenario.messages[0];
    let psk = find_extension(hello, PSK).unwrap();
    let (identities, binders) = psk.split_at(psk.len() - 35);
    let last_index = hello.len() - 1;
    assert_alerts(
        &scenario,
        0,
        Alert::DECRYPT_ERROR,
        &[
            overwrite_bytes(hello, last_index, &[!hello[last_index]]),
            set_extension(hello, UNKNOWN_EXTENSION, &[]),
        ],
    );
    assert_alerts(&scenario, 0, Alert::MISSING_EXTENSION, &[remove_extension(hello, PSK_MODES)]);
    assert_alerts(
        &scenario,
        0,
        Alert::DECODE_ERROR,
        &[set_extension(hello, PSK, &[identities, &[0, 2, 1, 0]].concat())],
    );
    assert_alerts(
        &scenario,
        0,
        Alert::ILLEGAL_PARAMETER,
        &[
            edit_extensions(hello, |extensions| extensions.push((UNKNOWN_EXTENSION, vec![]))),
            set_extension(
                hello,
                PSK,
                &[identities, &encode_vector(2, &binders[2..].repeat(2))].concat(),
            ),
        ],
    );
    // An unknown ticket, or a mode without key exchange, falls back to a full handshake.
    for hello in [
        set_extension(hello, PSK, &overwrite_bytes(&psk, 9, &[!psk[9]])),
        set_extension(hello, PSK_MODES, &[1, 0]),
    ] {
        let mut peer = scenario.start();
        peer.replay_messages(&[hello, scenario.messages[1].clone()]).unwrap();
        assert!(peer.subject.is_established() && !peer.subject.summary().resumed);
    }
}

#[test]
fn invalid_server_hello_is_rejected() {
    let scenario = Scenario::new(Role::Client, &create_classical_profile());
    let hello = &scenario.messages[0];
    let assert_rejected = |alert, cases: &[Vec<u8>]| assert_alerts(&scenario, 0, alert, cases);
    assert_rejected(
        Alert::PROTOCOL_VERSION,
        &[remove_extension(hello, SUPPORTED_VERSIONS), encode_message(SERVER_HELLO, &hello[4..42])],
    );
    assert_rejected(
        Alert::ILLEGAL_PARAMETER,
        &[overwrite_bytes(&remove_extension(hello, SUPPORTED_VERSIONS), 30, b"DOWNGRD\x01")],
    );
    assert_rejected(Alert::MISSING_EXTENSION, &[remove_extension(hello, KEY_SHARE)]);
    assert_rejected(
        Alert::UNSUPPORTED_EXTENSION,
        &[set_extension(hello, UNKNOWN_EXTENSION, &[]), set_extension(hello, PSK, &[0, 0])],
    );
    assert_rejected(
        Alert::ILLEGAL_PARAMETER,
        &[
            set_extension(hello, SUPPORTED_VERSIONS, &[3, 3]),
            set_extension(hello, SUPPORTED_VERSIONS, &[0x5a, 0x5a]),
            overwrite_bytes(hello, 4, &[3, 4]),
            overwrite_bytes(hello, 39, &[0x13, 2]),
            overwrite_bytes(hello, 39, &[0x5a, 0x5a]),
            overwrite_bytes(hello, 41, &[1]),
            encode_message(SERVER_HELLO, &[&hello[4..38], &[1, 7], &hello[39..]].concat()),
            set_extension(hello, KEY_SHARE, &encode_key_share(0x17, &[4; 65])),
            set_extension(hello, ALPN, b"\0\x09\x08http/1.1"),
            set_extension(hello, COOKIE, &[0, 1, 0]),
            edit_extensions(hello, |extensions| extensions.push(extensions[0].clone())),
        ],
    );

    let scenario =
        Scenario::new(Role::Client, &Profile { resume: Some(true), ..create_classical_profile() });
    let hello = &scenario.messages[0];
    assert_alerts(
        &scenario,
        0,
        Alert::ILLEGAL_PARAMETER,
        &[set_extension(hello, PSK, &[0, 1]), remove_extension(hello, KEY_SHARE)],
    );
}

#[test]
fn invalid_retry_request_is_rejected() {
    let mut scenario = Scenario::new(Role::Client, &create_retry_profile());
    Arc::make_mut(&mut scenario.peers.client)
        .ciphers
        .extend(pqlab_tls::crypto::CipherSuite::from_name("ChaCha20-Poly1305"));
    let (request, hello) = (&scenario.messages[0], &scenario.messages[1]);
    assert_alerts(
        &scenario,
        0,
        Alert::ILLEGAL_PARAMETER,
        &[
            remove_extension(request, KEY_SHARE),
            set_extension(request, KEY_SHARE, &[0, 0x17]),
            set_extension(request, KEY_SHARE, &[0, 0x18]),
        ],
    );
    assert_alerts(&scenario, 0, Alert::DECODE_ERROR, &[set_extension(request, COOKIE, &[0, 0])]);
    // A cookie that makes the extensions of the second ClientHello exceed their limit.
    assert_alerts(
        &scenario,
        0,
        Alert::INTERNAL_ERROR,
        &[set_extension(request, COOKIE, &encode_vector(2, &[1; 65_500]))],
    );
    assert_alerts(&scenario, 1, Alert::UNEXPECTED_MESSAGE, std::slice::from_ref(request));
    assert_alerts(
        &scenario,
        1,
        Alert::ILLEGAL_PARAMETER,
        &[
            overwrite_bytes(hello, 39, &[0x13, 3]),
            set_extension(hello, KEY_SHARE, &encode_key_share(0x17, &[4; 65])),
        ],
    );
}

/// RFC 8446, 4.1.4.
#[test]
fn server_hello_must_retain_the_version_of_the_retry_request() {
    let scenario = Scenario::new(Role::Client, &create_retry_profile());
    let hello = &scenario.messages[1];
    let cases = [
        remove_extension(hello, SUPPORTED_VERSIONS),
        set_extension(hello, SUPPORTED_VERSIONS, &[3, 3]),
        encode_message(SERVER_HELLO, &hello[4..42]),
    ];
    assert_alerts(&scenario, 1, Alert::ILLEGAL_PARAMETER, &cases);
}

#[test]
fn duplicate_compression_algorithms_are_rejected() {
    let profile =
        Profile { client_signature: to_optional_string("ed25519"), ..create_classical_profile() };
    for (subject, kind) in [(Role::Server, CLIENT_HELLO), (Role::Client, CERTIFICATE_REQUEST)] {
        let scenario = Scenario::new(subject, &profile);
        let index = scenario.find_last_index(kind);
        let list_algorithms = |codes: &[u8]| {
            set_extension(&scenario.messages[index], COMPRESS_CERTIFICATE, &encode_vector(1, codes))
        };
        assert_eq!(
            scenario.advance_to(index).send_message(&list_algorithms(&[0, 1, 0, 2, 1, 0])),
            Ok(())
        );
        let cases = [&[0, 1, 0, 1][..], &[0, 2, 0, 1, 0, 2], &[9, 9, 9, 9]].map(list_algorithms);
        assert_alerts(&scenario, index, Alert::ILLEGAL_PARAMETER, &cases);
    }
}

#[test]
fn consecutive_key_updates_are_limited_to_32() {
    for subject in [Role::Client, Role::Server] {
        let scenario = Scenario::new(subject, &create_classical_profile());
        let mut peer = scenario.advance_to(scenario.messages.len());
        let key_update = encode_message(KEY_UPDATE, &[0]);
        // Application data resets the count, and an empty record does not.
        for data in [&b"data"[..], b""] {
            (0..32).for_each(|_| peer.send_message(&key_update).unwrap());
            peer.send_record(APPLICATION_DATA, data).unwrap();
        }
        assert_eq!(get_alert(peer.send_message(&key_update)), Alert::UNEXPECTED_MESSAGE);
        assert_eq!(peer.decoder.alerts, [Alert::UNEXPECTED_MESSAGE]);
    }
}

#[test]
fn cookie_is_echoed() {
    let scenario = Scenario::new(Role::Client, &create_retry_profile());
    let mut messages = scenario.messages.clone();
    messages[0] = set_extension(&messages[0], COOKIE, b"\0\x03abc");
    let mut peer = scenario.start();
    peer.replay_messages(&messages).unwrap();
    assert!(peer.subject.is_established());
    assert_eq!(find_extension(&peer.decoder.messages[1], COOKIE).unwrap(), b"\0\x03abc");
}

#[test]
fn invalid_encrypted_extensions_or_certificate_request_is_rejected() {
    let scenario = Scenario::new(
        Role::Client,
        &Profile { client_signature: to_optional_string("ed25519"), ..create_classical_profile() },
    );
    let (extensions, request) = (&scenario.messages[1], &scenario.messages[2]);
    assert_alerts(
        &scenario,
        1,
        Alert::UNSUPPORTED_EXTENSION,
        &[
            set_extension(extensions, UNKNOWN_EXTENSION, &[]),
            set_extension(extensions, EARLY_DATA, &[]),
        ],
    );
    assert_alerts(
        &scenario,
        1,
        Alert::ILLEGAL_PARAMETER,
        &[
            set_extension(extensions, KEY_SHARE, &[]),
            set_extension(extensions, ALPN, b"\0\x03\x02h2"),
        ],
    );
    assert_alerts(
        &scenario,
        1,
        Alert::DECODE_ERROR,
        &[
            set_extension(extensions, SERVER_NAME, &[0]),
            set_extension(extensions, ALPN, b"\0\x04\x01a\x01b"),
        ],
    );
    assert_alerts(
        &scenario,
        2,
        Alert::MISSING_EXTENSION,
        &[remove_extension(&set_extension(request, UNKNOWN_EXTENSION, &[]), SIGNATURE_ALGORITHMS)],
    );
    assert_alerts(
        &scenario,
        2,
        Alert::ILLEGAL_PARAMETER,
        &[
            encode_message(CERTIFICATE_REQUEST, &[&[1, 7], &request[5..]].concat()),
            set_extension(request, KEY_SHARE, &[]),
        ],
    );
}

#[test]
fn invalid_certificate_or_signature_is_rejected() {
    for (subject, empty_chain_alert) in
        [(Role::Client, Alert::DECODE_ERROR), (Role::Server, Alert::CERTIFICATE_REQUIRED)]
    {
        let scenario = Scenario::new(
            subject,
            &Profile {
                client_signature: to_optional_string("ed25519"),
                ..create_classical_profile()
            },
        );
        let index = scenario.find_last_index(CERTIFICATE);
        let encode_chain = |entries: &[u8]| {
            encode_message(CERTIFICATE, &[&[0], &encode_vector(3, entries)[..]].concat())
        };
        let encode_entry =
            |extensions: &[u8]| [encode_vector(3, b"der"), encode_vector(2, extensions)].concat();
        let assert_rejected =
            |alert, cases: &[Vec<u8>]| assert_alerts(&scenario, index, alert, cases);
        assert_rejected(empty_chain_alert, &[encode_chain(&[])]);
        assert_rejected(Alert::DECODE_ERROR, &[encode_chain(&[0; 5])]);
        assert_rejected(Alert::BAD_CERTIFICATE, &[encode_chain(&encode_entry(&[]).repeat(17))]);
        assert_rejected(
            Alert::UNSUPPORTED_EXTENSION,
            &[
                encode_chain(&encode_entry(&[0x77, 0x77, 0, 0])),
                encode_chain(&encode_entry(&[0, 5, 0, 5, 1, 0, 0, 1, 0])),
            ],
        );
        assert_rejected(
            Alert::ILLEGAL_PARAMETER,
            &[encode_message(CERTIFICATE, &[&[1, 7], &scenario.messages[index][5..]].concat())],
        );

        let certificate_verify = &scenario.messages[index + 1];
        // PKCS #1 v1.5, ECDSA for an Ed25519 key, and a GREASE value.
        let schemes = [[4, 1], [4, 3], [0x5a, 0x5a]]
            .map(|scheme| overwrite_bytes(certificate_verify, 4, &scheme));
        assert_alerts(&scenario, index + 1, Alert::ILLEGAL_PARAMETER, &schemes);
        // These were recorded on another connection.
        assert_alerts(
            &scenario,
            index + 1,
            Alert::DECRYPT_ERROR,
            &scenario.messages[index + 1..][..1],
        );
        assert_alerts(&scenario, index + 2, Alert::DECRYPT_ERROR, &scenario.messages[index + 2..]);

        let mut peer = scenario.advance_to(index);
        _ = peer.replay_messages(&[encode_chain(&encode_entry(&[])), certificate_verify.clone()]);
        assert_eq!(peer.decoder.alerts, [Alert::BAD_CERTIFICATE]);
    }
}

#[test]
fn invalid_compressed_certificate_is_rejected() {
    let zeros = vec![0; 4 << 20];
    let (mut zlib_buffer, mut brotli_payload) = (vec![0; 1 << 16], Vec::new());
    let zlib_payload =
        zlib_rs::compress_slice(&mut zlib_buffer, &zeros, Default::default()).0.to_vec();
    let fast_params = brotli::enc::BrotliEncoderParams { quality: 2, ..Default::default() };
    brotli::BrotliCompress(&mut &zeros[..], &mut brotli_payload, &fast_params).unwrap();
    let oversized_payloads =
        [zlib_payload, brotli_payload, zstd::bulk::compress(&zeros, 1).unwrap()];

    let high_ratio_payload = zstd::bulk::compress(&zeros[..400_000], 1).unwrap();
    let scenario = Scenario::new(
        Role::Client,
        &Profile { compression: to_optional_string("zstd"), ..create_classical_profile() },
    );
    let body =
        [&[0, 3], &400_000_u32.to_be_bytes()[1..], &encode_vector(3, &high_ratio_payload)].concat();
    let index = scenario.find_last_index(COMPRESSED_CERTIFICATE);
    assert_alerts(
        &scenario,
        index,
        Alert::BAD_CERTIFICATE,
        &[encode_message(COMPRESSED_CERTIFICATE, &body)],
    );

    for scenario in
        get_all_scenarios().filter(|scenario| !scenario.peers.client.compression.is_empty())
    {
        let index = scenario.find_last_index(COMPRESSED_CERTIFICATE);
        let recorded_message = &scenario.messages[index];
        let (len, data, oversized_payload) = (
            decode_uint(&recorded_message[6..9]),
            &recorded_message[12..],
            &oversized_payloads[usize::from(recorded_message[5]) - 1],
        );
        let encode_compressed_certificate = |len: usize, data: &[u8]| {
            let len = (len as u32).to_be_bytes();
            encode_message(
                COMPRESSED_CERTIFICATE,
                &[&recorded_message[4..6], &len[1..], &encode_vector(3, data)].concat(),
            )
        };
        assert_eq!(&encode_compressed_certificate(len, data), recorded_message);
        assert_alerts(
            scenario,
            index,
            Alert::BAD_CERTIFICATE,
            &[
                encode_compressed_certificate(len - 1, data),
                encode_compressed_certificate(len + 1, data),
                encode_compressed_certificate(0, data),
                encode_compressed_certificate(len, &data[..data.len() - 1]),
                encode_compressed_certificate(len, b"not compressed"),
                encode_compressed_certificate(zeros.len(), oversized_payload),
                encode_compressed_certificate(MAX_CERTIFICATE_MESSAGE, oversized_payload),
            ],
        );
        assert_alerts(
            scenario,
            index,
            Alert::ILLEGAL_PARAMETER,
            &[overwrite_bytes(recorded_message, 5, &[recorded_message[5] % 3 + 1])],
        );
    }
}

#[test]
fn invalid_key_update_is_rejected() {
    for subject in [Role::Client, Role::Server] {
        let scenario = Scenario::new(subject, &create_classical_profile());
        let message_count = scenario.messages.len();
        assert_alerts(
            &scenario,
            message_count,
            Alert::ILLEGAL_PARAMETER,
            &[encode_message(KEY_UPDATE, &[2])],
        );
        assert_alerts(
            &scenario,
            message_count,
            Alert::DECODE_ERROR,
            &[encode_message(KEY_UPDATE, &[]), encode_message(KEY_UPDATE, &[0, 0])],
        );
        assert_alerts(
            &scenario,
            message_count,
            Alert::UNEXPECTED_MESSAGE,
            &[encode_message(KEY_UPDATE, &[0]).repeat(2)],
        );
    }
}

#[test]
fn unknown_extensions_in_requests_are_ignored() {
    let mut modified_count = 0;
    for scenario in get_all_scenarios()
        .filter(|scenario| scenario.subject == Role::Client || scenario.peers.ticket.is_none())
    {
        let messages = scenario.messages.iter().map(|message| match message[0] {
            CLIENT_HELLO | CERTIFICATE_REQUEST | NEW_SESSION_TICKET => {
                modified_count += 1;
                set_extension(&set_extension(message, 0x0a0a, &[]), UNKNOWN_EXTENSION, b"anything")
            }
            _ => message.clone(),
        });
        let mut peer = scenario.start();
        peer.replay_messages(&messages.collect::<Vec<_>>()).unwrap();
        assert!(peer.subject.is_established());
    }
    assert!(modified_count > 10);
}
