//! Records a sample's packets, steps and handshake messages for `pqlab trace`.

use std::time::{Instant, SystemTime};

use pqlab_netns::CapturedPacket;

use super::connection::Connection;
use crate::protocol::{Trace, TraceMessage, TracePacket, TraceStep, to_milliseconds};
use crate::sweep::lag::Step;

pub struct TraceRecorder {
    start_time: Instant,
    steps: Vec<TraceStep>,
}

impl TraceRecorder {
    pub fn new(start_time: Instant) -> TraceRecorder {
        TraceRecorder { start_time, steps: Vec::new() }
    }

    pub fn record_step(&mut self, step: &Step) {
        self.steps.push(TraceStep {
            side: step.side,
            start_ms: self.to_elapsed_ms(step.start_time),
            end_ms: self.to_elapsed_ms(step.end_time),
            cpu_ms: to_milliseconds(step.cpu_time),
        });
    }

    pub fn finish(self, connection: &Connection, packets: Vec<CapturedPacket>) -> Trace {
        let packets = packets.into_iter().map(|packet| TracePacket {
            sender: packet.sender,
            number: packet.number,
            sent_ms: self.to_elapsed_ms(packet.send_time),
            arrived_ms: packet.arrival_time.map(|time| self.to_elapsed_ms(time)),
            delay_ms: packet.delay.map(to_milliseconds),
            queue_ms: packet.queue_time.map(to_milliseconds),
            serialization_ms: packet.serialization_time.map(to_milliseconds),
            dropped: packet.dropped,
            frames: packet.frames.iter().map(hex::encode).collect(),
        });
        let messages = connection.find_tls_summary().into_iter().flat_map(|(side, summary, _)| {
            summary.messages.iter().map(move |message| TraceMessage {
                name: message.name,
                sender: if message.sent { side } else { side.peer() },
                length: message.length,
                stream: (message.stream.start, message.stream.end),
            })
        });
        let unix_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Trace {
            start_unix_s: unix_time.saturating_sub(self.start_time.elapsed()).as_secs_f64(),
            packets: packets.collect(),
            messages: messages.collect(),
            steps: self.steps,
        }
    }

    fn to_elapsed_ms(&self, time: Instant) -> f64 {
        to_milliseconds(time - self.start_time)
    }
}
