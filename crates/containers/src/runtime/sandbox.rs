//! Makes what a pod needs before its containers: its volumes, its network and its namespaces.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use coracle_model::json::Json;
use coracle_model::{Object, Resource};

use super::node::Site;
use super::pod::{Ground, Pod};
use super::spec::{Manifest, PodSpec};
use super::{Error, adoption};
use crate::engine::{PidMode, SandboxSpec};
use crate::network::Namespace;
use crate::pod_files::{self, MountFailure};
use crate::retry;

const RUNTIME_CLASSES: Resource = Resource::new("runtimeclasses.node.k8s.io");
/// The handlers that ask for no more than an ordinary container.
const HANDLERS: [&str; 2] = ["crun", "runc"];

enum Failure {
    Mounts(Vec<MountFailure>),
    Sandbox(String),
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Sandbox(error.to_string())
    }
}

/// Returns whether it is ready. The first call starts the work.
pub fn prepare(pod: &Arc<Pod>, object: &Arc<Object>, address: Ipv4Addr) -> bool {
    let is_ready = pod.ground.get().is_some();
    if !is_ready && !pod.is_being_prepared.swap(true, Ordering::Relaxed) {
        pod.site.parts.world.spawn(persist(pod.clone(), object.clone(), address));
    }
    is_ready
}

async fn persist(pod: Arc<Pod>, object: Arc<Object>, address: Ipv4Addr) {
    let site = &pod.site;
    for failures in 1.. {
        let Some(permit) = pod.permit().await else { return };
        let driver_registered = site.csi.registered.notified();
        match create(site, &site.latest(&object), address).await {
            Ok(ground) => {
                let ground = pod.ground.get_or_init(|| ground);
                warn_of_unenforced(ground, &object.parse::<Manifest>().spec);
                return ground.wake();
            }
            Err(Failure::Mounts(failures)) => tell_of_mounts(site, &object, &failures),
            Err(Failure::Sandbox(cause)) => {
                let message = format!("Failed to create pod sandbox: {cause}");
                site.events.warning(&object, "FailedCreatePodSandBox", message);
            }
        }
        drop(permit);
        tokio::select! {
            biased;
            () = pod.ending.cancelled() => {}
            () = driver_registered => {}
            () = site.parts.world.sleep(retry::delay(failures)) => {}
        }
    }
}

pub fn tell_of_mounts(site: &Site, pod: &Arc<Object>, failures: &[MountFailure]) {
    failures.iter().for_each(|failure| site.events.warning(pod, "FailedMount", failure.to_string()));
}

async fn create(site: &Arc<Site>, pod: &Arc<Object>, address: Ipv4Addr) -> Result<Arc<Ground>, Failure> {
    let spec = pod.parse::<Manifest>().spec;
    if let Some(refusal) = refusal(site, &spec) {
        return Err(Failure::Sandbox(refusal));
    }
    let hostname = pod_files::hostname(pod)?;
    let (volumes, namespace) = tokio::join!(site.parts.files.set_up(pod), connect(site, pod, &spec, address));
    volumes.map_err(Failure::Mounts)?;
    let namespace = namespace?;
    let sandbox = SandboxSpec {
        id: pod.meta.uid.to_string(),
        labels: adoption::sandbox_labels(site, address),
        hostname: Some(hostname),
        network: Some(namespace.path().into()),
        host_network: spec.host_network,
        host_ipc: spec.host_ipc,
        pids: match (spec.host_pid, spec.share_process_namespace) {
            (true, _) => PidMode::Host,
            (_, true) => PidMode::Pod,
            _ => PidMode::Container,
        },
        user_namespace: spec.host_users == Some(false),
        resources: spec.resources(),
        security: spec.security_context,
    };
    Ok(Ground::new(site, pod, address, namespace, site.parts.engine.create_sandbox(sandbox).await?))
}

/// Makes the pod's network namespace, or finds it.
pub async fn connect(site: &Site, pod: &Arc<Object>, spec: &PodSpec, address: Ipv4Addr) -> Result<Namespace, Error> {
    match spec.host_network {
        true => Ok(site.namespace.clone()),
        false => Ok(site.parts.network.add_pod(&site.name, pod, address).await?),
    }
}

fn refusal(site: &Site, spec: &PodSpec) -> Option<String> {
    if !spec.resource_claims.is_empty() {
        return Some("local nodes have no devices for spec.resourceClaims".into());
    }
    let class = Some(&spec.runtime_class_name).filter(|name| !name.is_empty())?;
    match site.parts.cache.object(&RUNTIME_CLASSES.key("", class.clone())).map(|class| class.to_value()) {
        None => Some(format!("RuntimeClass {class:?} not found")),
        Some(class) => Some(class["handler"].text())
            .filter(|handler| !HANDLERS.contains(handler))
            .map(|handler| format!("no runtime for {handler:?} is configured")),
    }
}

/// So many charts set this limit that refusing it would stop them all.
fn warn_of_unenforced(ground: &Ground, spec: &PodSpec) {
    if spec.all_containers().any(|container| container.resources.limits.contains_key("ephemeral-storage")) {
        ground.tell("", "Warning", "NotEnforced", "Local nodes do not enforce limits of ephemeral-storage");
    }
}
