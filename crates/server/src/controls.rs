//! The routes of `coracle clock` and `coracle reset`.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use coracle_api::{ApiError, Reason, Result};
use coracle_model::Revision;
use coracle_model::time::{self, Timestamp};
use futures_util::future::BoxFuture;
use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::query::Query;
use crate::reply::{self, Response};
use crate::{Server, method_not_allowed};

/// GET reads it, and POST with `?advance=20m` advances it. Both answer with a [`Reading`].
pub const CLOCK: &str = "/coracle/v1/clock";
/// GET lists them. POST saves one and DELETE forgets one, by `?name=`, and both answer with that [`Point`].
pub const POINTS: &str = "/coracle/v1/points";
/// POST returns to the point `?name=`, and answers with that [`Point`].
pub const RESET: &str = "/coracle/v1/reset";
pub(crate) const PATHS: [&str; 3] = [CLOCK, POINTS, RESET];

/// The point of a request that names none. Until it is saved, it is the same as [`FIRST_POINT`].
pub const DEFAULT_POINT: &str = "default";
/// The cluster as it was when it had started.
pub const FIRST_POINT: &str = "up";

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reading {
    pub now: Timestamp,
    /// How far that is ahead of the machine's clock.
    pub offset_seconds: f64,
}

/// What is told of a saved point.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Point {
    pub name: String,
    /// By the cluster's clock.
    pub saved_at: Timestamp,
    pub revision: Revision,
    pub objects: usize,
}

/// What only the owner of the whole cluster can do.
pub trait Controls: Send + Sync {
    /// Dropping the future stops the clock where it has got to.
    fn advance(self: Arc<Self>, duration: Duration) -> BoxFuture<'static, Result<()>>;

    fn points(&self) -> Vec<Point>;

    fn save(self: Arc<Self>, name: String) -> BoxFuture<'static, Result<Point>>;

    fn forget(&self, name: &str) -> Result<Point>;

    /// Once it has begun, dropping the future does not stop it.
    fn reset(self: Arc<Self>, name: String) -> BoxFuture<'static, Result<Point>>;
}

/// Weak, because the controls hold the server.
pub(crate) type Slot = Arc<OnceLock<Weak<dyn Controls>>>;

pub fn refusal_on_etcd() -> ApiError {
    ApiError::bad_request(
        "a cluster on etcd can be neither advanced nor reset: other servers may share it, each with its own clock \
         and caches. Use --store sqlite or --store memory",
    )
}

impl Server {
    /// The caller has authorized the request.
    pub(crate) async fn serve_controls(&self, method: &Method, path: &str, query: &Query<'_>) -> Result<Response> {
        let name = query.get("name").unwrap_or(DEFAULT_POINT).to_owned();
        let answer = match (path, method) {
            (CLOCK, &Method::GET) => json!(self.read_clock()),
            (CLOCK, &Method::POST) => {
                let duration = time::parse_duration(query.text("advance")).map_err(ApiError::bad_request)?;
                self.controls()?.advance(duration).await?;
                json!(self.read_clock())
            }
            (POINTS, &Method::GET) => json!(self.controls()?.points()),
            (POINTS, &Method::POST) => json!(self.controls()?.save(name).await?),
            (POINTS, &Method::DELETE) => json!(self.controls()?.forget(&name)?),
            (RESET, &Method::POST) => json!(self.controls()?.reset(name).await?),
            _ => return Err(method_not_allowed()),
        };
        Ok(reply::json(&answer))
    }

    fn read_clock(&self) -> Reading {
        Reading { now: self.api.world().now(), offset_seconds: self.api.world().offset().as_secs_f64() }
    }

    fn controls(&self) -> Result<Arc<dyn Controls>> {
        self.controls.get().and_then(Weak::upgrade).ok_or_else(|| match self.api.etcd() {
            Some(_) => refusal_on_etcd(),
            None => ApiError::new(
                Reason::ServiceUnavailable,
                "the cluster is starting or stopping, or is one of envtest, which has no such controls",
            ),
        })
    }
}
