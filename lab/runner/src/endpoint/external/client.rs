//! An external client, started for one sample. It reports its own times.
//!
//! Spawning and reaping a process each take milliseconds, for which a shard cannot block, so a
//! supervisor thread does both.

use std::io::{ErrorKind, Read};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use mio::net::UnixStream;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use pqlab_client::MilestoneTimes;
use pqlab_netns::Side;
use serde::Deserialize;

use super::command::{Commands, Instance};
use crate::endpoint::sample_endpoint::ProcessUsage;
use crate::error::Error;
use crate::process::ClientUsage;

/// Only the last line of the output is parsed.
const OUTPUT_TAIL_BYTES: usize = 4096;

pub struct ClientProcess {
    /// Precedes its `connect()`.
    pub launch_time: Instant,
    /// The supervisor closes its end after sending the result. Closing this end kills the command.
    pub(super) exit_notifier: UnixStream,
    /// Empty until the command has exited.
    pub(super) result: ClientResult,
    result_receiver: Receiver<Result<SampleResult, Error>>,
    /// Set if the command could not be run at all.
    spawn_error: Option<Error>,
    commands: Arc<Commands>,
}

#[derive(Default)]
pub(super) struct ClientResult {
    pub times: MilestoneTimes,
    pub body_bytes: u64,
    /// `None` if the kernel's scheduler statistics are unavailable.
    usage: Option<ClientUsage>,
}

/// The error says why the sample failed.
type SampleResult = Result<ClientResult, String>;

/// The last line of the command's output. Times are in seconds, on any one clock.
#[derive(Deserialize)]
struct ClientReport {
    start: f64,
    connect: f64,
    handshake: f64,
    first_byte: f64,
    last_byte: f64,
    bytes: u64,
}

impl ClientProcess {
    /// Starts the client command on `cpus`, in the calling thread's network namespace.
    pub fn start(
        commands: Arc<Commands>,
        server_address: SocketAddr,
        size_bytes: u64,
        cpus: Arc<[usize]>,
    ) -> Result<Self, Error> {
        static INSTANCE_COUNT: AtomicU64 = AtomicU64::new(0);
        let instance_name = format!("client-{}", INSTANCE_COUNT.fetch_add(1, Ordering::Relaxed));
        let (host, port) = (&commands.warmup_request.server_name, server_address.port());
        let substitutions = [
            ("{port}", port.to_string()),
            ("{address}", server_address.ip().to_string()),
            ("{url}", format!("https://{host}:{port}/bytes/{size_bytes}")),
            ("{size}", size_bytes.to_string()),
        ];
        let (exit_notifier, supervisor_socket) = UnixStream::pair()?;
        let (result_sender, result_receiver) = mpsc::channel();
        let (launch_time, supervisor_commands) = (Instant::now(), commands.clone());
        thread::Builder::new().spawn(move || {
            let result = supervisor_commands
                .spawn_instance(Side::Client, &instance_name, &substitutions, &cpus)
                .and_then(|instance| supervise_client(instance, &supervisor_socket, launch_time));
            let _ = result_sender.send(result);
        })?;
        Ok(ClientProcess {
            launch_time,
            exit_notifier,
            result: ClientResult::default(),
            result_receiver,
            spawn_error: None,
            commands,
        })
    }

    /// Stores the result, if the command has exited. The error says why the sample failed.
    pub(super) fn poll_result(&mut self) -> Result<(), String> {
        match self.result_receiver.try_recv() {
            Ok(Ok(result)) => self.result = result?,
            Ok(Err(error)) => return Err(self.spawn_error.insert(error).message.clone()),
            Err(_) => {}
        }
        Ok(())
    }

    pub(super) fn collect_usage(&mut self, metrics: &[Duration]) -> Result<ProcessUsage, Error> {
        self.spawn_error.take().map_or(Ok(()), Err)?;
        let Some(&last_metric) = metrics.last() else { return Ok(ProcessUsage::default()) };
        if self.result.usage.as_ref().is_none_or(|usage| usage.has_unobserved_threads) {
            self.commands.record_unobserved_waits();
        }
        let usage = self.result.usage.take().unwrap_or_default();
        let sum_waits_until = |&metric| usage.sum_waits_before(last_metric - metric);
        Ok(ProcessUsage {
            cpu_time: usage.cpu_time,
            wait_times: metrics.iter().map(sum_waits_until).collect(),
            total_wait_time: usage.total_wait_time,
            has_unobserved_waits: self.commands.has_unobserved_waits(),
        })
    }
}

/// Reads the command's output until it exits, or until the peer of `socket` is closed.
fn supervise_client(
    mut instance: Instance,
    socket: &UnixStream,
    launch_time: Instant,
) -> Result<SampleResult, Error> {
    let mut stdout = instance.child.stdout.take().expect("stdout is piped");
    let (mut stdout_tail, mut buffer) = (Vec::new(), [0; OUTPUT_TAIL_BYTES]);
    loop {
        let mut poll_fds =
            [socket.as_fd(), stdout.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        match poll(&mut poll_fds, PollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            result => result?,
        };
        if poll_fds[0].any() == Some(true) {
            return Ok(Err("the sample was cancelled".into()));
        }
        match stdout.read(&mut buffer) {
            Ok(0) => break,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            read_result => stdout_tail.extend_from_slice(&buffer[..read_result?]),
        }
        stdout_tail.drain(..stdout_tail.len().saturating_sub(OUTPUT_TAIL_BYTES));
    }
    let status = instance.child.wait()?;
    if !status.success() {
        return Ok(Err(format!("the command failed ({status}): {}", instance.read_log_tail())));
    }
    let usage = instance.read_client_usage();
    Ok(parse_report(&stdout_tail, launch_time.elapsed())
        .map(|result| ClientResult { usage, ..result }))
}

/// Parses the `stdout_tail` of a command that ran for `run_time`.
fn parse_report(stdout_tail: &[u8], run_time: Duration) -> SampleResult {
    let last_line =
        stdout_tail.trim_ascii().rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    let ClientReport { start, connect, handshake, first_byte, last_byte, bytes } =
        serde_json::from_slice(last_line)
            .map_err(|error| format!("the command's last line does not give its times: {error}"))?;
    let reported_times = [start, connect, handshake, first_byte, last_byte];
    if !reported_times.is_sorted() || last_byte - start > run_time.as_secs_f64() {
        return Err(format!(
            "the command's times are out of order, or not in seconds: start to last_byte are \
             {reported_times:?}, and it ran for {run_time:.3?}"
        ));
    }
    let to_elapsed = |time: f64| Some(Duration::from_secs_f64(time - start));
    let times = MilestoneTimes {
        connect: to_elapsed(connect),
        handshake: to_elapsed(handshake),
        first_byte: to_elapsed(first_byte),
        last_byte: to_elapsed(last_byte),
    };
    Ok(ClientResult { times, body_bytes: bytes, usage: None })
}
