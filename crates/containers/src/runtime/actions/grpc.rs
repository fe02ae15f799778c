//! The gRPC health check. Its two messages have one field each, so they are written out here.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, TE, USER_AGENT};
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::{TokioExecutor, TokioIo};
use percent_encoding::percent_decode;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Dialer, Outcome, PROBE_AGENT, Place};

const MOST_REPLY_BYTES: usize = 10 << 10;
/// A flag for compression, and a length.
const FRAME_HEAD_BYTES: usize = 5;
/// The keys of field 1, as a string and as a number.
const SERVICE: u8 = 0x0a;
const STATUS: u8 = 0x08;
const STATUSES: [&str; 4] = ["UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"];
const UNIMPLEMENTED: &str = "12";

type Error = Box<dyn std::error::Error + Send + Sync>;

pub async fn probe(dialer: &impl Dialer, place: &Place, service: &str, limit: Duration) -> Outcome {
    let check = async {
        let stream = dialer.dial(place).await;
        let stream = stream.map_err(|cause| format!("error: failed to connect service at \"{place}\": {cause}"))?;
        let (fields, body) =
            call(stream, place, service).await.map_err(|cause| format!("error: health rpc probe failed: {cause}"))?;
        judge(&fields, &body)
    };
    let late = || format!("timeout: health rpc did not complete within {}s", limit.as_secs());
    timeout(limit, check).await.unwrap_or_else(|_| Err(late())).map_or_else(Outcome::Failed, |()| Outcome::Passed)
}

/// The reply's headers and trailers together, and its body.
async fn call(stream: TcpStream, place: &Place, service: &str) -> Result<(HeaderMap, Bytes), Error> {
    let request = Request::post(format!("http://{place}/grpc.health.v1.Health/Check"))
        .header(CONTENT_TYPE, "application/grpc")
        .header(TE, "trailers")
        .header(USER_AGENT, PROBE_AGENT)
        .body(Full::new(question(service)))?;
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
    let reply = async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        let (body, mut fields) = (Limited::new(body, MOST_REPLY_BYTES).collect().await?, head.headers);
        fields.extend(body.trailers().cloned().unwrap_or_default());
        Ok((fields, body.to_bytes()))
    };
    tokio::select! {
        biased;
        reply = reply => reply,
        // Its failure reaches the request too.
        never = async { drop(connection.await); std::future::pending().await } => never,
    }
}

fn question(service: &str) -> Bytes {
    let (mut message, mut length) = (vec![SERVICE], service.len());
    while length >= 0x80 {
        message.push(length as u8 | 0x80);
        length >>= 7;
    }
    message.push(length as u8);
    message.extend(service.as_bytes());
    [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat().into()
}

fn judge(fields: &HeaderMap, body: &[u8]) -> Result<(), String> {
    let field = |name| percent_decode(fields.get(name).map_or(&[], |it| it.as_bytes())).decode_utf8_lossy();
    let detail = field("grpc-message");
    match &*field("grpc-status") {
        "0" => {}
        UNIMPLEMENTED => {
            let protocol = "the grpc health protocol (grpc.health.v1.Health)";
            return Err(format!("error: this server does not implement {protocol}: {detail}"));
        }
        code => return Err(format!("error: health rpc probe failed: rpc error: code = {code} desc = {detail}")),
    }
    let status = match body.get(FRAME_HEAD_BYTES..) {
        Some(&[STATUS, number, ..]) => STATUSES.get(usize::from(number)),
        _ => None,
    };
    match *status.unwrap_or(&STATUSES[0]) {
        "SERVING" => Ok(()),
        other => Err(format!("service unhealthy (responded with {other:?})")),
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use hyper::body::Incoming;
    use hyper::server::conn::http2::Builder;
    use hyper::service::service_fn;

    use super::super::tests::{Direct, PATIENCE, listener};
    use super::*;

    async fn health(
        request: Request<Incoming>,
    ) -> Result<http::Response<impl hyper::body::Body<Data = Bytes, Error = Infallible>>, Infallible> {
        assert_eq!(request.uri().path(), "/grpc.health.v1.Health/Check");
        let (code, status) = match &*request.collect().await.unwrap().to_bytes() {
            b"\0\0\0\0\x02\x0a\0" => (0, 1),
            b"\0\0\0\0\x04\x0a\x02db" => (0, 2),
            [0, 0, 0, 0, 203, 0x0a, 0xc8, 1, ..] => (5, 0),
            _ => (12, 0),
        };
        let mut trailers = HeaderMap::new();
        trailers.insert("grpc-status", code.into());
        trailers.insert("grpc-message", "no%20such".try_into().unwrap());
        let body = Full::new(Bytes::from(vec![0, 0, 0, 0, 2, STATUS, status]));
        Ok(http::Response::new(body.with_trailers(async { Some(Ok(trailers)) })))
    }

    #[tokio::test]
    async fn only_a_serving_service_passes() {
        let (listener, place) = listener().await;
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(
                    Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service_fn(health)),
                );
            }
        });
        assert_eq!(probe(&Direct, &place, "", PATIENCE).await, Outcome::Passed);
        for (service, complaint) in [
            ("db", r#"service unhealthy (responded with "NOT_SERVING")"#),
            (&"a".repeat(200), "error: health rpc probe failed: rpc error: code = 5 desc = no such"),
            (
                "other",
                "error: this server does not implement the grpc health protocol (grpc.health.v1.Health): no such",
            ),
        ] {
            assert_eq!(probe(&Direct, &place, service, PATIENCE).await, Outcome::Failed(complaint.into()));
        }
    }
}
