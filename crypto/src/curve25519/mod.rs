//! X25519 (RFC 7748) and Ed25519 (RFC 8032) on each code path.
//!
//! AWS-LC's public functions and pqlab-ifma validate their inputs. The other paths call AWS-LC's
//! internal routines, so this module repeats the checks of its public functions.

mod portable;
mod s2n_bignum;

use std::sync::OnceLock;

use aws_lc_sys as lc;
use pqlab_ifma::{Backend, SignedMessage};

use crate::{
    Kernels,
    secret::{constant_time_eq, zeroize_slice},
};
use s2n_bignum::Routines;

/// The order of the base point, little-endian.
const GROUP_ORDER: [u8; 32] = [
    0xed, 0xd3, 0xf5, 0x5c, 0x1a, 0x63, 0x12, 0x58, 0xd6, 0x9c, 0xf7, 0xa2, 0xde, 0xf9, 0xde, 0x14,
    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x10,
];

enum Implementation {
    AwsLc,
    Portable,
    S2nBignum(&'static Routines),
    Ifma(Backend),
}

impl Implementation {
    fn from_kernels(kernels: Kernels) -> Self {
        assert!(kernels.is_available(), "this CPU cannot run the {kernels} kernels");
        match kernels {
            Kernels::AwsLc | Kernels::Liboqs | Kernels::RustCrypto => Self::AwsLc,
            Kernels::Ifma => Self::Ifma(Backend::avx512().expect("the path is available")),
            Kernels::Portable => Self::Portable,
            Kernels::S2nBignumMulx | Kernels::S2nBignumSlowMultiplier => {
                Self::S2nBignum(&s2n_bignum::PRIMARY_ROUTINES)
            }
            Kernels::S2nBignumNoMulx | Kernels::S2nBignumFastMultiplier => {
                Self::S2nBignum(&s2n_bignum::ALT_ROUTINES)
            }
        }
    }
}

pub(crate) fn is_implemented_by(kernels: Kernels) -> bool {
    !matches!(kernels, Kernels::Liboqs | Kernels::RustCrypto)
}

pub(crate) fn x25519_derive_public_key(kernels: Kernels, private_key: &[u8; 32]) -> [u8; 32] {
    let mut public_key = [0; 32];
    match Implementation::from_kernels(kernels) {
        // SAFETY: both arrays have the 32 bytes that the function expects.
        Implementation::AwsLc => unsafe {
            lc::X25519_public_from_private(public_key.as_mut_ptr(), private_key.as_ptr())
        },
        Implementation::Portable => {
            portable::x25519_derive_public_key(&mut public_key, private_key)
        }
        Implementation::S2nBignum(routines) => {
            routines.x25519_derive_public_key(&mut public_key, private_key)
        }
        Implementation::Ifma(backend) => public_key = backend.x25519_public_key(private_key),
    }
    public_key
}

/// False if `peer_key` has low order, which makes the secret zero (RFC 8446, section 7.4.2).
#[must_use]
pub(crate) fn x25519_derive(
    kernels: Kernels,
    secret: &mut [u8; 32],
    private_key: &[u8; 32],
    peer_key: &[u8; 32],
) -> bool {
    match Implementation::from_kernels(kernels) {
        Implementation::AwsLc => {
            // SAFETY: the arrays have the 32 bytes that the function expects.
            let status =
                unsafe { lc::X25519(secret.as_mut_ptr(), private_key.as_ptr(), peer_key.as_ptr()) };
            return status == 1;
        }
        Implementation::Portable => portable::x25519_derive(secret, private_key, peer_key),
        Implementation::S2nBignum(routines) => {
            routines.x25519_derive(secret, private_key, peer_key)
        }
        Implementation::Ifma(backend) => {
            *secret = backend.x25519_derive(private_key, peer_key).unwrap_or_default()
        }
    }
    !constant_time_eq(secret, &[0; 32])
}

/// [`x25519_derive`] and then [`x25519_derive_public_key`], which the IFMA path computes faster in
/// one call.
pub(crate) fn x25519_respond(
    kernels: Kernels,
    secret: &mut [u8; 32],
    private_key: &[u8; 32],
    peer_key: &[u8; 32],
) -> Option<[u8; 32]> {
    if let Implementation::Ifma(backend) = Implementation::from_kernels(kernels) {
        let public_key;
        (public_key, *secret) = backend.x25519_respond(private_key, peer_key)?;
        return Some(public_key);
    }
    x25519_derive(kernels, secret, private_key, peer_key)
        .then(|| x25519_derive_public_key(kernels, private_key))
}

pub(crate) struct Ed25519Key {
    /// The seed and then the public key, as AWS-LC lays them out.
    key_pair: [[u8; 32]; 2],
    ifma_key: OnceLock<pqlab_ifma::SigningKey>,
}

impl Ed25519Key {
    pub(crate) fn from_seed(seed: &[u8; 32]) -> Self {
        let mut key = Self { key_pair: [[0; 32]; 2], ifma_key: OnceLock::new() };
        // SAFETY: the buffers have 32, 64 and 32 bytes, as the function expects.
        unsafe {
            lc::ED25519_keypair_from_seed(
                [0; 32].as_mut_ptr(),
                key.key_pair.as_mut_ptr().cast(),
                seed.as_ptr(),
            )
        };
        key
    }

    pub(crate) fn public_key(&self) -> &[u8; 32] {
        &self.key_pair[1]
    }

    pub(crate) fn sign(&self, kernels: Kernels, message: &[u8]) -> [u8; 64] {
        match Implementation::from_kernels(kernels) {
            Implementation::AwsLc => {
                let mut signature = [0; 64];
                // SAFETY: signature and key have 64 bytes, and `message` is readable for its
                // length.
                unsafe {
                    lc::ED25519_sign(
                        signature.as_mut_ptr(),
                        message.as_ptr(),
                        message.len(),
                        self.key_pair.as_ptr().cast(),
                    )
                };
                signature
            }
            Implementation::Ifma(backend) => self
                .ifma_key
                .get_or_init(|| backend.ed25519_expand(&self.key_pair[0]))
                .sign(message),
            Implementation::Portable => self.with_scalar_and_nonce(message, |scalar, nonce| {
                portable::ed25519_sign(scalar, nonce, self.public_key(), message)
            }),
            Implementation::S2nBignum(routines) => self
                .with_scalar_and_nonce(message, |scalar, nonce| {
                    routines.ed25519_sign(scalar, nonce, self.public_key(), message)
                }),
        }
    }

    /// Steps 1 and 2 of RFC 8032, section 5.1.6, repeated for each signature as AWS-LC does.
    fn with_scalar_and_nonce(
        &self,
        message: &[u8],
        sign: impl FnOnce(&[u8; 32], &mut [u8; 64]) -> [u8; 64],
    ) -> [u8; 64] {
        let mut expanded_key = hash_sha512(&[&self.key_pair[0]]);
        expanded_key[0] &= 0xf8;
        expanded_key[31] = expanded_key[31] & 0x3f | 0x40;
        let (scalar, prefix) = split_halves(&expanded_key);
        let mut nonce = hash_sha512(&[prefix, message]);
        let signature = sign(scalar, &mut nonce);
        zeroize_slice(&mut expanded_key);
        zeroize_slice(&mut nonce);
        signature
    }
}

impl Drop for Ed25519Key {
    fn drop(&mut self) {
        zeroize_slice(&mut self.key_pair[0]);
    }
}

pub(crate) fn ed25519_verify(
    kernels: Kernels,
    public_key: &[u8],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let (Ok(public_key), Ok(signature)) =
        (<&[u8; 32]>::try_from(public_key), <&[u8; 64]>::try_from(signature))
    else {
        return false;
    };
    let (r, s) = split_halves(signature);
    // RFC 8032, section 5.1.7: an unreduced S would make signatures malleable.
    let is_reduced = || s.iter().rev().lt(GROUP_ORDER.iter().rev());
    match Implementation::from_kernels(kernels) {
        // SAFETY: signature and key have 64 and 32 bytes, and `message` is readable for its length.
        Implementation::AwsLc => unsafe {
            lc::ED25519_verify(
                message.as_ptr(),
                message.len(),
                signature.as_ptr(),
                public_key.as_ptr(),
            ) == 1
        },
        Implementation::Ifma(backend) => {
            backend.ed25519_verify(SignedMessage { public_key, message, signature })
        }
        Implementation::Portable => {
            is_reduced() && portable::ed25519_compute_r(public_key, r, s, message) == Some(*r)
        }
        Implementation::S2nBignum(routines) => {
            is_reduced() && routines.ed25519_compute_r(public_key, r, s, message) == Some(*r)
        }
    }
}

fn split_halves(bytes: &[u8; 64]) -> (&[u8; 32], &[u8; 32]) {
    let (halves, _) = bytes.as_chunks();
    (&halves[0], &halves[1])
}

fn hash_sha512(parts: &[&[u8]]) -> [u8; 64] {
    let mut digest = [0; 64];
    let mut context = lc::SHA512_CTX::default();
    // SAFETY: the context is initialised first, each part is readable, and a digest has 64 bytes.
    unsafe {
        lc::SHA512_Init(&mut context);
        for part in parts {
            lc::SHA512_Update(&mut context, part.as_ptr().cast(), part.len());
        }
        lc::SHA512_Final(digest.as_mut_ptr(), &mut context);
    }
    zeroize_slice(&mut context.h);
    zeroize_slice(&mut context.p);
    digest
}
