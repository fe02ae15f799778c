//! The rules that lead Services to their endpoints: kube-proxy's on each node, and the load balancers' in the hub.

use std::net::SocketAddrV4;

use coracle_model::Key;

use super::rules::{Protocol, Rule, Ruleset, Set, Side, Step, deliver};
use super::services::{Catalog, Origin, Port, Service};
use super::topology::Site;

pub fn node_rules(catalog: &Catalog, origin: Origin, site: Site) -> Ruleset {
    let (mut ruleset, node) = (Ruleset::translating(), origin.node);
    for (key, service) in catalog.all() {
        let Some(cluster_ip) = service.cluster_ip else { continue };
        for port in &service.ports {
            let mut chains = Chains::new(&mut ruleset, key, service, port, Some(origin));
            let internal = chains.choose(service.is_internal_local.then_some(node));
            chains.serve(SocketAddrV4::new(cluster_ip, port.port), &internal);
            if port.node_port != 0 || chains.has_external_addresses() {
                let external = if service.is_external_local { chains.keep_on(node, site) } else { chains.masquerade() };
                chains.serve_external_addresses(&external);
                if port.node_port != 0 {
                    chains.serve(SocketAddrV4::new(site.address, port.node_port), &external);
                }
            }
        }
    }
    ruleset
}

/// A load balancer sends straight to the endpoints. Their answers return through the hub, like all that is for the host.
pub fn hub_rules(catalog: &Catalog) -> Ruleset {
    let mut ruleset = Ruleset::translating();
    if let Some(api) = catalog.get("default", "kubernetes") {
        for endpoint in api.ports.iter().flat_map(|port| api.backends(port, None)) {
            ruleset.add_frontend(Protocol::Tcp, endpoint, Step::Dnat(catalog.range().api()), &[]);
        }
    }
    for (key, service) in catalog.all().filter(|(_, service)| service.cluster_ip.is_some()) {
        for port in &service.ports {
            let mut chains = Chains::new(&mut ruleset, key, service, port, None);
            if chains.has_external_addresses() {
                let external = if service.is_external_local { chains.choose(None) } else { chains.masquerade() };
                chains.serve_external_addresses(&external);
            }
        }
    }
    ruleset
}

/// The step into a chain, and the endpoints at which it may come out.
struct Entry {
    step: Step,
    backends: Vec<SocketAddrV4>,
}

/// Writes those of one port of one Service.
struct Chains<'a> {
    ruleset: &'a mut Ruleset,
    service: &'a Service,
    port: &'a Port,
    /// None in the hub, which is in no zone.
    origin: Option<Origin<'a>>,
    prefix: String,
}

impl<'a> Chains<'a> {
    fn new(
        ruleset: &'a mut Ruleset,
        key: &Key,
        service: &'a Service,
        port: &'a Port,
        origin: Option<Origin<'a>>,
    ) -> Self {
        Self { ruleset, service, port, origin, prefix: format!("service/{key}/{}/{}", port.protocol, port.port) }
    }

    fn add(&mut self, name: &str, rules: Vec<Rule>, backends: Vec<SocketAddrV4>) -> Entry {
        Entry { step: self.ruleset.add_chain(&format!("{}/{name}", self.prefix), rules), backends }
    }

    fn serve(&mut self, front: SocketAddrV4, entry: &Entry) {
        self.ruleset.add_frontend(self.port.protocol, front, entry.step.clone(), &entry.backends);
    }

    fn has_external_addresses(&self) -> bool {
        !self.service.external_ips.is_empty() || !self.service.load_balancers.is_empty()
    }

    fn serve_external_addresses(&mut self, entry: &Entry) {
        let service = self.service;
        let guarded = service.source_ranges.as_ref().map(|ranges| {
            let allowed = ranges.iter().map(|range| vec![Step::Within(Side::Source, *range), entry.step.clone()]);
            self.add("sources", allowed.chain([vec![Step::Drop]]).collect(), entry.backends.clone())
        });
        for address in &service.load_balancers {
            self.serve(SocketAddrV4::new(*address, self.port.port), guarded.as_ref().unwrap_or(entry));
        }
        for address in &service.external_ips {
            self.serve(SocketAddrV4::new(*address, self.port.port), entry);
        }
    }

    /// Any endpoint, under this namespace's address so that the answer comes back this way.
    fn masquerade(&mut self) -> Entry {
        let any = self.choose(None);
        self.add("external", vec![vec![Step::Mark, any.step]], any.backends)
    }

    /// The node's own endpoints, for all but the node and its pods.
    fn keep_on(&mut self, node: &str, site: Site) -> Entry {
        let (any, local) = (self.choose(None), self.choose(Some(node)));
        let own =
            [site.pod_range, site.address.into()].map(|it| vec![Step::Within(Side::Source, it), any.step.clone()]);
        let rules = own.into_iter().chain([vec![local.step]]).collect();
        self.add("external", rules, [any.backends, local.backends].concat())
    }

    /// Picks an endpoint evenly, unless the client has one.
    fn choose(&mut self, only_on: Option<&str>) -> Entry {
        let backends = match self.origin.filter(|_| only_on.is_none()) {
            Some(origin) => self.service.backends_near(self.port, origin),
            None => self.service.backends(self.port, only_on),
        };
        let protocol = self.port.protocol;
        let (mut returning, mut new) = (Vec::new(), Vec::new());
        for (backend, left) in backends.iter().zip((1..=backends.len() as u32).rev()) {
            let name = format!("{}/{}/{}", self.prefix, backend.ip(), backend.port());
            let mut rules = deliver(protocol, *backend);
            if let Some(seconds) = self.service.affinity {
                let clients = format!("{name}/{seconds}s");
                self.ruleset.sets.insert(clients.clone(), Set::Recent(seconds));
                rules.insert(0, vec![Step::Remember(clients.clone())]);
                returning.push(vec![Step::InSet(Side::Source, clients), Step::Goto(name.clone())]);
            }
            let step = self.ruleset.add_chain(&name, rules);
            new.push(if left == 1 { vec![step] } else { vec![Step::OneIn(left), step] });
        }
        if backends.is_empty() {
            // As upstream: silence where only this node lacks an endpoint, so that the client tries again.
            let has_none = self.service.backends(self.port, None).is_empty();
            new.push(if has_none { vec![Step::Carries(protocol), Step::Refuse(protocol)] } else { vec![Step::Drop] });
        }
        self.add(if only_on.is_some() { "local" } else { "any" }, [returning, new].concat(), backends)
    }
}
