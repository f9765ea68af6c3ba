//! A Merkle Tree CA as its relying parties know it: its certificate (section 5.5), its cosigners
//! and its landmarks.

use std::{ops::RangeInclusive, slice};

use der::{
    Decode, Sequence,
    asn1::{ObjectIdentifier, OctetString},
    oid::AssociatedOid,
};
use rustls_pki_types::CertificateDer;
use x509_cert::{
    ext::pkix::BasicConstraints,
    name::Name,
    spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoOwned},
};

use super::{
    certificate::{Entry, INDEX_BITS},
    cosigner::{Cosigner, SubtreeStatement},
    error::MtcError,
    proof::Proof,
    subtree::Subtree,
    trust_anchor_id::TrustAnchorId,
};
use crate::{
    CertificateType, Kernels, Roots,
    x509::{
        certificate_ref::{CertificateRef, KeyUsageBit},
        encoding::encode_der,
    },
};

/// The components after a CA's ID that name one landmark, and a group of landmarks (section 5.1).
pub(super) const LANDMARK_ARC: u64 = 1;
pub(super) const LANDMARK_GROUP_ARC: u64 = 2;
pub(super) const MIN_SERIAL: u64 = 1 << INDEX_BITS;

/// MTCCertificationAuthority, the critical extension of a CA whose log uses SHA-256.
#[derive(Sequence)]
pub(super) struct AuthorityExtension {
    pub(super) signature_algorithm: AlgorithmIdentifierOwned,
    pub(super) min_serial: u64,
    pub(super) max_serial: u64,
}

impl AssociatedOid for AuthorityExtension {
    const OID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.1.38");
}

/// What a browser gets from its update service, and the draft gives no format for. pqlab's CAs
/// have it as a non-critical extension, so that one ordinary PEM certificate configures a client.
#[derive(Default, Sequence)]
pub(super) struct PolicyExtension {
    /// The cosigners that must sign a standalone certificate, in addition to the CA.
    pub(super) cosigners: Vec<CosignerInfo>,
    pub(super) trusted_subtrees: Vec<TrustedSubtree>,
}

impl AssociatedOid for PolicyExtension {
    /// Under the enterprise number that RFC 5612 reserves for documentation.
    const OID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.32473.3");
}

#[derive(Sequence)]
pub(super) struct CosignerInfo {
    pub(super) id: OctetString,
    pub(super) signature_algorithm: AlgorithmIdentifierOwned,
    pub(super) key_info: SubjectPublicKeyInfoOwned,
}

/// One of a landmark's two subtrees.
#[derive(Clone, Debug, Sequence)]
pub(super) struct TrustedSubtree {
    pub(super) log_number: u16,
    pub(super) landmark_number: u64,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) hash: OctetString,
}

#[derive(Clone, Debug)]
pub(super) struct Authority {
    /// The CA's certificate alone, for path validation.
    pub(super) roots: Roots,
    /// The DER of its subject.
    pub(super) name: Vec<u8>,
    serials: RangeInclusive<u64>,
    /// The CA first. All are required.
    pub(super) cosigners: Vec<Cosigner>,
    trusted_subtrees: Vec<TrustedSubtree>,
}

impl Authority {
    pub(super) fn is_authority(certificate_der: &[u8]) -> bool {
        CertificateRef::parse(certificate_der)
            .is_ok_and(|certificate| certificate.find_extension(AuthorityExtension::OID).is_some())
    }

    /// The error is the reason why `der` is not a valid CA certificate.
    pub(super) fn parse(der: &CertificateDer) -> Result<Self, String> {
        // x509-cert's `Certificate` rejects the year 0, which unsigned certificates may have.
        let format_error = |error: der::Error| error.to_string();
        let certificate = CertificateRef::parse(der).map_err(format_error)?;
        let extension = match Vec::from_iter(certificate.list_extensions(AuthorityExtension::OID))[..]
        {
            [(true, value)] => AuthorityExtension::from_der(value).ok(),
            _ => None,
        };
        let extension =
            extension.ok_or("its Merkle Tree CA extension is invalid, repeated or not critical")?;
        if extension.min_serial.min(extension.max_serial) < MIN_SERIAL {
            return Err(format!("its minSerial or maxSerial is below {MIN_SERIAL}"));
        }
        let constraints =
            certificate.find_extension(BasicConstraints::OID).map(BasicConstraints::from_der);
        if !matches!(constraints, Some(Ok(BasicConstraints { ca: true, .. }))) {
            return Err("a Merkle Tree CA needs basicConstraints with cA set".into());
        }
        if !certificate.allows_key_usage(KeyUsageBit::KeyCertSign) {
            return Err("its keyUsage extension lacks keyCertSign".into());
        }
        let name = encode_der(&certificate.subject);
        let id = TrustAnchorId::from_name(&Name::from_der(&name).map_err(format_error)?)
            .ok_or("its subject is not one trust anchor ID of at most 32 bytes")?;
        let policy =
            certificate.find_extension(PolicyExtension::OID).map(PolicyExtension::from_der);
        let PolicyExtension { cosigners, trusted_subtrees } =
            policy.transpose().map_err(format_error)?.unwrap_or_default();
        let key_info = certificate.public_key_info.decode_as().map_err(format_error)?;
        let ca_cosigner = Cosigner::new(id, &extension.signature_algorithm, &key_info);
        let other_cosigners = cosigners.iter().map(|cosigner| {
            let id = TrustAnchorId::parse(cosigner.id.as_bytes())?;
            Cosigner::new(id, &cosigner.signature_algorithm, &cosigner.key_info)
        });
        let cosigners: Option<_> = [ca_cosigner].into_iter().chain(other_cosigners).collect();
        Ok(Self {
            roots: Roots::new(slice::from_ref(der)).map_err(|error| error.to_string())?,
            name,
            serials: extension.min_serial..=extension.max_serial,
            cosigners: cosigners.ok_or("a cosigner's signature algorithm is unsupported")?,
            trusted_subtrees,
        })
    }

    fn id(&self) -> &TrustAnchorId {
        &self.cosigners[0].id
    }

    /// The log's number and the landmark's number.
    pub(super) fn find_latest_landmark(&self) -> Option<(u16, u64)> {
        self.trusted_subtrees.iter().map(|tree| (tree.log_number, tree.landmark_number)).max()
    }

    pub(super) fn remove_latest_landmark(&mut self) {
        let latest = self.find_latest_landmark();
        self.trusted_subtrees
            .retain(|tree| Some((tree.log_number, tree.landmark_number)) != latest);
    }

    /// The ID to list in `trust_anchors`: the group of the latest landmark, or else the CA's own.
    pub(super) fn build_requested_id(&self) -> TrustAnchorId {
        let group_id = self.find_latest_landmark().and_then(|(log_number, landmark_number)| {
            self.id().join(&[LANDMARK_GROUP_ARC, log_number.into(), landmark_number])
        });
        group_id.unwrap_or_else(|| self.id().clone())
    }

    /// Steps 3 to 12 of section 7.2. Returns the form that the certificate was accepted as.
    pub(super) fn verify_proof(
        &self,
        kernels: Kernels,
        entry: &Entry,
        proof: &Proof,
    ) -> Result<CertificateType, MtcError> {
        // The range starts at or above `MIN_SERIAL`, so this also rejects log number 0.
        self.serials.contains(&entry.serial).ok_or(MtcError::RevokedSerial(entry.serial))?;
        let (log_number, subtree) = (entry.log_number(), proof.subtree);
        let entry_hash = entry.compute_hash(proof.entry_extensions);
        let hash = subtree
            .evaluate_inclusion_proof(entry.index(), entry_hash, proof.inclusion_proof)
            .ok_or(MtcError::InvalidInclusionProof)?;
        let trusted_subtree = self.trusted_subtrees.iter().find(|tree| {
            tree.log_number == log_number && Subtree { start: tree.start, end: tree.end } == subtree
        });
        if let Some(trusted_subtree) = trusted_subtree {
            (trusted_subtree.hash.as_bytes() == hash).ok_or(MtcError::WrongSubtreeHash)?;
            return Ok(CertificateType::MtcLandmark);
        }
        let statement = SubtreeStatement { ca_id: self.id(), log_number, subtree, hash };
        for cosigner in &self.cosigners {
            let mut cosignatures = proof.cosignatures.iter();
            let cosignature = cosignatures
                .find(|cosignature| cosignature.cosigner_id == cosigner.id.as_bytes())
                .ok_or_else(|| MtcError::MissingCosignature(cosigner.id.to_string()))?;
            if !cosigner.verify(kernels, &statement, cosignature.signature) {
                return Err(MtcError::BadCosignature(cosigner.id.to_string()));
            }
        }
        Ok(CertificateType::MtcStandalone)
    }
}
