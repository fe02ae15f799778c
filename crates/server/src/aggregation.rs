//! Hands the requests for an APIService's group and version to the server behind it.

mod availability;
mod registration;

use std::sync::Arc;
use std::time::Duration;

use coracle_api::auth::{MASTERS, User};
use coracle_api::outbound::{CallError, ClientConfig};
use coracle_api::{Api, ApiError, Reason, Result};
use coracle_model::json::Json;
use coracle_model::views::{Typed, View};
use coracle_model::{Resource, Text};
use coracle_reconcile::Context;
use futures_util::{StreamExt, future};
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, USER_AGENT};
use http::request::{Builder, Parts};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;

use crate::body::Body;
use crate::discovery::Version;
use crate::reply::{self, Response};
use crate::{Outbound, Pki, resource_metrics};

const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(5);
const USER_HEADER: &str = "X-Remote-User";
const UID_HEADER: &str = "X-Remote-Uid";
const GROUP_HEADER: &str = "X-Remote-Group";
const EXTRA_HEADER_PREFIX: &str = "X-Remote-Extra-";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApiService {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    group: Text,
    version: Text,
    #[serde(flatten)]
    server: ClientConfig,
}

impl View for ApiService {
    const RESOURCE: Resource = Resource::API_SERVICES;
}

impl ApiService {
    fn is_remote(&self) -> bool {
        self.spec.server.service.is_some() && !self.spec.group.is_empty()
    }
}

/// What a server says of one group and version.
struct Discovery {
    resources: Vec<Value>,
    /// Its place below `/openapi/v3`, if the server has a document there.
    openapi_root: Option<String>,
}

pub struct Aggregator {
    api: Arc<Api>,
    outbound: Outbound,
    /// By the name of each APIService, what its last check found. No client waits for a server that does not answer.
    discovered: Mutex<FxHashMap<Text, Result<Discovery, CallError>>>,
}

impl Aggregator {
    pub fn start(api: &Arc<Api>, pki: &Pki) -> Arc<Self> {
        let aggregator = Arc::new(Self {
            api: api.clone(),
            outbound: Outbound::showing(pki.proxy.clone()),
            discovered: Mutex::default(),
        });
        let context = Context::new(api, "kube-apiserver");
        registration::start(&context, pki);
        resource_metrics::register(&context);
        availability::start(&context, aggregator.clone());
        aggregator
    }

    /// After a reset, discovery has what this one had found, until the first checks are done.
    pub fn successor(&self, api: &Arc<Api>, pki: &Pki) -> Arc<Self> {
        let (successor, known) = (Self::start(api, pki), std::mem::take(&mut *self.discovered.lock()));
        for (name, found) in known.into_iter().filter(|(name, _)| api.cache().get::<ApiService>("", name).is_some()) {
            successor.discovered.lock().entry(name).or_insert(found);
        }
        successor
    }

    /// The APIService of a group and version that another server serves.
    pub fn remote(&self, group: &str, version: &str) -> Option<Typed<ApiService>> {
        let service =
            (!group.is_empty()).then(|| self.api.cache().get::<ApiService>("", &format!("{version}.{group}")));
        service
            .flatten()
            .filter(|it| it.is_remote() && !resource_metrics::stands_in(&self.api, it.name(), &it.spec.server))
    }

    pub async fn forward(
        &self,
        service: &Typed<ApiService>,
        user: &User,
        head: &Parts,
        body: &mut Incoming,
    ) -> Result<Response> {
        let unavailable = |cause: &dyn std::fmt::Display| {
            ApiError::new(
                Reason::ServiceUnavailable,
                format_args!("the server is currently unable to handle the request: {cause}"),
            )
        };
        if let Some(Err(cause)) = self.discovered.lock().get(service.object.name()) {
            return Err(unavailable(cause));
        }
        let body = Body::read(self.api.world(), &head.headers, body).await?.into_bytes();
        let (destination, _) = self.api.locate(&service.spec.server).map_err(|cause| unavailable(&cause))?;
        // Only these are passed on, so that no client can name a user itself.
        let passed =
            head.headers.iter().filter(|(name, _)| [ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, USER_AGENT].contains(name));
        let request =
            passed.fold(on_behalf_of(user).method(&head.method), |request, (name, value)| request.header(name, value));
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let answer =
            self.outbound.send(&destination, path, request, body).await.map_err(|cause| unavailable(&cause))?;

        let (mut head, body) = answer.into_parts();
        let chunks = body.into_data_stream().scan((), |(), chunk| future::ready(chunk.ok().map(Vec::from)));
        let mut response = reply::with_code(head.status.as_u16(), reply::stream("application/json", chunks));
        ["connection", "keep-alive", "transfer-encoding"].iter().for_each(|name| drop(head.headers.remove(*name)));
        response.headers_mut().extend(head.headers);
        Ok(response)
    }

    /// For discovery. A server that is only simulated is left out, so that it fails no client's discovery.
    pub fn versions(&self) -> Vec<Version> {
        let mut services = self.api.cache().list::<ApiService>("");
        services
            .retain(|it| it.is_remote() && !matches!(self.api.locate(&it.spec.server), Err(CallError::Simulated(_))));
        let discovered = self.discovered.lock();
        let version = |it: &Typed<ApiService>| Version {
            group: it.spec.group.clone(),
            name: it.spec.version.clone(),
            resources: discovered
                .get(it.object.name())
                .and_then(|outcome| Some(outcome.as_ref().ok()?.resources.clone())),
        };
        services.iter().map(version).collect()
    }

    /// The OpenAPI v3 documents that other servers serve, such as `apis/weather.example/v1`.
    pub fn openapi_roots(&self) -> Vec<String> {
        self.discovered.lock().values().flatten().filter_map(|found| found.openapi_root.clone()).collect()
    }

    async fn discover(&self, service: &ApiService) -> Result<Discovery, CallError> {
        let root = format!("apis/{}/{}", service.spec.group, service.spec.version);
        let resources = self.ask(service, &format!("/{root}")).await?["resources"].items().to_vec();
        let is_described = self.ask(service, "/openapi/v3").await.is_ok_and(|index| index["paths"][&root].is_object());
        Ok(Discovery { resources, openapi_root: is_described.then_some(root) })
    }

    async fn ask(&self, service: &ApiService, path: &str) -> Result<Value, CallError> {
        let (destination, _) = self.api.locate(&service.spec.server)?;
        let failed = |cause: &dyn std::fmt::Display| {
            CallError::Failed(format!(
                "failing or missing response from https://{}{path}: {cause}",
                destination.address
            ))
        };
        let request = on_behalf_of(&User::authenticated("system:kube-aggregator", [MASTERS.into()]));
        let reply = tokio::select! {
            biased;
            reply = self.outbound.fetch(&destination, path, request, Vec::new()) => reply.map_err(|cause| failed(&cause))?,
            () = self.api.world().real_sleep(DISCOVERY_TIMEOUT) => return Err(failed(&"timed out")),
        };
        serde_json::from_slice(&reply).map_err(|cause| failed(&cause))
    }
}

fn on_behalf_of(user: &User) -> Builder {
    let groups = user.groups.iter().map(|group| (GROUP_HEADER.to_owned(), group));
    let extras = user.extra.iter().flat_map(|(key, values)| {
        values
            .iter()
            .map(move |value| (format!("{EXTRA_HEADER_PREFIX}{}", utf8_percent_encode(key, NON_ALPHANUMERIC)), value))
    });
    let uid = (!user.uid.is_empty()).then(|| (UID_HEADER.to_owned(), &user.uid));
    let headers = [(USER_HEADER.to_owned(), &user.name)].into_iter().chain(uid).chain(groups).chain(extras);
    headers.fold(Builder::new(), |request, (name, value)| request.header(name, value.as_bytes()))
}
