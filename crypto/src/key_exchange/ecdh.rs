//! Diffie-Hellman on elliptic curves.

use aws_lc_rs::agreement;

use super::KeyShareError;
use crate::{Kernels, Secret, curve25519, fill_random, secret::zeroize_slice};

const UNCOMPRESSED_POINT_TAG: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Curve {
    X25519,
    P256,
    P384,
    P521,
}

impl Curve {
    pub(super) const fn point_len(self) -> usize {
        match self {
            Self::X25519 => 32,
            Self::P256 => 65,
            Self::P384 => 97,
            Self::P521 => 133,
        }
    }

    pub(super) fn is_implemented_by(self, kernels: Kernels) -> bool {
        match self {
            Self::X25519 => curve25519::is_implemented_by(kernels),
            Self::P256 | Self::P384 | Self::P521 => kernels == Kernels::AwsLc,
        }
    }

    /// Appends a fresh public key to `share`, and the shared secret to `secret`.
    pub(super) fn respond(
        self,
        kernels: Kernels,
        peer_key: &[u8],
        share: &mut Vec<u8>,
        secret: &mut Secret,
    ) -> Result<(), KeyShareError> {
        match &PrivateKey::generate(self) {
            PrivateKey::X25519(key) => {
                let (shared_secret, peer_key) = get_x25519_operands(secret, peer_key);
                let public_key = curve25519::x25519_respond(kernels, shared_secret, key, peer_key);
                share.extend(public_key.ok_or(KeyShareError::LowOrder)?);
            }
            key => {
                key.derive(kernels, peer_key, secret)?;
                key.append_public_key(kernels, share);
            }
        }
        Ok(())
    }
}

pub(super) enum PrivateKey {
    X25519([u8; 32]),
    Nist(agreement::PrivateKey),
}

impl PrivateKey {
    pub(super) fn generate(curve: Curve) -> Self {
        let algorithm = match curve {
            Curve::P256 => &agreement::ECDH_P256,
            Curve::P384 => &agreement::ECDH_P384,
            Curve::P521 => &agreement::ECDH_P521,
            Curve::X25519 => {
                let mut key = [0; 32];
                fill_random(&mut key);
                return Self::X25519(key);
            }
        };
        Self::Nist(
            agreement::PrivateKey::generate(algorithm).expect("key generation takes no input"),
        )
    }

    pub(super) fn append_public_key(&self, kernels: Kernels, share: &mut Vec<u8>) {
        match self {
            Self::X25519(key) => share.extend(curve25519::x25519_derive_public_key(kernels, key)),
            Self::Nist(key) => {
                share.extend(key.compute_public_key().expect("the key is valid").as_ref())
            }
        }
    }

    /// Appends the shared secret. `peer_key` has the length of a point.
    pub(super) fn derive(
        &self,
        kernels: Kernels,
        peer_key: &[u8],
        secret: &mut Secret,
    ) -> Result<(), KeyShareError> {
        match self {
            Self::X25519(key) => {
                let (shared_secret, peer_key) = get_x25519_operands(secret, peer_key);
                curve25519::x25519_derive(kernels, shared_secret, key, peer_key)
                    .then_some(())
                    .ok_or(KeyShareError::LowOrder)
            }
            // AWS-LC also accepts the hybrid form, which RFC 8446, section 4.2.8.2, forbids.
            Self::Nist(_) if peer_key[0] != UNCOMPRESSED_POINT_TAG => {
                Err(KeyShareError::NotOnCurve)
            }
            Self::Nist(key) => {
                let peer_key = agreement::UnparsedPublicKey::new(key.algorithm(), peer_key);
                agreement::agree(key, peer_key, KeyShareError::NotOnCurve, |shared_secret| {
                    secret.grow(shared_secret.len()).copy_from_slice(shared_secret);
                    Ok(())
                })
            }
        }
    }
}

fn get_x25519_operands<'a>(
    secret: &'a mut Secret,
    peer_key: &'a [u8],
) -> (&'a mut [u8; 32], &'a [u8; 32]) {
    let shared_secret = secret.grow(32).try_into().expect("32 bytes were added");
    (shared_secret, peer_key.try_into().expect("the share's length was checked"))
}

impl Drop for PrivateKey {
    fn drop(&mut self) {
        if let Self::X25519(key) = self {
            zeroize_slice(key);
        }
    }
}
