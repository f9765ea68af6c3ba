//! Bounds the error of the round trips that one side's TCP measures. Times are nanoseconds.
//!
//! On a corrected lane, data that is sent late has a shorter round trip, and an ACK that is
//! delivered late a longer one. HyStart compares the two.

/// 16 segments at the smallest MTU. HyStart cannot affect a side that sends no more.
const MAX_SHORT_TRANSFER_BYTES: u64 = 16 * 524;

#[derive(Default)]
pub struct RttErrorBound {
    sent_bytes: u64,
    max_send_lag: u64,
    max_delivery_lag: u64,
}

impl RttErrorBound {
    /// For a packet with data that the side sent.
    pub fn record_send(&mut self, lag: u64, payload_bytes: u64) {
        self.sent_bytes += payload_bytes;
        self.max_send_lag = self.max_send_lag.max(lag);
    }

    /// For any packet that the side received.
    pub fn record_delivery(&mut self, lag: u64) {
        self.max_delivery_lag = self.max_delivery_lag.max(lag);
    }

    pub fn is_long_transfer(&self) -> bool {
        self.sent_bytes > MAX_SHORT_TRANSFER_BYTES
    }

    /// The most by which lag can have separated two round trips, or 0 for a short transfer.
    pub fn get_range(&self) -> u64 {
        if self.is_long_transfer() { self.max_send_lag + self.max_delivery_lag } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn range_is_the_sum_of_both_maximum_lags_once_the_transfer_is_long() {
        let mut bound = RttErrorBound::default();
        bound.record_send(700, 1514);
        [300, 100].into_iter().for_each(|lag| bound.record_delivery(lag));
        assert_eq!(bound.get_range(), 0);
        bound.record_send(50, 20 * 1514);
        assert_eq!(bound.get_range(), 1000);
    }
}
