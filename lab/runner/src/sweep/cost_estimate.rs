//! A rough estimate of what one sample of a cell costs, made before any has run. It affects
//! scheduling and timeouts, and is in no result.

use std::time::Duration;

use pqlab_netns::Side;

use super::lag::{CorrectionLimits, max_lag, max_packet_lag};
use crate::protocol::CellPlan;
use crate::variant::Variant;

/// A connection's sockets and TCP handshake take the CPU time of this many data packets.
const CONNECTION_PACKET_EQUIVALENT: u32 = 6;
/// The CPU time of a segment in a batch, relative to a separate packet.
const OFFLOAD_COST_FACTOR: f64 = 0.3;
/// Packets at the link's rate are a burst if they take this fraction of a CPU.
const MIN_BURST_UTILIZATION: f64 = 0.4;
/// Transfers that take less of a CPU than this are so many that their peaks average out.
const MIN_TRANSFER_UTILIZATION: f64 = 0.08;
/// The fraction of a CPU that one transfer can use without accumulating lag.
const SUSTAINABLE_UTILIZATION: f64 = 0.6;
/// A side whose handshake takes more CPU time than this has slow steps.
const MAX_FAST_HANDSHAKE_TIME: Duration = Duration::from_millis(1);
/// Corrected handshakes need not avoid each other if a side takes at most this fraction of the flight limit.
const MAX_OVERLAPPING_STEP_FRACTION: f64 = 0.7;
/// The CPU time of an external client, which is a new process, and of an external server.
const EXTERNAL_CLIENT_CPU_TIME: Duration = Duration::from_millis(12);
const EXTERNAL_SERVER_CPU_TIME: Duration = Duration::from_millis(1);
/// Without a CPU profile, external programs get this many times their CPU time as idle time.
const EXTERNAL_IDLE_FACTOR: u32 = 3;
/// Without a CPU profile, a sample with long bursts gets this many times its CPU time as idle time.
const BURST_IDLE_FACTOR: u32 = 2;
/// About how many of a handshake's events can each coincide with another connection's longest step.
const CONTENDED_EVENT_COUNT: f64 = 6.0;
/// The fraction of a CPU that reservations of irregular length can fill.
const PACKING_DENSITY: f64 = 0.4;
/// The fraction of its time that a fully loaded shard can spend on cryptography, and on packets, which
/// also cost it wake-ups and polls. Both allow for cores that are slower while all are busy.
const USEFUL_CRYPTO_FRACTION: f64 = 0.7;
const USEFUL_PACKET_FRACTION: f64 = 0.5;
/// IP's header, and TCP's with timestamps.
pub const HEADER_BYTES: u32 = 52;

#[derive(Clone, Copy)]
pub struct CostEstimate {
    pub duration: Duration,
    /// `duration` without the CPU time of the handshake.
    pub network_time: Duration,
    pub cpu_time: Duration,
    /// The part of `cpu_time` that is the handshake's cryptography.
    crypto_time: Duration,
    /// The fraction of a CPU that its packets take while it is open, or 0 if that is small.
    pub transfer_utilization: f64,
    /// The interval to leave after starting a sample that has no CPU reservations.
    pub unreserved_interval: Duration,
    /// Indexed by side: whether a step of its handshake may take too long for the link to wait.
    pub has_slow_steps: [bool; 2],
    /// Whether most samples take the same time. Otherwise their variance far exceeds any lag.
    pub has_low_variance: bool,
    /// Whether it is corrected, and its steps and bursts of packets are short relative to its lag limit.
    pub allows_step_overlap: bool,
    /// False if too few samples have the same timeline, or if their steps may overlap freely.
    pub uses_reservations: bool,
    /// Lag in its handshake that admission does not try to avoid.
    pub negligible_lag: Duration,
    /// `None` if its samples are not corrected.
    pub correction_limits: Option<CorrectionLimits>,
    /// If the host may be too slow for even one sample at a time, a rate that it can sustain.
    pub sustainable_rate_mbit: Option<f64>,
    /// The maximum that it holds in socket buffers.
    pub memory_bytes: u64,
}

/// The part of an estimate that depends on the link and on the bytes that are sent.
#[derive(Default)]
struct TransferEstimate {
    network_time_s: f64,
    /// Indexed by sender.
    packet_counts: [f64; 2],
    /// How far the host would fall behind the link.
    backlog_s: f64,
    /// The CPU time of the longest burst of packets.
    burst_cpu_s: f64,
    memory_bytes: f64,
    loss_free_probability: f64,
}

impl TransferEstimate {
    fn new(cell: &CellPlan, handshake_bytes: [usize; 2], packet_cpu_s: f64) -> TransferEstimate {
        let network = &cell.network;
        let rtt_s = (network.rtt_ms + network.jitter_ms) / 1e3;
        let loss_rate = network.loss_pct.min(20.0) / 100.0;
        let round_trip_count = if cell.has_request() { 3.0 } else { 2.0 };
        // A lost SYN or SYN-ACK costs a second, and other timeouts about as much again.
        let network_time_s = round_trip_count * rtt_s + 4.0 * loss_rate;
        let mut estimate = TransferEstimate { network_time_s, ..TransferEstimate::default() };
        for (sender, body_bytes, rate_mbit, initcwnd) in [
            (Side::Client, cell.request_bytes, network.uplink_mbit, network.client_initcwnd),
            (Side::Server, cell.size_bytes, network.bandwidth_mbit, network.initcwnd),
        ] {
            let byte_count = handshake_bytes[sender as usize] as f64 + body_bytes as f64;
            let byte_rate = rate_mbit * 1e6 / 8.0;
            let packet_count = (byte_count / f64::from(network.mtu - HEADER_BYTES)).ceil();
            let slow_start_s = (packet_count / f64::from(initcwnd) + 1.0).log2().floor() * rtt_s;
            // The Mathis equation: under loss, a round trip carries about 1.22 / sqrt(loss) packets.
            let loss_limited_s = packet_count * rtt_s * loss_rate.sqrt() / 1.22;
            let transfer_s =
                (packet_count * f64::from(network.mtu) / byte_rate).max(loss_limited_s);
            estimate.network_time_s += transfer_s + slow_start_s;
            estimate.packet_counts[sender as usize] = packet_count;
            // About half of the packets are in the last round of slow start, back to back.
            let cpu_s = packet_count * packet_cpu_s;
            estimate.backlog_s = estimate.backlog_s.max((cpu_s - transfer_s) / 2.0);
            if cpu_s > MIN_BURST_UTILIZATION * transfer_s {
                estimate.burst_cpu_s = estimate.burst_cpu_s.max(cpu_s / 2.0);
            }
            estimate.memory_bytes += byte_count.min((4 << 20) as f64 + 4.0 * byte_rate * rtt_s);
        }
        // Each packet causes about one ACK, and TCP's handshake has three packets.
        estimate.loss_free_probability = (1.0 - loss_rate).powf(2.0 * estimate.sum_packets() + 3.0);
        estimate
    }

    fn sum_packets(&self) -> f64 {
        self.packet_counts.iter().sum()
    }
}

impl CostEstimate {
    /// `packet_cpu_time` is this host's time for one data packet with its ACKs.
    pub fn new(
        cell: &CellPlan,
        variant: &Variant,
        is_corrected: bool,
        packet_cpu_time: Duration,
    ) -> CostEstimate {
        let (network, handshake) = (&cell.network, &variant.handshake_cost);
        let packet_cpu_s =
            packet_cpu_time.as_secs_f64() * if network.offload { OFFLOAD_COST_FACTOR } else { 1.0 };
        let transfer = TransferEstimate::new(cell, handshake.bytes_sent, packet_cpu_s);
        let crypto_time: Duration = handshake.cpu_times.iter().sum();
        let external_cpu_time = EXTERNAL_CLIENT_CPU_TIME
            * u32::from(variant.is_external(Side::Client))
            + EXTERNAL_SERVER_CPU_TIME * u32::from(variant.is_external(Side::Server));
        let network_time = Duration::from_secs_f64(transfer.network_time_s);
        let duration = crypto_time + network_time;
        let transfer_cpu_time = Duration::from_secs_f64(packet_cpu_s * transfer.sum_packets());
        let cpu_time = crypto_time
            + external_cpu_time
            + packet_cpu_time * CONNECTION_PACKET_EQUIVALENT
            + transfer_cpu_time;
        let handshake_time =
            crypto_time + Duration::from_secs_f64(2e-3 * (network.rtt_ms + network.jitter_ms));

        // HTTP's headers and a session ticket may take a packet each.
        let packet_counts = transfer.packet_counts.map(|count| count as u64 + 2);
        let flight_count = handshake.flight_count + u32::from(cell.has_request());
        let correction_limits =
            is_corrected.then(|| CorrectionLimits::new(network, packet_counts, flight_count));
        let packet_limit = correction_limits.map_or(max_packet_lag(duration), |it| it.packet);
        let step_limit = correction_limits.map_or(max_lag(handshake_time), |it| it.flight);
        let relative_step_time = handshake.get_max_cpu_time().div_duration_f64(step_limit);
        let must_avoid_steps = !is_corrected || relative_step_time > MAX_OVERLAPPING_STEP_FRACTION;
        let has_long_bursts = is_corrected && transfer.burst_cpu_s > packet_limit.as_secs_f64();
        let idle_time = external_cpu_time * EXTERNAL_IDLE_FACTOR
            + crypto_time.mul_f64(CONTENDED_EVENT_COUNT * relative_step_time)
                * must_avoid_steps.into()
            + cpu_time * BURST_IDLE_FACTOR * has_long_bursts.into();
        let has_low_variance = network.jitter_ms == 0.0 && transfer.loss_free_probability > 0.5;
        let is_predictable = network.jitter_ms == 0.0 && transfer.loss_free_probability > 0.02;
        CostEstimate {
            duration,
            network_time,
            cpu_time,
            crypto_time,
            transfer_utilization: Some(transfer_cpu_time.div_duration_f64(duration))
                .filter(|&it| it > MIN_TRANSFER_UTILIZATION)
                .unwrap_or_default(),
            unreserved_interval: (cpu_time + idle_time).min(duration),
            has_slow_steps: handshake.cpu_times.map(|time| time > MAX_FAST_HANDSHAKE_TIME),
            has_low_variance,
            allows_step_overlap: !must_avoid_steps && !has_long_bursts,
            uses_reservations: is_predictable && (must_avoid_steps || !has_long_bursts),
            negligible_lag: match (variant.commands.is_some(), has_low_variance && !is_corrected) {
                (true, _) => max_packet_lag(handshake_time) / 4,
                (false, true) => step_limit / 8,
                (false, false) => step_limit / 4,
            },
            correction_limits,
            sustainable_rate_mbit: (transfer.backlog_s > packet_limit.as_secs_f64())
                .then(|| SUSTAINABLE_UTILIZATION * f64::from(network.mtu) * 8e-6 / packet_cpu_s),
            memory_bytes: transfer.memory_bytes as u64,
        }
    }

    /// How much of a shard's time a sample occupies, idle gaps included.
    pub fn get_shard_time(&self) -> Duration {
        let interval = match self.uses_reservations {
            true => self.cpu_time.div_f64(PACKING_DENSITY).min(self.unreserved_interval),
            false => self.unreserved_interval,
        };
        let packet_time = (self.cpu_time - self.crypto_time).div_f64(USEFUL_PACKET_FRACTION);
        interval.max(self.crypto_time.div_f64(USEFUL_CRYPTO_FRACTION) + packet_time)
    }
}
