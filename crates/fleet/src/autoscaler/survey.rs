//! Gathers what the planner needs to know about groups, their nodes to come, and DaemonSets.

use std::collections::BTreeSet;

use coracle_cache::Cache;
use coracle_model::fleet::{Instance, InstanceGroup, InstancePhase};
use coracle_model::json::Json;
use coracle_model::views::{Taint, Typed};
use coracle_model::{Key, Object, Resource, Text};
use coracle_scheduler::{Node, Pod, Snapshot};

use crate::groups;
use crate::instances::node_of;
use crate::provider::Provider;
use crate::scale_up::{Group, Situation};
use crate::zones::NextZones;

pub fn is_autoscaled(group: &Typed<InstanceGroup>) -> bool {
    group.spec.max_size > group.spec.min_size && !group.meta().is_terminating()
}

pub fn situation<'a>(
    cache: &Cache,
    provider: &'a dyn Provider,
    snapshot: &'a Snapshot,
    groups: &'a [Typed<InstanceGroup>],
    unschedulable: &BTreeSet<Key>,
) -> Situation<'a> {
    let daemon_sets = cache.objects(Resource::DAEMON_SETS, "");
    // A pod may have been bound since it was listed, or since the snapshot was made.
    let pods = unschedulable.iter().filter_map(|key| cache.object(key)).map(|pod| Pod::from_object(&pod));
    let mut situation = Situation {
        snapshot,
        upcoming: Vec::new(),
        daemons: daemon_sets.iter().filter(|set| !set.meta.is_terminating()).filter_map(|set| daemon(set)).collect(),
        groups: Vec::new(),
        unschedulable: pods.filter(|pod| pod.node_name.is_empty()).collect(),
    };
    for group in groups.iter().filter(|group| !group.meta().is_terminating()) {
        let (spec, members) = (&group.spec, groups::members(cache, &group.object));
        let foresee = move |name: &str, zone: &Text| provider.foresee(name, &groups::template(group, zone.clone()));
        let mut zones = NextZones::new(&spec.zones, members.iter().map(|instance| &instance.spec.zone));
        let unlaunched = (members.len()..spec.replicas).zip(&mut zones);
        situation
            .upcoming
            .extend(unlaunched.map(|(index, zone)| foresee(&format!("node {} of {}", index + 1, group.name()), &zone)));
        situation
            .upcoming
            .extend(members.iter().filter_map(|instance| on_its_way(cache, provider, snapshot, instance)));
        if is_autoscaled(group) {
            situation.groups.push(Group {
                name: group.name().clone(),
                size: spec.replicas,
                max_size: spec.max_size,
                next_zones: zones.take(spec.max_size.saturating_sub(spec.replicas)).collect(),
                foresee: Box::new(foresee),
            });
        }
    }
    situation
}

/// The node that an instance will be, if it is booting or has yet to lose the taint that every new node has.
fn on_its_way(cache: &Cache, provider: &dyn Provider, snapshot: &Snapshot, instance: &Typed<Instance>) -> Option<Node> {
    let is_ready = || node_of(cache, instance).is_some_and(|node| node.is_ready());
    let Some(host) = snapshot.host(instance.name()) else {
        let is_coming = instance.status.phase == InstancePhase::Booting || is_ready();
        return is_coming.then(|| provider.foresee(instance.name(), &instance.spec));
    };
    let is_for_new_nodes = |taint: &Taint| taint.key == Taint::NOT_READY;
    (host.node.taints.iter().any(is_for_new_nodes) && is_ready()).then(|| {
        let mut node = Node::clone(&host.node);
        node.taints.retain(|taint| !is_for_new_nodes(taint));
        node
    })
}

/// The pod that a DaemonSet would put on a node.
fn daemon(set: &Object) -> Option<Pod> {
    let mut template = set.to_value().at("spec").remove("template");
    // A pod's limits stand in for its missing requests, but a template's do not.
    for list in ["initContainers", "containers"] {
        for resources in template.at("spec").items_at(list).iter_mut().map(|container| container.at("resources")) {
            for (name, limit) in resources["limits"].clone().members() {
                resources.at("requests").set_default(name, limit.clone());
            }
        }
    }
    let pod = Pod::from_template(set.namespace(), set.name(), &template).ok()?;
    Some(pod.with_template(|template| template.controller = Some((set.kind.clone(), set.name().clone()))))
}
