//! Session tickets: the client's stored state, and the server's encryption of its own.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pqlab_crypto::{AeadKey, CipherSuite, Hash, NONCE_LEN, Secret, fill_random};
use zeroize::Zeroizing;

use crate::key_schedule::ResumptionSecret;
use crate::messages::client_hello::PskOffer;
use crate::messages::session_ticket::NewSessionTicket;

/// Seven days, the maximum that RFC 8446 allows (section 4.6.1).
const LIFETIME_S: u32 = 7 * 24 * 3600;
/// A longer ticket is discarded, since the ClientHello's extensions could then exceed 65,535 bytes.
const MAX_TICKET_LEN: usize = 32 << 10;

/// The client's resumption state. pqlab's server is stateless, so a ticket can be reused.
#[derive(Clone)]
pub struct Ticket(Arc<TicketInner>);

struct TicketInner {
    identity: Vec<u8>,
    psk: Secret,
    hash: Hash,
    server_name: String,
    receive_time: SystemTime,
    lifetime: Duration,
    age_add: u32,
}

impl Ticket {
    pub(crate) fn new(
        message: &NewSessionTicket,
        secret: &ResumptionSecret,
        server_name: &str,
        now: SystemTime,
    ) -> Option<Self> {
        (message.lifetime_s > 0 && message.ticket.len() <= MAX_TICKET_LEN).then(|| {
            Self(Arc::new(TicketInner {
                identity: message.ticket.to_vec(),
                psk: secret.derive_psk(message.nonce),
                hash: secret.hash(),
                server_name: server_name.to_owned(),
                receive_time: now,
                lifetime: Duration::from_secs(message.lifetime_s.min(LIFETIME_S).into()),
                age_add: message.age_add,
            }))
        })
    }

    pub(crate) fn hash(&self) -> Hash {
        self.0.hash
    }

    pub(crate) fn psk(&self) -> &[u8] {
        &self.0.psk
    }

    pub(crate) fn is_valid_for(&self, server_name: &str, now: SystemTime) -> bool {
        self.0.server_name == server_name && self.age(now) < self.0.lifetime
    }

    pub(crate) fn offer(&self, now: SystemTime) -> PskOffer<'_> {
        PskOffer {
            identity: &self.0.identity,
            obfuscated_age_ms: (self.age(now).as_millis() as u32).wrapping_add(self.0.age_add),
            binder_len: self.0.hash.output_len(),
        }
    }

    fn age(&self, now: SystemTime) -> Duration {
        now.duration_since(self.0.receive_time).unwrap_or_default()
    }
}

/// The key that encrypts a server's tickets. Clones accept each other's tickets, so configurations
/// that trust different clients must not share one.
#[derive(Clone)]
pub struct TicketKey(Arc<AeadKey>);

/// The server's state in a ticket, apart from the PSK.
#[derive(Clone, Copy)]
pub(crate) struct Session {
    /// The time of the last full handshake, in Unix seconds. Resumption does not update it, which
    /// bounds the total lifetime of successive tickets.
    pub authentication_time_s: u64,
    pub is_client_authenticated: bool,
}

impl Session {
    pub fn new(now: SystemTime, is_client_authenticated: bool) -> Self {
        Self { authentication_time_s: to_unix_seconds(now), is_client_authenticated }
    }

    pub fn remaining_lifetime_s(&self, now: SystemTime) -> u32 {
        let age_s = to_unix_seconds(now).saturating_sub(self.authentication_time_s);
        u64::from(LIFETIME_S).saturating_sub(age_s) as u32
    }
}

fn to_unix_seconds(time: SystemTime) -> u64 {
    let time_since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    time_since_epoch.unwrap_or_default().as_secs()
}

impl TicketKey {
    pub fn generate() -> Self {
        let mut key = Zeroizing::new([0; 32]);
        fill_random(&mut *key);
        let suite = CipherSuite::from_name("AES-256-GCM").expect("it is a TLS 1.3 suite");
        Self(Arc::new(suite.create_key(&*key)))
    }

    /// Appends a NewSessionTicket message.
    pub(crate) fn issue(
        &self,
        out: &mut Vec<u8>,
        secret: &ResumptionSecret,
        session: Session,
        now: SystemTime,
    ) {
        let mut random = [0; NONCE_LEN + 4];
        fill_random(&mut random);
        let [nonce @ .., a, b, c, d] = random;
        // A connection gets one ticket, so its nonce need not vary.
        let ticket_nonce = [0];
        let state = Zeroizing::new(
            [
                &session.authentication_time_s.to_be_bytes()[..],
                &[session.is_client_authenticated.into()],
                &secret.derive_psk(&ticket_nonce),
            ]
            .concat(),
        );
        let mut ticket = nonce.to_vec();
        self.0.seal_append(&nonce, &[], &state, &[], &mut ticket);
        NewSessionTicket {
            lifetime_s: session.remaining_lifetime_s(now),
            age_add: u32::from_be_bytes([a, b, c, d]),
            nonce: &ticket_nonce,
            ticket: &ticket,
        }
        .encode(out);
    }

    /// Decrypts a ticket that this key issued. The length of the PSK identifies its hash.
    pub(crate) fn open(&self, ticket: &[u8]) -> Option<(Session, Secret)> {
        let (nonce, ciphertext) = ticket.split_first_chunk()?;
        let mut state = Zeroizing::new(Vec::new());
        self.0.open_append(nonce, &[], ciphertext, &mut state).ok()?;
        let (&[time @ .., is_client_authenticated], psk) = state.split_first_chunk::<9>()?;
        let session = Session {
            authentication_time_s: u64::from_be_bytes(time),
            is_client_authenticated: is_client_authenticated == 1,
        };
        Some((session, Secret::new(psk)))
    }
}
