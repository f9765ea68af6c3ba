//! SHA-512 from RustCrypto, whose AVX2 code also runs on AMD's CPUs. AWS-LC's does not.

use std::hint::black_box;
use std::ops::Deref;

use sha2::{Digest, Sha512};

/// Zeroed on drop with vector stores. `zeroize` writes single bytes, which is measurably slower.
pub struct Hash([u8; 64]);

impl Deref for Hash {
    type Target = [u8; 64];

    fn deref(&self) -> &[u8; 64] {
        &self.0
    }
}

impl Drop for Hash {
    fn drop(&mut self) {
        self.0 = [0; 64];
        black_box(&self.0);
    }
}

/// Hashes the concatenation of `parts`.
pub fn hash_sha512(parts: &[&[u8]]) -> Hash {
    let (mut context, mut hash) = (Sha512::new(), Hash([0; 64]));
    parts.iter().for_each(|part| context.update(part));
    context.finalize_into_reset((&mut hash.0).into());
    // Its buffer still holds the last block.
    context.update([0; 127]);
    black_box(&context);
    hash
}
