//! Keeps a CPU out of its idle states, since the exit latency can exceed the cost of a hybrid key
//! exchange.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use procfs::{CurrentSI, KernelStats};

use super::cpu_affinity::set_cpu_affinity;
use super::priority::Priority;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// A CPU that always wakes within this time needs no spinner.
const MAX_WAKEUP_LATENCY: Duration = Duration::from_micros(25);

/// Runs an idle-priority spinner on each of some CPUs until it is dropped.
pub struct IdleInhibitor {
    is_stopped: Arc<AtomicBool>,
}

impl IdleInhibitor {
    /// Starts no spinner if the calling thread wakes promptly, so call it from an idle shard.
    pub fn start(mut cpus: Vec<usize>) -> IdleInhibitor {
        let is_stopped = Arc::new(AtomicBool::new(false));
        if has_low_wakeup_latency() {
            cpus.clear();
        }
        for cpu in cpus {
            let is_stopped = is_stopped.clone();
            thread::spawn(move || {
                set_cpu_affinity(&[cpu]).map(|()| supervise_spinner(cpu, &is_stopped))
            });
        }
        IdleInhibitor { is_stopped }
    }
}

impl Drop for IdleInhibitor {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }
}

fn supervise_spinner(cpu: usize, is_stopped: &AtomicBool) {
    let is_realtime = Priority::Supervisor.apply_to_thread();
    while !is_stopped.load(Ordering::Relaxed) {
        // Even a spinner that never runs makes the fair scheduler wake an ordinary thread late,
        // and a busy CPU needs no spinner.
        if !is_realtime {
            wait_for_idle_time(cpu);
        }
        spin_until_starved(is_stopped);
    }
}

fn has_low_wakeup_latency() -> bool {
    const SLEEP_TIME: Duration = Duration::from_millis(1);
    (0..8).all(|_| {
        let start_time = Instant::now();
        thread::sleep(SLEEP_TIME);
        start_time.elapsed() < SLEEP_TIME + MAX_WAKEUP_LATENCY
    })
}

fn wait_for_idle_time(cpu: usize) {
    let read_idle_ticks = || Some(KernelStats::current().ok()?.cpu_time.get(cpu)?.idle);
    let initial_ticks = read_idle_ticks();
    while read_idle_ticks()
        .zip(initial_ticks)
        .is_some_and(|(ticks, initial_tick_count)| ticks < initial_tick_count + 2)
    {
        thread::sleep(CHECK_INTERVAL / 3);
    }
}

/// Returns when the spinner gets no CPU time for `CHECK_INTERVAL`, or `is_stopped` is set.
fn spin_until_starved(is_stopped: &AtomicBool) {
    let (iteration_count, is_starved) = (AtomicU64::new(0), AtomicBool::new(false));
    let is_running = || !is_starved.load(Ordering::Relaxed) && !is_stopped.load(Ordering::Relaxed);
    thread::scope(|scope| {
        scope.spawn(|| {
            Priority::Idle.apply_to_thread();
            // There is no `spin_loop` hint, on which a hypervisor may deschedule the virtual CPU.
            while is_running() {
                iteration_count.fetch_add(1, Ordering::Relaxed);
                // Otherwise a program that wakes on this CPU may wait for the next scheduler tick.
                thread::yield_now();
            }
        });
        while is_running() {
            thread::sleep(CHECK_INTERVAL);
            is_starved.store(iteration_count.swap(0, Ordering::Relaxed) == 0, Ordering::Relaxed);
        }
    });
}
