//! The interface of corrected lanes, whose packets are scheduled from their senders' clocks.
//!
//! Each side has a *clock*, which excludes waits for the host, and an *offset*. What is due at a time on
//! the clock happens at that time plus the offset. When a step starts a flight late, the offset grows by
//! its lag, so that TCP measures the flight's round trip correctly. Packets carry the offset to the peer.

use std::time::{Duration, Instant};

use crate::link::Lane;
use crate::side::Side;

/// A step that is about to run.
#[derive(Clone, Copy, Debug)]
pub struct InputRequest {
    /// The end of the side's previous step, on its clock.
    pub clock_time: Instant,
    /// The real time for which the step was scheduled.
    pub scheduled_time: Instant,
    /// The step also reads input that is due after its start, until it has this many bytes.
    pub batch_bytes: usize,
    pub buffer_size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepStart {
    /// On the side's clock.
    pub time: Instant,
    /// The size of the buffer that the step may read into.
    pub read_size: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StepOutput {
    /// The side's offset before the step.
    pub offset: Duration,
    /// How much later the step's data was sent, on the side's clock, because the step ran out of order.
    pub residual_lag: Duration,
}

/// The lags of a corrected lane that can change TCP's behaviour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CorrectedLags {
    /// Over the round trips that slow start can take: the maximum lag of any packet, or the range of
    /// the errors in a sender's measured round trips if that is more.
    pub slow_start: Duration,
    /// The largest increase of an offset.
    pub flight: Duration,
    /// Whether lag hid an ACK train from HyStart.
    pub has_interrupted_ack_train: bool,
}

pub trait Correction {
    /// Call it before the lane's first packet is polled. Its connection started at `start_time`.
    fn enable_correction(&mut self, lane: Lane, start_time: Instant);

    /// The real time for a step of `side`, whose clock reads `clock_time`. With `has_event` the step
    /// handles an event of its socket, and otherwise it continues the previous step.
    fn get_step_time(
        &mut self,
        lane: Lane,
        side: Side,
        clock_time: Instant,
        has_event: bool,
    ) -> Instant;

    /// Called once before each step.
    fn take_input(&mut self, lane: Lane, side: Side, request: InputRequest) -> StepStart;

    /// Sends the packets of a step at `end_time` on the side's clock.
    fn record_step_end(&mut self, lane: Lane, side: Side, end_time: Instant) -> StepOutput;

    /// The values so far.
    fn get_corrected_lags(&mut self, lane: Lane) -> CorrectedLags;
}
