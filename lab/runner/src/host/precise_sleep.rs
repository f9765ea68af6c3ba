//! Sleeping with a wake-up latency of microseconds.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::prctl::set_timerslack;

/// Sleeps until shortly before a deadline. The caller's loop spins for the remainder.
pub struct PreciseTimer {
    /// An estimate of the 90th percentile of the wake-up latency.
    wakeup_margin: Duration,
}

pub struct SleepResult {
    pub wakeup_time: Instant,
    pub duration: Duration,
    /// How long after the deadline the sleep ended.
    pub wakeup_latency: Duration,
}

impl PreciseTimer {
    /// The approximate cost of going to sleep and waking.
    const MIN_SLEEP_TIME: Duration = Duration::from_micros(5);
    const MAX_WAKEUP_MARGIN: Duration = Duration::from_micros(40);

    pub fn new() -> nix::Result<PreciseTimer> {
        set_timerslack(1)?;
        Ok(PreciseTimer { wakeup_margin: Duration::from_micros(10) })
    }

    /// Returns early if a descriptor is readable, and `None` if `deadline` is too near to sleep.
    /// With `may_spin` it wakes early by the margin, which costs the caller that much CPU time.
    pub fn sleep_until<'fd>(
        &mut self,
        deadline: Instant,
        may_spin: bool,
        get_descriptors: impl FnOnce() -> Vec<BorrowedFd<'fd>>,
    ) -> nix::Result<Option<SleepResult>> {
        let start_time = Instant::now();
        let remaining_time = deadline.saturating_duration_since(start_time);
        let spin_time = if may_spin { self.wakeup_margin } else { Duration::ZERO };
        if remaining_time <= spin_time + Self::MIN_SLEEP_TIME {
            return Ok(None);
        }
        // The kernel lets an ordinary thread's poll overrun its timeout by up to 0.5%.
        let timeout = (remaining_time - spin_time).mul_f32(0.99);
        let mut poll_fds: Vec<_> =
            get_descriptors().into_iter().map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let has_timed_out = match ppoll(&mut poll_fds, Some(timeout.into()), None) {
            Err(Errno::EINTR) => false,
            ready_count => ready_count? == 0,
        };
        let wakeup_time = Instant::now();
        if has_timed_out {
            let margin_factor =
                if wakeup_time > start_time + timeout + self.wakeup_margin { 1.09 } else { 0.99 };
            self.wakeup_margin = self
                .wakeup_margin
                .mul_f32(margin_factor)
                .clamp(Duration::from_micros(1), Self::MAX_WAKEUP_MARGIN);
        }
        Ok(Some(SleepResult {
            wakeup_time,
            duration: wakeup_time - start_time,
            wakeup_latency: wakeup_time.saturating_duration_since(deadline),
        }))
    }
}
