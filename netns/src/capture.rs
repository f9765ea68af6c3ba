//! A record of every packet on one lane, for `pqlab trace`.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::model::{DropReason, StageTimes};
use crate::side::Side;

/// A packet or a batch, and its outcome.
#[derive(Debug)]
pub struct CapturedPacket {
    pub sender: Side,
    /// Numbers the packets of `sender`, from 1.
    pub number: u32,
    pub send_time: Instant,
    pub arrival_time: Option<Instant>,
    pub dropped: Option<DropReason>,
    /// The time spent in the delay, queue and rate stages. `None` if it was dropped.
    pub delay: Option<Duration>,
    pub queue_time: Option<Duration>,
    pub serialization_time: Option<Duration>,
    /// Ethernet frames. Their TCP checksums are incomplete, because of checksum offload.
    pub frames: Vec<Vec<u8>>,
}

#[derive(Default)]
pub(crate) struct Capture {
    pub packets: Vec<CapturedPacket>,
    forced_drops: Vec<(Side, u32)>,
    /// Indexed by sender.
    packet_counts: [u32; 2],
    /// For each sender, the indices in `packets` of its undelivered packets.
    in_flight_packets: [VecDeque<usize>; 2],
}

impl Capture {
    /// `forced_drops` lists the sender and number of each packet to drop.
    pub fn new(forced_drops: &[(Side, u32)]) -> Capture {
        Capture { forced_drops: forced_drops.to_vec(), ..Capture::default() }
    }

    pub fn should_drop_next(&self, sender: Side) -> bool {
        self.forced_drops.contains(&(sender, self.packet_counts[sender as usize] + 1))
    }

    /// `send_time` and the times in `enqueue_result` are nanoseconds since `epoch`.
    pub fn record_send(
        &mut self,
        sender: Side,
        frames: Vec<Vec<u8>>,
        epoch: Instant,
        send_time: u64,
        enqueue_result: Result<StageTimes, DropReason>,
    ) {
        let times = enqueue_result.ok();
        if times.is_some() {
            self.in_flight_packets[sender as usize].push_back(self.packets.len());
        }
        self.packet_counts[sender as usize] += 1;
        let get_duration = |start: u64, end: u64| Duration::from_nanos(end - start);
        self.packets.push(CapturedPacket {
            sender,
            number: self.packet_counts[sender as usize],
            send_time: epoch + Duration::from_nanos(send_time),
            arrival_time: None,
            dropped: enqueue_result.err(),
            delay: times.map(|times| get_duration(send_time, times.delay_exit_time)),
            queue_time: times
                .map(|times| get_duration(times.delay_exit_time, times.queue_exit_time)),
            serialization_time: times
                .map(|times| get_duration(times.queue_exit_time, times.due_time)),
            frames,
        });
    }

    pub fn record_arrival(&mut self, sender: Side, arrival_time: Instant) {
        if let Some(index) = self.in_flight_packets[sender as usize].pop_front() {
            self.packets[index].arrival_time = Some(arrival_time);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stage_durations_and_arrival_belong_to_the_undropped_packet() {
        let (mut capture, epoch) = (Capture::new(&[(Side::Server, 1)]), Instant::now());
        assert!(capture.should_drop_next(Side::Server) && !capture.should_drop_next(Side::Client));
        capture.record_send(Side::Server, Vec::new(), epoch, 0, Err(DropReason::Chosen));
        assert!(!capture.should_drop_next(Side::Server));
        let times = StageTimes { delay_exit_time: 110, queue_exit_time: 130, due_time: 133 };
        capture.record_send(Side::Server, Vec::new(), epoch, 10, Ok(times));
        capture.record_arrival(Side::Server, epoch);

        let [first_packet, second_packet] = &capture.packets[..] else {
            panic!("expected two packets")
        };
        assert_eq!(
            (first_packet.dropped, first_packet.delay, first_packet.arrival_time),
            (Some(DropReason::Chosen), None, None)
        );
        assert_eq!((second_packet.number, second_packet.arrival_time), (2, Some(epoch)));
        assert_eq!(
            [second_packet.delay, second_packet.queue_time, second_packet.serialization_time],
            [100, 20, 3].map(|nanos| Some(Duration::from_nanos(nanos)))
        );
    }
}
