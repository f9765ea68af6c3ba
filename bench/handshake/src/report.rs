//! Aggregates the rounds into rows, and formats them as tables or JSON lines.

use std::io::{self, Write};

use pqlab_crypto::benchmark::Median;
use serde::Serialize;

use crate::primitives::ComponentTimes;
use crate::rounds::{BenchmarkEntry, CHUNK_SIZE_BYTES, SideTimes, Task};

pub const PQLAB_STACK_NAME: &str = "pqlab";
pub const RUSTLS_STACK_NAME: &str = "rustls";
const LOWER_BOUND_NAME: &str = "floor";

#[derive(Serialize)]
#[serde(tag = "table", rename_all = "snake_case")]
enum ReportRow {
    Run {
        round_count: usize,
        peer_versions: Vec<String>,
    },
    Handshake {
        variant: &'static str,
        stack: &'static str,
        server_us: f64,
        client_us: f64,
        total_us: f64,
        server_handshakes_per_s: f64,
        client_handshakes_per_s: f64,
        #[serde(flatten)]
        relative_speed: RelativeSpeed,
    },
    Split {
        variant: &'static str,
        stack: &'static str,
        side: &'static str,
        key_exchange_us: f64,
        signatures_us: f64,
        certificates_us: f64,
        remainder_us: f64,
    },
    Bulk {
        stack: &'static str,
        send_gb_per_s: f64,
        receive_gb_per_s: f64,
        #[serde(flatten)]
        relative_speed: RelativeSpeed,
    },
}

/// Both sides together, as a multiple of rustls's speed in the same round, with a 95% interval.
#[derive(Serialize)]
struct RelativeSpeed {
    speed_ratio: f64,
    speed_ratio_ci_low: f64,
    speed_ratio_ci_high: f64,
}

impl RelativeSpeed {
    fn new(side_times_by_round: &[SideTimes], rustls_times: &[SideTimes]) -> Self {
        let speed_ratios = rustls_times
            .iter()
            .zip(side_times_by_round)
            .map(|(baseline_times, stack_times)| baseline_times.total_s() / stack_times.total_s());
        let Median { value, low, high } = Median::from_values(speed_ratios);
        Self { speed_ratio: value, speed_ratio_ci_low: low, speed_ratio_ci_high: high }
    }
}

impl std::fmt::Display for RelativeSpeed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{:.2} ({:.2}-{:.2})",
            self.speed_ratio, self.speed_ratio_ci_low, self.speed_ratio_ci_high
        )
    }
}

fn compute_median(values: impl Iterator<Item = f64>) -> f64 {
    Median::from_values(values).value
}

pub struct Report(Vec<ReportRow>);

impl Report {
    pub fn new(entries: &[BenchmarkEntry], peer_versions: Vec<String>) -> Self {
        let find_times = |stack_name: &str, reference_entry: &BenchmarkEntry| {
            let mut matching_entries = entries.iter().filter(|entry| {
                (entry.stack_name, entry.variant_name, entry.task)
                    == (stack_name, reference_entry.variant_name, reference_entry.task)
            });
            &matching_entries
                .find(|entry| !entry.side_times_by_round.is_empty())
                .expect("it is always timed")
                .side_times_by_round
        };
        let mut rows = vec![ReportRow::Run {
            round_count: find_times(RUSTLS_STACK_NAME, &entries[0]).len(),
            peer_versions,
        }];
        for entry in entries {
            let rustls_times = find_times(RUSTLS_STACK_NAME, entry);
            if entry.component_times.is_empty() {
                rows.push(ReportRow::from_side_times(
                    entry,
                    entry.stack_name,
                    &entry.side_times_by_round,
                    rustls_times,
                ));
                continue;
            }
            if entry.stack_name == PQLAB_STACK_NAME {
                let lower_bounds: Vec<_> =
                    entry.component_times.iter().map(ComponentTimes::compute_lower_bound).collect();
                rows.push(ReportRow::from_side_times(
                    entry,
                    LOWER_BOUND_NAME,
                    &lower_bounds,
                    rustls_times,
                ));
            }
            if entry.task == Task::Handshake {
                let total_times = find_times(entry.stack_name, entry);
                rows.push(ReportRow::from_component_times(
                    entry,
                    total_times,
                    "server",
                    |side_times| side_times.server_s,
                ));
                rows.push(ReportRow::from_component_times(
                    entry,
                    total_times,
                    "client",
                    |side_times| side_times.client_s,
                ));
            }
        }
        rows.sort_by_key(|row| match row {
            ReportRow::Run { .. } => (0, false),
            ReportRow::Handshake { .. } => (1, false),
            ReportRow::Split { stack, .. } => (2, *stack != PQLAB_STACK_NAME),
            ReportRow::Bulk { .. } => (3, false),
        });
        Self(rows)
    }

    pub fn write_json(&self, writer: &mut impl Write) -> io::Result<()> {
        self.0.iter().try_for_each(|row| writeln!(writer, "{}", serde_json::to_string(row)?))
    }

    pub fn write_tables(&self, writer: &mut impl Write) -> io::Result<()> {
        let mut last_heading = "";
        for row in &self.0 {
            if std::mem::replace(&mut last_heading, row.get_heading()) != row.get_heading() {
                writeln!(writer, "\n{}", row.get_heading())?;
            }
            writeln!(writer, "{}", row.format_line())?;
        }
        Ok(())
    }
}

impl ReportRow {
    fn from_side_times(
        entry: &BenchmarkEntry,
        stack: &'static str,
        side_times_by_round: &[SideTimes],
        rustls_times: &[SideTimes],
    ) -> Self {
        let server_s =
            compute_median(side_times_by_round.iter().map(|side_times| side_times.server_s));
        let client_s =
            compute_median(side_times_by_round.iter().map(|side_times| side_times.client_s));
        let relative_speed = RelativeSpeed::new(side_times_by_round, rustls_times);
        match entry.task {
            Task::Handshake => Self::Handshake {
                variant: entry.variant_name,
                stack,
                server_us: server_s * 1e6,
                client_us: client_s * 1e6,
                total_us: (server_s + client_s) * 1e6,
                server_handshakes_per_s: 1.0 / server_s,
                client_handshakes_per_s: 1.0 / client_s,
                relative_speed,
            },
            Task::Bulk => Self::Bulk {
                stack,
                send_gb_per_s: CHUNK_SIZE_BYTES as f64 / server_s / 1e9,
                receive_gb_per_s: CHUNK_SIZE_BYTES as f64 / client_s / 1e9,
                relative_speed,
            },
        }
    }

    /// The certificates' time is that of the whole verification minus that of CertificateVerify.
    fn from_component_times(
        entry: &BenchmarkEntry,
        total_times: &[SideTimes],
        side: &'static str,
        select_side: fn(SideTimes) -> f64,
    ) -> Self {
        let get_median_us = |select_component: fn(&ComponentTimes) -> SideTimes| {
            1e6 * compute_median(
                entry
                    .component_times
                    .iter()
                    .map(|component_times| select_side(select_component(component_times))),
            )
        };
        let key_exchange_us = get_median_us(|component_times| component_times.key_exchange);
        let signatures_us = get_median_us(|component_times| component_times.signature);
        let certificates_us = get_median_us(|component_times| SideTimes {
            client_s: component_times.peer_verification.client_s
                - component_times.signature.client_s,
            server_s: 0.0,
        });
        let side_total_us = 1e6 * compute_median(total_times.iter().copied().map(select_side));
        Self::Split {
            variant: entry.variant_name,
            stack: entry.stack_name,
            side,
            key_exchange_us,
            signatures_us,
            certificates_us,
            remainder_us: side_total_us - key_exchange_us - signatures_us - certificates_us,
        }
    }

    fn get_heading(&self) -> &'static str {
        match self {
            Self::Run { .. } => "TLS 1.3 in memory, on one core",
            Self::Handshake { .. } => concat!(
                "Full handshakes\n",
                "variant    stack       server µs  client µs  both µs  server/s  client/s  speed vs rustls"
            ),
            Self::Split { .. } => concat!(
                "Handshake time by component, in µs\n",
                "variant    stack       side    key exchange  signatures  certificates   rest"
            ),
            Self::Bulk { .. } => concat!(
                "Bulk data, AES-128-GCM in 16 KiB records\n",
                "stack       send GB/s  receive GB/s  speed vs rustls"
            ),
        }
    }

    fn format_line(&self) -> String {
        match self {
            Self::Run { round_count, peer_versions } => {
                [&[format!("Medians of {round_count} rounds")], &peer_versions[..]]
                    .concat()
                    .join("; ")
            }
            Self::Handshake {
                variant,
                stack,
                server_us,
                client_us,
                total_us,
                server_handshakes_per_s,
                client_handshakes_per_s,
                relative_speed,
            } => format!(
                "{variant:10} {stack:11} {server_us:9.1} {client_us:10.1} {total_us:8.1} \
                 {server_handshakes_per_s:9.0} {client_handshakes_per_s:9.0}  {relative_speed}"
            ),
            Self::Split {
                variant,
                stack,
                side,
                key_exchange_us,
                signatures_us,
                certificates_us,
                remainder_us,
            } => format!(
                "{variant:10} {stack:11} {side:7} {key_exchange_us:12.1} {signatures_us:11.1} \
                 {certificates_us:13.1} {remainder_us:6.1}"
            ),
            Self::Bulk { stack, send_gb_per_s, receive_gb_per_s, relative_speed } => {
                format!("{stack:11} {send_gb_per_s:9.2} {receive_gb_per_s:13.2}  {relative_speed}")
            }
        }
    }
}
