//! Selection of a link implementation.

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::hosts::Hosts;
use crate::link::Link;
use crate::netem::{self, NetemLink};
use crate::network::Network;
use crate::userspace::UserspaceLink;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkKind {
    /// The default: the userspace link.
    Auto,
    Netem,
    Userspace,
}

impl LinkKind {
    /// Replaces `Auto`, and fails if this kernel lacks the requested link.
    pub fn resolve(self) -> Result<LinkKind, Error> {
        match self {
            LinkKind::Netem if netem::is_available()? => Ok(LinkKind::Netem),
            LinkKind::Netem => Err(Error::NoNetem),
            LinkKind::Auto | LinkKind::Userspace => Ok(LinkKind::Userspace),
        }
    }

    /// Whether the same lane seed gives the same loss and jitter draws. For netem this probes
    /// the kernel, which needs the capability to create namespaces.
    pub fn is_seeded(self) -> Result<bool, Error> {
        match self {
            LinkKind::Netem => netem::supports_seed(),
            LinkKind::Auto | LinkKind::Userspace => Ok(true),
        }
    }

    /// Whether an endpoint's thread CPU time excludes the processing of other lanes' packets.
    /// netem forwards packets in timer interrupts, which are charged to the interrupted thread.
    pub fn isolates_cpu_time(self, is_serial: bool) -> bool {
        self != LinkKind::Netem || is_serial
    }

    /// Connects `hosts` with up to `max_lanes` lanes, each of which can emulate any of `networks`.
    pub fn create_link(
        self,
        hosts: &Hosts,
        networks: &[Network],
        max_lanes: usize,
    ) -> Result<Box<dyn Link>, Error> {
        Ok(match self {
            LinkKind::Netem => Box::new(NetemLink::new(hosts, networks, max_lanes)?),
            LinkKind::Auto | LinkKind::Userspace => {
                Box::new(UserspaceLink::new(hosts, networks, max_lanes)?)
            }
        })
    }
}
