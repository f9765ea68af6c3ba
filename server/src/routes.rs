//! The response to each path, independent of the HTTP version.

use pqlab_stream::tls::Summary;

/// The body is `body_text` followed by `zero_byte_count` zero bytes. At most one of the two is not
/// empty.
pub struct Response {
    /// The status code and its reason phrase.
    pub status: &'static str,
    pub body_text: String,
    pub zero_byte_count: u64,
}

/// `target` is a path with an optional query, which is ignored.
pub fn route_request(target: &str, tls_summary: &Summary) -> Response {
    let path = target.split_once('?').map_or(target, |(path, _query)| path);
    let (status, body_text, zero_byte_count) = match path.strip_prefix("/bytes/").map(str::parse) {
        Some(Ok(size)) => ("200 OK", String::new(), size),
        _ if path == "/" => ("200 OK", render_index_page(tls_summary), 0),
        _ => ("404 Not Found", "Try /bytes/1000\n".into(), 0),
    };
    Response { status, body_text, zero_byte_count }
}

fn render_index_page(tls_summary: &Summary) -> String {
    let group = tls_summary.group.map_or("none", |group| group.name);
    let signature = tls_summary.signature.map_or("none", |signature| signature.name);
    let cipher = tls_summary.cipher.map_or("none", |cipher| cipher.name);
    format!(
        "pqlab serve\n\ngroup: {group}\nsignature: {signature}\ncipher: {cipher}\n\nGET /bytes/N sends N bytes.\n"
    )
}
