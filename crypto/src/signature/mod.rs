//! Signature algorithms.

pub(crate) mod batch_verify;
mod key;
mod pkcs8_encoding;
mod slh_dsa;
mod table;
pub(crate) mod verifier;

use aws_lc_rs::signature as lc;
use x509_cert::{
    der::{Any, asn1::ObjectIdentifier, oid::db::rfc5912},
    spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoOwned},
};

use self::slh_dsa::SlhDsa;
use crate::{Kernels, curve25519};
pub use key::SigningKey;
pub use verifier::{get_verification_count, list_signature_schemes};

const RSA_PKCS1_SHA256: u16 = 0x0401;
const RSA_PSS_RSAE_SHA256: u16 = 0x0804;
const RSA_PSS_RSAE_SHA384: u16 = 0x0805;
const RSA_PSS_RSAE_SHA512: u16 = 0x0806;

/// A key type and its signature algorithm.
pub struct SignatureAlgorithm {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    /// The TLS SignatureScheme. The RSA sizes share one.
    pub scheme: u16,
    /// The length of a certificate's subjectPublicKey.
    pub public_key_len: usize,
    /// The usual length: ECDSA's and Falcon's signatures vary by a few bytes.
    pub signature_len: usize,
    pub post_quantum: bool,
    /// Its use in TLS is not a standard: the code point is oqs-provider's or a draft's.
    pub experimental: bool,
    /// Whether one signature takes the order of a second of CPU time.
    pub has_slow_signing: bool,
    /// Describes the implementation. It is shown with each result of an experimental algorithm.
    pub note: &'static str,
    /// The OID of a certificate's signatureAlgorithm.
    oid: ObjectIdentifier,
    family: Family,
}

#[derive(Clone, Copy)]
enum Family {
    Ed25519,
    Ecdsa {
        curve: ObjectIdentifier,
        signing_algorithm: &'static lc::EcdsaSigningAlgorithm,
    },
    /// PSS in TLS and, as public CAs do, PKCS #1 v1.5 in certificates.
    Rsa(aws_lc_rs::rsa::KeySize),
    MlDsa {
        aws_lc: &'static lc::PqdsaSigningAlgorithm,
        verification_algorithm: &'static lc::PqdsaVerificationAlgorithm,
        liboqs: oqs::sig::Algorithm,
    },
    SlhDsa(SlhDsa),
    Liboqs(oqs::sig::Algorithm),
}

impl SignatureAlgorithm {
    pub fn all() -> &'static [Self] {
        table::ALGORITHMS
    }

    /// Finds an algorithm by name or alias, ignoring case.
    pub fn from_name(name: &str) -> Option<&'static Self> {
        Self::all()
            .iter()
            .find(|algorithm| crate::matches_name(algorithm.name, algorithm.aliases, name))
    }

    /// The TLS schemes that a key of this algorithm can sign with, in order of preference.
    pub fn signing_schemes(&self) -> &[u16] {
        match self.family {
            Family::Rsa(_) => &[RSA_PSS_RSAE_SHA256, RSA_PSS_RSAE_SHA384, RSA_PSS_RSAE_SHA512],
            _ => std::slice::from_ref(&self.scheme),
        }
    }

    /// Whether `kernels` computes this algorithm.
    pub fn is_implemented_by(&self, kernels: Kernels) -> bool {
        match self.family {
            Family::Ed25519 => curve25519::is_implemented_by(kernels),
            Family::Ecdsa { .. } | Family::Rsa(_) => kernels == Kernels::AwsLc,
            Family::MlDsa { .. } => matches!(kernels, Kernels::AwsLc | Kernels::Liboqs),
            Family::SlhDsa(_) => kernels == Kernels::RustCrypto,
            Family::Liboqs(_) => kernels == Kernels::Liboqs,
        }
    }

    /// Verifies a signature from [`SigningKey::sign`], given [`SigningKey::public_key`].
    #[must_use]
    pub fn verify(
        &self,
        kernels: Kernels,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        verifier::find_by_scheme(kernels, self.scheme)
            .is_some_and(|verifier| verifier.verify(public_key, message, signature))
    }

    /// Verifies a signature from [`SigningKey::sign_as_issuer`].
    pub(crate) fn verify_as_issuer(
        &self,
        kernels: Kernels,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        match self.is_rsa() {
            true => verifier::RSA_ISSUER_VERIFIER.verify(public_key, message, signature),
            false => self.verify(kernels, public_key, message, signature),
        }
    }

    /// The TLS SignatureScheme of [`SigningKey::sign_as_issuer`].
    pub(crate) fn issuer_scheme(&self) -> u16 {
        if self.is_rsa() { RSA_PKCS1_SHA256 } else { self.scheme }
    }

    /// The inverse of [`Self::issuer_scheme`]. `signature_len` selects the RSA key size.
    pub(crate) fn from_issuer_scheme(scheme: u16, signature_len: usize) -> Option<&'static Self> {
        Self::all().iter().find(|algorithm| {
            algorithm.issuer_scheme() == scheme
                && (!algorithm.is_rsa() || algorithm.signature_len == signature_len)
        })
    }

    pub(crate) fn is_rsa(&self) -> bool {
        matches!(self.family, Family::Rsa(_))
    }

    pub(crate) fn from_public_key(key_info: &SubjectPublicKeyInfoOwned) -> Option<&'static Self> {
        let public_key = key_info.subject_public_key.raw_bytes();
        Self::all().iter().find(|algorithm| {
            algorithm.public_key_algorithm_id() == key_info.algorithm
                && algorithm.matches_key_size(public_key)
        })
    }

    /// Distinguishes the RSA key sizes, allowing for the length of the public exponent.
    pub(crate) fn matches_key_size(&self, public_key: &[u8]) -> bool {
        !self.is_rsa() || public_key.len().abs_diff(self.public_key_len) <= 2
    }

    /// The algorithm of the key that made a signature of `len` bytes, with any hash and padding.
    pub(crate) fn from_certificate_signature(
        oid: ObjectIdentifier,
        len: usize,
    ) -> Option<&'static Self> {
        let is_sibling_oid = |arc: ObjectIdentifier| oid.parent() == arc.parent();
        Self::all().iter().find(|algorithm| match algorithm.family {
            Family::Rsa(_) => is_sibling_oid(algorithm.oid) && len == algorithm.signature_len,
            Family::Ecdsa { .. } => {
                is_sibling_oid(algorithm.oid) && len.abs_diff(algorithm.signature_len) <= 4
            }
            _ => oid == algorithm.oid,
        })
    }

    /// The length closest to `len` that a few hundred signing attempts are likely to produce.
    pub(crate) fn clamp_signature_len(&self, len: usize) -> usize {
        match self.family {
            // P-521's scalars never need a sign byte, so its usual length is also its maximum.
            Family::Ecdsa { curve: rfc5912::SECP_521_R_1, .. } => {
                len.clamp(self.signature_len - 2, self.signature_len)
            }
            Family::Ecdsa { .. } => len.clamp(self.signature_len - 2, self.signature_len + 1),
            _ => self.signature_len,
        }
    }

    pub(crate) fn public_key_algorithm_id(&self) -> AlgorithmIdentifierOwned {
        let (oid, parameters) = match self.family {
            Family::Ecdsa { curve, .. } => (rfc5912::ID_EC_PUBLIC_KEY, Some(curve.into())),
            Family::Rsa(_) => (rfc5912::RSA_ENCRYPTION, Some(Any::null())),
            _ => (self.oid, None),
        };
        AlgorithmIdentifierOwned { oid, parameters }
    }

    pub(crate) fn signature_id(&self) -> AlgorithmIdentifierOwned {
        AlgorithmIdentifierOwned { oid: self.oid, parameters: self.is_rsa().then(Any::null) }
    }
}
