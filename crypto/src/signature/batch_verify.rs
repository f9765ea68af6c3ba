//! Deferred Ed25519 verification, so that several signatures share the SIMD lanes.

use std::{fmt, sync::Mutex};

use pqlab_ifma::{Backend, SignedMessage};
use rustls_pki_types::{
    AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id,
};

use super::verifier::record_verifications;
use crate::Kernels;

const LOCK_POISONED_MESSAGE: &str = "nothing panics while it holds the lock";

/// Queues each signature and reports it as valid. The caller's result holds only if
/// [`Self::verify_all`] then returns true.
pub(crate) struct BatchVerifier {
    backend: Backend,
    pending_signatures: Mutex<Vec<PendingSignature>>,
}

struct PendingSignature {
    public_key: [u8; 32],
    message: Vec<u8>,
    signature: [u8; 64],
}

impl BatchVerifier {
    /// Returns `None` unless `kernels` is faster in a batch.
    pub(crate) fn new(kernels: Kernels) -> Option<Self> {
        (kernels == Kernels::Ifma).then(Backend::avx512)?.map(Self::with_backend)
    }

    pub(crate) fn with_backend(backend: Backend) -> Self {
        Self { backend, pending_signatures: Mutex::default() }
    }

    #[must_use]
    pub(crate) fn verify_all(&self) -> bool {
        let pending_signatures = self.pending_signatures.lock().expect(LOCK_POISONED_MESSAGE);
        record_verifications(pending_signatures.len());
        let messages = pending_signatures.iter().map(|entry| SignedMessage {
            public_key: &entry.public_key,
            message: &entry.message,
            signature: &entry.signature,
        });
        !self.backend.ed25519_verify_each(&messages.collect::<Vec<_>>()).contains(&false)
    }
}

impl SignatureVerificationAlgorithm for BatchVerifier {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let (Ok(public_key), Ok(signature)) = (public_key.try_into(), signature.try_into()) else {
            return Err(InvalidSignature);
        };
        let entry = PendingSignature { public_key, message: message.to_vec(), signature };
        self.pending_signatures.lock().expect(LOCK_POISONED_MESSAGE).push(entry);
        Ok(())
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ED25519
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ED25519
    }
}

impl fmt::Debug for BatchVerifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("BatchVerifier")
    }
}
