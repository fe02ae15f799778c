//! Takes snapshots of a running cluster. It only ever reads.

mod discovery;
mod server;
mod survey;
#[cfg(test)]
mod tests;

use std::{net::IpAddr, path::Path, time::Duration};

use coracle_model::{Resource, time::Timestamp};
use http::Uri;
use kube::config::{Config, KubeConfigOptions, Kubeconfig, KubeconfigError};
use server::RequestError;

use crate::{Snapshot, kops};

const SILENCE_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum LiveError {
    #[error("cannot load the kubeconfig")]
    Kubeconfig(#[from] KubeconfigError),
    #[error("cannot make a client from the kubeconfig")]
    Client(#[source] Box<kube::Error>),
    #[error("cannot get its version")]
    Unreachable(#[source] RequestError),
    #[error("cannot list {resource}")]
    List { resource: Resource, source: RequestError },
    #[error("{0:?} cannot be the name of an object")]
    Name(String),
}

/// How much of a live cluster to read.
#[derive(Clone, Copy, Debug)]
pub enum Wanted<'a> {
    /// Only what [`crate::validate()`] reads.
    Validation,
    Everything,
    /// Every object in full, to make a twin of. Secrets and what aggregated servers have are not asked for.
    Copy,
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
    /// The context that commands must name, where that is not the current one.
    named_context: Option<String>,
    server: Uri,
    client: kube::Client,
}

impl LiveCluster {
    /// Reads `kubeconfig`, or else the files that kubectl would, and uses `context`, or else the current one.
    /// No request is sent yet.
    pub async fn open(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self, LiveError> {
        let file = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
        let context =
            context.or(file.current_context.as_deref()).ok_or(KubeconfigError::CurrentContextNotSet)?.to_owned();
        let named_context = Some(context.clone()).filter(|name| file.current_context.as_ref() != Some(name));
        let names_a_proxy = names_a_proxy(&file, &context);
        let options = KubeConfigOptions { context: Some(context.clone()), ..KubeConfigOptions::default() };
        let mut config = Config::from_custom_kubeconfig(file, &options).await?;
        // kubectl never sends loopback through $HTTPS_PROXY.
        if is_loopback(&config.cluster_url) && !names_a_proxy {
            config.proxy_url = None;
        }
        config.read_timeout = Some(SILENCE_LIMIT);
        // It would wait long for an aggregated API that is down.
        config.default_retry = false;
        let server = config.cluster_url.clone();
        let client = config.try_into().map_err(|error| LiveError::Client(Box::new(error)))?;
        Ok(Self { context, named_context, server, client })
    }

    /// Tells which context is this cluster's in the user's own kubeconfig, where another was read.
    pub fn known_as(self, named_context: Option<String>) -> Self {
        Self { named_context, ..self }
    }

    /// For a command that does more than read.
    pub fn into_client(self) -> kube::Client {
        self.client
    }

    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// A kind that is forbidden or not served becomes a gap in the snapshot.
    #[expect(clippy::disallowed_methods, reason = "a live cluster is read in real time")]
    pub async fn snapshot(&self, wanted: Wanted<'_>) -> Result<Snapshot, LiveError> {
        let mut snapshot = Snapshot::new(&self.context, Timestamp::now());
        snapshot.context.clone_from(&self.named_context);
        snapshot.placeholder = placeholder(&self.server).await;
        if snapshot.placeholder.is_none() {
            survey::survey(&self.client, wanted, self.default_namespace(), &mut snapshot).await?;
            if snapshot.gap(Resource::INSTANCES, "").is_none() {
                snapshot.taken = own_time(&self.client).await.unwrap_or(snapshot.taken);
            }
        }
        Ok(snapshot)
    }
}

/// The clock of a cluster of coracle's may have been advanced.
async fn own_time(client: &kube::Client) -> Option<Timestamp> {
    let server = server::Server { transport: client, patience: SILENCE_LIMIT };
    server.value("/coracle/v1/clock").await.ok()?["now"].as_str()?.parse().ok()
}

/// A name that does not resolve here may still do so for a proxy.
async fn placeholder(server: &Uri) -> Option<IpAddr> {
    let addresses = tokio::net::lookup_host((server.host()?.trim_matches(['[', ']']), 0)).await.ok()?;
    addresses.map(|address| address.ip()).find(|address| kops::PLACEHOLDERS.contains(address))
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
