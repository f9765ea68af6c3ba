//! Secret bytes: storage, comparison, random generation and zeroization.

use std::{fmt, ops::Deref};

/// A shared secret, a traffic secret or a MAC: up to 98 bytes, held inline and zeroed on drop.
#[derive(Clone)]
pub struct Secret {
    bytes: [u8; Self::CAPACITY],
    len: u8,
}

impl Secret {
    /// The longest is that of P-521 with ML-KEM.
    pub const CAPACITY: usize = 98;

    /// Panics if `bytes` is longer than [`Self::CAPACITY`].
    pub fn new(bytes: &[u8]) -> Self {
        let mut secret = Self::empty();
        secret.grow(bytes.len()).copy_from_slice(bytes);
        secret
    }

    pub(crate) fn empty() -> Self {
        Self { bytes: [0; Self::CAPACITY], len: 0 }
    }

    /// Appends `len` bytes and returns them to be filled.
    pub(crate) fn grow(&mut self, len: usize) -> &mut [u8] {
        let appended_bytes = &mut self.bytes[usize::from(self.len)..][..len];
        self.len += len as u8;
        appended_bytes
    }
}

impl Deref for Secret {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }
}

impl Drop for Secret {
    fn drop(&mut self) {
        zeroize_slice(&mut self.bytes);
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secret({} bytes)", self.len)
    }
}

/// Zeroes at the speed of `memset`; `Zeroize` stores one element at a time.
pub(crate) fn zeroize_slice<T: Copy + Default>(secret: &mut [T]) {
    secret.fill(T::default());
    zeroize::optimization_barrier(secret);
}

/// Equality in a time that depends on the lengths alone.
pub fn constant_time_eq(a: &[u8], b: &[u8]) -> bool {
    aws_lc_rs::constant_time::verify_slices_are_equal(a, b).is_ok()
}

/// Fills `bytes` from AWS-LC's generator.
pub fn fill_random(bytes: &mut [u8]) {
    aws_lc_rs::rand::fill(bytes).expect("AWS-LC aborts rather than return without randomness");
}
