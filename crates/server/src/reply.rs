//! Builds HTTP responses.

use std::io::Write;

use bytes::Bytes;
use coracle_api::{ApiError, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::{Stream, StreamExt};
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER, WARNING};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use serde_json::Value;

use crate::header;

/// Smaller replies are not worth compressing.
const MIN_GZIP_BYTES: usize = 128 << 10;
const MAX_WARNING_CHARS: usize = 4096;

/// Only a body that is relayed can fail.
pub type Response = http::Response<UnsyncBoxBody<Bytes, hyper::Error>>;

pub fn bytes(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    with_type(content_type, Full::new(body.into()).map_err(|never| match never {}).boxed_unsync())
}

pub fn json(value: &Value) -> Response {
    bytes("application/json", value.to_string())
}

pub fn stream(content_type: &'static str, chunks: impl Stream<Item = Vec<u8>> + Send + 'static) -> Response {
    with_type(content_type, StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk.into())))).boxed_unsync())
}

fn with_type(content_type: &'static str, body: UnsyncBoxBody<Bytes, hyper::Error>) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// [`bytes`], compressed if it is large and the request's `headers` allow that.
pub fn compressed(content_type: &'static str, body: Vec<u8>, headers: &HeaderMap) -> Result<Response> {
    if body.len() < MIN_GZIP_BYTES || !header(headers, ACCEPT_ENCODING).split(',').any(|it| it.trim() == "gzip") {
        return Ok(bytes(content_type, body));
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let body = encoder.write_all(&body).and_then(|()| encoder.finish()).map_err(ApiError::internal)?;
    let mut response = bytes(content_type, body);
    response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    Ok(response)
}

pub fn with_code(code: u16, mut response: Response) -> Response {
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
}

pub fn refusal(error: &ApiError) -> Response {
    let mut response = with_code(error.reason.code(), json(&error.to_status()));
    if let Some(seconds) = error.details["retryAfterSeconds"].as_u64() {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    response
}

pub fn with_warnings(outcome: Result<Response>, warnings: &[String]) -> Response {
    let mut response = outcome.unwrap_or_else(|error| refusal(&error));
    warnings.iter().for_each(|warning| add_warning(&mut response, warning));
    response
}

pub fn add_warning(response: &mut Response, warning: &str) {
    let text: String = warning.chars().filter(|sign| !sign.is_control()).take(MAX_WARNING_CHARS).collect();
    let quoted = format!("299 - \"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
    if let Ok(value) = HeaderValue::from_bytes(quoted.as_bytes()) {
        response.headers_mut().append(WARNING, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_stays_one_quoted_string() {
        let mut response = json(&Value::Null);
        add_warning(&mut response, "unknown field \"a\\b\"\r\nSet-Cookie: x");
        assert_eq!(response.headers()[WARNING], r#"299 - "unknown field \"a\\b\"Set-Cookie: x""#);
    }
}
