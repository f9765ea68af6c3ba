//! Chain issuance.

use std::{
    iter,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use der::{
    asn1::{Ia5String, Null, OctetString},
    oid::db::rfc5280::{ID_KP_CLIENT_AUTH, ID_KP_SERVER_AUTH},
};
use x509_cert::{
    ext::{
        Extension,
        pkix::{
            AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages,
            SubjectAltName, SubjectKeyIdentifier, name::GeneralName,
        },
    },
    name::Name,
};

use super::{
    encoding::{WELL_FORMED_MESSAGE, build_extension, build_public_key_info},
    error::ChainError,
    identity::Identity,
    issued::{CA_NAME_PREFIX, IssuedChain},
    key_generation::generate_chain_keys,
    limits::{MAX_CERTIFICATE_LEN, MAX_INTERMEDIATES},
    ocsp::{self, CertStatus},
    parallel::map_in_parallel,
    roots::IssuanceExtension,
    sct::{SctSpec, generate_logs},
    tbs_certificate::{Subject, UnsignedCertificate},
};
use crate::{Kernels, SignatureAlgorithm, fill_random};

/// The parameters of a chain to issue. Its leaf is valid for a year, for a client or for a server
/// at localhost, 127.0.0.1 or ::1.
#[derive(Clone, Debug)]
pub struct ChainSpec {
    pub signature: &'static SignatureAlgorithm,
    pub ca_signature: &'static SignatureAlgorithm,
    /// With 0, the root signs the leaf.
    pub intermediates: usize,
    /// The total DER length of the certificates that are sent, SCTs included.
    pub chain_size: Option<usize>,
    pub scts: usize,
    pub ocsp: bool,
    /// The code path that the leaf's key signs with.
    pub kernels: Kernels,
}

impl ChainSpec {
    /// A leaf and one intermediate, both of `signature`.
    pub fn new(signature: &'static SignatureAlgorithm) -> Self {
        Self {
            signature,
            ca_signature: signature,
            intermediates: 1,
            chain_size: None,
            scts: 0,
            ocsp: false,
            kernels: Kernels::default(),
        }
    }

    pub fn issue(&self) -> Result<IssuedChain, ChainError> {
        self.build_unsigned_chain()?.sign(self.chain_size, self.ocsp, self.kernels)
    }

    pub(super) fn build_unsigned_chain(&self) -> Result<UnsignedChain, ChainError> {
        if self.intermediates > MAX_INTERMEDIATES {
            return Err(ChainError::TooManyIntermediates(self.intermediates));
        }
        let logs = generate_logs(SctSpec::create_list(self.scts, self.ca_signature)?)?;
        let leaf_name = "CN=localhost".parse().expect(WELL_FORMED_MESSAGE);
        let names = iter::once(leaf_name).chain(generate_ca_names(self.intermediates));
        let algorithms = iter::once(self.signature).chain(iter::repeat(self.ca_signature));
        let subjects = generate_subjects(names.zip(algorithms));
        let mut leaf = build_leaf(&subjects[0], &subjects[1]);
        leaf.set_logs(logs);
        Ok(UnsignedChain::new(vec![leaf], &subjects[1..], None))
    }
}

/// Returns names for `intermediate_count` intermediates and a root. They have a random suffix, so
/// that one chain's root does not validate another chain that has the same cached RSA keys.
pub(super) fn generate_ca_names(intermediate_count: usize) -> impl Iterator<Item = Name> {
    let mut suffix = [0; 4];
    fill_random(&mut suffix);
    let suffix = u32::from_be_bytes(suffix);
    let roles = (1..=intermediate_count).map(|number| format!("CA {number}"));
    roles.chain(["root".to_owned()]).map(move |role| {
        format!("{CA_NAME_PREFIX}{role} {suffix:08x}").parse().expect(WELL_FORMED_MESSAGE)
    })
}

/// Generates a key for each name, leaf first.
pub(super) fn generate_subjects(
    specs: impl IntoIterator<Item = (Name, &'static SignatureAlgorithm)>,
) -> Vec<Subject> {
    let (names, algorithms): (Vec<_>, Vec<_>) = specs.into_iter().unzip();
    let keys = generate_chain_keys(algorithms);
    names.into_iter().zip(keys).map(|(name, key)| Subject { name, key }).collect()
}

fn build_leaf(subject: &Subject, issuer: &Subject) -> UnsignedCertificate {
    UnsignedCertificate::new(subject, issuer, build_leaf_extensions(issuer.key_identifier()))
}

pub(crate) fn build_leaf_extensions(issuer_key_identifier: OctetString) -> Vec<Extension> {
    let names = vec![
        GeneralName::DnsName(Ia5String::new("localhost").expect(WELL_FORMED_MESSAGE)),
        IpAddr::from(Ipv4Addr::LOCALHOST).into(),
        IpAddr::from(Ipv6Addr::LOCALHOST).into(),
    ];
    vec![
        build_extension(true, &KeyUsage(KeyUsages::DigitalSignature.into())),
        build_extension(false, &ExtendedKeyUsage(vec![ID_KP_SERVER_AUTH, ID_KP_CLIENT_AUTH])),
        build_extension(false, &SubjectAltName(names)),
        build_authority_extension(Some(issuer_key_identifier)),
    ]
}

/// Without an `issuer`, the certificate is self-signed.
fn build_ca(
    subject: &Subject,
    issuer: Option<&Subject>,
    key_identifier: Option<OctetString>,
) -> UnsignedCertificate {
    let key_usages = KeyUsages::DigitalSignature | KeyUsages::KeyCertSign | KeyUsages::CRLSign;
    let key_identifier = key_identifier.unwrap_or_else(|| subject.key_identifier());
    let mut extensions = vec![
        build_extension(true, &BasicConstraints { ca: true, path_len_constraint: None }),
        build_extension(true, &KeyUsage(key_usages)),
        build_extension(false, &SubjectKeyIdentifier(key_identifier)),
    ];
    extensions
        .extend(issuer.map(|issuer| build_authority_extension(Some(issuer.key_identifier()))));
    UnsignedCertificate::new(subject, issuer.unwrap_or(subject), extensions)
}

pub(crate) fn build_authority_extension(key_identifier: Option<OctetString>) -> Extension {
    build_extension(false, &AuthorityKeyIdentifier { key_identifier, ..Default::default() })
}

pub(super) struct UnsignedChain {
    /// The certificates that are sent, leaf first.
    pub(super) certificates: Vec<UnsignedCertificate>,
    pub(super) root: UnsignedCertificate,
}

impl UnsignedChain {
    /// Extends `certificates` with a CA certificate for each of `ca_subjects`. The first of
    /// `ca_subjects` issues the last of `certificates`, and has `issuer_key_identifier` if that is
    /// given. The last of `ca_subjects` is the root.
    pub(super) fn new(
        mut certificates: Vec<UnsignedCertificate>,
        ca_subjects: &[Subject],
        mut issuer_key_identifier: Option<OctetString>,
    ) -> Self {
        for [subject, issuer] in ca_subjects.array_windows() {
            certificates.push(build_ca(subject, Some(issuer), issuer_key_identifier.take()));
        }
        let root = ca_subjects.last().expect("cas includes the root");
        Self { certificates, root: build_ca(root, None, issuer_key_identifier) }
    }

    /// Pads the certificates to `chain_size` and signs them. The leaf's key signs with `kernels`.
    pub(super) fn sign(
        self,
        chain_size: Option<usize>,
        has_ocsp_response: bool,
        kernels: Kernels,
    ) -> Result<IssuedChain, ChainError> {
        let Self { mut certificates, mut root } = self;
        let logs = certificates[0].logs().iter();
        let log_keys: Vec<_> = logs.map(|log| build_public_key_info(&log.key)).collect();
        if has_ocsp_response || !log_keys.is_empty() {
            let extension = IssuanceExtension { log_keys, has_ocsp_response };
            root.extensions.push(build_extension(false, &extension));
        }
        let natural_lens: Vec<_> =
            certificates.iter().map(UnsignedCertificate::signed_len).collect();
        let max_len = natural_lens.iter().copied().fold(root.signed_len(), usize::max);
        if max_len > MAX_CERTIFICATE_LEN {
            return Err(ChainError::SctsTooLarge(max_len));
        }
        if let Some(chain_size) = chain_size {
            let padded_lens = distribute_padding(natural_lens, chain_size)?;
            for (certificate, len) in certificates.iter_mut().zip(padded_lens) {
                certificate.resize(len).ok_or(ChainError::SizeNotEncodable(chain_size))?;
            }
        }
        let mut chain = map_in_parallel(certificates.iter().chain([&root]), |tbs| tbs.sign());
        let root = chain.pop().expect("the root was signed last");
        let leaf = &certificates[0];
        // The response is valid as long as the leaf, since nothing could renew it.
        let ocsp = has_ocsp_response.then(|| {
            ocsp::sign_response(&chain[0], &leaf.issuer, CertStatus::Good(Null), leaf.validity)
        });
        let key = leaf.subject.key.with_kernels(kernels);
        Ok(IssuedChain { identity: Identity { chain, key, ocsp }, root })
    }
}

/// Increases `certificate_lens` evenly, each to at most `MAX_CERTIFICATE_LEN`, until their sum is
/// `requested`.
fn distribute_padding(
    mut certificate_lens: Vec<usize>,
    requested: usize,
) -> Result<Vec<usize>, ChainError> {
    let (natural_size, count) = (certificate_lens.iter().sum::<usize>(), certificate_lens.len());
    let max = count * MAX_CERTIFICATE_LEN;
    if requested < natural_size {
        return Err(ChainError::SizeTooSmall { requested, natural_size });
    }
    if requested > max {
        return Err(ChainError::SizeTooLarge { requested, max });
    }
    // Largest first, so that smaller certificates take the padding that exceeds a larger one's
    // limit.
    let mut descending_lens: Vec<&mut usize> = certificate_lens.iter_mut().collect();
    descending_lens.sort_by(|a, b| b.cmp(a));
    let mut remaining_len = requested - natural_size;
    for (index, len) in descending_lens.into_iter().enumerate() {
        let padding_len = remaining_len.div_ceil(count - index).min(MAX_CERTIFICATE_LEN - *len);
        *len += padding_len;
        remaining_len -= padding_len;
    }
    Ok(certificate_lens)
}
