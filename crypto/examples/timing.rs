//! A timing-leak test after dudect (Reparaz, Balasch and Verbauwhede, 2017).
//!
//! Each secret operation runs on two classes of input, in random order, and Welch's t-test compares
//! their times. A control with a small deliberate leak must be detected by the same procedure.
//! The only argument is the minimum number of samples per operation.

use std::{env, hint::black_box, process::ExitCode, time::Instant};

use pqlab_crypto::{Group, Kernels, SigningKey, constant_time_eq, warm_up};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

/// dudect's threshold. Without a leak, even the maximum |t| of many tests is far below it.
const T_THRESHOLD: f64 = 10.0;
const DEFAULT_SAMPLE_COUNT: usize = 50_000;
const MAX_SAMPLE_MULTIPLIER: usize = 8;
const BATCH_SIZE: usize = 250;
/// Noise only adds time, so the test is repeated on the samples below each of these quantiles.
const CROP_QUANTILES: [f64; 7] = [0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1.0];
/// The fixed class: a key with almost no bits set, where a random one has half.
const SPARSE_KEY: [u8; 32] = {
    let mut key = [0; 32];
    key[31] = 1;
    key
};
/// PKCS #8 up to the key's 32 bytes.
const ED25519_PREFIX: &str = "302e020100300506032b657004220420";
const P256_PREFIX: &str = "3041020100301306072a8648ce3d020106082a8648ce3d030107042730250201010420";

struct LeakTest {
    sample_count: usize,
    rng: Pcg64,
    has_passed: bool,
}

impl LeakTest {
    /// Compares one fixed key with random ones.
    fn compare_keys<Input, Output>(
        &mut self,
        name: &str,
        code_path: &str,
        prepare_input: impl Fn([u8; 32]) -> Input,
        run_operation: impl Fn(Input) -> Output,
    ) {
        self.compare_classes(
            name,
            code_path,
            |is_fixed, random_key| prepare_input(if is_fixed { SPARSE_KEY } else { random_key }),
            run_operation,
        );
    }

    /// `prepare_input` is given the class and random bytes, and is not timed.
    fn compare_classes<Input, Output>(
        &mut self,
        name: &str,
        code_path: &str,
        prepare_input: impl Fn(bool, [u8; 32]) -> Input,
        run_operation: impl Fn(Input) -> Output,
    ) {
        let mut times = Vec::with_capacity(self.sample_count);
        while times.len() < self.sample_count {
            let classes: [bool; BATCH_SIZE] = self.rng.random();
            let inputs: Vec<Input> =
                classes.iter().map(|class| prepare_input(*class, self.rng.random())).collect();
            let time = |input| {
                let start = Instant::now();
                let output = black_box(run_operation(black_box(input)));
                let elapsed = start.elapsed();
                drop(output);
                elapsed.as_nanos() as f64
            };
            times.extend(inputs.into_iter().map(time).zip(classes));
        }
        // The sort is stable and ignores the class, so that cropping among equal times is unbiased.
        times.sort_by(|a, b| a.0.total_cmp(&b.0));
        let t_statistics = CROP_QUANTILES
            .map(|quantile| compute_welch_t(&times[..(times.len() as f64 * quantile) as usize]));
        let t = t_statistics.into_iter().fold(0.0, f64::max);
        let (outcome, has_passed) = match (code_path == "control", t > T_THRESHOLD) {
            (false, false) => ("no leak found", true),
            (false, true) => ("LEAKS", false),
            (true, true) => ("detected", true),
            (true, false) => ("NOT DETECTED with this many samples", false),
        };
        println!(
            "{name:<28} {code_path:<27} {:>9.0} {t:>7.1}  {outcome}",
            times[times.len() / 2].0
        );
        self.has_passed &= has_passed;
    }
}

/// The magnitude of Welch's t between the classes.
fn compute_welch_t(times: &[(f64, bool)]) -> f64 {
    let [(a, a_variance), (b, b_variance)] = [false, true].map(|class| {
        let times = || times.iter().filter(|time| time.1 == class).map(|time| time.0);
        let count = times().count() as f64;
        let mean = times().sum::<f64>() / count;
        (mean, times().map(|time| (time - mean).powi(2)).sum::<f64>() / (count - 1.0) / count)
    });
    ((a - b) / (a_variance + b_variance).sqrt()).abs()
}

fn test_signing(test: &mut LeakTest, name: &str, kernels: Kernels, prefix: &str) {
    let prefix = hex::decode(prefix).unwrap();
    let parse_key = |mut key: [u8; 32]| {
        // Below the order of P-256.
        key[0] &= 0x7f;
        let key = SigningKey::from_der(kernels, &[&prefix, &key[..]].concat()).unwrap();
        // A key's first signature may initialise it.
        key.sign(b"");
        key
    };
    test.compare_keys(name, kernels.name(), parse_key, |key| (key.sign(&[0x20; 130]), key));
}

/// Tests a derive that has one extra multiplication for each set bit of the key.
fn test_control(test: &mut LeakTest, x25519: &'static Group, peer_key: &[u8]) {
    let prepare_input = |key| (x25519.start_with_x25519_key(Kernels::AwsLc, key), key);
    test.compare_keys("X25519 derive with a leak", "control", prepare_input, |(key_share, key)| {
        let set_bit_count: u32 = key.iter().map(|byte| byte.count_ones()).sum();
        let product = (0..set_bit_count).fold(3_u64, |x, _| black_box(x.wrapping_mul(x)));
        (key_share.finish(peer_key), product)
    });
}

fn main() -> ExitCode {
    let sample_count = env::args().nth(1).map_or(Ok(DEFAULT_SAMPLE_COUNT), |count| count.parse());
    let Ok(sample_count @ 1000..) = sample_count else {
        eprintln!("invalid sample count; expected an integer of at least 1000");
        return ExitCode::from(2);
    };
    warm_up();
    let mut test = LeakTest { sample_count, rng: Pcg64::seed_from_u64(1), has_passed: true };
    println!("{:<28} {:<27} {:>9} {:>7}", "operation", "kernels", "median ns", "max |t|");

    let x25519 = Group::from_name("X25519").unwrap();
    let peer_key = x25519.start(Kernels::AwsLc).public_key().to_vec();
    // The control comes first, and determines the sample count for this machine's noise.
    test_control(&mut test, x25519, &peer_key);
    while !test.has_passed && test.sample_count < MAX_SAMPLE_MULTIPLIER * sample_count {
        (test.sample_count, test.has_passed) = (2 * test.sample_count, true);
        test_control(&mut test, x25519, &peer_key);
    }
    for kernels in Kernels::list_available().filter(|kernels| x25519.is_implemented_by(*kernels)) {
        let start = |key| x25519.start_with_x25519_key(kernels, key);
        test.compare_keys("X25519 keygen", kernels.name(), |key| key, start);
        test.compare_keys("X25519 derive", kernels.name(), start, |key_share| {
            key_share.finish(&peer_key)
        });
        test_signing(&mut test, "ed25519 sign", kernels, ED25519_PREFIX);
    }
    test_signing(&mut test, "ecdsa_p256 sign", Kernels::AwsLc, P256_PREFIX);

    // Whether a ciphertext was rejected must stay secret.
    let ml_kem = Group::from_name("MLKEM768").unwrap();
    for kernels in [Kernels::AwsLc, Kernels::Liboqs] {
        let prepare_input = |is_valid: bool, _| {
            let client = ml_kem.start(kernels);
            let (mut ciphertext, _) = ml_kem.respond(kernels, client.public_key()).unwrap();
            ciphertext[0] ^= u8::from(!is_valid);
            (client, ciphertext)
        };
        test.compare_classes(
            "MLKEM768 decapsulate",
            kernels.name(),
            prepare_input,
            |(client, ciphertext)| client.finish(&ciphertext),
        );
    }
    test.compare_keys(
        "MAC comparison",
        "aws-lc",
        |mac| mac,
        |mac| constant_time_eq(&mac, &SPARSE_KEY),
    );
    if test.has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
