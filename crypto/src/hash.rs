//! SHA-2, HMAC and HKDF with no heap allocation.
//!
//! Each side of a handshake derives about twenty secrets from a few keys. AWS-LC's HMAC and HKDF
//! repeat the key setup for each, so both are implemented here on its hash functions.

use std::{mem::MaybeUninit, ops::Deref};

use aws_lc_sys as lc;

use crate::secret::{Secret, zeroize_slice};

const MAX_DIGEST_LEN: usize = 48;
const MAX_BLOCK_LEN: usize = 128;

/// A cipher suite's hash function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hash {
    Sha256,
    Sha384,
}

impl Hash {
    pub const fn output_len(self) -> usize {
        match self {
            Self::Sha256 => 32,
            Self::Sha384 => 48,
        }
    }

    const fn block_len(self) -> usize {
        match self {
            Self::Sha256 => 64,
            Self::Sha384 => 128,
        }
    }

    pub fn start(self) -> HashContext {
        // SAFETY: all zeros is a valid value of both contexts, and Init is given one to overwrite.
        HashContext(unsafe {
            match self {
                Self::Sha256 => {
                    let mut context = MaybeUninit::zeroed();
                    lc::SHA256_Init(context.as_mut_ptr());
                    State::Sha256(context.assume_init())
                }
                Self::Sha384 => {
                    let mut context = MaybeUninit::zeroed();
                    lc::SHA384_Init(context.as_mut_ptr());
                    State::Sha384(context.assume_init())
                }
            }
        })
    }

    pub fn digest(self, data: &[u8]) -> Digest {
        let mut context = self.start();
        context.update(data);
        context.finish()
    }

    /// HKDF-Extract (RFC 5869, section 2.2).
    pub fn extract(self, salt: &[u8], input: &[u8]) -> Secret {
        HmacKey::new(self, salt).sign(&[input])
    }
}

/// A hash of public data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest {
    bytes: [u8; MAX_DIGEST_LEN],
    hash: Hash,
}

impl Deref for Digest {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.hash.output_len()]
    }
}

/// An incremental hash computation.
#[derive(Clone)]
pub struct HashContext(State);

#[derive(Clone)]
enum State {
    Sha256(lc::SHA256_CTX),
    Sha384(lc::SHA512_CTX),
}

impl HashContext {
    pub fn hash(&self) -> Hash {
        match self.0 {
            State::Sha256(_) => Hash::Sha256,
            State::Sha384(_) => Hash::Sha384,
        }
    }

    pub fn update(&mut self, data: &[u8]) {
        let (data_ptr, len) = (data.as_ptr().cast(), data.len());
        // SAFETY: the context is initialised, and `data` is readable for its length.
        unsafe {
            match &mut self.0 {
                State::Sha256(context) => lc::SHA256_Update(context, data_ptr, len),
                State::Sha384(context) => lc::SHA384_Update(context, data_ptr, len),
            };
        }
    }

    /// The hash of what has been added so far.
    pub fn compute_digest(&self) -> Digest {
        self.clone().finish()
    }

    pub fn finish(mut self) -> Digest {
        let mut digest = Digest { bytes: [0; MAX_DIGEST_LEN], hash: self.hash() };
        self.finish_into(&mut digest.bytes);
        digest
    }

    fn finish_into(&mut self, output: &mut [u8]) {
        assert!(output.len() >= self.hash().output_len());
        // SAFETY: the context is initialised, and `output` is long enough for the digest.
        unsafe {
            match &mut self.0 {
                State::Sha256(context) => lc::SHA256_Final(output.as_mut_ptr(), context),
                State::Sha384(context) => lc::SHA384_Final(output.as_mut_ptr(), context),
            };
        }
    }
}

impl Drop for HashContext {
    fn drop(&mut self) {
        match &mut self.0 {
            State::Sha256(context) => {
                zeroize_slice(&mut context.h);
                zeroize_slice(&mut context.data);
            }
            State::Sha384(context) => {
                zeroize_slice(&mut context.h);
                zeroize_slice(&mut context.p);
            }
        }
    }
}

/// An HMAC key (RFC 2104) with both pads hashed, which halves the cost of each further use.
#[derive(Clone)]
pub struct HmacKey {
    inner: HashContext,
    outer: HashContext,
}

impl HmacKey {
    pub fn new(hash: Hash, key: &[u8]) -> Self {
        let mut block = [0; MAX_BLOCK_LEN];
        let block = &mut block[..hash.block_len()];
        if key.len() > block.len() {
            let mut context = hash.start();
            context.update(key);
            context.finish_into(block);
        } else {
            block[..key.len()].copy_from_slice(key);
        }
        let mut hmac_key = Self { inner: hash.start(), outer: hash.start() };
        for (context, pad) in [(&mut hmac_key.inner, 0x36), (&mut hmac_key.outer, 0x36 ^ 0x5c)] {
            block.iter_mut().for_each(|byte| *byte ^= pad);
            context.update(block);
        }
        zeroize_slice(block);
        hmac_key
    }

    pub fn hash(&self) -> Hash {
        self.inner.hash()
    }

    /// The MAC of the concatenation of `parts`.
    pub fn sign(&self, parts: &[&[u8]]) -> Secret {
        self.compute_mac(parts.iter().copied())
    }

    /// HKDF-Expand (RFC 5869, section 2.3) of this key, with the concatenation of `info`.
    /// Panics if `output` is longer than 255 digests.
    pub fn expand(&self, info: &[&[u8]], output: &mut [u8]) {
        let mut block = Secret::empty();
        for (index, chunk) in output.chunks_mut(self.hash().output_len()).enumerate() {
            let counter = [u8::try_from(index + 1).expect("HKDF yields at most 255 blocks")];
            let parts = [&*block].into_iter().chain(info.iter().copied()).chain([&counter[..]]);
            block = self.compute_mac(parts);
            chunk.copy_from_slice(&block[..chunk.len()]);
        }
    }

    /// [`Self::expand`] into a secret of `len` bytes.
    pub fn expand_secret(&self, info: &[&[u8]], len: usize) -> Secret {
        let mut secret = Secret::empty();
        self.expand(info, secret.grow(len));
        secret
    }

    fn compute_mac<'a>(&self, parts: impl Iterator<Item = &'a [u8]>) -> Secret {
        let mut mac = Secret::empty();
        let output = mac.grow(self.hash().output_len());
        let mut inner = self.inner.clone();
        parts.for_each(|part| inner.update(part));
        inner.finish_into(output);
        let mut outer = self.outer.clone();
        outer.update(output);
        outer.finish_into(output);
        mac
    }
}
