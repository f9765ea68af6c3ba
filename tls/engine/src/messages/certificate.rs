//! The authentication messages (RFC 8446, 4.3.2 and 4.4; RFC 8879, section 4).
//!
//! Their request context is always empty, since there is no post-handshake authentication.

use super::{HandshakeType, extension};
use crate::Alert;
use crate::codec::{Codes, Reader, Writer};
use crate::error::{Error, Result};

/// The most certificates in a received chain: a path of seven, and some that are not on the path.
const MAX_CERTIFICATE_COUNT: usize = 16;

fn require_empty_context(reader: &mut Reader) -> Result<()> {
    match reader.read_vector::<1>()? {
        [] => Ok(()),
        _ => Err(Error::illegal_parameter("a certificate request context is not empty")),
    }
}

pub(crate) struct CertificateRequest<'a> {
    pub schemes: Codes<'a>,
    pub certificate_compression: Codes<'a>,
    pub trust_anchors: Option<Vec<&'a [u8]>>,
}

impl<'a> CertificateRequest<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self> {
        let extension_block = Reader::parse_exact(body, |reader| {
            require_empty_context(reader)?;
            reader.read_non_empty::<2>()
        })?;
        let (mut schemes, mut certificate_compression) = (None, Codes::default());
        let mut trust_anchors = None;
        extension::for_each(extension_block, |kind, body| {
            match kind {
                extension::SIGNATURE_ALGORITHMS => schemes = Some(body.read_codes::<2>()?),
                extension::COMPRESS_CERTIFICATE => {
                    certificate_compression = body.read_codes::<1>()?
                }
                extension::TRUST_ANCHORS => {
                    trust_anchors = Some(extension::read_trust_anchors(body)?)
                }
                extension::STATUS_REQUEST => _ = body.read_remaining(),
                _ => extension::skip_request_extension(kind, body)?,
            }
            Ok(())
        })?;
        Ok(Self {
            schemes: schemes
                .ok_or(Error::missing_extension("CertificateRequest lacks signature_algorithms"))?,
            certificate_compression,
            trust_anchors,
        })
    }

    pub fn encode(
        out: &mut Vec<u8>,
        schemes: &[u16],
        certificate_compression: &[u16],
        trust_anchors: &[&[u8]],
    ) {
        HandshakeType::CertificateRequest.encode(out, |out| {
            out.write_vector::<1>(&[]);
            out.write_nested::<2>(|out| {
                extension::encode(out, extension::SIGNATURE_ALGORITHMS, |out| {
                    out.write_codes::<2>(schemes.iter().copied());
                });
                if !certificate_compression.is_empty() {
                    extension::encode(out, extension::COMPRESS_CERTIFICATE, |out| {
                        out.write_codes::<1>(certificate_compression.iter().copied());
                    });
                }
                extension::encode_trust_anchors(out, trust_anchors);
            });
        });
    }
}

#[derive(Default)]
pub(crate) struct Certificate<'a> {
    /// Leaf first.
    pub chain: Vec<&'a [u8]>,
    /// The first stapled response.
    pub ocsp: Option<&'a [u8]>,
    /// Whether the first entry has an empty `trust_anchors`.
    pub is_trust_anchor_matched: bool,
}

impl<'a> Certificate<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self> {
        let mut entries = Reader::new(Reader::parse_exact(body, |reader| {
            require_empty_context(reader)?;
            reader.read_vector::<3>()
        })?);
        let mut message = Self::default();
        while !entries.is_empty() {
            if message.chain.len() == MAX_CERTIFICATE_COUNT {
                let reason = "the chain has more than 16 certificates";
                return Err(Error::Misbehaved(Alert::BAD_CERTIFICATE, reason));
            }
            message.chain.push(entries.read_non_empty::<3>()?);
            extension::for_each(entries.read_vector::<2>()?, |kind, body| {
                if kind == extension::TRUST_ANCHORS && message.chain.len() == 1 {
                    message.is_trust_anchor_matched = true;
                    return Ok(());
                }
                if kind != extension::STATUS_REQUEST {
                    return extension::reject_response_extension(kind);
                }
                if body.read_u8()? != extension::OCSP {
                    return Err(Error::Malformed("a certificate status is not OCSP"));
                }
                message.ocsp.get_or_insert(body.read_non_empty::<3>()?);
                Ok(())
            })?;
        }
        Ok(message)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let (mut ocsp, mut is_matched) = (self.ocsp, self.is_trust_anchor_matched);
        HandshakeType::Certificate.encode(out, |out| {
            out.write_vector::<1>(&[]);
            out.write_nested::<3>(|out| {
                for certificate in &self.chain {
                    out.write_vector::<3>(certificate);
                    out.write_nested::<2>(|out| {
                        if let Some(response) = ocsp.take() {
                            extension::encode(out, extension::STATUS_REQUEST, |out| {
                                out.push(extension::OCSP);
                                out.write_vector::<3>(response);
                            });
                        }
                        if std::mem::take(&mut is_matched) {
                            extension::encode(out, extension::TRUST_ANCHORS, |_| ());
                        }
                    });
                }
            });
        });
    }
}

pub(crate) struct CompressedCertificate<'a> {
    pub algorithm: u16,
    pub uncompressed_len: usize,
    pub compressed: &'a [u8],
}

impl<'a> CompressedCertificate<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self> {
        Reader::parse_exact(body, |reader| {
            Ok(Self {
                algorithm: reader.read_u16()?,
                uncompressed_len: reader.read_uint::<3>()?,
                compressed: reader.read_non_empty::<3>()?,
            })
        })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        HandshakeType::CompressedCertificate.encode(out, |out| {
            out.write_u16(self.algorithm);
            out.extend_from_slice(&(self.uncompressed_len as u32).to_be_bytes()[1..]);
            out.write_vector::<3>(self.compressed);
        });
    }
}

pub(crate) struct CertificateVerify<'a> {
    pub scheme: u16,
    pub signature: &'a [u8],
}

impl<'a> CertificateVerify<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self> {
        Reader::parse_exact(body, |reader| {
            Ok(Self { scheme: reader.read_u16()?, signature: reader.read_vector::<2>()? })
        })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        HandshakeType::CertificateVerify.encode(out, |out| {
            out.write_u16(self.scheme);
            out.write_vector::<2>(self.signature);
        });
    }
}
