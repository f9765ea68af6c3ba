//! `serve`: the server alone.

use std::fs::File;
use std::io::Read;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;

use clap::Args;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use pqlab_crypto::{CertificateType, TrustStore, read_credentials};
use pqlab_netns::Side;
use pqlab_server::{ConnectionReport, Service};
use pqlab_tls::{Credential, ServerConfig, TicketKey, create_verifier};
use serde::Serialize;

use super::tls_options::{TlsOptions, convert_chain_error, open_key_log};
use crate::error::Error;
use crate::negotiated::NegotiatedDetails;
use crate::output::write_line;
use crate::protocol::Event;

/// Further lines for a slow reader are dropped and counted, so that serving never blocks.
const MAX_QUEUED_LINES: usize = 4096;
const MAX_OCSP_BYTES: usize = 65_000;

#[derive(Args)]
#[command(after_help = "With SSLKEYLOGFILE set, the traffic secrets are appended to that file.")]
pub struct Options {
    /// The certificates, leaf first; or Merkle Tree Certificates, each after its properties; or a
    /// raw public key
    #[arg(long, value_name = "FILE")]
    chain: PathBuf,
    /// The leaf's private key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// 0 selects any free port
    #[arg(long)]
    port: u16,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// Requires a client certificate under these roots, or one of these raw public keys
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// Staples this DER OCSP response for clients that ask
    #[arg(long, value_name = "FILE")]
    ocsp: Option<PathBuf>,
    /// Sends session tickets, and accepts them
    #[arg(long)]
    resume: bool,
    /// Prints a line for every connection as it ends, and not only for those that fail
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    tls_options: TlsOptions,
}

#[derive(Serialize)]
#[serde(tag = "event", rename = "connection")]
struct ConnectionEvent {
    peer: SocketAddr,
    error: Option<String>,
    server_name: Option<String>,
    #[serde(flatten)]
    negotiated: NegotiatedDetails,
    /// Lines before this one that were dropped because the output was not read.
    #[serde(skip_serializing_if = "Option::is_none")]
    lines_dropped: Option<u64>,
}

pub fn run(options: &Options) -> Result<(), Error> {
    let config = Arc::new(options.build_config()?);
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit)?;
    pqlab_crypto::warm_up();

    let Options { host, port, .. } = options;
    let service = (host.as_str(), *port)
        .to_socket_addrs()
        .map(|mut addresses| addresses.next().expect("a lookup finds one or fails"))
        .and_then(|address| Service::bind(address, config, options.tls_options.get_timeouts()))
        .map_err(|error| Error::input(format!("cannot listen on {host}, port {port}: {error}")))?;
    let address = service.address()?;
    write_line(&Event::Listening { url: format!("https://{address}/"), port: address.port() })?;

    let (event_sender, event_receiver) = mpsc::sync_channel::<ConnectionEvent>(MAX_QUEUED_LINES);
    thread::spawn(move || {
        event_receiver.iter().try_for_each(|connection_event| write_line(&connection_event))
    });
    let mut dropped_count = 0;
    let Err(error) = service.run(|ConnectionReport { peer, tls, error }| {
        if options.verbose || error.is_some() {
            let connection_event = ConnectionEvent {
                peer,
                error: error.map(|error| error.to_string()),
                server_name: tls.server_name.clone(),
                negotiated: NegotiatedDetails::new(Side::Server, tls),
                lines_dropped: (dropped_count > 0).then_some(dropped_count),
            };
            dropped_count =
                event_sender.try_send(connection_event).map_or(dropped_count + 1, |()| 0);
        }
    });
    Err(error.into())
}

impl Options {
    fn build_config(&self) -> Result<ServerConfig, Error> {
        let (tls_options, kernels) = (&self.tls_options, self.tls_options.parse_kernels()?);
        let mut credentials =
            read_credentials(kernels, &self.chain, &self.key).map_err(convert_chain_error)?;
        if let Some(path) = &self.ocsp {
            let response = read_ocsp(path)?;
            for (identity, _) in &mut credentials {
                if identity.certificate_type() == CertificateType::RawPublicKey {
                    return Err(Error::input("a raw public key has no status").with_key("--ocsp"));
                }
                identity.ocsp = Some(response.clone());
            }
        }
        let default_config = ServerConfig::with_credentials(Credential::create_list(credentials));
        let client_trust_store = self.client_ca.as_deref().map(TrustStore::from_pem_file);
        Ok(ServerConfig {
            groups: tls_options.parse_groups()?.unwrap_or_else(|| default_config.groups.clone()),
            ciphers: tls_options.parse_ciphers()?,
            alpn: tls_options.parse_alpn()?,
            record_size: tls_options.record_size,
            kernels,
            client_verifier: client_trust_store
                .transpose()
                .map_err(|error| Error::input(error).with_key("--client-ca"))?
                .map(create_verifier),
            compression: tls_options.parse_compression()?,
            ticket_key: self.resume.then(TicketKey::generate),
            key_log: open_key_log()?,
            ..default_config
        })
    }
}

fn read_ocsp(path: &Path) -> Result<Vec<u8>, Error> {
    const DER_SEQUENCE_TAG: u8 = 0x30;
    let to_error = |cause| Error::input(format!("{}: {cause}", path.display())).with_key("--ocsp");
    let mut response = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_OCSP_BYTES as u64 + 1).read_to_end(&mut response))
        .map_err(|error| to_error(error.to_string()))?;
    if response.first() != Some(&DER_SEQUENCE_TAG) || response.len() > MAX_OCSP_BYTES {
        let message = format!("expected a DER OCSP response of at most {MAX_OCSP_BYTES} bytes");
        return Err(to_error(message));
    }
    Ok(response)
}
