//! The drafts' test vectors, and the proof's encoding.

use base64ct::{Base64, Encoding};

use super::{
    log::{IssuanceLog, NULL_ENTRY},
    subtree::hash_entry,
    trust_anchor_id::pattern_contains,
    *,
};
use crate::Hash;

/// The appendix's tree, whose entry `n` is the byte `n`, and each of its valid subtrees.
fn build_appendix_log() -> (IssuanceLog, impl Iterator<Item = Subtree>) {
    let log = IssuanceLog::new((0..130).map(|index| (index.into(), hash_entry(&[&[index]]))));
    let intervals = (0..=130).flat_map(|end| (0..=end).map(move |start| Subtree { start, end }));
    (log, intervals.filter(|subtree| subtree.is_valid()))
}

fn hash_lines(lines: impl Iterator<Item = String>) -> String {
    hex::encode(&*Hash::Sha256.digest(lines.map(|line| line + "\n").collect::<String>().as_bytes()))
}

#[test]
fn subtree_hashes_match_the_drafts_accumulated_vector() {
    let (log, subtrees) = build_appendix_log();
    let lines = subtrees.map(|subtree| {
        format!("[{}, {}) {}", subtree.start, subtree.end, hex::encode(log.hash_subtree(subtree)))
    });
    assert_eq!(
        hash_lines(lines),
        "b82806ad4265bb151c1119c0f4db437bb4d1a1f887b3a7fba1cd4ebf552e3e81"
    );
}

#[test]
fn inclusion_proofs_match_the_drafts_accumulated_vector_and_evaluate() {
    let (log, subtrees) = build_appendix_log();
    let mut lines = Vec::new();
    for subtree @ Subtree { start, end } in subtrees {
        let subtree_hash = log.hash_subtree(subtree);
        for index in start..end {
            let proof = log.build_inclusion_proof(subtree, index);
            let hashes: String =
                proof.iter().map(|hash| format!(" {}", hex::encode(hash))).collect();
            lines.push(format!("{index} [{start}, {end}){hashes}"));

            let entry_hash = hash_entry(&[&[index as u8]]);
            let evaluate = |proof: &[_]| subtree.evaluate_inclusion_proof(index, entry_hash, proof);
            assert_eq!(evaluate(&proof), Some(subtree_hash));
            assert_eq!(evaluate(&[&proof[..], &[entry_hash]].concat()), None);
            assert!(proof.split_last().is_none_or(|(_, prefix)| evaluate(prefix).is_none()));
        }
    }
    assert_eq!(
        hash_lines(lines.into_iter()),
        "ac2a8f989e44d99e399db448050ff5f19757df53cfb716aa81015d3955d8163f"
    );
}

#[test]
fn subtree_validity_matches_the_drafts_large_vectors() {
    for bits in [48, 63, 64] {
        for end in [(1 << (bits - 1)) + 1, u64::MAX >> (64 - bits)] {
            assert!(Subtree { start: 0, end }.is_valid());
            assert!(!Subtree { start: 1 << (bits - 2), end }.is_valid());
        }
    }
    assert!(!Subtree { start: 1, end: 0 }.is_valid());
}

#[test]
fn proof_for_an_index_outside_the_subtree_fails() {
    for (index, start, end) in [(0, 1, 2), (2, 1, 2), (1, 1, 1), (1, 1, 3), (1, 1, u64::MAX)] {
        for len in 0..=64 {
            let proof = vec![[0; 32]; len];
            assert_eq!(
                Subtree { start, end }.evaluate_inclusion_proof(index, [0; 32], &proof),
                None
            );
        }
    }
}

#[test]
fn sparse_log_equals_a_log_that_stores_its_null_entries() {
    let entry = (77, hash_entry(&[b"certificate"]));
    let null_entries = (0..128).map(|index| (index, hash_entry(&[&NULL_ENTRY])));
    let (sparse_log, dense_log) =
        (IssuanceLog::new([entry]), IssuanceLog::new(null_entries.chain([entry])));
    for end in 0..=128 {
        let subtree = Subtree { start: 0, end };
        assert_eq!(sparse_log.hash_subtree(subtree), dense_log.hash_subtree(subtree));
    }
}

#[test]
fn patterns_match_the_drafts_vectors() {
    let contains =
        |pattern, id| pattern_contains(&hex::decode(pattern).unwrap(), &hex::decode(id).unwrap());
    let pattern = "81fd5981fd597b8348861580";
    for id in [
        "81fd597b8615",
        "81fd59822c8704",
        "81fd598348868d1f",
        "81fd59834881ffffffffffffffff7f",
        "81fd59834882808080808080808000",
    ] {
        assert!(contains(pattern, id), "{id}");
    }
    for id in [
        "81fd597b",
        "81fd597b861500",
        "81fd5a7b8615",
        "81fd5983748615",
        "81fd597b853c",
        "8081fd597b8615",
        "81fd597b8695",
    ] {
        assert!(!contains(pattern, id), "{id}");
    }
    let pattern = "81fd5981fd598280808080808080800182808080808080808003";
    for (id, is_contained) in [
        ("81fd5902", false),
        ("81fd5982808080808080808000", false),
        ("81fd5982808080808080808001", true),
        ("81fd5982808080808080808002", true),
        ("81fd5982808080808080808003", true),
        ("81fd5982808080808080808004", false),
    ] {
        assert_eq!(contains(pattern, id), is_contained, "{id}");
    }
    for pattern in ["81fd59", "81fd", "81fd5981ffff"] {
        assert!(!contains(pattern, "81fd59"), "{pattern}");
    }
    assert!(!contains("8042", "00"));
}

#[test]
fn trust_anchor_id_has_the_drafts_representations() {
    let id = TrustAnchorId::parse(&[0x81, 0xfd, 0x59, 0x01]).unwrap();
    assert_eq!(id.to_string(), "32473.1");
    assert_eq!(id.to_name().to_string().to_lowercase(), "1.3.6.1.5.5.7.25.3=#0d0481fd5901");
    assert_eq!(TrustAnchorId::from_name(&id.to_name()), Some(id));
    let above_u64 = hex::decode("82808080808080808000").unwrap();
    for invalid_id in [&[][..], &[0x81], &[0x80, 1], &[1; 33], &above_u64] {
        assert_eq!(TrustAnchorId::parse(invalid_id), None);
    }
}

#[test]
fn proof_parser_rejects_truncation_trailing_bytes_and_wrong_order() {
    let cosign = |cosigner_id| Cosignature { cosigner_id, signature: b"signature" };
    let proof = Proof {
        entry_extensions: &[0, 1, 0, 0, 0, 2, 0, 1, 9],
        subtree: Subtree { start: 4, end: 8 },
        inclusion_proof: &[[1; 32], [2; 32]],
        cosignatures: vec![cosign(&[9]), cosign(&[1, 1]), cosign(&[1, 2])],
    };
    let encoding = proof.encode();
    assert_eq!(Proof::parse(&encoding).as_ref(), Some(&proof));
    assert!((0..encoding.len()).all(|len| Proof::parse(&encoding[..len]).is_none()));
    assert_eq!(Proof::parse(&[&encoding[..], &[0]].concat()), None);
    for invalid_proof in [
        Proof { cosignatures: vec![cosign(&[1, 1]), cosign(&[9])], ..proof.clone() },
        Proof { cosignatures: vec![cosign(&[9]), cosign(&[9])], ..proof.clone() },
        Proof { cosignatures: vec![cosign(&[])], ..proof.clone() },
        Proof { cosignatures: vec![cosign(&[1; 33])], ..proof.clone() },
        Proof { entry_extensions: &[0, 1, 0, 0, 0, 1, 0, 0], ..proof.clone() },
        Proof { entry_extensions: &[0, 1, 0, 1], ..proof.clone() },
    ] {
        assert_eq!(Proof::parse(&invalid_proof.encode()), None, "{invalid_proof:?}");
    }
}

#[test]
fn properties_match_the_drafts_example() {
    let encoding = Base64::decode_vec("ACYAAAAEgf1ZAQABABoAGAmRC5ELAgJkgUgNgf1Zgf1ZAwMqgGSBSA==");
    let encoding = encoding.unwrap();
    let properties = CertificateProperties::parse(&encoding).unwrap();
    assert_eq!(properties.encode(), encoding);
    let matches = |components: &[u64]| {
        properties.matches(TrustAnchorId::from_components(components.to_vec()).unwrap().as_bytes())
    };
    assert!(matches(&[32473, 1]) && matches(&[2187, 2, 100]) && matches(&[32473, 3, 42, 200]));
    assert!(!matches(&[32473, 2]) && !matches(&[2187, 2, 201]) && !matches(&[32473, 3, 41, 200]));
    assert!(
        (0..encoding.len()).all(|len| CertificateProperties::parse(&encoding[..len]).is_none())
    );
}
