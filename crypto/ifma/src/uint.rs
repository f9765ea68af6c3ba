//! 256-bit unsigned integers, as little-endian words. All but `bit_length` take constant time.

use std::array::from_fn;

pub type U256 = [u64; 4];

#[inline]
pub fn from_bytes(bytes: &[u8; 32]) -> U256 {
    from_fn(|i| u64::from_le_bytes(bytes.as_chunks().0[i]))
}

#[inline]
pub fn to_bytes(words: U256) -> [u8; 32] {
    let mut bytes = [0; 32];
    bytes.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
    bytes
}

/// a + b * factor: the low 256 bits, and the word above them.
#[inline(always)]
pub fn add_multiple(a: U256, b: U256, factor: u64) -> (U256, u64) {
    let (mut sum, mut carry) = ([0; 4], 0);
    for i in 0..4 {
        let wide_sum = u128::from(a[i]) + u128::from(b[i]) * u128::from(factor) + u128::from(carry);
        (sum[i], carry) = (wide_sum as u64, (wide_sum >> 64) as u64);
    }
    (sum, carry)
}

/// a - b modulo 2^256, and whether a is less than b.
#[inline(always)]
pub fn subtract(a: U256, b: U256) -> (U256, bool) {
    let (mut difference, mut borrow) = ([0; 4], false);
    for i in 0..4 {
        let (word, first_borrow) = a[i].overflowing_sub(b[i]);
        let (word, second_borrow) = word.overflowing_sub(borrow.into());
        (difference[i], borrow) = (word, first_borrow | second_borrow);
    }
    (difference, borrow)
}

pub fn is_less(a: U256, b: U256) -> bool {
    subtract(a, b).1
}

pub fn bit_length(a: U256) -> u32 {
    let top_index = a.iter().rposition(|&word| word != 0);
    top_index.map_or(0, |i| 64 * (i as u32 + 1) - a[i].leading_zeros())
}
