//! How the host's CPUs, descriptors and socket memory are divided among the shards.

use std::sync::Arc;

use crate::error::Error;
use crate::host::{self, CpuSelection};

/// Each shard has packet rings of some tens of megabytes.
const MAX_SHARDS: usize = 32;
const MAX_LANES_PER_SHARD: usize = 8192;
/// For each shard, the descriptors that belong to no connection.
const RESERVED_DESCRIPTORS: usize = 64;

pub struct Resources {
    /// Indexed by shard.
    pub shard_cpus: Vec<usize>,
    /// For external programs. If empty, they run on their shard's CPU.
    pub external_cpus: Vec<usize>,
    /// The cgroup quota in CPUs, if it is lower than the affinity mask allows.
    pub cpu_quota: Option<f64>,
    pub lanes_per_shard: usize,
    pub socket_memory_bytes: u64,
}

impl Resources {
    /// The calling thread must be in the host's network namespace.
    pub fn reserve(is_serial: bool, has_commands: bool) -> Result<Resources, Error> {
        host::disable_heap_trimming();
        let CpuSelection { mut cpus, allowed_cpu_count, .. } = host::select_cpus()?;
        let cpu_quota = host::read_cpu_quota().filter(|&quota| quota < allowed_cpu_count as f64);
        cpus.truncate(cpu_quota.map_or(usize::MAX, |quota| (quota as usize).max(1)));
        // External programs get half of the CPUs, where no real-time thread can preempt them.
        let max_shard_count = match (is_serial, has_commands) {
            (true, _) => 1,
            (false, true) => cpus.len() / 2,
            (false, false) => cpus.len(),
        };
        let remaining_cpus = cpus.split_off(max_shard_count.clamp(1, MAX_SHARDS));
        let requested_count = cpus.len() * (2 * MAX_LANES_PER_SHARD + RESERVED_DESCRIPTORS);
        let descriptors_per_shard = host::reserve_descriptors(requested_count as u64)? / cpus.len();
        let lane_count = descriptors_per_shard.saturating_sub(RESERVED_DESCRIPTORS) / 2;
        Ok(Resources {
            shard_cpus: cpus,
            external_cpus: if has_commands { remaining_cpus } else { Vec::new() },
            cpu_quota,
            lanes_per_shard: lane_count.clamp(1, MAX_LANES_PER_SHARD),
            socket_memory_bytes: host::read_socket_memory_limit(),
        })
    }

    /// The CPUs of one shard's external programs. No two shards have one in common.
    pub fn get_external_cpus(&self, shard_index: usize) -> Arc<[usize]> {
        match &self.external_cpus[..] {
            [] => [self.shard_cpus[shard_index]].into(),
            cpus => cpus.iter().skip(shard_index).step_by(self.shard_cpus.len()).copied().collect(),
        }
    }

    /// The CPUs that one shard keeps out of idle states. A spinner's time counts against a cgroup
    /// quota, so there are none unless the quota leaves a CPU for the rest of the cgroup.
    pub fn get_spinner_cpus(&self, shard_index: usize, shard_count: usize) -> Vec<usize> {
        let spinner_count = shard_count + self.external_cpus.len();
        if self.cpu_quota.is_some_and(|quota| quota < spinner_count as f64 + 1.0) {
            return Vec::new();
        }
        let mut cpus =
            [&[self.shard_cpus[shard_index]], &*self.get_external_cpus(shard_index)].concat();
        cpus.dedup();
        cpus
    }

    /// The fraction of its CPU that each shard may use.
    pub fn get_cpu_fraction(&self, shard_count: usize) -> f64 {
        self.cpu_quota.map_or(1.0, |quota| (quota / shard_count as f64).min(1.0))
    }
}
