//! The record layer, as the handshake states use it: the keys of both directions, and the output.

use crate::buffer::ByteQueue;
use crate::messages::{self, HandshakeType, TLS10, TLS12};
use crate::record::{self, ContentType, MAX_RECORD_SIZE, MIN_RECORD_SIZE, RecordKey};
use crate::{Alert, Summary, Ticket};

pub(crate) struct RecordLayer {
    pub read_key: Option<RecordKey>,
    pub write_key: Option<RecordKey>,
    pub outgoing: ByteQueue,
    pub summary: Summary,
    pub ticket: Option<Ticket>,
    /// How many more bytes of declined early data may be skipped (RFC 8446, 4.2.10).
    pub skippable_early_data_len: usize,
    pub record_size: usize,
    bytes_sent: usize,
    is_established: bool,
    is_closed: bool,
    is_change_cipher_spec_pending: bool,
    is_key_update_pending: bool,
}

impl RecordLayer {
    pub fn new(record_size: usize) -> Self {
        Self {
            read_key: None,
            write_key: None,
            outgoing: ByteQueue::default(),
            summary: Summary::new(),
            ticket: None,
            skippable_early_data_len: 0,
            record_size: record_size.clamp(MIN_RECORD_SIZE, MAX_RECORD_SIZE),
            bytes_sent: 0,
            is_established: false,
            is_closed: false,
            is_change_cipher_spec_pending: false,
            is_key_update_pending: false,
        }
    }

    pub fn is_established(&self) -> bool {
        self.is_established
    }

    pub fn set_established(&mut self) {
        self.is_established = true;
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Middlebox compatibility (appendix D.4). The record is sent with the next flight, because
    /// sending it separately would add a packet that other stacks do not send.
    pub fn schedule_change_cipher_spec(&mut self) {
        self.is_change_cipher_spec_pending = true;
    }

    pub fn flush_change_cipher_spec(&mut self) {
        if std::mem::take(&mut self.is_change_cipher_spec_pending) && !self.is_closed {
            let start_offset = self.bytes_sent;
            let out = self.outgoing.reserve_tail(128);
            out.extend_from_slice(&ContentType::ChangeCipherSpec.encode_header(TLS12, 1));
            out.push(1);
            self.add_bytes_sent(record::HEADER_LEN + 1);
            let stream_range = start_offset..self.bytes_sent;
            self.summary.record_message("ChangeCipherSpec", true, 1, stream_range);
        }
    }

    /// A ClientHello uses full-size records, so that its wire size is independent of `record_size`.
    pub fn send_client_hello(&mut self, hello: &[u8]) {
        self.send_fragmented_messages(hello, MAX_RECORD_SIZE);
    }

    /// Sends complete handshake messages, coalesced into the fewest records.
    pub fn send_messages(&mut self, flight: &[u8]) {
        self.send_fragmented_messages(flight, self.record_size);
    }

    fn send_fragmented_messages(&mut self, flight: &[u8], record_size: usize) {
        self.flush_change_cipher_spec();
        let flight_start_offset = self.bytes_sent;
        self.send_records(ContentType::Handshake, flight, record_size);

        let trailer_len = self.trailer_len();
        let (mut offset, mut start_offset) = (0, flight_start_offset);
        while let Some(header) = flight[offset..].first_chunk() {
            let message = &flight[offset..][..header.len() + messages::parse_body_len(header)];
            offset += message.len();
            let header_count = offset.div_ceil(record_size);
            let trailer_count = match offset == flight.len() {
                true => header_count,
                false => offset / record_size,
            };
            let end_offset = flight_start_offset
                + offset
                + header_count * record::HEADER_LEN
                + trailer_count * trailer_len;
            let name = messages::get_message_name(message);
            self.summary.record_message(name, true, message.len(), start_offset..end_offset);
            start_offset = end_offset;
        }
    }

    pub fn send_data(&mut self, data: &[u8]) {
        if self.is_key_update_pending
            || self.write_key.as_ref().is_some_and(RecordKey::needs_key_update)
        {
            self.send_key_update(false);
        }
        self.send_records(ContentType::ApplicationData, data, self.record_size);
    }

    /// Section 4.6.3. Only a KeyUpdate without `request_update` counts as the pending reply.
    pub fn send_key_update(&mut self, request_update: bool) {
        self.is_key_update_pending &= request_update;
        self.send_messages(&[HandshakeType::KeyUpdate as u8, 0, 0, 1, request_update.into()]);
        if let Some(key) = &mut self.write_key {
            key.update();
        }
    }

    /// Section 4.6.3: the reply precedes the next application data or close_notify, so any number
    /// of requests that arrive before then get a single reply.
    pub fn schedule_key_update(&mut self) {
        self.is_key_update_pending = true;
    }

    /// Nothing is sent after an alert.
    pub fn send_alert(&mut self, alert: Alert) {
        if self.is_key_update_pending && alert == Alert::CLOSE_NOTIFY && !self.is_closed {
            self.send_key_update(false);
        }
        let level = if alert == Alert::CLOSE_NOTIFY { 1 } else { 2 };
        // Before the handshake keys, it would make a TLS 1.2 server parse the alert as encrypted.
        if self.write_key.is_some() {
            self.flush_change_cipher_spec();
        }
        self.send_records(ContentType::Alert, &[level, alert.0], MAX_RECORD_SIZE);
        self.is_closed = true;
    }

    fn send_records(&mut self, content_type: ContentType, content: &[u8], record_size: usize) {
        if self.is_closed {
            return;
        }
        let overhead_len = record::HEADER_LEN + self.trailer_len();
        let wire_len = content.len() + content.len().div_ceil(record_size) * overhead_len;
        // Section 5.1: the records of the initial ClientHello should have version 0x0301.
        let is_initial_hello = self.bytes_sent == 0
            && content_type == ContentType::Handshake
            && content.first() == Some(&(HandshakeType::ClientHello as u8));
        let version = if is_initial_hello { TLS10 } else { TLS12 };
        let out = self.outgoing.reserve_tail(wire_len);
        for fragment in content.chunks(record_size) {
            match &mut self.write_key {
                Some(key) => key.seal(content_type, fragment, out),
                None => {
                    out.extend_from_slice(&content_type.encode_header(version, fragment.len()));
                    out.extend_from_slice(fragment);
                }
            }
        }
        self.add_bytes_sent(wire_len);
    }

    fn trailer_len(&self) -> usize {
        self.write_key.as_ref().map_or(0, |_| record::TRAILER_LEN)
    }

    fn add_bytes_sent(&mut self, len: usize) {
        self.bytes_sent += len;
        if !self.is_established {
            self.summary.handshake_bytes_sent = self.bytes_sent;
        }
    }
}
