//! The link model in userspace, between packet sockets in a namespace of its own.

mod ack_train;
mod byte_stream;
mod lane;
mod lane_clocks;
mod packet;
mod packet_socket;
mod rtt_error;
mod send_clock;
mod trunks;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use self::lane::LaneState;
use self::lane_clocks::{LaneClocks, SendCause};
use self::packet::Packet;
use self::packet_socket::PacketSocket;
use self::trunks::open_trunks;
use crate::capture::Capture;
use crate::capture::CapturedPacket;
use crate::clock::to_monotonic_time;
use crate::correction::{CorrectedLags, Correction, InputRequest, StepOutput, StepStart};
use crate::error::{Context, Error};
use crate::hosts::Hosts;
use crate::jitter_tables::{DirectionConfig, load_direction_configs};
use crate::link::{Lane, LaneReport, Link, Traffic};
use crate::model::Pipeline;
use crate::network::Network;
use crate::side::Side;
use crate::topology::{MAX_LANES, Topology};

/// Limits one poll, so that the endpoints also run while the link has a backlog.
const MAX_DELIVERIES_PER_POLL: usize = 16;
/// A packet's timestamp may precede its appearance in the ring by this many nanoseconds.
const MAX_RING_LATENCY_NS: u64 = 50_000;

/// The delivery or the step that has just made one side of a lane send packets.
#[derive(Clone, Copy)]
struct LaneEvent {
    lane_index: usize,
    side: Side,
    cause: SendCause,
}

pub(crate) struct UserspaceLink {
    topology: Topology,
    /// Indexed by trunk, and then by the side that the socket is connected to.
    sockets: Vec<[PacketSocket; 2]>,
    /// Indexed by network, and then by sender.
    configs: Vec<[DirectionConfig; 2]>,
    /// Indexed by network.
    offload_flags: Vec<bool>,
    /// Indexed by the low bits of the server's address.
    lanes: Vec<Option<Box<LaneState>>>,
    free_lane_count: usize,
    /// Increases with each lane, so that a closed connection's packets reach no new lane.
    address_offset: u32,
    /// For each non-empty pipeline: the delivery time of its first packet, the lane index and the sender.
    delivery_heap: BinaryHeap<Reverse<(u64, u32, Side)>>,
    /// Times are nanoseconds since this instant.
    epoch: Instant,
    /// The last time at which the rings were empty.
    last_drain_time: u64,
}

impl UserspaceLink {
    pub fn new(hosts: &Hosts, networks: &[Network], max_lanes: usize) -> Result<Self, Error> {
        let topology = Topology::build(hosts, networks)?;
        Ok(UserspaceLink {
            configs: load_direction_configs(networks)?,
            offload_flags: networks.iter().map(|network| network.offload).collect(),
            sockets: open_trunks(&topology)?,
            topology,
            lanes: (0..MAX_LANES).map(|_| None).collect(),
            free_lane_count: max_lanes.min(MAX_LANES / 2),
            address_offset: 0,
            delivery_heap: BinaryHeap::new(),
            epoch: Instant::now(),
            last_drain_time: 0,
        })
    }

    fn to_nanos(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.epoch).as_nanos() as u64
    }

    fn to_instant(&self, nanos: u64) -> Instant {
        self.epoch + Duration::from_nanos(nanos)
    }

    fn get_lane(&mut self, lane: Lane) -> &mut LaneState {
        self.lanes[lane.index].as_mut().expect("the lane is open")
    }

    fn get_clocks(&mut self, lane: Lane) -> &mut LaneClocks {
        self.get_lane(lane).clocks.as_mut().expect("the lane is corrected")
    }

    /// Moves every packet from the rings to its pipeline, and returns the time at the start.
    fn drain_rings(&mut self, event: Option<LaneEvent>) -> u64 {
        let now = self.to_nanos(Instant::now());
        // This bound keeps a step of the wall clock from moving a send time far into the past.
        let min_send_time = self.last_drain_time.saturating_sub(MAX_RING_LATENCY_NS);
        for trunk_index in 0..self.sockets.len() {
            for sender in Side::BOTH {
                while let Some((packet, timestamp)) =
                    self.sockets[trunk_index][sender as usize].receive()
                {
                    let send_time = self.to_nanos(to_monotonic_time(timestamp)).max(min_send_time);
                    self.enqueue(trunk_index, sender, packet, send_time, event);
                }
            }
        }
        self.last_drain_time = now;
        now
    }

    fn enqueue(
        &mut self,
        trunk_index: usize,
        sender: Side,
        packet: Packet,
        send_time: u64,
        event: Option<LaneEvent>,
    ) {
        let address = packet.get_server_address(sender);
        let lane_index = address.to_bits() as usize % MAX_LANES;
        match &mut self.lanes[lane_index] {
            Some(lane) if lane.server_address == address => {
                let event = event.filter(|it| (it.lane_index, it.side) == (lane_index, sender));
                let cause = event.map_or(SendCause::Timer, |event| event.cause);
                if let Some(delivery_time) = lane.enqueue(sender, packet, send_time, cause) {
                    self.delivery_heap.push(Reverse((delivery_time, lane_index as u32, sender)));
                }
            }
            // A closed lane's packets are forwarded immediately, so that the peer closes too.
            _ => self.sockets[trunk_index][sender.peer() as usize].send(&packet, false),
        }
    }

    /// With a `limit`, delivers packets as `poll_in_order` does.
    fn deliver_due_packets(&mut self, limit: Option<u64>) -> Option<Instant> {
        let mut now = self.drain_rings(None);
        for _ in 0..MAX_DELIVERIES_PER_POLL {
            let max_time = now.min(limit.unwrap_or(now));
            let Some(Reverse((delivery_time, lane_index, sender))) = self
                .delivery_heap
                .peek_mut()
                .filter(|entry| entry.0.0 <= max_time)
                .map(PeekMut::pop)
            else {
                break;
            };
            let event = self.deliver(delivery_time, lane_index, sender, limit.is_some());
            now = self.drain_rings(event);
        }
        self.delivery_heap.peek().map(|&Reverse((time, ..))| self.to_instant(time))
    }

    /// Returns `None` for a stale entry, which a closed lane leaves in the heap.
    fn deliver(
        &mut self,
        delivery_time: u64,
        lane_index: u32,
        sender: Side,
        is_ordered: bool,
    ) -> Option<LaneEvent> {
        let now = self.to_nanos(Instant::now());
        let lane = (self.lanes[lane_index as usize].as_mut())
            .filter(|lane| lane.get_next_delivery_time(sender) == Some(delivery_time))?;
        let socket = &mut self.sockets[lane.trunk_index][sender.peer() as usize];
        let cause = SendCause::Delivery(lane.deliver(sender, now, socket, is_ordered));
        if let Some(next_time) = lane.get_next_delivery_time(sender) {
            self.delivery_heap.push(Reverse((next_time, lane_index, sender)));
        }
        Some(LaneEvent { lane_index: lane_index as usize, side: sender.peer(), cause })
    }

    /// Sends the packets that `side` has just written at `end_time` on its clock.
    fn send_step_packets(&mut self, lane: Lane, side: Side, end_time: Instant) {
        let cause = SendCause::Step(self.to_nanos(end_time));
        self.drain_rings(Some(LaneEvent { lane_index: lane.index, side, cause }));
    }
}

impl Correction for UserspaceLink {
    fn enable_correction(&mut self, lane: Lane, start_time: Instant) {
        let state = self.get_lane(lane);
        state.clocks = Some(LaneClocks::new(state.one_way_delay.as_nanos() as u64));
        self.send_step_packets(lane, Side::Client, start_time);
    }

    fn get_step_time(
        &mut self,
        lane: Lane,
        side: Side,
        clock_time: Instant,
        has_event: bool,
    ) -> Instant {
        let clock_time = self.to_nanos(clock_time);
        let step_time = self.get_clocks(lane).get_step_time(side, clock_time, has_event);
        self.to_instant(step_time)
    }

    fn take_input(&mut self, lane: Lane, side: Side, request: InputRequest) -> StepStart {
        let InputRequest { clock_time, scheduled_time, batch_bytes, buffer_size } = request;
        let times = (self.to_nanos(clock_time), self.to_nanos(scheduled_time));
        let (now, clocks) = (self.to_nanos(Instant::now()), self.get_clocks(lane));
        let (start_time, read_size) = clocks.take_input(side, times, batch_bytes, buffer_size);
        clocks.record_step_lag(side, now.saturating_sub(start_time));
        StepStart { time: self.to_instant(start_time), read_size }
    }

    fn record_step_end(&mut self, lane: Lane, side: Side, end_time: Instant) -> StepOutput {
        self.send_step_packets(lane, side, end_time);
        self.get_clocks(lane).take_step_output(side)
    }

    fn get_corrected_lags(&mut self, lane: Lane) -> CorrectedLags {
        self.get_clocks(lane).get_lags()
    }
}

impl Link for UserspaceLink {
    fn open(&mut self, network_index: usize, seed: u64) -> Result<Option<Lane>, Error> {
        if self.free_lane_count == 0 {
            return Ok(None);
        }
        self.free_lane_count -= 1;
        let index = loop {
            self.address_offset = self.address_offset.wrapping_add(1);
            let index = self.address_offset as usize % MAX_LANES;
            if self.lanes[index].is_none() {
                break index;
            }
        };
        let mut lane_rng = Pcg64Mcg::seed_from_u64(seed);
        let pipelines = self.configs[network_index].each_ref().map(|config| {
            Pipeline::new(&config.shaping, config.jitter_table.clone(), &mut lane_rng)
        });
        let path_index = self.topology.get_path_index(network_index);
        let server = self.topology.get_address(Side::Server, path_index, self.address_offset);
        let trunk_index = self.topology.get_trunk_index(path_index);
        let one_way_delay = self.configs[network_index][0].shaping.delay;
        let mut lane = LaneState::new(server, trunk_index, pipelines, one_way_delay, self.epoch);
        lane.has_offload = self.offload_flags[network_index];
        self.lanes[index] = Some(Box::new(lane));
        Ok(Some(Lane { index, server_address: server }))
    }

    fn start(&mut self, lane: Lane) -> bool {
        let now = self.to_nanos(Instant::now());
        self.get_lane(lane).sides[Side::Client as usize].ideal_due_time = now;
        true
    }

    fn poll(&mut self) -> Result<Option<Instant>, Error> {
        Ok(self.deliver_due_packets(None))
    }

    fn poll_in_order(&mut self, limit: Option<Instant>) -> Result<Option<Instant>, Error> {
        Ok(self.deliver_due_packets(Some(limit.map_or(u64::MAX, |limit| self.to_nanos(limit)))))
    }

    fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        self.sockets.iter().flatten().map(AsFd::as_fd).collect()
    }

    fn get_ideal_arrival_time(
        &mut self,
        lane: Lane,
        side: Side,
        _arrival_time: Instant,
    ) -> Instant {
        let nanos = self.get_lane(lane).sides[side as usize].ideal_arrival_time;
        self.to_instant(nanos)
    }

    fn record_send_lag(&mut self, lane: Lane, side: Side, lag: Duration) {
        self.get_lane(lane).sides[side as usize].lag = lag.as_nanos() as u64;
    }

    fn as_correction(&mut self) -> Option<&mut dyn Correction> {
        Some(self)
    }

    fn start_capture(&mut self, lane: Lane, forced_drops: &[(Side, u32)]) {
        self.get_lane(lane).capture = Some(Box::new(Capture::new(forced_drops)));
    }

    fn take_capture(&mut self, lane: Lane) -> Vec<CapturedPacket> {
        self.get_lane(lane).capture.take().map(|capture| capture.packets).unwrap_or_default()
    }

    fn read_traffic(&mut self, lane: Lane) -> Option<[Traffic; 2]> {
        self.drain_rings(None);
        Some(self.get_lane(lane).traffic_at_last_data)
    }

    fn close(&mut self, lane: Lane) -> LaneReport {
        self.free_lane_count += 1;
        self.lanes[lane.index].take().expect("the lane is open").to_report()
    }

    fn host_drop_count(&mut self) -> Result<u64, Error> {
        let sockets = self.sockets.iter_mut().flatten();
        sockets.map(|socket| socket.read_drop_count().context("read PACKET_STATISTICS")).sum()
    }
}
