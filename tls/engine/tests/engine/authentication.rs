//! Peer authentication: which signatures are verified, and the alert for each failure.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pqlab_tls::crypto::{Identity, Kernels, Roots, get_verification_count};
use pqlab_tls::{Alert, Connection, Credential, Error, Peers, Profile};
use rustls::SignatureScheme;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;

use crate::support::scripted_peer::{Role, Scenario};
use crate::support::wire::*;
use crate::support::*;

fn build_mutual_profile() -> Profile {
    Profile { client_signature: to_optional_string("ed25519"), ..create_hybrid_profile() }
}

/// Asserts that `verifier` aborts with `alert`, and that its peer receives the alert.
fn assert_rejected(peers: &Peers, now: SystemTime, verifier: Role, alert: Alert) {
    let (mut client, mut server) = peers.connect(now).unwrap();
    let error = run_handshake(&mut client, &mut server).unwrap_err();
    assert!(matches!(error, Error::Untrusted(sent_alert, _) if sent_alert == alert), "{error}");
    assert!(!server.is_established());
    assert_eq!(client.is_established(), verifier == Role::Server);
    let mut alert_receiver = if verifier == Role::Client { server } else { client };
    assert_eq!(alert_receiver.receive(&[]), Err(Error::PeerAlert(alert)));
}

#[test]
fn a_wrong_root_fails() {
    let (mut peers, other_peers) = (
        create_hybrid_profile().build().unwrap(),
        Profile::new("X25519", "mldsa44").build().unwrap(),
    );
    Arc::make_mut(&mut peers.client).verifier = other_peers.client.verifier.clone();
    assert_rejected(&peers, SystemTime::now(), Role::Client, Alert::UNKNOWN_CA);
}

#[test]
fn other_root_of_the_same_algorithm_fails() {
    let (mut peers, other_peers) =
        (create_hybrid_profile().build().unwrap(), create_hybrid_profile().build().unwrap());
    Arc::make_mut(&mut peers.client).verifier = other_peers.client.verifier.clone();
    assert_rejected(&peers, SystemTime::now(), Role::Client, Alert::UNKNOWN_CA);
}

#[test]
fn a_wrong_host_name_fails() {
    let mut peers = create_hybrid_profile().build().unwrap();
    for name in ["example.com", "localhost.example.com", "192.0.2.1"] {
        peers.server_name = name.to_owned();
        assert_rejected(&peers, SystemTime::now(), Role::Client, Alert::BAD_CERTIFICATE);
    }
}

#[test]
fn certificate_outside_its_validity_period_fails() {
    let peers = create_hybrid_profile().build().unwrap();
    let forty_years = Duration::from_hours(40 * 365 * 24);
    for now in [SystemTime::now() + forty_years, SystemTime::now() - forty_years] {
        assert_rejected(&peers, now, Role::Client, Alert::CERTIFICATE_EXPIRED);
    }
}

#[test]
fn chain_with_the_wrong_private_key_fails_in_both_roles() {
    let (peers, other_peers) =
        (build_mutual_profile().build().unwrap(), create_hybrid_profile().build().unwrap());
    let key = &other_peers.server.credentials[0].identity().key;
    let replace_key = |sender: &Credential| {
        Credential::new(Identity { key: key.clone(), ..sender.identity().clone() })
    };

    let mut wrong_server_key_peers = peers.clone();
    Arc::make_mut(&mut wrong_server_key_peers.server).credentials[0] =
        replace_key(&peers.server.credentials[0]);
    assert_rejected(&wrong_server_key_peers, SystemTime::now(), Role::Client, Alert::DECRYPT_ERROR);
    let mut wrong_client_key_peers = peers.clone();
    Arc::make_mut(&mut wrong_client_key_peers.client).credentials[0] =
        replace_key(&peers.client.credentials[0]);
    assert_rejected(&wrong_client_key_peers, SystemTime::now(), Role::Server, Alert::DECRYPT_ERROR);
}

#[test]
fn a_client_without_a_trusted_certificate_fails() {
    let mut peers = build_mutual_profile().build().unwrap();
    let untrusted_peers = Profile::new("X25519", "ecdsa_p256").build().unwrap();
    Arc::make_mut(&mut peers.client).credentials = untrusted_peers.server.credentials.clone();
    assert_rejected(&peers, SystemTime::now(), Role::Server, Alert::UNKNOWN_CA);
    Arc::make_mut(&mut peers.client).credentials.clear();
    assert_rejected(&peers, SystemTime::now(), Role::Server, Alert::CERTIFICATE_REQUIRED);
}

/// Flips one bit of the TCP stream, without access to the keys.
#[test]
fn a_flipped_bit_on_the_wire_fails() {
    let retry_profile = Profile {
        key_shares: to_optional_string("secp256r1"),
        client_signature: to_optional_string("ed25519"),
        ..create_classical_profile()
    };
    let resumption_profile = Profile { resume: Some(true), ..create_classical_profile() };
    for profile in [retry_profile, resumption_profile] {
        let peers = profile.build().unwrap();
        let (client, _) = establish_connection(&peers);
        for record in
            client.summary().messages.iter().filter(|record| record.name != "NewSessionTicket")
        {
            // A plaintext record's legacy_record_version is ignored, and is not in the transcript.
            for offset in record
                .stream
                .clone()
                .filter(|position| ![1, 2].contains(&(position - record.stream.start)))
            {
                assert!(
                    !completes_after_bit_flip(&peers, record.sent, offset),
                    "{} at {offset}",
                    record.name
                );
            }
        }
        assert!(completes_after_bit_flip(&peers, true, usize::MAX));
    }
}

fn completes_after_bit_flip(peers: &Peers, is_from_client: bool, offset: usize) -> bool {
    let (mut client, mut server) = peers.connect(SystemTime::now()).unwrap();
    let mut stream_offset = 0;
    for is_client_sending in [true, false, true, false, true] {
        let (sender, receiver) =
            if is_client_sending { (&mut client, &mut server) } else { (&mut server, &mut client) };
        let mut bytes = sender.outgoing().to_vec();
        sender.consume_outgoing(bytes.len());
        if is_client_sending == is_from_client {
            if let Some(byte) =
                offset.checked_sub(stream_offset).and_then(|position| bytes.get_mut(position))
            {
                *byte ^= 1 << (offset % 8);
            }
            stream_offset += bytes.len();
        }
        _ = receiver.receive(&bytes);
    }
    server.is_established()
}

/// Flips a plaintext bit after the sender has computed CertificateVerify and Finished.
#[test]
fn a_flipped_bit_inside_any_encrypted_message_fails() {
    for subject in [Role::Client, Role::Server] {
        let scenario = Scenario::new(
            subject,
            &Profile {
                client_signature: to_optional_string("ed25519"),
                ..create_classical_profile()
            },
        );
        assert!(scenario.advance_to(scenario.messages.len()).subject.is_established());
        for (index, recorded_message) in scenario.messages.iter().enumerate().skip(1) {
            for offset in 0..recorded_message.len() {
                let mut peer = scenario.advance_to(index);
                let mut message = peer.adapt_message(recorded_message);
                peer.add_to_transcript(&message);
                message[offset] ^= 1 << (offset % 8);
                _ = peer.send_record(HANDSHAKE, &message);
                _ = peer.replay_messages(&scenario.messages[index + 1..]);
                assert!(
                    !peer.subject.is_established(),
                    "message {} at {offset}",
                    recorded_message[0]
                );
            }
        }
    }
}

/// Finished covers the corrupted message, so only certificate verification can reject it.
#[test]
fn corrupted_certificate_or_signature_fails_despite_valid_finished() {
    for subject in [Role::Client, Role::Server] {
        let scenario = Scenario::new(subject, &build_mutual_profile());
        for kind in [CERTIFICATE, CERTIFICATE_VERIFY] {
            let index = scenario.find_last_index(kind);
            for offset in (4..scenario.messages[index].len()).step_by(3) {
                let mut peer = scenario.advance_to(index);
                let mut message = peer.adapt_message(&scenario.messages[index]);
                message[offset] ^= 1 << (offset % 8);
                let result = peer
                    .send_message(&message)
                    .and_then(|()| peer.replay_messages(&scenario.messages[index + 1..]));
                assert!(
                    result.is_err_and(|error| !matches!(
                        error,
                        Error::Local(_) | Error::PeerAlert(_)
                    )),
                    "message {kind} at {offset}"
                );
            }
        }
    }
}

#[test]
fn handshake_verifies_every_issued_signature_on_every_code_path() {
    let sct_profile = Profile { scts: Some(2), ..create_classical_profile() };
    let sct_and_ocsp_profile = Profile { ocsp: Some(true), ..sct_profile.clone() };
    // The base count is 3: the leaf, the intermediate and CertificateVerify.
    for (profile, expected_count) in [
        (create_classical_profile(), 3),
        (Profile { ocsp: Some(true), ..create_classical_profile() }, 4),
        (sct_profile, 5),
        (sct_and_ocsp_profile.clone(), 6),
        (Profile { signature: to_optional_string("mldsa44"), ..sct_and_ocsp_profile.clone() }, 6),
        (
            Profile {
                compression: to_optional_string("zlib"),
                intermediates: Some(3),
                ..sct_and_ocsp_profile.clone()
            },
            8,
        ),
        (
            Profile {
                client_signature: to_optional_string("ed25519"),
                ..sct_and_ocsp_profile.clone()
            },
            9,
        ),
        (Profile { resume: Some(true), ..sct_and_ocsp_profile }, 0),
    ] {
        for kernels in Kernels::list_available().filter(|kernels| *kernels != Kernels::RustCrypto) {
            let group = "X25519MLKEM768".to_owned();
            let profile =
                Profile { kernels: to_optional_string(kernels.name()), group, ..profile.clone() };
            let peers = profile.build().unwrap();
            let initial_count = get_verification_count();
            establish_connection(&peers);
            assert_eq!(get_verification_count() - initial_count, expected_count, "{profile:?}");
        }
    }
}

#[test]
fn corrupted_ocsp_response_fails_with_bad_certificate_status_response() {
    for signature in ["ed25519", "mldsa44"] {
        let profile = Profile { ocsp: Some(true), ..Profile::new("X25519", signature) };
        let mut peers = profile.build().unwrap();
        let mut identity = peers.server.credentials[0].identity().clone();
        *identity.ocsp.as_mut().unwrap().iter_mut().nth_back(40).unwrap() ^= 1;
        Arc::make_mut(&mut peers.server).credentials[0] = Credential::new(identity);
        let alert = Alert::BAD_CERTIFICATE_STATUS_RESPONSE;
        assert_rejected(&peers, SystemTime::now(), Role::Client, alert);
    }
}

#[test]
fn sct_from_an_untrusted_log_fails_with_bad_certificate() {
    let mut peers = Profile { scts: Some(2), ..create_classical_profile() }.build().unwrap();
    let mut root = peers.x509_roots.as_ref().unwrap().certificates()[0].to_vec();
    // The header of a P-256 subjectPublicKey. Only the logs use that curve here.
    let key_offset = root.array_windows().position(|bytes| *bytes == [0x03, 0x42, 0x00, 0x04]);
    root[key_offset.unwrap() + 10] ^= 1;
    Arc::make_mut(&mut peers.client).verifier = Arc::new(Roots::new(&[root.into()]).unwrap());
    assert_rejected(&peers, SystemTime::now(), Role::Client, Alert::BAD_CERTIFICATE);
}

/// Returns a rustls provider that offers and accepts only `scheme` in CertificateVerify.
fn build_provider(scheme: SignatureScheme) -> Arc<CryptoProvider> {
    let mut provider = aws_lc_rs::default_provider();
    let mapping = &mut provider.signature_verification_algorithms.mapping;
    let index = mapping.iter().position(|(candidate, _)| *candidate == scheme).unwrap();
    *mapping = &mapping[index..=index];
    provider.into()
}

fn complete_handshake(mut engine_connection: Connection, mut peer: rustls::Connection) {
    while !engine_connection.outgoing().is_empty() || peer.wants_write() {
        if !engine_connection.outgoing().is_empty() {
            let len = peer.read_tls(&mut engine_connection.outgoing()).unwrap();
            engine_connection.consume_outgoing(len);
        }
        peer.process_new_packets().unwrap();
        let mut reply = Vec::new();
        peer.write_tls(&mut reply).unwrap();
        engine_connection.receive(&reply).unwrap();
    }
    assert!(engine_connection.is_established() && !peer.is_handshaking());
    assert_eq!(peer.peer_certificates().unwrap().len(), 2);
}

#[test]
fn rsa_key_signs_with_the_only_pss_hash_that_rustls_offers_in_both_roles() {
    use SignatureScheme::*;
    let profile = Profile::new("X25519", "rsa2048");
    let mut peers = profile.build().unwrap();
    let identity = peers.server.credentials[0].identity();
    Arc::make_mut(&mut peers.client).credentials = peers.server.credentials.clone();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(peers.x509_roots.as_ref().unwrap().certificates()[0].clone()).unwrap();
    let roots = Arc::new(roots);
    for scheme in [RSA_PSS_SHA256, RSA_PSS_SHA384, RSA_PSS_SHA512] {
        let provider = build_provider(scheme);
        let (client, server) = peers.connect(SystemTime::now()).unwrap();

        let config = rustls::ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots.clone())
            .with_no_client_auth();
        let peer = rustls::ClientConnection::new(config.into(), "localhost".try_into().unwrap());
        complete_handshake(server, peer.unwrap().into());

        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        let key = PrivatePkcs8KeyDer::from(identity.key.pkcs8().to_vec());
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier.build().unwrap())
            .with_single_cert(identity.chain.clone(), key.into())
            .unwrap();
        complete_handshake(client, rustls::ServerConnection::new(config.into()).unwrap().into());
    }
}
