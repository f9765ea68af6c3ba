//! Peer authentication: the chain, the name, the SCTs, the OCSP response and CertificateVerify.

use std::{
    cell::Cell,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use der::{
    DateTime, Decode,
    asn1::ObjectIdentifier,
    oid::db::rfc5280::{ID_CE_EXT_KEY_USAGE, ID_KP_CLIENT_AUTH, ID_KP_SERVER_AUTH},
};
use rustls_pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use webpki::{EndEntityCert, KeyUsage, VerifiedPath};
use x509_cert::ext::pkix::ExtendedKeyUsage;

use super::{
    certificate_ref::{CertificateRef, KeyUsageBit, PublicKeyRef},
    error::VerifyError,
    ocsp,
    roots::{IssuancePolicy, Roots},
    sct,
};
use crate::{
    Kernels, SignatureAlgorithm,
    signature::{
        batch_verify::BatchVerifier,
        verifier::{self, Verifier},
    },
};

/// The role that the peer's leaf must be valid for.
#[derive(Clone, Copy, Debug)]
pub enum Purpose<'a> {
    /// The server of this DNS name or IP address.
    Server(&'a str),
    Client,
}

/// The peer's proof of possession of its leaf's key: a CertificateVerify and its signed content.
#[derive(Clone, Copy, Debug)]
pub struct PossessionProof<'a> {
    pub scheme: u16,
    pub message: &'a [u8],
    pub signature: &'a [u8],
}

/// [`verify_peer_with_ocsp`] for a peer that stapled no response.
pub fn verify_peer(
    kernels: Kernels,
    roots: &Roots,
    chain: &[CertificateDer<'_>],
    purpose: Purpose<'_>,
    now: SystemTime,
    proof: PossessionProof<'_>,
) -> Result<&'static SignatureAlgorithm, VerifyError> {
    verify_peer_with_ocsp(kernels, roots, chain, None, purpose, now, proof)
}

/// Verifies that `chain` leads from a leaf that is valid for `purpose` to one of `roots`, and that
/// the leaf's key signed `proof`. Returns that key's algorithm.
///
/// The leaf's SCTs and `ocsp_response` are verified if the root records that pqlab issued them,
/// and are otherwise ignored. This is one call so that the signatures can be verified in a batch.
/// Nothing is cached between calls.
pub fn verify_peer_with_ocsp(
    kernels: Kernels,
    roots: &Roots,
    chain: &[CertificateDer<'_>],
    ocsp_response: Option<&[u8]>,
    purpose: Purpose<'_>,
    now: SystemTime,
    proof: PossessionProof<'_>,
) -> Result<&'static SignatureAlgorithm, VerifyError> {
    verify_presentation(
        kernels,
        roots,
        &Presentation { chain, ocsp_response, purpose, now, proof },
        None,
    )
}

/// What a peer presented to authenticate, and the role and time that it must be valid for.
#[derive(Clone, Copy, Debug)]
pub struct Presentation<'a> {
    /// Leaf first.
    pub chain: &'a [CertificateDer<'a>],
    pub ocsp_response: Option<&'a [u8]>,
    pub purpose: Purpose<'a>,
    pub now: SystemTime,
    pub proof: PossessionProof<'a>,
}

/// See [`verify_peer_with_ocsp`]. If `issuer_algorithm` is given, it is the only algorithm that
/// certificates may be signed with.
pub(crate) fn verify_presentation(
    kernels: Kernels,
    roots: &Roots,
    presentation: &Presentation,
    issuer_algorithm: Option<&dyn SignatureVerificationAlgorithm>,
) -> Result<&'static SignatureAlgorithm, VerifyError> {
    let Presentation { chain, ocsp_response, purpose, now, proof } = *presentation;
    let (leaf_der, intermediates) = chain.split_first().ok_or(VerifyError::NoCertificate)?;
    let leaf = &EndEntityCert::try_from(leaf_der).map_err(convert_webpki_error)?;
    let proof_verifier = verifier::find_by_scheme(kernels, proof.scheme)
        .ok_or(VerifyError::WrongScheme(proof.scheme))?;
    let verification = PeerVerification {
        kernels,
        roots,
        leaf,
        leaf_fields: CertificateRef::parse(leaf_der).map_err(convert_der_error)?,
        intermediates,
        ocsp_response,
        purpose,
        now,
        proof,
    };
    // The first pass collects the Ed25519 signatures and verifies them in a batch. If it fails,
    // the second pass verifies them one by one, to find the error or another path.
    let verify_in_batch = |batch| verification.verify_in_batch(&batch, proof_verifier);
    if let Some(issuer_algorithm) = issuer_algorithm {
        verification.verify_all(&[issuer_algorithm], proof_verifier)?;
    } else if !BatchVerifier::new(kernels).is_some_and(verify_in_batch) {
        verification.verify_all(&list_issuer_algorithms(kernels, None), proof_verifier)?;
    }
    find_key_algorithm(leaf, proof_verifier).ok_or(VerifyError::UnsupportedAlgorithm)
}

/// `batch` comes first, since the first algorithm that matches a signature is used.
fn list_issuer_algorithms(
    kernels: Kernels,
    batch: Option<&BatchVerifier>,
) -> Vec<&dyn SignatureVerificationAlgorithm> {
    let batch = batch.map(|batch| batch as &dyn SignatureVerificationAlgorithm);
    let verifiers = verifier::get_verifiers(kernels)
        .iter()
        .map(|verifier| verifier as &dyn SignatureVerificationAlgorithm);
    batch.into_iter().chain(verifiers).collect()
}

struct PeerVerification<'a> {
    kernels: Kernels,
    roots: &'a Roots,
    leaf: &'a EndEntityCert<'a>,
    leaf_fields: CertificateRef<'a>,
    intermediates: &'a [CertificateDer<'a>],
    ocsp_response: Option<&'a [u8]>,
    purpose: Purpose<'a>,
    now: SystemTime,
    proof: PossessionProof<'a>,
}

/// The root's policy, and the SubjectPublicKeyInfo of the leaf's issuer.
type IssuanceContext<'a> = (&'a IssuancePolicy, SubjectPublicKeyInfoDer<'a>);

impl<'a> PeerVerification<'a> {
    fn verify_in_batch(&self, batch: &BatchVerifier, proof_verifier: &Verifier) -> bool {
        let algorithms = list_issuer_algorithms(self.kernels, Some(batch));
        let is_ed25519 = proof_verifier.signature_alg_id() == batch.signature_alg_id();
        let proof_algorithm = if is_ed25519 { algorithms[0] } else { proof_verifier };
        self.verify_all(&algorithms, proof_algorithm).is_ok() && batch.verify_all()
    }

    fn verify_all(
        &self,
        issuer_algorithms: &[&dyn SignatureVerificationAlgorithm],
        proof_algorithm: &dyn SignatureVerificationAlgorithm,
    ) -> Result<(), VerifyError> {
        let Self { kernels, leaf, ref leaf_fields, now, proof, .. } = *self;
        let issuance = self.verify_path(issuer_algorithms)?;
        // RFC 8446, section 4.4.2.2.
        if !leaf_fields.allows_key_usage(KeyUsageBit::DigitalSignature) {
            return Err(VerifyError::MissingDigitalSignature);
        }
        if let Purpose::Server(name) = self.purpose
            && !ServerName::try_from(name)
                .is_ok_and(|name| leaf.verify_is_valid_for_subject_name(&name).is_ok())
        {
            return Err(VerifyError::WrongName(name.to_owned()));
        }
        if let Some((policy, issuer_key)) = issuance {
            if !policy.log_keys.is_empty() {
                sct::verify_list(kernels, &policy.log_keys, leaf_fields, &issuer_key, now)?;
            }
            if let Some(response) = self.ocsp_response.filter(|_| policy.has_ocsp_response) {
                ocsp::verify_response(issuer_algorithms, response, leaf_fields, &issuer_key, now)?;
            }
        }
        leaf.verify_signature(proof_algorithm, proof.message, proof.signature).map_err(|error| {
            match error {
                webpki::Error::InvalidSignatureForPublicKey => VerifyError::BadSignature,
                webpki::Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => {
                    VerifyError::WrongScheme(proof.scheme)
                }
                error => convert_webpki_error(error),
            }
        })
    }

    /// Finds a valid path to a root. Returns `None` if that root has no [`IssuancePolicy`].
    fn verify_path(
        &self,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> Result<Option<IssuanceContext<'a>>, VerifyError> {
        let Self { roots, leaf, intermediates, .. } = *self;
        let (usage, usage_oid) = match self.purpose {
            Purpose::Server(_) => (KeyUsage::server_auth(), ID_KP_SERVER_AUTH),
            Purpose::Client => (KeyUsage::client_auth(), ID_KP_CLIENT_AUTH),
        };
        // The callback can return only webpki's errors, after which webpki tries other paths.
        let key_usage_error = Cell::new(None);
        let check_path = |path: &VerifiedPath| {
            self.check_issuer_key_usage(path).map_err(|error| {
                key_usage_error.set(Some(error));
                webpki::Error::UnknownIssuer
            })
        };
        let now =
            UnixTime::since_unix_epoch(self.now.duration_since(UNIX_EPOCH).unwrap_or_default());
        let anchors = roots.anchors();
        let result = leaf.verify_for_usage(
            algorithms,
            anchors,
            intermediates,
            now,
            usage,
            None,
            Some(&check_path),
        );
        match result {
            Ok(path) => {
                Ok(roots.find_policy(path.anchor()).map(|policy| (policy, path.issuer_spki())))
            }
            // `openssl req -x509` marks a self-signed leaf as a CA. It is valid if it is itself a
            // root. webpki has checked its dates at this point, but not its extended key usage.
            Err(webpki::Error::CaUsedAsEndEntity)
                if let Some(anchor) = roots.find_anchor(&leaf.der()) =>
            {
                check_extended_key_usage(&self.leaf_fields, usage_oid)?;
                Ok(roots.find_policy(anchor).map(|policy| (policy, leaf.subject_public_key_info())))
            }
            Err(error) => {
                Err(key_usage_error.take().unwrap_or_else(|| convert_webpki_error(error)))
            }
        }
    }

    /// RFC 5280, section 6.1.4 (n), which webpki omits. As in OpenSSL, it also applies to the
    /// root, unless the root is the leaf.
    fn check_issuer_key_usage(&self, path: &VerifiedPath) -> Result<(), VerifyError> {
        for intermediate in path.intermediate_certificates() {
            let der = intermediate.der();
            let certificate = CertificateRef::parse(&der).map_err(convert_der_error)?;
            if !certificate.allows_key_usage(KeyUsageBit::KeyCertSign) {
                return Err(VerifyError::MissingKeyCertSign);
            }
        }
        let is_root_valid = self.roots.can_sign_certificates(path.anchor())
            || self.roots.find_anchor(&self.leaf.der()).is_some();
        is_root_valid.ok_or(VerifyError::MissingKeyCertSign)
    }
}

/// RFC 5280, section 4.2.1.12: a certificate with the extension is valid only for the listed
/// usages.
fn check_extended_key_usage(
    certificate: &CertificateRef,
    usage: ObjectIdentifier,
) -> Result<(), VerifyError> {
    let Some(value) = certificate.find_extension(ID_CE_EXT_KEY_USAGE) else {
        return Ok(());
    };
    let ExtendedKeyUsage(usages) = ExtendedKeyUsage::from_der(value).map_err(convert_der_error)?;
    usages.contains(&usage).ok_or(VerifyError::WrongPurpose)
}

fn find_key_algorithm(
    leaf: &EndEntityCert<'_>,
    verifier: &Verifier,
) -> Option<&'static SignatureAlgorithm> {
    let key_info = leaf.subject_public_key_info();
    verifier.find_algorithm(PublicKeyRef::from_der(&key_info).ok()?.key.raw_bytes())
}

fn convert_der_error(error: der::Error) -> VerifyError {
    VerifyError::BadCertificate(error.to_string())
}

fn convert_webpki_error(error: webpki::Error) -> VerifyError {
    use webpki::Error::*;
    let format_time = |time: UnixTime| {
        let date = DateTime::from_unix_duration(Duration::from_secs(time.as_secs()));
        date.map_or_else(|_| format!("Unix time {}", time.as_secs()), |date| date.to_string())
    };
    match error {
        UnknownIssuer => VerifyError::UnknownIssuer,
        CertExpired { not_after, .. } => VerifyError::Expired(format_time(not_after)),
        CertNotValidYet { not_before, .. } => VerifyError::NotYetValid(format_time(not_before)),
        RequiredEkuNotFoundContext(_) => VerifyError::WrongPurpose,
        InvalidSignatureForPublicKey => VerifyError::BadCertificateSignature,
        UnsupportedSignatureAlgorithmContext(_)
        | UnsupportedSignatureAlgorithmForPublicKeyContext(_) => VerifyError::UnsupportedAlgorithm,
        error => VerifyError::BadCertificate(error.to_string()),
    }
}

#[cfg(test)]
mod tests;
