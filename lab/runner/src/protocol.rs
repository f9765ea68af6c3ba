//! The JSON-lines protocol between the Python package and `pqlab-runner`.
//!
//! For `run`, the first [`Request`] is a [`Plan`], which the runner answers with
//! [`Event::Prepared`]. Any number of `estimate` and `measure` requests follow. The runner exits
//! when its input closes, or after an [`Event::Error`].

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use pqlab_crypto::CertificateType;
use pqlab_netns::DropReason;
use pqlab_netns::{LinkKind, Network, Side};
use pqlab_tls::Profile;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::negotiated::NegotiatedColumns;

#[derive(Deserialize)]
#[serde(tag = "request", rename_all = "lowercase")]
pub enum Request {
    Plan(Plan),
    /// Answered with [`Event::Estimate`]. No packet is sent.
    Estimate(Assignment),
    /// Answered with [`Event::Started`], rows and progress, and then [`Event::Finished`].
    Measure(Assignment),
    /// Adds samples to the measurement in progress, and is answered with [`Event::Extended`]. If
    /// that measurement cannot take them, or has ended, it is treated as `Measure`.
    Extend(Assignment),
}

/// The variants and cells of a sweep, in the units that the field names give.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub seed: u64,
    pub link: LinkKind,
    /// If true, only one connection is open at a time.
    #[serde(default)]
    pub serial: bool,
    /// If absent, each cell gets a timeout that depends on that cell alone.
    pub timeout_s: Option<f64>,
    /// Replaces each corrected cell's lag limit and its ACK train rule, for `bench.calibrate lag`.
    pub lag_limit_ms: Option<f64>,
    pub variants: Vec<VariantPlan>,
    pub cells: Vec<CellPlan>,
    pub trace: Option<TracePlan>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VariantPlan {
    pub name: String,
    pub tls: Profile,
    pub server_command: Option<Vec<String>>,
    pub client_command: Option<Vec<String>>,
}

impl VariantPlan {
    pub fn has_commands(&self) -> bool {
        self.server_command.is_some() || self.client_command.is_some()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CellPlan {
    /// An index into [`Plan::variants`].
    pub variant: usize,
    pub seed: u64,
    pub size_bytes: u64,
    pub request_bytes: u64,
    pub network: Network,
    /// Cells with the same value are compared with each other, so their samples are interleaved.
    pub comparison_group: u64,
}

impl CellPlan {
    pub fn has_request(&self) -> bool {
        self.size_bytes > 0 || self.request_bytes > 0
    }
}

/// Adds a [`Trace`] to each row.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TracePlan {
    pub key_log: Option<PathBuf>,
    #[serde(default)]
    pub drop: Vec<ForcedDrop>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForcedDrop {
    pub sender: Side,
    /// The packet's number among those of `sender`, from 1. The SYN is included.
    pub packet: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Assignment {
    /// For each cell of the plan, half-open ranges of sample indices.
    pub samples: Vec<Vec<(u32, u32)>>,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event {
    Prepared {
        /// Never `auto`.
        link: LinkKind,
        /// Whether a lane seed repeats the link's loss and jitter draws.
        seeded: bool,
        /// Indexed by cell.
        timeouts_s: Vec<f64>,
        variants: BTreeMap<String, ChainSummary>,
    },
    Estimate {
        wall_s: f64,
        /// The time that one connection at a time would take.
        serial_s: f64,
        /// Names a cell that the host may be too slow for.
        warning: Option<String>,
    },
    Started {
        shards: usize,
        realtime: bool,
        /// The sysctls that are set in the hosts' namespaces.
        tcp: BTreeMap<&'static str, &'static str>,
        kernel_hz: u32,
    },
    /// Followed by `byte_count` bytes, which hold one [`Row`] a line.
    Rows {
        byte_count: usize,
    },
    Progress {
        fraction: f64,
        remaining_s: f64,
        totals: Totals,
    },
    Extended,
    Finished {
        totals: Totals,
    },
    /// From `probe`: the features of this kernel.
    Kernel {
        netem: bool,
        congestion_controls: Vec<&'static str>,
        realtime: bool,
    },
    /// From `probe`: what was measured on one link.
    Link {
        link: LinkKind,
        rtt_ms: Option<f64>,
        bandwidth_mbit: Option<f64>,
        sent: usize,
        lost: usize,
    },
    /// From `certs`.
    Issued {
        chain_bytes: usize,
    },
    /// From `serve`.
    Listening {
        url: String,
        port: u16,
    },
    Error(Error),
}

/// A variant's certificate chains as they are sent, before compression. Sizes are DER bytes.
#[derive(Serialize)]
pub struct ChainSummary {
    pub certificate_type: CertificateType,
    /// Both are null unless the server sends a Merkle Tree Certificate.
    pub proof_depth: Option<usize>,
    pub cosignatures: Option<usize>,
    pub chain_bytes: usize,
    pub chain_certificates: usize,
    /// These three are null without mutual TLS.
    pub client_certificate_type: Option<CertificateType>,
    pub client_chain_bytes: Option<usize>,
    pub client_chain_certificates: Option<usize>,
    /// The algorithms of every key and signature in both chains.
    pub signature_algorithms: Vec<&'static str>,
}

/// Counters of the current assignment.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Totals {
    /// The number of invalid attempts.
    pub remeasured: u64,
    /// The maximum number of connections that were open at once.
    pub peak_open: usize,
    /// The CPU time of the valid attempts.
    pub work_s: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Ok,
    Timeout,
    Failed,
}

/// One sample. docs/results.md defines the columns.
#[derive(Debug, Default, Serialize)]
pub struct Row {
    /// An index into [`Plan::cells`].
    pub cell: usize,
    pub sample: u32,
    pub status: Status,
    pub error: Option<String>,
    pub connect_ms: Option<f64>,
    pub handshake_ms: Option<f64>,
    pub server_handshake_ms: Option<f64>,
    pub ttfb_ms: Option<f64>,
    pub ttlb_ms: Option<f64>,
    pub timeout_s: f64,
    pub lag_ms: f64,
    pub residual_lag_ms: f64,
    pub attempts: u32,
    pub client_cpu_ms: Option<f64>,
    pub server_cpu_ms: Option<f64>,
    pub client_retransmits: Option<u32>,
    pub server_retransmits: Option<u32>,
    pub link_drops: Option<u64>,
    pub client_wire_bytes: Option<u64>,
    pub server_wire_bytes: Option<u64>,
    pub client_packets: Option<u64>,
    pub server_packets: Option<u64>,
    #[serde(flatten)]
    pub negotiated: Option<NegotiatedColumns>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Box<Trace>>,
    /// The CPU time of both endpoints and of packet delivery, without opening and closing sockets.
    #[serde(skip)]
    pub cpu_time: Duration,
}

/// Every packet, endpoint step and handshake message of a sample. Times are since just before
/// `connect()`.
#[derive(Debug, Serialize)]
pub struct Trace {
    pub start_unix_s: f64,
    pub packets: Vec<TracePacket>,
    pub steps: Vec<TraceStep>,
    pub messages: Vec<TraceMessage>,
}

#[derive(Debug, Serialize)]
pub struct TracePacket {
    pub sender: Side,
    pub number: u32,
    pub sent_ms: f64,
    pub arrived_ms: Option<f64>,
    /// The time spent in each stage of the link. All three are null for a dropped packet.
    pub delay_ms: Option<f64>,
    pub queue_ms: Option<f64>,
    pub serialization_ms: Option<f64>,
    pub dropped: Option<DropReason>,
    /// Ethernet frames, in hexadecimal.
    pub frames: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct TraceStep {
    pub side: Side,
    pub start_ms: f64,
    pub end_ms: f64,
    pub cpu_ms: f64,
}

#[derive(Debug, Serialize)]
pub struct TraceMessage {
    pub name: &'static str,
    pub sender: Side,
    pub length: usize,
    /// The half-open range of the sender's TCP stream that holds the message.
    pub stream: (usize, usize),
}

pub fn to_milliseconds(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}
