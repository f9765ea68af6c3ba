//! The server's side of the handshake.

use std::sync::Arc;
use std::time::SystemTime;

use pqlab_crypto::mtc::TrustAnchorId;
use pqlab_crypto::{CipherSuite, Group, HashContext, Purpose, fill_random, list_signature_schemes};

use super::authentication::{
    CertificatePolicy, ExpectCertificate, ExpectFinished, PeerVerified, PeerVerifier,
    append_authentication, select_compression,
};
use super::credential_selection::SelectedCredential;
use super::established::Established;
use super::keys::{HandshakeKeys, HelloParameters, build_message_hash};
use super::{Side, State, StateResult, negotiation};
use crate::error::{Error, Result};
use crate::key_schedule::EarlySecret;
use crate::messages::certificate::CertificateRequest;
use crate::messages::client_hello::ClientHello;
use crate::messages::extension::KeyShareEntry;
use crate::messages::server_hello::{EncryptedExtensions, ServerHello, ServerHelloContent};
use crate::messages::{HandshakeType, Message};
use crate::record::RecordKey;
use crate::record_layer::RecordLayer;
use crate::ticket::Session;
use crate::verifier::list_requested_ids;
use crate::{Compression, ServerConfig};

/// pqlab's tickets allow no early data, but a client may have one from another server on this port.
const MAX_SKIPPED_EARLY_DATA_LEN: usize = 32 << 10;

pub(crate) fn start(config: Arc<ServerConfig>, now: SystemTime) -> Box<dyn State> {
    Box::new(ExpectClientHello { config, now, retry: None })
}

struct ExpectClientHello {
    config: Arc<ServerConfig>,
    now: SystemTime,
    retry: Option<Box<Retry>>,
}

/// The values that the second ClientHello must match.
struct Retry {
    suite: &'static CipherSuite,
    group: &'static Group,
    random: [u8; 32],
    session_id: Vec<u8>,
    transcript: HashContext,
}

impl Retry {
    /// Sends HelloRetryRequest (section 4.1.4).
    fn send_request(
        hello: &ClientHello,
        message: Message,
        suite: &'static CipherSuite,
        group: &'static Group,
        record_layer: &mut RecordLayer,
    ) -> Self {
        let mut transcript = suite.hash.start();
        transcript.update(&build_message_hash(suite.hash, message.bytes));
        let content = ServerHelloContent::Retry { group: Some(group.code), cookie: None };
        send_hello(hello, suite, content, &mut transcript, record_layer);
        record_layer.summary.hello_retry = true;
        Self {
            suite,
            group,
            random: hello.random,
            session_id: hello.session_id.to_vec(),
            transcript,
        }
    }

    /// Section 4.1.2. Returns the transcript so far.
    fn validate_second_hello(
        self,
        hello: &ClientHello,
        suite: &CipherSuite,
    ) -> Result<HashContext> {
        let shares = hello.key_shares.iter().flat_map(|shares| shares.iter());
        if !shares.map(|share| share.group).eq([self.group.code]) {
            return Err(Error::illegal_parameter(
                "the second ClientHello's key_share is not exactly the requested one",
            ));
        }
        if hello.random != self.random
            || hello.session_id != self.session_id
            || suite != self.suite
            || hello.has_early_data
        {
            return Err(Error::illegal_parameter(
                "the second ClientHello changes random, session ID or cipher, or has early_data",
            ));
        }
        Ok(self.transcript)
    }
}

fn send_hello(
    client_hello: &ClientHello,
    suite: &CipherSuite,
    content: ServerHelloContent,
    transcript: &mut HashContext,
    record_layer: &mut RecordLayer,
) {
    let share_len = match content {
        ServerHelloContent::Accept { key_share, .. } => key_share.key_exchange.len(),
        ServerHelloContent::Retry { .. } => 0,
    };
    let mut message = Vec::with_capacity(128 + share_len);
    let hello = ServerHello { session_id: client_hello.session_id, cipher: suite.code, content };
    hello.encode(&mut message);
    transcript.update(&message);
    record_layer.send_messages(&message);
    // Appendix D.4: a non-empty session ID requires ChangeCipherSpec after the first message.
    if !client_hello.session_id.is_empty() && !record_layer.summary.hello_retry {
        record_layer.schedule_change_cipher_spec();
        record_layer.flush_change_cipher_spec();
    }
}

impl State for ExpectClientHello {
    fn expected_types(&self) -> &'static [HandshakeType] {
        &[HandshakeType::ClientHello]
    }

    fn handle_message(
        mut self: Box<Self>,
        message: Message,
        record_layer: &mut RecordLayer,
    ) -> StateResult {
        let hello = ClientHello::parse(message.body())?;
        negotiation::validate_client_hello(&hello)?;
        message.require_record_end()?;
        record_layer.summary.server_name = negotiation::parse_server_name(&hello)?;
        record_layer.skippable_early_data_len =
            if hello.has_early_data { MAX_SKIPPED_EARLY_DATA_LEN } else { 0 };
        let suite = negotiation::select_cipher(&self.config, &hello)?;
        let mut transcript = match self.retry.take() {
            Some(retry) => retry.validate_second_hello(&hello, suite)?,
            None => suite.hash.start(),
        };
        let (group, client_share) = negotiation::select_group(&self.config, &hello)?;
        let alpn = negotiation::select_alpn_protocol(&self.config, &hello)?;
        let Some(client_share) = client_share else {
            self.retry =
                Some(Box::new(Retry::send_request(&hello, message, suite, group, record_layer)));
            return Ok(self);
        };
        let Self { config, now, .. } = *self;

        let binders_len = hello.psks.as_ref().map_or(0, |psks| psks.binders_len());
        let (truncated_hello, binders) = message.bytes.split_at(message.bytes.len() - binders_len);
        transcript.update(truncated_hello);
        let psk_selection = negotiation::select_psk(&config, &hello, &transcript, now)?;
        transcript.update(binders);
        let request = negotiation::build_credential_request(&config, &hello)?;
        let (early_secret, session, selected_psk, selection) = match psk_selection {
            Some(psk) => (psk.early_secret, psk.session, Some(psk.index), None),
            None => {
                let selection = negotiation::select_credential(&config, &hello, &request)?;
                let session = Session::new(now, config.client_verifier.is_some());
                (EarlySecret::new(suite.hash, None), session, None, Some(selection))
            }
        };
        let is_resumed = selected_psk.is_some();
        let client_certificate_type = match config.client_verifier.as_deref() {
            Some(verifier) if !is_resumed => {
                negotiation::select_client_certificate_type(verifier, &hello)?
            }
            _ => None,
        };
        let summary = &mut record_layer.summary;
        summary.available_trust_anchors = request.list_available_ids(&config.credentials);
        (summary.cipher, summary.group, summary.resumed) = (Some(suite), Some(group), is_resumed);
        summary.alpn = alpn.map(<[u8]>::to_vec);

        let (server_share, shared_secret) = group
            .respond(config.kernels, client_share)
            .map_err(|_| Error::illegal_parameter("the client's key share is invalid"))?;
        let mut random = [0; 32];
        fill_random(&mut random);
        let key_share = KeyShareEntry { group: group.code, key_exchange: &server_share };
        let content = ServerHelloContent::Accept { random: &random, key_share, selected_psk };
        send_hello(&hello, suite, content, &mut transcript, record_layer);
        let parameters = HelloParameters {
            side: Side::Server,
            suite,
            transcript,
            client_random: hello.random,
            key_log: config.key_log.clone(),
        };
        let mut keys = parameters.into_keys(early_secret, &shared_secret, record_layer)?;

        let mut flight = Vec::with_capacity(256);
        let available_ids = &record_layer.summary.available_trust_anchors;
        let extensions = EncryptedExtensions {
            acknowledges_server_name: hello.server_name.is_some() && !is_resumed,
            alpn,
            client_certificate_type,
            server_certificate_type: hello.server_certificate_types.map(|_| request.type_code),
            trust_anchors: available_ids.iter().map(TrustAnchorId::as_bytes).collect(),
        };
        keys.append_message(&mut flight, |out| extensions.encode(out));
        if let Some(selection) = selection {
            append_certificate_messages(
                &config,
                &hello,
                selection,
                &mut keys,
                &mut flight,
                record_layer,
            )?;
        }
        keys.send_flight(flight, record_layer);
        let application_keys = keys.derive_application_keys()?;
        record_layer.write_key = Some(application_keys.write);

        let expects_certificate = config.client_verifier.is_some() && !is_resumed;
        let flight = Box::new(ClientFlight {
            config,
            now,
            keys,
            application_read_key: application_keys.read,
            session: hello.can_resume().then_some(session),
        });
        Ok(match expects_certificate {
            true => Box::new(ExpectCertificate(flight)),
            false => Box::new(ExpectFinished::without_certificate(flight)),
        })
    }
}

/// Appends the authentication messages, which a resumed handshake omits.
fn append_certificate_messages(
    config: &ServerConfig,
    hello: &ClientHello,
    selection: SelectedCredential,
    keys: &mut HandshakeKeys,
    flight: &mut Vec<u8>,
    record_layer: &mut RecordLayer,
) -> Result<()> {
    if let Some(verifier) = config.client_verifier.as_deref() {
        let trust_anchors = list_requested_ids(verifier);
        let compression = Compression::codes(&config.compression);
        keys.append_message(flight, |out| {
            CertificateRequest::encode(out, list_signature_schemes(), &compression, &trust_anchors)
        });
    }
    let credential = &config.credentials[selection.index];
    let identity = credential.identity();
    let should_staple = hello.requests_ocsp && identity.ocsp.is_some();
    let compression = select_compression(&config.compression, hello.certificate_compression);
    record_layer.summary.signature = Some(identity.key.algorithm());
    record_layer.summary.certificate_type = Some(credential.certificate_type());
    record_layer.summary.trust_anchor_matched = selection.is_matched;
    record_layer.summary.compression = compression.map(Compression::name);
    record_layer.summary.ocsp_stapled = should_staple;
    append_authentication(&config.credentials, selection, should_staple, compression, keys, flight)
}

/// The server's state while it reads the client's encrypted flight.
struct ClientFlight {
    config: Arc<ServerConfig>,
    now: SystemTime,
    keys: HandshakeKeys,
    application_read_key: RecordKey,
    /// The session to store in a ticket, if the client supports resumption.
    session: Option<Session>,
}

impl PeerVerifier for ClientFlight {
    fn keys(&mut self) -> &mut HandshakeKeys {
        &mut self.keys
    }

    fn policy(&self) -> CertificatePolicy<'_> {
        let verifier = self.config.client_verifier.as_deref();
        CertificatePolicy {
            certificate_verifier: verifier
                .expect("a certificate is requested only if there is one"),
            purpose: Purpose::Client,
            now: self.now,
            kernels: self.config.kernels,
            compression: &self.config.compression,
            is_ocsp_requested: false,
        }
    }

    fn complete_handshake(
        self: Box<Self>,
        verified_token: PeerVerified,
        record_layer: &mut RecordLayer,
    ) -> StateResult {
        record_layer.read_key = Some(self.application_read_key);
        let established_state =
            Established::enter(verified_token, Side::Server, None, record_layer);
        if let (Some(key), Some(session)) = (&self.config.ticket_key, self.session) {
            let mut message = Vec::with_capacity(128);
            key.issue(&mut message, &self.keys.into_resumption(), session, self.now);
            record_layer.send_messages(&message);
        }
        Ok(established_state)
    }
}
