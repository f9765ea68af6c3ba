//! One direction of a lane as four stages: loss, delay, queue, rate.
//!
//! The stages do no I/O. They are given a seed and the time, in nanoseconds since any epoch.
//! Here a *packet* is one loss unit: a single frame, or a batch of TCP segments.

mod delay;
mod loss;
mod pipeline;
mod queue;
mod rate;

pub use self::delay::{Distribution, JitterTable};
pub use self::loss::Loss;
pub use self::pipeline::{DropReason, Pipeline, ScheduledPacket, Shaping, StageTimes};
pub use self::queue::QueueLimit;
