//! The loss stage: Bernoulli or Gilbert-Elliott loss.

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

/// A loss model. Every parameter is a probability per packet, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    Bernoulli(f64),
    /// The bad state loses every packet, and the good state none.
    GilbertElliott {
        good_to_bad: f64,
        bad_to_good: f64,
    },
}

impl Loss {
    /// The long-run fraction of packets that are lost.
    pub fn get_mean_rate(self) -> f64 {
        match self {
            Loss::Bernoulli(probability) => probability,
            Loss::GilbertElliott { good_to_bad, bad_to_good } => {
                good_to_bad / (good_to_bad + bad_to_good)
            }
        }
    }

    /// Draws whether a lane starts in the bad state, from the stationary distribution.
    /// If every lane started in the good state, short connections would lose too few packets.
    pub(crate) fn draw_initial_state(self, rng: &mut Pcg64Mcg) -> bool {
        rng.random_bool(self.get_mean_rate())
    }
}

pub struct LossStage {
    loss: Loss,
    rng: Pcg64Mcg,
    is_in_bad_state: bool,
}

impl LossStage {
    pub fn new(loss: Loss, rng: Pcg64Mcg, is_in_bad_state: bool) -> LossStage {
        LossStage { loss, rng, is_in_bad_state }
    }

    /// Returns whether the next packet is lost.
    pub fn draw_loss(&mut self) -> bool {
        match self.loss {
            Loss::Bernoulli(probability) => self.rng.random_bool(probability),
            Loss::GilbertElliott { good_to_bad, bad_to_good } => {
                let is_lost = self.is_in_bad_state;
                let transition_probability = if is_lost { bad_to_good } else { good_to_bad };
                self.is_in_bad_state ^= self.rng.random_bool(transition_probability);
                is_lost
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn draw_losses(loss: Loss, packet_count: usize) -> Vec<bool> {
        let mut stage = LossStage::new(loss, Pcg64Mcg::seed_from_u64(1), false);
        (0..packet_count).map(|_| stage.draw_loss()).collect()
    }

    fn count_losses(losses: &[bool]) -> usize {
        losses.iter().filter(|&&is_lost| is_lost).count()
    }

    #[test]
    fn bernoulli_loss_has_the_configured_rate() {
        let loss_count = count_losses(&draw_losses(Loss::Bernoulli(0.1), 100_000));
        assert!((9_600..10_400).contains(&loss_count), "{loss_count}");
    }

    #[test]
    fn gilbert_elliott_loss_has_the_configured_rate_and_burst_length() {
        let loss = Loss::GilbertElliott { good_to_bad: 1.0 / 36.0, bad_to_good: 0.25 };
        let losses = draw_losses(loss, 400_000);
        let loss_count = count_losses(&losses) as f64;
        let burst_count = losses.array_windows().filter(|&&pair| pair == [false, true]).count();
        assert!((loss_count / 400_000.0 - 0.1).abs() < 0.005, "{loss_count}");
        assert!((loss_count / burst_count as f64 - 4.0).abs() < 0.15, "{burst_count}");
    }
}
