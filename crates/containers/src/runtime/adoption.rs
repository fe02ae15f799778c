//! Takes over the containers that an earlier process has left running, and removes those that nobody wants.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs;
use std::net::Ipv4Addr;
use std::sync::Arc;

use coracle_model::Text;
use coracle_model::views::{NodeState, PodState, Typed};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::attempt::{self, Attempt};
use super::node::{self, Site};
use super::pod::{Ground, Pod};
use super::spec::Manifest;
use super::{Error, Parts, sandbox, supervisor};
use crate::engine::{Container, Sandbox};
use crate::images::Image;

const NODE: &str = "node";
const ADDRESS: &str = "address";
const CONTAINER: &str = "container";
const ATTEMPT: &str = "attempt";
const IMAGE: &str = "image";
const IMAGE_ID: &str = "imageID";

type Labels = BTreeMap<String, String>;
type Found = (Sandbox, Vec<Container>);

/// The sandboxes of the nodes that have not joined yet.
#[derive(Default)]
pub struct Leftovers(Mutex<BTreeMap<String, Vec<Found>>>);

impl Leftovers {
    pub fn take(&self, node: &str) -> Vec<Found> {
        self.0.lock().remove(node).unwrap_or_default()
    }
}

pub fn sandbox_labels(site: &Site, address: Ipv4Addr) -> Labels {
    [(NODE.into(), site.name.to_string()), (ADDRESS.into(), address.to_string())].into()
}

pub fn container_labels(attempt: &Attempt, image: &Image) -> Labels {
    let labels = [
        (CONTAINER, attempt.spec.name.to_string()),
        (ATTEMPT, attempt.number.to_string()),
        (IMAGE, attempt.state.lock().image.to_string()),
        (IMAGE_ID, image.repo_digest.clone()),
    ];
    labels.map(|(key, value)| (key.to_owned(), value)).into()
}

fn label<'a>(labels: &'a Labels, key: &str) -> &'a str {
    labels.get(key).map_or("", String::as_str)
}

/// One process that cannot be killed must not keep every other pod from running.
fn tolerate(removal: Result<(), impl Display>) {
    if let Err(error) = removal {
        tracing::warn!(%error, "cannot remove what an earlier server has left");
    }
}

/// Finds what is there, and removes the nodes that the cluster no longer has.
pub async fn take_stock(parts: &Parts) -> Result<(), Error> {
    let mut names = BTreeSet::from_iter(parts.network.nodes().into_keys());
    for entry in fs::read_dir(parts.folder.nodes())? {
        names.insert(entry?.file_name().to_string_lossy().into_owned());
    }
    for (sandbox, containers) in parts.engine.adopt().await? {
        match label(sandbox.labels(), NODE).to_owned() {
            node if node.is_empty() => tolerate(sandbox.remove().await),
            node => {
                names.insert(node.clone());
                parts.leftovers.0.lock().entry(node).or_default().push((sandbox, containers));
            }
        }
    }
    for name in names {
        let node = parts.cache.get::<NodeState>("", &name);
        if node.is_none_or(|node| !node.is_local()) {
            tolerate(node::remove(parts, &name, None).await);
        }
    }
    Ok(())
}

/// Every pod that has anything on the node, whether or not it is still wanted.
///
/// `connected` are the pods whose network has lasted, and is absent if the node's own has not.
pub async fn adopt(site: &Arc<Site>, connected: Option<Vec<String>>) -> Result<FxHashMap<Text, Arc<Pod>>, Error> {
    let parts = &site.parts;
    let wanted = BTreeMap::from_iter(parts.cache.pods_on(&site.name).into_iter().map(|it| (it.meta().uid.clone(), it)));
    let traces = parts.files.pods_on(&site.name)?.into_iter().chain(connected.iter().flatten().cloned());
    let mut pods: FxHashMap<_, _> = traces.map(Text::from).map(|uid| (uid.clone(), Pod::new(site, &uid))).collect();
    for found in parts.leftovers.take(&site.name) {
        let (sandbox, uid) = (found.0.clone(), Text::from(found.0.id()));
        let pod = pods.entry(uid.clone()).or_insert_with(|| Pod::new(site, &uid));
        let is_kept = match wanted.get(&uid) {
            Some(state) => resume(pod, state, found, connected.as_deref()).await,
            None => false,
        };
        if !is_kept {
            tolerate(sandbox.remove().await);
        }
    }
    for uid in connected.iter().flatten() {
        if pods.get(uid.as_str()).is_none_or(|pod| pod.ground.get().is_none()) {
            tolerate(parts.network.remove_pod(&site.name, uid).await);
        }
    }
    Ok(pods)
}

/// False where the sandbox is not the one that the pod's status tells of, or has lost its network.
async fn resume(
    pod: &Pod,
    state: &Typed<PodState>,
    (sandbox, containers): Found,
    connected: Option<&[String]>,
) -> bool {
    let (site, object) = (&pod.site, &state.object);
    let manifest: Manifest = object.parse();
    let Ok(address) = label(sandbox.labels(), ADDRESS).parse::<Ipv4Addr>() else { return false };
    let is_connected = connected.is_some_and(|uids| manifest.spec.host_network || uids.iter().any(|it| *it == pod.uid));
    let namespace = if state.phase.is_finished() {
        // It is kept for its logs alone.
        site.namespace.clone()
    } else if is_connected
        && manifest.status.pod_ip.parse() == Ok(address)
        && let Ok(namespace) = sandbox::connect(site, object, &manifest.spec, address).await
    {
        if let Err(failures) = site.parts.files.adopt(object).await {
            sandbox::tell_of_mounts(site, object, &failures);
        }
        namespace
    } else {
        return false;
    };
    let ground = pod.ground.get_or_init(|| Ground::new(site, object, address, namespace, sandbox));
    for container in containers {
        let labels = container.labels();
        let number = label(labels, ATTEMPT).parse().unwrap_or_default();
        let attempt = Attempt::new(ground, &manifest, &label(labels, CONTAINER).into(), number);
        {
            let mut state = attempt.state.lock();
            (state.container, state.image_id) = (Some(container.clone()), label(labels, IMAGE_ID).into());
            state.image = label(labels, IMAGE).into();
            if let Some(told) = manifest.status.of(&attempt::container_id(&container)) {
                (state.is_past_hook, state.has_started, state.is_ready) = (true, told.started, told.ready);
            }
        }
        pod.add(&attempt);
        site.parts.world.spawn(async move { supervisor::supervise(&attempt, &container).await });
    }
    true
}
