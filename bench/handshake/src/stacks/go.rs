//! Go's crypto/tls, in a subprocess that times a batch on request.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::Stack;
use crate::rounds::{CHUNK_SIZE_BYTES, SideTimes, Task};
use crate::variant::Variant;

pub struct Go {
    build_directory: TempDir,
    version: String,
}

impl Go {
    pub fn build_peer(go_executable: &Path) -> Result<Self> {
        let build_directory = tempfile::tempdir()?;
        std::fs::write(build_directory.path().join("go.mod"), include_str!("../../go/go.mod"))?;
        std::fs::write(build_directory.path().join("main.go"), include_str!("../../go/main.go"))?;
        let run_command = |command: &mut Command| {
            let output = command.output().with_context(|| {
                format!("cannot run {}: give --go, or --peers openssl", go_executable.display())
            })?;
            ensure!(
                output.status.success(),
                "go failed: {}",
                String::from_utf8_lossy(&output.stderr)
            );
            Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
        };
        run_command(
            Command::new(go_executable).args(["build", "-C"]).arg(build_directory.path()).args([
                "-buildvcs=false",
                "-o",
                "peer",
            ]),
        )?;
        let version = run_command(Command::new(go_executable).args(["env", "GOVERSION"]))?;
        Ok(Self { build_directory, version })
    }

    pub fn version(&self) -> String {
        self.version.clone()
    }

    pub fn spawn_peer(&self, variant: &Variant) -> Result<GoPeerProcess> {
        let mut child = Command::new(self.build_directory.path().join("peer"))
            .args(variant.get_pem_paths())
            .arg(variant.host)
            .args(
                [variant.group.code.into(), variant.cipher.code.into(), CHUNK_SIZE_BYTES]
                    .map(|argument| argument.to_string()),
            )
            // One core, so that the collector's work is counted.
            .env("GOMAXPROCS", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let stdout = BufReader::new(child.stdout.take().context("no pipe")?);
        Ok(GoPeerProcess { child, stdout })
    }
}

pub struct GoPeerProcess {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Stack for GoPeerProcess {
    fn run_task(&mut self, task: Task, iteration_count: usize) -> Result<SideTimes> {
        let task_name = if task == Task::Handshake { "handshake" } else { "bulk" };
        writeln!(self.child.stdin.as_ref().context("no pipe")?, "{task_name} {iteration_count}")?;
        let mut response_line = String::new();
        self.stdout.read_line(&mut response_line)?;
        if let Some(error_message) = response_line.strip_prefix("error: ") {
            bail!("Go: {}", error_message.trim());
        }
        let (client_time_field, server_time_field) =
            response_line.trim().split_once(' ').context("the Go peer stopped")?;
        Ok(SideTimes { client_s: client_time_field.parse()?, server_s: server_time_field.parse()? })
    }
}

impl Drop for GoPeerProcess {
    /// `wait` closes the child's stdin, which makes it exit.
    fn drop(&mut self) {
        _ = self.child.wait();
    }
}
