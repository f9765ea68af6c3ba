//! The client's side of the handshake.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::SystemTime;

use pqlab_crypto::mtc::TrustAnchorId;
use pqlab_crypto::{CipherSuite, KeyShare, Purpose, fill_random, list_signature_schemes};

use super::authentication::{
    CertificatePolicy, ExpectCertificate, ExpectFinished, PeerVerified, PeerVerifier,
    append_authentication, select_compression,
};
use super::credential_selection::{CredentialRequest, SelectedCredential};
use super::established::{Established, Resumption};
use super::hello_size::compute_padding_len;
use super::keys::{HandshakeKeys, HelloParameters, build_message_hash};
use super::negotiation::validate_compression_algorithms;
use super::{Side, State, StateResult};
use crate::error::{Error, Result};
use crate::key_schedule::EarlySecret;
use crate::messages::certificate::{Certificate, CertificateRequest};
use crate::messages::client_hello::Offer;
use crate::messages::extension::{KeyShareEntry, RAW_PUBLIC_KEY, X509};
use crate::messages::server_hello::{EncryptedExtensions, ServerHello, ServerHelloContent};
use crate::messages::{HandshakeType, Message};
use crate::record_layer::RecordLayer;
use crate::verifier::list_requested_ids;
use crate::{Alert, ClientConfig, Compression, Ticket};

pub(crate) fn start(
    config: Arc<ClientConfig>,
    server_name: &str,
    now: SystemTime,
    ticket: Option<Ticket>,
    record_layer: &mut RecordLayer,
) -> StateResult {
    let server_name = server_name.strip_suffix('.').unwrap_or(server_name);
    if !(1..=253).contains(&server_name.len()) || !server_name.is_ascii() {
        return Err(Error::Local(format!(
            "server_name {server_name:?} is not a host name; expected 1 to 253 ASCII characters"
        )));
    }
    if let Some(len) = config.alpn.iter().map(Vec::len).find(|len| !(1..=255).contains(len)) {
        return Err(Error::Local(format!("alpn has a name of {len} bytes; expected 1 to 255")));
    }
    let (Some(first_group), Some(_)) = (config.groups.first(), config.ciphers.first()) else {
        return Err(Error::local("groups or ciphers is empty; expected at least one of each"));
    };
    // Section 4.2.8: shares come in the order of their groups.
    let share_groups = config.groups.iter().filter(|group| config.key_shares.contains(group));
    let mut shares: Vec<_> = share_groups.map(|group| group.start(config.kernels)).collect();
    if shares.is_empty() {
        shares.push(first_group.start(config.kernels));
    }
    let ticket = ticket.filter(|ticket| {
        ticket.is_valid_for(server_name, now)
            && config.ciphers.iter().any(|suite| suite.hash == ticket.hash())
    });
    let mut random_values = [[0; 32]; 2];
    fill_random(random_values.as_flattened_mut());
    let [random, session_id] = random_values;

    let mut state = Box::new(ExpectServerHello {
        requests_tickets: config.requests_tickets || ticket.is_some(),
        client: ClientContext {
            config,
            sends_server_name: server_name.parse::<IpAddr>().is_err(),
            server_name: server_name.to_owned(),
            now,
        },
        random,
        session_id,
        shares,
        ticket,
        transcript: Vec::new(),
        retry_cipher: None,
        padding_len: None,
    });
    state.send_hello(None, record_layer)?;
    if state.client.config.middlebox_compatibility {
        record_layer.schedule_change_cipher_spec();
    }
    Ok(state)
}

/// The values that are constant throughout the handshake.
struct ClientContext {
    config: Arc<ClientConfig>,
    server_name: String,
    /// RFC 6066 allows no IP address in server_name.
    sends_server_name: bool,
    now: SystemTime,
}

impl ClientContext {
    /// The offer in client_certificate_type. RFC 7250 omits it if it would be only X.509.
    fn list_client_certificate_types(&self) -> &'static [u8] {
        let has_type = |code| self.config.credentials.iter().any(|item| item.type_code() == code);
        match (has_type(RAW_PUBLIC_KEY), has_type(X509)) {
            (false, _) => &[],
            (true, false) => &[RAW_PUBLIC_KEY],
            (true, true) => &[RAW_PUBLIC_KEY, X509],
        }
    }

    /// The offer in server_certificate_type.
    fn list_server_certificate_types(&self) -> &'static [u8] {
        if self.config.verifier.requires_raw_key() { &[RAW_PUBLIC_KEY] } else { &[] }
    }

    /// Checks the server's response to the extensions that negotiate certificates.
    fn validate_certificate_extensions(
        &self,
        extensions: &EncryptedExtensions,
        is_resumed: bool,
    ) -> Result<()> {
        for (selected_type, offered_types) in [
            (extensions.client_certificate_type, self.list_client_certificate_types()),
            (extensions.server_certificate_type, self.list_server_certificate_types()),
        ] {
            match selected_type {
                Some(_) if offered_types.is_empty() => {
                    return Err(Error::unsupported_extension("no certificate type was offered"));
                }
                Some(code) if !offered_types.contains(&code) => {
                    return Err(Error::illegal_parameter(
                        "the selected certificate type was not offered",
                    ));
                }
                _ => {}
            }
        }
        let verifier = &self.config.verifier;
        if !extensions.trust_anchors.is_empty() && verifier.requested_trust_anchors().is_empty() {
            return Err(Error::unsupported_extension("trust_anchors was not sent"));
        }
        if verifier.requires_raw_key()
            && extensions.server_certificate_type.is_none()
            && !is_resumed
        {
            let reason = "the server does not support raw public keys";
            return Err(Error::Incompatible(Alert::UNSUPPORTED_CERTIFICATE, reason));
        }
        Ok(())
    }
}

struct ExpectServerHello {
    client: ClientContext,
    random: [u8; 32],
    session_id: [u8; 32],
    shares: Vec<KeyShare>,
    ticket: Option<Ticket>,
    /// A HelloRetryRequest may discard the ticket, but must not change this.
    requests_tickets: bool,
    /// Stored unhashed, since the server has yet to select the hash.
    transcript: Vec<u8>,
    retry_cipher: Option<&'static CipherSuite>,
    /// Computed for the first ClientHello. The second reuses it, since it represents real
    /// extensions.
    padding_len: Option<usize>,
}

impl ExpectServerHello {
    fn session_id(&self) -> &[u8] {
        match self.client.config.middlebox_compatibility {
            true => &self.session_id,
            false => &[],
        }
    }

    fn send_hello(&mut self, cookie: Option<&[u8]>, record_layer: &mut RecordLayer) -> Result<()> {
        let ClientContext { config, server_name, sends_server_name, now } = &self.client;
        let key_share_entries = self.shares.iter().map(|share| KeyShareEntry {
            group: share.group().code,
            key_exchange: share.public_key(),
        });
        let offer = Offer {
            random: &self.random,
            session_id: self.session_id(),
            ciphers: &config.ciphers.iter().map(|suite| suite.code).collect::<Vec<_>>(),
            server_name: sends_server_name.then_some(server_name),
            groups: &config.groups.iter().map(|group| group.code).collect::<Vec<_>>(),
            key_shares: &key_share_entries.collect::<Vec<_>>(),
            schemes: list_signature_schemes(),
            alpn: &config.alpn,
            certificate_compression: &Compression::codes(&config.compression),
            client_certificate_types: self.client.list_client_certificate_types(),
            server_certificate_types: self.client.list_server_certificate_types(),
            trust_anchors: &list_requested_ids(&*config.verifier),
            requests_ocsp: config.ocsp,
            requests_tickets: self.requests_tickets,
            cookie,
            psk: self.ticket.as_ref().map(|ticket| ticket.offer(*now)),
        };
        let mut padding_len = self.padding_len;
        let hello = offer.encode(|unpadded_len| match padding_len {
            Some(len) => Ok(len),
            None => Ok(*padding_len.insert(compute_padding_len(
                &offer,
                unpadded_len,
                config.hello_size,
            )?)),
        })?;
        let binders_len = offer.psk.map_or(0, |psk| psk.binders_len());
        self.padding_len = padding_len;

        let hello_offset = self.transcript.len();
        match hello_offset {
            0 => self.transcript = hello,
            _ => self.transcript.extend_from_slice(&hello),
        }
        // Section 4.2.11.2: the binder ends the hello, and covers the transcript before it.
        if let Some(ticket) = &self.ticket {
            let len = self.transcript.len();
            let truncated_hello_hash = ticket.hash().digest(&self.transcript[..len - binders_len]);
            let binder = EarlySecret::new(ticket.hash(), Some(ticket.psk()))
                .compute_binder(&truncated_hello_hash);
            self.transcript[len - binder.len()..].copy_from_slice(&binder);
        }
        record_layer.send_client_hello(&self.transcript[hello_offset..]);
        Ok(())
    }

    /// Section 4.1.4.
    fn handle_retry_request(
        &mut self,
        request: &[u8],
        suite: &'static CipherSuite,
        group: Option<u16>,
    ) -> Result<()> {
        let config = &self.client.config;
        if let Some(code) = group {
            let Some(group) = config.groups.iter().find(|group| group.code == code) else {
                return Err(Error::illegal_parameter(
                    "HelloRetryRequest selects a group that was not offered",
                ));
            };
            if self.shares.iter().any(|share| share.group().code == code) {
                return Err(Error::illegal_parameter(
                    "HelloRetryRequest selects a group whose share was sent",
                ));
            }
            self.shares = vec![group.start(config.kernels)];
        }
        self.ticket.take_if(|ticket| ticket.hash() != suite.hash);
        self.transcript = build_message_hash(suite.hash, &self.transcript);
        self.transcript.extend_from_slice(request);
        self.retry_cipher = Some(suite);
        Ok(())
    }

    fn derive_early_secret(
        &self,
        suite: &CipherSuite,
        selected_psk: Option<u16>,
    ) -> Result<EarlySecret> {
        let psk = match (selected_psk, &self.ticket) {
            (None, _) => None,
            (Some(0), Some(ticket)) if ticket.hash() == suite.hash => Some(ticket.psk()),
            (Some(_), Some(_)) => {
                return Err(Error::illegal_parameter(
                    "selected_identity or its hash does not match the ticket",
                ));
            }
            (Some(_), None) => {
                return Err(Error::unsupported_extension("pre_shared_key was not offered"));
            }
        };
        Ok(EarlySecret::new(suite.hash, psk))
    }
}

impl State for ExpectServerHello {
    fn expected_types(&self) -> &'static [HandshakeType] {
        &[HandshakeType::ServerHello]
    }

    fn handle_message(
        mut self: Box<Self>,
        message: Message,
        record_layer: &mut RecordLayer,
    ) -> StateResult {
        let hello = ServerHello::parse(message.body()).map_err(|error| match error {
            // Section 4.1.4: the version that the HelloRetryRequest selected must be retained.
            Error::Incompatible(Alert::PROTOCOL_VERSION, _) if self.retry_cipher.is_some() => {
                Error::illegal_parameter(
                    "ServerHello lacks the HelloRetryRequest's supported_versions",
                )
            }
            error => error,
        })?;
        message.require_record_end()?;
        if self.retry_cipher.is_some() && matches!(hello.content, ServerHelloContent::Retry { .. })
        {
            return Err(Error::unexpected_message("received a second HelloRetryRequest"));
        }
        if hello.session_id != self.session_id() {
            return Err(Error::illegal_parameter(
                "legacy_session_id_echo differs from legacy_session_id",
            ));
        }
        let ciphers = &self.client.config.ciphers;
        let Some(&suite) = ciphers.iter().find(|suite| suite.code == hello.cipher) else {
            return Err(Error::illegal_parameter("cipher_suite was not offered"));
        };
        if self.retry_cipher.is_some_and(|retry_cipher| retry_cipher != suite) {
            return Err(Error::illegal_parameter(
                "cipher_suite differs from the HelloRetryRequest's",
            ));
        }
        record_layer.summary.cipher = Some(suite);

        let (key_share, selected_psk) = match hello.content {
            ServerHelloContent::Accept { key_share, selected_psk, .. } => (key_share, selected_psk),
            ServerHelloContent::Retry { group, cookie } => {
                record_layer.summary.hello_retry = true;
                self.handle_retry_request(message.bytes, suite, group)?;
                self.send_hello(cookie, record_layer)?;
                return Ok(self);
            }
        };
        let early_secret = self.derive_early_secret(suite, selected_psk)?;
        let Self { client, random, shares, transcript: hello_bytes, .. } = *self;
        let Some(share) = shares.into_iter().find(|share| share.group().code == key_share.group)
        else {
            return Err(Error::illegal_parameter(
                "the server's key_share is for a group without a client share",
            ));
        };
        record_layer.summary.group = Some(share.group());
        record_layer.summary.resumed = selected_psk.is_some();
        let shared_secret = share
            .finish(key_share.key_exchange)
            .map_err(|_| Error::illegal_parameter("the server's key share is invalid"))?;

        let mut transcript = suite.hash.start();
        transcript.update(&hello_bytes);
        transcript.update(message.bytes);
        let parameters = HelloParameters {
            side: Side::Client,
            suite,
            transcript,
            client_random: random,
            key_log: client.config.key_log.clone(),
        };
        let flight = Box::new(ServerFlight {
            keys: parameters.into_keys(early_secret, &shared_secret, record_layer)?,
            client,
            certificate_response: CertificateResponse::NotRequested,
        });
        Ok(Box::new(ExpectEncryptedExtensions { flight, is_resumed: selected_psk.is_some() }))
    }
}

/// The client's state while it reads the server's encrypted flight.
struct ServerFlight {
    client: ClientContext,
    keys: HandshakeKeys,
    certificate_response: CertificateResponse,
}

/// The client's response to CertificateRequest.
enum CertificateResponse {
    NotRequested,
    NoCertificate,
    Certificate { selection: SelectedCredential, compression: Option<Compression> },
}

struct ExpectEncryptedExtensions {
    flight: Box<ServerFlight>,
    is_resumed: bool,
}

impl State for ExpectEncryptedExtensions {
    fn expected_types(&self) -> &'static [HandshakeType] {
        &[HandshakeType::EncryptedExtensions]
    }

    fn handle_message(
        self: Box<Self>,
        message: Message,
        record_layer: &mut RecordLayer,
    ) -> StateResult {
        let Self { mut flight, is_resumed } = *self;
        let extensions = EncryptedExtensions::parse(message.body())?;
        if extensions.acknowledges_server_name && !flight.client.sends_server_name {
            return Err(Error::unsupported_extension("server_name was not sent"));
        }
        if let Some(protocol) = extensions.alpn {
            let offered_protocols = &flight.client.config.alpn;
            if offered_protocols.is_empty() {
                return Err(Error::unsupported_extension("ALPN was not offered"));
            }
            if !offered_protocols.iter().any(|name| name == protocol) {
                return Err(Error::illegal_parameter("the selected ALPN protocol was not offered"));
            }
            record_layer.summary.alpn = Some(protocol.to_vec());
        }
        flight.client.validate_certificate_extensions(&extensions, is_resumed)?;
        record_layer.summary.available_trust_anchors =
            extensions.trust_anchors.iter().filter_map(|id| TrustAnchorId::parse(id)).collect();
        let client_type_code = extensions.client_certificate_type.unwrap_or(X509);
        flight.keys.add_to_transcript(message.bytes);
        Ok(match is_resumed {
            true => Box::new(ExpectFinished::without_certificate(flight)),
            false => Box::new(ExpectCertificateOrRequest { flight, client_type_code }),
        })
    }
}

struct ExpectCertificateOrRequest {
    flight: Box<ServerFlight>,
    /// The type of certificate that the server expects if it requests one.
    client_type_code: u8,
}

impl State for ExpectCertificateOrRequest {
    fn expected_types(&self) -> &'static [HandshakeType] {
        let handshake_types = &[
            HandshakeType::CertificateRequest,
            HandshakeType::Certificate,
            HandshakeType::CompressedCertificate,
        ];
        match self.flight.client.config.compression[..] {
            [] => &handshake_types[..2],
            _ => handshake_types,
        }
    }

    fn handle_message(
        self: Box<Self>,
        message: Message,
        record_layer: &mut RecordLayer,
    ) -> StateResult {
        let Self { mut flight, client_type_code } = *self;
        if message.kind != HandshakeType::CertificateRequest {
            return Box::new(ExpectCertificate(flight)).handle_message(message, record_layer);
        }
        let request = CertificateRequest::parse(message.body())?;
        let config = &flight.client.config;
        validate_compression_algorithms(request.certificate_compression)?;
        let compression = select_compression(&config.compression, request.certificate_compression);
        let credential_request = CredentialRequest {
            type_code: client_type_code,
            schemes: request.schemes,
            trust_anchors: request.trust_anchors.as_deref(),
        };
        flight.certificate_response =
            match credential_request.select_credential(&config.credentials) {
                Some(selection) => CertificateResponse::Certificate { selection, compression },
                None => CertificateResponse::NoCertificate,
            };
        flight.keys.add_to_transcript(message.bytes);
        Ok(Box::new(ExpectCertificate(flight)))
    }
}

impl PeerVerifier for ServerFlight {
    fn keys(&mut self) -> &mut HandshakeKeys {
        &mut self.keys
    }

    fn policy(&self) -> CertificatePolicy<'_> {
        let config = &self.client.config;
        CertificatePolicy {
            certificate_verifier: &*config.verifier,
            purpose: Purpose::Server(&self.client.server_name),
            now: self.client.now,
            kernels: config.kernels,
            compression: &config.compression,
            is_ocsp_requested: config.ocsp,
        }
    }

    fn complete_handshake(
        self: Box<Self>,
        verified_token: PeerVerified,
        record_layer: &mut RecordLayer,
    ) -> StateResult {
        let Self { client, mut keys, certificate_response } = *self;
        let application_keys = keys.derive_application_keys()?;
        let mut flight = Vec::with_capacity(64);
        match certificate_response {
            CertificateResponse::NotRequested => {}
            CertificateResponse::Certificate { selection, compression } => {
                let credentials = &client.config.credentials;
                append_authentication(
                    credentials,
                    selection,
                    false,
                    compression,
                    &mut keys,
                    &mut flight,
                )?;
                let credential = &credentials[selection.index];
                record_layer.summary.client_signature = Some(credential.identity().key.algorithm());
                record_layer.summary.client_certificate_type = Some(credential.certificate_type());
            }
            CertificateResponse::NoCertificate => {
                keys.append_message(&mut flight, |out| Certificate::default().encode(out))
            }
        }
        keys.send_flight(flight, record_layer);
        record_layer.read_key = Some(application_keys.read);
        record_layer.write_key = Some(application_keys.write);

        let resumption = client.config.requests_tickets.then(|| {
            Box::new(Resumption {
                secret: keys.into_resumption(),
                server_name: client.server_name,
                now: client.now,
            })
        });
        Ok(Established::enter(verified_token, Side::Client, resumption, record_layer))
    }
}
