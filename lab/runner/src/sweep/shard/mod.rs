//! One core's part of a run: clients, servers and a link, all on one thread.

mod active_sample;
mod active_samples;
mod drop_check;
mod event_loop;
mod idle_debt;
mod link_thread;
mod linux;
mod platform;
mod poller;
mod ready_queue;
#[cfg(test)]
mod tests;

pub use event_loop::Shard;
pub use linux::{LinuxPlatform, ShardSettings};
