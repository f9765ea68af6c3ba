//! Loads iproute2's jitter distribution tables, which both links use.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::{env, fs};

use crate::error::Error;
use crate::model::{Distribution, JitterTable, Shaping};
use crate::network::Network;
use crate::side::Side;

/// The parameters of one direction, with the table of its jitter distribution if it needs one.
#[derive(Clone)]
pub struct DirectionConfig {
    pub shaping: Shaping,
    pub jitter_table: Option<JitterTable>,
}

/// Returns the configuration of each of `networks`, indexed by sender.
pub fn load_direction_configs(networks: &[Network]) -> Result<Vec<[DirectionConfig; 2]>, Error> {
    let mut cache = JitterTableCache::default();
    let load_configs = |network: &Network| {
        let [uplink, downlink] = Side::BOTH.map(|sender| {
            let shaping = network.get_shaping(sender);
            cache.get_table(&shaping).map(|jitter_table| DirectionConfig { shaping, jitter_table })
        });
        Ok([uplink?, downlink?])
    };
    networks.iter().map(load_configs).collect()
}

/// The tables that have been read, by name.
#[derive(Default)]
struct JitterTableCache(HashMap<&'static str, JitterTable>);

impl JitterTableCache {
    /// Returns `None` if `shaping` has no jitter or uniform jitter, which need no table.
    fn get_table(&mut self, shaping: &Shaping) -> Result<Option<JitterTable>, Error> {
        let name = match shaping.distribution {
            _ if shaping.jitter.is_zero() => return Ok(None),
            Distribution::Uniform => return Ok(None),
            Distribution::Normal => "normal",
            Distribution::Pareto => "pareto",
            Distribution::Paretonormal => "paretonormal",
        };
        Ok(Some(match self.0.entry(name) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(read_table(name)?).clone(),
        }))
    }
}

fn read_table(name: &str) -> Result<JitterTable, Error> {
    let multiarch_directory = format!("/usr/lib/{}-linux-gnu/tc", env::consts::ARCH);
    let default_directories =
        [multiarch_directory.as_str(), "/usr/lib/tc", "/usr/lib64/tc", "/usr/share/tc"];
    let file_name = format!("{name}.dist");
    env::var_os("TC_LIB_DIR")
        .map(PathBuf::from)
        .into_iter()
        .chain(default_directories.map(PathBuf::from))
        .find_map(|directory| parse_table(&fs::read_to_string(directory.join(&file_name)).ok()?))
        .ok_or_else(|| Error::Parameter {
            key: "jitter_distribution",
            message: format!(
                "iproute2's table {file_name} was not found: install tc, or set TC_LIB_DIR to \
                 the directory that contains it"
            ),
        })
}

fn parse_table(text: &str) -> Option<JitterTable> {
    let entries =
        text.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_ascii_whitespace);
    let table: JitterTable = entries.map(|entry| entry.parse().ok()).collect::<Option<_>>()?;
    (!table.is_empty()).then_some(table)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_pcg::Pcg64Mcg;

    use super::*;
    use crate::model::Pipeline;

    /// The standard deviation of the one-way delay, with a round-trip jitter of 8 ms.
    fn measure_deviation_ms(jitter_distribution: Distribution) -> f64 {
        let network = Network { jitter_ms: 8.0, jitter_distribution, ..Network::default() };
        let shaping = network.get_shaping(Side::Client);
        let table = JitterTableCache::default().get_table(&shaping).unwrap();
        let mut pipeline = Pipeline::new(&shaping, table, &mut Pcg64Mcg::seed_from_u64(1));
        let squared_offsets = (0..100_000).map(|index| index * 1_000_000_000).map(|send_time| {
            let delay = pipeline.enqueue((), 66, send_time, 0).unwrap().delay_exit_time - send_time;
            (delay as f64 / 1e6 - network.rtt_ms / 2.0).powi(2)
        });
        (squared_offsets.sum::<f64>() / 100_000.0).sqrt()
    }

    #[test]
    fn each_direction_gets_half_the_jitter() {
        assert!((measure_deviation_ms(Distribution::Normal) - 4.0).abs() < 0.05);
        assert!((measure_deviation_ms(Distribution::Uniform) - 4.0 / 3f64.sqrt()).abs() < 0.05);
    }
}
