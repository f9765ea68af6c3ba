//! A [`Platform`] with a simulated clock, link and endpoints.
//!
//! A connection is six packets in alternate directions: SYN, SYN-ACK, ClientHello, the server's
//! flight, Finished with the request, and the response. Each takes half the round trip, and each
//! step takes `STEP_CPU_TIME`.

use std::collections::BTreeMap;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::event::Source;
use parking_lot::Mutex;
use pqlab_netns::{
    CorrectedLags, Correction, DropCounters, InputRequest, Lane, LaneReport, Link, Network, Side,
    StepOutput, StepStart,
};
use pqlab_stream::{Endpoint, Milestone, Next, TcpStats};

use crate::endpoint::{Endpoints, ProcessUsage, SampleEndpoint};
use crate::error::Error;
use crate::host::{Clock, SleepResult};
use crate::sweep::cell::Cell;
use crate::sweep::shard::active_samples::{ActiveSamples, EndpointId};
use crate::sweep::shard::platform::Platform;

pub const STEP_CPU_TIME: Duration = Duration::from_micros(100);
pub const BODY_BYTES: u64 = 1000;
/// Packets are numbered from 1.
pub const SYN_ACK_PACKET: u32 = 2;
pub const SERVER_FLIGHT_PACKET: u32 = 4;
const FINISHED_PACKET: u32 = 5;
const RESPONSE_PACKET: u32 = 6;

/// What the simulated host does to one attempt.
#[derive(Clone, Copy, Default)]
pub struct Faults {
    /// The host stalls for this long when the numbered packet is due.
    pub stall_at_delivery: Option<(u32, Duration)>,
    /// The host stalls for this long while the SYN is in flight.
    pub stall_in_flight: Duration,
    /// The host stalls for this long during each step.
    pub stall_in_step: Duration,
    /// Lag of a packet that a queue absorbed.
    pub absorbed_lag: Duration,
    pub has_host_drop: bool,
    pub retransmit_count: u32,
    pub buffer_limited_time: Duration,
    pub server_cpu_wait: Duration,
    pub has_unobserved_waits: bool,
    pub lost_packet_number: Option<u32>,
    /// The client handles the SYN-ACK only at a deadline this long after its arrival.
    pub client_timer_delay: Duration,
}

pub struct SimulationState {
    now: Instant,
    cpu_time: Duration,
    /// Takes the index of the attempt among all that have started.
    get_faults: Box<dyn Fn(usize) -> Faults + Send>,
    /// By lane index, which is also the attempt's index.
    pub lanes: Vec<LaneState>,
    /// Sent since the link was last polled.
    outbox: Vec<Packet>,
    /// By due time and lane index.
    in_flight_packets: BTreeMap<(Instant, usize), Packet>,
    ready_endpoints: Vec<EndpointId>,
    drop_counters: DropCounters,
    pub drop_check_duration: Duration,
}

pub struct LaneState {
    pub seed: u64,
    delay: Duration,
    faults: Faults,
    is_open: bool,
    max_lag: Duration,
    /// These three are indexed by side.
    received_packet_numbers: [u32; 2],
    ideal_arrival_time: [Instant; 2],
    send_lag: [Duration; 2],
}

struct Packet {
    lane_index: usize,
    number: u32,
    /// When it was sent while in the outbox, and its ideal due time while in flight.
    time: Instant,
}

#[derive(Clone)]
pub struct Simulation {
    pub state: Arc<Mutex<SimulationState>>,
    networks: Vec<Network>,
}

fn get_sender(packet_number: u32) -> Side {
    Side::BOTH[(packet_number as usize + 1) % 2]
}

fn to_lane(index: usize) -> Lane {
    Lane { index, server_address: Ipv4Addr::from_bits(index as u32) }
}

impl Simulation {
    pub fn new(
        networks: &[Network],
        get_faults: impl Fn(usize) -> Faults + Send + 'static,
    ) -> Self {
        let state = SimulationState {
            now: Instant::now(),
            cpu_time: Duration::ZERO,
            get_faults: Box::new(get_faults),
            lanes: Vec::new(),
            outbox: Vec::new(),
            in_flight_packets: BTreeMap::new(),
            ready_endpoints: Vec::new(),
            drop_counters: DropCounters::default(),
            drop_check_duration: Duration::ZERO,
        };
        Simulation { state: Arc::new(Mutex::new(state)), networks: networks.to_vec() }
    }
}

impl SimulationState {
    fn accept_packet(&mut self, packet: Packet) {
        let lane = &self.lanes[packet.lane_index];
        if packet.number == 1 {
            self.now += lane.faults.stall_in_flight;
            self.drop_counters.add("TCPBacklogDrop", lane.faults.has_host_drop.into());
        }
        if lane.faults.lost_packet_number != Some(packet.number) {
            let due_time = packet.time + lane.delay;
            let time = due_time - lane.send_lag[get_sender(packet.number) as usize];
            self.in_flight_packets.insert((due_time, packet.lane_index), Packet { time, ..packet });
        }
    }

    fn deliver_packet(&mut self, Packet { lane_index, number, time }: Packet) {
        let (lane, receiver) = (&mut self.lanes[lane_index], get_sender(number).peer());
        if !lane.is_open {
            return;
        }
        if let Some((_, stall)) = lane.faults.stall_at_delivery.filter(|stall| stall.0 == number) {
            self.now += stall;
        }
        lane.max_lag = lane.max_lag.max(self.now - time);
        lane.received_packet_numbers[receiver as usize] = number;
        lane.ideal_arrival_time[receiver as usize] = time;
        self.ready_endpoints.push((to_lane(lane_index).server_address, receiver));
    }
}

impl Clock for Simulation {
    fn now(&self) -> Instant {
        self.state.lock().now
    }

    fn thread_cpu_time(&self) -> Duration {
        self.state.lock().cpu_time
    }
}

impl Link for Simulation {
    fn open(
        &mut self,
        network_index: usize,
        seed: u64,
    ) -> Result<Option<Lane>, pqlab_netns::Error> {
        let state = &mut *self.state.lock();
        let index = state.lanes.len();
        state.lanes.push(LaneState {
            seed,
            delay: Duration::from_secs_f64(self.networks[network_index].rtt_ms / 2e3),
            faults: (state.get_faults)(index),
            is_open: true,
            max_lag: Duration::ZERO,
            received_packet_numbers: [0; 2],
            ideal_arrival_time: [state.now; 2],
            send_lag: [Duration::ZERO; 2],
        });
        Ok(Some(to_lane(index)))
    }

    fn poll(&mut self) -> Result<Option<Instant>, pqlab_netns::Error> {
        unreachable!("the simulation has no link thread")
    }

    fn poll_in_order(
        &mut self,
        limit: Option<Instant>,
    ) -> Result<Option<Instant>, pqlab_netns::Error> {
        let state = &mut *self.state.lock();
        for packet in std::mem::take(&mut state.outbox) {
            state.accept_packet(packet);
        }
        let max_due_time = state.now.min(limit.unwrap_or(state.now));
        if let Some(entry) =
            state.in_flight_packets.first_entry().filter(|entry| entry.key().0 <= max_due_time)
        {
            let packet = entry.remove();
            state.deliver_packet(packet);
        }
        Ok(state.in_flight_packets.keys().next().map(|&(due_time, _)| due_time))
    }

    fn as_correction(&mut self) -> Option<&mut dyn Correction> {
        Some(self)
    }

    fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    fn get_ideal_arrival_time(
        &mut self,
        lane: Lane,
        side: Side,
        _arrival_time: Instant,
    ) -> Instant {
        self.state.lock().lanes[lane.index].ideal_arrival_time[side as usize]
    }

    fn record_send_lag(&mut self, lane: Lane, side: Side, lag: Duration) {
        self.state.lock().lanes[lane.index].send_lag[side as usize] = lag;
    }

    fn close(&mut self, lane: Lane) -> LaneReport {
        let lane = &mut self.state.lock().lanes[lane.index];
        lane.is_open = false;
        LaneReport { max_lag: lane.max_lag.max(lane.faults.absorbed_lag), ..LaneReport::default() }
    }

    fn host_drop_count(&mut self) -> Result<u64, pqlab_netns::Error> {
        Ok(0)
    }
}

/// Its offsets are always zero.
impl Correction for Simulation {
    fn enable_correction(&mut self, lane: Lane, start_time: Instant) {
        self.record_step_end(lane, Side::Client, start_time);
    }

    fn get_step_time(&mut self, lane: Lane, side: Side, clock_time: Instant, _: bool) -> Instant {
        clock_time.max(self.state.lock().lanes[lane.index].ideal_arrival_time[side as usize])
    }

    fn take_input(&mut self, _lane: Lane, _side: Side, request: InputRequest) -> StepStart {
        StepStart { time: request.scheduled_time, read_size: request.buffer_size }
    }

    fn record_step_end(&mut self, _lane: Lane, _side: Side, end_time: Instant) -> StepOutput {
        let state = &mut *self.state.lock();
        for packet in std::mem::take(&mut state.outbox) {
            state.accept_packet(Packet { time: end_time, ..packet });
        }
        StepOutput::default()
    }

    fn get_corrected_lags(&mut self, _lane: Lane) -> CorrectedLags {
        CorrectedLags::default()
    }
}

impl Platform for Simulation {
    type Clock = Simulation;

    fn clock(&self) -> Simulation {
        self.clone()
    }

    fn link(&mut self) -> &mut dyn Link {
        self
    }

    fn start_endpoints(&mut self, _cell: &Cell, lane: Lane) -> Result<Endpoints, Error> {
        let state = &mut *self.state.lock();
        state.outbox.push(Packet { lane_index: lane.index, number: 1, time: state.now });
        let [client, server] = Side::BOTH.map(|side| {
            Box::new(FakeEndpoint {
                state: self.state.clone(),
                lane_index: lane.index,
                side,
                faults: state.lanes[lane.index].faults,
                deadline: None,
                milestones: [None; 4],
            })
        });
        Ok(Endpoints { start_time: state.now, client, server: Some(server) })
    }

    fn poll_events(
        &mut self,
        samples: &mut ActiveSamples,
        on_ready: impl FnMut(EndpointId),
    ) -> Result<(), Error> {
        let endpoints = std::mem::take(&mut self.state.lock().ready_endpoints).into_iter();
        endpoints.filter(|&(address, _)| samples.get_mut(address).is_some()).for_each(on_ready);
        Ok(())
    }

    fn sleep_until(&mut self, deadline: Instant, _: bool) -> Result<Option<SleepResult>, Error> {
        let state = &mut *self.state.lock();
        let duration = deadline - state.now;
        state.now += duration;
        Ok(Some(SleepResult { wakeup_time: state.now, duration, wakeup_latency: Duration::ZERO }))
    }

    fn pause(&mut self, duration: Duration) {
        self.state.lock().now += duration;
    }

    fn run_with_link_unlocked<T>(
        &mut self,
        _poll_interval: Duration,
        step: impl FnOnce() -> T,
    ) -> Result<(T, Duration), Error> {
        Ok((step(), Duration::ZERO))
    }

    fn read_drop_counters(&mut self) -> Result<DropCounters, Error> {
        let state = &mut *self.state.lock();
        state.now += state.drop_check_duration;
        Ok(state.drop_counters.clone())
    }

    fn check_servers(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

struct FakeEndpoint {
    state: Arc<Mutex<SimulationState>>,
    lane_index: usize,
    side: Side,
    faults: Faults,
    deadline: Option<Instant>,
    /// Indexed by `Milestone`.
    milestones: [Option<Instant>; 4],
}

impl Endpoint for FakeEndpoint {
    fn get_event_source(&mut self) -> &mut dyn Source {
        unreachable!("the simulation has no epoll instance")
    }

    fn process_input(&mut self, _buffer: &mut [u8]) -> Result<(), pqlab_stream::Error> {
        Ok(())
    }

    fn flush_output(&mut self) -> Result<Next, pqlab_stream::Error> {
        let state = &mut *self.state.lock();
        let lane = &mut state.lanes[self.lane_index];
        let number = lane.received_packet_numbers[self.side as usize];
        if number == SYN_ACK_PACKET && !self.faults.client_timer_delay.is_zero() {
            match self.deadline.take() {
                Some(deadline) => lane.ideal_arrival_time[self.side as usize] = deadline,
                None => {
                    self.deadline = Some(state.now + self.faults.client_timer_delay);
                    return Ok(Next::Wait);
                }
            }
        }
        state.now += STEP_CPU_TIME + self.faults.stall_in_step;
        state.cpu_time += STEP_CPU_TIME;
        let reached_milestones: &[_] = match number {
            1 | SYN_ACK_PACKET => &[Milestone::Connected],
            SERVER_FLIGHT_PACKET | FINISHED_PACKET => &[Milestone::Handshake],
            RESPONSE_PACKET => &[Milestone::FirstByte, Milestone::LastByte],
            _ => &[],
        };
        for &milestone in reached_milestones {
            self.milestones[milestone as usize] = Some(state.now);
        }
        if number == RESPONSE_PACKET {
            return Ok(Next::Done);
        }
        state.outbox.push(Packet {
            lane_index: self.lane_index,
            number: number + 1,
            time: state.now,
        });
        Ok(Next::Wait)
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.deadline
    }

    fn get_milestone(&self, milestone: Milestone) -> Option<Instant> {
        self.milestones[milestone as usize]
    }

    fn get_transport_stats(&self) -> io::Result<Option<TcpStats>> {
        Ok((self.side == Side::Server).then(|| TcpStats {
            retransmits: self.faults.retransmit_count,
            buffer_limited: self.faults.buffer_limited_time,
            receive_window: 0,
            congestion_control: Network::default().congestion_control,
        }))
    }

    fn get_response_body_bytes(&self) -> u64 {
        BODY_BYTES
    }
}

impl SampleEndpoint for FakeEndpoint {
    fn collect_usage(&mut self, metrics: &[Duration]) -> Result<Option<ProcessUsage>, Error> {
        Ok((self.side == Side::Server).then(|| ProcessUsage {
            wait_times: vec![self.faults.server_cpu_wait; metrics.len()],
            has_unobserved_waits: self.faults.has_unobserved_waits,
            ..ProcessUsage::default()
        }))
    }
}
