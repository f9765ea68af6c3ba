//! `probe`: this kernel's features, and each link's measured round trip, rate and loss.

use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use pqlab_netns::{Hosts, Link, LinkKind, Network, Side, acquire_namespace_capabilities, netem};

use super::catalog::CONGESTION_CONTROLS;
use crate::error::Error;
use crate::host::{PreciseTimer, Priority};
use crate::output::write_line;
use crate::protocol::{Event, to_milliseconds};

const ROUND_COUNT: usize = 21;
/// Full datagrams that the server sends at once in each round.
const TRAIN_PACKET_COUNT: usize = 80;
/// Ethernet's, IP's and UDP's headers.
const HEADER_BYTES: usize = 14 + 20 + 8;
const FRAME_BYTES: usize = 1514;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long)]
    rtt_ms: f64,
    #[arg(long)]
    bandwidth_mbit: f64,
    #[arg(long)]
    loss_pct: f64,
}

pub fn run(options: &Options) -> Result<(), Error> {
    acquire_namespace_capabilities()?;
    let network = Network {
        rtt_ms: options.rtt_ms,
        bandwidth_mbit: options.bandwidth_mbit,
        uplink_mbit: options.bandwidth_mbit,
        loss_pct: options.loss_pct,
        // Every kernel has this one.
        congestion_control: "reno".into(),
        ..Network::default()
    };
    let is_available = |name: &&str| {
        Network { congestion_control: name.to_string(), ..Network::default() }.validate().is_ok()
    };
    let has_netem = netem::is_available()?;
    let link_kinds = [LinkKind::Userspace].into_iter().chain(has_netem.then_some(LinkKind::Netem));
    let create_link = |kind: LinkKind| {
        let hosts = Hosts::new()?;
        let link = kind.create_link(&hosts, std::slice::from_ref(&network), 1)?;
        Ok::<_, Error>((kind, hosts, link))
    };
    let connected_links = link_kinds.map(create_link).collect::<Result<Vec<_>, _>>()?;
    write_line(&Event::Kernel {
        netem: has_netem,
        congestion_controls: CONGESTION_CONTROLS.into_iter().filter(is_available).collect(),
        realtime: Priority::Shard.apply_to_thread(),
    })?;
    for (kind, hosts, link) in connected_links {
        let mut lane = ProbeLane::open(&hosts, link, &network)?;
        let rounds = (0..ROUND_COUNT).map(|_| lane.run_round()).collect::<Result<Vec<_>, _>>()?;
        let sent_count =
            TRAIN_PACKET_COUNT * rounds.iter().filter(|round| round.has_response).count();
        write_line(&Event::Link {
            link: kind,
            rtt_ms: compute_median(
                rounds.iter().filter_map(|round| round.rtt.map(to_milliseconds)),
            ),
            bandwidth_mbit: compute_median(
                rounds.iter().filter_map(ProbeRound::estimate_bandwidth_mbit),
            ),
            sent: sent_count,
            lost: sent_count - rounds.iter().map(|round| round.arrival_times.len()).sum::<usize>(),
        })?;
    }
    Ok(())
}

struct ProbeLane {
    link: Box<dyn Link>,
    client_socket: UdpSocket,
    server_socket: UdpSocket,
    timer: PreciseTimer,
    round_duration: Duration,
}

/// The client sends an empty datagram. The server answers with another, and then a train.
#[derive(Default)]
struct ProbeRound {
    has_response: bool,
    rtt: Option<Duration>,
    arrival_times: Vec<Instant>,
}

impl ProbeRound {
    /// Loss comes before the queue, so the train's remaining packets arrive back to back.
    fn estimate_bandwidth_mbit(&self) -> Option<f64> {
        let arrival_gaps_s = self
            .arrival_times
            .windows(2)
            .map(|arrival_pair| (arrival_pair[1] - arrival_pair[0]).as_secs_f64());
        Some(FRAME_BYTES as f64 * 8.0 / 1e6 / compute_median(arrival_gaps_s)?)
    }
}

impl ProbeLane {
    fn open(hosts: &Hosts, mut link: Box<dyn Link>, network: &Network) -> Result<ProbeLane, Error> {
        let lane = link.open(0, 1)?.expect("the link is new");
        while !link.start(lane) {
            std::thread::sleep(Duration::from_millis(1));
            link.poll()?;
        }
        let bind_socket = |side, address: Ipv4Addr| {
            let socket =
                hosts.namespace(side).run_inside(|| Ok(UdpSocket::bind((address, 0))))??;
            socket.set_nonblocking(true)?;
            Ok::<_, Error>(socket)
        };
        let (client_socket, server_socket) = (
            bind_socket(Side::Client, Ipv4Addr::UNSPECIFIED)?,
            bind_socket(Side::Server, lane.server_address)?,
        );
        client_socket.connect(server_socket.local_addr()?)?;
        let train_duration_s =
            (TRAIN_PACKET_COUNT * FRAME_BYTES * 8) as f64 / (network.bandwidth_mbit * 1e6);
        let round_duration =
            Duration::from_secs_f64(1.2 * (network.rtt_ms / 1e3 + train_duration_s));
        Ok(ProbeLane {
            link,
            client_socket,
            server_socket,
            timer: PreciseTimer::new()?,
            round_duration,
        })
    }

    fn run_round(&mut self) -> Result<ProbeRound, Error> {
        let (mut round, mut datagram) = (ProbeRound::default(), [0; FRAME_BYTES - HEADER_BYTES]);
        let start_time = Instant::now();
        let mut deadline = start_time + self.round_duration;
        self.client_socket.send(&[])?;
        loop {
            let now = Instant::now();
            let link_deadline = self.link.poll()?;
            if let Ok((_, client_address)) = self.server_socket.recv_from(&mut datagram) {
                self.server_socket.send_to(&[], client_address)?;
                for _ in 0..TRAIN_PACKET_COUNT {
                    self.server_socket.send_to(&datagram, client_address)?;
                }
                round.has_response = true;
                deadline = Instant::now() + self.round_duration;
                continue;
            }
            match self.client_socket.recv(&mut datagram) {
                Ok(0) => round.rtt = Some(start_time.elapsed()),
                Ok(_) => round.arrival_times.push(Instant::now()),
                // After a stall, what is overdue must not count as lost.
                Err(_)
                    if now >= deadline
                        && link_deadline.is_none_or(|link_deadline| link_deadline > now) =>
                {
                    return Ok(round);
                }
                Err(_) => {
                    let sockets = [self.client_socket.as_fd(), self.server_socket.as_fd()];
                    let get_descriptors =
                        || self.link.poll_fds().into_iter().chain(sockets).collect();
                    self.timer.sleep_until(
                        link_deadline.map_or(deadline, |link_deadline| link_deadline.min(deadline)),
                        true,
                        get_descriptors,
                    )?;
                }
            }
        }
    }
}

fn compute_median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
