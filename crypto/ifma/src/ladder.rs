//! The Montgomery ladder of RFC 7748, with a whole step in two multiplications of eight lanes.
//!
//! The RFC's step is three multiplications deep, because z3 is multiplied by x1 at the end. This
//! also keeps x1 * x3 and x1 * z3, so the inputs already have that factor. The sum of the two
//! points is the same in either order, so nothing is swapped: the key only selects which to double.

use std::hint::black_box;

use crate::element::Element;
use crate::field::{Loose, StoredVector};
use crate::lanes::{Lanes, Permutation, Words};
use crate::uint::U256;

/// Lanes (x2, -z2, x3, z3, x1 x3, x1 z3, unused, unused). Point 2 is the last step's double, and
/// point 3 its sum.
#[derive(Clone, Copy)]
pub struct Ladder<L>(pub Loose<L>);

impl<L: Lanes> Ladder<L> {
    /// The point at infinity, and (x1 : 1).
    #[inline(always)]
    pub fn start(x1: Element) -> Self {
        let (zero, one) = (Element::ZERO, Element::ONE);
        let points = StoredVector::new([one, zero, x1, one, x1, one, zero, zero]);
        let factors = StoredVector::new([one, one, one, one, x1, x1, one, one]);
        Self(points.load().mul(factors.load()))
    }

    /// Doubles point 3 if the secret `double_sum` is 1, or point 2 if it is 0, and adds the two.
    /// Letters are the RFC's.
    #[inline(always)]
    pub fn step(self, double_sum: u64) -> Self {
        // (B, A, C, D, x1 C, x1 D). For point 3, D and C replace B and A.
        let sums = self.0.butterfly(0b0101_0101, 0b1010_1010).carry();
        let selection_mask = double_sum * Permutation::new([3, 3, 0, 0, 0, 0, 3, 3]).0;
        let left_factors = sums
            .permute(Permutation(Permutation::new([0, 1, 3, 2, 5, 4, 1, 0]).0 ^ selection_mask));
        let right_factors = sums
            .permute(Permutation(Permutation::new([0, 1, 1, 0, 1, 0, 1, 0]).0 ^ selection_mask));
        // (BB, AA, DA, CB, x1 DA, x1 CB, AA, BB)
        let products = left_factors.mul(right_factors);

        // (E, -E, DA + CB, DA - CB, x1 (DA + CB), x1 (DA - CB), BB, AA)
        let sums = products.butterfly(0b0001_0100, 0b0010_1011);
        // Lane 0 becomes BB + 121666 E, which is AA + a24 E.
        let factors = sums
            .blend(0b0000_0001, products)
            .add_multiple_and_carry(sums, &Words([121_666, 0, 0, 0, 0, 0, 0, 0]));
        let left_factors = factors.permute(Permutation::new([6, 0, 2, 3, 2, 5, 6, 6]));
        let right_factors = factors.permute(Permutation::new([7, 1, 2, 5, 4, 5, 7, 7]));
        Self(left_factors.mul(right_factors))
    }
}

/// The u-coordinate of a clamped, secret `scalar` times the point at `x1`: lane 0 over lane 1.
#[inline(always)]
pub fn multiply<L: Lanes>(scalar: &U256, x1: Element) -> Loose<L> {
    L::run_with_target_features(
        #[inline(always)]
        || {
            let mut ladder = Ladder::start(x1);
            let mut previous_bit = 0;
            for bit_index in (0..255).rev() {
                let bit = scalar[bit_index / 64] >> (bit_index % 64) & 1;
                ladder = ladder.step(black_box(bit ^ previous_bit));
                previous_bit = bit;
            }
            // The last bit is 0, so the last step's double is the result.
            ladder.0.negate(0b10)
        },
    )
}
