//! Record and message encoding, independent of the engine's so that its bugs cannot cancel out.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use pqlab_tls::KeyLog;
use pqlab_tls::crypto::{AeadKey, CipherSuite, Hash, HmacKey};

pub const CHANGE_CIPHER_SPEC: u8 = 20;
pub const ALERT: u8 = 21;
pub const HANDSHAKE: u8 = 22;
pub const APPLICATION_DATA: u8 = 23;

pub const CLIENT_HELLO: u8 = 1;
pub const SERVER_HELLO: u8 = 2;
pub const NEW_SESSION_TICKET: u8 = 4;
pub const ENCRYPTED_EXTENSIONS: u8 = 8;
pub const CERTIFICATE: u8 = 11;
pub const CERTIFICATE_REQUEST: u8 = 13;
pub const CERTIFICATE_VERIFY: u8 = 15;
pub const FINISHED: u8 = 20;
pub const KEY_UPDATE: u8 = 24;
pub const COMPRESSED_CERTIFICATE: u8 = 25;

/// `content` after its length in `width` bytes.
pub fn encode_vector(width: usize, content: &[u8]) -> Vec<u8> {
    [&(content.len() as u32).to_be_bytes()[4 - width..], content].concat()
}

pub fn decode_uint(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |n, &byte| n * 256 + usize::from(byte))
}

pub fn encode_message(kind: u8, body: &[u8]) -> Vec<u8> {
    [vec![kind], encode_vector(3, body)].concat()
}

pub fn encode_record(content_type: u8, body: &[u8]) -> Vec<u8> {
    [vec![content_type, 3, 3], encode_vector(2, body)].concat()
}

/// Splits `stream` into zero or more complete records.
pub fn split_records(mut stream: &[u8]) -> Vec<&[u8]> {
    std::iter::from_fn(|| stream.split_off(..5 + decode_uint(stream.get(3..5)?))).collect()
}

pub fn is_retry(message: &[u8]) -> bool {
    message.first() == Some(&SERVER_HELLO)
        && message.get(6..38) == Some(&Hash::Sha256.digest(b"HelloRetryRequest"))
}

/// HKDF-Expand-Label over SHA-256, with no context.
pub fn expand_label(secret: &[u8], label: &str, len: u8) -> Vec<u8> {
    let label = encode_vector(1, format!("tls13 {label}").as_bytes());
    let block = HmacKey::new(Hash::Sha256, secret).sign(&[&[0, len], &label, &[0, 1]]);
    block[..len.into()].to_vec()
}

/// One direction under AES-128-GCM.
pub struct RecordProtection {
    pub secret: Vec<u8>,
    key: AeadKey,
    iv: Vec<u8>,
    sequence_number: u32,
}

impl RecordProtection {
    pub fn new(secret: Vec<u8>) -> Self {
        Self {
            key: CipherSuite::from_name("AES-128-GCM")
                .unwrap()
                .create_key(&expand_label(&secret, "key", 16)),
            iv: expand_label(&secret, "iv", 12),
            secret,
            sequence_number: 0,
        }
    }

    pub fn update(&mut self) {
        *self = Self::new(expand_label(&self.secret, "traffic upd", 32));
    }

    fn next_nonce(&mut self) -> [u8; 12] {
        let mut nonce = [0; 12];
        nonce[8..].copy_from_slice(&self.sequence_number.to_be_bytes());
        self.sequence_number += 1;
        std::array::from_fn(|i| nonce[i] ^ self.iv[i])
    }

    /// `inner_plaintext` is the content, its type and any padding.
    pub fn seal(&mut self, inner_plaintext: &[u8]) -> Vec<u8> {
        let mut record = vec![APPLICATION_DATA, 3, 3];
        record.extend((inner_plaintext.len() as u16 + 16).to_be_bytes());
        let (nonce, header) = (self.next_nonce(), record.clone());
        self.key.seal_append(&nonce, &header, inner_plaintext, &[], &mut record);
        record
    }

    pub fn open(&mut self, record: &[u8]) -> (u8, Vec<u8>) {
        let (nonce, mut inner_plaintext) = (self.next_nonce(), Vec::new());
        self.key.open_append(&nonce, &record[..5], &record[5..], &mut inner_plaintext).unwrap();
        (inner_plaintext.pop().unwrap(), inner_plaintext)
    }
}

/// A key log in memory.
#[derive(Clone, Debug, Default)]
pub struct MemoryKeyLog(Arc<Mutex<String>>);

impl MemoryKeyLog {
    pub fn key_log(&self) -> Option<KeyLog> {
        Some(KeyLog::new(self.clone()))
    }

    pub fn text(&self) -> String {
        self.0.lock().unwrap().clone()
    }

    pub fn create_record_protection(&self, label: &str) -> Option<RecordProtection> {
        let text = self.0.lock().unwrap();
        let line = text.lines().find(|line| line.starts_with(label))?;
        Some(RecordProtection::new(hex::decode(line.rsplit(' ').next()?).unwrap()))
    }
}

impl Write for MemoryKeyLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().push_str(str::from_utf8(bytes).unwrap());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
