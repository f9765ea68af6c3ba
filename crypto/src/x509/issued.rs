//! A newly issued chain, and its PEM files.

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use der::Decode;
use rustls_pki_types::CertificateDer;
use x509_cert::Certificate;
use zeroize::Zeroizing;

use super::{
    certificate_ref::CertificateRef,
    encoding::WELL_FORMED_MESSAGE,
    error::{FileError, FileErrorKind},
    identity::Identity,
    pem::{encode_block, read_certificates},
    roots::Roots,
};
use crate::{Kernels, SigningKey};

/// The prefix of each generated CA name, by which [`IssuedChain::write`] recognises its own files.
pub(super) const CA_NAME_PREFIX: &str = "CN=pqlab ";
pub(crate) const FILE_NAMES: [&str; 3] = ["ca.pem", "chain.pem", "key.pem"];

/// A new identity and its root certificate.
#[derive(Clone, Debug)]
pub struct IssuedChain {
    pub identity: Identity,
    pub root: CertificateDer<'static>,
}

impl IssuedChain {
    pub fn roots(&self) -> Roots {
        Roots::new(&self.list_trusted_certificates()).expect(WELL_FORMED_MESSAGE)
    }

    /// Writes ca.pem, chain.pem and key.pem (mode 0600) to `directory`. It replaces existing files
    /// only if all three are from an earlier call.
    pub fn write(&self, directory: &Path) -> Result<(), FileError> {
        write_files(directory, &self.encode_files(), &self.identity.key, contains_generated_files)
    }

    /// The text of ca.pem and of chain.pem.
    pub(crate) fn encode_files(&self) -> [String; 2] {
        [&self.list_trusted_certificates(), &self.identity.chain]
            .map(|list| encode_certificates(list))
    }

    /// `root`, preceded by the chain's last certificate if that is self-signed: verifiers accept a
    /// self-signed leaf only if they trust that exact certificate.
    fn list_trusted_certificates(&self) -> Vec<CertificateDer<'static>> {
        let self_signed_certificate = self.identity.chain.last().filter(|der| {
            **der != self.root && CertificateRef::parse(der).is_ok_and(|last| last.is_self_issued())
        });
        self_signed_certificate.into_iter().chain([&self.root]).cloned().collect()
    }
}

/// Writes the three files. If any exists, `is_replaceable` must hold for `directory`.
pub(crate) fn write_files(
    directory: &Path,
    [roots, chain]: &[String; 2],
    key: &SigningKey,
    is_replaceable: fn(&Path) -> bool,
) -> Result<(), FileError> {
    let paths = FILE_NAMES.map(|name| directory.join(name));
    let existing_path = paths.iter().find(|path| path.symlink_metadata().is_ok());
    if let Some(path) = existing_path.filter(|_| !is_replaceable(directory)) {
        return Err(FileError::new(path, FileErrorKind::WouldOverwrite));
    }
    fs::create_dir_all(directory).map_err(|error| FileError::new(directory, error))?;
    let key = Zeroizing::new(encode_block("PRIVATE KEY", key.pkcs8()));
    let contents = [(roots, 0o644), (chain, 0o644), (&*key, 0o600)];
    for (path, (text, mode)) in paths.iter().zip(contents) {
        replace_file(path, text, mode).map_err(|error| FileError::new(path, error))?;
    }
    Ok(())
}

fn encode_certificates(certificates: &[CertificateDer]) -> String {
    certificates.iter().map(|der| encode_block("CERTIFICATE", der)).collect()
}

pub(crate) fn contains_generated_files(directory: &Path) -> bool {
    let [ca_path, chain_path, key_path] = FILE_NAMES.map(|name| directory.join(name));
    let is_generated = |der: &CertificateDer| {
        Certificate::from_der(der).is_ok_and(|certificate| {
            certificate.tbs_certificate().issuer().to_string().starts_with(CA_NAME_PREFIX)
        })
    };
    read_certificates(&ca_path).is_ok_and(|roots| roots.iter().all(is_generated))
        && Identity::from_pem_files(Kernels::default(), &chain_path, &key_path)
            .is_ok_and(|identity| identity.chain.iter().all(is_generated))
}

/// Creates a new file, since an existing one would keep its mode.
fn replace_file(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    if path.exists() {
        fs::remove_file(path)?;
    }
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(path)?
        .write_all(text.as_bytes())
}
