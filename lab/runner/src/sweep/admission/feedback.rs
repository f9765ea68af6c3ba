//! Admission feedback from an attempt: its lag, and its CPU timeline.

use std::time::{Duration, Instant};

use pqlab_netns::{LaneReport, Side};

use super::load_controller::LagFeedback;
use crate::sweep::cell::Cell;
use crate::sweep::cpu_profile::CpuTimeline;
use crate::sweep::lag::{InvalidReason, Observations, Step, max_lag, max_packet_lag};

/// Even an exclusive attempt has nearly this much lag, from the shard's event loop.
const MIN_ACHIEVABLE_LAG: Duration = Duration::from_micros(40);
/// The load settles where half of the corrected samples are above this fraction of their limit.
const ELEVATED_LAG_FRACTION: f64 = 0.55;
/// A stall of this length can by itself interrupt an ACK train.
const MIN_TRAIN_STALL: Duration = Duration::from_millis(1);
/// An external client runs for about this long before its exit is reported.
const EXTERNAL_EXIT_TIME: Duration = Duration::from_millis(1);
/// Before a step, the shard delivers its packet and polls for the event.
const STEP_OVERHEAD: Duration = Duration::from_micros(6);

/// For a valid attempt whose latest metric is `metric_time`.
pub fn classify_lag(cell: &Cell, lag: Duration, metric_time: Duration) -> LagFeedback {
    let lag_threshold = match cell.variant.commands {
        Some(_) => max_packet_lag(metric_time) / 4,
        None => max_lag(metric_time) / 8,
    };
    let is_elevated = cell.cost.has_low_variance && lag > lag_threshold.max(MIN_ACHIEVABLE_LAG);
    if is_elevated { LagFeedback::Elevated } else { LagFeedback::Low }
}

pub fn classify_result(
    cell: &Cell,
    observations: &Observations,
    validity: &Result<(), InvalidReason>,
) -> LagFeedback {
    match validity {
        Ok(()) if let Some(limits) = cell.cost.correction_limits => {
            // Lag exceeds the limit for all open samples at once, so invalid ones are a late signal.
            let lags = observations.corrected_lags;
            let is_elevated = lags.slow_start > limits.packet.mul_f64(ELEVATED_LAG_FRACTION)
                || lags.flight > limits.flight.mul_f64(ELEVATED_LAG_FRACTION);
            if is_elevated { LagFeedback::Elevated } else { LagFeedback::Low }
        }
        Ok(()) => classify_lag(cell, observations.get_residual_lag(), observations.duration),
        Err(InvalidReason::Lag { lag, .. }) if observations.max_host_stall > *lag / 3 => {
            LagFeedback::HostStall
        }
        Err(InvalidReason::InterruptedAckTrain)
            if observations.max_host_stall > MIN_TRAIN_STALL =>
        {
            LagFeedback::HostStall
        }
        Err(_) => LagFeedback::Contention,
    }
}

/// Records one attempt's timeline for its cell's CPU profile.
pub struct TimelineRecorder<'run> {
    cell: &'run Cell,
    timeline: CpuTimeline,
    /// If true, the attempt runs to completion after exceeding the lag limit, because
    /// `cell.cpu_profile` needs more timelines.
    pub requires_completion: bool,
}

impl<'run> TimelineRecorder<'run> {
    /// The client was started between `admission_time` and `now`.
    pub fn new(cell: &'run Cell, admission_time: Instant, now: Instant) -> Self {
        let mut timeline = CpuTimeline::new(admission_time, cell.cost.negligible_lag);
        timeline.record_interval(admission_time..now, true);
        let requires_completion = cell.cost.uses_reservations
            && cell.cost.has_low_variance
            && !cell.cpu_profile.lock().is_complete();
        TimelineRecorder { cell, timeline, requires_completion }
    }

    pub fn record_step(&mut self, step: &Step, lag: Duration, has_reached_metric: bool) {
        if !self.cell.cost.uses_reservations {
            return;
        }
        let ideal_end_time = step.end_time - lag;
        let interval = ideal_end_time - step.cpu_time - STEP_OVERHEAD..ideal_end_time;
        self.timeline.record_interval(interval, has_reached_metric);
    }

    /// `step` is the one that found that an external client had exited.
    pub fn record_external_exit(&mut self, step: &Step) {
        self.timeline.record_external_interval(step.start_time - EXTERNAL_EXIT_TIME..step.end_time);
    }

    /// For an attempt that reached its last byte. Its timeline is added to the profile if it lost no
    /// packet, and if external programs waited too little to distort it.
    pub fn finish(
        mut self,
        report: &LaneReport,
        observations: &Observations,
        external_wait_time: Duration,
    ) {
        let is_loss_free =
            !observations.has_retransmits && report.drop_count.unwrap_or_default() == 0;
        let is_wait_within_limit = external_wait_time <= max_packet_lag(observations.duration);
        if !(self.cell.cost.uses_reservations && is_loss_free && is_wait_within_limit) {
            return;
        }
        for (sender, interval) in report.flights.iter().cloned() {
            match self.is_external(sender) {
                true => self.timeline.record_external_interval(interval),
                false => self.timeline.record_interval(interval, true),
            }
        }
        self.cell.cpu_profile.lock().add_timeline(&self.timeline);
    }

    fn is_external(&self, side: Side) -> bool {
        self.cell.variant.is_external(side)
    }
}
