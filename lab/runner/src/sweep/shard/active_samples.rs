//! The samples that are running on a shard.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::time::Instant;

use pqlab_netns::Side;

use super::active_sample::ActiveSample;

/// The server address of a sample's lane, and one of its sides.
pub type EndpointId = (Ipv4Addr, Side);

#[derive(Default)]
pub struct ActiveSamples<'run> {
    samples: HashMap<Ipv4Addr, Box<ActiveSample<'run>>>,
    expiry_times: BTreeSet<(Instant, Ipv4Addr)>,
    /// The latest time at which a sample ended while others were running.
    last_concurrent_end: Option<Instant>,
}

impl<'run> ActiveSamples<'run> {
    pub fn insert(&mut self, sample: ActiveSample<'run>) {
        self.expiry_times.insert((sample.get_expiry_time(), sample.lane.server_address));
        self.samples.insert(sample.lane.server_address, Box::new(sample));
    }

    pub fn get_mut(&mut self, address: Ipv4Addr) -> Option<&mut ActiveSample<'run>> {
        self.samples.get_mut(&address).map(Box::as_mut)
    }

    pub fn get_deadline(&self, (address, side): EndpointId) -> Option<Instant> {
        self.samples.get(&address)?.connection.endpoint(side)?.next_deadline()
    }

    pub fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    /// The earliest timeout, and the address of its sample.
    pub fn next_expiry(&self) -> Option<(Instant, Ipv4Addr)> {
        self.expiry_times.first().copied()
    }

    pub fn remove(&mut self, address: Ipv4Addr, now: Instant) -> Box<ActiveSample<'run>> {
        let mut sample = self.samples.remove(&address).expect("the sample is active");
        self.expiry_times.remove(&(sample.get_expiry_time(), address));
        if !self.samples.is_empty() {
            self.last_concurrent_end = Some(now);
        }
        sample.observations.ran_exclusively =
            self.last_concurrent_end < Some(sample.connection.start_time);
        sample
    }
}
