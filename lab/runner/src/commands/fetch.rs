//! `fetch`: the client alone.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use clap::Args;
use http::Uri;
use pqlab_client::{Fetch, Request};
use pqlab_crypto::{TrustStore, read_credentials};
use pqlab_netns::Side;
use pqlab_stream::{Endpoint, Timeouts, run_to_completion};
use pqlab_tls::{ClientConfig, Credential, create_verifier, parse_groups};
use serde::Serialize;

use super::tls_options::{TlsOptions, convert_chain_error, open_key_log};
use crate::error::Error;
use crate::negotiated::NegotiatedDetails;
use crate::output::write_line;
use crate::protocol::to_milliseconds;

#[derive(Args)]
#[command(after_help = "With SSLKEYLOGFILE set, the traffic secrets are appended to that file.")]
pub struct Options {
    /// https://HOST:PORT/PATH
    url: String,
    /// The roots, Merkle Tree CAs or raw public keys to trust
    #[arg(long, value_name = "FILE")]
    ca: PathBuf,
    /// Ignores the latest landmark of each Merkle Tree CA, as a client that missed an update
    #[arg(long)]
    stale_landmarks: bool,
    /// Connects here, and does not look the host up
    #[arg(long, value_name = "IP")]
    address: Option<IpAddr>,
    /// The groups that get a share in the first ClientHello [default: X25519MLKEM768 and X25519,
    /// or the first of --groups]
    #[arg(long, value_name = "A,B")]
    key_shares: Option<String>,
    /// Pads the ClientHello
    #[arg(long, value_name = "BYTES")]
    hello_size: Option<usize>,
    /// The certificates to send if the server asks, in any format that `serve` reads
    #[arg(long, value_name = "FILE", requires = "key")]
    chain: Option<PathBuf>,
    /// Their private key
    #[arg(long, value_name = "FILE", requires = "chain")]
    key: Option<PathBuf>,
    /// Asks for a stapled OCSP response. It is verified if the chain is from `certs --ocsp`
    #[arg(long)]
    ocsp: bool,
    /// Fetches once to get a ticket, and reports on a second fetch that offers it
    #[arg(long)]
    resume: bool,
    /// Sends a POST with a body of this size
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    request_size: u64,
    /// Writes the response's body to this file, once it is complete
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    tls_options: TlsOptions,
}

#[derive(Serialize)]
#[serde(tag = "event", rename = "fetched")]
struct FetchEvent {
    http_status: Option<u16>,
    body_bytes: u64,
    connect_ms: Option<f64>,
    handshake_ms: Option<f64>,
    ttfb_ms: Option<f64>,
    ttlb_ms: Option<f64>,
    #[serde(flatten)]
    negotiated: NegotiatedDetails,
}

pub fn run(options: &Options) -> Result<(), Error> {
    let (mut request, port) = options.build_request()?;
    let host = request.server_name.clone();
    let addresses: Vec<_> = match options.address {
        Some(address) => vec![(address, port).into()],
        None => (host.as_str(), port)
            .to_socket_addrs()
            .map_err(|error| Error::input(format!("{host}: {error}")))?
            .collect(),
    };
    let timeouts = options.tls_options.get_timeouts();
    let to_error = |error| Error::input(format!("{host}, port {port}: {error}"));
    pqlab_crypto::warm_up();

    if options.resume {
        let mut first_fetch =
            fetch_from_any(&addresses, &request, timeouts, false).map_err(to_error)?;
        let no_ticket_error = || Error::input("the server sent no ticket").with_key("--resume");
        request.ticket = Some(first_fetch.take_ticket().ok_or_else(no_ticket_error)?);
    }
    // The body is held in memory, so that the disk is not timed and a failed fetch writes no file.
    let fetch = fetch_from_any(&addresses, &request, timeouts, options.output.is_some())
        .map_err(to_error)?;
    if let Some(path) = &options.output {
        fs::write(path, fetch.captured_body()).map_err(|error| {
            Error::input(format!("{}: {error}", path.display())).with_key("--output")
        })?;
    }
    let tls_summary = fetch.get_tls_summary().expect("it has connected");
    write_line(&FetchEvent {
        http_status: fetch.get_response_status(),
        body_bytes: fetch.get_response_body_bytes(),
        connect_ms: fetch.times.connect.map(to_milliseconds),
        handshake_ms: fetch.times.handshake.map(to_milliseconds),
        ttfb_ms: fetch.times.first_byte.map(to_milliseconds),
        ttlb_ms: fetch.times.last_byte.map(to_milliseconds),
        negotiated: NegotiatedDetails::new(Side::Client, tls_summary),
    })
}

/// Fetches from the first address that accepts a connection. Only that attempt is timed.
fn fetch_from_any(
    addresses: &[SocketAddr],
    request: &Request,
    timeouts: Timeouts,
    should_capture_body: bool,
) -> Result<Fetch, pqlab_stream::Error> {
    let request = Arc::new(request.clone());
    let mut last_error = io::Error::other("the host has no address").into();
    for address in addresses {
        last_error = match Fetch::start(*address, request.clone()) {
            Err(error) => error.into(),
            Ok(mut fetch) => {
                fetch.set_timeouts(timeouts);
                if should_capture_body {
                    fetch.capture_body();
                }
                match run_to_completion(&mut fetch) {
                    Err(error) if fetch.times.connect.is_none() => error,
                    Err(error) => return Err(error),
                    Ok(()) => {
                        fetch.close();
                        return Ok(fetch);
                    }
                }
            }
        };
    }
    Err(last_error)
}

impl Options {
    /// The request, and the port to send it to.
    fn build_request(&self) -> Result<(Request, u16), Error> {
        let invalid_url_error =
            || Error::input(format!("{:?} is not https://HOST:PORT/PATH", self.url));
        let url: Uri = self.url.parse().map_err(|_| invalid_url_error())?;
        let (Some("https"), Some(authority)) = (url.scheme_str(), url.authority()) else {
            return Err(invalid_url_error());
        };
        let port = match authority.as_str().strip_prefix(authority.host()) {
            Some("") => 443,
            Some(_) => authority.port_u16().ok_or_else(invalid_url_error)?,
            None => return Err(invalid_url_error()),
        };
        let query = url.query().map_or(String::new(), |query| format!("?{query}"));
        let request = Request {
            config: Arc::new(self.build_config()?),
            server_name: authority.host().trim_matches(['[', ']']).into(),
            ticket: None,
            authority: authority.to_string(),
            path: Some(format!("{}{query}", url.path())),
            body_bytes: self.request_size,
        };
        Ok((request, port))
    }

    fn read_trust_store(&self) -> Result<TrustStore, Error> {
        match TrustStore::from_pem_file(&self.ca).map_err(convert_chain_error)? {
            trust_store if !self.stale_landmarks => Ok(trust_store),
            TrustStore::Mtc(roots) if roots.has_landmarks() => {
                Ok(TrustStore::Mtc(roots.without_latest_landmarks()))
            }
            _ => {
                let message = format!("{} has no CA with landmarks", self.ca.display());
                Err(Error::input(message).with_key("--stale-landmarks"))
            }
        }
    }

    fn build_config(&self) -> Result<ClientConfig, Error> {
        let (tls_options, kernels) = (&self.tls_options, self.tls_options.parse_kernels()?);
        let mut config = ClientConfig::with_verifier(create_verifier(self.read_trust_store()?));
        let requested_groups = tls_options.parse_groups()?;
        if let Some(groups) = &requested_groups {
            (config.groups, config.key_shares) = (groups.clone(), vec![groups[0]]);
        }
        if let Some(names) = &self.key_shares {
            config.key_shares = parse_groups("--key-shares", names)?;
        }
        for key_share in &config.key_shares {
            if !config.groups.contains(key_share) {
                let message =
                    format!("{} is not among the groups; add it to --groups", key_share.name);
                return Err(Error::input(message).with_key("--key-shares"));
            }
        }
        let identity_paths = self.chain.as_ref().zip(self.key.as_ref());
        let credentials = identity_paths.map(|(chain, key)| read_credentials(kernels, chain, key));
        let credentials = credentials.transpose().map_err(convert_chain_error)?;
        Ok(ClientConfig {
            ciphers: tls_options.parse_ciphers()?,
            alpn: tls_options.parse_alpn()?,
            hello_size: self.hello_size,
            record_size: tls_options.record_size,
            kernels,
            credentials: Credential::create_list(credentials.unwrap_or_default()),
            compression: tls_options.parse_compression()?,
            ocsp: self.ocsp,
            requests_tickets: self.resume,
            key_log: open_key_log()?,
            ..config
        })
    }
}
