//! X25519 and Ed25519 match the RFCs' vectors and AWS-LC's results on every code path.

#[path = "../ifma/tests/common/rfc_vectors.rs"]
mod rfc_vectors;

use pqlab_crypto::{Group, Kernels, KeyShareError, SignatureAlgorithm, SigningKey};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rfc_vectors::{ED25519_SIGNATURES, X25519_EXCHANGE, X25519_ITERATIONS, X25519_PRODUCTS};

const CASE_COUNT: usize = 200;
const GROUP_ORDER_HEX: &str = "edd3f55c1a631258d69cf7a2def9de1400000000000000000000000000000010";

fn decode_hex(text: &str) -> [u8; 32] {
    hex::decode(text).unwrap().try_into().unwrap()
}

/// Little-endian encodings of 0 to 18, and of p - 2 to p + 18, with and without the top bit.
fn generate_edge_encodings() -> impl Iterator<Item = [u8; 32]> {
    let build_encoding = |low, middle, high| {
        let mut encoding = [middle; 32];
        (encoding[0], encoding[31]) = (low, high);
        encoding
    };
    let small_encodings =
        (0..19).flat_map(move |low| [build_encoding(low, 0, 0), build_encoding(low, 0, 0x80)]);
    small_encodings.chain(
        (0xeb..=0xff).flat_map(move |low| {
            [build_encoding(low, 0xff, 0x7f), build_encoding(low, 0xff, 0xff)]
        }),
    )
}

/// The public key and the shared secret.
fn compute_x25519(
    kernels: Kernels,
    private_key: [u8; 32],
    peer_key: [u8; 32],
) -> (Vec<u8>, Result<[u8; 32], KeyShareError>) {
    let share = Group::from_name("X25519").unwrap().start_with_x25519_key(kernels, private_key);
    (
        share.public_key().to_vec(),
        share.finish(&peer_key).map(|secret| secret[..].try_into().unwrap()),
    )
}

fn build_ed25519_key(kernels: Kernels, seed: [u8; 32]) -> SigningKey {
    let pkcs8 = hex::decode(format!("302e020100300506032b657004220420{}", hex::encode(seed)));
    SigningKey::from_der(kernels, &pkcs8.unwrap()).unwrap()
}

/// Returns the verification result, on which all code paths must agree.
fn verify_on_all_paths(public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
    let verify_with = |kernels| {
        SignatureAlgorithm::from_name("ed25519")
            .unwrap()
            .verify(kernels, public_key, message, signature)
    };
    let expected = verify_with(Kernels::AwsLc);
    for kernels in Kernels::list_available() {
        assert_eq!(
            verify_with(kernels),
            expected,
            "{kernels}: key {}, signature {}",
            hex::encode(public_key),
            hex::encode(signature)
        );
    }
    expected
}

#[test]
fn x25519_matches_rfc_7748() {
    let [alice_private_key, alice_public_key, _, bob_public_key, shared_secret] =
        X25519_EXCHANGE.map(decode_hex);
    for kernels in Kernels::list_available() {
        for [scalar, point, product] in X25519_PRODUCTS.map(|vector| vector.map(decode_hex)) {
            assert_eq!(compute_x25519(kernels, scalar, point).1, Ok(product), "{kernels}");
        }
        assert_eq!(
            compute_x25519(kernels, alice_private_key, bob_public_key),
            (alice_public_key.to_vec(), Ok(shared_secret)),
            "{kernels}"
        );

        let base_point = decode_hex(&format!("09{}", "00".repeat(31)));
        for (count, result) in X25519_ITERATIONS {
            let run_iteration = |(k, u), _| (compute_x25519(kernels, k, u).1.unwrap(), k);
            assert_eq!(
                (0..count).fold((base_point, base_point), run_iteration).0,
                decode_hex(result),
                "{kernels}"
            );
        }
    }
}

#[test]
fn x25519_agrees_across_paths() {
    let mut rng = Pcg64::seed_from_u64(7748);
    let mut peer_keys: Vec<[u8; 32]> = (0..CASE_COUNT).map(|_| rng.random()).collect();
    peer_keys.extend(generate_edge_encodings());
    for peer_key in peer_keys {
        let private_key = rng.random();
        let expected = compute_x25519(Kernels::AwsLc, private_key, peer_key);
        for kernels in Kernels::list_available() {
            assert_eq!(compute_x25519(kernels, private_key, peer_key), expected, "{kernels}");
        }
    }
}

#[test]
fn low_order_points_are_rejected_in_both_roles() {
    let points = [
        "0000000000000000000000000000000000000000000000000000000000000000",
        "0100000000000000000000000000000000000000000000000000000000000000",
        "e0eb7a7c3b41b8ae1656e3faf19fc46ada098deb9c32b1fd866205165f49b800",
        "5f9c95bca3508c24b1d0b1559c83ef5b04445cc4581c8e86d8224eddd09f1157",
        "ecffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
        "edffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
        "eeffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
    ];
    let group = Group::from_name("X25519").unwrap();
    for kernels in Kernels::list_available() {
        for (mut point, top_bit) in
            points.map(decode_hex).into_iter().flat_map(|point| [(point, 0), (point, 0x80)])
        {
            point[31] |= top_bit;
            assert_eq!(group.start(kernels).finish(&point).unwrap_err(), KeyShareError::LowOrder);
            assert_eq!(group.respond(kernels, &point).unwrap_err(), KeyShareError::LowOrder);
        }
    }
}

#[test]
fn ed25519_matches_rfc_8032() {
    for [seed, public_key, message, r, s] in ED25519_SIGNATURES {
        let (message, signature) =
            (hex::decode(message).unwrap(), [decode_hex(r), decode_hex(s)].concat());
        for kernels in Kernels::list_available() {
            let key = build_ed25519_key(kernels, decode_hex(seed));
            assert_eq!(key.public_key(), decode_hex(public_key), "{kernels}");
            assert_eq!(key.sign(&message), signature, "{kernels}");
        }
        assert!(verify_on_all_paths(&decode_hex(public_key), &message, &signature));
    }
}

#[test]
fn ed25519_agrees_across_paths() {
    let mut rng = Pcg64::seed_from_u64(8032);
    for len in 0..CASE_COUNT {
        let seed = rng.random();
        let message: Vec<u8> = (0..=len).map(|_| rng.random()).collect();
        let key = build_ed25519_key(Kernels::AwsLc, seed);
        let signature = key.sign(&message);
        for kernels in Kernels::list_available() {
            assert_eq!(build_ed25519_key(kernels, seed).sign(&message), signature, "{kernels}");
        }
        assert!(verify_on_all_paths(key.public_key(), &message, &signature));

        let mut parts = [key.public_key().to_vec(), message, signature];
        let part = &mut parts[len % 3];
        let bit = rng.random_range(0..8 * part.len());
        part[bit / 8] ^= 1 << (bit % 8);
        assert!(!verify_on_all_paths(&parts[0], &parts[1], &parts[2]));
    }
}

#[test]
fn unreduced_s_is_rejected() {
    let key = build_ed25519_key(Kernels::AwsLc, [1; 32]);
    let mut signature = key.sign(b"message");
    let mut carry = 0;
    for (byte, order) in signature[32..].iter_mut().zip(decode_hex(GROUP_ORDER_HEX)) {
        let sum = u16::from(*byte) + u16::from(order) + carry;
        (*byte, carry) = (sum as u8, sum >> 8);
    }
    assert!(!verify_on_all_paths(key.public_key(), b"message", &signature));
}

/// With S = 0 and points of small order, many of these satisfy the verification equation, so the
/// result depends on how strictly the points are decoded.
#[test]
fn small_order_and_non_canonical_points_verify_identically_on_every_path() {
    let identity = decode_hex(&format!("01{}", "00".repeat(31)));
    let mut accepted_count = 0;
    for point in generate_edge_encodings() {
        for message in 0..8 {
            accepted_count += usize::from(verify_on_all_paths(
                &point,
                &[message],
                [identity, [0; 32]].as_flattened(),
            ));
        }
        assert_eq!(
            verify_on_all_paths(&identity, b"", [point, [0; 32]].as_flattened()),
            point == identity
        );
    }
    assert!(accepted_count > 8, "the identity and other canonical points of small order verify");
}
