//! Measures how fast this host's kernel handles TCP packets, for estimates before a run.

use std::io::{self, Read, Write};
use std::mem;
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::Duration;

use nix::errno::Errno;

use super::clock::{Clock, SystemClock};

const ROUND_COUNT: usize = 7;
const PACKETS_PER_ROUND: u32 = 16;
/// A packet on a lane also passes two packet sockets, is encrypted, and finds colder caches.
const LANE_COST_FACTOR: f64 = 2.4;

/// The CPU time of one data packet and its ACKs on a lane, estimated from a loopback connection.
/// The calling thread must be in a network namespace that the runner created.
pub fn estimate_packet_cpu_time() -> io::Result<Duration> {
    enable_loopback()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let mut sender = TcpStream::connect(listener.local_addr()?)?;
    sender.set_nodelay(true)?;
    let (mut receiver, mut payload) = (listener.accept()?.0, [0; 1448]);
    let mut round_times = [Duration::ZERO; ROUND_COUNT];
    for round_time in &mut round_times {
        let start_cpu_time = SystemClock.thread_cpu_time();
        for _ in 0..PACKETS_PER_ROUND {
            sender.write_all(&payload)?;
            receiver.read_exact(&mut payload)?;
        }
        *round_time = SystemClock.thread_cpu_time() - start_cpu_time;
    }
    round_times.sort();
    Ok(round_times[ROUND_COUNT / 2].mul_f64(LANE_COST_FACTOR) / PACKETS_PER_ROUND)
}

/// Starting `ip` for this would take longer than the measurement.
fn enable_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    // SAFETY: all zeros is a valid `ifreq`, and it outlives the call.
    let return_code = unsafe {
        let mut request: libc::ifreq = mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)
    };
    Ok(Errno::result(return_code).map(drop)?)
}
