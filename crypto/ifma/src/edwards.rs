//! Points of edwards25519, two to a vector: each takes a quad of four lanes, and a doubling or an
//! addition is two multiplications. The formulas and their letters are those of RFC 8032,
//! section 5.1.4, and hold for all points.

use crate::element::Element;
use crate::field::{Loose, StoredVector, Tight};
use crate::lanes::{Lanes, Mask, Permutation};

const ZERO: Element = Element::ZERO;
const ONE: Element = Element::ONE;
/// Twice the curve's d = -121665/121666.
const TWO_D: Element = Element::from_words([
    0xebd6_9b94_26b2_f159,
    0x00e0_149a_8283_b156,
    0x198e_80f2_eef3_d130,
    0x2406_d9dc_56df_fce7,
]);

/// Unrolls a loop over one or two vectors, which the compiler does not do reliably.
macro_rules! unrolled {
    ($i:ident < $count:ident => $body:expr) => {
        const { assert!($count <= 2) };
        let $i = 0;
        $body;
        if $count == 2 {
            let $i = $count - 1;
            $body;
        }
    };
}

const fn repeat_mask_in_quads(mask: Mask) -> Mask {
    mask << 4 | mask
}

/// (X, Y, Z, T) in each quad, where x = X/Z, y = Y/Z and xy = T/Z.
#[derive(Clone, Copy)]
pub struct Points<L>(pub Loose<L>);

/// Points in precomputed form for addition: (Y - X, Y + X, 2dT, 2Z).
#[derive(Clone, Copy)]
pub struct Addends<L>(pub Tight<L>);

/// The first half of a doubling or an addition: (E, H, F, G). Each half is latency-bound, so
/// callers with several vectors begin all of them before they finish any.
#[derive(Clone, Copy)]
pub struct CompletedPoints<L>(Loose<L>);

impl<L: Lanes> Points<L> {
    #[inline(always)]
    pub fn identity() -> Self {
        Self(const { StoredVector::in_quads([ZERO, ONE, ONE, ZERO]) }.load().to_loose())
    }

    /// From (x, y) for each quad.
    #[inline(always)]
    pub fn from_affine([[x0, y0], [x1, y1]]: [[Element; 2]; 2]) -> Self {
        let left_factors = StoredVector::new([x0, y0, ONE, x0, x1, y1, ONE, x1]);
        let right_factors = StoredVector::new([ONE, ONE, ONE, y0, ONE, ONE, ONE, y1]);
        Self(left_factors.load().mul(right_factors.load()))
    }

    /// (Y - X, Y + X, T, Z)
    #[inline(always)]
    pub fn compute_difference_and_sum(self) -> Tight<L> {
        self.0.butterfly(repeat_mask_in_quads(0b0010), repeat_mask_in_quads(0b0001)).carry()
    }

    #[inline(always)]
    pub fn to_addends(self) -> Addends<L> {
        let factors = const { StoredVector::in_quads([ONE, ONE, TWO_D, Element::from_u32(2)]) };
        Addends(self.compute_difference_and_sum().mul(factors.load()).carry())
    }

    #[inline(always)]
    pub fn begin_add(self, other: Addends<L>) -> CompletedPoints<L> {
        let a_b_c_d = self.compute_difference_and_sum().mul(other.0);
        CompletedPoints(
            a_b_c_d.butterfly(repeat_mask_in_quads(0b1010), repeat_mask_in_quads(0b0101)),
        )
    }

    #[inline(always)]
    pub fn begin_doubling(self) -> CompletedPoints<L> {
        let x_x_z_y = self.0.permute(Permutation::in_quads([0, 0, 2, 1]));
        let y = self.0.permute(Permutation::in_quads([1, 0, 3, 2]));
        // ((X + Y)^2, A, Z^2, B)
        let squares = x_x_z_y.add_where(repeat_mask_in_quads(0b0001), y).carry().square();
        let a = squares.permute(Permutation::in_quads([1; 4]));
        let b = squares.permute(Permutation::in_quads([3; 4]));
        let h_h_g_g = a.add(b.negate(repeat_mask_in_quads(0b1100)));
        let correction = squares
            .negate(repeat_mask_in_quads(0b0001))
            .add_where(repeat_mask_in_quads(0b0100), squares);
        CompletedPoints(h_h_g_g.add_where(repeat_mask_in_quads(0b0101), correction))
    }

    #[inline(always)]
    pub fn add_each<const N: usize>(points: &mut [Self; N], addends: &[Addends<L>; N]) {
        let mut partial_results = [CompletedPoints(points[0].0); N];
        unrolled!(i < N => partial_results[i] = points[i].begin_add(addends[i]));
        unrolled!(i < N => points[i] = partial_results[i].finish());
    }

    #[inline(always)]
    pub fn double_each<const N: usize>(points: &mut [Self; N]) {
        let mut partial_results = [CompletedPoints(points[0].0); N];
        unrolled!(i < N => partial_results[i] = points[i].begin_doubling());
        unrolled!(i < N => points[i] = partial_results[i].finish());
    }

    /// Not inlined. The inner loops use the `_each` form.
    #[inline(always)]
    pub fn add(self, other: Self) -> Self {
        L::run_with_target_features(
            #[inline(always)]
            || self.begin_add(other.to_addends()).finish(),
        )
    }

    /// Not inlined. The inner loops use the `_each` form.
    #[inline(always)]
    pub fn double(mut self, count: u32) -> Self {
        L::run_with_target_features(
            #[inline(always)]
            move || {
                for _ in 0..count {
                    self = self.begin_doubling().finish();
                }
                self
            },
        )
    }

    /// The first point's u = (1 + y) / (1 - y) on Curve25519, as lane 0 over lane 1.
    #[inline(always)]
    pub fn to_montgomery_u(self) -> Tight<L> {
        let z_z = self.0.permute(Permutation::new([2; 8]));
        z_z.add(self.0.permute(Permutation::new([1; 8])).negate(0b10)).carry()
    }

    #[inline(always)]
    pub fn swap_quads(self) -> Self {
        Self(self.0.permute(Permutation::new([4, 5, 6, 7, 0, 1, 2, 3])))
    }

    /// The first point of `self`, and the second of `other`.
    #[inline(always)]
    pub fn blend_second_quad(self, other: Self) -> Self {
        Self(self.0.blend(0xf0, other.0))
    }
}

impl<L: Lanes> CompletedPoints<L> {
    #[inline(always)]
    pub fn finish(self) -> Points<L> {
        let factors = self.0.carry();
        let e_g_f_e = factors.permute(Permutation::in_quads([0, 3, 2, 0]));
        let f_h_g_h = factors.permute(Permutation::in_quads([2, 1, 3, 1]));
        Points(e_g_f_e.mul(f_h_g_h))
    }
}

/// For each quad of a result, one of the four points in two vectors of addends, and a sign.
/// Both may be secret.
#[derive(Clone, Copy)]
pub struct Selection {
    permutation: Permutation,
    negation_mask: Mask,
}

impl Selection {
    /// Points are numbered modulo 4, and each of `is_negative` is 0 or 1.
    #[inline(always)]
    pub fn new(points: [u8; 2], is_negative: [u8; 2]) -> Self {
        // A point's negative has Y - X and Y + X exchanged, and -T.
        let get_quad_indices = |i: usize| {
            let lanes = 0x0302_0100 ^ (0x0101 * u64::from(is_negative[i]));
            lanes + 0x0404_0404 * u64::from(points[i] % 4)
        };
        Self {
            permutation: Permutation(get_quad_indices(0) | get_quad_indices(1) << 32),
            negation_mask: is_negative[0] << 2 | is_negative[1] << 6,
        }
    }

    /// The selected points, without the sign of T.
    #[inline(always)]
    pub fn gather_lanes<L: Lanes>(self, first: Tight<L>, second: Tight<L>) -> Tight<L> {
        first.permute_with(second, self.permutation)
    }

    #[inline(always)]
    pub fn apply_sign<L: Lanes>(self, gathered_points: Tight<L>) -> Addends<L> {
        Addends(gathered_points.negate(self.negation_mask))
    }
}
