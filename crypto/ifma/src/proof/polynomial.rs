//! Polynomials in many variables with coefficients modulo p, in a normal form.

use std::collections::BTreeMap;
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::LazyLock;

use num_bigint::BigUint;

pub static MODULUS: LazyLock<BigUint> = LazyLock::new(|| (BigUint::from(1_u32) << 255) - 19_u32);

/// Each variable's exponent.
type Monomial = BTreeMap<usize, BigUint>;

/// No coefficient is zero, so equal polynomials compare equal.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Polynomial(BTreeMap<Monomial, BigUint>);

impl Polynomial {
    pub fn constant(value: BigUint) -> Self {
        let mut constant = Self::default();
        constant.add_term(Monomial::new(), value);
        constant
    }

    pub fn variable(number: usize) -> Self {
        Self([([(number, 1_u32.into())].into(), 1_u32.into())].into())
    }

    pub fn shift_left(&self, bits: u32) -> Self {
        self * &Self::constant(BigUint::from(1_u32) << bits)
    }

    pub fn raise_monomial(&self, exponent: &BigUint) -> Self {
        assert_eq!(self.0.len(), 1);
        let terms = self.0.iter().map(|(monomial, coefficient)| {
            let powers = monomial.iter().map(|(&variable, power)| (variable, power * exponent));
            (powers.collect(), coefficient.modpow(exponent, &MODULUS))
        });
        Self(terms.collect())
    }

    fn add_term(&mut self, monomial: Monomial, coefficient: BigUint) {
        let sum = (self.0.remove(&monomial).unwrap_or_default() + coefficient) % &*MODULUS;
        if sum != BigUint::ZERO {
            self.0.insert(monomial, sum);
        }
    }
}

impl Add for &Polynomial {
    type Output = Polynomial;

    fn add(self, other: Self) -> Polynomial {
        let mut sum = self.clone();
        for (monomial, coefficient) in other.0.clone() {
            sum.add_term(monomial, coefficient);
        }
        sum
    }
}

impl Neg for &Polynomial {
    type Output = Polynomial;

    fn neg(self) -> Polynomial {
        let terms = self.0.iter();
        Polynomial(terms.map(|(monomial, value)| (monomial.clone(), &*MODULUS - value)).collect())
    }
}

impl Sub for &Polynomial {
    type Output = Polynomial;

    fn sub(self, other: Self) -> Polynomial {
        self.add(&-other)
    }
}

impl Mul for &Polynomial {
    type Output = Polynomial;

    fn mul(self, other: Self) -> Polynomial {
        let mut product = Polynomial::default();
        for (left, a) in &self.0 {
            for (right, b) in &other.0 {
                product.add_term(multiply_monomials(left, right), a * b);
            }
        }
        product
    }
}

fn multiply_monomials(left: &Monomial, right: &Monomial) -> Monomial {
    let mut product = left.clone();
    for (&variable, exponent) in right {
        *product.entry(variable).or_default() += exponent;
    }
    product
}
