//! Merkle Tree Certificates and raw public keys: their keys, their sizes and their negotiation.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pqlab_tls::crypto::CertificateType::{self, MtcLandmark, MtcStandalone, RawPublicKey, X509};
use pqlab_tls::crypto::mtc::{MAX_COSIGNATURES, MAX_PROOF_DEPTH, Mtc, MtcRoots};
use pqlab_tls::crypto::{
    CertificateDer, ChainSpec, Identity, IssuedCredentials, Kernels, SignatureAlgorithm,
    get_verification_count,
};
use pqlab_tls::{Alert, Credential, Error, Peers, Profile};

use crate::support::edit::{edit_extensions, find_extension, remove_extension};
use crate::support::scripted_peer::{Role, Scenario};
use crate::support::wire::*;
use crate::support::*;

const CLIENT_CERTIFICATE_TYPE: u16 = 19;
const SERVER_CERTIFICATE_TYPE: u16 = 20;
const TRUST_ANCHORS: u16 = 0xca34;

fn create_profile(certificate_type: CertificateType) -> Profile {
    Profile {
        certificate_type: to_optional_string(certificate_type.name()),
        ..Profile::new("X25519MLKEM768", "mldsa44")
    }
}

fn create_mutual_profile(server_type: CertificateType, client_type: CertificateType) -> Profile {
    Profile {
        client_signature: to_optional_string("ed25519"),
        client_certificate_type: to_optional_string(client_type.name()),
        ..create_profile(server_type)
    }
}

fn get_handshake_error(peers: &Peers, now: SystemTime) -> Error {
    let (mut client, mut server) = peers.connect(now).unwrap();
    run_handshake(&mut client, &mut server).unwrap_err()
}

fn get_handshake_alert(peers: &Peers) -> Alert {
    get_handshake_error(peers, SystemTime::now()).alert().unwrap()
}

/// Replaces the server's credentials with its first, whose chain is `leaf`.
fn replace_leaf(peers: &Peers, leaf: Vec<u8>) -> Peers {
    let identity = peers.server.credentials[0].identity().clone();
    let mut peers = peers.clone();
    Arc::make_mut(&mut peers.server).credentials =
        vec![Credential::new(Identity { chain: vec![leaf.into()], ..identity })];
    peers
}

#[test]
fn every_pair_of_types_works_with_retry_compression_and_resumption() {
    for server_type in CertificateType::ALL {
        for client_type in CertificateType::ALL {
            let profile = Profile {
                key_shares: to_optional_string("X25519"),
                compression: to_optional_string("zlib"),
                resume: Some(true),
                ..create_mutual_profile(server_type, client_type)
            };
            let mut peers = profile.build().unwrap();
            assert!(establish_connection(&peers).0.summary().resumed);
            peers.ticket = None;
            let (client, server) = establish_connection(&peers);
            for summary in [client.summary(), server.summary()] {
                assert_eq!(summary.certificate_type, Some(server_type));
                assert_eq!(summary.client_certificate_type, Some(client_type));
                assert_eq!(summary.trust_anchor_matched, server_type.is_mtc());
                assert_eq!((summary.hello_retry, summary.compression), (true, Some("zlib")));
            }
        }
    }
}

#[test]
fn client_verifies_each_cosignature_and_none_for_a_landmark() {
    for (profile, expected_count) in [
        (create_profile(MtcStandalone), 3),
        (Profile { cosignatures: Some(5), ..create_profile(MtcStandalone) }, 6),
        (create_profile(MtcLandmark), 1),
        (Profile { stale_landmarks: Some(true), ..create_profile(MtcLandmark) }, 3),
        (create_profile(RawPublicKey), 1),
    ] {
        let peers = profile.build().unwrap();
        let initial_count = get_verification_count();
        establish_connection(&peers);
        assert_eq!(get_verification_count() - initial_count, expected_count, "{profile:?}");
    }
}

#[test]
fn certificate_sizes_follow_the_drafts_format() {
    let build_peers = |certificate_type, cosignatures, proof_depth| {
        Profile { cosignatures, proof_depth, ..create_profile(certificate_type) }.build().unwrap()
    };
    // The SubjectPublicKeyInfo of ML-DSA-44 (RFC 9881).
    assert_eq!(build_peers(RawPublicKey, None, None).chain_bytes, 22 + 1312);
    let (standalone, landmark) =
        (build_peers(MtcStandalone, None, None), build_peers(MtcLandmark, None, None));
    assert_eq!((standalone.proof_depth, standalone.cosignatures), (Some(12), Some(2)));
    assert_eq!((landmark.proof_depth, landmark.cosignatures), (Some(23), Some(0)));
    let cosignature_len = 1 + 6 + 2 + 2420;
    assert_eq!(standalone.chain_bytes + 11 * 32, landmark.chain_bytes + 2 * cosignature_len);
    let largest = build_peers(MtcStandalone, Some(MAX_COSIGNATURES), Some(MAX_PROOF_DEPTH));
    assert_eq!(largest.chain_bytes, standalone.chain_bytes + 6 * cosignature_len + 33 * 32);
    for depth in [0, 1, MAX_PROOF_DEPTH] {
        assert_eq!(build_peers(MtcLandmark, None, Some(depth)).proof_depth, Some(depth));
    }
}

#[test]
fn negotiation_extensions_add_to_the_default_client_hello() {
    let get_hello_len = |certificate_type| {
        let peers = create_profile(certificate_type).build().unwrap();
        peers.connect(SystemTime::now()).unwrap().0.outgoing().len()
    };
    let x509_len = get_hello_len(X509);
    // An extension header, a list's length, an ID's length, and 32473.R.1 or 32473.R.1.2.1.2.
    assert_eq!(get_hello_len(MtcStandalone), x509_len + 4 + 2 + 1 + 6);
    assert_eq!(get_hello_len(MtcLandmark), x509_len + 4 + 2 + 1 + 9);
    assert_eq!(get_hello_len(RawPublicKey), x509_len + 4 + 1 + 1);
}

#[test]
fn client_with_stale_landmarks_gets_the_standalone_certificate() {
    let profile = Profile { stale_landmarks: Some(true), ..create_profile(MtcLandmark) };
    let mut peers = profile.build().unwrap();
    assert_eq!(peers.chain_bytes, create_profile(MtcStandalone).build().unwrap().chain_bytes);
    let (client, _) = establish_connection(&peers);
    let summary = client.summary();
    assert_eq!(
        (summary.certificate_type, summary.trust_anchor_matched),
        (Some(MtcStandalone), true)
    );
    let [landmark_id, ca_id] = &summary.available_trust_anchors[..] else { panic!("{summary:?}") };
    assert_eq!(landmark_id.to_string(), format!("{ca_id}.1.1.2"));
    assert_eq!(
        peers.client.verifier.requested_trust_anchors()[0].to_string(),
        format!("{ca_id}.2.1.1")
    );

    Arc::make_mut(&mut peers.server).credentials.truncate(1);
    assert_eq!(get_handshake_alert(&peers), Alert::HANDSHAKE_FAILURE);
    let landmark_leaf = peers.server.credentials[0].identity().chain[0].to_vec();
    let error = get_handshake_error(&replace_leaf(&peers, landmark_leaf), SystemTime::now());
    assert!(error.to_string().contains("is in no trusted landmark subtree"), "{error}");
}

#[test]
fn server_falls_back_to_the_standalone_certificate_without_a_match() {
    let scenario = Scenario::new(Role::Server, &create_profile(MtcLandmark));
    let other_id =
        |extensions: &mut Vec<_>| extensions.insert(0, (TRUST_ANCHORS, vec![0, 2, 1, 7]));
    let empty_list = |extensions: &mut Vec<_>| extensions.insert(0, (TRUST_ANCHORS, vec![0, 0]));
    let plain_hello = remove_extension(&scenario.messages[0], TRUST_ANCHORS);
    for (hello, lists_ids) in [
        (edit_extensions(&plain_hello, other_id), true),
        (edit_extensions(&plain_hello, empty_list), true),
        (plain_hello.clone(), false),
    ] {
        let mut peer = scenario.start();
        peer.send_message(&hello).unwrap();
        let summary = peer.subject.summary();
        assert_eq!(
            (summary.certificate_type, summary.trust_anchor_matched),
            (Some(MtcStandalone), false)
        );
        let [_, extensions, certificate, ..] = &peer.decoder.messages[..] else { panic!() };
        assert_eq!(find_extension(extensions, TRUST_ANCHORS).is_some(), lists_ids);
        assert!(certificate.ends_with(&[0, 0]) && !certificate.ends_with(&[0xca, 0x34, 0, 0]));
    }
}

#[test]
fn flipping_any_byte_of_a_certificate_fails() {
    for certificate_type in [MtcStandalone, MtcLandmark, RawPublicKey] {
        let profile = Profile {
            certificate_type: to_optional_string(certificate_type.name()),
            ca_signature: certificate_type.is_mtc().then(|| "ed25519".into()),
            proof_depth: certificate_type.is_mtc().then_some(3),
            ..create_classical_profile()
        };
        let peers = profile.build().unwrap();
        let leaf = peers.server.credentials[0].identity().chain[0].to_vec();
        establish_connection(&replace_leaf(&peers, leaf.clone()));
        for index in 0..leaf.len() {
            let mut modified_leaf = leaf.clone();
            modified_leaf[index] ^= 1;
            let (mut client, mut server) =
                replace_leaf(&peers, modified_leaf).connect(SystemTime::now()).unwrap();
            let result = run_handshake(&mut client, &mut server);
            assert!(result.is_err(), "byte {index} of {certificate_type:?}");
        }
    }
}

#[test]
fn wrong_trust_key_name_or_time_fails() {
    for certificate_type in [MtcStandalone, MtcLandmark, RawPublicKey] {
        let [peers, other_peers] =
            [(); 2].map(|()| create_profile(certificate_type).build().unwrap());
        let untrusting_peers = Peers { client: other_peers.client.clone(), ..peers.clone() };
        let alerts = [Alert::UNKNOWN_CA, Alert::BAD_CERTIFICATE];
        assert!(alerts.contains(&get_handshake_alert(&untrusting_peers)));

        let mut wrong_key_peers = peers.clone();
        let key = other_peers.server.credentials[0].identity().key.clone();
        let identity = Identity { key, ..peers.server.credentials[0].identity().clone() };
        Arc::make_mut(&mut wrong_key_peers.server).credentials = vec![Credential::new(identity)];
        assert_eq!(get_handshake_alert(&wrong_key_peers), Alert::DECRYPT_ERROR);

        if certificate_type.is_mtc() {
            let later = SystemTime::now() + Duration::from_hours(400 * 24);
            assert_eq!(
                get_handshake_error(&peers, later).alert(),
                Some(Alert::CERTIFICATE_EXPIRED)
            );
            let renamed_peers = Peers { server_name: "example.com".into(), ..peers };
            assert_eq!(get_handshake_alert(&renamed_peers), Alert::BAD_CERTIFICATE);
        }
    }
}

#[test]
fn one_verifier_trusts_several_mtc_cas_and_x509_roots() {
    let issued_credentials = [X509, MtcStandalone, MtcLandmark]
        .map(|kind| (kind, create_profile(kind).issue_credentials(Kernels::default()).unwrap()));
    let roots: Vec<CertificateDer> = issued_credentials
        .iter()
        .map(|(_, credentials)| match credentials {
            IssuedCredentials::X509(chain) => chain.root.clone(),
            IssuedCredentials::Mtc(mtc) => mtc.root.clone(),
            IssuedCredentials::RawPublicKey(_) => unreachable!(),
        })
        .collect();
    let mut peers = create_profile(X509).build().unwrap();
    for (index, (certificate_type, credentials)) in issued_credentials.iter().enumerate() {
        // Two CAs have the same random ID once in 16,256 runs, so the issuer is listed first.
        let mut roots = roots.clone();
        roots.swap(0, index);
        Arc::make_mut(&mut peers.client).verifier = Arc::new(MtcRoots::new(&roots).unwrap());
        Arc::make_mut(&mut peers.server).credentials =
            Credential::create_list(credentials.list_credentials());
        assert_eq!(
            establish_connection(&peers).0.summary().certificate_type,
            Some(*certificate_type)
        );
    }
}

#[test]
fn mismatched_certificate_types_fail_with_unsupported_certificate() {
    let build_peers = |types: [_; 2]| create_mutual_profile(types[0], types[1]).build().unwrap();
    let x509_peers = build_peers([X509, X509]);
    for raw_peers in [[RawPublicKey, X509], [X509, RawPublicKey]].map(build_peers) {
        for (client_peers, server_peers) in [(&raw_peers, &x509_peers), (&x509_peers, &raw_peers)] {
            let peers = Peers { client: client_peers.client.clone(), ..server_peers.clone() };
            assert_eq!(get_handshake_alert(&peers), Alert::UNSUPPORTED_CERTIFICATE);
        }
    }
}

#[test]
fn invalid_negotiation_extensions_get_their_alerts() {
    let long_id = encode_vector(2, &encode_vector(1, &[1; 33]));
    for (subject, certificate_type, kind, body, alert) in [
        (Role::Server, X509, TRUST_ANCHORS, Some(long_id), Alert::DECODE_ERROR),
        (Role::Server, X509, TRUST_ANCHORS, Some(vec![0, 1, 0]), Alert::DECODE_ERROR),
        (Role::Server, X509, SERVER_CERTIFICATE_TYPE, Some(vec![0]), Alert::DECODE_ERROR),
        (Role::Client, X509, TRUST_ANCHORS, Some(vec![0, 2, 1, 7]), Alert::UNSUPPORTED_EXTENSION),
        (Role::Client, MtcLandmark, TRUST_ANCHORS, Some(vec![0, 0]), Alert::DECODE_ERROR),
        (Role::Client, X509, SERVER_CERTIFICATE_TYPE, Some(vec![0]), Alert::UNSUPPORTED_EXTENSION),
        (Role::Client, X509, CLIENT_CERTIFICATE_TYPE, Some(vec![2]), Alert::UNSUPPORTED_EXTENSION),
        (
            Role::Client,
            RawPublicKey,
            SERVER_CERTIFICATE_TYPE,
            Some(vec![0]),
            Alert::ILLEGAL_PARAMETER,
        ),
        (Role::Client, RawPublicKey, SERVER_CERTIFICATE_TYPE, None, Alert::UNSUPPORTED_CERTIFICATE),
    ] {
        let scenario = Scenario::new(subject, &create_profile(certificate_type));
        let message_type =
            if subject == Role::Server { CLIENT_HELLO } else { ENCRYPTED_EXTENSIONS };
        let index = scenario.find_last_index(message_type);
        let message = edit_extensions(&remove_extension(&scenario.messages[index], kind), |list| {
            list.extend(body.clone().map(|body| (kind, body)));
        });
        let result = scenario.advance_to(index).send_message(&message);
        assert_eq!(get_alert(result), alert, "{certificate_type:?}, {kind}, {body:?}");
    }
}

#[test]
fn trust_anchors_in_a_certificate_must_be_requested_empty_and_in_the_first_entry() {
    let (empty, non_empty) = (&[0xca, 0x34, 0, 0][..], &[0xca, 0x34, 0, 1, 0][..]);
    for (certificate_type, entry_extensions, alert) in [
        (X509, vec![empty], Alert::UNSUPPORTED_EXTENSION),
        (MtcLandmark, vec![non_empty], Alert::DECODE_ERROR),
        (MtcLandmark, vec![&[], empty], Alert::ILLEGAL_PARAMETER),
    ] {
        let scenario = Scenario::new(Role::Client, &create_profile(certificate_type));
        let leaf = &scenario.peers.server.credentials[0].identity().chain[0];
        let entries = entry_extensions
            .iter()
            .flat_map(|extensions| [encode_vector(3, leaf), encode_vector(2, extensions)].concat());
        let body = [vec![0], encode_vector(3, &Vec::from_iter(entries))].concat();
        let mut peer = scenario.advance_to(scenario.find_last_index(CERTIFICATE));
        assert_eq!(get_alert(peer.send_message(&encode_message(CERTIFICATE, &body))), alert);
    }
}

#[test]
fn like_chain_keeps_the_leaf_and_drops_its_scts_and_issuers() {
    let directory = tempfile::tempdir().unwrap();
    let spec = ChainSpec::new(SignatureAlgorithm::from_name("ecdsa_p256").unwrap());
    ChainSpec { scts: 3, ..spec }.issue().unwrap().write(directory.path()).unwrap();
    for certificate_type in [MtcStandalone, MtcLandmark, RawPublicKey] {
        let like_chain = Some(directory.path().join("chain.pem"));
        let profile = Profile { like_chain, signature: None, ..create_profile(certificate_type) };
        let peers = profile.build().unwrap();
        assert_eq!(establish_connection(&peers).0.summary().signature.unwrap().name, "ecdsa_p256");
        // The template is pqlab's own leaf, so nothing but its SCTs could change the size.
        let default_leaf_profile = Profile {
            signature: to_optional_string("ecdsa_p256"),
            ..create_profile(certificate_type)
        };
        assert_eq!(peers.chain_bytes, default_leaf_profile.build().unwrap().chain_bytes);
        let leaf = &peers.server.credentials[0].identity().chain[0];
        assert_eq!(Mtc::parse(leaf).is_some(), certificate_type.is_mtc());
    }
}

#[test]
fn client_chain_takes_its_own_ca_signature_and_size() {
    let profile = Profile {
        client_ca_signature: to_optional_string("mldsa65"),
        ..create_mutual_profile(X509, X509)
    };
    let peers = profile.build().unwrap();
    assert_eq!(peers.signature_algorithms, ["ed25519", "mldsa44", "mldsa65"]);
    let padded_peers = Profile { client_chain_size: Some(20_000), ..profile }.build().unwrap();
    assert_eq!(
        (padded_peers.client_chain_bytes, padded_peers.chain_bytes),
        (Some(20_000), peers.chain_bytes)
    );
    let get_sent_len = |peers| establish_connection(peers).0.summary().handshake_bytes_sent;
    // The flight now needs a second record.
    let added_len = 20_000 - peers.client_chain_bytes.unwrap() + 22;
    assert_eq!(get_sent_len(&padded_peers), get_sent_len(&peers) + added_len);
}

#[test]
fn inapplicable_keys_are_refused_with_the_reason() {
    for (keys, expected_error) in [
        (r#""certificate_type": "mtc""#, "certificate_type: \"mtc\" is not one of x509, "),
        (r#""cosignatures": 2"#, "cosignatures: needs certificate_type mtc-standalone or"),
        (r#""certificate_type": "raw-public-key", "proof_depth": 2"#, "proof_depth: needs"),
        (
            r#""certificate_type": "mtc-standalone", "stale_landmarks": true"#,
            "stale_landmarks: needs",
        ),
        (r#""certificate_type": "mtc-standalone", "cosignatures": 0"#, "cosignatures: 0 is out of"),
        (r#""certificate_type": "mtc-landmark", "cosignatures": 9"#, "cosignatures: 9 is out of"),
        (r#""certificate_type": "mtc-landmark", "proof_depth": 46"#, "proof_depth: 46 is out of"),
        (
            r#""certificate_type": "mtc-landmark", "scts": 1"#,
            "scts: does not apply to mtc-landmark: the inclusion",
        ),
        (r#""certificate_type": "mtc-landmark", "ocsp": true"#, "ocsp: does not apply"),
        (
            r#""certificate_type": "mtc-landmark", "intermediates": 1"#,
            "intermediates: does not apply",
        ),
        (r#""certificate_type": "mtc-landmark", "chain_size": 9000"#, "chain_size: does not apply"),
        (
            r#""certificate_type": "raw-public-key", "ca_signature": "ed25519""#,
            "ca_signature: does not apply to raw-public-key: the key",
        ),
        (
            r#""certificate_type": "raw-public-key", "chain": "chain.pem""#,
            "certificate_type: cannot be combined with chain",
        ),
        (
            r#""certificate_type": "mtc-standalone", "ca_signature": "sphincssha2192fsimple""#,
            "cosignatures: 2 cosignatures of sphincssha2192fsimple need",
        ),
        (
            r#""client_certificate_type": "raw-public-key""#,
            "client_certificate_type: needs client_signature",
        ),
        (r#""client_ca_signature": "ed25519""#, "client_ca_signature: needs client_signature"),
        (r#""client_chain_size": 9000"#, "client_chain_size: needs client_signature"),
        (
            r#""client_signature": "ed25519", "client_chain_size": 9"#,
            "client_chain_size: 9 bytes is below",
        ),
        (
            r#""client_signature": "ed25519", "client_certificate_type": "raw-public-key", "client_intermediates": 1"#,
            "client_intermediates: does not apply",
        ),
    ] {
        let profile: Profile =
            serde_json::from_str(&format!(r#"{{"group": "X25519", {keys}}}"#)).unwrap();
        let error = profile.build().err().unwrap().to_string();
        assert!(error.starts_with(expected_error), "{error}");
    }
}
