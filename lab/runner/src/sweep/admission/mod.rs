//! Decides when each connection starts: as soon as it would not delay the others.
//!
//! Admission works on predictions, and no result depends on them. A wrong one costs only time,
//! since every attempt is validated.

mod controller;
mod cpu_reservations;
mod feedback;
mod load_controller;
mod utilization_controller;

pub use controller::{Admission, AdmissionController};
pub use feedback::{TimelineRecorder, classify_lag, classify_result};
pub use load_controller::LagFeedback;
