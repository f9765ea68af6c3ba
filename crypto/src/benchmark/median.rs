//! A median with a confidence interval from order statistics.

/// A median and its distribution-free 95% confidence interval, which needs at least six values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Median {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Median {
    /// Panics if there are no values.
    pub fn from_values(values: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted_values = Vec::from_iter(values);
        sorted_values.sort_by(f64::total_cmp);
        let (last_index, low_index) =
            (sorted_values.len() - 1, find_lower_bound_index(sorted_values.len()));
        Self {
            value: sorted_values[last_index / 2].midpoint(sorted_values[last_index.div_ceil(2)]),
            low: sorted_values[low_index],
            high: sorted_values[last_index - low_index],
        }
    }
}

/// Returns the index of the interval's lower bound among `value_count` sorted values: the largest k
/// with P(X <= k) <= 2.5%, where X is Binomial(`value_count`, 1/2).
fn find_lower_bound_index(value_count: usize) -> usize {
    let mut log_probability = value_count as f64 * 0.5_f64.ln();
    let mut tail_probability = 0.0;
    for rank in 0..value_count {
        tail_probability += log_probability.exp();
        if tail_probability > 0.025 {
            return rank.saturating_sub(1);
        }
        log_probability += ((value_count - rank) as f64 / (rank + 1) as f64).ln();
    }
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_those_of_the_sign_test() {
        // The textbook ranks: 1 and 6 of 6, 2 and 9 of 10, 6 and 15 of 20, 40 and 61 of 100.
        assert_eq!([6, 10, 20, 100].map(find_lower_bound_index), [0, 1, 5, 39]);
    }

    #[test]
    fn an_outlier_moves_neither_the_median_nor_its_interval() {
        let times = [9.0, 1.0, 8.0, 2.0, 7.0, 3.0, 6.0, 4.0, 5.0, 1000.0];
        assert_eq!(Median::from_values(times), Median { value: 5.5, low: 2.0, high: 9.0 });
    }
}
