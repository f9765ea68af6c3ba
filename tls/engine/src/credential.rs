//! An identity as the handshake presents it.

use std::sync::{Arc, OnceLock};

use pqlab_crypto::mtc::CertificateProperties;
use pqlab_crypto::{CertificateType, Identity};

use crate::Compression;
use crate::error::{Error, Result};
use crate::messages::certificate::{Certificate, CompressedCertificate};
use crate::messages::{HEADER_LEN, MAX_CERTIFICATE_MESSAGE, extension};

/// A stapled response must fit in an extension block, with eight bytes of headers and an empty
/// `trust_anchors`.
const MAX_OCSP_LEN: usize = u16::MAX as usize - 8 - 4;

/// A chain or a raw public key, and its private key. Each compressed form is computed on first use
/// and cached, as servers do. Clones share the cache.
#[derive(Clone)]
pub struct Credential(Arc<CredentialInner>);

struct CredentialInner {
    identity: Identity,
    certificate_type: CertificateType,
    properties: CertificateProperties,
    /// Indexed by algorithm, and then by each field of [`CertificateOptions`] in turn.
    compressed_messages: [[[OnceLock<Vec<u8>>; 2]; 2]; Compression::ALL.len()],
}

/// The extensions of the first CertificateEntry.
#[derive(Clone, Copy)]
pub(crate) struct CertificateOptions {
    pub should_staple: bool,
    pub is_trust_anchor_matched: bool,
}

impl Credential {
    pub fn new(identity: Identity) -> Self {
        Self::with_properties(identity, CertificateProperties::default())
    }

    /// `properties` has the trust anchor IDs that select this credential.
    pub fn with_properties(identity: Identity, properties: CertificateProperties) -> Self {
        Self(Arc::new(CredentialInner {
            certificate_type: identity.certificate_type(),
            identity,
            properties,
            compressed_messages: Default::default(),
        }))
    }

    pub fn create_list(items: Vec<(Identity, CertificateProperties)>) -> Vec<Self> {
        let items = items.into_iter();
        items.map(|(identity, properties)| Self::with_properties(identity, properties)).collect()
    }

    pub fn certificate_type(&self) -> CertificateType {
        self.0.certificate_type
    }

    pub fn properties(&self) -> &CertificateProperties {
        &self.0.properties
    }

    /// The code point of its type in RFC 7250's extensions.
    pub(crate) fn type_code(&self) -> u8 {
        extension::get_type_code(self.certificate_type() == CertificateType::RawPublicKey)
    }

    /// A landmark-relative certificate must not be sent unless the peer lists its landmark.
    pub(crate) fn requires_match(&self) -> bool {
        self.certificate_type() == CertificateType::MtcLandmark
            && self.properties().trust_anchor_id.is_some()
    }

    pub fn identity(&self) -> &Identity {
        &self.0.identity
    }

    /// Appends the Certificate or CompressedCertificate message.
    pub(crate) fn encode(
        &self,
        out: &mut Vec<u8>,
        options: CertificateOptions,
        compression: Option<Compression>,
    ) -> Result<()> {
        let CertificateOptions { should_staple, is_trust_anchor_matched } = options;
        let identity = self.identity();
        let certificate = Certificate {
            chain: identity.chain.iter().map(|der| &der[..]).collect(),
            ocsp: identity.ocsp.as_deref().filter(|_| should_staple),
            is_trust_anchor_matched,
        };
        let (chain_len, ocsp_len) =
            (identity.chain_bytes(), certificate.ocsp.map_or(0, <[u8]>::len));
        if ocsp_len > MAX_OCSP_LEN || chain_len + ocsp_len > MAX_CERTIFICATE_MESSAGE {
            return Err(Error::Local(format!(
                "the chain ({chain_len} bytes) or its OCSP response ({ocsp_len} bytes) is too large to send; the limits are {MAX_CERTIFICATE_MESSAGE} bytes in total and {MAX_OCSP_LEN} for the response"
            )));
        }
        let Some(algorithm) = compression else {
            // Includes capacity for the rest of the flight.
            out.reserve(chain_len + ocsp_len + identity.key.algorithm().signature_len + 128);
            certificate.encode(out);
            return Ok(());
        };
        let cached_message = &self.0.compressed_messages[usize::from(algorithm.code()) - 1]
            [usize::from(should_staple)][usize::from(is_trust_anchor_matched)];
        out.extend_from_slice(
            cached_message.get_or_init(|| compress_certificate(&certificate, algorithm)),
        );
        Ok(())
    }
}

fn compress_certificate(certificate: &Certificate, algorithm: Compression) -> Vec<u8> {
    let (mut uncompressed_message, mut message) = (Vec::new(), Vec::new());
    certificate.encode(&mut uncompressed_message);
    let body = &uncompressed_message[HEADER_LEN..];
    CompressedCertificate {
        algorithm: algorithm.code(),
        uncompressed_len: body.len(),
        compressed: &algorithm.compress(body),
    }
    .encode(&mut message);
    message
}
