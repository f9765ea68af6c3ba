//! The [`Endpoint`] trait, and TLS over a non-blocking TCP socket for its implementations.

mod blocking;
mod endpoint;
mod error;
mod socket;
mod stream;
mod timeouts;

pub use blocking::run_to_completion;
pub use endpoint::{Endpoint, Milestone, Next, READ_BUFFER_SIZE};
pub use error::Error;
pub use pqlab_tls as tls;
pub use socket::{TcpStats, connect, limit_unsent_bytes, listen, reset_on_close};
pub use stream::TlsStream;
pub use timeouts::{Deadline, Timeouts};
