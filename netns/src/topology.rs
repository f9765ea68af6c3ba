//! The devices, addresses and routes that both links use.
//!
//! Each loss unit has a *trunk*: a veth from each host to a *port* in the link's namespace. Each
//! host owns a range of addresses, in one block for each [`TcpPath`], and a lane is identified by
//! one address of the server's block.

use std::collections::HashSet;
use std::fmt::Write;
use std::net::Ipv4Addr;

use crate::error::Error;
use crate::hosts::Hosts;
use crate::namespace::Namespace;
use crate::network::Network;
use crate::side::Side;
use crate::tcp::{LossUnit, TcpPath, apply_sysctls};

/// No device has this address. It is the key of a permanent neighbour entry, which avoids ARP.
const GATEWAY_ADDRESS: Ipv4Addr = Ipv4Addr::new(169, 254, 0, 1);
/// The maximum number of distinct [`TcpPath`]s in one run.
pub const MAX_TCP_PATHS: usize = 1024;
/// The minimum number of addresses in a server block. A client block has a quarter as many.
pub const MAX_LANES: usize = (1 << 24) / MAX_TCP_PATHS;

/// Validates each network, and that one topology can carry all of them.
pub fn validate_networks(networks: &[Network]) -> Result<(), Error> {
    let path_count = networks.iter().map(Network::get_tcp_path).collect::<HashSet<_>>().len();
    if path_count > MAX_TCP_PATHS {
        let message = format!(
            "{path_count} combinations of initcwnd, client_initcwnd, mtu, loss_unit and \
             congestion_control; the limit is {MAX_TCP_PATHS}"
        );
        return Err(Error::Parameter { key: "sweep", message });
    }
    networks.iter().try_for_each(Network::validate)
}

pub struct Topology {
    /// The link's namespace, which contains the ports.
    pub link_namespace: Namespace,
    /// Each trunk's loss unit.
    pub loss_units: Vec<LossUnit>,
    /// The maximum over all networks.
    pub max_mtu: u32,
    paths: Vec<TcpPath>,
    /// For each network, its index in `paths`.
    path_indices: Vec<usize>,
}

impl Topology {
    pub fn build(hosts: &Hosts, networks: &[Network]) -> Result<Topology, Error> {
        let (mut paths, mut loss_units) = (Vec::new(), Vec::new());
        let mut path_indices = Vec::new();
        for network in networks {
            path_indices.push(intern_item(&mut paths, network.get_tcp_path()));
            intern_item(&mut loss_units, network.get_tcp_path().loss_unit);
        }
        assert!(paths.len() <= MAX_TCP_PATHS, "call validate_networks first");
        let topology = Topology {
            link_namespace: Namespace::new()?,
            loss_units,
            max_mtu: paths.iter().map(|path| path.mtu).max().unwrap_or(1500),
            paths,
            path_indices,
        };
        topology.link_namespace.run_inside(apply_sysctls)?;
        topology.link_namespace.run_batch("ip", &topology.format_veth_commands(hosts))?;
        for side in Side::BOTH {
            hosts.namespace(side).run_batch("ip", &topology.format_host_commands(side))?;
        }
        Ok(topology)
    }

    /// The index of the [`TcpPath`] of `networks[network_index]`.
    pub fn get_path_index(&self, network_index: usize) -> usize {
        self.path_indices[network_index]
    }

    pub fn get_trunk_index(&self, path_index: usize) -> usize {
        let loss_unit = self.paths[path_index].loss_unit;
        self.loss_units
            .iter()
            .position(|&other| other == loss_unit)
            .expect("every loss unit has a trunk")
    }

    /// The address at `offset`, modulo the block size, in `side`'s block for `path_index`.
    pub fn get_address(&self, side: Side, path_index: usize, offset: u32) -> Ipv4Addr {
        let host_bits = 32 - self.get_block_prefix_length(side);
        let first_address = get_address_range(side).0.to_bits() | (path_index as u32) << host_bits;
        Ipv4Addr::from_bits(first_address | offset & ((1 << host_bits) - 1))
    }

    /// The arguments after the destination in `sender`'s `ip route` command for `path_index`.
    pub fn format_route(&self, sender: Side, path_index: usize) -> String {
        let attributes = self.paths[path_index].format_route_attributes(sender);
        format!(
            "via {GATEWAY_ADDRESS} dev trunk{} onlink {attributes}",
            self.get_trunk_index(path_index)
        )
    }

    fn get_block_prefix_length(&self, side: Side) -> u32 {
        get_address_range(side).1 + self.paths.len().next_power_of_two().ilog2()
    }

    fn format_veth_commands(&self, hosts: &Hosts) -> String {
        let mut commands = String::new();
        for (trunk_index, loss_unit) in self.loss_units.iter().enumerate() {
            for side in Side::BOTH {
                let (port, host) = (get_port_name(side, trunk_index), hosts.namespace(side).path());
                let (address, max_segments, mtu) =
                    (get_mac_address(side), loss_unit.get_max_segments(), self.max_mtu);
                let _ = writeln!(
                    commands,
                    "link add trunk{trunk_index} netns {host} address {address} mtu {mtu} gso_max_segs {max_segments} \
                     type veth peer name {port} mtu {mtu} netns /proc/self/ns/net\nlink set {port} up"
                );
            }
        }
        commands
    }

    fn format_host_commands(&self, side: Side) -> String {
        let (local_range, peer) = (format_address_range(side), side.peer());
        let mut commands = format!("link set lo up\nroute add local {local_range} dev lo\n");
        for trunk_index in 0..self.loss_units.len() {
            let _ = writeln!(
                commands,
                "link set trunk{trunk_index} up\nneigh add {GATEWAY_ADDRESS} lladdr {} dev trunk{trunk_index} nud permanent",
                get_mac_address(peer)
            );
        }
        for path_index in 0..self.paths.len() {
            let (block, prefix_length) =
                (self.get_address(peer, path_index, 0), self.get_block_prefix_length(peer));
            let (source, route) =
                (self.get_address(side, path_index, 1), self.format_route(side, path_index));
            let _ = writeln!(commands, "route add {block}/{prefix_length} src {source} {route}");
        }
        commands
    }
}

/// Every address of `side`, in CIDR notation.
pub fn format_address_range(side: Side) -> String {
    let (first_address, prefix_length) = get_address_range(side);
    format!("{first_address}/{prefix_length}")
}

/// Each host addresses its frames to the other, so the userspace link forwards them unchanged.
pub fn get_mac_address(side: Side) -> String {
    format!("02:00:00:00:00:0{}", side as u8 + 1)
}

/// The device in the link's namespace that is connected to `side`.
pub fn get_port_name(side: Side, trunk_index: usize) -> String {
    format!("{side:?}{trunk_index}").to_lowercase()
}

/// The first address and the prefix length.
fn get_address_range(side: Side) -> (Ipv4Addr, u32) {
    match side {
        Side::Client => (Ipv4Addr::new(100, 64, 0, 0), 10),
        Side::Server => (Ipv4Addr::new(10, 0, 0, 0), 8),
    }
}

/// The index of `item` in `items`, after appending it if it is new.
fn intern_item<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|other| *other == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}
