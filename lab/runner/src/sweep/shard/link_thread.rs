//! A second thread that polls the link while the shard's thread runs slow cryptography.
//!
//! A real host acknowledges packets while it signs. A single thread could not do both.

use std::convert::Infallible;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use parking_lot::{Mutex, MutexGuard};
use pqlab_netns::Link;

use crate::error::Error;
use crate::host::{Clock, PreciseTimer, Priority, SystemClock};

/// Most steps end within this time, and so cause no context switch.
const MIN_ACTIVATION_DELAY: Duration = Duration::from_micros(100);

/// The shard holds this except in [`LinkThread::run_with_link_unlocked`].
pub type LinkGuard<'run> = MutexGuard<'run, Box<dyn Link>>;

pub struct LinkThread {
    link: Mutex<Box<dyn Link>>,
    activation_timer: TimerFd,
    step_end_event: EventFd,
    /// The link thread's CPU time during the current step.
    cpu_time: Mutex<Duration>,
    poll_interval: Mutex<Duration>,
}

impl LinkThread {
    pub fn new(link: Box<dyn Link>) -> nix::Result<LinkThread> {
        Ok(LinkThread {
            link: Mutex::new(link),
            activation_timer: TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?,
            step_end_event: EventFd::from_flags(EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_CLOEXEC)?,
            cpu_time: Mutex::default(),
            poll_interval: Mutex::default(),
        })
    }

    pub fn lock_link(&self) -> LinkGuard<'_> {
        self.link.lock()
    }

    /// Returns the result of `step`, and the link thread's CPU time during it.
    pub fn run_with_link_unlocked<T>(
        &self,
        link: &mut LinkGuard,
        poll_interval: Duration,
        step: impl FnOnce() -> T,
    ) -> nix::Result<(T, Duration)> {
        let _ = self.step_end_event.read();
        *self.poll_interval.lock() = poll_interval;
        let result = MutexGuard::unlocked(link, || {
            let expiration = Expiration::OneShot(poll_interval.max(MIN_ACTIVATION_DELAY).into());
            self.activation_timer.set(expiration, TimerSetTimeFlags::empty())?;
            let result = step();
            self.activation_timer.unset()?;
            self.step_end_event.write(1).map(|_| result)
        })?;
        Ok((result, std::mem::take(&mut self.cpu_time.lock())))
    }

    /// The thread's main function. It must run on the shard's CPU.
    pub fn run(&self) -> Result<Infallible, Error> {
        Priority::LinkThread.apply_to_thread();
        let mut timer = PreciseTimer::new()?;
        loop {
            self.activation_timer.wait()?;
            let Some(mut link) = self.link.try_lock() else { continue };
            let start_cpu_time = SystemClock.thread_cpu_time();
            while self.step_end_event.read().is_err() {
                let (link_deadline, now) = (link.poll()?, Instant::now());
                let deadline = match link_deadline {
                    Some(deadline) if deadline <= now => deadline,
                    Some(deadline) => deadline.max(now + *self.poll_interval.lock()),
                    None => now + Duration::from_secs(1),
                };
                let get_descriptors =
                    || [link.poll_fds(), vec![self.step_end_event.as_fd()]].concat();
                timer.sleep_until(deadline, false, get_descriptors)?;
                *self.cpu_time.lock() = SystemClock.thread_cpu_time() - start_cpu_time;
            }
        }
    }
}
