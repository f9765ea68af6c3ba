//! Selects the CPUs to measure on, such that a handshake takes the same time on each.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, process};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

const CALLING_THREAD: Pid = Pid::from_raw(0);
/// Cores of one design differ by a few per cent in their maximum frequency. A core that is slower
/// than this fraction of another is of a different class.
const MIN_SPEED_RATIO: f64 = 0.85;

pub struct CpuSelection {
    /// One CPU of each physical core, all of one class. Two hyperthreads of one core would slow
    /// each other, which would inflate the measured cost of cryptography.
    pub cpus: Vec<usize>,
    /// The name of that class, if the machine has more than one.
    pub cpu_class: Option<String>,
    /// The number of CPUs in the process's affinity mask.
    pub allowed_cpu_count: usize,
}

/// The sysfs attributes of one CPU.
struct CpuInfo {
    index: usize,
    is_intel_efficiency_core: bool,
    /// The scheduler's capacity on Arm, or the maximum frequency; 0 if the kernel gives neither.
    relative_speed: u64,
    thread_siblings: Option<String>,
}

pub fn select_cpus() -> nix::Result<CpuSelection> {
    let affinity_mask = sched_getaffinity(CALLING_THREAD)?;
    let allowed_cpus: Vec<_> =
        (0..CpuSet::count()).filter(|&cpu| affinity_mask.is_set(cpu) == Ok(true)).collect();
    let mut selection = select_from_sysfs(Path::new("/sys/devices"), &allowed_cpus);
    // Concurrent runners start on different cores.
    let rotation_offset = process::id() as usize % selection.cpus.len();
    selection.cpus.rotate_left(rotation_offset);
    Ok(selection)
}

pub fn set_cpu_affinity(cpus: &[usize]) -> nix::Result<()> {
    let mut affinity_mask = CpuSet::new();
    cpus.iter().try_for_each(|&cpu| affinity_mask.set(cpu))?;
    sched_setaffinity(CALLING_THREAD, &affinity_mask)
}

/// Selects the fastest class that has a CPU in `allowed_cpus`.
fn select_from_sysfs(devices_directory: &Path, allowed_cpus: &[usize]) -> CpuSelection {
    let mut online_cpus = read_cpu_list(&devices_directory.join("system/cpu/online"));
    online_cpus.extend(allowed_cpus);
    let cpu_classes = group_by_class(read_cpu_infos(devices_directory, online_cpus));
    let is_allowed = |cpu: &&CpuInfo| allowed_cpus.contains(&cpu.index);
    let class_rank = cpu_classes.iter().position(|class| class.iter().any(|cpu| is_allowed(&cpu)));
    let class_rank = class_rank.expect("the affinity mask is not empty");

    let mut candidate_cpus: Vec<_> = cpu_classes[class_rank].iter().filter(is_allowed).collect();
    candidate_cpus.sort_by_key(|cpu| cpu.index);
    let mut seen_cores = HashSet::new();
    candidate_cpus.retain(|cpu| {
        cpu.thread_siblings.as_ref().is_none_or(|sibling_list| seen_cores.insert(sibling_list))
    });
    CpuSelection {
        cpus: candidate_cpus.iter().map(|cpu| cpu.index).collect(),
        cpu_class: (cpu_classes.len() > 1).then(|| match class_rank {
            0 => "performance".into(),
            1 => "efficiency".into(),
            _ => format!("efficiency-{class_rank}"),
        }),
        allowed_cpu_count: allowed_cpus.len(),
    }
}

fn read_cpu_infos(devices_directory: &Path, indices: HashSet<usize>) -> Vec<CpuInfo> {
    let intel_efficiency_cores = read_cpu_list(&devices_directory.join("cpu_atom/cpus"));
    // x86 kernels report the same capacity for cores that differ, and on Arm cores of different
    // designs can have the same frequency.
    let speed_file_name =
        if cfg!(target_arch = "x86_64") { "cpufreq/cpuinfo_max_freq" } else { "cpu_capacity" };
    let read_info = |index| {
        let directory = devices_directory.join(format!("system/cpu/cpu{index}"));
        let read_attribute = |name| fs::read_to_string(directory.join(name)).ok();
        CpuInfo {
            index,
            is_intel_efficiency_core: intel_efficiency_cores.contains(&index),
            relative_speed: read_attribute(speed_file_name)
                .and_then(|file_content| file_content.trim().parse().ok())
                .unwrap_or(0),
            thread_siblings: read_attribute("topology/thread_siblings_list"),
        }
    };
    indices.into_iter().map(read_info).collect()
}

/// Returns the classes, fastest first.
fn group_by_class(mut cpus: Vec<CpuInfo>) -> Vec<Vec<CpuInfo>> {
    cpus.sort_by_key(|cpu| (cpu.is_intel_efficiency_core, u64::MAX - cpu.relative_speed));
    let mut cpu_classes: Vec<Vec<CpuInfo>> = Vec::new();
    for cpu in cpus {
        match cpu_classes.last_mut() {
            Some(class)
                if class[0].is_intel_efficiency_core == cpu.is_intel_efficiency_core
                    && cpu.relative_speed as f64
                        >= MIN_SPEED_RATIO * class[0].relative_speed as f64 =>
            {
                class.push(cpu)
            }
            _ => cpu_classes.push(vec![cpu]),
        }
    }
    cpu_classes
}

/// Reads a list such as `0-3,8`. A missing file is an empty list.
fn read_cpu_list(path: &Path) -> HashSet<usize> {
    let parse_range = |range: &str| {
        let (first_cpu, last_cpu) = range.split_once('-').unwrap_or((range, range));
        Some(first_cpu.parse::<usize>().ok()?..=last_cpu.parse().ok()?)
    };
    let file_content = fs::read_to_string(path).unwrap_or_default();
    file_content.trim().split(',').filter_map(parse_range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each CPU is `(speed, thread siblings)`. Returns the selected CPUs and their class.
    fn select_cpus_from_mock_sysfs(
        cpus: &[(u64, &str)],
        intel_efficiency_cores: &str,
        allowed_cpus: &[usize],
    ) -> (Vec<usize>, Option<String>) {
        let devices_directory = tempfile::tempdir().unwrap();
        let write_file = |name: String, content: String| {
            let path = devices_directory.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content + "\n").unwrap();
        };
        write_file("system/cpu/online".into(), format!("0-{}", cpus.len() - 1));
        write_file("cpu_atom/cpus".into(), intel_efficiency_cores.into());
        for (index, (relative_speed, thread_siblings)) in cpus.iter().enumerate() {
            let directory = format!("system/cpu/cpu{index}");
            write_file(format!("{directory}/cpufreq/cpuinfo_max_freq"), relative_speed.to_string());
            write_file(format!("{directory}/cpu_capacity"), relative_speed.to_string());
            write_file(
                format!("{directory}/topology/thread_siblings_list"),
                thread_siblings.to_string(),
            );
        }
        let selection = select_from_sysfs(devices_directory.path(), allowed_cpus);
        (selection.cpus, selection.cpu_class)
    }

    #[test]
    fn intel_efficiency_cores_are_used_only_when_no_performance_core_is_allowed() {
        let cpus =
            [(4700, "0-1"), (4700, "0-1"), (4900, "2-3"), (4900, "2-3"), (4600, "4"), (4600, "5")];
        let select_from_allowed =
            |allowed_cpus| select_cpus_from_mock_sysfs(&cpus, "4-5", allowed_cpus);
        assert_eq!(
            select_from_allowed(&[0, 1, 2, 3, 4, 5]),
            (vec![0, 2], Some("performance".into()))
        );
        assert_eq!(select_from_allowed(&[4, 5]), (vec![4, 5], Some("efficiency".into())));
    }

    #[test]
    fn slower_cores_form_separate_classes() {
        let cpus = [(380, "0"), (800, "1"), (1024, "2"), (1024, "3")];
        let select_from_allowed =
            |allowed_cpus| select_cpus_from_mock_sysfs(&cpus, "", allowed_cpus);
        assert_eq!(select_from_allowed(&[0, 1, 2, 3]), (vec![2, 3], Some("performance".into())));
        assert_eq!(select_from_allowed(&[0]), (vec![0], Some("efficiency-2".into())));
    }

    #[test]
    fn uniform_cores_have_no_class() {
        let cpus = [(4700, "0,2"), (4900, "1,3"), (4700, "0,2"), (4900, "1,3")];
        assert_eq!(select_cpus_from_mock_sysfs(&cpus, "", &[1, 2, 3]), (vec![1, 2], None));
    }
}
