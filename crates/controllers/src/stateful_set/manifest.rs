//! The pod and the claims of one ordinal, and their names.

use coracle_model::json::Json;
use coracle_model::selector::Operator;
use coracle_model::views::Typed;
use coracle_model::{Labels, Text};
use serde_json::{Value, json};

use super::view::Set;
use crate::family::Owner;
use crate::history::Revision;
use crate::pods::{self, Pod};

pub const NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

pub fn pod_name(set: &Set, ordinal: i64) -> String {
    format!("{}-{ordinal}", set.name())
}

pub fn claim_name(set: &Set, template: &Value, ordinal: i64) -> String {
    format!("{}-{}-{ordinal}", template["metadata"]["name"].text(), set.name())
}

/// What comes before the ordinal, and the ordinal. Only one spelling of a number counts, so no two pods share one.
pub fn split_name(name: &str) -> Option<(&str, i64)> {
    let (stem, digits) = name.rsplit_once('-').filter(|(_, digits)| *digits == "0" || !digits.starts_with('0'))?;
    Some((stem, digits.parse().ok()?))
}

pub fn revision_of(pod: &Pod) -> Option<&Text> {
    pod.meta().labels.get(Labels::REVISION)
}

pub fn pod(set: &Set, revision: &Typed<Revision>, ordinal: i64) -> Value {
    let template = revision.object.to_value().at("data").at("spec").remove("template");
    let (mut pod, name) = (pods::manifest_from(&set.object, template), pod_name(set, ordinal));
    label(&mut pod, set, ordinal);
    pod.at("metadata").set("name", name.as_str());
    pod.at("metadata").at("labels").set(Labels::REVISION, revision.name().as_str());

    let spec = pod.at("spec");
    spec.set("hostname", name);
    spec.set("subdomain", set.spec.service_name.as_str());
    let mut volumes: Vec<Value> = Vec::new();
    let claimed = set.spec.volume_claim_templates.iter().map(|template| {
        let source = json!({"claimName": claim_name(set, template, ordinal)});
        json!({"name": template["metadata"]["name"], "persistentVolumeClaim": source})
    });
    for volume in claimed.chain(spec["volumes"].items().iter().cloned()) {
        if volumes.iter().all(|earlier| earlier["name"] != volume["name"]) {
            volumes.push(volume);
        }
    }
    spec.set("volumes", volumes);
    pod
}

/// Sets the labels that tell a pod from the others of its set.
pub fn label(pod: &mut Value, set: &Set, ordinal: i64) {
    let labels = pod.at("metadata").at("labels");
    labels.set(NAME_LABEL, pod_name(set, ordinal));
    labels.set(INDEX_LABEL, ordinal.to_string());
}

pub fn claim(set: &Set, template: &Value, ordinal: i64) -> Value {
    let mut metadata = template["metadata"].clone();
    metadata.set("name", claim_name(set, template, ordinal));
    metadata.set("namespace", set.key().namespace.as_str());
    for label in set.selector().requirements().iter().filter(|it| it.operator == Operator::Equals) {
        metadata.at("labels").set(&label.key, label.values.first().map(Text::as_str));
    }
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": template["spec"]})
}
