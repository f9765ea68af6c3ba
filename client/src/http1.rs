//! The client's HTTP/1.1: the request head, and the framing of the response (RFC 9112).

use std::fmt::Display;

use httparse::{EMPTY_HEADER, Header, Status};
use pqlab_stream::Error;

/// The limit on a response head, a chunk size line or a trailer section.
const MAX_HEAD_LEN: usize = 64 << 10;
const MAX_HEADER_COUNT: usize = 100;

/// A GET, or a POST if `body_bytes` is not 0.
pub fn format_request_head(authority: &str, path: &str, body_bytes: u64) -> String {
    match body_bytes {
        0 => format!("GET {path} HTTP/1.1\r\nHost: {authority}\r\n\r\n"),
        _ => format!(
            "POST {path} HTTP/1.1\r\nHost: {authority}\r\nContent-Length: {body_bytes}\r\n\r\n"
        ),
    }
}

/// What the parser reads next. A count is the number of bytes that remain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Head,
    SizedBody(u64),
    CloseDelimitedBody,
    ChunkSize,
    ChunkData(u64),
    ChunkEnd,
    Trailers,
    Complete,
}

#[derive(Debug, Default)]
pub struct ResponseParser {
    pub status: Option<u16>,
    pub body_bytes: u64,
    /// If set, the body is appended to it.
    pub captured_body: Option<Vec<u8>>,
    state: State,
}

impl ResponseParser {
    /// Returns how many bytes of `input` it consumed. The caller passes the rest again.
    pub fn parse(&mut self, input: &[u8]) -> Result<usize, Error> {
        let mut offset = 0;
        while let Some((consumed_len, state)) = self.parse_element(&input[offset..])? {
            (offset, self.state) = (offset + consumed_len, state);
        }
        if input.len() - offset > MAX_HEAD_LEN && !self.is_complete() {
            return Err(format_error(format!("a header section exceeds {MAX_HEAD_LEN} bytes")));
        }
        Ok(offset)
    }

    /// A body with no declared length ends at the peer's close_notify.
    pub fn handle_close_notify(&mut self) {
        if self.state == State::CloseDelimitedBody {
            self.state = State::Complete;
        }
    }

    pub fn is_complete(&self) -> bool {
        self.state == State::Complete
    }

    /// Returns the length consumed and the next state, or `None` if it cannot advance.
    fn parse_element(&mut self, input: &[u8]) -> Result<Option<(usize, State)>, Error> {
        Ok(Some(match self.state {
            State::SizedBody(0) => (0, State::Complete),
            State::ChunkData(0) => (0, State::ChunkEnd),
            State::Complete => return Ok(None),
            _ if input.is_empty() => return Ok(None),
            State::Head => {
                let mut headers = [EMPTY_HEADER; MAX_HEADER_COUNT];
                let mut head = httparse::Response::new(&mut headers);
                let Status::Complete(consumed_len) = head.parse(input).map_err(format_error)?
                else {
                    return Ok(None);
                };
                self.status = head.code;
                (consumed_len, select_framing(head.code, head.headers)?)
            }
            State::CloseDelimitedBody => (self.consume_body(input, u64::MAX), self.state),
            State::SizedBody(remaining_len) => {
                let consumed_len = self.consume_body(input, remaining_len);
                (consumed_len, State::SizedBody(remaining_len - consumed_len as u64))
            }
            State::ChunkData(remaining_len) => {
                let consumed_len = self.consume_body(input, remaining_len);
                (consumed_len, State::ChunkData(remaining_len - consumed_len as u64))
            }
            State::ChunkSize => match httparse::parse_chunk_size(input).map_err(format_error)? {
                Status::Partial => return Ok(None),
                Status::Complete((consumed_len, 0)) => (consumed_len, State::Trailers),
                Status::Complete((consumed_len, chunk_size)) => {
                    (consumed_len, State::ChunkData(chunk_size))
                }
            },
            State::ChunkEnd => match input {
                b"\r" => return Ok(None),
                [b'\r', b'\n', ..] => (2, State::ChunkSize),
                _ => return Err(format_error("expected CRLF after the data of a chunk")),
            },
            // Section 7.1: the last chunk is followed by any trailer fields and an empty line.
            State::Trailers => {
                let mut trailers = [EMPTY_HEADER; MAX_HEADER_COUNT];
                match httparse::parse_headers(input, &mut trailers).map_err(format_error)? {
                    Status::Partial => return Ok(None),
                    Status::Complete((consumed_len, _)) => (consumed_len, State::Complete),
                }
            }
        }))
    }

    fn consume_body(&mut self, input: &[u8], max_len: u64) -> usize {
        let consumed_len = max_len.min(input.len() as u64) as usize;
        if let Some(body) = &mut self.captured_body {
            body.extend_from_slice(&input[..consumed_len]);
        }
        self.body_bytes += consumed_len as u64;
        consumed_len
    }
}

/// Section 6.3.
fn select_framing(status: Option<u16>, headers: &[Header]) -> Result<State, Error> {
    let find_header = |name| headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
    match (status, find_header("content-length")) {
        (Some(100..200), _) => Ok(State::Head),
        (Some(204 | 304), _) => Ok(State::Complete),
        _ if find_header("transfer-encoding").is_some() => Ok(State::ChunkSize),
        (_, None) => Ok(State::CloseDelimitedBody),
        (_, Some(header)) => {
            let value = String::from_utf8_lossy(header.value);
            value.parse().map(State::SizedBody).map_err(|_| {
                format_error(format!("Content-Length is {value:?}; expected a number of bytes"))
            })
        }
    }
}

fn format_error(cause: impl Display) -> Error {
    Error::Application(format!("invalid HTTP response: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHUNKED_HEAD: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

    /// Asserts that the response is incomplete before its last byte, and that all is consumed.
    fn parse_bytewise(message: &str) -> ResponseParser {
        let mut parser = ResponseParser { captured_body: Some(Vec::new()), ..Default::default() };
        let mut pending_bytes = Vec::new();
        for byte in message.bytes() {
            assert!(!parser.is_complete(), "{message:?} completed before its last byte");
            pending_bytes.push(byte);
            pending_bytes.drain(..parser.parse(&pending_bytes).unwrap());
        }
        assert_eq!(pending_bytes, b"");
        parser
    }

    #[test]
    fn response_completes_exactly_at_its_last_byte() {
        for message in [
            "HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello",
            &format!("{CHUNKED_HEAD}2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n"),
            &format!("{CHUNKED_HEAD}5;a=b\r\nhello\r\n0\r\nServer-Timing: db\r\nEtag: 1\r\n\r\n"),
        ] {
            let parser = parse_bytewise(message);
            assert!(parser.is_complete());
            assert_eq!((parser.status, parser.body_bytes), (Some(200), 5));
            assert_eq!(parser.captured_body.unwrap(), b"hello");

            let input = format!("{message}next response");
            assert_eq!(ResponseParser::default().parse(input.as_bytes()).unwrap(), message.len());
        }
    }

    #[test]
    fn close_notify_completes_only_a_body_without_declared_length() {
        for (message, is_complete_expected) in [
            ("HTTP/1.0 200 OK\r\n\r\nhel", true),
            ("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhel", false),
            (&format!("{CHUNKED_HEAD}1\r\nh\r\n0\r\n"), false),
        ] {
            let mut parser = parse_bytewise(message);
            parser.handle_close_notify();
            assert_eq!(parser.is_complete(), is_complete_expected, "{message:?}");
        }
    }

    #[test]
    fn invalid_framing_is_rejected() {
        let long_trailer = format!("{CHUNKED_HEAD}0\r\nA: {}", "a".repeat(MAX_HEAD_LEN));
        for (message, expected_message) in [
            ("HTTP/1.1 200 OK\r\nContent-Length: x\r\n\r\n", "Content-Length is \"x\""),
            (&format!("{CHUNKED_HEAD}1\r\nhe\r\n"), "expected CRLF"),
            (&format!("{CHUNKED_HEAD}0\r\nno colon\r\n\r\n"), "invalid header name"),
            (&long_trailer, "exceeds 65536 bytes"),
        ] {
            let error = ResponseParser::default().parse(message.as_bytes()).unwrap_err();
            assert!(error.to_string().contains(expected_message), "{error}");
        }
    }
}
