//! The timed operations of each kind of algorithm, with precomputed inputs.

use std::{hint::black_box, iter, time::Duration};

use super::get_thread_cpu_time;
use crate::{
    CipherSuite, Group, Kernels, NONCE_LEN, SignatureAlgorithm, fill_random,
    key_exchange::Component,
};

/// The length of the content that CertificateVerify signs, with SHA-256.
const MESSAGE_LEN: usize = 130;
const RECORD_LEN: usize = 16 * 1024;

pub(super) struct Operation {
    pub(super) name: &'static str,
    pub(super) run: Box<dyn FnMut()>,
}

pub(super) fn build_group_operations(group: &'static Group, kernels: Kernels) -> Vec<Operation> {
    let keygen_operation = if group.name == "X25519" {
        // As in published figures, this times the scalar multiplication but not the RNG.
        build_operation("keygen", generate_random_bytes, move |key| {
            group.start_with_x25519_key(kernels, *key)
        })
    } else {
        build_operation("keygen", || (), move |()| group.start(kernels))
    };
    let generate_shares = || {
        let client = group.start(kernels);
        let (server_share, _) =
            group.respond(kernels, client.public_key()).expect("the share is valid");
        (client, server_share)
    };
    let build_secret_operation = |name| {
        build_operation(name, generate_shares, |(client, share)| {
            client.compute_secret(share).expect("the share is valid")
        })
    };
    if let [Component::Ecdh(_)] = group.components {
        return vec![keygen_operation, build_secret_operation("derive")];
    }
    let encapsulate_operation = build_operation(
        "encapsulate",
        || group.start(kernels),
        move |client| group.respond(kernels, client.public_key()).expect("the share is valid"),
    );
    vec![keygen_operation, encapsulate_operation, build_secret_operation("decapsulate")]
}

pub(super) fn build_signature_operations(
    algorithm: &'static SignatureAlgorithm,
    kernels: Kernels,
) -> Vec<Operation> {
    let key = algorithm.generate(kernels);
    let generate_signed_message = || {
        let message = generate_random_bytes::<MESSAGE_LEN>();
        (message, key.sign(&message))
    };
    let public_key = key.public_key().to_vec();
    let verify = build_operation("verify", generate_signed_message, move |(message, signature)| {
        assert!(algorithm.verify(kernels, &public_key, message, signature))
    });
    let sign = build_operation("sign", generate_random_bytes::<MESSAGE_LEN>, move |message| {
        key.sign(message)
    });
    vec![sign, verify]
}

pub(super) fn build_cipher_operations(suite: &CipherSuite) -> Vec<Operation> {
    let create_key = || suite.create_key(&[1; 32][..suite.key_len]);
    let (nonce, header, plaintext) = ([0; NONCE_LEN], [0; 5], vec![0; RECORD_LEN]);
    let (seal_key, open_key) = (create_key(), create_key());
    let (mut record, mut sealed_record, mut opened_plaintext) =
        (Vec::new(), Vec::new(), Vec::new());
    seal_key.seal_append(&nonce, &header, &plaintext, &[], &mut record);
    let seal_record = move || {
        sealed_record.clear();
        seal_key.seal_append(&nonce, &header, &plaintext, &[], &mut sealed_record);
    };
    let open_record = move || {
        opened_plaintext.clear();
        open_key
            .open_append(&nonce, &header, &record, &mut opened_plaintext)
            .expect("the record is valid");
    };
    vec![
        Operation { name: "seal_16KiB", run: Box::new(seal_record) },
        Operation { name: "open_16KiB", run: Box::new(open_record) },
    ]
}

/// Cycles through many inputs: with only one, the branch predictor would learn variable-time code.
fn build_operation<Input: 'static, Output>(
    name: &'static str,
    mut generate_input: impl FnMut() -> Input,
    run: impl Fn(&Input) -> Output + 'static,
) -> Operation {
    let deadline = get_thread_cpu_time() + Duration::from_millis(10);
    let first_input = generate_input();
    let other_inputs =
        iter::from_fn(|| (get_thread_cpu_time() < deadline).then(&mut generate_input));
    let inputs: Vec<Input> = iter::once(first_input).chain(other_inputs).take(256).collect();
    let mut index = 0;
    let run_next_input = move || {
        index = (index + 1) % inputs.len();
        black_box(run(black_box(&inputs[index])));
    };
    Operation { name, run: Box::new(run_next_input) }
}

fn generate_random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    fill_random(&mut bytes);
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_25519_operation_runs_on_every_path() {
        let (group, algorithm) = (&Group::all()[0], &SignatureAlgorithm::all()[0]);
        for kernels in Kernels::list_available() {
            let operations = build_group_operations(group, kernels)
                .into_iter()
                .chain(build_signature_operations(algorithm, kernels));
            let names = operations.map(|Operation { name, mut run }| {
                run();
                name
            });
            assert!(names.eq(["keygen", "derive", "sign", "verify"]));
        }
    }
}
