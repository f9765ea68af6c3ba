//! The state machines (RFC 8446, appendix A).
//!
//! A state is named for the message that it expects, and is consumed to produce the next. `client`
//! and `server` list each side's states in protocol order. Both verify the peer's Certificate,
//! CertificateVerify and Finished through `authentication`, which alone can construct the
//! `PeerVerified` token that `established` requires.

mod authentication;
pub(crate) mod client;
mod credential_selection;
mod established;
pub(crate) mod hello_size;
mod keys;
mod negotiation;
#[cfg(test)]
mod rfc8448;
pub(crate) mod server;

use crate::error::Result;
use crate::messages::{HandshakeType, Message};
use crate::record_layer::RecordLayer;

type StateResult = Result<Box<dyn State>>;

pub(crate) trait State: Send {
    /// A message of any other type is rejected before it reaches the state.
    fn expected_types(&self) -> &'static [HandshakeType];
    fn handle_message(
        self: Box<Self>,
        message: Message,
        record_layer: &mut RecordLayer,
    ) -> StateResult;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Client,
    Server,
}
