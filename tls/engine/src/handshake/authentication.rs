//! Certificate, CertificateVerify and Finished (RFC 8446, section 4.4), for either side.

use std::time::SystemTime;

use pqlab_crypto::mtc::MtcError;
use pqlab_crypto::{
    CertificateDer, Kernels, OcspError, PossessionProof, Presentation, Purpose, VerifyError,
};

use super::credential_selection::SelectedCredential;
use super::keys::HandshakeKeys;
use super::{Side, State, StateResult};
use crate::codec::Codes;
use crate::credential::CertificateOptions;
use crate::error::{Error, Result};
use crate::messages::certificate::{Certificate, CertificateVerify, CompressedCertificate};
use crate::messages::{HandshakeType, MAX_CERTIFICATE_MESSAGE, Message};
use crate::record_layer::RecordLayer;
use crate::{Alert, CertificateVerifier, Compression, Credential};

/// The first of `local_algorithms` that the peer offered.
pub(super) fn select_compression(
    local_algorithms: &[Compression],
    offered_algorithms: Codes,
) -> Option<Compression> {
    local_algorithms.iter().copied().find(|algorithm| offered_algorithms.contains(algorithm.code()))
}

/// Appends Certificate and CertificateVerify to `flight`, for the selected one of `credentials`.
pub(super) fn append_authentication(
    credentials: &[Credential],
    selection: SelectedCredential,
    should_staple: bool,
    compression: Option<Compression>,
    keys: &mut HandshakeKeys,
    flight: &mut Vec<u8>,
) -> Result<()> {
    let SelectedCredential { index, scheme, is_matched } = selection;
    let credential = &credentials[index];
    let options = CertificateOptions { should_staple, is_trust_anchor_matched: is_matched };
    keys.append_message(flight, |out| credential.encode(out, options, compression))?;
    let key = &credential.identity().key;
    let signature = &key.sign_with_scheme(scheme, &keys.build_signed_content(keys.side()));
    keys.append_message(flight, |out| CertificateVerify { scheme, signature }.encode(out));
    Ok(())
}

/// A client or a server, while it verifies its peer's flight.
pub(super) trait PeerVerifier: Send + 'static {
    fn keys(&mut self) -> &mut HandshakeKeys;
    fn policy(&self) -> CertificatePolicy<'_>;
    fn complete_handshake(
        self: Box<Self>,
        verified_token: PeerVerified,
        record_layer: &mut RecordLayer,
    ) -> StateResult;
}

/// The requirements on the peer's Certificate message.
pub(super) struct CertificatePolicy<'a> {
    pub certificate_verifier: &'a dyn CertificateVerifier,
    pub purpose: Purpose<'a>,
    pub now: SystemTime,
    pub kernels: Kernels,
    pub compression: &'a [Compression],
    pub is_ocsp_requested: bool,
}

/// Proof that the peer's Finished was verified, and its certificate if one was required.
pub(super) struct PeerVerified(());

pub(super) struct ExpectCertificate<V>(pub Box<V>);

impl<V: PeerVerifier> State for ExpectCertificate<V> {
    fn expected_types(&self) -> &'static [HandshakeType] {
        match self.0.policy().compression {
            [] => &[HandshakeType::Certificate],
            _ => &[HandshakeType::Certificate, HandshakeType::CompressedCertificate],
        }
    }

    fn handle_message(
        self: Box<Self>,
        message: Message,
        record_layer: &mut RecordLayer,
    ) -> StateResult {
        let mut verifier = self.0;
        verifier.keys().add_to_transcript(message.bytes);
        let side = verifier.keys().side();
        let policy = verifier.policy();
        let decompressed_certificate = match message.kind {
            HandshakeType::CompressedCertificate => {
                Some(decompress_certificate(message.body(), policy.compression)?)
            }
            _ => None,
        };
        let certificate = Certificate::parse(
            decompressed_certificate.as_ref().map_or(message.body(), |(_, body)| body),
        )?;
        if certificate.ocsp.is_some() && !policy.is_ocsp_requested {
            return Err(Error::unsupported_extension(
                "an OCSP response was stapled without a status_request",
            ));
        }
        if certificate.is_trust_anchor_matched
            && policy.certificate_verifier.requested_trust_anchors().is_empty()
        {
            return Err(Error::unsupported_extension("trust_anchors was not sent"));
        }
        if certificate.chain.is_empty() {
            // Section 4.4.2.4.
            return Err(match side {
                Side::Client => Error::Malformed("the server's chain is empty"),
                Side::Server => {
                    let reason = "the client has no certificate".to_owned();
                    Error::Untrusted(Alert::CERTIFICATE_REQUIRED, reason)
                }
            });
        }
        if side == Side::Client {
            record_layer.summary.compression =
                decompressed_certificate.as_ref().map(|(algorithm, _)| algorithm.name());
            record_layer.summary.ocsp_stapled = certificate.ocsp.is_some();
            record_layer.summary.trust_anchor_matched = certificate.is_trust_anchor_matched;
        }
        let chain = certificate.chain.iter().map(|der| der.to_vec().into()).collect();
        let ocsp_response = certificate.ocsp.map(<[u8]>::to_vec);
        Ok(Box::new(ExpectCertificateVerify { verifier, chain, ocsp_response }))
    }
}

/// RFC 8879, section 4.
fn decompress_certificate(
    body: &[u8],
    offered_algorithms: &[Compression],
) -> Result<(Compression, Vec<u8>)> {
    let message = CompressedCertificate::parse(body)?;
    let Some(&algorithm) =
        offered_algorithms.iter().find(|algorithm| algorithm.code() == message.algorithm)
    else {
        return Err(Error::illegal_parameter("CompressedCertificate's algorithm was not offered"));
    };
    let create_certificate_error = |reason| Error::Misbehaved(Alert::BAD_CERTIFICATE, reason);
    // The chain is buffered before it is verified, so its expansion is limited. Keys and signatures
    // are incompressible, so real chains are far below this ratio.
    let max_len = MAX_CERTIFICATE_MESSAGE.min(8192 + 16 * message.compressed.len());
    if message.uncompressed_len > max_len {
        return Err(create_certificate_error(
            "CompressedCertificate's uncompressed_length exceeds the limit",
        ));
    }
    let decompressed_certificate = algorithm
        .decompress(message.compressed, message.uncompressed_len)
        .ok_or(create_certificate_error(
            "CompressedCertificate does not decompress to its uncompressed_length",
        ))?;
    Ok((algorithm, decompressed_certificate))
}

/// The chain is verified with CertificateVerify, so that their signatures form one batch.
struct ExpectCertificateVerify<V> {
    verifier: Box<V>,
    chain: Vec<CertificateDer<'static>>,
    ocsp_response: Option<Vec<u8>>,
}

impl<V: PeerVerifier> State for ExpectCertificateVerify<V> {
    fn expected_types(&self) -> &'static [HandshakeType] {
        &[HandshakeType::CertificateVerify]
    }

    fn handle_message(
        self: Box<Self>,
        message: Message,
        record_layer: &mut RecordLayer,
    ) -> StateResult {
        let Self { mut verifier, chain, ocsp_response } = *self;
        let CertificateVerify { scheme, signature } = CertificateVerify::parse(message.body())?;
        let summary = &mut record_layer.summary;
        let (signer, negotiated_algorithm, negotiated_type) = match verifier.keys().side() {
            Side::Client => (Side::Server, &mut summary.signature, &mut summary.certificate_type),
            Side::Server => {
                (Side::Client, &mut summary.client_signature, &mut summary.client_certificate_type)
            }
        };
        let content = verifier.keys().build_signed_content(signer);
        let CertificatePolicy { certificate_verifier, purpose, now, kernels, .. } =
            verifier.policy();
        let presentation = Presentation {
            chain: &chain,
            ocsp_response: ocsp_response.as_deref(),
            purpose,
            now,
            proof: PossessionProof { scheme, message: &content, signature },
        };
        let (algorithm, certificate_type) =
            certificate_verifier.verify(kernels, &presentation).map_err(to_tls_error)?;
        (*negotiated_algorithm, *negotiated_type) = (Some(algorithm), Some(certificate_type));
        verifier.keys().add_to_transcript(message.bytes);
        Ok(Box::new(ExpectFinished(verifier)))
    }
}

/// Sections 4.4.2.4, 4.4.3 and 6.2.
fn to_tls_error(error: VerifyError) -> Error {
    use VerifyError::*;
    let alert = match error {
        NoCertificate => Alert::DECODE_ERROR,
        UnknownIssuer => Alert::UNKNOWN_CA,
        Mtc(MtcError::RevokedSerial(_)) => Alert::CERTIFICATE_REVOKED,
        UnknownKey | Mtc(_) => Alert::BAD_CERTIFICATE,
        Expired(_) | NotYetValid(_) => Alert::CERTIFICATE_EXPIRED,
        WrongName(_) | BadCertificateSignature | BadCertificate(_) | Sct(_) => {
            Alert::BAD_CERTIFICATE
        }
        WrongPurpose | MissingDigitalSignature | MissingKeyCertSign | UnsupportedAlgorithm => {
            Alert::UNSUPPORTED_CERTIFICATE
        }
        Ocsp(OcspError::Revoked) => Alert::CERTIFICATE_REVOKED,
        Ocsp(_) => Alert::BAD_CERTIFICATE_STATUS_RESPONSE,
        WrongScheme(_) => Alert::ILLEGAL_PARAMETER,
        BadSignature => Alert::DECRYPT_ERROR,
    };
    Error::Untrusted(alert, error.to_string())
}

pub(super) struct ExpectFinished<V>(Box<V>);

impl<V> ExpectFinished<V> {
    /// For a resumed handshake, or a server that requested no client certificate.
    pub fn without_certificate(verifier: Box<V>) -> Self {
        Self(verifier)
    }
}

impl<V: PeerVerifier> State for ExpectFinished<V> {
    fn expected_types(&self) -> &'static [HandshakeType] {
        &[HandshakeType::Finished]
    }

    fn handle_message(
        self: Box<Self>,
        message: Message,
        record_layer: &mut RecordLayer,
    ) -> StateResult {
        let mut verifier = self.0;
        verifier.keys().verify_finished(message, record_layer)?;
        verifier.complete_handshake(PeerVerified(()), record_layer)
    }
}
