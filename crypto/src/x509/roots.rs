//! Trusted root certificates.

use std::{path::Path, ptr, sync::Arc};

use der::{Decode, Sequence, asn1::ObjectIdentifier, oid::AssociatedOid};
use rustls_pki_types::{CertificateDer, TrustAnchor};
use x509_cert::spki::SubjectPublicKeyInfoOwned;

use super::{
    certificate_ref::{CertificateRef, KeyUsageBit},
    error::{CertificateError, ChainError, FileError},
    pem::read_certificates,
    sct::LogKey,
};

/// A non-critical extension of a root that pqlab issues, which records the SCTs and the OCSP
/// response that were issued with the chain. It is in the root so that it reaches every verifier,
/// while the root's PEM file remains one ordinary certificate.
#[derive(Sequence)]
pub(super) struct IssuanceExtension {
    pub(super) log_keys: Vec<SubjectPublicKeyInfoOwned>,
    pub(super) has_ocsp_response: bool,
}

impl AssociatedOid for IssuanceExtension {
    /// Under the enterprise number that RFC 5612 reserves for documentation.
    const OID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.32473.2");
}

/// A parsed [`IssuanceExtension`]: what to verify in addition to the path.
#[derive(Debug)]
pub(super) struct IssuancePolicy {
    pub(super) log_keys: Vec<LogKey>,
    pub(super) has_ocsp_response: bool,
}

impl IssuancePolicy {
    fn parse(extension_value: &[u8]) -> Result<Self, String> {
        let IssuanceExtension { log_keys, has_ocsp_response } =
            IssuanceExtension::from_der(extension_value).map_err(|error| error.to_string())?;
        let log_keys = log_keys.iter().map(LogKey::new).collect::<Option<_>>();
        let log_keys = log_keys.ok_or("a log key's algorithm is unsupported")?;
        Ok(Self { log_keys, has_ocsp_response })
    }
}

/// The properties of a root that webpki's `TrustAnchor` omits.
#[derive(Debug)]
struct RootAttributes {
    can_sign_certificates: bool,
    policy: Option<IssuancePolicy>,
}

/// The trusted certificates.
#[derive(Clone, Debug)]
pub struct Roots {
    // The three slices have the same order.
    certificates: Arc<[CertificateDer<'static>]>,
    anchors: Arc<[TrustAnchor<'static>]>,
    attributes: Arc<[RootAttributes]>,
}

impl Roots {
    pub fn new(certificates: &[CertificateDer<'_>]) -> Result<Self, CertificateError> {
        let parsed_roots = (1..).zip(certificates).map(|(number, der)| {
            parse_root(der).map_err(|reason| CertificateError::Malformed { number, reason })
        });
        let (anchors, attributes): (Vec<_>, Vec<_>) = parsed_roots.collect::<Result<_, _>>()?;
        Ok(Self {
            certificates: certificates.iter().map(|der| der.clone().into_owned()).collect(),
            anchors: anchors.into(),
            attributes: attributes.into(),
        })
    }

    pub fn from_pem_file(path: &Path) -> Result<Self, ChainError> {
        let certificates = read_certificates(path).map_err(ChainError::RootsFile)?;
        Self::new(&certificates).map_err(|error| ChainError::RootsFile(FileError::new(path, error)))
    }

    pub fn certificates(&self) -> &[CertificateDer<'static>] {
        &self.certificates
    }

    pub(super) fn anchors(&self) -> &[TrustAnchor<'static>] {
        &self.anchors
    }

    /// Returns the anchor of the root that is identical to `certificate`.
    pub(super) fn find_anchor(&self, certificate: &[u8]) -> Option<&TrustAnchor<'static>> {
        let index = self.certificates.iter().position(|root| **root == *certificate)?;
        Some(&self.anchors[index])
    }

    /// `anchor` is an element of [`Self::anchors`].
    pub(super) fn can_sign_certificates(&self, anchor: &TrustAnchor) -> bool {
        let mut roots = self.anchors.iter().zip(&*self.attributes);
        roots.any(|(root, attributes)| attributes.can_sign_certificates && ptr::eq(root, anchor))
    }

    /// Returns the policy of a root with the name and key of `anchor`. That is a second
    /// certificate if the chain includes its root, whose size must not change.
    pub(super) fn find_policy(&self, anchor: &TrustAnchor) -> Option<&IssuancePolicy> {
        self.anchors.iter().zip(&*self.attributes).find_map(|(root, attributes)| {
            attributes.policy.as_ref().filter(|_| {
                root.subject == anchor.subject
                    && root.subject_public_key_info == anchor.subject_public_key_info
            })
        })
    }
}

fn parse_root(der: &CertificateDer) -> Result<(TrustAnchor<'static>, RootAttributes), String> {
    let anchor = webpki::anchor_from_trusted_cert(der).map_err(|error| error.to_string())?;
    let certificate = CertificateRef::parse(der).map_err(|error| error.to_string())?;
    let extension_value = certificate.find_extension(IssuanceExtension::OID);
    let attributes = RootAttributes {
        can_sign_certificates: certificate.allows_key_usage(KeyUsageBit::KeyCertSign),
        policy: extension_value.map(IssuancePolicy::parse).transpose()?,
    };
    Ok((anchor.to_owned(), attributes))
}
