//! Lag: the delay that the host added to a sample, and whether the sample is still valid.

mod endpoint_clocks;
mod limits;
mod tracker;
mod validate;

pub use endpoint_clocks::EndpointClocks;
pub use limits::{CorrectionLimits, max_lag, max_packet_lag};
pub use tracker::{LagTracker, Step, StepInput};
pub use validate::{InvalidReason, LagSource, MetricLag, Observations, validate};
