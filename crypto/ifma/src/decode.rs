//! Decodes up to eight public points at once (RFC 8032, section 5.1.3), one per lane.

use crate::element::Element;
use crate::field::{StoredVector, Tight};
use crate::lanes::Lanes;

/// The curve's -121665/121666.
const D: Element = Element::from_words([
    0x75eb_4dca_1359_78a3,
    0x0070_0a4d_4141_d8ab,
    0x8cc7_4079_7779_e898,
    0x5203_6cee_2b6f_fe73,
]);
const SQRT_MINUS_ONE: Element = Element::from_words([
    0xc4ee_1b27_4a0e_a0b0,
    0x2f43_1806_ad2f_e478,
    0x2b4d_0099_3dfb_d7a7,
    0x2b83_2480_4fc1_df0b,
]);

/// The u and v for which x^2 = u/v.
#[inline(always)]
pub fn compute_x_squared<L: Lanes>(y: Tight<L>) -> [Tight<L>; 2] {
    let one = Tight::splat(Element::ONE);
    let yy = y.mul_and_carry(y);
    let u = yy.to_loose().add(one.negate(0xff).to_loose()).carry();
    let v = yy.mul_and_carry(Tight::splat(D)).to_loose().add(one.to_loose()).carry();
    [u, v]
}

/// The two candidates for x, each with its v x^2 - u, which is zero if it is on the curve.
#[inline(always)]
pub fn compute_root_candidates<L: Lanes>([u, v]: [Tight<L>; 2]) -> [[Tight<L>; 2]; 2] {
    let x = u.mul_and_carry(u.mul_and_carry(v).pow_p58());
    let vxx = v.mul_and_carry(x.mul_and_carry(x));
    let minus_u = u.negate(0xff).to_loose();
    [
        [x, minus_u.add(vxx.to_loose()).carry()],
        [
            x.mul_and_carry(Tight::splat(SQRT_MINUS_ONE)),
            minus_u.add(vxx.negate(0xff).to_loose()).carry(),
        ],
    ]
}

/// Each point's (x, y), or `None` unless the bytes are the one canonical encoding of a point.
#[inline(always)]
pub fn decode<L: Lanes>(encodings: &[&[u8; 32]]) -> [Option<[Element; 2]>; 8] {
    let mut ys = [Element::ONE; 8];
    for (y, bytes) in ys.iter_mut().zip(encodings) {
        *y = Element::from_bytes(bytes);
    }
    let roots = L::run_with_target_features(
        #[inline(always)]
        || {
            let [[a, b], [c, d]] =
                compute_root_candidates::<L>(compute_x_squared(StoredVector::new(ys).load()));
            [[a.store(), b.store()], [c.store(), d.store()]]
        },
    );
    std::array::from_fn(|lane| {
        let bytes = *encodings.get(lane)?;
        let [x, _] = roots.iter().find(|[_, error]| error.get_element(lane) == Element::ZERO)?;
        let x = x.get_element(lane);
        let x = if x.parity() == bytes[31] >> 7 { x } else { x.negated() };
        let point = [x, ys[lane]];
        (encode(point) == *bytes).then_some(point)
    })
}

pub fn encode([x, y]: [Element; 2]) -> [u8; 32] {
    let mut bytes = y.to_bytes();
    bytes[31] |= x.parity() << 7;
    bytes
}
