//! CPU selection, priority, timers and resource limits. Nothing here changes a host setting.

mod clock;
mod cpu_affinity;
mod cpu_quota;
mod idle_inhibitor;
mod packet_cost;
mod precise_sleep;
mod priority;
mod resource_limits;

pub use clock::{Clock, SystemClock};
pub use cpu_affinity::{CpuSelection, select_cpus, set_cpu_affinity};
pub use cpu_quota::read_cpu_quota;
pub use idle_inhibitor::IdleInhibitor;
pub use packet_cost::estimate_packet_cpu_time;
pub use precise_sleep::{PreciseTimer, SleepResult};
pub use priority::Priority;
pub use resource_limits::{disable_heap_trimming, read_socket_memory_limit, reserve_descriptors};
