//! Takes snapshots of a running cluster. It only ever lists.

use std::{net::IpAddr, path::Path, time::Duration};

use http::{Request, Uri};
use kube::config::{Config, KubeConfigOptions, Kubeconfig, KubeconfigError};
use serde::Deserialize;
use serde_json::value::RawValue;

use coracle_model::{Object, Resource, time::Timestamp};

use crate::{Coverage, GapCause, Kind, Report, Snapshot};

const PAGE_SIZE: usize = 500;
const SILENCE_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum LiveError {
    #[error("cannot load the kubeconfig")]
    Kubeconfig(#[from] KubeconfigError),
    #[error("cannot make a client from the kubeconfig")]
    Client(#[source] Box<kube::Error>),
    #[error("cannot list {kind}: {message}")]
    Refused { kind: Resource, message: String },
    #[error("cannot list {kind}")]
    List { kind: Resource, source: Box<kube::Error> },
}

/// How much of a live cluster to read.
#[derive(Clone, Copy, Debug)]
pub enum Wanted<'a> {
    /// Only what [`crate::validate()`] reads.
    Validation,
    Everything,
    /// All that bears on this namespace, which includes the pods of others.
    Namespace(&'a str),
    /// As [`Self::Namespace`], and this object in full. `kind` is any word that kubectl would take.
    Object {
        kind: &'a str,
        namespace: &'a str,
        name: &'a str,
    },
}

/// A client of one cluster.
pub struct LiveCluster {
    context: String,
    client: kube::Client,
}

impl LiveCluster {
    /// Reads `kubeconfig`, or else the files that kubectl would, and uses `context`, or else the current one.
    /// No request is sent yet.
    pub async fn open(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self, LiveError> {
        let file = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
        let context =
            context.or(file.current_context.as_deref()).ok_or(KubeconfigError::CurrentContextNotSet)?.to_owned();
        let names_a_proxy = names_a_proxy(&file, &context);
        let options = KubeConfigOptions { context: Some(context.clone()), ..KubeConfigOptions::default() };
        let mut config = Config::from_custom_kubeconfig(file, &options).await?;
        // kubectl never sends loopback through $HTTPS_PROXY.
        if is_loopback(&config.cluster_url) && !names_a_proxy {
            config.proxy_url = None;
        }
        config.read_timeout = Some(SILENCE_LIMIT);
        let client = config.try_into().map_err(|error| LiveError::Client(Box::new(error)))?;
        Ok(Self { context, client })
    }

    /// For a command that does more than read.
    pub fn into_client(self) -> kube::Client {
        self.client
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// A kind that is forbidden or not served becomes a gap in the snapshot.
    #[expect(clippy::disallowed_methods, reason = "a live cluster is read in real time")]
    pub async fn snapshot(&self, wanted: Wanted<'_>) -> Result<Snapshot, LiveError> {
        let get = async |path: String| {
            self.client.request_text(Request::get(path).body(Vec::new()).map_err(kube::Error::HttpError)?).await
        };
        let mut snapshot = Snapshot::new(&self.context, Timestamp::now());
        let is_wanted = |kind: &Kind| !matches!(wanted, Wanted::Validation) || Report::KINDS.contains(&kind.resource);
        snapshot.cover(Resource::SECRETS, Coverage::Nowhere(GapCause::Confidential));
        for kind in Kind::examined().filter(|kind| is_wanted(kind) && kind.resource != Resource::SECRETS) {
            let objects = read(kind.resource, &get).await?.and_then(|items| {
                let object = |item: &RawValue| {
                    let mut value: serde_json::Value = serde_json::from_str(item.get())?;
                    coracle_model::json::Json::set(&mut value, "kind", kind.name.as_str());
                    Object::new(kind.resource, &value)
                };
                let objects = items.iter().map(|item| object(item)).collect::<Result<Vec<_>, _>>();
                objects.map_err(|error| GapCause::Malformed(error.to_string()))
            });
            snapshot.cover(kind.resource, objects.clone().map_or_else(Coverage::Nowhere, |_| Coverage::Everywhere));
            objects.into_iter().flatten().for_each(|object| drop(snapshot.insert(object.into())));
        }
        Ok(snapshot)
    }
}

fn path(resource: Resource) -> String {
    match (resource.group(), resource.plural()) {
        ("", plural) => format!("/api/v1/{plural}"),
        ("coracle.dev", plural) => format!("/apis/coracle.dev/v1alpha1/{plural}"),
        (group, plural) => format!("/apis/{group}/v1/{plural}"),
    }
}

fn names_a_proxy(file: &Kubeconfig, context: &str) -> bool {
    let proxy = || {
        let context = file.contexts.iter().find(|entry| entry.name == context)?.context.as_ref()?;
        file.clusters.iter().find(|entry| entry.name == context.cluster)?.cluster.as_ref()?.proxy_url.as_ref()
    };
    proxy().is_some()
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

type Objects = Vec<Box<RawValue>>;

async fn read(
    kind: Resource,
    get: impl AsyncFn(String) -> kube::Result<String>,
) -> Result<Result<Objects, GapCause>, LiveError> {
    match list(kind, get).await {
        Ok(objects) => Ok(Ok(objects)),
        Err(kube::Error::Api(status)) => match status.code {
            403 => Ok(Err(GapCause::Refused(status.message))),
            404 => Ok(Err(GapCause::NotServed)),
            _ => Err(LiveError::Refused { kind, message: status.message }),
        },
        Err(error) => Err(LiveError::List { kind, source: Box::new(error) }),
    }
}

#[derive(Deserialize)]
struct Page {
    metadata: PageMetadata,
    items: Option<Objects>,
}

#[derive(Deserialize)]
struct PageMetadata {
    r#continue: Option<String>,
}

async fn list(kind: Resource, get: impl AsyncFn(String) -> kube::Result<String>) -> kube::Result<Objects> {
    let first = format!("{}?limit={PAGE_SIZE}", path(kind));
    let mut objects = Objects::new();
    let mut next = Some(first.clone());
    while let Some(path) = next {
        let page: Page = serde_json::from_str(&get(path).await?).map_err(kube::Error::SerdeError)?;
        objects.extend(page.items.into_iter().flatten());
        next = page
            .metadata
            .r#continue
            .filter(|token| !token.is_empty())
            .map(|token| form_urlencoded::Serializer::new(first.clone()).append_pair("continue", &token).finish());
    }
    Ok(objects)
}

#[cfg(test)]
mod tests {
    use kube::core::Status;

    use super::*;

    #[tokio::test]
    async fn pages_are_followed_to_the_end() {
        let get = async |path: String| {
            Ok(match path.as_str() {
                "/api/v1/pods?limit=500" => r#"{"metadata":{"continue":"a+b="},"items":[1,2]}"#,
                "/api/v1/pods?limit=500&continue=a%2Bb%3D" => r#"{"metadata":{"continue":"c"},"items":null}"#,
                "/api/v1/pods?limit=500&continue=c" => r#"{"metadata":{"continue":""},"items":[3]}"#,
                _ => panic!("unexpected request for {path}"),
            }
            .to_owned())
        };
        let objects = list(Resource::PODS, get).await.unwrap();
        assert_eq!(objects.iter().map(|object| object.get()).collect::<Vec<_>>(), ["1", "2", "3"]);
    }

    #[tokio::test]
    async fn only_forbidden_and_unserved_kinds_are_gaps() {
        let refuse = |code| async move |_| Err(kube::Error::Api(Status::failure("no", "").with_code(code).boxed()));
        assert_eq!(read(Resource::PODS, refuse(403)).await.unwrap().unwrap_err(), GapCause::Refused("no".to_owned()));
        assert_eq!(read(Resource::PODS, refuse(404)).await.unwrap().unwrap_err(), GapCause::NotServed);
        assert_eq!(read(Resource::PODS, refuse(401)).await.unwrap_err().to_string(), "cannot list pods: no");
    }

    #[test]
    fn loopback_is_known_by_name_and_by_address() {
        let verdicts = ["localhost", "127.0.0.1", "[::1]", "api.example.com", "192.0.2.1"]
            .map(|host| is_loopback(&format!("https://{host}:6443").parse().unwrap()));
        assert_eq!(verdicts, [true, true, true, false, false]);
    }
}
