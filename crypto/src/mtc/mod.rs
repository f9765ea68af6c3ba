//! Merkle Tree Certificates (draft-ietf-plants-merkle-tree-certs-09), and the trust anchor IDs
//! that select them (draft-ietf-tls-trust-anchor-ids-08).
//!
//! An MTC is an X.509 certificate whose signature is a [`Proof`] that its entry is in the CA's
//! log. [`MtcSpec`] issues one, and [`MtcRoots`] verifies it.

mod authority;
mod certificate;
mod cosigner;
mod error;
mod issue;
mod log;
mod proof;
mod properties;
mod subtree;
mod trust_anchor_id;
mod verify;

pub use certificate::{Mtc, is_mtc};
pub use error::{IssueError, MtcError};
pub use issue::{IssuedMtc, MAX_COSIGNATURES, MAX_PROOF_DEPTH, MtcSpec};
pub use proof::{Cosignature, Proof};
pub use properties::CertificateProperties;
pub use subtree::{NodeHash, Subtree};
pub use trust_anchor_id::TrustAnchorId;
pub use verify::MtcRoots;

#[cfg(test)]
mod tests;
