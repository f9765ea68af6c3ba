//! The server's HTTP/1.1: parsing a request head, and encoding its response (RFC 9112).

use httparse::{Request, Status};
use pqlab_stream::tls::Summary;

use crate::routes::{Response, route_request};

const MAX_HEAD_LEN: usize = 16 << 10;
const MAX_HEADER_COUNT: usize = 100;

/// What remains to be done for a request whose head has been parsed.
#[derive(Debug, PartialEq, Eq)]
pub struct Transaction {
    /// Bytes of the request body to discard before responding.
    pub unread_body_bytes: u64,
    /// The response head, and the body if it is text.
    pub response_text: String,
    /// Zero bytes to send after `response_text`.
    pub zero_byte_count: u64,
    pub keep_alive: bool,
}

impl Transaction {
    /// The transaction of the first request in `input`, and the length of its head. `None` if
    /// the head is incomplete.
    pub fn parse(input: &[u8], tls: &Summary) -> Option<(Self, usize)> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADER_COUNT];
        let mut request = Request::new(&mut headers);
        let (result, consumed_len) = match request.parse(&input[..input.len().min(MAX_HEAD_LEN)]) {
            Ok(Status::Complete(consumed_len)) => (Self::from_request(&request, tls), consumed_len),
            Ok(Status::Partial) if input.len() < MAX_HEAD_LEN => return None,
            Ok(Status::Partial) => (Err("431 Request Header Fields Too Large"), input.len()),
            Err(_) => (Err("400 Bad Request"), input.len()),
        };
        Some((result.unwrap_or_else(Self::from_error_status), consumed_len))
    }

    /// The error is the status with which the request is rejected.
    fn from_request(request: &Request, tls: &Summary) -> Result<Self, &'static str> {
        let get_header = |name| {
            let mut headers = request.headers.iter();
            Some(headers.find(|header| header.name.eq_ignore_ascii_case(name))?.value)
        };
        let content_length = String::from_utf8_lossy(get_header("content-length").unwrap_or(b"0"));
        let unread_body_bytes = content_length.parse().or(Err("400 Bad Request"))?;
        if get_header("transfer-encoding").is_some() {
            return Err("411 Length Required");
        }
        if !matches!(request.method, Some("GET" | "HEAD" | "POST")) {
            return Err("501 Not Implemented");
        }
        let Response { status, body_text, zero_byte_count } =
            route_request(request.path.unwrap_or_default(), tls);
        let content_type = if body_text.is_empty() { "" } else { "Content-Type: text/plain\r\n" };
        let body_len = body_text.len() as u64 + zero_byte_count;
        let head = format!("HTTP/1.1 {status}\r\n{content_type}Content-Length: {body_len}\r\n\r\n");
        let (response_text, zero_byte_count) = if request.method == Some("HEAD") {
            (head, 0)
        } else {
            (head + &body_text, zero_byte_count)
        };
        let is_close_requested =
            get_header("connection").is_some_and(|value| value.eq_ignore_ascii_case(b"close"));
        let keep_alive = !is_close_requested && request.version != Some(0);
        Ok(Self { unread_body_bytes, response_text, zero_byte_count, keep_alive })
    }

    fn from_error_status(status: &str) -> Self {
        let response_text =
            format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
        Self { unread_body_bytes: 0, response_text, zero_byte_count: 0, keep_alive: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_request(request: &str) -> Option<Transaction> {
        Some(Transaction::parse(request.as_bytes(), &Summary::default())?.0)
    }

    #[test]
    fn response_body_has_the_requested_size() {
        let post_transaction =
            parse_request("POST /bytes/51200 HTTP/1.1\r\nContent-Length: 7\r\n\r\n").unwrap();
        assert_eq!(
            post_transaction.response_text,
            "HTTP/1.1 200 OK\r\nContent-Length: 51200\r\n\r\n"
        );
        assert_eq!(
            (
                post_transaction.zero_byte_count,
                post_transaction.unread_body_bytes,
                post_transaction.keep_alive
            ),
            (51200, 7, true)
        );
        let head = parse_request("HEAD /bytes/9 HTTP/1.0\r\n\r\n").unwrap();
        assert_eq!((head.zero_byte_count, head.keep_alive), (0, false));
        assert_eq!(parse_request("GET /bytes/9 HTTP/1.1\r\nHost: a"), None);
    }

    #[test]
    fn invalid_request_gets_matching_error_status() {
        let oversized_request = format!("GET / HTTP/1.1\r\nCookie: {}", "a".repeat(MAX_HEAD_LEN));
        for (request, status) in [
            ("GET /bytes/-1 HTTP/1.1\r\n\r\n", "404"),
            ("\x01\x02\r\n\r\n", "400"),
            ("POST / HTTP/1.1\r\nContent-Length: many\r\n\r\n", "400"),
            ("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", "411"),
            ("DELETE / HTTP/1.1\r\n\r\n", "501"),
            (&oversized_request, "431"),
        ] {
            assert_eq!(&parse_request(request).unwrap().response_text[9..12], status);
        }
    }
}
