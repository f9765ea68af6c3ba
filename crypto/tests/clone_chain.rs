//! Cloning chains that OpenSSL issued.

mod common;

use std::{assert_matches, time::SystemTime};

use common::{get_algorithm, read_fixture, verify_identity};
use der::Decode;
use pqlab_crypto::{
    CertificateDer, ChainError, ChainSpec, CloneSpec, IssuedChain, Purpose, TemplateError,
    get_verification_count,
};
use x509_cert::Certificate;

/// Returns the clone, and the number of signatures that a client verifies for it.
fn issue_and_verify(spec: CloneSpec) -> (IssuedChain, usize) {
    let issued_chain = spec.issue().unwrap();
    let (roots, host_name) = (issued_chain.roots(), issued_chain.identity.host_name().unwrap());
    let initial_count = get_verification_count();
    verify_identity(&issued_chain.identity, &roots, Purpose::Server(&host_name), SystemTime::now())
        .unwrap();
    (issued_chain, get_verification_count() - initial_count)
}

fn get_lens(chain: &[CertificateDer]) -> Vec<usize> {
    chain.iter().map(|der| der.len()).collect()
}

fn get_clone_lens(spec: CloneSpec) -> Vec<usize> {
    get_lens(&issue_and_verify(spec).0.identity.chain)
}

fn get_issuer_name(der: &CertificateDer) -> String {
    Certificate::from_der(der).unwrap().tbs_certificate().issuer().to_string()
}

fn get_template_error(spec: CloneSpec) -> TemplateError {
    match spec.issue().unwrap_err() {
        ChainError::Template(error) => error,
        error => panic!("expected a TemplateError, got {error:?}"),
    }
}

#[test]
fn clone_keeps_the_name_algorithms_and_sizes() {
    for (file_name, host_name, algorithm) in [
        ("mixed.pem", "www.example.com", "rsa3072"),
        ("self_signed.pem", "192.0.2.1", "ecdsa_p256"),
    ] {
        let template = read_fixture(file_name);
        let identity = issue_and_verify(CloneSpec::new(&template)).0.identity;
        assert_eq!(identity.host_name().unwrap(), host_name);
        assert_eq!(identity.key.algorithm().name, algorithm);
        assert_eq!(get_lens(&identity.chain), get_lens(&template));
    }
}

#[test]
fn clone_of_a_post_quantum_chain_keeps_its_sizes_and_scts() {
    let spec = ChainSpec { scts: 2, ..ChainSpec::new(get_algorithm("mldsa44")) };
    let template = spec.issue().unwrap().identity.chain;
    let (issued_chain, verification_count) = issue_and_verify(CloneSpec::new(&template));
    assert_eq!(
        (get_lens(&issued_chain.identity.chain), verification_count),
        (get_lens(&template), 5)
    );
}

#[test]
fn every_signature_of_a_clone_is_verified() {
    // Three certificates and two SCTs, to which CertificateVerify adds one signature.
    let template = read_fixture("mixed.pem");
    let spec = CloneSpec::new(&template);
    for (spec, expected_count) in [
        (spec.clone(), 6),
        (CloneSpec { signature: Some(get_algorithm("ed25519")), ..spec.clone() }, 6),
        (CloneSpec { signature: Some(get_algorithm("mldsa44")), ..spec.clone() }, 6),
        (CloneSpec { ocsp: true, ..spec.clone() }, 7),
        (CloneSpec { scts: Some(0), ..spec.clone() }, 4),
        (CloneSpec { scts: Some(3), chain_size: Some(9000), ..spec.clone() }, 7),
        (CloneSpec { intermediates: Some(0), ..spec }, 4),
    ] {
        assert_eq!(issue_and_verify(spec).1, expected_count);
    }
}

#[test]
fn chain_that_includes_its_root_keeps_its_sizes_and_skips_only_the_self_signature() {
    let template = [read_fixture("mixed.pem"), read_fixture("root.pem")].concat();
    let (issued_chain, verification_count) =
        issue_and_verify(CloneSpec { ocsp: true, ..CloneSpec::new(&template) });
    assert_eq!(
        (get_lens(&issued_chain.identity.chain), verification_count),
        (get_lens(&template), 7)
    );

    let template = read_fixture("self_signed.pem");
    let spec = CloneSpec { scts: Some(2), ocsp: true, ..CloneSpec::new(&template) };
    assert_eq!(issue_and_verify(spec).1, 4);
}

#[test]
fn another_algorithm_changes_keys_signatures_and_scts() {
    let template = read_fixture("mixed.pem");
    let build_spec =
        |name| CloneSpec { signature: Some(get_algorithm(name)), ..CloneSpec::new(&template) };
    let [mldsa44_lens, mldsa65_lens] =
        ["mldsa44", "mldsa65"].map(|name| get_clone_lens(build_spec(name)));
    let (key_growth_bytes, signature_growth_bytes) = (1952 - 1312, 3309 - 2420);
    // The leaf has two SCTs.
    assert_eq!(mldsa65_lens[0] - mldsa44_lens[0], key_growth_bytes + 3 * signature_growth_bytes);
    assert_eq!(mldsa65_lens[1] - mldsa44_lens[1], key_growth_bytes + signature_growth_bytes);

    let leaf_only_spec = CloneSpec { intermediates: Some(0), ..build_spec("mldsa44") };
    assert_eq!(get_clone_lens(leaf_only_spec), mldsa44_lens[..1]);
    let padded_spec = CloneSpec { chain_size: Some(40_000), ..build_spec("mldsa44") };
    assert_eq!(get_clone_lens(padded_spec).iter().sum::<usize>(), 40_000);
}

#[test]
fn leaf_only_chain_is_rejected_with_the_name_of_its_issuer() {
    let template = &read_fixture("mixed.pem")[..1];
    let issuer = get_issuer_name(&template[0]);
    assert_eq!(get_template_error(CloneSpec::new(template)), TemplateError::LeafOnly { issuer });
}

#[test]
fn intermediates_that_the_template_lacks_are_generated() {
    let chain = read_fixture("mixed.pem");
    for (template_len, intermediate_count) in [(1, 0), (1, 1), (1, 3), (2, 2)] {
        let template = &chain[..template_len];
        let spec =
            CloneSpec { intermediates: Some(intermediate_count), ..CloneSpec::new(template) };
        let (issued_chain, verification_count) = issue_and_verify(spec);
        let clone = &issued_chain.identity.chain;
        assert_eq!(clone.len(), 1 + intermediate_count);
        assert_eq!(get_lens(&clone[..template_len]), get_lens(template));
        assert_eq!(get_issuer_name(&clone[0]), get_issuer_name(&template[0]));
        assert_eq!(verification_count, clone.len() + 3);
    }
}

#[test]
fn no_intermediate_is_generated_above_a_root() {
    let template = read_fixture("self_signed.pem");
    assert_matches!(
        CloneSpec { intermediates: Some(1), ..CloneSpec::new(&template) }.issue(),
        Err(ChainError::IntermediatesAboveRoot { requested: 1, available: 0 })
    );
}

#[test]
fn chain_with_a_gap_is_rejected_with_the_name_of_the_missing_issuer() {
    let mut template = read_fixture("mixed.pem");
    template.remove(1);
    let issuer = get_issuer_name(&template[0]);
    let expected = TemplateError::MissingIssuer { number: 1, issuer, unused_number: 2 };
    for intermediates in [None, Some(1), Some(2)] {
        let spec = CloneSpec { intermediates, ..CloneSpec::new(&template) };
        assert_eq!(get_template_error(spec), expected);
    }
}

#[test]
fn chain_in_any_order_gives_the_same_clone() {
    let chain = [read_fixture("mixed.pem"), read_fixture("root.pem")].concat();
    let orders: [&[usize]; 5] = [&[0, 2, 1], &[2, 1, 0], &[1, 0, 2], &[0, 3, 1, 2], &[3, 2, 1, 0]];
    for order in orders {
        let template: Vec<_> = order.iter().map(|index| chain[*index].clone()).collect();
        assert_eq!(get_clone_lens(CloneSpec::new(&template)), get_lens(&chain[..order.len()]));
        let spec = CloneSpec { intermediates: Some(1), ..CloneSpec::new(&template) };
        assert_eq!(get_clone_lens(spec), get_lens(&chain[..2]));
    }
}

#[test]
fn certificate_that_is_not_on_the_path_is_rejected_with_its_number() {
    let (chain, root) = (read_fixture("mixed.pem"), read_fixture("root.pem"));
    for (template, number) in [
        ([&chain[..2], &chain[1..]].concat(), 3),
        ([&chain[..1], &chain[..]].concat(), 2),
        ([&chain[..], &root[..], &read_fixture("self_signed.pem")[..]].concat(), 5),
    ] {
        assert_eq!(get_template_error(CloneSpec::new(&template)), TemplateError::NotOnPath(number));
    }
    assert_eq!(get_template_error(CloneSpec::new(&[])), TemplateError::NoLeaf);
}

#[test]
fn clone_of_a_p521_chain_keeps_its_sizes() {
    let spec = ChainSpec { scts: 1, ..ChainSpec::new(get_algorithm("ecdsa_p521")) };
    let template = spec.issue().unwrap().identity.chain;
    assert_eq!(get_clone_lens(CloneSpec::new(&template)), get_lens(&template));
}
