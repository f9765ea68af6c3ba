//! Symbolic lane operations. A word is represented by an interval that contains it, and a
//! polynomial that is congruent to it modulo p.
//!
//! Splitting x at bit k makes a variable q for the upper part, and leaves x - 2^k q as the lower.
//! The q cancels from a result only if both parts are used with the right weights. Equal
//! polynomials share their q: they represent congruent integers below p, which are equal.

use std::array::from_fn;
use std::cell::RefCell;
use std::collections::HashMap;
use std::panic::{catch_unwind, resume_unwind};
use std::rc::Rc;

use super::polynomial::Polynomial;
use crate::element::LIMB_BITS;
use crate::lanes::{Lanes, Mask, Permutation, Words};

/// A deliberate error, for mutation testing of the proof.
#[derive(Clone, Copy, PartialEq)]
pub enum Mutation {
    ConstantOffByOne,
    CarryDropped,
    /// The value is preserved, but the limb is not reduced.
    LimbNotCarried,
}

pub struct ProofResult {
    pub failure: Option<&'static str>,
    pub is_mutation_applied: bool,
}

#[derive(Clone)]
struct Word {
    polynomial: Polynomial,
    min: u128,
    max: u128,
}

#[derive(Default)]
struct State {
    words: Vec<Option<Rc<Word>>>,
    /// The index of the current product's first word. Its words are freed when it is complete.
    product_start: Option<usize>,
    variable_count: usize,
    upper_parts: HashMap<(Polynomial, u32), Polynomial>,
    /// The pending mutation, and the number of sites to skip before applying it.
    mutation: Option<(Mutation, usize)>,
    uncarried_limb: Option<SymbolicLanes>,
}

thread_local! {
    static STATE: RefCell<State> = RefCell::default();
}

struct ProofFailure(&'static str);

pub fn run_proof(claim: fn(), mutation: Option<(Mutation, usize)>) -> ProofResult {
    STATE.set(State { mutation, ..State::default() });
    let failure = catch_unwind(claim).err().map(|panic| match panic.downcast::<ProofFailure>() {
        Ok(failure) => failure.0,
        Err(other) => resume_unwind(other),
    });
    let is_mutation_applied = mutation.is_some() && STATE.take().mutation.is_none();
    ProofResult { failure, is_mutation_applied }
}

pub fn require(condition: bool, message: &'static str) {
    if !condition {
        resume_unwind(Box::new(ProofFailure(message)));
    }
}

fn should_apply(mutation: Mutation) -> bool {
    STATE.with_borrow_mut(|state| match state.mutation {
        Some((kind, skip_count)) if kind == mutation => {
            state.mutation =
                skip_count.checked_sub(1).map(|remaining_count| (kind, remaining_count));
            skip_count == 0
        }
        _ => false,
    })
}

pub fn create_variable() -> Polynomial {
    STATE.with_borrow_mut(|state| {
        state.variable_count += 1;
        Polynomial::variable(state.variable_count)
    })
}

impl Word {
    fn constant(value: u128) -> Self {
        Self { polynomial: Polynomial::constant(value.into()), min: value, max: value }
    }

    fn add(&self, other: &Self) -> Self {
        Self {
            polynomial: &self.polynomial + &other.polynomial,
            min: self.min + other.min,
            max: self.max + other.max,
        }
    }

    fn mul(&self, other: &Self) -> Self {
        Self {
            polynomial: &self.polynomial * &other.polynomial,
            min: self.min * other.min,
            max: self.max * other.max,
        }
    }

    fn get_high_bits(&self, bits: u32) -> Self {
        let (min, max) = (self.min >> bits, self.max >> bits);
        if min == max {
            return Self::constant(min);
        }
        let (key, new_variable) = ((self.polynomial.clone(), bits), create_variable());
        let polynomial = STATE
            .with_borrow_mut(|state| state.upper_parts.entry(key).or_insert(new_variable).clone());
        Self { polynomial, min, max }
    }

    fn get_low_bits(&self, bits: u32) -> Self {
        if self.max >> bits == 0 {
            return self.clone();
        }
        Self {
            polynomial: &self.polynomial - &self.get_high_bits(bits).polynomial.shift_left(bits),
            min: 0,
            max: self.max.min((1 << bits) - 1),
        }
    }
}

/// The indices of eight words in the thread's state.
#[derive(Clone, Copy, PartialEq)]
pub struct SymbolicLanes([usize; 8]);

impl SymbolicLanes {
    #[inline(never)]
    fn new(word: impl Fn(usize) -> Word) -> Self {
        Self(from_fn(|lane| {
            let word = word(lane);
            require(word.max <= u64::MAX.into(), "a word may wrap");
            STATE.with_borrow_mut(|state| {
                state.words.push(Some(word.into()));
                state.words.len() - 1
            })
        }))
    }

    fn get_word(self, lane: usize) -> Rc<Word> {
        STATE
            .with_borrow(|state| state.words[self.0[lane]].clone())
            .expect("the word has not been freed")
    }

    pub fn get_max(self) -> u64 {
        (0..8).map(|lane| self.get_word(lane).max as u64).fold(0, u64::max)
    }

    /// What the 52-bit multiplier computes. `a` may be truncated only if `b` is small, as
    /// `add_multiple_and_carry` intends.
    fn multiply_52(a: Self, b: Self, lane: usize) -> Word {
        let (a, b) = (a.get_word(lane), b.get_word(lane));
        require(a.max.max(b.max) < 1 << 52 || b.max < 1 << 17, "a factor exceeds 52 bits");
        if a.max < 1 << 52 { a.mul(&b) } else { a.get_low_bits(52).mul(&b) }
    }
}

/// The sum of one lane's limbs with their weights.
pub fn evaluate_lane(limbs: &[SymbolicLanes; 5], lane: usize) -> Polynomial {
    limbs.iter().rev().fold(Polynomial::default(), |sum, limb| {
        &sum.shift_left(LIMB_BITS) + &limb.get_word(lane).polynomial
    })
}

/// Arbitrary limbs that have these values and bounds: the upper four are new variables, and the
/// lowest is the remainder.
fn build_limbs(values: &[Polynomial; 8], max: impl Fn(usize, usize) -> u128) -> [SymbolicLanes; 5] {
    let word = |polynomial, limb, lane| Word { polynomial, min: 0, max: max(limb, lane) };
    let mut limbs = from_fn(|limb| SymbolicLanes::new(|lane| word(create_variable(), limb, lane)));
    limbs[0] = SymbolicLanes::new(|_| Word::constant(0));
    limbs[0] =
        SymbolicLanes::new(|lane| word(&values[lane] - &evaluate_lane(&limbs, lane), 0, lane));
    limbs
}

pub fn build_element(values: &[Polynomial; 8], max: [u64; 5]) -> [SymbolicLanes; 5] {
    build_limbs(values, |limb, _| max[limb].into())
}

// Not inlined, since thousands of inlined copies take minutes to compile.
impl Lanes for SymbolicLanes {
    #[inline(never)]
    fn load(words: &Words) -> Self {
        let error = u128::from(should_apply(Mutation::ConstantOffByOne));
        Self::new(|i| Word::constant(u128::from(words.0[i]) + error))
    }

    fn store(self) -> Words {
        unreachable!("no claim stores a symbolic vector")
    }

    fn add(self, other: Self) -> Self {
        Self::new(|i| self.get_word(i).add(&other.get_word(i)))
    }

    fn sub(self, other: Self) -> Self {
        Self::new(|i| {
            let (a, b) = (self.get_word(i), other.get_word(i));
            require(a.min >= b.max, "a word may wrap");
            Word {
                polynomial: &a.polynomial - &b.polynomial,
                min: a.min - b.max,
                max: a.max - b.min,
            }
        })
    }

    fn mul(self, other: Self) -> Self {
        Self::new(|i| self.get_word(i).mul(&other.get_word(i)))
    }

    #[inline(never)]
    fn shift_right(self, bits: u32) -> Self {
        if should_apply(Mutation::LimbNotCarried) {
            STATE.with_borrow_mut(|state| state.uncarried_limb = Some(self));
        } else if !should_apply(Mutation::CarryDropped) {
            return Self::new(|i| self.get_word(i).get_high_bits(bits));
        }
        Self::new(|_| Word::constant(0))
    }

    #[inline(never)]
    fn low_bits(self, bits: u32) -> Self {
        if STATE.with_borrow(|state| state.uncarried_limb == Some(self)) {
            return self;
        }
        Self::new(|i| self.get_word(i).get_low_bits(bits))
    }

    fn add_product_low(self, a: Self, b: Self) -> Self {
        Self::new(|i| self.get_word(i).add(&Self::multiply_52(a, b, i).get_low_bits(52)))
    }

    fn add_product_high(self, a: Self, b: Self) -> Self {
        STATE.with_borrow_mut(|state| _ = state.product_start.get_or_insert(state.words.len()));
        Self::new(|i| self.get_word(i).add(&Self::multiply_52(a, b, i).get_high_bits(52)))
    }

    #[inline(never)]
    fn blend(self, mask: Mask, other: Self) -> Self {
        Self(from_fn(|i| if mask >> i & 1 == 1 { other.0[i] } else { self.0[i] }))
    }

    fn permute(self, permutation: Permutation) -> Self {
        self.permute_with(self, permutation)
    }

    #[inline(never)]
    fn permute_with(self, other: Self, permutation: Permutation) -> Self {
        Self(from_fn(|i| [self.0, other.0].as_flattened()[permutation.get_source_lane(i) % 16]))
    }

    /// Keeps only the value and the bounds; otherwise the next product has millions of terms.
    #[inline(never)]
    fn mark_product_complete(limbs: [Self; 5]) -> [Self; 5] {
        let values = from_fn(|lane| evaluate_lane(&limbs, lane));
        let end_index = STATE.with_borrow(|state| state.words.len());
        let fresh_limbs = build_limbs(&values, |limb, lane| limbs[limb].get_word(lane).max);
        STATE.with_borrow_mut(|state| {
            state.words[state.product_start.take().unwrap_or(end_index)..end_index].fill(None);
            state.upper_parts.clear();
        });
        fresh_limbs
    }
}
