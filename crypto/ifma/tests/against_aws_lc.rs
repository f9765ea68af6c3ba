//! Random and edge cases against AWS-LC, and the RFCs' vectors, on each backend that this CPU has.

#[path = "common/aws_lc.rs"]
mod aws_lc;
#[path = "common/edge_points.rs"]
mod edge_points;
#[path = "common/random_cases.rs"]
mod random_cases;
#[path = "common/rfc_vectors.rs"]
mod rfc_vectors;

use edge_points::{
    add_points, decode_hex, encode, generate_edge_encodings, get_group_order, list_torsion_points,
};
use num_bigint::BigUint;
use pqlab_ifma::{Backend, SignedMessage};
use rfc_vectors::{ED25519_SIGNATURES, X25519_EXCHANGE, X25519_ITERATIONS, X25519_PRODUCTS};

fn list_backends() -> impl Iterator<Item = Backend> {
    [Backend::model()].into_iter().chain(Backend::avx512())
}

#[test]
fn random_cases_agree() {
    random_cases::compare_with_aws_lc(Backend::model(), 1, 200);
    if let Some(backend) = Backend::avx512() {
        random_cases::compare_with_aws_lc(backend, 2, 3000);
    }
}

#[test]
fn x25519_matches_rfc_7748() {
    let [alice_private_key, alice_public_key, bob_private_key, bob_public_key, shared_secret] =
        X25519_EXCHANGE.map(decode_hex);
    for backend in list_backends() {
        assert_eq!(backend.x25519_public_key(&alice_private_key), alice_public_key);
        assert_eq!(backend.x25519_derive(&alice_private_key, &bob_public_key), Some(shared_secret));
        assert_eq!(
            backend.x25519_respond(&bob_private_key, &alice_public_key),
            Some((bob_public_key, shared_secret))
        );
        for [scalar, u, result] in X25519_PRODUCTS.map(|vector| vector.map(decode_hex)) {
            assert_eq!(backend.x25519_derive(&scalar, &u), Some(result));
        }
        for (count, result) in X25519_ITERATIONS {
            assert_eq!(random_cases::iterate_x25519(backend, count), decode_hex(result));
        }
    }
}

#[test]
fn ed25519_matches_rfc_8032() {
    for backend in list_backends() {
        for [seed, public_key, message, r, s] in ED25519_SIGNATURES {
            let [seed, public_key, r, s] = [seed, public_key, r, s].map(decode_hex);
            let message = &hex::decode(message).unwrap();
            let case = SignatureCase::new(public_key, message, r, s);
            let key = backend.ed25519_expand(&seed);
            assert_eq!(*key.public_key(), public_key);
            assert_eq!(key.sign(message), case.signature);
            assert!(backend.ed25519_verify(case.as_signed_message()));
        }
    }
}

#[test]
fn x25519_agrees_on_low_order_and_non_canonical_points() {
    // The third is 5L - 1, which negates a point of the main subgroup.
    let secrets = [[0; 32], [0xff; 32], encode(&(get_group_order() * 5_u32 - 1_u32)), [0xa5; 32]];
    let mut rejected_count = 0;
    for peer_key in generate_edge_encodings() {
        for secret in &secrets {
            let shared_secret = aws_lc::derive(secret, &peer_key);
            let expected_pair = shared_secret
                .map(|shared_secret| (aws_lc::compute_public_key(secret), shared_secret));
            rejected_count += usize::from(shared_secret.is_none());
            for backend in list_backends() {
                assert_eq!(backend.x25519_derive(secret, &peer_key), shared_secret);
                assert_eq!(backend.x25519_respond(secret, &peer_key), expected_pair);
            }
        }
    }
    assert!(rejected_count >= 14 * secrets.len());
}

#[derive(Clone)]
struct SignatureCase {
    public_key: [u8; 32],
    message: Vec<u8>,
    signature: [u8; 64],
}

impl SignatureCase {
    fn new(public_key: [u8; 32], message: &[u8], r: [u8; 32], s: [u8; 32]) -> Self {
        let signature = [r, s].concat().try_into().unwrap();
        Self { public_key, message: message.to_vec(), signature }
    }

    fn as_signed_message(&self) -> SignedMessage<'_> {
        SignedMessage {
            public_key: &self.public_key,
            message: &self.message,
            signature: &self.signature,
        }
    }
}

/// Checks each case alone and in batches of three, and returns how many AWS-LC accepts.
fn count_accepted_cases(cases: &[SignatureCase]) -> usize {
    let signed_messages: Vec<_> = cases.iter().map(SignatureCase::as_signed_message).collect();
    let expected: Vec<_> = signed_messages.iter().copied().map(aws_lc::verify).collect();
    for backend in list_backends() {
        let single_results: Vec<_> =
            signed_messages.iter().map(|&entry| backend.ed25519_verify(entry)).collect();
        let batch_results =
            signed_messages.chunks(3).flat_map(|batch| backend.ed25519_verify_each(batch));
        assert_eq!(single_results, expected);
        assert_eq!(batch_results.collect::<Vec<_>>(), expected);
    }
    expected.iter().filter(|&&is_accepted| is_accepted).count()
}

fn hash_sha512(data: &[u8]) -> [u8; 64] {
    let mut hash = [0; 64];
    // SAFETY: the length is the slice's, and the hash is 64 bytes.
    unsafe { aws_lc_sys::SHA512(data.as_ptr(), data.len(), hash.as_mut_ptr()) };
    hash
}

/// A scalar, and the base point times it.
fn derive_key_pair(seed: u8) -> (BigUint, [u8; 32]) {
    let mut scalar = BigUint::from_bytes_le(&hash_sha512(&[seed; 32])[..32]) >> 3_u32 << 3_u32;
    scalar.set_bit(255, false);
    scalar.set_bit(254, true);
    (scalar, aws_lc::expand_seed(&[seed; 32]).0)
}

/// Signs as though the two points were the multiples of the base point by these scalars.
fn sign_with_scalars(
    (a, key): (&BigUint, [u8; 32]),
    (r, point): (&BigUint, [u8; 32]),
    message: u8,
) -> SignatureCase {
    let k = BigUint::from_bytes_le(&hash_sha512(&[&point[..], &key, &[message]].concat()));
    SignatureCase::new(key, &[message], point, encode(&((r + k * a) % get_group_order())))
}

#[test]
fn mixed_order_points_use_the_cofactorless_equation() {
    let ((a, key), (r, point), torsion_points) =
        (derive_key_pair(1), derive_key_pair(2), list_torsion_points());
    let mut cases = Vec::new();
    for key in torsion_points.iter().map(|part| add_points(&key, part)) {
        for point in torsion_points.iter().map(|part| add_points(&point, part)) {
            cases.extend((0..6).map(|message| sign_with_scalars((&a, key), (&r, point), message)));
        }
    }
    // All would pass with the cofactor. Without it, one in eight does.
    assert!((24..96).contains(&count_accepted_cases(&cases)));
}

#[test]
fn small_order_and_non_canonical_points_match_aws_lc() {
    let ((scalar, point), zero) = (derive_key_pair(1), BigUint::ZERO);
    let mut cases = Vec::new();
    for edge_encoding in generate_edge_encodings() {
        cases.push(sign_with_scalars((&scalar, point), (&zero, edge_encoding), 0));
        // Some messages cancel a key of order 2 or 4, if that key is accepted.
        cases.extend(
            (0..6).map(|message| {
                sign_with_scalars((&zero, edge_encoding), (&scalar, point), message)
            }),
        );
        cases.push(sign_with_scalars((&zero, edge_encoding), (&zero, edge_encoding), 0));
    }
    assert!((20..cases.len() / 4).contains(&count_accepted_cases(&cases)));
}

#[test]
fn s_must_be_below_the_group_order() {
    let ((a, key), (r, point), identity) =
        (derive_key_pair(1), derive_key_pair(2), list_torsion_points()[0]);
    let valid_case = sign_with_scalars((&a, key), (&r, point), 0);
    let s = BigUint::from_bytes_le(&valid_case.signature[32..]);
    let shifted_cases = (0..15_u32)
        .map(|n| SignatureCase::new(key, &[0], point, encode(&(&s + get_group_order() * n))));
    assert_eq!(count_accepted_cases(&shifted_cases.collect::<Vec<_>>()), 1);

    // With the identity as the key, S B = R is the whole equation.
    let base = decode_hex("5866666666666666666666666666666666666666666666666666666666666666");
    let minus_base = decode_hex("58666666666666666666666666666666666666666666666666666666666666e6");
    let boundary_signatures = [
        (identity, BigUint::ZERO),
        (minus_base, get_group_order() - 1_u32),
        (identity, get_group_order()),
        (base, get_group_order() + 1_u32),
    ];
    let cases = boundary_signatures.map(|(r, s)| SignatureCase::new(identity, &[], r, encode(&s)));
    assert_eq!((count_accepted_cases(&cases[..2]), count_accepted_cases(&cases[2..])), (2, 0));
}

#[test]
fn each_signature_in_a_batch_has_its_own_result() {
    let valid_cases = [1, 2, 3, 4, 5].map(|seed| {
        let ((a, key), (r, point)) = (derive_key_pair(seed), derive_key_pair(seed + 10));
        sign_with_scalars((&a, key), (&r, point), seed)
    });
    // The first corruption fails the equation. The second is rejected before the batch is formed.
    let corruptions: [fn(&mut SignatureCase); 2] =
        [|case| case.message.push(0), |case| case.signature[63] = 0xff];
    for corrupt_case in corruptions {
        for count in 0..=valid_cases.len() {
            for corruption_mask in 0..1 << count {
                let expected: Vec<_> = (0..count).map(|i| corruption_mask >> i & 1 == 0).collect();
                let mut cases = valid_cases[..count].to_vec();
                (0..count).filter(|&i| !expected[i]).for_each(|i| corrupt_case(&mut cases[i]));
                let signed_messages: Vec<_> =
                    cases.iter().map(SignatureCase::as_signed_message).collect();
                for backend in list_backends() {
                    assert_eq!(backend.ed25519_verify_each(&signed_messages), expected);
                }
            }
        }
    }
}
