//! PEM files (RFC 7468).
//!
//! Library parsers silently skip a block that has an unknown label, is indented, follows a byte
//! order mark, or starts on the previous block's last line. This parser accounts for every block.

use std::{fs::File, io::Read, path::Path};

use base64ct::{Base64Unpadded, Encoding};
use der::{Decode, Reader, SliceReader, pem::LineEnding};
use rustls_pki_types::CertificateDer;
use x509_cert::Certificate;
use zeroize::Zeroizing;

use super::{
    algorithm_names::describe_unsupported_private_key,
    encoding::WELL_FORMED_MESSAGE,
    error::{CertificateError, FileError, FileErrorKind},
    limits::{MAX_CERTIFICATE_LEN, MAX_PEM_FILE_LEN},
};
use crate::{Kernels, SigningKey};

const BEGIN_PREFIX: &str = "-----BEGIN ";
const BOUNDARY_SUFFIX: &str = "-----";
/// Text outside a block that contains one of these is the rest of a block with a bad BEGIN line.
const BOUNDARY_FRAGMENTS: [&str; 2] = ["-----END ", "BEGIN CERTIFICATE"];
const PRIVATE_KEY_LABELS: [&str; 3] = ["PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"];

struct Block<'a> {
    /// From 1.
    number: usize,
    label: &'a str,
    body: &'a str,
}

impl Block<'_> {
    fn decode_body(&self) -> Result<Zeroizing<Vec<u8>>, FileErrorKind> {
        let mut base64 = Zeroizing::new(String::with_capacity(self.body.len()));
        base64.extend(self.body.split_whitespace());
        let decode_result = Base64Unpadded::decode_vec(base64.trim_end_matches('='));
        decode_result.map(Zeroizing::new).map_err(|_| FileErrorKind::InvalidBase64(self.number))
    }

    /// A private key or its parameters, which servers often keep in one file with the chain.
    fn is_key_material(&self) -> bool {
        self.label.ends_with("PRIVATE KEY")
            || matches!(self.label, "EC PARAMETERS" | "DH PARAMETERS")
    }

    fn is_encrypted_key(&self) -> bool {
        self.label == "ENCRYPTED PRIVATE KEY" || self.body.contains("Proc-Type: 4,ENCRYPTED")
    }
}

/// Returns the certificates in a PEM file, in order. Private keys and their parameters are
/// ignored, and any other block is an error.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, FileError> {
    Ok(read_blocks(path, &[])?.into_iter().map(|(_, der)| der).collect())
}

/// A certificate, or one of the extra labels of [`read_blocks`] and its block's content.
type LabelledBlock = (Option<&'static str>, CertificateDer<'static>);

/// Like [`read_certificates`], and also returns the blocks that have one of `extra_labels`.
pub(crate) fn read_blocks(
    path: &Path,
    extra_labels: &[&'static str],
) -> Result<Vec<LabelledBlock>, FileError> {
    let blocks = read_text(path).and_then(|text| decode_certificates(&text, extra_labels));
    blocks.map_err(|kind| FileError::new(path, kind))
}

/// Returns the only private key in a PEM file.
pub(crate) fn read_key(kernels: Kernels, path: &Path) -> Result<SigningKey, FileError> {
    let key = read_text(path).and_then(|text| decode_key(kernels, &text));
    key.map_err(|kind| FileError::new(path, kind))
}

/// Parses the certificate that has this `number` in its chain.
pub(crate) fn parse_certificate(
    number: usize,
    der: &[u8],
) -> Result<Certificate, CertificateError> {
    if der.len() > MAX_CERTIFICATE_LEN {
        return Err(CertificateError::TooLarge { number, len: der.len() });
    }
    Certificate::from_der(der)
        .map_err(|error| CertificateError::Malformed { number, reason: error.to_string() })
}

pub(crate) fn encode_block(label: &str, der: &[u8]) -> String {
    der::pem::encode_string(label, LineEnding::LF, der).expect(WELL_FORMED_MESSAGE)
}

fn decode_certificates(
    text: &str,
    extra_labels: &[&'static str],
) -> Result<Vec<LabelledBlock>, FileErrorKind> {
    let mut certificates = Vec::new();
    for block in split_blocks(text)? {
        let extra_label = extra_labels.iter().copied().find(|label| *label == block.label);
        let der = match block.label {
            _ if extra_label.is_some() => block.decode_body()?.to_vec(),
            "CERTIFICATE" | "X509 CERTIFICATE" | "X.509 CERTIFICATE" => {
                block.decode_body()?.to_vec()
            }
            // OpenSSL's format: the certificate, then optional trust settings.
            "TRUSTED CERTIFICATE" => SliceReader::new(&block.decode_body()?)
                .and_then(|mut reader| Ok(reader.tlv_bytes()?.to_vec()))
                .map_err(|error| CertificateError::Malformed {
                    number: certificates.len() + 1,
                    reason: error.to_string(),
                })?,
            "PKCS7" | "CMS" | "PKCS #7 SIGNED DATA" => {
                let (format, arguments) = ("PKCS #7", "pkcs7 -print_certs");
                return Err(FileErrorKind::NeedsConversion { format, arguments });
            }
            _ if block.is_key_material() => continue,
            label => {
                let (number, label) = (block.number, label.to_owned());
                return Err(FileErrorKind::UnexpectedLabel { number, label });
            }
        };
        certificates.push((extra_label, der.into()));
    }
    if certificates.is_empty() {
        return Err(FileErrorKind::NoCertificate);
    }
    Ok(certificates)
}

fn decode_key(kernels: Kernels, text: &str) -> Result<SigningKey, FileErrorKind> {
    let mut blocks = split_blocks(text)?;
    if blocks.iter().any(Block::is_encrypted_key) {
        return Err(FileErrorKind::EncryptedKey);
    }
    blocks.retain(|block| PRIVATE_KEY_LABELS.contains(&block.label));
    let [block] = &blocks[..] else {
        return Err(FileErrorKind::WrongKeyCount(blocks.len()));
    };
    let der = block.decode_body()?;
    SigningKey::from_der(kernels, &der).ok_or_else(|| {
        describe_unsupported_private_key(&der)
            .map_or(FileErrorKind::UnsupportedKey, FileErrorKind::UnsupportedKeyAlgorithm)
    })
}

fn split_blocks(text: &str) -> Result<Vec<Block<'_>>, FileErrorKind> {
    let check_text_before_block = |text: &str, number| {
        let has_fragment = BOUNDARY_FRAGMENTS.iter().any(|fragment| text.contains(fragment));
        (!has_fragment).ok_or(FileErrorKind::MalformedBeginLine(number))
    };
    let mut sections = text.split(BEGIN_PREFIX);
    check_text_before_block(sections.next().unwrap_or_default(), 1)?;
    let mut blocks = Vec::new();
    for (number, section) in (1..).zip(sections) {
        let (label, content) = section
            .split_once(BOUNDARY_SUFFIX)
            .filter(|(label, _)| !label.contains(['\r', '\n']))
            .ok_or(FileErrorKind::MalformedBeginLine(number))?;
        let (body, trailing_text) = content
            .split_once(&format!("-----END {label}{BOUNDARY_SUFFIX}"))
            .ok_or_else(|| FileErrorKind::MissingEndLine { number, label: label.to_owned() })?;
        check_text_before_block(trailing_text, number + 1)?;
        blocks.push(Block { number, label, body });
    }
    Ok(blocks)
}

fn read_text(path: &Path) -> Result<Zeroizing<String>, FileErrorKind> {
    // Preallocated, since reallocation would leave copies of a private key in freed memory.
    let mut bytes = Zeroizing::new(Vec::with_capacity(1 << 16));
    let len = File::open(path)?.take(MAX_PEM_FILE_LEN + 1).read_to_end(&mut bytes)?;
    if len as u64 > MAX_PEM_FILE_LEN {
        return Err(FileErrorKind::TooLarge);
    }
    if let Some((format, arguments)) = identify_binary_format(&bytes) {
        return Err(FileErrorKind::NeedsConversion { format, arguments });
    }
    Ok(Zeroizing::new(String::from_utf8_lossy(&bytes).into_owned()))
}

/// Returns the name of an ASN.1 file's format, and the `openssl` arguments that convert it to PEM.
/// The formats differ in the first field of their outer SEQUENCE.
fn identify_binary_format(bytes: &[u8]) -> Option<(&'static str, &'static str)> {
    let content = match bytes {
        [0x30, 0..0x80, content @ ..] => content,
        [0x30, length @ 0x80..=0x84, rest @ ..] => rest.get(usize::from(length & 0x7f)..)?,
        _ => return None,
    };
    match content {
        [0x30, 0x81..=0x84, ..] => Some(("a DER certificate", "x509 -inform DER")),
        [0x06, ..] => Some(("PKCS #7", "pkcs7 -inform DER -print_certs")),
        [0x02, 1, 3, ..] => Some(("PKCS #12", "pkcs12 -noenc")),
        [0x02, 1, 0 | 1, ..] => Some(("a DER private key", "pkey -inform DER")),
        _ => None,
    }
}
