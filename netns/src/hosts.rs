//! The client and server namespaces.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek};

use crate::drop_counters::DropCounters;
use crate::error::{Context, Error};
use crate::namespace::Namespace;
use crate::side::Side;
use crate::tcp::apply_sysctls;

pub struct Hosts {
    pub client: Namespace,
    pub server: Namespace,
    /// The sysctls in effect in both namespaces, without those that routes override.
    pub sysctls: BTreeMap<&'static str, &'static str>,
    netstat_files: [File; 2],
    softnet_stat_file: File,
}

impl Hosts {
    pub fn new() -> Result<Hosts, Error> {
        let create_host = || {
            let namespace = Namespace::new()?;
            // The temporary thread's /proc/thread-self ends with it, but the file stays readable.
            let (sysctls, netstat_file) =
                namespace.run_inside(|| Ok((apply_sysctls()?, open_counter_file("netstat")?)))?;
            Ok::<_, Error>((namespace, sysctls, netstat_file))
        };
        let (client, sysctls, client_netstat_file) = create_host()?;
        let (server, _, server_netstat_file) = create_host()?;
        Ok(Hosts {
            client,
            server,
            sysctls,
            netstat_files: [client_netstat_file, server_netstat_file],
            softnet_stat_file: open_counter_file("softnet_stat")?,
        })
    }

    pub fn namespace(&self, side: Side) -> &Namespace {
        match side {
            Side::Client => &self.client,
            Side::Server => &self.server,
        }
    }

    /// The kernel's counters of packets dropped outside the link model, summed over both hosts.
    pub fn read_drop_counters(&self) -> Result<DropCounters, Error> {
        let mut counters = DropCounters::default();
        for file in &self.netstat_files {
            counters.add_netstat(&read_counter_file(file)?);
        }
        counters.add_softnet_stat(&read_counter_file(&self.softnet_stat_file)?);
        Ok(counters)
    }
}

fn open_counter_file(name: &str) -> Result<File, Error> {
    let path = format!("/proc/thread-self/net/{name}");
    File::open(&path).context(&format!("open {path}"))
}

fn read_counter_file(mut file: &File) -> Result<String, Error> {
    file.rewind().and_then(|()| io::read_to_string(file)).context("read the kernel's drop counters")
}
