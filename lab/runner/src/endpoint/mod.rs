//! The endpoints of a sample: builtin ones, which run on the shard's thread, and external programs.

pub mod builtin;
pub mod external;
mod sample_endpoint;

pub use sample_endpoint::{Endpoints, ProcessUsage, SampleEndpoint};
