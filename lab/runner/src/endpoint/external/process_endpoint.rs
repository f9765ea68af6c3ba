//! An external process as an [`Endpoint`].

use std::io;
use std::time::{Duration, Instant};

use mio::event::Source;
use mio::{Interest, Registry, Token};
use pqlab_stream::{Endpoint, Milestone, Next};

use super::client::ClientProcess;
use super::server_pool::ServerLease;
use crate::endpoint::sample_endpoint::{ProcessUsage, SampleEndpoint};
use crate::error::Error;

pub enum ProcessEndpoint {
    /// Has one event, its exit, after which it reports all of its milestones.
    Client(ClientProcess),
    /// Has no event and reports no milestone.
    Server(ServerLease),
}

impl Endpoint for ProcessEndpoint {
    fn get_event_source(&mut self) -> &mut dyn Source {
        match self {
            ProcessEndpoint::Client(client) => &mut client.exit_notifier,
            // Leaking a zero-sized value allocates nothing.
            ProcessEndpoint::Server(_) => Box::leak(Box::new(NullSource)),
        }
    }

    fn process_input(&mut self, _buffer: &mut [u8]) -> Result<(), pqlab_stream::Error> {
        match self {
            ProcessEndpoint::Client(client) => {
                client.poll_result().map_err(pqlab_stream::Error::External)
            }
            ProcessEndpoint::Server(_) => Ok(()),
        }
    }

    fn flush_output(&mut self) -> Result<Next, pqlab_stream::Error> {
        Ok(self.get_milestone(Milestone::LastByte).map_or(Next::Wait, |_| Next::Done))
    }

    fn get_milestone(&self, milestone: Milestone) -> Option<Instant> {
        let ProcessEndpoint::Client(client) = self else { return None };
        Some(client.launch_time + client.result.times.get(milestone)?)
    }

    fn get_response_body_bytes(&self) -> u64 {
        let ProcessEndpoint::Client(client) = self else { return 0 };
        client.result.body_bytes
    }
}

impl SampleEndpoint for ProcessEndpoint {
    fn runs_on_shard(&self) -> bool {
        false
    }

    fn handle_client_progress(&mut self, metric_count: usize) {
        if let ProcessEndpoint::Server(lease) = self {
            lease.handle_client_progress(metric_count);
        }
    }

    fn collect_usage(&mut self, metrics: &[Duration]) -> Result<Option<ProcessUsage>, Error> {
        match self {
            ProcessEndpoint::Client(client) => client.collect_usage(metrics).map(Some),
            ProcessEndpoint::Server(lease) => Ok(Some(lease.collect_usage(metrics.len()))),
        }
    }
}

struct NullSource;

impl Source for NullSource {
    fn register(&mut self, _: &Registry, _: Token, _: Interest) -> io::Result<()> {
        Ok(())
    }

    fn reregister(&mut self, _: &Registry, _: Token, _: Interest) -> io::Result<()> {
        Ok(())
    }

    fn deregister(&mut self, _: &Registry) -> io::Result<()> {
        Ok(())
    }
}
