//! A profile that cannot be built names the invalid key.

use std::fs;
use std::time::SystemTime;

use pqlab_tls::crypto::{ChainSpec, Kernels, SignatureAlgorithm};
use pqlab_tls::{Profile, ProfileError};
use serde_json::{Value, json};

use crate::support::*;

fn parse_profile(mut keys: Value) -> Profile {
    keys.as_object_mut().unwrap().entry("group").or_insert("X25519".into());
    serde_json::from_value(keys).unwrap()
}

#[track_caller]
fn get_build_error(keys: Value) -> ProfileError {
    parse_profile(keys.clone()).build().err().unwrap_or_else(|| panic!("{keys} was built"))
}

#[test]
fn error_names_the_invalid_key() {
    let unavailable_kernels =
        Kernels::ALL.into_iter().find(|kernels| !kernels.is_available()).unwrap();
    let oversized_shares = "frodo1344aes:frodo1344shake:frodo976aes:frodo976shake";
    for (key, keys) in [
        ("group", json!({"group": "X448"})),
        ("group", json!({"group": "X25519:secp256r1"})),
        ("signature", json!({"signature": "dsa"})),
        ("ca_signature", json!({"ca_signature": ""})),
        ("client_signature", json!({"client_signature": "dsa"})),
        ("cipher", json!({"cipher": "RC4"})),
        ("compression", json!({"compression": "gzip"})),
        ("key_shares", json!({"key_shares": ""})),
        ("key_shares", json!({"key_shares": "X25519:x25519"})),
        ("key_shares", json!({"key_shares": oversized_shares})),
        ("kernels", json!({"kernels": "fast"})),
        ("kernels", json!({"kernels": unavailable_kernels.name()})),
        ("kernels", json!({"kernels": "liboqs"})),
        (
            "kernels",
            json!({"kernels": "portable", "group": "secp256r1", "signature": "ecdsa_p256"}),
        ),
        ("record_size", json!({"record_size": 63})),
        ("record_size", json!({"record_size": 16385})),
        ("hello_size", json!({"hello_size": 0})),
        ("hello_size", json!({"hello_size": 1000, "group": "X25519MLKEM768"})),
        ("hello_size", json!({"hello_size": 16390})),
        ("hello_size", json!({"hello_size": 70000})),
        ("hello_size", json!({"hello_size": u64::MAX})),
        ("hello_size", json!({"hello_size": 65000, "key_shares": "X25519", "group": "MLKEM1024"})),
        ("chain_size", json!({"chain_size": 100})),
        ("chain_size", json!({"chain_size": 10_000_000})),
        ("intermediates", json!({"intermediates": 7})),
        ("scts", json!({"scts": 1000})),
        ("client_intermediates", json!({"client_intermediates": 1})),
        ("client_intermediates", json!({"client_intermediates": 7, "client_signature": "ed25519"})),
        ("like_chain", json!({"like_chain": "absent.pem"})),
    ] {
        let error = get_build_error(keys.clone());
        assert_eq!(error.key, key, "{keys}: {error}");
    }
}

#[test]
fn unknown_keys_are_rejected_and_null_is_the_default() {
    let error =
        serde_json::from_value::<Profile>(json!({"group": "X25519", "sise": 1})).unwrap_err();
    assert!(error.to_string().starts_with("unknown field `sise`"), "{error}");
    assert_eq!(parse_profile(json!({"resume": null, "chain": null})), parse_profile(json!({})));
}

#[test]
fn hello_size_error_states_the_minimum_valid_size() {
    for resume in [false, true] {
        let message = get_build_error(json!({"hello_size": 1, "resume": resume})).message;
        let min_size: usize = message.rsplit(' ').nth(1).unwrap().parse().unwrap();
        assert_eq!(
            get_build_error(json!({"hello_size": min_size - 1, "resume": resume})).key,
            "hello_size"
        );
        let peers =
            parse_profile(json!({"hello_size": min_size, "resume": resume})).build().unwrap();
        assert_eq!(peers.connect(SystemTime::now()).unwrap().0.outgoing().len(), min_size);
    }
}

#[test]
fn user_files_are_used_unchanged() {
    let (directory, other_directory) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let spec = ChainSpec {
        intermediates: 2,
        ..ChainSpec::new(SignatureAlgorithm::from_name("mldsa44").unwrap())
    };
    let issued_chain = spec.issue().unwrap();
    issued_chain.write(directory.path()).unwrap();
    ChainSpec::new(SignatureAlgorithm::from_name("ed25519").unwrap())
        .issue()
        .unwrap()
        .write(other_directory.path())
        .unwrap();
    let [chain, key, ca] =
        ["chain.pem", "key.pem", "ca.pem"].map(|name| directory.path().join(name));
    let file_keys = json!({"chain": chain, "key": key, "ca": ca});

    let peers = parse_profile(file_keys.clone()).build().unwrap();
    assert_eq!(peers.server.credentials[0].identity().chain, issued_chain.identity.chain);
    assert_eq!(establish_connection(&peers).0.summary().signature, Some(spec.signature));
    for (key, value) in [
        ("chain", Value::Null),
        ("key", Value::Null),
        ("ca", Value::Null),
        ("chain", json!(other_directory.path().join("absent.pem"))),
        ("key", json!(other_directory.path().join("key.pem"))),
        ("ca", json!(other_directory.path().join("ca.pem"))),
        ("signature", json!("ed25519")),
        ("ca_signature", json!("ed25519")),
        ("intermediates", json!(0)),
        ("chain_size", json!(20000)),
        ("scts", json!(2)),
        ("ocsp", json!(true)),
        ("like_chain", json!(chain)),
    ] {
        let mut keys = file_keys.clone();
        keys[key] = value;
        assert_eq!(get_build_error(keys).key, key);
    }

    let cloned_peers = parse_profile(json!({"like_chain": chain})).build().unwrap();
    assert_eq!(cloned_peers.chain_bytes, peers.chain_bytes);
    let modified_peers =
        parse_profile(json!({"like_chain": chain, "signature": "ed25519"})).build().unwrap();
    assert_eq!(modified_peers.server.credentials[0].identity().chain.len(), 3);
    assert_eq!(
        establish_connection(&modified_peers).0.summary().signature.unwrap().name,
        "ed25519"
    );
}

#[test]
fn like_chain_with_only_a_leaf_needs_intermediates() {
    let directory = tempfile::tempdir().unwrap();
    let spec = ChainSpec::new(SignatureAlgorithm::from_name("ed25519").unwrap());
    spec.issue().unwrap().write(directory.path()).unwrap();
    let path = directory.path().join("chain.pem");
    let chain = fs::read_to_string(&path).unwrap();
    fs::write(&path, chain.split_inclusive("END CERTIFICATE-----\n").next().unwrap()).unwrap();

    let error = get_build_error(json!({"like_chain": path}));
    assert_eq!(error.key, "like_chain");
    assert!(error.message.contains("lacks its issuer \"CN=pqlab CA 1 "), "{error}");
    assert!(error.message.contains("set intermediates"), "{error}");
    for intermediate_count in [0, 2] {
        let profile =
            parse_profile(json!({"like_chain": path, "intermediates": intermediate_count}));
        assert_eq!(profile.build().unwrap().chain_certificates, 1 + intermediate_count);
    }
}

#[test]
fn peers_report_both_chains_as_sent() {
    let peers = parse_profile(json!({"intermediates": 3})).build().unwrap();
    assert_eq!(peers.chain_certificates, 4);
    assert_eq!((peers.client_chain_certificates, peers.client_chain_bytes), (None, None));

    let keys = json!({"client_signature": "mldsa44", "client_intermediates": 0});
    let peers = parse_profile(keys).build().unwrap();
    assert_eq!(peers.client_chain_certificates, Some(1));
    let (client, _) = establish_connection(&peers);
    let mut messages = client.summary().messages.iter();
    let certificate = messages.find(|message| message.sent && message.name == "Certificate");
    // The message header (4), request context (1), list length (3) and entry framing (5).
    assert_eq!(peers.client_chain_bytes, Some(certificate.unwrap().length - 13));
}

#[test]
fn peers_list_the_algorithms_of_both_chains() {
    let directory = tempfile::tempdir().unwrap();
    let [leaf, ca] =
        ["ed25519", "falcon512"].map(|name| SignatureAlgorithm::from_name(name).unwrap());
    let spec = ChainSpec { ca_signature: ca, intermediates: 0, ..ChainSpec::new(leaf) };
    spec.issue().unwrap().write(directory.path()).unwrap();
    let like_chain = directory.path().join("chain.pem");
    let keys = json!({"like_chain": like_chain, "intermediates": 0, "client_signature": "mldsa44"});
    let peers = parse_profile(keys).build().unwrap();
    assert_eq!(peers.signature_algorithms, ["ed25519", "falcon512", "mldsa44"]);
}
