//! Invalid certificates and responses that need the issuer's private key to build.

use std::assert_matches;

use der::{
    asn1::{GeneralizedTime, Null},
    oid::db::rfc5280::ID_CE_KEY_USAGE,
};
use x509_cert::ext::pkix::{KeyUsage, KeyUsages};

use super::*;
use crate::{
    ChainSpec, Identity, IssuedChain, OcspError, SctError, get_verification_count,
    x509::{
        encoding::{SignedData, build_extension, encode_der},
        issue::UnsignedChain,
        ocsp::{CertStatus, RevokedInfo, sign_response},
        sct::SCT_LIST_OID,
        tbs_certificate::{Subject, UnsignedCertificate, ValidityPeriod},
    },
};

const HOUR: Duration = Duration::from_hours(1);
const PURPOSES: [Purpose; 2] = [Purpose::Server("localhost"), Purpose::Client];

fn build_chain(sct_count: usize) -> UnsignedChain {
    let spec = ChainSpec::new(SignatureAlgorithm::from_name("ed25519").unwrap());
    ChainSpec { scts: sct_count, ..spec }.build_unsigned_chain().unwrap()
}

/// Returns the chain, with an OCSP response, and the leaf's issuer.
fn sign_chain(chain: UnsignedChain) -> (IssuedChain, Subject) {
    let issuer = chain.certificates[0].issuer.clone();
    (chain.sign(None, true, Kernels::default()).unwrap(), issuer)
}

/// Returns the result, on which every code path must agree.
fn verify_chain(issued_chain: &IssuedChain, purpose: Purpose) -> Result<(), VerifyError> {
    let (roots, identity, now) = (issued_chain.roots(), &issued_chain.identity, SystemTime::now());
    let signature = &identity.key.sign(b"");
    let proof =
        PossessionProof { scheme: identity.key.algorithm().scheme, message: b"", signature };
    let response = identity.ocsp.as_deref();
    let mut results: Vec<_> = Kernels::list_available()
        .map(|kernels| {
            verify_peer_with_ocsp(kernels, &roots, &identity.chain, response, purpose, now, proof)
        })
        .collect();
    results.dedup();
    assert_eq!(results.len(), 1, "{results:?}");
    results.remove(0).map(drop)
}

fn set_key_usage(certificate: &mut UnsignedCertificate, usage: Option<KeyUsages>) {
    certificate.extensions.retain(|extension| extension.extn_id != ID_CE_KEY_USAGE);
    let extension = usage.map(|usage| build_extension(true, &KeyUsage(usage.into())));
    certificate.extensions.extend(extension);
}

#[test]
fn key_usage_is_checked_at_each_depth_for_servers_and_clients() {
    use KeyUsages::*;
    for (depth, usage, expected) in [
        (0, Some(KeyEncipherment), Err(VerifyError::MissingDigitalSignature)),
        (0, Some(DecipherOnly), Err(VerifyError::MissingDigitalSignature)),
        (1, Some(CRLSign), Err(VerifyError::MissingKeyCertSign)),
        (2, Some(DigitalSignature), Err(VerifyError::MissingKeyCertSign)),
        (1, Some(KeyCertSign), Ok(())),
        (2, Some(KeyCertSign), Ok(())),
        (0, None, Ok(())),
        (1, None, Ok(())),
        (2, None, Ok(())),
    ] {
        let mut chain = build_chain(0);
        set_key_usage(chain.certificates.get_mut(depth).unwrap_or(&mut chain.root), usage);
        let (issued_chain, _) = sign_chain(chain);
        for purpose in PURPOSES {
            assert_eq!(
                verify_chain(&issued_chain, purpose),
                expected,
                "{usage:?} at depth {depth}"
            );
        }
    }
}

#[test]
fn intermediate_without_key_cert_sign_does_not_hide_a_valid_path() {
    let chain = build_chain(0);
    let mut restricted_intermediate = chain.certificates[1].clone();
    set_key_usage(&mut restricted_intermediate, Some(KeyUsages::CRLSign));
    let (mut issued_chain, _) = sign_chain(chain);
    issued_chain.identity.chain.insert(1, restricted_intermediate.sign());
    assert_eq!(verify_chain(&issued_chain, Purpose::Client), Ok(()));
}

fn trust_self_signed(mut certificate: UnsignedCertificate) -> IssuedChain {
    certificate.issuer = certificate.subject.clone();
    let (root, key) = (certificate.sign(), certificate.subject.key);
    IssuedChain { identity: Identity { chain: vec![root.clone()], key, ocsp: None }, root }
}

#[test]
fn trusted_self_signed_leaf_needs_digital_signature_but_not_key_cert_sign() {
    let UnsignedChain { mut certificates, mut root } = build_chain(0);
    assert_eq!(verify_chain(&trust_self_signed(certificates.remove(0)), Purpose::Client), Ok(()));
    set_key_usage(&mut root, Some(KeyUsages::KeyCertSign));
    let result = verify_chain(&trust_self_signed(root), Purpose::Client);
    assert_eq!(result, Err(VerifyError::MissingDigitalSignature));
}

#[test]
fn trusted_self_signed_ca_leaf_is_limited_to_its_extended_key_usages() {
    for (usage, expected) in
        [(ID_KP_CLIENT_AUTH, Ok(())), (ID_KP_SERVER_AUTH, Err(VerifyError::WrongPurpose))]
    {
        let mut root = build_chain(0).root;
        root.extensions.push(build_extension(false, &ExtendedKeyUsage(vec![usage])));
        assert_eq!(verify_chain(&trust_self_signed(root), Purpose::Client), expected);
    }
}

/// Flips a bit in the leaf's TBSCertificate, and signs the result with the issuer's key.
fn corrupt_leaf(issued_chain: &IssuedChain, issuer: &Subject, offset: usize) -> IssuedChain {
    let mut corrupted_chain = issued_chain.clone();
    let mut leaf = issued_chain.identity.chain[0].to_vec();
    leaf[offset] ^= 1 << (offset % 8);
    let content = encode_der(&SignedData::from_der(&leaf).unwrap().content);
    corrupted_chain.identity.chain[0] = issuer.sign(&content, 64).into();
    corrupted_chain
}

#[test]
fn each_corrupted_byte_of_the_sct_list_fails() {
    let (issued_chain, issuer) = sign_chain(build_chain(2));
    assert_eq!(verify_chain(&issued_chain, Purpose::Client), Ok(()));
    let leaf = &issued_chain.identity.chain[0];
    let sct_list = CertificateRef::parse(leaf).unwrap().find_extension(SCT_LIST_OID).unwrap();
    let start_offset = leaf.element_offset(&sct_list[0]).unwrap();
    let end = start_offset + sct_list.len();
    let verify_corrupted =
        |offset| verify_chain(&corrupt_leaf(&issued_chain, &issuer, offset), Purpose::Client);
    // webpki already rejects a corrupted OCTET STRING header, which has three bytes.
    for offset in start_offset + 3..end {
        assert_matches!(verify_corrupted(offset), Err(VerifyError::Sct(_)), "offset {offset}");
    }
    // An entry has 120 bytes: length (2), version (1), log ID (32), timestamp (8) and so on.
    for (offset, expected) in [
        (end - 1, SctError::BadSignature(2)),
        (end - 121, SctError::BadSignature(1)),
        (end - 120 + 3, SctError::UnknownLog(2)),
        (end - 120 + 35, SctError::FutureTimestamp(2)),
    ] {
        assert_eq!(verify_corrupted(offset), Err(expected.into()));
    }
}

#[test]
fn sct_does_not_verify_for_a_modified_leaf() {
    let (issued_chain, issuer) = sign_chain(build_chain(1));
    let leaf = &issued_chain.identity.chain[0];
    let serial_number = CertificateRef::parse(leaf).unwrap().serial_number.value();
    let corrupted_chain =
        corrupt_leaf(&issued_chain, &issuer, leaf.element_offset(&serial_number[5]).unwrap());
    assert_eq!(
        verify_chain(&corrupted_chain, Purpose::Client),
        Err(SctError::BadSignature(1).into())
    );
}

#[test]
fn each_corrupted_byte_of_the_ocsp_response_fails() {
    let (issued_chain, _) = sign_chain(build_chain(0));
    for offset in 0..issued_chain.identity.ocsp.as_ref().unwrap().len() {
        let mut corrupted_chain = issued_chain.clone();
        corrupted_chain.identity.ocsp.as_mut().unwrap()[offset] ^= 1 << (offset % 8);
        let result = verify_chain(&corrupted_chain, PURPOSES[0]);
        assert_matches!(result, Err(VerifyError::Ocsp(_)), "offset {offset}");
    }
}

#[test]
fn ocsp_response_needs_the_right_responder_certificate_status_and_dates() {
    let (issued_chain, issuer) = sign_chain(build_chain(0));
    let (_, other_issuer) = sign_chain(build_chain(0));
    let [leaf, intermediate] = issued_chain.identity.chain.as_array().unwrap();
    let now = SystemTime::now();
    let current_validity = ValidityPeriod { start: now - HOUR, end: now + HOUR };
    let verify_response = |certificate: &[u8], responder, status, validity| {
        let mut stapled_chain = issued_chain.clone();
        stapled_chain.identity.ocsp = Some(sign_response(certificate, responder, status, validity));
        verify_chain(&stapled_chain, PURPOSES[0])
    };
    const GOOD_STATUS: CertStatus = CertStatus::Good(Null);
    let revocation_time = GeneralizedTime::from_system_time(now).unwrap();
    let revoked_status = CertStatus::Revoked(RevokedInfo { revocation_time });

    assert_eq!(verify_response(leaf, &issuer, GOOD_STATUS, current_validity), Ok(()));
    for (certificate, responder, status, expected) in [
        (leaf, &other_issuer, GOOD_STATUS, OcspError::WrongResponder),
        (intermediate, &issuer, GOOD_STATUS, OcspError::WrongCertificate),
        (leaf, &issuer, revoked_status, OcspError::Revoked),
        (leaf, &issuer, CertStatus::Unknown(Null), OcspError::UnknownStatus),
    ] {
        assert_eq!(
            verify_response(certificate, responder, status, current_validity),
            Err(expected.into())
        );
    }
    let past_validity = ValidityPeriod { start: now - 2 * HOUR, end: now - HOUR };
    let future_validity = ValidityPeriod { start: now + HOUR, end: now + 2 * HOUR };
    assert_matches!(
        verify_response(leaf, &issuer, GOOD_STATUS, past_validity),
        Err(VerifyError::Ocsp(OcspError::Expired(_)))
    );
    assert_matches!(
        verify_response(leaf, &issuer, GOOD_STATUS, future_validity),
        Err(VerifyError::Ocsp(OcspError::NotYetValid(_)))
    );
}

/// Uses the IFMA kernels' portable model, so that it runs on any CPU.
#[test]
fn batch_verifies_each_signature_once_and_includes_the_ocsp_response() {
    let (issued_chain, _) = sign_chain(build_chain(2));
    let (Identity { chain, key, ocsp }, kernels) = (&issued_chain.identity, Kernels::default());
    let proof =
        PossessionProof { scheme: key.algorithm().scheme, message: b"", signature: &key.sign(b"") };
    let mut response = ocsp.clone().unwrap();
    for expected in [true, false] {
        let verification = PeerVerification {
            kernels,
            roots: &issued_chain.roots(),
            leaf: &EndEntityCert::try_from(&chain[0]).unwrap(),
            leaf_fields: CertificateRef::parse(&chain[0]).unwrap(),
            intermediates: &chain[1..],
            ocsp_response: Some(&response),
            purpose: Purpose::Client,
            now: SystemTime::now(),
            proof,
        };
        let batch = BatchVerifier::with_backend(pqlab_ifma::Backend::model());
        let proof_verifier = verifier::find_by_scheme(kernels, proof.scheme).unwrap();
        let initial_count = get_verification_count();
        assert_eq!(verification.verify_in_batch(&batch, proof_verifier), expected);
        assert_eq!(get_verification_count() - initial_count, 6);
        *response.iter_mut().nth_back(40).unwrap() ^= 1;
    }
}
