//! Reads a state store, which holds `CLUSTER/config` and `CLUSTER/instancegroup/NAME`.

use std::env;
use std::fmt::Display;
use std::time::Duration;

use aws_credential_types::provider::ProvideCredentials;
use coracle_model::yaml;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3Builder, resolve_bucket_region};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use serde_json::Value;

use super::{KopsError, Manifest, aws};

const CONCURRENT_READS: usize = 16;

pub struct Store {
    address: String,
    objects: Box<dyn ObjectStore>,
    root: Path,
}

impl Store {
    pub async fn open(address: &str) -> Result<Self, KopsError> {
        // The HTTP client takes the process's provider. It is no fault if one is there already.
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds with no more than a C compiler"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let (scheme, location) = address.split_once("://").unwrap_or_default();
        let (bucket, root) = location.split_once('/').unwrap_or((location, ""));
        let retry = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(20), ..RetryConfig::default() };
        let (objects, root) = match scheme {
            "s3" => (s3(bucket).await?.with_retry(retry).build().map(boxed), root),
            "gs" => (
                GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket).with_retry(retry).build().map(boxed),
                root,
            ),
            "file" => (LocalFileSystem::new_with_prefix(location).map(boxed), ""),
            _ => return Err(KopsError::Scheme(address.to_owned())),
        };
        let objects = objects.map_err(|error| unreadable(address, error))?;
        Ok(Self { address: address.to_owned(), objects, root: Path::from(root) })
    }

    pub async fn cluster(&self, name: &str) -> Result<Value, KopsError> {
        let missing = || KopsError::NoCluster { store: self.address.clone(), cluster: name.to_owned() };
        self.read(&self.path(name, "config")).await?.ok_or_else(missing)
    }

    pub async fn groups(&self, cluster: &str) -> Result<Vec<Manifest>, KopsError> {
        let listed = self.objects.list_with_delimiter(Some(&self.path(cluster, "instancegroup"))).await;
        let files = listed.map_err(|error| unreadable(&self.address, error))?.objects;
        let read = async |file: Path| {
            self.read(&file).await?.map(|it| Manifest::of(&it).map_err(|error| malformed(&file, error))).transpose()
        };
        let manifests = stream::iter(files).map(|file| read(file.location)).buffered(CONCURRENT_READS);
        Ok(manifests.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    fn path(&self, cluster: &str, name: &str) -> Path {
        self.root.parts().chain([cluster.into(), name.into()]).collect()
    }

    async fn read(&self, file: &Path) -> Result<Option<Value>, KopsError> {
        match async { self.objects.get(file).await?.bytes().await }.await {
            Ok(text) => yaml::parse(&text).map(Some).map_err(|error| malformed(file, error)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(unreadable(&self.address, error)),
        }
    }
}

fn boxed(store: impl ObjectStore) -> Box<dyn ObjectStore> {
    Box::new(store)
}

/// These errors repeat their causes in their own messages.
fn unreadable(store: &str, error: object_store::Error) -> KopsError {
    KopsError::Store { store: store.to_owned(), message: error.to_string() }
}

fn malformed(file: &Path, error: impl Display) -> KopsError {
    KopsError::Malformed { file: file.to_string(), message: error.to_string() }
}

/// kOps' `S3_` variables name a store that only speaks S3's protocol, with keys of its own.
async fn s3(bucket: &str) -> Result<AmazonS3Builder, KopsError> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let config = aws::config(None).await;
    let mut builder = AmazonS3Builder::new().with_bucket_name(bucket);
    if let (Some(_), Some(id), Some(key)) =
        (variable("S3_ENDPOINT"), variable("S3_ACCESS_KEY_ID"), variable("S3_SECRET_ACCESS_KEY"))
    {
        builder = builder.with_access_key_id(id).with_secret_access_key(key);
    } else if let Some(provider) = config.credentials_provider() {
        let keys = provider.provide_credentials().await.map_err(|error| KopsError::Credentials(error.into()))?;
        builder = builder.with_access_key_id(keys.access_key_id()).with_secret_access_key(keys.secret_access_key());
        builder = keys.session_token().into_iter().fold(builder, AmazonS3Builder::with_token);
    }
    let usual_region = config.region().map(ToString::to_string).unwrap_or_default();
    let endpoint = variable("S3_ENDPOINT").or_else(|| variable("AWS_ENDPOINT_URL_S3"));
    Ok(match endpoint.as_deref().or(config.endpoint_url()) {
        Some(endpoint) => {
            let url = if endpoint.contains("://") { endpoint.to_owned() } else { format!("https://{endpoint}") };
            builder.with_endpoint(url).with_allow_http(true).with_region(variable("S3_REGION").unwrap_or(usual_region))
        }
        // The lookup knows only the commercial partition. Reading the bucket then says what is wrong, if anything.
        None => builder.with_region(resolve_bucket_region(bucket, &ClientOptions::new()).await.unwrap_or(usual_region)),
    })
}
