//! JSON lines on standard output.

use std::io::{self, Write};

use serde::Serialize;

use crate::error::Error;
use crate::protocol::{Event, Row};

pub fn write_line(value: &impl Serialize) -> Result<(), Error> {
    write_lines([value])
}

pub fn write_lines(values: impl IntoIterator<Item = impl Serialize>) -> Result<(), Error> {
    Ok(io::stdout().write_all(&encode_lines(values)?)?)
}

/// Writes an [`Event::Rows`] and its payload, unless `rows` is empty.
pub fn write_rows(rows: &[Row]) -> Result<(), Error> {
    if rows.is_empty() {
        return Ok(());
    }
    let payload = encode_lines(rows)?;
    let header = encode_lines([Event::Rows { byte_count: payload.len() }])?;
    Ok(io::stdout().write_all(&[header, payload].concat())?)
}

/// Writes `error` as an event and returns its exit code. The reader may already have exited.
pub fn write_error(error: Error) -> u8 {
    let exit_code = error.exit_code;
    let _ = write_line(&Event::Error(error));
    exit_code
}

fn encode_lines(values: impl IntoIterator<Item = impl Serialize>) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    for value in values {
        serde_json::to_writer(&mut bytes, &value).map_err(Error::machine)?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}
