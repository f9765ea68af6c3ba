//! How much lag a valid sample may have.

use std::time::Duration;

use pqlab_netns::{Network, QueueLimit, Side};

/// The limit for a metric of `metric_time`: 0.5% of it, or 0.1 ms if that is more.
pub fn max_lag(metric_time: Duration) -> Duration {
    (metric_time / 200).max(Duration::from_micros(100))
}

/// The limit for any one packet of a sample of `duration`, even if a queue absorbs the lag. TCP may
/// react to a delay of more than a millisecond.
pub fn max_packet_lag(duration: Duration) -> Duration {
    max_lag(duration).max(Duration::from_millis(1))
}

/// The bounds of the round-trip increase at which HyStart ends slow start: an eighth of the round trip.
const HYSTART_THRESHOLD_BOUNDS_MS: (f64, f64) = (4.0, 16.0);
/// HyStart does not act on a smaller window.
const HYSTART_MIN_WINDOW: u32 = 16;
/// A link that this many packets fill is saturated before HyStart can act, unless its rate is over
/// `MAX_RATE_ASYMMETRY` times that of its ACKs.
const MAX_SATURATING_WINDOW: u64 = 12;
const MAX_RATE_ASYMMETRY: u64 = 8;
/// An uncorrected sample's packet may have this much lag too.
const MIN_CORRECTABLE_LAG: Duration = Duration::from_millis(1);
/// Half of TCP's shortest delayed-ACK timeout.
const MAX_CORRECTABLE_LAG_MS: f64 = 20.0;
/// Where TCP sets no limit, this bounds the backlog of steps.
const MAX_FLIGHT_LAG_MS: f64 = 1000.0;

/// The lags that do not change TCP's behaviour. docs/method.md has the reasons, and
/// `bench.calibrate lag` the experiment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CorrectionLimits {
    /// For a packet, whose lag is an error in a round trip that TCP measures.
    pub packet: Duration,
    /// For the step that starts a flight, whose lag only TCP's timers can observe.
    pub flight: Duration,
}

impl CorrectionLimits {
    /// Each side sends `packet_counts` data packets, and together they send `flight_count` flights.
    pub fn new(network: &Network, packet_counts: [u64; 2], flight_count: u32) -> CorrectionLimits {
        let (rtt_ms, (min_threshold_ms, max_threshold_ms)) =
            (network.rtt_ms, HYSTART_THRESHOLD_BOUNDS_MS);
        // A tail loss probe follows after 2 (rtt - lag) + 2 ms at the earliest, and an ACK after rtt + lag.
        let timer_limit_ms = ((rtt_ms + 2.0) / 3.0).min(MAX_CORRECTABLE_LAG_MS);
        let hystart_limit_ms = (rtt_ms / 8.0).clamp(min_threshold_ms, max_threshold_ms);
        let packet_limit_ms = if network.congestion_control == "bbr" {
            hystart_limit_ms.min(rtt_ms / 24.0)
        } else if Side::BOTH
            .into_iter()
            .all(|side| is_window_independent(network, side, packet_counts[side as usize]))
        {
            timer_limit_ms
        } else {
            timer_limit_ms.min(hystart_limit_ms)
        };
        // A longer wait changes whether TCP delays its ACKs, and lets it reset an idle window. Neither
        // can affect the server's first flight, or a client's flight that fits its initial window.
        let client_packet_count = packet_counts[Side::Client as usize];
        let is_wait_independent = flight_count <= 3
            && client_packet_count <= network.client_initcwnd.into()
            && is_window_independent(network, Side::Client, client_packet_count);
        let flight_limit_ms = if is_wait_independent { MAX_FLIGHT_LAG_MS } else { timer_limit_ms };
        let [packet, flight] = [packet_limit_ms, flight_limit_ms]
            .map(|limit_ms| Duration::from_secs_f64(limit_ms / 1e3).max(MIN_CORRECTABLE_LAG));
        CorrectionLimits { packet, flight }
    }
}

/// Whether neither HyStart nor loss recovery can affect when the packets of `sender` arrive.
fn is_window_independent(network: &Network, sender: Side, packet_count: u64) -> bool {
    let (shaping, frame_bytes) = (network.get_shaping(sender), network.get_max_frame_bytes());
    let queue_capacity = match shaping.queue {
        QueueLimit::Packets(count) => count.into(),
        QueueLimit::Bytes(byte_count) => byte_count / frame_bytes,
    };
    let initcwnd = [network.client_initcwnd, network.initcwnd][sender as usize];
    let is_short = packet_count <= initcwnd.max(HYSTART_MIN_WINDOW).into();
    let bandwidth_delay_bytes = shaping.bytes_per_second as f64 * network.rtt_ms / 1e3;
    let ack_rate = network.get_shaping(sender.peer()).bytes_per_second;
    let is_saturated = bandwidth_delay_bytes <= (MAX_SATURATING_WINDOW * frame_bytes) as f64
        && shaping.bytes_per_second <= MAX_RATE_ASYMMETRY * ack_rate;
    !network.is_random() && packet_count <= queue_capacity && (is_short || is_saturated)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_limit_us(network: Network, server_packet_count: u64) -> u128 {
        CorrectionLimits::new(&network, [3, server_packet_count], 4).packet.as_micros()
    }

    fn build_network(rtt_ms: f64) -> Network {
        Network { rtt_ms, ..Network::default() }
    }

    #[test]
    fn long_transfer_limit_is_the_hystart_threshold() {
        let limits_us =
            [0.0, 2.5, 10.0, 64.0, 600.0].map(|rtt_ms| get_limit_us(build_network(rtt_ms), 17));
        assert_eq!(limits_us, [1000, 1500, 4000, 8000, 16_000]);
    }

    #[test]
    fn short_transfer_is_limited_by_tcp_timers_unless_it_may_lose_a_packet() {
        let networks = [
            build_network(34.0),
            build_network(600.0),
            Network { loss_pct: 1.0, ..build_network(32.0) },
            Network { queue_packets: Some(15), ..build_network(32.0) },
        ];
        assert_eq!(networks.map(|network| get_limit_us(network, 16)), [12_000, 20_000, 4000, 4000]);
    }

    #[test]
    fn long_transfer_on_a_saturated_link_is_limited_by_tcp_timers() {
        let limits_us =
            [(4.0, 4.0), (5.0, 5.0), (4.0, 0.1)].map(|(bandwidth_mbit, uplink_mbit)| {
                get_limit_us(Network { bandwidth_mbit, uplink_mbit, ..build_network(34.0) }, 500)
            });
        assert_eq!(limits_us, [12_000, 4250, 4250]);
    }

    #[test]
    fn flight_limit_is_set_by_tcp_timers_under_loss() {
        let limits_us = [0.0, 34.0, 600.0].map(|rtt_ms| {
            let network = Network { loss_pct: 1.0, ..build_network(rtt_ms) };
            CorrectionLimits::new(&network, [3, 500], 3).flight.as_micros()
        });
        assert_eq!(limits_us, [1000, 12_000, 20_000]);
    }

    #[test]
    fn flight_limit_is_longer_only_for_three_flights_with_a_short_last_one() {
        let limits_ms = [(10, 3), (11, 3), (10, 4)].map(|(client_packet_count, flight_count)| {
            let packet_counts = [client_packet_count, 500];
            CorrectionLimits::new(&build_network(34.0), packet_counts, flight_count)
                .flight
                .as_millis()
        });
        assert_eq!(limits_ms, [1000, 12, 12]);
    }

    #[test]
    fn bbr_limit_is_proportional_to_the_round_trip() {
        let network = Network { congestion_control: "bbr".into(), ..build_network(48.0) };
        assert_eq!(get_limit_us(network, 1), 2000);
    }
}
