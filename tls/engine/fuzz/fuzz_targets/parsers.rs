//! Every parser of a message or of a Merkle Tree Certificate, and every decompressor. A parsed value
//! must round-trip through its encoder.

#![no_main]
#![allow(dead_code, reason = "the engine's private modules are compiled in whole")]

#[path = "../../src/alert.rs"]
mod alert;
#[path = "../../src/codec.rs"]
mod codec;
#[path = "../../src/compression.rs"]
mod compression;
#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/messages/mod.rs"]
mod messages;

use std::sync::LazyLock;

use alert::Alert;
use compression::Compression;
use messages::certificate::{
    Certificate, CertificateRequest, CertificateVerify, CompressedCertificate,
};
use messages::client_hello::ClientHello;
use messages::server_hello::{EncryptedExtensions, ServerHello};
use messages::session_ticket::NewSessionTicket;
use messages::{HEADER_LEN, MAX_CERTIFICATE_MESSAGE};
use pqlab_tls::crypto::mtc::{
    CertificateProperties, IssuedMtc, Mtc, MtcRoots, MtcSpec, Proof, TrustAnchorId,
};
use pqlab_tls::crypto::{Kernels, SignatureAlgorithm};
use pqlab_tls_fuzz::scripted_peer::Role;
use pqlab_tls_fuzz::{script, write_corpus};

static ISSUED_MTC: LazyLock<IssuedMtc> = LazyLock::new(|| {
    let ed25519 = SignatureAlgorithm::from_name("ed25519").unwrap();
    MtcSpec { ca_signature: ed25519, ..MtcSpec::new(ed25519) }.issue().unwrap()
});
static MTC_ROOTS: LazyLock<MtcRoots> = LazyLock::new(|| ISSUED_MTC.roots());

/// Encoding drops what the parser ignores, so the second encoding is compared with the first.
macro_rules! assert_round_trip {
    ($message:ident, $body:expr) => {
        if let Ok(parsed_message) = $message::parse($body) {
            let (mut first_encoding, mut second_encoding) = (Vec::new(), Vec::new());
            parsed_message.encode(&mut first_encoding);
            $message::parse(&first_encoding[HEADER_LEN..]).unwrap().encode(&mut second_encoding);
            assert_eq!(first_encoding, second_encoding);
        }
    };
}

fn parse_all_messages(body: &[u8]) {
    assert_round_trip!(ServerHello, body);
    assert_round_trip!(EncryptedExtensions, body);
    assert_round_trip!(Certificate, body);
    assert_round_trip!(CompressedCertificate, body);
    assert_round_trip!(CertificateVerify, body);
    assert_round_trip!(NewSessionTicket, body);
    _ = CertificateRequest::parse(body);
    if let Ok(ClientHello { psks: Some(psks), .. }) = ClientHello::parse(body) {
        assert!(psks.binders_len() < body.len());
    }
    if let Ok(message) = CompressedCertificate::parse(body)
        && let Some(algorithm) =
            Compression::ALL.into_iter().find(|a| a.code() == message.algorithm)
        && message.uncompressed_len <= MAX_CERTIFICATE_MESSAGE
        && let Some(decompressed_body) =
            algorithm.decompress(message.compressed, message.uncompressed_len)
    {
        assert_eq!(decompressed_body.len(), message.uncompressed_len);
        assert_round_trip!(Certificate, &decompressed_body);
    }
}

fn parse_mtc_structures(input: &[u8]) {
    if let Some(proof) = Proof::parse(input) {
        assert_eq!(proof.encode(), input);
        for index in [proof.subtree.start, proof.subtree.end.saturating_sub(1)] {
            proof.subtree.evaluate_inclusion_proof(index, [0; 32], proof.inclusion_proof);
        }
    }
    if let Some(properties) = CertificateProperties::parse(input) {
        assert_eq!(CertificateProperties::parse(&properties.encode()).as_ref(), Some(&properties));
        properties.matches(&input[input.len().saturating_sub(TrustAnchorId::MAX_LEN)..]);
    }
    if let Some(id) = TrustAnchorId::parse(input) {
        assert_eq!(id.as_bytes(), input);
    }
    if let Some(certificate) = Mtc::parse(input) {
        certificate.certificate_type();
        _ = MTC_ROOTS.verify_proof(Kernels::default(), &certificate);
    }
    _ = MtcRoots::new(&[input.into()]);
}

/// A CA's certificate, and both forms of a leaf, each with its proof and its properties.
fn generate_mtc_seeds() -> impl Iterator<Item = Vec<u8>> {
    let leaf_seeds = ISSUED_MTC.certificates.iter().flat_map(|(identity, properties)| {
        let leaf = &identity.chain[0];
        [leaf.to_vec(), Mtc::parse(leaf).unwrap().proof.encode(), properties.encode()]
    });
    leaf_seeds.chain([ISSUED_MTC.root.to_vec()])
}

fn generate_message_seeds() -> impl Iterator<Item = Vec<u8>> {
    let scenarios = [Role::Client, Role::Server].into_iter().flat_map(script::get_scenarios);
    scenarios.flat_map(|scenario| &scenario.messages).map(|message| message[HEADER_LEN..].to_vec())
}

libfuzzer_sys::fuzz_target!(
    init: write_corpus(generate_message_seeds().chain(generate_mtc_seeds())),
    |input: &[u8]| {
        parse_all_messages(input);
        parse_mtc_structures(input);
    }
);
