//! The receive path: from bytes to records, and from records to data, alerts and handshake
//! messages.

use std::ops::Range;

use super::Connection;
use crate::Alert;
use crate::error::{Error, Result};
use crate::messages::{self, HandshakeType, Message};
use crate::record::{self, ContentType};

/// The limit on consecutive records that are ignored, such as empty ones and ChangeCipherSpec.
const MAX_IGNORED_RECORDS: u8 = 32;
/// Each KeyUpdate costs a key derivation, so a peer may send only this many without any data.
const MAX_CONSECUTIVE_KEY_UPDATES: u8 = 32;

impl Connection {
    pub(super) fn receive_records(&mut self, mut input: &[u8]) -> Result<()> {
        // RFC 8446, 6.1: whatever follows close_notify is ignored.
        while !self.is_peer_closed
            && let Some(record) =
                self.record_deframer.next_frame(&mut input, record::parse_body_len)?
        {
            let stream_range = self.bytes_received..self.bytes_received + record.len();
            self.bytes_received = stream_range.end;
            if !self.is_established() {
                self.record_layer.summary.handshake_bytes_received = stream_range.end;
            }
            match ContentType::parse(record[0])? {
                ContentType::ApplicationData => {
                    self.receive_protected(&record, input.len(), stream_range)
                }
                content_type => self.receive_unprotected(
                    content_type,
                    &record[record::HEADER_LEN..],
                    stream_range,
                ),
            }?;
        }
        Ok(())
    }

    fn receive_unprotected(
        &mut self,
        content_type: ContentType,
        content: &[u8],
        stream_range: Range<usize>,
    ) -> Result<()> {
        match content_type {
            ContentType::ChangeCipherSpec => self.receive_change_cipher_spec(content, stream_range),
            // A peer that fails before it has installed its keys sends an unencrypted alert.
            ContentType::Alert if !self.has_received_encrypted_record => {
                self.receive_alert(content)
            }
            ContentType::Handshake if self.record_layer.read_key.is_none() => {
                self.receive_handshake(content, stream_range)
            }
            _ => {
                Err(Error::unexpected_message("a record is unencrypted; expected application_data"))
            }
        }
    }

    /// `remaining_input_len` bytes of input follow this record, and capacity is reserved for them
    /// too.
    fn receive_protected(
        &mut self,
        record: &[u8],
        remaining_input_len: usize,
        stream_range: Range<usize>,
    ) -> Result<()> {
        let is_established = self.is_established();
        let Some(key) = &mut self.record_layer.read_key else {
            return self.skip_early_data(
                record,
                Error::unexpected_message("an encrypted record precedes the handshake keys"),
            );
        };
        let capacity = record.len() + if is_established { remaining_input_len } else { 0 };
        let Some((content_type, len)) = key.open(record, self.plaintext.reserve_tail(capacity))?
        else {
            let mac_error =
                Error::Misbehaved(Alert::BAD_RECORD_MAC, "a record failed AEAD authentication");
            return self.skip_early_data(record, mac_error);
        };
        self.has_received_encrypted_record = true;
        self.record_layer.skippable_early_data_len = 0;

        if content_type == ContentType::ApplicationData
            && is_established
            && !self.message_deframer.has_partial_frame()
            && len > 0
        {
            // It was decrypted directly into the caller's buffer.
            (self.ignored_record_count, self.key_update_count) = (0, 0);
            return Ok(());
        }
        let content = self.plaintext.pop(len);
        match content_type {
            ContentType::Handshake => self.receive_handshake(&content, stream_range),
            ContentType::Alert => self.receive_alert(&content),
            ContentType::ApplicationData if is_established => self.ignore_record(),
            ContentType::ApplicationData => {
                Err(Error::unexpected_message("application data precedes Finished"))
            }
            ContentType::ChangeCipherSpec => {
                Err(Error::unexpected_message("ChangeCipherSpec is encrypted"))
            }
        }
    }

    fn skip_early_data(&mut self, record: &[u8], error: Error) -> Result<()> {
        let skippable_len = &mut self.record_layer.skippable_early_data_len;
        *skippable_len = skippable_len.checked_sub(record.len()).ok_or(error)?;
        self.check_no_partial_message()
    }

    /// Section 5: it is dropped between the first ClientHello and the peer's Finished.
    fn receive_change_cipher_spec(
        &mut self,
        content: &[u8],
        stream_range: Range<usize>,
    ) -> Result<()> {
        let has_handshake_started = !self.summary().messages.is_empty();
        if content != [1] || !has_handshake_started || self.is_established() {
            return Err(Error::unexpected_message(
                "ChangeCipherSpec is invalid or outside the handshake",
            ));
        }
        let summary = &mut self.record_layer.summary;
        summary.record_message("ChangeCipherSpec", false, 1, stream_range);
        self.ignore_record()
    }

    /// Section 6: the description alone says whether an alert is fatal.
    fn receive_alert(&mut self, content: &[u8]) -> Result<()> {
        let alert = match *content {
            [_level, description] => Alert(description),
            [] => return Err(Error::unexpected_message("an alert record is empty")),
            _ => return Err(Error::Malformed("an alert has the wrong length; expected 2 bytes")),
        };
        match alert {
            Alert::USER_CANCELED => self.ignore_record(),
            Alert::CLOSE_NOTIFY if self.is_established() => {
                self.check_no_partial_message()?;
                self.is_peer_closed = true;
                Ok(())
            }
            _ => Err(Error::PeerAlert(alert)),
        }
    }

    /// Section 5.1: no other record may come between the parts of a handshake message.
    fn check_no_partial_message(&self) -> Result<()> {
        if self.message_deframer.has_partial_frame() {
            return Err(Error::unexpected_message("a record interrupts a handshake message"));
        }
        Ok(())
    }

    fn ignore_record(&mut self) -> Result<()> {
        self.check_no_partial_message()?;
        self.ignored_record_count += 1;
        if self.ignored_record_count > MAX_IGNORED_RECORDS {
            return Err(Error::unexpected_message(
                "too many consecutive records are empty or ignored",
            ));
        }
        Ok(())
    }

    fn receive_handshake(&mut self, content: &[u8], record: Range<usize>) -> Result<()> {
        if content.is_empty() {
            return Err(Error::unexpected_message("a handshake record is empty"));
        }
        if !self.message_deframer.has_partial_frame() {
            self.message_start_offset = record.start;
        }
        self.ignored_record_count = 0;
        let mut remaining_content = content;
        while !remaining_content.is_empty() {
            // The placeholder is never observed: on an early return, `receive` stores the actual
            // error.
            let state = std::mem::replace(&mut self.state, Err(Error::Malformed("")))?;
            let expected_types = state.expected_types();
            let Some(bytes) =
                self.message_deframer.next_frame(&mut remaining_content, |header| {
                    validate_message_header(header, expected_types)
                })?
            else {
                self.state = Ok(state);
                break;
            };
            let end_offset = match remaining_content.len() {
                0 => record.end,
                remaining_len => record.start + record::HEADER_LEN + content.len() - remaining_len,
            };
            let stream_range =
                std::mem::replace(&mut self.message_start_offset, end_offset)..end_offset;
            let summary = &mut self.record_layer.summary;
            summary.record_message(
                messages::get_message_name(&bytes),
                false,
                bytes.len(),
                stream_range,
            );
            let message = Message {
                kind: find_expected_type(bytes[0], expected_types)?,
                bytes: &bytes,
                ends_record: remaining_content.is_empty(),
            };
            if message.kind == HandshakeType::KeyUpdate {
                self.key_update_count += 1;
                if self.key_update_count > MAX_CONSECUTIVE_KEY_UPDATES {
                    return Err(Error::unexpected_message(
                        "too many consecutive KeyUpdate messages",
                    ));
                }
            }
            self.state = Ok(state.handle_message(message, &mut self.record_layer)?);
        }
        Ok(())
    }
}

fn find_expected_type(code: u8, expected_types: &[HandshakeType]) -> Result<HandshakeType> {
    match expected_types.iter().find(|kind| **kind as u8 == code) {
        Some(kind) => Ok(*kind),
        None => {
            Err(Error::unexpected_message("a handshake message's type is not valid in this state"))
        }
    }
}

/// Returns the body length. It validates the header, so that a rejected message is not buffered.
fn validate_message_header(
    header: &[u8; messages::HEADER_LEN],
    expected_types: &[HandshakeType],
) -> Result<usize> {
    let len = messages::parse_body_len(header);
    if len > find_expected_type(header[0], expected_types)?.max_body_len() {
        return Err(Error::Malformed("a handshake message exceeds the size limit of its type"));
    }
    Ok(len)
}
