//! External servers and clients in place of the builtin ones. docs/outside.md is their contract.

mod client;
mod command;
mod process_endpoint;
mod server_pool;

pub use client::ClientProcess;
pub use command::{Commands, MAX_INSTANCES, mount_private_directory};
pub use process_endpoint::ProcessEndpoint;
pub use server_pool::ServerPool;
