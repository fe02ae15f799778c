//! `/metrics`, under upstream's names.

use std::collections::BTreeSet;
use std::time::Duration;

use coracle_api::{Api, ApiError, Request, Result};
use http::StatusCode;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::reply::{self, Response};

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Call {
    verb: &'static str,
    group: &'static str,
    resource: &'static str,
    subresource: &'static str,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Outcome {
    code: u16,
    #[prometheus(flatten)]
    call: Call,
}

/// Its clones share the counts.
#[derive(Clone)]
pub struct Metrics {
    requests: Family<Outcome, Counter>,
    durations: Family<Call, Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.0005, 2.0, 15))),
        }
    }
}

impl Metrics {
    pub fn count(&self, verb: &str, request: &Request, code: StatusCode, duration: Duration) {
        let verb = match verb {
            "get" => "GET",
            "list" => "LIST",
            "watch" => "WATCH",
            "create" => "POST",
            "update" => "PUT",
            "patch" => "PATCH",
            _ => "DELETE",
        };
        let (resource, subresource) = (request.kind.resource, request.subresource.map_or("", |it| it.name()));
        let call = Call { verb, group: resource.group(), resource: resource.plural(), subresource };
        self.durations.get_or_create(&call).observe(duration.as_secs_f64());
        self.requests.get_or_create(&Outcome { code: code.as_u16(), call }).inc();
    }

    pub fn report(&self, api: &Api) -> Result<Response> {
        let objects = Family::<[(&str, &str); 1], Gauge>::default();
        for resource in api.catalog().all().iter().map(|kind| kind.resource).collect::<BTreeSet<_>>() {
            objects
                .get_or_create(&[("resource", resource.as_str())])
                .set(api.cache().objects(resource, "").len() as i64);
        }
        let mut registry = Registry::with_prefix("apiserver");
        registry.register("request", "Requests for resources", self.requests.clone());
        registry.register("request_duration_seconds", "Time until a reply starts", self.durations.clone());
        registry.register("storage_objects", "Objects that are stored", objects);
        let mut report = String::new();
        text::encode_registry(&mut report, &api.metrics()).map_err(ApiError::internal)?;
        text::encode(&mut report, &registry).map_err(ApiError::internal)?;
        Ok(reply::bytes("application/openmetrics-text; version=1.0.0; charset=utf-8", report))
    }
}
