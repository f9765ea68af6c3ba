//! Checks pqlab's verdict on each of BoringSSL's Merkle Tree Certificates against BoringSSL's.
//!
//! The argument is a copy of its directory `crypto/x509/test/mtc`. The expected verdicts are those
//! of its `x509_test.cc` and `pki/*_unittest.cc` at 698c3e8, with the constraints of trust anchors
//! enforced and with SHA-1 disallowed.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
    process::ExitCode,
    slice,
    time::{Duration, UNIX_EPOCH},
};

use base64ct::{Base64, Encoding};
use der::Decode;
use pqlab_crypto::{
    CertificateDer, Kernels, PossessionProof, Presentation, Purpose, VerifyError,
    mtc::{Mtc, MtcRoots, Subtree},
    read_certificates,
};
use rustls_pki_types::pem::PemObject;
use x509_cert::{
    Certificate,
    ext::pkix::{SubjectAltName, name::GeneralName},
};

/// 1 January 2025, at which BoringSSL verifies them.
const VERIFICATION_TIME: Duration = Duration::from_secs(1_735_689_600);
const ECDSA_P256_SCHEME: u16 = 0x0403;
const CA_FILE_NAME: &str = "ca_cert.pem";
const VALID: &str = "valid";

/// Each file, and [`VALID`] or a part of pqlab's error, which must be for BoringSSL's reason.
const EXPECTED_VERDICTS: &[(&str, &str)] = &[
    ("cert_10_0.pem", VALID),
    ("cert_10_1.pem", VALID),
    ("cert_32_0.pem", VALID),
    ("cert_33_0.pem", VALID),
    ("cert_33_1.pem", VALID),
    ("cert_33_11.pem", VALID),
    ("cert_34_0.pem", VALID),
    ("cert_2034_0.pem", VALID),
    ("cert_2035_0.pem", VALID),
    ("cert_2_0.pem", "outside its CA's range"),
    ("cert_5036_0.pem", "outside its CA's range"),
    ("cert_33_2.pem", "the cosignature from 32473.1 does not verify"),
    ("cert_33_3.pem", "proof is malformed"),
    ("cert_33_4.pem", "no cosignature from 32473.1"),
    ("cert_33_5.pem", "proof is malformed"),
    ("cert_33_6.pem", "proof is malformed"),
    ("cert_33_7.pem", "proof is malformed"),
    ("cert_33_8.pem", "SignatureAlgorithmMismatch"),
    ("cert_33_9.pem", "SignatureAlgorithmMismatch"),
    // With an earlier draft's OID it is an ordinary certificate, which an MTC CA cannot issue.
    ("cert_33_10.pem", "trusted root"),
    ("cert_35_0.pem", "proof is malformed"),
    ("cert_36_0.pem", "proof is malformed"),
    ("cert_37_0.pem", "proof is malformed"),
    ("ca_ext_oid_wrong/cert_1_0.pem", "trusted root"),
    ("ca_ext_trailing_data/cert_1_0.pem", "CA extension is invalid"),
    ("ca_id_too_long/cert_1_0.pem", "at most 32 bytes"),
    ("ca_min_serial_too_low/cert_1_0.pem", "minSerial"),
    ("ca_no_basic_constraints/cert_1_0.pem", "basicConstraints"),
    ("ca_no_key_cert_sign/cert_1_0.pem", "keyCertSign"),
    ("ca_no_key_usage/cert_1_0.pem", VALID),
    ("ca_not_ca/cert_1_0.pem", "basicConstraints"),
    ("ca_sha1_cosigner/cert_1_0.pem", "signature algorithm is unsupported"),
    // The only difference: BoringSSL rejects this one because its library lacks Ed25519.
    ("ca_unknown_sigalg/cert_1_0.pem", VALID),
    ("ca_widest_validity/ca_cert.pem", VALID),
    ("old_draft_version/cert_1_0.pem", "algorithm that pqlab lacks"),
    ("serial_above_max/cert_1_0.pem", "outside its CA's range"),
    ("serial_at_min_and_max/cert_1_0.pem", VALID),
    ("serial_below_min/cert_1_0.pem", "outside its CA's range"),
];

fn main() -> ExitCode {
    let directory = PathBuf::from(env::args_os().nth(1).expect("usage: mtc_corpus DIRECTORY"));
    let mut unchecked_paths = list_pem_files(&directory);
    let mut error_count = 0;
    for (name, expected_verdict) in EXPECTED_VERDICTS {
        let path = directory.join(name);
        let ca_path = path.with_file_name(CA_FILE_NAME);
        let verdict = verify_file(&path, &ca_path).map_or_else(|error| error, |()| VALID.into());
        let is_expected = match *expected_verdict {
            VALID => verdict == VALID,
            reason => verdict.contains(reason),
        };
        if !is_expected {
            eprintln!("{name}: {verdict}; expected {expected_verdict:?}");
            error_count += 1;
        }
        unchecked_paths.retain(|unchecked_path| ![&path, &ca_path].contains(&unchecked_path));
    }
    for path in &unchecked_paths {
        eprintln!("{} has no expected verdict", path.display());
        error_count += 1;
    }
    let proof_count = check_large_proofs(&directory);
    let verdict_count = EXPECTED_VERDICTS.len();
    println!(
        "{verdict_count} verdicts, {proof_count} large inclusion proofs, {error_count} errors"
    );
    ExitCode::from(u8::from(error_count > 0))
}

fn list_pem_files(directory: &Path) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(directory).expect("the argument is a readable directory");
    let paths = entries.map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { list_pem_files(&path) } else { [path].into() })
        .filter(|path| path.extension().is_some_and(|extension| extension == "pem"))
        .collect()
}

/// Runs the verifier that handshakes use. If `path` is `ca_path`, it only loads the CA.
fn verify_file(path: &Path, ca_path: &Path) -> Result<(), String> {
    let roots = MtcRoots::new(&read_certificates(ca_path).unwrap());
    let roots = roots.map_err(|error| error.to_string())?;
    if path == ca_path {
        return (roots.requested_ids().len() == 1).ok_or("it is not a Merkle Tree CA".into());
    }
    let leaf = CertificateDer::from_pem_file(path).unwrap();
    let host_name = find_host_name(&leaf);
    let presentation = Presentation {
        purpose: host_name.as_deref().map_or(Purpose::Client, Purpose::Server),
        chain: slice::from_ref(&leaf),
        ocsp_response: None,
        now: UNIX_EPOCH + VERIFICATION_TIME,
        proof: PossessionProof { scheme: ECDSA_P256_SCHEME, message: &[], signature: &[] },
    };
    // The corpus has no private keys, so a valid certificate fails only the last check.
    match roots.verify_peer(Kernels::default(), &presentation).unwrap_err() {
        VerifyError::BadSignature => Ok(()),
        // BoringSSL's tests verify a CA's certificate too, which no TLS peer may have as its leaf.
        VerifyError::BadCertificate(reason) if reason == "CaUsedAsEndEntity" => {
            let result = roots.verify_proof(Kernels::default(), &Mtc::parse(&leaf).unwrap());
            result.map(drop).map_err(|error| error.to_string())
        }
        error => Err(error.to_string()),
    }
}

fn find_host_name(leaf: &[u8]) -> Option<String> {
    let certificate = Certificate::from_der(leaf).ok()?;
    let (_, SubjectAltName(names)) = certificate.tbs_certificate().get_extension().ok()??;
    names.iter().find_map(|name| match name {
        GeneralName::DnsName(name) => Some(name.as_str().replace('*', "www")),
        _ => None,
    })
}

/// Panics unless each proof evaluates to its subtree's hash. Returns their number.
fn check_large_proofs(directory: &Path) -> usize {
    let path = directory.join("large_merkle_tree_inclusion_proof_tests.txt");
    let text = fs::read_to_string(path).unwrap();
    let values =
        Vec::from_iter(text.lines().filter_map(|line| Some(line.split_once(" =")?.1.trim())));
    let (cases @ [_, ..], []) = values.as_chunks() else {
        panic!("{} values; expected cases of 6", values.len());
    };
    for [index, start, end, entry_hash, subtree_hash, proof] in cases {
        let [index, start, end] = [index, start, end].map(|value| value.parse().unwrap());
        let [entry_hash, subtree_hash, proof] =
            [entry_hash, subtree_hash, proof].map(|value| Base64::decode_vec(value).unwrap());
        let (subtree, entry_hash) = (Subtree { start, end }, entry_hash.try_into().unwrap());
        let hash = subtree.evaluate_inclusion_proof(index, entry_hash, proof.as_chunks().0);
        assert_eq!(hash.map(Vec::from), Some(subtree_hash), "index {index} of {subtree:?}");
    }
    cases.len()
}
