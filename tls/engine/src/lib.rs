//! TLS 1.3 (RFC 8446) without sockets or clocks: bytes in, bytes out.
//!
//! A [`Connection`] is created from a [`ClientConfig`] or a [`ServerConfig`]. A [`Profile`] builds
//! a matching pair of those from a variant's keys. It reads files and the clock, so it is behind
//! the default feature `profile`.
//!
//! ```
//! # #[cfg(not(feature = "profile"))] fn main() {}
//! # #[cfg(feature = "profile")] fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let profile = pqlab_tls::Profile::new("X25519MLKEM768", "mldsa44");
//! let (mut client, mut server) = profile.build()?.connect(std::time::SystemTime::now())?;
//! while !server.is_established() {
//!     client.deliver_to(&mut server)?;
//!     server.deliver_to(&mut client)?;
//! }
//! client.send(b"ping")?;
//! client.deliver_to(&mut server)?;
//! assert_eq!(server.plaintext(), b"ping");
//! # Ok(()) }
//! ```
//!
//! `connection` splits received bytes into records and messages. The states in `handshake` parse
//! those with `messages`, and send through `record_layer`.

#![forbid(unsafe_code)]

mod alert;
mod buffer;
mod codec;
mod compression;
mod config;
mod connection;
mod credential;
mod error;
mod handshake;
mod key_log;
mod key_schedule;
mod messages;
#[cfg(feature = "profile")]
mod profile;
mod record;
mod record_layer;
mod summary;
mod ticket;
mod verifier;

pub use pqlab_crypto as crypto;

pub use alert::Alert;
pub use compression::Compression;
pub use config::{ClientConfig, ServerConfig};
pub use connection::Connection;
pub use credential::Credential;
pub use error::Error;
pub use handshake::hello_size::MAX_HELLO_SIZE;
pub use key_log::KeyLog;
pub use messages::{MAX_CERTIFICATE_MESSAGE, MAX_MESSAGE};
#[cfg(feature = "profile")]
pub use profile::{Peers, Profile, ProfileError, parse_groups};
pub use record::{MAX_RECORD_SIZE, MIN_RECORD_SIZE};
pub use summary::{MessageInfo, Summary};
pub use ticket::{Ticket, TicketKey};
pub use verifier::{CertificateVerifier, VerifyResult, create_verifier};

/// The manual's example runs as a doctest.
#[cfg(all(doctest, feature = "profile"))]
#[doc = include_str!("../../../docs/tls.md")]
struct Manual;
