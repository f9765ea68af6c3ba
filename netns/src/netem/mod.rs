//! Lanes shaped by the kernel's netem, in a router between the hosts (see `scripts/lanes.sh`).

mod batch_shell;
mod netlink;
mod options;
mod pool;
mod probe;
mod provisioner;
mod qdiscs;
mod support;

use std::os::fd::BorrowedFd;
use std::thread;
use std::time::{Duration, Instant};

use self::pool::{LanePool, MAX_POOL_SIZE};
use self::probe::LagProbe;
use self::provisioner::MAX_BATCH_SIZE;
use self::qdiscs::validate_shaping;
pub use self::support::is_available;
pub(crate) use self::support::supports_seed;
use crate::error::Error;
use crate::hosts::Hosts;
use crate::jitter_tables::{DirectionConfig, load_direction_configs};
use crate::link::{Lane, LaneReport, Link};
use crate::network::Network;
use crate::side::Side;
use crate::topology::Topology;

/// The lag limit is 1/200 of a sample's duration. A stall can start one probe interval before it
/// delays a probe, so the interval is half of that limit.
const PROBES_PER_SAMPLE: u32 = 400;
const MIN_PROBE_INTERVAL: Duration = Duration::from_micros(200);
/// How often the pool is polled while it has pending requests.
const POOL_POLL_INTERVAL: Duration = Duration::from_millis(1);

pub(crate) struct NetemLink {
    pool: LanePool,
    probe: LagProbe,
    /// Indexed by network, and then by sender.
    configs: Vec<[DirectionConfig; 2]>,
    /// Indexed by lane.
    lane_lags: Vec<LaneLag>,
    /// Two round trips of the fastest network, which is the minimum for a handshake.
    min_sample_duration: Duration,
    last_start_time: Instant,
    last_probe_time: Instant,
}

/// The endpoints' lag accumulates from packet to packet. netem does not report which packets it
/// sent late, so its lag is the maximum that the probe has measured, counted once.
#[derive(Clone, Copy)]
struct LaneLag {
    start_time: Instant,
    /// Indexed by side: the endpoints' part of the lag of the last packet that it sent.
    endpoint_lags: [Duration; 2],
    /// Indexed by side: netem's part of the lag of the last packet that it received.
    link_lags: [Duration; 2],
    max_lag: Duration,
}

impl LaneLag {
    fn new(start_time: Instant) -> LaneLag {
        let zero_lags = [Duration::ZERO; 2];
        LaneLag {
            start_time,
            endpoint_lags: zero_lags,
            link_lags: zero_lags,
            max_lag: Duration::ZERO,
        }
    }
}

impl NetemLink {
    pub fn new(hosts: &Hosts, networks: &[Network], max_lanes: usize) -> Result<Self, Error> {
        let configs = load_direction_configs(networks)?;
        configs.iter().flatten().try_for_each(|config| validate_shaping(&config.shaping))?;
        let mut pool = LanePool::new(hosts, Topology::build(hosts, networks)?, max_lanes + 1)?;
        let probe_configs =
            Side::BOTH.map(|_| DirectionConfig { shaping: probe::SHAPING, jitter_table: None });
        let probe_lane = pool.acquire(0, &probe_configs, 0).expect("a new pool has a free lane");
        while pool.poll()? {
            thread::sleep(POOL_POLL_INTERVAL);
        }
        let rtts =
            configs.iter().map(|[uplink, downlink]| uplink.shaping.delay + downlink.shaping.delay);
        let now = Instant::now();
        Ok(NetemLink {
            pool,
            probe: LagProbe::new(hosts, probe_lane.server_address)?,
            min_sample_duration: 2 * rtts.min().unwrap_or_default(),
            configs,
            lane_lags: vec![LaneLag::new(now); MAX_POOL_SIZE],
            last_start_time: now,
            last_probe_time: now,
        })
    }

    fn get_next_probe_time(&self) -> Instant {
        let min_sample_age = self.last_probe_time.saturating_duration_since(self.last_start_time);
        let interval = min_sample_age.max(self.min_sample_duration) / PROBES_PER_SAMPLE;
        self.last_probe_time + interval.clamp(MIN_PROBE_INTERVAL, probe::LATENCY)
    }
}

impl Link for NetemLink {
    fn open(&mut self, network_index: usize, seed: u64) -> Result<Option<Lane>, Error> {
        let path_index = self.pool.topology.get_path_index(network_index);
        Ok(self.pool.acquire(path_index, &self.configs[network_index], seed))
    }

    fn start(&mut self, lane: Lane) -> bool {
        let is_ready = self.pool.is_ready(lane);
        if is_ready {
            self.last_start_time = Instant::now();
            self.lane_lags[lane.index] = LaneLag::new(self.last_start_time);
        }
        is_ready
    }

    fn get_lookahead(&self) -> usize {
        2 * MAX_BATCH_SIZE
    }

    fn poll(&mut self) -> Result<Option<Instant>, Error> {
        let now = Instant::now();
        if now >= self.get_next_probe_time() {
            self.last_probe_time = now;
            self.probe.send_datagram()?;
        }
        let next_poll_time = self.pool.poll()?.then_some(now + POOL_POLL_INTERVAL);
        Ok(next_poll_time.into_iter().chain([self.get_next_probe_time()]).min())
    }

    fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    fn get_ideal_arrival_time(&mut self, lane: Lane, side: Side, arrival_time: Instant) -> Instant {
        let lane_lag = &mut self.lane_lags[lane.index];
        let link_lag = self.probe.get_max_lag_since(lane_lag.start_time);
        let lag = lane_lag.endpoint_lags[side.peer() as usize] + link_lag;
        lane_lag.link_lags[side as usize] = link_lag;
        lane_lag.max_lag = lane_lag.max_lag.max(lag);
        arrival_time - lag
    }

    fn record_send_lag(&mut self, lane: Lane, side: Side, lag: Duration) {
        let lane_lag = &mut self.lane_lags[lane.index];
        lane_lag.endpoint_lags[side as usize] =
            lag.saturating_sub(lane_lag.link_lags[side as usize]);
        // An external client has no steps, so no later call would record this lag at its arrival.
        lane_lag.max_lag = lane_lag.max_lag.max(lag);
    }

    fn close(&mut self, lane: Lane) -> LaneReport {
        self.pool.release(lane);
        let lane_lag = &self.lane_lags[lane.index];
        LaneReport {
            max_lag: lane_lag.max_lag.max(self.probe.get_max_lag_since(lane_lag.start_time)),
            ..LaneReport::default()
        }
    }

    fn host_drop_count(&mut self) -> Result<u64, Error> {
        Ok(self.probe.lost_count)
    }
}
