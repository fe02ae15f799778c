//! The nodes that the agent serves, and how changes reach its queues.

use std::sync::Arc;

use coracle_api::{ApiError, Result};
use coracle_cache::Change;
use coracle_model::faults::NodeFault;
use coracle_model::fleet::InstanceSpec;
use coracle_model::json::Json;
use coracle_model::views::{Condition, NodeState, PodState, Typed};
use coracle_model::{Object, Resource, Text, monitors};
use coracle_reconcile::{Context, Queue, Recorder};
use coracle_scheduler::Node;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use crate::adoption::Original;
use crate::awaited::Awaited;
use crate::detector::{self, Detector};
use crate::disks::{self, Disks, Folders};
use crate::heartbeat::{NodeReport, Stethoscope};
use crate::host::Host;
use crate::network::{Subnet, Subnets};
use crate::runtime::{Identity, Joining};
use crate::{Runtime, heartbeat, pod, registration};

/// It acts for the nodes that have joined through it, and leaves every other node and its pods alone.
pub struct Agent {
    pub(crate) context: Context,
    pub(crate) pods: Queue,
    pub(crate) awaited: Mutex<Awaited>,
    pub(crate) detector: Detector,
    pub(crate) disks: Arc<Disks>,
    pub(crate) stethoscope: Option<Stethoscope>,
    nodes: Queue<Text>,
    hosts: RwLock<FxHashMap<Text, Arc<Host>>>,
    subnets: Mutex<Subnets>,
    events: Recorder,
}

/// What only some clusters give their agent.
#[derive(Default)]
pub struct Equipment {
    pub stethoscope: Option<Stethoscope>,
    pub disk_folders: Option<Arc<dyn Folders>>,
}

impl Agent {
    pub fn start(context: &Context, Equipment { stethoscope, disk_folders }: Equipment) -> Arc<Self> {
        let agent = Arc::new(Self {
            context: context.clone(),
            pods: Queue::default(),
            awaited: Mutex::default(),
            detector: Detector::default(),
            disks: Disks::start(context, disk_folders),
            stethoscope,
            nodes: Queue::default(),
            hosts: RwLock::default(),
            subnets: Mutex::default(),
            events: context.recorder("kubelet"),
        });
        context.client.api().metrics().register_collector(Box::new(agent.detector.metrics.clone()));
        // The cache outlives the agent, which holds it.
        let listener = Arc::downgrade(&agent);
        let resources = [
            Resource::NODES,
            Resource::PODS,
            Resource::CONFIG_MAPS,
            Resource::SECRETS,
            Resource::NODE_FAULTS,
            Resource::CLUSTERS,
        ];
        context.cache.listen(&[&resources[..], &disks::AWAITED].concat(), move |_, change| {
            let Some(agent) = listener.upgrade() else { return };
            match change.object.key.resource {
                Resource::NODES => agent.hear_of_node(change),
                Resource::PODS => agent.hear_of_pod(change),
                Resource::NODE_FAULTS => agent.hear_of_fault(change),
                Resource::CLUSTERS => agent.awaited.lock().take_all().into_iter().for_each(|pod| agent.pods.add(pod)),
                _ => agent.hear_of_data(change),
            }
        });
        let (for_nodes, for_pods) = (agent.clone(), agent.clone());
        context.run("node agent", agent.nodes.clone(), move |name| heartbeat::beat(for_nodes.clone(), name));
        context.run("pod lifecycle", agent.pods.clone(), move |key| pod::sync(for_pods.clone(), key));
        let for_problems = agent.clone();
        context.run("problem detector", agent.detector.nodes.clone(), move |name| {
            detector::inspect(for_problems.clone(), name)
        });
        agent
    }

    /// The node that this machine would be once it is ready. A runtime that has not started has no identity yet.
    pub fn foresee(name: &str, spec: &InstanceSpec, identity: Option<&Identity>) -> Node {
        registration::foreseen(name, spec, identity)
    }

    /// Registers the machine's Node, or takes over the one that it has, and serves it until it is deleted.
    /// Calls for one name must not overlap.
    pub async fn join(&self, name: &Text, spec: &InstanceSpec, runtime: &Arc<dyn Runtime>) -> Result<()> {
        if self.hosts.read().contains_key(name) {
            return Ok(());
        }
        let (present, imported) = (self.context.cache.get::<NodeState>("", name), self.context.cache.imported());
        let original = present.as_ref().and_then(|node| Original::of(&node.object, imported.as_deref()));
        let (node, subnet) = match present {
            Some(node) if node.spec.provider_id == spec.provider_id => {
                let planned = || runtime.identity().addresses.subnet_of(&cidr_of(&node.object));
                let subnet = original.as_ref().map_or_else(planned, Original::subnet);
                let subnet = subnet.ok_or_else(|| ApiError::already_exists(node.key()))?;
                runtime.join(self.joining(name, subnet)).await?;
                (node.object, subnet)
            }
            Some(foreign) => return Err(ApiError::already_exists(foreign.key())),
            None => self.register(name, spec, &**runtime).await?,
        };
        let host = Host::new(name.clone(), node.meta.uid.clone(), subnet, runtime.clone(), &spec.machine, &self.events);
        let host = Arc::new(match original {
            Some(Original { status, .. }) => {
                Host { is_adopted: true, capacity: status.capacity, allocatable: status.allocatable, ..host }
            }
            None => host,
        });
        if node.view::<NodeState>().condition("MemoryPressure").is_some_and(Condition::is_true) {
            host.pressure.lock().note_shortage(self.context.world.now());
        }
        {
            // No new pod is admitted, and no old one leaves, until all the old ones are counted.
            let mut residents = host.residents.lock();
            self.hosts.write().insert(name.clone(), host.clone());
            let pods = self.context.cache.pods_on(name);
            // Reading every pod would slow a twin's start, and most of its nodes never see a change.
            residents.are_uncounted = host.is_adopted;
            pods.iter().filter(|_| !host.is_adopted).for_each(|pod| pod::adopt(&mut residents, pod));
            pods.iter().for_each(|pod| self.pods.add(pod.key().clone()));
        }
        runtime.prune(name);
        if self.context.cache.get::<NodeFault>("", name).is_some_and(|fault| fault.spec.killed) {
            self.release_pods(name);
        }
        self.nodes.add(name.clone());
        self.detector.nodes.add(name.clone());
        Ok(())
    }

    fn joining(&self, name: &Text, subnet: Subnet) -> Joining {
        Joining {
            name: name.clone(),
            address: subnet.node_address(),
            pod_range: subnet.pod_address(0),
            events: self.events.on_host(name.clone()),
            pods: self.pods.clone(),
            problems: self.detector.nodes.clone(),
            storage_times: self.disks.times(),
        }
    }

    /// The Node is ready from the first, so the runtime makes its part before.
    async fn register(&self, name: &Text, spec: &InstanceSpec, runtime: &dyn Runtime) -> Result<(Arc<Object>, Subnet)> {
        let (imported, none) = (self.context.cache.imported(), Default::default());
        let foreign = imported.as_ref().map_or(&none, |imported| &imported.addresses);
        let subnet = self.subnets.lock().claim(runtime.identity().addresses, foreign);
        let subnet = subnet.ok_or_else(|| ApiError::internal("every range of pod addresses is taken"))?;
        let creation = async {
            runtime.join(self.joining(name, subnet)).await?;
            let mut manifest = registration::manifest(name, spec, runtime, subnet, &self.context.world);
            self.detector.monitors().report(manifest.at("status"), self.context.world.now());
            self.context.client.create(manifest).await
        };
        match creation.await {
            Ok(node) => {
                registration::announce(&self.events.on_host(name.clone()), &node);
                Ok((node, subnet))
            }
            Err(error) => {
                let left = runtime.leave(name).await;
                self.subnets.lock().release(&subnet.cidr());
                left.and(Err(error))
            }
        }
    }

    /// Stops acting for a node, as if its machine had lost power.
    pub fn leave(&self, name: &str) {
        self.release_pods(name);
        self.hosts.write().remove(name);
        self.detector.metrics.forget(name);
    }

    fn release_pods(&self, node: &str) {
        let Some(host) = self.joined(node) else { return };
        self.context.cache.pods_on(node).iter().for_each(|pod| host.runtime.release(&pod.object));
    }

    /// Nothing for a node that is cut off: its pods run on, but it neither acts on changes nor reports.
    pub(crate) fn host(&self, name: &str) -> Option<Arc<Host>> {
        self.joined(name).filter(|_| !self.is_cut_off(name))
    }

    pub(crate) fn joined(&self, name: &str) -> Option<Arc<Host>> {
        self.hosts.read().get(name).cloned()
    }

    fn is_cut_off(&self, name: &str) -> bool {
        self.context.cache.get::<NodeFault>("", name).is_some_and(|fault| fault.spec.is_cut_off())
    }

    fn hear_of_fault(&self, change: &Change) {
        let name = change.object.name();
        let is_cut_off = |fault: Option<&Arc<Object>>| fault.is_some_and(|it| it.view::<NodeFault>().spec.is_cut_off());
        if change.current().is_some_and(|fault| fault.view::<NodeFault>().spec.killed) {
            self.release_pods(name);
        } else if is_cut_off(change.previous.as_ref()) && !is_cut_off(change.current()) {
            self.nodes.add(name.clone());
            self.context.cache.pods_on(name).iter().for_each(|pod| self.pods.add(pod.key().clone()));
        }
        self.detector.nodes.add(name.clone());
    }

    /// Of something that a pod may wait for.
    fn hear_of_data(&self, change: &Change) {
        self.awaited.lock().take(&change.object.key).into_iter().for_each(|pod| self.pods.add(pod));
        if change.object.key == monitors::config_map_key() {
            self.detector.configure(change.current().map(Arc::as_ref));
            self.hosts.read().keys().for_each(|name| self.detector.nodes.add(name.clone()));
        }
    }

    fn hear_of_node(&self, change: &Change) {
        let node = &change.object;
        match change.deleted {
            true => self.subnets.lock().release(&cidr_of(node)),
            false => self.subnets.lock().reserve(&cidr_of(node)),
        }
        let Some(host) = self.joined(node.name()).filter(|host| host.node_uid == node.meta.uid) else { return };
        let is_cordoned = |node: &Object| node.view::<NodeState>().spec.unschedulable;
        if change.deleted {
            self.leave(node.name());
        } else if change.previous.as_ref().is_some_and(|previous| is_cordoned(previous) != is_cordoned(node))
            && !self.is_cut_off(node.name())
        {
            let status = if is_cordoned(node) { "NodeNotSchedulable" } else { "NodeSchedulable" };
            registration::announce_status(&host.events, node, status);
        }
    }

    fn hear_of_pod(&self, change: &Change) {
        let pod = Typed::<PodState>::new(change.object.clone());
        let has_ended = change.deleted || pod.phase.is_finished();
        if has_ended {
            self.awaited.lock().forget(pod.key());
            self.disks.forget(&pod.object);
        }
        let Some(host) = self.joined(&pod.node_name) else { return };
        // The room is freed here and not in the queue, as the scheduler may fill it with its very next write.
        if has_ended && host.residents.lock().remove(&pod.meta().uid) {
            host.residents.lock().wake_cramped(&self.pods);
        }
        if change.deleted {
            host.runtime.release(&pod.object);
        } else if has_ended {
            host.runtime.finish(&pod.object);
        }
        if !change.deleted {
            self.pods.add(pod.key().clone());
        } else if pod.meta().controller().is_some_and(|owner| owner.uid == host.node_uid) {
            self.nodes.add(host.name.clone());
        }
    }
}

fn cidr_of(node: &Object) -> Text {
    node.view::<NodeReport>().spec.pod_cidr.clone()
}
