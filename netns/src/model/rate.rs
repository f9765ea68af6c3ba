//! The rate stage: a bottleneck that serializes one packet at a time, at a constant rate.

use std::ops::Range;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

pub struct Bottleneck {
    bytes_per_second: u64,
    /// When the last scheduled transmission ends.
    transmission_end_time: u64,
}

impl Bottleneck {
    pub fn new(bytes_per_second: u64) -> Bottleneck {
        Bottleneck { bytes_per_second, transmission_end_time: 0 }
    }

    /// When the transmission of a packet that arrives at `arrival_time` would start.
    pub fn get_start_time(&self, arrival_time: u64) -> u64 {
        arrival_time.max(self.transmission_end_time)
    }

    /// The scheduled bytes that are not yet transmitted at `time`.
    pub fn get_backlog_bytes(&self, time: u64) -> u64 {
        let remaining_ns = u128::from(self.transmission_end_time.saturating_sub(time));
        (remaining_ns * u128::from(self.bytes_per_second) / u128::from(NANOS_PER_SECOND)) as u64
    }

    /// Schedules a packet after all earlier ones, and returns the interval of its transmission.
    pub fn transmit(&mut self, arrival_time: u64, wire_bytes: u64) -> Range<u64> {
        let start_time = self.get_start_time(arrival_time);
        self.transmission_end_time =
            start_time + wire_bytes * NANOS_PER_SECOND / self.bytes_per_second;
        start_time..self.transmission_end_time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packets_are_serialized_in_order_with_no_credit_for_idle_time() {
        // One byte per microsecond.
        let mut bottleneck = Bottleneck::new(1_000_000);
        assert_eq!(bottleneck.transmit(0, 100), 0..100_000);
        assert_eq!(bottleneck.transmit(1_000, 50), 100_000..150_000);
        assert_eq!(bottleneck.get_backlog_bytes(30_000), 120);
        assert_eq!(bottleneck.get_backlog_bytes(900_000), 0);
        assert_eq!(bottleneck.transmit(900_000, 10), 900_000..910_000);
    }
}
