//! The credentials that a variant's keys specify for each side, and what their verifier trusts.

use std::path::PathBuf;
use std::time::SystemTime;

use pqlab_crypto::mtc::{CertificateProperties, MtcSpec, is_mtc};
use pqlab_crypto::{CertificateType, Identity, Kernels, Roots, SignatureAlgorithm, TrustStore};

use super::Profile;
use super::error::{ProfileError, Result, reject_set_keys};
use super::names::parse_signature;
use crate::Credential;

/// How one side authenticates.
pub(super) struct Authentication {
    pub credentials: Vec<Credential>,
    /// Its peer's.
    pub trust_store: TrustStore,
    /// The type of the credential that the peer's trust store selects.
    pub sent_type: CertificateType,
}

impl Authentication {
    fn new(
        credentials: Vec<(Identity, CertificateProperties)>,
        trust_store: TrustStore,
        sent_type: CertificateType,
    ) -> Self {
        Self { credentials: Credential::create_list(credentials), trust_store, sent_type }
    }

    pub fn get_sent_identity(&self) -> &Identity {
        let mut credentials = self.credentials.iter();
        let credential = credentials.find(|item| item.certificate_type() == self.sent_type);
        credential.expect("the sent type was issued").identity()
    }

    /// The algorithms of this side's key and, if the handshake has their signatures, of its CAs.
    /// `ca_signature` is the value of the variant key `ca_key`.
    pub fn list_signatures(
        &self,
        ca_key: &'static str,
        ca_signature: &Option<String>,
    ) -> Result<Vec<&'static SignatureAlgorithm>> {
        let ca_name = match self.sent_type {
            CertificateType::X509 => ca_signature.as_deref(),
            CertificateType::MtcStandalone => {
                ca_signature.as_deref().or(Some(MtcSpec::DEFAULT_CA_SIGNATURE))
            }
            CertificateType::MtcLandmark | CertificateType::RawPublicKey => None,
        };
        let key_algorithm = self.get_sent_identity().key.algorithm();
        Ok([key_algorithm].into_iter().chain(parse_signature(ca_key, ca_name)?).collect())
    }
}

impl Profile {
    /// `None` without mutual TLS.
    pub(super) fn build_client_authentication(
        &self,
        kernels: Kernels,
    ) -> Result<Option<Authentication>> {
        if self.client_signature.is_none() {
            let client_keys = [
                ("client_certificate_type", self.client_certificate_type.is_some()),
                ("client_ca_signature", self.client_ca_signature.is_some()),
                ("client_intermediates", self.client_intermediates.is_some()),
                ("client_chain_size", self.client_chain_size.is_some()),
            ];
            return reject_set_keys(client_keys, "needs client_signature").map(|()| None);
        }
        let client_profile = Self {
            certificate_type: self.client_certificate_type.clone(),
            signature: self.client_signature.clone(),
            ca_signature: self.client_ca_signature.clone(),
            intermediates: self.client_intermediates,
            chain_size: self.client_chain_size,
            ..Self::default()
        };
        client_profile.build_authentication(kernels).map(Some).map_err(|error| {
            let key = match error.key {
                "certificate_type" => "client_certificate_type",
                "ca_signature" | "cosignatures" => "client_ca_signature",
                "intermediates" => "client_intermediates",
                "chain_size" => "client_chain_size",
                _ => "client_signature",
            };
            ProfileError { key, ..error }
        })
    }

    /// Reads the server's chain from files, or issues its credentials.
    pub(super) fn build_authentication(&self, kernels: Kernels) -> Result<Authentication> {
        let sent_type = self.get_sent_type()?;
        if self.chain.is_some() || self.key.is_some() || self.ca.is_some() {
            let (identity, roots) = self.read_chain(kernels)?;
            let credentials = vec![(identity, CertificateProperties::default())];
            return Ok(Authentication::new(credentials, TrustStore::X509(roots), sent_type));
        }
        let issued_credentials = self.issue_credentials(kernels)?;
        let trust_store = match issued_credentials.build_trust_store() {
            TrustStore::Mtc(roots) if self.stale_landmarks == Some(true) => {
                TrustStore::Mtc(roots.without_latest_landmarks())
            }
            trust_store => trust_store,
        };
        Ok(Authentication::new(issued_credentials.list_credentials(), trust_store, sent_type))
    }

    /// Reads `chain`, `key` and `ca`, which exclude the keys that configure issuance.
    fn read_chain(&self, kernels: Kernels) -> Result<(Identity, Roots)> {
        let signature = parse_signature("signature", self.signature.as_deref())?;
        let issuance_keys = [
            ("certificate_type", self.parse_certificate_type()? != CertificateType::X509),
            ("like_chain", self.like_chain.is_some()),
            ("ca_signature", self.ca_signature.is_some()),
            ("intermediates", self.intermediates.is_some()),
            ("chain_size", self.chain_size.is_some()),
            ("scts", self.scts.is_some_and(|count| count > 0)),
            ("ocsp", self.ocsp == Some(true)),
            ("cosignatures", self.cosignatures.is_some()),
            ("proof_depth", self.proof_depth.is_some()),
        ];
        let message = "cannot be combined with chain, key or ca, which are used unchanged; \
                       use like_chain instead to modify a chain";
        reject_set_keys(issuance_keys, message)?;
        let require_path = |key, path: &Option<PathBuf>| {
            let message = "is missing: chain, key and ca are required together (like_chain needs only a chain)";
            path.clone().ok_or_else(|| ProfileError::new(key, message))
        };
        let (chain, key) = (require_path("chain", &self.chain)?, require_path("key", &self.key)?);
        let ca = require_path("ca", &self.ca)?;
        let identity = Identity::from_pem_files(kernels, &chain, &key)?;
        if is_mtc(&identity.chain[0]) {
            let message = "is a Merkle Tree Certificate, which a sweep must issue itself; \
                           use like_chain and certificate_type instead";
            return Err(ProfileError::new("chain", message));
        }
        let roots = Roots::from_pem_file(&ca)?;
        let actual_algorithm = identity.key.algorithm();
        if let Some(expected_algorithm) =
            signature.filter(|expected_algorithm| *expected_algorithm != actual_algorithm)
        {
            let message = format!(
                "is {}, but the chain's leaf is {}",
                expected_algorithm.name, actual_algorithm.name
            );
            return Err(ProfileError::new("signature", message));
        }
        identity.verify_as_server(&roots, SystemTime::now())?;
        Ok((identity, roots))
    }
}
