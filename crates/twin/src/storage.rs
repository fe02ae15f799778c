//! Completes the chain from each pod to its disk, and has every driver simulated, so that a disk follows its pod.

use std::collections::{BTreeMap, BTreeSet};

use coracle_model::json::Json;
use coracle_model::views::{Phase, PodState, Typed};
use coracle_model::{Key, Resource, Text};
use coracle_scheduler::storage::{
    ATTACHMENTS, Attachment, BIND_COMPLETED, CLASSES, CSI_DRIVERS, Claim, Class, Driver, Mount, PROVISIONED_BY,
    STANDARD_DRIVER, STORAGE_PROVISIONER, SimulatedDriver, VOLUMES, Volume, ZONE, driver_for,
};
use serde_json::{Value, json};

use crate::draft::{Draft, node_term, uid_for};
use crate::owners::Pod;

const ATTACHER_FINALIZER: &str = "external-attacher/simulated";

/// The unfinished pods that use a claim, and are on a node.
#[derive(Default)]
struct Users {
    pods: Vec<Pod>,
    is_ephemeral: bool,
}

pub fn complete(draft: &mut Draft) {
    let mut users = BTreeMap::<Key, Users>::new();
    for pod in draft.copy.list::<PodState>("").filter(|pod| !pod.phase.is_finished() && !pod.node_name.is_empty()) {
        for mount in Mount::all_of(&pod.object) {
            let users = users.entry(mount.claim).or_default();
            users.pods.push(pod.clone());
            users.is_ephemeral = mount.ephemeral;
        }
    }
    stand_in_for_claims(draft, &users);
    for claim in Vec::from_iter(draft.copy.list::<Claim>("").filter(|claim| claim.is_bound())) {
        stand_in_for_volume(draft, &claim, users.get(claim.key()));
    }
    stand_in_for_classes(draft);
    simulate_drivers(draft);
    for attachment in draft.all(ATTACHMENTS) {
        draft.edit(&attachment.key, |it| it.at("metadata").push_to("finalizers", ATTACHER_FINALIZER));
    }
    users.iter().for_each(|(claim, users)| attach(draft, claim, users));
}

/// The spec of a claim of which nothing is known.
pub fn any_claim() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

fn stand_in_for_claims(draft: &mut Draft, users: &BTreeMap<Key, Users>) {
    let volumes = BTreeMap::from_iter(draft.copy.list::<Volume>("").filter_map(|it| Some((it.claim()?, it))));
    for (key, Users { pods, is_ephemeral }) in Vec::from_iter(users.iter().filter(|(key, _)| draft.is_unseen(key))) {
        let (mut spec, mut uid) = (any_claim(), uid_for("PersistentVolumeClaim", &key.namespace, &key.name));
        if let Some(volume) = volumes.get(key) {
            spec = json!({
                "accessModes": volume.spec.access_modes, "resources": {"requests": volume.spec.capacity},
                "volumeName": volume.name(), "storageClassName": volume.class(), "volumeMode": volume.spec.volume_mode,
            });
            uid = volume.claim_uid().map_or(uid, Text::to_string);
        } else if pods.windows(2).any(|pair| pair[0].node_name != pair[1].node_name) {
            spec.set("accessModes", json!(["ReadWriteMany"]));
        }
        spec.set_absent("volumeName", format!("pvc-{uid}"));
        let owners = Vec::from_iter(pods.iter().filter(|_| *is_ephemeral).map(|pod| pod.object.as_controller()));
        let claim = json!({
            "metadata": {"uid": uid, "annotations": {BIND_COMPLETED: "yes"}, "ownerReferences": owners},
            "status": {"phase": "Bound", "accessModes": spec["accessModes"], "capacity": spec["resources"]["requests"]},
            "spec": spec,
        });
        draft.stand_in(key, claim);
    }
}

/// The CSI driver that made a claim's volume, or else the standard one.
fn driver_of(draft: &Draft, claim: &Claim) -> Text {
    let class = draft.copy.get::<Class>("", claim.class());
    let named = claim.metadata.annotations.get(STORAGE_PROVISIONER).or(class.as_ref().map(|it| &it.provisioner));
    named.map(|name| driver_for(name)).filter(|name| !name.contains('/')).unwrap_or(STANDARD_DRIVER.name).into()
}

/// A disk in the zone of its pod.
fn stand_in_for_volume(draft: &mut Draft, claim: &Typed<Claim>, users: Option<&Users>) {
    let key = VOLUMES.key("", claim.spec.volume_name.clone());
    let is_made_up = draft.original.object(claim.key()).is_none() && draft.copy.object(&key).is_none();
    if !is_made_up && !draft.is_unseen(&key) {
        return;
    }
    let node = users.and_then(|it| it.pods.first()).map(|pod| &pod.node_name).or(claim.selected_node());
    let node = node.and_then(|name| draft.copy.object(&Resource::NODES.key("", name.clone())));
    let zone = node.and_then(|node| node.meta.labels.get(ZONE)).filter(|_| !claim.has_mode("ReadWriteMany"));
    let (driver, wish) = (driver_of(draft, claim), claim.object.to_value().remove("spec"));
    let volume = json!({
        "metadata": {"annotations": {PROVISIONED_BY: driver}},
        "spec": {
            "capacity": {"storage": claim.request()}, "accessModes": wish["accessModes"], "volumeMode": wish["volumeMode"],
            "storageClassName": claim.class(), "claimRef": Volume::reference_to(&claim.object),
            "csi": {"driver": driver, "volumeHandle": key.name}, "persistentVolumeReclaimPolicy": "Delete",
            "nodeAffinity": zone.map(|zone| json!({"required": {"nodeSelectorTerms": [node_term(ZONE, json!([zone]))]}})),
        },
        "status": {"phase": "Bound"},
    });
    draft.stand_in(&key, volume);
}

/// Those that bound claims name, and a default.
fn stand_in_for_classes(draft: &mut Draft) {
    let bound = draft.copy.list::<Claim>("").filter(|claim| claim.is_bound() && !claim.class().is_empty());
    let mut drivers = BTreeMap::from_iter(bound.map(|claim| (Text::from(claim.class()), driver_of(draft, &claim))));
    drivers.entry("standard".into()).or_insert(STANDARD_DRIVER.name.into());
    let has_default = draft.copy.list::<Class>("").any(|class| class.is_default());
    for (name, driver) in drivers {
        let marks = (name == "standard" && !has_default).then(|| json!({Class::DEFAULT_MARKS[0]: "true"}));
        let class = json!({
            "metadata": {"annotations": marks},
            "provisioner": driver, "volumeBindingMode": "WaitForFirstConsumer", "allowVolumeExpansion": true,
        });
        if let Some(key) = Some(CLASSES.key("", name)).filter(|key| draft.is_unseen(key)) {
            draft.stand_in(&key, class);
        }
    }
}

fn simulate_drivers(draft: &mut Draft) {
    let of_volumes = draft.copy.list::<Volume>("").filter_map(|it| Some(it.spec.csi.as_ref()?.driver.clone()));
    let of_classes = draft.copy.list::<Class>("").map(|class| Text::from(driver_for(&class.provisioner)));
    let mut drivers = BTreeSet::from_iter(of_volumes.chain(of_classes));
    drivers.retain(|name| !name.is_empty() && !name.contains('/') && SimulatedDriver::named(name).is_none());
    let simulate = |driver: &mut Value| driver.at("metadata").at("annotations").set("coracle.dev/simulate", "true");
    for key in drivers.into_iter().map(|name| CSI_DRIVERS.key("", name)) {
        if draft.copy.object(&key).is_none() {
            draft.stand_in(&key, json!({}));
        }
        draft.edit(&key, simulate);
    }
}

/// A pod that runs has its disk.
fn attach(draft: &mut Draft, claim: &Key, users: &Users) {
    let claim = draft.copy.object(claim).map(|claim| claim.view::<Claim>()).filter(|claim| claim.is_bound());
    let Some(volume) = claim.and_then(|claim| draft.copy.get::<Volume>("", &claim.spec.volume_name)) else { return };
    let attaches = |driver: &str| draft.copy.get::<Driver>("", driver).is_none_or(|driver| driver.attaches());
    let Some(csi) = volume.spec.csi.as_ref().filter(|csi| attaches(&csi.driver)) else { return };
    for pod in users.pods.iter().filter(|pod| pod.phase != Phase::Pending) {
        let key = ATTACHMENTS.key("", Attachment::name_for(csi, &pod.node_name));
        if draft.copy.object(&key).is_none() {
            let source = json!({"persistentVolumeName": volume.name()});
            let attachment = json!({
                "metadata": {"finalizers": [ATTACHER_FINALIZER]},
                "spec": {"attacher": csi.driver, "nodeName": pod.node_name, "source": source},
                "status": {"attached": true},
            });
            draft.stand_in(&key, attachment);
        }
    }
}
