//! The real [`Platform`]: network namespaces, sockets and external programs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use pqlab_netns::{DropCounters, Hosts, Lane, Link, Side};

use super::active_samples::{ActiveSamples, EndpointId};
use super::link_thread::{LinkGuard, LinkThread};
use super::platform::Platform;
use super::poller::Poller;
use crate::endpoint::external::{ClientProcess, ProcessEndpoint, ServerPool};
use crate::endpoint::{Endpoints, SampleEndpoint, builtin};
use crate::error::Error;
use crate::host::{self, PreciseTimer, Priority, SleepResult, SystemClock};
use crate::sweep::cell::Cell;
use crate::sweep::setup::Sweep;
use crate::sweep::workload::Workload;

pub struct ShardSettings {
    pub is_realtime: bool,
    pub sysctls: BTreeMap<&'static str, &'static str>,
}

pub struct LinuxPlatform {
    shard_index: usize,
    hosts: Hosts,
    link: LinkGuard<'static>,
    link_thread: &'static LinkThread,
    poller: Poller,
    timer: PreciseTimer,
    server_pool: ServerPool,
    external_cpus: Arc<[usize]>,
    is_realtime: bool,
}

impl LinuxPlatform {
    /// Builds the namespaces. Moves the calling thread into the client's, pins it to the shard's
    /// CPU, and raises its priority.
    pub fn new(
        sweep: &Sweep,
        shard_index: usize,
        on_link_error: impl FnOnce(Error) + Send + 'static,
    ) -> Result<Self, Error> {
        let hosts = Hosts::new()?;
        let link =
            sweep.link.create_link(&hosts, &sweep.networks, sweep.resources.lanes_per_shard)?;
        let poller = Poller::new(&hosts)?;

        host::set_cpu_affinity(&[sweep.resources.shard_cpus[shard_index]])?;
        pqlab_crypto::warm_up();
        let link_thread = &*Box::leak(Box::new(LinkThread::new(link)?));
        thread::spawn(move || {
            let Err(error) = link_thread.run();
            on_link_error(error);
        });
        Ok(LinuxPlatform {
            shard_index,
            hosts,
            link: link_thread.lock_link(),
            link_thread,
            poller,
            timer: PreciseTimer::new()?,
            server_pool: ServerPool::default(),
            external_cpus: sweep.resources.get_external_cpus(shard_index),
            is_realtime: Priority::Shard.apply_to_thread(),
        })
    }

    pub fn start_servers(&mut self, workload: &Workload) -> Result<(), Error> {
        let sample_counts = workload.count_external_samples();
        self.server_pool.start_missing_servers(
            sample_counts,
            &self.hosts.server,
            self.shard_index,
            &self.external_cpus,
        )
    }

    pub fn get_settings(&self) -> ShardSettings {
        ShardSettings { is_realtime: self.is_realtime, sysctls: self.hosts.sysctls.clone() }
    }
}

impl Platform for LinuxPlatform {
    type Clock = SystemClock;

    fn clock(&self) -> SystemClock {
        SystemClock
    }

    fn link(&mut self) -> &mut dyn Link {
        &mut **self.link
    }

    fn start_endpoints(&mut self, cell: &Cell, lane: Lane) -> Result<Endpoints, Error> {
        let get_commands =
            |side| cell.variant.commands.as_ref().filter(|commands| commands.has_command(side));
        let lease = get_commands(Side::Server)
            .map(|commands| self.server_pool.acquire(commands, cell.cost.duration));
        let address =
            (lane.server_address, lease.as_ref().map_or(builtin::SERVER_PORT, |lease| lease.port))
                .into();
        let (start_time, mut client): (_, Box<dyn SampleEndpoint>) =
            match get_commands(Side::Client) {
                Some(commands) => {
                    let cpus = self.external_cpus.clone();
                    let process =
                        ClientProcess::start(commands.clone(), address, cell.size_bytes, cpus)?;
                    (process.launch_time, Box::new(ProcessEndpoint::Client(process)))
                }
                None => {
                    let mut fetch = builtin::start_client(address, cell.request.clone())?;
                    if cell.limits_write_bursts {
                        builtin::limit_write_bursts(fetch.socket(), cell.request.body_bytes)?;
                    }
                    (fetch.start_time, Box::new(fetch))
                }
            };
        self.poller.register(client.as_mut(), (lane.server_address, Side::Client))?;
        let server = lease.map(|lease| Box::new(ProcessEndpoint::Server(lease)) as _);
        Ok(Endpoints { start_time, client, server })
    }

    fn poll_events(
        &mut self,
        samples: &mut ActiveSamples,
        on_ready: impl FnMut(EndpointId),
    ) -> Result<(), Error> {
        Ok(self.poller.poll_events(samples, on_ready)?)
    }

    fn sleep_until(
        &mut self,
        deadline: Instant,
        may_spin: bool,
    ) -> Result<Option<SleepResult>, Error> {
        let get_descriptors = || [self.link.poll_fds(), vec![self.poller.poll_fd()]].concat();
        Ok(self.timer.sleep_until(deadline, may_spin, get_descriptors)?)
    }

    fn pause(&mut self, duration: Duration) {
        thread::sleep(duration);
    }

    fn run_with_link_unlocked<T>(
        &mut self,
        poll_interval: Duration,
        step: impl FnOnce() -> T,
    ) -> Result<(T, Duration), Error> {
        Ok(self.link_thread.run_with_link_unlocked(&mut self.link, poll_interval, step)?)
    }

    fn read_drop_counters(&mut self) -> Result<DropCounters, Error> {
        let mut counters = self.hosts.read_drop_counters()?;
        counters.add("LinkSocketDrop", self.link.host_drop_count()?);
        Ok(counters)
    }

    fn check_servers(&mut self) -> Result<(), Error> {
        self.server_pool.check_running()
    }
}
