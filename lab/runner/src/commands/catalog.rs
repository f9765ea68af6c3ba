//! `catalog`: the algorithms, and the limits and defaults of every key that the runner reads.

use std::collections::BTreeMap;

use pqlab_crypto::mtc::{MAX_COSIGNATURES, MAX_PROOF_DEPTH, MtcSpec};
use pqlab_crypto::{
    CertificateType, ChainSpec, Kernels, MAX_CHAIN_LEN, MAX_INTERMEDIATES, MAX_PEM_FILE_LEN,
    MAX_SCTS, SignatureAlgorithm,
};
use pqlab_netns::{Distribution, LossUnit, MAX_JITTER_MS, MAX_TCP_PATHS, Network};
use pqlab_tls::{Compression, MAX_HELLO_SIZE, MAX_RECORD_SIZE, MIN_RECORD_SIZE, Profile};
use serde::Serialize;
use serde_json::{Value, json};

use crate::error::Error;
use crate::host::select_cpus;
use crate::output::write_line;

pub const CONGESTION_CONTROLS: [&str; 3] = ["cubic", "reno", "bbr"];
const MAX_BODY_BYTES: u64 = 1 << 32;

#[derive(Serialize)]
struct Catalog {
    #[serde(flatten)]
    algorithms: pqlab_crypto::Catalog,
    /// By variant key.
    keys: BTreeMap<&'static str, KeySpec>,
    /// By the type of certificate that is sent: the defaults that replace those of `keys`.
    certificate_defaults: BTreeMap<&'static str, Value>,
    /// By sample column.
    axes: BTreeMap<&'static str, KeySpec>,
    limits: Limits,
    cpu_class: Option<String>,
}

#[derive(Default, Serialize)]
struct KeySpec {
    /// The minimum and the maximum, both inclusive.
    #[serde(skip_serializing_if = "Value::is_null")]
    range: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    choices: Value,
    /// Null if the key is unset by default, or takes the value of another.
    default: Value,
}

#[derive(Serialize)]
struct Limits {
    pem_bytes: u64,
    route_combinations: usize,
}

impl KeySpec {
    fn from_range<T: Serialize>(min: T, max: T) -> KeySpec {
        KeySpec { range: json!([min, max]), ..KeySpec::default() }
    }

    fn from_choices(choices: impl Serialize) -> KeySpec {
        KeySpec { choices: json!(choices), ..KeySpec::default() }
    }

    fn with_default(self, default: impl Serialize) -> KeySpec {
        KeySpec { default: json!(default), ..self }
    }
}

pub fn run() -> Result<(), Error> {
    write_line(&Catalog {
        algorithms: pqlab_crypto::build_catalog(),
        keys: build_key_specs(),
        certificate_defaults: build_certificate_defaults(),
        axes: build_axis_specs(),
        limits: Limits { pem_bytes: MAX_PEM_FILE_LEN, route_combinations: MAX_TCP_PATHS },
        cpu_class: select_cpus()?.cpu_class,
    })
}

fn build_key_specs() -> BTreeMap<&'static str, KeySpec> {
    let default_intermediates = ChainSpec::new(&SignatureAlgorithm::all()[0]).intermediates;
    let build_intermediates_spec = || KeySpec::from_range(0, MAX_INTERMEDIATES);
    let record_size_spec = KeySpec::from_range(MIN_RECORD_SIZE, MAX_RECORD_SIZE);
    BTreeMap::from([
        ("intermediates", build_intermediates_spec().with_default(default_intermediates)),
        ("client_intermediates", build_intermediates_spec()),
        ("chain_size", KeySpec::from_range(1, MAX_CHAIN_LEN)),
        ("certificate_type", KeySpec::from_choices(CertificateType::ALL)),
        ("cosignatures", KeySpec::from_range(1, MAX_COSIGNATURES)),
        ("proof_depth", KeySpec::from_range(0, MAX_PROOF_DEPTH)),
        ("hello_size", KeySpec::from_range(0, MAX_HELLO_SIZE)),
        ("record_size", record_size_spec.with_default(MAX_RECORD_SIZE)),
        ("scts", KeySpec::from_range(0, MAX_SCTS)),
        ("cipher", KeySpec::default().with_default(Profile::DEFAULT_CIPHER)),
        ("kernels", KeySpec::default().with_default(Kernels::default())),
        ("compression", KeySpec::from_choices(Compression::ALL.map(Compression::name))),
    ])
}

/// Null removes a key's default.
fn build_certificate_defaults() -> BTreeMap<&'static str, Value> {
    let build_mtc_defaults = |proof_depth| {
        json!({
            "ca_signature": MtcSpec::DEFAULT_CA_SIGNATURE,
            "intermediates": null,
            "cosignatures": MtcSpec::DEFAULT_COSIGNATURES,
            "proof_depth": proof_depth,
        })
    };
    BTreeMap::from(CertificateType::ALL.map(|certificate_type| {
        let defaults = match certificate_type {
            CertificateType::X509 => json!({}),
            CertificateType::MtcStandalone => build_mtc_defaults(MtcSpec::DEFAULT_STANDALONE_DEPTH),
            CertificateType::MtcLandmark => build_mtc_defaults(MtcSpec::DEFAULT_LANDMARK_DEPTH),
            CertificateType::RawPublicKey => json!({"ca_signature": null, "intermediates": null}),
        };
        (certificate_type.name(), defaults)
    }))
}

fn build_axis_specs() -> BTreeMap<&'static str, KeySpec> {
    use Distribution::{Normal, Pareto, Paretonormal, Uniform};

    let default_network = Network::default();
    let build_rate_spec = || KeySpec::from_range(0.001, 100_000.0);
    let build_window_spec = || KeySpec::from_range(1, 1000);
    let build_body_size_spec = || KeySpec::from_range(0, MAX_BODY_BYTES).with_default(0);
    let loss_unit_spec = KeySpec::from_choices([LossUnit::Packet, LossUnit::Batch]);
    let distribution_spec = KeySpec::from_choices([Normal, Uniform, Pareto, Paretonormal]);
    let congestion_control_spec = KeySpec::from_choices(CONGESTION_CONTROLS);
    BTreeMap::from([
        ("rtt_ms", KeySpec::from_range(0, 60_000).with_default(default_network.rtt_ms)),
        ("bandwidth_mbit", build_rate_spec().with_default(default_network.bandwidth_mbit)),
        ("uplink_mbit", build_rate_spec()),
        ("loss_pct", KeySpec::from_range(0, 100).with_default(default_network.loss_pct)),
        ("loss_unit", loss_unit_spec.with_default(default_network.loss_unit)),
        ("loss_burst", KeySpec::from_range(1, 1000)),
        (
            "jitter_ms",
            KeySpec::from_range(0.0, MAX_JITTER_MS).with_default(default_network.jitter_ms),
        ),
        (
            "jitter_distribution",
            distribution_spec.with_default(default_network.jitter_distribution),
        ),
        (
            "queue_packets",
            KeySpec::from_range(1, 1_000_000).with_default(default_network.queue_packets),
        ),
        ("queue_ms", KeySpec::from_range(0.001, 600_000.0)),
        ("initcwnd", build_window_spec().with_default(default_network.initcwnd)),
        ("client_initcwnd", build_window_spec()),
        ("mtu", KeySpec::from_range(576, 9000).with_default(default_network.mtu)),
        (
            "congestion_control",
            congestion_control_spec.with_default(&default_network.congestion_control),
        ),
        ("offload", KeySpec::default().with_default(default_network.offload)),
        ("size_bytes", build_body_size_spec()),
        ("request_bytes", build_body_size_spec()),
    ])
}
