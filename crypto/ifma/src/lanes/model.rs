//! The lane operations in plain Rust, to test the kernels on any CPU. Not constant time.

use std::array::from_fn;

use super::{Lanes, Mask, Permutation, Words};

const LOW_52_MASK: u64 = (1 << 52) - 1;

#[derive(Clone, Copy)]
pub struct Model([u64; 8]);

fn multiply_low_52(a: Model, b: Model, lane: usize) -> u128 {
    u128::from(a.0[lane] & LOW_52_MASK) * u128::from(b.0[lane] & LOW_52_MASK)
}

// Not inlined, since thousands of inlined copies take minutes to compile.
#[inline(never)]
fn map_lanes(get_word: impl Fn(usize) -> u64) -> Model {
    Model(from_fn(get_word))
}

impl Lanes for Model {
    fn load(words: &Words) -> Self {
        Self(words.0)
    }

    fn store(self) -> Words {
        Words(self.0)
    }

    fn add(self, other: Self) -> Self {
        map_lanes(|i| self.0[i].wrapping_add(other.0[i]))
    }

    fn sub(self, other: Self) -> Self {
        map_lanes(|i| self.0[i].wrapping_sub(other.0[i]))
    }

    fn mul(self, other: Self) -> Self {
        map_lanes(|i| self.0[i].wrapping_mul(other.0[i]))
    }

    fn shift_right(self, bits: u32) -> Self {
        map_lanes(|i| self.0[i] >> bits)
    }

    fn low_bits(self, bits: u32) -> Self {
        map_lanes(|i| self.0[i] & ((1 << bits) - 1))
    }

    fn add_product_low(self, a: Self, b: Self) -> Self {
        map_lanes(|i| self.0[i].wrapping_add(multiply_low_52(a, b, i) as u64 & LOW_52_MASK))
    }

    fn add_product_high(self, a: Self, b: Self) -> Self {
        map_lanes(|i| self.0[i].wrapping_add((multiply_low_52(a, b, i) >> 52) as u64))
    }

    fn blend(self, mask: Mask, other: Self) -> Self {
        map_lanes(|i| [self.0[i], other.0[i]][usize::from(mask >> i & 1)])
    }

    fn permute(self, permutation: Permutation) -> Self {
        map_lanes(|i| self.0[permutation.get_source_lane(i) % 8])
    }

    fn permute_with(self, other: Self, permutation: Permutation) -> Self {
        map_lanes(|i| {
            [&self, &other][permutation.get_source_lane(i) / 8 % 2].0
                [permutation.get_source_lane(i) % 8]
        })
    }
}
