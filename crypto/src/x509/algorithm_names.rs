//! The names of algorithms that pqlab lacks, for error messages.

use der::{
    Decode,
    asn1::{ObjectIdentifier, UintRef},
    oid::db::{DB, rfc5912},
    referenced::OwnedToRef,
};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef};
use x509_cert::Certificate;

use super::encoding::encode_der;
use crate::{Kernels, SignatureAlgorithm, signature::verifier::get_verifiers};

/// Returns a name such as `Ed448`, `ECDSA on brainpoolP256r1` or `RSA of 1024 bits`.
pub(crate) fn describe_public_key(certificate: &Certificate) -> String {
    let key_info = certificate.tbs_certificate().subject_public_key_info();
    let integers = Vec::<UintRef>::from_der(key_info.subject_public_key.raw_bytes());
    match (key_info.algorithm.oid, integers.as_deref()) {
        (rfc5912::RSA_ENCRYPTION, Ok([modulus, _exponent])) => {
            format!("RSA of {} bits", 8 * modulus.as_bytes().len())
        }
        _ => describe_key_algorithm(key_info.algorithm.owned_to_ref()),
    }
}

pub(super) fn describe_signature(certificate: &Certificate) -> String {
    let name = describe_oid(certificate.signature_algorithm().oid);
    format!("{name}, {} bytes", certificate.signature().raw_bytes().len())
}

/// Names the algorithm of a well-formed PKCS #8 key, if no row of the table has it.
pub(super) fn describe_unsupported_private_key(der: &[u8]) -> Option<String> {
    let algorithm = PrivateKeyInfoRef::from_der(der).ok()?.algorithm;
    let is_supported = SignatureAlgorithm::all()
        .iter()
        .any(|row| row.public_key_algorithm_id().owned_to_ref() == algorithm);
    (!is_supported).then(|| describe_key_algorithm(algorithm))
}

/// Whether pqlab verifies signatures by `certificate`'s type of key.
pub(super) fn can_verify_with_key(certificate: &Certificate) -> bool {
    let key_id = encode_der(&certificate.tbs_certificate().subject_public_key_info().algorithm);
    get_verifiers(Kernels::default()).iter().any(|verifier| key_id.ends_with(&verifier.key_id))
}

/// Whether pqlab verifies `certificate`'s signature algorithm with any type of key.
pub(super) fn can_verify_signature(certificate: &Certificate) -> bool {
    let signature_id = encode_der(certificate.signature_algorithm());
    let verifiers = get_verifiers(Kernels::default());
    verifiers.iter().any(|verifier| signature_id.ends_with(&verifier.signature_id))
}

fn describe_key_algorithm(algorithm: AlgorithmIdentifierRef) -> String {
    match (algorithm.oid, algorithm.parameters_oid()) {
        (rfc5912::ID_EC_PUBLIC_KEY, Ok(curve)) => format!("ECDSA on {}", describe_oid(curve)),
        (rfc5912::ID_EC_PUBLIC_KEY, Err(_)) => "ECDSA with explicit curve parameters".to_owned(),
        (oid, _) => describe_oid(oid),
    }
}

fn describe_oid(oid: ObjectIdentifier) -> String {
    match DB.by_oid(&oid) {
        Some(name) => name.trim_start_matches("id-").trim_start_matches("alg-").to_owned(),
        None => format!("OID {oid}"),
    }
}
