//! Encodes the model's stages as the `TCA_OPTIONS` of qdiscs and filters.
//!
//! The structures and constants are those of `linux/pkt_sched.h` and `linux/pkt_cls.h`.

use netlink_packet_core::{DefaultNla, Emitable, NLA_F_NESTED, NlasIterator};
use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use crate::jitter_tables::DirectionConfig;
use crate::model::Loss;

const TCA_NETEM_DELAY_DIST: u16 = 2;
const TCA_NETEM_LOSS: u16 = 5;
const TCA_NETEM_RATE64: u16 = 8;
const TCA_NETEM_LATENCY64: u16 = 10;
const TCA_NETEM_JITTER64: u16 = 11;
const TCA_NETEM_PRNG_SEED: u16 = 14;
const NETEM_LOSS_GE: u16 = 2;
/// The size of `struct tc_netem_qopt`, which precedes netem's attributes.
const NETEM_HEADER_LEN: usize = 24;

const TCA_MATCHALL_ACT: u16 = 2;
const TCA_ACT_KIND: u16 = 1;
const TCA_ACT_OPTIONS: u16 = 2;
const TCA_POLICE_TBF: u16 = 1;
const TCA_POLICE_RATE: u16 = 2;
const TCA_POLICE_RATE64: u16 = 8;
const TC_ACT_SHOT: u32 = 2;
const TC_LINKLAYER_ETHERNET: u8 = 1;
const TC_RTAB_SIZE: usize = 1024;
/// The unit of a policer's burst (`PSCHED_SHIFT`).
pub const TICK_NS: u32 = 64;

pub const NO_PACKET_LIMIT: u32 = i32::MAX as u32;

/// The `TCA_KIND` and `TCA_OPTIONS` of a qdisc or filter.
pub struct Options {
    pub kind: &'static str,
    pub bytes: Vec<u8>,
}

/// A netem for the loss and delay stages. Its seed and initial loss state come from `lane_rng`.
pub fn encode_loss_and_delay(config: &DirectionConfig, lane_rng: &mut Pcg64Mcg) -> Options {
    let shaping = &config.shaping;
    let mut attributes = vec![
        create_u64_attribute(TCA_NETEM_LATENCY64, shaping.delay.as_nanos() as u64),
        create_u64_attribute(TCA_NETEM_JITTER64, shaping.jitter.as_nanos() as u64),
        // netem keeps jittered packets in order only if it has a rate. This one adds no time.
        create_u64_attribute(TCA_NETEM_RATE64, u64::MAX),
        // Kernels before Linux 6.6 ignore it.
        create_u64_attribute(TCA_NETEM_PRNG_SEED, lane_rng.random()),
    ];
    if let Some(table) = &config.jitter_table {
        let entries = table.iter().flat_map(|entry| entry.to_ne_bytes()).collect();
        attributes.push(DefaultNla::new(TCA_NETEM_DELAY_DIST, entries));
    }
    let starts_in_bad_state = shaping.loss.draw_initial_state(lane_rng);
    let bernoulli_loss = match shaping.loss {
        Loss::Bernoulli(probability) => probability,
        Loss::GilbertElliott { good_to_bad, bad_to_good } => {
            attributes.push(encode_gilbert_elliott(good_to_bad, bad_to_good, starts_in_bad_state));
            0.0
        }
    };
    encode_netem(NO_PACKET_LIMIT, bernoulli_loss, &attributes)
}

/// A netem for the rate stage. `max_packets` includes the packet in transmission.
pub fn encode_rate(bytes_per_second: u64, max_packets: u32) -> Options {
    encode_netem(max_packets, 0.0, &[create_u64_attribute(TCA_NETEM_RATE64, bytes_per_second)])
}

/// A `prio` qdisc that sends every packet to its first band. It exists to hold a filter.
pub fn encode_single_band() -> Options {
    // `struct tc_prio_qopt`: the minimum number of bands, and a priority map of 16 zeros.
    Options { kind: "prio", bytes: encode_u32s(&[2, 0, 0, 0, 0]) }
}

/// A filter that passes every packet through a token bucket, and drops those that exceed it.
pub fn encode_policer(bytes_per_second: u64, burst_ticks: u32) -> Options {
    // `struct tc_police`: index, action if exceeded, limit, burst and MTU, then two `tc_ratespec`
    // (of which the peak rate is unused), and three words that only the kernel sets.
    let mut parameters = encode_u32s(&[0, TC_ACT_SHOT, 0, burst_ticks, u32::MAX]);
    parameters.extend([1, TC_LINKLAYER_ETHERNET, 0, 0, 0, 0, 0, 0]);
    parameters.extend(encode_u32s(&[bytes_per_second.try_into().unwrap_or(u32::MAX)]));
    parameters.extend(encode_u32s(&[0; 6]));
    let policer = [
        DefaultNla::new(TCA_POLICE_TBF, parameters),
        // The kernel requires a rate table and a non-zero `cell_log`, but uses neither.
        DefaultNla::new(TCA_POLICE_RATE, vec![0; TC_RTAB_SIZE]),
        create_u64_attribute(TCA_POLICE_RATE64, bytes_per_second),
    ];
    let action = [
        DefaultNla::new(TCA_ACT_KIND, c"police".to_bytes_with_nul().into()),
        nest_attributes(TCA_ACT_OPTIONS, &policer),
    ];
    let action_list = nest_attributes(TCA_MATCHALL_ACT, &[nest_attributes(1, &action)]);
    Options { kind: "matchall", bytes: encode_attributes(&[action_list]) }
}

/// Returns the seed in the options of a netem, if they have one.
pub fn decode_seed(netem_options: &[u8]) -> Option<u64> {
    let mut attributes = NlasIterator::new(netem_options.get(NETEM_HEADER_LEN..)?).ok()?;
    let seed = attributes.find(|attribute| attribute.kind_bare() == TCA_NETEM_PRNG_SEED)?;
    Some(u64::from_ne_bytes(seed.value().try_into().ok()?))
}

fn encode_netem(max_packets: u32, loss_probability: f64, attributes: &[DefaultNla]) -> Options {
    // `struct tc_netem_qopt`: latency, limit, loss, gap, duplicate, jitter.
    let mut bytes = encode_u32s(&[0, max_packets, encode_probability(loss_probability), 0, 0, 0]);
    bytes.extend(encode_attributes(attributes));
    Options { kind: "netem", bytes }
}

fn encode_gilbert_elliott(
    good_to_bad: f64,
    bad_to_good: f64,
    starts_in_bad_state: bool,
) -> DefaultNla {
    // `struct tc_netem_gemodel`: the probabilities of leaving the first and the second state, of
    // delivery in the second, and of loss in the first. netem always starts in the first.
    let probabilities = if starts_in_bad_state {
        [bad_to_good, good_to_bad, 1.0, 1.0]
    } else {
        [good_to_bad, bad_to_good, 0.0, 0.0]
    };
    let model = encode_u32s(&probabilities.map(encode_probability));
    nest_attributes(TCA_NETEM_LOSS, &[DefaultNla::new(NETEM_LOSS_GE, model)])
}

fn encode_probability(probability: f64) -> u32 {
    (probability * f64::from(u32::MAX)).round() as u32
}

fn encode_u32s(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_ne_bytes()).collect()
}

fn encode_attributes(attributes: &[DefaultNla]) -> Vec<u8> {
    let mut bytes = Vec::new();
    attributes.emit(&mut bytes).expect("every attribute is shorter than 64 KiB");
    bytes
}

fn create_u64_attribute(kind: u16, value: u64) -> DefaultNla {
    DefaultNla::new(kind, value.to_ne_bytes().into())
}

fn nest_attributes(kind: u16, attributes: &[DefaultNla]) -> DefaultNla {
    DefaultNla::new(kind | NLA_F_NESTED, encode_attributes(attributes))
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::{Network, Side};

    fn encode_options(network: &Network, lane_seed: u64) -> Vec<u8> {
        let config =
            DirectionConfig { shaping: network.get_shaping(Side::Server), jitter_table: None };
        encode_loss_and_delay(&config, &mut Pcg64Mcg::seed_from_u64(lane_seed)).bytes
    }

    #[test]
    fn netem_seed_is_a_function_of_the_lane_seed() {
        let [first_seed, repeated_seed, other_seed] =
            [1, 1, 2].map(|seed| decode_seed(&encode_options(&Network::default(), seed)).unwrap());
        assert_eq!(first_seed, repeated_seed);
        assert_ne!(first_seed, other_seed);
    }

    #[test]
    fn options_without_a_seed_attribute_decode_to_none() {
        assert_eq!(decode_seed(&encode_rate(125_000, 10).bytes), None);
    }

    #[test]
    fn lanes_start_in_the_bad_state_with_the_mean_loss_probability() {
        let network = Network { loss_pct: 20.0, loss_burst: Some(4.0), ..Network::default() };
        let lane_options: Vec<_> = (0..10_000).map(|seed| encode_options(&network, seed)).collect();
        let count_lanes = |model: [u32; 4]| {
            lane_options.iter().filter(|options| options.ends_with(&encode_u32s(&model))).count()
        };
        let (encoded_quarter, encoded_sixteenth) = (1 << 30, 1 << 28);
        let bad_state_count = count_lanes([encoded_quarter, encoded_sixteenth, u32::MAX, u32::MAX]);
        assert_eq!(
            bad_state_count + count_lanes([encoded_sixteenth, encoded_quarter, 0, 0]),
            10_000
        );
        assert!((1_850..2_150).contains(&bad_state_count), "{bad_state_count}");
    }
}
