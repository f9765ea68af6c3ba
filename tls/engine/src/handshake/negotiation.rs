//! The server's selection of parameters from a ClientHello (RFC 8446, section 4.1.1).

use std::time::SystemTime;

use pqlab_crypto::{CipherSuite, Group, HashContext, constant_time_eq};

use super::credential_selection::{CredentialRequest, SelectedCredential};
use crate::codec::Codes;
use crate::error::{Error, Result};
use crate::key_schedule::EarlySecret;
use crate::messages::TLS13;
use crate::messages::client_hello::ClientHello;
use crate::messages::extension::{X509, get_type_code};
use crate::ticket::Session;
use crate::{Alert, CertificateVerifier, Credential, ServerConfig};

const SSL3: u16 = 0x0300;

fn create_handshake_failure(reason: &'static str) -> Error {
    Error::Incompatible(Alert::HANDSHAKE_FAILURE, reason)
}

/// Checks the version, and the extensions that require each other (sections 4.2.9 and 9.2).
pub(super) fn validate_client_hello(hello: &ClientHello) -> Result<()> {
    if hello.legacy_version <= SSL3 || !hello.versions.contains(TLS13) {
        let reason = "the client offers only TLS 1.2 or older, and only TLS 1.3 is supported";
        return Err(Error::Incompatible(Alert::PROTOCOL_VERSION, reason));
    }
    if hello.compression_methods != [0] {
        return Err(Error::illegal_parameter(
            "legacy_compression_methods is invalid; expected only null",
        ));
    }
    validate_compression_algorithms(hello.certificate_compression)?;
    if hello.groups.is_some() != hello.key_shares.is_some() {
        return Err(Error::missing_extension("supported_groups and key_share require each other"));
    }
    match hello.psks {
        Some(_) if hello.psk_modes.is_none() => {
            Err(Error::missing_extension("pre_shared_key requires psk_key_exchange_modes"))
        }
        None if hello.groups.is_none() => {
            Err(Error::missing_extension("ClientHello has no supported_groups"))
        }
        _ => Ok(()),
    }
}

/// The compress_certificate extension of a ClientHello or a CertificateRequest.
pub(super) fn validate_compression_algorithms(algorithms: Codes) -> Result<()> {
    if algorithms.has_duplicates() {
        return Err(Error::illegal_parameter("compress_certificate lists an algorithm twice"));
    }
    Ok(())
}

pub(super) fn select_cipher(
    config: &ServerConfig,
    hello: &ClientHello,
) -> Result<&'static CipherSuite> {
    let mut ciphers = config.ciphers.iter().copied();
    ciphers
        .find(|suite| hello.ciphers.contains(suite.code))
        .ok_or(create_handshake_failure("no cipher in common"))
}

/// Returns the group and the client's share, which is `None` if a HelloRetryRequest is needed.
pub(super) fn select_group<'a>(
    config: &ServerConfig,
    hello: &ClientHello<'a>,
) -> Result<(&'static Group, Option<&'a [u8]>)> {
    let supported_groups = hello.groups.unwrap_or_default();
    for &group in &config.groups {
        let entries = hello.key_shares.iter().flat_map(|entries| entries.iter());
        let mut shares = entries.filter(|entry| entry.group == group.code);
        let Some(share) = shares.next() else { continue };
        if shares.next().is_some() || !supported_groups.contains(group.code) {
            return Err(Error::illegal_parameter(
                "a key share is duplicated, or its group is not in supported_groups",
            ));
        }
        return Ok((group, Some(share.key_exchange)));
    }
    match config.groups.iter().find(|group| supported_groups.contains(group.code)) {
        Some(group) => Ok((group, None)),
        None => Err(create_handshake_failure("no key exchange group in common")),
    }
}

/// What the client requires of the server's credential. Its type is the first of the client's that
/// a credential has (RFC 7250, section 4.2).
pub(super) fn build_credential_request<'a>(
    config: &ServerConfig,
    hello: &'a ClientHello,
) -> Result<CredentialRequest<'a>> {
    let mut offered_types = hello.server_certificate_types.unwrap_or(&[X509]).iter().copied();
    let type_code = offered_types
        .find(|code| config.credentials.iter().any(|credential| credential.type_code() == *code))
        .ok_or(Error::Incompatible(
            Alert::UNSUPPORTED_CERTIFICATE,
            "the client does not accept the type of the server's certificate",
        ))?;
    let (schemes, trust_anchors) =
        (hello.schemes.unwrap_or_default(), hello.trust_anchors.as_deref());
    Ok(CredentialRequest { type_code, schemes, trust_anchors })
}

pub(super) fn select_credential(
    config: &ServerConfig,
    hello: &ClientHello,
    request: &CredentialRequest,
) -> Result<SelectedCredential> {
    hello.schemes.ok_or(Error::missing_extension("ClientHello has no signature_algorithms"))?;
    request.select_credential(&config.credentials).ok_or_else(|| {
        create_handshake_failure(match config.credentials.iter().all(Credential::requires_match) {
            true => "the client lacks the landmark, and there is no standalone certificate",
            false => "the client does not accept the server certificate's signature algorithm",
        })
    })
}

/// The response to client_certificate_type, if the client sent it (RFC 7250, section 4.2).
pub(super) fn select_client_certificate_type(
    verifier: &dyn CertificateVerifier,
    hello: &ClientHello,
) -> Result<Option<u8>> {
    let type_code = get_type_code(verifier.requires_raw_key());
    if !hello.client_certificate_types.unwrap_or(&[X509]).contains(&type_code) {
        let reason = "the client does not offer the type of certificate that the server requires";
        return Err(Error::Incompatible(Alert::UNSUPPORTED_CERTIFICATE, reason));
    }
    Ok(hello.client_certificate_types.map(|_| type_code))
}

/// RFC 7301, section 3.2.
pub(super) fn select_alpn_protocol<'a>(
    config: &ServerConfig,
    hello: &ClientHello<'a>,
) -> Result<Option<&'a [u8]>> {
    let Some(offered_protocols) = hello.alpn.filter(|_| !config.alpn.is_empty()) else {
        return Ok(None);
    };
    let selected_protocol = config
        .alpn
        .iter()
        .find_map(|protocol| offered_protocols.iter().find(|name| name == protocol));
    let error =
        Error::Incompatible(Alert::NO_APPLICATION_PROTOCOL, "no application protocol in common");
    selected_protocol.map(Some).ok_or(error)
}

pub(super) fn parse_server_name(hello: &ClientHello) -> Result<Option<String>> {
    match hello.server_name {
        Some(name) if name.len() > 255 || !name.iter().all(u8::is_ascii_graphic) => {
            Err(Error::illegal_parameter("server_name is not a host name"))
        }
        name => Ok(name.map(|name| String::from_utf8_lossy(name).into_owned())),
    }
}

pub(super) struct SelectedPsk {
    pub index: u16,
    pub session: Session,
    pub early_secret: EarlySecret,
}

/// Selects the first ticket that decrypts and is still valid. `transcript` ends before the binders.
pub(super) fn select_psk(
    config: &ServerConfig,
    hello: &ClientHello,
    transcript: &HashContext,
    now: SystemTime,
) -> Result<Option<SelectedPsk>> {
    let (Some(key), Some(psks), true) = (&config.ticket_key, &hello.psks, hello.can_resume())
    else {
        return Ok(None);
    };
    let hash = transcript.hash();
    for (index, (ticket, binder)) in (0..).zip(psks.identities.iter().zip(psks.binders.iter())) {
        if let Some((session, psk)) = key.open(ticket)
            && psk.len() == hash.output_len()
            && session.remaining_lifetime_s(now) > 0
            && (session.is_client_authenticated || config.client_verifier.is_none())
        {
            let early_secret = EarlySecret::new(hash, Some(&psk));
            if !constant_time_eq(binder, &early_secret.compute_binder(&transcript.compute_digest()))
            {
                return Err(Error::Misbehaved(
                    Alert::DECRYPT_ERROR,
                    "the PSK binder does not match the transcript",
                ));
            }
            return Ok(Some(SelectedPsk { index, session, early_secret }));
        }
    }
    Ok(None)
}
