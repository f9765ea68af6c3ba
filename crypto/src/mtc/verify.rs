//! Peer authentication with Merkle Tree CAs.
//!
//! A proof replaces only the issuer's signature, so it is given to X.509 path validation as a
//! signature algorithm. Dates, names, key usages and CertificateVerify are checked there.

use std::{slice, sync::OnceLock};

use rustls_pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, SignatureVerificationAlgorithm,
};

use super::{
    authority::Authority,
    certificate::{Mtc, PROOF_ALGORITHM_ID, is_mtc},
    error::MtcError,
    trust_anchor_id::TrustAnchorId,
};
use crate::{
    CertificateError, CertificateType, Kernels, Presentation, Roots, SignatureAlgorithm,
    VerifyError, signature::verifier::get_verifiers, x509::verify::verify_presentation,
};

/// Trusted Merkle Tree CAs, and any ordinary roots that are trusted with them.
#[derive(Clone, Debug)]
pub struct MtcRoots {
    authorities: Vec<Authority>,
    /// Excludes `authorities`, whose keys must not sign certificates directly.
    x509_roots: Roots,
    requested_ids: Vec<TrustAnchorId>,
}

impl MtcRoots {
    pub fn new(certificates: &[CertificateDer<'_>]) -> Result<Self, CertificateError> {
        // This numbers a malformed root by its index in `certificates`.
        Roots::new(certificates)?;
        let (mut authorities, mut x509_roots) = (Vec::new(), Vec::new());
        for (number, der) in (1..).zip(certificates) {
            if Authority::is_authority(der) {
                let to_error = |reason| CertificateError::Malformed { number, reason };
                authorities.push(Authority::parse(der).map_err(to_error)?);
            } else {
                x509_roots.push(der.clone());
            }
        }
        Ok(Self::from_parts(authorities, Roots::new(&x509_roots)?))
    }

    fn from_parts(authorities: Vec<Authority>, x509_roots: Roots) -> Self {
        let requested_ids = authorities.iter().map(Authority::build_requested_id).collect();
        Self { authorities, x509_roots, requested_ids }
    }

    pub fn has_landmarks(&self) -> bool {
        self.authorities.iter().any(|authority| authority.find_latest_landmark().is_some())
    }

    /// The roots of a verifier that has missed each CA's latest landmark.
    pub fn without_latest_landmarks(mut self) -> Self {
        self.authorities.iter_mut().for_each(Authority::remove_latest_landmark);
        Self::from_parts(self.authorities, self.x509_roots)
    }

    /// The IDs to list in the `trust_anchors` extension, one for each Merkle Tree CA.
    pub fn requested_ids(&self) -> &[TrustAnchorId] {
        &self.requested_ids
    }

    /// Like [`crate::verify_peer_with_ocsp`], and also returns the type of certificate that was
    /// accepted. Nothing is cached between calls.
    pub fn verify_peer(
        &self,
        kernels: Kernels,
        presentation: &Presentation,
    ) -> Result<(&'static SignatureAlgorithm, CertificateType), VerifyError> {
        let Some(leaf) = presentation.chain.first().filter(|leaf| is_mtc(leaf)) else {
            let algorithm = verify_presentation(kernels, &self.x509_roots, presentation, None)?;
            return Ok((algorithm, CertificateType::X509));
        };
        let certificate = &Mtc::parse(leaf).ok_or(MtcError::Malformed)?;
        let authority = self.find_issuer(certificate)?;
        let algorithm = ProofAlgorithm { kernels, authority, certificate, result: OnceLock::new() };
        // Without intermediates, the leaf's is the only signature that `algorithm` is called for.
        let presentation = Presentation { chain: slice::from_ref(leaf), ..*presentation };
        let path_result =
            verify_presentation(kernels, &authority.roots, &presentation, Some(&algorithm));
        let certificate_type = algorithm.result.into_inner().transpose()?;
        Ok((path_result?, certificate_type.expect("a valid path has a verified signature")))
    }

    /// Verifies only the proof of `certificate`, and none of its dates, names or usages.
    pub fn verify_proof(
        &self,
        kernels: Kernels,
        certificate: &Mtc,
    ) -> Result<CertificateType, VerifyError> {
        let Mtc { entry, proof } = certificate;
        Ok(self.find_issuer(certificate)?.verify_proof(kernels, entry, proof)?)
    }

    fn find_issuer(&self, certificate: &Mtc) -> Result<&Authority, VerifyError> {
        let mut authorities = self.authorities.iter();
        let authority = authorities.find(|authority| authority.name == certificate.entry.issuer);
        authority.ok_or(VerifyError::UnknownIssuer)
    }
}

/// id-alg-mtcProof, for one certificate.
struct ProofAlgorithm<'a> {
    kernels: Kernels,
    authority: &'a Authority,
    certificate: &'a Mtc<'a>,
    /// Stored here, since webpki's interface has neither a value nor a reason.
    result: OnceLock<Result<CertificateType, MtcError>>,
}

impl SignatureVerificationAlgorithm for ProofAlgorithm<'_> {
    /// The arguments are `authority`'s key and the two parts of `certificate`, which are parsed.
    fn verify_signature(&self, _: &[u8], _: &[u8], _: &[u8]) -> Result<(), InvalidSignature> {
        let Mtc { entry, proof } = self.certificate;
        let verify_proof = || self.authority.verify_proof(self.kernels, entry, proof);
        self.result.get_or_init(verify_proof).is_ok().ok_or(InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        get_verifiers(self.kernels)[self.authority.cosigners[0].verifier_index].public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        PROOF_ALGORITHM_ID
    }
}

impl std::fmt::Debug for ProofAlgorithm<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("id-alg-mtcProof")
    }
}
