//! Ed25519 keys and signing (RFC 8032, sections 5.1.5 and 5.1.6).

use zeroize::Zeroizing;

use crate::base_point::Tables;
use crate::decode::encode;
use crate::hash::hash_sha512;
use crate::lanes::Lanes;
use crate::uint::{self, U256};
use crate::{Backend, scalar};

/// An Ed25519 private key. It is zeroed on drop.
pub struct SigningKey {
    backend: Backend,
    seed: Zeroizing<[u8; 32]>,
    public_key: [u8; 32],
}

impl SigningKey {
    pub(crate) fn expand(backend: Backend, seed: &[u8; 32]) -> Self {
        let scalar = Zeroizing::new(scalar::clamp(&hash_sha512(&[seed]).as_chunks().0[0]));
        Self {
            backend,
            seed: Zeroizing::new(*seed),
            public_key: (backend.0.encode_base_multiple)(&backend.0.tables, &scalar),
        }
    }

    pub fn public_key(&self) -> &[u8; 32] {
        &self.public_key
    }

    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        let kernels = self.backend.0;
        // Hashed for each signature, as AWS-LC does, so that both do the same work in a benchmark.
        let expanded_key = hash_sha512(&[&*self.seed]);
        let halves = expanded_key.as_chunks().0;
        let secret = Zeroizing::new(scalar::clamp(&halves[0]));
        let nonce = Zeroizing::new(scalar::from_hash(&hash_sha512(&[&halves[1], message])));
        let r = (kernels.encode_base_multiple)(&kernels.tables, &nonce);
        let k = scalar::from_hash(&hash_sha512(&[&r, &self.public_key, message]));
        let s = scalar::add(*nonce, scalar::mul(k, *secret));
        let mut signature = [0; 64];
        signature.copy_from_slice([r, uint::to_bytes(s)].as_flattened());
        signature
    }
}

/// The encoding of a secret `scalar` times the base point.
pub(crate) fn encode_base_multiple<L: Lanes>(tables: &Tables, scalar: &U256) -> [u8; 32] {
    encode(L::run_with_target_features(
        #[inline(always)]
        || tables.multiply::<L>(scalar).0.carry().divide_by_lane_2(),
    ))
}
