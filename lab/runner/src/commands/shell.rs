//! `pqlab shell`: one lane, with the user's programs at its ends.
//!
//! Standard output is the command's, so this alone of the subcommands prints no JSON.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::{self, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use nix::fcntl::{FcntlArg, fcntl};
use nix::mount::{MsFlags, mount};
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd::{gettid, mkstemp};
use pqlab_netns::{
    Hosts, Lane, Link, LinkKind, Namespace, Network, Side, acquire_namespace_capabilities,
};
use procfs::net::{TcpState, UdpState};
use procfs::process::Process;
use serde::Deserialize;

use crate::error::Error;
use crate::host::{PreciseTimer, Priority};
use crate::process::{NamespacedChild, Role, build_init_command, unshare_mounts};

const LISTEN_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(clap::Args)]
pub struct Options {
    /// JSON with `link`, `seed`, `network`, and the argument lists `client` and `server`
    request: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ShellRequest {
    link: LinkKind,
    seed: u64,
    network: Network,
    client: Vec<String>,
    server: Option<Vec<String>>,
}

pub fn run(options: &Options) -> Result<(), Error> {
    let request = serde_json::from_str(&options.request).map_err(Error::input)?;
    process::exit(run_shell(&request)?)
}

/// Returns the exit code of the client's command.
fn run_shell(request: &ShellRequest) -> Result<i32, Error> {
    request.network.validate()?;
    acquire_namespace_capabilities()?;
    unshare_mounts()?;
    let hosts = Hosts::new()?;
    let networks = std::slice::from_ref(&request.network);
    let mut link = request.link.resolve()?.create_link(&hosts, networks, 1)?;
    let lane = link.open(0, request.seed)?.expect("the link is new");
    while !link.start(lane) {
        thread::sleep(POLL_INTERVAL);
        link.poll()?;
    }
    let environment = assign_addresses(&hosts, lane)?;
    let is_stopped = AtomicBool::new(false);
    let exit_code = thread::scope(|scope| {
        let link_thread = scope.spawn(|| run_link(link.as_mut(), lane, &is_stopped));
        let exit_code = run_commands(request, &hosts, &environment);
        is_stopped.store(true, Ordering::Relaxed);
        link_thread.join().expect("the link does not panic").and(exit_code)
    })?;
    let (lag, drop_count) = (link.close(lane).max_lag, link.host_drop_count()?);
    if lag.as_secs_f64() * 1e3 > (request.network.rtt_ms / 10.0).max(1.0) {
        eprintln!("pqlab: this machine was busy, and delayed packets by up to {lag:.1?}");
    }
    if drop_count > 0 {
        eprintln!(
            "pqlab: this machine was overloaded, and dropped {drop_count} packets outside the link model"
        );
    }
    Ok(exit_code)
}

fn run_link(link: &mut dyn Link, lane: Lane, is_stopped: &AtomicBool) -> Result<(), Error> {
    Priority::Shard.apply_to_thread();
    let mut timer = PreciseTimer::new()?;
    while !is_stopped.load(Ordering::Relaxed) {
        // Lag is reset, since it would otherwise accumulate for as long as the shell runs.
        for side in Side::BOTH {
            link.record_send_lag(lane, side, Duration::ZERO);
        }
        let max_deadline = Instant::now() + 4 * POLL_INTERVAL;
        let next_deadline =
            link.poll()?.map_or(max_deadline, |next_deadline| next_deadline.min(max_deadline));
        timer.sleep_until(next_deadline, true, || link.poll_fds())?;
    }
    Ok(())
}

/// Gives each side an address and a host name, and returns environment variables for them.
fn assign_addresses(hosts: &Hosts, lane: Lane) -> Result<Vec<(String, String)>, Error> {
    let client = hosts.client.run_inside(|| Ok(find_source_address(lane.server_address)))??;
    let (mut hosts_entries, mut environment) = (String::new(), Vec::new());
    for (side, address) in [(Side::Client, client), (Side::Server, lane.server_address)] {
        let (namespace, name) = (hosts.namespace(side), format!("{side:?}"));
        // Resolvers give no IPv4 answer on a host whose devices have no such address.
        namespace.run_batch("ip", &format!("address add {address}/32 dev trunk0\n"))?;
        hosts_entries += &format!("{address} {}\n", name.to_lowercase());
        let variable_name = format!("PQLAB_{}", name.to_uppercase());
        let descriptor_path = format!("/proc/self/fd/{}", open_inheritable_fd(namespace)?);
        environment.push((format!("{variable_name}_NETNS"), descriptor_path));
        environment.push((variable_name, address.to_string()));
    }
    hosts.client.run_batch("ip", &format_unreachable_routes(lane.server_address))?;
    prepend_to_etc_hosts(&hosts_entries)
        .map_err(|error| Error::machine(format!("cannot name the link's ends: {error}")))?;
    Ok(environment)
}

fn find_source_address(server: Ipv4Addr) -> io::Result<Ipv4Addr> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    socket.connect((server, 1))?;
    match socket.local_addr()? {
        std::net::SocketAddr::V4(source) => Ok(*source.ip()),
        std::net::SocketAddr::V6(_) => unreachable!("it was bound to an IPv4 address"),
    }
}

/// The server's other addresses belong to no lane, so packets to them would not be shaped.
/// The one next to it is netem's probe.
fn format_unreachable_routes(server: Ipv4Addr) -> String {
    let format_sibling_route = |bit: u32| {
        let subnet_address = Ipv4Addr::from_bits((server.to_bits() >> bit ^ 1) << bit);
        format!("route add unreachable {subnet_address}/{}\n", 32 - bit)
    };
    (1..32).map(format_sibling_route).collect()
}

/// A descriptor for `nsenter`, above the numbers that shell scripts use.
fn open_inheritable_fd(namespace: &Namespace) -> Result<RawFd, Error> {
    let file = File::open(namespace.path())?;
    Ok(fcntl(file, FcntlArg::F_DUPFD(100))?)
}

/// Only this process's mount namespace sees the change.
fn prepend_to_etc_hosts(lines: &str) -> io::Result<()> {
    const NULL_ARGUMENT: Option<&str> = None;
    let content = [lines.as_bytes(), &fs::read("/etc/hosts")?].concat();
    let (file, path) = mkstemp(&env::temp_dir().join("pqlab-hosts-XXXXXX"))?;
    let mut file = File::from(file);
    let mut mount_file = || {
        file.write_all(&content)?;
        // A server may drop root privileges before it looks a name up.
        file.set_permissions(fs::metadata("/etc/hosts")?.permissions())?;
        Ok(mount(Some(&path), "/etc/hosts", NULL_ARGUMENT, MsFlags::MS_BIND, NULL_ARGUMENT)?)
    };
    let result: io::Result<()> = mount_file();
    fs::remove_file(&path).and(result)
}

fn run_commands(
    request: &ShellRequest,
    hosts: &Hosts,
    environment: &[(String, String)],
) -> Result<i32, Error> {
    let build_command = |argv| {
        let mut command = build_init_command(argv, &Role::Unmeasured)?;
        command.envs(environment.iter().cloned());
        Ok::<_, Error>(command)
    };
    let _server = match &request.server {
        Some(argv) => Some(start_server(&hosts.server, build_command(argv)?)?),
        None => None,
    };
    ignore_terminal_signals()?;
    let status =
        NamespacedChild::spawn_in_namespace(&hosts.client, build_command(&request.client)?)?
            .wait()?;
    Ok(status.code().unwrap_or(1))
}

/// Returns once the server listens.
fn start_server(
    namespace: &Namespace,
    mut command: process::Command,
) -> Result<NamespacedChild, Error> {
    let fail_with_server_error = |message: String| Err(Error::input(message).with_key("--server"));
    let (initial_listener_count, deadline) =
        (count_listeners(namespace)?, Instant::now() + LISTEN_TIMEOUT);
    // In a group of its own, Ctrl-C does not reach it.
    command.stdin(Stdio::null()).stdout(io::stderr()).process_group(0);
    let mut server = NamespacedChild::spawn_in_namespace(namespace, command)?;
    while count_listeners(namespace)? == initial_listener_count {
        if let Some(status) = server.try_wait()? {
            return fail_with_server_error(format!(
                "it exited ({status}); it must stay in the foreground and listen"
            ));
        }
        if Instant::now() > deadline {
            return fail_with_server_error(format!(
                "it listened on no port within {LISTEN_TIMEOUT:?}"
            ));
        }
        thread::sleep(POLL_INTERVAL);
    }
    Ok(server)
}

/// Counts listening TCP sockets and unconnected UDP sockets.
fn count_listeners(namespace: &Namespace) -> Result<usize, Error> {
    let count_in_thread_namespace = || {
        let thread = Process::new(gettid().as_raw()).map_err(Error::machine)?;
        // A kernel without IPv6 lacks two of the tables.
        let tcp_sockets = [thread.tcp(), thread.tcp6()].into_iter().flatten().flatten();
        let udp_sockets = [thread.udp(), thread.udp6()].into_iter().flatten().flatten();
        Ok(tcp_sockets.filter(|socket| socket.state == TcpState::Listen).count()
            + udp_sockets.filter(|socket| socket.state == UdpState::Close).count())
    };
    namespace.run_inside(|| Ok(count_in_thread_namespace()))?
}

/// Ctrl-C also reaches the command, which may need the link while it shuts down.
fn ignore_terminal_signals() -> nix::Result<()> {
    extern "C" fn ignore_signal(_: libc::c_int) {}
    for signal_number in [Signal::SIGINT, Signal::SIGQUIT] {
        // SAFETY: the handler does nothing. Unlike `SigIgn`, children do not inherit it.
        unsafe { signal(signal_number, SigHandler::Handler(ignore_signal)) }?;
    }
    Ok(())
}
