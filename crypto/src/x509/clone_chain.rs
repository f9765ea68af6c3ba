//! Cloning a public chain, whose private keys are not available.

use std::{iter, slice};

use der::{
    asn1::{Ia5String, OctetString},
    oid::AssociatedOid,
};
use rustls_pki_types::CertificateDer;
use x509_cert::{
    Certificate,
    ext::{
        Extension,
        pkix::{AuthorityKeyIdentifier, SubjectAltName, name::GeneralName},
    },
};

use super::{
    algorithm_names::{describe_public_key, describe_signature},
    encoding::{WELL_FORMED_MESSAGE, build_extension},
    error::{ChainError, TemplateError},
    identity::{find_host_name, find_issuer_algorithm, find_key_algorithm, list_alternative_names},
    issue::{UnsignedChain, build_authority_extension, generate_ca_names, generate_subjects},
    issued::IssuedChain,
    limits::MAX_INTERMEDIATES,
    sct::{SCT_LIST_OID, SctSpec, generate_logs},
    tbs_certificate::{Subject, UnsignedCertificate},
    template_path::{TemplateCertificate, build_template_path},
};
use crate::{Kernels, SignatureAlgorithm};

/// The parameters of a clone of `template`, with new keys, dates and SCTs, under a new root. The
/// clone keeps the names and extensions and, unless another field changes it, each certificate's
/// exact size. A leaf without a host name gains one, and its bytes.
#[derive(Clone, Debug)]
pub struct CloneSpec<'a> {
    /// A leaf and its issuers, in any order.
    pub template: &'a [CertificateDer<'a>],
    pub signature: Option<&'static SignatureAlgorithm>,
    /// Defaults to `signature`. If it is post-quantum, the SCTs use it too.
    pub ca_signature: Option<&'static SignatureAlgorithm>,
    /// The number of CA certificates to send; the next CA is the root. Those that `template` lacks
    /// are generated. It is required if `template` is only a leaf that is not self-signed.
    pub intermediates: Option<usize>,
    pub chain_size: Option<usize>,
    /// The number of SCTs. Defaults to the template's.
    pub scts: Option<usize>,
    pub ocsp: bool,
    pub kernels: Kernels,
}

impl<'a> CloneSpec<'a> {
    pub fn new(template: &'a [CertificateDer<'a>]) -> Self {
        Self {
            template,
            signature: None,
            ca_signature: None,
            intermediates: None,
            chain_size: None,
            scts: None,
            ocsp: false,
            kernels: Kernels::default(),
        }
    }

    pub fn issue(&self) -> Result<IssuedChain, ChainError> {
        let template_certificates = self.parse_template()?;
        let subjects = self.generate_subjects(&template_certificates)?;
        let mut certificates = Vec::new();
        for (depth, template_certificate) in template_certificates.iter().enumerate() {
            let subject = &subjects[depth];
            let issuer = subjects.get(depth + 1).unwrap_or(subject);
            certificates.push(self.clone_certificate(
                depth,
                template_certificate,
                subject,
                issuer,
            )?);
        }
        let last_depth = template_certificates.len() - 1;
        let ca_subjects = match &subjects[template_certificates.len()..] {
            // The last original is self-signed, so its subject is also the root.
            [] => slice::from_ref(&subjects[last_depth]),
            ca_subjects => ca_subjects,
        };
        let issuer_key_identifier =
            get_authority_key_identifier(&template_certificates[last_depth].certificate);
        let chain = UnsignedChain::new(certificates, ca_subjects, issuer_key_identifier);
        chain.sign(self.chain_size, self.ocsp, self.kernels)
    }

    /// Returns the certificates to clone, each followed by its issuer.
    fn parse_template(&self) -> Result<Vec<TemplateCertificate>, ChainError> {
        let available_count = self.template.len().saturating_sub(1);
        let requested_count = self.intermediates.unwrap_or(available_count);
        if requested_count > MAX_INTERMEDIATES {
            return Err(match self.intermediates {
                Some(_) => ChainError::TooManyIntermediates(requested_count),
                None => TemplateError::TooManyIntermediates(available_count).into(),
            });
        }
        let path = build_template_path(self.template, requested_count)?;
        let last_certificate = &path[path.len() - 1];
        match last_certificate.is_self_issued() {
            true if requested_count > available_count => Err(ChainError::IntermediatesAboveRoot {
                requested: requested_count,
                available: available_count,
            }),
            // The issuer is nearly always an intermediate, which a server would also send.
            false if available_count == 0 && self.intermediates.is_none() => {
                Err(TemplateError::LeafOnly { issuer: last_certificate.format_issuer() }.into())
            }
            _ => Ok(path),
        }
    }

    /// Returns the subject of each original. Unless the last is self-signed, they are followed by
    /// the intermediates that the template lacks, and by the root.
    fn generate_subjects(
        &self,
        template_certificates: &[TemplateCertificate],
    ) -> Result<Vec<Subject>, TemplateError> {
        let ca_signature = self.ca_signature.or(self.signature);
        let mut specs = Vec::new();
        for TemplateCertificate { number, certificate, .. } in template_certificates {
            let requested_algorithm = if specs.is_empty() { self.signature } else { ca_signature };
            let algorithm = requested_algorithm.or(find_key_algorithm(certificate));
            let algorithm = algorithm.ok_or_else(|| TemplateError::UnsupportedKey {
                number: *number,
                algorithm: describe_public_key(certificate),
            })?;
            specs.push((certificate.tbs_certificate().subject().clone(), algorithm));
        }
        let last_entry = &template_certificates[template_certificates.len() - 1];
        if !last_entry.is_self_issued() {
            let last_certificate = &last_entry.certificate;
            let algorithm = ca_signature.or(find_issuer_algorithm(last_certificate));
            let algorithm = algorithm.ok_or_else(|| TemplateError::UnsupportedSignature {
                number: last_entry.number,
                algorithm: describe_signature(last_certificate),
            })?;
            let missing_count =
                self.intermediates.map_or(0, |count| count + 1 - template_certificates.len());
            let names = iter::once(last_certificate.tbs_certificate().issuer().clone())
                .chain(generate_ca_names(missing_count).skip(1));
            specs.extend(names.zip(iter::repeat(algorithm)));
        }
        Ok(generate_subjects(specs))
    }

    fn clone_certificate(
        &self,
        depth: usize,
        template_entry: &TemplateCertificate,
        subject: &Subject,
        issuer: &Subject,
    ) -> Result<UnsignedCertificate, ChainError> {
        let TemplateCertificate { number, der_len: len, certificate: ref template_certificate } =
            *template_entry;
        let mut clone =
            UnsignedCertificate::new(subject, issuer, clone_extensions(template_certificate));
        clone.serial_len = template_certificate.tbs_certificate().serial_number().as_bytes().len();
        let issuer_algorithm = issuer.key.algorithm();
        let has_same_issuer_algorithm =
            find_issuer_algorithm(template_certificate) == Some(issuer_algorithm);
        if has_same_issuer_algorithm {
            let original_len = template_certificate.signature().raw_bytes().len();
            clone.signature_len = issuer_algorithm.clamp_signature_len(original_len);
        }
        let has_same_scts =
            depth > 0 || self.reissue_scts(&mut clone, has_same_issuer_algorithm)?;
        let has_same_key_algorithm =
            find_key_algorithm(template_certificate) == Some(subject.key.algorithm());
        // A version 1 certificate has no extensions, and so no room for those of its clone.
        let has_extensions = template_certificate.tbs_certificate().extensions().is_some();
        if has_same_issuer_algorithm && has_same_scts && has_same_key_algorithm && has_extensions {
            clone.resize(len).ok_or(TemplateError::SizeNotEncodable { number, len })?;
        }
        if depth == 0 {
            add_missing_host_name(template_certificate, &mut clone.extensions);
        }
        Ok(clone)
    }

    /// Replaces the template's SCTs, whose signatures do not cover the clone, with those of new
    /// logs. Returns whether they keep the template's count, algorithms and sizes.
    fn reissue_scts(
        &self,
        leaf: &mut UnsignedCertificate,
        has_same_issuer_algorithm: bool,
    ) -> Result<bool, ChainError> {
        let ca_algorithm = leaf.issuer.key.algorithm();
        let sct_list = leaf.extensions.iter().find(|extension| extension.extn_id == SCT_LIST_OID);
        let original_specs = match sct_list {
            Some(sct_list) => SctSpec::parse_list(sct_list.extn_value.as_bytes(), ca_algorithm)
                .ok_or(TemplateError::MalformedSctList)?,
            None => Vec::new(),
        };
        let count = self.scts.unwrap_or(original_specs.len());
        let should_keep_specs = count == original_specs.len()
            && (has_same_issuer_algorithm || !ca_algorithm.post_quantum);
        let specs = match should_keep_specs {
            true => original_specs,
            false => SctSpec::create_list(count, ca_algorithm)?,
        };
        leaf.set_logs(generate_logs(specs)?);
        Ok(should_keep_specs)
    }
}

/// Adds `localhost` to the `extensions` of a clone of `template_leaf`, if that has no host name. No
/// client would accept the clone without one.
pub(crate) fn add_missing_host_name(template_leaf: &Certificate, extensions: &mut Vec<Extension>) {
    if find_host_name(template_leaf).is_none() {
        let mut names = list_alternative_names(template_leaf);
        names.push(GeneralName::DnsName(Ia5String::new("localhost").expect(WELL_FORMED_MESSAGE)));
        extensions.retain(|extension| extension.extn_id != SubjectAltName::OID);
        extensions.push(build_extension(false, &SubjectAltName(names)));
    }
}

/// The authority key identifier loses its reference to the issuer's serial number, which changes.
fn clone_extensions(template_certificate: &Certificate) -> Vec<Extension> {
    let mut extensions =
        template_certificate.tbs_certificate().extensions().cloned().unwrap_or_default();
    for extension in &mut extensions {
        if extension.extn_id == AuthorityKeyIdentifier::OID {
            *extension =
                build_authority_extension(get_authority_key_identifier(template_certificate));
        }
    }
    extensions
}

fn get_authority_key_identifier(certificate: &Certificate) -> Option<OctetString> {
    let extension = certificate.tbs_certificate().get_extension::<AuthorityKeyIdentifier>();
    let (_critical, authority) = extension.ok()??;
    authority.key_identifier
}
