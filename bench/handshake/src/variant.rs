//! The algorithms and the chain that every stack uses.

use std::path::PathBuf;

use anyhow::{Context, Result};
use pqlab_crypto::{
    CertificateDer, ChainSpec, CipherSuite, Group, Identity, Roots, SignatureAlgorithm,
};
use tempfile::TempDir;

pub struct Variant {
    pub name: &'static str,
    /// The name that clients expect.
    pub host: &'static str,
    pub group: &'static Group,
    /// Go's TLS 1.3 cipher is not configurable, and it selects this one on a CPU with AES
    /// instructions.
    pub cipher: &'static CipherSuite,
    /// A leaf and one intermediate.
    pub identity: Identity,
    pub root_certificate: CertificateDer<'static>,
    pub roots: Roots,
    pub pem_directory: TempDir,
}

impl Variant {
    pub fn create_all() -> Result<[Self; 3]> {
        Ok([
            Self::new("classical", "X25519", "ed25519")?,
            Self::new("hybrid", "X25519MLKEM768", "ed25519")?,
            Self::new("pq", "X25519MLKEM768", "mldsa44")?,
        ])
    }

    fn new(name: &'static str, group_name: &str, signature_name: &str) -> Result<Self> {
        let signature_algorithm =
            SignatureAlgorithm::from_name(signature_name).context("unknown signature")?;
        let issued_chain = ChainSpec::new(signature_algorithm).issue()?;
        let pem_directory = tempfile::tempdir()?;
        issued_chain.write(pem_directory.path())?;
        Ok(Self {
            name,
            host: "localhost",
            group: Group::from_name(group_name).context("unknown group")?,
            cipher: CipherSuite::from_name("AES-128-GCM").context("unknown cipher")?,
            roots: issued_chain.roots(),
            identity: issued_chain.identity,
            root_certificate: issued_chain.root,
            pem_directory,
        })
    }

    /// The root, the chain and the key, as PEM.
    pub fn get_pem_paths(&self) -> [PathBuf; 3] {
        ["ca.pem", "chain.pem", "key.pem"]
            .map(|file_name| self.pem_directory.path().join(file_name))
    }
}
