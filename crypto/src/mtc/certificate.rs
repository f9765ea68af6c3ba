//! The fields of a Merkle Tree Certificate that determine its log entry (sections 5.2.1 and 7.2).

use der::{AnyRef, Decode, Reader, SliceReader, Tag, Tagged, asn1::ObjectIdentifier};
use rustls_pki_types::AlgorithmIdentifier;

use super::{
    proof::Proof,
    subtree::{NodeHash, hash_entry, hash_parts},
};
use crate::{CertificateType, wire::encode_vector, x509::encoding::SignedData};

/// id-alg-mtcProof.
pub(super) const PROOF_OID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.6.67");
/// The content of an AlgorithmIdentifier with [`PROOF_OID`] and no parameters.
pub(super) const PROOF_ALGORITHM_ID: AlgorithmIdentifier =
    AlgorithmIdentifier::from_slice(&[0x06, 0x08, 0x2b, 6, 1, 5, 5, 7, 6, 67]);
/// The width of the entry's index in a serial number. The log's number is above it.
pub(super) const INDEX_BITS: u32 = 48;
/// MTCLogEntryType's `tbs_cert_entry`.
const CERTIFICATE_ENTRY_TYPE: [u8; 2] = [0, 1];
/// The DER header of an OCTET STRING of 32 bytes.
const KEY_HASH_HEADER: [u8; 2] = [0x04, 32];

/// Whether the signature algorithm of `certificate_der` is id-alg-mtcProof.
pub fn is_mtc(certificate_der: &[u8]) -> bool {
    SignedData::from_der(certificate_der)
        .is_ok_and(|certificate| *certificate.algorithm.value() == *PROOF_ALGORITHM_ID)
}

/// A parsed, unverified Merkle Tree Certificate.
pub struct Mtc<'a> {
    pub(super) entry: Entry<'a>,
    pub proof: Proof<'a>,
}

impl<'a> Mtc<'a> {
    /// `None` unless `certificate_der` is a well-formed MTC.
    pub fn parse(certificate_der: &'a [u8]) -> Option<Self> {
        let SignedData { content, signature, .. } = SignedData::from_der(certificate_der).ok()?;
        is_mtc(certificate_der).then_some(())?;
        Some(Self {
            entry: Entry::parse(content).ok()?,
            proof: Proof::parse(signature.as_bytes()?)?,
        })
    }

    /// The form that the CA issued: only a standalone certificate has the CA's cosignature.
    pub fn certificate_type(&self) -> CertificateType {
        // The issuer's only attribute is the CA's ID, so its encoding ends with that ID.
        let is_issuer = |id: &[u8]| {
            let header = [0x0d, id.len() as u8];
            self.entry.issuer.strip_suffix(id).is_some_and(|prefix| prefix.ends_with(&header))
        };
        match self.proof.cosignatures.iter().any(|item| is_issuer(item.cosigner_id)) {
            true => CertificateType::MtcStandalone,
            false => CertificateType::MtcLandmark,
        }
    }
}

/// A TBSCertificate, split into the DER fields of its TBSCertificateLogEntry.
pub(super) struct Entry<'a> {
    pub(super) serial: u64,
    pub(super) issuer: &'a [u8],
    /// Empty for version 1.
    version: &'a [u8],
    validity: &'a [u8],
    subject: &'a [u8],
    key_algorithm: &'a [u8],
    key_info: &'a [u8],
    /// The unique IDs and the extensions.
    trailing_fields: &'a [u8],
}

impl<'a> Entry<'a> {
    pub(super) fn parse(tbs_certificate: AnyRef<'a>) -> der::Result<Self> {
        tbs_certificate.tag().assert_eq(Tag::Sequence)?;
        let mut reader = SliceReader::new(tbs_certificate.value())?;
        let has_version = Tag::peek(&reader)? != Tag::Integer;
        let version = if has_version { reader.tlv_bytes()? } else { &[] };
        let serial = reader.decode()?;
        let _signature_algorithm = reader.tlv_bytes()?;
        let (issuer, validity) = (reader.tlv_bytes()?, reader.tlv_bytes()?);
        let (subject, key_info) = (reader.tlv_bytes()?, reader.tlv_bytes()?);
        let key_algorithm = SliceReader::new(AnyRef::from_der(key_info)?.value())?.tlv_bytes()?;
        let trailing_fields = reader.read_slice(reader.remaining_len())?;
        Ok(Self {
            serial,
            issuer,
            version,
            validity,
            subject,
            key_algorithm,
            key_info,
            trailing_fields,
        })
    }

    pub(super) fn log_number(&self) -> u16 {
        (self.serial >> INDEX_BITS) as u16
    }

    pub(super) fn index(&self) -> u64 {
        self.serial % (1 << INDEX_BITS)
    }

    /// The hash of the MTCLogEntry that has `entry_extensions`.
    pub(super) fn compute_hash(&self, entry_extensions: &[u8]) -> NodeHash {
        hash_entry(&[
            &encode_vector::<2>(entry_extensions),
            &CERTIFICATE_ENTRY_TYPE,
            self.version,
            self.issuer,
            self.validity,
            self.subject,
            self.key_algorithm,
            &KEY_HASH_HEADER,
            &hash_parts(&[self.key_info]),
            self.trailing_fields,
        ])
    }
}
