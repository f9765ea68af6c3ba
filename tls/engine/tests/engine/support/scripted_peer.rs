//! A peer that sends arbitrary messages, correctly encrypted, signed and MACed.
//!
//! It replays the messages of a valid handshake to a new connection under test, the subject, and
//! reads the keys from the subject's key log. A modified message therefore fails only the check
//! that it targets.

use std::sync::Arc;
use std::time::SystemTime;

use pqlab_tls::crypto::{Hash, HmacKey, SigningKey};
use pqlab_tls::{Alert, Connection, Error, Peers, Profile};

use super::wire::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Client,
    Server,
}

impl Role {
    fn peer_role(self) -> Self {
        match self {
            Self::Client => Self::Server,
            Self::Server => Self::Client,
        }
    }

    fn key_log_labels(self) -> [&'static str; 2] {
        match self {
            Self::Client => ["CLIENT_HANDSHAKE", "CLIENT_TRAFFIC"],
            Self::Server => ["SERVER_HANDSHAKE", "SERVER_TRAFFIC"],
        }
    }
}

/// Decrypts all that one side sends.
pub struct TrafficDecoder {
    secrets: MemoryKeyLog,
    sender: Role,
    protection: Option<RecordProtection>,
    partial_message: Vec<u8>,
    pub messages: Vec<Vec<u8>>,
    pub alerts: Vec<Alert>,
    pub data: Vec<u8>,
}

impl TrafficDecoder {
    pub fn new(secrets: &MemoryKeyLog, sender: Role) -> Self {
        Self {
            secrets: secrets.clone(),
            sender,
            protection: None,
            partial_message: Vec::new(),
            messages: Vec::new(),
            alerts: Vec::new(),
            data: Vec::new(),
        }
    }

    pub fn decode_output(&mut self, stream: &[u8]) {
        let [handshake_label, application_label] = self.sender.key_log_labels();
        for record in split_records(stream) {
            let (content_type, content) = match record[0] {
                APPLICATION_DATA => {
                    let create_initial_protection =
                        || self.secrets.create_record_protection(handshake_label).unwrap();
                    self.protection.get_or_insert_with(create_initial_protection).open(record)
                }
                content_type => (content_type, record[5..].to_vec()),
            };
            match content_type {
                HANDSHAKE => self.partial_message.extend(content),
                ALERT => self.alerts.push(Alert(content[1])),
                APPLICATION_DATA => self.data.extend(content),
                _ => assert_eq!((content_type, content), (CHANGE_CIPHER_SPEC, vec![1])),
            }
            while let Some(len) = self.partial_message.get(1..4).map(|len| 4 + decode_uint(len))
                && len <= self.partial_message.len()
            {
                match self.partial_message[0] {
                    FINISHED => {
                        self.protection = self.secrets.create_record_protection(application_label)
                    }
                    KEY_UPDATE => self.protection.as_mut().unwrap().update(),
                    _ => {}
                }
                self.messages.push(self.partial_message.drain(..len).collect());
            }
        }
    }
}

/// A subject's configuration, and the messages that a conforming peer sent to such a subject.
pub struct Scenario {
    pub subject: Role,
    pub peers: Peers,
    pub messages: Vec<Vec<u8>>,
}

impl Scenario {
    pub fn new(subject: Role, profile: &Profile) -> Self {
        let mut peers = profile.build().unwrap();
        // With no session id to echo, one ServerHello suits every client.
        Arc::make_mut(&mut peers.client).middlebox_compatibility = false;
        let secrets = MemoryKeyLog::default();
        let (mut client, mut server) = connect(&peers, subject, &secrets);
        let mut decoder = TrafficDecoder::new(&secrets, subject.peer_role());
        while !client.outgoing().is_empty() {
            let client_output = client.outgoing().to_vec();
            client.deliver_to(&mut server).unwrap();
            let server_output = server.outgoing().to_vec();
            server.deliver_to(&mut client).unwrap();
            decoder.decode_output(if subject == Role::Client {
                &server_output
            } else {
                &client_output
            });
        }
        Self { subject, peers, messages: decoder.messages }
    }

    pub fn start(&self) -> ScriptedPeer {
        let secrets = MemoryKeyLog::default();
        let (subject, credential) = match self.subject {
            Role::Client => (
                connect(&self.peers, Role::Client, &secrets).0,
                Some(&self.peers.server.credentials[0]),
            ),
            Role::Server => {
                let mut config = (*self.peers.server).clone();
                config.key_log = secrets.key_log();
                (
                    Connection::server(config.into(), SystemTime::now()),
                    self.peers.client.credentials.first(),
                )
            }
        };
        let mut peer = ScriptedPeer {
            subject,
            decoder: TrafficDecoder::new(&secrets, self.subject),
            read_size: usize::MAX,
            role: self.subject.peer_role(),
            key: credential.map(|credential| credential.identity().key.clone()),
            secrets,
            protection: None,
            has_application_keys: false,
            transcript: Vec::new(),
        };
        peer.decode_output();
        peer
    }

    /// Returns a peer that has sent the first `message_count` messages unmodified.
    pub fn advance_to(&self, message_count: usize) -> ScriptedPeer {
        let mut peer = self.start();
        peer.replay_messages(&self.messages[..message_count]).unwrap();
        peer
    }

    /// The index of the last message of type `kind`.
    pub fn find_last_index(&self, kind: u8) -> usize {
        self.messages.iter().rposition(|message| message[0] == kind).unwrap()
    }
}

fn connect(peers: &Peers, logging_role: Role, secrets: &MemoryKeyLog) -> (Connection, Connection) {
    let mut peers = peers.clone();
    match logging_role {
        Role::Client => Arc::make_mut(&mut peers.client).key_log = secrets.key_log(),
        Role::Server => Arc::make_mut(&mut peers.server).key_log = secrets.key_log(),
    }
    peers.connect(SystemTime::now()).unwrap()
}

pub struct ScriptedPeer {
    pub subject: Connection,
    /// What the subject has sent.
    pub decoder: TrafficDecoder,
    /// The maximum length that is passed to one `receive` call of the subject.
    pub read_size: usize,
    role: Role,
    key: Option<SigningKey>,
    secrets: MemoryKeyLog,
    protection: Option<RecordProtection>,
    has_application_keys: bool,
    transcript: Vec<u8>,
}

impl ScriptedPeer {
    /// Recomputes the signature or MAC of a recorded message for this connection.
    pub fn adapt_message(&self, recorded_message: &[u8]) -> Vec<u8> {
        let hash = Hash::Sha256.digest(&self.transcript);
        match (recorded_message[0], &self.key, &self.protection) {
            (CERTIFICATE_VERIFY, Some(key), _) => {
                let role = format!("{:?}", self.role).to_lowercase();
                let context = format!("{:64}TLS 1.3, {role} CertificateVerify\0", "");
                let signature = key.sign(&[context.as_bytes(), &hash].concat());
                encode_message(
                    CERTIFICATE_VERIFY,
                    &[&recorded_message[4..6], &encode_vector(2, &signature)].concat(),
                )
            }
            (FINISHED, _, Some(protection)) => {
                let key =
                    HmacKey::new(Hash::Sha256, &expand_label(&protection.secret, "finished", 32));
                encode_message(FINISHED, &key.sign(&[&hash]))
            }
            _ => recorded_message.to_vec(),
        }
    }

    pub fn replay_messages(&mut self, recorded_messages: &[Vec<u8>]) -> Result<(), Error> {
        recorded_messages
            .iter()
            .try_for_each(|message| self.send_message(&self.adapt_message(message)))
    }

    pub fn send_message(&mut self, message: &[u8]) -> Result<(), Error> {
        self.send_fragmented(message, 1 << 14)
    }

    pub fn send_fragmented(&mut self, message: &[u8], record_size: usize) -> Result<(), Error> {
        self.add_to_transcript(message);
        for fragment in message.chunks(record_size) {
            self.send_record(HANDSHAKE, fragment)?;
        }
        if let (Some(&KEY_UPDATE), Some(protection)) = (message.first(), &mut self.protection) {
            protection.update();
        }
        Ok(())
    }

    /// Encrypts with the subject's current read keys, if it has any.
    pub fn send_record(&mut self, content_type: u8, content: &[u8]) -> Result<(), Error> {
        let record = self.protect_record(content_type, content);
        self.send_raw(&record)
    }

    pub fn protect_record(&mut self, content_type: u8, content: &[u8]) -> Vec<u8> {
        match &mut self.protection {
            Some(protection) => protection.seal(&[content, &[content_type]].concat()),
            None => encode_record(content_type, content),
        }
    }

    pub fn send_raw(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let result = bytes.chunks(self.read_size).try_for_each(|chunk| self.subject.receive(chunk));
        self.decode_output();
        result
    }

    /// Decodes the subject's output, and tracks its key changes.
    pub fn decode_output(&mut self) {
        let decoded_count = self.decoder.messages.len();
        self.decoder.decode_output(self.subject.outgoing());
        self.subject.consume_outgoing(self.subject.outgoing().len());
        for index in decoded_count..self.decoder.messages.len() {
            self.add_to_transcript(&self.decoder.messages[index].clone());
        }
        let [handshake_label, application_label] = self.role.key_log_labels();
        if self.subject.is_established() && !std::mem::replace(&mut self.has_application_keys, true)
        {
            self.protection = self.secrets.create_record_protection(application_label);
        } else if self.protection.is_none() {
            self.protection = self.secrets.create_record_protection(handshake_label);
        }
    }

    pub fn add_to_transcript(&mut self, message: &[u8]) {
        if is_retry(message) {
            self.transcript = encode_message(254, &Hash::Sha256.digest(&self.transcript));
        }
        self.transcript.extend(message);
    }
}
