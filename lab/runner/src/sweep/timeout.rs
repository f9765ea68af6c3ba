//! A cell's automatic timeout. It depends on the cell alone, and not on the host's speed.

use std::time::Duration;

use pqlab_netns::Network;

const MIN_TIMEOUT_S: f64 = 60.0;
const NETWORK_TIME_MULTIPLIER: f64 = 10.0;
/// Linux's initial and maximum retransmission timeouts.
const INITIAL_RTO_S: f64 = 1.0;
const MAX_RTO_S: f64 = 120.0;
/// Linux aborts an established connection after this many retransmissions (`tcp_retries2`).
const MAX_RETRANSMISSIONS: i32 = 15;
/// About how many of a connection's packets are recovered only by a timeout if they are lost.
const TIMEOUT_SENSITIVE_PACKETS: f64 = 4.0;
/// The acceptable probability that a burst of losses outlasts the timeout.
const MAX_TIMEOUT_PROBABILITY: f64 = 0.01;

/// `network_time` is the estimated duration of a sample, without CPU time. The result is 60 s times
/// a power of two, so that the few bytes by which a variant's signatures vary do not change it.
pub fn choose_timeout(network_time: Duration, network: &Network) -> Duration {
    let required_s =
        NETWORK_TIME_MULTIPLIER * network_time.as_secs_f64() + estimate_backoff_s(network);
    Duration::from_secs_f64(
        MIN_TIMEOUT_S * (required_s / MIN_TIMEOUT_S).max(1.0).log2().ceil().exp2(),
    )
}

/// The loss state advances by packets, not by time, so a burst of k losses of one packet costs k
/// exponentially growing retransmission timeouts.
fn estimate_backoff_s(network: &Network) -> f64 {
    let Some(mean_burst_length) = network.loss_burst else { return 0.0 };
    let first_loss_probability = (TIMEOUT_SENSITIVE_PACKETS * network.loss_pct / 100.0).min(1.0);
    let repeat_probability = 1.0 - 1.0 / mean_burst_length;
    (0..MAX_RETRANSMISSIONS)
        .take_while(|&retransmission_index| {
            first_loss_probability * repeat_probability.powi(retransmission_index)
                > MAX_TIMEOUT_PROBABILITY
        })
        .map(|retransmission_index| {
            (INITIAL_RTO_S * 2f64.powi(retransmission_index)).min(MAX_RTO_S)
        })
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose_timeout_s(network_time_s: f64, loss_pct: f64, loss_burst: Option<f64>) -> u64 {
        let network = Network { loss_pct, loss_burst, ..Network::default() };
        choose_timeout(Duration::from_secs_f64(network_time_s), &network).as_secs()
    }

    #[test]
    fn timeout_is_ten_durations_rounded_up_to_60_s_times_power_of_two() {
        let timeouts = [0.07, 6.0, 6.1, 50.0].map(|seconds| choose_timeout_s(seconds, 10.0, None));
        assert_eq!(timeouts, [60, 60, 120, 960]);
    }

    #[test]
    fn timeout_covers_the_backoff_of_loss_bursts() {
        // 0.12 * 0.5^k > 0.01 for k = 0 to 3: 1 + 2 + 4 + 8 = 15 s.
        assert_eq!(choose_timeout_s(0.1, 3.0, Some(2.0)), 60);
        // 0.12 * 0.75^k > 0.01 for k = 0 to 8: 127 + 2 * 120 = 367 s.
        assert_eq!(choose_timeout_s(0.1, 3.0, Some(4.0)), 480);
        // At most 15 retransmissions: 127 + 8 * 120 = 1,087 s.
        assert_eq!(choose_timeout_s(0.1, 10.0, Some(1000.0)), 1920);
        assert_eq!(choose_timeout_s(0.1, 0.0, Some(1000.0)), 60);
    }
}
