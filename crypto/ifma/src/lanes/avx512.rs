//! The lane operations as AVX-512 instructions, one each.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Lanes, Mask, Permutation, Words};

/// May be used only after [`is_supported`] has returned true.
#[derive(Clone, Copy)]
pub struct Avx512(__m512i);

pub fn is_supported() -> bool {
    is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512ifma")
        && is_x86_feature_detected!("bmi2")
}

#[target_feature(enable = "avx512f,avx512dq,avx512ifma,bmi2")]
#[inline(never)]
fn call_with_features<R>(body: impl FnOnce() -> R) -> R {
    body()
}

macro_rules! instruction {
    ($call:expr) => {
        // SAFETY: the type is used only after `is_supported`, and no instruction here touches
        // memory.
        Avx512(unsafe { $call })
    };
}

/// The intrinsics would compile to an unmasked instruction and a masked move.
macro_rules! define_masked_instruction {
    ($name:ident, $text:literal) => {
        #[target_feature(enable = "avx512f")]
        #[inline]
        fn $name(mut a: __m512i, mask: Mask, b: __m512i) -> __m512i {
            // SAFETY: the instruction touches only these registers.
            unsafe {
                asm!($text, a = inout(zmm_reg) a, k = in(kreg) u16::from(mask), b = in(zmm_reg) b,
                    options(pure, nomem, nostack, preserves_flags));
            }
            a
        }
    };
}
define_masked_instruction!(masked_add, "vpaddq {a} {{{k}}}, {a}, {b}");
define_masked_instruction!(masked_sub_from, "vpsubq {a} {{{k}}}, {b}, {a}");

/// Not `pure`, so that the compiler keeps these in the order in which they are written.
macro_rules! define_ordered_instruction {
    ($name:ident, $text:literal) => {
        #[target_feature(enable = "avx512f,avx512ifma")]
        #[inline]
        fn $name(mut sum: __m512i, a: __m512i, b: __m512i) -> __m512i {
            // SAFETY: the instruction touches only these registers.
            unsafe {
                asm!($text, inout(zmm_reg) sum, in(zmm_reg) a, in(zmm_reg) b,
                    options(nomem, nostack, preserves_flags));
            }
            sum
        }
    };
}
define_ordered_instruction!(multiply_add_low, "vpmadd52luq {}, {}, {}");
define_ordered_instruction!(multiply_add_high, "vpmadd52huq {}, {}, {}");

#[inline(always)]
fn to_indices(permutation: Permutation) -> __m512i {
    instruction!(_mm512_cvtepu8_epi64(_mm_cvtsi64_si128(permutation.0 as i64))).0
}

impl Lanes for Avx512 {
    #[inline(always)]
    fn load(words: &Words) -> Self {
        instruction!(transmute::<Words, __m512i>(*words))
    }

    #[inline(always)]
    fn store(self) -> Words {
        // SAFETY: both are 64 bytes, of any value.
        unsafe { transmute::<__m512i, Words>(self.0) }
    }

    #[inline(always)]
    fn splat(word: u64) -> Self {
        instruction!(_mm512_set1_epi64(word as i64))
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        instruction!(_mm512_add_epi64(self.0, other.0))
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        instruction!(_mm512_sub_epi64(self.0, other.0))
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        instruction!(_mm512_mullo_epi64(self.0, other.0))
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        instruction!(_mm512_srlv_epi64(self.0, Self::splat(bits.into()).0))
    }

    #[inline(always)]
    fn low_bits(self, bits: u32) -> Self {
        instruction!(_mm512_and_si512(self.0, Self::splat((1 << bits) - 1).0))
    }

    #[inline(always)]
    fn add_product_low(self, a: Self, b: Self) -> Self {
        instruction!(multiply_add_low(self.0, a.0, b.0))
    }

    #[inline(always)]
    fn add_product_high(self, a: Self, b: Self) -> Self {
        instruction!(multiply_add_high(self.0, a.0, b.0))
    }

    #[inline(always)]
    fn blend(self, mask: Mask, other: Self) -> Self {
        instruction!(_mm512_mask_blend_epi64(mask, self.0, other.0))
    }

    #[inline(always)]
    fn permute(self, permutation: Permutation) -> Self {
        instruction!(_mm512_permutexvar_epi64(to_indices(permutation), self.0))
    }

    #[inline(always)]
    fn permute_with(self, other: Self, permutation: Permutation) -> Self {
        instruction!(_mm512_permutex2var_epi64(self.0, to_indices(permutation), other.0))
    }

    #[inline(always)]
    fn add_where(self, mask: Mask, other: Self) -> Self {
        instruction!(masked_add(self.0, mask, other.0))
    }

    #[inline(always)]
    fn sub_from_where(self, mask: Mask, minuend: Self) -> Self {
        instruction!(masked_sub_from(self.0, mask, minuend.0))
    }

    #[inline(always)]
    fn run_with_target_features<R>(body: impl FnOnce() -> R) -> R {
        // SAFETY: the type is used only after `is_supported`, which checks these features.
        unsafe { call_with_features(body) }
    }
}
