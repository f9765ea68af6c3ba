//! Allocates lanes, and renews the addresses and qdiscs of each before it is reused.

use std::collections::VecDeque;
use std::fmt::Write;
use std::net::Ipv4Addr;
use std::{fs, mem};

use super::provisioner::{LaneRequest, Provisioner};
use crate::error::{Context, Error};
use crate::hosts::Hosts;
use crate::jitter_tables::DirectionConfig;
use crate::link::Lane;
use crate::side::Side;
use crate::topology::{MAX_LANES, Topology, format_address_range, get_mac_address, get_port_name};

/// The number of addresses in the smallest client block.
pub const MAX_POOL_SIZE: usize = MAX_LANES / 4;

pub struct LanePool {
    pub topology: Topology,
    provisioner: Provisioner,
    slots: Vec<Slot>,
    /// Oldest first, so that a closed connection's last packets have time to arrive.
    free_indices: VecDeque<usize>,
    capacity: usize,
    /// Router commands for the next request. Initially, those that configure the router itself.
    pending_router_script: String,
}

struct Slot {
    generation: u32,
    /// Indexed by side. They change with each generation, so that no stale packet is routed here.
    addresses: [Ipv4Addr; 2],
    /// The lane is ready when the provisioner has completed this many requests.
    request_number: usize,
}

impl LanePool {
    /// A pool that grows on demand to `capacity` lanes.
    pub fn new(hosts: &Hosts, topology: Topology, capacity: usize) -> Result<LanePool, Error> {
        topology.link_namespace.run_inside(|| {
            fs::write("/proc/sys/net/ipv4/ip_forward", "1").context("set net.ipv4.ip_forward")
        })?;
        let mut script = String::from("start_router\n");
        for side in Side::BOTH {
            let (port_mac, host_mac) = (get_mac_address(side.peer()), get_mac_address(side));
            for trunk_index in 0..topology.loss_units.len() {
                let port = get_port_name(side, trunk_index);
                let _ = writeln!(script, "add_port {port} {port_mac} {host_mac}");
            }
            let (range, port) = (format_address_range(side), get_port_name(side, 0));
            let _ = writeln!(script, "route_to {range} {port}");
        }
        Ok(LanePool {
            provisioner: Provisioner::start(&topology.link_namespace, &hosts.client)?,
            topology,
            slots: Vec::new(),
            free_indices: VecDeque::new(),
            capacity: capacity.min(MAX_POOL_SIZE),
            pending_router_script: script,
        })
    }

    /// Starts to configure a lane, or returns `None` if the pool is exhausted.
    pub fn acquire(
        &mut self,
        path_index: usize,
        configs: &[DirectionConfig; 2],
        seed: u64,
    ) -> Option<Lane> {
        let index = self
            .free_indices
            .pop_front()
            .or_else(|| (self.slots.len() < self.capacity).then_some(self.slots.len()))?;
        let mut router_script = mem::take(&mut self.pending_router_script);
        let mut client_script = String::new();
        let generation = match self.slots.get(index) {
            Some(Slot { generation, addresses: [client, server], .. }) => {
                let _ = writeln!(router_script, "unroute_lane {client} {server}");
                let _ = writeln!(client_script, "echo route del {server}");
                generation.wrapping_add(1)
            }
            None => {
                let _ = writeln!(router_script, "add_lane {index} {}", self.topology.max_mtu);
                0
            }
        };
        let address_offset = generation.wrapping_mul(MAX_POOL_SIZE as u32) | index as u32;
        let addresses @ [client, server] =
            Side::BOTH.map(|side| self.topology.get_address(side, path_index, address_offset));
        let _ = writeln!(router_script, "route_lane {index} {client} {server}");
        // The router selects a lane by destination, so each lane needs its own client address too.
        let route = self.topology.format_route(Side::Client, path_index);
        let _ = writeln!(client_script, "echo route add {server} src {client} {route}");
        self.provisioner.submit(LaneRequest {
            lane_index: index,
            generation,
            seed,
            configs: configs.clone(),
            router_script,
            client_script,
        });

        let slot = Slot { generation, addresses, request_number: self.provisioner.submitted_count };
        match self.slots.get_mut(index) {
            Some(old_slot) => *old_slot = slot,
            None => self.slots.push(slot),
        }
        Some(Lane { index, server_address: server })
    }

    pub fn is_ready(&self, lane: Lane) -> bool {
        self.slots[lane.index].request_number <= self.provisioner.completed_count
    }

    pub fn release(&mut self, lane: Lane) {
        self.free_indices.push_back(lane.index);
    }

    /// Collects completed requests, and returns whether any is still pending.
    pub fn poll(&mut self) -> Result<bool, Error> {
        self.provisioner.poll()?;
        Ok(self.provisioner.completed_count < self.provisioner.submitted_count)
    }
}
