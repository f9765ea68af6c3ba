//! External programs, run so that none of their processes outlives the runner.
//!
//! Each runs under a copy of this binary that is the init process of a new PID namespace. When an
//! init process exits, Linux kills every process in its namespace, daemons included.

mod child;
mod client_monitor;
mod init;
mod mounts;
mod schedstat;

pub use child::{NamespacedChild, Role, build_init_command, drop_realtime_priority};
pub use client_monitor::ClientUsage;
pub use init::InitOptions;
pub use mounts::unshare_mounts;
pub use schedstat::ThreadUsage;
