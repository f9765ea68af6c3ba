//! The interface between the runner and the two link implementations.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use crate::capture::CapturedPacket;
use crate::correction::Correction;
use crate::error::Error;
use crate::side::Side;

/// A private link, allocated to one connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane {
    /// The link's index for this lane.
    pub index: usize,
    /// The server's address on this lane, unique among the open lanes.
    pub server_address: Ipv4Addr,
}

/// What a link observed on one lane.
#[derive(Clone, Debug, Default)]
pub struct LaneReport {
    /// Packets or batches dropped by the loss or queue stage. `None` under netem.
    pub drop_count: Option<u64>,
    /// The maximum lag of any packet.
    pub max_lag: Duration,
    /// For each of the first flights: its sender, and the interval from the arrival of the packet
    /// that triggered it to its first packet, both without lag. Empty under netem.
    pub flights: Vec<(Side, Range<Instant>)>,
    /// The time that the calling thread spent delivering this lane's packets.
    pub delivery_duration: Duration,
}

/// What one side has sent on a lane, including packets that the link then dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Each segment of a batch counts as a packet.
    pub packet_count: u64,
    /// With the Ethernet, IP and TCP headers of each packet.
    pub wire_bytes: u64,
}

/// Lanes between a pair of [`Hosts`](crate::Hosts), driven by the thread that also runs the
/// endpoints. No method may block.
///
/// By default a lane propagates lag: a packet that is sent late arrives late, and any delay in the
/// link's own delivery is added. The userspace link also has [corrected](Correction) lanes.
pub trait Link: Send {
    /// Allocates a lane with the parameters `networks[network_index]`, or returns `None` if none
    /// is free. A seeded link draws the same losses and delays for the same `seed`.
    fn open(&mut self, network_index: usize, seed: u64) -> Result<Option<Lane>, Error>;

    /// Returns whether the lane is ready. If it is, the caller must connect immediately.
    fn start(&mut self, _lane: Lane) -> bool {
        true
    }

    /// How many lanes to open before they are needed, to hide their setup latency.
    fn get_lookahead(&self) -> usize {
        1
    }

    /// Does the work that is due, and returns the deadline for the next call.
    fn poll(&mut self) -> Result<Option<Instant>, Error>;

    /// Like [`Link::poll`], but delivers no packet that is due after `limit`. The caller can thus run
    /// steps and deliveries in the order of their times.
    fn poll_in_order(&mut self, _limit: Option<Instant>) -> Result<Option<Instant>, Error> {
        self.poll()
    }

    /// Descriptors that become readable when [`Link::poll`] has new work.
    fn poll_fds(&self) -> Vec<BorrowedFd<'_>>;

    /// The arrival time without lag of the latest packet for `side`, which reached its socket at
    /// `arrival_time`.
    fn get_ideal_arrival_time(&mut self, lane: Lane, side: Side, arrival_time: Instant) -> Instant;

    /// Records the `lag` of the packets that `side` has sent since the last [`Link::poll`].
    fn record_send_lag(&mut self, lane: Lane, side: Side, lag: Duration);

    /// `None` if the link has no corrected lanes.
    fn as_correction(&mut self) -> Option<&mut dyn Correction> {
        None
    }

    /// Starts to record the lane's packets, and drops those whose sender and number are in
    /// `forced_drops`. Only the userspace link implements it.
    fn start_capture(&mut self, _lane: Lane, _forced_drops: &[(Side, u32)]) {}

    /// Ends the capture and returns its packets.
    fn take_capture(&mut self, _lane: Lane) -> Vec<CapturedPacket> {
        Vec::new()
    }

    /// Indexed by sender, up to the latest packet with data that was sent or delivered.
    /// `None` under netem, which does not count dropped bytes.
    fn read_traffic(&mut self, _lane: Lane) -> Option<[Traffic; 2]> {
        None
    }

    /// Releases the lane. Its sockets must already be closed.
    fn close(&mut self, lane: Lane) -> LaneReport;

    /// The cumulative count of packets that the link dropped outside the model.
    fn host_drop_count(&mut self) -> Result<u64, Error>;
}
