//! Gives each StatefulSet and DaemonSet the ControllerRevision that its pods name, so that it does not roll them.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::{Labels, Object, Resource, Text};
use serde_json::{Value, json};

use crate::draft::Draft;
use crate::owners::{Families, GENERATION_ANNOTATION, GENERATION_LABEL, Pod, template_of};

/// For pods that name no revision.
const ANY_HASH: &str = "imported";

pub fn complete(draft: &mut Draft, families: &Families) {
    let mut latest = BTreeMap::<Text, (i64, Text)>::new();
    for revision in draft.all(Resource::CONTROLLER_REVISIONS) {
        let found = (revision.to_value()["revision"].int(), revision.name().clone());
        if let Some(owner) = revision.meta.controller() {
            let known = latest.entry(owner.uid.clone()).or_default();
            *known = found.max(known.clone());
        }
    }
    for object in [Resource::STATEFUL_SETS, Resource::DAEMON_SETS].map(|resource| draft.all(resource)).concat() {
        let pods = families.get(&object.meta.uid).map_or(&[][..], Vec::as_slice);
        let set = Set { manifest: object.to_value(), latest: latest.remove(&object.meta.uid), object, pods };
        // Otherwise its template has changed since its controller last looked.
        if [0, set.object.meta.generation].contains(&set.manifest["status"]["observedGeneration"].int()) {
            match set.object.key.resource {
                Resource::STATEFUL_SETS => set.complete_stateful(draft),
                _ => set.complete_daemon(draft),
            }
        }
    }
}

struct Set<'a> {
    object: Arc<Object>,
    manifest: Value,
    /// The number and the name of its latest revision.
    latest: Option<(i64, Text)>,
    pods: &'a [Pod],
}

fn revision_of(pod: &Pod) -> Option<&str> {
    pod.meta().labels.get(Labels::REVISION).map(Text::as_str)
}

impl Set<'_> {
    fn complete_stateful(&self, draft: &mut Draft) {
        let (status, any) = (&self.manifest["status"], format!("{}-{ANY_HASH}", self.object.name()));
        let update = status["updateRevision"].as_str().or(self.latest.as_ref().map(|(_, name)| name.as_str()));
        let update = update.or_else(|| self.pods.iter().rev().find_map(revision_of)).unwrap_or(&any);
        let current = status["currentRevision"].text();
        let is_lacking = draft.copy.object(&self.key_of(current)).is_none() && current != update;
        if let Some(old) = self.pods.iter().find(|pod| is_lacking && revision_of(pod) == Some(current)) {
            self.record(draft, current, template_of(&old.object), 0);
        }
        self.record(draft, update, self.manifest["spec"]["template"].clone(), 1);
        self.label_pods(draft, update);
    }

    fn complete_daemon(&self, draft: &mut Draft) {
        let template = self.manifest["spec"]["template"].clone();
        if let Some((_, name)) = &self.latest {
            return self.record(draft, name, template, 1);
        }
        // It is zero where the snapshot did not say.
        let generation =
            self.manifest["metadata"]["annotations"][GENERATION_ANNOTATION].as_str().filter(|it| *it != "0");
        let is_current =
            |pod: &&Pod| pod.meta().labels.get(GENERATION_LABEL).zip(generation).is_none_or(|(a, b)| a == b);
        if let Some(newest) = self.pods.iter().rfind(is_current) {
            let hash = revision_of(newest).unwrap_or(ANY_HASH);
            self.record(draft, &format!("{}-{hash}", self.object.name()), template, 1);
            self.label_pods(draft, hash);
        }
    }

    fn key_of(&self, revision: &str) -> coracle_model::Key {
        Resource::CONTROLLER_REVISIONS.key(self.object.namespace().clone(), revision)
    }

    /// One that was copied gets the template too: no schema covers its data, which may so lack today's defaults.
    fn record(&self, draft: &mut Draft, name: &str, mut template: Value, beyond_latest: i64) {
        let (key, mut labels) = (self.key_of(name), template["metadata"]["labels"].clone());
        template.set("$patch", "replace");
        let data = json!({"spec": {"template": template}});
        if draft.copy.object(&key).is_some() {
            return draft.edit(&key, |revision| revision.set("data", data));
        }
        let is_daemon = self.object.key.resource == Resource::DAEMON_SETS;
        let hash = name.strip_prefix(&format!("{}-", self.object.name())).unwrap_or(name);
        labels.set(if is_daemon { Labels::REVISION } else { "controller.kubernetes.io/hash" }, hash);
        let number = self.latest.as_ref().map_or(1, |(number, _)| *number).saturating_add(beyond_latest);
        let metadata = json!({"labels": labels, "ownerReferences": [self.object.as_controller()]});
        draft.stand_in(&key, json!({"metadata": metadata, "revision": number, "data": data}));
    }

    fn label_pods(&self, draft: &mut Draft, revision: &str) {
        for pod in self.pods.iter().filter(|pod| revision_of(pod).is_none()) {
            draft.edit(pod.key(), |pod| pod.at("metadata").at("labels").set(Labels::REVISION, revision));
        }
    }
}
