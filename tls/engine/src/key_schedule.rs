//! The key schedule (RFC 8446, section 7.1): each stage is consumed to make the next.

use pqlab_crypto::{Hash, HmacKey, Secret};

/// HKDF-Expand-Label.
pub(crate) fn expand_label(secret: &HmacKey, label: &str, context: &[u8], len: usize) -> Secret {
    // One contiguous HkdfLabel hashes faster than its six pieces would.
    let mut hkdf_label = [0; 2 + 1 + 18 + 1 + 255];
    let context_offset = 10 + label.len();
    hkdf_label[1] = len as u8;
    hkdf_label[2] = 6 + label.len() as u8;
    hkdf_label[3..9].copy_from_slice(b"tls13 ");
    hkdf_label[9..context_offset - 1].copy_from_slice(label.as_bytes());
    hkdf_label[context_offset - 1] = context.len() as u8;
    hkdf_label[context_offset..][..context.len()].copy_from_slice(context);
    secret.expand_secret(&[&hkdf_label[..context_offset + context.len()]], len)
}

fn derive_secret(secret: &HmacKey, label: &str, transcript_hash: &[u8]) -> Secret {
    expand_label(secret, label, transcript_hash, secret.hash().output_len())
}

fn get_zero_key(hash: Hash) -> &'static [u8] {
    &[0; 48][..hash.output_len()]
}

fn extract_key(hash: Hash, salt: &[u8], input: &[u8]) -> HmacKey {
    HmacKey::new(hash, &hash.extract(salt, input))
}

fn derive_next_stage(stage_secret: &HmacKey, input: &[u8]) -> HmacKey {
    let hash = stage_secret.hash();
    let salt = derive_secret(stage_secret, "derived", &hash.digest(&[]));
    extract_key(hash, &salt, input)
}

/// The content of Finished (section 4.4.4) or of a binder.
pub(crate) fn compute_verify_data(base_key: &HmacKey, transcript_hash: &[u8]) -> Secret {
    let finished_key = derive_secret(base_key, "finished", &[]);
    HmacKey::new(base_key.hash(), &finished_key).sign(&[transcript_hash])
}

pub(crate) struct TrafficSecrets {
    pub client: Secret,
    pub server: Secret,
}

pub(crate) struct EarlySecret(HmacKey);

impl EarlySecret {
    pub fn new(hash: Hash, psk: Option<&[u8]>) -> Self {
        Self(extract_key(hash, get_zero_key(hash), psk.unwrap_or(get_zero_key(hash))))
    }

    /// Section 4.2.11.2.
    pub fn compute_binder(&self, truncated_transcript_hash: &[u8]) -> Secret {
        let hash = self.0.hash();
        let key = derive_secret(&self.0, "res binder", &hash.digest(&[]));
        compute_verify_data(&HmacKey::new(hash, &key), truncated_transcript_hash)
    }

    /// Mixes in the shared secret. `transcript_hash` covers the messages up to ServerHello.
    pub fn into_handshake(
        self,
        shared_secret: &[u8],
        transcript_hash: &[u8],
    ) -> (TrafficSecrets, MasterSecret) {
        let handshake_secret = derive_next_stage(&self.0, shared_secret);
        let secrets = TrafficSecrets {
            client: derive_secret(&handshake_secret, "c hs traffic", transcript_hash),
            server: derive_secret(&handshake_secret, "s hs traffic", transcript_hash),
        };
        let master_secret =
            derive_next_stage(&handshake_secret, get_zero_key(handshake_secret.hash()));
        (secrets, MasterSecret(master_secret))
    }
}

pub(crate) struct MasterSecret(HmacKey);

impl MasterSecret {
    /// `transcript_hash` covers the messages up to the server's Finished.
    pub fn derive_application_secrets(&self, transcript_hash: &[u8]) -> TrafficSecrets {
        TrafficSecrets {
            client: derive_secret(&self.0, "c ap traffic", transcript_hash),
            server: derive_secret(&self.0, "s ap traffic", transcript_hash),
        }
    }

    /// `transcript_hash` covers the messages up to the client's Finished.
    pub fn into_resumption(self, transcript_hash: &[u8]) -> ResumptionSecret {
        let secret = derive_secret(&self.0, "res master", transcript_hash);
        ResumptionSecret(HmacKey::new(self.0.hash(), &secret))
    }
}

pub(crate) struct ResumptionSecret(HmacKey);

impl ResumptionSecret {
    pub fn hash(&self) -> Hash {
        self.0.hash()
    }

    /// Section 4.6.1.
    pub fn derive_psk(&self, ticket_nonce: &[u8]) -> Secret {
        derive_secret(&self.0, "resumption", ticket_nonce)
    }
}
