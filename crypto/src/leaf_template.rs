//! The leaf of a public chain, to reissue as another type of certificate.

use rustls_pki_types::CertificateDer;
use x509_cert::Certificate;

use crate::{
    ChainError, SignatureAlgorithm, TemplateError,
    x509::{
        algorithm_names::describe_public_key,
        identity::find_key_algorithm,
        template_path::{TemplateCertificate, build_template_path},
    },
};

#[derive(Clone, Debug)]
pub struct LeafTemplate {
    pub(crate) certificate: Certificate,
    /// In its chain, from 1.
    number: usize,
}

impl LeafTemplate {
    /// The certificates of `chain` may be in any order.
    pub fn from_chain(chain: &[CertificateDer]) -> Result<Self, ChainError> {
        let TemplateCertificate { certificate, number, .. } =
            build_template_path(chain, 0)?.remove(0);
        Ok(Self { certificate, number })
    }

    pub fn find_key_algorithm(&self) -> Result<&'static SignatureAlgorithm, ChainError> {
        find_key_algorithm(&self.certificate).ok_or_else(|| {
            let algorithm = describe_public_key(&self.certificate);
            TemplateError::UnsupportedKey { number: self.number, algorithm }.into()
        })
    }
}
