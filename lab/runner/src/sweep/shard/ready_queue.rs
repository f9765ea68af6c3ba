//! The endpoints that are due a step, in the order of their deadlines.

use std::collections::{BTreeSet, VecDeque};
use std::net::Ipv4Addr;
use std::time::Instant;

use super::active_sample::{ScheduledStep, StepClass};
use super::active_samples::EndpointId;

#[derive(Default)]
pub struct ReadyQueue {
    /// Indexed by class, and sorted by deadline.
    ready_endpoints: [VecDeque<(EndpointId, ScheduledStep)>; 2],
    /// An entry may be stale: its endpoint's deadline may have changed, or its sample ended.
    deadlines: BTreeSet<(Instant, EndpointId)>,
}

impl ReadyQueue {
    pub fn push(&mut self, endpoint: EndpointId, step: ScheduledStep) {
        if self.ready_endpoints.iter().flatten().all(|&(queued, _)| queued != endpoint) {
            let queue = &mut self.ready_endpoints[step.class as usize];
            let index = queue.partition_point(|(_, queued)| queued.deadline <= step.deadline);
            queue.insert(index, (endpoint, step));
        }
    }

    pub fn peek_step(&self, class: StepClass) -> Option<ScheduledStep> {
        self.ready_endpoints[class as usize].front().map(|&(_, step)| step)
    }

    pub fn pop(&mut self, class: StepClass) -> Option<(EndpointId, ScheduledStep)> {
        self.ready_endpoints[class as usize].pop_front()
    }

    pub fn remove_sample(&mut self, address: Ipv4Addr) {
        for queue in &mut self.ready_endpoints {
            queue.retain(|&((queued_address, _), _)| queued_address != address);
        }
    }

    pub fn set_deadline(&mut self, endpoint: EndpointId, deadline: Instant) {
        self.deadlines.insert((deadline, endpoint));
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }

    /// Queues each endpoint whose deadline has passed, if `get_deadline` confirms that deadline.
    pub fn push_expired(
        &mut self,
        now: Instant,
        get_deadline: impl Fn(EndpointId) -> Option<Instant>,
    ) {
        while self.next_deadline().is_some_and(|deadline| deadline <= now) {
            let (deadline, endpoint) = self.deadlines.pop_first().expect("it is not empty");
            if get_deadline(endpoint) == Some(deadline) {
                self.push(endpoint, ScheduledStep::new_ordered(deadline));
            }
        }
    }
}
