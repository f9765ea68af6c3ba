//! The messages after the handshake (RFC 8446, section 4.6).

use std::time::SystemTime;

use super::authentication::PeerVerified;
use super::{Side, State, StateResult};
use crate::Ticket;
use crate::error::{Error, Result};
use crate::key_schedule::ResumptionSecret;
use crate::messages::session_ticket::NewSessionTicket;
use crate::messages::{HandshakeType, Message};
use crate::record_layer::RecordLayer;

pub(super) struct Established {
    side: Side,
    resumption: Option<Box<Resumption>>,
}

/// The client's state for deriving a `Ticket` from NewSessionTicket.
pub(super) struct Resumption {
    pub secret: ResumptionSecret,
    pub server_name: String,
    pub now: SystemTime,
}

impl Established {
    pub fn enter(
        _verified_token: PeerVerified,
        side: Side,
        resumption: Option<Box<Resumption>>,
        record_layer: &mut RecordLayer,
    ) -> Box<dyn State> {
        record_layer.set_established();
        Box::new(Self { side, resumption })
    }
}

impl State for Established {
    fn expected_types(&self) -> &'static [HandshakeType] {
        match self.side {
            Side::Client => &[HandshakeType::KeyUpdate, HandshakeType::NewSessionTicket],
            Side::Server => &[HandshakeType::KeyUpdate],
        }
    }

    fn handle_message(
        self: Box<Self>,
        message: Message,
        record_layer: &mut RecordLayer,
    ) -> StateResult {
        if message.kind == HandshakeType::KeyUpdate {
            update_keys(message, record_layer)?;
            return Ok(self);
        }
        let message = NewSessionTicket::parse(message.body())?;
        if let Some(Resumption { secret, server_name, now }) = self.resumption.as_deref()
            && let Some(ticket) = Ticket::new(&message, secret, server_name, *now)
        {
            record_layer.ticket = Some(ticket);
        }
        Ok(self)
    }
}

fn update_keys(message: Message, record_layer: &mut RecordLayer) -> Result<()> {
    let is_update_requested = match message.body() {
        [0] => false,
        [1] => true,
        [_] => {
            return Err(Error::illegal_parameter(
                "KeyUpdate's request_update is invalid; expected 0 or 1",
            ));
        }
        _ => return Err(Error::Malformed("KeyUpdate is empty; expected 1 byte")),
    };
    message.require_record_end()?;
    if let Some(key) = &mut record_layer.read_key {
        key.update();
    }
    if is_update_requested {
        record_layer.schedule_key_update();
    }
    Ok(())
}
