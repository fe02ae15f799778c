//! Turns kOps' Cluster and InstanceGroups into coracle's, and says what it has not used.

mod autoscaler;
mod group;
mod shapes;
mod sizes;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeSet;

use coracle_model::json::Json;
use coracle_model::{fleet, names};
use serde_json::{Value, json};

use super::{Manifest, ManifestError};

const GROUP: &str = "kops.k8s.io";
const CLUSTER_LABEL: &str = "kops.k8s.io/cluster";
/// What `kops get` prints, now and before the group had a domain.
const VERSIONS: [&str; 2] = ["kops.k8s.io/v1alpha2", "kops/v1alpha2"];
/// kOps prints the scheduler's file with a cluster that has one.
const SCHEDULER_FILE: &str = "KubeSchedulerConfiguration";
/// The roles whose machines run no workload.
const NO_NODES: [&str; 4] = ["Bastion", "Etcd", "KubeControllerManager", "Scheduler"];

impl Manifest {
    pub fn is_from_kops(object: &Value) -> bool {
        let group = object["apiVersion"].text().split_once('/').map(|(group, _)| group);
        matches!(group, Some(GROUP | "kops")) || object["kind"] == SCHEDULER_FILE
    }

    /// The same manifests, with coracle's kinds in place of kOps'. A group takes its zones and defaults from a Cluster
    /// among them. Where kOps' kinds are defined or `is_served` has them, they are custom resources, and stay.
    pub fn translate_kops(
        manifests: &[Self],
        is_served: impl Fn(&str, &str) -> bool,
    ) -> Result<Cow<'_, [Self]>, ManifestError> {
        let defines =
            |it: &Self| it.object["kind"] == "CustomResourceDefinition" && it.object["spec"]["group"] == GROUP;
        let is_foreign = |Self { object, .. }: &Self| {
            Self::is_from_kops(object) && !is_served(object["apiVersion"].text(), object["kind"].text())
        };
        if !manifests.iter().any(is_foreign) || manifests.iter().any(defines) {
            return Ok(manifests.into());
        }
        let (theirs, others): (Vec<_>, Vec<_>) = manifests.iter().cloned().partition(is_foreign);
        Ok([translate(theirs)?, others].concat().into())
    }
}

fn translate(manifests: Vec<Manifest>) -> Result<Vec<Manifest>, ManifestError> {
    let (mut cluster, mut groups, mut left_out) = (None, Vec::new(), Vec::new());
    for manifest in manifests {
        match manifest.object["kind"].text() {
            "Cluster" if cluster.is_some() => return Err(manifest.faults([("", "there can be only one Cluster")])),
            "Cluster" => cluster = Some(Draft::of(manifest)?),
            "InstanceGroup" if NO_NODES.contains(&manifest.object["spec"]["role"].text()) => left_out.push(manifest),
            "InstanceGroup" => groups.push(Draft::of(manifest)?),
            "Keyset" | "SSHCredential" | SCHEDULER_FILE => left_out.push(manifest),
            _ => return Err(manifest.faults([("kind", "of kOps' kinds, coracle reads Cluster and InstanceGroup")])),
        }
    }
    let shared = cluster.as_mut().map(group::Shared::take);
    for draft in &mut groups {
        let owner = draft.manifest.object["metadata"]["labels"][CLUSTER_LABEL].text().to_owned();
        if let Some(cluster) = cluster.as_ref().filter(|cluster| !owner.is_empty() && owner != cluster.name) {
            draft
                .remark(format_args!("it is labelled as a group of {owner}, and is taken for one of {}", cluster.name));
        }
        group::translate(draft, shared.as_ref())?;
    }
    if let Some(cluster) = &mut cluster {
        autoscaler::translate(cluster, &mut groups);
        cluster.manifest.remarks.extend(list_unused(&cluster.subject(), cluster.unused()));
    }
    // Groups mostly have the same fields, so one warning covers them all.
    let subject = if let [only] = &groups[..] { only.subject() } else { format!("{} InstanceGroups", groups.len()) };
    let unused = list_unused(&subject, groups.iter().flat_map(Draft::unused));
    groups.iter_mut().take(1).for_each(|first| first.manifest.remarks.extend(unused.clone()));

    let mut made = cluster.into_iter().chain(groups).map(Draft::finish).collect::<Result<Vec<_>, _>>()?;
    let omission = Vec::from_iter(left_out.iter().map(describe)).join(", ");
    match (made.first_mut(), left_out.first()) {
        (Some(first), Some(_)) => first.remarks.push(format!("left out: {omission}")),
        (None, Some(first)) => return Err(first.faults([("", "coracle has no use for this by itself")])),
        (_, None) => {}
    }
    Ok(made)
}

fn describe(Manifest { object, .. }: &Manifest) -> String {
    let role = object["spec"]["role"].as_str().map(|role| format!("({role})")).unwrap_or_default();
    let words = [object["kind"].text(), object["metadata"]["name"].text(), &role];
    Vec::from_iter(words.into_iter().filter(|word| !word.is_empty())).join(" ")
}

fn list_unused(subject: &str, fields: impl Iterator<Item = String>) -> Option<String> {
    let fields = Vec::from_iter(BTreeSet::from_iter(fields));
    (!fields.is_empty()).then(|| format!("{subject}: not used: {}", fields.join(", ")))
}

/// An object on its way. A field is taken out of `theirs` as it is used, so that the rest can be listed.
struct Draft {
    manifest: Manifest,
    name: String,
    theirs: Value,
    ours: Value,
}

impl Draft {
    fn of(manifest: Manifest) -> Result<Self, ManifestError> {
        let object = &manifest.object;
        let (name, mut theirs) = (object["metadata"]["name"].text().to_owned(), object["spec"].clone());
        let known = ["apiVersion", "kind", "metadata", "spec", "status"];
        if !VERSIONS.contains(&object["apiVersion"].text()) {
            return Err(manifest.faults([("apiVersion", format!("coracle reads {}", VERSIONS[0]))]));
        } else if let Some((stray, _)) = object.members().find(|(member, _)| !known.contains(&member.as_str())) {
            return Err(manifest.faults([(stray.as_str(), "unknown field")]));
        } else if name.is_empty() {
            return Err(manifest.faults([("metadata.name", "Required value")]));
        } else if let faults @ [_, ..] = &shapes::faults(object)[..] {
            return Err(manifest.faults(faults.iter().map(|(field, fault)| (field.as_str(), fault))));
        }
        match &mut theirs {
            Value::Object(fields) => fields.retain(|_, value| !value.is_null()),
            Value::Null => theirs = json!({}),
            _ => return Err(manifest.faults([("spec", "must be a map")])),
        }
        Ok(Self { manifest, name, theirs, ours: json!({}) })
    }

    fn subject(&self) -> String {
        format!("{} {}", self.manifest.object["kind"].text(), self.name)
    }

    fn remark(&mut self, remark: impl std::fmt::Display) {
        self.manifest.remarks.push(format!("{}: {remark}", self.subject()));
    }

    /// Takes a field of a field, which is left alone unless it is a map.
    fn take(&mut self, outer: &str, inner: &str) -> Value {
        self.theirs.get_mut(outer).and_then(|it| it.as_object_mut()?.remove(inner)).unwrap_or_default()
    }

    /// A field that was used in part is listed by its other parts.
    fn unused(&self) -> impl Iterator<Item = String> {
        self.theirs.members().flat_map(|(name, rest)| match *rest == self.manifest.object["spec"][name] {
            true => vec![name.clone()],
            false => rest.members().map(|(part, _)| format!("{name}.{part}")).collect(),
        })
    }

    fn finish(self) -> Result<Manifest, ManifestError> {
        let Self { mut manifest, name, ours, .. } = self;
        let mut metadata = json!({"name": name});
        for member in ["labels", "annotations"] {
            metadata.set(member, manifest.object["metadata"][member].clone());
        }
        // kOps writes it even where its cluster's name is too long for a label.
        if !names::label_value(metadata["labels"][CLUSTER_LABEL].text()).is_empty() {
            metadata.at("labels").remove(CLUSTER_LABEL);
        }
        let kind = manifest.object["kind"].take();
        manifest.object = json!({"apiVersion": fleet::API_VERSION, "kind": kind, "metadata": metadata, "spec": ours});
        manifest.check_schema().map(|()| manifest)
    }
}
