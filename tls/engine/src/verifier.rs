//! What a side trusts, and how it verifies the peer's Certificate and CertificateVerify.

use std::sync::Arc;

use pqlab_crypto::mtc::{MtcRoots, TrustAnchorId};
use pqlab_crypto::{
    CertificateType, Kernels, Presentation, Roots, SignatureAlgorithm, TrustStore, TrustedKeys,
    VerifyError, verify_peer_with_ocsp,
};

/// The algorithm of the peer's key, and the type of certificate that it was accepted with.
pub type VerifyResult = Result<(&'static SignatureAlgorithm, CertificateType), VerifyError>;

/// Implemented for X.509 roots, Merkle Tree CAs and raw public keys.
pub trait CertificateVerifier: Send + Sync {
    /// Verifies the certificate and the proof of possession in one call, so that their signatures
    /// can form one batch.
    fn verify(&self, kernels: Kernels, presentation: &Presentation) -> VerifyResult;

    /// Whether the peer must send a raw public key (RFC 7250) and not certificates.
    fn requires_raw_key(&self) -> bool {
        false
    }

    /// The IDs to list in `trust_anchors`. With none, the extension is omitted.
    fn requested_trust_anchors(&self) -> &[TrustAnchorId] {
        &[]
    }
}

pub fn create_verifier(trust_store: TrustStore) -> Arc<dyn CertificateVerifier> {
    match trust_store {
        TrustStore::X509(roots) => Arc::new(roots),
        TrustStore::Mtc(roots) => Arc::new(roots),
        TrustStore::RawPublicKeys(keys) => Arc::new(keys),
    }
}

/// The binary form of each ID that `verifier` requests.
pub(crate) fn list_requested_ids(verifier: &dyn CertificateVerifier) -> Vec<&[u8]> {
    verifier.requested_trust_anchors().iter().map(TrustAnchorId::as_bytes).collect()
}

impl CertificateVerifier for Roots {
    fn verify(&self, kernels: Kernels, presentation: &Presentation) -> VerifyResult {
        let Presentation { chain, ocsp_response, purpose, now, proof } = *presentation;
        verify_peer_with_ocsp(kernels, self, chain, ocsp_response, purpose, now, proof)
            .map(|algorithm| (algorithm, CertificateType::X509))
    }
}

impl CertificateVerifier for MtcRoots {
    fn verify(&self, kernels: Kernels, presentation: &Presentation) -> VerifyResult {
        self.verify_peer(kernels, presentation)
    }

    fn requested_trust_anchors(&self) -> &[TrustAnchorId] {
        self.requested_ids()
    }
}

impl CertificateVerifier for TrustedKeys {
    fn verify(&self, kernels: Kernels, presentation: &Presentation) -> VerifyResult {
        Ok((self.verify_peer(kernels, presentation)?, CertificateType::RawPublicKey))
    }

    fn requires_raw_key(&self) -> bool {
        true
    }
}
