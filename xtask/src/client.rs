//! A lean HTTPS client for an API server, in which the caller decides how many connections there are.

mod answers;
mod kubeconfig;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::{TlsConnector, client::TlsStream};

pub use answers::{Events, items, revision};
use kubeconfig::{Access, Identity};

pub const JSON: &str = "application/json";
const PATIENCE: Duration = Duration::from_secs(60);

/// A server's address, and the credentials for it.
#[derive(Clone)]
pub struct Client {
    access: Access,
    address: String,
    name: ServerName<'static>,
    tls: TlsConnector,
    authorization: Option<HeaderValue>,
}

impl Client {
    /// The client of a kubeconfig's current context.
    pub fn from_kubeconfig(path: &Path) -> Result<Self> {
        Access::read(path).and_then(Self::new).with_context(|| format!("reading {}", path.display()))
    }

    /// The client of the pod that this runs in.
    pub fn in_pod() -> Result<Self> {
        let read = |name| std::fs::read_to_string(format!("/var/run/secrets/kubernetes.io/serviceaccount/{name}"));
        let server = format!("https://{}", std::env::var("KUBERNETES_SERVICE_HOST")?).parse()?;
        Self::new(Access { server, authority: read("ca.crt")?.into(), identity: Identity::Token(read("token")?) })
    }

    /// A client of the same server that has this token and no other credential.
    pub fn with_token(&self, token: String) -> Result<Self> {
        Self::new(Access { identity: Identity::Token(token), ..self.access.clone() })
    }

    fn new(access: Access) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(&access.authority) {
            roots.add(certificate?)?;
        }
        let builder = ClientConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let (config, authorization) = match &access.identity {
            Identity::Token(token) => (builder.with_no_client_auth(), Some(format!("Bearer {token}").try_into()?)),
            Identity::Certificate { chain, key } => {
                let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>()?;
                (builder.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(key)?)?, None)
            }
        };
        let host = access.server.host().context("the server's URL has no host")?;
        Ok(Self {
            address: format!("{host}:{}", access.server.port_u16().unwrap_or(443)),
            name: host.to_owned().try_into()?,
            tls: Arc::new(config).into(),
            authorization,
            access,
        })
    }

    /// For requests that no HTTP client would send.
    pub async fn socket(&self) -> Result<TlsStream<TcpStream>> {
        let socket = TcpStream::connect(&self.address).await?;
        socket.set_nodelay(true)?;
        Ok(self.tls.connect(self.name.clone(), socket).await?)
    }

    /// Gets `path` so many times at once over one HTTP/2 connection, as client-go would, and returns the bodies unread.
    pub async fn get_multiplexed(&self, path: &str, times: usize) -> Result<Vec<Incoming>> {
        let socket = TcpStream::connect(&self.address).await?;
        socket.set_nodelay(true)?;
        let stream = self.tls.with_alpn(vec![b"h2".into()]).connect(self.name.clone(), socket).await?;
        let (mut sender, driver) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        let mut bodies = Vec::new();
        for _ in 0..times {
            let mut request = Request::get(format!("https://{}{path}", self.address)).body(Full::<Bytes>::default())?;
            request.headers_mut().extend(self.authorization.clone().map(|value| (header::AUTHORIZATION, value)));
            let reply = timeout(PATIENCE, sender.send_request(request)).await??;
            ensure!(reply.status().is_success(), "GET {path}: {}", reply.status());
            bodies.push(reply.into_body());
        }
        Ok(bodies)
    }

    /// Opens a TLS connection, which carries one HTTP/1.1 request at a time.
    pub async fn connect(&self) -> Result<Connection> {
        let open = async { anyhow::Ok(http1::handshake(TokioIo::new(self.socket().await?)).await?) };
        let (sender, driver) =
            timeout(PATIENCE, open).await?.with_context(|| format!("connecting to {}", self.address))?;
        // A failure of the connection also fails the request on it, which reports it.
        tokio::spawn(driver);
        Ok(Connection { sender, host: self.address.as_str().try_into()?, authorization: self.authorization.clone() })
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
pub fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// One open connection.
pub struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    host: HeaderValue,
    authorization: Option<HeaderValue>,
}

impl Connection {
    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    /// Gets `path` as JSON. A status other than 2xx is an error.
    pub async fn get(&mut self, path: &str) -> Result<Bytes> {
        self.call(Method::GET, path, JSON, Bytes::new()).await
    }

    /// Posts JSON. A status other than 2xx is an error.
    pub async fn post(&mut self, path: &str, json: String) -> Result<Bytes> {
        self.call(Method::POST, path, JSON, json.into()).await
    }

    /// Sends a request and reads its whole reply. A status other than 2xx is an error.
    pub async fn call(&mut self, method: Method, path: &str, media_type: &'static str, body: Bytes) -> Result<Bytes> {
        let (head, body) = self.send(method.clone(), path, media_type, body).await?.into_parts();
        let body = timeout(PATIENCE, body.collect()).await??.to_bytes();
        ensure!(head.status.is_success(), "{method} {path}: {}: {}", head.status, String::from_utf8_lossy(&body));
        Ok(body)
    }

    /// Sends a request and returns once the reply's head is here. `media_type` is that of both bodies, except that a
    /// patch is answered in JSON.
    pub async fn send(
        &mut self,
        method: Method,
        path: &str,
        media_type: &'static str,
        body: Bytes,
    ) -> Result<Response<Incoming>> {
        let accepted = if method == Method::PATCH { JSON } else { media_type };
        let mut request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::HOST, &self.host)
            .header(header::USER_AGENT, HeaderValue::from_static("xtask"))
            .header(header::ACCEPT, HeaderValue::from_static(accepted))
            .header(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
        if let Some(authorization) = &self.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let request = request.body(Full::new(body))?;
        let exchange = async {
            self.sender.ready().await?;
            self.sender.send_request(request).await
        };
        timeout(PATIENCE, exchange).await?.with_context(|| format!("requesting {path}"))
    }
}
