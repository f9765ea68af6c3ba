//! AWS-LC's C code for Curve25519, which it runs where s2n-bignum is not available.

use std::{ffi::c_int, ptr};

use crate::internal_symbols::aws_lc_internal;

// `dom2` is the prefix of Ed25519ctx and Ed25519ph; plain Ed25519 has none.
aws_lc_internal! {
    fn x25519_public_from_private_nohw(public_key: &mut [u8; 32], private_key: &[u8; 32]);
    fn x25519_scalar_mult_generic_nohw(secret: &mut [u8; 32], private_key: &[u8; 32], peer_key: &[u8; 32]);
    fn ed25519_sign_nohw(
        signature: &mut [u8; 64], nonce: &mut [u8; 64], scalar: &[u8; 32], public_key: &[u8; 32],
        message: *const u8, message_len: usize, dom2: *const u8, dom2_len: usize,
    );
    fn ed25519_verify_nohw(
        expected_r: &mut [u8; 32], public_key: &[u8; 32], r: &mut [u8; 32], s: &mut [u8; 32],
        message: *const u8, message_len: usize, dom2: *const u8, dom2_len: usize,
    ) -> c_int;
}

pub(super) fn x25519_derive_public_key(public_key: &mut [u8; 32], private_key: &[u8; 32]) {
    // SAFETY: the types carry the lengths. The function clamps the scalar.
    unsafe { x25519_public_from_private_nohw(public_key, private_key) }
}

pub(super) fn x25519_derive(secret: &mut [u8; 32], private_key: &[u8; 32], peer_key: &[u8; 32]) {
    // SAFETY: the types carry the lengths. The function clamps the scalar.
    unsafe { x25519_scalar_mult_generic_nohw(secret, private_key, peer_key) }
}

/// `scalar` is clamped, and `nonce` is an unreduced hash. Both are secret.
pub(super) fn ed25519_sign(
    scalar: &[u8; 32],
    nonce: &mut [u8; 64],
    public_key: &[u8; 32],
    message: &[u8],
) -> [u8; 64] {
    let mut signature = [0; 64];
    let (message_ptr, message_len) = (message.as_ptr(), message.len());
    // SAFETY: `message` is readable for its length, and the types carry the other lengths.
    unsafe {
        ed25519_sign_nohw(
            &mut signature,
            nonce,
            scalar,
            public_key,
            message_ptr,
            message_len,
            ptr::null(),
            0,
        )
    };
    signature
}

/// The encoding of `[S]B - [k]A`, or `None` if `public_key` is not a point.
pub(super) fn ed25519_compute_r(
    public_key: &[u8; 32],
    r: &[u8; 32],
    s: &[u8; 32],
    message: &[u8],
) -> Option<[u8; 32]> {
    let (mut expected_r, mut r, mut s) = ([0; 32], *r, *s);
    let (message_ptr, message_len) = (message.as_ptr(), message.len());
    // SAFETY: `message` is readable for its length, and the types carry the other lengths.
    let decode_status = unsafe {
        ed25519_verify_nohw(
            &mut expected_r,
            public_key,
            &mut r,
            &mut s,
            message_ptr,
            message_len,
            ptr::null(),
            0,
        )
    };
    (decode_status == 1).then_some(expected_r)
}
