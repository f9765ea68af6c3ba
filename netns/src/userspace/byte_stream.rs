//! Follows one direction of a TCP connection, so that a step that runs late can read only the bytes
//! that were due at its start. Times are nanoseconds.

use std::collections::VecDeque;

use rangemap::RangeSet;

/// Offsets count payload bytes from the start of the stream.
#[derive(Default)]
pub struct ByteStream {
    /// The sequence number of offset 0.
    initial_sequence_number: u32,
    sent_offset: u64,
    acknowledged_offset: u64,
    /// The receiver has every byte before this.
    received_offset: u64,
    out_of_order_ranges: RangeSet<u64>,
    /// For the bytes that no step has read: when they became readable, and their count.
    arrivals: VecDeque<(u64, usize)>,
}

impl ByteStream {
    pub fn record_syn(&mut self, sequence_number: u32) {
        self.initial_sequence_number = sequence_number.wrapping_add(1);
    }

    /// Every sequence number in use is within 2 GiB of `received_offset`.
    fn to_offset(&self, sequence_number: u32) -> u64 {
        let reference = self.initial_sequence_number.wrapping_add(self.received_offset as u32);
        let distance = sequence_number.wrapping_sub(reference).cast_signed();
        self.received_offset.saturating_add_signed(distance.into())
    }

    pub fn record_send(&mut self, sequence_number: u32, byte_count: usize) {
        let end_offset = self.to_offset(sequence_number) + byte_count as u64;
        self.sent_offset = self.sent_offset.max(end_offset);
    }

    /// For an acknowledgement that has reached the sender.
    pub fn record_ack(&mut self, ack_number: u32) {
        self.acknowledged_offset = self.acknowledged_offset.max(self.to_offset(ack_number));
    }

    pub fn has_unacknowledged_data(&self) -> bool {
        self.acknowledged_offset < self.sent_offset
    }

    pub fn record_delivery(&mut self, sequence_number: u32, byte_count: usize, due_time: u64) {
        let start_offset = self.to_offset(sequence_number);
        let mut end_offset = start_offset + byte_count as u64;
        if start_offset > self.received_offset {
            return self.out_of_order_ranges.insert(start_offset..end_offset);
        }
        while let Some(range) =
            self.out_of_order_ranges.first().filter(|range| range.start <= end_offset).cloned()
        {
            end_offset = end_offset.max(range.end);
            self.out_of_order_ranges.remove(range);
        }
        if end_offset > self.received_offset {
            self.arrivals.push_back((due_time, (end_offset - self.received_offset) as usize));
            self.received_offset = end_offset;
        }
    }

    /// When the first unread byte became readable.
    pub fn get_next_arrival_time(&self) -> Option<u64> {
        self.arrivals.front().map(|&(due_time, _)| due_time)
    }

    /// Consumes the first unread arrival, and further ones that are due by `start_time` or that bring
    /// the count up to `batch_bytes`. Returns the last due time, and a count of at most `max_bytes`.
    pub fn take_bytes(
        &mut self,
        start_time: u64,
        batch_bytes: usize,
        max_bytes: usize,
    ) -> Option<(u64, usize)> {
        let (mut last_due_time, mut total_count) = (self.get_next_arrival_time()?, 0);
        while let Some((due_time, unread_count)) = self.arrivals.front_mut()
            && total_count < max_bytes
            && (*due_time <= start_time.max(last_due_time) || total_count < batch_bytes)
        {
            let byte_count = (*unread_count).min(max_bytes - total_count);
            (last_due_time, total_count) = (*due_time, total_count + byte_count);
            *unread_count -= byte_count;
            self.arrivals.pop_front_if(|&mut (_, unread_count)| unread_count == 0);
        }
        Some((last_due_time, total_count))
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    /// The sequence numbers wrap after 150 bytes.
    const SYN_SEQUENCE_NUMBER: u32 = u32::MAX - 150;

    fn to_sequence_number(offset: u32) -> u32 {
        SYN_SEQUENCE_NUMBER.wrapping_add(1 + offset)
    }

    /// Each segment is `(offset, byte count, due time)`.
    fn deliver_segments(segments: &[(u32, usize, u64)]) -> ByteStream {
        let mut stream = ByteStream::default();
        stream.record_syn(SYN_SEQUENCE_NUMBER);
        for &(offset, byte_count, due_time) in segments {
            stream.record_send(to_sequence_number(offset), byte_count);
            stream.record_delivery(to_sequence_number(offset), byte_count, due_time);
        }
        stream
    }

    #[test]
    fn step_reads_only_the_bytes_that_were_due_at_its_start() {
        let mut stream =
            deliver_segments(&[(0, 100, 10), (100, 100, 20), (200, 50, 30), (250, 5, 40)]);
        let reads = [0, 35, 35, 99].map(|start_time| stream.take_bytes(start_time, 0, 1000));
        assert_eq!(reads, [Some((10, 100)), Some((30, 150)), Some((40, 5)), None]);
    }

    #[test]
    fn bytes_after_a_gap_are_due_with_the_retransmission_and_duplicates_are_ignored() {
        let mut stream = deliver_segments(&[
            (0, 100, 10),
            (200, 100, 20),
            (400, 100, 30),
            (0, 100, 40),
            (100, 100, 50),
            (250, 200, 60),
        ]);
        let reads = Vec::from_iter(iter::from_fn(|| stream.take_bytes(0, 0, 1000)));
        assert_eq!(reads, [(10, 100), (50, 200), (60, 200)]);
    }

    #[test]
    fn batch_ignores_due_times_and_is_limited_by_the_buffer() {
        let mut stream = deliver_segments(&[(0, 100, 10), (100, 100, 20), (200, 300, 30)]);
        let reads = Vec::from_iter(iter::from_fn(|| stream.take_bytes(0, 150, 250)));
        assert_eq!(reads, [(20, 200), (30, 250), (30, 50)]);
    }

    #[test]
    fn data_is_unacknowledged_until_its_last_byte_is() {
        let mut stream = deliver_segments(&[(0, 200, 10)]);
        let states = [199, 200, 100].map(|offset| {
            stream.record_ack(to_sequence_number(offset));
            stream.has_unacknowledged_data()
        });
        assert_eq!(states, [true, false, false]);
    }
}
