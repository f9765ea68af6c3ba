//! A borrowed view of a certificate, for the fields that webpki does not expose.
//!
//! It is parsed in every handshake, so names and keys stay undecoded: x509-cert's `Certificate`
//! allocates for each of them.

use der::{
    AnyRef, Decode, Sequence, Tag, Tagged,
    asn1::{BitStringRef, ObjectIdentifier, OctetStringRef},
    oid::db::rfc5280::ID_CE_KEY_USAGE,
};

use super::encoding::{SignedData, encode_der};

/// Masks for the first byte of keyUsage (RFC 5280, section 4.2.1.3).
#[derive(Clone, Copy)]
pub(crate) enum KeyUsageBit {
    DigitalSignature = 0x80,
    KeyCertSign = 0x04,
}

/// A TBSCertificate (RFC 5280, section 4.1).
#[derive(Clone, Sequence)]
pub(crate) struct CertificateRef<'a> {
    #[asn1(context_specific = "0", optional = "true")]
    version: Option<u8>,
    pub(crate) serial_number: AnyRef<'a>,
    signature_algorithm: AnyRef<'a>,
    pub(crate) issuer: AnyRef<'a>,
    validity: AnyRef<'a>,
    pub(crate) subject: AnyRef<'a>,
    pub(crate) public_key_info: AnyRef<'a>,
    #[asn1(context_specific = "1", tag_mode = "IMPLICIT", optional = "true")]
    issuer_unique_id: Option<BitStringRef<'a>>,
    #[asn1(context_specific = "2", tag_mode = "IMPLICIT", optional = "true")]
    subject_unique_id: Option<BitStringRef<'a>>,
    #[asn1(context_specific = "3", optional = "true")]
    extensions: Option<Vec<ExtensionRef<'a>>>,
}

#[derive(Clone, Sequence)]
struct ExtensionRef<'a> {
    /// Undecoded, since `ObjectIdentifier` limits the length of an OID and of each arc.
    oid: AnyRef<'a>,
    critical: Option<bool>,
    value: &'a OctetStringRef,
}

/// A SubjectPublicKeyInfo.
#[derive(Sequence)]
pub(crate) struct PublicKeyRef<'a> {
    pub(crate) algorithm: AnyRef<'a>,
    pub(crate) key: BitStringRef<'a>,
}

impl<'a> CertificateRef<'a> {
    pub(crate) fn parse(certificate_der: &'a [u8]) -> der::Result<Self> {
        SignedData::from_der(certificate_der)?.content.decode_as()
    }

    pub(crate) fn is_self_issued(&self) -> bool {
        self.issuer == self.subject
    }

    /// Returns the content of the extension's extnValue.
    pub(crate) fn find_extension(&self, oid: ObjectIdentifier) -> Option<&'a [u8]> {
        self.list_extensions(oid).next().map(|(_is_critical, value)| value)
    }

    /// Returns the criticality and the content of each extension that has `oid`.
    pub(crate) fn list_extensions(
        &self,
        oid: ObjectIdentifier,
    ) -> impl Iterator<Item = (bool, &'a [u8])> {
        let extensions = self.extensions.iter().flatten();
        extensions
            .filter(move |extension| extension.oid.value() == oid.as_bytes())
            .map(|extension| (extension.critical == Some(true), extension.value.as_bytes()))
    }

    /// A certificate without a keyUsage extension allows every usage.
    pub(crate) fn allows_key_usage(&self, bit: KeyUsageBit) -> bool {
        self.find_extension(ID_CE_KEY_USAGE).is_none_or(|value| {
            AnyRef::from_der(value).is_ok_and(|bit_string| {
                bit_string.tag() == Tag::BitString
                    && matches!(bit_string.value(), [_unused_bits, first, ..] if first & bit as u8 != 0)
            })
        })
    }

    /// Encodes the TBSCertificate without the extension `oid`.
    pub(crate) fn encode_without_extension(&self, oid: ObjectIdentifier) -> Vec<u8> {
        let mut certificate = self.clone();
        if let Some(extensions) = &mut certificate.extensions {
            extensions.retain(|extension| extension.oid.value() != oid.as_bytes());
        }
        encode_der(&certificate)
    }
}
