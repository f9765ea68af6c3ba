//! The cryptographic operations of a handshake, without the protocol.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use pqlab_crypto::{
    AeadKey, CertificateDer, CipherSuite, Group, HmacKey, Kernels, NONCE_LEN, PossessionProof,
    Purpose, Roots, SigningKey, fill_random, verify_peer,
};
use pqlab_tls::{MAX_RECORD_SIZE, Summary};

use crate::rounds::{CHUNK_SIZE_BYTES, SideTimes, Task, time_call};
use crate::variant::Variant;

const NONCE: [u8; NONCE_LEN] = [0; NONCE_LEN];
const RECORD_HEADER: [u8; 5] = [0; 5];
/// Has the length of the content that CertificateVerify signs.
const SIGNED_CONTENT: [u8; 130] = [b' '; 130];

#[derive(Clone, Copy, Default)]
pub struct ComponentTimes {
    pub key_exchange: SideTimes,
    /// Signing and verifying CertificateVerify.
    pub signature: SideTimes,
    /// Only the chain's signatures, verified sequentially.
    pub chain_signatures: SideTimes,
    /// The engine's whole verification of a server: the path, the name and all three signatures.
    pub peer_verification: SideTimes,
    /// Randoms, the transcript hash, the key schedule and the AEAD.
    pub symmetric_crypto: SideTimes,
}

impl ComponentTimes {
    pub fn divide_by(self, iteration_count: usize) -> Self {
        Self {
            key_exchange: self.key_exchange.divide_by(iteration_count),
            signature: self.signature.divide_by(iteration_count),
            chain_signatures: self.chain_signatures.divide_by(iteration_count),
            peer_verification: self.peer_verification.divide_by(iteration_count),
            symmetric_crypto: self.symmetric_crypto.divide_by(iteration_count),
        }
    }

    /// The time of a stack that only called these primitives, sequentially.
    pub fn compute_lower_bound(&self) -> SideTimes {
        let component_times =
            [self.key_exchange, self.signature, self.chain_signatures, self.symmetric_crypto];
        SideTimes {
            client_s: component_times.iter().map(|side_times| side_times.client_s).sum(),
            server_s: component_times.iter().map(|side_times| side_times.server_s).sum(),
        }
    }
}

pub struct Primitives {
    kernels: Kernels,
    host: &'static str,
    group: &'static Group,
    cipher: &'static CipherSuite,
    signing_key: SigningKey,
    roots: Roots,
    chain: Vec<CertificateDer<'static>>,
    /// For each certificate: a key, a message of the length that its issuer signed, and a
    /// signature.
    dummy_certificates: Vec<(SigningKey, Vec<u8>, Vec<u8>)>,
    /// Dummy bytes with the lengths of the two hellos, and of the server's encrypted flight.
    hello_bytes: Vec<u8>,
    server_flight_bytes: Vec<u8>,
}

impl Primitives {
    /// The message lengths are taken from a client's `handshake_summary`.
    pub fn new(variant: &Variant, kernels: Kernels, handshake_summary: &Summary) -> Self {
        let algorithm = variant.identity.key.algorithm();
        let create_dummy_certificate = |certificate: &CertificateDer| {
            let (key, signed_content) =
                (algorithm.generate(kernels), vec![1; certificate.len() - algorithm.signature_len]);
            let signature = key.sign(&signed_content);
            (key, signed_content, signature)
        };
        let messages =
            handshake_summary.messages.iter().filter(|message| message.name != "ChangeCipherSpec");
        let (hello_messages, encrypted_messages): (Vec<_>, Vec<_>) =
            messages.partition(|message| message.name.ends_with("Hello"));
        Self {
            kernels,
            host: variant.host,
            group: variant.group,
            cipher: variant.cipher,
            signing_key: variant.identity.key.with_kernels(kernels),
            roots: variant.roots.clone(),
            chain: variant.identity.chain.clone(),
            dummy_certificates: variant
                .identity
                .chain
                .iter()
                .map(create_dummy_certificate)
                .collect(),
            hello_bytes: vec![1; hello_messages.iter().map(|message| message.length).sum()],
            server_flight_bytes: vec![
                1;
                encrypted_messages
                    .iter()
                    .filter(|message| !message.sent)
                    .map(|message| message.length)
                    .sum()
            ],
        }
    }

    pub fn run_task(&self, task: Task, iteration_count: usize) -> Result<ComponentTimes> {
        let mut component_times = ComponentTimes::default();
        match task {
            Task::Handshake => {
                (0..iteration_count).try_for_each(|_| self.time_handshake(&mut component_times))?
            }
            Task::Bulk => {
                self.time_bulk_transfer(iteration_count, &mut component_times.symmetric_crypto)?
            }
        }
        Ok(component_times)
    }

    /// Runs in handshake order, so that each component has a realistic cache state.
    fn time_handshake(&self, component_times: &mut ComponentTimes) -> Result<()> {
        let (kernels, algorithm) = (self.kernels, self.signing_key.algorithm());
        let ComponentTimes { key_exchange, signature, symmetric_crypto, .. } = component_times;
        // ML-DSA's signing time depends on the message, so each handshake needs its own.
        let mut signed_content = SIGNED_CONTENT;
        time_call(&mut symmetric_crypto.client_s, || fill_random(&mut signed_content[..32]));
        let client_key_share = time_call(&mut key_exchange.client_s, || self.group.start(kernels));
        let (server_key_share, shared_secret) = time_call(&mut key_exchange.server_s, || {
            self.group.respond(kernels, client_key_share.public_key())
        })?;
        time_call(&mut symmetric_crypto.server_s, || fill_random(&mut signed_content[32..64]));
        let server_signature =
            time_call(&mut signature.server_s, || self.signing_key.sign(&signed_content));
        let (server_key, encrypted_flight) = time_call(&mut symmetric_crypto.server_s, || {
            let key = self.derive_traffic_keys(&shared_secret);
            let ciphertext = seal_record(&key, &self.server_flight_bytes);
            (key, ciphertext)
        });

        let shared_secret =
            time_call(&mut key_exchange.client_s, || client_key_share.finish(&server_key_share))?;
        let finished_record = time_call(&mut symmetric_crypto.client_s, || {
            let key = self.derive_traffic_keys(&shared_secret);
            open_record(&key, &encrypted_flight).map(|()| seal_record(&key, &[0; 36]))
        })?;
        let is_chain_valid = time_call(&mut component_times.chain_signatures.client_s, || {
            let mut certificates = self.dummy_certificates.iter();
            certificates.all(|(key, signed_content, signature)| {
                algorithm.verify(kernels, key.public_key(), signed_content, signature)
            })
        });
        let is_signature_valid = time_call(&mut signature.client_s, || {
            algorithm.verify(
                kernels,
                self.signing_key.public_key(),
                &signed_content,
                &server_signature,
            )
        });
        ensure!(is_chain_valid && is_signature_valid, "a signature does not verify");
        time_call(&mut symmetric_crypto.server_s, || open_record(&server_key, &finished_record))?;

        // A separate signature: verifying the same one twice would train the branch predictor.
        let proof_message = &signed_content[1..];
        let possession_proof = PossessionProof {
            scheme: algorithm.scheme,
            message: proof_message,
            signature: &self.signing_key.sign(proof_message),
        };
        let (purpose, current_time) = (Purpose::Server(self.host), SystemTime::now());
        time_call(&mut component_times.peer_verification.client_s, || {
            verify_peer(kernels, &self.roots, &self.chain, purpose, current_time, possession_proof)
        })?;
        Ok(())
    }

    /// One side's hashing and key derivation (RFC 8446, section 7): the same work, on dummy values.
    fn derive_traffic_keys(&self, shared_secret: &[u8]) -> AeadKey {
        let hash = self.cipher.hash;
        let mut transcript = hash.start();
        transcript.update(&self.hello_bytes);
        transcript.update(&self.server_flight_bytes);
        // For the handshake secrets, CertificateVerify, the server's Finished, and what follows.
        let [transcript_hash, ..] =
            std::hint::black_box([(); 4].map(|()| transcript.compute_digest()));
        let expand_label = |key: &HmacKey, context: &[u8], output_len| {
            key.expand_secret(&[&[0; 18], context], output_len)
        };
        let derive_secret =
            |key: &HmacKey, context: &[u8]| expand_label(key, context, hash.output_len());

        let mut stage_key = HmacKey::new(hash, &hash.extract(&[], &[]));
        let mut last_aead_key = None;
        for is_handshake_stage in [true, false] {
            stage_key = HmacKey::new(
                hash,
                &hash.extract(&derive_secret(&stage_key, &transcript_hash), shared_secret),
            );
            for _direction in 0..2 {
                let traffic_key = HmacKey::new(hash, &derive_secret(&stage_key, &transcript_hash));
                last_aead_key = Some(self.cipher.create_key(&expand_label(
                    &traffic_key,
                    &[],
                    self.cipher.key_len,
                )));
                expand_label(&traffic_key, &[], NONCE_LEN);
                if is_handshake_stage {
                    HmacKey::new(hash, &derive_secret(&traffic_key, &[])).sign(&[&transcript_hash]);
                }
            }
        }
        last_aead_key.expect("four keys were made")
    }

    fn time_bulk_transfer(&self, chunk_count: usize, side_times: &mut SideTimes) -> Result<()> {
        let key = self.cipher.create_key(&vec![1; self.cipher.key_len]);
        let (content, mut ciphertext, mut plaintext) =
            (vec![1; MAX_RECORD_SIZE], Vec::new(), Vec::new());
        for _ in 0..chunk_count * CHUNK_SIZE_BYTES / MAX_RECORD_SIZE {
            ciphertext.clear();
            plaintext.clear();
            time_call(&mut side_times.server_s, || {
                key.seal_append(&NONCE, &RECORD_HEADER, &content, &[], &mut ciphertext)
            });
            time_call(&mut side_times.client_s, || {
                key.open_append(&NONCE, &RECORD_HEADER, &ciphertext, &mut plaintext)
            })?;
        }
        Ok(())
    }
}

fn seal_record(key: &AeadKey, content: &[u8]) -> Vec<u8> {
    let mut ciphertext = Vec::new();
    key.seal_append(&NONCE, &RECORD_HEADER, content, &[], &mut ciphertext);
    ciphertext
}

fn open_record(key: &AeadKey, ciphertext: &[u8]) -> Result<()> {
    Ok(key.open_append(&NONCE, &RECORD_HEADER, ciphertext, &mut Vec::new())?)
}
