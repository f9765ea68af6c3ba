//! Timed fetches: one HTTP/1.1 request over a new TLS connection.

mod fetch;
mod http1;

pub use fetch::{Fetch, MilestoneTimes, Request};
