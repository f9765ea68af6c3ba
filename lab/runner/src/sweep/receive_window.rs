//! Older kernels cap the initial receive window at 64 KiB, whatever the route's `initrwnd`. That
//! would silently limit a larger initial congestion window, so such a cell is refused.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::OnceLock;

use pqlab_netns::{Hosts, Network};
use pqlab_stream::TcpStats;

use super::cost_estimate::HEADER_BYTES;
use crate::error::Error;

const WINDOW_CAP_BYTES: u64 = 1 << 16;

/// `bytes_sent` is indexed by side. The process must have the right to create namespaces.
pub fn validate_initial_windows(network: &Network, bytes_sent: [u64; 2]) -> Result<(), Error> {
    static HAS_WINDOW_CAP: OnceLock<bool> = OnceLock::new();
    let Err(error) = validate_against_cap(network, bytes_sent) else {
        return Ok(());
    };
    if HAS_WINDOW_CAP.get().is_none() {
        let _ = HAS_WINDOW_CAP.set(probe_initial_receive_window()? <= WINDOW_CAP_BYTES);
    }
    if HAS_WINDOW_CAP.get() == Some(&true) { Err(error) } else { Ok(()) }
}

fn validate_against_cap(network: &Network, bytes_sent: [u64; 2]) -> Result<(), Error> {
    let segment_bytes = u64::from(network.mtu.saturating_sub(HEADER_BYTES));
    let initial_windows =
        [("client_initcwnd", network.client_initcwnd), ("initcwnd", network.initcwnd)];
    for ((key, segment_count), byte_count) in initial_windows.into_iter().zip(bytes_sent) {
        if byte_count.min(u64::from(segment_count) * segment_bytes) > WINDOW_CAP_BYTES {
            let message = format!(
                "{segment_count} segments do not fit this kernel's first receive window of 64 KiB: \
                 at mtu {}, use {} or fewer, or a newer Linux, such as 6.12",
                network.mtu,
                WINDOW_CAP_BYTES / segment_bytes,
            );
            return Err(Error::input(message).with_key(key));
        }
    }
    Ok(())
}

/// In bytes, for a loopback connection with the lab's sysctls.
fn probe_initial_receive_window() -> Result<u64, Error> {
    let namespace = Hosts::new()?.client;
    namespace.run_batch("ip", "link set lo up\n")?;
    let read_stats = || {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        TcpStats::from_socket(&TcpStream::connect(listener.local_addr()?)?)
    };
    Ok(namespace.run_inside(|| Ok(read_stats()))??.receive_window.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn window_is_rejected_only_if_the_cap_would_limit_it() {
        let validate_window = |initcwnd, bytes_sent| {
            validate_against_cap(&Network { initcwnd, ..Network::default() }, bytes_sent)
                .map_err(|error| error.message)
        };
        assert_eq!(validate_window(45, [1 << 20; 2]), Ok(()));
        assert_eq!(validate_window(100, [1 << 20, 20_000]), Ok(()));
        assert!(validate_window(46, [0, 1 << 20]).unwrap_err().contains("use 45 or fewer"));
    }
}
