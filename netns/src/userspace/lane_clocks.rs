//! The clocks and offsets of one [corrected](crate::Correction) lane. Times are nanoseconds.

use std::mem;
use std::time::Duration;

use super::ack_train::AckTrainMonitor;
use super::byte_stream::ByteStream;
use super::packet::SegmentHeader;
use super::rtt_error::RttErrorBound;
use super::send_clock::SendClock;
use crate::correction::{CorrectedLags, StepOutput};
use crate::side::Side;

/// Without loss, a connection has left slow start after this many round trips.
const SLOW_START_ROUND_TRIPS: u64 = 20;

/// What made a side send a packet, with its time on the side's clock.
#[derive(Clone, Copy)]
pub enum SendCause {
    Delivery(u64),
    Step(u64),
    Timer,
}

pub struct LaneClocks {
    /// Indexed by side.
    sides: [SideClock; 2],
    pub max_packet_lag: u64,
    max_slow_start_lag: u64,
    max_flight_lag: u64,
    max_slow_start_duration: u64,
    slow_start_end_time: u64,
}

struct SideClock {
    offset: u64,
    outbound_stream: ByteStream,
    send_clock: SendClock,
    rtt_error: RttErrorBound,
    ack_train_monitor: AckTrainMonitor,
    /// The due time of the latest packet that can have raised an event.
    latest_event_time: Option<u64>,
    /// The due time of the first ACK that was delivered while the side's steps could not run.
    first_unordered_ack_time: Option<u64>,
    /// The due time of an unread segment with PSH that TCP has not acknowledged. A read would do so.
    unreleased_ack_time: Option<u64>,
    /// How much earlier the current step might have started if it had run in order.
    step_wait_time: u64,
    /// During a step, the real time of its start less the time on the clock.
    step_lag: Option<u64>,
    step_output: StepOutput,
}

impl LaneClocks {
    pub fn new(one_way_delay: u64) -> LaneClocks {
        LaneClocks {
            sides: Side::BOTH.map(|_| SideClock {
                offset: 0,
                outbound_stream: ByteStream::default(),
                send_clock: SendClock::default(),
                rtt_error: RttErrorBound::default(),
                ack_train_monitor: AckTrainMonitor::new(one_way_delay),
                latest_event_time: None,
                first_unordered_ack_time: None,
                unreleased_ack_time: None,
                step_wait_time: 0,
                step_lag: None,
                step_output: StepOutput::default(),
            }),
            max_packet_lag: 0,
            max_slow_start_lag: 0,
            max_flight_lag: 0,
            max_slow_start_duration: SLOW_START_ROUND_TRIPS * 2 * one_way_delay,
            slow_start_end_time: 0,
        }
    }

    /// For a packet that the kernel sent at `timestamp`. Returns its send time and its offset.
    pub fn record_send(
        &mut self,
        sender: Side,
        header: SegmentHeader,
        timestamp: u64,
        cause: SendCause,
    ) -> (u64, u64) {
        let side = &mut self.sides[sender as usize];
        let (cause_time, step_end_time) = match cause {
            SendCause::Step(time) => (Some(time), (header.payload_bytes > 0).then_some(time)),
            SendCause::Delivery(time) => (Some(time), None),
            SendCause::Timer if !header.is_pure_ack() => (None, None),
            // Another thread has polled the ACK that a running step's read released.
            SendCause::Timer if let Some(lag) = side.step_lag => {
                (Some(timestamp.saturating_sub(lag)), None)
            }
            // A read that was on time might have released this delayed ACK.
            SendCause::Timer => (side.unreleased_ack_time, None),
        };
        side.unreleased_ack_time = None;
        // With data in flight, a larger offset would separate it from the new data.
        if let Some(end_time) = step_end_time
            && !side.outbound_stream.has_unacknowledged_data()
        {
            let flight_lag = timestamp.saturating_sub(end_time + side.offset);
            side.offset += flight_lag;
            self.max_flight_lag = self.max_flight_lag.max(flight_lag);
        }
        let send_time =
            side.send_clock.record_packet(timestamp.saturating_sub(side.offset), cause_time);
        // A write that TCP sends at once shows that the socket had no backlog to cover the step's wait.
        if let Some(end_time) = step_end_time {
            side.step_output.residual_lag =
                Duration::from_nanos(side.step_wait_time + (send_time - end_time));
        }
        if header.is_syn {
            side.outbound_stream.record_syn(header.sequence_number);
        } else if header.payload_bytes > 0 {
            side.outbound_stream.record_send(header.sequence_number, header.payload_bytes);
        }
        // TCP does not time a pure ACK from its transmission, so only a late delivery affects it.
        if !header.is_pure_ack() {
            self.max_packet_lag = self.max_packet_lag.max(side.send_clock.lag);
            side.rtt_error.record_send(side.send_clock.lag, header.payload_bytes as u64);
        }
        (send_time, side.offset)
    }

    /// For a packet with `due_time` and `offset` that was delivered at `now`. If not `is_ordered`, no
    /// step can run before later packets are delivered.
    pub fn record_delivery(
        &mut self,
        sender: Side,
        header: SegmentHeader,
        (due_time, offset): (u64, u64),
        now: u64,
        is_ordered: bool,
    ) {
        if header.payload_bytes > 0 {
            let stream = &mut self.sides[sender as usize].outbound_stream;
            stream.record_delivery(header.sequence_number, header.payload_bytes, due_time);
        }
        let (receiver, mut lag) =
            (&mut self.sides[sender.peer() as usize], now - due_time - offset);
        if let Some(ack_number) = header.ack_number {
            receiver.outbound_stream.record_ack(ack_number);
        }
        // A larger offset lengthens the round trip of the data that is still in flight.
        if receiver.outbound_stream.has_unacknowledged_data() {
            lag += offset.saturating_sub(receiver.offset);
        }
        receiver.offset = receiver.offset.max(offset);
        if header.payload_bytes > 0 {
            // An ACK that a late read has withheld leaves only now. A running step would withhold it too.
            let withheld_time =
                receiver.unreleased_ack_time.filter(|_| receiver.step_lag.is_none());
            lag = lag.max(due_time - withheld_time.unwrap_or(due_time));
            receiver.unreleased_ack_time = header.is_pushed.then_some(due_time);
        }
        if !header.is_syn || receiver.latest_event_time.is_none() {
            receiver.latest_event_time = Some(due_time);
        }
        if header.is_pure_ack() {
            receiver.ack_train_monitor.record_ack(due_time + offset, now);
        }
        receiver.first_unordered_ack_time =
            receiver.first_unordered_ack_time.or(Some(due_time)).filter(|_| !is_ordered);
        self.max_packet_lag = self.max_packet_lag.max(lag);
        self.record_slow_start_lag(sender.peer(), due_time, lag);
    }

    fn record_slow_start_lag(&mut self, receiver: Side, due_time: u64, lag: u64) {
        // A lost SYN or a slow signature postpones slow start.
        if !self.sides.iter().any(|side| side.rtt_error.is_long_transfer()) {
            self.slow_start_end_time = due_time + self.max_slow_start_duration;
        }
        if due_time <= self.slow_start_end_time {
            let rtt_error = &mut self.sides[receiver as usize].rtt_error;
            rtt_error.record_delivery(lag);
            self.max_slow_start_lag =
                self.max_slow_start_lag.max(self.max_packet_lag).max(rtt_error.get_range());
        }
    }

    /// See [`Correction::get_step_time`](crate::Correction::get_step_time).
    pub fn get_step_time(&self, side: Side, clock_time: u64, has_event: bool) -> u64 {
        let state = &self.sides[side as usize];
        let arrival_time = self.sides[side.peer() as usize].outbound_stream.get_next_arrival_time();
        let input_time = arrival_time.or(state.latest_event_time.filter(|_| has_event));
        clock_time.max(input_time.unwrap_or_default()) + state.offset
    }

    /// Returns the start of a step and its read size. See [`InputRequest`](crate::InputRequest).
    pub fn take_input(
        &mut self,
        side: Side,
        (clock_time, scheduled_time): (u64, u64),
        batch_bytes: usize,
        buffer_size: usize,
    ) -> (u64, usize) {
        let [state, peer_state] =
            self.sides.get_disjoint_mut([side as usize, side.peer() as usize]).expect("two sides");
        let ready_time = clock_time.max(scheduled_time.saturating_sub(state.offset));
        let first_unordered_ack_time = state.first_unordered_ack_time.take();
        state.step_output.offset = Duration::from_nanos(state.offset);
        state.step_wait_time = 0;
        let stream = &mut peer_state.outbound_stream;
        if let Some((due_time, byte_count)) =
            stream.take_bytes(ready_time, batch_bytes, buffer_size)
        {
            // A read that does not fill its buffer tells the endpoint that the socket is empty.
            let is_drained = stream.get_next_arrival_time().is_none();
            state.unreleased_ack_time.take_if(|_| is_drained);
            return (
                ready_time.max(due_time),
                buffer_size.min(byte_count + usize::from(is_drained)),
            );
        }
        if !state.outbound_stream.has_unacknowledged_data() {
            return (ready_time, buffer_size);
        }
        // The step writes into the window that the latest ACK has opened.
        let start_time = ready_time.max(state.latest_event_time.unwrap_or_default());
        let earliest_start_time =
            first_unordered_ack_time.map_or(ready_time, |time| time.clamp(clock_time, ready_time));
        state.step_wait_time = start_time - earliest_start_time;
        (start_time, buffer_size)
    }

    pub fn record_step_lag(&mut self, side: Side, lag: u64) {
        self.sides[side as usize].step_lag = Some(lag);
    }

    /// Called once the packets of a step have been recorded.
    pub fn take_step_output(&mut self, side: Side) -> StepOutput {
        self.sides[side as usize].step_lag = None;
        mem::take(&mut self.sides[side as usize].step_output)
    }

    pub fn get_lags(&self) -> CorrectedLags {
        CorrectedLags {
            slow_start: Duration::from_nanos(self.max_slow_start_lag),
            flight: Duration::from_nanos(self.max_flight_lag),
            has_interrupted_ack_train: (self.sides.iter())
                .any(|side| side.ack_train_monitor.is_interrupted()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::side::Side::{Client, Server};

    const DELAY: u64 = 10_000;
    const BUFFER_SIZE: usize = 4000;

    /// Both streams start at sequence number 0.
    fn build_header(sequence_number: u32, payload_bytes: usize, ack_number: u32) -> SegmentHeader {
        SegmentHeader {
            sequence_number,
            ack_number: Some(ack_number),
            payload_bytes,
            is_syn: false,
            is_pushed: false,
        }
    }

    /// Sends a packet, and delivers it on time. Returns its send time and its offset.
    fn transmit(
        clocks: &mut LaneClocks,
        sender: Side,
        header: SegmentHeader,
        timestamp: u64,
        cause: SendCause,
    ) -> (u64, u64) {
        let (send_time, offset) = clocks.record_send(sender, header, timestamp, cause);
        let due_time = send_time + DELAY;
        clocks.record_delivery(sender, header, (due_time, offset), due_time + offset, true);
        (send_time, offset)
    }

    fn start_step(clocks: &mut LaneClocks, side: Side, clock_time: u64) -> (u64, usize) {
        let scheduled_time = clocks.get_step_time(side, clock_time, true);
        clocks.take_input(side, (clock_time, scheduled_time), 0, BUFFER_SIZE)
    }

    #[test]
    fn late_flight_keeps_its_real_round_trip_and_its_time_on_the_clocks() {
        let mut clocks = LaneClocks::new(DELAY);
        let flight_times =
            transmit(&mut clocks, Client, build_header(0, 100, 0), 4000, SendCause::Step(1000));
        assert_eq!(flight_times, (1000, 3000));
        let ack_times = transmit(
            &mut clocks,
            Server,
            build_header(0, 0, 100),
            14_000,
            SendCause::Delivery(11_000),
        );
        assert_eq!(ack_times, (11_000, 3000));
        assert_eq!(clocks.get_step_time(Server, 0, true), 14_000);
        assert_eq!(start_step(&mut clocks, Server, 0), (11_000, 101));
        let reply_times = transmit(
            &mut clocks,
            Server,
            build_header(0, 50, 100),
            19_500,
            SendCause::Step(11_500),
        );
        assert_eq!(reply_times, (11_500, 8000));
        assert_eq!((clocks.get_lags().flight.as_nanos(), clocks.max_packet_lag), (5000, 0));
        assert_eq!(clocks.take_step_output(Server).residual_lag, Duration::ZERO);
    }

    #[test]
    fn late_write_with_data_in_flight_is_packet_lag() {
        let mut clocks = LaneClocks::new(DELAY);
        clocks.record_send(Server, build_header(0, 100, 0), 1000, SendCause::Step(1000));
        let times =
            clocks.record_send(Server, build_header(100, 100, 0), 1900, SendCause::Step(1200));
        assert_eq!((times, clocks.max_packet_lag), ((1200, 0), 700));
    }

    #[test]
    fn flight_that_follows_a_later_timer_packet_has_residual_lag() {
        let mut clocks = LaneClocks::new(DELAY);
        clocks.record_send(Client, build_header(0, 0, 0), 5000, SendCause::Timer);
        clocks.record_send(Client, build_header(0, 100, 0), 6000, SendCause::Step(2000));
        assert_eq!(clocks.take_step_output(Client).residual_lag.as_nanos(), 3000);
    }

    #[test]
    fn ack_that_a_late_read_releases_does_not_delay_the_flight() {
        let mut clocks = LaneClocks::new(DELAY);
        clocks.record_step_lag(Client, 4000);
        clocks.record_send(Client, build_header(0, 0, 0), 5010, SendCause::Timer);
        let times =
            clocks.record_send(Client, build_header(0, 100, 0), 6000, SendCause::Step(2000));
        assert_eq!((times, clocks.max_packet_lag), ((2000, 4000), 0));
    }

    #[test]
    fn delayed_ack_is_backdated_only_if_a_read_would_have_released_it() {
        for (is_pushed, expected_time) in [(true, DELAY), (false, 50_000)] {
            let mut clocks = LaneClocks::new(DELAY);
            let header = SegmentHeader { is_pushed, ..build_header(0, 100, 0) };
            transmit(&mut clocks, Server, header, 0, SendCause::Step(0));
            let ack_times =
                clocks.record_send(Client, build_header(0, 0, 100), 50_000, SendCause::Timer);
            assert_eq!(ack_times, (expected_time, 0));
        }
    }

    #[test]
    fn ack_that_waits_for_a_late_read_is_packet_lag() {
        for (is_read, expected_lag) in [(true, 0), (false, 7000)] {
            let mut clocks = LaneClocks::new(DELAY);
            let header = SegmentHeader { is_pushed: true, ..build_header(0, 100, 0) };
            transmit(&mut clocks, Server, header, 0, SendCause::Step(0));
            if is_read {
                start_step(&mut clocks, Client, 0);
            }
            transmit(
                &mut clocks,
                Server,
                build_header(100, 100, 0),
                7000,
                SendCause::Delivery(7000),
            );
            assert_eq!(clocks.max_packet_lag, expected_lag);
        }
    }

    #[test]
    fn offset_of_a_flight_that_crosses_unacknowledged_data_is_packet_lag() {
        for (ack_number, expected_lag) in [(200, 0), (100, 3000)] {
            let mut clocks = LaneClocks::new(DELAY);
            clocks.record_send(Client, build_header(0, 200, 0), 0, SendCause::Step(0));
            transmit(
                &mut clocks,
                Server,
                build_header(0, 50, ack_number),
                14_000,
                SendCause::Step(11_000),
            );
            assert_eq!(clocks.get_lags().slow_start.as_nanos(), expected_lag);
        }
    }

    #[test]
    fn wait_to_refill_a_socket_is_residual_lag_only_if_the_write_is_sent_at_once() {
        for (is_sent_at_once, expected_lag) in [(false, 0), (true, 900)] {
            let mut clocks = LaneClocks::new(DELAY);
            clocks.record_send(Server, build_header(0, 3000, 0), 0, SendCause::Step(0));
            for (ack_number, due_time) in [(1000, 20_000), (2000, 20_900)] {
                let header = build_header(0, 0, ack_number);
                clocks.record_delivery(Client, header, (due_time, 0), due_time, false);
            }
            assert_eq!(start_step(&mut clocks, Server, 0), (20_900, BUFFER_SIZE));
            if is_sent_at_once {
                clocks.record_send(
                    Server,
                    build_header(3000, 100, 0),
                    21_000,
                    SendCause::Step(21_000),
                );
            }
            assert_eq!(clocks.take_step_output(Server).residual_lag.as_nanos(), expected_lag);
        }
    }

    #[test]
    fn repeated_syn_ack_does_not_postpone_the_connect() {
        let mut clocks = LaneClocks::new(DELAY);
        let header = SegmentHeader { is_syn: true, ..build_header(0, 0, 0) };
        for due_time in [20_000, 23_000] {
            clocks.record_delivery(Server, header, (due_time, 0), due_time, false);
        }
        assert_eq!(start_step(&mut clocks, Client, 0).0, 20_000);
    }
}
