//! Ed25519 verification of up to four signatures in parallel lanes. Nothing here is secret.
//!
//! A signature is valid if S B - k A - R is the identity. With k = u/v, that holds exactly when
//! (v S) B - u A - v R is: four scalars of about 128 bits, once v S is split in two. Each signature
//! has its own quads, and no sum mixes two signatures.

use std::array::from_fn;

use crate::base_point::Tables;
use crate::decode::decode;
use crate::edwards::{Addends, Points, Selection};
use crate::element::Element;
use crate::field::StoredVector;
use crate::half_size_scalars::split_scalar;
use crate::hash::hash_sha512;
use crate::lanes::Lanes;
use crate::uint::{self, U256};
use crate::{SignedMessage, scalar};

pub const MAX_BATCH_SIZE: usize = 4;

/// A scalar in radix 16, lowest first, with digits from -8 to 8.
type Digits = [i8; 65];

/// One signature's sum. Each array has the two halves: (A, R), or (B, 2^128 B).
struct Equation {
    points: [[Element; 2]; 2],
    digits: [Digits; 2],
    /// v S in radix 256; 16 digits for each half.
    base_digits: [i8; 32],
}

impl Equation {
    fn new(signed_message: &SignedMessage, points: [[Element; 2]; 2]) -> Option<Self> {
        let (r, s) = signed_message.split_signature();
        let s = uint::from_bytes(s);
        if !uint::is_less(s, scalar::L) {
            return None;
        }
        let k = split_scalar(scalar::from_hash(&hash_sha512(&[
            r,
            signed_message.public_key,
            signed_message.message,
        ])));
        let v = [k.denominator as u64, (k.denominator >> 64) as u64, 0, 0];
        // Adding 128 to every digit and subtracting it again leaves digits from -128 to 127.
        let (offset, _) = uint::add_multiple(scalar::mul(v, s), [0x8080_8080_8080_8080; 4], 1);
        Some(Self {
            points,
            digits: [to_signed_digits(k.numerator, !k.is_negative), to_signed_digits(v, true)],
            base_digits: uint::to_bytes(offset).map(|byte| (byte ^ 0x80).cast_signed()),
        })
    }
}

fn to_signed_digits(magnitude: U256, is_negative: bool) -> Digits {
    let (offset, carry) = uint::add_multiple(magnitude, [0x8888_8888_8888_8888; 4], 1);
    let sign = if is_negative { -1 } else { 1 };
    let mut digits = [sign * carry as i8; 65];
    for (pair, byte) in digits.as_chunks_mut().0.iter_mut().zip(uint::to_bytes(offset)) {
        *pair = [byte & 15, byte >> 4].map(|nibble| sign * (nibble.cast_signed() - 8));
    }
    digits
}

/// Writes a result for each of at most [`MAX_BATCH_SIZE`] signatures.
pub fn verify<L: Lanes>(tables: &Tables, signed_messages: &[SignedMessage], results: &mut [bool]) {
    let encodings: Vec<_> = signed_messages
        .iter()
        .flat_map(|signed_message| [signed_message.public_key, signed_message.split_signature().0])
        .collect();
    let points = decode::<L>(&encodings);
    let equations: [_; MAX_BATCH_SIZE] =
        from_fn(|i| Equation::new(signed_messages.get(i)?, [points[2 * i]?, points[2 * i + 1]?]));
    let well_formed_equations: Vec<_> = equations.iter().flatten().collect();
    let equation_results = match well_formed_equations.len() {
        0 => Vec::new(),
        1 => check_equations::<L, 1, 1>(tables, &well_formed_equations),
        2 => check_equations::<L, 2, 1>(tables, &well_formed_equations),
        _ => check_equations::<L, 2, 2>(tables, &well_formed_equations),
    };
    let mut equation_results = equation_results.into_iter();
    for (is_valid, equation) in results.iter_mut().zip(&equations) {
        *is_valid = equation.is_some() && equation_results.next() == Some(true);
    }
}

/// Whether each sum is the identity. Each vector serves `EQUATIONS_PER_VECTOR` equations: with one,
/// a quad sums one half of it, and with two, both halves of its own.
fn check_equations<L: Lanes, const VECTOR_COUNT: usize, const EQUATIONS_PER_VECTOR: usize>(
    tables: &Tables,
    equations: &[&Equation],
) -> Vec<bool> {
    let multiples = build_multiple_tables::<L>(equations);
    // A quad without an equation repeats the last one.
    let get_equation_index = |vector: usize, quad: usize| {
        (EQUATIONS_PER_VECTOR * vector + quad % EQUATIONS_PER_VECTOR).min(equations.len() - 1)
    };
    let all_digits = equations.iter().flat_map(|equation| &equation.digits);
    let top_index = all_digits.filter_map(|digits| digits.iter().rposition(|&digit| digit != 0));
    let top_index = top_index.fold(30, usize::max);

    let sums = L::run_with_target_features(
        #[inline(always)]
        || {
            let mut sums = [Points::<L>::identity(); VECTOR_COUNT];
            for digit_index in (0..=top_index).rev() {
                for _ in 0..if digit_index == top_index { 0 } else { 4 } {
                    Points::double_each(&mut sums);
                }
                let has_base_digit = digit_index % 2 == 0 && digit_index < 32;
                for term in 0..EQUATIONS_PER_VECTOR << usize::from(has_base_digit) {
                    let halves = if EQUATIONS_PER_VECTOR == 1 { [0, 1] } else { [term % 2; 2] };
                    let mut addends = [Addends(StoredVector::default().load()); VECTOR_COUNT];
                    for (vector, addend) in addends.iter_mut().enumerate() {
                        let get_entry = |quad: usize| {
                            let (i, half) = (get_equation_index(vector, quad), halves[quad]);
                            let (table, digit) = if term < EQUATIONS_PER_VECTOR {
                                (&multiples[i][..], equations[i].digits[half][digit_index])
                            } else {
                                let digit = equations[i].base_digits[16 * half + digit_index / 2];
                                (&tables.multiples[..], digit)
                            };
                            (&table[usize::from(digit.unsigned_abs())], u8::from(digit < 0))
                        };
                        let ((first_entry, a), (second_entry, b)) = (get_entry(0), get_entry(1));
                        let selection =
                            Selection::new([halves[0] as u8, 2 + halves[1] as u8], [a, b]);
                        *addend = selection.apply_sign(
                            selection.gather_lanes(first_entry.load(), second_entry.load()),
                        );
                    }
                    Points::add_each(&mut sums, &addends);
                }
            }
            let mut stored_sums = [StoredVector::default(); VECTOR_COUNT];
            for (stored_sums, sum) in stored_sums.iter_mut().zip(sums) {
                let total = if EQUATIONS_PER_VECTOR == 1 { sum.add(sum.swap_quads()) } else { sum };
                *stored_sums = total.0.carry().store();
            }
            stored_sums
        },
    );
    let is_identity = |i: usize| {
        let [x, y, z] = from_fn(|lane| {
            sums[i / EQUATIONS_PER_VECTOR].get_element(4 * (i % EQUATIONS_PER_VECTOR) + lane)
        });
        x == Element::ZERO && y == z
    };
    (0..equations.len()).map(is_identity).collect()
}

/// For each equation, the addends n (A, R) from n = 0 to 8.
fn build_multiple_tables<L: Lanes>(equations: &[&Equation]) -> Vec<[StoredVector; 9]> {
    let mut tables = vec![[StoredVector::default(); 9]; equations.len()];
    L::run_with_target_features(
        #[inline(always)]
        || {
            let mut accumulators = [Points::<L>::identity(); MAX_BATCH_SIZE];
            for n in 0..9 {
                for ((table, equation), points) in
                    tables.iter_mut().zip(equations).zip(&mut accumulators)
                {
                    match n {
                        0 => {}
                        1 => *points = Points::from_affine(equation.points),
                        _ => *points = points.begin_add(Addends(table[1].load())).finish(),
                    }
                    table[n] = points.to_addends().0.store();
                }
            }
        },
    );
    tables
}
