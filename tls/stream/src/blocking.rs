//! A blocking event loop for a single endpoint.

use std::io::ErrorKind;
use std::time::Instant;

use mio::{Events, Interest, Poll, Token};

use crate::{Endpoint, Error, Next, READ_BUFFER_SIZE};

/// Steps `endpoint` until it is done or fails. Its event source must not be registered elsewhere.
pub fn run_to_completion(endpoint: &mut dyn Endpoint) -> Result<(), Error> {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(1));
    let interest = Interest::READABLE | Interest::WRITABLE;
    poll.registry().register(endpoint.get_event_source(), Token(0), interest)?;
    let mut buffer = vec![0; READ_BUFFER_SIZE];
    let mut next_step = Next::Wait;
    while next_step != Next::Done {
        if next_step == Next::Wait {
            let deadline = endpoint.next_deadline();
            let timeout = deadline.map(|time| time.saturating_duration_since(Instant::now()));
            match poll.poll(&mut events, timeout) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            events.iter().for_each(|event| endpoint.handle_event(event));
        }
        next_step = endpoint.run_step(&mut buffer)?;
    }
    Ok(())
}
