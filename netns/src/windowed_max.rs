//! The maximum of a time series over any window that ends at its latest value.

use std::time::{Duration, Instant};

/// A monotonic stack: it keeps only the values that exceed every later value.
#[derive(Default)]
pub struct WindowedMax(Vec<(Instant, Duration)>);

impl WindowedMax {
    /// `time` must not decrease from one call to the next.
    pub fn record(&mut self, time: Instant, value: Duration) {
        while self.0.pop_if(|(_, earlier_value)| *earlier_value <= value).is_some() {}
        self.0.push((time, value));
    }

    /// The maximum value recorded at or after `start_time`, or zero if there is none.
    pub fn get_max_since(&self, start_time: Instant) -> Duration {
        let index = self.0.partition_point(|(time, _)| *time < start_time);
        self.0.get(index).map_or(Duration::ZERO, |(_, value)| *value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maximum_excludes_values_before_the_start_time() {
        let (epoch, from_ms) = (Instant::now(), Duration::from_millis);
        let mut series = WindowedMax::default();
        for (time, value) in (0..).zip([2, 9, 1, 4, 3]) {
            series.record(epoch + from_ms(time), from_ms(value));
        }
        let maxima = [0, 1, 2, 3, 4, 5].map(|start| series.get_max_since(epoch + from_ms(start)));
        assert_eq!(maxima, [9, 9, 4, 4, 3, 0].map(from_ms));
    }
}
