//! The cgroup CPU quota of this process.

use std::fs;
use std::path::Path;

use procfs::process::Process;

/// The lowest quota of this process's cgroup and its ancestors, in CPUs.
///
/// `std::thread::available_parallelism` rounds a quota to a whole number of CPUs, at least 1, so it
/// cannot tell half a CPU from an unlimited one.
pub fn read_cpu_quota() -> Option<f64> {
    let process = Process::myself().ok()?;
    let cgroups = process.cgroups().ok()?.0;
    let mut quotas = Vec::new();
    for mount in process.mountinfo().ok()? {
        let is_version_1 = mount.fs_type == "cgroup" && mount.super_options.contains_key("cpu");
        let cgroup = cgroups.iter().find(|cgroup| match is_version_1 {
            true => cgroup.controllers.iter().any(|name| name == "cpu"),
            false => mount.fs_type == "cgroup2" && cgroup.hierarchy == 0,
        });
        let path =
            cgroup.and_then(|cgroup| Path::new(&cgroup.pathname).strip_prefix(&mount.root).ok());
        let ancestors = path.into_iter().flat_map(Path::ancestors);
        quotas
            .extend(ancestors.filter_map(|path| read_cgroup_quota(&mount.mount_point.join(path))));
    }
    quotas.into_iter().min_by(f64::total_cmp)
}

fn read_cgroup_quota(directory: &Path) -> Option<f64> {
    let read_file = |name| fs::read_to_string(directory.join(name)).ok();
    let quota_text = read_file("cpu.max")
        .or_else(|| Some(read_file("cpu.cfs_quota_us")? + &read_file("cpu.cfs_period_us")?))?;
    // No limit is `max` in version 2 and `-1` in version 1. Neither parses.
    let mut quota_and_period_us =
        quota_text.split_whitespace().map(|field| field.parse::<u64>().ok());
    Some(quota_and_period_us.next()?? as f64 / quota_and_period_us.next()?? as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_quota_from_files(files: &[(&str, &str)]) -> Option<f64> {
        let directory = tempfile::tempdir().unwrap();
        for (name, content) in files {
            fs::write(directory.path().join(name), content).unwrap();
        }
        read_cgroup_quota(directory.path())
    }

    #[test]
    fn cpu_quota_is_parsed_for_cgroup_v1_and_v2() {
        assert_eq!(read_quota_from_files(&[("cpu.max", "150000 100000\n")]), Some(1.5));
        assert_eq!(read_quota_from_files(&[("cpu.max", "max 100000\n")]), None);
        for (quota, expected_quota) in [("50000\n", Some(0.5)), ("-1\n", None)] {
            let files = [("cpu.cfs_quota_us", quota), ("cpu.cfs_period_us", "100000\n")];
            assert_eq!(read_quota_from_files(&files), expected_quota);
        }
    }
}
