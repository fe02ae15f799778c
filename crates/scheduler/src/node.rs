//! A node as placement sees it.

use std::collections::BTreeMap;

use coracle_model::json::null_as_default;
use coracle_model::views::{Taint, TaintEffect, Toleration};
use coracle_model::{Labels, Object, Quantity, Text};
use serde::Deserialize;
use serde_json::Value;

use crate::Resources;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: Text,
    pub labels: Labels,
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    /// The size in bytes of each image that the node holds, under each of its names.
    pub images: BTreeMap<Text, i64>,
}

impl Node {
    pub fn from_object(object: &Object) -> Self {
        object.parse::<Manifest>().into()
    }

    pub fn from_value(node: &Value) -> serde_json::Result<Self> {
        Manifest::deserialize(node).map(Self::from)
    }

    /// The first taint that keeps a pod with these tolerations from being scheduled here.
    pub fn untolerated_taint(&self, tolerations: &[Toleration]) -> Option<&Taint> {
        let mut binding = self.taints.iter().filter(|taint| taint.effect != TaintEffect::PreferNoSchedule);
        binding.find(|taint| !taint.is_tolerated_by(tolerations))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: Text,
    labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: BTreeMap<Text, Quantity>,
    images: Vec<Image>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Image {
    #[serde(deserialize_with = "null_as_default")]
    names: Vec<Text>,
    size_bytes: i64,
}

impl From<Manifest> for Node {
    fn from(Manifest { metadata, spec, status }: Manifest) -> Self {
        let sized = |Image { names, size_bytes }| names.into_iter().map(move |name| (name, size_bytes));
        Self {
            name: metadata.name,
            labels: metadata.labels,
            unschedulable: spec.unschedulable,
            taints: spec.taints,
            allocatable: (&status.allocatable).into(),
            images: status.images.into_iter().flat_map(sized).collect(),
        }
    }
}
