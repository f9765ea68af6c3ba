//! Randomised comparison with AWS-LC, shared by the tests and the `long_test` example.

use pqlab_ifma::{Backend, SignedMessage};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::aws_lc;

/// Uniform bytes, or runs of zeros and ones, which trigger rare carries.
fn generate_bytes(rng: &mut Pcg64) -> [u8; 32] {
    let mut bytes: [u8; 32] = rng.random();
    if rng.random_ratio(1, 4) {
        for run in bytes.chunks_mut(rng.random_range(1..16)) {
            if rng.random_ratio(7, 8) {
                run.fill(if rng.random() { 0xff } else { 0 });
            }
        }
    }
    bytes
}

/// Each case runs every operation once. A third of the signatures have a bit flipped somewhere.
pub fn compare_with_aws_lc(backend: Backend, seed: u64, case_count: usize) {
    let rng = &mut Pcg64::seed_from_u64(seed);
    let mut pending_batch = Vec::new();
    for case_index in 0..case_count {
        let context = format!("seed {seed}, case {case_index}");
        let (secret, peer_key) = (generate_bytes(rng), generate_bytes(rng));
        let (x25519_public_key, shared_secret) =
            (aws_lc::compute_public_key(&secret), aws_lc::derive(&secret, &peer_key));
        assert_eq!(backend.x25519_public_key(&secret), x25519_public_key, "{context}");
        assert_eq!(backend.x25519_derive(&secret, &peer_key), shared_secret, "{context}");
        let expected_pair = shared_secret.map(|shared_secret| (x25519_public_key, shared_secret));
        assert_eq!(backend.x25519_respond(&secret, &peer_key), expected_pair, "{context}");

        let mut message = vec![0; rng.random_range(1..300)];
        rng.fill(&mut message[..]);
        let (mut public_key, private_key) = aws_lc::expand_seed(&secret);
        let key = backend.ed25519_expand(&secret);
        let mut signature = key.sign(&message);
        assert_eq!(*key.public_key(), public_key, "{context}");
        assert_eq!(signature, aws_lc::sign(&private_key, &message), "{context}");

        let is_corrupted = rng.random_ratio(1, 3);
        if is_corrupted {
            let parts = [&mut public_key[..], &mut message[..], &mut signature[..]];
            let part = &mut *parts[rng.random_range(0..3)];
            part[rng.random_range(0..part.len())] ^= 1 << rng.random_range(0..8);
        }
        pending_batch.push((public_key, message, signature, !is_corrupted));
        if rng.random_ratio(1, 3) || case_index + 1 == case_count {
            let (signed_messages, expected): (Vec<_>, Vec<_>) = pending_batch
                .iter()
                .map(|(public_key, message, signature, expected)| {
                    (SignedMessage { public_key, message, signature }, *expected)
                })
                .unzip();
            for (&signed_message, &expected) in signed_messages.iter().zip(&expected) {
                assert_eq!(aws_lc::verify(signed_message), expected, "{context}");
                assert_eq!(backend.ed25519_verify(signed_message), expected, "{context}");
            }
            assert_eq!(backend.ed25519_verify_each(&signed_messages), expected, "{context}");
            pending_batch.clear();
        }
    }
}

/// The iterated test of RFC 7748, section 5.2.
pub fn iterate_x25519(backend: Backend, iteration_count: usize) -> [u8; 32] {
    let mut k = [0; 32];
    k[0] = 9;
    let mut u = k;
    for _ in 0..iteration_count {
        (k, u) = (backend.x25519_derive(&k, &u).unwrap(), k);
    }
    k
}
