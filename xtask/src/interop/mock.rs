//! A small HTTPS server on loopback that plays a webhook or an aggregated API server, and remembers its calls.

use std::{
    net::Ipv4Addr,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;

/// Leads to every mock, under the name `mock.default.svc`.
pub const SERVICE: &str =
    "{apiVersion: v1, kind: Service, metadata: {name: mock}, spec: {type: ExternalName, externalName: localhost}}";

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    /// Null unless it is JSON.
    pub body: Value,
}

pub enum Reply {
    Json(Value),
    Status(u16),
    /// Leaves the caller waiting.
    Never,
}

type Calls = Arc<Mutex<Vec<Call>>>;

/// Dropping it closes its port and its connections.
pub struct Mock {
    pub port: u16,
    /// The authority of its certificate, as a `caBundle`.
    pub ca_bundle: String,
    calls: Calls,
    task: JoinHandle<()>,
}

impl Mock {
    /// With `client_authority`, which is PEM, it hears only from those who show a certificate of that authority.
    pub async fn start(
        client_authority: Option<&str>,
        answer: impl Fn(&Call) -> Reply + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::start_at(Ipv4Addr::LOCALHOST, client_authority, answer).await
    }

    /// For an enclosure, where pods reach the host at another address.
    pub async fn start_at(
        address: Ipv4Addr,
        client_authority: Option<&str>,
        answer: impl Fn(&Call) -> Reply + Send + Sync + 'static,
    ) -> Result<Self> {
        let (tls, ca_bundle) = tls(client_authority)?;
        let listener = TcpListener::bind((address, 0)).await?;
        let (port, calls, answer) = (listener.local_addr()?.port(), Calls::default(), Arc::new(answer));
        let heard = calls.clone();
        let service = service_fn(move |request| serve(request, heard.clone(), answer.clone()));
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let (handshake, service) = (tls.accept(socket), service.clone());
                connections.spawn(async move {
                    anyhow::Ok(http1::Builder::new().serve_connection(TokioIo::new(handshake.await?), service).await?)
                });
            }
        });
        Ok(Self { port, ca_bundle, calls, task })
    }

    /// A `clientConfig` that names it by its URL.
    pub fn by_url(&self, path: &str) -> Value {
        json!({"url": format!("https://127.0.0.1:{}{path}", self.port), "caBundle": self.ca_bundle})
    }

    /// A `clientConfig` that names it by a Service of the default namespace, such as [`SERVICE`].
    pub fn by_service(&self, name: &str, path: &str) -> Value {
        let service = json!({"namespace": "default", "name": name, "port": self.port, "path": path});
        json!({"service": service, "caBundle": self.ca_bundle})
    }

    /// The calls since they were last taken.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.calls.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Takes the calls, and returns the last one to `path`.
    pub fn last_call(&self, path: &str) -> Result<Call> {
        self.take_calls()
            .into_iter()
            .rfind(|call| call.uri.path() == path)
            .with_context(|| format!("no call to {path}"))
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(
    request: Request<Incoming>,
    calls: Calls,
    answer: Arc<impl Fn(&Call) -> Reply>,
) -> Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
    let call = Call { method: head.method, uri: head.uri, headers: head.headers, body };
    let reply = answer(&call);
    calls.lock().unwrap_or_else(PoisonError::into_inner).push(call);
    Ok(match reply {
        Reply::Json(body) => {
            Response::builder().header(header::CONTENT_TYPE, "application/json").body(body.to_string().into())?
        }
        Reply::Status(code) => Response::builder().status(code).body(Full::default())?,
        Reply::Never => std::future::pending().await,
    })
}

/// A server with a certificate of a new authority, and that authority as a `caBundle`.
fn tls(client_authority: Option<&str>) -> Result<(TlsAcceptor, String)> {
    let (mut authority, authority_key, key) =
        (CertificateParams::default(), KeyPair::generate()?, KeyPair::generate()?);
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "mock authority");
    let ca_bundle = BASE64_STANDARD.encode(authority.self_signed(&authority_key)?.pem());
    let names = CertificateParams::new(["127.0.0.1", "mock.default.svc"].map(String::from))?;
    let certificate = names.signed_by(&key, &Issuer::new(authority, authority_key))?;

    let clients = match client_authority {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(pem) => {
            let mut roots = RootCertStore::empty();
            roots.add(CertificateDer::from_pem_slice(pem.as_bytes())?)?;
            WebPkiClientVerifier::builder_with_provider(roots.into(), crate::client::crypto()).build()?
        }
    };
    let config = ServerConfig::builder_with_provider(crate::client::crypto())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_single_cert(vec![certificate.into()], key.into())?;
    Ok((Arc::new(config).into(), ca_bundle))
}
