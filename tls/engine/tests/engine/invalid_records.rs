//! Each invalid record gets the alert that RFC 8446 specifies, in every state.

use pqlab_tls::{Alert, Error};

use crate::support::edit::set_extension;
use crate::support::scripted_peer::{Role, Scenario, ScriptedPeer};
use crate::support::wire::*;
use crate::support::*;

/// A peer for a subject of each role in each state of a full handshake, and the next valid message.
fn create_peer_per_state() -> impl Iterator<Item = (ScriptedPeer, Vec<u8>)> {
    let scenarios = [Role::Client, Role::Server].map(|role| &script::get_scenarios(role)[0]);
    scenarios.into_iter().flat_map(|scenario| {
        (0..=scenario.messages.len()).map(|index| {
            let peer = scenario.advance_to(index);
            let next_message = scenario
                .messages
                .get(index)
                .map_or(encode_message(KEY_UPDATE, &[0]), |next_message| {
                    peer.adapt_message(next_message)
                });
            (peer, next_message)
        })
    })
}

fn is_unencrypted(next_message: &[u8]) -> bool {
    [CLIENT_HELLO, SERVER_HELLO].contains(&next_message[0])
}

#[track_caller]
fn assert_alert(
    alert: Alert,
    is_applicable: impl Fn(&[u8]) -> bool,
    send_input: impl Fn(&mut ScriptedPeer, &[u8]) -> Result<(), Error>,
) {
    let mut state_count = 0;
    for (mut peer, next_message) in
        create_peer_per_state().filter(|(_, next_message)| is_applicable(next_message))
    {
        let result = send_input(&mut peer, &next_message);
        assert_eq!(
            peer.decoder.alerts,
            [alert],
            "awaiting message {}: {result:?}",
            next_message[0]
        );
        assert!(peer.subject.plaintext().is_empty());
        state_count += 1;
    }
    assert!(state_count > 0);
}

#[test]
fn non_tls_input_is_rejected_after_five_bytes() {
    for input_prefix in [b"GET /", b"HTTP/", b"\x80\x2e\x01\x03\x01", b"\x18\x03\x03\0\x01"] {
        assert_alert(Alert::UNEXPECTED_MESSAGE, |_| true, |peer, _| peer.send_raw(input_prefix));
    }
}

#[test]
fn oversized_record_gets_record_overflow() {
    for header in [[HANDSHAKE, 3, 3, 0x40, 1], [APPLICATION_DATA, 3, 3, 0x41, 1]] {
        assert_alert(Alert::RECORD_OVERFLOW, |_| true, |peer, _| peer.send_raw(&header));
    }
    assert_alert(
        Alert::RECORD_OVERFLOW,
        |_| true,
        |peer, next_message| {
            peer.send_record(
                if is_unencrypted(next_message) { HANDSHAKE } else { APPLICATION_DATA },
                &[1; 0x4001],
            )
        },
    );
}

#[test]
fn forged_truncated_or_reordered_record_gets_bad_record_mac() {
    let is_encrypted = |next_message: &[u8]| !is_unencrypted(next_message);
    for len in [0, 15, 16, 40] {
        assert_alert(Alert::BAD_RECORD_MAC, is_encrypted, |peer, _| {
            peer.send_raw(&encode_record(APPLICATION_DATA, &vec![7; len]))
        });
    }
    assert_alert(Alert::BAD_RECORD_MAC, is_encrypted, |peer, next_message| {
        peer.protect_record(HANDSHAKE, next_message);
        peer.send_record(HANDSHAKE, next_message)
    });
}

#[test]
fn unexpected_content_type_is_rejected() {
    let expected_alert = Alert::UNEXPECTED_MESSAGE;
    let is_encrypted = |next_message: &[u8]| !is_unencrypted(next_message);
    assert_alert(expected_alert, is_encrypted, |peer, next_message| {
        peer.send_raw(&encode_record(HANDSHAKE, next_message))
    });
    assert_alert(expected_alert, is_encrypted, |peer, _| {
        peer.send_record(CHANGE_CIPHER_SPEC, &[1])
    });
    assert_alert(expected_alert, |_| true, |peer, _| peer.send_record(0, &[0; 9]));
    assert_alert(expected_alert, |_| true, |peer, _| peer.send_record(99, &[1]));
    assert_alert(expected_alert, |_| true, |peer, _| peer.send_record(HANDSHAKE, &[]));
    assert_alert(expected_alert, |_| true, |peer, _| peer.send_record(ALERT, &[]));
    assert_alert(
        expected_alert,
        |next_message| next_message[0] != KEY_UPDATE,
        |peer, _| peer.send_record(APPLICATION_DATA, b"early"),
    );
    assert_alert(
        expected_alert,
        |_| true,
        |peer, _| peer.send_raw(&encode_record(CHANGE_CIPHER_SPEC, &[2])),
    );
    assert_alert(
        expected_alert,
        |next_message| [CLIENT_HELLO, KEY_UPDATE].contains(&next_message[0]),
        |peer, _| peer.send_raw(&encode_record(CHANGE_CIPHER_SPEC, &[1])),
    );
    assert_alert(Alert::DECODE_ERROR, |_| true, |peer, _| peer.send_record(ALERT, &[2, 40, 0]));
}

#[test]
fn record_between_message_fragments_is_rejected() {
    assert_alert(
        Alert::UNEXPECTED_MESSAGE,
        |_| true,
        |peer, next_message| {
            peer.send_record(HANDSHAKE, &next_message[..3])?;
            peer.send_record(APPLICATION_DATA, b"between")
        },
    );
    assert_alert(
        Alert::UNEXPECTED_MESSAGE,
        |_| true,
        |peer, next_message| {
            peer.send_record(HANDSHAKE, &next_message[..3])?;
            peer.send_raw(&encode_record(CHANGE_CIPHER_SPEC, &[1]))
        },
    );
    assert_alert(
        Alert::UNEXPECTED_MESSAGE,
        |next_message| next_message[0] == KEY_UPDATE,
        |peer, next_message| {
            peer.send_record(HANDSHAKE, &next_message[..3])?;
            peer.send_record(ALERT, &[1, Alert::CLOSE_NOTIFY.0])
        },
    );
}

#[test]
fn key_change_must_align_with_record_boundary() {
    let changes_keys = |next_message: &[u8]| {
        is_unencrypted(next_message) || [FINISHED, KEY_UPDATE].contains(&next_message[0])
    };
    assert_alert(Alert::UNEXPECTED_MESSAGE, changes_keys, |peer, next_message| {
        peer.send_record(HANDSHAKE, &[next_message, &[KEY_UPDATE]].concat())
    });
}

#[test]
fn consecutive_ignored_records_are_limited() {
    assert_alert(
        Alert::UNEXPECTED_MESSAGE,
        |next_message| next_message[0] != CLIENT_HELLO,
        |peer, next_message| {
            let mut send_ignored_record = || match next_message[0] {
                KEY_UPDATE => peer.send_record(APPLICATION_DATA, &[]),
                _ => peer.send_raw(&encode_record(CHANGE_CIPHER_SPEC, &[1])),
            };
            (0..32).for_each(|_| send_ignored_record().unwrap());
            send_ignored_record()
        },
    );
}

#[test]
fn alert_is_fatal_at_any_level_and_gets_no_reply() {
    for (mut peer, _) in create_peer_per_state() {
        peer.send_record(ALERT, &[1, Alert::USER_CANCELED.0]).unwrap();
        assert_eq!(peer.send_record(ALERT, &[1, 200]), Err(Error::PeerAlert(Alert(200))));
        assert_eq!(peer.decoder.alerts, []);
    }
}

#[test]
fn close_notify_is_accepted_only_encrypted_after_handshake() {
    for (mut peer, _) in create_peer_per_state() {
        let error = peer.send_raw(&encode_record(ALERT, &[1, 0])).unwrap_err();
        assert!(
            matches!(
                error,
                Error::PeerAlert(Alert::CLOSE_NOTIFY)
                    | Error::Misbehaved(Alert::UNEXPECTED_MESSAGE, _)
            ),
            "{error}"
        );
        assert!(!peer.subject.peer_closed());
    }
    for (mut peer, next_message) in create_peer_per_state() {
        let expected_outcome = match next_message[0] {
            KEY_UPDATE => Ok(()),
            _ => Err(Error::PeerAlert(Alert::CLOSE_NOTIFY)),
        };
        assert_eq!(peer.send_record(ALERT, &[1, 0]), expected_outcome);
        assert_eq!(peer.subject.peer_closed(), next_message[0] == KEY_UPDATE);
    }
}

#[test]
fn padding_is_removed() {
    for (mut peer, _) in
        create_peer_per_state().filter(|(_, next_message)| next_message[0] == KEY_UPDATE)
    {
        peer.send_record(0, &[b"a\0", &[APPLICATION_DATA][..], &[0; 100]].concat()).unwrap();
        assert_eq!(peer.subject.plaintext(), b"a\0");
    }
}

/// RFC 8446, 5.1: no record may come between the fragments of a handshake message.
#[test]
fn skipped_early_data_cannot_interrupt_second_client_hello() {
    let scenario = &script::get_scenarios(Role::Server)[1];
    let (early_data, second_hello) =
        (encode_record(APPLICATION_DATA, &[7; 40]), &scenario.messages[1]);
    for split_offset in [1, 4, second_hello.len() - 1] {
        let mut peer = scenario.start();
        peer.send_message(&set_extension(&scenario.messages[0], 42, &[])).unwrap();
        assert!(peer.subject.summary().hello_retry);
        peer.send_raw(&early_data).unwrap();
        peer.send_record(HANDSHAKE, &second_hello[..split_offset]).unwrap();
        assert_eq!(get_alert(peer.send_raw(&early_data)), Alert::UNEXPECTED_MESSAGE);
        assert_eq!(peer.decoder.alerts, [Alert::UNEXPECTED_MESSAGE]);
    }
}

#[test]
fn declined_early_data_is_skipped_up_to_a_limit() {
    for scenario in &script::get_scenarios(Role::Server)[..2] {
        let offer_early_data = |scenario: &Scenario| {
            let mut peer = scenario.start();
            peer.send_message(&set_extension(&scenario.messages[0], 42, &[])).unwrap();
            peer.send_raw(&encode_record(APPLICATION_DATA, &[7; 0x4011])).unwrap();
            peer
        };
        let mut peer = offer_early_data(scenario);
        peer.replay_messages(&scenario.messages[1..]).unwrap();
        assert!(peer.subject.is_established());
        assert_eq!(
            get_alert(peer.send_raw(&encode_record(APPLICATION_DATA, &[7; 20]))),
            Alert::BAD_RECORD_MAC
        );
        // After a HelloRetryRequest the server has no keys yet.
        let expected_outcome = match peer.subject.summary().hello_retry {
            true => Alert::UNEXPECTED_MESSAGE,
            false => Alert::BAD_RECORD_MAC,
        };
        assert_eq!(
            get_alert(
                offer_early_data(scenario).send_raw(&encode_record(APPLICATION_DATA, &[7; 0x4011]))
            ),
            expected_outcome
        );
    }
}
