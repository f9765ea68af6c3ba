//! Keeps a real-time shard from being throttled.
//!
//! Linux gives other threads 5% of each second. If the shard has not left them that much, it is
//! stopped for the remainder at once, which invalidates every open sample. So it pauses in short slices.

use std::time::{Duration, Instant};

pub const PAUSE_DURATION: Duration = Duration::from_micros(200);
/// With `MAX_DEBT`, any second has at least 55 ms of idle time.
const IDLE_FRACTION: f64 = 0.065;
const MAX_DEBT: Duration = Duration::from_millis(10);

/// The idle time that a shard has yet to leave. Idle time in excess earns no credit.
pub struct IdleDebt {
    debt: Duration,
    last_update_time: Instant,
}

impl IdleDebt {
    pub fn new(now: Instant) -> IdleDebt {
        IdleDebt { debt: Duration::ZERO, last_update_time: now }
    }

    /// For an idle interval of `duration` that ended at `now`.
    pub fn record_idle_time(&mut self, now: Instant, duration: Duration) {
        (self.debt, self.last_update_time) = (self.get_debt(now).saturating_sub(duration), now);
    }

    pub fn requires_pause(&self, now: Instant) -> bool {
        self.get_debt(now) > MAX_DEBT
    }

    fn get_debt(&self, now: Instant) -> Duration {
        self.debt + (now - self.last_update_time).mul_f64(IDLE_FRACTION)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saturated_shard_pauses_for_over_5_per_cent_of_the_second_after_a_long_sleep() {
        let start_time = Instant::now() + Duration::from_secs(9);
        let mut debt = IdleDebt::new(start_time - Duration::from_secs(9));
        debt.record_idle_time(start_time, Duration::from_secs(9));
        let (mut now, mut pause_time) = (start_time, Duration::ZERO);
        while now < start_time + Duration::from_secs(1) {
            now += Duration::from_micros(500);
            if debt.requires_pause(now) {
                (now, pause_time) = (now + PAUSE_DURATION, pause_time + PAUSE_DURATION);
                debt.record_idle_time(now, PAUSE_DURATION);
            }
        }
        assert!((54..=56).contains(&pause_time.as_millis()), "{pause_time:?}");
    }
}
