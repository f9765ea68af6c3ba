//! A certificate before it is signed, and padding it to an exact size.

use std::time::{Duration, SystemTime};

use der::{
    Decode, Sequence,
    asn1::{BitStringRef, ObjectIdentifier, OctetString},
};
use rustls_pki_types::CertificateDer;
use x509_cert::{
    Version,
    ext::Extension,
    name::Name,
    serial_number::SerialNumber,
    spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoOwned},
    time::{Time, Validity},
};

use super::{
    certificate_ref::CertificateRef,
    encoding::{
        SignedData, WELL_FORMED_MESSAGE, build_opaque_extension, build_public_key_info, encode_der,
        hash_sha1,
    },
    sct::{self, Log, Precertificate, SCT_LIST_OID},
};
use crate::{SigningKey, fill_random};

/// Under the enterprise number that RFC 5612 reserves for documentation. Verifiers ignore it.
const PADDING_OID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.32473.1");
/// The most bytes that the padding extension's headers and the enclosing length fields can add.
const MAX_PADDING_OVERHEAD_BYTES: usize = 40;
/// RFC 5280, section 4.1.2.2.
const MAX_SERIAL_LEN: usize = 20;
pub(crate) const VALID_CLOCK_MESSAGE: &str = "the system time is between the years 1970 and 9999";

/// x509-cert's `TbsCertificate` can be built only through RustCrypto's signing traits.
#[derive(Sequence)]
pub(crate) struct TbsCertificate {
    #[asn1(context_specific = "0")]
    pub(crate) version: Version,
    pub(crate) serial_number: SerialNumber,
    pub(crate) signature_algorithm: AlgorithmIdentifierOwned,
    pub(crate) issuer: Name,
    pub(crate) validity: Validity,
    pub(crate) subject: Name,
    pub(crate) public_key_info: SubjectPublicKeyInfoOwned,
    #[asn1(context_specific = "3")]
    pub(crate) extensions: Vec<Extension>,
}

#[derive(Clone, Copy)]
pub(crate) struct ValidityPeriod {
    pub(super) start: SystemTime,
    pub(super) end: SystemTime,
}

impl ValidityPeriod {
    /// One year, backdated by a day for peers whose clocks are behind.
    pub(crate) fn from_now() -> Self {
        let (now, day) = (SystemTime::now(), Duration::from_hours(24));
        Self { start: now - day, end: now + 365 * day }
    }

    pub(crate) fn to_validity(self) -> Validity {
        let encode_time = |time| Time::try_from(time).expect(VALID_CLOCK_MESSAGE);
        Validity::new(encode_time(self.start), encode_time(self.end))
    }
}

/// A distinguished name and its key.
#[derive(Clone)]
pub(super) struct Subject {
    pub(super) name: Name,
    pub(super) key: SigningKey,
}

impl Subject {
    /// RFC 5280's key identifier, which is also OCSP's key hash.
    pub(super) fn key_identifier(&self) -> OctetString {
        hash_sha1(self.key.public_key())
    }

    /// Returns the DER [`SignedData`] of `content`, with a signature of `signature_len` bytes.
    pub(super) fn sign(&self, content: &[u8], signature_len: usize) -> Vec<u8> {
        self.encode_signed_data(content, &self.key.sign_as_issuer(content, signature_len))
    }

    fn encode_signed_data(&self, content: &[u8], signature: &[u8]) -> Vec<u8> {
        let algorithm = encode_der(&self.key.algorithm().signature_id());
        encode_der(&SignedData {
            content: Decode::from_der(content).expect(WELL_FORMED_MESSAGE),
            algorithm: Decode::from_der(&algorithm).expect(WELL_FORMED_MESSAGE),
            signature: BitStringRef::from_bytes(signature).expect(WELL_FORMED_MESSAGE),
        })
    }
}

#[derive(Clone)]
pub(super) struct UnsignedCertificate {
    pub(super) subject: Subject,
    pub(super) issuer: Subject,
    pub(super) validity: ValidityPeriod,
    pub(super) extensions: Vec<Extension>,
    pub(super) serial_len: usize,
    pub(super) signature_len: usize,
    /// The logs that sign the SCT list, which is a placeholder in `extensions` until then.
    logs: Vec<Log>,
    serial_bytes: [u8; MAX_SERIAL_LEN],
    padding_len: Option<usize>,
}

impl UnsignedCertificate {
    pub(super) fn new(subject: &Subject, issuer: &Subject, extensions: Vec<Extension>) -> Self {
        let mut serial_bytes = [0; MAX_SERIAL_LEN];
        fill_random(&mut serial_bytes);
        // Positive and with no leading zero, so that DER keeps its length.
        serial_bytes[0] = serial_bytes[0] & 0x3f | 0x40;
        Self {
            subject: subject.clone(),
            issuer: issuer.clone(),
            validity: ValidityPeriod::from_now(),
            extensions,
            serial_len: 16,
            signature_len: issuer.key.algorithm().signature_len,
            logs: Vec::new(),
            serial_bytes,
            padding_len: None,
        }
    }

    pub(super) fn logs(&self) -> &[Log] {
        &self.logs
    }

    /// Replaces the SCT list, at the same index, with one that has an entry for each of `logs`.
    pub(super) fn set_logs(&mut self, logs: Vec<Log>) {
        let index = find_sct_list(&self.extensions);
        self.extensions.retain(|extension| extension.extn_id != SCT_LIST_OID);
        if !logs.is_empty() {
            let index = index.unwrap_or(self.extensions.len());
            self.extensions.insert(index, sct::build_placeholder_list(&logs));
        }
        self.logs = logs;
    }

    /// The length of the signed certificate, in bytes.
    pub(super) fn signed_len(&self) -> usize {
        let content = encode_der(&self.build_tbs_certificate());
        self.issuer.encode_signed_data(&content, &vec![0; self.signature_len]).len()
    }

    /// Makes the signed certificate `target_len` bytes long, or returns false. The padding
    /// extension is the coarse adjustment. The serial number's length covers differences that are
    /// too small for an extension, and the totals that DER skips where a length field grows.
    #[must_use]
    pub(super) fn resize(&mut self, target_len: usize) -> bool {
        let mut serial_lens: Vec<usize> = (1..=MAX_SERIAL_LEN).collect();
        serial_lens.sort_by_key(|serial_len| serial_len.abs_diff(self.serial_len));
        let mut candidate = self.clone();
        for serial_len in serial_lens {
            (candidate.serial_len, candidate.padding_len) = (serial_len, None);
            let Some(missing_len) = target_len.checked_sub(candidate.signed_len()) else {
                continue;
            };
            let padding_lens = missing_len.saturating_sub(MAX_PADDING_OVERHEAD_BYTES)..missing_len;
            for padding_len in [None].into_iter().chain(padding_lens.map(Some)) {
                candidate.padding_len = padding_len;
                if candidate.signed_len() == target_len {
                    *self = candidate;
                    return true;
                }
            }
        }
        false
    }

    /// Signs the SCTs, if there are logs, and then the certificate.
    pub(super) fn sign(&self) -> CertificateDer<'static> {
        let mut tbs_certificate = self.build_tbs_certificate();
        if !self.logs.is_empty() {
            let placeholder_der = encode_der(&tbs_certificate);
            let entry = Precertificate::new(
                &CertificateRef::from_der(&placeholder_der).expect(WELL_FORMED_MESSAGE),
                &encode_der(&build_public_key_info(&self.issuer.key)),
            );
            let index = find_sct_list(&self.extensions).expect("set_logs added a placeholder");
            tbs_certificate.extensions[index] =
                sct::sign_list(&self.logs, &entry, self.validity.start);
        }
        self.issuer.sign(&encode_der(&tbs_certificate), self.signature_len).into()
    }

    fn build_tbs_certificate(&self) -> TbsCertificate {
        let padding = self.padding_len.map(|len| {
            // Random, so that it is as incompressible as keys and signatures.
            let mut padding = vec![0; len];
            fill_random(&mut padding);
            build_opaque_extension(PADDING_OID, padding)
        });
        let serial_bytes = &self.serial_bytes[..self.serial_len.clamp(1, MAX_SERIAL_LEN)];
        TbsCertificate {
            version: Version::V3,
            serial_number: SerialNumber::new(serial_bytes).expect(WELL_FORMED_MESSAGE),
            signature_algorithm: self.issuer.key.algorithm().signature_id(),
            issuer: self.issuer.name.clone(),
            validity: self.validity.to_validity(),
            subject: self.subject.name.clone(),
            public_key_info: build_public_key_info(&self.subject.key),
            extensions: self.extensions.iter().cloned().chain(padding).collect(),
        }
    }
}

fn find_sct_list(extensions: &[Extension]) -> Option<usize> {
    extensions.iter().position(|extension| extension.extn_id == SCT_LIST_OID)
}
