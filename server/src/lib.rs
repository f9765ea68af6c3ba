//! HTTP/1.1 over TLS: `GET /bytes/N` returns a body of N bytes.

mod connection;
mod http1;
mod routes;
mod service;

pub use connection::ServerConnection;
pub use service::{ConnectionReport, Service};
