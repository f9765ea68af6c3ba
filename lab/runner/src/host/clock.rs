//! The clocks that the event loop reads, behind a trait so that tests can simulate them.

use std::time::{Duration, Instant};

use nix::time::ClockId;

pub trait Clock: Clone {
    fn now(&self) -> Instant;

    /// The CPU time that the calling thread has consumed.
    fn thread_cpu_time(&self) -> Duration;
}

#[derive(Clone, Copy)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn thread_cpu_time(&self) -> Duration {
        ClockId::CLOCK_THREAD_CPUTIME_ID.now().expect("Linux has this clock").into()
    }
}
