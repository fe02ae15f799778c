//! Changes to a pod's rules about nodes and other pods.

use std::collections::BTreeSet;

use coracle_model::json::Json;
use coracle_model::views::Taint;
use coracle_model::{Labels, Resource, Text};
use coracle_scheduler::{Inclusion, Node, Refusal};

use serde_json::{Value, json};

use super::{Idea, Plight};
use crate::why::autoscaler;
use crate::why::labels::Vocabulary;
use crate::why::scheduling::refusals::spelt;
use crate::why::scheduling::selectors::{REQUIRED, respellings};

const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
/// The version that has `nodeTaintsPolicy` on by default.
const TAINTS_POLICY_SINCE: u32 = 26;

impl Plight<'_> {
    fn refuses(&self, is_it: impl Fn(&Refusal) -> bool) -> bool {
        self.refusal.refusals.iter().any(|(_, refusal)| is_it(refusal))
    }

    /// Mends what looks like a slip.
    pub(super) fn corrections(&self) -> Vec<Idea> {
        let respelt = respellings(self.stage, self.pod, &self.spec).into_iter();
        let mut ideas = Vec::from_iter(respelt.map(|(summary, spec)| self.change(summary, spec)));
        let known = || Vocabulary::of(self.stage.placement.hosts().map(|host| &host.node.labels));
        for (index, constraint) in self.pod.spread.iter().enumerate() {
            if self.refuses(|it| *it == Refusal::TopologyLabelMissing { constraint: index })
                && let Some((key, _)) = known().near(&constraint.topology_key, None).first()
            {
                let mut constraints = self.spec["topologySpreadConstraints"].items().to_vec();
                constraints.get_mut(index).into_iter().for_each(|it| it.set("topologyKey", key.as_str()));
                ideas.push(self.change(format!("Spread by {key}"), replaced_spread(constraints)));
            }
        }
        ideas
    }

    pub(super) fn uncordonings(&self) -> Vec<Idea> {
        let stage = self.stage;
        let is_suitable =
            |name: &str| stage.placement.host(name).is_some_and(|host| self.pod.node_affinity.allows(&host.node));
        let cordoned =
            self.refusal.refusals.iter().filter(|(name, it)| *it == Refusal::Unschedulable && is_suitable(name));
        let cordoned = Vec::from_iter(cordoned.map(|(name, _)| name));
        let mut ideas =
            Vec::from_iter(cordoned.iter().take(2).map(|name| (format!("Uncordon node {name}"), stage.uncordon(name))));
        if cordoned.len() > 1 {
            let all = cordoned.iter().map(|name| stage.uncordon(name)).collect();
            ideas.push((format!("Uncordon all {} nodes", cordoned.len()), all));
        }
        ideas
    }

    /// Gives a node that has room what the pod selects.
    pub(super) fn labelling(&self) -> Vec<Idea> {
        let (stage, mut ideas) = (self.stage, Vec::new());
        let unselective = self.pod.with_template(|it| it.node_affinity.selector = Labels::default());
        let lacks_only = |node: &Node| {
            self.pod.node_affinity.selector.iter().all(|(key, value)| node.labels.get(key).is_none_or(|it| it == value))
        };
        let unlabelled =
            stage.placement.hosts().filter(|host| !self.pod.node_affinity.allows(&host.node) && lacks_only(&host.node));
        if let Some(name) = stage.placement.first_fit(&unselective, unlabelled.map(|host| &host.node.name)) {
            let (node, selector) = (Resource::NODES.key("", name.clone()), &self.pod.node_affinity.selector);
            let missing = selector
                .iter()
                .filter(|(key, _)| stage.placement.host(name).is_some_and(|it| !it.node.labels.contains(key)));
            let action = missing.map(|(key, value)| stage.label(&node, key, value)).collect();
            // A label that says what a machine is cannot be wished onto it.
            if !selector.iter().any(|(key, _)| key.contains("kubernetes.io/") && !key.starts_with("node-role.")) {
                ideas.push((format!("Give node {name} the label that the pod selects"), action));
            }
        }
        ideas
    }

    /// Turns what is required into what is preferred, or drops it.
    pub(super) fn loosenings(&self) -> Vec<Idea> {
        [self.looser_spreads(), self.looser_affinities(), self.without_host_ports(), self.looser_selectors()].concat()
    }

    fn looser_spreads(&self) -> Vec<Idea> {
        let mut ideas = Vec::new();
        for (index, constraint) in self.pod.spread.iter().enumerate() {
            let is_at_fault = |refusal: &Refusal| match refusal {
                Refusal::TopologySkew { constraint, .. } | Refusal::TopologyLabelMissing { constraint } => {
                    *constraint == index
                }
                _ => false,
            };
            if !self.refuses(is_at_fault) {
                continue;
            }
            let key = &constraint.topology_key;
            let patch = |fields: Value| {
                let mut item = json!({"topologyKey": key});
                overlay(&mut item, fields);
                json!({"topologySpreadConstraints": [item]})
            };
            if self.stage.has_version(TAINTS_POLICY_SINCE) && constraint.node_taints_policy == Inclusion::Ignore {
                let summary = format!("Leave tainted nodes out of the spread by {key}");
                ideas.push(self.change(summary, patch(json!({"nodeTaintsPolicy": "Honor"}))));
            }
            let mut softer = json!({"whenUnsatisfiable": "ScheduleAnyway"});
            if !self.spec["topologySpreadConstraints"][index]["minDomains"].is_null() {
                ideas.push(
                    self.change(
                        format!("Drop minDomains from the spread by {key}"),
                        patch(json!({"minDomains": null})),
                    ),
                );
                softer.at("minDomains");
            }
            ideas.push(self.change(format!("Make the spread by {key} a preference"), patch(softer)));
        }
        ideas
    }

    fn looser_affinities(&self) -> Vec<Idea> {
        let mut ideas = Vec::new();
        let avoids = self.refuses(|it| matches!(it, Refusal::PodAntiAffinity { .. }));
        let seeks = self.refuses(|it| matches!(it, Refusal::PodAffinity { .. }));
        for (_, field, word) in [(avoids, "podAntiAffinity", "anti-affinity"), (seeks, "podAffinity", "affinity")]
            .into_iter()
            .filter(|it| it.0)
        {
            let rules = &self.spec["affinity"][field];
            let demoted = rules[REQUIRED].items().iter().map(|term| json!({"weight": 100, "podAffinityTerm": term}));
            let preferred = Value::from_iter(rules[PREFERRED].items().iter().cloned().chain(demoted));
            ideas.push(self.change(
                format!("Make the {word} a preference"),
                json!({"affinity": {field: {REQUIRED: null, PREFERRED: preferred}}}),
            ));
        }
        ideas
    }

    fn without_host_ports(&self) -> Vec<Idea> {
        let mut ideas = Vec::new();
        if self.refuses(|it| matches!(it, Refusal::HostPort { .. })) && !self.spec["hostNetwork"].is_true() {
            let unbound = |port: &Value| {
                (port["hostPort"].int() > 0).then(|| json!({"containerPort": port["containerPort"], "hostPort": null}))
            };
            let container = |it: &Value| {
                let ports = Vec::from_iter(it["ports"].items().iter().filter_map(unbound));
                (!ports.is_empty()).then(|| json!({"name": it["name"], "ports": ports}))
            };
            let containers = Value::from_iter(self.spec["containers"].items().iter().filter_map(container));
            ideas.push(self.change(
                "Drop the host ports, and reach the pods through a Service".to_owned(),
                json!({"containers": containers}),
            ));
        }
        ideas
    }

    fn looser_selectors(&self) -> Vec<Idea> {
        let mut ideas = Vec::new();
        // As a later step it would undo the correction before it.
        if self.refuses(|it| *it == Refusal::NodeAffinity) && !self.stage.is_trial() {
            let is_met =
                |key: &Text, value| self.stage.placement.hosts().all(|host| host.node.labels.get(key) == Some(value));
            for (key, value) in self.pod.node_affinity.selector.iter().filter(|(key, value)| !is_met(key, *value)) {
                ideas.push(
                    self.change(format!("Stop selecting {key}={value}"), json!({"nodeSelector": {key.as_str(): null}})),
                );
            }
            if !self.spec["affinity"]["nodeAffinity"][REQUIRED].is_null() {
                ideas.push(self.change(
                    "Drop the required node affinity".to_owned(),
                    json!({"affinity": {"nodeAffinity": {REQUIRED: null}}}),
                ));
            }
        }
        ideas
    }

    /// A taint that tells of a node's state is not to be tolerated.
    pub(super) fn tolerations(&self) -> Vec<Idea> {
        let templates = autoscaler::templates(self.stage);
        let nodes = self.stage.placement.hosts().map(|host| &*host.node).chain(templates.iter().map(|(_, node)| node));
        let is_lasting = |key: &str| !key.starts_with("node.kubernetes.io/") && !key.ends_with("ClusterAutoscaler");
        let taints =
            nodes.filter_map(|node| node.untolerated_taint(&self.pod.tolerations)).filter(|it| is_lasting(&it.key));
        let mut taints = Vec::from_iter(BTreeSet::from_iter(taints));
        taints.sort_by_key(|taint| taint.key.starts_with("node-role."));
        let tolerate = |taint: &&Taint| {
            let mut toleration = json!({"key": taint.key, "operator": "Exists", "effect": taint.effect});
            if !taint.value.is_empty() {
                overlay(&mut toleration, json!({"operator": "Equal", "value": taint.value}));
            }
            let tolerations = Value::from_iter(self.spec["tolerations"].items().iter().cloned().chain([toleration]));
            self.change(format!("Tolerate the taint {}", spelt(taint)), json!({"tolerations": tolerations}))
        };
        taints.iter().take(4).map(tolerate).collect()
    }
}

/// The list is merged by `topologyKey` unless it is told otherwise.
fn replaced_spread(mut constraints: Vec<Value>) -> Value {
    constraints.push(json!({"$patch": "replace"}));
    json!({"topologySpreadConstraints": constraints})
}

/// Unlike a merge patch, it keeps the nulls.
fn overlay(target: &mut Value, members: Value) {
    members.members().for_each(|(key, value)| *target.at(key) = value.clone());
}
