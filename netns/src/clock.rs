//! The kernel's tick rate, and conversion of its packet timestamps to the monotonic clock.

use std::time::{Duration, Instant, SystemTime};

use nix::time::{ClockId, clock_getres};

use crate::error::{Context, Error};

/// The kernel's `CONFIG_HZ`. TCP's retransmission timers are rounded to its ticks.
pub fn get_kernel_hz() -> Result<u32, Error> {
    // The coarse clock advances once per tick.
    let tick_duration = clock_getres(ClockId::CLOCK_MONOTONIC_COARSE)
        .context("read the resolution of CLOCK_MONOTONIC_COARSE")?;
    Ok(Duration::from_secs(1).div_duration_f64(tick_duration.into()).round() as u32)
}

/// The monotonic time of a recent wall-clock `timestamp`.
pub fn to_monotonic_time(timestamp: SystemTime) -> Instant {
    // Preemption between the two clock reads would shift the result, so a slow pair is retried.
    let mut tolerance = Duration::from_nanos(500);
    loop {
        let monotonic_now = Instant::now();
        let wall_now = SystemTime::now();
        if monotonic_now.elapsed() <= tolerance {
            let age = wall_now.duration_since(timestamp).unwrap_or_default();
            return monotonic_now.checked_sub(age).unwrap_or(monotonic_now);
        }
        tolerance *= 2;
    }
}
