//! Gives each LoadBalancer Service an address, as a cloud would. Only with local nodes does anything listen there.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use coracle_api::{ApiError, Reason, Result, unless_gone};
use coracle_cache::Change;
use coracle_model::json::Json;
use coracle_model::views::{Typed, View};
use coracle_model::{Key, Resource, Text};
use coracle_reconcile::{Context, Next, Queue, Recorder};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::{Value, json};

/// Set aside for documentation, so they are nobody's.
const NETWORKS: [[u8; 3]; 2] = [[203, 0, 113], [198, 51, 100]];
/// The ConfigMap in `kube-system` in which the network of local nodes names a /24 whose addresses answer.
const LOCAL_NETWORK: &str = "coracle-network";

/// Its protocol and number.
type Port = (Text, i64);

#[derive(Default, Deserialize)]
#[serde(from = "Value")]
struct Service {
    r#type: Text,
    /// It is a LoadBalancer, and of no other controller's class.
    is_ours: bool,
    requested: Text,
    ports: Vec<Port>,
    /// Empty for an entry that is a host name.
    addresses: Vec<Text>,
}

impl From<Value> for Service {
    fn from(service: Value) -> Self {
        let (spec, ingress) = (&service["spec"], service["status"]["loadBalancer"]["ingress"].items());
        Self {
            r#type: spec["type"].text().into(),
            is_ours: spec["type"] == "LoadBalancer" && spec["loadBalancerClass"].is_null(),
            requested: spec["loadBalancerIP"].text().into(),
            ports: spec["ports"].items().iter().map(|it| (it["protocol"].text().into(), it["port"].int())).collect(),
            addresses: ingress.iter().map(|point| point["ip"].text().into()).collect(),
        }
    }
}

impl View for Service {
    const RESOURCE: Resource = Resource::SERVICES;
}

impl Service {
    /// An address that someone else has written counts, unless the Service asks for another. One that is made up gives
    /// way once there are real ones.
    fn needs_address(&self, are_real: bool) -> bool {
        let is_made_up = |ip: &Text| ip.parse().is_ok_and(|ip| NETWORKS.contains(&network_of(ip)));
        if self.is_ours && are_real && self.requested.is_empty() && self.addresses.iter().any(is_made_up) {
            return true;
        }
        let canonical = self.requested.parse().map(|ip: IpAddr| Text::from(ip.to_string()));
        let has_requested = self.requested.is_empty() || canonical.is_ok_and(|ip| self.addresses.contains(&ip));
        self.is_ours && (self.addresses.is_empty() || !has_requested)
    }
}

/// The Services that have each address in their status, or are about to, and their ports.
type Holders = FxHashMap<Text, BTreeMap<Key, Vec<Port>>>;

struct Controller {
    context: Context,
    events: Recorder,
    holders: Mutex<Holders>,
}

pub fn start(context: &Context) {
    let (queue, events) = (Queue::default(), context.recorder("service-controller"));
    let controller = Arc::new(Controller { context: context.clone(), events, holders: Mutex::default() });
    // The cache keeps its listeners, and the controller keeps the cache.
    let (listener, services) = (Arc::downgrade(&controller), queue.clone());
    context.cache.listen(&[Resource::SERVICES], move |_, change| {
        if let Some(controller) = listener.upgrade() {
            controller.note(change);
            services.add(change.object.key.clone());
        }
    });
    let services = queue.clone();
    context.cache.listen(&[Resource::CONFIG_MAPS], move |cache, change| {
        if change.object.name() == LOCAL_NETWORK {
            cache.objects(Resource::SERVICES, "").iter().for_each(|service| services.add(service.key.clone()));
        }
    });
    context.run_on_change("load balancer", queue, move |key| controller.clone().reconcile(key));
}

impl Controller {
    /// The API clears the status of a Service that changes its type, so releasing takes no write.
    fn note(&self, change: &Change) {
        let service = &change.object;
        let [before, after] = [change.previous.as_ref(), change.current()].map(|it| Some(it?.view::<Service>()));
        let mut holders = self.holders.lock();
        before
            .iter()
            .flat_map(|before| &before.addresses)
            .for_each(|address| release(&mut holders, address, &service.key));
        if let Some(after) = &after {
            for address in &after.addresses {
                holders.entry(address.clone()).or_default().insert(service.key.clone(), after.ports.clone());
            }
        }

        let Some(before) = before else { return };
        match &after {
            Some(after) if before.is_ours != after.is_ours => {
                self.events.normal(service, "Type", format!("{} -> {}", before.r#type, after.r#type));
            }
            Some(after) if after.is_ours && before.requested != after.requested => {
                self.events.normal(service, "LoadbalancerIP", format!("{} -> {}", before.requested, after.requested));
            }
            _ => {}
        }
        if before.is_ours && !after.is_some_and(|after| after.is_ours) {
            self.events.normal(service, "DeletingLoadBalancer", "Deleting load balancer");
            self.events.normal(service, "DeletedLoadBalancer", "Deleted load balancer");
        }
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let service = self.context.cache.object(&key).map(Typed::<Service>::new);
        let are_real = self.local_network().is_some();
        if let Some(service) = service.filter(|it| it.needs_address(are_real) && !it.meta().is_terminating()) {
            self.events.normal(&service.object, "EnsuringLoadBalancer", "Ensuring load balancer");
            unless_gone(self.assign(&service).await).inspect_err(|error| {
                let message = format!("Error syncing load balancer: failed to ensure load balancer: {error}");
                self.events.warning(&service.object, "SyncLoadBalancerFailed", message);
            })?;
        }
        Ok(Next::OnChange)
    }

    async fn assign(&self, service: &Typed<Service>) -> Result<()> {
        let address = self.reserve(service).map_err(|cause| ApiError::new(Reason::Conflict, cause))?;
        let write = |it: &mut Value| it.at("status").set("loadBalancer", json!({"ingress": [{"ip": address}]}));
        self.context.client.edit_status(&service.object, write).await.inspect_err(|_| {
            release(&mut self.holders.lock(), &address, service.key());
        })?;
        self.events.normal(&service.object, "EnsuredLoadBalancer", "Ensured load balancer");
        Ok(())
    }

    fn local_network(&self) -> Option<[u8; 3]> {
        let published = self.context.cache.object(&Resource::CONFIG_MAPS.key("kube-system", LOCAL_NETWORK))?.to_value();
        published["data"]["loadBalancerRange"].text().strip_suffix("/24")?.parse().ok().map(network_of)
    }

    fn reserve(&self, service: &Typed<Service>) -> Result<Text, String> {
        let mut holders = self.holders.lock();
        let address = if service.requested.is_empty() {
            let networks = self.local_network().map_or(NETWORKS.to_vec(), |local| vec![local]);
            let pool = networks.iter().flat_map(|&[a, b, c]| (1..u8::MAX).map(move |d| Ipv4Addr::new(a, b, c, d)));
            let free = pool.map(|ip| Text::from(ip.to_string())).find(|ip| !holders.contains_key(ip));
            free.ok_or("every address is taken: name another in spec.loadBalancerIP")?
        } else {
            let requested = &service.requested;
            requested.parse::<IpAddr>().map_err(|_| format!("{requested:?} is not an IP address"))?.to_string().into()
        };
        let sharers = holders.entry(address.clone()).or_default();
        let clashes = |ports: &[Port]| ports.iter().any(|port| service.ports.contains(port));
        if let Some((rival, _)) = sharers.iter().find(|(key, ports)| *key != service.key() && clashes(ports)) {
            return Err(format!("a port of {address} is in use by the Service {rival}"));
        }
        sharers.insert(service.key().clone(), service.ports.clone());
        Ok(address)
    }
}

fn network_of(address: Ipv4Addr) -> [u8; 3] {
    let [network @ .., _] = address.octets();
    network
}

fn release(holders: &mut Holders, address: &Text, service: &Key) {
    if holders.get_mut(address).is_some_and(|sharers| sharers.remove(service).is_some() && sharers.is_empty()) {
        holders.remove(address);
    }
}

#[cfg(test)]
mod tests {
    use coracle_model::Object;

    use super::*;
    use crate::trial::Trial;

    async fn create(trial: &Trial, name: &str, spec: &str) -> Arc<Object> {
        let spec = format!("{{type: LoadBalancer, ports: [{{port: 80}}], {spec}}}");
        trial.create(&format!("{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {spec}}}")).await
    }

    fn ingress(trial: &Trial, service: &Object) -> Value {
        trial.status(service)["loadBalancer"]["ingress"][0].clone()
    }

    #[tokio::test]
    async fn an_address_is_kept_until_the_type_changes() {
        let trial = Trial::new().await;
        let (first, second) = (create(&trial, "first", "").await, create(&trial, "second", "").await);
        assert_eq!(ingress(&trial, &first), json!({"ip": "203.0.113.1", "ipMode": "VIP"}));
        trial.edit(&first, json!({"spec": {"type": "NodePort"}})).await;
        trial.edit(&second, json!({"spec": {"ports": [{"port": 81}]}})).await;
        assert!(ingress(&trial, &first).is_null());
        assert_eq!(ingress(&trial, &second)["ip"], "203.0.113.2");
        let events = [
            "EnsuringLoadBalancer: Ensuring load balancer",
            "EnsuredLoadBalancer: Ensured load balancer",
            "Type: LoadBalancer -> NodePort",
            "DeletingLoadBalancer: Deleting load balancer",
            "DeletedLoadBalancer: Deleted load balancer",
        ];
        assert_eq!(trial.events(&first), events);
        assert_eq!(ingress(&trial, &*create(&trial, "third", "").await)["ip"], "203.0.113.1");
    }

    #[tokio::test]
    async fn a_requested_address_is_given_once_it_is_free() {
        let trial = Trial::new().await;
        let first = create(&trial, "first", "loadBalancerIP: 192.0.2.9").await;
        let second = create(&trial, "second", "loadBalancerIP: 192.0.2.9").await;
        assert!(trial.events(&second)[1].ends_with("192.0.2.9 is in use by the Service default/first"));
        trial.edit(&first, json!({"spec": {"loadBalancerIP": "192.0.2.10"}})).await;
        trial.advance(1).await;
        assert_eq!([first, second].map(|it| ingress(&trial, &it).remove("ip")), ["192.0.2.10", "192.0.2.9"]);
    }

    #[tokio::test]
    async fn made_up_addresses_give_way_to_those_of_local_nodes() {
        let trial = Trial::new().await;
        let (any, named) =
            (create(&trial, "any", "").await, create(&trial, "named", "loadBalancerIP: 203.0.113.9").await);
        let metadata = "metadata: {name: coracle-network, namespace: kube-system}";
        let data = "data: {loadBalancerRange: 10.7.255.0/24}";
        trial.create(&format!("{{apiVersion: v1, kind: ConfigMap, {metadata}, {data}}}")).await;
        let later = create(&trial, "later", "").await;
        let addresses = [any, named, later].map(|it| ingress(&trial, &it).remove("ip"));
        assert_eq!(addresses, ["10.7.255.1", "203.0.113.9", "10.7.255.2"]);
    }

    #[tokio::test]
    async fn a_class_is_left_to_its_controller_and_nonsense_is_reported() {
        let trial = Trial::new().await;
        let classy = create(&trial, "classy", "loadBalancerClass: example.com/own").await;
        assert!(ingress(&trial, &classy).is_null() && trial.events(&classy).is_empty());
        let odd = create(&trial, "odd", "loadBalancerIP: soon").await;
        assert!(trial.events(&odd)[1].ends_with("\"soon\" is not an IP address"));
    }

    #[tokio::test]
    async fn services_with_different_ports_share_an_address() {
        let trial = Trial::new().await;
        let tcp = create(&trial, "tcp", "loadBalancerIP: 192.0.2.9").await;
        let spec = "{type: LoadBalancer, loadBalancerIP: 192.0.2.9, ports: [{port: 80, protocol: UDP}]}";
        let udp =
            trial.create(&format!("{{apiVersion: v1, kind: Service, metadata: {{name: udp}}, spec: {spec}}}")).await;
        assert_eq!([tcp, udp].map(|it| ingress(&trial, &it).remove("ip")), ["192.0.2.9"; 2]);
    }
}
