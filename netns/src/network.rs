//! A cell's network parameters, and their conversion to each direction of the link model.

use std::time::Duration;

use etherparse::Ethernet2Header;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::model::{Distribution, Loss, QueueLimit, Shaping};
use crate::side::Side;
use crate::tcp::{LossUnit, TcpPath};

/// netem silently clamps the jitter of each direction to 2^31 ns.
pub const MAX_JITTER_MS: f64 = 4000.0;
/// The minimum size of a queue given as a time: one frame in transmission and one waiting, as with
/// `queue = 1`. It is also TCP's smallest batch (`tcp_min_tso_segs`).
const MIN_QUEUE_FRAMES: u64 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    pub rtt_ms: f64,
    pub bandwidth_mbit: f64,
    pub uplink_mbit: f64,
    pub loss_pct: f64,
    pub loss_unit: LossUnit,
    /// The mean length of a loss burst. If `None`, losses are independent.
    pub loss_burst: Option<f64>,
    pub jitter_ms: f64,
    pub jitter_distribution: Distribution,
    pub queue_packets: Option<u32>,
    pub queue_ms: Option<f64>,
    pub initcwnd: u32,
    pub client_initcwnd: u32,
    pub mtu: u32,
    pub congestion_control: String,
    /// Whether the link carries and delivers whole GSO batches, as with TSO and GRO.
    pub offload: bool,
}

impl Network {
    /// Rejects values that are valid individually but not together, or not on this kernel.
    pub fn validate(&self) -> Result<(), Error> {
        let reject_parameter = |key, message| Err(Error::Parameter { key, message });
        if self.queue_packets.is_some() == self.queue_ms.is_some() {
            return reject_parameter(
                "queue",
                "expected exactly one of queue_packets and queue_ms".into(),
            );
        }
        if self.jitter_ms > MAX_JITTER_MS {
            let jitter_ms = self.jitter_ms;
            return reject_parameter(
                "jitter",
                format!("{jitter_ms}ms exceeds netem's maximum of 4s"),
            );
        }
        let min_burst_length = (self.loss_pct / (100.0 - self.loss_pct)).max(1.0);
        if let Some(burst_length) =
            self.loss_burst.filter(|&burst_length| burst_length < min_burst_length)
        {
            let loss_pct = self.loss_pct;
            let message = format!(
                "a mean burst length of {burst_length} cannot give {loss_pct}% loss; expected at least \
                 {min_burst_length:.3}"
            );
            return reject_parameter("loss_burst", message);
        }
        if self.offload && self.loss_pct > 0.0 && self.loss_unit == LossUnit::Packet {
            let message = "a link with offload loses whole batches, but loss_unit is packet; \
                           set loss_unit to batch, or offload to false";
            return reject_parameter("offload", message.into());
        }
        self.get_tcp_path().validate_congestion_control()
    }

    /// Whether the link model makes random draws for this network.
    pub fn is_random(&self) -> bool {
        self.loss_pct > 0.0 || self.jitter_ms > 0.0
    }

    /// The link model's parameters for the packets that `sender` sends.
    pub fn get_shaping(&self, sender: Side) -> Shaping {
        let rate_mbit = match sender {
            Side::Client => self.uplink_mbit,
            Side::Server => self.bandwidth_mbit,
        };
        let bytes_per_second = (rate_mbit * 1e6 / 8.0).round().max(1.0);
        Shaping {
            loss: self.get_loss(),
            delay: Duration::from_secs_f64(self.rtt_ms / 2e3),
            jitter: Duration::from_secs_f64(self.jitter_ms / 2e3),
            distribution: self.jitter_distribution,
            queue: self.get_queue_limit(bytes_per_second),
            bytes_per_second: bytes_per_second as u64,
        }
    }

    pub fn get_max_frame_bytes(&self) -> u64 {
        u64::from(self.mtu) + Ethernet2Header::LEN as u64
    }

    fn get_loss(&self) -> Loss {
        let loss_probability = self.loss_pct / 100.0;
        match self.loss_burst {
            Some(burst_length) if loss_probability > 0.0 => Loss::GilbertElliott {
                good_to_bad: (loss_probability / (1.0 - loss_probability) / burst_length).min(1.0),
                bad_to_good: 1.0 / burst_length,
            },
            _ => Loss::Bernoulli(loss_probability),
        }
    }

    fn get_queue_limit(&self, bytes_per_second: f64) -> QueueLimit {
        if let Some(packet_count) = self.queue_packets {
            return QueueLimit::Packets(packet_count);
        }
        let byte_count = (bytes_per_second * self.queue_ms.unwrap_or_default() / 1e3).round();
        QueueLimit::Bytes((byte_count as u64).max(MIN_QUEUE_FRAMES * self.get_max_frame_bytes()))
    }

    pub(crate) fn get_tcp_path(&self) -> TcpPath {
        TcpPath {
            loss_unit: if self.offload { LossUnit::Batch } else { self.loss_unit },
            mtu: self.mtu,
            initcwnd: self.initcwnd,
            client_initcwnd: self.client_initcwnd,
            congestion_control: self.congestion_control.clone(),
        }
    }
}

impl Default for Network {
    /// A loss-free gigabit link with a 35 ms round trip.
    fn default() -> Self {
        Network {
            rtt_ms: 35.0,
            bandwidth_mbit: 1000.0,
            uplink_mbit: 1000.0,
            loss_pct: 0.0,
            loss_unit: LossUnit::Packet,
            loss_burst: None,
            jitter_ms: 0.0,
            jitter_distribution: Distribution::Normal,
            queue_packets: Some(1000),
            queue_ms: None,
            initcwnd: 10,
            client_initcwnd: 10,
            mtu: 1500,
            congestion_control: "cubic".into(),
            offload: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_queue_is_converted_to_bytes_at_each_rate_and_holds_at_least_two_frames() {
        let get_limits = |queue_ms, rtt_ms| {
            let network = Network {
                rtt_ms,
                bandwidth_mbit: 50.0,
                uplink_mbit: 5.0,
                queue_packets: None,
                queue_ms: Some(queue_ms),
                ..Network::default()
            };
            Side::BOTH.map(|sender| network.get_shaping(sender).queue)
        };
        assert_eq!(get_limits(20.0, 1.0), [12_500, 125_000].map(QueueLimit::Bytes));
        assert_eq!(get_limits(20.0, 600.0), get_limits(20.0, 1.0));
        assert_eq!(get_limits(1.0, 1.0), [2 * 1514, 6250].map(QueueLimit::Bytes));
    }

    #[test]
    fn each_direction_gets_half_the_rtt_and_the_full_loss_rate() {
        let network = Network { loss_pct: 20.0, loss_burst: Some(4.0), ..Network::default() };
        for shaping in Side::BOTH.map(|sender| network.get_shaping(sender)) {
            assert_eq!(shaping.delay, Duration::from_micros(17_500));
            assert_eq!(
                shaping.loss,
                Loss::GilbertElliott { good_to_bad: 0.0625, bad_to_good: 0.25 }
            );
            assert_eq!(shaping.queue, QueueLimit::Packets(1000));
        }
    }

    #[test]
    fn offload_with_loss_requires_the_batch_loss_unit() {
        let network = Network { offload: true, loss_pct: 1.0, ..Network::default() };
        assert!(network.validate().unwrap_err().to_string().contains("set loss_unit to batch"));
    }

    #[test]
    fn burst_length_too_short_for_the_loss_rate_is_rejected() {
        let network = Network { loss_pct: 80.0, loss_burst: Some(2.0), ..Network::default() };
        assert!(network.validate().unwrap_err().to_string().contains("expected at least 4.000"));
    }
}
