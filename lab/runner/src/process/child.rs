//! The runner's handle on an external program.

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, ExitStatus};
use std::sync::OnceLock;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sched::{CloneFlags, sched_getaffinity, sched_setaffinity, unshare};
use nix::unistd::Pid;
use pqlab_netns::Namespace;

use super::schedstat::ThreadUsage;
use crate::error::Error;

/// A running command. Dropping it kills the command and all of its descendants.
pub struct NamespacedChild {
    init_process: Child,
    /// The command's standard output, if it was piped.
    pub stdout: Option<ChildStdout>,
}

impl NamespacedChild {
    /// Spawns the result of [`build_init_command`] in `namespace`.
    pub fn spawn_in_namespace(namespace: &Namespace, init_process: Command) -> Result<Self, Error> {
        namespace
            .run_inside(|| Ok(drop_realtime_priority().and_then(|()| Self::spawn(init_process))))?
    }

    /// Call [`drop_realtime_priority`] first. This calls `unshare(CLONE_NEWPID)`, so the thread must
    /// not spawn afterwards.
    pub fn spawn(mut init_process: Command) -> Result<Self, Error> {
        let mut init_process = unshare(CloneFlags::CLONE_NEWPID)
            .map_err(io::Error::from)
            .and_then(|()| init_process.spawn())
            .map_err(|error| Error::machine(format!("cannot start a command: {error}")))?;
        Ok(NamespacedChild { stdout: init_process.stdout.take(), init_process })
    }

    /// The exit code is the command's, or 128 plus the signal that killed it. A command that could
    /// not be started gives 127, and the reason on its standard error.
    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        self.init_process.wait()
    }

    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.init_process.try_wait()
    }

    pub fn kill(&mut self) {
        let _ = self.init_process.kill();
        let _ = self.init_process.wait();
    }

    /// The cumulative usage of each of its threads, by thread ID. Empty if it has no private /proc.
    pub fn read_thread_usage(&self) -> HashMap<i32, ThreadUsage> {
        let proc_root = PathBuf::from(format!("/proc/{}/root/proc", self.init_process.id()));
        // A /proc that contains the runner is the host's, and lists unrelated processes.
        if proc_root.join("self").exists() {
            return HashMap::new();
        }
        let processes = procfs::process::all_processes_with_root(proc_root).into_iter().flatten();
        let mut usage = HashMap::new();
        for process in processes.flatten() {
            for task in process.tasks().into_iter().flatten().flatten() {
                usage.extend(task.schedstat().map(|schedstat| (task.tid, schedstat.into())));
            }
        }
        usage
    }
}

impl Drop for NamespacedChild {
    fn drop(&mut self) {
        self.kill();
    }
}

pub enum Role {
    Unmeasured,
    /// Gets the highest non-real-time priority that is permitted.
    MeasuredServer,
    /// Gets the same priority. On exit, its `ClientUsage` is written to this file.
    MeasuredClient(PathBuf),
}

/// The caller may set the input, output and environment, but no `pre_exec`: that would fork the
/// runner, which stalls the shards.
pub fn build_init_command(argv: &[String], role: &Role) -> Result<Command, Error> {
    let mut init_process = Command::new("/proc/self/exe");
    init_process.args(["init", &get_parent_pipe()?.to_string()]);
    match role {
        Role::Unmeasured => &mut init_process,
        Role::MeasuredServer => init_process.arg("--measured"),
        Role::MeasuredClient(path) => init_process.args(["--measured", "--usage-path"]).arg(path),
    };
    init_process.arg("--").args(argv);
    Ok(init_process)
}

/// Also resets the calling thread's CPU affinity to the main thread's.
pub fn drop_realtime_priority() -> Result<(), Error> {
    let policy = libc::SCHED_OTHER | libc::SCHED_RESET_ON_FORK;
    // SAFETY: the pointer is to a live `sched_param`.
    unsafe { libc::sched_setscheduler(0, policy, &libc::sched_param { sched_priority: 0 }) };
    Ok(sched_setaffinity(Pid::from_raw(0), &sched_getaffinity(Pid::this())?)?)
}

/// The inheritable read end of a pipe that reaches end of file when the runner exits.
fn get_parent_pipe() -> Result<RawFd, Error> {
    static PARENT_PIPE: OnceLock<io::Result<(PipeReader, PipeWriter)>> = OnceLock::new();
    let (reader, _) = PARENT_PIPE.get_or_init(io::pipe).as_ref().map_err(Error::machine)?;
    fcntl(reader, FcntlArg::F_SETFD(FdFlag::empty()))?;
    Ok(reader.as_raw_fd())
}
