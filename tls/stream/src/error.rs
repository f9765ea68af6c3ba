//! The errors of an endpoint.

use std::io;
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Tls(#[from] pqlab_tls::Error),
    /// The text names the phase, such as "during the handshake".
    #[error("the peer closed the connection {0}")]
    Closed(&'static str),
    /// The peer violated the protocol that runs over TLS.
    #[error("{0}")]
    Application(String),
    /// The message of an endpoint that is an external process.
    #[error("{0}")]
    External(String),
    #[error("the handshake did not finish within {0:?}")]
    HandshakeTimeout(Duration),
    #[error("the peer made no progress for {0:?}")]
    IdleTimeout(Duration),
}
