//! Each variant key has its documented effect on the wire.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pqlab_tls::crypto::{CipherSuite, Group, Kernels, MAX_CHAIN_LEN, SignatureAlgorithm};
use pqlab_tls::{Compression, Connection, MAX_HELLO_SIZE, Profile, Summary, TicketKey};

use crate::support::wire::*;
use crate::support::*;

/// Returns the client's summary, after asserting that the server's agrees.
fn get_handshake_summary(profile: &Profile) -> Summary {
    let (client, server) = establish_connection(&profile.build().unwrap());
    let (client, server) = (client.summary(), server.summary());
    let get_negotiated_parameters = |summary: &Summary| {
        (
            summary.group,
            summary.signature,
            summary.client_signature,
            summary.cipher,
            summary.hello_retry,
            summary.resumed,
            summary.compression,
            summary.ocsp_stapled,
        )
    };
    assert_eq!(get_negotiated_parameters(client), get_negotiated_parameters(server));
    assert_eq!(client.handshake_bytes_sent, server.handshake_bytes_received);
    assert_eq!(client.handshake_bytes_received, server.handshake_bytes_sent);
    client.clone()
}

fn join_message_names(summary: &Summary, is_sent: bool) -> String {
    let messages = summary.messages.iter().filter(|message| message.sent == is_sent);
    messages.map(|message| message.name).collect::<Vec<_>>().join(" ")
}

fn measure_hello_len(profile: &Profile) -> usize {
    let (client, _) = profile.build().unwrap().connect(SystemTime::now()).unwrap();
    client.outgoing().len()
}

fn count_flights(profile: &Profile) -> usize {
    let (mut client, mut server) = profile.build().unwrap().connect(SystemTime::now()).unwrap();
    run_handshake(&mut client, &mut server).unwrap()
}

#[test]
fn every_group_is_negotiated() {
    for group in Group::all() {
        assert_eq!(get_handshake_summary(&Profile::new(group.name, "ed25519")).group, Some(group));
    }
}

#[test]
fn every_signature_works_in_both_roles() {
    // The other hash-based sets take longer to sign. 256f has the largest signature of all.
    let is_slow = |name: &str| {
        let is_hash_based = name.starts_with("sphincs") || name.starts_with("slhdsa");
        is_hash_based && !name.contains("128f") && name != "slhdsa_sha2_256f"
    };
    for signature in SignatureAlgorithm::all().iter().filter(|algorithm| !is_slow(algorithm.name)) {
        let summary = get_handshake_summary(&Profile {
            ca_signature: to_optional_string("ed25519"),
            client_signature: to_optional_string(signature.name),
            client_intermediates: Some(0),
            ..Profile::new("X25519", signature.name)
        });
        assert_eq!(
            (summary.signature, summary.client_signature),
            (Some(signature), Some(signature))
        );
    }
}

#[test]
fn every_cipher_works_in_full_retried_and_resumed_handshakes() {
    for cipher in CipherSuite::all() {
        for (retry, resume) in [(false, false), (true, false), (false, true), (true, true)] {
            let summary = get_handshake_summary(&Profile {
                cipher: to_optional_string(cipher.name),
                key_shares: retry.then(|| "X25519".to_owned()),
                resume: Some(resume),
                ..create_hybrid_profile()
            });
            assert_eq!(
                (summary.cipher, summary.hello_retry, summary.resumed),
                (Some(cipher), retry, resume)
            );
        }
    }
}

#[test]
fn every_kernel_set_interoperates_with_default() {
    for kernels in Kernels::list_available().filter(|kernels| *kernels != Kernels::RustCrypto) {
        let peers =
            Profile { kernels: to_optional_string(kernels.name()), ..create_hybrid_profile() }
                .build()
                .unwrap();
        let (mut default_client, mut default_server) = (peers.clone(), peers);
        Arc::make_mut(&mut default_client.client).kernels = Kernels::default();
        Arc::make_mut(&mut default_server.server).kernels = Kernels::default();
        establish_connection(&default_client);
        establish_connection(&default_server);
    }
}

#[test]
fn default_handshake_has_expected_messages_and_no_ticket() {
    let summary = get_handshake_summary(&create_hybrid_profile());
    assert_eq!(join_message_names(&summary, true), "ClientHello ChangeCipherSpec Finished");
    assert_eq!(
        join_message_names(&summary, false),
        "ServerHello ChangeCipherSpec EncryptedExtensions Certificate CertificateVerify Finished"
    );
}

#[test]
fn client_hello_has_default_or_configured_size() {
    assert_eq!(
        (
            measure_hello_len(&create_classical_profile()),
            measure_hello_len(&create_hybrid_profile())
        ),
        (350, 1534)
    );
    for size in [400, 1600, 16_389, 16_395, 40_000, MAX_HELLO_SIZE] {
        for resume in [Some(false), Some(true)] {
            let profile = Profile {
                hello_size: Some(size),
                resume,
                record_size: Some(100),
                ..create_classical_profile()
            };
            assert_eq!(measure_hello_len(&profile), size);
            assert_eq!(Some(get_handshake_summary(&profile).resumed), resume);
        }
    }
}

#[test]
fn missing_key_share_adds_one_flight() {
    let create_key_share_profile = |group_names| Profile {
        key_shares: to_optional_string(group_names),
        ..create_hybrid_profile()
    };
    assert_eq!(
        (
            count_flights(&create_hybrid_profile()),
            count_flights(&create_key_share_profile("X25519"))
        ),
        (2, 3)
    );
    assert_eq!(count_flights(&create_key_share_profile("X25519:X25519MLKEM768")), 2);
    assert_eq!(measure_hello_len(&create_key_share_profile("X25519MLKEM768:X25519")), 1534 + 36);
    assert_eq!(
        get_handshake_summary(&create_key_share_profile("X25519:X25519MLKEM768")).group,
        Group::from_name("X25519MLKEM768")
    );

    let summary = get_handshake_summary(&create_key_share_profile("X25519"));
    assert_eq!(
        join_message_names(&summary, true),
        "ClientHello ChangeCipherSpec ClientHello Finished"
    );
    assert!(
        join_message_names(&summary, false)
            .starts_with("HelloRetryRequest ChangeCipherSpec ServerHello Encrypted")
    );
    let hellos = summary.messages.iter().filter(|message| message.name == "ClientHello");
    assert!(hellos.map(|message| message.stream.len()).eq([350, 1534]));
}

#[test]
fn chain_options_change_server_flight_size() {
    let measure_flight_bytes =
        |profile: Profile| get_handshake_summary(&profile).handshake_bytes_received;
    let create_sized_profile =
        |size| Profile { chain_size: Some(size), ..create_classical_profile() };
    assert_eq!(
        measure_flight_bytes(create_sized_profile(8000))
            - measure_flight_bytes(create_sized_profile(3000)),
        5000
    );
    assert_eq!(create_sized_profile(8000).build().unwrap().chain_bytes, 8000);

    let create_pq_profile = || Profile::new("X25519", "mldsa44");
    let (baseline_bytes, public_key_len, signature_len) =
        (measure_flight_bytes(create_pq_profile()), 1312, 2420);
    assert!(
        baseline_bytes
            - measure_flight_bytes(Profile { intermediates: Some(0), ..create_pq_profile() })
            > public_key_len + signature_len
    );
    assert!(
        baseline_bytes
            - measure_flight_bytes(Profile {
                ca_signature: to_optional_string("ed25519"),
                ..create_pq_profile()
            })
            > 2 * signature_len
    );
    assert!(
        measure_flight_bytes(Profile { scts: Some(2), ..create_pq_profile() }) - baseline_bytes
            > 2 * signature_len
    );
    assert!(
        measure_flight_bytes(Profile { ocsp: Some(true), ..create_pq_profile() }) - baseline_bytes
            > signature_len
    );
}

#[test]
fn maximum_chain_fits_message_limits() {
    let max_chain_profile = Profile {
        chain_size: Some(MAX_CHAIN_LEN),
        intermediates: Some(6),
        ocsp: Some(true),
        ..create_classical_profile()
    };
    assert!(get_handshake_summary(&max_chain_profile).handshake_bytes_received > MAX_CHAIN_LEN);
}

#[test]
fn ocsp_response_is_stapled_only_on_request() {
    let mut peers = Profile {
        ocsp: Some(true),
        compression: to_optional_string("zlib"),
        ..create_classical_profile()
    }
    .build()
    .unwrap();
    assert!(establish_connection(&peers).0.summary().ocsp_stapled);
    Arc::make_mut(&mut peers.client).ocsp = false;
    assert!(!establish_connection(&peers).0.summary().ocsp_stapled);
}

#[test]
fn client_chain_includes_intermediates() {
    let measure_sent_bytes = |intermediate_count| {
        let profile = Profile {
            client_signature: to_optional_string("mldsa44"),
            client_intermediates: intermediate_count,
            ..create_classical_profile()
        };
        get_handshake_summary(&profile).handshake_bytes_sent
    };
    assert_eq!(measure_sent_bytes(None), measure_sent_bytes(Some(1)));
    assert!(measure_sent_bytes(Some(1)) - measure_sent_bytes(Some(0)) > 1312 + 2420);
}

#[test]
fn compression_shrinks_both_chains_but_not_their_padding() {
    let uncompressed_profile = Profile {
        client_signature: to_optional_string("ed25519"),
        chain_size: Some(10_000),
        ..create_classical_profile()
    };
    let uncompressed_summary = get_handshake_summary(&uncompressed_profile);
    for name in Compression::ALL.map(Compression::name) {
        let compressed_summary = get_handshake_summary(&Profile {
            compression: to_optional_string(name),
            ..uncompressed_profile.clone()
        });
        assert_eq!(compressed_summary.compression, Some(name));
        assert!(
            compressed_summary.handshake_bytes_sent < uncompressed_summary.handshake_bytes_sent,
            "{name}"
        );
        let saved_bytes = uncompressed_summary.handshake_bytes_received
            - compressed_summary.handshake_bytes_received;
        assert!((1..500).contains(&saved_bytes), "{name} saved {saved_bytes}");
    }
}

#[test]
fn record_size_limits_records_and_flight_is_queued_in_full() {
    for size in [64, 1000, 8192, 16_384] {
        let profile = Profile {
            record_size: Some(size),
            chain_size: Some(20_000),
            ..create_hybrid_profile()
        };
        let (mut client, mut server) = profile.build().unwrap().connect(SystemTime::now()).unwrap();
        let get_content_lengths = |stream: &[u8]| -> Vec<usize> {
            split_records(stream)
                .iter()
                .map(|record| record.len() - if record[0] == APPLICATION_DATA { 22 } else { 5 })
                .collect()
        };
        client.deliver_to(&mut server).unwrap();
        assert_eq!(get_content_lengths(server.outgoing()).into_iter().max(), Some(size));
        server.deliver_to(&mut client).unwrap();
        assert!(client.is_established());
        client.deliver_to(&mut server).unwrap();
        for side in [&mut client, &mut server] {
            side.send(&vec![0; 2 * size + 1]).unwrap();
            assert_eq!(get_content_lengths(side.outgoing()), [size, size, 1]);
        }
    }
}

#[test]
fn resumption_skips_both_chains_and_keeps_the_key_exchange() {
    let summary = get_handshake_summary(&Profile {
        resume: Some(true),
        client_signature: to_optional_string("ed25519"),
        ..create_hybrid_profile()
    });
    assert_eq!(join_message_names(&summary, true), "ClientHello ChangeCipherSpec Finished");
    assert_eq!(
        join_message_names(&summary, false),
        "ServerHello ChangeCipherSpec EncryptedExtensions Finished NewSessionTicket"
    );
    assert_eq!((summary.group, summary.signature), (Group::from_name("X25519MLKEM768"), None));
    assert!(summary.handshake_bytes_received > 1120);
}

#[test]
fn ticket_is_reusable_only_while_valid() {
    let peers = Profile { resume: Some(true), ..create_classical_profile() }.build().unwrap();
    let is_resumed = |peers: &pqlab_tls::Peers, client_days: u64, server_days: u64| {
        let get_time_after_days =
            |days: u64| SystemTime::now() + Duration::from_secs(days * 86_400);
        let mut client = peers.connect(get_time_after_days(client_days)).unwrap().0;
        let mut server = Connection::server(peers.server.clone(), get_time_after_days(server_days));
        _ = run_handshake(&mut client, &mut server);
        client.summary().resumed
    };
    assert!(is_resumed(&peers, 0, 0) && is_resumed(&peers, 0, 0) && is_resumed(&peers, 6, 6));
    assert!(!is_resumed(&peers, 8, 0) && !is_resumed(&peers, 0, 8));

    let is_resumed_after = |apply_change: &dyn Fn(&mut pqlab_tls::Peers)| {
        let mut peers = peers.clone();
        apply_change(&mut peers);
        is_resumed(&peers, 0, 0)
    };
    assert!(is_resumed_after(&|peers| peers.ticket = establish_connection(peers).0.take_ticket()));
    assert!(!is_resumed_after(&|peers| peers.server_name = "127.0.0.1".to_owned()));
    assert!(!is_resumed_after(
        &|peers| Arc::make_mut(&mut peers.server).ticket_key = Some(TicketKey::generate())
    ));
    // A session without client authentication must not bypass a required client certificate.
    assert!(!is_resumed_after(&|peers| Arc::make_mut(&mut peers.server).client_verifier =
        Some(peers.client.verifier.clone())));
    assert!(!is_resumed_after(&|peers| {
        Arc::make_mut(&mut peers.client).ciphers = CipherSuite::all().iter().collect();
        Arc::make_mut(&mut peers.server).ciphers =
            Vec::from_iter(CipherSuite::from_name("AES-256-GCM"));
    }));
}
