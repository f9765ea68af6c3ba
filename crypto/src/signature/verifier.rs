//! Signature verification, for the table's algorithms and for the other combinations of key type
//! and hash that CAs and peers use.

use std::{cell::Cell, fmt, sync::LazyLock};

use aws_lc_rs::signature as lc;
use rustls_pki_types::{
    AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id::*,
};
use x509_cert::{der::Encode, spki::AlgorithmIdentifierOwned};

use super::{Family, SignatureAlgorithm, SlhDsa};
use crate::{Kernels, curve25519, liboqs};

/// One combination of a key type and a signature algorithm.
pub(crate) struct Verifier {
    /// `None` if TLS 1.3 allows it in certificates only.
    scheme: Option<u16>,
    pub(crate) key_id: AlgorithmIdentifier,
    pub(crate) signature_id: AlgorithmIdentifier,
    implementation: Implementation,
}

enum Implementation {
    Ed25519(Kernels),
    AwsLc(&'static dyn lc::VerificationAlgorithm),
    SlhDsa(SlhDsa),
    Liboqs(oqs::sig::Algorithm),
}

type AwsLcEntry =
    (Option<u16>, AlgorithmIdentifier, AlgorithmIdentifier, &'static dyn lc::VerificationAlgorithm);

#[rustfmt::skip]
static ECDSA_AND_RSA_VERIFIERS: &[AwsLcEntry] = &[
    (Some(0x0403), ECDSA_P256,     ECDSA_SHA256,     &lc::ECDSA_P256_SHA256_ASN1),
    (None,         ECDSA_P256,     ECDSA_SHA384,     &lc::ECDSA_P256_SHA384_ASN1),
    (None,         ECDSA_P256,     ECDSA_SHA512,     &lc::ECDSA_P256_SHA512_ASN1),
    (Some(0x0503), ECDSA_P384,     ECDSA_SHA384,     &lc::ECDSA_P384_SHA384_ASN1),
    (None,         ECDSA_P384,     ECDSA_SHA256,     &lc::ECDSA_P384_SHA256_ASN1),
    (None,         ECDSA_P384,     ECDSA_SHA512,     &lc::ECDSA_P384_SHA512_ASN1),
    (Some(0x0603), ECDSA_P521,     ECDSA_SHA512,     &lc::ECDSA_P521_SHA512_ASN1),
    (None,         ECDSA_P521,     ECDSA_SHA256,     &lc::ECDSA_P521_SHA256_ASN1),
    (None,         ECDSA_P521,     ECDSA_SHA384,     &lc::ECDSA_P521_SHA384_ASN1),
    (Some(0x0804), RSA_ENCRYPTION, RSA_PSS_SHA256,   &lc::RSA_PSS_2048_8192_SHA256),
    (Some(0x0805), RSA_ENCRYPTION, RSA_PSS_SHA384,   &lc::RSA_PSS_2048_8192_SHA384),
    (Some(0x0806), RSA_ENCRYPTION, RSA_PSS_SHA512,   &lc::RSA_PSS_2048_8192_SHA512),
    (None,         RSA_ENCRYPTION, RSA_PKCS1_SHA256, &lc::RSA_PKCS1_2048_8192_SHA256),
    (None,         RSA_ENCRYPTION, RSA_PKCS1_SHA384, &lc::RSA_PKCS1_2048_8192_SHA384),
    (None,         RSA_ENCRYPTION, RSA_PKCS1_SHA512, &lc::RSA_PKCS1_2048_8192_SHA512),
];

/// For the signatures of pqlab's own RSA issuers.
pub(super) static RSA_ISSUER_VERIFIER: Verifier = Verifier {
    scheme: None,
    key_id: RSA_ENCRYPTION,
    signature_id: RSA_PKCS1_SHA256,
    implementation: Implementation::AwsLc(&lc::RSA_PKCS1_2048_8192_SHA256),
};

thread_local! {
    static VERIFICATION_COUNT: Cell<usize> = const { Cell::new(0) };
}

/// Returns the number of signature verifications that this thread has run, valid or not.
pub fn get_verification_count() -> usize {
    VERIFICATION_COUNT.get()
}

pub(super) fn record_verifications(count: usize) {
    VERIFICATION_COUNT.set(VERIFICATION_COUNT.get().wrapping_add(count));
}

/// rsa_pkcs1_sha256, 384 and 512, which TLS 1.3 allows only in certificates.
const CERTIFICATE_SCHEMES: [u16; 3] = [0x0401, 0x0501, 0x0601];

/// For each code path, in the order of `Kernels::ALL`.
static VERIFIERS: LazyLock<[Vec<Verifier>; Kernels::ALL.len()]> =
    LazyLock::new(|| Kernels::ALL.map(build_verifiers));

fn build_verifiers(kernels: Kernels) -> Vec<Verifier> {
    let table_verifiers = SignatureAlgorithm::all().iter().filter_map(|row| {
        let implementation = match row.family {
            Family::Ecdsa { .. } | Family::Rsa(_) => return None,
            Family::Ed25519 => Implementation::Ed25519(kernels),
            Family::MlDsa { verification_algorithm, .. } if kernels != Kernels::Liboqs => {
                Implementation::AwsLc(verification_algorithm)
            }
            Family::SlhDsa(slh_dsa) => Implementation::SlhDsa(slh_dsa),
            Family::MlDsa { liboqs, .. } | Family::Liboqs(liboqs) => Implementation::Liboqs(liboqs),
        };
        let id = to_webpki_identifier(&row.public_key_algorithm_id());
        Some(Verifier { scheme: Some(row.scheme), key_id: id, signature_id: id, implementation })
    });
    let aws_lc_verifiers =
        ECDSA_AND_RSA_VERIFIERS.iter().map(|&(scheme, key_id, signature_id, implementation)| {
            Verifier {
                scheme,
                key_id,
                signature_id,
                implementation: Implementation::AwsLc(implementation),
            }
        });
    table_verifiers.chain(aws_lc_verifiers).collect()
}

/// webpki takes the SEQUENCE's content as a `'static` slice. `id` has no parameters.
fn to_webpki_identifier(id: &AlgorithmIdentifierOwned) -> AlgorithmIdentifier {
    AlgorithmIdentifier::from_slice(id.oid.to_der().expect("an OID is short").leak())
}

pub(crate) fn get_verifiers(kernels: Kernels) -> &'static [Verifier] {
    &VERIFIERS[kernels as usize]
}

pub(crate) fn find_by_scheme(kernels: Kernels, scheme: u16) -> Option<&'static Verifier> {
    get_verifiers(kernels).iter().find(|verifier| verifier.scheme == Some(scheme))
}

/// The schemes to offer in signature_algorithms: all that [`crate::verify_peer`] accepts.
pub fn list_signature_schemes() -> &'static [u16] {
    static SCHEMES: LazyLock<Vec<u16>> = LazyLock::new(|| {
        let schemes =
            get_verifiers(Kernels::default()).iter().filter_map(|verifier| verifier.scheme);
        let mut schemes: Vec<u16> = schemes.chain(CERTIFICATE_SCHEMES).collect();
        // The list is in order of preference, so the experimental schemes go last.
        schemes.sort_by_key(|scheme| {
            SignatureAlgorithm::all().iter().any(|row| row.experimental && row.scheme == *scheme)
        });
        schemes
    });
    &SCHEMES
}

impl Verifier {
    pub(crate) fn verify(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        record_verifications(1);
        match self.implementation {
            Implementation::Ed25519(kernels) => {
                curve25519::ed25519_verify(kernels, public_key, message, signature)
            }
            Implementation::AwsLc(algorithm) => {
                lc::UnparsedPublicKey::new(algorithm, public_key).verify(message, signature).is_ok()
            }
            Implementation::SlhDsa(slh_dsa) => {
                (slh_dsa.verify_signature)(public_key, message, signature)
            }
            Implementation::Liboqs(algorithm) => {
                let implementation = liboqs::create_signer(algorithm);
                let inputs = implementation
                    .signature_from_bytes(signature)
                    .zip(implementation.public_key_from_bytes(public_key));
                inputs.is_some_and(|(signature, key)| {
                    implementation.verify(message, signature, key).is_ok()
                })
            }
        }
    }

    /// Finds the algorithm of `public_key`, which has this verifier's key type.
    pub(crate) fn find_algorithm(&self, public_key: &[u8]) -> Option<&'static SignatureAlgorithm> {
        SignatureAlgorithm::all().iter().find(|row| match self.key_id {
            RSA_ENCRYPTION => row.is_rsa() && row.matches_key_size(public_key),
            _ => Some(row.scheme) == self.scheme,
        })
    }
}

impl SignatureVerificationAlgorithm for Verifier {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        self.verify(public_key, message, signature).then_some(()).ok_or(InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.key_id
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.signature_id
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Verifier({:?} by {:?})", self.signature_id, self.key_id)
    }
}
