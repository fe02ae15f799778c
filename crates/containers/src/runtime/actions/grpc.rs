//! The gRPC health check.

use std::time::Duration;

use http::Uri;
use prost::Message;
use tokio::time::timeout;
use tonic::metadata::MetadataValue;
use tonic::{Code, Request};

use super::{Dialer, Outcome, PROBE_AGENT, Place};
use crate::grpc;

const STATUSES: [&str; 4] = ["UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"];

#[derive(Message)]
struct Question {
    #[prost(string, tag = "1")]
    service: String,
}

#[derive(Message)]
struct Answer {
    #[prost(uint32, tag = "1")]
    status: u32,
}

pub async fn probe(dialer: &impl Dialer, place: &Place, service: &str, limit: Duration) -> Outcome {
    let late = || format!("timeout: health rpc did not complete within {}s", limit.as_secs());
    let verdict = timeout(limit, check(dialer, place, service)).await.unwrap_or_else(|_| Err(late()));
    verdict.map_or_else(Outcome::Failed, |()| Outcome::Passed)
}

async fn check(dialer: &impl Dialer, place: &Place, service: &str) -> Result<(), String> {
    let unreachable = |cause: String| format!("error: failed to connect service at \"{place}\": {cause}");
    let origin = Uri::try_from(format!("http://{place}")).map_err(|cause| unreachable(cause.to_string()))?;
    let stream = dialer.dial(place).await.map_err(|cause| unreachable(cause.to_string()))?;
    let mut request = Request::new(Question { service: service.into() });
    request.metadata_mut().insert("user-agent", MetadataValue::from_static(PROBE_AGENT));
    match grpc::call(stream, origin, "/grpc.health.v1.Health/Check", request).await {
        Ok(Answer { status }) => match *STATUSES.get(status as usize).unwrap_or(&STATUSES[0]) {
            "SERVING" => Ok(()),
            other => Err(format!("service unhealthy (responded with {other:?})")),
        },
        Err(status) if status.code() == Code::Unimplemented => {
            let protocol = "the grpc health protocol (grpc.health.v1.Health)";
            Err(format!("error: this server does not implement {protocol}: {}", status.message()))
        }
        Err(status) => Err(format!("error: health rpc probe failed: {}", grpc::describe(&status))),
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use bytes::Bytes;
    use http::{HeaderMap, Request};
    use http_body_util::{BodyExt, Full};
    use hyper::body::Incoming;
    use hyper::server::conn::http2::Builder;
    use hyper::service::service_fn;
    use hyper_util::rt::{TokioExecutor, TokioIo};

    use super::super::tests::{Direct, PATIENCE, listener};
    use super::*;

    async fn health(
        request: Request<Incoming>,
    ) -> Result<http::Response<impl hyper::body::Body<Data = Bytes, Error = Infallible>>, Infallible> {
        assert_eq!(request.uri().path(), "/grpc.health.v1.Health/Check");
        let (code, status) = match &*request.collect().await.unwrap().to_bytes() {
            b"\0\0\0\0\0" => (0, 1),
            b"\0\0\0\0\x04\x0a\x02db" => (0, 2),
            [0, 0, 0, 0, 203, 0x0a, 0xc8, 1, ..] => (5, 0),
            _ => (12, 0),
        };
        let mut trailers = HeaderMap::new();
        trailers.insert("grpc-status", code.into());
        trailers.insert("grpc-message", "no%20such".try_into().unwrap());
        let body = Full::new(Bytes::from(vec![0, 0, 0, 0, 2, 0x08, status]));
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
            (&"a".repeat(200), "error: health rpc probe failed: rpc error: code = NotFound desc = no such"),
            (
                "other",
                "error: this server does not implement the grpc health protocol (grpc.health.v1.Health): no such",
            ),
        ] {
            assert_eq!(probe(&Direct, &place, service, PATIENCE).await, Outcome::Failed(complaint.into()));
        }
    }
}
