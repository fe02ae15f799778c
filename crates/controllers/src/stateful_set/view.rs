//! What the controller reads of a StatefulSet.

use std::ops::Range;

use coracle_model::selector::Selector;
use coracle_model::views::{Typed, View};
use coracle_model::{Object, Resource, Text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::manifest;
use crate::family::Owner;
use crate::history::Versioned;
use crate::template::Template;

pub type Set = Typed<StatefulSet>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StatefulSet {
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: i64,
    ordinals: Ordinals,
    selector: Selector,
    template: Template,
    pub service_name: Text,
    pub min_ready_seconds: i64,
    pub revision_history_limit: i64,
    pod_management_policy: Text,
    update_strategy: Strategy,
    pub volume_claim_templates: Vec<Value>,
    #[serde(rename = "persistentVolumeClaimRetentionPolicy")]
    pub retention: Retention,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: Text,
    rolling_update: Option<RollingUpdate>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RollingUpdate {
    partition: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Retention {
    pub when_deleted: Fate,
    pub when_scaled: Fate,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub enum Fate {
    Delete,
    #[default]
    #[serde(other)]
    Retain,
}

#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub replicas: i64,
    pub ready_replicas: i64,
    pub available_replicas: i64,
    pub current_replicas: i64,
    pub updated_replicas: i64,
    pub current_revision: Text,
    pub update_revision: Text,
    pub collision_count: Option<i32>,
}

impl StatefulSet {
    /// Those that should have a pod.
    pub fn ordinals(&self) -> Range<i64> {
        self.spec.ordinals.start..self.spec.ordinals.start + self.spec.replicas
    }

    pub fn is_ordered(&self) -> bool {
        self.spec.pod_management_policy != "Parallel"
    }

    pub fn rolls(&self) -> bool {
        self.spec.update_strategy.r#type == "RollingUpdate"
    }

    /// Those whose pods the controller replaces when they are out of date. A partition counts from the first ordinal.
    pub fn rolling_ordinals(&self) -> Range<i64> {
        let Range { start, end } = self.ordinals();
        let partition = self.spec.update_strategy.rolling_update.as_ref().map_or(0, |rolling| rolling.partition);
        if self.rolls() { start + partition..end } else { end..end }
    }

    /// Whether a new pod of this ordinal still gets the revision that the rollout comes from.
    pub fn is_held_back(&self, ordinal: i64) -> bool {
        let rolling = self.spec.update_strategy.rolling_update.as_ref();
        let count = rolling.map_or(self.status.current_replicas, |rolling| rolling.partition);
        self.rolls() && ordinal < self.spec.ordinals.start + count
    }
}

impl View for StatefulSet {
    const RESOURCE: Resource = Resource::STATEFUL_SETS;
}

impl Owner for StatefulSet {
    const KIND: &str = "StatefulSet";

    fn selector(&self) -> &Selector {
        &self.spec.selector
    }

    fn admits(name: &str, child: &Object) -> bool {
        child.key.resource != Resource::PODS || manifest::split_name(child.name()).is_some_and(|(set, _)| set == name)
    }
}

impl Versioned for StatefulSet {
    const HASH_LABEL: &str = "controller.kubernetes.io/hash";

    fn template(&self) -> &Template {
        &self.spec.template
    }

    fn collisions(&self) -> Option<i32> {
        self.status.collision_count
    }
}
