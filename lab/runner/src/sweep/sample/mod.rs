//! The two endpoints of one connection, and the row that describes them.

mod connection;
mod row;
mod trace;

pub use connection::{Connection, METRIC_MILESTONES};
pub use row::build_row;
pub use trace::TraceRecorder;
