//! Connection errors. Each error determines its alert, so that the two are always consistent.

use crate::Alert;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The peer's message cannot be decoded.
    #[error("the peer sent a malformed message: {0}")]
    Malformed(&'static str),
    /// The peer's message decodes, but violates the protocol.
    #[error("the peer violated the protocol: {1} ({0})")]
    Misbehaved(Alert, &'static str),
    /// The peer conforms, but the two sides have no value of some parameter in common.
    #[error("the peer is incompatible: {1} ({0})")]
    Incompatible(Alert, &'static str),
    /// The peer's chain or signature was rejected.
    #[error("the peer was not authenticated: {1} ({0})")]
    Untrusted(Alert, String),
    /// The peer aborted the connection with this alert.
    #[error("the peer sent the alert {alert}{hint}", alert = .0, hint = .0.hint())]
    PeerAlert(Alert),
    /// A local error: an invalid configuration, or a call in the wrong state.
    #[error("{0}")]
    Local(String),
}

impl Error {
    /// The alert to send for this error. A received alert gets no reply.
    pub fn alert(&self) -> Option<Alert> {
        match self {
            Self::Malformed(_) => Some(Alert::DECODE_ERROR),
            Self::Misbehaved(alert, _)
            | Self::Incompatible(alert, _)
            | Self::Untrusted(alert, _) => Some(*alert),
            Self::PeerAlert(_) => None,
            Self::Local(_) => Some(Alert::INTERNAL_ERROR),
        }
    }

    pub(crate) fn illegal_parameter(reason: &'static str) -> Self {
        Self::Misbehaved(Alert::ILLEGAL_PARAMETER, reason)
    }

    pub(crate) fn unexpected_message(reason: &'static str) -> Self {
        Self::Misbehaved(Alert::UNEXPECTED_MESSAGE, reason)
    }

    pub(crate) fn missing_extension(reason: &'static str) -> Self {
        Self::Misbehaved(Alert::MISSING_EXTENSION, reason)
    }

    pub(crate) fn unsupported_extension(reason: &'static str) -> Self {
        Self::Misbehaved(Alert::UNSUPPORTED_EXTENSION, reason)
    }

    pub(crate) fn local(cause: impl ToString) -> Self {
        Self::Local(cause.to_string())
    }
}
