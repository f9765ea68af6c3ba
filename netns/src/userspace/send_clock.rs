//! The send times of one side of a corrected lane, on that side's clock. Times are nanoseconds.

#[derive(Default)]
pub struct SendClock {
    /// The send time of the side's latest packet.
    latest_send_time: u64,
    /// How much later than `latest_send_time` the kernel sent that packet.
    pub lag: u64,
}

impl SendClock {
    /// Returns the send time of a packet that the kernel sent at `timestamp`.
    ///
    /// `cause_time` is the due time of the packet, or the end of the step, that caused it. Without
    /// one, a kernel timer sent it. TCP arms its timers relative to a transmission, so such a packet
    /// has the lag of the previous one. No packet overtakes an earlier one.
    pub fn record_packet(&mut self, timestamp: u64, cause_time: Option<u64>) -> u64 {
        let send_time = cause_time.unwrap_or(timestamp.saturating_sub(self.lag));
        self.latest_send_time = self.latest_send_time.max(send_time);
        self.lag = timestamp.saturating_sub(self.latest_send_time);
        self.latest_send_time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timer_keeps_its_interval_from_the_previous_transmission() {
        let mut clock = SendClock::default();
        assert_eq!(clock.record_packet(1300, Some(1000)), 1000);
        assert_eq!(clock.record_packet(1300 + 200_000, None), 1000 + 200_000);
        assert_eq!(clock.record_packet(500_010, Some(500_000)), 500_000);
        assert_eq!((clock.record_packet(500_010 + 700, None), clock.lag), (500_000 + 700, 10));
    }

    #[test]
    fn packet_is_not_sent_before_the_previous_one() {
        let mut clock = SendClock::default();
        clock.record_packet(2000, Some(1500));
        assert_eq!(clock.record_packet(2100, Some(1400)), 1500);
    }
}
