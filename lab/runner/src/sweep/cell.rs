//! The prepared cells of a plan.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use pqlab_client::Request;
use pqlab_netns::{LinkKind, Network, Side};

use super::cost_estimate::CostEstimate;
use super::cpu_profile::CpuProfile;
use super::lag::CorrectionLimits;
use super::schedule::Tier;
use super::timeout::choose_timeout;
use crate::endpoint::builtin::build_handshake_request;
use crate::error::Error;
use crate::protocol::Plan;
use crate::variant::Variant;

pub struct Cell {
    pub variant: Arc<Variant>,
    pub network: Network,
    /// An index into the sweep's distinct networks.
    pub network_index: usize,
    pub seed: u64,
    pub request: Arc<Request>,
    pub size_bytes: u64,
    pub timeout: Duration,
    /// Whether a sample is invalid if lag hides an ACK train from HyStart.
    pub validates_ack_train: bool,
    /// False if a sender needs its whole socket buffer to cover the sweep's slowest step.
    pub limits_write_bursts: bool,
    pub tier: Tier,
    pub cost: CostEstimate,
    pub cpu_profile: Mutex<CpuProfile>,
    pub has_valid_sample: AtomicBool,
}

/// `network_indices` is indexed by cell.
pub fn build_cells(
    plan: &Plan,
    variants: &[Arc<Variant>],
    network_indices: &[usize],
    packet_cpu_time: Duration,
) -> Result<Vec<Cell>, Error> {
    let explicit_timeout = (plan.timeout_s.map(Duration::try_from_secs_f64).transpose())
        .map_err(|error| Error::input(error).with_key("timeout"))?;
    let (mut cells, mut tier_by_group) = (Vec::new(), HashMap::new());
    for (cell_plan, &network_index) in plan.cells.iter().zip(network_indices) {
        let variant = variants.get(cell_plan.variant).ok_or_else(|| {
            let (index, count) = (cell_plan.variant, variants.len());
            Error::input(format!(
                "invalid request: a cell has variant {index}; expected under {count}"
            ))
        })?;
        let network = &cell_plan.network;
        // A trace shows the real times of packets, and a serial run is the uncorrected reference.
        let is_corrected = plan.link != LinkKind::Netem
            && !plan.serial
            && plan.trace.is_none()
            && variant.commands.is_none();
        let mut cost = CostEstimate::new(cell_plan, variant, is_corrected, packet_cpu_time);
        if let (Some(limits), Some(limit_ms)) = (&mut cost.correction_limits, plan.lag_limit_ms) {
            let limit = Duration::from_secs_f64(limit_ms / 1e3);
            *limits = CorrectionLimits { packet: limit, flight: limit };
        }
        let tier = Tier::new(cost.duration, network, cost.sustainable_rate_mbit.is_some());
        let group_tier = tier_by_group.entry(cell_plan.comparison_group).or_insert(tier);
        *group_tier = tier.max(*group_tier);
        cells.push(Cell {
            variant: variant.clone(),
            network: network.clone(),
            network_index,
            seed: cell_plan.seed,
            request: Arc::new(Request {
                path: cell_plan.has_request().then(|| format!("/bytes/{}", cell_plan.size_bytes)),
                body_bytes: cell_plan.request_bytes,
                ..build_handshake_request(&variant.peers)
            }),
            size_bytes: cell_plan.size_bytes,
            timeout: explicit_timeout.unwrap_or_else(|| choose_timeout(cost.network_time, network)),
            validates_ack_train: network.congestion_control == "cubic"
                && plan.lag_limit_ms.is_none(),
            limits_write_bursts: is_corrected,
            tier,
            cost,
            has_valid_sample: AtomicBool::new(false),
            cpu_profile: Mutex::new(CpuProfile::new(variant.is_external(Side::Client))),
        });
    }
    // Only cells of one tier are interleaved, so a comparison group takes its slowest cell's.
    for (cell, cell_plan) in cells.iter_mut().zip(&plan.cells) {
        cell.tier = tier_by_group[&cell_plan.comparison_group];
    }
    // Short steps need reservations only to avoid the long ones of the same tier.
    let contended_tiers: BTreeSet<_> =
        cells.iter().filter(|cell| !cell.cost.allows_step_overlap).map(|cell| cell.tier).collect();
    let max_step_time =
        cells.iter().map(|cell| cell.variant.handshake_cost.get_max_cpu_time()).max();
    for cell in &mut cells {
        cell.limits_write_bursts &=
            max_step_time <= cell.cost.correction_limits.map(|it| it.packet);
        cell.cost.allows_step_overlap = !contended_tiers.contains(&cell.tier);
        cell.cost.uses_reservations &= !cell.cost.allows_step_overlap;
    }
    Ok(cells)
}

impl Cell {
    pub fn is_corrected(&self) -> bool {
        self.cost.correction_limits.is_some()
    }

    /// Whether the estimate says that the host may be too slow, and no sample has disproved that.
    pub fn may_exceed_host_capacity(&self) -> bool {
        self.cost.sustainable_rate_mbit.is_some() && !self.has_valid_sample.load(Ordering::Relaxed)
    }

    /// What to change if the host is too slow for this cell's link.
    pub fn format_capacity_hint(&self) -> String {
        let Some(rate_mbit) = self.cost.sustainable_rate_mbit else {
            return "lower the bandwidth or the size, or raise the rtt".into();
        };
        let rate_step = 10_f64.powf(rate_mbit.log10().floor());
        let rounded_rate_mbit = (rate_mbit / rate_step).floor() * rate_step;
        let offload_hint = match self.network.offload {
            true => "",
            false => ", or set offload to true on the userspace link",
        };
        format!("lower the bandwidth to {rounded_rate_mbit}Mbit{offload_hint}")
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Network { rtt_ms, bandwidth_mbit, loss_pct, .. } = self.network;
        let size_bytes = self.size_bytes;
        write!(
            formatter,
            "rtt {rtt_ms} ms, {bandwidth_mbit} Mbit, {loss_pct}% loss, {size_bytes} B"
        )
    }
}
