//! A chain with its private key: loading and validation.

use std::{net::IpAddr, path::Path, time::SystemTime};

use der::Decode;
use rustls_pki_types::CertificateDer;
use x509_cert::{
    Certificate,
    ext::pkix::{SubjectAltName, name::GeneralName},
};

use super::{
    algorithm_names::{
        can_verify_signature, can_verify_with_key, describe_public_key, describe_signature,
    },
    error::{ChainError, FileError, FileErrorKind, VerifyError},
    limits::MAX_INTERMEDIATES,
    pem::{parse_certificate, read_certificates, read_key},
    roots::Roots,
    verify::{PossessionProof, Purpose, verify_peer},
};
use crate::{Kernels, SignatureAlgorithm, SigningKey};

const TEST_MESSAGE: &[u8] = b"pqlab checks that a key matches its certificate";

/// What an endpoint authenticates with.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Leaf first.
    pub chain: Vec<CertificateDer<'static>>,
    pub key: SigningKey,
    /// A DER OCSPResponse to staple.
    pub ocsp: Option<Vec<u8>>,
}

impl Identity {
    /// Reads a chain and its leaf's key. `chain_path` and `key_path` may be the same file.
    pub fn from_pem_files(
        kernels: Kernels,
        chain_path: &Path,
        key_path: &Path,
    ) -> Result<Self, ChainError> {
        let chain = read_certificates(chain_path).map_err(ChainError::ChainFile)?;
        let key = read_leaf_key(kernels, &chain[0], chain_path, key_path)?;
        Self::from_chain(kernels, chain, key, chain_path, key_path)
    }

    /// Checks that `key` is the leaf's. The paths are for error messages.
    pub(crate) fn from_chain(
        kernels: Kernels,
        chain: Vec<CertificateDer<'static>>,
        key: SigningKey,
        chain_path: &Path,
        key_path: &Path,
    ) -> Result<Self, ChainError> {
        let to_chain_error = |kind| ChainError::ChainFile(FileError::new(chain_path, kind));
        if chain.len() > 1 + MAX_INTERMEDIATES {
            return Err(to_chain_error(FileErrorKind::TooManyCertificates(chain.len())));
        }
        let certificates = (1..).zip(&chain).map(|(number, der)| parse_certificate(number, der));
        let certificates: Vec<_> =
            certificates.collect::<Result<_, _>>().map_err(|error| to_chain_error(error.into()))?;
        let signature = key.sign(TEST_MESSAGE);
        let leaf_index = certificates.iter().position(|certificate| {
            let key_info = certificate.tbs_certificate().subject_public_key_info();
            let public_key = key_info.subject_public_key.raw_bytes();
            key.algorithm().verify(kernels, public_key, TEST_MESSAGE, &signature)
        });
        match leaf_index {
            Some(0) => Ok(Self { chain, key, ocsp: None }),
            Some(index) => Err(to_chain_error(FileErrorKind::LeafNotFirst(index + 1))),
            None => {
                let kind = FileErrorKind::KeyMismatch(chain_path.to_owned());
                Err(ChainError::KeyFile(FileError::new(key_path, kind)))
            }
        }
    }

    /// The total DER length of the certificates.
    pub fn chain_bytes(&self) -> usize {
        self.chain.iter().map(|certificate| certificate.len()).sum()
    }

    /// Returns the algorithm of each certificate's key and signature, with duplicates. Algorithms
    /// that are not in the table, such as RSA-8192, are omitted.
    pub fn list_algorithms(&self) -> Vec<&'static SignatureAlgorithm> {
        let certificates = self.chain.iter().flat_map(|der| Certificate::from_der(der));
        let algorithms = certificates.flat_map(|certificate| {
            [find_key_algorithm(&certificate), find_issuer_algorithm(&certificate)]
        });
        algorithms.flatten().collect()
    }

    /// A name that the leaf is valid for: its first DNS name, or else its first IP address.
    pub fn host_name(&self) -> Result<String, ChainError> {
        let leaf = self.chain.first().and_then(|leaf| Certificate::from_der(leaf).ok());
        leaf.and_then(|leaf| find_host_name(&leaf)).ok_or(ChainError::MissingHostName)
    }

    /// Returns the error that a client that trusts `roots` would get in every handshake.
    pub fn verify_as_server(&self, roots: &Roots, now: SystemTime) -> Result<(), ChainError> {
        let host_name = self.host_name()?;
        let signature = &self.key.sign(TEST_MESSAGE);
        let proof = PossessionProof {
            scheme: self.key.algorithm().scheme,
            message: TEST_MESSAGE,
            signature,
        };
        let purpose = Purpose::Server(&host_name);
        match verify_peer(Kernels::default(), roots, &self.chain, purpose, now, proof) {
            Ok(_) => Ok(()),
            Err(error @ VerifyError::UnsupportedAlgorithm) => {
                Err(self.find_unsupported_algorithm(roots).unwrap_or(error.into()))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Names the first issuer's key, or else the first signature, that pqlab cannot verify.
    fn find_unsupported_algorithm(&self, roots: &Roots) -> Option<ChainError> {
        let chain: Vec<_> = self.chain.iter().flat_map(|der| Certificate::from_der(der)).collect();
        let is_issuer = |issuer: &Certificate| {
            let name = issuer.tbs_certificate().subject();
            chain.iter().any(|certificate| certificate.tbs_certificate().issuer() == name)
        };
        let certificates = self.chain.iter().chain(roots.certificates());
        let mut issuers = certificates.flat_map(|der| Certificate::from_der(der)).filter(is_issuer);
        let unsupported_issuer = issuers.find(|issuer| !can_verify_with_key(issuer));
        let (certificate, field, algorithm) = match &unsupported_issuer {
            Some(issuer) => (issuer, "key", describe_public_key(issuer)),
            None => {
                let certificate = chain.iter().find(|entry| !can_verify_signature(entry))?;
                (certificate, "signature", describe_signature(certificate))
            }
        };
        let subject = certificate.tbs_certificate().subject().to_string();
        Some(ChainError::UnsupportedAlgorithm { subject, field, algorithm })
    }
}

/// Returns the entries of the subjectAltName extension, or none if it is absent or malformed.
pub(super) fn list_alternative_names(certificate: &Certificate) -> Vec<GeneralName> {
    let extension = certificate.tbs_certificate().get_extension::<SubjectAltName>();
    extension.ok().flatten().map_or(Vec::new(), |(_critical, names)| names.0)
}

pub(super) fn find_host_name(leaf: &Certificate) -> Option<String> {
    let names = list_alternative_names(leaf);
    let dns_name = names.iter().find_map(|name| match name {
        GeneralName::DnsName(name) => Some(name.as_str().replacen('*', "www", 1)),
        _ => None,
    });
    let address = names.iter().find_map(|name| match name {
        GeneralName::IpAddress(address) => {
            let octets = address.as_bytes();
            let ipv4 = octets.as_array::<4>().map(|octets| IpAddr::from(*octets));
            ipv4.or(octets.as_array::<16>().map(|octets| IpAddr::from(*octets)))
        }
        _ => None,
    });
    dns_name.or(address.map(|address| address.to_string()))
}

/// Reads the private key of `leaf_der`, which is from `chain_path`.
pub(crate) fn read_leaf_key(
    kernels: Kernels,
    leaf_der: &[u8],
    chain_path: &Path,
    key_path: &Path,
) -> Result<SigningKey, ChainError> {
    read_key(kernels, key_path).map_err(|error| {
        // Only the certificate names the algorithm and size of a key in every file format.
        let leaf = Certificate::from_der(leaf_der).ok();
        let unsupported_leaf = leaf.filter(|leaf| find_key_algorithm(leaf).is_none());
        unsupported_leaf.map_or(ChainError::KeyFile(error), |leaf| {
            let kind = FileErrorKind::UnsupportedKeyAlgorithm(describe_public_key(&leaf));
            ChainError::ChainFile(FileError::new(chain_path, kind))
        })
    })
}

pub(crate) fn find_key_algorithm(certificate: &Certificate) -> Option<&'static SignatureAlgorithm> {
    SignatureAlgorithm::from_public_key(certificate.tbs_certificate().subject_public_key_info())
}

pub(super) fn find_issuer_algorithm(
    certificate: &Certificate,
) -> Option<&'static SignatureAlgorithm> {
    SignatureAlgorithm::from_certificate_signature(
        certificate.signature_algorithm().oid,
        certificate.signature().raw_bytes().len(),
    )
}
