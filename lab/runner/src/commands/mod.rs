//! The command line of `pqlab-runner`.

mod catalog;
mod certs;
mod fetch;
mod probe;
mod serve;
mod shell;
mod tls_options;

use std::env;
use std::time::Duration;

use clap::Parser;

use crate::error::Error;
use crate::output::{write_error, write_lines};
use crate::process::InitOptions;
use crate::sweep;

#[derive(Parser)]
#[command(version, about = "pqlab's measuring engine; the `pqlab` command drives it")]
enum Command {
    /// Reads a plan and then assignments as JSON lines, until standard input closes
    Run,
    /// Measures each link with datagrams, for `pqlab doctor`
    Probe(probe::Options),
    /// Lists the algorithms, the kernel code paths, and each key's limits and default
    Catalog,
    /// Times every primitive on every code path
    Kernels {
        /// How long to measure in all
        #[arg(long, default_value = "20", value_parser = tls_options::parse_seconds)]
        seconds: Duration,
    },
    /// Writes ca.pem, chain.pem and key.pem, valid for localhost
    Certs(certs::Options),
    /// Answers GET /bytes/N with N bytes, until it is stopped
    Serve(Box<serve::Options>),
    /// Fetches one URL, and prints its times and what was negotiated
    Fetch(Box<fetch::Options>),
    /// Runs programs at the ends of one emulated link
    Shell(shell::Options),
    #[command(hide = true)]
    Init(InitOptions),
}

/// Returns the exit code.
pub fn run_command_line() -> u8 {
    let Err(error) = parse_command().and_then(run_command) else { return 0 };
    // `pqlab` replaces itself with these two, so no program reads their errors.
    if !env::args_os().nth(1).is_some_and(|name| name == "serve" || name == "shell") {
        return write_error(error);
    }
    let key_prefix = error.key.map(|key| format!("{key}: ")).unwrap_or_default();
    eprintln!("pqlab: {key_prefix}{}", error.message);
    error.exit_code
}

fn parse_command() -> Result<Command, Error> {
    Command::try_parse().map_err(|error| {
        let error_text = error.to_string();
        // Anything else is the help or the version.
        let Some(error_text) = error_text.strip_prefix("error: ") else { error.exit() };
        // The first paragraph gives the cause, and the rest the usage.
        let cause = error_text.split_once("\n\n").map_or(error_text, |(cause, _)| cause);
        Error::input(cause.split_whitespace().collect::<Vec<_>>().join(" "))
    })
}

fn run_command(command: Command) -> Result<(), Error> {
    match command {
        Command::Run => sweep::serve_requests(),
        Command::Probe(options) => probe::run(&options),
        Command::Catalog => catalog::run(),
        Command::Kernels { seconds } => {
            write_lines(pqlab_crypto::benchmark::measure_operations(seconds))
        }
        Command::Certs(options) => certs::run(&options),
        Command::Serve(options) => serve::run(&options),
        Command::Fetch(options) => fetch::run(&options),
        Command::Shell(options) => shell::run(&options),
        Command::Init(options) => options.run(),
    }
}
