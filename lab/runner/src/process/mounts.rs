//! Private mount namespaces.

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};

/// Hides from the host whatever the calling thread and its descendants mount from now on.
pub fn unshare_mounts() -> nix::Result<()> {
    const NULL_ARGUMENT: Option<&str> = None;
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(NULL_ARGUMENT, "/", NULL_ARGUMENT, MsFlags::MS_REC | MsFlags::MS_SLAVE, NULL_ARGUMENT)
}
