//! Talks to an OCI registry about one repository.

use std::error::Error;
use std::io;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError as Fault, OciErrorCode};
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};

use super::catalog::Record;
use super::digest::Digest;
use super::layers::SILENCE;
use super::manifest::{self, Configuration, Descriptor, Document};
use super::name::{Name, Version};
use super::{about, credentials, invalid};

const ACCEPTED: [&str; 4] =
    [IMAGE_MANIFEST_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE];
const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";
/// Of a registry's own words, which end up in a pod's status.
const MAX_MESSAGE_CHARS: usize = 500;

pub struct Registry {
    client: Client,
    login: RegistryAuth,
    name: Name,
}

impl Registry {
    /// Tries each login that fits, or else none. Returns the index or manifest that `name` stands for, too.
    pub async fn resolve(name: &Name, secrets: &[Vec<u8>]) -> io::Result<(Self, Bytes)> {
        let mut first_refusal = None;
        for login in credentials::in_secrets(name, secrets) {
            match Self::enter(name, login).await {
                Err(fault @ Fault::RequestError(_)) => return Err(explain(&fault, name)),
                Err(fault) => first_refusal = first_refusal.or(Some(fault)),
                Ok(entered) => return Ok(entered),
            }
        }
        let login = match (credentials::of_user(name).await, &first_refusal) {
            (None, Some(fault)) => return Err(explain(fault, name)),
            (login, _) => login.unwrap_or(RegistryAuth::Anonymous),
        };
        Self::enter(name, login).await.map_err(|fault| explain(&first_refusal.unwrap_or(fault), name))
    }

    async fn enter(name: &Name, login: RegistryAuth) -> Result<(Self, Bytes), Fault> {
        if name.is_on_loopback() {
            match Self::enter_by(ClientProtocol::Http, name, login.clone()).await {
                // How a server that speaks TLS answers plain HTTP.
                Err(Fault::ServerError { code: 400, .. }) => {}
                outcome => return outcome,
            }
        }
        Self::enter_by(ClientProtocol::Https, name, login).await
    }

    /// A client keeps the first login that it is given, so each login gets its own.
    async fn enter_by(protocol: ClientProtocol, name: &Name, login: RegistryAuth) -> Result<(Self, Bytes), Fault> {
        let client = tokio::task::spawn_blocking(|| client(protocol)).await.map_err(io::Error::from)??;
        client.auth(&reference(name), &login, RegistryOperation::Pull).await?;
        let registry = Self { client, login, name: name.clone() };
        let root = registry.document(name).await?;
        Ok((registry, root))
    }

    /// The client checks it against the digest in `name`.
    async fn document(&self, name: &Name) -> Result<Bytes, Fault> {
        let reference = reference(name);
        let request = self.client.pull_manifest_raw(&reference, &self.login, &ACCEPTED);
        Ok(tokio::time::timeout(SILENCE, request).await.map_err(io::Error::from)??.0)
    }

    /// Follows `root` to this machine's image. Returns its layers' blobs too.
    pub async fn read_image(&self, root: Bytes) -> io::Result<(Record, Vec<Descriptor>)> {
        let (digest, mut bytes) = (Digest::of(&root), root);
        for _ in 0..=manifest::MAX_NESTING {
            match Document::parse(&bytes)? {
                Document::Index(entries) => {
                    let name = self.name.at(manifest::choose(entries)?.digest);
                    bytes = self.document(&name).await.map_err(|fault| explain(&fault, &name))?;
                }
                Document::Manifest { config, layers } => {
                    let sizes: Vec<_> = layers.iter().map(|layer| layer.size).collect();
                    let config = self.read_blob(config).await.map_err(about("failed to copy"))?;
                    return Ok((Configuration::read(&config, Some(digest), &sizes)?.0, layers));
                }
            }
        }
        Err(manifest::too_deep())
    }

    async fn read_blob(&self, blob: Descriptor) -> io::Result<Vec<u8>> {
        if blob.size > manifest::MAX_BYTES {
            return Err(invalid(format!("the configuration is larger than {} MiB", manifest::MAX_BYTES >> 20)));
        }
        self.open_blob(blob).await?.map_ok(Vec::from).try_concat().await
    }

    /// The stream fails as soon as it is longer than declared, and at its end if the digest is wrong.
    pub async fn open_blob(&self, blob: Descriptor) -> io::Result<BoxStream<'static, io::Result<Bytes>>> {
        let opened = self.client.pull_blob_stream(&reference(&self.name), blob.digest.to_string().as_str()).await;
        let chunks = opened.map_err(|fault| explain(&fault, &self.name.at(blob.digest)))?.stream;
        let mut left = blob.size;
        let count = move |chunk: io::Result<Bytes>| {
            let chunk = chunk.map_err(|error| io::Error::other(with_causes(&error)))?;
            let too_long = || invalid(format!("{} is longer than its {} bytes", blob.digest, blob.size));
            left = left.checked_sub(chunk.len() as u64).ok_or_else(too_long)?;
            Ok(chunk)
        };
        Ok(chunks.map(count).boxed())
    }
}

/// It reads the machine's certificate authorities.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with nothing but a C compiler")]
fn client(protocol: ClientProtocol) -> Result<Client, Fault> {
    // It fails only if there is one already.
    let _ = rustls::crypto::ring::default_provider().install_default();
    let setting = |name: &str| {
        [name.to_uppercase(), name.to_owned()]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()))
    };
    Client::try_from(ClientConfig {
        protocol,
        connect_timeout: Some(SILENCE / 2),
        read_timeout: Some(SILENCE),
        user_agent: concat!("coracle/", env!("CARGO_PKG_VERSION")),
        // Left to find these itself, it would send loopback through them too.
        https_proxy: setting("https_proxy").or_else(|| setting("all_proxy")),
        http_proxy: setting("http_proxy").or_else(|| setting("all_proxy")),
        no_proxy: Some(setting("no_proxy").map_or(LOOPBACK.into(), |own| format!("{own},{LOOPBACK}"))),
        ..ClientConfig::default()
    })
}

fn reference(name: &Name) -> Reference {
    let (registry, path) = (name.registry.clone(), name.path.clone());
    match &name.version {
        Version::Tag(tag) => Reference::with_tag(registry, path, tag.clone()),
        Version::Digest(digest) => Reference::with_digest(registry, path, digest.to_string()),
    }
}

/// In containerd's words, where people search for them.
fn explain(fault: &Fault, name: &Name) -> io::Error {
    let is_missing = |code: &OciErrorCode| {
        use OciErrorCode::{BlobUnknown, ManifestUnknown, NameUnknown, NotFound};
        matches!(code, BlobUnknown | ManifestUnknown | NameUnknown | NotFound)
    };
    let message = match fault {
        Fault::ServerError { code: 404, .. } => format!("{name}: not found"),
        Fault::RegistryError { envelope, .. } if envelope.errors.iter().any(|error| is_missing(&error.code)) => {
            format!("{name}: not found")
        }
        Fault::UnauthorizedError { .. } => {
            "pull access denied, repository does not exist or may require authorization: 401 Unauthorized".into()
        }
        Fault::AuthenticationFailure(answer) => format!("failed to authorize: failed to fetch token: {answer}"),
        Fault::ServerError { code, url, message } => format!("unexpected status from {url}: {code} {message}"),
        Fault::RegistryError { envelope, url } => {
            let messages: Vec<_> = envelope.errors.iter().map(|error| error.message.as_str()).collect();
            format!("unexpected status from {url}: {}", messages.join("; "))
        }
        Fault::RequestError(error) => format!("failed to do request: {}", with_causes(error)),
        other => other.to_string(),
    };
    io::Error::other(message.trim().chars().take(MAX_MESSAGE_CHARS).collect::<String>())
}

fn with_causes(error: &(dyn Error + 'static)) -> String {
    let mut messages: Vec<_> = std::iter::successors(Some(error), |&it| it.source()).map(ToString::to_string).collect();
    messages.dedup();
    messages.join(": ")
}
