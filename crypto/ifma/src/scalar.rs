//! Arithmetic modulo the prime order L of the base point, in constant time.

use std::hint::black_box;

use crate::uint::{self, U256, add_multiple, subtract};

pub const L: U256 = [0x5812_631a_5cf5_d3ed, 0x14de_f9de_a2f7_9cd6, 0, 1 << 60];
/// -1/L modulo 2^64.
const NEGATED_L_INVERSE: u64 = 0xd2b5_1da3_1254_7e1b;
/// 2^512 modulo L.
const R_SQUARED: U256 =
    [0xa406_11e3_449c_0f01, 0xd00e_1ba7_6885_9347, 0xceec_73d2_17f5_be65, 0x0399_411b_7c30_9a3d];

/// Adds L, modulo 2^256, if the secret `condition` holds.
pub fn add_order_if(a: U256, condition: bool) -> U256 {
    // `black_box` prevents the compiler from branching on `condition`.
    add_multiple(a, L, black_box(condition.into())).0
}

/// For `a` below 2L.
fn reduce_once(a: U256) -> U256 {
    let (difference, is_negative) = subtract(a, L);
    add_order_if(difference, is_negative)
}

/// For any `a`. L is just above 2^252, so the top four bits are the quotient or one more.
fn reduce(a: U256) -> U256 {
    let (multiple, _) = add_multiple([0; 4], L, a[3] >> 60);
    let (difference, is_negative) = subtract(a, multiple);
    add_order_if(difference, is_negative)
}

/// ab / 2^256, for `a` below L and any `b`.
fn montgomery_multiply(a: U256, b: U256) -> U256 {
    let mut sum = [0; 4];
    for word in b {
        let (low_words, carry) = add_multiple(sum, a, word);
        let (low_words, reduction_carry) =
            add_multiple(low_words, L, low_words[0].wrapping_mul(NEGATED_L_INVERSE));
        sum = [low_words[1], low_words[2], low_words[3], carry + reduction_carry];
    }
    reduce_once(sum)
}

/// For both below L.
pub fn add(a: U256, b: U256) -> U256 {
    reduce_once(add_multiple(a, b, 1).0)
}

/// For any `a` and `b`.
pub fn mul(a: U256, b: U256) -> U256 {
    montgomery_multiply(montgomery_multiply(R_SQUARED, a), b)
}

/// A 512-bit little-endian integer modulo L.
pub fn from_hash(hash: &[u8; 64]) -> U256 {
    let get_half = |i: usize| uint::from_bytes(&hash.as_chunks().0[i]);
    add(reduce(get_half(0)), montgomery_multiply(R_SQUARED, get_half(1)))
}

/// The secret scalar of RFC 7748, section 5, and RFC 8032, section 5.1.5.
pub fn clamp(bytes: &[u8; 32]) -> U256 {
    let [a, b, c, d] = uint::from_bytes(bytes);
    [a & !7, b, c, d & (u64::MAX >> 1) | 1 << 62]
}
