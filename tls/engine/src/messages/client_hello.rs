//! ClientHello (RFC 8446, section 4.1.2).

use super::extension::{self, GREASE, KeyShareEntry};
use super::{HandshakeType, TLS12, TLS13};
use crate::codec::{Codes, List, Reader, Writer};
use crate::error::{Error, Result};

/// Resumption with a fresh key exchange, the only supported mode.
const PSK_DHE_KE: u8 = 1;
const HOST_NAME: u8 = 0;

/// A ClientHello as the server reads it.
#[derive(Default)]
pub(crate) struct ClientHello<'a> {
    pub legacy_version: u16,
    pub random: [u8; 32],
    pub session_id: &'a [u8],
    pub ciphers: Codes<'a>,
    pub compression_methods: &'a [u8],
    pub versions: Codes<'a>,
    pub server_name: Option<&'a [u8]>,
    pub groups: Option<Codes<'a>>,
    pub key_shares: Option<List<'a, KeyShareEntry<'a>>>,
    pub schemes: Option<Codes<'a>>,
    pub alpn: Option<List<'a, &'a [u8]>>,
    pub certificate_compression: Codes<'a>,
    pub client_certificate_types: Option<&'a [u8]>,
    pub server_certificate_types: Option<&'a [u8]>,
    pub trust_anchors: Option<Vec<&'a [u8]>>,
    pub requests_ocsp: bool,
    pub has_early_data: bool,
    pub psk_modes: Option<&'a [u8]>,
    pub psks: Option<OfferedPsks<'a>>,
}

pub(crate) struct OfferedPsks<'a> {
    pub identities: List<'a, &'a [u8]>,
    pub binders: List<'a, &'a [u8]>,
}

impl<'a> ClientHello<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self> {
        Reader::parse_exact(body, |reader| {
            let mut hello = Self {
                legacy_version: reader.read_u16()?,
                random: *reader.read_array()?,
                session_id: parse_session_id(reader)?,
                ciphers: reader.read_codes::<2>()?,
                compression_methods: reader.read_non_empty::<1>()?,
                ..Self::default()
            };
            // An older client may send no extensions, and must get protocol_version for that.
            if !reader.is_empty() {
                let extension_block = reader.read_vector::<2>()?;
                extension::for_each(extension_block, |kind, body| {
                    hello.read_extension(kind, body)
                })?;
            }
            Ok(hello)
        })
    }

    fn read_extension(&mut self, kind: u16, body: &mut Reader<'a>) -> Result<()> {
        if self.psks.is_some() {
            return Err(Error::illegal_parameter("pre_shared_key is not the last extension"));
        }
        match kind {
            extension::SERVER_NAME => {
                let names = body
                    .read_list::<2, _>(|name| Ok((name.read_u8()?, name.read_non_empty::<2>()?)))?;
                let host = names.iter().find(|(kind, _)| *kind == HOST_NAME);
                self.server_name = host.map(|(_, name)| name);
            }
            extension::STATUS_REQUEST => {
                self.requests_ocsp = body.read_u8()? == extension::OCSP;
                body.read_remaining();
            }
            extension::SUPPORTED_GROUPS => self.groups = Some(body.read_codes::<2>()?),
            extension::SIGNATURE_ALGORITHMS => self.schemes = Some(body.read_codes::<2>()?),
            extension::ALPN => {
                self.alpn = Some(body.read_list::<2, _>(Reader::read_non_empty::<1>)?)
            }
            extension::COMPRESS_CERTIFICATE => {
                self.certificate_compression = body.read_codes::<1>()?
            }
            extension::CLIENT_CERTIFICATE_TYPE => {
                self.client_certificate_types = Some(body.read_non_empty::<1>()?)
            }
            extension::SERVER_CERTIFICATE_TYPE => {
                self.server_certificate_types = Some(body.read_non_empty::<1>()?)
            }
            extension::TRUST_ANCHORS => {
                self.trust_anchors = Some(extension::read_trust_anchors(body)?)
            }
            extension::PRE_SHARED_KEY => self.psks = Some(OfferedPsks::parse(body)?),
            extension::EARLY_DATA => self.has_early_data = true,
            extension::SUPPORTED_VERSIONS => self.versions = body.read_codes::<1>()?,
            extension::PSK_KEY_EXCHANGE_MODES => self.psk_modes = Some(body.read_non_empty::<1>()?),
            extension::KEY_SHARE => {
                self.key_shares = Some(List::new(body.read_vector::<2>()?, KeyShareEntry::parse)?);
            }
            _ => _ = body.read_remaining(),
        }
        Ok(())
    }

    pub fn can_resume(&self) -> bool {
        self.psk_modes.is_some_and(|modes| modes.contains(&PSK_DHE_KE))
    }
}

impl<'a> OfferedPsks<'a> {
    fn parse(body: &mut Reader<'a>) -> Result<Self> {
        let identities = body.read_list::<2, _>(|entry| {
            let identity = entry.read_non_empty::<2>()?;
            // The ticket's age is only relevant to early data, which is never accepted.
            entry.read_u32()?;
            Ok(identity)
        })?;
        let binders = body.read_list::<2, _>(|entry| match entry.read_vector::<1>()? {
            binder if binder.len() < 32 => {
                Err(Error::Malformed("a PSK binder is too short; expected at least 32 bytes"))
            }
            binder => Ok(binder),
        })?;
        if identities.iter().count() != binders.iter().count() {
            return Err(Error::illegal_parameter(
                "the counts of PSK identities and binders differ",
            ));
        }
        Ok(Self { identities, binders })
    }

    /// The length of the binder list, which ends the ClientHello and is excluded from the binders'
    /// hash.
    pub fn binders_len(&self) -> usize {
        2 + self.binders.wire_len()
    }
}

pub(super) fn parse_session_id<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8]> {
    match reader.read_vector::<1>()? {
        id if id.len() > 32 => Err(Error::Malformed("legacy_session_id exceeds 32 bytes")),
        id => Ok(id),
    }
}

/// A ClientHello as the client writes it.
pub(crate) struct Offer<'a> {
    pub random: &'a [u8],
    pub session_id: &'a [u8],
    pub ciphers: &'a [u16],
    pub server_name: Option<&'a str>,
    pub groups: &'a [u16],
    pub key_shares: &'a [KeyShareEntry<'a>],
    pub schemes: &'a [u16],
    pub alpn: &'a [Vec<u8>],
    pub certificate_compression: &'a [u16],
    /// The extension of each of these three is omitted if it is empty.
    pub client_certificate_types: &'a [u8],
    pub server_certificate_types: &'a [u8],
    pub trust_anchors: &'a [&'a [u8]],
    pub requests_ocsp: bool,
    pub requests_tickets: bool,
    pub cookie: Option<&'a [u8]>,
    pub psk: Option<PskOffer<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct PskOffer<'a> {
    pub identity: &'a [u8],
    pub obfuscated_age_ms: u32,
    pub binder_len: usize,
}

impl PskOffer<'_> {
    /// The length of the pre_shared_key extension, with its header.
    pub fn wire_len(&self) -> usize {
        4 + 2 + 2 + self.identity.len() + 4 + self.binders_len()
    }

    /// The length of the binder list, which ends the ClientHello and is excluded from the binder's
    /// hash.
    pub fn binders_len(&self) -> usize {
        2 + 1 + self.binder_len
    }
}

impl Offer<'_> {
    /// The size of the key share entries.
    pub fn shares_len(&self) -> usize {
        self.key_shares.iter().map(|share| 4 + share.key_exchange.len()).sum()
    }

    /// Appends the extensions that negotiate a certificate other than an X.509 chain.
    pub fn encode_certificate_extensions(&self, out: &mut Vec<u8>) {
        for (kind, types) in [
            (extension::CLIENT_CERTIFICATE_TYPE, self.client_certificate_types),
            (extension::SERVER_CERTIFICATE_TYPE, self.server_certificate_types),
        ] {
            if !types.is_empty() {
                extension::encode(out, kind, |out| out.write_vector::<1>(types));
            }
        }
        extension::encode_trust_anchors(out, self.trust_anchors);
    }

    /// `compute_padding_len` receives the message's length with an empty padding extension, and
    /// returns the length of the padding. The binder is left as zeros.
    pub fn encode(
        &self,
        compute_padding_len: impl FnOnce(usize) -> Result<usize>,
    ) -> Result<Vec<u8>> {
        let create_length_error =
            || Error::local("the ClientHello's extensions exceed 65,535 bytes");
        let alpn_len: usize = self.alpn.iter().map(|name| 1 + name.len()).sum();
        let psk_len = self.psk.map_or(0, |psk| psk.wire_len());
        let variable_len =
            self.shares_len() + alpn_len + psk_len + self.cookie.map_or(0, <[u8]>::len);
        if variable_len > usize::from(u16::MAX) - 2 {
            return Err(create_length_error());
        }

        let mut out = Vec::with_capacity(384 + variable_len);
        out.extend_from_slice(&[HandshakeType::ClientHello as u8, 0, 0, 0]);
        out.write_u16(TLS12);
        out.extend_from_slice(self.random);
        out.write_vector::<1>(self.session_id);
        out.write_codes::<2>(prepend_grease(self.ciphers));
        out.write_vector::<1>(&[0]);
        out.write_u16(0);
        let extensions_start = out.len();
        self.encode_extensions(&mut out);

        let unpadded_len = out.len() + 4 + psk_len;
        let padding_len = compute_padding_len(unpadded_len)?;
        let len = unpadded_len.saturating_add(padding_len);
        let extensions_len =
            u16::try_from(len - extensions_start).map_err(|_| create_length_error())?;
        extension::encode(&mut out, extension::PADDING, |out| {
            out.resize(out.len() + padding_len, 0);
        });
        if let Some(psk) = self.psk {
            extension::encode(&mut out, extension::PRE_SHARED_KEY, |out| {
                out.write_nested::<2>(|out| {
                    out.write_vector::<2>(psk.identity);
                    out.write_u32(psk.obfuscated_age_ms);
                });
                out.write_nested::<2>(|out| out.write_vector::<1>(&[0; 48][..psk.binder_len]));
            });
        }
        out[1..4].copy_from_slice(&(len as u32 - 4).to_be_bytes()[1..]);
        out[extensions_start - 2..extensions_start].copy_from_slice(&extensions_len.to_be_bytes());
        Ok(out)
    }

    fn encode_extensions(&self, out: &mut Vec<u8>) {
        use extension::encode;
        encode(out, GREASE, |_| ());
        if let Some(name) = self.server_name {
            encode(out, extension::SERVER_NAME, |out| {
                out.write_nested::<2>(|out| {
                    out.push(HOST_NAME);
                    out.write_vector::<2>(name.as_bytes());
                });
            });
        }
        encode(out, extension::SUPPORTED_VERSIONS, |out| {
            out.write_codes::<1>(prepend_grease(&[TLS13]));
        });
        encode(out, extension::SUPPORTED_GROUPS, |out| {
            out.write_codes::<2>(prepend_grease(self.groups));
        });
        encode(out, extension::SIGNATURE_ALGORITHMS, |out| {
            out.write_codes::<2>(self.schemes.iter().copied());
        });
        if !self.alpn.is_empty() {
            encode(out, extension::ALPN, |out| {
                out.write_nested::<2>(|out| {
                    self.alpn.iter().for_each(|name| out.write_vector::<1>(name))
                });
            });
        }
        if self.requests_ocsp {
            // No responder ids and no request extensions.
            encode(out, extension::STATUS_REQUEST, |out| {
                out.extend_from_slice(&[extension::OCSP, 0, 0, 0, 0]);
            });
        }
        if !self.certificate_compression.is_empty() {
            encode(out, extension::COMPRESS_CERTIFICATE, |out| {
                out.write_codes::<1>(self.certificate_compression.iter().copied());
            });
        }
        self.encode_certificate_extensions(out);
        if self.requests_tickets {
            encode(out, extension::PSK_KEY_EXCHANGE_MODES, |out| {
                out.write_vector::<1>(&[PSK_DHE_KE]);
            });
        }
        if let Some(cookie) = self.cookie {
            encode(out, extension::COOKIE, |out| out.write_vector::<2>(cookie));
        }
        encode(out, extension::KEY_SHARE, |out| {
            out.write_nested::<2>(|out| self.key_shares.iter().for_each(|share| share.encode(out)));
        });
    }
}

fn prepend_grease(codes: &[u16]) -> impl Iterator<Item = u16> {
    [GREASE].into_iter().chain(codes.iter().copied())
}
