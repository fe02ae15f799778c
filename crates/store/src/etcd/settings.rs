//! Where etcd is, and how to be known to it.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use super::EtcdError;

const CLIENT_PORT: u16 = 2379;

#[derive(Clone, Debug, Default)]
pub struct EtcdSettings {
    /// The client URLs of the members.
    pub servers: Vec<String>,
    pub prefix: String,
    /// Who signs the members' certificates. With it every URL is `https`, and without it `http`.
    pub authority: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// How often etcd is asked to drop the history that is older than this. Zero for never.
    pub compaction_interval: Duration,
}

pub struct Endpoint {
    pub origin: Uri,
    pub host: String,
    pub port: u16,
}

impl EtcdSettings {
    /// Whether the cluster's keys and Secrets would cross a network unencrypted.
    pub fn is_exposed(&self) -> bool {
        let is_local = |host: &str| host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        self.authority.is_none() && self.endpoints().is_ok_and(|all| all.iter().any(|it| !is_local(&it.host)))
    }

    pub(super) fn endpoints(&self) -> Result<Vec<Endpoint>, EtcdError> {
        let read = |url: &String| {
            let wrong = |fault| EtcdError::Settings(format!("the etcd server {url:?} {fault}"));
            let malformed = || wrong("should look like https://HOST:2379");
            let origin: Uri = url.parse().map_err(|_| malformed())?;
            match (origin.scheme_str(), &self.authority) {
                (Some("https"), None) => return Err(wrong("needs --etcd-cafile")),
                (Some("http"), Some(_)) => return Err(wrong("has no TLS, but --etcd-cafile is given")),
                (Some("http" | "https"), _) if origin.path() == "/" => {}
                _ => return Err(malformed()),
            }
            let (authority, host) = origin.authority().zip(origin.host()).ok_or_else(malformed)?;
            let port = origin.port_u16().or((authority == host).then_some(CLIENT_PORT)).ok_or_else(malformed)?;
            Ok(Endpoint { host: host.trim_matches(['[', ']']).to_owned(), port, origin })
        };
        if self.servers.is_empty() || self.prefix.trim_matches('/').is_empty() {
            return Err(EtcdError::Settings("etcd needs a server, and a prefix such as /coracle".into()));
        }
        self.servers.iter().map(read).collect()
    }

    pub(super) fn tls(&self) -> Result<Option<TlsConnector>, EtcdError> {
        let Some(authority) = &self.authority else { return Ok(None) };
        let mut roots = RootCertStore::empty();
        for certificate in certificates(authority)? {
            roots.add(certificate).map_err(|cause| unusable(authority, cause))?;
        }
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with nothing but a C compiler")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(|cause| unusable(authority, cause))?.with_root_certificates(roots);
        let mut config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((certificate, file)) => {
                let key = PrivateKeyDer::from_pem_file(file).map_err(|cause| unusable(file, cause))?;
                builder.with_client_auth_cert(certificates(certificate)?, key).map_err(|cause| unusable(file, cause))?
            }
        };
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Some(Arc::new(config).into()))
    }
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, EtcdError> {
    let found = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = found.map_err(|cause| unusable(file, cause))?;
    if found.is_empty() { Err(unusable(file, "it holds no certificate")) } else { Ok(found) }
}

fn unusable(file: &Path, cause: impl std::fmt::Display) -> EtcdError {
    EtcdError::Settings(format!("cannot use {}: {cause}", file.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_server(url: &str) -> EtcdSettings {
        EtcdSettings { servers: vec![url.into()], prefix: "/coracle".into(), ..EtcdSettings::default() }
    }

    #[test]
    fn a_server_is_a_url_whose_scheme_fits_the_certificates() {
        for url in ["", "etcd:2379", "ftp://etcd", "http://etcd/v3", "http://etcd:99999", "https://etcd"] {
            assert!(with_server(url).endpoints().is_err(), "{url}");
        }
        let endpoint = with_server("http://[::1]").endpoints().unwrap().remove(0);
        assert_eq!((endpoint.host.as_str(), endpoint.port), ("::1", 2379));
    }

    #[test]
    fn plain_http_is_exposed_beyond_loopback() {
        let urls = ["http://localhost:1", "http://127.0.0.2", "http://etcd"];
        assert_eq!(urls.map(|url| with_server(url).is_exposed()), [false, false, true]);
    }
}
