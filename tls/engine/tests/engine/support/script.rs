//! Interprets arbitrary bytes as a script for the scripted peer, in property tests and fuzzing.
//!
//! A script is a scenario index followed by steps: an action, a 16-bit length and that many bytes.

use std::sync::LazyLock;

use pqlab_tls::{Alert, Error, Profile};

use super::scripted_peer::{Role, Scenario, ScriptedPeer};
use super::wire::*;

/// The next valid message, in records of the size given, if any.
pub const SEND_VALID_MESSAGE: u8 = 0;
/// The next valid message, spliced: a 16-bit offset, a count to remove, and bytes to put there.
const SPLICE_MESSAGE: u8 = 1;
/// A type and a body, in place of the next valid message.
const REPLACE_MESSAGE: u8 = 2;
const INSERT_MESSAGE: u8 = 3;
const SKIP_MESSAGE: u8 = 4;
/// A content type and its content, under the current keys.
const SEND_RECORD: u8 = 5;
const SEND_RAW_BYTES: u8 = 6;
const SET_READ_SIZE: u8 = 7;
/// An API call on the subject: `send`, `update_keys` or `close`.
const CALL_API: u8 = 8;
pub const ACTION_COUNT: u8 = 9;

/// Together these cover every path through both state machines.
fn list_profiles() -> Vec<Profile> {
    let create_base_profile = || Profile::new("X25519", "ed25519");
    let to_optional_name = |name: &str| Some(name.to_owned());
    let create_compression_profile = |name| Profile {
        compression: to_optional_name(name),
        client_signature: to_optional_name("ed25519"),
        ..create_base_profile()
    };
    // Small certificates, since tests modify each of their bytes in turn.
    let create_typed_profile = |server_type: &str, client_type: &str| {
        let select_ca_signature = |name: &str| name.starts_with("mtc").then(|| "ed25519".into());
        Profile {
            certificate_type: to_optional_name(server_type),
            ca_signature: select_ca_signature(server_type),
            client_signature: to_optional_name("ed25519"),
            client_certificate_type: to_optional_name(client_type),
            client_ca_signature: select_ca_signature(client_type),
            ..create_base_profile()
        }
    };
    vec![
        create_base_profile(),
        Profile {
            key_shares: to_optional_name("X25519"),
            ocsp: Some(true),
            ..Profile::new("X25519MLKEM768", "ed25519")
        },
        Profile {
            client_signature: to_optional_name("ecdsa_p256"),
            record_size: Some(64),
            ..Profile::new("secp256r1", "ecdsa_p256")
        },
        Profile { resume: Some(true), ..create_base_profile() },
        Profile {
            resume: Some(true),
            key_shares: to_optional_name("MLKEM512"),
            ..create_base_profile()
        },
        create_compression_profile("zlib"),
        create_compression_profile("brotli"),
        create_compression_profile("zstd"),
        create_typed_profile("mtc-standalone", "raw-public-key"),
        create_typed_profile("mtc-landmark", "mtc-landmark"),
        create_typed_profile("raw-public-key", "mtc-standalone"),
    ]
}

pub fn get_scenarios(subject: Role) -> &'static [Scenario] {
    fn record_scenarios(subject: Role) -> Vec<Scenario> {
        list_profiles().iter().map(|profile| Scenario::new(subject, profile)).collect()
    }
    static CLIENT_SCENARIOS: LazyLock<Vec<Scenario>> =
        LazyLock::new(|| record_scenarios(Role::Client));
    static SERVER_SCENARIOS: LazyLock<Vec<Scenario>> =
        LazyLock::new(|| record_scenarios(Role::Server));
    match subject {
        Role::Client => &CLIENT_SCENARIOS,
        Role::Server => &SERVER_SCENARIOS,
    }
}

pub fn encode_step(action: u8, argument: &[u8]) -> Vec<u8> {
    [vec![action], encode_vector(2, argument)].concat()
}

/// For each message of each scenario, the script of a connection that has that message's bytes
/// inline.
pub fn generate_seeds(subject: Role) -> impl Iterator<Item = Vec<u8>> {
    (0..).zip(get_scenarios(subject)).flat_map(|(scenario_index, scenario)| {
        (0..scenario.messages.len()).map(move |explicit_index| {
            let mut script = vec![scenario_index];
            for (index, message) in scenario.messages.iter().enumerate() {
                script.extend(match message[0] {
                    _ if index != explicit_index => encode_step(SEND_VALID_MESSAGE, &[]),
                    CERTIFICATE_VERIFY | FINISHED => encode_step(SPLICE_MESSAGE, &[0, 0, 0]),
                    kind => encode_step(REPLACE_MESSAGE, &[&[kind], &message[4..]].concat()),
                });
            }
            script.extend(encode_step(INSERT_MESSAGE, &[KEY_UPDATE, 1]));
            script.extend(encode_step(SEND_RECORD, &[APPLICATION_DATA, b'!']));
            script.extend(encode_step(CALL_API, &[0]));
            script.extend(encode_step(SEND_RECORD, &[ALERT, 1, 0]));
            script
        })
    })
}

/// Runs a script, and panics if the subject violates a contract of the API.
pub fn run_script(subject: Role, script: &[u8]) -> Option<ScriptedPeer> {
    let (&scenario, mut steps) = script.split_first()?;
    let scenario = &get_scenarios(subject)[usize::from(scenario) % get_scenarios(subject).len()];
    let mut valid_messages = scenario.messages.iter();
    let mut peer = scenario.start();
    while let Some(&[action, high, low]) = steps.split_off(..3) {
        let len = decode_uint(&[high, low]).min(steps.len()).min(0x5000);
        let argument = steps.split_off(..len)?;
        if let Some(Err(error)) =
            run_action(&mut peer, action % ACTION_COUNT, argument, &mut valid_messages)
        {
            assert_failure_is_final(&mut peer, error);
            break;
        }
    }
    let (summary, is_established) = (peer.subject.summary(), peer.subject.is_established());
    if is_established && !summary.resumed {
        assert!(summary.signature.is_some());
        let is_client_certificate_required =
            subject == Role::Server && scenario.peers.server.client_verifier.is_some();
        assert!(summary.client_signature.is_some() || !is_client_certificate_required);
    }
    assert!(is_established || peer.subject.plaintext().is_empty());
    Some(peer)
}

/// `None` if the step does not apply.
fn run_action(
    peer: &mut ScriptedPeer,
    action: u8,
    argument: &[u8],
    valid_messages: &mut std::slice::Iter<Vec<u8>>,
) -> Option<Result<(), Error>> {
    match (action, argument) {
        (SEND_VALID_MESSAGE, _) => {
            let record_size = argument.first().map_or(1 << 14, |&size| usize::from(size) + 1);
            Some(peer.send_fragmented(&peer.adapt_message(valid_messages.next()?), record_size))
        }
        (SPLICE_MESSAGE, [high, low, removed_len, inserted_bytes @ ..]) => {
            let original_message = peer.adapt_message(valid_messages.next()?);
            let mut body = original_message[4..].to_vec();
            let start_offset = decode_uint(&[*high, *low]) % body.len();
            body.splice(
                start_offset..body.len().min(start_offset + usize::from(*removed_len)),
                inserted_bytes.iter().copied(),
            );
            Some(peer.send_message(&encode_message(original_message[0], &body)))
        }
        (REPLACE_MESSAGE | INSERT_MESSAGE, [kind, body @ ..]) => {
            if action == REPLACE_MESSAGE {
                valid_messages.next();
            }
            Some(peer.send_message(&encode_message(*kind, body)))
        }
        (SKIP_MESSAGE, _) => valid_messages.next().map(|_| Ok(())),
        (SEND_RECORD, [content_type, content @ ..]) => {
            Some(peer.send_record(*content_type, content))
        }
        (SEND_RAW_BYTES, _) => Some(peer.send_raw(argument)),
        (SET_READ_SIZE, [size, ..]) => {
            peer.read_size = usize::from(*size) + 1;
            None
        }
        (CALL_API, [call, data @ ..]) => {
            match call % 3 {
                0 => _ = peer.subject.send(data),
                1 => _ = peer.subject.update_keys(),
                _ if peer.subject.is_established() => peer.subject.close(),
                _ => {}
            }
            peer.decode_output();
            None
        }
        _ => None,
    }
}

/// The error's alert was sent, once and last, and the connection stays failed.
fn assert_failure_is_final(peer: &mut ScriptedPeer, error: Error) {
    assert_eq!(peer.send_raw(&encode_record(ALERT, &[2, 40])), Err(error.clone()));
    assert_eq!(peer.subject.send(b"late"), Err(error.clone()));
    if peer.decoder.alerts != [Alert::CLOSE_NOTIFY] {
        assert_eq!(peer.decoder.alerts, Vec::from_iter(error.alert()), "{error}");
    }
}
