//! X.509 chains: issuance, PEM files and verification.

pub(crate) mod algorithm_names;
pub(crate) mod certificate_ref;
pub(crate) mod clone_chain;
pub(crate) mod encoding;
mod error;
pub(crate) mod identity;
pub(crate) mod issue;
pub(crate) mod issued;
pub(crate) mod key_generation;
pub(crate) mod limits;
mod ocsp;
mod parallel;
pub(crate) mod pem;
mod roots;
pub(crate) mod sct;
pub(crate) mod tbs_certificate;
pub(crate) mod template_path;
pub(crate) mod verify;

pub use clone_chain::CloneSpec;
pub use error::{
    CertificateError, ChainError, FileError, FileErrorKind, OcspError, SctError, TemplateError,
    VerifyError,
};
pub use identity::Identity;
pub use issue::ChainSpec;
pub use issued::IssuedChain;
pub use limits::{MAX_CHAIN_LEN, MAX_INTERMEDIATES, MAX_PEM_FILE_LEN, MAX_SCTS};
pub use pem::read_certificates;
pub use roots::Roots;
pub use verify::{PossessionProof, Presentation, Purpose, verify_peer, verify_peer_with_ocsp};
