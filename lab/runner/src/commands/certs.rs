//! `certs`: a new chain, its key and its root, as files.

use std::fs;
use std::path::PathBuf;

use clap::Args;
use pqlab_crypto::Kernels;
use pqlab_tls::Profile;

use super::tls_options::convert_chain_error;
use crate::error::Error;
use crate::output::write_line;
use crate::protocol::Event;

#[derive(Args)]
pub struct Options {
    /// The leaf's algorithm
    #[arg(long, value_name = "NAME")]
    signature: String,
    /// The CAs' algorithm [default: the leaf's, or mldsa44 for a Merkle Tree Certificate]
    #[arg(long, value_name = "NAME")]
    ca_signature: Option<String>,
    /// x509, mtc-standalone, mtc-landmark or raw-public-key [default: x509]
    #[arg(long, value_name = "NAME")]
    certificate_type: Option<String>,
    /// How many cosignatures a standalone Merkle Tree Certificate has [default: 2]
    #[arg(long, value_name = "N")]
    cosignatures: Option<usize>,
    /// How many hashes its inclusion proof has [default: 12, or 23 for mtc-landmark]
    #[arg(long, value_name = "N")]
    proof_depth: Option<usize>,
    /// How many CAs are in chain.pem [default: 1 for x509]
    #[arg(long, value_name = "N")]
    intermediates: Option<usize>,
    /// Pads the chain to this many DER bytes
    #[arg(long, value_name = "BYTES")]
    chain_size: Option<usize>,
    /// How many certificate timestamps the leaf holds [default: 0]
    #[arg(long, value_name = "N")]
    scts: Option<usize>,
    /// Also writes ocsp.der, a response for `serve --ocsp` to staple
    #[arg(long)]
    ocsp: bool,
    /// Replaces the files of an earlier `certs`. Other keys are never replaced
    #[arg(long)]
    replace: bool,
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn run(options: &Options) -> Result<(), Error> {
    let (key_path, ocsp_path) = (options.out.join("key.pem"), options.out.join("ocsp.der"));
    let mut protected_paths = [&key_path].into_iter().chain(options.ocsp.then_some(&ocsp_path));
    if let Some(path) = protected_paths.find(|path| path.exists() && !options.replace) {
        let path = path.display();
        let message = format!("{path} exists: choose another directory, or add --replace");
        return Err(Error::input(message).with_key("--out"));
    }
    let profile = Profile {
        signature: Some(options.signature.trim().to_owned()),
        ca_signature: options.ca_signature.as_ref().map(|name| name.trim().to_owned()),
        certificate_type: options.certificate_type.clone(),
        cosignatures: options.cosignatures,
        proof_depth: options.proof_depth,
        intermediates: options.intermediates,
        chain_size: options.chain_size,
        scts: options.scts,
        ocsp: Some(options.ocsp),
        ..Profile::default()
    };
    let credentials = profile.issue_credentials(Kernels::default()).map_err(convert_chain_error)?;
    credentials.write(&options.out).map_err(|error| Error::input(error).with_key("--out"))?;
    let (identity, _) = &credentials.list_credentials()[0];
    if let Some(response) = &identity.ocsp {
        fs::write(&ocsp_path, response).map_err(|error| {
            Error::input(format!("{}: {error}", ocsp_path.display())).with_key("--out")
        })?;
    }
    write_line(&Event::Issued { chain_bytes: identity.chain_bytes() })
}
