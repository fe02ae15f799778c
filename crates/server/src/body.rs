//! Reads and decodes a request's body.

use bytes::Bytes;
use coracle_api::{ApiError, Mutation, Patch, Reason, Request, Result};
use coracle_model::{World, json, yaml};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use serde_json::Value;

use crate::limits::PATIENCE;
use crate::{header, protobuf};

const APPLY: &str = "application/apply-patch+yaml";
pub const MAX_BYTES: usize = 3 << 20;
const MAX_DISCARDED_BYTES: usize = 64 << 20;

/// Reads on through the body of a refused request. A client that is cut off while it writes never sees the refusal.
pub async fn discard(world: &World, body: Incoming) {
    let mut rest = Limited::new(body, MAX_DISCARDED_BYTES);
    in_time(world, async { while let Some(Ok(_)) = rest.frame().await {} }).await;
}

/// A client that stalls must not keep its seat.
async fn in_time<T>(world: &World, reading: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        outcome = reading => Some(outcome),
        () = world.real_sleep(PATIENCE) => None,
    }
}

pub struct Body<'a> {
    media_type: &'a str,
    bytes: Bytes,
}

impl<'a> Body<'a> {
    pub async fn read(world: &World, headers: &'a HeaderMap, body: &mut Incoming) -> Result<Self> {
        let media_type = header(headers, CONTENT_TYPE).split(';').next().unwrap_or_default().trim();
        let late = || ApiError::new(Reason::Timeout, format_args!("the body did not arrive within {PATIENCE:?}"));
        match in_time(world, Limited::new(body, MAX_BYTES).collect()).await.ok_or_else(late)? {
            Ok(collected) => Ok(Self { media_type, bytes: collected.to_bytes() }),
            Err(error) if !error.is::<LengthLimitError>() => Err(ApiError::bad_request(error)),
            Err(_) => Err(ApiError::new(
                Reason::RequestEntityTooLarge,
                format_args!("Request entity too large: limit is {MAX_BYTES}"),
            )),
        }
    }

    pub fn into_bytes(self) -> Bytes {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn object(&self, request: &mut Request) -> Result<Value> {
        match self.media_type {
            "" | "application/json" => self.json(request),
            "application/yaml" => self.yaml(request).map_err(ApiError::bad_request),
            protobuf::MEDIA_TYPE => protobuf::decode(&self.bytes).map_err(ApiError::bad_request),
            _ => Err(unsupported(&["application/json", "application/yaml", protobuf::MEDIA_TYPE])),
        }
    }

    /// `force` concerns an apply alone.
    pub fn patch(&self, request: &mut Request, force: bool) -> Result<Mutation<'static>> {
        const JSON: &str = "application/json-patch+json";
        const MERGE: &str = "application/merge-patch+json";
        const STRATEGIC: &str = "application/strategic-merge-patch+json";
        match self.media_type {
            JSON => Patch::json(self.json(request)?).map(Mutation::Patch),
            MERGE => Ok(Mutation::Patch(Patch::Merge(self.json(request)?))),
            STRATEGIC if request.kind.custom.is_none() => Ok(Mutation::Patch(Patch::Strategic(self.json(request)?))),
            APPLY => match self.yaml(request) {
                Ok(manifest) if manifest.is_object() => Ok(Mutation::Apply { manifest, force }),
                Ok(_) => Err(ApiError::bad_request("error decoding YAML: the manifest is not an object")),
                Err(error) => Err(ApiError::bad_request(format_args!("error decoding YAML: {error}"))),
            },
            _ if request.kind.custom.is_some() => Err(unsupported(&[JSON, MERGE, APPLY])),
            _ => Err(unsupported(&[JSON, MERGE, APPLY, STRATEGIC])),
        }
    }

    pub fn is_apply(&self) -> bool {
        self.media_type == APPLY
    }

    fn json(&self, request: &mut Request) -> Result<Value> {
        let (value, repeats) = json::parse_noting_repeats(&self.bytes)
            .map_err(|error| ApiError::bad_request(format_args!("the body is not valid JSON: {error}")))?;
        request.text_faults.extend(repeats.iter().map(|path| format!("duplicate field {path:?}")));
        Ok(value)
    }

    fn yaml(&self, request: &mut Request) -> Result<Value, yaml::Error> {
        let (value, repeat) = yaml::parse_noting_repeat(&self.bytes)?;
        request
            .text_faults
            .extend(repeat.map(|repeat| repeat.render_with_formatter(&serde_saphyr::UserMessageFormatter)));
        Ok(value)
    }
}

fn unsupported(supported: &[&str]) -> ApiError {
    let supported = supported.join(", ");
    let message =
        format!("the body of the request was in an unknown format - accepted media types include: {supported}");
    ApiError::new(Reason::UnsupportedMediaType, message)
}
