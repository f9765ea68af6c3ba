//! Every algorithm in the tables, on every library that implements it.

use std::collections::HashSet;

use aws_lc_rs::{aead, digest, hkdf, hmac};
use pqlab_crypto::{
    AeadError, CipherSuite, Group, Hash, HmacKey, Kernels, KernelsError, KeyShareError,
    SignatureAlgorithm, SigningKey, build_catalog,
};

const LIBRARY_KERNELS: [Kernels; 2] = [Kernels::AwsLc, Kernels::Liboqs];

fn get_group(name: &str) -> &'static Group {
    Group::from_name(name).unwrap()
}

#[test]
fn every_group_derives_the_same_secret_across_code_paths() {
    for group in Group::all() {
        let list_kernels =
            || Kernels::list_available().filter(|kernels| group.is_implemented_by(*kernels));
        assert_ne!(list_kernels().count(), 0);
        for (client_kernels, server_kernels) in list_kernels().zip(list_kernels().cycle().skip(1)) {
            let client = group.start(client_kernels);
            let (share, secret) = group.respond(server_kernels, client.public_key()).unwrap();
            assert_eq!(
                (client.public_key().len(), share.len()),
                (group.client_share_len, group.server_share_len)
            );
            assert!(secret.len() >= 16 && secret.chunks(8).all(|chunk| chunk != [0; 8]));
            assert_eq!(*client.finish(&share).unwrap(), *secret, "{group:?}");
        }
    }
}

#[test]
fn hybrid_components_are_in_the_standard_order() {
    for [hybrid_group, first_group, second_group] in [
        ["X25519MLKEM768", "MLKEM768", "X25519"],
        ["SecP256r1MLKEM768", "secp256r1", "MLKEM768"],
        ["SecP384r1MLKEM1024", "secp384r1", "MLKEM1024"],
        ["p384_mlkem768", "secp384r1", "MLKEM768"],
        ["p521_mlkem1024", "secp521r1", "MLKEM1024"],
        ["p256_frodo640aes", "secp256r1", "frodo640aes"],
        ["x25519_hqc128", "X25519", "hqc128"],
        ["x25519_frodo640aes", "X25519", "frodo640aes"],
    ]
    .map(|names| names.map(get_group))
    {
        let [first_client, second_client] =
            [first_group, second_group].map(|part| part.start(Kernels::AwsLc));
        let (share, secret) = hybrid_group
            .respond(
                Kernels::AwsLc,
                &[first_client.public_key(), second_client.public_key()].concat(),
            )
            .unwrap();
        let (first_share, second_share) = share.split_at(first_group.server_share_len);
        assert_eq!(
            *secret,
            [
                &*first_client.finish(first_share).unwrap(),
                &*second_client.finish(second_share).unwrap()
            ]
            .concat()
        );
    }
}

#[test]
fn key_share_of_wrong_length_is_rejected() {
    for group in Group::all() {
        let short_result = group.respond(Kernels::AwsLc, &vec![4; group.client_share_len - 1]);
        let long_result = group.start(Kernels::AwsLc).finish(&vec![4; group.server_share_len + 1]);
        assert!(matches!(
            (short_result, long_result),
            (Err(KeyShareError::Length { .. }), Err(KeyShareError::Length { .. }))
        ));
    }
}

#[test]
fn corrupted_ciphertext_does_not_yield_the_secret() {
    for group in Group::all().iter().filter(|group| group.post_quantum) {
        let client = group.start(Kernels::AwsLc);
        let (mut share, secret) = group.respond(Kernels::AwsLc, client.public_key()).unwrap();
        share[200] ^= 1;
        assert!(
            !client.finish(&share).is_ok_and(|client_secret| *client_secret == *secret),
            "{group:?}"
        );
    }
}

#[test]
fn ml_kem_key_with_unreduced_coefficient_is_rejected() {
    for kernels in LIBRARY_KERNELS {
        for group in ["MLKEM512", "MLKEM768", "MLKEM1024", "X25519MLKEM768"].map(get_group) {
            let mut share = group.start(kernels).public_key().to_vec();
            // The first twelve bits become the modulus, 3329.
            (share[0], share[1]) = (0x01, share[1] & 0xf0 | 0x0d);
            assert_eq!(
                group.respond(kernels, &share).unwrap_err(),
                KeyShareError::EncapsulationKey
            );
            share[0] = 0;
            assert!(group.respond(kernels, &share).is_ok());
        }
    }
}

#[test]
fn only_uncompressed_points_on_the_curve_are_accepted() {
    for group in ["secp256r1", "secp384r1", "secp521r1"].map(get_group) {
        let point = group.start(Kernels::AwsLc).public_key().to_vec();
        for (index, mask) in [(0, 2), (0, 3), (0, 4), (40, 1)] {
            let mut share = point.clone();
            share[index] ^= mask;
            assert_eq!(
                group.respond(Kernels::AwsLc, &share).unwrap_err(),
                KeyShareError::NotOnCurve
            );
        }
    }
}

#[test]
fn ml_dsa_interoperates_between_aws_lc_and_liboqs() {
    for algorithm in
        ["mldsa44", "mldsa65", "mldsa87"].map(|name| SignatureAlgorithm::from_name(name).unwrap())
    {
        for (signer_kernels, verifier_kernels) in
            LIBRARY_KERNELS.into_iter().zip(LIBRARY_KERNELS.into_iter().rev())
        {
            let key =
                SigningKey::from_der(signer_kernels, algorithm.generate(verifier_kernels).pkcs8())
                    .unwrap();
            let signature = key.sign(b"message");
            assert_eq!((key.algorithm(), signature.len()), (algorithm, algorithm.signature_len));
            assert!(algorithm.verify(verifier_kernels, key.public_key(), b"message", &signature));
            assert!(!algorithm.verify(verifier_kernels, key.public_key(), b"massage", &signature));
        }
    }
}

#[test]
fn hashes_hmac_and_hkdf_match_aws_lc() {
    struct OutputLen(usize);
    impl hkdf::KeyType for OutputLen {
        fn len(&self) -> usize {
            self.0
        }
    }
    let data: Vec<u8> = (0..=255).collect();
    for (hash, reference) in [(Hash::Sha256, hkdf::HKDF_SHA256), (Hash::Sha384, hkdf::HKDF_SHA384)]
    {
        for len in 0..data.len() {
            let (head, tail) = data.split_at(len);
            let mut context = hash.start();
            context.update(head);
            assert_eq!(
                &*context.compute_digest(),
                digest::digest(reference.hmac_algorithm().digest_algorithm(), head).as_ref()
            );
            context.update(tail);
            assert_eq!(context.finish(), hash.digest(&data));

            let mac = hmac::sign(&hmac::Key::new(reference.hmac_algorithm(), head), &data);
            assert_eq!(&*HmacKey::new(hash, head).sign(&[head, tail]), mac.as_ref());

            let (mut actual, mut expected) = (vec![0; len + 1], vec![0; len + 1]);
            HmacKey::new(hash, &hash.extract(head, tail)).expand(&[tail, head], &mut actual);
            let key = hkdf::Salt::new(reference, head).extract(tail);
            key.expand(&[tail, head], OutputLen(len + 1)).unwrap().fill(&mut expected).unwrap();
            assert_eq!(actual, expected);
        }
    }
}

#[test]
fn aeads_match_aws_lc_and_reject_modified_input() {
    let references = [&aead::AES_128_GCM, &aead::AES_256_GCM, &aead::CHACHA20_POLY1305];
    for (suite, reference) in CipherSuite::all().iter().zip(references) {
        let (secret, nonce) = (vec![7; suite.key_len], [9; 12]);
        let reference = aead::LessSafeKey::new(aead::UnboundKey::new(reference, &secret).unwrap());
        let key = suite.create_key(&secret);
        for len in [0, 1, 15, 63, 64, 1000, 16384] {
            let plaintext = [vec![5; len], vec![23]].concat();
            let mut expected = plaintext.clone();
            reference
                .seal_in_place_append_tag(
                    aead::Nonce::from(&nonce),
                    aead::Aad::from(b"aad"),
                    &mut expected,
                )
                .unwrap();

            let mut sealed_output = vec![1];
            key.seal_append(&nonce, b"aad", &plaintext[..len], &[23], &mut sealed_output);
            assert_eq!(sealed_output[1..], expected);

            let mut opened_output = vec![1];
            assert_eq!(
                key.open_append(&nonce, b"bad", &expected, &mut opened_output),
                Err(AeadError)
            );
            assert_eq!(
                key.open_append(&nonce, b"aad", &expected[..15], &mut opened_output),
                Err(AeadError)
            );
            key.open_append(&nonce, b"aad", &expected, &mut opened_output).unwrap();
            assert_eq!(opened_output[1..], plaintext);
        }
    }
}

#[test]
fn every_name_and_alias_resolves_to_its_algorithm() {
    for entry in Group::all() {
        assert!(
            entry
                .aliases
                .iter()
                .chain([&entry.name])
                .all(|name| Group::from_name(&name.to_uppercase()) == Some(entry))
        );
        assert_eq!(Group::all().iter().find(|group| group.code == entry.code), Some(entry));
    }
    for entry in SignatureAlgorithm::all() {
        assert!(
            entry
                .aliases
                .iter()
                .chain([&entry.name])
                .all(|name| SignatureAlgorithm::from_name(name) == Some(entry))
        );
        assert!(pqlab_crypto::list_signature_schemes().contains(&entry.scheme));
    }
    let schemes = pqlab_crypto::list_signature_schemes();
    assert_eq!(schemes.iter().collect::<HashSet<_>>().len(), schemes.len());
}

#[test]
fn code_points_are_those_of_oqs_provider_and_the_slh_dsa_draft() {
    for (name, code) in
        [("p256_frodo640aes", 65025), ("p384_mlkem768", 0x2f4c), ("p521_mlkem1024", 0x2f4d)]
    {
        assert_eq!(get_group(name).code, code);
    }
    let sizes = ["128s", "128f", "192s", "192f", "256s", "256f"];
    let names = ["sha2", "shake"].map(|hash| sizes.map(|size| format!("slhdsa_{hash}_{size}")));
    for (name, scheme) in names.as_flattened().iter().zip(0x0911..=0x091c) {
        assert_eq!(SignatureAlgorithm::from_name(name).unwrap().scheme, scheme);
    }
}

#[test]
fn external_name_is_an_alias_and_says_that_frodo_is_ephemeral() {
    for group in Group::all() {
        assert_eq!(group.external_name, group.name.replace("frodo", "efrodo"));
        assert_eq!(get_group(group.external_name), group);
    }
}

#[test]
fn slh_dsa_signatures_are_hedged_and_cover_the_message() {
    let algorithm = SignatureAlgorithm::from_name("SLH-DSA-SHA2-128f").unwrap();
    let key = algorithm.generate(Kernels::RustCrypto);
    let signatures = [(); 2].map(|()| key.sign(b"message"));
    assert_ne!(signatures[0], signatures[1]);
    for signature in signatures {
        assert!(algorithm.verify(Kernels::AwsLc, key.public_key(), b"message", &signature));
        assert!(!algorithm.verify(Kernels::AwsLc, key.public_key(), b"massage", &signature));
    }
}

#[test]
fn unavailable_or_unused_kernels_are_rejected() {
    let mldsa44 = SignatureAlgorithm::from_name("mldsa44").unwrap();
    assert_eq!(Kernels::Portable.validate(&[get_group("X25519MLKEM768")], &[mldsa44]), Ok(()));
    assert_eq!(Kernels::Liboqs.validate(&[get_group("X25519")], &[mldsa44]), Ok(()));
    assert_eq!(Kernels::AwsLc.validate(&[get_group("hqc128")], &[]), Ok(()));
    assert!(matches!(
        Kernels::Portable.validate(&[get_group("MLKEM768")], &[mldsa44]),
        Err(KernelsError::Unused(..))
    ));
    let unavailable_kernels = if cfg!(target_arch = "x86_64") {
        Kernels::S2nBignumFastMultiplier
    } else {
        Kernels::S2nBignumNoMulx
    };
    assert_eq!(
        unavailable_kernels.validate(&[get_group("X25519")], &[]),
        Err(KernelsError::Unavailable(unavailable_kernels))
    );
    assert!(Kernels::ALL.iter().enumerate().all(
        |(index, kernels)| *kernels as usize == index && kernels.name().parse() == Ok(*kernels)
    ));
}

#[test]
fn the_catalog_lists_sizes_and_paths() {
    let catalog = serde_json::to_value(build_catalog()).unwrap();
    let find_entry = |key: &str, name: &str| {
        catalog[key].as_array().unwrap().iter().find(|entry| entry["name"] == name).unwrap()
    };
    let hybrid_group = find_entry("groups", "X25519MLKEM768");
    let mldsa44 = find_entry("signatures", "mldsa44");
    assert_eq!(
        [
            &hybrid_group["code"],
            &hybrid_group["client_share_bytes"],
            &hybrid_group["server_share_bytes"]
        ],
        [0x11ec, 1216, 1120]
    );
    assert_eq!(mldsa44["signature_bytes"], 2420);
    assert_eq!(mldsa44["kernels"], serde_json::json!(["aws-lc", "liboqs"]));
    assert_eq!(catalog["versions"]["liboqs"], "0.13.0");
}

#[test]
fn only_nonstandard_algorithms_are_experimental_and_name_their_implementation() {
    let catalog = serde_json::to_value(build_catalog()).unwrap();
    for entry in ["groups", "signatures"].iter().flat_map(|key| catalog[key].as_array().unwrap()) {
        let name = entry["name"].as_str().unwrap();
        let family = ["frodo", "hqc", "falcon", "sphincs", "mayo"]
            .into_iter()
            .find(|family| name.contains(family));
        let (is_oqs_hybrid, is_slh_dsa) = (name.contains("_mlkem"), name.starts_with("slhdsa"));
        assert_eq!(
            entry["experimental"],
            family.is_some() || is_oqs_hybrid || is_slh_dsa,
            "{name}"
        );
        if is_slh_dsa {
            let lock_file = include_str!("../../Cargo.lock");
            let (_, version) = lock_file.split_once("name = \"slh-dsa\"\nversion = \"").unwrap();
            let minor_version = version.split('.').take(2).collect::<Vec<_>>().join(".");
            assert!(
                entry["note"].as_str().unwrap().contains(&format!("slh-dsa {minor_version}'s"))
            );
            assert_eq!(entry["kernels"], serde_json::json!(["rustcrypto"]));
        }
        if let Some(family) = family {
            let version = catalog["versions"]["liboqs"].as_str().unwrap().trim_end_matches(".0");
            let note = entry["note"].as_str().unwrap().to_lowercase();
            assert!(note.starts_with(&format!("liboqs {version}'s {family}")), "{name}: {note}");
        }
    }
}
