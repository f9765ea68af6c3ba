//! Holds closed attempts until the host's drop counters have been read, and then validates them.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use pqlab_netns::DropCounters;

use crate::error::Error;
use crate::protocol::Row;
use crate::sweep::cell::Cell;
use crate::sweep::lag::{InvalidReason, LagSource, Observations, validate};
use crate::sweep::schedule::Attempt;
use crate::sweep::workload::Workload;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// A check that is due waits this long for an idle interval. At a fixed period it would otherwise
/// delay every packet of a lane whose delay is a multiple of `CHECK_INTERVAL`.
const MAX_DEFERRAL: Duration = Duration::from_millis(50);
/// A check that took longer was preempted.
const MAX_CHECK_DURATION: Duration = Duration::from_millis(5);

pub struct ClosedAttempt {
    pub attempt: Attempt,
    pub row: Row,
    pub observations: Observations,
    /// From its start until it ended, which for an invalid attempt may be early.
    pub run_time: Duration,
    /// Whether a host stall explains its lag.
    pub was_stalled: bool,
}

pub struct DropCheck {
    pub pending_attempts: Vec<ClosedAttempt>,
    pub last_check_time: Instant,
    /// How long the last check blocked the shard.
    pub last_check_duration: Duration,
    counters: DropCounters,
}

impl DropCheck {
    pub fn new(counters: DropCounters, now: Instant) -> DropCheck {
        DropCheck {
            pending_attempts: Vec::new(),
            last_check_time: now,
            last_check_duration: MAX_CHECK_DURATION,
            counters,
        }
    }

    fn next_check_time(&self) -> Instant {
        self.last_check_time + CHECK_INTERVAL
    }

    pub fn is_overdue(&self, now: Instant) -> bool {
        now >= self.next_check_time() + MAX_DEFERRAL
    }

    /// Whether a check is due, and would end well before `deadline`.
    pub fn fits_before(&self, now: Instant, deadline: Instant) -> bool {
        now >= self.next_check_time()
            && deadline > now + 2 * self.last_check_duration.min(MAX_CHECK_DURATION)
    }

    /// When an idle shard must wake for the check.
    pub fn get_wakeup_time(&self, now: Instant) -> Instant {
        let check_time = self.next_check_time();
        if now < check_time { check_time } else { check_time + MAX_DEFERRAL }
    }

    /// Returns the counters' increase since the last check. It does not say whose packets were
    /// dropped, so it applies to every attempt that was open in that time.
    pub fn record_counters(
        &mut self,
        counters: DropCounters,
        now: Instant,
    ) -> Option<DropCounters> {
        let counter_increase = counters.get_increase_since(&self.counters);
        (self.counters, self.last_check_time) = (counters, now);
        if counter_increase.is_some() {
            for closed_attempt in &mut self.pending_attempts {
                closed_attempt.observations.host_drops = counter_increase.clone();
            }
        }
        counter_increase
    }

    /// Returns the rows of the valid attempts, and reschedules the others.
    pub fn release_attempts(&mut self, workload: &Workload) -> Result<Vec<Row>, Error> {
        let (mut schedule, mut rows) = (workload.schedule.lock(), Vec::new());
        for closed_attempt in self.pending_attempts.drain(..) {
            let ClosedAttempt { mut attempt, row, observations, run_time, was_stalled } =
                closed_attempt;
            let cell = &workload.sweep.cells[attempt.cell_index];
            let Err(reason) = validate(&observations) else {
                cell.has_valid_sample.store(true, Ordering::Relaxed);
                schedule.record_valid();
                rows.push(row);
                continue;
            };
            if observations.ran_exclusively {
                attempt.record_exclusive_failure(run_time, !was_stalled && reason.is_severe());
            }
            if exceeds_host_capacity(cell, attempt) || attempt.are_retries_exhausted() {
                return Err(build_exhaustion_error(cell, attempt, &reason));
            }
            schedule.record_invalid(attempt);
        }
        Ok(rows)
    }
}

fn exceeds_host_capacity(cell: &Cell, attempt: Attempt) -> bool {
    attempt.exceeds_host_capacity(cell.may_exceed_host_capacity())
}

fn build_exhaustion_error(cell: &Cell, attempt: Attempt, reason: &InvalidReason) -> Error {
    let hint = match reason {
        InvalidReason::Lag { source: LagSource::CpuWait, .. } => {
            "The command competes for its CPU: close other programs, run as root for a higher \
             priority, or make it start fewer processes"
        }
        _ if exceeds_host_capacity(cell, attempt) => &format!(
            "This machine cannot emulate a link this fast: {}",
            cell.format_capacity_hint()
        ),
        _ => {
            "This machine is too busy, or too slow for this link: close other programs, run as root \
             for real-time priority, or raise the rtt"
        }
    };
    let message = format!(
        "no valid sample of {cell} in {} attempts, even one at a time: {reason}. {hint}",
        attempt.number
    );
    Error::machine(message).with_variant(&cell.variant.name)
}
