//! The timeouts of an endpoint outside a sweep.

use std::time::{Duration, Instant};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// For the whole handshake. Partial input does not extend it.
    pub handshake: Duration,
    /// After the handshake, for each unit of the application's progress.
    pub idle: Duration,
}

/// The expiry time of the current timeout. `Progress` is a value that changes from its default
/// when the handshake completes, and again whenever the idle timeout should restart.
pub struct Deadline<Progress> {
    timeouts: Timeouts,
    expiry_time: Instant,
    progress: Progress,
}

impl<Progress: Default + PartialEq> Deadline<Progress> {
    pub fn new(timeouts: Timeouts, start_time: Instant) -> Self {
        let expiry_time = start_time + timeouts.handshake;
        Self { timeouts, expiry_time, progress: Progress::default() }
    }

    pub fn expiry_time(&self) -> Instant {
        self.expiry_time
    }

    /// Restarts the idle timeout if `progress` has changed.
    pub fn record_progress(&mut self, progress: Progress) {
        if progress != self.progress {
            (self.progress, self.expiry_time) = (progress, Instant::now() + self.timeouts.idle);
        }
    }

    /// Fails with the applicable timeout error if the deadline has passed.
    pub fn check_expiry(&self, is_handshake_complete: bool) -> Result<(), Error> {
        match is_handshake_complete {
            _ if Instant::now() < self.expiry_time => Ok(()),
            false => Err(Error::HandshakeTimeout(self.timeouts.handshake)),
            true => Err(Error::IdleTimeout(self.timeouts.idle)),
        }
    }
}
