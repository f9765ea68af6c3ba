//! Times each operation against AWS-LC's, interleaved, in about two seconds.

#[path = "../tests/common/aws_lc.rs"]
mod aws_lc;

use std::hint::black_box;
use std::time::Instant;

use pqlab_ifma::{Backend, SignedMessage};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

/// Enough different inputs that the branch predictor cannot learn them.
const INPUT_COUNT: usize = 1024;
const CALLS_PER_SAMPLE: usize = 32;
const SAMPLE_COUNT: usize = 101;

/// Prints the median time of each operation. An operation takes the index of an input.
fn compare_times<A, B>(
    name: &str,
    aws_lc_operation: impl Fn(usize) -> A,
    ifma_operation: impl Fn(usize) -> B,
) {
    let operations: [&dyn Fn(usize); 2] =
        [&|i| drop(black_box(aws_lc_operation(i))), &|i| drop(black_box(ifma_operation(i)))];
    let mut times = [Vec::new(), Vec::new()];
    for sample_index in 0..SAMPLE_COUNT {
        for (operation, times) in operations.iter().zip(&mut times) {
            let start = Instant::now();
            (0..CALLS_PER_SAMPLE)
                .for_each(|i| operation((sample_index * CALLS_PER_SAMPLE + i) % INPUT_COUNT));
            times.push(start.elapsed());
        }
    }
    let [aws_lc_us, ifma_us] = times.map(|mut times| {
        times.sort();
        times[SAMPLE_COUNT / 2].as_secs_f64() * 1e6 / CALLS_PER_SAMPLE as f64
    });
    println!("{name:<24}{aws_lc_us:>10.2}{ifma_us:>10.2}{:>8.2}", aws_lc_us / ifma_us);
}

fn main() -> Result<(), &'static str> {
    let ifma = Backend::avx512().ok_or("this CPU has no AVX-512 IFMA")?;
    let mut rng = Pcg64::seed_from_u64(1);
    let private_keys: Vec<[u8; 32]> = (0..INPUT_COUNT).map(|_| rng.random()).collect();
    let peer_key = &aws_lc::compute_public_key(&rng.random());
    // The length of the content that CertificateVerify signs.
    let message = &[7; 130];
    let aws_lc_keys: Vec<_> = private_keys.iter().map(aws_lc::expand_seed).collect();
    let ifma_keys: Vec<_> = private_keys.iter().map(|seed| ifma.ed25519_expand(seed)).collect();
    let signatures: Vec<_> = ifma_keys.iter().map(|key| key.sign(message)).collect();
    let get_signed_message = |i: usize| SignedMessage {
        public_key: &aws_lc_keys[i % INPUT_COUNT].0,
        message,
        signature: &signatures[i % INPUT_COUNT],
    };

    println!("{:<24}{:>10}{:>10}{:>8}", "µs per call", "aws-lc", "ifma", "ratio");
    let aws_lc_keygen = |i: usize| aws_lc::compute_public_key(&private_keys[i]);
    let aws_lc_derive = |i: usize| aws_lc::derive(&private_keys[i], peer_key);
    let aws_lc_exchange = |i| (aws_lc_keygen(i), aws_lc_derive(i));
    let keygen = |i: usize| ifma.x25519_public_key(&private_keys[i]);
    let derive = |i: usize| ifma.x25519_derive(&private_keys[i], peer_key);
    compare_times("X25519 keygen", aws_lc_keygen, keygen);
    compare_times("X25519 derive", aws_lc_derive, derive);
    compare_times("X25519 keygen + derive", aws_lc_exchange, |i| (keygen(i), derive(i)));
    compare_times("X25519 respond", aws_lc_exchange, |i| {
        ifma.x25519_respond(&private_keys[i], peer_key)
    });
    compare_times(
        "Ed25519 sign",
        |i| aws_lc::sign(&aws_lc_keys[i].1, message),
        |i| ifma_keys[i].sign(message),
    );
    compare_times(
        "Ed25519 verify",
        |i| assert!(aws_lc::verify(get_signed_message(i))),
        |i| assert!(ifma.ed25519_verify(get_signed_message(i))),
    );
    let get_batch = |i: usize| [0, 1, 2].map(|j| get_signed_message(3 * i + j));
    compare_times(
        "Ed25519 verify three",
        |i| assert_eq!(get_batch(i).map(aws_lc::verify), [true; 3]),
        |i| assert_eq!(ifma.ed25519_verify_each(&get_batch(i)), [true; 3]),
    );
    Ok(())
}
