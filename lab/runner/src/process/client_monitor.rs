//! Samples an external client's scheduler statistics from its init process, to find when it waited
//! for a CPU.
//!
//! Most of a client's CPU time goes to start-up and exit, and waits there are in none of its metrics.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use parking_lot::Mutex;
use procfs::process::Process;
use serde::{Deserialize, Serialize};

use super::schedstat::ThreadUsage;

/// Secondary threads that use less CPU time than this in total do not handle the connection.
const MAX_SECONDARY_CPU_TIME: Duration = Duration::from_micros(300);
/// A wake-up takes up to this long even on an idle CPU, and a download has one for each packet.
const WAKEUP_LATENCY: Duration = Duration::from_micros(15);
/// Without and with a TCP socket. Short intervals bound the wait that wake-ups can account for.
const SAMPLING_INTERVALS: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(5)];

/// The CPU usage of a client that has exited.
#[derive(Default, Serialize, Deserialize)]
pub struct ClientUsage {
    pub cpu_time: Duration,
    /// Whether it also ran in threads whose waits were not sampled.
    pub has_unobserved_threads: bool,
    /// Includes start-up and exit.
    pub total_wait_time: Duration,
    /// For each wait: an upper bound of how long before the exit it began, and its duration.
    waits: Vec<(Duration, Duration)>,
}

impl ClientUsage {
    /// Sums the waits that may have begun at least `time_before_exit` before the exit.
    pub fn sum_waits_before(&self, time_before_exit: Duration) -> Duration {
        self.waits
            .iter()
            .filter(|(time_until_exit, _)| *time_until_exit >= time_before_exit)
            .map(|(_, wait_duration)| wait_duration)
            .sum()
    }
}

struct WaitLog {
    latest_reading: (Instant, ThreadUsage),
    /// Each with the time of the reading before it.
    waits: Vec<(Instant, Duration)>,
    /// The indices of the waits during which the client may have had a TCP socket.
    connected_range: Option<Range<usize>>,
    had_socket: bool,
}

impl WaitLog {
    fn new(start_time: Instant) -> WaitLog {
        let latest_reading = (start_time, ThreadUsage::default());
        WaitLog { latest_reading, waits: Vec::new(), connected_range: None, had_socket: false }
    }

    fn record_reading(&mut self, now: Instant, usage: ThreadUsage, has_socket: bool) {
        let (previous_time, previous_usage) =
            std::mem::replace(&mut self.latest_reading, (now, usage));
        let (usage_delta, first_index) = (usage - previous_usage, self.waits.len());
        let excess_wait =
            usage_delta.wait_time.checked_sub(WAKEUP_LATENCY * usage_delta.wakeup_count);
        self.waits.extend(excess_wait.map(|wait_duration| (previous_time, wait_duration)));
        if std::mem::replace(&mut self.had_socket, has_socket) || has_socket {
            self.connected_range.get_or_insert(first_index..first_index).end = self.waits.len();
        }
    }

    /// All waits count if no socket was ever observed.
    fn get_connected_waits(&self) -> Vec<(Duration, Duration)> {
        let wait_index_range = self.connected_range.clone().unwrap_or(0..self.waits.len());
        self.waits[wait_index_range]
            .iter()
            .map(|&(time, wait_duration)| (self.latest_reading.0 - time, wait_duration))
            .collect()
    }
}

/// Monitors the main thread of this process's only child.
#[derive(Clone)]
pub struct ClientMonitor {
    child_pid: Pid,
    wait_log: Arc<Mutex<WaitLog>>,
}

impl ClientMonitor {
    pub fn start(child_pid: Pid, start_time: Instant) -> ClientMonitor {
        let wait_log = Arc::new(Mutex::new(WaitLog::new(start_time)));
        let monitor = ClientMonitor { child_pid, wait_log };
        let thread_monitor = monitor.clone();
        thread::spawn(move || {
            while let Some(has_socket) = thread_monitor.sample_schedstat() {
                thread::sleep(SAMPLING_INTERVALS[usize::from(has_socket)]);
            }
        });
        monitor
    }

    /// Reaps the child, which must have exited.
    pub fn finish(self) -> Option<ClientUsage> {
        self.sample_schedstat()?;
        let wait_log = self.wait_log.lock();
        waitpid(self.child_pid, None).ok()?;
        let rusage = getrusage(UsageWho::RUSAGE_CHILDREN).ok()?;
        let cpu_micros = (rusage.user_time() + rusage.system_time()).num_microseconds();
        let cpu_time = Duration::from_micros(cpu_micros as u64);
        let main_thread_cpu_time = wait_log.latest_reading.1.cpu_time;
        Some(ClientUsage {
            cpu_time,
            has_unobserved_threads: cpu_time > main_thread_cpu_time + MAX_SECONDARY_CPU_TIME,
            total_wait_time: wait_log.waits.iter().map(|(_, wait_duration)| wait_duration).sum(),
            waits: wait_log.get_connected_waits(),
        })
    }

    /// Returns whether the child has a TCP socket, or `None` once it has been reaped.
    fn sample_schedstat(&self) -> Option<bool> {
        let mut wait_log = self.wait_log.lock();
        let process = Process::new(self.child_pid.as_raw()).ok()?;
        // Checked before and after the reading, since this thread may be preempted between them.
        let had_socket = has_tcp_socket(self.child_pid);
        let (now, usage) = (Instant::now(), process.schedstat().ok()?.into());
        let has_socket = had_socket || has_tcp_socket(self.child_pid);
        wait_log.record_reading(now, usage, has_socket);
        Some(has_socket)
    }
}

fn has_tcp_socket(pid: Pid) -> bool {
    fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten().any(|descriptor| {
        let protocol = xattr::get_deref(descriptor.path(), "system.sockprotoname");
        protocol.is_ok_and(|name| name.is_some_and(|name| name.starts_with(b"TCP")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes one reading a millisecond: `(wait in microseconds, wake-up count, has a socket)`.
    fn build_usage(readings: impl IntoIterator<Item = (u64, u32, bool)>) -> ClientUsage {
        let (mut now, mut usage) = (Instant::now(), ThreadUsage::default());
        let mut wait_log = WaitLog::new(now);
        for (wait_us, wakeup_count, has_socket) in readings {
            now += Duration::from_millis(1);
            usage.wait_time += Duration::from_micros(wait_us);
            usage.wakeup_count += wakeup_count;
            wait_log.record_reading(now, usage, has_socket);
        }
        ClientUsage { waits: wait_log.get_connected_waits(), ..ClientUsage::default() }
    }

    fn sum_waits_us(usage: &ClientUsage, ms_before_exit: u64) -> u128 {
        usage.sum_waits_before(Duration::from_millis(ms_before_exit)).as_micros()
    }

    #[test]
    fn wakeup_latency_is_subtracted_only_within_its_interval() {
        let usage = build_usage((0..100).map(|ms| (if ms == 7 { 2100 } else { 100 }, 10, true)));
        assert_eq!([0, 93, 94].map(|ms| sum_waits_us(&usage, ms)), [1950, 1950, 0]);
    }

    #[test]
    fn waits_count_only_while_connected_unless_no_socket_was_observed() {
        let waits_us = [1, 20, 300, 4000, 50_000];
        let sum_with_sockets = |has_socket: [bool; 5]| {
            sum_waits_us(&build_usage((0..5).map(|ms| (waits_us[ms], 0, has_socket[ms]))), 0)
        };
        assert_eq!(sum_with_sockets([false, true, true, false, false]), 4320);
        assert_eq!(sum_with_sockets([false; 5]), 54_321);
    }
}
