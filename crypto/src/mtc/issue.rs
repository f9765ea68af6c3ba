//! Issuance: a new CA, its log and cosigners, and one entry's certificates (section 6).

use std::{iter, slice};

use der::{
    Any, Decode, Tag,
    asn1::{BitStringRef, ObjectIdentifier},
    oid::AssociatedOid,
};
use rustls_pki_types::CertificateDer;
use x509_cert::{
    Certificate, Version,
    ext::{
        Extension,
        pkix::{
            AuthorityKeyIdentifier, BasicConstraints, KeyUsage, KeyUsages, SubjectKeyIdentifier,
        },
    },
    name::Name,
    serial_number::SerialNumber,
    spki::AlgorithmIdentifierOwned,
};

use super::{
    authority::{
        Authority, AuthorityExtension, CosignerInfo, LANDMARK_ARC, LANDMARK_GROUP_ARC, MIN_SERIAL,
        PolicyExtension, TrustedSubtree,
    },
    certificate::{Entry, INDEX_BITS, Mtc, PROOF_OID},
    cosigner::SubtreeStatement,
    error::IssueError,
    log::IssuanceLog,
    proof::{Cosignature, Proof},
    properties::CertificateProperties,
    subtree::Subtree,
    trust_anchor_id::{TrustAnchorId, build_name},
    verify::MtcRoots,
};
use crate::{
    Identity, Kernels, LeafTemplate, SignatureAlgorithm, SigningKey, fill_random,
    x509::{
        certificate_ref::CertificateRef,
        clone_chain::add_missing_host_name,
        encoding::{
            SignedData, WELL_FORMED_MESSAGE, build_extension, build_public_key_info, encode_der,
            to_octet_string,
        },
        issue::{build_authority_extension, build_leaf_extensions},
        key_generation::generate_chain_keys,
        limits::MAX_CERTIFICATE_LEN,
        sct::SCT_LIST_OID,
        tbs_certificate::{TbsCertificate, ValidityPeriod},
    },
};

pub const MAX_COSIGNATURES: usize = 8;
/// The log has two landmarks of two subtrees each, and its size must be below 2^48.
pub const MAX_PROOF_DEPTH: usize = INDEX_BITS as usize - 3;
/// The enterprise number that RFC 5612 reserves for documentation.
const ENTERPRISE_NUMBER: u64 = 32473;
const LOG_NUMBER: u16 = 1;
/// The landmark that contains the entry. A client with stale landmarks has only the one before.
const LANDMARK_NUMBER: u64 = 2;
/// RFC 9925's id-alg-unsigned and id-rdna-unsigned, for the CA's certificate.
const UNSIGNED_ALGORITHM_OID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.6.36");
const UNSIGNED_ISSUER_OID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.25.1");

/// The parameters of a log entry to issue.
#[derive(Clone, Debug)]
pub struct MtcSpec<'a> {
    pub signature: &'static SignatureAlgorithm,
    /// The algorithm of the CA and of the other cosigners.
    pub ca_signature: &'static SignatureAlgorithm,
    /// The number in the standalone certificate, the CA's included.
    pub cosignatures: usize,
    /// The number of hashes in the standalone certificate's inclusion proof.
    pub standalone_depth: usize,
    /// The same for the landmark-relative certificate. With `None`, the CA has no landmarks.
    pub landmark_depth: Option<usize>,
    /// A leaf whose subject and extensions to copy. Without one, they are [`crate::ChainSpec`]'s.
    pub template: Option<&'a LeafTemplate>,
    /// The code path that the leaf's key signs with.
    pub kernels: Kernels,
}

/// One entry's certificates, which share a key, and the certificate of their CA.
#[derive(Clone, Debug)]
pub struct IssuedMtc {
    /// In order of preference: the landmark-relative one, if any, and then the standalone one.
    pub certificates: Vec<(Identity, CertificateProperties)>,
    pub root: CertificateDer<'static>,
}

impl IssuedMtc {
    pub fn roots(&self) -> MtcRoots {
        MtcRoots::new(slice::from_ref(&self.root)).expect(WELL_FORMED_MESSAGE)
    }

    /// Whether `root` is a CA that pqlab generated, and has the name of the issuer of `leaf`.
    pub(crate) fn is_generated(root: &CertificateDer, leaf: &[u8]) -> bool {
        CertificateRef::parse(root)
            .is_ok_and(|root| root.find_extension(PolicyExtension::OID).is_some())
            && Authority::parse(root).is_ok_and(|authority| {
                Mtc::parse(leaf).is_some_and(|leaf| leaf.entry.issuer == authority.name)
            })
    }
}

impl MtcSpec<'_> {
    /// Chrome's root policy requires two cosignatures of ML-DSA-44.
    pub const DEFAULT_CA_SIGNATURE: &'static str = "mldsa44";
    pub const DEFAULT_COSIGNATURES: usize = 2;
    /// The draft's estimates for a large CA (section 6.5).
    pub const DEFAULT_STANDALONE_DEPTH: usize = 12;
    pub const DEFAULT_LANDMARK_DEPTH: usize = 23;

    /// Both forms, with the defaults above.
    pub fn new(signature: &'static SignatureAlgorithm) -> Self {
        Self {
            signature,
            ca_signature: SignatureAlgorithm::from_name(Self::DEFAULT_CA_SIGNATURE)
                .expect("the default is in the table"),
            cosignatures: Self::DEFAULT_COSIGNATURES,
            standalone_depth: Self::DEFAULT_STANDALONE_DEPTH,
            landmark_depth: Some(Self::DEFAULT_LANDMARK_DEPTH),
            template: None,
            kernels: Kernels::default(),
        }
    }

    pub fn issue(&self) -> Result<IssuedMtc, IssueError> {
        self.validate()?;
        let ca_algorithms = iter::repeat_n(self.ca_signature, self.cosignatures);
        let mut keys = generate_chain_keys(iter::once(self.signature).chain(ca_algorithms));
        let key = keys.remove(0).with_kernels(self.kernels);
        let cosigners: Vec<_> = generate_cosigner_ids().zip(keys).collect();
        let ca_id = &cosigners[0].0;

        // The entry is the last of the first subtree of its landmark.
        let landmark_depth = self.landmark_depth.unwrap_or(self.standalone_depth);
        let index = ((2 * LANDMARK_NUMBER - 1) << landmark_depth) - 1;
        let tbs_der = encode_der(&self.build_leaf(&key, ca_id, index));
        let entry = Decode::from_der(&tbs_der).and_then(Entry::parse).expect(WELL_FORMED_MESSAGE);
        let log = IssuanceLog::new([(index, entry.compute_hash(&[]))]);
        let build_identity = |depth, cosigners: &[_]| {
            let proof =
                encode_proof(&log, Subtree::enclosing(index, depth), index, ca_id, cosigners);
            let certificate = encode_certificate(&tbs_der, PROOF_OID, &proof);
            self.check_len(certificate.len())?;
            Ok(Identity { chain: vec![certificate], key: key.clone(), ocsp: None })
        };

        let mut certificates = Vec::new();
        if let Some(depth) = self.landmark_depth {
            certificates.push((build_identity(depth, &[])?, build_landmark_properties(ca_id)));
        }
        let standalone_identity = build_identity(self.standalone_depth, &cosigners)?;
        certificates.push((standalone_identity, build_standalone_properties(ca_id)));
        let trusted_subtrees = self.landmark_depth.map(|depth| list_landmark_subtrees(&log, depth));
        let root = build_root(&cosigners, trusted_subtrees.unwrap_or_default());
        Ok(IssuedMtc { certificates, root })
    }

    fn validate(&self) -> Result<(), IssueError> {
        if !(1..=MAX_COSIGNATURES).contains(&self.cosignatures) {
            let (count, max) = (self.cosignatures, MAX_COSIGNATURES);
            return Err(IssueError::CosignatureCount { count, max });
        }
        let depth = self.standalone_depth.max(self.landmark_depth.unwrap_or(0));
        if depth > MAX_PROOF_DEPTH {
            return Err(IssueError::ProofDepth { depth, max: MAX_PROOF_DEPTH });
        }
        // A lower bound, so that slow signatures are not computed for a certificate that fails.
        self.check_len(self.cosignatures * self.ca_signature.signature_len)
    }

    fn check_len(&self, len: usize) -> Result<(), IssueError> {
        let (cosignatures, algorithm) = (self.cosignatures, self.ca_signature.name);
        let max = MAX_CERTIFICATE_LEN;
        (len <= max).ok_or(IssueError::TooLarge { cosignatures, algorithm, len, max })
    }

    fn build_leaf(&self, key: &SigningKey, ca_id: &TrustAnchorId, index: u64) -> TbsCertificate {
        let (subject, extensions) = match self.template {
            Some(LeafTemplate { certificate: template, .. }) => {
                (template.tbs_certificate().subject().clone(), copy_extensions(template, ca_id))
            }
            None => (
                "CN=localhost".parse().expect(WELL_FORMED_MESSAGE),
                build_leaf_extensions(to_octet_string(ca_id.as_bytes())),
            ),
        };
        let serial = u64::from(LOG_NUMBER) << INDEX_BITS | index;
        build_tbs_certificate(serial, PROOF_OID, [ca_id.to_name(), subject], key, extensions)
    }
}

/// The template's extensions, as a Merkle Tree CA would issue them. The log replaces SCTs, and a
/// self-signed leaf is no longer a CA.
fn copy_extensions(template: &Certificate, ca_id: &TrustAnchorId) -> Vec<Extension> {
    let is_ca = |value| BasicConstraints::from_der(value).is_ok_and(|constraints| constraints.ca);
    let extensions = template.tbs_certificate().extensions().into_iter().flatten();
    let copies = extensions.filter_map(|extension| match extension.extn_id {
        SCT_LIST_OID => None,
        BasicConstraints::OID if is_ca(extension.extn_value.as_bytes()) => None,
        AuthorityKeyIdentifier::OID => {
            Some(build_authority_extension(Some(to_octet_string(ca_id.as_bytes()))))
        }
        _ => Some(extension.clone()),
    });
    let mut copies = copies.collect();
    add_missing_host_name(template, &mut copies);
    copies
}

/// 32473.R.1, which is the CA, then 32473.R.2 and so on. R is random, so that a client can trust
/// several CAs, and has two bytes, so that sizes do not vary.
fn generate_cosigner_ids() -> impl Iterator<Item = TrustAnchorId> {
    let mut random = [0; 2];
    fill_random(&mut random);
    let instance = 128 + u64::from(u16::from_be_bytes(random)) % (128 * 127);
    (1..).map_while(move |number| {
        TrustAnchorId::from_components(vec![ENTERPRISE_NUMBER, instance, number])
    })
}

/// Section 8.2.1: every landmark group of the CA contains the CA's ID.
fn build_standalone_properties(ca_id: &TrustAnchorId) -> CertificateProperties {
    CertificateProperties {
        trust_anchor_id: Some(ca_id.clone()),
        group_patterns: vec![ca_id.build_pattern(&[LANDMARK_GROUP_ARC], &[0, 0])],
    }
}

/// Section 8.2.1: a landmark is in its own group, and in those of its log's later landmarks.
fn build_landmark_properties(ca_id: &TrustAnchorId) -> CertificateProperties {
    let log_number = LOG_NUMBER.into();
    let pattern = ca_id.build_pattern(&[LANDMARK_GROUP_ARC, log_number], &[LANDMARK_NUMBER]);
    CertificateProperties {
        trust_anchor_id: ca_id.join(&[LANDMARK_ARC, log_number, LANDMARK_NUMBER]),
        group_patterns: vec![pattern],
    }
}

/// Each landmark adds 2^(`depth` + 1) entries, so its two subtrees are the halves of those.
fn list_landmark_subtrees(log: &IssuanceLog, depth: usize) -> Vec<TrustedSubtree> {
    let build_subtree = |subtree_index: u64| {
        let subtree = Subtree::enclosing(subtree_index << depth, depth);
        TrustedSubtree {
            log_number: LOG_NUMBER,
            landmark_number: 1 + subtree_index / 2,
            start: subtree.start,
            end: subtree.end,
            hash: to_octet_string(log.hash_subtree(subtree)),
        }
    };
    (0..2 * LANDMARK_NUMBER).map(build_subtree).collect()
}

/// `cosigners` must be in the order of a [`Proof`]'s cosignatures.
fn encode_proof(
    log: &IssuanceLog,
    subtree: Subtree,
    index: u64,
    ca_id: &TrustAnchorId,
    cosigners: &[(TrustAnchorId, SigningKey)],
) -> Vec<u8> {
    let hash = log.hash_subtree(subtree);
    let statement = SubtreeStatement { ca_id, log_number: LOG_NUMBER, subtree, hash };
    let signatures: Vec<_> = cosigners
        .iter()
        .map(|(id, key)| key.sign_as_issuer(&statement.encode(id), key.algorithm().signature_len))
        .collect();
    let cosignatures = iter::zip(cosigners, &signatures)
        .map(|((id, _), signature)| Cosignature { cosigner_id: id.as_bytes(), signature })
        .collect();
    let inclusion_proof = &log.build_inclusion_proof(subtree, index);
    Proof { entry_extensions: &[], subtree, inclusion_proof, cosignatures }.encode()
}

/// The first of `cosigners` is the CA. Its key must sign no certificate, so this one is unsigned.
fn build_root(
    cosigners: &[(TrustAnchorId, SigningKey)],
    trusted_subtrees: Vec<TrustedSubtree>,
) -> CertificateDer<'static> {
    let ((ca_id, ca_key), other_cosigners) = cosigners.split_first().expect("there is a CA");
    let authority = AuthorityExtension {
        signature_algorithm: ca_key.algorithm().signature_id(),
        min_serial: MIN_SERIAL,
        max_serial: u64::MAX,
    };
    let cosigners = other_cosigners.iter().map(|(id, key)| CosignerInfo {
        id: to_octet_string(id.as_bytes()),
        signature_algorithm: key.algorithm().signature_id(),
        key_info: build_public_key_info(key),
    });
    let extensions = vec![
        build_extension(true, &KeyUsage(KeyUsages::KeyCertSign.into())),
        build_extension(true, &BasicConstraints { ca: true, path_len_constraint: None }),
        build_extension(false, &SubjectKeyIdentifier(to_octet_string(ca_id.as_bytes()))),
        build_extension(true, &authority),
        build_extension(
            false,
            &PolicyExtension { cosigners: cosigners.collect(), trusted_subtrees },
        ),
    ];
    let empty_string = Any::new(Tag::Utf8String, []).expect(WELL_FORMED_MESSAGE);
    let names = [build_name(UNSIGNED_ISSUER_OID, &empty_string), ca_id.to_name()];
    let tbs_certificate =
        build_tbs_certificate(1, UNSIGNED_ALGORITHM_OID, names, ca_key, extensions);
    encode_certificate(&encode_der(&tbs_certificate), UNSIGNED_ALGORITHM_OID, &[])
}

fn build_tbs_certificate(
    serial: u64,
    algorithm_oid: ObjectIdentifier,
    [issuer, subject]: [Name; 2],
    key: &SigningKey,
    extensions: Vec<Extension>,
) -> TbsCertificate {
    TbsCertificate {
        version: Version::V3,
        serial_number: SerialNumber::from(serial),
        signature_algorithm: AlgorithmIdentifierOwned { oid: algorithm_oid, parameters: None },
        issuer,
        validity: ValidityPeriod::from_now().to_validity(),
        subject,
        public_key_info: build_public_key_info(key),
        extensions,
    }
}

fn encode_certificate(
    tbs_der: &[u8],
    algorithm_oid: ObjectIdentifier,
    signature: &[u8],
) -> CertificateDer<'static> {
    let algorithm = encode_der(&AlgorithmIdentifierOwned { oid: algorithm_oid, parameters: None });
    let certificate = SignedData {
        content: Decode::from_der(tbs_der).expect(WELL_FORMED_MESSAGE),
        algorithm: Decode::from_der(&algorithm).expect(WELL_FORMED_MESSAGE),
        signature: BitStringRef::from_bytes(signature).expect(WELL_FORMED_MESSAGE),
    };
    encode_der(&certificate).into()
}
