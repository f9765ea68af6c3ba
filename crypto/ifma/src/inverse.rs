//! Inversion modulo p in constant time, by the division steps of Bernstein and Yang.
//!
//! Steps on (f, g) = (p, x) end at (±1, 0), and the same linear maps take (d, e) = (0, 1) to
//! d = ±1/x. With δ starting at 1/2, 590 steps are enough for any 256-bit input. This runs 595.

use std::hint::select_unpredictable as select;

use crate::element::{Element, LIMB_BITS, LIMB_MASK, P};

const STEPS_PER_BATCH: u32 = LIMB_BITS / 3;
/// The number of batches in each round.
const BATCHES_PER_ROUND: [u32; 12] = [2, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3];
/// -1/p modulo 2^51.
const INVERSE_OF_19: u64 = 0x6bc_a1af_286b_ca1b & LIMB_MASK;

/// Limbs of 51 bits, except the top one, which has the sign and the remaining bits.
type SignedLimbs = [i64; 5];
/// The transition matrix of n steps on (f, g), scaled by 2^n. The magnitudes in a row sum to at
/// most 2^n.
type Matrix = [[i64; 2]; 2];

/// The inverse of `x`, or zero for zero.
#[inline(always)]
pub fn invert(x: Element) -> Element {
    let to_signed = |[a, b, c, d, e]: [u64; 5]| [a as i64, b as i64, c as i64, d as i64, e as i64];
    let (mut f, mut g) = (to_signed(P), to_signed(x.limbs()));
    let (mut d, mut e) = ([0; 5], [1, 0, 0, 0, 0]);
    let mut zeta = -1;
    for batch_count in BATCHES_PER_ROUND {
        let [f_row, g_row] = run_round(batch_count, &mut zeta, f[0], g[0]);
        (f, g) = (combine_limbs(f_row, &f, &g, 0), combine_limbs(g_row, &f, &g, 0));
        (d, e) = (combine_mod_p(f_row, &d, &e), combine_mod_p(g_row, &d, &e));
    }
    // Each round adds at most p to the magnitude of d, so 16p makes every limb positive.
    let sign = value_barrier(f[4] >> 63) | 1;
    Element::reduce(std::array::from_fn(|i| (16 * P[i]).wrapping_add_signed(sign * d[i])))
}

/// Up to 51 steps, which depend on the lowest limbs alone. The matrix is always scaled by 2^51.
#[inline(always)]
fn run_round(batch_count: u32, zeta: &mut i64, mut f: i64, mut g: i64) -> Matrix {
    let compute_dot_product =
        |[u, v]: [i64; 2], a: i64, b: i64| u.wrapping_mul(a).wrapping_add(v.wrapping_mul(b));
    let scale = 1 << (LIMB_BITS - batch_count * STEPS_PER_BATCH);
    let mut matrix: Matrix = [[scale, 0], [0, scale]];
    for _ in 0..batch_count {
        let [f_row, g_row] = run_batch(zeta, f, g);
        (f, g) = (
            compute_dot_product(f_row, f, g) >> STEPS_PER_BATCH,
            compute_dot_product(g_row, f, g) >> STEPS_PER_BATCH,
        );
        let [[a, b], [c, d]] = matrix;
        matrix = [
            [compute_dot_product(f_row, a, c), compute_dot_product(f_row, b, d)],
            [compute_dot_product(g_row, a, c), compute_dot_product(g_row, b, d)],
        ];
    }
    matrix
}

/// 17 steps, with zeta = -δ - 1/2. A word holds three signed fields, at bits 0, 20 and 40: the
/// low bits of f or g, and its row of the matrix. One addition or shift thus serves all three.
#[inline(always)]
fn run_batch(zeta: &mut i64, f: i64, g: i64) -> Matrix {
    let low_bits_mask = (1 << STEPS_PER_BATCH) - 1;
    let mut f = (f & low_bits_mask) + (1 << (20 + STEPS_PER_BATCH));
    let mut g = (g & low_bits_mask) + (1 << (40 + STEPS_PER_BATCH));
    for _ in 0..STEPS_PER_BATCH {
        let should_swap = value_barrier((zeta.cast_unsigned() >> 63).cast_signed()) & g != 0;
        let sum = value_barrier(g + value_barrier(select(*zeta < 0, value_barrier(-f), f)));
        f = select(should_swap, g, f);
        g = value_barrier(select(g & 1 != 0, sum, g) >> 1);
        *zeta = select(should_swap, value_barrier(-2 - *zeta), *zeta - 1);
    }
    let unpack_row = |word: i64| [(word + (1 << 19)) << 24 >> 44, (word + (1 << 39)) >> 40];
    [unpack_row(f), unpack_row(g)]
}

/// An optimisation barrier that emits no instruction. Without it, the compiler merges the
/// selections of a step into a longer dependency chain.
#[inline(always)]
fn value_barrier(mut value: i64) -> i64 {
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) value, options(pure, nomem, nostack, preserves_flags))
    };
    value
}

/// (ua + vb + multiple * p) / 2^51, which must be exact.
#[inline(always)]
fn combine_limbs([u, v]: [i64; 2], a: &SignedLimbs, b: &SignedLimbs, multiple: i64) -> SignedLimbs {
    let compute_term =
        |i: usize| i128::from(u) * i128::from(a[i]) + i128::from(v) * i128::from(b[i]);
    let mut result = [0; 5];
    let mut carry = ((compute_term(0) - i128::from(19 * multiple)) >> LIMB_BITS) as i64;
    for i in 1..5 {
        let sum = compute_term(i) + i128::from(carry);
        result[i - 1] = sum as i64 & LIMB_MASK as i64;
        carry = (sum >> LIMB_BITS) as i64;
    }
    result[4] = carry + multiple;
    result
}

/// (ua + vb) / 2^51 modulo p.
#[inline(always)]
fn combine_mod_p([u, v]: [i64; 2], a: &SignedLimbs, b: &SignedLimbs) -> SignedLimbs {
    let low_word = u.wrapping_mul(a[0]).wrapping_add(v.wrapping_mul(b[0])) as u64;
    let multiple = low_word.wrapping_mul(INVERSE_OF_19) & LIMB_MASK;
    combine_limbs([u, v], a, b, multiple as i64)
}
