//! The transcript and secrets of a handshake after ServerHello, for either side.

use pqlab_crypto::{CipherSuite, Hash, HashContext, constant_time_eq};

use super::Side;
use crate::codec::Writer;
use crate::error::{Error, Result};
use crate::key_schedule::{
    EarlySecret, MasterSecret, ResumptionSecret, TrafficSecrets, compute_verify_data,
};
use crate::messages::{HandshakeType, Message};
use crate::record::RecordKey;
use crate::record_layer::RecordLayer;
use crate::{Alert, KeyLog};

/// Section 4.4.1: the synthetic message that replaces the first ClientHello after a retry.
pub(super) fn build_message_hash(hash: Hash, client_hello: &[u8]) -> Vec<u8> {
    let mut message = vec![254];
    message.write_vector::<3>(&hash.digest(client_hello));
    message
}

/// The parameters that ClientHello and ServerHello fix, apart from the shared secret.
pub(super) struct HelloParameters {
    pub side: Side,
    pub suite: &'static CipherSuite,
    pub transcript: HashContext,
    pub client_random: [u8; 32],
    pub key_log: Option<KeyLog>,
}

impl HelloParameters {
    /// Installs the handshake traffic keys in the record layer.
    pub fn into_keys(
        self,
        early_secret: EarlySecret,
        shared_secret: &[u8],
        record_layer: &mut RecordLayer,
    ) -> Result<HandshakeKeys> {
        let (secrets, master_secret) =
            early_secret.into_handshake(shared_secret, &self.transcript.compute_digest());
        let labels = ["CLIENT_HANDSHAKE_TRAFFIC_SECRET", "SERVER_HANDSHAKE_TRAFFIC_SECRET"];
        let keys = self.derive_record_keys(&secrets, labels)?;
        (record_layer.read_key, record_layer.write_key) = (Some(keys.read), Some(keys.write));
        Ok(HandshakeKeys { parameters: self, master_secret })
    }

    fn derive_record_keys(
        &self,
        secrets: &TrafficSecrets,
        labels: [&str; 2],
    ) -> Result<RecordKeys> {
        if let Some(log) = &self.key_log {
            for (label, secret) in labels.into_iter().zip([&secrets.client, &secrets.server]) {
                log.write(label, &self.client_random, secret)
                    .map_err(|error| Error::Local(format!("cannot write the key log: {error}")))?;
            }
        }
        let (read, write) = match self.side {
            Side::Client => (&secrets.server, &secrets.client),
            Side::Server => (&secrets.client, &secrets.server),
        };
        Ok(RecordKeys {
            read: RecordKey::new(self.suite, read),
            write: RecordKey::new(self.suite, write),
        })
    }
}

pub(super) struct RecordKeys {
    pub read: RecordKey,
    pub write: RecordKey,
}

pub(super) struct HandshakeKeys {
    parameters: HelloParameters,
    master_secret: MasterSecret,
}

impl HandshakeKeys {
    pub fn add_to_transcript(&mut self, messages: &[u8]) {
        self.parameters.transcript.update(messages);
    }

    /// Runs an encoder on the flight, and adds what it appended to the transcript.
    pub fn append_message<T>(
        &mut self,
        flight: &mut Vec<u8>,
        encode: impl FnOnce(&mut Vec<u8>) -> T,
    ) -> T {
        let start_offset = flight.len();
        let result = encode(flight);
        self.add_to_transcript(&flight[start_offset..]);
        result
    }

    pub fn side(&self) -> Side {
        self.parameters.side
    }

    /// The content that CertificateVerify signs (section 4.4.3).
    pub fn build_signed_content(&self, signer: Side) -> Vec<u8> {
        let context: &[u8] = match signer {
            Side::Client => b"TLS 1.3, client CertificateVerify\0",
            Side::Server => b"TLS 1.3, server CertificateVerify\0",
        };
        [&[b' '; 64], context, &self.parameters.transcript.compute_digest()].concat()
    }

    /// Appends Finished to `flight`, and sends it.
    pub fn send_flight(&mut self, mut flight: Vec<u8>, record_layer: &mut RecordLayer) {
        let key = record_layer.write_key.as_ref().expect("`into_keys` set it");
        let verify_data =
            compute_verify_data(key.secret(), &self.parameters.transcript.compute_digest());
        self.append_message(&mut flight, |out| {
            HandshakeType::Finished.encode(out, |out| out.extend_from_slice(&verify_data));
        });
        record_layer.send_messages(&flight);
    }

    pub fn verify_finished(&mut self, finished: Message, record_layer: &RecordLayer) -> Result<()> {
        let key = record_layer.read_key.as_ref().expect("`into_keys` set it");
        let expected_verify_data =
            compute_verify_data(key.secret(), &self.parameters.transcript.compute_digest());
        if finished.body().len() != expected_verify_data.len() {
            return Err(Error::Malformed(
                "Finished has the wrong length; expected that of the hash",
            ));
        }
        if !constant_time_eq(finished.body(), &expected_verify_data) {
            let reason = "Finished does not match the transcript";
            return Err(Error::Misbehaved(Alert::DECRYPT_ERROR, reason));
        }
        finished.require_record_end()?;
        self.add_to_transcript(finished.bytes);
        Ok(())
    }

    /// To be called when the transcript ends with the server's Finished.
    pub fn derive_application_keys(&self) -> Result<RecordKeys> {
        let secrets = self
            .master_secret
            .derive_application_secrets(&self.parameters.transcript.compute_digest());
        let labels = ["CLIENT_TRAFFIC_SECRET_0", "SERVER_TRAFFIC_SECRET_0"];
        self.parameters.derive_record_keys(&secrets, labels)
    }

    /// To be called when the transcript ends with the client's Finished.
    pub fn into_resumption(self) -> ResumptionSecret {
        self.master_secret.into_resumption(&self.parameters.transcript.finish())
    }
}
