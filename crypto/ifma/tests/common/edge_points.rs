//! Edge-case points, and the big-integer curve arithmetic to build signatures with them.

use num_bigint::BigUint;

pub fn decode_hex(text: &str) -> [u8; 32] {
    hex::decode(text).unwrap().try_into().unwrap()
}

pub fn encode(number: &BigUint) -> [u8; 32] {
    let mut bytes = number.to_bytes_le();
    bytes.resize(32, 0);
    bytes.try_into().unwrap()
}

pub fn get_modulus() -> BigUint {
    (BigUint::from(1_u32) << 255) - 19_u32
}

pub fn get_group_order() -> BigUint {
    (BigUint::from(1_u32) << 252) + 27_742_317_777_372_353_535_851_937_790_883_648_493_u128
}

fn divide(a: BigUint, b: BigUint) -> BigUint {
    a * b.modinv(&get_modulus()).unwrap() % get_modulus()
}

fn compute_curve_d() -> BigUint {
    divide(get_modulus() - 121_665_u32, 121_666_u32.into())
}

fn decode(bytes: &[u8; 32]) -> [BigUint; 2] {
    let y = BigUint::from_bytes_le(bytes) % (get_modulus() + 19_u32);
    let xx = divide(&y * &y + get_modulus() - 1_u32, compute_curve_d() * &y * &y + 1_u32);
    let mut x = xx.modpow(&((get_modulus() + 3_u32) / 8_u32), &get_modulus());
    if &x * &x % get_modulus() != xx {
        x = x * BigUint::from(2_u32).modpow(&(get_modulus() / 4_u32), &get_modulus())
            % get_modulus();
    }
    [if x.bit(0) == (bytes[31] >= 128) { x } else { get_modulus() - x }, y]
}

/// The sum of two encoded Edwards points.
pub fn add_points(a: &[u8; 32], b: &[u8; 32]) -> [u8; 32] {
    let ([x1, y1], [x2, y2]) = (decode(a), decode(b));
    let t = compute_curve_d() * &x1 * &x2 * &y1 * &y2 % get_modulus();
    let x = divide(&x1 * &y2 + &x2 * &y1, &t + 1_u32);
    let mut y = divide(y1 * y2 + x1 * x2, get_modulus() + 1_u32 - t);
    y.set_bit(255, x.bit(0));
    encode(&y)
}

/// The multiples 0 to 7 of an Edwards point of order 8.
pub fn list_torsion_points() -> Vec<[u8; 32]> {
    let generator = decode_hex("c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a");
    let mut points = vec![encode(&1_u32.into())];
    for i in 0..8 {
        points.push(add_points(&points[i], &generator));
    }
    assert_eq!(points.pop(), Some(points[0]));
    assert_ne!(points[4], points[0]);
    points
}

/// Numbers next to 0 and p, all non-canonical ones, and the points of small order on both curves:
/// each with the top bit clear and set.
pub fn generate_edge_encodings() -> Vec<[u8; 32]> {
    let boundary_values =
        (0..22_u32).flat_map(|n| [encode(&n.into()), encode(&(get_modulus() + n - 3_u32))]);
    let montgomery_encodings = [1, 3].map(|i| {
        let [_, y] = decode(&list_torsion_points()[i]);
        encode(&divide(&y + 1_u32, get_modulus() + 1_u32 - y))
    });
    let flip_top_bit = |mut bytes: [u8; 32]| {
        bytes[31] ^= 0x80;
        bytes
    };
    let encodings = boundary_values.chain(montgomery_encodings).chain(list_torsion_points());
    encodings.flat_map(|bytes| [bytes, flip_top_bit(bytes)]).collect()
}
