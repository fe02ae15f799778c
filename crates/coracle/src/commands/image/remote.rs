//! The requests of `coracle image`, over HTTPS. kube's own client would hold a whole archive in memory.

use std::io;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use coracle_server::images::{PATH, Summary};
use futures_util::{Stream, TryStreamExt};
use http::{Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use kube::core::Status;
use tower::util::BoxService;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};

type Body = UnsyncBoxBody<Bytes, io::Error>;

pub struct Remote(BoxService<Request<Body>, Response<Incoming>, BoxError>);

impl Remote {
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

    pub async fn list(&mut self) -> Result<Vec<Summary>> {
        let silence = "cannot reach the cluster (if it is a stopped coracle cluster, `coracle up` resumes it)";
        self.call(Request::get(PATH).body(Body::default())?, silence).await
    }

    pub async fn load(
        &mut self,
        archive: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
        name: Option<&str>,
    ) -> Result<Vec<Summary>> {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(name.map(|it| ("name", it))).finish();
        let body = StreamBody::new(archive.map_ok(Frame::data)).boxed_unsync();
        self.call(Request::post(format!("{PATH}?{query}")).body(body)?, "cannot send the archive").await
    }

    /// `silence` is what to say if no answer comes.
    async fn call(&mut self, request: Request<Body>, silence: &'static str) -> Result<Vec<Summary>> {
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
