//! Times full handshakes and bulk data in memory, for pqlab's engine, rustls, OpenSSL, Go and the
//! primitives alone. docs/engine-speed.md describes the method.

mod primitives;
mod report;
mod rounds;
mod stacks;
mod variant;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, ValueEnum};
use pqlab_crypto::Kernels;

use primitives::Primitives;
use report::Report;
use rounds::{BenchmarkEntry, BenchmarkTarget, Task};
use stacks::{Go, InMemoryStack, OpenSsl, Pqlab, Rustls, Stack};
use variant::Variant;

#[derive(Parser)]
#[command(about = "Times in-memory TLS 1.3 handshakes and bulk data on one core")]
struct Options {
    /// The prefix of OpenSSL 3.5 or later
    #[arg(long, default_value = ".cache/peers")]
    openssl: PathBuf,
    /// The go command, 1.27 or later
    #[arg(long, default_value = "go")]
    go: PathBuf,
    /// The stacks to time in addition to pqlab and rustls
    #[arg(long, value_delimiter = ',', num_args = 0.., default_value = "openssl,go")]
    peers: Vec<Peer>,
    /// The total measurement time
    #[arg(long, default_value_t = 20.0)]
    seconds: f64,
    /// Print JSON lines instead of tables
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Peer {
    Openssl,
    Go,
}

fn main() -> Result<()> {
    let options = Options::parse();
    ensure!(
        options.seconds > 0.0 && options.seconds <= 3600.0,
        "--seconds is {}; expected more than 0 and at most 3600",
        options.seconds
    );
    pqlab_crypto::warm_up();
    let is_peer_selected = |peer| options.peers.contains(&peer);
    let peers = PeerStacks {
        openssl: is_peer_selected(Peer::Openssl)
            .then(|| OpenSsl::load_library(&options.openssl))
            .transpose()?,
        go: is_peer_selected(Peer::Go).then(|| Go::build_peer(&options.go)).transpose()?,
    };
    for variant in Variant::create_all()? {
        check_hostname_verification(&Variant { host: "another.example", ..variant }, &peers)?;
    }

    let variants = Variant::create_all()?;
    let handshake_tasks = variants.iter().map(|variant| (variant, Task::Handshake));
    let mut entries = Vec::new();
    for (variant, task) in handshake_tasks.chain([(&variants[0], Task::Bulk)]) {
        let mut add_entry = |stack_name, target| {
            entries.push(BenchmarkEntry::new(variant.name, stack_name, task, target))
        };
        for (stack_name, kernels) in list_kernel_sets(task) {
            let handshake_summary = Pqlab::new(variant, kernels).capture_handshake_summary()?;
            add_entry(
                stack_name,
                BenchmarkTarget::Primitives(Box::new(Primitives::new(
                    variant,
                    kernels,
                    &handshake_summary,
                ))),
            );
        }
        for (stack_name, stack) in create_stacks(variant, task, &peers)? {
            add_entry(stack_name, BenchmarkTarget::Stack(stack));
        }
    }
    rounds::run_rounds(&mut entries, Duration::from_secs_f64(options.seconds))?;

    let peer_versions = [peers.openssl.map(OpenSsl::version), peers.go.as_ref().map(Go::version)];
    let report = Report::new(&entries, peer_versions.into_iter().flatten().collect());
    let writer = &mut std::io::stdout().lock();
    match options.json {
        true => report.write_json(writer),
        false => report.write_tables(writer),
    }
    .context("cannot write the results")
}

struct PeerStacks {
    openssl: Option<&'static OpenSsl>,
    go: Option<Go>,
}

/// The entries of pqlab's engine. Bulk data does not depend on the kernels.
fn list_kernel_sets(task: Task) -> Vec<(&'static str, Kernels)> {
    let mut kernel_sets = vec![(report::PQLAB_STACK_NAME, Kernels::AwsLc)];
    if task == Task::Handshake && Kernels::Ifma.is_available() {
        kernel_sets.push(("pqlab-ifma", Kernels::Ifma));
    }
    kernel_sets
}

fn create_stacks(
    variant: &Variant,
    task: Task,
    peers: &PeerStacks,
) -> Result<Vec<(&'static str, Box<dyn Stack>)>> {
    let mut stacks: Vec<(_, Box<dyn Stack>)> = Vec::new();
    for (stack_name, kernels) in list_kernel_sets(task) {
        stacks.push((stack_name, Box::new(InMemoryStack(Pqlab::new(variant, kernels)))));
    }
    stacks.push((report::RUSTLS_STACK_NAME, Box::new(InMemoryStack(Rustls::new(variant)?))));
    if let Some(openssl) = peers.openssl {
        stacks.push(("OpenSSL", Box::new(InMemoryStack(openssl.create_contexts(variant)?))));
    }
    if let Some(go) = &peers.go {
        stacks.push(("Go", Box::new(go.spawn_peer(variant)?)));
    }
    Ok(stacks)
}

/// A client that skipped verification would appear fast, so each must reject a wrong host name.
fn check_hostname_verification(variant: &Variant, peers: &PeerStacks) -> Result<()> {
    for (stack_name, mut stack) in create_stacks(variant, Task::Handshake, peers)? {
        match stack.run_task(Task::Handshake, 1) {
            Ok(_) => bail!("{stack_name} accepted a certificate for another host"),
            Err(error) if error.to_string().contains("certificate") => {}
            Err(error) => return Err(error.context(format!("{stack_name} failed"))),
        }
    }
    Ok(())
}
