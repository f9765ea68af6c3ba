//! The queue stage: a drop-tail buffer between the delay line and the bottleneck.

use std::collections::VecDeque;

use super::rate::Bottleneck;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueLimit {
    /// A packet leaves the queue when its transmission starts.
    Packets(u32),
    /// A byte leaves the queue when it is transmitted.
    Bytes(u64),
}

pub struct DropTailQueue {
    limit: QueueLimit,
    /// For [`QueueLimit::Packets`]: the transmission start time of each waiting packet.
    start_times: VecDeque<u64>,
}

impl DropTailQueue {
    pub fn new(limit: QueueLimit) -> DropTailQueue {
        DropTailQueue { limit, start_times: VecDeque::new() }
    }

    /// Returns whether the packet fits. If it does, the caller must transmit it on `bottleneck`.
    /// `arrival_time` must not decrease from one call to the next.
    pub fn try_enqueue(
        &mut self,
        arrival_time: u64,
        wire_bytes: u64,
        bottleneck: &Bottleneck,
    ) -> bool {
        match self.limit {
            QueueLimit::Bytes(max_bytes) => {
                bottleneck.get_backlog_bytes(arrival_time) + wire_bytes <= max_bytes
            }
            QueueLimit::Packets(max_packets) => {
                while self.start_times.pop_front_if(|time| *time <= arrival_time).is_some() {}
                let start_time = bottleneck.get_start_time(arrival_time);
                let must_wait = start_time > arrival_time;
                if must_wait && self.start_times.len() >= max_packets as usize {
                    return false;
                }
                self.start_times.extend(must_wait.then_some(start_time));
                true
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Offers `(arrival time in µs, wire bytes)` pairs to a bottleneck of one byte per µs.
    fn offer_packets(limit: QueueLimit, packets: &[(u64, u64)]) -> Vec<bool> {
        let (mut queue, mut bottleneck) = (DropTailQueue::new(limit), Bottleneck::new(1_000_000));
        let offer_packet = |&(time_us, wire_bytes): &(u64, u64)| {
            let is_accepted = queue.try_enqueue(time_us * 1000, wire_bytes, &bottleneck);
            if is_accepted {
                bottleneck.transmit(time_us * 1000, wire_bytes);
            }
            is_accepted
        };
        packets.iter().map(offer_packet).collect()
    }

    fn count_accepted_packets(limit: QueueLimit, wire_bytes: u64) -> usize {
        let outcomes = offer_packets(limit, &[(0, wire_bytes); 500]);
        outcomes.into_iter().filter(|&is_accepted| is_accepted).count()
    }

    #[test]
    fn packet_limit_excludes_the_packet_in_transmission_and_ignores_size() {
        for wire_bytes in [66, 1514, 30_000] {
            assert_eq!(count_accepted_packets(QueueLimit::Packets(1), wire_bytes), 2);
            assert_eq!(count_accepted_packets(QueueLimit::Packets(7), wire_bytes), 8);
        }
    }

    #[test]
    fn packet_slot_is_freed_when_the_next_transmission_starts() {
        let packets = [(0, 100), (0, 100), (99, 100), (100, 100), (100, 100)];
        let outcomes = offer_packets(QueueLimit::Packets(1), &packets);
        assert_eq!(outcomes, [true, true, false, true, false]);
    }

    #[test]
    fn byte_limit_accepts_more_small_packets_than_large_ones() {
        assert_eq!(count_accepted_packets(QueueLimit::Bytes(12_500), 1514), 12_500 / 1514);
        assert_eq!(count_accepted_packets(QueueLimit::Bytes(12_500), 66), 12_500 / 66);
    }

    #[test]
    fn bytes_are_freed_as_they_are_transmitted() {
        let packets = [(0, 1000), (0, 1000), (299, 800), (299, 100), (400, 800)];
        let outcomes = offer_packets(QueueLimit::Bytes(2500), &packets);
        assert_eq!(outcomes, [true, true, false, true, true]);
    }
}
