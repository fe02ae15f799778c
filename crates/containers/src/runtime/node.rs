//! One local node, and the pods that have something on it.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use coracle_api::nodes::Usage;
use coracle_model::views::PodState;
use coracle_model::{Object, Text};
use coracle_node::runtime::Joining;
use coracle_reconcile::{Queue, Recorder};
use futures_util::future::join_all;
use ipnet::Ipv4Net;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::node_logs::NodeLogs;
use super::pod::Pod;
use super::{Error, Parts, adoption, blocking};
use crate::csi::{self, Csi};
use crate::network::Namespace;

pub struct Node {
    pub site: Arc<Site>,
    pub logs: NodeLogs,
    /// By UID. A pod stays until all that it had is removed.
    pods: Arc<Mutex<FxHashMap<Text, Arc<Pod>>>>,
}

/// What a node's pods know of it.
pub struct Site {
    pub parts: Arc<Parts>,
    pub name: Text,
    pub address: Ipv4Addr,
    pub namespace: Namespace,
    pub csi: Arc<Csi>,
    pub events: Recorder,
    pub pods: Queue,
    pub problems: Queue<Text>,
}

impl Node {
    pub async fn join(parts: Arc<Parts>, joining: Joining) -> Result<Self, Error> {
        let Joining { name, address, pod_range, events, pods, problems, storage_times: times } = joining;
        let connected = parts.network.nodes().remove(name.as_str());
        let namespace = parts.network.add_node(&name, address, Ipv4Net::new_assert(pod_range, 24)).await?;
        let (context, folder) = (parts.context.clone(), parts.files.create_node(&name)?);
        let settings = csi::Settings { context, node: name.clone(), folder, events: events.clone(), times };
        let csi = Csi::start(settings, &parts.files.pods_on(&name)?, &parts.lookout)?;
        parts.files.set_drivers(&name, Some(csi.clone()));
        let site = Arc::new(Site { parts, name, address, namespace, csi, events, pods, problems });
        let pods = Arc::new(Mutex::new(adoption::adopt(&site, connected).await.inspect_err(|_| site.csi.close())?));
        Ok(Self { site, logs: NodeLogs::default(), pods })
    }

    pub fn pod(&self, uid: &str) -> Option<Arc<Pod>> {
        self.pods.lock().get(uid).cloned()
    }

    /// Nothing for a pod that has ended since it was read: nobody would release it.
    pub fn admit(&self, pod: &Object) -> Option<Arc<Pod>> {
        let mut pods = self.pods.lock();
        let latest = self.site.parts.cache.object(&pod.key)?;
        let is_live = latest.meta.uid == pod.meta.uid && !latest.view::<PodState>().phase.is_finished();
        is_live.then(|| self.entry(&mut pods, &pod.meta.uid))
    }

    fn entry(&self, pods: &mut FxHashMap<Text, Arc<Pod>>, uid: &Text) -> Arc<Pod> {
        pods.entry(uid.clone()).or_insert_with(|| Pod::new(&self.site, uid)).clone()
    }

    pub fn usage(&self) -> Usage {
        self.pods.lock().values().map(|pod| pod.usage()).sum()
    }

    pub fn prune(&self) {
        let known = Vec::from_iter(self.pods.lock().keys().cloned());
        let present = self.site.parts.cache.pods_on(&self.site.name);
        let phases = BTreeMap::from_iter(present.iter().map(|pod| (&pod.meta().uid, pod.phase)));
        for uid in known {
            match phases.get(&uid) {
                None => self.release(&uid),
                Some(phase) if phase.is_finished() => self.finish(&uid),
                Some(_) => {}
            }
        }
    }

    pub fn finish(&self, uid: &str) {
        if let Some(pod) = self.pod(uid).filter(|pod| !pod.ending.is_cancelled()) {
            pod.ending.cancel();
            self.site.parts.world.spawn(async move {
                if let Err(error) = pod.finish().await {
                    tracing::warn!(pod = %pod.uid, %error, "cannot clear up after a pod that has finished");
                }
            });
        }
    }

    /// What cannot be removed now is tried again when the node leaves, or joins.
    pub fn release(&self, uid: &str) {
        let (Some(pod), pods) = (self.pod(uid), self.pods.clone()) else { return };
        pod.ending.cancel();
        self.site.parts.world.spawn(async move {
            match pod.remove().await {
                Ok(()) => drop(pods.lock().remove(&pod.uid)),
                Err(error) => tracing::warn!(pod = %pod.uid, %error, "cannot clear up after a pod that is gone"),
            }
        });
    }
}

/// `joined` is absent for a node that only an earlier process has served.
pub async fn remove(parts: &Parts, name: &str, joined: Option<&Node>) -> Result<(), Error> {
    joined.inspect(|node| node.site.csi.close());
    parts.files.set_drivers(&name.into(), None);
    let pods = Vec::from_iter(joined.into_iter().flat_map(|node| Vec::from_iter(node.pods.lock().values().cloned())));
    join_all(pods.iter().map(|pod| pod.remove())).await.into_iter().collect::<Result<(), _>>()?;
    for (sandbox, _) in parts.leftovers.take(name) {
        sandbox.remove().await?;
    }
    parts.network.remove_node(name).await?;
    let (files, name) = (parts.files.clone(), name.to_owned());
    Ok(blocking(move || files.remove_node(&name)).await?)
}
