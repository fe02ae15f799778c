//! Makes each node an Instance of an InstanceGroup, under its own name.

mod template;

use std::collections::{BTreeMap, BTreeSet};

use coracle_diagnose::{Group, MACHINE_TYPE_LABEL, Origin, is_control_plane, is_passing, zone_of};
use coracle_model::fleet::{self, GROUP_LABEL, SIMULATED_LABEL};
use coracle_model::json::Json;
use coracle_model::views::{NodeState, PodState, Typed};
use coracle_model::{Object, Resource, Text};
use serde_json::{Value, json};

use crate::draft::Draft;

/// For a node that has no label for its zone.
const NO_ZONE: &str = "default";
/// It leaves room for a number that tells two alike names apart.
const LONGEST_STEM: usize = 52;

type Node = Typed<NodeState>;

pub fn adopt_nodes(draft: &mut Draft) {
    let mut loose = BTreeMap::from_iter(draft.copy.list::<NodeState>("").map(|node| (node.name().clone(), node)));
    // The partition of their node holds these still, and they must catch up when it is healed.
    let is_cut_off = |pod: &Typed<PodState>| loose.get(&pod.node_name).is_some_and(|node| !node.is_ready());
    draft.restless.extend(draft.copy.list::<PodState>("").filter(is_cut_off).map(|pod| pod.key().clone()));
    let mut groups = Vec::new();
    for group in Group::all_of(draft.original).into_iter().filter(|group| !group.is_bastion()) {
        let nodes = Vec::from_iter(group.nodes.iter().filter_map(|name| loose.remove(name)));
        groups.push((group, nodes));
    }
    groups.extend(by_likeness(loose.into_values()));
    let mut names = BTreeSet::new();
    for (group, nodes) in groups {
        let key = Resource::INSTANCE_GROUPS.key("", free_name(&group.name, &mut names));
        let Some(manifest) = manifest(draft, &group, &nodes) else {
            draft.summary.note_fault(&key, "it has no node, and its machine type is unknown");
            continue;
        };
        let Some(made) = draft.put(&key, manifest) else { continue };
        draft.summary.note_group(&made);
        let machine = json!(made.view::<fleet::InstanceGroup>().spec.machine);
        nodes.iter().for_each(|node| adopt(draft, node, &made, &machine));
    }
}

/// The nodes that are in no group, by their role, their machine type and their taints.
fn by_likeness(nodes: impl Iterator<Item = Node>) -> impl Iterator<Item = (Group, Vec<Node>)> {
    let mut alike = BTreeMap::<_, Vec<Node>>::new();
    for node in nodes {
        let labels = &node.meta().labels;
        let taints = node.spec.taints.iter().filter(|it| !is_passing(it)).map(|it| (it.key.clone(), it.value.clone()));
        let likeness = (is_control_plane(labels), labels.get(MACHINE_TYPE_LABEL).cloned(), BTreeSet::from_iter(taints));
        alike.entry(likeness).or_default().push(node);
    }
    alike.into_iter().map(|((is_control_plane, ..), nodes)| {
        (Group { name: if is_control_plane { "control-plane" } else { "nodes" }.into(), ..Group::default() }, nodes)
    })
}

/// The value of a label need not do as a name.
fn free_name(wanted: &str, taken: &mut BTreeSet<Text>) -> Text {
    let mut stem = wanted.to_owned();
    if !coracle_model::names::dns_subdomain(wanted).is_empty() || wanted.len() > LONGEST_STEM {
        let tame = |it: char| if it.is_ascii_alphanumeric() { it.to_ascii_lowercase() } else { '-' };
        stem = String::from_iter(wanted.chars().take(LONGEST_STEM).map(tame)).trim_matches('-').to_owned();
    }
    let stem = if stem.is_empty() { "nodes" } else { &stem };
    let mut candidates = [stem.into()].into_iter().chain((2..).map(|number| Text::from(format!("{stem}-{number}"))));
    candidates.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

fn zone(node: &Node) -> &str {
    zone_of(&node.meta().labels).filter(|zone| !zone.is_empty()).map_or(NO_ZONE, Text::as_str)
}

/// Its target is the nodes that it has. With no bounds known, it is fixed at that.
fn manifest(draft: &Draft, group: &Group, nodes: &[Node]) -> Option<Value> {
    let own = draft.original.object(&Resource::INSTANCE_GROUPS.key("", group.name.clone()));
    let mut manifest = match own.filter(|_| group.origin == Origin::Coracle) {
        Some(own) => own.to_value(),
        None => json!({"spec": template::of(group, nodes)?}),
    };
    manifest.remove("status");
    manifest.at("metadata").set("generation", 1);
    let (size, spec) = (nodes.len(), manifest.at("spec"));
    let (min, max) = group.bounds.unwrap_or((size, size));
    let mut zones = BTreeSet::from_iter(nodes.iter().map(zone));
    // kOps names subnets, which need not be named for their zones.
    if group.origin == Origin::Coracle || zones.iter().all(|zone| group.zones.iter().any(|it| it == zone)) {
        zones.extend(group.zones.iter().map(Text::as_str));
    }
    spec.set("provider", fleet::SIMULATED);
    spec.set("replicas", size);
    spec.set("minSize", min.min(size));
    spec.set("maxSize", max.min(fleet::MAX_GROUP_SIZE as usize).max(size));
    spec.set("autoscale", group.opts_out.then_some(false));
    spec.set("zones", json!(zones));
    spec.remove("zoneSizes");
    Some(manifest)
}

fn adopt(draft: &mut Draft, node: &Node, group: &Object, machine: &Value) {
    let (name, zone) = (node.name(), zone(node));
    let provider_id = match &node.spec.provider_id {
        own if own.is_empty() || node.is_local() => format!("{}:///{zone}/{name}", fleet::SIMULATED),
        own => own.to_string(),
    };
    draft.edit(node.key(), |node| {
        let metadata = node.at("metadata");
        metadata.at("labels").set(SIMULATED_LABEL, "true");
        metadata.at("labels").set(GROUP_LABEL, group.name().as_str());
        metadata.at("annotations").set_absent("volumes.kubernetes.io/controller-managed-attach-detach", "true");
        // Its machine is now the fleet's, and nothing would lift one such as Karpenter's.
        metadata.remove("finalizers");
        node.at("spec").set("providerID", provider_id.as_str());
        // No simulated node reports it, so it would hold each disk for ever.
        node.at("status").remove("volumesInUse");
    });
    let instance = json!({
        "metadata": {
            "labels": {GROUP_LABEL: group.name()}, "generation": 1, "creationTimestamp": node.meta().creation_timestamp,
            "ownerReferences": [group.as_controller()], "finalizers": [coracle_fleet::INSTANCE_FINALIZER],
        },
        "spec": {"instanceGroup": group.name(), "zone": zone, "providerID": provider_id, "machine": machine},
        "status": {"phase": "Running"},
    });
    draft.put(&Resource::INSTANCES.key("", name.clone()), instance);
    if !node.is_ready() {
        // Or its agent would report that all is well.
        draft.put(&Resource::NODE_FAULTS.key("", name.clone()), json!({"spec": {"partitioned": true}}));
    }
}
