//! The errors of issuing, reading and verifying chains.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::limits::{MAX_CERTIFICATE_LEN, MAX_INTERMEDIATES, MAX_PEM_FILE_LEN, MAX_SCTS};
use crate::{SignatureAlgorithm, mtc::MtcError};

/// Why a chain cannot be issued, read or used.
#[derive(Debug, thiserror::Error)]
pub enum ChainError {
    #[error(transparent)]
    ChainFile(FileError),
    #[error(transparent)]
    KeyFile(FileError),
    #[error(transparent)]
    RootsFile(FileError),
    #[error(transparent)]
    Template(#[from] TemplateError),
    #[error(transparent)]
    Verification(#[from] VerifyError),
    #[error(
        "the leaf has no subjectAltName with a host name or address, \
         and clients ignore the common name; reissue it with \
         `openssl req -addext subjectAltName=DNS:localhost` (and `-copy_extensions copy` if \
         `openssl x509 -req` signs the request), or copy it with like_chain"
    )]
    MissingHostName,
    #[error("the algorithm of the {field} of {subject:?} ({algorithm}) is unsupported")]
    UnsupportedAlgorithm { subject: String, field: &'static str, algorithm: String },
    #[error("{0} intermediates exceed the limit of {MAX_INTERMEDIATES}")]
    TooManyIntermediates(usize),
    #[error(
        "{requested} intermediates were requested, but the chain to copy ends in a self-signed \
         certificate; expected at most {available}"
    )]
    IntermediatesAboveRoot { requested: usize, available: usize },
    #[error("{0} SCTs exceed the limit of {MAX_SCTS}")]
    TooManyScts(usize),
    #[error(
        "the SCTs need a certificate of at least {0} bytes; \
         expected at most {MAX_CERTIFICATE_LEN}"
    )]
    SctsTooLarge(usize),
    #[error("{requested} bytes is below this chain's natural size of {natural_size} bytes")]
    SizeTooSmall { requested: usize, natural_size: usize },
    #[error(
        "{requested} bytes is above this chain's limit of {max} bytes: a certificate holds at most \
         {MAX_CERTIFICATE_LEN}, and there may be up to {MAX_INTERMEDIATES} intermediates"
    )]
    SizeTooLarge { requested: usize, max: usize },
    #[error("DER cannot encode this chain in exactly {0} bytes")]
    SizeNotEncodable(usize),
}

/// A file that cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {kind}", path.display())]
pub struct FileError {
    pub path: PathBuf,
    pub kind: FileErrorKind,
}

impl FileError {
    pub(crate) fn new(path: &Path, kind: impl Into<FileErrorKind>) -> Self {
        Self { path: path.to_owned(), kind: kind.into() }
    }
}

/// PEM blocks and certificates are numbered from 1.
#[derive(Debug, thiserror::Error)]
pub enum FileErrorKind {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the file is larger than the limit of {} MiB", MAX_PEM_FILE_LEN >> 20)]
    TooLarge,
    #[error("the file exists and was not written by pqlab; choose another directory")]
    WouldOverwrite,
    #[error("PEM block {0} has a missing or malformed BEGIN line; expected -----BEGIN LABEL-----")]
    MalformedBeginLine(usize),
    #[error("PEM block {number} has no END line; expected -----END {label}-----")]
    MissingEndLine { number: usize, label: String },
    #[error("PEM block {0} is not base64")]
    InvalidBase64(usize),
    #[error(
        "PEM block {number} has the label {label:?}; expected a certificate or a private key, \
         so convert or remove the block"
    )]
    UnexpectedLabel { number: usize, label: String },
    #[error("no certificate: expected a PEM block that begins -----BEGIN CERTIFICATE-----")]
    NoCertificate,
    #[error(
        "the file is {format}; expected PEM, so convert it with `openssl {arguments} -in FILE -out FILE.pem`"
    )]
    NeedsConversion { format: &'static str, arguments: &'static str },
    #[error(transparent)]
    Certificate(#[from] CertificateError),
    #[error("{0} certificates are more than a leaf and {MAX_INTERMEDIATES} intermediates")]
    TooManyCertificates(usize),
    #[error("the key's certificate must come first, and is number {0}")]
    LeafNotFirst(usize),
    #[error("expected one PEM private key (PKCS #8, PKCS #1 or SEC 1), found {0}")]
    WrongKeyCount(usize),
    #[error("the key is encrypted: decrypt it with `openssl pkey`")]
    EncryptedKey,
    #[error("the key is damaged, or is none of {}", list_signature_algorithms())]
    UnsupportedKey,
    #[error("the key's algorithm, {0}, is unsupported; expected one of {list}", list = list_signature_algorithms())]
    UnsupportedKeyAlgorithm(String),
    #[error("the key does not match the first certificate in {}", .0.display())]
    KeyMismatch(PathBuf),
    #[error("{0}")]
    InvalidCredentials(&'static str),
}

fn list_signature_algorithms() -> String {
    let names = SignatureAlgorithm::all().iter().map(|algorithm| algorithm.name);
    names.collect::<Vec<_>>().join(", ")
}

/// A certificate that cannot be parsed. Certificates are numbered from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CertificateError {
    #[error("certificate {number} has {len} bytes; expected at most {MAX_CERTIFICATE_LEN}")]
    TooLarge { number: usize, len: usize },
    #[error("certificate {number} is malformed: {reason}")]
    Malformed { number: usize, reason: String },
}

/// Why a chain cannot be cloned. Certificates are numbered from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TemplateError {
    #[error("the chain has no leaf; expected a certificate that issued none of the others")]
    NoLeaf,
    #[error(transparent)]
    Certificate(#[from] CertificateError),
    #[error("the chain has {0} intermediates; expected at most {MAX_INTERMEDIATES}")]
    TooManyIntermediates(usize),
    #[error("the chain has only a leaf, and lacks its issuer {issuer:?}")]
    LeafOnly { issuer: String },
    #[error(
        "the chain lacks {issuer:?}, the issuer of certificate {number}; add it, or remove \
         certificate {unused_number} if that is from another chain"
    )]
    MissingIssuer { number: usize, issuer: String, unused_number: usize },
    #[error("certificate {0} is a duplicate, or is not on the leaf's path to a root; remove it")]
    NotOnPath(usize),
    #[error("the algorithm of certificate {number}'s key, {algorithm}, is unsupported")]
    UnsupportedKey { number: usize, algorithm: String },
    #[error("the algorithm of certificate {number}'s signature ({algorithm}) is unsupported")]
    UnsupportedSignature { number: usize, algorithm: String },
    #[error("the leaf's SCT list is malformed")]
    MalformedSctList,
    #[error("certificate {number} cannot be copied at its exact size of {len} bytes")]
    SizeNotEncodable { number: usize, len: usize },
}

/// Why a peer is not authenticated.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VerifyError {
    #[error("the peer sent no certificate")]
    NoCertificate,
    #[error("the chain does not lead to a trusted root")]
    UnknownIssuer,
    #[error("the raw public key is not one of the trusted keys")]
    UnknownKey,
    #[error(transparent)]
    Mtc(#[from] MtcError),
    #[error("a certificate expired at {0}")]
    Expired(String),
    #[error("a certificate is not valid until {0}")]
    NotYetValid(String),
    #[error("the certificate is not valid for {0}")]
    WrongName(String),
    #[error("the certificate's extended key usage does not allow this role")]
    WrongPurpose,
    #[error("the leaf's keyUsage extension lacks digitalSignature")]
    MissingDigitalSignature,
    #[error("an issuer's keyUsage extension lacks keyCertSign")]
    MissingKeyCertSign,
    #[error("a certificate has a key or a signature of an algorithm that pqlab lacks")]
    UnsupportedAlgorithm,
    #[error("a certificate's signature does not verify")]
    BadCertificateSignature,
    #[error("a certificate is not acceptable ({0})")]
    BadCertificate(String),
    #[error(transparent)]
    Sct(#[from] SctError),
    #[error(transparent)]
    Ocsp(#[from] OcspError),
    #[error("signature scheme {0:#06x} was not offered, or does not match the certificate's key")]
    WrongScheme(u16),
    #[error("the CertificateVerify signature does not verify")]
    BadSignature,
}

/// SCTs are numbered from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SctError {
    #[error("the leaf's SCT list is missing or malformed")]
    Malformed,
    #[error("SCT {0} is from a log that the root certificate does not list")]
    UnknownLog(usize),
    #[error("the timestamp of SCT {0} is in the future")]
    FutureTimestamp(usize),
    #[error("the signature of SCT {0} does not verify")]
    BadSignature(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OcspError {
    #[error("the stapled OCSP response is malformed; expected a successful basic response")]
    Malformed,
    #[error("the stapled OCSP response's responder is not the leaf's issuer")]
    WrongResponder,
    #[error("the stapled OCSP response's signature does not verify")]
    BadSignature,
    #[error("the stapled OCSP response has no entry with the leaf's certificate ID")]
    WrongCertificate,
    #[error("the stapled OCSP response is not valid until {0}")]
    NotYetValid(der::DateTime),
    #[error("the stapled OCSP response expired at {0}")]
    Expired(der::DateTime),
    #[error("the stapled OCSP response gives the leaf's status as revoked")]
    Revoked,
    #[error("the stapled OCSP response gives the leaf's status as unknown")]
    UnknownStatus,
}
