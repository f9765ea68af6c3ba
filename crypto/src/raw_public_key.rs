//! Raw public keys (RFC 7250): a SubjectPublicKeyInfo in place of a chain.

use der::Decode;
use rustls_pki_types::SignatureVerificationAlgorithm;

use crate::{
    Identity, Kernels, Presentation, SignatureAlgorithm, SigningKey, VerifyError,
    signature::verifier,
    x509::{
        certificate_ref::PublicKeyRef,
        encoding::{build_public_key_info, encode_der},
    },
};

impl Identity {
    /// An identity whose only chain entry is the DER SubjectPublicKeyInfo of `key`.
    pub fn from_raw_key(key: SigningKey) -> Self {
        let chain = vec![encode_der(&build_public_key_info(&key)).into()];
        Self { chain, key, ocsp: None }
    }
}

/// The DER SubjectPublicKeyInfos that a verifier accepts. They have no names and no dates.
#[derive(Clone, Debug)]
pub struct TrustedKeys(pub Vec<Vec<u8>>);

impl TrustedKeys {
    /// Verifies that the peer presented exactly one key, that it is trusted, and that it signed
    /// the proof. Returns the key's algorithm.
    pub fn verify_peer(
        &self,
        kernels: Kernels,
        presentation: &Presentation,
    ) -> Result<&'static SignatureAlgorithm, VerifyError> {
        let Presentation { chain, proof, .. } = presentation;
        let [key_info] = chain else {
            let reason = format!("{} raw public keys; expected 1", chain.len());
            return Err(VerifyError::BadCertificate(reason));
        };
        self.0.iter().any(|key| **key == **key_info).ok_or(VerifyError::UnknownKey)?;
        let PublicKeyRef { algorithm, key } = PublicKeyRef::from_der(key_info)
            .map_err(|error| VerifyError::BadCertificate(error.to_string()))?;
        let verifier = verifier::find_by_scheme(kernels, proof.scheme)
            .filter(|verifier| *verifier.public_key_alg_id() == *algorithm.value())
            .ok_or(VerifyError::WrongScheme(proof.scheme))?;
        let public_key = key.raw_bytes();
        let is_valid = verifier.verify(public_key, proof.message, proof.signature);
        is_valid.ok_or(VerifyError::BadSignature)?;
        verifier.find_algorithm(public_key).ok_or(VerifyError::UnsupportedAlgorithm)
    }
}
