//! Helpers for the certificate tests. Each test binary uses some of them.
#![allow(dead_code)]

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use pqlab_crypto::{
    CertificateDer, Identity, Kernels, PossessionProof, Purpose, Roots, SignatureAlgorithm,
    VerifyError, read_certificates, verify_peer_with_ocsp,
};

pub const MESSAGE: &[u8] = b"transcript";

pub fn get_algorithm(name: &str) -> &'static SignatureAlgorithm {
    SignatureAlgorithm::from_name(name).unwrap()
}

/// The fixtures are described in data/README.md.
pub fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

pub fn read_fixture(name: &str) -> Vec<CertificateDer<'static>> {
    read_certificates(&get_fixture_path(name)).unwrap()
}

/// Verifies `identity`, with its OCSP response, as a peer that trusts `roots`.
pub fn verify_identity(
    identity: &Identity,
    roots: &Roots,
    purpose: Purpose,
    now: SystemTime,
) -> Result<&'static SignatureAlgorithm, VerifyError> {
    let signature = identity.key.sign(MESSAGE);
    let proof = build_proof(identity.key.algorithm().scheme, &signature);
    let response = identity.ocsp.as_deref();
    verify_peer_with_ocsp(Kernels::AwsLc, roots, &identity.chain, response, purpose, now, proof)
}

pub fn build_proof(scheme: u16, signature: &[u8]) -> PossessionProof<'_> {
    PossessionProof { scheme, message: MESSAGE, signature }
}
