//! Steps both endpoints of a connection, and measures their CPU time.

use std::time::{Duration, Instant};

use arrayvec::ArrayVec;
use pqlab_netns::Side;
use pqlab_stream::{Milestone, Next, TcpStats};
use pqlab_tls::Summary;

use crate::endpoint::{Endpoints, ProcessUsage, SampleEndpoint};
use crate::error::Error;
use crate::host::Clock;
use crate::sweep::lag::Step;

/// The milestones that are metrics. A server reaches only the first.
pub const METRIC_MILESTONES: [Milestone; 3] =
    [Milestone::Handshake, Milestone::FirstByte, Milestone::LastByte];

/// Arrays are indexed by side.
pub struct Connection {
    pub start_time: Instant,
    endpoints: [Option<Box<dyn SampleEndpoint>>; 2],
    is_done: [bool; 2],
    pub handshake_cpu_times: [Duration; 2],
    /// The total CPU time of all steps.
    pub cpu_time: Duration,
    pub error: Option<String>,
}

/// A step that has processed its input.
pub struct PendingStep {
    side: Side,
    was_handshaking: bool,
    start_time: Instant,
    start_cpu_time: Duration,
    result: Result<(), pqlab_stream::Error>,
}

impl PendingStep {
    /// For CPU time that the thread has spent on other work since the step started.
    pub fn exclude_cpu_time(&mut self, cpu_time: Duration) {
        self.start_cpu_time += cpu_time;
    }
}

impl Connection {
    pub fn new(Endpoints { start_time, client, server }: Endpoints) -> Connection {
        Connection {
            start_time,
            endpoints: [Some(client), server],
            is_done: [false; 2],
            handshake_cpu_times: [Duration::ZERO; 2],
            cpu_time: Duration::ZERO,
            error: None,
        }
    }

    pub fn set_server(&mut self, server: Box<dyn SampleEndpoint>) {
        self.endpoints[Side::Server as usize] = Some(server);
    }

    pub fn endpoint(&self, side: Side) -> Option<&dyn SampleEndpoint> {
        self.endpoints[side as usize].as_deref()
    }

    pub fn endpoint_mut(&mut self, side: Side) -> Option<&mut (dyn SampleEndpoint + 'static)> {
        self.endpoints[side as usize].as_deref_mut()
    }

    fn get_running_endpoint(&mut self, side: Side) -> Option<&mut Box<dyn SampleEndpoint>> {
        self.endpoints[side as usize].as_mut().filter(|_| !self.is_done[side as usize])
    }

    pub fn runs_on_shard(&self, side: Side) -> bool {
        self.endpoint(side).is_some_and(SampleEndpoint::runs_on_shard)
    }

    /// The time from the start to `milestone`, if `side` has reached it.
    pub fn get_milestone_time(&self, side: Side, milestone: Milestone) -> Option<Duration> {
        Some(self.endpoint(side)?.get_milestone(milestone)? - self.start_time)
    }

    /// The metrics that `side` has reached, in order.
    pub fn get_metrics(&self, side: Side) -> ArrayVec<Duration, { METRIC_MILESTONES.len() }> {
        METRIC_MILESTONES
            .into_iter()
            .map_while(|milestone| self.get_milestone_time(side, milestone))
            .collect()
    }

    pub fn is_handshaking(&self, side: Side) -> bool {
        self.get_milestone_time(side, Milestone::Handshake).is_none()
    }

    /// Whether it has failed, or every metric has been reached.
    pub fn has_ended(&self) -> bool {
        let is_waiting_for_server = Side::BOTH.into_iter().all(|side| self.runs_on_shard(side))
            && self.is_handshaking(Side::Server);
        let has_last_byte = self.get_milestone_time(Side::Client, Milestone::LastByte).is_some();
        self.error.is_some() || (has_last_byte && !is_waiting_for_server)
    }

    /// The first half of a step, which sends nothing.
    pub fn start_step(&mut self, side: Side, clock: &impl Clock, buffer: &mut [u8]) -> PendingStep {
        let was_handshaking = self.is_handshaking(side);
        let (start_time, start_cpu_time) = (clock.now(), clock.thread_cpu_time());
        let result = self.get_running_endpoint(side).map_or(Ok(()), |it| it.process_input(buffer));
        PendingStep { side, was_handshaking, start_time, start_cpu_time, result }
    }

    pub fn finish_step(&mut self, pending_step: PendingStep, clock: &impl Clock) -> (Next, Step) {
        let PendingStep { side, was_handshaking, start_time, start_cpu_time, result } =
            pending_step;
        let result = result.and_then(|()| {
            self.get_running_endpoint(side).map_or(Ok(Next::Done), |it| it.flush_output())
        });
        let cpu_time = clock.thread_cpu_time() - start_cpu_time;
        let step = Step { side, cpu_time, start_time, end_time: clock.now() };

        // An external client may close without close_notify, and reports its own success.
        let should_report_errors = side == Side::Client || self.runs_on_shard(Side::Client);
        let next_action = result.unwrap_or_else(|error| {
            let side_name = if side == Side::Client { "client" } else { "server" };
            self.error =
                self.error.take().or(should_report_errors.then(|| format!("{side_name}: {error}")));
            Next::Done
        });
        self.is_done[side as usize] = next_action == Next::Done;
        self.cpu_time += cpu_time;
        if was_handshaking {
            self.handshake_cpu_times[side as usize] += cpu_time;
        }
        (next_action, step)
    }

    /// Tells the server how many metrics the client has reached.
    pub fn report_client_progress(&mut self) {
        let metric_count = self.get_metrics(Side::Client).len();
        if let Some(server) = self.endpoint_mut(Side::Server) {
            server.handle_client_progress(metric_count);
        }
    }

    /// The summary of the first endpoint that has one, with its side and whether it is final.
    pub fn find_tls_summary(&self) -> Option<(Side, &Summary, bool)> {
        Side::BOTH.into_iter().find_map(|side| {
            let endpoint = self.endpoint(side)?;
            Some((side, endpoint.get_tls_summary()?, endpoint.is_tls_established()))
        })
    }

    pub fn read_transport_stats(&self, side: Side) -> Result<Option<TcpStats>, Error> {
        Ok(self.endpoint(side).map_or(Ok(None), |endpoint| endpoint.get_transport_stats())?)
    }

    /// The usage of its external processes, summed.
    pub fn collect_process_usage(&mut self) -> Result<ProcessUsage, Error> {
        let (metrics, mut total_usage) = (self.get_metrics(Side::Client), ProcessUsage::default());
        for endpoint in self.endpoints.iter_mut().flatten() {
            let Some(usage) = endpoint.collect_usage(&metrics)? else { continue };
            total_usage.cpu_time += usage.cpu_time;
            total_usage.total_wait_time = total_usage.total_wait_time.max(usage.total_wait_time);
            total_usage.has_unobserved_waits |= usage.has_unobserved_waits && !metrics.is_empty();
            total_usage.wait_times.resize(metrics.len(), Duration::ZERO);
            total_usage
                .wait_times
                .iter_mut()
                .zip(usage.wait_times)
                .for_each(|(total_wait, wait_time)| *total_wait += wait_time);
        }
        Ok(total_usage)
    }
}
