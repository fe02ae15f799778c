//! Follows the cluster's objects, and brings the rules up to date when they change.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use coracle_api::ApiError;
use coracle_cache::Change;
use coracle_model::fleet::SIMULATED_LABEL;
use coracle_model::json::Json;
use coracle_model::{Key, Labels, Object, Resource};
use coracle_reconcile::{Context, Next, Queue};
use parking_lot::Mutex;
use serde_json::json;

use super::Network;
use super::error::{During, Result};
use super::services::{Service, zone_of};
use super::topology::Topology;

/// The ConfigMap in `kube-system` from which the load balancer controller learns which addresses answer.
const PUBLISHED: &str = "coracle-network";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Job {
    Read(Key),
    ServiceRules,
    PodRules,
    Partitions,
    Publish,
}

/// The EndpointSlices of each Service.
type Slices = Mutex<BTreeMap<Key, BTreeSet<Key>>>;

struct Follower {
    context: Context,
    network: Network,
    queue: Queue<Job>,
    slices: Arc<Slices>,
}

/// The rules are up to date when it returns.
pub fn start(network: &Network, context: &Context) -> Result<()> {
    let (queue, slices) = (Queue::default(), Arc::<Slices>::default());
    let resources = [
        Resource::SERVICES,
        Resource::ENDPOINT_SLICES,
        Resource::NODES,
        Resource::NODE_FAULTS,
        Resource::NETWORK_POLICIES,
        Resource::NAMESPACES,
        Resource::PODS,
        Resource::CONFIG_MAPS,
    ];
    let (jobs, index) = (queue.clone(), slices.clone());
    context.cache.listen(&resources, move |_, change| note(change, &jobs, &index));
    queue.add(Job::Publish);

    let topology = &network.topology;
    let follower =
        Arc::new(Follower { context: context.clone(), network: network.clone(), queue: queue.clone(), slices });
    for service in context.cache.objects(Resource::SERVICES, "") {
        follower.read(&service.key);
    }
    topology.update_partitions().and(topology.update_pods()).and(topology.update_services()).during(UPDATE)?;
    network.health_checks.update(topology, &context.world);
    context.run("network", queue, move |job| follower.clone().work(job));
    Ok(())
}

const UPDATE: &str = "update the network's rules";

fn note(change: &Change, queue: &Queue<Job>, slices: &Slices) {
    let object = &change.object;
    match object.key.resource {
        Resource::SERVICES => queue.add(Job::Read(object.key.clone())),
        Resource::ENDPOINT_SLICES => {
            let mut slices = slices.lock();
            if let Some(service) = change.previous.as_deref().and_then(service_of) {
                if slices.get_mut(&service).is_some_and(|its| its.remove(&object.key) && its.is_empty()) {
                    slices.remove(&service);
                }
                queue.add(Job::Read(service));
            }
            if let Some(service) = service_of(object).filter(|_| !change.deleted) {
                slices.entry(service.clone()).or_default().insert(object.key.clone());
                queue.add(Job::Read(service));
            }
        }
        // Topology hints go by a node's zone.
        Resource::NODES
            if !object.meta.labels.contains(SIMULATED_LABEL)
                && change.previous.as_deref().and_then(zone_of) != zone_of(object) =>
        {
            queue.add(Job::ServiceRules);
        }
        Resource::NODE_FAULTS => queue.add(Job::Partitions),
        Resource::NETWORK_POLICIES => queue.add(Job::PodRules),
        Resource::CONFIG_MAPS if object.name() == PUBLISHED => queue.add(Job::Publish),
        Resource::NAMESPACES | Resource::PODS
            if change.previous.as_ref().is_some_and(|previous| previous.meta.labels != object.meta.labels) =>
        {
            queue.add(Job::PodRules);
        }
        _ => {}
    }
}

fn service_of(slice: &Object) -> Option<Key> {
    Some(Resource::SERVICES.key(slice.namespace().clone(), slice.meta.labels.get(Labels::SERVICE_NAME)?.clone()))
}

impl Follower {
    async fn work(self: Arc<Self>, job: Job) -> coracle_api::Result<Next> {
        match job {
            Job::Read(service) => self.read(&service),
            Job::ServiceRules => self.update(Topology::update_services).await?,
            Job::PodRules => self.update(Topology::update_pods).await?,
            Job::Partitions => self.update(Topology::update_partitions).await?,
            Job::Publish => self.publish().await?,
        }
        Ok(Next::OnChange)
    }

    /// A change to simulated endpoints alone ends here.
    fn read(&self, key: &Key) {
        let (cache, topology) = (&self.context.cache, &self.network.topology);
        let slices = self.slices.lock().get(key).cloned().unwrap_or_default();
        let slices: Vec<_> = slices.iter().filter_map(|slice| cache.object(slice)).collect();
        let service = cache.object(key).map(|it| Service::read(&it, slices.iter().map(Arc::as_ref), topology.range));
        if topology.catalog.write().set(key, service) {
            self.queue.add(Job::ServiceRules);
        }
    }

    async fn update(&self, rules: fn(&Topology) -> io::Result<()>) -> coracle_api::Result<()> {
        let updated = self.network.reshape(move |topology| rules(topology).during(UPDATE)).await;
        updated.map_err(|error| ApiError::internal(error.to_string()))
    }

    async fn publish(&self) -> coracle_api::Result<()> {
        let (client, range) = (&self.context.client, self.network.range());
        let data = json!({"range": range.to_string(), "loadBalancerRange": range.load_balancers().to_string()});
        match self.context.cache.object(&Resource::CONFIG_MAPS.key("kube-system", PUBLISHED)) {
            Some(published) => client.edit(&published, |it| it.set("data", data.clone())).await.map(drop),
            None => {
                let metadata = json!({"namespace": "kube-system", "name": PUBLISHED});
                let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
                client.create(manifest).await.map(drop)
            }
        }
    }
}
