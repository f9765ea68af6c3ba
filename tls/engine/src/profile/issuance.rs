//! Issuing each type of certificate from a variant's keys.

use pqlab_crypto::mtc::MtcSpec;
use pqlab_crypto::{
    CertificateDer, CertificateType, ChainSpec, CloneSpec, Identity, IssuedChain,
    IssuedCredentials, Kernels, LeafTemplate, SignatureAlgorithm, read_certificates,
};

use super::Profile;
use super::error::{ProfileError, Result, reject_set_keys};
use super::names::{parse_certificate_type, parse_signature};

const DEFAULT_SIGNATURE: &str = "ed25519";

impl Profile {
    /// Issues the server's credentials, whose key signs with `kernels`.
    pub fn issue_credentials(&self, kernels: Kernels) -> Result<IssuedCredentials> {
        let certificate_type = self.parse_certificate_type()?;
        self.reject_inapplicable_keys(certificate_type)?;
        let signature = parse_signature("signature", self.signature.as_deref())?;
        let ca_signature = parse_signature("ca_signature", self.ca_signature.as_deref())?;
        let template = self.like_chain.as_deref().map(read_certificates).transpose();
        let template = template.map_err(|error| ProfileError::new("like_chain", error))?;
        if certificate_type == CertificateType::X509 {
            let issued_chain = self.issue_chain(template, signature, ca_signature, kernels)?;
            return Ok(IssuedCredentials::X509(issued_chain));
        }
        let leaf = template.as_deref().map(LeafTemplate::from_chain).transpose()?;
        let signature = match (signature, &leaf) {
            (None, Some(leaf)) => leaf.find_key_algorithm()?,
            _ => signature.unwrap_or_else(get_default_signature),
        };
        if certificate_type == CertificateType::RawPublicKey {
            let identity = Identity::from_raw_key(signature.generate(kernels));
            return Ok(IssuedCredentials::RawPublicKey(identity));
        }
        let default_spec = MtcSpec::new(signature);
        let [standalone_depth, landmark_depth] = self.get_proof_depths()?;
        let spec = MtcSpec {
            ca_signature: ca_signature.unwrap_or(default_spec.ca_signature),
            cosignatures: self.cosignatures.unwrap_or(default_spec.cosignatures),
            standalone_depth,
            landmark_depth: (certificate_type == CertificateType::MtcLandmark)
                .then_some(landmark_depth),
            template: leaf.as_ref(),
            kernels,
            ..default_spec
        };
        Ok(IssuedCredentials::Mtc(spec.issue()?))
    }

    pub(super) fn parse_certificate_type(&self) -> Result<CertificateType> {
        self.certificate_type.as_deref().map_or(Ok(CertificateType::X509), parse_certificate_type)
    }

    /// The type of certificate that the server sends to the variant's client.
    pub(super) fn get_sent_type(&self) -> Result<CertificateType> {
        match (self.parse_certificate_type()?, self.stale_landmarks) {
            (CertificateType::MtcLandmark, Some(true)) => Ok(CertificateType::MtcStandalone),
            (_, Some(true)) => {
                Err(ProfileError::new("stale_landmarks", "needs certificate_type mtc-landmark"))
            }
            (certificate_type, _) => Ok(certificate_type),
        }
    }

    /// The standalone and the landmark depth. `proof_depth` is that of the form that is sent. The
    /// other has its default, as far as a landmark's subtree still contains the standalone one.
    fn get_proof_depths(&self) -> Result<[usize; 2]> {
        let [standalone, landmark] =
            [MtcSpec::DEFAULT_STANDALONE_DEPTH, MtcSpec::DEFAULT_LANDMARK_DEPTH];
        Ok(match (self.proof_depth, self.get_sent_type()?) {
            (None, _) => [standalone, landmark],
            (Some(depth), CertificateType::MtcLandmark) => [standalone.min(depth), depth],
            (Some(depth), _) => [depth, landmark.max(depth)],
        })
    }

    fn reject_inapplicable_keys(&self, certificate_type: CertificateType) -> Result<()> {
        if !certificate_type.is_mtc() {
            let mtc_keys = [
                ("cosignatures", self.cosignatures.is_some()),
                ("proof_depth", self.proof_depth.is_some()),
            ];
            reject_set_keys(mtc_keys, "needs certificate_type mtc-standalone or mtc-landmark")?;
        }
        if certificate_type == CertificateType::X509 {
            return Ok(());
        }
        let x509_keys = [
            ("intermediates", self.intermediates > Some(0), "its CA issues the leaf directly"),
            ("chain_size", self.chain_size.is_some(), "its proof and its key determine its size"),
            ("scts", self.scts > Some(0), "the inclusion proof replaces SCTs"),
            ("ocsp", self.ocsp == Some(true), "pqlab issues OCSP responses only for x509"),
        ];
        let reject_key = |key, is_set, reason| {
            let name = certificate_type.name();
            reject_set_keys([(key, is_set)], format_args!("does not apply to {name}: {reason}"))
        };
        if certificate_type.is_mtc() {
            return x509_keys
                .into_iter()
                .try_for_each(|(key, is_set, reason)| reject_key(key, is_set, reason));
        }
        let ca_key = ("ca_signature", self.ca_signature.is_some(), "");
        x509_keys.into_iter().chain([ca_key]).try_for_each(|(key, is_set, _)| {
            reject_key(key, is_set, "the key is sent without a certificate or a CA")
        })
    }

    /// Clones `template`, or issues a chain for localhost.
    fn issue_chain(
        &self,
        template: Option<Vec<CertificateDer>>,
        signature: Option<&'static SignatureAlgorithm>,
        ca_signature: Option<&'static SignatureAlgorithm>,
        kernels: Kernels,
    ) -> Result<IssuedChain> {
        let ocsp = self.ocsp.unwrap_or(false);
        if let Some(template) = template {
            let spec = CloneSpec {
                signature,
                ca_signature,
                intermediates: self.intermediates,
                chain_size: self.chain_size,
                scts: self.scts,
                ocsp,
                kernels,
                ..CloneSpec::new(&template)
            };
            return Ok(spec.issue()?);
        }
        let default_spec = ChainSpec::new(signature.unwrap_or_else(get_default_signature));
        let spec = ChainSpec {
            ca_signature: ca_signature.unwrap_or(default_spec.ca_signature),
            intermediates: self.intermediates.unwrap_or(default_spec.intermediates),
            chain_size: self.chain_size,
            scts: self.scts.unwrap_or(0),
            ocsp,
            kernels,
            ..default_spec
        };
        Ok(spec.issue()?)
    }
}

fn get_default_signature() -> &'static SignatureAlgorithm {
    SignatureAlgorithm::from_name(DEFAULT_SIGNATURE).expect("the default is in the table")
}
