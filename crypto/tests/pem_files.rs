//! Reading and writing PEM files, and verifying chains that OpenSSL issued.

mod common;

use std::{
    assert_matches, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use common::{build_proof, get_algorithm, get_fixture_path, read_fixture};
use der::{AnyRef, Decode, pem::LineEnding};
use pqlab_crypto::{
    ChainError, ChainSpec, FileErrorKind, Identity, IssuedChain, Kernels, Purpose, Roots,
    VerifyError, read_certificates, verify_peer,
};
use x509_cert::Certificate;

/// Issues a chain, and writes it to a new directory.
fn write_new_chain(directory: &str, name: &str) -> (PathBuf, IssuedChain) {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(directory);
    fs::remove_dir_all(&directory).ok();
    let issued_chain = ChainSpec::new(get_algorithm(name)).issue().unwrap();
    issued_chain.write(&directory).unwrap();
    (directory, issued_chain)
}

fn load_identity(directory: &Path) -> Result<Identity, ChainError> {
    Identity::from_pem_files(
        Kernels::AwsLc,
        &directory.join("chain.pem"),
        &directory.join("key.pem"),
    )
}

fn get_key_file_mode(directory: &Path) -> u32 {
    fs::metadata(directory.join("key.pem")).unwrap().permissions().mode() & 0o777
}

fn edit_file(path: PathBuf, transform: impl Fn(&str) -> String) {
    fs::write(&path, transform(&fs::read_to_string(&path).unwrap())).unwrap();
}

fn encode_pem(label: &str, der: &[u8]) -> String {
    der::pem::encode_string(label, LineEnding::LF, der).unwrap()
}

#[test]
fn written_files_round_trip_and_key_has_mode_0600() {
    for name in ["ed25519", "ecdsa_p384", "mldsa44", "slhdsa_sha2_128f", "falcon512"] {
        let (directory, issued_chain) = write_new_chain("read_back", name);
        let identity = load_identity(&directory).unwrap();
        assert_eq!(
            (&identity.chain, identity.host_name().unwrap().as_str()),
            (&issued_chain.identity.chain, "localhost")
        );
        identity
            .verify_as_server(
                &Roots::from_pem_file(&directory.join("ca.pem")).unwrap(),
                SystemTime::now(),
            )
            .unwrap();
        assert_eq!(get_key_file_mode(&directory), 0o600);
    }
}

#[test]
fn write_replaces_only_generated_files() {
    let (directory, _) = write_new_chain("replace", "ed25519");
    let replacement_chain = ChainSpec::new(get_algorithm("ed25519")).issue().unwrap();
    fs::set_permissions(directory.join("key.pem"), fs::Permissions::from_mode(0o644)).unwrap();
    replacement_chain.write(&directory).unwrap();
    assert_eq!(load_identity(&directory).unwrap().chain, replacement_chain.identity.chain);
    assert_eq!(get_key_file_mode(&directory), 0o600);

    let external_key =
        encode_pem("PRIVATE KEY", get_algorithm("ed25519").generate(Kernels::AwsLc).pkcs8());
    fs::write(directory.join("key.pem"), &external_key).unwrap();
    assert_matches!(
        replacement_chain.write(&directory).unwrap_err().kind,
        FileErrorKind::WouldOverwrite
    );
    assert_eq!(fs::read_to_string(directory.join("key.pem")).unwrap(), external_key);
}

#[test]
fn parsing_ignores_line_endings_indentation_and_surrounding_text() {
    let transforms: [fn(&str) -> String; 8] = [
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\r"),
        |text| text.replace('\n', " \n"),
        |text| format!("\u{feff}{text}"),
        |text| text.trim_end().replace("-\n-", "--"),
        |text| format!("  {}", text.replace('\n', "\n  ")),
        |text| {
            text.replace("-----BEGIN", "Bag Attributes\nsubject=CN = caf\u{e9}\n\n-----BEGIN")
                + "\nthe end"
        },
        |text| encode_pem("EC PARAMETERS", &[6, 1, 0]) + text,
    ];
    for transform in transforms {
        let (directory, issued_chain) = write_new_chain("saved", "ecdsa_p256");
        edit_file(directory.join("chain.pem"), transform);
        edit_file(directory.join("key.pem"), transform);
        assert_eq!(load_identity(&directory).unwrap().chain, issued_chain.identity.chain);
    }
}

#[test]
fn pkcs1_and_sec1_keys_are_read() {
    let (directory, issued_chain) = write_new_chain("pkcs1", "rsa2048");
    let pkcs1 = Vec::<AnyRef>::from_der(issued_chain.identity.key.pkcs8()).unwrap()[2].value();
    fs::write(directory.join("key.pem"), encode_pem("RSA PRIVATE KEY", pkcs1)).unwrap();
    assert_eq!(load_identity(&directory).unwrap().key.pkcs8(), issued_chain.identity.key.pkcs8());

    let (directory, issued_chain) = write_new_chain("sec1", "ecdsa_p384");
    let key_pair = aws_lc_rs::signature::EcdsaKeyPair::from_pkcs8(
        &aws_lc_rs::signature::ECDSA_P384_SHA384_ASN1_SIGNING,
        issued_chain.identity.key.pkcs8(),
    )
    .unwrap();
    let sec1: aws_lc_rs::encoding::EcPrivateKeyRfc5915Der =
        aws_lc_rs::encoding::AsDer::as_der(&key_pair.private_key()).unwrap();
    fs::write(directory.join("key.pem"), encode_pem("EC PRIVATE KEY", sec1.as_ref())).unwrap();
    assert_eq!(load_identity(&directory).unwrap().key.pkcs8(), issued_chain.identity.key.pkcs8());
}

#[test]
fn invalid_file_error_names_the_path_and_cause() {
    fn generate_key_pem(name: &str) -> String {
        encode_pem("PRIVATE KEY", get_algorithm(name).generate(Kernels::AwsLc).pkcs8())
    }
    type Transform = fn(&str) -> String;
    let cases: [(&str, Transform, &str); 12] = [
        ("key", |_| generate_key_pem("ed25519"), "does not match"),
        ("key", |_| generate_key_pem("mldsa44"), "does not match"),
        ("key", |text| text.repeat(2), "found 2"),
        ("key", |_| String::new(), "found 0"),
        ("key", |text| text.replace("PRIVATE", "ENCRYPTED PRIVATE"), "encrypted"),
        ("key", |_| encode_pem("PRIVATE KEY", &[0x30, 0]), "damaged"),
        ("chain", |_| generate_key_pem("ed25519"), "no certificate"),
        ("chain", |text| text[..700].into(), "no END line"),
        (
            "chain",
            |text| encode_pem("CERTIFICATE", &[0x30, 0]) + text,
            "certificate 1 is malformed",
        ),
        (
            "chain",
            |text| {
                text.split_inclusive("END CERTIFICATE-----\n")
                    .fold(String::new(), |reversed_text, block| block.to_owned() + &reversed_text)
            },
            "must come first",
        ),
        ("chain", |text| text.repeat(4), "8 certificates"),
        ("chain", |_| " ".repeat(9 << 20), "limit of 8 MiB"),
    ];
    for (file_stem, transform, expected_message) in cases {
        let (directory, _) = write_new_chain("bad", "ed25519");
        edit_file(directory.join(format!("{file_stem}.pem")), transform);
        let error = match (file_stem, load_identity(&directory).unwrap_err()) {
            ("chain", ChainError::ChainFile(error)) | ("key", ChainError::KeyFile(error)) => error,
            (_, error) => panic!("expected an error about {file_stem}.pem, got {error:?}"),
        };
        assert_eq!(error.path, directory.join(format!("{file_stem}.pem")));
        assert!(error.to_string().contains(expected_message), "{error}");
    }
}

#[test]
fn trusted_certificate_block_is_read_without_its_trust_settings() {
    let (directory, issued_chain) = write_new_chain("trusted", "ed25519");
    let [leaf, intermediate] = issued_chain.identity.chain.as_array().unwrap();
    // What `openssl x509 -addtrust serverAuth` appends.
    let server_auth = hex::decode("300c300a06082b06010505070301").unwrap();
    for trust_settings in [&server_auth[..], &[]] {
        let trusted_block =
            encode_pem("TRUSTED CERTIFICATE", &[intermediate, trust_settings].concat());
        fs::write(
            directory.join("chain.pem"),
            encode_pem("X509 CERTIFICATE", leaf) + &trusted_block,
        )
        .unwrap();
        assert_eq!(load_identity(&directory).unwrap().chain, issued_chain.identity.chain);
    }
}

#[test]
fn no_block_but_key_material_is_skipped() {
    let (directory, issued_chain) = write_new_chain("blocks", "ed25519");
    let [leaf, intermediate] =
        [0, 1].map(|index| encode_pem("CERTIFICATE", &issued_chain.identity.chain[index]));
    let read_with_block = |block: &str| {
        let path = directory.join("blocks.pem");
        fs::write(&path, format!("{leaf}{block}{intermediate}")).unwrap();
        read_certificates(&path).map_err(|error| error.kind)
    };
    for label in ["PRIVATE KEY", "RSA PRIVATE KEY", "ENCRYPTED PRIVATE KEY", "DH PARAMETERS"] {
        assert_eq!(
            read_with_block(&encode_pem(label, &[0x30, 0])).unwrap(),
            issued_chain.identity.chain
        );
    }
    for expected in ["X509 CRL", "CERTIFICATE REQUEST", "PUBLIC KEY", "certificate"] {
        assert_matches!(
            read_with_block(&leaf.replace("CERTIFICATE", expected)),
            Err(FileErrorKind::UnexpectedLabel { number: 2, label }) if label == expected
        );
    }
    assert_matches!(
        read_with_block(&leaf.replace("CERTIFICATE", "PKCS7")),
        Err(FileErrorKind::NeedsConversion { format: "PKCS #7", .. })
    );
    for block in [
        leaf.replace("-----BEGIN", "----BEGIN"),
        leaf.replace("-----BEGIN CERTIFICATE-----\n", ""),
        leaf.replacen("CERTIFICATE-----", "CERTIFICATE", 1),
        leaf.replace("-----", "\u{2014}\u{2013}"),
    ] {
        assert_matches!(read_with_block(&block), Err(FileErrorKind::MalformedBeginLine(2)));
    }
    assert_matches!(
        read_with_block(&leaf.replace("END CERTIFICATE", "END PRIVATE KEY")),
        Err(FileErrorKind::MissingEndLine { number: 2, .. })
    );
    assert_matches!(
        read_with_block(&leaf.replacen("MII", "M?I", 1)),
        Err(FileErrorKind::InvalidBase64(2))
    );
}

/// Verifies a fixture `age_days` after it was issued.
fn verify_fixture(
    name: &str,
    root: &str,
    host: &str,
    scheme: u16,
    age_days: u64,
) -> Result<&'static str, VerifyError> {
    let chain = read_fixture(&format!("{name}.pem"));
    let not_before =
        Certificate::from_der(&chain[0]).unwrap().tbs_certificate().validity().not_before;
    let now = not_before.to_system_time() + Duration::from_hours(age_days * 24);
    let signature = hex::decode(
        fs::read_to_string(get_fixture_path(&format!("{name}.signature"))).unwrap().trim(),
    )
    .unwrap();
    let roots = Roots::from_pem_file(&get_fixture_path(root)).unwrap();
    verify_peer(
        Kernels::AwsLc,
        &roots,
        &chain,
        Purpose::Server(host),
        now,
        build_proof(scheme, &signature),
    )
    .map(|key_algorithm| key_algorithm.name)
}

#[test]
fn a_chain_of_mixed_keys_hashes_and_paddings_verifies() {
    assert_eq!(verify_fixture("mixed", "root.pem", "shop.example.com", 0x0806, 1), Ok("rsa3072"));
}

#[test]
fn a_self_signed_leaf_verifies_only_while_it_is_itself_trusted_and_valid() {
    let verify_self_signed =
        |root, host, age_days| verify_fixture("self_signed", root, host, 0x0403, age_days);
    assert_eq!(verify_self_signed("self_signed.pem", "192.0.2.1", 1), Ok("ecdsa_p256"));
    assert!(matches!(
        verify_self_signed("self_signed.pem", "192.0.2.1", 91),
        Err(VerifyError::Expired(_))
    ));
    assert!(matches!(
        verify_self_signed("self_signed.pem", "192.0.2.2", 1),
        Err(VerifyError::WrongName(_))
    ));
    assert!(verify_self_signed("root.pem", "192.0.2.1", 1).is_err());
}
