//! The flags that `serve` and `fetch` share.

use std::time::Duration;

use clap::Args;
use clap::builder::RangedU64ValueParser;
use pqlab_crypto::{CipherSuite, Group, Kernels};
use pqlab_stream::Timeouts;
use pqlab_tls::{
    Compression, KeyLog, MAX_RECORD_SIZE, MIN_RECORD_SIZE, ProfileError, parse_groups,
};

use crate::error::Error;

/// Lists are in order of preference.
#[derive(Args)]
pub struct TlsOptions {
    /// The groups to use [default: all but the experimental ones]
    #[arg(long, value_name = "A,B")]
    groups: Option<String>,
    /// The cipher suites to use [default: all three]
    #[arg(long, value_name = "A,B")]
    ciphers: Option<String>,
    /// Certificate compression: any of zlib, brotli and zstd [default: none]
    #[arg(long, value_name = "A,B")]
    compression: Option<String>,
    /// The protocol names for ALPN, or '' for none. Only HTTP/1.1 is implemented
    #[arg(long, value_name = "A,B", default_value = "http/1.1")]
    alpn: String,
    /// The most content in an encrypted record that is sent
    #[arg(long, value_name = "BYTES", default_value_t = MAX_RECORD_SIZE, value_parser = build_record_size_parser())]
    pub record_size: usize,
    /// The code that computes the asymmetric operations
    #[arg(long, value_name = "NAME")]
    kernels: Option<String>,
    /// The time allowed for all of a handshake
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, default_value = "10")]
    handshake_timeout: Duration,
    /// The time allowed for all of an HTTP head, or for the next part of a body
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, default_value = "60")]
    idle_timeout: Duration,
}

impl TlsOptions {
    pub fn parse_groups(&self) -> Result<Option<Vec<&'static Group>>, Error> {
        let parse_group_names = |names| parse_groups("--groups", names);
        Ok(self.groups.as_deref().map(parse_group_names).transpose()?)
    }

    pub fn parse_ciphers(&self) -> Result<Vec<&'static CipherSuite>, Error> {
        let Some(names) = &self.ciphers else {
            return Ok(CipherSuite::all().iter().collect());
        };
        let known_names = CipherSuite::all().iter().map(|cipher| cipher.name);
        parse_names("--ciphers", names, CipherSuite::from_name, known_names)
    }

    pub fn parse_compression(&self) -> Result<Vec<Compression>, Error> {
        let known_names = Compression::ALL.into_iter().map(Compression::name);
        self.compression.as_deref().map_or(Ok(Vec::new()), |names| {
            parse_names("--compression", names, Compression::from_name, known_names)
        })
    }

    pub fn parse_alpn(&self) -> Result<Vec<Vec<u8>>, Error> {
        let names = self.alpn.split(',').map(str::trim);
        let encode_name = |name: &str| match name.len() {
            ..=255 => Ok(name.into()),
            length => Err(Error::input(format!("a name has {length} bytes; expected at most 255"))
                .with_key("--alpn")),
        };
        names.filter(|name| !name.is_empty()).map(encode_name).collect()
    }

    pub fn parse_kernels(&self) -> Result<Kernels, Error> {
        let parse_result = self.kernels.as_deref().map(str::parse::<Kernels>);
        let validation_result =
            parse_result.unwrap_or(Ok(Kernels::default())).and_then(|kernels| {
                match kernels.is_available() {
                    true => Ok(kernels),
                    false => kernels.validate(&[], &[]).map(|()| kernels),
                }
            });
        validation_result.map_err(|error| Error::input(error).with_key("--kernels"))
    }

    pub fn get_timeouts(&self) -> Timeouts {
        Timeouts { handshake: self.handshake_timeout, idle: self.idle_timeout }
    }
}

pub fn open_key_log() -> Result<Option<KeyLog>, Error> {
    KeyLog::from_env().map_err(|error| Error::input(error).with_key("SSLKEYLOGFILE"))
}

/// Names the flag that corresponds to the variant key that caused the error.
pub fn convert_chain_error(error: impl Into<ProfileError>) -> Error {
    let ProfileError { key, message } = error.into();
    let flag = format!("--{}", key.replace('_', "-"));
    Error::input(message).with_key(&flag)
}

fn parse_name<T>(
    flag: &str,
    name: &str,
    find_by_name: impl Fn(&str) -> Option<T>,
    known_names: impl Iterator<Item = &'static str>,
) -> Result<T, Error> {
    find_by_name(name.trim()).ok_or_else(|| {
        let known_names = known_names.collect::<Vec<_>>().join(", ");
        Error::input(format!("{name:?} is not one of {known_names}")).with_key(flag)
    })
}

fn parse_names<T>(
    flag: &str,
    names: &str,
    find_by_name: fn(&str) -> Option<T>,
    known_names: impl Iterator<Item = &'static str> + Clone,
) -> Result<Vec<T>, Error> {
    let parse_list_item = |name| parse_name(flag, name, find_by_name, known_names.clone());
    names.split([',', ':']).map(parse_list_item).collect()
}

fn build_record_size_parser() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(MIN_RECORD_SIZE as u64..=MAX_RECORD_SIZE as u64)
}

pub fn parse_seconds(raw_value: &str) -> Result<Duration, &'static str> {
    match raw_value.strip_suffix('s').unwrap_or(raw_value).parse() {
        Ok(seconds @ 0.001..=86_400.0) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected a number of seconds from 0.001 to 86400"),
    }
}
