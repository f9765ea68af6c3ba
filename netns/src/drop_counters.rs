//! Named counters of packets that the host dropped outside the link model.

use std::collections::BTreeMap;
use std::fmt;

/// The `TcpExt` counters of packets dropped, or buffers pruned, for lack of memory or queue space.
const TCP_COUNTER_NAMES: &[&str] = &[
    "ListenOverflows",
    "OfoPruned",
    "RcvPruned",
    "TCPAbortOnMemory",
    "TCPBacklogDrop",
    "TCPMemoryPressures",
    "TCPOFODrop",
    "TCPRcvQDrop",
    "TCPReqQFullDrop",
];

/// Displays as `TCPBacklogDrop +3, SoftnetDropped +1`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DropCounters(BTreeMap<&'static str, u64>);

impl DropCounters {
    /// Adds `count` to the counter `name`.
    pub fn add(&mut self, name: &'static str, count: u64) {
        if count > 0 {
            *self.0.entry(name).or_default() += count;
        }
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// The increase of each counter since `earlier_counters`, or `None` if no counter increased.
    pub fn get_increase_since(&self, earlier_counters: &DropCounters) -> Option<DropCounters> {
        let mut increase = DropCounters::default();
        for (&name, &count) in &self.0 {
            increase.add(
                name,
                count.saturating_sub(earlier_counters.0.get(name).copied().unwrap_or(0)),
            );
        }
        (!increase.0.is_empty()).then_some(increase)
    }

    /// `/proc/net/netstat` starts with a line of `TcpExt` names and a line of their values.
    pub(crate) fn add_netstat(&mut self, netstat: &str) {
        let mut lines = netstat.lines().map(str::split_ascii_whitespace);
        let (Some(names), Some(values)) = (lines.next(), lines.next()) else {
            return;
        };
        for (name, value) in names.zip(values) {
            if let Some(name) = TCP_COUNTER_NAMES.iter().find(|&&known_name| known_name == name) {
                self.add(name, value.parse().unwrap_or(0));
            }
        }
    }

    /// `/proc/net/softnet_stat` has one line per CPU, whose second field is a hexadecimal count
    /// of packets dropped from the input backlog.
    pub(crate) fn add_softnet_stat(&mut self, softnet_stat: &str) {
        let parse_line = |line: &str| u64::from_str_radix(line.split(' ').nth(1)?, 16).ok();
        self.add("SoftnetDropped", softnet_stat.lines().filter_map(parse_line).sum());
    }
}

impl fmt::Display for DropCounters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<_> =
            self.0.iter().map(|(name, count)| format!("{name} +{count}")).collect();
        f.write_str(&entries.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_drop_counters_are_parsed() {
        let mut counters = DropCounters::default();
        counters.add_netstat(
            "TcpExt: DelayedACKs RcvPruned TCPBacklogDrop\nTcpExt: 900 2 3\nIpExt: InOctets\nIpExt: 7\n",
        );
        counters.add_softnet_stat("0000ffff 0000000a 00000001\n00000001 00000010 00000000\n");
        assert_eq!(counters.to_string(), "RcvPruned +2, SoftnetDropped +26, TCPBacklogDrop +3");
    }

    #[test]
    fn increase_names_only_the_counters_that_changed() {
        let mut earlier_counters = DropCounters::default();
        earlier_counters.add("RcvPruned", 2);
        assert_eq!(earlier_counters.get_increase_since(&earlier_counters), None);
        let mut later_counters = earlier_counters.clone();
        later_counters.add("TCPBacklogDrop", 3);
        assert_eq!(
            later_counters.get_increase_since(&earlier_counters).unwrap().to_string(),
            "TCPBacklogDrop +3"
        );
    }
}
