//! What a sweep needs of an [`Endpoint`] to decide whether a sample is valid.

use std::time::{Duration, Instant};

use pqlab_stream::Endpoint;

use crate::error::Error;

/// The defaults are those of an endpoint that runs on the shard's thread.
pub trait SampleEndpoint: Endpoint {
    /// If false, its steps only collect the results of another process, so they carry no lag, and
    /// its times are not on the shard's clock.
    fn runs_on_shard(&self) -> bool {
        true
    }

    /// Called after each step of the client, with the number of its metrics reached so far.
    fn handle_client_progress(&mut self, _metric_count: usize) {}

    /// Called once the sample has ended, with the client's metrics in order. An error is a fault
    /// of the run, not of the sample.
    fn collect_usage(&mut self, _metrics: &[Duration]) -> Result<Option<ProcessUsage>, Error> {
        Ok(None)
    }
}

/// The CPU usage of an external process during one sample.
#[derive(Default)]
pub struct ProcessUsage {
    pub cpu_time: Duration,
    /// For each of the client's metrics, how long the process had waited for a CPU until then.
    pub wait_times: Vec<Duration>,
    /// Includes waits that are in no metric, such as those of start-up.
    pub total_wait_time: Duration,
    /// Whether the program runs in threads whose waits cannot be read.
    pub has_unobserved_waits: bool,
}

/// The endpoints of a sample that has just started.
pub struct Endpoints {
    /// The time just before the client's first system call for the connection.
    pub start_time: Instant,
    pub client: Box<dyn SampleEndpoint>,
    /// `None` for the builtin server, which exists only once it has accepted the connection.
    pub server: Option<Box<dyn SampleEndpoint>>,
}
