//! The state of one open lane: a pipeline for each direction, and its lag accounting.
//!
//! Times are nanoseconds since `epoch`. An *ideal* time is one without lag.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::lane_clocks::{LaneClocks, SendCause};
use super::packet::{Packet, SegmentHeader};
use super::packet_socket::PacketSocket;
use crate::capture::Capture;
use crate::link::{LaneReport, Traffic};
use crate::model::{DropReason, Pipeline, ScheduledPacket};
use crate::side::Side;

/// On an uncorrected lane, TCP's time for a packet is not lag, unless it exceeds this.
const MAX_TCP_RECEIVE_NS: u64 = 40_000;
const MAX_RECORDED_FLIGHTS: usize = 16;

pub struct LaneState {
    pub server_address: Ipv4Addr,
    pub trunk_index: usize,
    /// Indexed by side.
    pub sides: [SideState; 2],
    pub capture: Option<Box<Capture>>,
    pub has_offload: bool,
    pub one_way_delay: Duration,
    /// `None` unless the lane is corrected.
    pub clocks: Option<LaneClocks>,
    /// Indexed by sender, when data was last sent or delivered. Whether a later ACK precedes the end of
    /// the sample depends on lag.
    pub traffic_at_last_data: [Traffic; 2],
    epoch: Instant,
    drop_count: u64,
    max_uncorrected_lag: u64,
    flights: Vec<(Side, Range<u64>)>,
    delivery_duration: u64,
}

/// A packet, and the offset of its sender's clock.
type OffsetPacket = (Packet, u64);

pub struct SideState {
    outbound_pipeline: Pipeline<OffsetPacket>,
    traffic: Traffic,
    /// On an uncorrected lane, the lag of the side's next packet, which is that of its latest event.
    pub lag: u64,
    /// For the latest packet that this side received: at the end of the link, and at its socket.
    pub ideal_due_time: u64,
    pub ideal_arrival_time: u64,
    /// The due time of the last data that this side sent.
    flight_end_time: u64,
}

impl LaneState {
    pub fn new(
        server_address: Ipv4Addr,
        trunk_index: usize,
        pipelines: [Pipeline<OffsetPacket>; 2],
        one_way_delay: Duration,
        epoch: Instant,
    ) -> LaneState {
        LaneState {
            server_address,
            trunk_index,
            sides: pipelines.map(|outbound_pipeline| SideState {
                outbound_pipeline,
                traffic: Traffic::default(),
                lag: 0,
                ideal_due_time: 0,
                ideal_arrival_time: 0,
                flight_end_time: 0,
            }),
            capture: None,
            has_offload: false,
            one_way_delay,
            clocks: None,
            traffic_at_last_data: Default::default(),
            epoch,
            drop_count: 0,
            max_uncorrected_lag: 0,
            flights: Vec::new(),
            delivery_duration: 0,
        }
    }

    /// The real time at which the first packet of `sender` is to be delivered.
    pub fn get_next_delivery_time(&self, sender: Side) -> Option<u64> {
        let ScheduledPacket { packet: (_, offset), due_time, .. } =
            self.sides[sender as usize].outbound_pipeline.peek()?;
        Some(due_time + offset)
    }

    /// Passes a packet that the kernel sent at `timestamp` to the pipeline of `sender`. Returns its
    /// delivery time if it is now the first packet in that pipeline.
    pub fn enqueue(
        &mut self,
        sender: Side,
        packet: Packet,
        timestamp: u64,
        cause: SendCause,
    ) -> Option<u64> {
        let Traffic { packet_count, wire_bytes } = packet.count_traffic();
        let traffic = &mut self.sides[sender as usize].traffic;
        traffic.packet_count += packet_count;
        traffic.wire_bytes += wire_bytes;
        let header = packet.parse_segment_header();
        self.record_traffic(header);
        let state = &mut self.sides[sender as usize];
        let has_data = header.is_none_or(|header| !header.is_pure_ack());
        let (send_time, offset) = match (&mut self.clocks, header) {
            (Some(clocks), Some(header)) => clocks.record_send(sender, header, timestamp, cause),
            _ => (timestamp, 0),
        };
        let was_empty = state.outbound_pipeline.peek().is_none();
        if has_data
            && send_time > state.flight_end_time
            && self.flights.len() < MAX_RECORDED_FLIGHTS
        {
            let ideal_send_time = send_time.saturating_sub(state.lag);
            self.flights.push((sender, state.ideal_due_time.min(ideal_send_time)..ideal_send_time));
        }
        let capture = self.capture.as_mut().map(|capture| (capture, packet.to_frames()));
        let is_forced_drop =
            capture.as_ref().is_some_and(|(capture, _)| capture.should_drop_next(sender));
        let enqueue_result = if is_forced_drop {
            state.outbound_pipeline.skip_packet();
            Err(DropReason::Chosen)
        } else {
            state.outbound_pipeline.enqueue((packet, offset), wire_bytes, send_time, state.lag)
        };
        if let Some((capture, frames)) = capture {
            capture.record_send(sender, frames, self.epoch, send_time, enqueue_result);
        }
        let Ok(times) = enqueue_result else {
            self.drop_count += 1;
            return None;
        };
        if has_data {
            state.flight_end_time = times.due_time;
        }
        was_empty.then_some(times.due_time + offset)
    }

    /// Sends the first packet of `sender`, whose delivery time has passed at `now`, through `socket`.
    /// Returns its due time. See [`LaneClocks::record_delivery`] for `is_ordered`.
    pub fn deliver(
        &mut self,
        sender: Side,
        now: u64,
        socket: &mut PacketSocket,
        is_ordered: bool,
    ) -> u64 {
        let ScheduledPacket { packet: (packet, offset), due_time, ideal_due_time } =
            self.sides[sender as usize].outbound_pipeline.dequeue(now).expect("a packet is due");
        if let Some(capture) = &mut self.capture {
            capture.record_arrival(sender, self.epoch + Duration::from_nanos(now));
        }
        socket.send(&packet, self.has_offload);
        // The receiver's TCP ran inside `send`.
        let receive_duration_ns = self.epoch.elapsed().as_nanos() as u64 - now;
        self.delivery_duration += receive_duration_ns;
        let header = packet.parse_segment_header();
        self.record_traffic(header);
        let receiver = &mut self.sides[sender.peer() as usize];
        receiver.ideal_due_time = ideal_due_time;
        if let Some(clocks) = &mut self.clocks {
            if let Some(header) = header {
                clocks.record_delivery(sender, header, (due_time, offset), now, is_ordered);
            }
        } else {
            receiver.lag = now - ideal_due_time;
            receiver.ideal_arrival_time =
                ideal_due_time + receive_duration_ns.min(MAX_TCP_RECEIVE_NS);
            self.max_uncorrected_lag = self.max_uncorrected_lag.max(receiver.lag);
        }
        due_time
    }

    fn record_traffic(&mut self, header: Option<SegmentHeader>) {
        if !header.is_some_and(SegmentHeader::is_pure_ack) {
            self.traffic_at_last_data = self.sides.each_ref().map(|side| side.traffic);
        }
    }

    pub fn to_report(&self) -> LaneReport {
        let to_instant = |nanos| self.epoch + Duration::from_nanos(nanos);
        let convert_flight = |(sender, interval): &(Side, Range<u64>)| {
            (*sender, to_instant(interval.start)..to_instant(interval.end))
        };
        let max_lag = self.clocks.as_ref().map_or(self.max_uncorrected_lag, |it| it.max_packet_lag);
        LaneReport {
            drop_count: Some(self.drop_count),
            max_lag: Duration::from_nanos(max_lag),
            flights: self.flights.iter().map(convert_flight).collect(),
            delivery_duration: Duration::from_nanos(self.delivery_duration),
        }
    }
}
