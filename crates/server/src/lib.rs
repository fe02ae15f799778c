//! HTTP: TLS, authentication, codecs, discovery, OpenAPI, tables and streams.

mod accept;
mod aggregation;
mod authenticate;
mod body;
mod channels;
pub mod controls;
mod discovery;
mod documents;
mod health;
pub mod images;
mod limits;
mod listener;
mod metrics;
mod notices;
mod openapi;
mod openid;
mod outbound;
mod pki;
pub mod protobuf;
mod proxy;
mod query;
mod render;
mod reply;
mod resource_metrics;
mod resources;
mod route;
mod siblings;
pub mod signer;
pub mod snapshot;
pub mod spdy;
mod streams;
mod table;
#[cfg(test)]
mod testbed;
mod tokens;
mod watch;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use aggregation::Aggregator;
use coracle_api::auth::{Action, User};
use coracle_api::{Api, ApiError, Reason, Result};
use documents::Documents;
use http::Method;
use http::request::Parts;
use hyper::body::Incoming;
pub use limits::Limits;
pub use listener::{Gate, Pause};
use metrics::Metrics;
pub use outbound::Outbound;
pub use pki::{Identity, Pki, PkiError};
use query::Query;
use reply::Response;
use route::Route;
pub use tokens::Tokens;

pub struct Server {
    api: Arc<Api>,
    aggregator: Arc<Aggregator>,
    controls: controls::Slot,
    documents: Documents,
    images: Option<Arc<dyn images::Store>>,
    load: limits::Load,
    metrics: Metrics,
    notices: notices::Notices,
    siblings: Option<siblings::Siblings>,
    /// Spreads proxied requests over a Service's pods.
    turns: AtomicUsize,
}

impl Server {
    /// Starts keeping the APIServices up to date.
    pub fn new(api: Arc<Api>, pki: &Pki) -> Self {
        Self {
            aggregator: Aggregator::start(&api, pki),
            api,
            controls: controls::Slot::default(),
            documents: Documents::default(),
            images: None,
            load: limits::Load::new(Limits::default()),
            metrics: Metrics::default(),
            notices: notices::Notices::default(),
            siblings: None,
            turns: AtomicUsize::default(),
        }
    }

    /// The same server, for the API that a reset has made. Only a server that is alone is reset.
    fn successor(&self, api: Arc<Api>, pki: &Pki) -> Self {
        Self {
            aggregator: self.aggregator.successor(&api, pki),
            api,
            controls: self.controls.clone(),
            documents: Documents::default(),
            images: self.images.clone(),
            load: self.load.clone(),
            metrics: self.metrics.clone(),
            notices: notices::Notices::default(),
            siblings: None,
            turns: AtomicUsize::default(),
        }
    }

    /// `peer` is the user of the connection's client certificate.
    async fn handle(&self, peer: Option<Arc<User>>, request: http::Request<Incoming>) -> Response {
        let (peer, request) = match &self.siblings {
            None => (peer, request),
            Some(siblings) => match Box::pin(self.consult(siblings, peer, request)).await {
                ControlFlow::Continue(ours) => ours,
                ControlFlow::Break(response) => return response,
            },
        };
        let (head, mut body) = request.into_parts();
        let route = Route::parse(head.uri.path());
        if let Route::Resource(path) = &route
            && let Some(subject) = proxy::of(path)
        {
            return Box::pin(self.serve_proxy(peer, subject, path, &head, body)).await;
        }
        match self.dispatch(peer, route, &head, &mut body).await {
            Ok(response) => self.notices.add_to(response, head.uri.path()),
            Err(error) if head.uri.path() == images::PATH => self.refuse_archive(body, &error),
            Err(error) => {
                body::discard(self.api.world(), body).await;
                reply::refusal(&error)
            }
        }
    }

    async fn dispatch(
        &self,
        peer: Option<Arc<User>>,
        route: Route,
        head: &Parts,
        body: &mut Incoming,
    ) -> Result<Response> {
        let user = self.authenticate(peer, &head.headers)?;
        let query = Query::parse(head.uri.query().unwrap_or_default());
        match route {
            Route::Resource(path) => {
                let seat = self.load.seat(head, &path, &query)?;
                self.load.send(seat, self.serve_resource(user, &path, &query, head, body).await?)
            }
            Route::Other(path) => {
                self.api.authorize(&user, Action::Path { verb: &head.method.as_str().to_lowercase(), path: &path })?;
                if path == images::PATH {
                    return self.serve_images(&head.method, &query, body).await;
                }
                if controls::PATHS.contains(&path.as_str()) {
                    return Box::pin(self.serve_controls(&head.method, &path, &query)).await;
                }
                if head.method != Method::GET && head.method != Method::HEAD {
                    return Err(method_not_allowed());
                }
                let catalog = self.api.catalog();
                match path.trim_matches('/').split('/').collect::<Vec<_>>().as_slice() {
                    ["version"] => Ok(health::version()),
                    [name @ ("healthz" | "livez" | "readyz"), check @ ..] => health::report(name, check, &query),
                    _ if path == snapshot::PATH => snapshot::serve(&self.api, &user),
                    ["metrics"] => self.metrics.report(&self.api),
                    [".well-known", "openid-configuration"] => openid::configuration(&self.api, head),
                    ["openid", "v1", "jwks"] => openid::key_set(&self.api),
                    ["openapi", "v3"] => Ok(documents::index(&catalog, self.aggregator.openapi_roots())),
                    ["openapi", "v3", "apis", group, version]
                        if let Some(remote) = self.aggregator.remote(group, version) =>
                    {
                        self.aggregator.forward(&remote, &user, head, body).await
                    }
                    ["openapi", document @ ..] => self.documents.openapi(&catalog, document, &head.headers),
                    ["apis", group, version] if let Some(remote) = self.aggregator.remote(group, version) => {
                        self.aggregator.forward(&remote, &user, head, body).await
                    }
                    path @ (["apis"] | ["apis", _]) => {
                        discovery::serve(&catalog, self.with_metrics(self.aggregator.versions()), path, head)
                    }
                    path => discovery::serve(&catalog, self.with_metrics(Vec::new()), path, head),
                }
            }
        }
    }
}

fn unknown_path() -> ApiError {
    ApiError::new(Reason::NotFound, "the server could not find the requested resource")
}

fn method_not_allowed() -> ApiError {
    ApiError::new(Reason::MethodNotAllowed, "the server does not allow this method on the requested resource")
}

/// The `host:port` by which the client knows this server.
fn authority(head: &Parts) -> &str {
    head.uri.authority().map_or(header(&head.headers, http::header::HOST), |authority| authority.as_str())
}

/// Empty where the header is absent or not text.
fn header(headers: &http::HeaderMap, name: impl http::header::AsHeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
