//! The API server's own HTTPS client.

use bytes::Bytes;
use coracle_api::outbound::{Destination, Transport};
use futures_util::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE, HOST};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};

use crate::pki::crypto;

const MAX_DESTINATIONS: usize = 256;
const MAX_REPLY_BYTES: usize = 256 << 20;
const MAX_QUOTED_CHARS: usize = 200;

type Client = hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>;
type Error = Box<dyn std::error::Error + Send + Sync>;

/// Keeps a pool of connections for each destination.
#[derive(Default)]
pub struct Outbound(Mutex<FxHashMap<Destination, Client>>);

impl Transport for Outbound {
    fn post<'a>(&'a self, to: &'a Destination, path: &'a str, body: Vec<u8>) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        Box::pin(async move { self.exchange(to, path, body).await.map_err(|error| with_causes(&*error)) })
    }
}

impl Outbound {
    async fn exchange(&self, to: &Destination, path: &str, body: Vec<u8>) -> Result<Vec<u8>, Error> {
        let request = http::Request::post(format!("https://{}{path}", to.address))
            .header(HOST, &to.server_name)
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json")
            .body(body.into())?;
        let (head, body) = self.client(to)?.request(request).await?.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes();
        if !head.status.is_success() {
            let start: String = String::from_utf8_lossy(&body).chars().take(MAX_QUOTED_CHARS).collect();
            return Err(format!("it answered {} ({start:?})", head.status).into());
        }
        Ok(body.into())
    }

    fn client(&self, to: &Destination) -> Result<Client, Error> {
        let mut clients = self.0.lock();
        if let Some(client) = clients.get(to) {
            return Ok(client.clone());
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match to.authorities.as_slice() {
            [] => rustls_native_certs::load_native_certs().certs,
            pem => CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>()?,
        });
        let tls = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls.with_root_certificates(roots).with_no_client_auth())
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

fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
