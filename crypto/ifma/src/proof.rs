//! Executes the production arithmetic symbolically, to prove it correct for all inputs within the
//! stated bounds.
//!
//! `symbolic` checks that no word wraps. Each claim here checks that the results are within their
//! type's bounds, so that the operations compose, and that they equal the RFC's formulas as
//! polynomials modulo p.

mod polynomial;
mod symbolic;

use std::array::from_fn;

use num_bigint::BigUint;

use crate::base_point::select_from_row;
use crate::decode::{compute_root_candidates, compute_x_squared};
use crate::edwards::{Addends, Points};
use crate::element::{Element, P};
use crate::field::{LOOSE_MULTIPLE, Loose, TIGHT_MULTIPLE, Tight};
use crate::ladder::Ladder;
use polynomial::{MODULUS, Polynomial};
use symbolic::{Mutation, SymbolicLanes, build_element, create_variable, require, run_proof};

type LaneValues = [Polynomial; 8];

fn create_variables() -> LaneValues {
    from_fn(|_| create_variable())
}

fn build_tight(values: &LaneValues) -> Tight<SymbolicLanes> {
    Tight(build_element(values, P.map(|limb| TIGHT_MULTIPLE * limb)))
}

fn build_loose(values: &LaneValues) -> Loose<SymbolicLanes> {
    Loose(build_element(values, P.map(|limb| LOOSE_MULTIPLE * limb)))
}

fn to_constant(value: u64) -> Polynomial {
    Polynomial::constant(value.into())
}

/// Checks the bounds of all lanes, and the values of the first ones.
fn expect_limbs(limbs: [SymbolicLanes; 5], multiple: u64, values: &[Polynomial]) {
    for (limb, p) in limbs.iter().zip(P) {
        require(limb.get_max() <= multiple * p, "a limb exceeds its type's bound");
    }
    for (lane, value) in values.iter().enumerate() {
        require(
            symbolic::evaluate_lane(&limbs, lane) == *value,
            "a value differs from the expected polynomial",
        );
    }
}

fn expect_tight(result: Tight<SymbolicLanes>, values: &[Polynomial]) {
    expect_limbs(result.0, TIGHT_MULTIPLE, values);
}

fn expect_loose(result: Loose<SymbolicLanes>, values: &[Polynomial]) {
    expect_limbs(result.0, LOOSE_MULTIPLE, values);
}

fn map_lanes(value: impl Fn(usize) -> Polynomial) -> LaneValues {
    from_fn(value)
}

fn prove_carry() {
    let a = create_variables();
    expect_tight(Loose(build_element(&a, [u64::MAX; 5])).carry(), &a);
}

fn prove_negation() {
    let a = create_variables();
    let negated_values =
        map_lanes(|i| &a[i] * &if i < 4 { -&to_constant(1) } else { to_constant(1) });
    expect_tight(build_tight(&a).negate(0x0f), &negated_values);
    expect_loose(build_loose(&a).negate(0x0f), &negated_values);
}

fn prove_multiplication() {
    let (a, b) = (create_variables(), create_variables());
    expect_loose(build_tight(&a).mul(build_tight(&b)), &map_lanes(|i| &a[i] * &b[i]));
}

fn prove_squaring() {
    let a = create_variables();
    expect_loose(build_tight(&a).square(), &map_lanes(|i| &a[i] * &a[i]));
}

/// RFC 7748, section 5, where the swap has put the point to be doubled first.
fn prove_ladder_step(double_sum: u64) {
    let [x1, x2, z2, x3, z3, first_unused_lane, second_unused_lane, _] = create_variables();
    let build_state = |[x2, z2, x3, z3]: [&Polynomial; 4]| {
        vec![x2.clone(), -z2, x3.clone(), z3.clone(), &x1 * x3, &x1 * z3]
    };
    let input_state =
        [build_state([&x2, &z2, &x3, &z3]), vec![first_unused_lane, second_unused_lane]].concat();
    let output_state = Ladder(build_loose(&map_lanes(|i| input_state[i].clone()))).step(double_sum);

    let [x2, z2, x3, z3] = if double_sum == 1 { [x3, z3, x2, z2] } else { [x2, z2, x3, z3] };
    let (a, b, c, d) = (&x2 + &z2, &x2 - &z2, &x3 + &z3, &x3 - &z3);
    let (aa, bb, da, cb) = (&a * &a, &b * &b, &d * &a, &c * &b);
    let (e, sum, difference) = (&aa - &bb, &da + &cb, &da - &cb);
    let x3 = &sum * &sum;
    let z3 = &x1 * &(&difference * &difference);
    let x2 = &aa * &bb;
    let z2 = &e * &(&aa + &(&to_constant(121_665) * &e));
    expect_loose(output_state.0, &build_state([&x2, &z2, &x3, &z3]));
}

fn compute_curve_d() -> Polynomial {
    let inverse = BigUint::from(121_666_u32).modpow(&(&*MODULUS - 2_u32), &MODULUS);
    -&Polynomial::constant(inverse * 121_665_u32)
}

fn split_quads(values: &LaneValues) -> &[[Polynomial; 4]] {
    values.as_chunks().0
}

/// RFC 8032, section 5.1.4.
fn prove_edwards_addition() {
    let (first, second) = (create_variables(), create_variables());
    let addends = Points(build_loose(&second)).to_addends();
    expect_tight(addends.0, &[]);
    // Any limbs of the same values, as a table may hold.
    let addends = Addends(build_tight(&map_lanes(|i| symbolic::evaluate_lane(&addends.0.0, i))));
    let sum = Points(build_loose(&first)).begin_add(addends).finish();

    let pairs = split_quads(&first).iter().zip(split_quads(&second));
    let expected = pairs.flat_map(|([x1, y1, z1, t1], [x2, y2, z2, t2])| {
        let (a, b) = (&(y1 - x1) * &(y2 - x2), &(y1 + x1) * &(y2 + x2));
        let (c, d) = (&(t1 * &compute_curve_d()) * &(t2 + t2), z1 * &(z2 + z2));
        let (e, f, g, h) = (&b - &a, &d - &c, &d + &c, &b + &a);
        [&e * &f, &g * &h, &f * &g, &e * &h]
    });
    expect_loose(sum.0, &expected.collect::<Vec<_>>());
}

/// RFC 8032, section 5.1.4.
fn prove_edwards_doubling() {
    let points = create_variables();
    let expected = split_quads(&points).iter().flat_map(|[x, y, z, _]| {
        let (a, b, c) = (x * x, y * y, z * &(z + z));
        let (h, g) = (&a + &b, &a - &b);
        let (e, f) = (&h - &(&(x + y) * &(x + y)), &c + &g);
        [&e * &f, &g * &h, &f * &g, &e * &h]
    });
    let doubled_points = Points(build_loose(&points)).begin_doubling().finish();
    expect_loose(doubled_points.0, &expected.collect::<Vec<_>>());
}

fn prove_map_to_montgomery() {
    let points = create_variables();
    let [_, y, z, ..] = &points;
    expect_tight(Points(build_loose(&points)).to_montgomery_u(), &[z + y, z - y]);
}

/// Nibble n encodes 2n - 15 times the row's point.
fn prove_table_lookup() {
    let row: [LaneValues; 4] = from_fn(|_| create_variables());
    let vectors = row.each_ref().map(build_tight);
    for byte in 0..=255 {
        let expected = [byte % 16, byte / 16].map(|nibble| {
            let digit = 2 * i32::from(nibble) - 15;
            let entry = digit.unsigned_abs() as usize / 2;
            let [difference, sum, t, z] = split_quads(&row[entry / 2])[entry % 2].clone();
            if digit < 0 { [sum, difference, -&t, z] } else { [difference, sum, t, z] }
        });
        expect_tight(select_from_row(vectors, byte).0, expected.as_flattened());
    }
}

/// RFC 8032, section 5.1.3. Its u v^3 (u v^7)^e and our u (uv)^e differ by a fourth root of 1.
fn prove_decoding() {
    let y = create_variables();
    let [u, v] = compute_x_squared(build_tight(&y));
    expect_tight(u, &map_lanes(|i| &(&y[i] * &y[i]) - &to_constant(1)));
    expect_tight(v, &map_lanes(|i| &(&compute_curve_d() * &(&y[i] * &y[i])) + &to_constant(1)));

    let (u, v) = (create_variables(), create_variables());
    let exponent = (&*MODULUS - 5_u32) / 8_u32;
    let root_of_minus_one = BigUint::from(2_u32).modpow(&(&*MODULUS / 4_u32), &MODULUS);
    let factors = [to_constant(1), Polynomial::constant(root_of_minus_one)];
    for ([root, error], factor) in
        compute_root_candidates([build_tight(&u), build_tight(&v)]).into_iter().zip(factors)
    {
        let x = map_lanes(|i| &(&factor * &u[i]) * &(&u[i] * &v[i]).raise_monomial(&exponent));
        expect_tight(root, &x);
        expect_tight(error, &map_lanes(|i| &(&v[i] * &(&x[i] * &x[i])) - &u[i]));
    }
}

/// A stored element must be a valid input, and a `Tight` a valid `Loose`.
fn prove_constant_bounds() {
    let max_element = Element::ONE.negated();
    expect_tight(Tight::splat(max_element), &map_lanes(|_| -&to_constant(1)));
    let a = create_variables();
    expect_loose(build_tight(&a).to_loose(), &a);
}

macro_rules! prove {
    ($($name:ident: $claim:expr,)*) => {$(
        #[test]
        fn $name() {
            assert_eq!(run_proof($claim, None).failure, None);
        }
    )*};
}

prove! {
    carry_preserves_the_value: prove_carry,
    negation_is_correct: prove_negation,
    multiplication_is_correct: prove_multiplication,
    squaring_is_correct: prove_squaring,
    constants_are_within_bounds: prove_constant_bounds,
    ladder_step_without_swap_matches_rfc_7748: || prove_ladder_step(0),
    ladder_step_with_swap_matches_rfc_7748: || prove_ladder_step(1),
    edwards_addition_matches_rfc_8032: prove_edwards_addition,
    edwards_doubling_matches_rfc_8032: prove_edwards_doubling,
    map_to_montgomery_is_correct: prove_map_to_montgomery,
    every_table_lookup_is_correct: prove_table_lookup,
    decoding_matches_rfc_8032: prove_decoding,
}

/// Applies `mutation` at each site where it is possible, one at a time.
fn assert_always_refuted(mutation: Mutation) {
    let claims: [fn(); 4] = [
        || prove_ladder_step(1),
        prove_edwards_addition,
        prove_edwards_doubling,
        prove_map_to_montgomery,
    ];
    for (claim_index, claim) in claims.into_iter().enumerate() {
        let mut site_index = 0;
        loop {
            let result = run_proof(claim, Some((mutation, site_index)));
            if !result.is_mutation_applied {
                break;
            }
            assert!(
                result.failure.is_some(),
                "claim {claim_index} holds despite a mutation at site {site_index}"
            );
            site_index += 1;
        }
        assert!(site_index >= 5, "claim {claim_index} has only {site_index} mutation sites");
    }
}

#[test]
fn any_mutated_constant_fails_the_proof() {
    assert_always_refuted(Mutation::ConstantOffByOne);
}

#[test]
fn any_dropped_carry_fails_the_proof() {
    assert_always_refuted(Mutation::CarryDropped);
}

#[test]
fn any_limb_left_uncarried_fails_the_proof() {
    assert_always_refuted(Mutation::LimbNotCarried);
}

#[test]
fn inputs_beyond_their_bounds_fail_the_proof() {
    let multiply_out_of_bounds = || {
        let a = create_variables();
        let oversized_element = Tight(build_element(&a, [1 << 52; 5]));
        expect_loose(oversized_element.square(), &map_lanes(|i| &a[i] * &a[i]));
    };
    let negate_out_of_bounds =
        || _ = Loose(build_element(&create_variables(), [1 << 61; 5])).negate(1);
    let add_out_of_bounds = || {
        let oversized_element = Loose(build_element(&create_variables(), [1 << 63; 5]));
        oversized_element.add(oversized_element);
    };
    assert_eq!(run_proof(multiply_out_of_bounds, None).failure, Some("a factor exceeds 52 bits"));
    assert_eq!(run_proof(negate_out_of_bounds, None).failure, Some("a word may wrap"));
    assert_eq!(run_proof(add_out_of_bounds, None).failure, Some("a word may wrap"));
}
