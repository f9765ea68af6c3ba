//! The error that ends a subcommand, with its exit code.

use std::fmt::Display;
use std::io;

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Error {
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// The experiment key or the flag whose value caused the error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip)]
    pub exit_code: u8,
}

impl Error {
    /// The input is invalid.
    pub fn input(message: impl Display) -> Error {
        Error { message: message.to_string(), variant: None, key: None, exit_code: 2 }
    }

    /// The input is valid, but this machine cannot run it.
    pub fn machine(message: impl Display) -> Error {
        Error { exit_code: 3, ..Error::input(message) }
    }

    pub fn with_key(self, key: &str) -> Error {
        Error { key: Some(key.into()), ..self }
    }

    pub fn with_variant(self, name: &str) -> Error {
        Error { variant: Some(name.into()), ..self }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::machine(error)
    }
}

impl From<nix::Error> for Error {
    fn from(error: nix::Error) -> Error {
        Error::machine(error)
    }
}

impl From<pqlab_netns::Error> for Error {
    fn from(error: pqlab_netns::Error) -> Error {
        match error {
            pqlab_netns::Error::Parameter { key, message } => Error::input(message).with_key(key),
            other => Error::machine(other),
        }
    }
}

impl From<pqlab_tls::ProfileError> for Error {
    fn from(error: pqlab_tls::ProfileError) -> Error {
        Error::input(error.message).with_key(error.key)
    }
}
