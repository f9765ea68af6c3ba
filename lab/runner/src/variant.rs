//! A prepared variant: the configuration of both endpoints, and the cost of one handshake.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pqlab_netns::Side;
use pqlab_tls::{KeyLog, Peers};

use crate::endpoint::external::Commands;
use crate::error::Error;
use crate::host::{Clock, SystemClock};
use crate::protocol::{ChainSummary, Plan};

pub struct Variant {
    /// Its index in the plan.
    pub index: usize,
    pub name: String,
    pub peers: Peers,
    /// `None` if both endpoints are builtin.
    pub commands: Option<Arc<Commands>>,
    pub handshake_cost: HandshakeCost,
}

/// Used for scheduling and for lag limits, never in a result. Both arrays are indexed by [`Side`].
#[derive(Clone, Copy, Default)]
pub struct HandshakeCost {
    pub cpu_times: [Duration; 2],
    pub bytes_sent: [usize; 2],
    pub flight_count: u32,
}

impl HandshakeCost {
    /// An upper bound of its longest step.
    pub fn get_max_cpu_time(&self) -> Duration {
        self.cpu_times[0].max(self.cpu_times[1])
    }
}

impl Variant {
    /// Builds `plan.variants[index]`.
    pub fn prepare(plan: &Plan, index: usize) -> Result<Variant, Error> {
        let variant_plan = &plan.variants[index];
        let build_variant = || {
            let mut peers = variant_plan.tls.build()?;
            let handshake_cost = measure_handshake_cost(&peers).map_err(Error::input)?;
            if let Some(path) = plan.trace.as_ref().and_then(|trace| trace.key_log.as_ref()) {
                let key_log = Some(KeyLog::open(path)?);
                match variant_plan.client_command {
                    None => Arc::make_mut(&mut peers.client).key_log = key_log,
                    Some(_) => Arc::make_mut(&mut peers.server).key_log = key_log,
                }
            }
            let commands = Commands::prepare(plan, index, &peers)?.map(Arc::new);
            Ok(Variant { index, name: variant_plan.name.clone(), peers, commands, handshake_cost })
        };
        build_variant().map_err(|error: Error| error.with_variant(&variant_plan.name))
    }

    pub fn is_external(&self, side: Side) -> bool {
        self.commands.as_ref().is_some_and(|commands| commands.has_command(side))
    }

    pub fn describe_chains(&self) -> ChainSummary {
        ChainSummary {
            certificate_type: self.peers.certificate_type,
            proof_depth: self.peers.proof_depth,
            cosignatures: self.peers.cosignatures,
            client_certificate_type: self.peers.client_certificate_type,
            chain_bytes: self.peers.chain_bytes,
            chain_certificates: self.peers.chain_certificates,
            client_chain_bytes: self.peers.client_chain_bytes,
            client_chain_certificates: self.peers.client_chain_certificates,
            signature_algorithms: self.peers.signature_algorithms.clone(),
        }
    }
}

/// Runs one handshake in memory.
fn measure_handshake_cost(peers: &Peers) -> Result<HandshakeCost, pqlab_tls::Error> {
    let (mut cost, start_cpu_time) = (HandshakeCost::default(), SystemClock.thread_cpu_time());
    let (mut client, mut server) = peers.connect(SystemTime::now())?;
    cost.cpu_times[Side::Client as usize] = SystemClock.thread_cpu_time() - start_cpu_time;
    let (mut side, mut sender, mut receiver) = (Side::Client, &mut client, &mut server);
    while !sender.outgoing().is_empty() {
        cost.flight_count += 1;
        cost.bytes_sent[side as usize] += sender.outgoing().len();
        let start_cpu_time = SystemClock.thread_cpu_time();
        sender.deliver_to(receiver)?;
        cost.cpu_times[side.peer() as usize] += SystemClock.thread_cpu_time() - start_cpu_time;
        (side, sender, receiver) = (side.peer(), receiver, sender);
    }
    Ok(cost)
}
