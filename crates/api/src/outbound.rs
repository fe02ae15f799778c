//! Calls from the API server to webhooks.

mod backends;

use std::time::Duration;

pub use backends::ServiceReference;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_model::Text;
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;

use crate::Api;

/// A server to reach over TLS.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    /// `host:port`.
    pub address: String,
    /// The name that its certificate must have.
    pub server_name: String,
    /// The authorities to trust, as PEM. Empty for the system's, and absent to trust any certificate.
    pub authorities: Option<Vec<u8>>,
}

/// HTTPS, which `api` knows nothing of.
pub trait Transport: Send + Sync {
    /// Posts JSON, and returns the body of a successful reply or what went wrong.
    fn post<'a>(&'a self, to: &'a Destination, path: &'a str, body: Vec<u8>) -> BoxFuture<'a, Result<Vec<u8>, String>>;
}

/// A webhook's `clientConfig`, or an APIService's spec.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClientConfig {
    pub url: Option<Text>,
    pub service: Option<ServiceReference>,
    pub ca_bundle: String,
    /// Only an APIService has this.
    #[serde(rename = "insecureSkipTLSVerify")]
    pub insecure: bool,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum CallError {
    #[error("service {0} has only simulated pods, which run no process")]
    Simulated(String),
    #[error("service {0:?} not found")]
    NoService(Text),
    #[error("no service port {port} found for service {service:?}")]
    NoPort { service: Text, port: i64 },
    #[error("no endpoints available for service {service:?}")]
    NoEndpoints { service: Text, has_slices: bool },
    /// The server could not be reached, or its reply will not do.
    #[error("{0}")]
    Failed(String),
}

impl Api {
    /// Posts `review` to a webhook, and returns its reply.
    pub(crate) async fn call_webhook(
        &self,
        config: &ClientConfig,
        timeout: Duration,
        review: &Value,
    ) -> Result<Value, CallError> {
        let (destination, path) = self.locate(config)?;
        let path = format!("{}?timeout={}s", cleaned(&path), timeout.as_secs());
        let failed =
            |cause: &str| CallError::Failed(format!("Post \"https://{}{path}\": {cause}", destination.server_name));
        let transport = self.outside.transport.as_ref().ok_or_else(|| failed("this cluster has no network"))?;
        let _on_the_network = self.world.hold();
        let reply = tokio::select! {
            biased;
            reply = transport.post(&destination, &path, review.to_string().into_bytes()) => reply.map_err(|cause| failed(&cause))?,
            () = self.world.real_sleep(timeout) => return Err(failed("context deadline exceeded")),
        };
        serde_json::from_slice(&reply)
            .map_err(|error| CallError::Failed(format!("received invalid webhook response: {error}")))
    }

    /// The server that `config` stands for now, and the path on it.
    pub fn locate(&self, config: &ClientConfig) -> Result<(Destination, String), CallError> {
        let authorities = (!config.insecure).then(|| STANDARD.decode(&config.ca_bundle).unwrap_or_default());
        let Some(service) = &config.service else {
            let url: http::Uri = config
                .url
                .as_deref()
                .unwrap_or_default()
                .parse()
                .map_err(|error| CallError::Failed(format!("bad URL: {error}")))?;
            let host = url.host().unwrap_or_default();
            let address = format!("{host}:{}", url.port_u16().unwrap_or(443));
            let server_name = host.trim_matches(['[', ']']).to_owned();
            return Ok((Destination { address, server_name, authorities }, url.path().to_owned()));
        };
        let ServiceReference { namespace, name, path, .. } = service;
        let (address, server_name) = (self.backend(service)?, format!("{name}.{namespace}.svc"));
        Ok((Destination { address, server_name, authorities }, format!("/{}", path.strip_prefix('/').unwrap_or(path))))
    }
}

/// As Go's client sends it. envtest registers `//path`, which a Go server would answer with a redirect.
fn cleaned(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    format!("/{}", segments.join("/"))
}
