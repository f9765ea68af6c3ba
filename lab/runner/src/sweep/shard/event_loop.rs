//! A shard's event loop.
//!
//! It never waits for another thread. It delivers packets and runs ordered steps in the order of their
//! times, even when it is late. When none is due, it runs a deferred step, or starts or closes a connection.

use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use pqlab_netns::{Lane, Side, WindowedMax};
use pqlab_stream::{Milestone, Next, READ_BUFFER_SIZE};

use super::active_sample::{
    ActiveSample, MAX_POLL_TIME, ScheduledStep, StepClass, Timing, get_correction,
};
use super::active_samples::{ActiveSamples, EndpointId};
use super::drop_check::{ClosedAttempt, DropCheck};
use super::idle_debt::{IdleDebt, PAUSE_DURATION};
use super::platform::Platform;
use super::ready_queue::ReadyQueue;
use crate::error::Error;
use crate::host::Clock;
use crate::protocol::Row;
use crate::sweep::admission::{
    Admission, AdmissionController, LagFeedback, TimelineRecorder, classify_lag, classify_result,
};
use crate::sweep::lag::{EndpointClocks, LagTracker, Observations, validate};
use crate::sweep::sample::{Connection, TraceRecorder};
use crate::sweep::schedule::Attempt;
use crate::sweep::workload::Workload;

/// Under the load of corrected samples, a poll often delivers its maximum number of packets.
const MAX_LOADED_POLL_TIME: Duration = Duration::from_millis(1);
/// A shorter delay may be the event loop's own overhead.
const MIN_STALL_DURATION: Duration = Duration::from_micros(60);
/// An ended sample is closed in the first idle interval of `CLOSE_TIME`, or after `MAX_CLOSE_DELAY`.
const CLOSE_TIME: Duration = Duration::from_micros(30);
const MAX_CLOSE_DELAY: Duration = Duration::from_millis(2);
/// The sleep timeout when no deadline is pending.
const MAX_IDLE_TIME: Duration = Duration::from_secs(1);
/// The utilisations above which spinning before deadlines stops, and below which it resumes.
const STOP_SPINNING_UTILIZATION: f64 = 0.8;
const RESUME_SPINNING_UTILIZATION: f64 = 0.5;
/// A sleep and a wake-up cost as much as several packets, so a shard whose samples are all corrected
/// sleeps for this fraction of their lag limit past each deadline.
const WAKEUP_SLACK_FRACTION: f64 = 0.05;
const MAX_WAKEUP_SLACK: Duration = Duration::from_micros(200);
/// The link thread preempts a slow step at most this often, which is well within HyStart's 2 ms between ACKs.
const MAX_LINK_POLL_INTERVAL: Duration = Duration::from_micros(700);

pub struct Shard<'run, P: Platform> {
    workload: &'run Workload<'run>,
    platform: &'run mut P,
    clock: P::Clock,
    admission: AdmissionController<'run>,
    samples: ActiveSamples<'run>,
    ready_queue: ReadyQueue,
    /// Samples that still have their sockets and lane, each with the time at which it ended.
    ended_samples: VecDeque<(Instant, Box<ActiveSample<'run>>)>,
    drop_check: DropCheck,
    read_buffer: Vec<u8>,
    /// Reused by each poll.
    ready_endpoints: Vec<EndpointId>,
    /// Every event that has not been polled yet occurred after this.
    last_poll_time: Instant,
    /// Since the last drop check.
    sleep_time: Duration,
    idle_debt: IdleDebt,
    may_spin: bool,
    wakeup_slack: Duration,
    /// A longer poll was preempted.
    max_poll_time: Duration,
    /// The strictest of the sweep's cells, which is zero if one is not corrected.
    packet_lag_limit: Duration,
    /// The intervals in which this thread was runnable but did not run.
    host_stalls: WindowedMax,
}

impl<'run, P: Platform> Shard<'run, P> {
    pub fn new(
        workload: &'run Workload<'run>,
        shard_index: usize,
        platform: &'run mut P,
    ) -> Result<Self, Error> {
        let clock = platform.clock();
        let now = clock.now();
        let min_lag_limit = workload.sweep.get_min_packet_lag_limit();
        Ok(Shard {
            workload,
            drop_check: DropCheck::new(platform.read_drop_counters()?, now),
            platform,
            clock,
            admission: AdmissionController::new(workload, shard_index, now),
            samples: ActiveSamples::default(),
            ready_queue: ReadyQueue::default(),
            ended_samples: VecDeque::new(),
            read_buffer: vec![0; READ_BUFFER_SIZE],
            ready_endpoints: Vec::new(),
            last_poll_time: now,
            sleep_time: Duration::ZERO,
            idle_debt: IdleDebt::new(now),
            may_spin: min_lag_limit.is_none(),
            wakeup_slack: min_lag_limit
                .unwrap_or_default()
                .mul_f64(WAKEUP_SLACK_FRACTION)
                .min(MAX_WAKEUP_SLACK),
            max_poll_time: min_lag_limit.map_or(MAX_POLL_TIME, |_| MAX_LOADED_POLL_TIME),
            packet_lag_limit: min_lag_limit.unwrap_or_default(),
            host_stalls: WindowedMax::default(),
        })
    }

    /// Returns when every sample of the workload has a valid attempt, on this shard or another.
    pub fn run(mut self, mut on_rows: impl FnMut(Vec<Row>)) -> Result<(), Error> {
        loop {
            let (now, link_deadline) = self.poll_inputs()?;
            let should_check_drops = self.run_next_task(now, link_deadline)?;
            if should_check_drops {
                on_rows(self.release_results()?);
                self.drop_check.last_check_duration = self.clock.now() - now;
                if self.workload.schedule.lock().is_complete() {
                    return Ok(());
                }
            }
        }
    }

    /// Returns true if the next task is the drop check.
    fn run_next_task(
        &mut self,
        now: Instant,
        link_deadline: Option<Instant>,
    ) -> Result<bool, Error> {
        let precedes_packets = |time| link_deadline.is_none_or(|deadline| time < deadline);
        let ordered_time = self.get_next_ordered_time();
        let deferred_step = self.ready_queue.peek_step(StepClass::Deferred);
        let next_expiry = self.samples.next_expiry();
        let step_time = ordered_time.into_iter().chain(deferred_step.map(|step| step.time)).min();
        let is_due = |time| time <= step_time.unwrap_or(now) && precedes_packets(time);
        if let Some((_, address)) = next_expiry.filter(|&(time, _)| is_due(time)) {
            self.end_sample(address);
            return Ok(false);
        }
        if self.drop_check.is_overdue(now)
            || (self.samples.is_empty() && !self.drop_check.pending_attempts.is_empty())
        {
            return Ok(true);
        }
        // Starts that waited for idle time would come in bursts, and so would their steps.
        if step_time.is_some()
            && ordered_time.is_none_or(|time| now - time < self.packet_lag_limit / 2)
            && deferred_step.is_none_or(|step| now < step.deadline)
            && let Admission::Start(attempt, lane) =
                self.admission.poll_admission(self.platform.link(), now)?
        {
            self.start_sample(attempt, lane)?;
        }
        if !precedes_packets(ordered_time.unwrap_or(now)) {
            return Ok(false);
        }
        let is_close_overdue =
            self.ended_samples.front().is_some_and(|&(time, _)| now > time + MAX_CLOSE_DELAY);
        if ordered_time.is_some() {
            self.run_next_step(StepClass::Ordered)?;
        } else if is_close_overdue {
            self.close_oldest_sample()?;
        } else if deferred_step.is_some() {
            self.run_deferred_step(now)?;
        } else {
            let expiry_time = next_expiry.map(|(time, _)| time);
            let deadlines = [link_deadline, expiry_time, self.ready_queue.next_deadline()];
            let deadline = deadlines.into_iter().flatten().fold(now + MAX_IDLE_TIME, Instant::min);
            return self.handle_idle(now, deadline);
        }
        Ok(false)
    }

    fn get_next_ordered_time(&self) -> Option<Instant> {
        self.ready_queue.peek_step(StepClass::Ordered).map(|step| step.time)
    }

    /// Polls the link, the sockets and the timers. Returns the time, and the link's next deadline.
    fn poll_inputs(&mut self) -> Result<(Instant, Option<Instant>), Error> {
        let poll_start_time = self.clock.now();
        let ordered_time = self.get_next_ordered_time();
        let link_deadline = self.platform.link().poll_in_order(ordered_time)?;
        let now = self.clock.now();
        self.record_stall(now, (now - poll_start_time).saturating_sub(self.max_poll_time));
        self.poll_endpoints(now)?;
        Ok((now, link_deadline))
    }

    fn poll_endpoints(&mut self, now: Instant) -> Result<(), Error> {
        let ready_time = std::mem::replace(&mut self.last_poll_time, now);
        self.platform
            .poll_events(&mut self.samples, |endpoint| self.ready_endpoints.push(endpoint))?;
        for (address, side) in self.ready_endpoints.drain(..) {
            let sample = self.samples.get_mut(address).expect("the sample is active");
            let step = sample.schedule_step(self.platform.link(), side, ready_time, true);
            self.ready_queue.push((address, side), step);
        }
        self.ready_queue.push_expired(now, |endpoint| self.samples.get_deadline(endpoint));
        Ok(())
    }

    /// Starts a sample, closes one, or sleeps, given that nothing else is due before `deadline`.
    /// Returns true if the time is to be used for the drop check instead.
    fn handle_idle(&mut self, now: Instant, deadline: Instant) -> Result<bool, Error> {
        let deadline = match self.admission.poll_admission(self.platform.link(), now)? {
            Admission::Start(attempt, lane) => {
                return self.start_sample(attempt, lane).map(|()| false);
            }
            Admission::PollAt(time) => deadline.min(time),
            Admission::Blocked => deadline,
        };
        if !self.ended_samples.is_empty() && deadline > now + CLOSE_TIME {
            return self.close_oldest_sample().map(|()| false);
        }
        if self.drop_check.fits_before(now, deadline) {
            return Ok(true);
        }
        let deadline = deadline.min(self.drop_check.get_wakeup_time(now)) + self.wakeup_slack;
        if let Some(sleep_result) = self.platform.sleep_until(deadline, self.may_spin)? {
            // An earlier event would have ended the sleep.
            self.last_poll_time = sleep_result.wakeup_time;
            self.record_stall(sleep_result.wakeup_time, sleep_result.wakeup_latency);
            self.sleep_time += sleep_result.duration;
            self.idle_debt.record_idle_time(sleep_result.wakeup_time, sleep_result.duration);
        }
        Ok(false)
    }

    fn start_sample(&mut self, attempt: Attempt, lane: Lane) -> Result<(), Error> {
        let (sweep, admission_time) = (self.workload.sweep, self.clock.now());
        let (cell, start_cpu_time) =
            (&sweep.cells[attempt.cell_index], self.clock.thread_cpu_time());
        let connection = Connection::new(self.platform.start_endpoints(cell, lane)?);
        let (start_time, now) = (connection.start_time, self.clock.now());
        let link = self.platform.link();
        let timing = if cell.is_corrected() {
            get_correction(link).enable_correction(lane, start_time);
            Timing::Corrected(EndpointClocks::new(start_time))
        } else {
            if connection.runs_on_shard(Side::Client) {
                let cpu_time = self.clock.thread_cpu_time() - start_cpu_time;
                link.record_send_lag(
                    lane,
                    Side::Client,
                    (now - start_time).saturating_sub(cpu_time),
                );
            }
            Timing::Uncorrected(LagTracker::new(start_time, cell.request.body_bytes > 0))
        };
        let trace_recorder = sweep.trace.as_ref().map(|trace| {
            let drops: Vec<_> = trace.drop.iter().map(|drop| (drop.sender, drop.packet)).collect();
            self.platform.link().start_capture(lane, &drops);
            TraceRecorder::new(start_time)
        });
        self.workload.record_connection_opened();
        self.samples.insert(ActiveSample {
            attempt,
            cell,
            lane,
            connection,
            timing,
            observations: Observations {
                timeout: cell.timeout,
                correction_limits: cell.cost.correction_limits,
                ..Observations::default()
            },
            timeline_recorder: TimelineRecorder::new(cell, admission_time, now),
            trace_recorder,
            traffic: None,
        });
        Ok(())
    }

    /// A pause counts as busy time, so that admission slows down.
    fn run_deferred_step(&mut self, now: Instant) -> Result<(), Error> {
        if !self.idle_debt.requires_pause(now) {
            return self.run_next_step(StepClass::Deferred);
        }
        self.platform.pause(PAUSE_DURATION);
        self.idle_debt.record_idle_time(self.clock.now(), PAUSE_DURATION);
        Ok(())
    }

    fn run_next_step(&mut self, class: StepClass) -> Result<(), Error> {
        let ((address, side), ScheduledStep { time: step_time, .. }) =
            self.ready_queue.pop(class).expect("an endpoint is ready");
        let sample = self.samples.get_mut(address).expect("an ended sample leaves the queue");
        let (clock, was_handshaking) = (&self.clock, sample.connection.is_handshaking(side));
        let buffer =
            &mut self.read_buffer[..sample.prepare_step(self.platform.link(), side, step_time)];
        let (mut ideal_arrival_time, mut link_cpu_time) = (None, Duration::ZERO);
        let pending_step = if sample.may_have_slow_step(side) {
            // The link thread may deliver later packets during the step.
            let arrival_time =
                self.platform.link().get_ideal_arrival_time(sample.lane, side, step_time);
            let poll_interval = (self.packet_lag_limit / 4).min(MAX_LINK_POLL_INTERVAL);
            let (mut pending_step, pause_cpu_time);
            ((pending_step, pause_cpu_time), link_cpu_time) =
                self.platform.run_with_link_unlocked(poll_interval, || {
                    (sample.connection.start_step(side, clock, buffer), clock.thread_cpu_time())
                })?;
            ideal_arrival_time = (!link_cpu_time.is_zero()).then_some(arrival_time);
            pending_step.exclude_cpu_time(clock.thread_cpu_time() - pause_cpu_time);
            pending_step
        } else {
            sample.connection.start_step(side, clock, buffer)
        };
        let (next_action, step) = sample.connection.finish_step(pending_step, clock);
        sample.record_step(self.platform.link(), &step, step_time, ideal_arrival_time);
        let deadline = sample.connection.endpoint(side).and_then(|it| it.next_deadline());

        if sample.should_end() {
            self.end_sample(address);
        } else {
            sample.connection.report_client_progress();
            // A long sample gives admission its first feedback at the end of its handshake.
            if side == Side::Client
                && was_handshaking
                && !sample.cell.is_corrected()
                && sample.cell.request.path.is_some()
                && let Some(time) = sample.connection.get_milestone_time(side, Milestone::Handshake)
            {
                let lag = sample.observations.get_residual_lag();
                let feedback = classify_lag(sample.cell, lag, time);
                self.admission.record_feedback(
                    step.end_time,
                    sample.connection.start_time,
                    feedback,
                );
            }
            match (next_action, deadline) {
                (Next::Again, _) => {
                    let next_step =
                        sample.schedule_step(self.platform.link(), side, step.end_time, false);
                    self.ready_queue.push((address, side), next_step);
                }
                (Next::Wait, Some(time)) => self.ready_queue.set_deadline((address, side), time),
                _ => {}
            }
        }
        let step_duration = step.end_time - step.start_time;
        self.record_stall(
            step.end_time,
            step_duration.saturating_sub(step.cpu_time + link_cpu_time),
        );
        // The endpoints that the link thread made ready must be queued before the next delivery.
        if link_cpu_time.is_zero() { Ok(()) } else { self.poll_endpoints(self.clock.now()) }
    }

    fn end_sample(&mut self, address: Ipv4Addr) {
        let now = self.clock.now();
        self.ready_queue.remove_sample(address);
        self.workload.record_connection_closed();
        let mut sample = self.samples.remove(address, now);
        sample.traffic = self.platform.link().read_traffic(sample.lane);
        self.ended_samples.push_back((now, sample));
    }

    fn close_oldest_sample(&mut self) -> Result<(), Error> {
        let (end_time, mut sample) = self.ended_samples.pop_front().expect("a sample has ended");
        let (attempt, cell, start_time) =
            (sample.attempt, sample.cell, sample.connection.start_time);
        sample.observations.max_host_stall = self.host_stalls.get_max_since(start_time);
        let sweep = self.workload.sweep;
        let has_isolated_cpu_time = sweep.link.isolates_cpu_time(sweep.is_serial);
        let (row, observations) =
            sample.close(self.platform.link(), end_time, has_isolated_cpu_time)?;
        let feedback = classify_result(cell, &observations, &validate(&observations));
        self.admission.record_end(cell, row.cpu_time, row.ttlb_ms.is_some());
        self.admission.record_feedback(end_time, start_time, feedback);
        self.drop_check.pending_attempts.push(ClosedAttempt {
            attempt,
            row,
            observations,
            run_time: end_time - start_time,
            was_stalled: feedback == LagFeedback::HostStall,
        });
        Ok(())
    }

    /// Reads the drop counters, and returns the rows of the valid attempts since the last call.
    fn release_results(&mut self) -> Result<Vec<Row>, Error> {
        self.update_utilization();
        // The check must cover every attempt that a drop may have affected.
        while !self.ended_samples.is_empty() {
            self.close_oldest_sample()?;
        }
        let counters = self.platform.read_drop_counters()?;
        if let Some(drops) = self.drop_check.record_counters(counters, self.clock.now()) {
            while let Some((_, address)) = self.samples.next_expiry() {
                let sample = self.samples.get_mut(address).expect("the sample is active");
                sample.observations.host_drops = Some(drops.clone());
                self.end_sample(address);
            }
        }
        self.platform.check_servers()?;
        self.admission.recheck_schedule();
        self.drop_check.release_attempts(self.workload)
    }

    fn update_utilization(&mut self) {
        let interval = self.clock.now() - self.drop_check.last_check_time;
        let sleep_fraction = std::mem::take(&mut self.sleep_time).div_duration_f64(interval);
        let utilization = self.admission.get_utilization(1.0 - sleep_fraction);
        // Spin time counts as busy time, so spinning is disabled before the rate is lowered.
        if !self.samples.is_empty() {
            self.admission.record_utilization(if self.may_spin { 0.0 } else { utilization });
        }
        self.may_spin = self.wakeup_slack.is_zero()
            && utilization
                < if self.may_spin {
                    STOP_SPINNING_UTILIZATION
                } else {
                    RESUME_SPINNING_UTILIZATION
                };
    }

    fn record_stall(&mut self, end_time: Instant, duration: Duration) {
        if duration >= MIN_STALL_DURATION {
            self.host_stalls.record(end_time, duration);
        }
    }
}
