//! The qdisc tree that implements the link model for one direction.
//!
//! ```text
//! queue in packets:  netem (loss, delay) -> netem (limit, rate)
//! queue in bytes:    netem (loss, delay) -> prio with a policer -> netem (rate)
//! ```
//!
//! netem passes a packet to its child when the delay has elapsed, so the child counts no packet
//! that is still propagating. netem has no byte limit, and `tbf` would let an idle link send its
//! burst with no serialization time. A policer at the bottleneck's rate delays nothing, and the
//! tokens that are missing from its bucket equal the bottleneck's untransmitted bytes.

use netlink_packet_route::tc::TcHandle;
use nix::net::if_::if_nametoindex;
use rand_pcg::Pcg64Mcg;

use super::netlink::TcSocket;
use super::options::{
    NO_PACKET_LIMIT, TICK_NS, encode_loss_and_delay, encode_policer, encode_rate,
    encode_single_band,
};
use crate::error::{Context, Error};
use crate::jitter_tables::DirectionConfig;
use crate::model::{QueueLimit, Shaping};

const MAX_TREE_DEPTH: u16 = 3;

/// Fails if the kernel cannot represent `shaping`.
pub fn validate_shaping(shaping: &Shaping) -> Result<(), Error> {
    match shaping.queue {
        QueueLimit::Packets(_) => Ok(()),
        QueueLimit::Bytes(max_bytes) => {
            get_burst_ticks(max_bytes, shaping.bytes_per_second).map(drop)
        }
    }
}

/// Replaces the qdiscs of `device`, which is in the calling thread's namespace. No packet or state
/// of the old ones remains, provided that `generation` increases by one with each call.
pub fn install_qdiscs(
    socket: &TcSocket,
    device: &str,
    generation: u32,
    config: &DirectionConfig,
    lane_rng: &mut Pcg64Mcg,
) -> Result<(), Error> {
    let device_index = if_nametoindex(device).context("find a lane's device")?;
    let mut major_number = 1 + (generation % 2) as u16 * MAX_TREE_DEPTH;
    let mut parent = TcHandle::ROOT;
    let mut append_qdisc = |options| {
        let handle = TcHandle::new(major_number, 0);
        socket.replace_qdisc(device_index, parent, handle, options)?;
        (parent, major_number) = (TcHandle::new(major_number, 1), major_number + 1);
        std::io::Result::Ok(handle)
    };

    append_qdisc(encode_loss_and_delay(config, lane_rng))
        .context("add netem for loss and delay")?;
    let bytes_per_second = config.shaping.bytes_per_second;
    let max_packets = match config.shaping.queue {
        // netem's limit includes the packet in transmission.
        QueueLimit::Packets(max_packets) => max_packets.saturating_add(1),
        QueueLimit::Bytes(max_bytes) => {
            let policer =
                encode_policer(bytes_per_second, get_burst_ticks(max_bytes, bytes_per_second)?);
            append_qdisc(encode_single_band())
                .and_then(|handle| socket.add_filter(device_index, handle, policer))
                .context(
                    "add the policer for a queue given as a time (it needs the kernel modules \
                     sch_prio, cls_matchall and act_police)",
                )?;
            NO_PACKET_LIMIT
        }
    };
    append_qdisc(encode_rate(bytes_per_second, max_packets)).context("add netem for the rate")?;
    Ok(())
}

/// The transmission time of `max_bytes`, which is how the kernel sizes a token bucket.
fn get_burst_ticks(max_bytes: u64, bytes_per_second: u64) -> Result<u32, Error> {
    let (queue_time_s, tick_s) =
        (max_bytes as f64 / bytes_per_second as f64, f64::from(TICK_NS) / 1e9);
    u32::try_from((queue_time_s / tick_s).ceil() as u64).map_err(|_| Error::Parameter {
        key: "queue",
        message: format!(
            "{queue_time_s:.0}s exceeds the netem link's maximum of {}s: give the queue in packets, or \
             use `--link userspace`",
            (f64::from(u32::MAX) * tick_s).floor()
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn burst_is_the_queue_time_in_ticks_up_to_the_kernel_maximum() {
        assert_eq!(get_burst_ticks(3028, 125_000).unwrap(), 24_224_000 / 64);
        let message = get_burst_ticks(600_000, 1000).unwrap_err().to_string();
        assert!(message.starts_with("600s exceeds the netem link's maximum of 274s"), "{message}");
    }
}
