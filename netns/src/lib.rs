//! Network namespaces connected by private emulated links, called lanes.
//!
//! [`Hosts`] are a client and a server namespace. A [`Link`] connects them and gives each
//! connection its own [`Lane`], which the client selects by the address that it connects to.

mod capture;
mod clock;
mod correction;
mod drop_counters;
mod error;
mod hosts;
mod jitter_tables;
mod link;
mod link_kind;
mod model;
mod namespace;
pub mod netem;
mod network;
mod side;
mod tcp;
mod topology;
mod userspace;
mod windowed_max;

pub use capture::CapturedPacket;
pub use clock::{get_kernel_hz, to_monotonic_time};
pub use correction::{CorrectedLags, Correction, InputRequest, StepOutput, StepStart};
pub use drop_counters::DropCounters;
pub use error::Error;
pub use hosts::Hosts;
pub use link::{Lane, LaneReport, Link, Traffic};
pub use link_kind::LinkKind;
pub use model::{Distribution, DropReason, Loss, QueueLimit, Shaping};
pub use namespace::{Namespace, acquire_namespace_capabilities};
pub use network::{MAX_JITTER_MS, Network};
pub use side::Side;
pub use tcp::{LossUnit, TcpPath};
pub use topology::{MAX_TCP_PATHS, validate_networks};
pub use windowed_max::WindowedMax;
