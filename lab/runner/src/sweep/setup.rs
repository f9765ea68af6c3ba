//! Validates a plan before any packet is sent, and prepares what all shards share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use pqlab_netns::{LinkKind, Network, acquire_namespace_capabilities, validate_networks};
use rayon::prelude::*;

use super::cell::{Cell, build_cells};
use super::receive_window::validate_initial_windows;
use super::resources::Resources;
use crate::endpoint::external;
use crate::error::Error;
use crate::host::estimate_packet_cpu_time;
use crate::protocol::{Plan, TracePlan, VariantPlan};
use crate::variant::Variant;

pub struct Sweep {
    pub seed: u64,
    /// Never `Auto`.
    pub link: LinkKind,
    pub is_serial: bool,
    pub trace: Option<TracePlan>,
    pub variants: Vec<Arc<Variant>>,
    pub cells: Vec<Cell>,
    /// The distinct networks of the cells.
    pub networks: Vec<Network>,
    pub resources: Resources,
}

impl Sweep {
    /// The process must have a single thread. It leaves the host's network namespace.
    pub fn prepare(plan: &Plan) -> Result<Sweep, Error> {
        let has_commands = plan.variants.iter().any(VariantPlan::has_commands);
        let resources = Resources::reserve(plan.serial, has_commands)?;
        // A missing congestion control module can be loaded only from the host's namespace.
        let (networks, network_indices) = deduplicate_networks(plan);
        validate_networks(&networks)?;
        let capability_result = acquire_namespace_capabilities();
        if has_commands {
            capability_result.as_ref().map_err(Error::machine)?;
            external::mount_private_directory()?;
        }
        // An invalid experiment is reported even on a machine that cannot run it.
        let variants = prepare_variants(plan)?;
        capability_result?;
        let link = plan.link.resolve()?;
        if plan.trace.is_some() && link != LinkKind::Userspace {
            return Err(Error::input("is netem, but a trace needs userspace").with_key("link"));
        }
        if link != LinkKind::Userspace && networks.iter().any(|network| network.offload) {
            return Err(Error::input("is netem, but offload needs userspace").with_key("link"));
        }
        let cells = build_cells(plan, &variants, &network_indices, estimate_packet_cpu_time()?)?;
        for cell in &cells {
            let [hello_bytes, flight_bytes] = cell.variant.handshake_cost.bytes_sent;
            let bytes_sent = [
                hello_bytes as u64 + cell.request.body_bytes,
                flight_bytes as u64 + cell.size_bytes,
            ];
            validate_initial_windows(&cell.network, bytes_sent)?;
        }
        Ok(Sweep {
            seed: plan.seed,
            link,
            is_serial: plan.serial,
            trace: plan.trace.clone(),
            variants,
            cells,
            networks,
            resources,
        })
    }

    /// The strictest limit of any cell, or `None` if some cell is not corrected.
    pub fn get_min_packet_lag_limit(&self) -> Option<Duration> {
        self.cells.iter().map(|cell| Some(cell.cost.correction_limits?.packet)).min().flatten()
    }
}

/// Runs in parallel, since some keys take seconds to generate. The first error in plan order is
/// the one reported.
fn prepare_variants(plan: &Plan) -> Result<Vec<Arc<Variant>>, Error> {
    let prepare_variant = |index| {
        pqlab_crypto::warm_up();
        Variant::prepare(plan, index).map(Arc::new)
    };
    let results: Vec<_> = (0..plan.variants.len()).into_par_iter().map(prepare_variant).collect();
    results.into_iter().collect()
}

/// Returns the distinct networks, and each cell's index among them.
fn deduplicate_networks(plan: &Plan) -> (Vec<Network>, Vec<usize>) {
    let (mut networks, mut index_by_key) = (Vec::new(), HashMap::new());
    let intern_network = |network: &Network| {
        *index_by_key.entry(format!("{network:?}")).or_insert_with(|| {
            networks.push(network.clone());
            networks.len() - 1
        })
    };
    let cell_network_indices =
        plan.cells.iter().map(|cell| &cell.network).map(intern_network).collect();
    (networks, cell_network_indices)
}
