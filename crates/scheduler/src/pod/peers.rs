//! A pod's rules about other pods: affinity terms and topology spread constraints.

use coracle_model::selector::{Requirement, Selector};
use coracle_model::{Labels, Text};
use serde::Deserialize;

use crate::{Node, Template};

/// The pods to be near or away from, and the node label whose value says what is near.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PeerTerm {
    /// Absent, it matches no pod.
    pub label_selector: Option<Selector>,
    pub namespaces: Vec<Text>,
    /// Adds to `namespaces`.
    pub namespace_selector: Option<Selector>,
    pub topology_key: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PeerRules {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<PeerTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<Preference>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Preference {
    weight: i32,
    pod_affinity_term: PeerTerm,
}

impl PeerRules {
    /// The required terms, and the preferred ones with their weights times `sign`, for a pod in `namespace`.
    pub fn resolve(self, namespace: &Text, sign: i64) -> (Vec<PeerTerm>, Vec<(i64, PeerTerm)>) {
        let resolve = |mut term: PeerTerm| {
            if term.namespaces.is_empty() && term.namespace_selector.is_none() {
                term.namespaces.push(namespace.clone());
            }
            term
        };
        let weighted = |it: Preference| (sign * i64::from(it.weight), resolve(it.pod_affinity_term));
        (self.required.into_iter().map(resolve).collect(), self.preferred.into_iter().map(weighted).collect())
    }
}

/// Whether nodes that the pod may not use are left out of a spread constraint's domains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum Inclusion {
    Honor,
    Ignore,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpreadConstraint {
    pub topology_key: Text,
    pub max_skew: i32,
    pub min_domains: i32,
    pub when_unsatisfiable: Text,
    /// Absent, it matches no pod. It includes the pod's values for `match_label_keys`.
    pub label_selector: Option<Selector>,
    pub match_label_keys: Vec<Text>,
    pub node_affinity_policy: Inclusion,
    pub node_taints_policy: Inclusion,
}

impl Default for SpreadConstraint {
    fn default() -> Self {
        Self {
            topology_key: Text::default(),
            max_skew: 1,
            min_domains: 1,
            when_unsatisfiable: Text::default(),
            label_selector: None,
            match_label_keys: Vec::new(),
            node_affinity_policy: Inclusion::Honor,
            node_taints_policy: Inclusion::Ignore,
        }
    }
}

impl SpreadConstraint {
    /// It filters nodes, and does not merely score them.
    pub fn is_required(&self) -> bool {
        self.when_unsatisfiable == "DoNotSchedule"
    }

    /// Whether `peer` counts towards this constraint of `pod`.
    pub fn counts(&self, pod: &Template, peer: &Template) -> bool {
        let matches = |selector: &Selector| !selector.is_empty() && selector.matches(&peer.labels);
        !peer.terminating && peer.namespace == pod.namespace && self.label_selector.as_ref().is_some_and(matches)
    }

    /// Whether the constraint's policies let `node` be part of a domain.
    pub fn includes(&self, pod: &Template, node: &Node) -> bool {
        (self.node_affinity_policy == Inclusion::Ignore || pod.node_affinity.allows(node))
            && (self.node_taints_policy == Inclusion::Ignore || node.untolerated_taint(&pod.tolerations).is_none())
    }

    pub(super) fn narrowed_to(mut self, labels: &Labels) -> Self {
        let own = |key: &Text| Some(Requirement::equals(key.clone(), labels.get(key)?.clone()));
        if let Some(selector) = &mut self.label_selector {
            let narrowing = self.match_label_keys.iter().filter_map(own);
            *selector = selector.requirements().iter().cloned().chain(narrowing).collect();
        }
        self
    }
}
