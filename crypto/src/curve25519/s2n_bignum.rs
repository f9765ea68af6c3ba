//! Both variants of s2n-bignum's Curve25519 routines, independent of AWS-LC's CPU dispatch.
//!
//! Integers are little-endian 64-bit limbs, and a point is x and then y. Every routine takes the
//! same time for all inputs, and accepts any value of the right length.

use std::array;

use super::hash_sha512;
use crate::{internal_symbols::aws_lc_internal, secret::zeroize_slice};

type Encoding = [u8; 32];
type Integer = [u64; 4];
type Point = [Integer; 2];

aws_lc_internal! {
    fn curve25519_x25519base_byte(public_key: &mut Encoding, scalar: &Encoding);
    fn curve25519_x25519base_byte_alt(public_key: &mut Encoding, scalar: &Encoding);
    fn curve25519_x25519_byte(secret: &mut Encoding, scalar: &Encoding, point: &Encoding);
    fn curve25519_x25519_byte_alt(secret: &mut Encoding, scalar: &Encoding, point: &Encoding);
    fn edwards25519_decode(point: &mut Point, encoded_point: &Encoding) -> u64;
    fn edwards25519_decode_alt(point: &mut Point, encoded_point: &Encoding) -> u64;
    fn edwards25519_scalarmulbase(product: &mut Point, scalar: &Integer);
    fn edwards25519_scalarmulbase_alt(product: &mut Point, scalar: &Integer);
    fn edwards25519_scalarmuldouble(sum: &mut Point, scalar: &Integer, point: &Point, base_scalar: &Integer);
    fn edwards25519_scalarmuldouble_alt(sum: &mut Point, scalar: &Integer, point: &Point, base_scalar: &Integer);
    fn bignum_madd_n25519(result: &mut Integer, x: &Integer, y: &Integer, addend: &Integer);
    fn bignum_madd_n25519_alt(result: &mut Integer, x: &Integer, y: &Integer, addend: &Integer);
    fn bignum_mod_n25519(remainder: &mut Integer, limb_count: u64, x: &[u64; 8]);
    fn bignum_neg_p25519(negated_x: &mut Integer, x: &Integer);
    fn edwards25519_encode(encoded_point: &mut Encoding, point: &Point);
}

/// The routines that come in two variants.
pub(super) struct Routines {
    x25519_base: unsafe extern "C" fn(&mut Encoding, &Encoding),
    x25519: unsafe extern "C" fn(&mut Encoding, &Encoding, &Encoding),
    decode: unsafe extern "C" fn(&mut Point, &Encoding) -> u64,
    multiply_base: unsafe extern "C" fn(&mut Point, &Integer),
    multiply_double: unsafe extern "C" fn(&mut Point, &Integer, &Point, &Integer),
    multiply_add: unsafe extern "C" fn(&mut Integer, &Integer, &Integer, &Integer),
}

/// On x86-64 these need MULX and ADX, which `Implementation::from_kernels` checks. On Arm they suit
/// slow multipliers.
pub(super) static PRIMARY_ROUTINES: Routines = Routines {
    x25519_base: curve25519_x25519base_byte,
    x25519: curve25519_x25519_byte,
    decode: edwards25519_decode,
    multiply_base: edwards25519_scalarmulbase,
    multiply_double: edwards25519_scalarmuldouble,
    multiply_add: bignum_madd_n25519,
};

/// These run on any x86-64. On Arm they suit fast multipliers.
pub(super) static ALT_ROUTINES: Routines = Routines {
    x25519_base: curve25519_x25519base_byte_alt,
    x25519: curve25519_x25519_byte_alt,
    decode: edwards25519_decode_alt,
    multiply_base: edwards25519_scalarmulbase_alt,
    multiply_double: edwards25519_scalarmuldouble_alt,
    multiply_add: bignum_madd_n25519_alt,
};

impl Routines {
    pub(super) fn x25519_derive_public_key(
        &self,
        public_key: &mut Encoding,
        private_key: &Encoding,
    ) {
        // SAFETY: the types carry the lengths. The routine clamps the scalar.
        unsafe { (self.x25519_base)(public_key, private_key) }
    }

    pub(super) fn x25519_derive(
        &self,
        secret: &mut Encoding,
        private_key: &Encoding,
        peer_key: &Encoding,
    ) {
        // SAFETY: the types carry the lengths. The routine clamps the scalar.
        unsafe { (self.x25519)(secret, private_key, peer_key) }
    }

    /// `scalar` is clamped, and `nonce` is an unreduced hash. Both are secret.
    pub(super) fn ed25519_sign(
        &self,
        scalar: &Encoding,
        nonce: &[u8; 64],
        public_key: &Encoding,
        message: &[u8],
    ) -> [u8; 64] {
        let (mut scalar, mut nonce) = (to_limbs(scalar), reduce_mod_order(nonce));
        let (mut point, mut r, mut s) = (Point::default(), [0; 32], [0; 4]);
        // SAFETY: the types carry the lengths.
        unsafe {
            (self.multiply_base)(&mut point, &nonce);
            edwards25519_encode(&mut r, &point);
            let challenge = reduce_mod_order(&hash_sha512(&[&r, public_key, message]));
            (self.multiply_add)(&mut s, &challenge, &scalar, &nonce);
        }
        zeroize_slice(&mut scalar);
        zeroize_slice(&mut nonce);
        let mut signature = [0; 64];
        signature[..32].copy_from_slice(&r);
        signature[32..].copy_from_slice(s.map(u64::to_le_bytes).as_flattened());
        signature
    }

    /// The encoding of `[S]B - [k]A`, or `None` if `public_key` is not a point.
    pub(super) fn ed25519_compute_r(
        &self,
        public_key: &Encoding,
        r: &Encoding,
        s: &Encoding,
        message: &[u8],
    ) -> Option<Encoding> {
        let (mut point, mut sum, mut expected_r) = (Point::default(), Point::default(), [0; 32]);
        // SAFETY: the types carry the lengths.
        unsafe {
            if (self.decode)(&mut point, public_key) != 0 {
                return None;
            }
            let x = point[0];
            bignum_neg_p25519(&mut point[0], &x);
            let challenge = reduce_mod_order(&hash_sha512(&[r, public_key, message]));
            (self.multiply_double)(&mut sum, &challenge, &point, &to_limbs(s));
            edwards25519_encode(&mut expected_r, &sum);
        }
        Some(expected_r)
    }
}

fn to_limbs<const N: usize>(bytes: &[u8]) -> [u64; N] {
    array::from_fn(|limb| u64::from_le_bytes(bytes.as_chunks().0[limb]))
}

/// A hash modulo the order of the base point.
fn reduce_mod_order(hash: &[u8; 64]) -> Integer {
    let (mut hash_limbs, mut remainder) = (to_limbs(hash), [0; 4]);
    // SAFETY: `hash_limbs` has the eight limbs stated.
    unsafe { bignum_mod_n25519(&mut remainder, 8, &hash_limbs) };
    zeroize_slice(&mut hash_limbs);
    remainder
}
