//! The scheduling priority of the calling thread.

/// In descending order.
#[derive(Clone, Copy)]
pub enum Priority {
    /// Runs the link during a slow step, so it preempts the shard.
    LinkThread,
    Shard,
    /// Starts and stops a spinner.
    Supervisor,
    /// Runs only when no other thread is runnable.
    Idle,
}

impl Priority {
    /// Returns whether the thread now has real-time priority.
    pub fn apply_to_thread(self) -> bool {
        // Without the real-time privilege, Linux 6.12 and later still let the thread with the
        // shorter slice preempt.
        let (realtime_level, fallback_policy, slice_ns) = match self {
            Priority::LinkThread => (Some(3), libc::SCHED_OTHER, 100_000),
            Priority::Shard => (Some(2), libc::SCHED_OTHER, 150_000),
            Priority::Supervisor => (Some(1), libc::SCHED_OTHER, 1_000_000),
            Priority::Idle => (None, libc::SCHED_IDLE, 0),
        };
        let is_realtime = realtime_level.is_some_and(|realtime_priority| {
            set_scheduling(libc::SCHED_FIFO, realtime_priority, 0)
        });
        if !is_realtime {
            set_scheduling(fallback_policy, 0, slice_ns);
        }
        is_realtime
    }
}

fn set_scheduling(policy: i32, realtime_priority: u32, slice_ns: u64) -> bool {
    // SAFETY: `getpriority` takes no pointers, and `attributes` outlives the call that reads it.
    unsafe {
        let attributes = libc::sched_attr {
            size: size_of::<libc::sched_attr>() as u32,
            sched_policy: policy as u32,
            sched_flags: 0,
            sched_nice: libc::getpriority(libc::PRIO_PROCESS, 0),
            sched_priority: realtime_priority,
            sched_runtime: slice_ns,
            sched_deadline: 0,
            sched_period: 0,
        };
        libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) == 0
    }
}
