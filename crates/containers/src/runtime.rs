//! The runtime of local nodes: it puts images, the network, pods' files and the engine together.
//!
//! A call from the agent reads or sets a little state. Tasks do the work, and queue the pod when there is news. What must
//! outlast the process is in the engine's labels, from which [`adoption`] makes the state again.

#![allow(clippy::disallowed_methods, reason = "real containers only run in real time")]

mod actions;
mod adoption;
mod attempt;
mod folder;
mod identity;
mod launch;
mod node;
mod node_logs;
mod pod;
mod ports;
mod probes;
mod pulls;
mod sandbox;
mod spec;
mod supervisor;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use adoption::Leftovers;
use coracle_api::nodes::{Entry, Log, LogOptions, Pending, Ports, Session, Usage};
use coracle_api::{ApiError, Result};
use coracle_cache::Cache;
use coracle_model::faults::LogLine;
use coracle_model::views::PodState;
use coracle_model::{Object, Quantity, Text, World};
use coracle_node::Runtime;
use coracle_node::runtime::{
    Check, ClaimedVolume, Effects, Exit, Grace, Hitch, Identity, Joining, NodeImage, Pull, Report, Task, Verdict,
};
use coracle_reconcile::Context;
pub use folder::Folder;
use node::Node;
use parking_lot::Mutex;
use pod::Pod;
use rustc_hash::FxHashMap;
use tokio::sync::Semaphore;

use crate::blocking;
use crate::csi::Lookout;
use crate::engine::{self, Engine};
use crate::images::Images;
use crate::network::{self, Network};
use crate::pod_files::{self, PodFiles};

/// The exit code by which a plugin says that it cannot tell.
const UNKNOWN: i32 = 2;
const STARTS_PER_CORE: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Engine(#[from] engine::Error),
    #[error(transparent)]
    Network(#[from] network::Error),
    #[error("cannot make or remove the files of local nodes: {0}")]
    Files(#[from] io::Error),
}

pub struct Settings {
    pub folder: Folder,
    pub images: Images,
    /// crun or runc, in place of the embedded libcontainer.
    pub oci_runtime: Option<PathBuf>,
}

pub struct Local {
    parts: Arc<Parts>,
    identity: Identity,
    nodes: Arc<Mutex<FxHashMap<Text, Arc<Node>>>>,
}

/// What all nodes share.
struct Parts {
    context: Context,
    world: World,
    cache: Cache,
    folder: Folder,
    images: Images,
    network: Network,
    files: PodFiles,
    engine: Engine,
    lookout: Arc<Lookout>,
    leftovers: Leftovers,
    /// Containers start a few at a time, so that the first of many run soon and the API goes on answering.
    starts: Semaphore,
}

/// Says what this machine or this user lacks. It changes nothing.
pub fn check(oci_runtime: Option<&Path>) -> std::result::Result<(), Error> {
    engine::check()?;
    oci_runtime.map(engine::find_runtime).transpose()?;
    Ok(network::check()?)
}

impl Local {
    /// Once in a process. Also returns the listener to which the `kubernetes` Service leads.
    pub async fn start(context: &Context, settings: Settings) -> std::result::Result<(Self, TcpListener), Error> {
        let _unsettled = context.world.hold();
        let context = context.clone();
        let parts = Arc::new(blocking(move || Parts::open(&context, settings)).await?);
        adoption::take_stock(&parts).await?;
        let (identity, listener) = (identity::of_this_machine(&parts), parts.network.api_listener()?);
        Ok((Self { parts, identity, nodes: Arc::default() }, listener))
    }

    fn node(&self, name: &str) -> Option<Arc<Node>> {
        self.nodes.lock().get(name).cloned()
    }

    fn node_of(&self, pod: &Object) -> Option<Arc<Node>> {
        self.node(&pod.view::<PodState>().node_name)
    }

    fn pod(&self, pod: &Object) -> Option<Arc<Pod>> {
        self.node_of(pod)?.pod(&pod.meta.uid)
    }

    fn attempt(&self, task: &Task) -> Option<Arc<attempt::Attempt>> {
        self.pod(task.object)?.attempt(&task.container.name, task.attempt)
    }
}

impl Parts {
    fn open(context: &Context, Settings { folder, images, oci_runtime }: Settings) -> std::result::Result<Self, Error> {
        check(oci_runtime.as_deref())?;
        let starts = Semaphore::new(STARTS_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from));
        folder.create()?;
        let engine = Engine::open(engine::Config { folder: folder.engine(), oci_runtime })?;
        let network = Network::start(&folder.network(), context)?;
        let settings = pod_files::Settings {
            root: folder.nodes(),
            disks: folder.disks(&context.world),
            cluster_dns: network::DNS_ADDRESS,
            host_resolv_conf: "/etc/resolv.conf".into(),
            host_hosts: "/etc/hosts".into(),
        };
        let (world, cache, files) = (context.world.clone(), context.cache.clone(), PodFiles::start(context, settings));
        let (context, lookout, leftovers) = (context.clone(), Lookout::start(&world)?, Leftovers::default());
        Ok(Self { context, world, cache, folder, images, network, files, engine, lookout, leftovers, starts })
    }
}

impl Runtime for Local {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn join(&self, joining: Joining) -> Pending<()> {
        let (parts, nodes) = (self.parts.clone(), self.nodes.clone());
        Box::pin(async move {
            let (_unsettled, name) = (parts.world.hold(), joining.name.clone());
            let node = Node::join(parts, joining).await.map_err(ApiError::internal)?;
            nodes.lock().insert(name, Arc::new(node));
            Ok(())
        })
    }

    fn prune(&self, node: &str) {
        self.node(node).inspect(|node| node.prune());
    }

    fn leave(&self, name: &str) -> Pending<()> {
        let (parts, name, nodes) = (self.parts.clone(), Text::from(name), self.nodes.clone());
        let node = self.node(&name);
        Box::pin(async move {
            let _unsettled = parts.world.hold();
            node::remove(&parts, &name, node.as_deref()).await.map_err(ApiError::internal)?;
            nodes.lock().remove(&name);
            Ok(())
        })
    }

    fn images(&self) -> Vec<NodeImage> {
        identity::largest_images(self.parts.images.list())
    }

    fn memory_in_use(&self, node: &str) -> Option<Quantity> {
        Some(self.node(node)?.usage().memory)
    }

    fn mount(&self, volume: &ClaimedVolume) -> std::result::Result<(), Hitch> {
        volume.await_driver()?;
        if volume.has_own_driver() { volume.check_affinity() } else { volume.simulate() }
    }

    fn prepare(&self, pod: &Arc<Object>, address: Ipv4Addr) -> bool {
        self.node_of(pod).and_then(|node| node.admit(pod)).is_some_and(|it| sandbox::prepare(&it, pod, address))
    }

    fn has_lost(&self, pod: &Object) -> bool {
        self.pod(pod).is_none_or(|pod| pod.ground.get().is_none())
    }

    fn pull(&self, task: &Task, effects: &mut Effects) -> Pull {
        self.pod(task.object).map_or(Pull::UnderWay, |pod| pulls::pull(&pod, task, effects))
    }

    fn run(&self, task: &Task, effects: &mut Effects) -> Report {
        self.pod(task.object).map_or_else(Report::creating, |pod| pod.run(task, effects))
    }

    fn stop(&self, task: &Task, grace: Grace, _: &mut Effects) -> Option<Exit> {
        self.attempt(task).map_or_else(|| Some(attempt::vanished(task)), |attempt| attempt.stop(grace.deadline))
    }

    fn logs(&self, task: &Task, options: &LogOptions) -> Result<Log> {
        let container = self.attempt(task).and_then(|attempt| attempt.container());
        let name = &task.container.name;
        let gone =
            || ApiError::bad_request(format_args!("unable to retrieve container logs for {name}: they are gone"));
        Ok(container.ok_or_else(gone)?.logs(options))
    }

    fn enter(&self, pod: &Object, entry: &Entry) -> Result<Pending<Session>> {
        let absent = || ApiError::internal(format_args!("container not found ({:?})", entry.container));
        Ok(self.pod(pod).and_then(|pod| pod.running(&entry.container)).ok_or_else(absent)?.enter(entry))
    }

    fn ports(&self, pod: &Object) -> Result<Arc<dyn Ports>> {
        let absent = || ApiError::bad_request(format_args!("pod {} is not running", pod.name()));
        self.pod(pod).and_then(|pod| ports::of(&pod)).ok_or_else(absent)
    }

    fn usage(&self, task: &Task) -> Option<Usage> {
        self.attempt(task)?.usage()
    }

    /// A local node has no files of its own to run a program from.
    fn check(&self, check: &Check) -> Verdict {
        match check.staged {
            Some(staged) => Verdict { exit_code: staged.exit_code, output: staged.output.clone() },
            None => Verdict { exit_code: UNKNOWN, output: "local nodes do not run plugins".into() },
        }
    }

    fn follow(&self, node: &str, logs: &[&str], read: i64) -> Vec<LogLine> {
        self.node(node).map(|node| node.logs.follow(&node.site, logs, read)).unwrap_or_default()
    }

    fn finish(&self, pod: &Object) {
        self.node_of(pod).inspect(|node| node.finish(&pod.meta.uid));
    }

    fn awaits_unmount(&self, pod: &Object) -> bool {
        self.node_of(pod).is_some_and(|node| node.site.csi.serves(&pod.meta.uid))
    }

    fn release(&self, pod: &Object) {
        self.node_of(pod).inspect(|node| node.release(&pod.meta.uid));
    }
}
