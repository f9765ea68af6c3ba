//! Tables of multiples of the base point B, and multiplication of B by a secret.

use std::hint::black_box;

use zeroize::Zeroizing;

use crate::decode::decode;
use crate::edwards::{Addends, Points, Selection};
use crate::field::{StoredVector, Tight};
use crate::lanes::Lanes;
use crate::scalar;
use crate::uint::{self, U256};

/// y = 4/5, and x is even.
const ENCODED_BASE_POINT: [u8; 32] = {
    let mut bytes = [0x66; 32];
    bytes[0] = 0x58;
    bytes
};

/// The number of independent sums, which are interleaved to hide latency.
const ACCUMULATOR_COUNT: usize = 2;

/// Vectors of addends, 80 KiB in total.
pub struct Tables {
    /// Row i holds 256^i B times (1, 3), (5, 7), (9, 11) and (13, 15).
    comb: Vec<[StoredVector; 4]>,
    /// Entry n holds n B and n 2^128 B, up to n = 128.
    pub multiples: Vec<StoredVector>,
}

impl Tables {
    pub fn new<L: Lanes>() -> Self {
        let base = decode::<L>(&[&ENCODED_BASE_POINT])[0].expect("the base point is on the curve");
        let base = L::run_with_target_features(
            #[inline(always)]
            || Points::<L>::from_affine([base; 2]),
        );
        let mut comb = vec![[StoredVector::default(); 4]; 32];
        let mut power = base;
        for row in &mut comb {
            let doubled_power = power.double(1);
            fill_with_multiples(
                row,
                power.blend_second_quad(doubled_power.add(power)),
                doubled_power.double(1),
            );
            power = doubled_power.double(7);
        }
        let mut multiples = vec![StoredVector::default(); 129];
        fill_with_multiples(
            &mut multiples,
            Points::identity(),
            base.blend_second_quad(base.double(128)),
        );
        Self { comb, multiples }
    }

    /// `scalar` times B in the first quad, for a secret scalar below 2^255.
    ///
    /// An odd number has a form in radix 16 whose digits are all odd, from -15 to 15, so no
    /// addition is of zero. Each byte selects two of them from its row, one for each quad.
    #[inline(always)]
    pub fn multiply<L: Lanes>(&self, scalar: &U256) -> Points<L> {
        let odd_scalar = scalar::add_order_if(*scalar, scalar[0].is_multiple_of(2));
        // Digit i is 2 n - 15, where n is nibble i of (odd + 2^256 - 1) / 2.
        let [a, b, c, d] = odd_scalar;
        let halved_scalar =
            [a >> 1 | b << 63, b >> 1 | c << 63, c >> 1 | d << 63, d >> 1 | 1 << 63];
        let bytes = Zeroizing::new(uint::to_bytes(halved_scalar));
        L::run_with_target_features(
            #[inline(always)]
            || {
                let mut sums = [Points::identity(); ACCUMULATOR_COUNT];
                for first in (0..32).step_by(ACCUMULATOR_COUNT) {
                    let mut addends = [Addends(StoredVector::default().load()); ACCUMULATOR_COUNT];
                    for (i, addend) in addends.iter_mut().enumerate() {
                        let [a, b, c, d] = &self.comb[first + i];
                        let row = [a.load(), b.load(), c.load(), d.load()];
                        *addend = select_from_row(row, bytes[first + i]);
                    }
                    Points::add_each(&mut sums, &addends);
                }
                let mut sum = sums[0];
                for partial_sum in &sums[1..] {
                    sum = sum.add(*partial_sum);
                }
                sum.swap_quads().double(4).add(sum)
            },
        )
    }
}

/// Writes first, first + step, first + 2 step and so on.
fn fill_with_multiples<L: Lanes>(
    table: &mut [StoredVector],
    mut first: Points<L>,
    step: Points<L>,
) {
    for entry in table {
        *entry = L::run_with_target_features(
            #[inline(always)]
            || first.to_addends().0.store(),
        );
        first = first.add(step);
    }
}

/// Selects the multiples that the low and high nibbles of the secret `byte` encode.
#[inline(always)]
pub fn select_from_row<L: Lanes>(row: [Tight<L>; 4], byte: u8) -> Addends<L> {
    // `black_box` prevents the compiler from branching on the signs.
    let signs = black_box(!byte >> 3 & 0x11);
    let points = byte ^ (7 * signs);
    let selection = Selection::new([points, points >> 4], [signs & 1, signs >> 4]);
    let upper_half = 15 * black_box(points >> 2 & 0x11);
    let lower_entry = selection.gather_lanes(row[0], row[1]);
    selection.apply_sign(lower_entry.blend(upper_half, selection.gather_lanes(row[2], row[3])))
}
