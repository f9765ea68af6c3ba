//! Issuing chains, and verifying peers against them.

mod common;

use std::{
    assert_matches,
    collections::HashSet,
    time::{Duration, SystemTime},
};

use common::{MESSAGE, build_proof, get_algorithm, verify_identity};
use der::{Decode, Encode};
use pqlab_crypto::{
    ChainError, ChainSpec, IssuedChain, Kernels, MAX_CHAIN_LEN, MAX_INTERMEDIATES, MAX_SCTS,
    Purpose, Roots, SignatureAlgorithm, SigningKey, VerifyError, get_verification_count,
    verify_peer,
};
use x509_cert::Certificate;

const LOCALHOST: Purpose = Purpose::Server("localhost");
const DAY: Duration = Duration::from_hours(24);

fn build_spec(name: &str) -> ChainSpec {
    ChainSpec::new(get_algorithm(name))
}

fn issue_and_verify(spec: ChainSpec) -> IssuedChain {
    let issued_chain = spec.issue().unwrap();
    assert_eq!(
        verify_identity(
            &issued_chain.identity,
            &issued_chain.roots(),
            LOCALHOST,
            SystemTime::now()
        ),
        Ok(spec.signature)
    );
    issued_chain
}

fn get_chain_size(spec: ChainSpec) -> usize {
    issue_and_verify(spec).identity.chain_bytes()
}

#[test]
fn every_algorithm_issues_a_chain_of_its_stated_sizes() {
    // The slow SLH-DSA sets share their code with the others; the interoperability tests check
    // their rows against OpenSSL.
    for algorithm in SignatureAlgorithm::all().iter().filter(|row| !row.has_slow_signing) {
        let key = issue_and_verify(ChainSpec { intermediates: 0, ..ChainSpec::new(algorithm) })
            .identity
            .key;
        assert_eq!(key.public_key().len(), algorithm.public_key_len, "{algorithm:?}");
        let parsed_key = SigningKey::from_der(Kernels::AwsLc, key.pkcs8()).unwrap();
        assert_eq!(
            (parsed_key.algorithm(), parsed_key.public_key()),
            (algorithm, key.public_key())
        );
        assert!(!algorithm.verify(
            Kernels::AwsLc,
            key.public_key(),
            MESSAGE,
            &vec![1; algorithm.signature_len]
        ));
        assert!(!algorithm.verify(Kernels::AwsLc, &[], MESSAGE, &[]));
    }
}

#[test]
fn leaf_is_valid_for_clients_and_loopback_names_for_a_year() {
    let issued_chain = issue_and_verify(build_spec("ed25519"));
    let now = SystemTime::now();
    let verify_chain = |purpose, now| {
        verify_identity(&issued_chain.identity, &issued_chain.roots(), purpose, now).map(|_| ())
    };
    for purpose in [Purpose::Server("127.0.0.1"), Purpose::Server("::1"), Purpose::Client] {
        assert_eq!(verify_chain(purpose, now + 364 * DAY), Ok(()));
    }
    for name in ["example.com", "127.0.0.2", "not a name", ""] {
        assert_eq!(
            verify_chain(Purpose::Server(name), now),
            Err(VerifyError::WrongName(name.into()))
        );
    }
    assert!(matches!(verify_chain(LOCALHOST, now + 366 * DAY), Err(VerifyError::Expired(_))));
    assert!(matches!(verify_chain(LOCALHOST, now - 2 * DAY), Err(VerifyError::NotYetValid(_))));
}

#[test]
fn each_certificate_has_a_distinct_key() {
    for name in ["ed25519", "rsa2048"] {
        let issued_chain = issue_and_verify(ChainSpec { intermediates: 2, ..build_spec(name) });
        let keys = issued_chain.identity.chain.iter().chain([&issued_chain.root]).map(|der| {
            let certificate = Certificate::from_der(der).unwrap();
            certificate.tbs_certificate().subject_public_key_info().to_der().unwrap()
        });
        assert_eq!(keys.collect::<HashSet<_>>().len(), 4);
    }
}

#[test]
fn root_of_another_chain_is_rejected_despite_cached_rsa_keys() {
    let [issued_chain, other_chain] = [(); 2].map(|()| issue_and_verify(build_spec("rsa2048")));
    assert_eq!(issued_chain.identity.key.public_key(), other_chain.identity.key.public_key());
    assert_eq!(
        verify_identity(&issued_chain.identity, &other_chain.roots(), LOCALHOST, SystemTime::now()),
        Err(VerifyError::UnknownIssuer)
    );
}

/// On `ifma` the Ed25519 signatures are verified in a batch, after webpki has accepted the path.
#[test]
fn each_corrupted_signature_is_rejected_on_every_code_path() {
    let pairs = [["ed25519"; 2], ["ed25519", "mldsa44"], ["mldsa44", "ed25519"]];
    for ([leaf, ca], intermediates) in pairs.into_iter().flat_map(|pair| [(pair, 1), (pair, 4)]) {
        let issued_chain = issue_and_verify(ChainSpec {
            ca_signature: get_algorithm(ca),
            intermediates,
            ..build_spec(leaf)
        });
        let (roots, key) = (issued_chain.roots(), &issued_chain.identity.key);
        // The certificates and then the CertificateVerify: each ends in its signature.
        let mut signed_parts: Vec<Vec<u8>> =
            issued_chain.identity.chain.iter().map(|der| der.to_vec()).collect();
        signed_parts.push(key.sign(MESSAGE));
        for kernels in Kernels::list_available() {
            let verify_chain = |signed_parts: &[Vec<u8>]| {
                let (signature, chain) = signed_parts.split_last().unwrap();
                let chain: Vec<_> = chain.iter().map(|der| der[..].into()).collect();
                let proof = build_proof(key.algorithm().scheme, signature);
                verify_peer(kernels, &roots, &chain, LOCALHOST, SystemTime::now(), proof)
            };
            assert_eq!(verify_chain(&signed_parts), Ok(key.algorithm()));
            for (index, offset_from_end) in
                (0..signed_parts.len()).flat_map(|index| [(index, 20), (index, 50)])
            {
                let mut corrupted_bytes = signed_parts.clone();
                corrupted_bytes[index][signed_parts[index].len() - offset_from_end] ^= 1;
                let expected = if index > intermediates {
                    VerifyError::BadSignature
                } else {
                    VerifyError::BadCertificateSignature
                };
                assert_eq!(
                    verify_chain(&corrupted_bytes),
                    Err(expected),
                    "signature {index} on {kernels}"
                );
            }
        }
    }
}

#[test]
fn corrupted_intermediate_does_not_prevent_a_valid_path() {
    let issued_chain = issue_and_verify(build_spec("ed25519"));
    let mut chain = issued_chain.identity.chain.clone();
    let mut corrupted_bytes = chain[1].to_vec();
    corrupted_bytes[chain[1].len() - 20] ^= 1;
    chain.insert(1, corrupted_bytes.into());
    let signature = issued_chain.identity.key.sign(MESSAGE);
    let (roots, proof) = (issued_chain.roots(), build_proof(0x0807, &signature));
    for kernels in Kernels::list_available() {
        assert!(verify_peer(kernels, &roots, &chain, LOCALHOST, SystemTime::now(), proof).is_ok());
    }
}

#[test]
fn scheme_that_does_not_match_the_key_is_rejected() {
    let issued_chain = issue_and_verify(build_spec("rsa2048"));
    let signature = issued_chain.identity.key.sign(MESSAGE);
    let (roots, chain, now) =
        (issued_chain.roots(), &issued_chain.identity.chain, SystemTime::now());
    for kernels in Kernels::list_available() {
        for scheme in [0x0401, 0x0807, 0x0904, 0] {
            let result = verify_peer(
                kernels,
                &roots,
                chain,
                LOCALHOST,
                now,
                build_proof(scheme, &signature),
            );
            assert_eq!(result, Err(VerifyError::WrongScheme(scheme)));
        }
    }
}

#[test]
fn a_trusted_intermediate_needs_no_root() {
    let issued_chain = issue_and_verify(build_spec("ed25519"));
    let roots = Roots::new(&issued_chain.identity.chain[1..]).unwrap();
    assert!(verify_identity(&issued_chain.identity, &roots, LOCALHOST, SystemTime::now()).is_ok());
}

#[test]
fn padding_produces_every_size_from_the_natural_size() {
    // With one certificate, 300 sizes cross each point where a DER length grows.
    for (name, intermediates, size_count) in
        [("ed25519", 0, 300), ("ecdsa_p256", 1, 40), ("falcon512", 0, 3)]
    {
        let spec = ChainSpec { intermediates, ..build_spec(name) };
        let natural_size = get_chain_size(spec.clone());
        for requested_size in natural_size..natural_size + size_count {
            assert_eq!(
                get_chain_size(ChainSpec { chain_size: Some(requested_size), ..spec.clone() }),
                requested_size
            );
        }
        let error = ChainSpec { chain_size: Some(natural_size - 1), ..spec }.issue().unwrap_err();
        assert!(
            error.to_string().contains(&format!("natural size of {natural_size} bytes")),
            "{error}"
        );
    }
}

#[test]
fn padding_is_evenly_distributed_and_random() {
    let chain = issue_and_verify(ChainSpec { chain_size: Some(16_000), ..build_spec("ed25519") })
        .identity
        .chain;
    assert!(chain.iter().all(|der| der.len().abs_diff(8_000) < 100));
    let distinct_windows: HashSet<&[u8]> = chain.iter().flat_map(|der| der.windows(4)).collect();
    assert!(distinct_windows.len() > 15_600);
}

#[test]
fn largest_chain_verifies_and_exceeded_limits_are_rejected() {
    let largest_spec = ChainSpec {
        intermediates: MAX_INTERMEDIATES,
        chain_size: Some(MAX_CHAIN_LEN),
        ..build_spec("ed25519")
    };
    assert_eq!(get_chain_size(largest_spec.clone()), MAX_CHAIN_LEN);
    let get_error = |spec: ChainSpec| spec.issue().unwrap_err();
    for size in [MAX_CHAIN_LEN + 1, usize::MAX] {
        let error = get_error(ChainSpec { chain_size: Some(size), ..largest_spec.clone() });
        assert_matches!(error, ChainError::SizeTooLarge { max: MAX_CHAIN_LEN, .. });
    }
    assert_matches!(
        get_error(ChainSpec { intermediates: 7, ..largest_spec.clone() }),
        ChainError::TooManyIntermediates(7)
    );
    assert_matches!(
        get_error(ChainSpec { scts: usize::MAX, ..largest_spec }),
        ChainError::TooManyScts(usize::MAX)
    );
    // Three SCTs fit in the list, but not in a certificate with its own 17,088-byte signature.
    for scts in [3, 4] {
        let spec = ChainSpec { scts, intermediates: 0, ..build_spec("sphincssha2128fsimple") };
        assert_matches!(get_error(spec), ChainError::SctsTooLarge(_));
    }
}

#[test]
fn scts_and_ocsp_response_verify_for_each_kind_of_ca_until_the_leaf_expires() {
    for ca_name in ["ed25519", "ecdsa_p384", "rsa2048", "mldsa44", "falcon512", "mayo2"] {
        let spec = ChainSpec { scts: MAX_SCTS, ocsp: true, ..build_spec(ca_name) };
        let issued_chain = ChainSpec { chain_size: Some(30_000), ..spec }.issue().unwrap();
        let (roots, now) = (issued_chain.roots(), SystemTime::now() + 364 * DAY);
        let initial_count = get_verification_count();
        verify_identity(&issued_chain.identity, &roots, LOCALHOST, now).unwrap();
        // Two certificates, the OCSP response and CertificateVerify.
        assert_eq!(get_verification_count() - initial_count, MAX_SCTS + 4, "{ca_name}");
    }
}

#[test]
fn scts_and_ocsp_responses_that_the_root_does_not_record_are_ignored() {
    let mut issued_chain = issue_and_verify(ChainSpec { scts: 2, ..build_spec("ed25519") });
    issued_chain.identity.ocsp = Some(b"not a response".to_vec());
    let intermediate_as_root = Roots::new(&issued_chain.identity.chain[1..]).unwrap();
    for (roots, expected_count) in [(issued_chain.roots(), 5), (intermediate_as_root, 2)] {
        let initial_count = get_verification_count();
        verify_identity(&issued_chain.identity, &roots, LOCALHOST, SystemTime::now()).unwrap();
        assert_eq!(get_verification_count() - initial_count, expected_count);
    }
}

#[test]
fn scts_and_ocsp_response_have_full_size_signatures() {
    // An SCT has 49 bytes beside its signature. Logs sign with P-256 beside a classical CA.
    for (ca, sct_len, ocsp_len) in [("rsa2048", 49 + 71, 256), ("mldsa44", 49 + 2420, 2420)] {
        let spec =
            ChainSpec { ca_signature: get_algorithm(ca), ocsp: true, ..build_spec("ed25519") };
        let [three_scts_size, four_scts_size] =
            [3, 4].map(|scts| get_chain_size(ChainSpec { scts, ..spec.clone() }));
        assert_eq!(four_scts_size - three_scts_size, sct_len);
        let response = issue_and_verify(spec).identity.ocsp.unwrap();
        assert!((190..220).contains(&(response.len() - ocsp_len)), "{}", response.len());
    }
}
