//! ServerHello, HelloRetryRequest and EncryptedExtensions (RFC 8446, 4.1.3, 4.1.4 and 4.3.1).

use super::client_hello::parse_session_id;
use super::extension::{self, KeyShareEntry};
use super::{HandshakeType, TLS12, TLS13};
use crate::Alert;
use crate::codec::{Reader, Writer};
use crate::error::{Error, Result};

/// SHA-256 of "HelloRetryRequest": the random that turns a ServerHello into one.
const RETRY_RANDOM: [u8; 32] = [
    0xcf, 0x21, 0xad, 0x74, 0xe5, 0x9a, 0x61, 0x11, 0xbe, 0x1d, 0x8c, 0x02, 0x1e, 0x65, 0xb8, 0x91,
    0xc2, 0xa2, 0x11, 0x16, 0x7a, 0xbb, 0x8c, 0x5e, 0x07, 0x9e, 0x09, 0xe2, 0xc8, 0xa8, 0x33, 0x9c,
];

pub(crate) struct ServerHello<'a> {
    pub session_id: &'a [u8],
    pub cipher: u16,
    pub content: ServerHelloContent<'a>,
}

pub(crate) enum ServerHelloContent<'a> {
    Accept { random: &'a [u8; 32], key_share: KeyShareEntry<'a>, selected_psk: Option<u16> },
    Retry { group: Option<u16>, cookie: Option<&'a [u8]> },
}

/// Identifies a HelloRetryRequest without parsing. `message` includes its header.
pub(super) fn is_retry(message: &[u8]) -> bool {
    message.get(6..38) == Some(&RETRY_RANDOM)
}

impl<'a> ServerHello<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self> {
        Reader::parse_exact(body, |reader| {
            let legacy_version = reader.read_u16()?;
            let random = reader.read_array()?;
            let session_id = parse_session_id(reader)?;
            let cipher = reader.read_u16()?;
            let compression_method = reader.read_u8()?;
            let extension_block = match reader.is_empty() {
                true => &[],
                false => reader.read_vector::<2>()?,
            };
            require_tls13(extension_block, random)?;
            if legacy_version != TLS12 || compression_method != 0 {
                return Err(Error::illegal_parameter(
                    "ServerHello has invalid legacy fields; expected version 0x0303 and no compression",
                ));
            }
            let content = match *random {
                RETRY_RANDOM => parse_retry_content(extension_block)?,
                _ => parse_accept_content(random, extension_block)?,
            };
            Ok(Self { session_id, cipher, content })
        })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        HandshakeType::ServerHello.encode(out, |out| {
            out.write_u16(TLS12);
            out.extend_from_slice(match self.content {
                ServerHelloContent::Accept { random, .. } => random,
                ServerHelloContent::Retry { .. } => &RETRY_RANDOM,
            });
            out.write_vector::<1>(self.session_id);
            out.write_u16(self.cipher);
            out.push(0);
            out.write_nested::<2>(|out| self.encode_extensions(out));
        });
    }

    fn encode_extensions(&self, out: &mut Vec<u8>) {
        use extension::encode;
        encode(out, extension::SUPPORTED_VERSIONS, |out| out.write_u16(TLS13));
        match self.content {
            ServerHelloContent::Accept { key_share, selected_psk, .. } => {
                encode(out, extension::KEY_SHARE, |out| key_share.encode(out));
                if let Some(index) = selected_psk {
                    encode(out, extension::PRE_SHARED_KEY, |out| out.write_u16(index));
                }
            }
            ServerHelloContent::Retry { group, cookie } => {
                if let Some(group) = group {
                    encode(out, extension::KEY_SHARE, |out| out.write_u16(group));
                }
                if let Some(cookie) = cookie {
                    encode(out, extension::COOKIE, |out| out.write_vector::<2>(cookie));
                }
            }
        }
    }
}

/// Section 4.2.1: the version is checked first, since it defines the other extensions.
fn require_tls13(extension_block: &[u8], random: &[u8; 32]) -> Result<()> {
    let mut version = None;
    extension::for_each(extension_block, |kind, body| {
        match kind {
            extension::SUPPORTED_VERSIONS => version = Some(body.read_u16()?),
            _ => _ = body.read_remaining(),
        }
        Ok(())
    })?;
    match version {
        Some(TLS13) => Ok(()),
        Some(_) => {
            Err(Error::illegal_parameter("selected_version was not offered; expected 0x0304"))
        }
        // Section 4.1.3: the server supports TLS 1.3, so the ClientHello was modified in transit.
        None if matches!(random[24..].strip_prefix(b"DOWNGRD"), Some([0 | 1])) => {
            Err(Error::illegal_parameter("the server's random contains the downgrade sentinel"))
        }
        None => Err(Error::Incompatible(
            Alert::PROTOCOL_VERSION,
            "the server chose TLS 1.2 or older, and only TLS 1.3 is supported",
        )),
    }
}

fn parse_accept_content<'a>(
    random: &'a [u8; 32],
    extension_block: &'a [u8],
) -> Result<ServerHelloContent<'a>> {
    let (mut key_share, mut selected_psk) = (None, None);
    extension::for_each(extension_block, |kind, body| {
        match kind {
            extension::SUPPORTED_VERSIONS => _ = body.read_remaining(),
            extension::KEY_SHARE => key_share = Some(KeyShareEntry::parse(body)?),
            extension::PRE_SHARED_KEY => selected_psk = Some(body.read_u16()?),
            _ => extension::reject_response_extension(kind)?,
        }
        Ok(())
    })?;
    match (key_share, selected_psk) {
        (Some(key_share), _) => Ok(ServerHelloContent::Accept { random, key_share, selected_psk }),
        // Section 4.2.11 names this alert for a resumption in a mode that was not offered.
        (None, Some(_)) => {
            Err(Error::illegal_parameter("ServerHello has pre_shared_key without key_share"))
        }
        (None, None) => Err(Error::missing_extension("ServerHello has no key_share")),
    }
}

fn parse_retry_content(extension_block: &[u8]) -> Result<ServerHelloContent<'_>> {
    let (mut group, mut cookie) = (None, None);
    extension::for_each(extension_block, |kind, body| {
        match kind {
            extension::SUPPORTED_VERSIONS => _ = body.read_remaining(),
            extension::KEY_SHARE => group = Some(body.read_u16()?),
            extension::COOKIE => cookie = Some(body.read_non_empty::<2>()?),
            _ => extension::reject_response_extension(kind)?,
        }
        Ok(())
    })?;
    if group.is_none() && cookie.is_none() {
        return Err(Error::illegal_parameter("HelloRetryRequest has neither key_share nor cookie"));
    }
    Ok(ServerHelloContent::Retry { group, cookie })
}

#[derive(Default)]
pub(crate) struct EncryptedExtensions<'a> {
    pub acknowledges_server_name: bool,
    pub alpn: Option<&'a [u8]>,
    pub client_certificate_type: Option<u8>,
    pub server_certificate_type: Option<u8>,
    /// Empty if the extension is absent.
    pub trust_anchors: Vec<&'a [u8]>,
}

impl<'a> EncryptedExtensions<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self> {
        let mut extensions = Self::default();
        let extension_block = Reader::parse_exact(body, Reader::read_vector::<2>)?;
        extension::for_each(extension_block, |kind, body| {
            match kind {
                extension::SERVER_NAME => extensions.acknowledges_server_name = true,
                extension::SUPPORTED_GROUPS => _ = body.read_codes::<2>()?,
                extension::ALPN => {
                    extensions.alpn = Some(Reader::parse_exact(
                        body.read_vector::<2>()?,
                        Reader::read_non_empty::<1>,
                    )?);
                }
                extension::CLIENT_CERTIFICATE_TYPE => {
                    extensions.client_certificate_type = Some(body.read_u8()?)
                }
                extension::SERVER_CERTIFICATE_TYPE => {
                    extensions.server_certificate_type = Some(body.read_u8()?)
                }
                extension::TRUST_ANCHORS => {
                    extensions.trust_anchors = extension::read_trust_anchors(body)?;
                    if extensions.trust_anchors.is_empty() {
                        return Err(Error::Malformed(
                            "the list of available trust anchors is empty",
                        ));
                    }
                }
                extension::EARLY_DATA => {
                    return Err(Error::unsupported_extension("early_data was not offered"));
                }
                _ => extension::reject_response_extension(kind)?,
            }
            Ok(())
        })?;
        Ok(extensions)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        HandshakeType::EncryptedExtensions.encode(out, |out| {
            out.write_nested::<2>(|out| {
                if self.acknowledges_server_name {
                    extension::encode(out, extension::SERVER_NAME, |_| ());
                }
                if let Some(protocol) = self.alpn {
                    extension::encode(out, extension::ALPN, |out| {
                        out.write_nested::<2>(|out| out.write_vector::<1>(protocol));
                    });
                }
                for (kind, type_code) in [
                    (extension::CLIENT_CERTIFICATE_TYPE, self.client_certificate_type),
                    (extension::SERVER_CERTIFICATE_TYPE, self.server_certificate_type),
                ] {
                    if let Some(type_code) = type_code {
                        extension::encode(out, kind, |out| out.push(type_code));
                    }
                }
                extension::encode_trust_anchors(out, &self.trust_anchors);
            });
        });
    }
}
