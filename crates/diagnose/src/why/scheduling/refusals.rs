//! Each node's reason for refusing a pod, in words, with those that say the same together.

use std::collections::{BTreeMap, BTreeSet};

use coracle_model::selector::Requirement;
use coracle_model::views::Taint;
use coracle_model::{Key, Text};
use coracle_scheduler::{
    Node, PeerTerm, Pod, Refusal, SharedTemplate, Shortage, Template, Unschedulable, VolumeRefusal,
};

use crate::why::prose;
use crate::why::stage::Stage;

/// The holders of a resource are looked for on this many nodes.
const NODES_SEARCHED: usize = 20;

/// Its template without whose it is, unless it has rules about other pods or volumes, for which that matters.
pub fn anonymous(pod: &Pod) -> Option<SharedTemplate> {
    let is_plain =
        pod.affinity.is_empty() && pod.anti_affinity.is_empty() && pod.spread.is_empty() && pod.mounts.is_empty();
    let forget = |it: &mut Template| (it.labels, it.controller, it.images) = Default::default();
    is_plain.then(|| pod.with_template(forget).template().clone())
}

pub fn grouped(stage: &Stage, pod: &Pod, refusal: &Unschedulable) -> Vec<String> {
    let is_personal = refusal.refusals.iter().any(|(_, it)| matches!(it, Refusal::PeersAntiAffinity { .. }));
    match anonymous(pod).filter(|_| !is_personal) {
        Some(template) => stage.recall(&stage.memory.refusals, template, || group(stage, pod, refusal)),
        None => group(stage, pod, refusal),
    }
}

fn group(stage: &Stage, pod: &Pod, refusal: &Unschedulable) -> Vec<String> {
    let mut groups = BTreeMap::<String, Vec<(&Text, &Refusal)>>::new();
    for (name, refusal) in refusal.refusals.iter().filter(|(_, it)| *it != Refusal::NotListed) {
        let Some(host) = stage.placement.host(name) else { continue };
        groups.entry(describe(pod, &host.node, refusal)).or_default().push((name, refusal));
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, nodes)| std::cmp::Reverse(nodes.len()));
    let line = |(reason, nodes): (String, Vec<(&Text, &Refusal)>)| {
        let names = prose::some_of(nodes.iter().map(|(name, _)| name));
        format!("{} ({names}): {reason}{}", prose::count(nodes.len(), "node"), blame(stage, &nodes))
    };
    let mut lines = Vec::from_iter(groups.into_iter().map(line));
    prose::shorten(&mut lines, 8);
    lines
}

/// It leaves out what differs from node to node.
pub fn describe(pod: &Pod, node: &Node, refusal: &Refusal) -> String {
    let term = |term: Option<&PeerTerm>| {
        let selector = term.and_then(|it| it.label_selector.as_ref()).map(ToString::to_string).unwrap_or_default();
        (selector, term.map(|it| it.topology_key.clone()).unwrap_or_default())
    };
    let spread_key = |index: &usize| pod.spread.get(*index).map_or("", |it| it.topology_key.as_str());
    match refusal {
        Refusal::Unschedulable => "cordoned".to_owned(),
        Refusal::NodeName | Refusal::NotListed => "not the node that the pod names".to_owned(),
        Refusal::Taint(taint) => format!("the pod does not tolerate the taint {}", spelt(taint)),
        Refusal::NodeAffinity => format!("not {}", prose::some_of(unmet(pod, node))),
        Refusal::HostPort { port, .. } => format!("host port {}/{} is taken", port.port, port.protocol),
        Refusal::Resources(shortages) => prose::some_of(shortages.iter().map(shortage)),
        Refusal::TopologyLabelMissing { constraint } => {
            format!("no label {}, by which the pod spreads", spread_key(constraint))
        }
        Refusal::TopologySkew { constraint, minimum, .. } => {
            let most = pod.spread.get(*constraint).map_or(0, |it| it.max_skew);
            format!(
                "one more pod would exceed maxSkew {most} by {}, as the emptiest domain counts {minimum}",
                spread_key(constraint)
            )
        }
        Refusal::PodAffinity { term: index } => {
            let (selector, key) = term(pod.affinity.get(*index));
            format!("the pod's affinity needs a pod with {selector} in the same {key}")
        }
        Refusal::PodAntiAffinity { term: index, .. } => {
            let (selector, key) = term(pod.anti_affinity.get(*index));
            format!("the pod's anti-affinity forbids a pod with {selector} in the same {key}")
        }
        Refusal::PeersAntiAffinity { .. } => "another pod's anti-affinity keeps it out".to_owned(),
        Refusal::Volume(refusal) => match &**refusal {
            VolumeRefusal::Claim(problem) => problem.to_string(),
            VolumeRefusal::InUse { claim, .. } => format!("claim {} is ReadWriteOncePod, and in use", claim.name),
            VolumeRefusal::AttachLimit { driver, limit } => {
                format!("{driver} attaches no more than {}", prose::count(*limit, "volume"))
            }
            VolumeRefusal::Binding { unreachable: Some(volume), .. } | VolumeRefusal::Zone { volume } => {
                format!("volume {volume} cannot be reached from there")
            }
            VolumeRefusal::Binding { unserved, .. } => {
                format!(
                    "no volume can be found or made there for claim {}",
                    unserved.as_ref().map_or("", |it| &it.name)
                )
            }
        },
    }
}

pub fn spelt(Taint { key, value, effect, .. }: &Taint) -> String {
    format!("{key}{}{value}:{effect:?}", if value.is_empty() { "" } else { "=" })
}

fn shortage(Shortage { resource, requested, allocatable, .. }: &Shortage) -> String {
    match allocatable {
        _ if resource == "pods" => format!("full, with {}", prose::count(*allocatable, "pod")),
        0 => format!("no {resource} at all"),
        _ => format!("less than {} of {resource} is free", prose::amount(resource, *requested)),
    }
}

/// What the pod asks of a node's labels and `node` lacks. Of several terms, it is that which comes nearest.
fn unmet(pod: &Pod, node: &Node) -> Vec<String> {
    let selected =
        pod.node_affinity.selector.iter().map(|(key, value)| Requirement::equals(key.clone(), value.clone()));
    let failing = |rules: &[Requirement]| {
        Vec::from_iter(rules.iter().filter(|it| !it.matches(&node.labels)).map(ToString::to_string))
    };
    let terms = pod.node_affinity.required.iter().flatten().map(|term| failing(&term.match_expressions));
    let unmet = [failing(&Vec::from_iter(selected)), terms.min_by_key(Vec::len).unwrap_or_default()].concat();
    if unmet.is_empty() { vec!["allowed by the pod's node affinity".to_owned()] } else { unmet }
}

/// Who is in the way on these nodes, which all have the same kind of refusal.
fn blame(stage: &Stage, nodes: &[(&Text, &Refusal)]) -> String {
    let holder = |refusal: &Refusal| match refusal {
        Refusal::HostPort { holder: pod, .. }
        | Refusal::PodAntiAffinity { peer: pod, .. }
        | Refusal::PeersAntiAffinity { peer: pod } => pod.clone(),
        Refusal::Volume(refusal) => {
            if let VolumeRefusal::InUse { holder, .. } = &**refusal {
                Some(holder.clone())
            } else {
                None
            }
        }
        _ => None,
    };
    let holders = BTreeSet::from_iter(nodes.iter().filter_map(|(_, refusal)| holder(refusal)));
    let shortages = nodes
        .iter()
        .filter_map(|(node, it)| if let Refusal::Resources(all) = it { Some((*node, all.first()?)) } else { None });
    let mut shortages = Vec::from_iter(shortages.filter(|(_, it)| it.allocatable > 0));
    shortages.sort_by_key(|(_, it)| it.used.saturating_sub(it.allocatable));
    match shortages.first() {
        Some((_, roomiest)) => takers(stage, roomiest, shortages.iter().map(|(node, _)| *node).take(NODES_SEARCHED)),
        None if holders.is_empty() => String::new(),
        None => {
            format!("; in the way: {} {}", if holders.len() == 1 { "pod" } else { "pods" }, prose::some_of(&holders))
        }
    }
}

fn takers<'a>(
    stage: &Stage,
    Shortage { resource, used, allocatable, .. }: &Shortage,
    nodes: impl Iterator<Item = &'a Text>,
) -> String {
    let mut taken = BTreeMap::<Key, i64>::new();
    for pod in nodes.filter_map(|node| stage.placement.host(node)).flat_map(|host| &host.pods) {
        let sum = taken.entry(stage.family_of(&pod.key)).or_default();
        *sum = sum.saturating_add(pod.requests.get(resource));
    }
    let mut taken = Vec::from_iter(taken.into_iter().filter(|(_, amount)| *amount > 0));
    taken.sort_by_key(|(_, amount)| std::cmp::Reverse(*amount));
    let takers = prose::some_of(
        taken.iter().map(|(family, amount)| format!("{} ({})", stage.name(family), prose::amount(resource, *amount))),
    );
    let [free, all] = [allocatable.saturating_sub(*used).max(0), *allocatable].map(|it| prose::amount(resource, it));
    let free = if resource == "pods" { String::new() } else { format!("; the most is {free} of {all}") };
    if taken.is_empty() { free } else { format!("{free}; taken by {takers}") }
}

/// How late its filter comes, with the reason and the field of a pod that gets no further.
pub fn depth(refusal: &Refusal) -> (u8, &'static str, &'static str) {
    match refusal {
        Refusal::NodeName | Refusal::NotListed => (0, "NoSuchNode", "spec.affinity.nodeAffinity"),
        Refusal::NodeAffinity => (1, "NodeAffinity", "spec.affinity.nodeAffinity"),
        Refusal::Taint(_) => (2, "Taint", "spec.tolerations"),
        Refusal::Unschedulable => (3, "Cordoned", ""),
        Refusal::HostPort { .. } => (4, "HostPortTaken", "spec.containers[*].ports[*].hostPort"),
        Refusal::Resources(_) => (5, "NoRoom", "spec.containers[*].resources.requests"),
        Refusal::Volume(_) => (6, "VolumeConflict", "spec.volumes"),
        Refusal::TopologyLabelMissing { .. } | Refusal::TopologySkew { .. } => {
            (7, "TopologySpread", "spec.topologySpreadConstraints")
        }
        Refusal::PodAffinity { .. } => (8, "PodAffinity", "spec.affinity.podAffinity"),
        Refusal::PodAntiAffinity { .. } => (9, "PodAntiAffinity", "spec.affinity.podAntiAffinity"),
        Refusal::PeersAntiAffinity { .. } => (9, "PodAntiAffinity", ""),
    }
}
