//! A background thread that configures lanes, so that the measuring thread never blocks on it.
//!
//! `lanes.sh` creates the devices and routes, and netlink installs the qdiscs. No step of a
//! renewal lists the existing lanes.

use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::{iter, thread};

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::batch_shell::BatchShell;
use super::netlink::TcSocket;
use super::qdiscs::install_qdiscs;
use crate::error::{Context, Error};
use crate::jitter_tables::DirectionConfig;
use crate::namespace::Namespace;

/// The maximum number of lanes that share one round trip to the shells.
pub const MAX_BATCH_SIZE: usize = 64;

pub struct LaneRequest {
    pub lane_index: usize,
    /// The number of earlier configurations of the lane.
    pub generation: u32,
    pub seed: u64,
    /// Indexed by sender.
    pub configs: [DirectionConfig; 2],
    /// Shell commands that print commands for `ip`, in the router's and the client's namespace.
    pub router_script: String,
    pub client_script: String,
}

/// Completes requests in order. The thread exits when this is dropped, or at its first error.
pub struct Provisioner {
    requests: Sender<LaneRequest>,
    /// The size of each completed batch.
    completions: Receiver<Result<usize, Error>>,
    pub submitted_count: usize,
    pub completed_count: usize,
}

impl Provisioner {
    pub fn start(router: &Namespace, client: &Namespace) -> Result<Provisioner, Error> {
        let (router, client) = (router.try_clone()?, client.try_clone()?);
        let (requests, request_receiver) = mpsc::channel();
        let (completion_sender, completions) = mpsc::channel();
        thread::spawn(move || {
            if let Err(error) =
                serve_requests(&router, &client, &request_receiver, &completion_sender)
            {
                let _ = completion_sender.send(Err(error));
            }
        });
        Ok(Provisioner { requests, completions, submitted_count: 0, completed_count: 0 })
    }

    pub fn submit(&mut self, request: LaneRequest) {
        // Sending fails only if the thread has exited, which `poll` reports.
        let _ = self.requests.send(request);
        self.submitted_count += 1;
    }

    /// Updates `completed_count` without blocking.
    pub fn poll(&mut self) -> Result<(), Error> {
        loop {
            match self.completions.try_recv() {
                Ok(batch_size) => self.completed_count += batch_size?,
                Err(TryRecvError::Empty) => return Ok(()),
                Err(error) => return Err(std::io::Error::other(error)).context("configure a lane"),
            }
        }
    }
}

fn serve_requests(
    router: &Namespace,
    client: &Namespace,
    requests: &Receiver<LaneRequest>,
    completions: &Sender<Result<usize, Error>>,
) -> Result<(), Error> {
    // The shells inherit the scheduling policy.
    lower_thread_priority();
    router.enter()?;
    let (mut router_shell, mut client_shell) =
        (BatchShell::start(router)?, BatchShell::start(client)?);
    let socket = TcSocket::open().context("open a netlink socket")?;
    for first_request in requests {
        let batch: Vec<_> =
            iter::once(first_request).chain(requests.try_iter()).take(MAX_BATCH_SIZE).collect();
        // Routes come first: without the old ones, no stale packet can enter the new qdiscs.
        router_shell
            .run_script(&batch.iter().map(|lane| &*lane.router_script).collect::<String>())?;
        client_shell
            .run_script(&batch.iter().map(|lane| &*lane.client_script).collect::<String>())?;
        for request in &batch {
            let mut lane_rng = Pcg64Mcg::seed_from_u64(request.seed);
            for (prefix, config) in iter::zip(["up", "down"], &request.configs) {
                let device = format!("{prefix}{}", request.lane_index);
                install_qdiscs(&socket, &device, request.generation, config, &mut lane_rng)?;
            }
        }
        let _ = completions.send(Ok(batch.len()));
    }
    Ok(())
}

/// Lets the measuring threads preempt the calling thread. Real-time threads preempt `SCHED_OTHER`;
/// where that policy is not permitted, they preempt only `SCHED_IDLE`.
fn lower_thread_priority() {
    let set_policy = |policy, sched_priority| {
        // SAFETY: the pointer is to a `sched_param` that outlives the call.
        unsafe { libc::sched_setscheduler(0, policy, &libc::sched_param { sched_priority }) == 0 }
    };
    let is_realtime_permitted = set_policy(libc::SCHED_FIFO, 1);
    set_policy(if is_realtime_permitted { libc::SCHED_OTHER } else { libc::SCHED_IDLE }, 0);
}
