//! Opens a packet socket on each port of every trunk.

use std::thread;

use super::packet_socket::PacketSocket;
use crate::error::{Context, Error};
use crate::side::Side;
use crate::tcp::LossUnit;
use crate::topology::{Topology, get_port_name};

/// For each trunk, the sockets that are connected to the client and to the server.
pub fn open_trunks(topology: &Topology) -> Result<Vec<[PacketSocket; 2]>, Error> {
    topology.link_namespace.run_inside(|| open_sockets(&topology.loss_units, topology.max_mtu))
}

fn open_sockets(loss_units: &[LossUnit], mtu: u32) -> Result<Vec<[PacketSocket; 2]>, Error> {
    // Creating a ring waits for an RCU grace period, so the sockets are opened concurrently.
    thread::scope(|scope| {
        let handles = loss_units.iter().enumerate().map(|(trunk_index, loss_unit)| {
            let (max_packet_bytes, slot_count) = match loss_unit {
                LossUnit::Packet => (mtu as usize, 2048),
                LossUnit::Batch => (1 << 16, 240),
            };
            Side::BOTH.map(|side| {
                let port_name = get_port_name(side, trunk_index);
                scope.spawn(move || PacketSocket::open(&port_name, max_packet_bytes, slot_count))
            })
        });
        let socket_pairs = handles.collect::<Vec<_>>().into_iter().map(|handle_pair| {
            let [client, server] = handle_pair.map(|handle| {
                handle.join().expect("`open` does not panic").context("open a packet socket")
            });
            Ok([client?, server?])
        });
        socket_pairs.collect()
    })
}
