//! A PersistentVolume, the claims that it suits and the nodes that reach it.

use std::collections::BTreeMap;
use std::fmt;

use coracle_model::json::Json;
use coracle_model::selector::Requirement;
use coracle_model::views::{Typed, View};
use coracle_model::{Key, Labels, Object, Quantity, Resource, Text};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{BETA_CLASS, BOUND_BY_CONTROLLER, CLAIMS, Claim, Metadata, VOLUMES, topology_value};
use crate::pod::NodeSelector;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Volume {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub access_modes: Vec<Text>,
    pub capacity: BTreeMap<Text, Quantity>,
    claim_ref: Option<ClaimReference>,
    pub csi: Option<CsiSource>,
    node_affinity: Affinity,
    pub persistent_volume_reclaim_policy: Text,
    storage_class_name: Text,
    pub volume_attributes_class_name: Text,
    pub volume_mode: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimReference {
    namespace: Text,
    name: Text,
    uid: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CsiSource {
    pub driver: Text,
    pub volume_handle: Text,
}

impl CsiSource {
    pub const ID_PREFIX: &str = "kubernetes.io/csi/";

    /// Its name in a node's `volumesAttached` and `volumesInUse`.
    pub fn id_on_nodes(&self) -> String {
        format!("{}{}^{}", Self::ID_PREFIX, self.driver, self.volume_handle)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Affinity {
    required: Option<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub phase: Text,
}

impl View for Volume {
    const RESOURCE: Resource = VOLUMES;
}

/// Why a volume cannot serve a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    Size,
    Class,
    AttributesClass,
    VolumeMode,
    AccessMode,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Size => "requested PV is too small",
            Self::Class => "storageClassName does not match",
            Self::AttributesClass => "volumeAttributesClassName does not match",
            Self::VolumeMode => "incompatible volumeMode",
            Self::AccessMode => "incompatible accessMode",
        })
    }
}

impl Volume {
    pub fn class(&self) -> &Text {
        self.metadata.annotations.get(BETA_CLASS).unwrap_or(&self.spec.storage_class_name)
    }

    pub fn size(&self) -> Quantity {
        self.spec.capacity.get("storage").copied().unwrap_or_default()
    }

    /// The claim that it is bound to, or set aside for.
    pub fn claim(&self) -> Option<Key> {
        self.spec.claim_ref.as_ref().map(|it| CLAIMS.key(it.namespace.clone(), it.name.clone()))
    }

    /// Nothing until it is bound.
    pub fn claim_uid(&self) -> Option<&Text> {
        self.spec.claim_ref.as_ref().map(|it| &it.uid).filter(|uid| !uid.is_empty())
    }

    pub fn is_meant_for(&self, claim: &Object) -> bool {
        self.claim().is_some_and(|key| key == claim.key) && self.claim_uid().is_none_or(|uid| *uid == claim.meta.uid)
    }

    /// Whether several nodes may have it at once.
    pub fn is_shareable(&self) -> bool {
        self.spec.access_modes.iter().any(|mode| mode.ends_with("Many"))
    }

    pub fn mismatches(&self, claim: &Claim) -> impl Iterator<Item = Mismatch> + use<> {
        let (own, wanted) = (&self.spec, &claim.spec);
        let checks = [
            (Mismatch::Size, self.size() >= claim.request()),
            (Mismatch::Class, self.class() == claim.class()),
            (Mismatch::AttributesClass, own.volume_attributes_class_name == wanted.volume_attributes_class_name),
            (Mismatch::VolumeMode, (own.volume_mode == "Block") == (wanted.volume_mode == "Block")),
            (Mismatch::AccessMode, wanted.access_modes.iter().all(|mode| own.access_modes.contains(mode))),
        ];
        checks.into_iter().filter(|(_, holds)| !holds).map(|(mismatch, _)| mismatch)
    }

    /// Whether its node affinity allows a node with these labels. As upstream does, it pays no heed to `matchFields`.
    pub fn reaches(&self, node: &Labels) -> bool {
        let holds = |rule: &Requirement| rule.accepts(topology_value(node, &rule.key).map(Text::as_str));
        self.spec.node_affinity.required.as_ref().is_none_or(|required| {
            let mut terms = required.node_selector_terms.iter().filter(|term| **term != Default::default());
            terms.any(|term| term.match_expressions.iter().all(holds))
        })
    }

    /// Whether both its node affinity and its labels of zone and region allow such a node.
    pub fn serves(volume: &Typed<Self>, node: &Labels) -> bool {
        volume.reaches(node) && crate::filters::volumes::is_in_place(&volume.meta().labels, node)
    }

    /// The edit that binds `volume` to `claim`. It fails if the volume has changed since, so none is bound twice.
    pub fn binding<'a>(volume: &'a Object, claim: &'a Object) -> impl Fn(&mut Value) + Sync + 'a {
        let is_chosen_here = !volume.view::<Self>().is_meant_for(claim);
        move |manifest| {
            manifest.at("metadata").set("resourceVersion", volume.revision.to_string());
            manifest.at("spec").set("claimRef", Self::reference_to(claim));
            if is_chosen_here {
                manifest.at("metadata").at("annotations").set(BOUND_BY_CONTROLLER, "yes");
            }
        }
    }

    pub fn reference_to(claim: &Object) -> Value {
        json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": claim.namespace(), "name": claim.name(),
            "uid": claim.meta.uid, "resourceVersion": claim.revision.to_string(),
        })
    }
}
