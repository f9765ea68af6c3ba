//! Writes a public scalar as a fraction of two half-size scalars, which halves a verification's
//! doublings (Antipa and others, "Accelerated verification of ECDSA signatures").
//!
//! The modulus is 8L, the order of the whole curve, and the denominator is odd and below L. So
//! multiplying by it is a bijection on all points, and points of small order do not change the
//! result.

use crate::scalar::L;
use crate::uint::{U256, add_multiple, bit_length, is_less, subtract};

/// k * denominator = ±numerator modulo 8L. The numerator is rarely much longer than 128 bits.
#[derive(Clone, Copy)]
pub struct Fraction {
    pub numerator: U256,
    pub denominator: u128,
    pub is_negative: bool,
}

/// Euclid's algorithm on (8L, k), stopped halfway, for `k` below L.
///
/// The two fractions keep opposite signs and coprime denominators, and n0 d1 + n1 d0 = 8L, which
/// bounds each denominator by the other's numerator.
pub fn split_scalar(k: U256) -> Fraction {
    let mut large_fraction =
        Fraction { numerator: multiply_by_word(L, 8), denominator: 0, is_negative: true };
    let mut small_fraction = Fraction { numerator: k, denominator: 1, is_negative: false };
    while bit_length(small_fraction.numerator) > 128 {
        if !divide_by_leading_words(&mut large_fraction, &mut small_fraction) {
            subtract_shifted_fraction(&mut large_fraction, &small_fraction);
        }
        if is_less(large_fraction.numerator, small_fraction.numerator) {
            (large_fraction, small_fraction) = (small_fraction, large_fraction);
        }
    }
    if small_fraction.denominator % 2 == 1 { small_fraction } else { large_fraction }
}

fn multiply_by_word(a: U256, factor: u64) -> U256 {
    add_multiple([0; 4], a, factor).0
}

/// Lehmer's method: runs the steps that the top 64 bits determine. Returns false if there are none.
fn divide_by_leading_words(large_fraction: &mut Fraction, small_fraction: &mut Fraction) -> bool {
    let shift = bit_length(large_fraction.numerator) - 64;
    let get_leading_word = |n: U256| {
        let get_word = |i: u32| u128::from(n.get(i as usize).copied().unwrap_or(0));
        ((get_word(shift / 64 + 1) << 64 | get_word(shift / 64)) >> (shift % 64)) as u64
    };
    let (mut a, mut b) =
        (get_leading_word(large_fraction.numerator), get_leading_word(small_fraction.numerator));
    // Factors stay below 2^31, so the truncated bits cannot change a remainder above this by more
    // than a quarter.
    let min_reliable_remainder = 1 << 33;
    let threshold = min_reliable_remainder.max(1 << 128_u32.saturating_sub(shift));
    let (mut a_coefficients, mut b_coefficients, mut step_count) = ([1, 0], [0, 1], 0);
    while b >= threshold && a % b >= min_reliable_remainder {
        let quotient = a / b;
        (a, b) = (b, a % b);
        (a_coefficients, b_coefficients) =
            (b_coefficients, [0, 1].map(|i| a_coefficients[i] + quotient * b_coefficients[i]));
        step_count += 1;
    }
    let combine_fractions = |[x, y]: [u64; 2], is_negated: bool| {
        let (large_multiple, small_multiple) = (
            multiply_by_word(large_fraction.numerator, x),
            multiply_by_word(small_fraction.numerator, y),
        );
        Fraction {
            numerator: if is_negated {
                subtract(small_multiple, large_multiple)
            } else {
                subtract(large_multiple, small_multiple)
            }
            .0,
            denominator: u128::from(x) * large_fraction.denominator
                + u128::from(y) * small_fraction.denominator,
            is_negative: large_fraction.is_negative != is_negated,
        }
    };
    (*large_fraction, *small_fraction) = (
        combine_fractions(a_coefficients, step_count % 2 == 1),
        combine_fractions(b_coefficients, step_count % 2 == 0),
    );
    step_count > 0
}

/// Subtracts a power of two times `small_fraction` from `large_fraction`.
fn subtract_shifted_fraction(large_fraction: &mut Fraction, small_fraction: &Fraction) {
    let length_difference =
        bit_length(large_fraction.numerator) - bit_length(small_fraction.numerator);
    let shift = length_difference.saturating_sub(1);
    let multiple = multiply_by_word(
        multiply_by_word(small_fraction.numerator, 1 << (shift / 2)),
        1 << shift.div_ceil(2),
    );
    large_fraction.numerator = subtract(large_fraction.numerator, multiple).0;
    large_fraction.denominator += small_fraction.denominator << shift;
}
