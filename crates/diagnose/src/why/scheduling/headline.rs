//! The one sentence that best says why no node takes a pod.

use coracle_fleet::scale_up::{Obstacle, Verdict};
use coracle_model::json::Json;
use coracle_model::selector::{Operator, Requirement};
use coracle_model::views::IntOrPercent;
use coracle_model::{Key, Labels, Resource, Text};
use coracle_scheduler::storage::{VOLUMES, Volume};
use coracle_scheduler::{Node, Pod, Refusal, Resources, Unschedulable, VolumeRefusal};

use super::refusals::spelt;
use crate::why::labels::Vocabulary;
use crate::why::stage::Stage;
use crate::why::trial::Pace;
use crate::why::trouble::Cause;
use crate::why::{autoscaler, claims, owner, prose, workloads};

/// A pod, and every node that there is or that some group could add.
struct Scene<'a> {
    stage: &'a Stage,
    pod: &'a Pod,
    family: Key,
    refusal: &'a Unschedulable,
    templates: Vec<(Text, Node)>,
}

pub fn of(stage: &mut Stage, pod: &Pod, refusal: &Unschedulable, verdict: Option<&Verdict>) -> Cause {
    let deadlock = stalled_rollout(stage, pod);
    let scene =
        Scene { stage, pod, family: stage.family_of(&pod.key), refusal, templates: autoscaler::templates(stage) };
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

/// The new pod needs the place of an old one, which may not go before the new one is ready.
fn stalled_rollout(stage: &mut Stage, pod: &Pod) -> Option<Cause> {
    let family = Some(stage.family_of(&pod.key)).filter(|it| it.resource == Resource::DEPLOYMENTS)?;
    let (replicas, deployment) = (workloads::replicas_of(stage, &family), stage.manifest(&family));
    let pace = Some(Pace::of(&deployment, replicas)).filter(|pace| pace.unavailable == 0)?;
    let is_old = |other: &Key| stage.placeable(other).is_some_and(|it| it.controller != pod.controller);
    let old = Vec::from_iter(stage.family(&family).into_iter().filter(|it| it.ready && is_old(it.key())).take(20));
    let makes_room = |stage: &mut Stage, old: &Key, node: &str| {
        stage.delete(old);
        stage.placement.check(pod, node).is_ok()
    };
    old.iter().find(|old| stage.trying(|stage| makes_room(stage, old.key(), &old.node_name)))?;
    let allowance = match pace.stated_unavailable {
        _ if deployment.is_null() => {
            "no old pod has been stopped, as when maxUnavailable is or rounds down to 0".to_owned()
        }
        IntOrPercent::Percent(share) => {
            format!("maxUnavailable is {share} of {}, which rounds down to 0", prose::count(replicas, "replica"))
        }
        IntOrPercent::Int(_) => "maxUnavailable is 0".to_owned(),
    };
    let message = format!(
        "the rollout cannot go on: new pod {} fits only in the place of an old pod, and {allowance}",
        pod.key.name
    );
    Some(Cause::new(&family, "RolloutDeadlock", message).at("spec.strategy.rollingUpdate.maxUnavailable"))
}

/// What a pod requires of a node's labels, each with its field. Of terms that are alternatives, all are given.
pub fn label_rules(pod: &Pod) -> impl Iterator<Item = (Requirement, bool)> {
    let selected =
        pod.node_affinity.selector.iter().map(|(key, value)| (Requirement::equals(key.clone(), value.clone()), true));
    let terms = pod.node_affinity.required.iter().flatten().flat_map(|term| &term.match_expressions);
    selected.chain(terms.map(|rule| (rule.clone(), false)))
}

/// The labels that a rule for some value, or for any, may have been meant to name.
pub fn meant_by(rule: &Requirement, known: &Vocabulary) -> Vec<(Text, Text)> {
    match rule.operator {
        Operator::Equals | Operator::In => {
            rule.values.iter().flat_map(|value| known.near(&rule.key, Some(value))).collect()
        }
        Operator::Exists => known.near(&rule.key, None).into_iter().take(1).collect(),
        _ => Vec::new(),
    }
}

impl Scene<'_> {
    fn present(&self) -> impl Iterator<Item = &Node> {
        self.stage.placement.hosts().map(|host| &*host.node)
    }

    fn possible(&self) -> impl Iterator<Item = &Node> {
        self.present().chain(self.templates.iter().map(|(_, node)| node))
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
        let nobody = if self.templates.is_empty() { "no node" } else { "no node and no group's template" };
        let message = format!("pod {} selects {rule}, which {nobody} has{hint}", self.pod.key.name);
        Some(self.cause(
            "NoSuchLabel",
            if is_selector { "spec.nodeSelector" } else { "spec.affinity.nodeAffinity" },
            message,
        ))
    }

    fn stranded_volume(&self) -> Option<Cause> {
        let mut volumes = claims::volumes_of(self.stage, self.pod).into_iter();
        let is_usable = |node: &&Node| {
            !node.unschedulable && !node.taints.iter().any(|it| it.key == coracle_model::views::Taint::UNREACHABLE)
        };
        let (claim, volume) = volumes
            .find(|(_, volume)| !self.present().filter(is_usable).any(|it| Volume::serves(volume, &it.labels)))?;
        let place = claims::place_of(&volume);
        let near = Vec::from_iter(self.present().filter(|it| Volume::serves(&volume, &it.labels)).map(|it| &it.name));
        let nodes = if near.is_empty() {
            "no node is".to_owned()
        } else {
            format!("no node is in service ({} is not)", prose::some_of(near))
        };
        let groups = Vec::from_iter(
            self.templates.iter().filter(|(_, it)| Volume::serves(&volume, &it.labels)).map(|(group, _)| group),
        );
        let growth = if groups.is_empty() {
            "no group can grow".to_owned()
        } else {
            format!("only group {} could add one", prose::some_of(groups))
        };
        let message = format!(
            "pod {} needs claim {}, whose volume {} is in {place}, where {nodes} and {growth}",
            self.pod.key.name,
            claim.name,
            volume.name()
        );
        let zones =
            std::collections::BTreeSet::from_iter(self.present().filter_map(|node| node.labels.get(Labels::ZONE)));
        let detail = (!zones.is_empty()).then(|| format!("The nodes are in {}", prose::some_of(zones)));
        let cause =
            Cause::new(&VOLUMES.key("", volume.name().clone()), "VolumeUnreachable", message).at("spec.nodeAffinity");
        Some(cause.detail(detail).advise(
            "Restore the data to a new claim, whose volume can be made where there are nodes",
            Default::default(),
        ))
    }

    /// A claim that waits for the pod is what the nodes that are otherwise fit refuse.
    fn unserved_claim(&self) -> Option<Cause> {
        let unserved = self.refusal.refusals.iter().find_map(|(_, refusal)| match refusal {
            Refusal::Volume(it) => {
                if let VolumeRefusal::Binding { unserved, .. } = &**it {
                    unserved.as_ref()
                } else {
                    None
                }
            }
            _ => None,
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
        let counts =
            |node: &Node| node.labels.contains(&constraint.topology_key) && constraint.includes(self.pod, node);
        let barred = self
            .refusal
            .refusals
            .iter()
            .filter(|(name, _)| self.stage.placement.host(name).is_some_and(|it| counts(&it.node)));
        let open = Vec::from_iter(
            barred.clone().filter(|(_, it)| matches!(it, Refusal::TopologySkew { .. })).map(|(name, _)| name),
        );
        let domain = |name: &str| self.stage.placement.host(name)?.node.labels.get(&constraint.topology_key);
        let open = std::collections::BTreeSet::from_iter(open.into_iter().map(|name| domain(name)));
        let emptiest = match barred.clone().find(|(name, _)| !open.contains(&domain(name))) {
            _ if (domains as i64) < constraint.min_domains.into() => {
                format!("there are only {domains} of the {} domains that minDomains asks for", constraint.min_domains)
            }
            Some((name, refusal)) => {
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
        let (name, key, most) = (&self.pod.key.name, &constraint.topology_key, constraint.max_skew);
        let message = format!(
            "pod {name} must spread by {key} with maxSkew {most} and DoNotSchedule, and {emptiest}, so it fits nowhere"
        );
        Some(self.cause("TopologySpread", &format!("spec.topologySpreadConstraints[{index}]"), message))
    }

    /// The nodes are merely full, which is the same cause for every pod that one group's nodes would take.
    fn full_group(&self, verdict: Option<&Verdict>) -> Option<Cause> {
        let is_full = |refusal: &Refusal| matches!(refusal, Refusal::Resources(_));
        let stage = self.stage;
        let is_held = |name: &Text| match verdict {
            Some(Verdict::Unhelped(obstacles)) => {
                obstacles.0.iter().all(|(group, it)| group != name || *it == Obstacle::MaxSize)
            }
            verdict => verdict.is_none(),
        };
        let mut full =
            self.refusal.refusals.iter().filter(|(_, refusal)| is_full(refusal)).map(|(name, _)| name).take(50);
        let suits = |group: &&crate::Group| {
            let mut nodes = self.templates.iter().filter(|(name, _)| *name == group.name);
            is_held(&group.name) && nodes.any(|(_, node)| super::growth::would_take(node, self.pod))
        };
        let group = full.find_map(|node| stage.groups.iter().filter(|group| group.nodes.contains(node)).find(suits))?;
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
        let depth = |refusal: &Refusal| match refusal {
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
        };
        let name = &self.pod.key.name;
        let nodes = self
            .refusal
            .refusals
            .iter()
            .filter_map(|(node, refusal)| Some((&*self.stage.placement.host(node)?.node, refusal)));
        let Some((node, refusal)) =
            nodes.max_by_key(|(node, refusal)| (self.pod.node_affinity.allows(node), depth(refusal).0))
        else {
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
