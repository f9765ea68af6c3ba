//! Seeded property tests.

use std::time::SystemTime;

use pqlab_tls::Connection;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::script::{self, ACTION_COUNT, SEND_VALID_MESSAGE, encode_step};
use crate::support::scripted_peer::Role;

fn generate_role() -> impl Strategy<Value = Role> {
    prop_oneof![Just(Role::Client), Just(Role::Server)]
}

fn generate_step() -> impl Strategy<Value = Vec<u8>> {
    // Small values are favoured, since they form valid message types, lengths and offsets.
    let argument = vec(prop_oneof![3 => 0..26u8, 1 => any::<u8>()], 0..8);
    prop_oneof![
        3 => Just(encode_step(SEND_VALID_MESSAGE, &[])),
        1 => (0..ACTION_COUNT, argument).prop_map(|(action, argument)| encode_step(action, &argument)),
    ]
}

/// Transfers all pending output, in reads whose lengths cycle through `read_sizes`.
fn transfer_in_chunks(
    sender: &mut Connection,
    receiver: &mut Connection,
    read_sizes: &[usize],
    received_bytes: &mut Vec<u8>,
) {
    for &size in read_sizes.iter().cycle() {
        let len = size.min(sender.outgoing().len());
        receiver.receive(&sender.outgoing()[..len]).unwrap();
        sender.consume_outgoing(len);
        // Consume only part of the plaintext, so that new data is appended to a non-empty buffer.
        let consumed_len = receiver.plaintext().len().min(size / 2 + 1);
        received_bytes.extend(&receiver.plaintext()[..consumed_len]);
        receiver.consume_plaintext(consumed_len);
        if len == 0 && consumed_len == 0 {
            break;
        }
    }
}

#[test]
fn every_fuzz_seed_completes_a_connection() {
    for subject in [Role::Client, Role::Server] {
        for seed in script::generate_seeds(subject) {
            let peer = script::run_script(subject, &seed).unwrap();
            assert!(peer.subject.peer_closed() && peer.subject.plaintext() == b"!");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(8446),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_script_violates_api_contracts(subject in generate_role(), scenario: u8, steps in vec(generate_step(), 0..14)) {
        script::run_script(subject, &[vec![scenario], steps.concat()].concat());
    }

    #[test]
    fn messages_may_be_fragmented_at_any_offset(
        subject in generate_role(),
        scenario in 0..8usize,
        record_size in 1..300usize,
        read_size in 1..300usize,
    ) {
        let scenario = &script::get_scenarios(subject)[scenario];
        let mut peer = scenario.start();
        peer.read_size = read_size;
        for message in &scenario.messages {
            peer.send_fragmented(&peer.adapt_message(message), record_size).unwrap();
        }
        prop_assert!(peer.subject.is_established());
    }

    #[test]
    fn data_is_intact_for_any_write_and_read_sizes(
        scenario in 0..8usize,
        read_sizes in vec(prop_oneof![1..10usize, 1..20_000usize], 1..5),
        writes in vec((0..20_000usize, any::<bool>()), 0..4),
    ) {
        let (mut client, mut server) = script::get_scenarios(Role::Client)[scenario].peers.connect(SystemTime::now()).unwrap();
        let (mut sent_bytes, mut received_bytes) = (Vec::new(), Vec::new());
        while !server.is_established() {
            transfer_in_chunks(&mut client, &mut server, &read_sizes, &mut received_bytes);
            transfer_in_chunks(&mut server, &mut client, &read_sizes, &mut received_bytes);
        }
        for (len, should_update_keys) in writes {
            let data: Vec<u8> = (0..len).map(|i| (i % 251) as u8).collect();
            server.send(&data).unwrap();
            sent_bytes.extend(data);
            if should_update_keys {
                server.update_keys().unwrap();
            }
        }
        transfer_in_chunks(&mut server, &mut client, &read_sizes, &mut received_bytes);
        prop_assert!(received_bytes == sent_bytes);
    }
}
