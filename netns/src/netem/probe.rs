//! Measures the kernel's timer lag, with datagrams on a dedicated lane of known latency.

use std::collections::VecDeque;
use std::io::IoSliceMut;
use std::mem;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant, SystemTime};

use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
use nix::sys::time::TimeSpec;

use crate::clock::to_monotonic_time;
use crate::error::{Context, Error};
use crate::hosts::Hosts;
use crate::model::{Distribution, Loss, QueueLimit, Shaping};
use crate::windowed_max::WindowedMax;

/// The lane's one-way latency. If datagrams are sent at least this often, one is always in flight.
pub const LATENCY: Duration = Duration::from_millis(5);
/// Long enough that the rate stage sets a timer of its own, as on a sample's lane.
const SERIALIZATION_TIME: Duration = Duration::from_micros(20);
/// The Ethernet, IP and UDP headers, and a sequence number.
const FRAME_BYTES: u64 = 14 + 20 + 8 + 8;

/// The probe lane's parameters.
pub const SHAPING: Shaping = Shaping {
    loss: Loss::Bernoulli(0.0),
    delay: LATENCY.saturating_sub(SERIALIZATION_TIME),
    jitter: Duration::ZERO,
    distribution: Distribution::Uniform,
    queue: QueueLimit::Packets(1000),
    bytes_per_second: FRAME_BYTES * 1_000_000 / SERIALIZATION_TIME.as_micros() as u64,
};

pub struct LagProbe {
    sender: UdpSocket,
    receiver: UdpSocket,
    /// For the datagrams in flight, whose sequence numbers are consecutive and end at `sent_count`.
    due_times: VecDeque<Instant>,
    sent_count: u64,
    /// Of the latest datagram that has arrived.
    previous_due_time: Instant,
    lags: WindowedMax,
    pub lost_count: u64,
}

impl LagProbe {
    /// A probe of the lane whose server address is `server_address`.
    pub fn new(hosts: &Hosts, server_address: Ipv4Addr) -> Result<LagProbe, Error> {
        let bind_socket = |address| UdpSocket::bind((address, 0)).context("bind a probe socket");
        let receiver = hosts.server.run_inside(|| bind_socket(server_address))?;
        let sender = hosts.client.run_inside(|| bind_socket(Ipv4Addr::UNSPECIFIED))?;
        setsockopt(&receiver, sockopt::ReceiveTimestampns, &true).context("set SO_TIMESTAMPNS")?;
        receiver
            .local_addr()
            .and_then(|address| sender.connect(address))
            .context("connect the probe socket")?;
        Ok(LagProbe {
            sender,
            receiver,
            due_times: VecDeque::new(),
            sent_count: 0,
            previous_due_time: Instant::now(),
            lags: WindowedMax::default(),
            lost_count: 0,
        })
    }

    pub fn send_datagram(&mut self) -> Result<(), Error> {
        self.record_arrivals();
        self.sent_count += 1;
        self.due_times.push_back(Instant::now() + LATENCY);
        self.sender.send(&self.sent_count.to_ne_bytes()).map(drop).context("send a probe datagram")
    }

    /// The longest stall that delayed a datagram since `start_time`.
    pub fn get_max_lag_since(&mut self, start_time: Instant) -> Duration {
        let pending_lag = self.record_arrivals();
        self.lags.get_max_since(start_time).max(pending_lag)
    }

    /// Records the stall of each received datagram, and returns that of the next if it is overdue.
    fn record_arrivals(&mut self) -> Duration {
        let now = Instant::now();
        while let Some(&first_due_time) = self.due_times.front().filter(|&&time| time <= now) {
            let Some((sequence_number, arrival_time)) = self.receive_datagram() else {
                return estimate_stall(self.previous_due_time, first_due_time, now);
            };
            let skipped_count =
                self.due_times.len() - 1 - (self.sent_count - sequence_number) as usize;
            self.lost_count += skipped_count as u64;
            let due_time = self.due_times.drain(..=skipped_count).next_back().expect("it was sent");
            let previous_due_time = mem::replace(&mut self.previous_due_time, due_time);
            self.lags
                .record(arrival_time, estimate_stall(previous_due_time, due_time, arrival_time));
        }
        Duration::ZERO
    }

    /// Returns the sequence number and the arrival time.
    fn receive_datagram(&self) -> Option<(u64, Instant)> {
        let (mut payload, mut control_buffer) = ([0; 8], nix::cmsg_space!(TimeSpec));
        let mut buffers = [IoSliceMut::new(&mut payload)];
        let socket = self.receiver.as_raw_fd();
        let message =
            recvmsg::<()>(socket, &mut buffers, Some(&mut control_buffer), MsgFlags::MSG_DONTWAIT)
                .ok()?;
        let ControlMessageOwned::ScmTimestampns(timestamp) = message.cmsgs().ok()?.next()? else {
            return None;
        };
        let arrival_time = to_monotonic_time(SystemTime::UNIX_EPOCH + Duration::from(timestamp));
        Some((u64::from_ne_bytes(payload), arrival_time))
    }
}

/// The length of the stall that delayed a datagram, which a sample's packet may have waited for in full.
///
/// The datagram shows only the part after its due time. The part before is on average as long, and is
/// at most the interval since the previous datagram, which would otherwise have shown it.
fn estimate_stall(
    previous_due_time: Instant,
    due_time: Instant,
    arrival_time: Instant,
) -> Duration {
    let lag = arrival_time.saturating_duration_since(due_time);
    lag + lag.min(due_time - previous_due_time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stall_of_two_intervals_or_more_is_not_underestimated_at_any_phase() {
        let (epoch, from_us) = (Instant::now(), Duration::from_micros);
        let due_time = epoch + from_us(1000);
        for stall_us in [2000, 2200, 7000] {
            for start_us in (0..1000).step_by(50) {
                let estimate =
                    estimate_stall(epoch, due_time, epoch + from_us(start_us + stall_us));
                assert_eq!(estimate, from_us(stall_us + start_us));
            }
        }
        assert_eq!(estimate_stall(epoch, due_time, due_time + from_us(30)), from_us(60));
    }
}
