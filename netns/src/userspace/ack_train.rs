//! Detects lag that hides an ACK train from CUBIC's HyStart. Times are nanoseconds.
//!
//! HyStart ends slow start when ACKs arrive at most 2 ms apart for half a round trip. One longer gap
//! cancels that test for the round, and slow start then overshoots.

/// `hystart_ack_delta_us` in Linux's tcp_cubic.c.
const MAX_ACK_GAP_NS: u64 = 2_000_000;
/// Even an idle host varies a gap by this much, so a link whose gaps are that near 2 ms would
/// otherwise have no valid sample.
const WAKEUP_JITTER_NS: u64 = 300_000;
/// HyStart adds up to this to the length that it requires, for ACKs that offloads delay.
const MAX_LENGTH_MARGIN_NS: u64 = 500_000;
/// HyStart waits for a window of 16 segments, which takes at least this many ACKs to acknowledge.
const MIN_ACK_COUNT: u32 = 8;

/// Follows the ACKs that one side receives, up to the end of the first train on the side's clock.
pub struct AckTrainMonitor {
    required_length: u64,
    ack_count: u32,
    start_time: u64,
    previous_due_time: u64,
    previous_delivery_time: u64,
    has_real_gap: bool,
    is_complete: bool,
}

impl AckTrainMonitor {
    pub fn new(one_way_delay: u64) -> AckTrainMonitor {
        AckTrainMonitor {
            required_length: one_way_delay + MAX_LENGTH_MARGIN_NS,
            ack_count: 0,
            start_time: 0,
            previous_due_time: 0,
            previous_delivery_time: 0,
            has_real_gap: false,
            is_complete: false,
        }
    }

    pub fn record_ack(&mut self, due_time: u64, delivery_time: u64) {
        if self.is_complete {
            return;
        }
        let due_gap = due_time - self.previous_due_time;
        if self.ack_count == 0 || due_gap > MAX_ACK_GAP_NS {
            (self.start_time, self.has_real_gap) = (due_time, false);
        } else if delivery_time - self.previous_delivery_time
            > MAX_ACK_GAP_NS.max(due_gap + WAKEUP_JITTER_NS)
        {
            self.has_real_gap = true;
        }
        (self.previous_due_time, self.previous_delivery_time) = (due_time, delivery_time);
        self.ack_count += 1;
        self.is_complete =
            self.ack_count >= MIN_ACK_COUNT && due_time - self.start_time > self.required_length;
    }

    /// Whether the side would have seen a train on an unloaded host, and did not.
    pub fn is_interrupted(&self) -> bool {
        self.is_complete && self.has_real_gap
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NANOS_PER_MS: u64 = 1_000_000;

    /// ACKs are due at `due_times_ms`, and the host delivers nothing during `stall_ms`.
    fn is_interrupted(due_times_ms: impl Iterator<Item = u64>, stall_ms: [u64; 2]) -> bool {
        let mut monitor = AckTrainMonitor::new(10 * NANOS_PER_MS);
        for due_ms in due_times_ms {
            let delivery_ms = if due_ms > stall_ms[0] { due_ms.max(stall_ms[1]) } else { due_ms };
            monitor.record_ack(due_ms * NANOS_PER_MS, delivery_ms * NANOS_PER_MS);
        }
        monitor.is_interrupted()
    }

    #[test]
    fn only_a_gap_above_2_ms_within_the_first_complete_train_interrupts_it() {
        // A round of 5 ms, which is too short, and then a continuous train.
        let results = [[41, 44], [62, 64], [62, 65], [75, 80]]
            .map(|stall_ms| is_interrupted((40..45).chain(60..100), stall_ms));
        assert_eq!(results, [false, false, true, false]);
    }

    #[test]
    fn acks_of_a_slow_link_form_no_train() {
        assert!(!is_interrupted((0..100).map(|index| index * 3), [20, 30]));
    }
}
