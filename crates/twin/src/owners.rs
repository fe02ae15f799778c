//! Stands in for the ReplicaSets, StatefulSets and DaemonSets that the snapshot lacks, so that evicted pods come back.

use std::collections::{BTreeMap, BTreeSet};

use coracle_model::fleet::GROUP_LABEL;
use coracle_model::json::Json;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Key, Labels, Object, OwnerReference, Resource, Text};
use serde_json::{Value, json};

use crate::draft::{Draft, node_term};

/// A DaemonSet counts the changes of its template in the one, and its pods tell theirs in the other.
pub const GENERATION_ANNOTATION: &str = "deprecated.daemonset.template.generation";
pub const GENERATION_LABEL: &str = "pod-template-generation";
const HASH_LABEL: &str = "pod-template-hash";
/// A controller adds these to the labels of its template.
const OWN_LABELS: [&str; 4] =
    [Labels::REVISION, GENERATION_LABEL, "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"];
/// What a pod has that its template had not, or that would make a new one wait for what no twin runs.
const OWN_FIELDS: [&str; 7] =
    ["nodeName", "priority", "preemptionPolicy", "overhead", "ephemeralContainers", "readinessGates", "schedulerName"];

pub type Pod = Typed<PodState>;
/// By UID, the pods of each controller, from the oldest on.
pub type Families = BTreeMap<Text, Vec<Pod>>;

pub fn families(draft: &Draft) -> Families {
    let mut families = Families::new();
    for pod in draft.copy.list::<PodState>("") {
        if let Some(uid) = pod.meta().controller().map(|owner| owner.uid.clone()) {
            families.entry(uid).or_default().push(pod);
        }
    }
    families.values_mut().for_each(|pods| pods.sort_by_key(|pod| pod.meta().creation_timestamp));
    families
}

pub fn stand_in(draft: &mut Draft, families: &Families) {
    let mut families = Vec::from_iter(families.values().filter_map(|pods| Some((pods.last()?, pods))));
    // Of a Deployment's sets, the one with the newest pod is taken for the current.
    families.sort_by_key(|(newest, _)| std::cmp::Reverse(newest.meta().creation_timestamp));
    let mut served = BTreeSet::new();
    for (newest, pods) in families {
        let Some(reference) = newest.meta().controller().filter(|it| it.api_version == "apps/v1") else { continue };
        let resource = match reference.kind.as_str() {
            "ReplicaSet" => Resource::REPLICA_SETS,
            "StatefulSet" => Resource::STATEFUL_SETS,
            "DaemonSet" => Resource::DAEMON_SETS,
            _ => continue,
        };
        let key = resource.key(newest.key().namespace.clone(), reference.name.clone());
        let Some(mut set) = draft.is_unseen(&key).then(|| any_set(reference, pods)).flatten() else { continue };
        match resource {
            Resource::REPLICA_SETS => join_deployment(draft, &key, &mut set, &mut served),
            Resource::STATEFUL_SETS => make_stateful(draft, &mut set, newest, pods),
            _ => make_daemon(draft, &mut set, pods),
        }
        draft.stand_in(&key, set);
    }
}

/// The template that a pod seems to have come from.
pub fn template_of(pod: &Object) -> Value {
    let mut pod = pod.to_value();
    let (mut metadata, mut spec) = (pod.remove("metadata"), pod.remove("spec"));
    OWN_LABELS.iter().for_each(|key| drop(metadata.at("labels").remove(key)));
    OWN_FIELDS.iter().for_each(|field| drop(spec.remove(field)));
    json!({"metadata": {"labels": metadata.remove("labels"), "annotations": metadata.remove("annotations")}, "spec": spec})
}

/// Nothing if the pods have no label in common to be selected by. Fields that its kind lacks are dropped later.
fn any_set(reference: &OwnerReference, pods: &[Pod]) -> Option<Value> {
    let newest = pods.last()?;
    let is_shared = |(key, value): &(&Text, &Text)| {
        !OWN_LABELS.contains(&key.as_str()) && pods.iter().all(|pod| pod.meta().labels.get(key) == Some(value))
    };
    let labels =
        Some(BTreeMap::from_iter(newest.meta().labels.iter().filter(is_shared))).filter(|it| !it.is_empty())?;
    let mut template = template_of(&newest.object);
    template.at("metadata").set("labels", json!(labels));
    let active = pods.iter().filter(|pod| pod.is_active()).count();
    let ready = pods.iter().filter(|pod| pod.is_active() && pod.ready).count();
    let revision = |pod: &Pod| pod.meta().labels.get(Labels::REVISION).cloned();
    // A rollout that was under way cannot be told from one that was held.
    let strategy = pods.iter().any(|pod| revision(pod) != revision(newest)).then(|| json!({"type": "OnDelete"}));
    Some(json!({
        "metadata": {
            "uid": reference.uid, "labels": labels, "generation": 1, "creationTimestamp": pods.first()?.meta().creation_timestamp,
        },
        "spec": {"replicas": active, "selector": {"matchLabels": labels}, "template": template, "updateStrategy": strategy},
        "status": {
            "observedGeneration": 1, "replicas": active, "fullyLabeledReplicas": active, "readyReplicas": ready,
            "availableReplicas": ready, "desiredNumberScheduled": active, "currentNumberScheduled": active,
            "updatedNumberScheduled": active, "numberReady": ready, "numberAvailable": ready,
        },
    }))
}

/// A set is named for its Deployment. The first that is `served` to each gets its template, so that it does not roll.
fn join_deployment(draft: &Draft, key: &Key, set: &mut Value, served: &mut BTreeSet<Key>) {
    const REVISION: &str = "deployment.kubernetes.io/revision";
    let owner = key.name.rsplit_once('-').map(|(name, _)| Resource::DEPLOYMENTS.key(key.namespace.clone(), name));
    let Some(owner) = owner.and_then(|owner| draft.copy.object(&owner)) else { return };
    set.at("metadata").push_to("ownerReferences", json!(owner.as_controller()));
    let mut deployment = owner.to_value();
    let status = &deployment["status"];
    // A paused one may have a template of which there is no pod.
    let has_begun = status["updatedReplicas"].int() > 0 || status["replicas"].int() == 0;
    if has_begun && served.insert(owner.key.clone()) {
        let (hash, spec) = (set["metadata"]["labels"][HASH_LABEL].clone(), deployment.at("spec"));
        spec.at("template").at("metadata").at("labels").set(HASH_LABEL, hash.clone());
        spec.at("selector").at("matchLabels").set(HASH_LABEL, hash);
        ["template", "selector", "minReadySeconds"].iter().for_each(|it| set.at("spec").set(it, spec.remove(it)));
        set.at("metadata").at("annotations").set(REVISION, deployment["metadata"]["annotations"][REVISION].clone());
    }
}

fn make_stateful(draft: &Draft, set: &mut Value, model: &Pod, pods: &[Pod]) {
    let ordinals =
        BTreeSet::<u16>::from_iter(pods.iter().filter_map(|pod| pod.name().rsplit('-').next()?.parse().ok()));
    let spec = set.at("spec");
    spec.set("replicas", ordinals.last().map_or(0, |last| u32::from(*last) + 1));
    let pod = spec.at("template").at("spec");
    pod.remove("hostname");
    let (service, volumes) = (pod.remove("subdomain"), pod.remove("volumes"));
    spec.set("serviceName", service);
    for volume in volumes.items() {
        let claim = format!("{}-{}", volume["name"].text(), model.name());
        if volume["persistentVolumeClaim"]["claimName"] != claim {
            spec.at("template").at("spec").push_to("volumes", volume.clone());
            continue;
        }
        let known = draft.copy.object(&Resource::PERSISTENT_VOLUME_CLAIMS.key(model.key().namespace.clone(), claim));
        let mut wish = known.map_or_else(crate::storage::any_claim, |claim| claim.to_value().remove("spec"));
        wish.remove("volumeName");
        spec.push_to("volumeClaimTemplates", json!({"metadata": {"name": volume["name"]}, "spec": wish}));
    }
}

/// A daemon's pod has lost the node affinity of its template. So the set keeps to the groups and the nodes that have one.
fn make_daemon(draft: &Draft, set: &mut Value, pods: &[Pod]) {
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    let generation = pods.last().and_then(|newest| newest.meta().labels.get(GENERATION_LABEL));
    set.at("metadata").at("annotations").set(GENERATION_ANNOTATION, generation.map(Text::as_str));
    let hosts = BTreeSet::from_iter(pods.iter().map(|pod| match pod.node_name.as_str() {
        "" => {
            let affinity = &pod.object.to_value()["spec"]["affinity"]["nodeAffinity"];
            affinity[REQUIRED]["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].text().into()
        }
        _ => pod.node_name.clone(),
    }));
    let (with, without): (Vec<_>, Vec<_>) =
        draft.copy.objects(Resource::NODES, "").partition(|it| hosts.contains(it.name()));
    let groups = BTreeSet::from_iter(with.iter().filter_map(|node| node.meta.labels.get(GROUP_LABEL)));
    let mut term = node_term(GROUP_LABEL, json!(groups));
    for node in without.iter().filter(|node| node.meta.labels.get(GROUP_LABEL).is_some_and(|it| groups.contains(it))) {
        term.push_to("matchFields", json!({"key": "metadata.name", "operator": "NotIn", "values": [node.name()]}));
    }
    let required = (!without.is_empty() && !groups.is_empty()).then(|| json!({"nodeSelectorTerms": [term]}));
    set.at("spec").at("template").at("spec").at("affinity").at("nodeAffinity").set(REQUIRED, required);
}
