//! Unnamed network namespaces. Only a descriptor references each, so it ends with the process.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};
use std::{env, thread};

use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{getegid, geteuid};

use crate::error::{Context, Error};

/// Ensures that this process can create namespaces, by entering a user namespace if necessary.
/// The kernel allows that only while the process has a single thread.
pub fn acquire_namespace_capabilities() -> Result<(), Error> {
    // Leaving the host's network namespace also isolates this process from the host's network.
    if unshare(CloneFlags::CLONE_NEWNET).is_ok() {
        return Ok(());
    }
    let (user_id, group_id) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)
        .map_err(Into::into)
        .and_then(|()| fs::write("/proc/self/setgroups", "deny"))
        // As root of that namespace, `ip` and `tc` keep their capabilities across exec.
        .and_then(|()| fs::write("/proc/self/uid_map", format!("0 {user_id} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("0 {group_id} 1")))
        .map_err(Error::NoNamespaces)
}

#[derive(Debug)]
pub struct Namespace(File);

impl Namespace {
    pub fn new() -> Result<Namespace, Error> {
        run_on_temporary_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET).map_err(|errno| Error::NoNamespaces(errno.into()))?;
            File::open("/proc/thread-self/ns/net").map(Namespace).map_err(Error::NoNamespaces)
        })
    }

    pub fn try_clone(&self) -> Result<Namespace, Error> {
        self.0.try_clone().map(Namespace).context("duplicate a namespace descriptor")
    }

    /// Moves the calling thread into this namespace.
    pub fn enter(&self) -> Result<(), Error> {
        setns(&self.0, CloneFlags::CLONE_NEWNET).context("enter a namespace")
    }

    /// Runs `function` in this namespace. The sockets and processes that it creates stay there.
    pub fn run_inside<T: Send>(
        &self,
        function: impl FnOnce() -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        run_on_temporary_thread(|| self.enter().and_then(|()| function()))
    }

    /// A path that `ip ... netns` accepts for this namespace.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd())
    }

    /// Runs `commands`, one per line, through `ip -batch` or `tc -batch` in this namespace.
    pub fn run_batch(&self, program: &str, commands: &str) -> Result<(), Error> {
        self.run_inside(|| {
            let mut child = create_command(program)
                .args(["-batch", "-"])
                .stdout(Stdio::null())
                .stderr(Stdio::piped())
                .spawn()
                .context(&format!("run `{program}` (it is part of iproute2)"))?;
            // The program exits at its first error, and its stderr is more useful than EPIPE.
            let _ = child.stdin.take().expect("stdin is piped").write_all(commands.as_bytes());
            let output = child.wait_with_output().context(&format!("wait for `{program}`"))?;
            if output.status.success() {
                return Ok(());
            }
            Err(Error::from_stderr(program, &String::from_utf8_lossy(&output.stderr)))
        })
    }
}

/// A command with piped stdin, whose `PATH` includes the directories of iproute2. An unprivileged
/// user's `PATH` often lacks them.
pub(crate) fn create_command(program: &str) -> Command {
    let search_path = format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default());
    let mut command = Command::new(program);
    command.env("PATH", search_path).stdin(Stdio::piped());
    command
}

fn run_on_temporary_thread<T: Send>(function: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(function).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
