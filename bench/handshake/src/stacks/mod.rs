//! The TLS stacks, and the one loop that drives those in this process.
//!
//! Each does the same work: one group and cipher, full verification of chain and name, no tickets
//! and no session cache. Bytes are copied once into `wire_bytes` and once out of it, as by a
//! socket.

mod go;
mod openssl;
mod pqlab;
mod rustls;

use anyhow::{Result, ensure};

pub use self::{go::Go, openssl::OpenSsl, pqlab::Pqlab, rustls::Rustls};
use crate::rounds::{CHUNK_SIZE_BYTES, SideTimes, Task, time_call};

pub trait Stack {
    /// The time that `iteration_count` tasks took on each side.
    fn run_task(&mut self, task: Task, iteration_count: usize) -> Result<SideTimes>;
}

pub trait Library {
    type Endpoint: Endpoint;
    fn create_client(&self) -> Result<Self::Endpoint>;
    fn create_server(&self) -> Result<Self::Endpoint>;
}

pub trait Endpoint {
    /// Consumes all of `wire_bytes`, and returns the length of the application data in it.
    fn read(&mut self, wire_bytes: &[u8]) -> Result<usize>;
    /// Appends to `wire_bytes` what is waiting to be sent, and then `data`.
    fn write(&mut self, data: &[u8], wire_bytes: &mut Vec<u8>) -> Result<()>;
    /// Whether a handshake has completed without resumption. One with a retry needs more flights.
    fn has_completed_full_handshake(&self) -> bool;
}

pub struct InMemoryStack<L>(pub L);

impl<L: Library> InMemoryStack<L> {
    fn run_handshake(
        &self,
        wire_bytes: &mut Vec<u8>,
        side_times: &mut SideTimes,
    ) -> Result<(L::Endpoint, L::Endpoint)> {
        let process_flight = |mut endpoint: L::Endpoint, wire_bytes: &mut Vec<u8>| {
            endpoint.read(wire_bytes)?;
            wire_bytes.clear();
            endpoint.write(&[], wire_bytes)?;
            anyhow::Ok(endpoint)
        };
        let client = time_call(&mut side_times.client_s, || {
            process_flight(self.0.create_client()?, wire_bytes)
        })?;
        let server = time_call(&mut side_times.server_s, || {
            process_flight(self.0.create_server()?, wire_bytes)
        })?;
        let client = time_call(&mut side_times.client_s, || process_flight(client, wire_bytes))?;
        let server = time_call(&mut side_times.server_s, || process_flight(server, wire_bytes))?;
        ensure!(
            client.has_completed_full_handshake() && server.has_completed_full_handshake(),
            "a full handshake did not complete in two round trips"
        );
        ensure!(wire_bytes.is_empty(), "the server sent a ticket");
        Ok((client, server))
    }
}

impl<L: Library> Stack for InMemoryStack<L> {
    fn run_task(&mut self, task: Task, iteration_count: usize) -> Result<SideTimes> {
        let (mut wire_bytes, mut side_times) =
            (Vec::with_capacity(2 * CHUNK_SIZE_BYTES), SideTimes::default());
        if task == Task::Handshake {
            for _ in 0..iteration_count {
                let (client, server) = self.run_handshake(&mut wire_bytes, &mut side_times)?;
                time_call(&mut side_times.client_s, || drop(client));
                time_call(&mut side_times.server_s, || drop(server));
            }
            return Ok(side_times);
        }
        let (mut client, mut server) =
            self.run_handshake(&mut wire_bytes, &mut SideTimes::default())?;
        let chunk = vec![1; CHUNK_SIZE_BYTES];
        for _ in 0..iteration_count {
            wire_bytes.clear();
            time_call(&mut side_times.server_s, || server.write(&chunk, &mut wire_bytes))?;
            let received_len = time_call(&mut side_times.client_s, || client.read(&wire_bytes))?;
            ensure!(
                received_len == CHUNK_SIZE_BYTES,
                "received {received_len} bytes; expected {CHUNK_SIZE_BYTES}"
            );
        }
        Ok(side_times)
    }
}
