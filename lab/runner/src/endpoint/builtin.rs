//! pqlab's own client and server.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;

use pqlab_client::{Fetch, Request};
use pqlab_server::ServerConnection;
use pqlab_tls::Peers;

use super::sample_endpoint::SampleEndpoint;

/// The builtin server's port, for every variant.
pub const SERVER_PORT: u16 = 443;

const MAX_UNSENT_BYTES: u32 = 512 << 10;

impl SampleEndpoint for Fetch {}

impl SampleEndpoint for ServerConnection {}

/// A fetch that ends with the handshake.
pub fn build_handshake_request(peers: &Peers) -> Request {
    Request {
        config: peers.client.clone(),
        server_name: peers.server_name.clone(),
        ticket: peers.ticket.clone(),
        authority: peers.server_name.clone(),
        path: None,
        body_bytes: 0,
    }
}

/// For the sender of a body in a corrected sample. Filling a send buffer of megabytes at once would
/// delay the shard's packets. An uncorrected sample needs that buffer to cover its late steps.
pub fn limit_write_bursts(socket: &impl AsFd, body_bytes: u64) -> io::Result<()> {
    match body_bytes > MAX_UNSENT_BYTES.into() {
        true => pqlab_stream::limit_unsent_bytes(socket, MAX_UNSENT_BYTES),
        false => Ok(()),
    }
}

/// Dropping the client resets its connection, so that no packet outlives the sample.
pub fn start_client(server_address: SocketAddr, request: Arc<Request>) -> io::Result<Fetch> {
    let mut fetch = Fetch::start(server_address, request)?;
    pqlab_stream::reset_on_close(fetch.socket())?;
    Ok(fetch)
}
