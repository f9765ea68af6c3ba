//! X25519 (RFC 7748). Public keys come from the Edwards base point's tables.

use zeroize::Zeroizing;

use crate::base_point::Tables;
use crate::element::Element;
use crate::field::Tight;
use crate::lanes::{Lanes, Permutation};
use crate::{ladder, scalar};

/// The public key, as lane 0 over lane 1.
#[inline(always)]
fn compute_public_fraction<L: Lanes>(tables: &Tables, secret: &[u8; 32]) -> Tight<L> {
    tables.multiply::<L>(&Zeroizing::new(scalar::clamp(secret))).to_montgomery_u()
}

/// The shared secret, as lane 0 over lane 1.
#[inline(always)]
fn compute_shared_fraction<L: Lanes>(secret: &[u8; 32], peer_key: &[u8; 32]) -> Tight<L> {
    ladder::multiply(&Zeroizing::new(scalar::clamp(secret)), Element::from_bytes(peer_key)).carry()
}

#[inline(always)]
fn encode_quotient<L: Lanes>(fraction: Tight<L>) -> [u8; 32] {
    fraction.permute(Permutation::in_quads([0, 0, 1, 1])).divide_by_lane_2()[0].to_bytes()
}

pub fn compute_public_key<L: Lanes>(tables: &Tables, secret: &[u8; 32]) -> [u8; 32] {
    L::run_with_target_features(
        #[inline(always)]
        || encode_quotient(compute_public_fraction::<L>(tables, secret)),
    )
}

/// Zero if the peer's point has small order.
pub fn derive<L: Lanes>(secret: &[u8; 32], peer_key: &[u8; 32]) -> [u8; 32] {
    L::run_with_target_features(
        #[inline(always)]
        || encode_quotient(compute_shared_fraction::<L>(secret, peer_key)),
    )
}

/// The public key and the shared secret, over a common denominator. Both are zero if the peer's
/// point has small order.
pub fn respond<L: Lanes>(tables: &Tables, secret: &[u8; 32], peer_key: &[u8; 32]) -> [[u8; 32]; 2] {
    L::run_with_target_features(
        #[inline(always)]
        || {
            let public_fraction = compute_public_fraction::<L>(tables, secret)
                .permute(Permutation::in_quads([0, 1, 1, 1]));
            let shared_fraction = compute_shared_fraction::<L>(secret, peer_key)
                .permute(Permutation::in_quads([1, 0, 1, 1]));
            public_fraction.mul_and_carry(shared_fraction).divide_by_lane_2().map(Element::to_bytes)
        },
    )
}
