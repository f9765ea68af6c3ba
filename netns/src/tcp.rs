//! The sysctls, route attributes and device settings that configure TCP, so that none is
//! inherited from the host.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, setsockopt, socket, sockopt};
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error};
use crate::side::Side;

/// Every route overrides it, so it is set but not reported.
const CONGESTION_CONTROL_SYSCTL: &str = "net.ipv4.tcp_congestion_control";

/// Set in the client and server namespaces. A kernel that lacks one already has that behaviour.
const SYSCTLS: &[(&str, &str)] = &[
    // Routes select the congestion control. Every namespace is allowed to set this one.
    (CONGESTION_CONTROL_SYSCTL, "reno"),
    ("net.ipv4.tcp_no_metrics_save", "1"),
    // Limits, not allocations: only the link and the congestion window limit a transfer.
    ("net.ipv4.tcp_rmem", "4096 1073741824 1073741824"),
    ("net.ipv4.tcp_wmem", "4096 4194304 1073741824"),
    // SYNs back off exponentially, and neither side aborts before the sample's timeout.
    ("net.ipv4.tcp_syn_linear_timeouts", "0"),
    ("net.ipv4.tcp_syn_retries", "30"),
    ("net.ipv4.tcp_synack_retries", "12"),
    ("net.ipv4.tcp_syncookies", "0"),
    ("net.ipv4.tcp_max_syn_backlog", "65535"),
    ("net.core.somaxconn", "65535"),
    ("net.ipv4.tcp_sack", "1"),
    ("net.ipv4.tcp_timestamps", "1"),
    ("net.ipv4.tcp_window_scaling", "1"),
    ("net.ipv4.tcp_slow_start_after_idle", "1"),
    ("net.ipv4.tcp_ecn", "0"),
    ("net.ipv4.tcp_fastopen", "0"),
    ("net.ipv4.conf.all.rp_filter", "0"),
    ("net.ipv4.conf.default.rp_filter", "0"),
    // IPv6 would send router solicitations through the lanes.
    ("net.ipv6.conf.default.disable_ipv6", "1"),
];

/// Applies [`SYSCTLS`] to the calling thread's namespace, and returns those that take effect.
pub(crate) fn apply_sysctls() -> Result<BTreeMap<&'static str, &'static str>, Error> {
    let mut applied_sysctls = BTreeMap::new();
    for &(name, value) in SYSCTLS {
        match fs::write(format!("/proc/sys/{}", name.replace('.', "/")), value) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            result => result.context(&format!("set {name} (`pqlab doctor` gives the fix)"))?,
        }
        if name != CONGESTION_CONTROL_SYSCTL {
            applied_sysctls.insert(name, value);
        }
    }
    Ok(applied_sysctls)
}

/// What the link drops, delays and queues as one packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LossUnit {
    Packet,
    /// The segments that TCP passes to the device together.
    Batch,
}

impl LossUnit {
    /// The sending device's `gso_max_segs`.
    pub(crate) fn get_max_segments(self) -> u32 {
        match self {
            LossUnit::Packet => 1,
            LossUnit::Batch => 65535,
        }
    }
}

/// The parameters of a network that are set on routes and devices, not in the link model.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TcpPath {
    pub loss_unit: LossUnit,
    pub mtu: u32,
    pub initcwnd: u32,
    pub client_initcwnd: u32,
    pub congestion_control: String,
}

impl TcpPath {
    /// The `ip route` attributes of `sender`'s route to its peer.
    pub(crate) fn format_route_attributes(&self, sender: Side) -> String {
        let initcwnd = match sender {
            Side::Client => self.client_initcwnd,
            Side::Server => self.initcwnd,
        };
        // The receive window starts above the congestion window, and grows twice as fast.
        let initrwnd = (2 * self.initcwnd.max(self.client_initcwnd)).max(1024);
        format!(
            "mtu {} initcwnd {initcwnd} initrwnd {initrwnd} congctl {}",
            self.mtu, self.congestion_control
        )
    }

    pub(crate) fn validate_congestion_control(&self) -> Result<(), Error> {
        let name = &self.congestion_control;
        let probe_socket =
            socket(AddressFamily::Inet, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)
                .context("open a socket")?;
        // EPERM shows that the algorithm exists, and a route can use it regardless.
        let is_available = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && matches!(
                setsockopt(&probe_socket, sockopt::TcpCongestion, &OsString::from(name)),
                Ok(()) | Err(Errno::EPERM)
            );
        if is_available {
            return Ok(());
        }
        Err(Error::Parameter {
            key: "congestion_control",
            message: format!(
                "this kernel has no congestion control \"{name}\": load it with `sudo modprobe tcp_{name}`, or choose another"
            ),
        })
    }
}
