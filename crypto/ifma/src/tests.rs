//! Tests against big integers of what the proof omits: the scalar code and the real instructions.

use num_bigint::BigUint;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::element::{Element, P};
use crate::field::{LOOSE_MULTIPLE, Loose, StoredVector, TIGHT_MULTIPLE, Tight};
use crate::ladder::Ladder;
use crate::lanes::model::Model;
use crate::lanes::{Lanes, Words};
use crate::uint::{self, U256};
use crate::{half_size_scalars, inverse, scalar};

fn to_big_uint(words: U256) -> BigUint {
    BigUint::from_bytes_le(&uint::to_bytes(words))
}

fn to_words(number: &BigUint) -> U256 {
    std::array::from_fn(|i| number.iter_u64_digits().nth(i).unwrap_or(0))
}

fn evaluate_limbs(limbs: [u64; 5]) -> BigUint {
    limbs.iter().rev().fold(BigUint::ZERO, |sum, &limb| (sum << 51) + limb)
}

/// Numbers below 2^256: neighbours of the powers of two and of simple fractions of `modulus`, and
/// random ones of every length.
fn generate_edge_numbers(modulus: &BigUint) -> Vec<BigUint> {
    let mut rng = Pcg64::seed_from_u64(1);
    let powers = (2..256).map(|bits| BigUint::from(1_u32) << bits);
    let fractions = (1..40_u32).map(|n| modulus / n).chain((1..200).map(|bits| modulus >> bits));
    let mut numbers: Vec<_> = powers
        .chain(fractions)
        .flat_map(|pivot| (0..5_u32).map(move |offset| &pivot + offset - 2_u32))
        .collect();
    numbers.extend([0_u32.into(), 1_u32.into(), to_big_uint([u64::MAX; 4])]);
    numbers.extend(
        (0..20_000).map(|i| to_big_uint(rng.random()) >> if i < 2560 { i % 256 } else { 0 }),
    );
    numbers
}

#[test]
fn inverses_multiply_to_one() {
    let p = evaluate_limbs(P);
    for number in generate_edge_numbers(&p) {
        let x = Element::from_words(to_words(&number));
        let inverse = evaluate_limbs(inverse::invert(x).limbs());
        match x {
            Element::ZERO => assert_eq!(inverse, BigUint::ZERO),
            _ => assert_eq!(inverse * evaluate_limbs(x.limbs()) % &p, 1_u32.into(), "{number}"),
        }
    }
}

#[test]
fn encodings_are_canonical() {
    let p = evaluate_limbs(P);
    let unreduced_numbers = (0..40_u32).map(|offset| &p + offset);
    for number in generate_edge_numbers(&p).into_iter().chain(unreduced_numbers) {
        let expected = &number % (&p + 19_u32) % &p;
        let element = Element::from_bytes(&uint::to_bytes(to_words(&number)));
        assert_eq!(BigUint::from_bytes_le(&element.to_bytes()), expected);
    }
    let boundary_limbs = [0, P[0] - 1, P[0], P[1], P[1] + 1, 2 * P[1], (1 << 63) - 1];
    for case in 0..7_usize.pow(5) {
        let limbs = std::array::from_fn(|i| boundary_limbs[case / 7_usize.pow(i as u32) % 7]);
        assert_eq!(evaluate_limbs(Element::reduce(limbs).limbs()), evaluate_limbs(limbs) % &p);
    }
}

#[test]
fn scalars_are_reduced_modulo_the_order() {
    let order = to_big_uint(scalar::L);
    let numbers = generate_edge_numbers(&order);
    for (i, a) in numbers.iter().enumerate() {
        for b in [a, &numbers[i * 7 % numbers.len()]] {
            assert_eq!(to_big_uint(scalar::mul(to_words(a), to_words(b))), a * b % &order);
            let sum = scalar::add(to_words(&(a % &order)), to_words(&(b % &order)));
            assert_eq!(to_big_uint(sum), (a + b) % &order);
            let hash = [a, b].map(|half| uint::to_bytes(to_words(half))).concat();
            let reduced_scalar = scalar::from_hash(&hash.try_into().unwrap());
            assert_eq!(to_big_uint(reduced_scalar), (a + (b << 256)) % &order);
        }
    }
}

#[test]
fn fraction_equals_its_scalar_modulo_the_curve_order() {
    let order = to_big_uint(scalar::L);
    let curve_order = &order * 8_u32;
    let mut bit_lengths = Vec::new();
    for k in generate_edge_numbers(&curve_order).iter().map(|number| number % &order) {
        let fraction = half_size_scalars::split_scalar(to_words(&k));
        let numerator = to_big_uint(fraction.numerator);
        let signed_numerator =
            if fraction.is_negative { &curve_order - numerator } else { numerator };
        assert_eq!(
            &k * fraction.denominator % &curve_order,
            signed_numerator % &curve_order,
            "{k}"
        );
        assert_eq!(fraction.denominator % 2, 1, "{k}");
        bit_lengths.push(uint::bit_length(fraction.numerator));
    }
    bit_lengths.sort();
    assert!(bit_lengths[bit_lengths.len() / 2] <= 129);
}

/// Limbs that are each zero, one, at their bound, just under it, or random.
fn generate_boundary_limbs(rng: &mut Pcg64, multiple: u64) -> StoredVector {
    let are_all_at_bound = rng.random_ratio(1, 8);
    StoredVector(P.map(|limb| {
        let bound = multiple * limb;
        Words(std::array::from_fn(|_| {
            let choices = [bound, bound - 1, 0, 1, rng.random_range(0..bound)];
            choices[if are_all_at_bound { 0 } else { rng.random_range(0..5) }]
        }))
    }))
}

/// A product, a square and a ladder step.
fn run_field_operations<L: Lanes>(
    [a, b, state]: &[StoredVector; 3],
    bit: u64,
) -> [[[u64; 8]; 5]; 3] {
    let results = L::run_with_target_features(
        #[inline(always)]
        || {
            let (a, b): (Tight<L>, _) = (a.load(), b.load());
            let step = Ladder(Loose(state.load::<L>().0)).step(bit).0;
            [a.mul(b).carry().store(), a.square().carry().store(), step.carry().store()]
        },
    );
    results.map(|stored_vector| stored_vector.0.map(|words| words.0))
}

#[test]
fn products_are_correct_with_limbs_at_their_bounds() {
    let (rng, p) = (&mut Pcg64::seed_from_u64(1), evaluate_limbs(P));
    for case in 0..2000 {
        let inputs = [TIGHT_MULTIPLE, TIGHT_MULTIPLE, LOOSE_MULTIPLE]
            .map(|multiple| generate_boundary_limbs(rng, multiple));
        let results = run_field_operations::<Model>(&inputs, case % 2);
        for lane in 0..8 {
            let [a, b, _] = inputs.map(|input| evaluate_limbs(input.0.map(|limb| limb.0[lane])));
            let [product, square, _] =
                results.map(|limbs| evaluate_limbs(limbs.map(|limb| limb[lane])));
            assert_eq!(product % &p, &a * b % &p);
            assert_eq!(square % &p, &a * &a % &p);
        }
        #[cfg(target_arch = "x86_64")]
        if crate::is_available() {
            assert_eq!(
                run_field_operations::<crate::lanes::avx512::Avx512>(&inputs, case % 2),
                results
            );
        }
    }
}
