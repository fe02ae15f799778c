//! The rules that enforce NetworkPolicies on a node's pods.
//!
//! They see only what the node forwards, so whatever passes between a pod and its own node is allowed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_cache::Cache;
use coracle_model::selector::Selector;
use coracle_model::views::{Typed, View};
use coracle_model::{Labels, Resource, Text};
use ipnet::Ipv4Net;
use serde::Deserialize;

use super::DNS_ADDRESS;
use super::attachment::{Attachment, ContainerPort};
use super::rules::{Hook, Protocol, Rule, Ruleset, Set, Side, Step};

#[derive(Default, Deserialize)]
#[serde(default)]
struct NetworkPolicy {
    spec: Spec,
}

impl View for NetworkPolicy {
    const RESOURCE: Resource = Resource::NETWORK_POLICIES;
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    pod_selector: Selector,
    policy_types: Vec<Direction>,
    ingress: Vec<Allowance>,
    egress: Vec<Allowance>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum Direction {
    Ingress,
    Egress,
}

/// Where either list is empty, it allows all.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Allowance {
    #[serde(alias = "from", alias = "to")]
    peers: Vec<Peer>,
    ports: Vec<PolicyPort>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Peer {
    pod_selector: Option<Selector>,
    namespace_selector: Option<Selector>,
    ip_block: Option<Block>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    cidr: Text,
    except: Vec<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PolicyPort {
    protocol: Protocol,
    port: Option<PortName>,
    end_port: Option<u16>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum PortName {
    Number(u16),
    Name(Text),
}

impl Direction {
    fn name(self) -> &'static str {
        if self == Self::Ingress { "ingress" } else { "egress" }
    }

    /// The pod's side of a connection, and its peer's.
    fn sides(self) -> (Side, Side) {
        if self == Self::Ingress { (Side::Destination, Side::Source) } else { (Side::Source, Side::Destination) }
    }
}

/// Adds the chains for the node that has the pods `own`. `everyone` gives those of all local nodes.
pub fn enforce(
    ruleset: &mut Ruleset,
    cache: &Cache,
    own: &[Arc<Attachment>],
    everyone: impl FnOnce() -> Vec<Arc<Attachment>>,
) {
    let namespaces: BTreeSet<_> = own.iter().map(|pod| &pod.namespace).collect();
    let policies: Vec<Typed<NetworkPolicy>> = namespaces.iter().flat_map(|namespace| cache.list(namespace)).collect();
    if policies.is_empty() {
        return;
    }
    let own: Vec<_> = own.iter().map(|pod| current(cache, pod)).collect();
    let everyone = everyone().iter().map(|pod| current(cache, pod)).chain([nameserver()]).collect();
    let mut writer = Writer { ruleset, cache, everyone };
    for direction in [Direction::Ingress, Direction::Egress] {
        let mut dispatch = vec![vec![Step::Established, Step::Accept]];
        dispatch.extend(own.iter().filter_map(|pod| writer.isolate(pod, direction, &policies)));
        writer.ruleset.hook(direction.name(), Hook::Forwarding, dispatch);
    }
}

/// With the labels that it has now.
fn current(cache: &Cache, pod: &Arc<Attachment>) -> Arc<Attachment> {
    match cache.object(&Resource::PODS.key(pod.namespace.clone(), pod.name.clone())) {
        Some(now) if now.meta.uid == pod.uid && now.meta.labels != pod.labels => {
            Arc::new(Attachment { labels: now.meta.labels.clone(), ..Attachment::clone(pod) })
        }
        _ => pod.clone(),
    }
}

/// Policies allow DNS by selecting its usual pods, so the built-in server passes for one.
fn nameserver() -> Arc<Attachment> {
    let port =
        |(name, protocol)| ContainerPort { name: Text::new(name), protocol, container_port: 53, ..<_>::default() };
    Arc::new(Attachment {
        uid: Text::default(),
        namespace: "kube-system".into(),
        name: "kube-dns".into(),
        labels: Labels::from(BTreeMap::from([("k8s-app".into(), "kube-dns".into())])),
        address: DNS_ADDRESS,
        ports: [("dns", Protocol::Udp), ("dns-tcp", Protocol::Tcp)].map(port).into(),
    })
}

struct Writer<'a> {
    ruleset: &'a mut Ruleset,
    cache: &'a Cache,
    everyone: Vec<Arc<Attachment>>,
}

impl Writer<'_> {
    /// The rule that sends the pod's traffic to a chain of its own, if any policy selects it.
    fn isolate(&mut self, pod: &Attachment, direction: Direction, policies: &[Typed<NetworkPolicy>]) -> Option<Rule> {
        let selects = |policy: &&Typed<NetworkPolicy>| {
            *policy.object.namespace() == pod.namespace
                && policy.spec.policy_types.contains(&direction)
                && policy.spec.pod_selector.matches(&pod.labels)
        };
        let mut policies = policies.iter().filter(selects).peekable();
        policies.peek()?;
        let (own_side, peer_side) = direction.sides();
        // A pod always reaches itself, also through a Service.
        let mut rules = vec![vec![Step::Within(peer_side, pod.address.into()), Step::Accept]];
        for policy in policies {
            let allowances = if direction == Direction::Ingress { &policy.spec.ingress } else { &policy.spec.egress };
            for (number, allowance) in allowances.iter().enumerate() {
                let set = format!("peers/{}/{}/{number}", policy.meta().uid, direction.name());
                let peers = self.peers(allowance, &pod.namespace, peer_side, set);
                for port in self.ports(allowance, (direction == Direction::Ingress).then_some(pod)) {
                    rules.extend(peers.iter().map(|peer| [&peer[..], &port, &[Step::Accept]].concat()));
                }
            }
        }
        rules.push(vec![Step::Drop]);
        let chain = self.ruleset.add_chain(&format!("{}/{}", direction.name(), pod.address), rules);
        Some(vec![Step::Within(own_side, pod.address.into()), chain])
    }

    /// Tests of which one must hold. The pods that are selected go in the set `set`.
    fn peers(&mut self, allowance: &Allowance, namespace: &str, side: Side, set: String) -> Vec<Rule> {
        if allowance.peers.is_empty() {
            return vec![Vec::new()];
        }
        let block = |block: &Block| {
            let holes = block.except.iter().filter_map(|hole| Some(Step::Outside(side, hole.parse().ok()?)));
            Some([Step::Within(side, block.cidr.parse::<Ipv4Net>().ok()?)].into_iter().chain(holes).collect())
        };
        let mut tests: Vec<Rule> = allowance.peers.iter().filter_map(|peer| block(peer.ip_block.as_ref()?)).collect();
        let selectors: Vec<_> = allowance.peers.iter().filter(|peer| peer.ip_block.is_none()).collect();
        if !selectors.is_empty() {
            self.ruleset.sets.entry(set.clone()).or_insert_with(|| {
                let is_peer = |pod: &Attachment| selectors.iter().any(|peer| peer.selects(pod, namespace, self.cache));
                Set::Fixed(self.everyone.iter().filter(|pod| is_peer(pod)).map(|pod| pod.address).collect())
            });
            tests.push(vec![Step::InSet(side, set)]);
        }
        tests
    }

    /// Tests of which one must hold. A name means a port of the destination, which may be any pod unless it is given.
    fn ports(&self, allowance: &Allowance, destination: Option<&Attachment>) -> Vec<Rule> {
        if allowance.ports.is_empty() {
            return vec![Vec::new()];
        }
        let mut tests = Vec::new();
        for PolicyPort { protocol, port, end_port } in &allowance.ports {
            let carries = Step::Carries(*protocol);
            match port {
                None => tests.push(vec![carries]),
                Some(PortName::Number(first)) => {
                    tests.push(vec![carries, Step::Ports(*first..=end_port.unwrap_or(*first))])
                }
                Some(PortName::Name(name)) => {
                    for pod in destination.map_or_else(|| self.everyone.iter().map(|it| &**it).collect(), |it| vec![it])
                    {
                        let named = pod.ports.iter().filter(|port| port.name == *name && port.protocol == *protocol);
                        let numbers = named.map(|port| Step::Ports(port.container_port..=port.container_port));
                        tests.extend(
                            numbers.map(|number| vec![Step::destination(pod.address), carries.clone(), number]),
                        );
                    }
                }
            }
        }
        tests
    }
}

impl Peer {
    fn selects(&self, pod: &Attachment, own_namespace: &str, cache: &Cache) -> bool {
        let is_in_namespace = || match &self.namespace_selector {
            None => pod.namespace == own_namespace,
            Some(selector) => cache
                .object(&Resource::NAMESPACES.key("", pod.namespace.clone()))
                .is_some_and(|namespace| selector.matches(&namespace.meta.labels)),
        };
        self.pod_selector.as_ref().is_none_or(|selector| selector.matches(&pod.labels)) && is_in_namespace()
    }
}
