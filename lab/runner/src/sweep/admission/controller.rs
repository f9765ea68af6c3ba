//! Decides when a shard may start its next attempt, and opens a lane for it in advance.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use pqlab_netns::{Lane, Link};

use super::cpu_reservations::CpuReservations;
use super::load_controller::{LagFeedback, LoadController};
use super::utilization_controller::UtilizationController;
use crate::endpoint::external::MAX_INSTANCES;
use crate::error::Error;
use crate::sweep::cell::Cell;
use crate::sweep::cpu_profile::CpuDemand;
use crate::sweep::schedule::{Attempt, Tier};
use crate::sweep::workload::Workload;

const LANE_POLL_INTERVAL: Duration = Duration::from_millis(1);
/// A start that is later than this needs a new search of the reservations.
const MAX_START_DELAY: Duration = Duration::from_micros(15);

pub enum Admission {
    /// The caller starts the attempt immediately.
    Start(Attempt, Lane),
    PollAt(Instant),
    /// Nothing can start until an attempt ends or the schedule is refilled.
    Blocked,
}

pub struct AdmissionController<'run> {
    workload: &'run Workload<'run>,
    load_controller: LoadController,
    utilization_controller: UtilizationController,
    /// The fraction of its CPU that the shard may use.
    cpu_fraction: f64,
    /// The tier of the latest first attempt.
    current_tier: Option<Tier>,
    reservations: CpuReservations,
    /// Attempts taken from the schedule. Only the last may lack a lane.
    pending_attempts: VecDeque<(Attempt, Option<Lane>)>,
    /// For the first pending attempt.
    start_search: Option<StartSearch>,
    is_schedule_empty: bool,
    open_count: usize,
    open_count_by_variant: Vec<usize>,
    memory_bytes: u64,
    transfer_utilization: f64,
    is_exclusive_attempt_open: bool,
}

struct StartSearch {
    demands: Vec<CpuDemand>,
    /// The latest result of [`CpuReservations::find_first_fit`].
    result: Result<Instant, Instant>,
}

impl<'run> AdmissionController<'run> {
    pub fn new(workload: &'run Workload<'run>, shard_index: usize, now: Instant) -> Self {
        let sweep = workload.sweep;
        AdmissionController {
            workload,
            load_controller: LoadController::new(
                now,
                sweep.seed.wrapping_add(shard_index as u64),
                sweep.get_min_packet_lag_limit().is_some(),
            ),
            utilization_controller: UtilizationController::new(),
            cpu_fraction: sweep.resources.get_cpu_fraction(workload.shard_count),
            current_tier: None,
            reservations: CpuReservations::default(),
            pending_attempts: VecDeque::new(),
            start_search: None,
            is_schedule_empty: false,
            open_count: 0,
            open_count_by_variant: vec![0; sweep.variants.len()],
            memory_bytes: 0,
            transfer_utilization: 0.0,
            is_exclusive_attempt_open: false,
        }
    }

    pub fn poll_admission(
        &mut self,
        link: &mut dyn Link,
        now: Instant,
    ) -> Result<Admission, Error> {
        self.prefetch_attempts(link)?;
        let Some(&(attempt, lane)) = self.pending_attempts.front() else {
            return Ok(Admission::Blocked);
        };
        let cell = &self.workload.sweep.cells[attempt.cell_index];
        let is_exclusive = self.workload.sweep.is_serial
            || attempt.is_exclusive()
            || cell.may_exceed_host_capacity()
            || (cell.variant.commands.as_ref())
                .is_some_and(|commands| commands.requires_exclusive_shard(attempt.number));
        // An empty shard never waits, so no load is slower than one connection at a time.
        if self.open_count == 0 {
            (self.reservations, self.start_search) = (CpuReservations::default(), None);
        } else if is_exclusive || !self.has_capacity_for(cell) {
            return Ok(Admission::Blocked);
        } else if now < self.load_controller.next_start_time {
            return Ok(Admission::PollAt(self.load_controller.next_start_time));
        }
        if let Some(poll_time) = self.search_start_time(cell, now) {
            return Ok(Admission::PollAt(poll_time));
        }
        let Some(lane) = lane.filter(|&lane| link.start(lane)) else {
            return Ok(Admission::PollAt(now + LANE_POLL_INTERVAL));
        };
        self.pending_attempts.pop_front();
        self.is_exclusive_attempt_open = is_exclusive;
        self.record_start(attempt, cell, now);
        Ok(Admission::Start(attempt, lane))
    }

    pub fn record_end(&mut self, cell: &Cell, cpu_time: Duration, has_last_byte: bool) {
        if has_last_byte {
            self.utilization_controller.record_cpu_time(cell.cost.cpu_time, cpu_time);
        } else if cell.cost.allows_step_overlap {
            // The next sample gets the CPU time that this one was charged and did not use.
            self.load_controller.next_start_time -= cell.cost.cpu_time.saturating_sub(cpu_time);
        }
        self.open_count -= 1;
        self.open_count_by_variant[cell.variant.index] -= 1;
        self.memory_bytes -= cell.cost.memory_bytes;
        self.transfer_utilization -= cell.cost.transfer_utilization;
        self.is_exclusive_attempt_open = false;
    }

    pub fn record_feedback(
        &mut self,
        now: Instant,
        attempt_start_time: Instant,
        feedback: LagFeedback,
    ) {
        self.load_controller.record_feedback(now, attempt_start_time, feedback, self.open_count);
    }

    /// Converts the fraction of time that the shard was busy to a fraction of its CPU quota.
    pub fn get_utilization(&self, busy_fraction: f64) -> f64 {
        busy_fraction / self.cpu_fraction
    }

    pub fn record_utilization(&mut self, utilization: f64) {
        self.utilization_controller
            .record_utilization(utilization, !self.load_controller.is_limiting());
    }

    /// Call when retries may have been added to the schedule.
    pub fn recheck_schedule(&mut self) {
        self.is_schedule_empty = false;
    }

    fn has_capacity_for(&self, cell: &Cell) -> bool {
        let resources = &self.workload.sweep.resources;
        let max_memory_bytes = resources.socket_memory_bytes / self.workload.shard_count as u64;
        let variant_open_count = self.open_count_by_variant[cell.variant.index];
        !self.is_exclusive_attempt_open
            && self.memory_bytes + cell.cost.memory_bytes <= max_memory_bytes
            && self.utilization_controller.can_carry_transfers(
                (self.transfer_utilization + cell.cost.transfer_utilization) / self.cpu_fraction,
            )
            && (cell.variant.commands.is_none() || variant_open_count < MAX_INSTANCES)
    }

    /// Returns when to poll again, or `None` if a connection of `cell` fits the reservations now.
    fn search_start_time(&mut self, cell: &Cell, now: Instant) -> Option<Instant> {
        let start_search = self.start_search.get_or_insert_with(|| StartSearch {
            demands: cell.cpu_profile.lock().get_demands(),
            result: Err(now),
        });
        if !start_search.result.is_ok_and(|start_time| now <= start_time + MAX_START_DELAY) {
            let resume_time = start_search.result.unwrap_or_else(|poll_time| poll_time).max(now);
            let tolerance = self.load_controller.get_overlap_tolerance(cell.cost.negligible_lag);
            start_search.result =
                self.reservations.find_first_fit(&start_search.demands, tolerance, resume_time);
        }
        start_search.result.map_or(Some(now), |start_time| (start_time > now).then_some(start_time))
    }

    fn record_start(&mut self, attempt: Attempt, cell: &Cell, now: Instant) {
        self.open_count += 1;
        self.open_count_by_variant[cell.variant.index] += 1;
        self.memory_bytes += cell.cost.memory_bytes;
        self.transfer_utilization += cell.cost.transfer_utilization;
        if attempt.number == 1 && self.current_tier.replace(cell.tier) != Some(cell.tier) {
            self.load_controller.reset_load(now, cell.cost.allows_step_overlap);
            self.utilization_controller.set_sample_duration(cell.cost.duration);
        }
        let demands = self.start_search.take().expect("the search has succeeded").demands;
        self.reservations.reserve(&demands, now);
        let min_interval = self
            .utilization_controller
            .get_start_interval(cell.cost.cpu_time)
            .div_f64(self.cpu_fraction);
        let interval = match (cell.cost.allows_step_overlap, demands.is_empty()) {
            (true, _) => min_interval,
            (false, true) => cell.cost.unreserved_interval.div_f64(self.cpu_fraction),
            (false, false) => cell.cost.cpu_time.div_f64(self.cpu_fraction),
        };
        self.load_controller.record_start(now, interval, min_interval);
    }

    fn prefetch_attempts(&mut self, link: &mut dyn Link) -> Result<(), Error> {
        loop {
            if let Some((attempt, lane @ None)) = self.pending_attempts.back_mut() {
                let cell = &self.workload.sweep.cells[attempt.cell_index];
                *lane = link.open(cell.network_index, attempt.derive_lane_seed(cell.seed))?;
                if lane.is_none() {
                    return Ok(());
                }
            }
            if self.is_schedule_empty || self.pending_attempts.len() >= link.get_lookahead() {
                return Ok(());
            }
            match self.workload.schedule.lock().pop_attempt() {
                Some(attempt) => self.pending_attempts.push_back((attempt, None)),
                None => self.is_schedule_empty = true,
            }
        }
    }
}
