//! Requests to the routes that only coracle has. kube's own client would hold a whole archive in memory, give up on a
//! long advance, and repeat a request that must be made once.

use std::io;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use kube::core::Status;
use serde::de::DeserializeOwned;
use tower::util::BoxService;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};

type Body = UnsyncBoxBody<Bytes, io::Error>;

pub struct OwnRoutes(BoxService<Request<Body>, Response<Incoming>, BoxError>);

impl OwnRoutes {
    pub async fn open(kubeconfig: Option<&Path>, context: Option<String>) -> Result<Self> {
        let file = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
        let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions { context, ..Default::default() }).await?;
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(Client::builder(TokioExecutor::new()).build(config.rustls_https_connector()?));
        Ok(Self(BoxService::new(service)))
    }

    /// A request with no body, and at most one parameter.
    pub async fn ask<T: DeserializeOwned>(
        &mut self,
        method: Method,
        path: &str,
        parameter: Option<(&str, &str)>,
    ) -> Result<T> {
        let silence = "cannot reach the cluster (if it is a stopped coracle cluster, `coracle up` resumes it)";
        self.call(Request::builder().method(method).uri(uri(path, parameter)).body(Body::default())?, silence).await
    }

    /// `silence` is what to say if no answer comes.
    pub async fn call<T: DeserializeOwned>(&mut self, request: Request<Body>, silence: &'static str) -> Result<T> {
        let response = async { self.0.ready().await?.call(request).await };
        let (head, body) = response.await.map_err(|error| anyhow!(error).context(silence))?.into_parts();
        let body = body.collect().await?.to_bytes();
        match (head.status, serde_json::from_slice::<Status>(&body)) {
            (StatusCode::OK, _) => Ok(serde_json::from_slice(&body)?),
            (StatusCode::NOT_FOUND, _) => bail!("this cluster is not coracle's: choose one that is with --context"),
            (_, Ok(refusal)) => bail!(refusal.message),
            (status, Err(_)) => bail!("the server answered {status}"),
        }
    }
}

pub fn uri(path: &str, parameter: Option<(&str, &str)>) -> String {
    format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(parameter).finish())
}
