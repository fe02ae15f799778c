//! The one sentence that best says why no node takes a pod.

use std::collections::BTreeSet;
use std::rc::Rc;

use coracle_fleet::scale_up::{Obstacle, Verdict};
use coracle_model::json::Json;
use coracle_model::views::{Taint, Typed};
use coracle_model::{Key, Resource, Text};
use coracle_scheduler::storage::Volume;
use coracle_scheduler::{Node, Pod, Refusal, Resources, Unschedulable, Usage, VolumeRefusal};

use super::refusals::{depth, spelt};
use super::selectors::{label_rules, meant_by};
use super::{deadlock, growth};
use crate::Group;
use crate::groups::zone_of;
use crate::why::action::Action;
use crate::why::labels::Vocabulary;
use crate::why::stage::Stage;
use crate::why::trouble::Cause;
use crate::why::{autoscaler, claims, owner, prose};

/// So many full nodes are looked at for the group that could do with more.
const MOST_FULL_NODES: usize = 50;

/// A pod, and every node that there is or that some group could add.
struct Scene<'a> {
    stage: &'a Stage,
    pod: &'a Pod,
    family: Key,
    refusal: &'a Unschedulable,
    templates: Rc<[(Text, Node)]>,
    /// By claim.
    volumes: Vec<(Key, Typed<Volume>)>,
}

pub fn of(stage: &mut Stage, pod: &Pod, refusal: &Unschedulable, verdict: Option<&Verdict>) -> Cause {
    let deadlock = deadlock::of(stage, pod);
    let (templates, volumes) = (autoscaler::templates(stage), claims::volumes_of(stage, pod));
    let scene = Scene { stage, pod, family: stage.family_of(&pod.key), refusal, templates, volumes };
    let cause = deadlock
        .or_else(|| scene.unknown_label())
        .or_else(|| scene.stranded_volume())
        .or_else(|| scene.unserved_claim())
        .or_else(|| scene.too_large())
        .or_else(|| scene.idle_domain())
        .or_else(|| scene.full_group(verdict))
        .unwrap_or_else(|| scene.commonest());
    Cause { unplaced: Some(pod.key.clone()), ..cause }
}

impl Scene<'_> {
    fn present(&self) -> impl Iterator<Item = &Node> {
        self.stage.placement.hosts().map(|host| &*host.node)
    }

    fn possible(&self) -> impl Iterator<Item = &Node> {
        self.present().chain(self.templates.iter().map(|(_, node)| node))
    }

    fn reaches_volumes(&self, node: &Node) -> bool {
        self.volumes.iter().all(|(_, volume)| Volume::serves(volume, &node.labels))
    }

    fn refusals(&self) -> impl Iterator<Item = (&Node, &Refusal)> + Clone {
        let refusals = self.refusal.refusals.iter();
        refusals.filter_map(|(name, refusal)| Some((&*self.stage.placement.host(name)?.node, refusal)))
    }

    fn cause(&self, reason: &'static str, path: &str, message: String) -> Cause {
        let field = if path.is_empty() { String::new() } else { owner::field(&self.family, path) };
        Cause::new(&self.family, reason, message).at(field)
    }

    fn unknown_label(&self) -> Option<Cause> {
        if self.present().next().is_none() || self.possible().any(|node| self.pod.node_affinity.allows(node)) {
            return None;
        }
        let (rule, is_selector) =
            label_rules(self.pod).find(|(rule, _)| !self.possible().any(|node| rule.matches(&node.labels)))?;
        let known = Vocabulary::of(self.possible().map(|node| &node.labels));
        let hint = match (meant_by(&rule, &known).first(), prose::some_of(known.values(&rule.key))) {
            (Some((key, value)), _) => format!(": {key}={value} is probably meant"),
            (None, values) if values.is_empty() => String::new(),
            (None, values) => format!(": the values of {} are {values}", rule.key),
        };
        let knows_groups = !self.templates.is_empty() && autoscaler::knows_all_templates(self.stage);
        let nobody = if knows_groups { "no node and no group's template" } else { "no node" };
        let message = format!("pod {} selects {rule}, which {nobody} has{hint}", self.pod.key.name);
        Some(self.cause(
            "NoSuchLabel",
            if is_selector { "spec.nodeSelector" } else { "spec.affinity.nodeAffinity" },
            message,
        ))
    }

    fn stranded_volume(&self) -> Option<Cause> {
        let is_in_service =
            |node: &&Node| !node.unschedulable && !node.taints.iter().any(|it| it.key == Taint::UNREACHABLE);
        let is_stranded = |volume| !self.present().filter(is_in_service).any(|it| Volume::serves(volume, &it.labels));
        let (claim, volume) = self.volumes.iter().find(|(_, volume)| is_stranded(volume))?;
        // With no node in service anywhere, the volume is not to blame.
        self.present().find(|node| !Volume::serves(volume, &node.labels))?;
        let is_near = |node: &Node| Volume::serves(volume, &node.labels);
        let nodes = match prose::some_of(self.present().filter(|it| is_near(it)).map(|it| &it.name)) {
            near if near.is_empty() => "no node is".to_owned(),
            near => format!("the only nodes are out of service ({near})"),
        };
        let groups = BTreeSet::from_iter(self.templates.iter().filter(|(_, it)| is_near(it)).map(|(group, _)| group));
        let growth = match prose::some_of(groups) {
            groups if !groups.is_empty() => format!("only group {groups} could add one"),
            _ if autoscaler::knows_all_templates(self.stage) => "no group can grow".to_owned(),
            _ => "no group is known to grow".to_owned(),
        };
        let (pod, claim, name, place) = (&self.pod.key.name, &claim.name, volume.name(), claims::place_of(volume));
        let message =
            format!("pod {pod} needs claim {claim}, whose volume {name} is in {place}, where {nodes} and {growth}");
        let zones = BTreeSet::from_iter(self.present().filter_map(|node| zone_of(&node.labels)));
        let detail = (!zones.is_empty() && place.starts_with("zone "))
            .then(|| format!("The nodes are in {}", prose::some_of(zones)));
        let field = if volume.object.to_value()["spec"]["nodeAffinity"].is_null() {
            "metadata.labels"
        } else {
            "spec.nodeAffinity"
        };
        let advice = "Restore the data to a new claim, whose volume can be made where there are nodes";
        Some(
            Cause::new(volume.key(), "VolumeUnreachable", message)
                .at(field)
                .detail(detail)
                .advise(advice, Action::default()),
        )
    }

    /// A claim that waits for the pod is what the nodes that are otherwise fit refuse.
    fn unserved_claim(&self) -> Option<Cause> {
        let unserved = self.refusal.refusals.iter().find_map(|(_, refusal)| {
            let Refusal::Volume(refusal) = refusal else { return None };
            let VolumeRefusal::Binding { unserved, .. } = &**refusal else { return None };
            unserved.as_ref()
        });
        claims::unserved(self.stage, unserved?, &self.pod.key)
    }

    fn too_large(&self) -> Option<Cause> {
        let allowed = Vec::from_iter(self.possible().filter(|node| self.pod.node_affinity.allows(node)));
        let most = |resource: &str| allowed.iter().map(|node| node.allocatable.get(resource)).max();
        let requests = self.pod.requests.iter().filter(|(resource, _)| *resource != Resources::PODS);
        let (resource, requested, most) =
            requests.filter_map(|(name, amount)| Some((name, amount, most(name)?))).find(|it| it.1 > it.2)?;
        let offer =
            if most == 0 { "has any".to_owned() } else { format!("has more than {}", prose::amount(resource, most)) };
        let message = format!(
            "pod {} requests {} of {resource}, and no node that it may use {offer}",
            self.pod.key.name,
            prose::amount(resource, requested)
        );
        Some(self.cause("RequestTooLarge", "spec.containers[*].resources.requests", message))
    }

    /// A domain that the pod cannot enter holds the minimum of a spread down.
    fn idle_domain(&self) -> Option<Cause> {
        let (index, minimum, domains) = self.refusal.refusals.iter().find_map(|(_, refusal)| match refusal {
            Refusal::TopologySkew { constraint, minimum, domains, .. } => Some((*constraint, *minimum, *domains)),
            _ => None,
        })?;
        let constraint = self.pod.spread.get(index)?;
        let key = &constraint.topology_key;
        let counted =
            self.refusals().filter(|(node, _)| node.labels.contains(key) && constraint.includes(self.pod, node));
        let open = counted.clone().filter(|(_, refusal)| matches!(refusal, Refusal::TopologySkew { .. }));
        let open = BTreeSet::from_iter(open.map(|(node, _)| node.labels.get(key)));
        let emptiest = match counted.clone().find(|(node, _)| !open.contains(&node.labels.get(key))) {
            _ if (domains as i64) < constraint.min_domains.into() => {
                format!("there are only {domains} of the {} domains that minDomains asks for", constraint.min_domains)
            }
            Some((Node { name, .. }, refusal)) => {
                let state = match refusal {
                    Refusal::Taint(taint) => format!("whose taint {} it does not tolerate", spelt(taint)),
                    Refusal::Unschedulable => "which is cordoned".to_owned(),
                    _ => "where it does not fit".to_owned(),
                };
                let as_what = if minimum == 0 {
                    "an empty domain".to_owned()
                } else {
                    format!("a domain with {}", prose::count(minimum, "pod"))
                };
                format!("node {name}, {state}, still counts as {as_what}")
            }
            None => return None,
        };
        let (name, most) = (&self.pod.key.name, constraint.max_skew);
        let message = format!(
            "pod {name} must spread by {key} with maxSkew {most} and DoNotSchedule, and {emptiest}, so it fits nowhere"
        );
        Some(self.cause("TopologySpread", &format!("spec.topologySpreadConstraints[{index}]"), message))
    }

    /// The nodes are merely full, which is the same cause for every pod that one group's nodes would take.
    fn full_group(&self, verdict: Option<&Verdict>) -> Option<Cause> {
        if self.family.resource == Resource::DAEMON_SETS {
            return None;
        }
        let is_full = |(node, refusal): &(&Node, &Refusal)| {
            matches!(refusal, Refusal::Resources(_)) && self.reaches_volumes(node)
        };
        let stage = self.stage;
        let is_held = |name: &Text| match verdict {
            Some(Verdict::Unhelped(obstacles)) => {
                obstacles.0.iter().all(|(group, it)| group != name || *it == Obstacle::MaxSize)
            }
            verdict => verdict.is_none(),
        };
        let suits = |group: &&Group| {
            let mut nodes = self.templates.iter().filter(|(name, _)| *name == group.name);
            is_held(&group.name)
                && !autoscaler::is_karpenters(group)
                && nodes.any(|(_, node)| growth::would_take(node, self.pod))
        };
        let suitable = Vec::from_iter(stage.groups.iter().filter(suits));
        let mut full = self.refusals().filter(is_full).take(MOST_FULL_NODES);
        let group = full.find_map(|(node, _)| suitable.iter().find(|group| group.nodes.contains(&node.name)))?;
        let (limit, field) = match group.bounds {
            Some((min, max)) if min == max => (format!("is fixed at {}", prose::count(max, "node")), "spec.maxSize"),
            Some((_, max)) if stage.is_autoscaled(group) => (format!("is at its maxSize of {max}"), "spec.maxSize"),
            _ if stage.is_autoscaled(group) => ("has not grown".to_owned(), ""),
            _ => ("has no autoscaler in the snapshot".to_owned(), ""),
        };
        let message = format!("no node has room for pod {}, and group {} {limit}", self.pod.key, group.name);
        Some(Cause::new(&Resource::INSTANCE_GROUPS.key("", group.name.clone()), "NoRoom", message).at(field))
    }

    /// The filters run from what a node is to what it holds, so the nodes that get furthest are the most telling.
    fn commonest(&self) -> Cause {
        let name = &self.pod.key.name;
        let nearness = |(node, refusal): &(&Node, &Refusal)| {
            let is_large_enough = Usage::default().has_room(self.pod, &node.allocatable);
            (self.pod.node_affinity.allows(node), self.reaches_volumes(node), is_large_enough, depth(refusal).0)
        };
        let Some((node, refusal)) = self.refusals().max_by_key(nearness) else {
            return Cause::new(
                &Resource::CLUSTERS.key("", self.stage.snapshot.cluster.as_str()),
                "NoNodes",
                "the cluster has no nodes",
            );
        };
        let (_, reason, path) = depth(refusal);
        let has_affinity = !self.stage.manifest(&self.pod.key)["spec"]["affinity"]["nodeAffinity"].is_zero();
        let path = if *refusal == Refusal::NodeAffinity && !has_affinity { "spec.nodeSelector" } else { path };
        let closest = super::describe(self.pod, node, refusal);
        let message = format!("pod {name} fits on no node. On {}, which comes closest: {closest}", node.name);
        self.cause(reason, path, message)
    }
}
