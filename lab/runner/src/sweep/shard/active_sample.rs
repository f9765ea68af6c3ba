//! A running attempt: its connection, and the recorders that observe it.

use std::time::{Duration, Instant};

use pqlab_netns::{CorrectedLags, Correction, Lane, Link, Side, Traffic, to_monotonic_time};
use pqlab_stream::{Endpoint, Milestone, READ_BUFFER_SIZE};

use crate::error::Error;
use crate::protocol::{Row, to_milliseconds};
use crate::sweep::admission::TimelineRecorder;
use crate::sweep::cell::Cell;
use crate::sweep::lag::{
    EndpointClocks, InvalidReason, LagTracker, MetricLag, Observations, Step, StepInput, validate,
};
use crate::sweep::sample::{Connection, METRIC_MILESTONES, TraceRecorder, build_row};
use crate::sweep::schedule::Attempt;

/// The longest that polling the link and the sockets takes without preemption.
pub const MAX_POLL_TIME: Duration = Duration::from_micros(120);
/// The flights of a connection with a HelloRetryRequest, a session ticket and a response.
const MAX_FLIGHT_COUNT: u32 = 7;

pub struct ActiveSample<'run> {
    pub attempt: Attempt,
    pub cell: &'run Cell,
    pub lane: Lane,
    pub connection: Connection,
    pub timing: Timing,
    pub observations: Observations,
    pub timeline_recorder: TimelineRecorder<'run>,
    pub trace_recorder: Option<TraceRecorder>,
    /// Set when the sample ends, so that it does not depend on how soon the lane is closed.
    pub traffic: Option<[Traffic; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepClass {
    /// The step runs before any packet that is due after it.
    Ordered,
    /// The step runs when no packet and no ordered step is due. The handshake of a corrected sample
    /// tolerates more lag than either, and takes much longer.
    Deferred,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScheduledStep {
    pub class: StepClass,
    pub time: Instant,
    /// The steps of a class run in this order. A deferred step has then used half of its lag limit.
    pub deadline: Instant,
}

impl ScheduledStep {
    pub fn new_ordered(time: Instant) -> ScheduledStep {
        ScheduledStep { class: StepClass::Ordered, time, deadline: time }
    }
}

/// How a sample's times are measured.
pub enum Timing {
    /// They are read from the endpoints' clocks, which exclude lag.
    Corrected(EndpointClocks),
    /// They are read from the system's clock, and their lag is tracked.
    Uncorrected(LagTracker),
}

impl ActiveSample<'_> {
    /// A corrected sample's clocks are behind by the lag of its flights, so it may still finish in time.
    pub fn get_expiry_time(&self) -> Instant {
        let max_flight_lag = self.cell.cost.correction_limits.unwrap_or_default().flight;
        self.connection.start_time + self.cell.timeout + max_flight_lag * MAX_FLIGHT_COUNT
    }

    pub fn may_have_slow_step(&self, side: Side) -> bool {
        self.cell.cost.has_slow_steps[side as usize] && self.connection.is_handshaking(side)
    }

    /// Schedules a step for an event, or else to continue the previous step. Either occurred no
    /// earlier than `ready_time`.
    pub fn schedule_step(
        &self,
        link: &mut dyn Link,
        side: Side,
        ready_time: Instant,
        has_event: bool,
    ) -> ScheduledStep {
        let Timing::Corrected(clocks) = &self.timing else {
            return ScheduledStep::new_ordered(ready_time);
        };
        let time =
            get_correction(link).get_step_time(self.lane, side, clocks.get_time(side), has_event);
        if !self.connection.is_handshaking(side) {
            return ScheduledStep::new_ordered(time);
        }
        let max_lag = self.cell.cost.correction_limits.unwrap_or_default().flight;
        ScheduledStep { class: StepClass::Deferred, time, deadline: time + max_lag / 2 }
    }

    /// Called before each step. Returns the size of the buffer that it may read into.
    pub fn prepare_step(&mut self, link: &mut dyn Link, side: Side, step_time: Instant) -> usize {
        let Timing::Corrected(clocks) = &mut self.timing else { return READ_BUFFER_SIZE };
        let request = clocks.build_input_request(side, step_time);
        let step_start = get_correction(link).take_input(self.lane, side, request);
        clocks.record_step_start(side, step_start.time);
        step_start.read_size
    }

    /// Passes the step's lag to the link. For an uncorrected sample, `ideal_arrival_time` is `Some` if
    /// the link has delivered later packets during the step.
    pub fn record_step(
        &mut self,
        link: &mut dyn Link,
        step: &Step,
        step_time: Instant,
        ideal_arrival_time: Option<Instant>,
    ) {
        let ActiveSample { lane, connection, observations, .. } = self;
        let (side, endpoint) = (step.side, connection.endpoint(step.side).expect("it has run"));
        if let Some(recorder) = &mut self.trace_recorder {
            recorder.record_step(step);
        }
        if !endpoint.runs_on_shard() {
            if endpoint.get_milestone(Milestone::LastByte).is_some() {
                self.timeline_recorder.record_external_exit(step);
            }
            return link.record_send_lag(*lane, side, Duration::ZERO);
        }
        let (lag, has_reached_metric) = match &mut self.timing {
            Timing::Corrected(clocks) => {
                let pending_metric = (METRIC_MILESTONES.into_iter())
                    .find(|&milestone| clocks.get_milestone_time(side, milestone).is_none());
                let has_reached = |milestone| endpoint.get_milestone(milestone).is_some();
                let end_time = clocks.record_step_end(side, step.cpu_time, has_reached);
                let new_metric = pending_metric.and_then(|it| clocks.get_milestone_time(side, it));
                if let Some(time) = new_metric {
                    observations.metric_lags.push(MetricLag { time, lag: clocks.residual_lag });
                }
                let output = get_correction(link).record_step_end(*lane, side, end_time);
                clocks.residual_lag += output.residual_lag;
                let lag = step.end_time - end_time;
                observations.max_step_lag =
                    observations.max_step_lag.max(lag.saturating_sub(output.offset));
                observations.corrected_lags = read_corrected_lags(link, *lane, self.cell);
                (lag, new_metric.is_some())
            }
            Timing::Uncorrected(tracker) => {
                let ideal_arrival_time = ideal_arrival_time.unwrap_or_else(|| {
                    get_ideal_arrival_time(link, *lane, side, endpoint, step_time)
                });
                let input = StepInput { ready_time: step_time, ideal_arrival_time };
                let metrics = connection.get_metrics(side);
                let (lag, has_reached_metric) =
                    tracker.record_step(step, &input, &metrics, observations);
                if side == Side::Client && observations.connect_lag.is_none() {
                    let connect_time = connection.get_milestone_time(side, Milestone::Connected);
                    observations.connect_lag = connect_time.map(|time| MetricLag { time, lag });
                }
                link.record_send_lag(*lane, side, lag);
                (lag, has_reached_metric)
            }
        };
        self.timeline_recorder.record_step(step, lag, has_reached_metric);
    }

    pub fn should_end(&self) -> bool {
        // A corrected attempt that tests the host's capacity continues until its lag is conclusive.
        let tests_capacity = self.cell.is_corrected()
            && (self.attempt.is_exclusive() || self.cell.may_exceed_host_capacity());
        let is_final = |reason: InvalidReason| !tests_capacity || reason.is_severe();
        self.connection.has_ended()
            || (!self.timeline_recorder.requires_completion
                && validate(&self.observations).is_err_and(is_final))
    }

    /// Closes the connection and the lane, and completes the observations but for host drops.
    pub fn close(
        self,
        link: &mut dyn Link,
        now: Instant,
        has_isolated_cpu_time: bool,
    ) -> Result<(Row, Observations), Error> {
        let ActiveSample { attempt, cell, lane, mut connection, .. } = self;
        let mut observations = self.observations;
        let get_milestone_time = |side, milestone| match &self.timing {
            Timing::Corrected(clocks) => clocks.get_milestone_time(side, milestone),
            Timing::Uncorrected(_) => connection.get_milestone_time(side, milestone),
        };
        observations.duration = get_milestone_time(Side::Client, Milestone::LastByte)
            .unwrap_or(now - connection.start_time);
        let mut row =
            build_row(&connection, cell, attempt, has_isolated_cpu_time, get_milestone_time);
        row.trace = (self.trace_recorder)
            .map(|recorder| Box::new(recorder.finish(&connection, link.take_capture(lane))));
        record_transport_stats(&connection, cell, &mut row, &mut observations)?;
        if let Some(traffic) = self.traffic {
            [row.client_wire_bytes, row.server_wire_bytes] = traffic.map(|it| Some(it.wire_bytes));
            [row.client_packets, row.server_packets] = traffic.map(|it| Some(it.packet_count));
        }

        let usage = connection.collect_process_usage()?;
        let metrics = connection.get_metrics(Side::Client);
        observations.cpu_waits = (metrics.iter().zip(&usage.wait_times))
            .map(|(&time, &lag)| MetricLag { time, lag })
            .collect();
        observations.has_unobserved_cpu_waits = usage.has_unobserved_waits;
        observations.external_handshake_time =
            metrics.first().copied().filter(|_| !connection.runs_on_shard(Side::Client));

        // The sockets are closed first, so that the lane discards their resets.
        let endpoint_cpu_time = connection.cpu_time + usage.cpu_time;
        drop(connection);
        if cell.is_corrected() {
            observations.corrected_lags = read_corrected_lags(link, lane, cell);
        }
        let report = link.close(lane);
        observations.max_packet_lag = report.max_lag;
        (row.link_drops, row.cpu_time) =
            (report.drop_count, endpoint_cpu_time + report.delivery_duration);
        row.lag_ms = to_milliseconds(observations.get_lag());
        row.residual_lag_ms = to_milliseconds(observations.get_residual_lag());
        if row.ttlb_ms.is_some() {
            let wait_time = usage.wait_times.last().copied().unwrap_or_default();
            self.timeline_recorder.finish(
                &report,
                &observations,
                wait_time.max(usage.total_wait_time),
            );
        }
        Ok((row, observations))
    }
}

pub fn get_correction(link: &mut dyn Link) -> &mut dyn Correction {
    link.as_correction().expect("no cell is corrected on a link without corrected lanes")
}

fn read_corrected_lags(link: &mut dyn Link, lane: Lane, cell: &Cell) -> CorrectedLags {
    let mut lags = get_correction(link).get_corrected_lags(lane);
    lags.has_interrupted_ack_train &= cell.validates_ack_train;
    lags
}

/// For the latest packet that `endpoint` has read, on an uncorrected lane.
fn get_ideal_arrival_time(
    link: &mut dyn Link,
    lane: Lane,
    side: Side,
    endpoint: &dyn Endpoint,
    ready_time: Instant,
) -> Instant {
    // Data that waited for a retransmission has a timestamp from before its event.
    let timestamp = endpoint.get_receive_timestamp().map(to_monotonic_time);
    let receive_time = timestamp.filter(|&time| time + MAX_POLL_TIME >= ready_time);
    link.get_ideal_arrival_time(lane, side, receive_time.unwrap_or(ready_time))
}

fn record_transport_stats(
    connection: &Connection,
    cell: &Cell,
    row: &mut Row,
    observations: &mut Observations,
) -> Result<(), Error> {
    let retransmit_columns = [&mut row.client_retransmits, &mut row.server_retransmits];
    for (side, retransmit_column) in Side::BOTH.into_iter().zip(retransmit_columns) {
        let Some(stats) = connection.read_transport_stats(side)? else { continue };
        *retransmit_column = Some(stats.retransmits);
        observations.has_retransmits |= stats.retransmits > 0;
        // A socket takes its route's congestion control when it connects.
        if connection.get_milestone_time(side, Milestone::Connected).is_some() {
            let (actual_algorithm, expected_algorithm) =
                (&stats.congestion_control, &cell.network.congestion_control);
            if actual_algorithm != expected_algorithm {
                let error = Error::machine(format!(
                    "the kernel ran {actual_algorithm}; expected {expected_algorithm}"
                ));
                return Err(error.with_key("congestion_control"));
            }
            observations.buffer_limited_time += stats.buffer_limited;
        }
    }
    Ok(())
}
