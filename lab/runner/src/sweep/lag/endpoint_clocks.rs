//! The clocks of a corrected sample's endpoints, from which its times are read.
//!
//! An endpoint's clock advances to the due time of its input, and then by the CPU time of its step.
//! It never includes a wait for the host.

use std::time::{Duration, Instant};

use pqlab_netns::{InputRequest, Side};
use pqlab_stream::{Milestone, READ_BUFFER_SIZE};

/// A late step reads this much of a body at once. That adds the time to decrypt it to the last byte.
const BODY_BATCH_BYTES: usize = 16 << 10;

pub struct EndpointClocks {
    start_time: Instant,
    /// Indexed by side: the start of its current step, or else the end of its latest.
    clock_times: [Instant; 2],
    /// Indexed by side and by milestone.
    milestone_times: [[Option<Duration>; Milestone::ALL.len()]; 2],
    /// An upper bound of the lag that is in the clocks.
    pub residual_lag: Duration,
}

impl EndpointClocks {
    pub fn new(start_time: Instant) -> EndpointClocks {
        EndpointClocks {
            start_time,
            clock_times: [start_time; 2],
            milestone_times: Default::default(),
            residual_lag: Duration::ZERO,
        }
    }

    pub fn get_time(&self, side: Side) -> Instant {
        self.clock_times[side as usize]
    }

    pub fn get_milestone_time(&self, side: Side, milestone: Milestone) -> Option<Duration> {
        self.milestone_times[side as usize][milestone as usize]
    }

    pub fn build_input_request(&self, side: Side, scheduled_time: Instant) -> InputRequest {
        // After this milestone, only the last packet of a body can determine a metric.
        let milestone =
            if side == Side::Client { Milestone::FirstByte } else { Milestone::Handshake };
        InputRequest {
            clock_time: self.get_time(side),
            scheduled_time,
            batch_bytes: self.get_milestone_time(side, milestone).map_or(0, |_| BODY_BATCH_BYTES),
            buffer_size: READ_BUFFER_SIZE,
        }
    }

    pub fn record_step_start(&mut self, side: Side, start_time: Instant) {
        self.clock_times[side as usize] = start_time;
    }

    /// Advances the clock over the current step of `side`, and returns its new time.
    pub fn record_step_end(
        &mut self,
        side: Side,
        cpu_time: Duration,
        has_reached: impl Fn(Milestone) -> bool,
    ) -> Instant {
        let (step_start, step_end) = (self.get_time(side), self.get_time(side) + cpu_time);
        self.clock_times[side as usize] = step_end;
        for milestone in Milestone::ALL.into_iter().filter(|&milestone| has_reached(milestone)) {
            // The step that finds TCP connected goes on to generate the key shares.
            let time = if milestone == Milestone::Connected { step_start } else { step_end };
            self.milestone_times[side as usize][milestone as usize]
                .get_or_insert(time - self.start_time);
        }
        step_end
    }
}
