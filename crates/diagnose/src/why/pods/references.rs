//! ConfigMaps and Secrets that a pod needs and lacks.

use coracle_model::fleet::SIMULATED_LABEL;
use coracle_model::json::Json;
use coracle_model::{Key, Resource};
use serde_json::Value;

use super::Patient;
use crate::why::action::Action;
use crate::why::prose;
use crate::why::trouble::Cause;

impl Patient<'_> {
    /// Reads a kubelet's complaint, which holds even where the snapshot has no such objects.
    pub(super) fn missing_reference(&self, complaint: &str) -> Option<Cause> {
        let key = |kind: &str, name: &str| {
            let resource = [("configmap", Resource::CONFIG_MAPS), ("secret", Resource::SECRETS)]
                .into_iter()
                .find(|it| kind.eq_ignore_ascii_case(it.0))?
                .1;
            Some(resource.key(self.object.namespace().clone(), name.trim_matches('"').rsplit('/').next()?))
        };
        match Vec::from_iter(complaint.split_whitespace()).as_slice() {
            [.., kind, name, "not", "found"] => Some(self.absence(&key(kind, name)?)),
            [.., "couldn't", "find", "key", item, "in", kind, name] => {
                let (key, name) = key(kind, name).map(|key| (key.clone(), self.stage.name(&key)))?;
                let data = self.stage.manifest(&key).remove("data");
                let nearest = prose::nearest(item, data.members().map(|(key, _)| key.as_str())).map(str::to_owned);
                let message =
                    format!("{name} has no key {item}, which pod {} needs{}", self.name(), prose::suggestion(&nearest));
                Some(Cause::new(&key, "MissingKey", message).at(format!("data.{item}")))
            }
            _ => None,
        }
    }

    /// What its volumes need and the snapshot is sure to lack.
    pub(super) fn missing_volume_sources(&self) -> Vec<Cause> {
        let needs = |source: &Value| {
            let named = [(Resource::CONFIG_MAPS, &source["configMap"]), (Resource::SECRETS, &source["secret"])];
            let needed = named.into_iter().filter(|(_, it)| it.is_object() && !it["optional"].is_true());
            Vec::from_iter(needed.map(|(resource, it)| {
                resource.key(self.object.namespace().clone(), it.get("secretName").unwrap_or(&it["name"]).text())
            }))
        };
        let volumes = self.manifest["spec"]["volumes"].items().iter();
        let sources = volumes.flat_map(|volume| volume["projected"]["sources"].items().iter().chain([volume]));
        // Every pod has this one, and a dump of a user's own objects seldom does.
        let needed = sources.flat_map(needs).filter(|key| key.name != "kube-root-ca.crt");
        needed.filter(|key| self.stage.lacks(key)).map(|key| self.absence(&key)).collect()
    }

    fn absence(&self, key: &Key) -> Cause {
        let stage = self.stage;
        if stage.snapshot.object(key).is_some() {
            return Cause::passing(
                key,
                format!("{} exists now, and pod {} is yet to see it", stage.name(key), self.name()),
            );
        }
        let others = || stage.snapshot.objects(key.resource, "").map(|it| &it.key);
        let nearest =
            prose::nearest(&key.name, others().filter(|it| it.namespace == key.namespace).map(|it| it.name.as_str()));
        let message = format!(
            "{} does not exist, and pod {} needs it{}",
            stage.name(key),
            self.name(),
            prose::suggestion(&nearest.map(str::to_owned))
        );
        let elsewhere = others()
            .find(|it| it.name == key.name)
            .map(|it| format!("Namespace {} has one of that name, but a pod sees only its own", it.namespace));
        let kind: &[&str] = if key.resource == Resource::SECRETS { &["secret", "generic"] } else { &["configmap"] };
        let create =
            stage.kubectl(&key.namespace, &[&["create"], kind, &[&key.name, "--from-literal=KEY=VALUE"]].concat());
        let cause = Cause::new(key, "MissingReference", message)
            .detail(elsewhere)
            .advise("Create it, with the keys that the pod reads", Action::command(create));
        let node = Resource::NODES.key("", self.manifest["spec"]["nodeName"].text());
        match stage.snapshot.object(&node).is_some_and(|node| node.meta.labels.contains(SIMULATED_LABEL)) {
            true => cause
                .detail([
                    "The node is simulated: if a hook, a Job or an operator is to write it, no process runs that would"
                        .to_owned(),
                ])
                .advise(
                    "Or let simulated pods start without: set spec.skipMissingReferences in the Cluster object",
                    Action::default(),
                ),
            false => cause,
        }
    }
}
