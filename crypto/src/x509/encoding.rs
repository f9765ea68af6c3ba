//! DER helpers for certificates, SCTs and OCSP responses.

use aws_lc_rs::digest;
use der::{
    AnyRef, Encode, Sequence,
    asn1::{BitString, BitStringRef, ObjectIdentifier, OctetString},
    oid::AssociatedOid,
};
use x509_cert::{ext::Extension, spki::SubjectPublicKeyInfoOwned};

use crate::SigningKey;

pub(crate) const WELL_FORMED_MESSAGE: &str = "a value that this crate builds is well-formed";

/// The outer structure of a certificate and of a BasicOCSPResponse without certificates.
#[derive(Sequence)]
pub(crate) struct SignedData<'a> {
    pub(crate) content: AnyRef<'a>,
    pub(crate) algorithm: AnyRef<'a>,
    pub(crate) signature: BitStringRef<'a>,
}

/// Encodes a value that is known to be well-formed and far below DER's size limit.
pub(crate) fn encode_der(value: &impl Encode) -> Vec<u8> {
    value.to_der().expect(WELL_FORMED_MESSAGE)
}

pub(crate) fn to_octet_string(bytes: impl Into<Box<[u8]>>) -> OctetString {
    OctetString::new(bytes).expect(WELL_FORMED_MESSAGE)
}

pub(crate) fn build_extension<T: Encode + AssociatedOid>(critical: bool, value: &T) -> Extension {
    Extension { extn_id: T::OID, critical, extn_value: to_octet_string(encode_der(value)) }
}

/// Builds a non-critical extension whose value is an OCTET STRING of `content`.
pub(crate) fn build_opaque_extension(oid: ObjectIdentifier, content: Vec<u8>) -> Extension {
    let extn_value = to_octet_string(encode_der(&to_octet_string(content)));
    Extension { extn_id: oid, critical: false, extn_value }
}

pub(crate) fn build_public_key_info(key: &SigningKey) -> SubjectPublicKeyInfoOwned {
    SubjectPublicKeyInfoOwned {
        algorithm: key.algorithm().public_key_algorithm_id(),
        subject_public_key: BitString::from_bytes(key.public_key()).expect(WELL_FORMED_MESSAGE),
    }
}

/// For key identifiers and OCSP certificate IDs only, which need no collision resistance.
pub(crate) fn hash_sha1(data: &[u8]) -> OctetString {
    to_octet_string(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, data).as_ref())
}
