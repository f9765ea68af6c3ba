//! A shard's external servers, which run until the runner exits.
//!
//! The time that a connection waits inside a server that is busy with another cannot be observed,
//! so each connection has exclusive use of one instance.

use std::collections::HashMap;
use std::mem;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pqlab_client::Fetch;
use pqlab_netns::{Namespace, Side};
use pqlab_stream::{Timeouts, run_to_completion};

use super::command::{Commands, Instance, MAX_INSTANCES};
use crate::endpoint::sample_endpoint::ProcessUsage;
use crate::error::Error;
use crate::process::ThreadUsage;

const FIRST_PORT: u16 = 10_000;
const LISTEN_TIMEOUT: Duration = Duration::from_secs(20);
const WARMUP_TIMEOUT: Duration = Duration::from_secs(2);
/// Reading a server's usage blocks the shard, which only a long sample can tolerate. A shorter
/// one counts all of its server's waits in each of its metrics.
const MIN_DURATION_FOR_POLLING: Duration = Duration::from_secs(1);

/// A server is leased while a second reference to it exists.
#[derive(Default)]
pub struct ServerPool(Vec<Arc<Mutex<Server>>>);

struct Server {
    commands: Arc<Commands>,
    /// Not 127.0.0.1: a server that listens only there is unreachable over the lanes.
    address: SocketAddr,
    instance: Instance,
    /// The latest reading, by thread ID.
    thread_usage: HashMap<i32, ThreadUsage>,
}

/// Exclusive use of one server, for one sample.
pub struct ServerLease {
    pub port: u16,
    server: Arc<Mutex<Server>>,
    should_poll_at_each_metric: bool,
    usage: ProcessUsage,
}

impl ServerPool {
    /// Starts servers in `namespace` until each variant has enough for its number of concurrent
    /// samples. Returns once all of them listen.
    pub fn start_missing_servers(
        &mut self,
        sample_counts: impl IntoIterator<Item = (Arc<Commands>, usize)>,
        namespace: &Namespace,
        shard_index: usize,
        cpus: &[usize],
    ) -> Result<(), Error> {
        let mut new_servers = Vec::new();
        for (commands, sample_count) in sample_counts {
            if !commands.has_command(Side::Server) {
                continue;
            }
            for _ in self.iter_servers(&commands).count()..sample_count.min(MAX_INSTANCES) {
                let port = FIRST_PORT + (self.0.len() + new_servers.len()) as u16;
                let instance_name = format!("server-{shard_index}-{port}");
                let substitutions = [("{port}", port.to_string())];
                let spawn_server = || {
                    Ok(commands.spawn_instance(Side::Server, &instance_name, &substitutions, cpus))
                };
                new_servers.push(Server {
                    commands: commands.clone(),
                    address: (Ipv4Addr::new(127, 0, 0, 2), port).into(),
                    instance: namespace.run_inside(spawn_server)??,
                    thread_usage: HashMap::new(),
                });
            }
        }
        if !new_servers.is_empty() {
            namespace.run_inside(|| Ok(warm_up_servers(&mut new_servers)))??;
        }
        self.0.extend(new_servers.into_iter().map(|server| Arc::new(Mutex::new(server))));
        Ok(())
    }

    /// Leases a server for a sample that should take `duration`.
    pub fn acquire(&self, commands: &Arc<Commands>, duration: Duration) -> ServerLease {
        let mut servers = self.iter_servers(commands);
        let server = servers.find(|server| Arc::strong_count(server) == 1);
        let server = server.expect("admission limits the open samples to MAX_INSTANCES").clone();
        let port = server.lock().address.port();
        server.lock().read_usage_delta();
        let should_poll_at_each_metric = duration > MIN_DURATION_FOR_POLLING;
        ServerLease { port, server, should_poll_at_each_metric, usage: ProcessUsage::default() }
    }

    /// Fails if a server has exited, since its later samples would count as failed connections.
    pub fn check_running(&self) -> Result<(), Error> {
        self.0.iter().try_for_each(|server| server.lock().check_running())
    }

    fn iter_servers(&self, commands: &Arc<Commands>) -> impl Iterator<Item = &Arc<Mutex<Server>>> {
        self.0.iter().filter(|server| Arc::ptr_eq(&server.lock().commands, commands))
    }
}

impl ServerLease {
    pub(super) fn handle_client_progress(&mut self, metric_count: usize) {
        if self.should_poll_at_each_metric && self.usage.wait_times.len() < metric_count {
            self.update_usage(metric_count);
        }
    }

    pub(super) fn collect_usage(&mut self, metric_count: usize) -> ProcessUsage {
        self.update_usage(metric_count);
        let has_unobserved_waits = self.server.lock().commands.has_unobserved_waits();
        ProcessUsage { has_unobserved_waits, ..mem::take(&mut self.usage) }
    }

    /// Attributes all waits so far to the metrics that have no wait time yet.
    fn update_usage(&mut self, metric_count: usize) {
        let usage_delta = self.server.lock().read_usage_delta();
        let wait_time =
            self.usage.wait_times.last().copied().unwrap_or_default() + usage_delta.wait_time;
        self.usage.wait_times.resize(metric_count, wait_time);
        self.usage.cpu_time += usage_delta.cpu_time;
    }
}

/// The calling thread must be in the servers' namespace.
fn warm_up_servers(servers: &mut [Server]) -> Result<(), Error> {
    servers.iter_mut().try_for_each(Server::wait_until_listening)?;
    // A process's first handshake is slow. If this one fails, the samples will report the cause.
    let connections: Vec<_> = servers.iter().map(Server::open_warmup_connection).collect();
    // The statistics of a per-connection thread vanish with it. Such a thread is listed now, while
    // a connection is open, and is detected by its absence from the next reading.
    for server in servers {
        server.thread_usage = server.instance.child.read_thread_usage();
    }
    drop(connections);
    Ok(())
}

impl Server {
    fn wait_until_listening(&mut self) -> Result<(), Error> {
        let start_time = Instant::now();
        while TcpStream::connect(self.address).is_err() {
            self.check_running()?;
            if start_time.elapsed() > LISTEN_TIMEOUT {
                let cause = format!("did not listen on 0.0.0.0:{{port}} within {LISTEN_TIMEOUT:?}");
                return Err(self.build_error(&cause));
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    fn open_warmup_connection(&self) -> Result<Fetch, pqlab_stream::Error> {
        let mut fetch = Fetch::start(self.address, self.commands.warmup_request.clone())?;
        fetch.set_timeouts(Timeouts { handshake: WARMUP_TIMEOUT, idle: WARMUP_TIMEOUT });
        run_to_completion(&mut fetch).map(|()| fetch)
    }

    fn check_running(&mut self) -> Result<(), Error> {
        match self.instance.child.try_wait()? {
            Some(status) => Err(self.build_error(&format!("exited ({status})"))),
            None => Ok(()),
        }
    }

    /// The usage since the previous call. Its wait time is the maximum over the threads.
    fn read_usage_delta(&mut self) -> ThreadUsage {
        let previous_usage =
            mem::replace(&mut self.thread_usage, self.instance.child.read_thread_usage());
        if previous_usage.is_empty()
            || previous_usage.keys().any(|id| !self.thread_usage.contains_key(id))
        {
            self.commands.record_unobserved_waits();
        }
        let mut total_usage = ThreadUsage::default();
        for (thread_id, &usage) in &self.thread_usage {
            let usage_delta = usage - previous_usage.get(thread_id).copied().unwrap_or_default();
            total_usage.cpu_time += usage_delta.cpu_time;
            total_usage.wait_time = total_usage.wait_time.max(usage_delta.wait_time);
        }
        total_usage
    }

    fn build_error(&self, cause: &str) -> Error {
        let message = format!("the server {cause}: {}", self.instance.read_log_tail());
        Error::input(message).with_key("server_command").with_variant(&self.commands.variant_name)
    }
}
