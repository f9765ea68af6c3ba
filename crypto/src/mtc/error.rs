//! The errors of issuing and verifying Merkle Tree Certificates.

/// Why a certificate's [`Proof`](super::Proof) is rejected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MtcError {
    #[error("the Merkle Tree Certificate or its proof is malformed")]
    Malformed,
    #[error("the Merkle Tree Certificate's serial number {0} is outside its CA's range")]
    RevokedSerial(u64),
    #[error("the inclusion proof's length or subtree does not match the certificate's index")]
    InvalidInclusionProof,
    #[error("the inclusion proof does not lead to the trusted landmark subtree's hash")]
    WrongSubtreeHash,
    #[error("the certificate has no cosignature from {0}, and is in no trusted landmark subtree")]
    MissingCosignature(String),
    #[error("the cosignature from {0} does not verify")]
    BadCosignature(String),
}

/// Why an [`MtcSpec`](super::MtcSpec) cannot be issued.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum IssueError {
    #[error("{count} is out of range; expected 1 to {max}")]
    CosignatureCount { count: usize, max: usize },
    #[error("{depth} is out of range; expected 0 to {max}")]
    ProofDepth { depth: usize, max: usize },
    #[error(
        "{cosignatures} cosignatures of {algorithm} need a certificate of at least {len} bytes; \
         expected at most {max}"
    )]
    TooLarge { cosignatures: usize, algorithm: &'static str, len: usize, max: usize },
}
