//! The certification path in a chain to clone, whose certificates may be in any order (RFC 8446,
//! section 4.4.2). Issuers are matched by name.

use std::collections::HashSet;

use rustls_pki_types::CertificateDer;
use x509_cert::Certificate;

use super::{encoding::encode_der, error::TemplateError, pem::parse_certificate};

pub(crate) struct TemplateCertificate {
    /// The position in the file, from 1.
    pub(crate) number: usize,
    pub(crate) der_len: usize,
    pub(crate) certificate: Certificate,
}

impl TemplateCertificate {
    pub(super) fn is_self_issued(&self) -> bool {
        self.is_issued_by(self)
    }

    pub(super) fn format_issuer(&self) -> String {
        self.certificate.tbs_certificate().issuer().to_string()
    }

    fn is_issued_by(&self, issuer: &Self) -> bool {
        self.certificate.tbs_certificate().issuer()
            == issuer.certificate.tbs_certificate().subject()
    }
}

/// Returns the leaf and up to `intermediate_count` CA certificates, each followed by its issuer.
/// If the path ends sooner, it is an error for any certificate of `template` not to be on it.
pub(crate) fn build_template_path(
    template: &[CertificateDer],
    intermediate_count: usize,
) -> Result<Vec<TemplateCertificate>, TemplateError> {
    let parsed_certificates = (1..).zip(template).map(|(number, der)| {
        let certificate = parse_certificate(number, der)?;
        Ok(TemplateCertificate { number, der_len: der.len(), certificate })
    });
    let mut unused_certificates: Vec<_> =
        parsed_certificates.collect::<Result<_, TemplateError>>()?;
    let mut path = vec![unused_certificates.remove(find_leaf_index(&unused_certificates)?)];
    while path.len() <= intermediate_count && !unused_certificates.is_empty() {
        let last = &path[path.len() - 1];
        let Some(index) = unused_certificates.iter().position(|other| last.is_issued_by(other))
        else {
            let number = unused_certificates[0].number;
            let is_duplicate =
                path.iter().any(|used| template[used.number - 1] == template[number - 1]);
            return Err(match is_duplicate || last.is_self_issued() {
                true => TemplateError::NotOnPath(number),
                false => TemplateError::MissingIssuer {
                    number: last.number,
                    issuer: last.format_issuer(),
                    unused_number: number,
                },
            });
        };
        path.push(unused_certificates.remove(index));
    }
    Ok(path)
}

/// The leaf is the first certificate that issued no other. It is not first in the output of some
/// tools, such as those that export PKCS #7.
fn find_leaf_index(certificates: &[TemplateCertificate]) -> Result<usize, TemplateError> {
    let issuer_names: HashSet<Vec<u8>> = certificates
        .iter()
        .filter(|entry| !entry.is_self_issued())
        .map(|entry| encode_der(entry.certificate.tbs_certificate().issuer()))
        .collect();
    let is_leaf = |entry: &TemplateCertificate| {
        !issuer_names.contains(&encode_der(entry.certificate.tbs_certificate().subject()))
    };
    certificates.iter().position(is_leaf).ok_or(TemplateError::NoLeaf)
}
