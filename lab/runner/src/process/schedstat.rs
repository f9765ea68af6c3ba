//! A thread's scheduler statistics.

use std::ops::Sub;
use std::time::Duration;

use procfs::process::Schedstat;

#[derive(Clone, Copy, Default)]
pub struct ThreadUsage {
    pub cpu_time: Duration,
    /// The time for which it was runnable but not running.
    pub wait_time: Duration,
    pub wakeup_count: u32,
}

impl From<Schedstat> for ThreadUsage {
    fn from(schedstat: Schedstat) -> ThreadUsage {
        ThreadUsage {
            cpu_time: Duration::from_nanos(schedstat.sum_exec_runtime),
            wait_time: Duration::from_nanos(schedstat.run_delay),
            wakeup_count: schedstat.pcount as u32,
        }
    }
}

impl Sub for ThreadUsage {
    type Output = ThreadUsage;

    fn sub(self, earlier_usage: ThreadUsage) -> ThreadUsage {
        ThreadUsage {
            cpu_time: self.cpu_time.saturating_sub(earlier_usage.cpu_time),
            wait_time: self.wait_time.saturating_sub(earlier_usage.wait_time),
            wakeup_count: self.wakeup_count.wrapping_sub(earlier_usage.wakeup_count),
        }
    }
}
