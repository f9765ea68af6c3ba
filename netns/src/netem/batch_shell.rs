//! A persistent `sh | ip -batch -` pipeline in one namespace, with `lanes.sh` loaded.
//!
//! It is started once, because a fork would stall the runner's threads and duplicate their
//! sockets. Both processes exit at the end of their input, so they cannot outlive the runner.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::error::{Context, Error};
use crate::namespace::{Namespace, create_command};

const LANES_SCRIPT: &str = include_str!("../../scripts/lanes.sh");
/// Makes `ip` print one line, which shows that it has executed all earlier commands.
const BARRIER_COMMAND: &str = "echo link show dev lo";

pub struct BatchShell {
    processes: [Child; 2],
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    /// A file, because warnings could fill a pipe.
    stderr: File,
}

impl BatchShell {
    pub fn start(namespace: &Namespace) -> Result<BatchShell, Error> {
        let stderr = memfd_create("stderr", MFdFlags::MFD_CLOEXEC).context("create a memfd")?;
        let spawn_process = |command: &mut Command| {
            command.stdout(Stdio::piped()).stderr(stderr.try_clone()?).spawn()
        };
        let [mut shell, mut ip] = namespace.run_inside(|| {
            let mut shell = spawn_process(create_command("sh").arg("-es")).context("run `sh`")?;
            let commands = shell.stdout.take().expect("stdout is piped");
            let mut ip_command = create_command("ip");
            ip_command.args(["-oneline", "-batch", "-"]).stdin(commands);
            Ok([shell, spawn_process(&mut ip_command).context("run `ip`")?])
        })?;
        let mut batch_shell = BatchShell {
            stdin: shell.stdin.take().expect("stdin is piped"),
            stdout: BufReader::new(ip.stdout.take().expect("stdout is piped")),
            processes: [shell, ip],
            stderr: stderr.into(),
        };
        batch_shell.run_script(LANES_SCRIPT)?;
        Ok(batch_shell)
    }

    /// Runs `script`, and blocks until `ip` has executed the commands that it prints.
    pub fn run_script(&mut self, script: &str) -> Result<(), Error> {
        // A write fails only if the pipeline has exited, which the read then detects.
        let _ = self.stdin.write_all(format!("{script}\n{BARRIER_COMMAND}\n").as_bytes());
        if self.stdout.skip_until(b'\n').context("read the output of `ip`")? > 0 {
            return Ok(());
        }
        let stderr = self.stderr.rewind().and_then(|()| io::read_to_string(&self.stderr));
        Err(Error::from_stderr("lanes.sh", &stderr.unwrap_or_default()))
    }
}

impl Drop for BatchShell {
    fn drop(&mut self) {
        for process in &mut self.processes {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
