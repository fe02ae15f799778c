//! The API server's own HTTPS client.

mod verifier;

use std::sync::Arc;

use bytes::Bytes;
use coracle_api::outbound::{Destination, Transport};
use futures_util::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE, HOST};
use http::request::Builder;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustls::client::WantsClientCert;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, ConfigBuilder};
use verifier::Verifier;

use crate::pki::{Identity, crypto};

const MAX_DESTINATIONS: usize = 256;
const MAX_REPLY_BYTES: usize = 256 << 20;
const MAX_QUOTED_CHARS: usize = 200;

type Client = hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>;
type Error = Box<dyn std::error::Error + Send + Sync>;

/// Keeps a pool of connections for each destination.
#[derive(Default)]
pub struct Outbound {
    /// The client certificate to show, if any.
    identity: Option<Identity>,
    clients: Mutex<FxHashMap<Destination, Client>>,
}

impl Transport for Outbound {
    fn post<'a>(&'a self, to: &'a Destination, path: &'a str, body: Vec<u8>) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        Box::pin(self.fetch(to, path, http::Request::post("/").header(CONTENT_TYPE, "application/json"), body))
    }
}

impl Outbound {
    pub(crate) fn showing(identity: Identity) -> Self {
        Self { identity: Some(identity), ..Self::default() }
    }

    /// Returns as soon as the reply starts. `request` gives the method and the headers.
    pub(crate) async fn send(
        &self,
        to: &Destination,
        path: &str,
        request: Builder,
        body: Bytes,
    ) -> Result<http::Response<Incoming>, String> {
        let exchange = async {
            let request =
                request.uri(format!("https://{}{path}", to.address)).header(HOST, &to.server_name).body(body.into())?;
            Ok::<_, Error>(self.client(to)?.request(request).await?)
        };
        exchange.await.map_err(|error| with_causes(&*error))
    }

    /// The whole of a successful JSON reply.
    pub(crate) async fn fetch(
        &self,
        to: &Destination,
        path: &str,
        request: Builder,
        body: Vec<u8>,
    ) -> Result<Vec<u8>, String> {
        let (head, body) =
            self.send(to, path, request.header(ACCEPT, "application/json"), body.into()).await?.into_parts();
        let body =
            Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(|error| with_causes(&*error))?.to_bytes();
        if !head.status.is_success() {
            let start: String = String::from_utf8_lossy(&body).chars().take(MAX_QUOTED_CHARS).collect();
            return Err(format!("it answered {} ({start:?})", head.status));
        }
        Ok(body.into())
    }

    fn client(&self, to: &Destination) -> Result<Client, Error> {
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(to) {
            return Ok(client.clone());
        }
        let tls = trusting(to.authorities.as_deref())?;
        let tls = match &self.identity {
            None => tls.with_no_client_auth(),
            Some(Identity { certificate, key }) => tls.with_client_auth_cert(
                vec![CertificateDer::from_pem_slice(certificate.as_bytes())?],
                PrivateKeyDer::from_pem_slice(key.as_bytes())?,
            )?,
        };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_only()
            .with_server_name_resolver(FixedServerNameResolver::new(ServerName::try_from(to.server_name.clone())?))
            .enable_http1()
            .wrap_connector(tcp);
        if clients.len() >= MAX_DESTINATIONS {
            clients.clear();
        }
        let client = hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build(connector);
        clients.insert(to.clone(), client.clone());
        Ok(client)
    }
}

/// `authorities` are as in a [`Destination`].
pub(crate) fn trusting(authorities: Option<&[u8]>) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, Error> {
    let tls = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
    Ok(tls.dangerous().with_custom_certificate_verifier(Arc::new(Verifier::new(authorities)?)))
}

fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
