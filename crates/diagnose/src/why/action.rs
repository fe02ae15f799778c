//! A change in two forms that must agree: commands for the user, and edits for a trial.

use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::views::Taint;
use coracle_model::{Key, Object, Resource};
use serde_json::{Value, json};

use super::stage::Stage;
use super::workloads::{self, REPLICATED};
use crate::kind::POD_AUTOSCALERS;
use crate::{Group, Origin};

/// What a Job's controller has put on it and its template, and refuses on a new one.
const JOB_UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];

#[derive(Clone, Default)]
pub struct Action {
    pub commands: Vec<String>,
    pub edits: Vec<Edit>,
}

#[derive(Clone)]
pub enum Edit {
    /// A strategic merge patch.
    Patch(Key, Value),
    /// A strategic merge patch for a pod, made to the template of this pod and its siblings.
    Template(Key, Value),
    Scale(Key, i64),
    Delete(Key),
    Create(Resource, Value),
    /// The group as it is to be, with as many new nodes as its target asks for.
    Group(Box<Group>),
}

impl Action {
    /// A command that both have is run only in its later place.
    pub fn and(mut self, other: Self) -> Self {
        self.commands.retain(|command| !other.commands.contains(command));
        self.commands.extend(other.commands);
        self.edits.extend(other.edits);
        self
    }

    fn new(command: String, edit: Edit) -> Self {
        Self { commands: vec![command], edits: vec![edit] }
    }

    /// A command that only shows something, or whose effect no trial knows.
    pub fn command(command: String) -> Self {
        Self { commands: vec![command], edits: Vec::new() }
    }
}

impl FromIterator<Self> for Action {
    fn from_iter<I: IntoIterator<Item = Self>>(actions: I) -> Self {
        let (commands, edits): (Vec<_>, Vec<_>) = actions.into_iter().map(|it| (it.commands, it.edits)).unzip();
        Self { commands: commands.concat(), edits: edits.concat() }
    }
}

pub fn shell<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let quote = |word: &str| {
        let is_plain =
            !word.is_empty() && word.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_./=:,".contains(&it));
        if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    Vec::from_iter(words.into_iter().map(quote)).join(" ")
}

impl Stage {
    pub fn kubectl(&self, namespace: &str, words: &[&str]) -> String {
        let context = self.snapshot.context.iter().flat_map(|context| ["--context", context]);
        let namespace = ["-n", namespace].into_iter().filter(|_| !namespace.is_empty());
        shell(["kubectl"].into_iter().chain(context).chain(namespace).chain(words.iter().copied()))
    }

    /// Such as `kubectl -n shop describe deployment/web`, and then `rest`.
    pub fn kubectl_on(&self, verb: &str, key: &Key, rest: &[&str]) -> String {
        let group = key.resource.group();
        let is_ambiguous = group.contains('.') && !group.ends_with(".k8s.io");
        let kind = self.subject(key).kind.to_lowercase();
        let target = if is_ambiguous { format!("{kind}.{group}/{}", key.name) } else { format!("{kind}/{}", key.name) };
        self.kubectl(&key.namespace, &[&Vec::from_iter(verb.split(' '))[..], &[&target], rest].concat())
    }

    /// Only built-in kinds take a strategic patch, so one for any other must name no list item.
    pub fn patch(&self, key: &Key, patch: Value) -> Action {
        let (text, group) = (patch.to_string(), key.resource.group());
        let words = if group.contains('.') { vec!["--type=merge", "-p", &text] } else { vec!["-p", &text] };
        Action::new(self.kubectl_on("patch", key, &words), Edit::Patch(key.clone(), patch))
    }

    /// For a field that cannot change.
    pub fn recreate(&self, key: &Key, patch: Value) -> Action {
        let pipeline = [
            self.kubectl_on("get", key, &["-o", "json"]),
            shell(["kubectl", "patch", "--local", "-f", "-", "-o", "json", "-p", &patch.to_string()]),
            self.kubectl("", &["replace", "--force", "-f", "-"]),
        ];
        Action::new(pipeline.join(" | "), Edit::Patch(key.clone(), patch))
    }

    /// Makes an object like `key` under another name, without its labels and annotations.
    pub fn copy(&self, key: &Key, name: &str) -> Action {
        let (mut copy, metadata) = (self.manifest(key), json!({"name": name}));
        let patch = json!([{"op": "replace", "path": "/metadata", "value": metadata}]).to_string();
        copy.set("metadata", metadata);
        let pipeline = [
            self.kubectl_on("get", key, &["-o", "json"]),
            shell(["kubectl", "patch", "--local", "-f", "-", "-o", "json", "--type=json", "-p", &patch]),
            self.kubectl("", &["create", "-f", "-"]),
        ];
        Action::new(pipeline.join(" | "), Edit::Create(key.resource, copy))
    }

    pub fn annotate(&self, key: &Key, name: &str, value: &str) -> Action {
        let command = self.kubectl_on("annotate", key, &["--overwrite", &format!("{name}={value}")]);
        Action::new(command, Edit::Patch(key.clone(), json!({"metadata": {"annotations": {name: value}}})))
    }

    pub fn label(&self, key: &Key, name: &str, value: &str) -> Action {
        let command = self.kubectl_on("label", key, &["--overwrite", &format!("{name}={value}")]);
        Action::new(command, Edit::Patch(key.clone(), json!({"metadata": {"labels": {name: value}}})))
    }

    pub fn remove(&self, key: &Key) -> Action {
        Action::new(self.kubectl_on("delete", key, &[]), Edit::Delete(key.clone()))
    }

    pub fn scale(&self, family: &Key, replicas: i64) -> Action {
        let command = self.kubectl_on("scale", family, &[&format!("--replicas={replicas}")]);
        self.pod_autoscaler_at(family, replicas).and(Action::new(command, Edit::Scale(family.clone(), replicas)))
    }

    /// Keeps the family's HorizontalPodAutoscaler, if it has one, from going back to the present replicas.
    fn pod_autoscaler_at(&self, family: &Key, replicas: i64) -> Action {
        let kind = self.subject(family).kind;
        let bounded = |autoscaler: &Arc<Object>| {
            let spec = autoscaler.to_value().remove("spec");
            let (target, min, max) =
                (&spec["scaleTargetRef"], spec["minReplicas"].as_i64().unwrap_or(1), spec["maxReplicas"].int());
            let is_its = target["kind"] == kind.as_str() && target["name"] == family.name.as_str();
            is_its.then(|| {
                let is_more = replicas > workloads::replicas_of(self, family);
                let (min, max) =
                    if is_more { (min.max(replicas), max.max(replicas)) } else { (min.min(replicas), replicas) };
                self.patch(&autoscaler.key, json!({"spec": {"minReplicas": min, "maxReplicas": max}}))
            })
        };
        self.snapshot.objects(POD_AUTOSCALERS, &family.namespace).filter_map(bounded).collect()
    }

    pub fn uncordon(&self, node: &str) -> Action {
        let key = Resource::NODES.key("", node);
        let taints = self.manifest(&key)["spec"]["taints"].items().to_vec();
        let kept = Vec::from_iter(taints.into_iter().filter(|it| it["key"] != Taint::UNSCHEDULABLE));
        let patch = json!({"spec": {"unschedulable": null, "taints": kept}});
        Action::new(self.kubectl("", &["uncordon", node]), Edit::Patch(key, patch))
    }

    /// What the template of this pod says, or else the pod: admission may have added to it.
    pub fn template_of(&self, pod: &Key) -> Value {
        let template = self.manifest(&self.family_of(pod)).remove("spec").remove("template");
        if template["spec"].is_object() { template } else { self.manifest(pod) }
    }

    /// Makes `patch`, which is written for a pod, to whatever makes this pod, and has stuck pods made anew.
    pub fn change_template(&self, pod: &Key, patch: Value) -> Action {
        let family = self.family_of(pod);
        let wrapped = json!({"spec": {"template": patch}});
        let commands = match family.resource {
            Resource::PODS if self.snapshot.object(pod).is_some_and(|it| it.meta.controller().is_some()) => Vec::new(),
            Resource::PODS => {
                let mut unbound = patch.clone();
                // Unless it is a user's, the node is the scheduler's to choose again.
                if self.placeable(pod).is_some_and(|it| !it.node_name.is_empty()) {
                    unbound.at("spec").at("nodeName");
                }
                self.recreate(pod, unbound).commands
            }
            Resource::JOBS => self.change_job(&family, wrapped),
            resource if REPLICATED.contains(&resource) => {
                self.patch(&family, wrapped).and(self.unstick(&family)).commands
            }
            _ => Vec::new(),
        };
        Action { commands, edits: vec![Edit::Template(pod.clone(), patch)] }
    }

    /// Deletes the pods that are not ready, where their controller would not replace them after a change.
    fn unstick(&self, family: &Key) -> Action {
        let is_rolled = family.resource == Resource::DEPLOYMENTS
            || family.resource == Resource::DAEMON_SETS
                && self.manifest(family)["spec"]["updateStrategy"]["type"] != "OnDelete";
        let pods = if is_rolled { Vec::new() } else { self.family(family) };
        let stuck = Vec::from_iter(pods.iter().filter(|it| it.is_active() && !it.ready).map(|it| it.name().as_str()));
        match stuck.is_empty() {
            true => Action::default(),
            false => Action::command(self.kubectl(&family.namespace, &[&["delete", "pod"], &stuck[..]].concat())),
        }
    }

    /// A Job's template cannot change.
    fn change_job(&self, job: &Key, mut patch: Value) -> Vec<String> {
        let schedule = self.snapshot.object(job).and_then(|it| it.meta.controller()).filter(|it| it.kind == "CronJob");
        let schedule = schedule.map(|it| Resource::CRON_JOBS.key(job.namespace.clone(), it.name.clone()));
        let for_later = schedule.map(|it| self.patch(&it, json!({"spec": {"jobTemplate": patch}}))).unwrap_or_default();
        if !self.manifest(job)["spec"]["manualSelector"].is_true() {
            patch.at("spec").at("selector");
            for label in JOB_UID_LABELS {
                patch.at("metadata").at("labels").at(label);
                patch.at("spec").at("template").at("metadata").at("labels").at(label);
            }
        }
        for_later.and(self.recreate(job, patch)).commands
    }

    /// `changed` differs from the group of its name in its bounds, target and zones alone.
    pub fn change_group(&self, changed: Group) -> Action {
        let (known, mut spec) = (self.group(&changed.name), json!({}));
        let (old, new) = (known.and_then(|it| it.bounds), changed.bounds);
        spec.set("minSize", new.map(|it| it.0).filter(|min| Some(*min) != old.map(|it| it.0)));
        spec.set("maxSize", new.map(|it| it.1).filter(|max| Some(*max) != old.map(|it| it.1)));
        let has_new_zones = known.is_some_and(|it| it.zones != changed.zones);
        let commands = match changed.origin {
            Origin::Coracle => {
                spec.set("zones", has_new_zones.then(|| json!(changed.zones)));
                self.patch(&Resource::INSTANCE_GROUPS.key("", changed.name.clone()), json!({"spec": spec})).commands
            }
            // A zone needs a subnet, which only its owner can choose.
            Origin::Kops if !has_new_zones => {
                let settings = Vec::from_iter(spec.members().map(|(field, size)| format!("--set=spec.{field}={size}")));
                let edit = ["kops", "edit", "instancegroup", &changed.name].into_iter();
                vec![shell(edit.chain(settings.iter().map(String::as_str))), "kops update cluster --yes".to_owned()]
            }
            _ => Vec::new(),
        };
        Action { commands, edits: vec![Edit::Group(Box::new(changed))] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_stays_one_word_in_a_shell() {
        let words = ["a=b/c", "", "it's $(here)", "{\"a\":1}", "#x;y"];
        assert_eq!(shlex::split(&shell(words)).unwrap(), words);
    }
}
