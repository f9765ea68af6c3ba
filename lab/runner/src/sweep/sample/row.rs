//! The columns of a row that come from the endpoints.

use std::time::Duration;

use pqlab_netns::Side;
use pqlab_stream::Milestone;

use super::connection::Connection;
use crate::negotiated::NegotiatedColumns;
use crate::protocol::{Row, Status, to_milliseconds};
use crate::sweep::cell::Cell;
use crate::sweep::schedule::Attempt;

/// The CPU columns are null unless `has_isolated_cpu_time`.
pub fn build_row(
    connection: &Connection,
    cell: &Cell,
    attempt: Attempt,
    has_isolated_cpu_time: bool,
    get_milestone_time: impl Fn(Side, Milestone) -> Option<Duration>,
) -> Row {
    let get_time_ms = |side, milestone| {
        let time = get_milestone_time(side, milestone)?;
        (time <= cell.timeout).then(|| to_milliseconds(time))
    };
    let get_cpu_ms = |side| {
        let is_measured = connection.runs_on_shard(side) && !connection.is_handshaking(side);
        let cpu_time = connection.handshake_cpu_times[side as usize];
        (is_measured && has_isolated_cpu_time).then(|| to_milliseconds(cpu_time))
    };
    // With no request, the first and the last byte are the client's handshake, for every variant.
    let has_request = cell.request.path.is_some();
    let get_response_ms = |milestone| {
        get_time_ms(Side::Client, if has_request { milestone } else { Milestone::Handshake })
    };
    let error = connection.error.clone().or_else(|| find_response_error(connection, cell));
    let ttlb_ms = get_response_ms(Milestone::LastByte).filter(|_| error.is_none());
    let summary = connection.find_tls_summary().filter(|&(_, _, is_final)| is_final);
    Row {
        cell: attempt.cell_index,
        sample: attempt.sample_index,
        status: match (&error, ttlb_ms) {
            (Some(_), _) => Status::Failed,
            (None, None) => Status::Timeout,
            (None, Some(_)) => Status::Ok,
        },
        error,
        connect_ms: get_time_ms(Side::Client, Milestone::Connected),
        handshake_ms: get_time_ms(Side::Client, Milestone::Handshake),
        // An external client's start time is not on the server's clock.
        server_handshake_ms: get_time_ms(Side::Server, Milestone::Handshake)
            .filter(|_| connection.runs_on_shard(Side::Client)),
        ttfb_ms: if has_request { get_response_ms(Milestone::FirstByte) } else { ttlb_ms },
        ttlb_ms,
        timeout_s: cell.timeout.as_secs_f64(),
        attempts: attempt.number,
        client_cpu_ms: get_cpu_ms(Side::Client),
        server_cpu_ms: get_cpu_ms(Side::Server),
        negotiated: summary.map(|(side, summary, _)| NegotiatedColumns::new(side, summary)),
        ..Row::default()
    }
}

/// Checks the status and the size of a complete response.
fn find_response_error(connection: &Connection, cell: &Cell) -> Option<String> {
    cell.request.path.as_ref()?;
    let client = connection.endpoint(Side::Client)?;
    client.get_milestone(Milestone::LastByte)?;
    let (body_bytes, expected_bytes) = (client.get_response_body_bytes(), cell.size_bytes);
    match client.get_response_status() {
        Some(status) if status != 200 => Some(format!("the server answered with status {status}")),
        _ => (body_bytes != expected_bytes)
            .then(|| format!("the body had {body_bytes} bytes, not {expected_bytes}")),
    }
}
