//! The hidden subcommand `init`: the first process of an external program's PID namespace.

use std::io::{self, PipeReader};
use std::os::fd::{FromRawFd, RawFd};
use std::path::PathBuf;
use std::process::{self, Command};
use std::time::Instant;
use std::{fs, thread};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::mount::{MsFlags, mount};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::{Pid, setpgid, setsid};

use super::client_monitor::ClientMonitor;
use super::mounts::unshare_mounts;

/// The exit code of a shell that cannot start a command.
const EXIT_CANNOT_START: i32 = 127;
const MIN_NICE: i32 = -20;

#[derive(clap::Args)]
pub struct InitOptions {
    parent_pipe: RawFd,
    #[arg(long)]
    measured: bool,
    #[arg(long)]
    usage_path: Option<PathBuf>,
    #[arg(last = true, required = true)]
    argv: Vec<String>,
}

impl InitOptions {
    pub fn run(self) -> ! {
        process::exit(self.supervise_command().unwrap_or_else(|error| {
            eprintln!("cannot run `{}`: {error}", self.argv[0]);
            EXIT_CANNOT_START
        }))
    }

    /// Returns the command's exit code.
    fn supervise_command(&self) -> io::Result<i32> {
        // SAFETY: the runner passed this descriptor, and nothing else in this process uses it.
        let mut parent_pipe = unsafe { PipeReader::from_raw_fd(self.parent_pipe) };
        fcntl(&parent_pipe, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        // This fails in containers that mask parts of /proc. CPU waits are then unobserved.
        let has_private_proc = mount_private_proc().is_ok();
        if self.measured {
            raise_priority()?;
        }
        thread::spawn(move || {
            let _ = io::copy(&mut parent_pipe, &mut io::sink());
            process::exit(1)
        });
        let start_time = Instant::now();
        let child = Command::new(&self.argv[0]).args(&self.argv[1..]).spawn()?;
        let child_pid = Pid::from_raw(child.id() as i32);
        let usage_path = self.usage_path.as_ref().filter(|_| has_private_proc);
        let monitor = usage_path.map(|path| (path, ClientMonitor::start(child_pid, start_time)));
        // An init process also reaps the orphans of its namespace.
        loop {
            let exit_code = match waitid(Id::All, WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT)? {
                WaitStatus::Exited(pid, code) if pid == child_pid => code,
                WaitStatus::Signaled(pid, signal, _) if pid == child_pid => 128 + signal as i32,
                orphan_status => {
                    waitpid(orphan_status.pid(), None)?;
                    continue;
                }
            };
            if let Some((path, monitor)) = monitor
                && let Some(usage) = monitor.finish()
            {
                fs::write(path, serde_json::to_vec(&usage)?)?;
            }
            return Ok(exit_code);
        }
    }
}

/// Raising a priority needs privilege. With autogrouping, the kernel divides CPU time among
/// sessions first, so the priority is raised in a new session. Without the privilege, a new session
/// would only get the same share as the runner's, which contains the idle inhibitor's spinner.
fn raise_priority() -> nix::Result<()> {
    // SAFETY: it takes no pointers.
    if unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, MIN_NICE) } != 0 {
        return setpgid(Pid::from_raw(0), Pid::from_raw(0));
    }
    setsid()?;
    let _ = fs::write("/proc/self/autogroup", MIN_NICE.to_string());
    Ok(())
}

fn mount_private_proc() -> nix::Result<()> {
    unshare_mounts()?;
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("proc"), "/proc", Some("proc"), flags, None::<&str>)
}
