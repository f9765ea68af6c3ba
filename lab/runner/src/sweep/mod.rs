//! The subcommand `run`: one shard on each core, all taking samples from one schedule.

mod admission;
mod cell;
mod cost_estimate;
mod cpu_profile;
mod lag;
mod progress;
mod receive_window;
mod resources;
mod sample;
mod schedule;
mod session;
mod setup;
mod shard;
mod timeout;
mod workload;

pub use session::serve_requests;
