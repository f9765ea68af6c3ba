//! The measuring engine that the Python package starts. `protocol` defines what the two exchange.

mod commands;
mod endpoint;
mod error;
mod host;
mod negotiated;
mod output;
mod process;
mod protocol;
mod sweep;
mod variant;

pub use commands::run_command_line;
