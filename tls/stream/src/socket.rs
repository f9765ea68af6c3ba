//! TCP sockets with the options that measurements need, and their kernel statistics.

use std::io::{self, IoSliceMut};
use std::mem;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant, SystemTime};

use mio::net::{TcpListener, TcpStream};
use nix::errno::Errno;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
use nix::sys::time::TimeSpec;
use socket2::{Domain, SockRef, Socket, Type};

fn create_socket(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    setsockopt(&socket, sockopt::ReceiveTimestampns, &true)?;
    Ok(socket)
}

/// Starts a non-blocking connect, and returns the time just before the `connect()` call.
pub fn connect(address: SocketAddr) -> io::Result<(TcpStream, Instant)> {
    let socket = create_socket(address)?;
    let start_time = Instant::now();
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok((TcpStream::from_std(socket.into()), start_time)),
    }
}

/// Accepted sockets inherit the options of the listener.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = create_socket(address)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(i32::MAX)?;
    Ok(TcpListener::from_std(socket.into()))
}

/// Makes closing `socket`, or one that it accepts, reset the connection. The kernel then keeps no
/// state for it, however the process exits.
pub fn reset_on_close(socket: &impl AsFd) -> io::Result<()> {
    SockRef::from(socket).set_linger(Some(Duration::ZERO))
}

/// Makes `socket` writable only while fewer than `byte_count` of its bytes are unsent.
pub fn limit_unsent_bytes(socket: &impl AsFd, byte_count: u32) -> io::Result<()> {
    SockRef::from(socket).set_tcp_notsent_lowat(byte_count)
}

/// Returns the length read, and the kernel's receive timestamp of the last packet read.
pub(crate) fn receive_with_timestamp(
    socket: &TcpStream,
    buffer: &mut [u8],
) -> io::Result<(usize, Option<SystemTime>)> {
    let mut control_buffer = [0; 32 + size_of::<TimeSpec>()];
    let mut buffers = [IoSliceMut::new(buffer)];
    let message = recvmsg::<()>(
        socket.as_raw_fd(),
        &mut buffers,
        Some(&mut control_buffer),
        MsgFlags::empty(),
    )?;
    let timestamp = message.cmsgs()?.find_map(|message| match message {
        ControlMessageOwned::ScmTimestampns(timestamp) => {
            Some(SystemTime::UNIX_EPOCH + Duration::from(timestamp))
        }
        _ => None,
    });
    Ok((message.bytes, timestamp))
}

/// The TCP_INFO statistics of one side of a connection.
#[derive(Clone, Debug)]
pub struct TcpStats {
    pub retransmits: u32,
    /// How long the peer's receive window or the local send buffer limited the sender.
    pub buffer_limited: Duration,
    /// The current upper bound of the receive window (`rcv_ssthresh`), in bytes.
    pub receive_window: u32,
    pub congestion_control: String,
}

impl TcpStats {
    pub fn from_socket(socket: &impl AsFd) -> io::Result<TcpStats> {
        let mut info_len = size_of::<libc::tcp_info>() as libc::socklen_t;
        // SAFETY: `tcp_info` is plain integers, and the pointer and the length describe it.
        let tcp_info = unsafe {
            let mut tcp_info: libc::tcp_info = mem::zeroed();
            Errno::result(libc::getsockopt(
                socket.as_fd().as_raw_fd(),
                libc::IPPROTO_TCP,
                libc::TCP_INFO,
                (&raw mut tcp_info).cast(),
                &mut info_len,
            ))?;
            tcp_info
        };
        let algorithm_name = SockRef::from(socket).tcp_congestion()?;
        Ok(TcpStats {
            retransmits: tcp_info.tcpi_total_retrans,
            buffer_limited: Duration::from_micros(
                tcp_info.tcpi_rwnd_limited + tcp_info.tcpi_sndbuf_limited,
            ),
            receive_window: tcp_info.tcpi_rcv_ssthresh,
            congestion_control: String::from_utf8_lossy(&algorithm_name)
                .trim_end_matches('\0')
                .into(),
        })
    }
}
