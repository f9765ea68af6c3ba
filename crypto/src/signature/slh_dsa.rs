//! RustCrypto's SLH-DSA (FIPS 205), on byte strings. Signatures are pure, with an empty context, as
//! TLS and X.509 require, and hedged, as is OpenSSL's default.

use std::convert::Infallible;

use slh_dsa::{
    Signature, SigningKey, VerifyingKey,
    signature::{
        RandomizedSigner, Verifier,
        rand_core::{TryCryptoRng, TryRng, utils::next_word_via_fill},
    },
};
use zeroize::Zeroizing;

use crate::fill_random;

/// The operations of one parameter set. A private key's second half is its public key.
#[derive(Clone, Copy)]
pub(super) struct SlhDsa {
    pub(super) generate_private_key: fn() -> Zeroizing<Vec<u8>>,
    /// Takes a private key and a message. Panics if the key has the wrong length.
    pub(super) sign_message: fn(&[u8], &[u8]) -> Vec<u8>,
    /// Takes a public key, a message and a signature.
    pub(super) verify_signature: fn(&[u8], &[u8], &[u8]) -> bool,
}

impl SlhDsa {
    pub(super) const fn new<P: slh_dsa::ParameterSet>() -> Self {
        Self {
            generate_private_key: || SigningKey::<P>::new(&mut AwsLcRng).to_vec().into(),
            sign_message: |private_key, message| {
                let key = SigningKey::<P>::try_from(private_key).expect("the length was checked");
                key.sign_with_rng(&mut AwsLcRng, message).to_vec()
            },
            verify_signature: |public_key, message, signature| {
                VerifyingKey::<P>::try_from(public_key)
                    .and_then(|key| key.verify(message, &Signature::try_from(signature)?))
                    .is_ok()
            },
        }
    }
}

struct AwsLcRng;

impl TryRng for AwsLcRng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        fill_random(bytes);
        Ok(())
    }
}

impl TryCryptoRng for AwsLcRng {}
