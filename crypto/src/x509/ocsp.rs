//! Stapled OCSP responses that the leaf's issuer signs (RFC 6960).
//!
//! The structures are those of section 4.2.1, with only the fields and choices that pqlab issues.

use std::time::SystemTime;

use der::{
    Any, AnyRef, Choice, Decode, Enumerated, Sequence,
    asn1::{GeneralizedTime, Null, ObjectIdentifier, OctetString, OctetStringRef},
    oid::db::{rfc5912, rfc6960},
};
use rustls_pki_types::SignatureVerificationAlgorithm;
use x509_cert::spki::AlgorithmIdentifierOwned;

use super::{
    certificate_ref::{CertificateRef, PublicKeyRef},
    encoding::{SignedData, WELL_FORMED_MESSAGE, encode_der, hash_sha1},
    error::OcspError,
    tbs_certificate::{Subject, VALID_CLOCK_MESSAGE, ValidityPeriod},
};

#[derive(Sequence)]
struct OcspResponse<'a> {
    status: ResponseStatus,
    #[asn1(context_specific = "0")]
    bytes: ResponseBytes<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumerated)]
#[repr(u32)]
enum ResponseStatus {
    Successful = 0,
}

#[derive(Sequence)]
struct ResponseBytes<'a> {
    response_type: ObjectIdentifier,
    response: &'a OctetStringRef,
}

#[derive(Sequence)]
struct ResponseData {
    #[asn1(context_specific = "2")]
    responder_key_hash: OctetString,
    produced_at: GeneralizedTime,
    responses: Vec<SingleResponse>,
}

#[derive(Sequence)]
struct SingleResponse {
    cert_id: CertId,
    status: CertStatus,
    this_update: GeneralizedTime,
    #[asn1(context_specific = "0")]
    next_update: GeneralizedTime,
}

#[derive(PartialEq, Sequence)]
struct CertId {
    hash_algorithm: AlgorithmIdentifierOwned,
    issuer_name_hash: OctetString,
    issuer_key_hash: OctetString,
    serial_number: Any,
}

impl CertId {
    fn new(leaf: &CertificateRef, issuer_public_key: &[u8]) -> Self {
        let parameters = Some(Any::null());
        Self {
            hash_algorithm: AlgorithmIdentifierOwned { oid: rfc5912::ID_SHA_1, parameters },
            issuer_name_hash: hash_sha1(&encode_der(&leaf.issuer)),
            issuer_key_hash: hash_sha1(issuer_public_key),
            serial_number: leaf.serial_number.into(),
        }
    }
}

#[derive(Choice)]
pub(super) enum CertStatus {
    #[asn1(context_specific = "0", tag_mode = "IMPLICIT")]
    Good(Null),
    #[asn1(context_specific = "1", tag_mode = "IMPLICIT", constructed = "true")]
    Revoked(RevokedInfo),
    #[asn1(context_specific = "2", tag_mode = "IMPLICIT")]
    Unknown(Null),
}

#[derive(Sequence)]
pub(super) struct RevokedInfo {
    pub(super) revocation_time: GeneralizedTime,
}

/// Returns a DER OCSPResponse that gives the certificate `leaf_der` this `status`.
pub(super) fn sign_response(
    leaf_der: &[u8],
    issuer: &Subject,
    status: CertStatus,
    validity: ValidityPeriod,
) -> Vec<u8> {
    let encode_time = |time| GeneralizedTime::from_system_time(time).expect(VALID_CLOCK_MESSAGE);
    let leaf = CertificateRef::parse(leaf_der).expect(WELL_FORMED_MESSAGE);
    let response_data = ResponseData {
        responder_key_hash: issuer.key_identifier(),
        produced_at: encode_time(validity.start),
        responses: vec![SingleResponse {
            cert_id: CertId::new(&leaf, issuer.key.public_key()),
            status,
            this_update: encode_time(validity.start),
            next_update: encode_time(validity.end),
        }],
    };
    let basic_response =
        issuer.sign(&encode_der(&response_data), issuer.key.algorithm().signature_len);
    let bytes = ResponseBytes {
        response_type: rfc6960::ID_PKIX_OCSP_BASIC,
        response: OctetStringRef::new(&basic_response).expect(WELL_FORMED_MESSAGE),
    };
    encode_der(&OcspResponse { status: ResponseStatus::Successful, bytes })
}

/// Makes the checks of section 3.2, and requires the status `good`. `issuer_key_info` is the DER
/// SubjectPublicKeyInfo of the leaf's issuer.
pub(super) fn verify_response(
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    response_der: &[u8],
    leaf: &CertificateRef,
    issuer_key_info: &[u8],
    now: SystemTime,
) -> Result<(), OcspError> {
    let (signed_data, response_data) = parse_response(response_der).ok_or(OcspError::Malformed)?;
    let issuer = PublicKeyRef::from_der(issuer_key_info).map_err(|_| OcspError::WrongResponder)?;
    let expected_id = CertId::new(leaf, issuer.key.raw_bytes());
    if response_data.responder_key_hash != expected_id.issuer_key_hash {
        return Err(OcspError::WrongResponder);
    }
    if !has_valid_signature(algorithms, &signed_data, &issuer) {
        return Err(OcspError::BadSignature);
    }
    let entry = response_data.responses.iter().find(|entry| entry.cert_id == expected_id);
    let entry = entry.ok_or(OcspError::WrongCertificate)?;
    if now < entry.this_update.to_system_time() {
        return Err(OcspError::NotYetValid(entry.this_update.to_date_time()));
    }
    if now > entry.next_update.to_system_time() {
        return Err(OcspError::Expired(entry.next_update.to_date_time()));
    }
    match entry.status {
        CertStatus::Good(_) => Ok(()),
        CertStatus::Revoked(_) => Err(OcspError::Revoked),
        CertStatus::Unknown(_) => Err(OcspError::UnknownStatus),
    }
}

fn parse_response(response_der: &[u8]) -> Option<(SignedData<'_>, ResponseData)> {
    let ResponseBytes { response_type, response } =
        OcspResponse::from_der(response_der).ok()?.bytes;
    if response_type != rfc6960::ID_PKIX_OCSP_BASIC {
        return None;
    }
    let signed_data = SignedData::from_der(response.as_bytes()).ok()?;
    let response_data = signed_data.content.decode_as().ok()?;
    Some((signed_data, response_data))
}

fn has_valid_signature(
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    signed_data: &SignedData,
    issuer: &PublicKeyRef,
) -> bool {
    let is_sequence_of = |field: AnyRef, content: &[u8]| {
        AnyRef::new(der::Tag::Sequence, content).is_ok_and(|expected| field == expected)
    };
    let algorithm = algorithms.iter().find(|algorithm| {
        is_sequence_of(signed_data.algorithm, &algorithm.signature_alg_id())
            && is_sequence_of(issuer.algorithm, &algorithm.public_key_alg_id())
    });
    algorithm.zip(signed_data.signature.as_bytes()).is_some_and(|(algorithm, signature)| {
        let content = encode_der(&signed_data.content);
        algorithm.verify_signature(issuer.key.raw_bytes(), &content, signature).is_ok()
    })
}
