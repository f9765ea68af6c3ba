//! One integer modulo p = 2^255 - 19 in general registers: constants, encodings and comparisons.

pub const LIMB_BITS: u32 = 51;
pub const LIMB_MASK: u64 = (1 << LIMB_BITS) - 1;
pub const P: [u64; 5] = [LIMB_MASK - 18, LIMB_MASK, LIMB_MASK, LIMB_MASK, LIMB_MASK];

/// Five limbs of 51 bits, lowest first, whose value is below p.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Element([u64; 5]);

impl Element {
    pub const ZERO: Self = Self::from_u32(0);
    pub const ONE: Self = Self::from_u32(1);

    pub const fn from_u32(value: u32) -> Self {
        Self([value as u64, 0, 0, 0, 0])
    }

    /// The residue of the low 255 bits of four little-endian words.
    pub const fn from_words([a, b, c, d]: [u64; 4]) -> Self {
        Self::reduce([
            a & LIMB_MASK,
            (a >> 51 | b << 13) & LIMB_MASK,
            (b >> 38 | c << 26) & LIMB_MASK,
            (c >> 25 | d << 39) & LIMB_MASK,
            d >> 12 & LIMB_MASK,
        ])
    }

    /// Ignores the top bit, as both RFC 7748 and RFC 8032 do.
    pub fn from_bytes(bytes: &[u8; 32]) -> Self {
        Self::from_words(crate::uint::from_bytes(bytes))
    }

    pub fn to_bytes(self) -> [u8; 32] {
        let [a, b, c, d, e] = self.0;
        crate::uint::to_bytes([
            a | b << 51,
            b >> 13 | c << 38,
            c >> 26 | d << 25,
            d >> 39 | e << 12,
        ])
    }

    /// The residue of limbs below 2^63, in constant time.
    #[inline]
    pub const fn reduce(mut limbs: [u64; 5]) -> Self {
        limbs[0] += 19 * (limbs[4] >> LIMB_BITS);
        limbs[4] &= LIMB_MASK;
        // The value is now below 2p, and is at least p if and only if adding 19 carries out of the
        // top.
        let mut overflow = 19;
        let mut i = 0;
        while i < 5 {
            overflow = (limbs[i] + overflow) >> LIMB_BITS;
            i += 1;
        }
        let mut carry = 19 * overflow;
        i = 0;
        while i < 5 {
            carry += limbs[i];
            limbs[i] = carry & LIMB_MASK;
            carry >>= LIMB_BITS;
            i += 1;
        }
        Self(limbs)
    }

    pub const fn limbs(self) -> [u64; 5] {
        self.0
    }

    pub fn negated(self) -> Self {
        Self::reduce(std::array::from_fn(|i| 2 * P[i] - self.0[i]))
    }

    pub fn parity(self) -> u8 {
        self.0[0] as u8 & 1
    }
}
