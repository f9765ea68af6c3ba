//! Errors that name the variant key to change.

use std::fmt::Display;

use pqlab_crypto::mtc::IssueError;
use pqlab_crypto::{ChainError, TemplateError, VerifyError};

pub(super) type Result<T> = std::result::Result<T, ProfileError>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {message}")]
pub struct ProfileError {
    /// The variant key whose value is invalid.
    pub key: &'static str,
    pub message: String,
}

impl ProfileError {
    pub(super) fn new(key: &'static str, message: impl Display) -> Self {
        Self { key, message: message.to_string() }
    }
}

/// Fails with `message` for the first of `keys` that is set.
pub(super) fn reject_set_keys(
    keys: impl IntoIterator<Item = (&'static str, bool)>,
    message: impl Display,
) -> Result<()> {
    match keys.into_iter().find(|(_, is_set)| *is_set) {
        Some((key, _)) => Err(ProfileError::new(key, message)),
        None => Ok(()),
    }
}

impl From<IssueError> for ProfileError {
    fn from(error: IssueError) -> Self {
        let key = match error {
            IssueError::CosignatureCount { .. } | IssueError::TooLarge { .. } => "cosignatures",
            IssueError::ProofDepth { .. } => "proof_depth",
        };
        Self::new(key, error)
    }
}

impl From<ChainError> for ProfileError {
    /// Maps an error about the server's chain to its key.
    fn from(error: ChainError) -> Self {
        use ChainError::*;
        let key = match error {
            RootsFile(_) | Verification(VerifyError::UnknownIssuer) => "ca",
            ChainFile(_) | Verification(_) | MissingHostName | UnsupportedAlgorithm { .. } => {
                "chain"
            }
            KeyFile(_) => "key",
            Template(_) => "like_chain",
            TooManyIntermediates(_) | IntermediatesAboveRoot { .. } => "intermediates",
            TooManyScts(_) | SctsTooLarge(_) => "scts",
            SizeTooSmall { .. } | SizeTooLarge { .. } | SizeNotEncodable(_) => "chain_size",
        };
        let hint = match error {
            Template(TemplateError::LeafOnly { .. }) => {
                "; give the whole chain (`openssl s_client -showcerts` prints it), or set \
                 intermediates to the number of CA certificates to send (0 if the issuer is a root)"
            }
            Template(
                TemplateError::UnsupportedKey { .. } | TemplateError::UnsupportedSignature { .. },
            ) => "; set signature to replace it",
            _ => "",
        };
        Self::new(key, format_args!("{error}{hint}"))
    }
}
