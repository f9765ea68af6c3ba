//! All of the event loop's I/O, behind a trait so that tests can simulate it.

use std::time::{Duration, Instant};

use pqlab_netns::{DropCounters, Lane, Link};

use super::active_samples::{ActiveSamples, EndpointId};
use crate::endpoint::Endpoints;
use crate::error::Error;
use crate::host::{Clock, SleepResult};
use crate::sweep::cell::Cell;

pub trait Platform {
    type Clock: Clock;

    fn clock(&self) -> Self::Clock;

    fn link(&mut self) -> &mut dyn Link;

    /// Starts a connection of `cell` over `lane`, and registers it for events.
    fn start_endpoints(&mut self, cell: &Cell, lane: Lane) -> Result<Endpoints, Error>;

    /// Accepts connections, passes events to their endpoints, and calls `on_ready` for each of
    /// those. It does not block.
    fn poll_events(
        &mut self,
        samples: &mut ActiveSamples,
        on_ready: impl FnMut(EndpointId),
    ) -> Result<(), Error>;

    /// Sleeps until `deadline`, an event or a packet. See `PreciseTimer::sleep_until`.
    fn sleep_until(
        &mut self,
        deadline: Instant,
        may_spin: bool,
    ) -> Result<Option<SleepResult>, Error>;

    /// Sleeps for `duration`, whatever occurs.
    fn pause(&mut self, duration: Duration);

    /// Runs a slow `step` while another thread polls the link, with at least `poll_interval` between
    /// its timed wake-ups. Returns that thread's CPU time too.
    fn run_with_link_unlocked<T>(
        &mut self,
        poll_interval: Duration,
        step: impl FnOnce() -> T,
    ) -> Result<(T, Duration), Error>;

    /// Cumulative counts of the packets that the host dropped outside the link model.
    fn read_drop_counters(&mut self) -> Result<DropCounters, Error>;

    /// Fails if an external server has exited.
    fn check_servers(&mut self) -> Result<(), Error>;
}
