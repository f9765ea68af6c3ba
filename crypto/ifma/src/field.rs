//! Eight integers modulo p = 2^255 - 19 at once, one per lane, in five limbs of radix 2^51.
//!
//! The multiplier reads 52 bits, so sums and products ([`Loose`]) are carried before they are
//! multiplied ([`Tight`]). The proof checks the bounds that these types state.

use crate::element::{Element, LIMB_BITS, P};
use crate::inverse;
use crate::lanes::{Lanes, Mask, Permutation, Words};

/// Five values, one per limb. Unlike a closure, this is guaranteed to be compiled with the caller's
/// instruction set.
macro_rules! limbs {
    ($i:pat => $value:expr) => {
        [
            {
                let $i = 0_usize;
                $value
            },
            {
                let $i = 1_usize;
                $value
            },
            {
                let $i = 2_usize;
                $value
            },
            {
                let $i = 3_usize;
                $value
            },
            {
                let $i = 4_usize;
                $value
            },
        ]
    };
}

/// Limbs are at most those of 2p, and so below 2^52.
#[derive(Clone, Copy)]
pub struct Tight<L>(pub [L; 5]);

/// A product, whose limbs are at most those of 1024p, or a sum of a few.
#[derive(Clone, Copy)]
pub struct Loose<L>(pub [L; 5]);

/// A [`Tight`] in memory.
#[derive(Clone, Copy, Default)]
pub struct StoredVector(pub [Words; 5]);

/// The multiples of p from which limbs of each type can be subtracted.
pub const TIGHT_MULTIPLE: u64 = 2;
pub const LOOSE_MULTIPLE: u64 = 1024;

/// The half products (i, j, high) in the order in which they are issued. Each column is a chain of
/// dependent instructions, so they are sorted by the latest cycle at which they can start.
const HALF_PRODUCT_SCHEDULE: [(usize, usize, bool); 50] = {
    let mut schedule = [(0, 0, false); 50];
    let (mut scheduled_count, mut cycle) = (0, -10);
    while scheduled_count < 50 {
        let mut n = 50;
        while n > 0 {
            n -= 1;
            let (i, j, high) = (n / 10, n / 2 % 5, n % 2 == 1);
            // In cycles. The upper columns are due first, since they are yet to be multiplied by
            // 19.
            let deadline_cycle = match (i + j + high as usize >= 5, high) {
                (true, true) => 17,
                (true, false) => 19,
                (false, true) => 23,
                (false, false) => 27,
            };
            let remaining_chain_len = if i + j < 5 { i } else { 4 - j } as i32;
            if deadline_cycle - 5 * remaining_chain_len == cycle {
                schedule[scheduled_count] = (i, j, high);
                scheduled_count += 1;
            }
        }
        cycle += 1;
    }
    schedule
};

impl StoredVector {
    pub const fn new(elements: [Element; 8]) -> Self {
        let mut words = [Words([0; 8]); 5];
        let mut i = 0;
        while i < 40 {
            words[i / 8].0[i % 8] = elements[i % 8].limbs()[i / 8];
            i += 1;
        }
        Self(words)
    }

    pub const fn in_quads([a, b, c, d]: [Element; 4]) -> Self {
        Self::new([a, b, c, d, a, b, c, d])
    }

    pub fn get_element(&self, lane: usize) -> Element {
        Element::reduce(limbs!(i => self.0[i].0[lane]))
    }

    #[inline(always)]
    pub fn load<L: Lanes>(&self) -> Tight<L> {
        Tight(limbs!(i => L::load(&self.0[i])))
    }
}

macro_rules! impl_lane_operations {
    ($type:ident, $multiple:ident) => {
        impl<L: Lanes> $type<L> {
            #[inline(always)]
            pub fn permute(self, permutation: Permutation) -> Self {
                Self(limbs!(i => self.0[i].permute(permutation)))
            }

            #[inline(always)]
            pub fn blend(self, mask: Mask, other: Self) -> Self {
                Self(limbs!(i => self.0[i].blend(mask, other.0[i])))
            }

            /// Negates the lanes in `mask`, within the type's bounds.
            #[inline(always)]
            pub fn negate(self, mask: Mask) -> Self {
                Self(limbs!(i => self.0[i].sub_from_where(mask, L::splat($multiple * P[i]))))
            }
        }
    };
}
impl_lane_operations!(Tight, TIGHT_MULTIPLE);
impl_lane_operations!(Loose, LOOSE_MULTIPLE);

impl<L: Lanes> Loose<L> {
    #[inline(always)]
    pub fn add(self, other: Self) -> Self {
        Self(limbs!(i => self.0[i].add(other.0[i])))
    }

    #[inline(always)]
    pub fn add_where(self, mask: Mask, other: Self) -> Self {
        Self(limbs!(i => self.0[i].add_where(mask, other.0[i])))
    }

    /// Swaps each pair of lanes, then adds the original value in the lanes of `add_mask` and
    /// subtracts it in those of `subtract_mask`.
    #[inline(always)]
    pub fn butterfly(self, add_mask: Mask, subtract_mask: Mask) -> Self {
        let swapped_pairs = self.permute(Permutation::in_quads([1, 0, 3, 2]));
        swapped_pairs.add_where(add_mask | subtract_mask, self.negate(subtract_mask))
    }

    /// For limbs of any size.
    #[inline(always)]
    pub fn carry(self) -> Tight<L> {
        self.keep_low_bits_and_add(limbs!(i => self.0[i].shift_right(LIMB_BITS)))
    }

    /// Adds `other` times each lane's factor, which is below 2^17, and carries.
    #[inline(always)]
    pub fn add_multiple_and_carry(self, other: Self, factors: &Words) -> Tight<L> {
        let factors = L::load(factors);
        let (zero, twice_factors) = (L::splat(0), factors.add(factors));
        let sum = Self(limbs!(i => self.0[i].add_product_low(other.0[i], factors)));
        sum.keep_low_bits_and_add(limbs!(i => {
            let high = zero.add_product_high(other.0[i], factors);
            let upper_bits_product = other.0[i].shift_right(52).mul(twice_factors);
            sum.0[i].shift_right(LIMB_BITS).add(upper_bits_product).add(high.add(high))
        }))
    }

    /// The carry out of the top limb wraps to the lowest limb, since 2^255 = 19 modulo p.
    #[inline(always)]
    fn keep_low_bits_and_add(self, carries: [L; 5]) -> Tight<L> {
        let low = limbs!(i => self.0[i].low_bits(LIMB_BITS));
        Tight(limbs!(i => match i {
            0 => low[0].add_product_low(carries[4], L::splat(19)),
            _ => low[i].add(carries[(i + 4) % 5]),
        }))
    }

    #[inline(always)]
    fn from_columns(low: [L; 5], high: [L; 5]) -> Self {
        let nineteen = L::splat(19);
        Self(L::mark_product_complete(limbs!(i => low[i].add(high[i].mul(nineteen)))))
    }
}

impl<L: Lanes> Tight<L> {
    #[inline(always)]
    pub fn splat(element: Element) -> Self {
        Self(limbs!(i => L::splat(element.limbs()[i])))
    }

    #[inline(always)]
    pub fn permute_with(self, other: Self, permutation: Permutation) -> Self {
        Self(limbs!(i => self.0[i].permute_with(other.0[i], permutation)))
    }

    #[inline(always)]
    pub fn store(self) -> StoredVector {
        StoredVector(limbs!(i => self.0[i].store()))
    }

    #[inline(always)]
    pub fn to_loose(self) -> Loose<L> {
        Loose(self.0)
    }

    #[inline(always)]
    pub fn mul(self, other: Self) -> Loose<L> {
        let (a, b) = (self.0, other.0);
        // The high half of a product has weight 2^52, so it counts twice in the next column.
        let [mut weight_1, mut weight_2] = [[L::splat(0); 10]; 2];
        macro_rules! issue_half_product {
            ($n:expr) => {
                match HALF_PRODUCT_SCHEDULE[$n] {
                    (i, j, false) => weight_1[i + j] = weight_1[i + j].add_product_low(a[i], b[j]),
                    (i, j, true) => {
                        weight_2[i + j + 1] = weight_2[i + j + 1].add_product_high(a[i], b[j])
                    }
                }
            };
        }
        limbs!(tens => limbs!(pair => {
            issue_half_product!(10 * tens + 2 * pair);
            issue_half_product!(10 * tens + 2 * pair + 1);
        }));
        Loose::from_columns(
            limbs!(k => weight_1[k].add(weight_2[k].add(weight_2[k]))),
            limbs!(k => weight_1[k + 5].add(weight_2[k + 5].add(weight_2[k + 5]))),
        )
    }

    /// As `mul`, with each product of two different limbs taken once and doubled.
    #[inline(always)]
    pub fn square(self) -> Loose<L> {
        let a = self.0;
        let [mut weight_1, mut weight_2, mut weight_4] = [[L::splat(0); 10]; 3];
        limbs!(i => limbs!(j => {
            let (i, j) = (4 - i, 4 - j);
            if i == j {
                weight_2[i + j + 1] = weight_2[i + j + 1].add_product_high(a[i], a[j]);
                weight_1[i + j] = weight_1[i + j].add_product_low(a[i], a[j]);
            } else if i > j {
                weight_4[i + j + 1] = weight_4[i + j + 1].add_product_high(a[i], a[j]);
                weight_2[i + j] = weight_2[i + j].add_product_low(a[i], a[j]);
            }
        }));
        macro_rules! column {
            ($k:expr) => {{
                let half_sum = weight_2[$k].add(weight_4[$k].add(weight_4[$k]));
                weight_1[$k].add(half_sum.add(half_sum))
            }};
        }
        Loose::from_columns(limbs!(k => column!(k)), limbs!(k => column!(k + 5)))
    }

    /// Not inlined.
    #[inline(always)]
    pub fn mul_and_carry(self, factor: Self) -> Self {
        self.square_and_mul(0, factor)
    }

    /// self^(2^squarings) * factor.
    #[inline(always)]
    fn square_and_mul(self, squaring_count: u32, factor: Self) -> Self {
        L::run_with_target_features(
            #[inline(always)]
            || {
                let mut power = self;
                for _ in 0..squaring_count {
                    power = power.square().carry();
                }
                power.mul(factor).carry()
            },
        )
    }

    /// self^((p - 5) / 8) = self^(2^252 - 3), the main step of a square root.
    #[inline(always)]
    pub fn pow_p58(self) -> Self {
        // `ones_n` is self^(2^n - 1).
        let ones_2 = self.square_and_mul(1, self);
        let ones_4 = ones_2.square_and_mul(2, ones_2);
        let ones_5 = ones_4.square_and_mul(1, self);
        let ones_10 = ones_5.square_and_mul(5, ones_5);
        let ones_20 = ones_10.square_and_mul(10, ones_10);
        let ones_25 = ones_20.square_and_mul(5, ones_5);
        let ones_50 = ones_25.square_and_mul(25, ones_25);
        let ones_100 = ones_50.square_and_mul(50, ones_50);
        let ones_200 = ones_100.square_and_mul(100, ones_100);
        let ones_250 = ones_200.square_and_mul(50, ones_50);
        ones_250.square_and_mul(2, self)
    }

    /// Lanes 0 and 1 divided by lane 2, or zeros if that is zero.
    #[inline(always)]
    pub fn divide_by_lane_2(self) -> [Element; 2] {
        L::run_with_target_features(
            #[inline(always)]
            || {
                let inverse = inverse::invert(self.store().get_element(2));
                let quotients = self.mul(Self::splat(inverse)).carry().store();
                [quotients.get_element(0), quotients.get_element(1)]
            },
        )
    }
}
