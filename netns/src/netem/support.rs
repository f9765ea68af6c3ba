//! Detects what this kernel's netem supports, in a temporary namespace.

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::netlink::TcSocket;
use super::options::{decode_seed, encode_loss_and_delay};
use super::probe;
use crate::error::{Context, Error};
use crate::jitter_tables::DirectionConfig;
use crate::namespace::Namespace;

const LOOPBACK_INDEX: u32 = 1;

/// Whether `tc` is installed, and this kernel has netem and policy routing.
pub fn is_available() -> Result<bool, Error> {
    let namespace = Namespace::new()?;
    Ok(namespace.run_batch("tc", "qdisc add dev lo root netem\n").is_ok()
        && namespace.run_batch("ip", "rule add iif lo lookup 1\n").is_ok())
}

/// Whether netem reports the seed that it was given. Before Linux 6.6 it silently ignores one.
pub fn supports_seed() -> Result<bool, Error> {
    let config = DirectionConfig { shaping: probe::SHAPING, jitter_table: None };
    let options = encode_loss_and_delay(&config, &mut Pcg64Mcg::seed_from_u64(0));
    let expected_seed = decode_seed(&options.bytes);
    let reported_options = Namespace::new()?.run_inside(|| {
        TcSocket::open()
            .and_then(|socket| socket.echo_root_qdisc(LOOPBACK_INDEX, options))
            .context("test whether netem accepts a seed")
    })?;
    Ok(decode_seed(&reported_options) == expected_seed)
}
