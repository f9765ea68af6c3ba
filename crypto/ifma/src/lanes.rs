//! The operations on eight 64-bit lanes in which all field and group arithmetic is written.

#[cfg(target_arch = "x86_64")]
pub mod avx512;
pub mod model;

/// One bit per lane; bit 0 is lane 0.
pub type Mask = u8;

/// For each lane, the index of its source lane: one byte each, lane 0 lowest.
#[derive(Clone, Copy)]
pub struct Permutation(pub u64);

impl Permutation {
    pub const fn new(sources: [u8; 8]) -> Self {
        Self(u64::from_le_bytes(sources))
    }

    /// The same permutation within each group of four lanes.
    pub const fn in_quads([a, b, c, d]: [u8; 4]) -> Self {
        Self::new([a, b, c, d, a + 4, b + 4, c + 4, d + 4])
    }

    pub fn get_source_lane(self, lane: usize) -> usize {
        usize::from(self.0.to_le_bytes()[lane])
    }
}

/// The words of one vector in memory, on one cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Words(pub [u64; 8]);

/// Sums, differences and products wrap at 2^64; the proof shows that none ever does.
/// Masks and permutations may be secret.
pub trait Lanes: Copy {
    fn load(words: &Words) -> Self;
    fn store(self) -> Words;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn shift_right(self, bits: u32) -> Self;
    fn low_bits(self, bits: u32) -> Self;
    /// Adds bits 0 to 51 of the product of the low 52 bits of `a` and `b`.
    fn add_product_low(self, a: Self, b: Self) -> Self;
    /// Adds bits 52 to 103 of that product.
    fn add_product_high(self, a: Self, b: Self) -> Self;
    /// Takes the lanes in `mask` from `other`.
    fn blend(self, mask: Mask, other: Self) -> Self;
    /// Sources are taken modulo 8.
    fn permute(self, permutation: Permutation) -> Self;
    /// Sources are taken modulo 16, and 8 to 15 are the lanes of `other`.
    fn permute_with(self, other: Self, permutation: Permutation) -> Self;

    #[inline(always)]
    fn splat(word: u64) -> Self {
        Self::load(&Words([word; 8]))
    }

    /// Adds `other` in the lanes of `mask`.
    #[inline(always)]
    fn add_where(self, mask: Mask, other: Self) -> Self {
        self.blend(mask, self.add(other))
    }

    /// Subtracts the lanes of `mask` from `minuend`, and keeps the others.
    #[inline(always)]
    fn sub_from_where(self, mask: Mask, minuend: Self) -> Self {
        self.blend(mask, minuend.sub(self))
    }

    /// Runs `body`, which must be `#[inline(always)]`, as a function that is compiled for this
    /// instance's instructions. Everything below it is inlined, or calls this again.
    #[inline(never)]
    fn run_with_target_features<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    /// Marks the limbs of a finished product, where the proof simplifies its polynomials.
    #[inline(always)]
    fn mark_product_complete(limbs: [Self; 5]) -> [Self; 5] {
        limbs
    }
}
