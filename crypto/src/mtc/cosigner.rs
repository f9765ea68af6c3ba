//! Cosigners, and the message that they sign (section 5.3.1).

use der::{AnyRef, Decode};
use rustls_pki_types::SignatureVerificationAlgorithm;
use x509_cert::spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoOwned};

use super::{
    subtree::{NodeHash, Subtree},
    trust_anchor_id::TrustAnchorId,
};
use crate::{
    Kernels, signature::verifier::get_verifiers, wire::encode_vector, x509::encoding::encode_der,
};

const LABEL: &[u8; 12] = b"subtree/v1\n\0";
const NAME_PREFIX: &str = "oid/1.3.6.1.4.1.";
/// A certificate's cosignatures make no statement about time.
const TIMESTAMP: u64 = 0;

/// The statement that a subtree of one of a CA's logs has a hash.
pub(super) struct SubtreeStatement<'a> {
    pub(super) ca_id: &'a TrustAnchorId,
    pub(super) log_number: u16,
    pub(super) subtree: Subtree,
    pub(super) hash: NodeHash,
}

impl SubtreeStatement<'_> {
    /// The CosignedSubtree that `cosigner_id` signs.
    pub(super) fn encode(&self, cosigner_id: &TrustAnchorId) -> Vec<u8> {
        let Self { ca_id, log_number, subtree, hash } = self;
        [
            LABEL,
            &encode_vector::<1>(format!("{NAME_PREFIX}{cosigner_id}").as_bytes())[..],
            &TIMESTAMP.to_be_bytes(),
            &encode_vector::<1>(format!("{NAME_PREFIX}{ca_id}.0.{log_number}").as_bytes()),
            &subtree.start.to_be_bytes(),
            &subtree.end.to_be_bytes(),
            hash,
        ]
        .concat()
    }
}

/// A trusted cosigner.
#[derive(Clone, Debug)]
pub(super) struct Cosigner {
    pub(super) id: TrustAnchorId,
    public_key: Vec<u8>,
    /// Into [`get_verifiers`], whose order is the same for every code path.
    pub(super) verifier_index: usize,
}

impl Cosigner {
    /// `None` if pqlab has no verifier for `signature_algorithm` with that type of key.
    pub(super) fn new(
        id: TrustAnchorId,
        signature_algorithm: &AlgorithmIdentifierOwned,
        key_info: &SubjectPublicKeyInfoOwned,
    ) -> Option<Self> {
        let get_content = |id| Some(AnyRef::from_der(&encode_der(id)).ok()?.value().to_vec());
        let (signature_id, key_id) =
            (get_content(signature_algorithm)?, get_content(&key_info.algorithm)?);
        let verifier_index = get_verifiers(Kernels::default()).iter().position(|verifier| {
            *verifier.signature_alg_id() == signature_id && *verifier.public_key_alg_id() == key_id
        })?;
        let public_key = key_info.subject_public_key.as_bytes()?.to_vec();
        Some(Self { id, public_key, verifier_index })
    }

    pub(super) fn verify(
        &self,
        kernels: Kernels,
        statement: &SubtreeStatement,
        signature: &[u8],
    ) -> bool {
        let verifier = &get_verifiers(kernels)[self.verifier_index];
        verifier.verify(&self.public_key, &statement.encode(&self.id), signature)
    }
}
