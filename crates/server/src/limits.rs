//! Bounds the work that clients can have under way. What is beyond a bound gets 429, and waits nowhere.

mod gauge;
mod holding;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use coracle_api::{ApiError, Reason, Result};
use coracle_model::World;
use gauge::{Gauge, Share};
use http::Method;
use http::header::CONTENT_LENGTH;
use http::request::Parts;
use hyper::body::Body;
use serde_json::json;
use tokio::sync::Notify;

use crate::query::Query;
use crate::reply::Response;
use crate::route::ResourcePath;
use crate::{Server, body, channels, header};

/// How long a client has to send a body, or to take a large reply.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// Bodies and replies up to this size are bounded by their number alone.
const SMALL_BYTES: usize = 64 << 10;

/// Zero is no limit.
#[derive(Clone, Copy)]
pub struct Limits {
    pub reads: usize,
    pub writes: usize,
    /// Requests for a Lease or a node's status, which have room of their own.
    pub heartbeats: usize,
    /// Watches and logs.
    pub streams: usize,
    pub connections: usize,
    /// Of the large bodies being read or acted on.
    pub body_bytes: usize,
    /// Of the large replies that their clients have not taken yet.
    pub reply_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            reads: 400,
            writes: 200,
            heartbeats: 1000,
            streams: 50_000,
            connections: 16_384,
            body_bytes: 64 << 20,
            reply_bytes: 256 << 20,
        }
    }
}

/// What is in use, of each of the [`Limits`].
#[derive(Clone)]
pub struct Load {
    reads: Gauge,
    writes: Gauge,
    heartbeats: Gauge,
    streams: Gauge,
    connections: Gauge,
    body_bytes: Gauge,
    reply_bytes: Gauge,
}

/// Room for one request.
pub struct Seat {
    place: Share,
    _body: Option<Share>,
    is_stream: bool,
    is_read: bool,
}

impl Server {
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { load: Load::new(limits), ..self }
    }
}

impl Load {
    pub fn new(limits: Limits) -> Self {
        Self {
            reads: Gauge::new(limits.reads),
            writes: Gauge::new(limits.writes),
            heartbeats: Gauge::new(limits.heartbeats),
            streams: Gauge::new(limits.streams),
            connections: Gauge::new(limits.connections),
            body_bytes: Gauge::new(limits.body_bytes),
            reply_bytes: Gauge::new(limits.reply_bytes),
        }
    }

    pub fn connect(&self) -> Option<Share> {
        self.connections.take(1)
    }

    /// For a request that has no seat yet, and waits for etcd or for the leader.
    pub fn wait(&self) -> Result<Share> {
        self.streams.take(1).ok_or_else(|| too_many("waiting requests"))
    }

    pub fn seat(&self, head: &Parts, path: &ResourcePath, query: &Query) -> Result<Seat> {
        let is_read = head.method == Method::GET;
        let is_watch = is_read && (path.watch || (path.name.is_empty() && query.flag("watch") == Some(true)));
        let is_stream = is_watch || channels::of(path).is_some();
        let is_heartbeat = match (path.group.as_str(), path.plural.as_str()) {
            ("coordination.k8s.io", "leases") => !path.name.is_empty() || head.method == Method::POST,
            // A kubelet reads its Node before it writes the status.
            ("", "nodes") => path.subresource == "status" || (is_read && !path.name.is_empty()),
            _ => false,
        };
        let (gauge, what) = match (is_stream, is_heartbeat, is_read) {
            (true, ..) => (&self.streams, "watches and streams"),
            (_, true, _) => (&self.heartbeats, "heartbeats in flight"),
            (.., true) => (&self.reads, "reads in flight (--max-requests-inflight)"),
            _ => (&self.writes, "writes in flight (--max-mutating-requests-inflight)"),
        };
        let place = gauge.take(1).ok_or_else(|| too_many(what))?;
        let body = match header(&head.headers, CONTENT_LENGTH).parse().unwrap_or(0) {
            ..=SMALL_BYTES => None,
            size => Some(self.body_bytes.take(body::MAX_BYTES.min(size)).ok_or_else(|| too_many("large bodies"))?),
        };
        Ok(Seat { place, _body: body, is_stream, is_read })
    }

    /// A stream or a large reply keeps its seat until it has been sent.
    pub fn send(&self, seat: Seat, mut response: Response) -> Result<Response> {
        if seat.is_stream {
            return Ok(holding::until_sent(response, seat.place));
        }
        let size = response.body().size_hint().exact().map_or(0, |size| size as usize);
        if size <= SMALL_BYTES {
            return Ok(response);
        }
        // A write has happened by now, so its reply must go out.
        let bytes = if seat.is_read { self.reply_bytes.take(size) } else { Some(self.reply_bytes.overdraw(size)) };
        let bytes = bytes.ok_or_else(|| too_many("large replies"))?;
        response.extensions_mut().insert(Large);
        Ok(holding::until_sent(response, (seat.place, bytes)))
    }
}

#[derive(Clone)]
struct Large;

/// Notifies `hang_up` if the reply is large, and its client does not take it in time.
pub fn with_deadline(response: Response, world: &World, hang_up: &Arc<Notify>) -> Response {
    match response.extensions().get() {
        Some(Large) => holding::until_sent(response, holding::Deadline::new(world, hang_up)),
        None => response,
    }
}

fn too_many(what: &str) -> ApiError {
    let message = format!("Too many requests, please try again later: the server is at its limit of {what}");
    ApiError { details: json!({"retryAfterSeconds": 1}), ..ApiError::new(Reason::TooManyRequests, message) }
}
