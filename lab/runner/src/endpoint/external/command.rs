//! A variant's external commands: their files, their placeholders, and how they are started.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::mount::{MsFlags, mount};
use pqlab_client::Request;
use pqlab_crypto::IssuedChain;
use pqlab_netns::Side;
use pqlab_tls::Peers;

use crate::endpoint::builtin::build_handshake_request;
use crate::error::Error;
use crate::host;
use crate::process::{self, ClientUsage, NamespacedChild, Role};
use crate::protocol::{Plan, VariantPlan};

/// [`mount_private_directory`] mounts a tmpfs here.
const PRIVATE_DIRECTORY: &str = "/dev/shm";
/// How many instances of a variant's server or client each shard runs at once.
pub const MAX_INSTANCES: usize = 8;
/// A long sample accumulates waits for other instances, so it runs exclusively after this many
/// attempts.
const MAX_CONCURRENT_ATTEMPTS: u32 = 4;
const LOG_TAIL_BYTES: usize = 400;

/// A placeholder such as `{port}`, and its value.
pub type Substitution = (&'static str, String);

pub struct Commands {
    pub variant_name: String,
    /// A handshake with this variant's server.
    pub warmup_request: Arc<Request>,
    /// Indexed by side. Placeholders whose values differ between instances are not yet replaced.
    argv_templates: [Option<Vec<String>>; 2],
    directory: PathBuf,
    has_unobserved_waits: AtomicBool,
}

impl Commands {
    /// Writes the files that the commands of `plan.variants[index]` read, if it has commands.
    /// Call [`mount_private_directory`] first.
    pub fn prepare(plan: &Plan, index: usize, peers: &Peers) -> Result<Option<Commands>, Error> {
        let variant = &plan.variants[index];
        if !variant.has_commands() {
            return Ok(None);
        }
        validate_keys(variant, peers)?;
        let directory = Path::new(PRIVATE_DIRECTORY).join(format!("variant-{index}"));
        let root = peers.x509_roots.as_ref().expect("the type is x509").certificates()[0].clone();
        IssuedChain { identity: peers.server.credentials[0].identity().clone(), root }
            .write(&directory)
            .map_err(Error::machine)?;
        fs::create_dir_all(directory.join("www/bytes"))?;
        for cell in plan.cells.iter().filter(|cell| cell.variant == index) {
            if cell.request_bytes > 0 {
                let message = format!(
                    "is {} bytes, but must be 0 with server_command or client_command",
                    cell.request_bytes
                );
                return Err(Error::input(message).with_key("request_size"));
            }
            File::create(directory.join(format!("www/bytes/{}", cell.size_bytes)))?
                .set_len(cell.size_bytes)?;
        }
        let ca_path = variant.tls.ca.clone().unwrap_or_else(|| directory.join("ca.pem"));
        let format_path = |name| directory.join(name).display().to_string();
        let substitutions = [
            ("{chain}", format_path("chain.pem")),
            ("{key}", format_path("key.pem")),
            ("{ca}", ca_path.display().to_string()),
            ("{www}", format_path("www")),
            ("{group}", peers.server.groups[0].external_name.to_owned()),
            ("{host}", peers.server_name.clone()),
        ];
        Ok(Some(Commands {
            variant_name: variant.name.clone(),
            warmup_request: Arc::new(build_handshake_request(peers)),
            argv_templates: [&variant.client_command, &variant.server_command]
                .map(|argv| Some(replace_placeholders(argv.as_ref()?, &substitutions))),
            directory,
            has_unobserved_waits: AtomicBool::new(false),
        }))
    }

    pub fn has_command(&self, side: Side) -> bool {
        self.argv_templates[side as usize].is_some()
    }

    /// Whether attempt number `attempt_number` of a sample must be the only one on its shard.
    pub fn requires_exclusive_shard(&self, attempt_number: u32) -> bool {
        self.has_unobserved_waits() || attempt_number > MAX_CONCURRENT_ATTEMPTS
    }

    /// Whether a command has been seen to run in threads whose CPU waits cannot be read.
    pub fn has_unobserved_waits(&self) -> bool {
        self.has_unobserved_waits.load(Ordering::Relaxed)
    }

    pub fn record_unobserved_waits(&self) {
        self.has_unobserved_waits.store(true, Ordering::Relaxed);
    }

    /// Starts the command of `side` on `cpus`, with a new `{scratch}` directory `instance_name`.
    /// The calling thread must not spawn afterwards.
    pub(super) fn spawn_instance(
        &self,
        side: Side,
        instance_name: &str,
        substitutions: &[Substitution],
        cpus: &[usize],
    ) -> Result<Instance, Error> {
        process::drop_realtime_priority()?;
        host::set_cpu_affinity(cpus)?;
        let scratch_directory = self.directory.join(instance_name);
        fs::create_dir(&scratch_directory)?;
        let argv_template =
            self.argv_templates[side as usize].as_ref().expect("`side` has a command");
        let scratch_substitution = ("{scratch}", scratch_directory.display().to_string());
        let argv =
            replace_placeholders(argv_template, &[substitutions, &[scratch_substitution]].concat());
        let log_file = File::create(scratch_directory.with_extension("log"))?;
        let (role, stdout) = match side {
            Side::Client => {
                (Role::MeasuredClient(scratch_directory.with_extension("usage")), Stdio::piped())
            }
            Side::Server => (Role::MeasuredServer, log_file.try_clone()?.into()),
        };
        let mut command = process::build_init_command(&argv, &role)?;
        command.stdin(Stdio::null()).stdout(stdout).stderr(log_file);
        Ok(Instance { child: NamespacedChild::spawn(command)?, scratch_directory })
    }
}

fn validate_keys(variant: &VariantPlan, peers: &Peers) -> Result<(), Error> {
    let key = match &variant.tls {
        tls if tls.resume == Some(true) => "resume",
        tls if tls.client_signature.is_some() => "client_signature",
        _ if peers.x509_roots.is_none() => "certificate_type",
        _ => return Ok(()),
    };
    let message =
        "needs pqlab's own client and server; remove it, or server_command and client_command";
    Err(Error::input(message).with_key(key))
}

/// A started command. Its standard error, and a server's standard output, go to a log file.
pub(super) struct Instance {
    pub child: NamespacedChild,
    scratch_directory: PathBuf,
}

impl Instance {
    /// The end of the log, on one line.
    pub fn read_log_tail(&self) -> String {
        let log_bytes = fs::read(self.scratch_directory.with_extension("log")).unwrap_or_default();
        let decoded_text =
            String::from_utf8_lossy(&log_bytes[log_bytes.len().saturating_sub(LOG_TAIL_BYTES)..]);
        decoded_text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Available after a client has exited, if the kernel has scheduler statistics.
    pub fn read_client_usage(&self) -> Option<ClientUsage> {
        serde_json::from_slice(&fs::read(self.scratch_directory.with_extension("usage")).ok()?).ok()
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // A running process could go on writing to these files.
        self.child.kill();
        let _ = fs::remove_dir_all(&self.scratch_directory);
        for extension in ["log", "usage"] {
            let _ = fs::remove_file(self.scratch_directory.with_extension(extension));
        }
    }
}

fn replace_placeholders(argv: &[String], substitutions: &[Substitution]) -> Vec<String> {
    let substitute_argument = |argument: &String| {
        let substitutions = substitutions.iter();
        substitutions
            .fold(argument.clone(), |decoded_text, (name, value)| decoded_text.replace(name, value))
    };
    argv.iter().map(substitute_argument).collect()
}

/// Mounts a tmpfs that only the calling thread and its descendants see. Keys written there never
/// reach a disk, and are gone even after `kill -9`.
pub fn mount_private_directory() -> Result<(), Error> {
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    process::unshare_mounts()
        .and_then(|()| mount(Some("pqlab"), PRIVATE_DIRECTORY, Some("tmpfs"), flags, None::<&str>))
        .map_err(|error| {
            Error::machine(format!(
                "cannot mount a private {PRIVATE_DIRECTORY} for the commands: {error}"
            ))
        })
}
