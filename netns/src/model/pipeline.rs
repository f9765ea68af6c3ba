//! The four stages in series.
//!
//! No stage reorders packets, so a packet's whole schedule is known when it is sent.

use std::collections::VecDeque;
use std::time::Duration;

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use serde::Serialize;

use super::delay::{DelayLine, DelaySampler, Distribution, JitterTable};
use super::loss::{Loss, LossStage};
use super::queue::{DropTailQueue, QueueLimit};
use super::rate::Bottleneck;

/// The parameters of one direction of a lane.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shaping {
    pub loss: Loss,
    pub delay: Duration,
    pub jitter: Duration,
    pub distribution: Distribution,
    pub queue: QueueLimit,
    pub bytes_per_second: u64,
}

/// Why the link dropped a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DropReason {
    Loss,
    Queue,
    /// The user selected it, with `pqlab trace --drop`.
    Chosen,
}

/// When a packet leaves each stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StageTimes {
    pub delay_exit_time: u64,
    pub queue_exit_time: u64,
    pub due_time: u64,
}

#[derive(Debug)]
pub struct ScheduledPacket<T> {
    pub packet: T,
    pub due_time: u64,
    /// The due time that it would have if no packet had been sent with lag.
    pub ideal_due_time: u64,
}

pub struct Pipeline<T> {
    loss: LossStage,
    delay_sampler: DelaySampler,
    delay_line: DelayLine,
    queue: DropTailQueue,
    bottleneck: Bottleneck,
    /// These two schedule the same packets from their send times without lag.
    ideal_delay_line: DelayLine,
    ideal_bottleneck: Bottleneck,
    in_flight_packets: VecDeque<ScheduledPacket<T>>,
}

impl<T> Pipeline<T> {
    /// Loss and jitter each get a generator of their own, seeded from `lane_rng`.
    pub fn new(
        shaping: &Shaping,
        jitter_table: Option<JitterTable>,
        lane_rng: &mut Pcg64Mcg,
    ) -> Self {
        let loss_rng = Pcg64Mcg::from_rng(lane_rng);
        let delay_rng = Pcg64Mcg::from_rng(lane_rng);
        Pipeline {
            loss: LossStage::new(shaping.loss, loss_rng, shaping.loss.draw_initial_state(lane_rng)),
            delay_sampler: DelaySampler::new(
                shaping.delay,
                shaping.jitter,
                jitter_table,
                delay_rng,
            ),
            delay_line: DelayLine::default(),
            queue: DropTailQueue::new(shaping.queue),
            bottleneck: Bottleneck::new(shaping.bytes_per_second),
            ideal_delay_line: DelayLine::default(),
            ideal_bottleneck: Bottleneck::new(shaping.bytes_per_second),
            in_flight_packets: VecDeque::new(),
        }
    }

    /// Schedules or drops a packet that was sent at `send_time`, which includes `lag_ns`.
    pub fn enqueue(
        &mut self,
        packet: T,
        wire_bytes: u64,
        send_time: u64,
        lag_ns: u64,
    ) -> Result<StageTimes, DropReason> {
        // Every packet consumes both draws, so that packet n's do not depend on earlier drops.
        let delay = self.delay_sampler.draw_delay();
        if self.loss.draw_loss() {
            return Err(DropReason::Loss);
        }
        let delay_exit_time = self.delay_line.push(send_time, delay);
        let ideal_delay_exit = self.ideal_delay_line.push(send_time.saturating_sub(lag_ns), delay);
        if !self.queue.try_enqueue(delay_exit_time, wire_bytes, &self.bottleneck) {
            return Err(DropReason::Queue);
        }
        let transmission = self.bottleneck.transmit(delay_exit_time, wire_bytes);
        self.in_flight_packets.push_back(ScheduledPacket {
            packet,
            due_time: transmission.end,
            ideal_due_time: self.ideal_bottleneck.transmit(ideal_delay_exit, wire_bytes).end,
        });
        Ok(StageTimes {
            delay_exit_time,
            queue_exit_time: transmission.start,
            due_time: transmission.end,
        })
    }

    /// Consumes the draws of a packet that the caller drops, so that later packets keep theirs.
    pub fn skip_packet(&mut self) {
        self.delay_sampler.draw_delay();
        self.loss.draw_loss();
    }

    pub fn peek(&self) -> Option<&ScheduledPacket<T>> {
        self.in_flight_packets.front()
    }

    /// Removes the first packet, if it is due at `now`.
    pub fn dequeue(&mut self, now: u64) -> Option<ScheduledPacket<T>> {
        self.in_flight_packets.pop_front_if(|first_packet| first_packet.due_time <= now)
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    const NANOS_PER_MS: u64 = 1_000_000;
    /// 1,250 bytes take 10 ms, after a delay of 100 ms.
    const SLOW_LINK: Shaping = Shaping {
        loss: Loss::Bernoulli(0.0),
        delay: Duration::from_millis(100),
        jitter: Duration::ZERO,
        distribution: Distribution::Uniform,
        queue: QueueLimit::Packets(1000),
        bytes_per_second: 125_000,
    };

    fn create_pipeline(shaping: Shaping, seed: u64) -> Pipeline<()> {
        Pipeline::new(&shaping, None, &mut Pcg64Mcg::seed_from_u64(seed))
    }

    /// Sends `packet_count` packets of 1,250 bytes, `interval_ns` apart.
    fn send_packets(
        shaping: Shaping,
        seed: u64,
        packet_count: u64,
        interval_ns: u64,
    ) -> Vec<Result<StageTimes, DropReason>> {
        let mut pipeline = create_pipeline(shaping, seed);
        (0..packet_count).map(|index| pipeline.enqueue((), 1250, index * interval_ns, 0)).collect()
    }

    #[test]
    fn packets_pass_through_delay_queue_and_rate_in_order() {
        let mut pipeline = create_pipeline(SLOW_LINK, 1);
        let stage_times_ms = [(1250, 0), (1250, 1), (125, 50)].map(|(wire_bytes, send_ms)| {
            let times = pipeline.enqueue((), wire_bytes, send_ms * NANOS_PER_MS, 0).unwrap();
            [times.delay_exit_time, times.queue_exit_time, times.due_time]
                .map(|time| time as f64 / 1e6)
        });
        assert_eq!(stage_times_ms, [[100., 100., 110.], [101., 110., 120.], [150., 150., 151.]]);
        assert!(pipeline.dequeue(110 * NANOS_PER_MS - 1).is_none());
        assert_eq!(pipeline.dequeue(110 * NANOS_PER_MS).unwrap().due_time, 110 * NANOS_PER_MS);
        assert_eq!(pipeline.peek().unwrap().due_time, 120 * NANOS_PER_MS);
    }

    #[test]
    fn propagating_packets_do_not_occupy_the_queue() {
        for queue in [QueueLimit::Packets(1), QueueLimit::Bytes(3028)] {
            let mut pipeline = create_pipeline(Shaping { queue, ..SLOW_LINK }, 1);
            // ACKs at 53% of the rate: 100 are propagating at any time, and none waits.
            for send_time in (0..1000).map(|index| index * NANOS_PER_MS) {
                let times = pipeline.enqueue((), 66, send_time, 0).unwrap();
                assert_eq!(times.due_time, send_time + 100 * NANOS_PER_MS + 528_000);
            }
        }
    }

    #[test]
    fn burst_overflows_a_shallow_queue_at_any_delay() {
        for delay in [0, 100, 5000].map(Duration::from_millis) {
            let shaping = Shaping { delay, queue: QueueLimit::Packets(3), ..SLOW_LINK };
            let results = send_packets(shaping, 1, 20, 0);
            assert!(results[..4].iter().all(Result::is_ok));
            assert_eq!(results[4..], [Err(DropReason::Queue); 16]);
        }
    }

    #[test]
    fn sustained_overload_delivers_the_rate_and_bounds_the_queueing_time() {
        // Twice the rate for 5 s: 499 transmissions end by the last arrival. One packet is
        // then in transmission, and four are waiting.
        for queue in [QueueLimit::Packets(4), QueueLimit::Bytes(5 * 1250)] {
            let results = send_packets(Shaping { queue, ..SLOW_LINK }, 1, 1000, 5 * NANOS_PER_MS);
            let queue_times: Vec<_> = results
                .iter()
                .flatten()
                .map(|times| times.queue_exit_time - times.delay_exit_time)
                .collect();
            assert_eq!(queue_times.len(), 499 + 5);
            assert_eq!(queue_times.iter().max(), Some(&(40 * NANOS_PER_MS)));
        }
    }

    #[test]
    fn loss_draws_depend_on_the_seed_and_not_on_the_queue() {
        let find_losses = |queue, seed| {
            let shaping = Shaping { loss: Loss::Bernoulli(0.1), queue, ..SLOW_LINK };
            let results = send_packets(shaping, seed, 300, NANOS_PER_MS).into_iter();
            results.map(|result| result == Err(DropReason::Loss)).collect::<Vec<_>>()
        };
        let expected = find_losses(QueueLimit::Packets(1000), 1);
        assert_eq!(find_losses(QueueLimit::Packets(1), 1), expected);
        assert_ne!(find_losses(QueueLimit::Packets(1000), 2), expected);
    }

    #[test]
    fn skipped_packet_does_not_change_later_draws() {
        let jitter = Duration::from_millis(20);
        let shaping = Shaping { loss: Loss::Bernoulli(0.3), jitter, ..SLOW_LINK };
        let mut pipeline = create_pipeline(shaping, 1);
        pipeline.skip_packet();
        let results: Vec<_> = (1..50)
            .map(|index| pipeline.enqueue((), 1250, index * 1000 * NANOS_PER_MS, 0))
            .collect();
        assert_eq!(results, send_packets(shaping, 1, 50, 1000 * NANOS_PER_MS)[1..]);
    }

    #[test]
    fn burst_loss_has_its_mean_rate_from_the_first_packet() {
        let loss = Loss::GilbertElliott { good_to_bad: 1.0 / 36.0, bad_to_good: 0.25 };
        let shaping = Shaping { loss, ..SLOW_LINK };
        let loss_count =
            (0..20_000).filter(|&seed| send_packets(shaping, seed, 1, 0)[0].is_err()).count();
        assert!((1_830..2_170).contains(&loss_count), "{loss_count}");
    }

    #[test]
    fn jitter_does_not_reorder_packets() {
        let jitter = Duration::from_millis(20);
        let shaping = Shaping { jitter, bytes_per_second: 125_000_000, ..SLOW_LINK };
        let results = send_packets(shaping, 1, 500, NANOS_PER_MS).into_iter();
        let due_times: Vec<_> = results.map(|times| times.unwrap().due_time).collect();
        assert!(due_times.is_sorted());
        let delays =
            due_times.iter().zip(0..).map(|(due_time, index)| due_time - index * NANOS_PER_MS);
        assert!(delays.clone().max().unwrap() - delays.min().unwrap() > 5 * NANOS_PER_MS);
    }

    #[test]
    fn queueing_absorbs_lag_and_an_idle_bottleneck_propagates_it() {
        let mut pipeline = create_pipeline(SLOW_LINK, 1);
        for (send_time, lag_ns) in
            [(0, 0), (3 * NANOS_PER_MS, 2 * NANOS_PER_MS), (500 * NANOS_PER_MS, 2 * NANOS_PER_MS)]
        {
            pipeline.enqueue((), 1250, send_time, lag_ns).unwrap();
        }
        let lags: Vec<_> = iter::from_fn(|| pipeline.dequeue(u64::MAX))
            .map(|scheduled_packet| scheduled_packet.due_time - scheduled_packet.ideal_due_time)
            .collect();
        assert_eq!(lags, [0, 0, 2 * NANOS_PER_MS]);
    }
}
