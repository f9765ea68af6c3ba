//! Descriptor and memory limits. Both are allocated before measuring starts.

use std::os::fd::{FromRawFd, OwnedFd};
use std::{fs, io};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

const MAX_SOCKET_MEMORY_BYTES: u64 = 512 << 20;

/// Raises the limit on open files toward `requested_count`, and returns the new limit.
pub fn reserve_descriptors(requested_count: u64) -> nix::Result<usize> {
    let (soft_limit, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let descriptor_limit = requested_count.max(soft_limit).min(hard_limit);
    setrlimit(Resource::RLIMIT_NOFILE, descriptor_limit, hard_limit)?;
    // Growing the descriptor table stalls a threaded process for milliseconds, so grow it now.
    let max_descriptor = descriptor_limit.min(requested_count) as i32 - 1;
    let descriptor = fcntl(io::stdout(), FcntlArg::F_DUPFD_CLOEXEC(max_descriptor))?;
    // SAFETY: the descriptor was just created, and nothing else owns it.
    drop(unsafe { OwnedFd::from_raw_fd(descriptor) });
    Ok(descriptor_limit as usize)
}

/// The bytes that all open connections may hold: half of the lowest `tcp_mem` threshold, above
/// which the kernel starts to shrink TCP's buffers. Only the host's namespace has that sysctl.
pub fn read_socket_memory_limit() -> u64 {
    let page_count = fs::read_to_string("/proc/sys/net/ipv4/tcp_mem")
        .ok()
        .and_then(|thresholds| thresholds.split('\t').next()?.parse::<u64>().ok());
    page_count.map_or(MAX_SOCKET_MEMORY_BYTES, |count| {
        (count * procfs::page_size() / 2).min(MAX_SOCKET_MEMORY_BYTES)
    })
}

/// Stops the allocator from returning memory to the kernel, which would cause page faults during
/// later samples.
pub fn disable_heap_trimming() {
    // SAFETY: `mallopt` takes no pointers.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 16 << 20);
        libc::mallopt(libc::M_TOP_PAD, 4 << 20);
    }
}
