//! The ConfigMaps and Secrets that a pod's volumes and variables name, and what is amiss with them.

use std::collections::BTreeMap;

use coracle_model::fleet::Cluster;
use coracle_model::{Key, Object, Resource, Text};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Container, Workload};
use crate::disks::{self, Mounting};
use crate::{Agent, Runtime};

/// Nearly every pod mounts it. It comes with its namespace, and never in a cluster that has no certificates.
const ROOT_CA: &str = "kube-root-ca.crt";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reference {
    #[serde(alias = "secretName")]
    name: Text,
    optional: bool,
    /// For a variable.
    key: Option<Text>,
    /// For a volume.
    items: Vec<Item>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    key: Text,
}

/// A volume, a part of a projected one, an item of `envFrom`, or a variable's `valueFrom`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    name: Text,
    #[serde(alias = "configMapRef", alias = "configMapKeyRef")]
    config_map: Option<Reference>,
    #[serde(alias = "secretRef", alias = "secretKeyRef")]
    secret: Option<Reference>,
    projected: Projection,
    #[serde(alias = "ephemeral")]
    persistent_volume_claim: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Projection {
    #[serde(deserialize_with = "coracle_model::json::null_as_default")]
    sources: Vec<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Variable {
    value_from: Option<Box<Source>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Contents {
    data: BTreeMap<Text, IgnoredAny>,
    binary_data: BTreeMap<Text, IgnoredAny>,
}

/// A message for each volume that cannot be mounted. One that no container uses does not count.
pub fn mount_failures(agent: &Agent, key: &Key, pod: &Workload) -> Vec<String> {
    let failure = |volume: &Source| {
        let is_used = || pod.containers().any(|(_, it)| it.volume_mounts.iter().any(|mount| mount.name == volume.name));
        let mut sources =
            [volume].into_iter().chain(&volume.projected.sources).filter(|it| it.is_needed() && is_used());
        let problem = sources.find_map(|source| source.problem(agent, key))?;
        Some(format!("MountVolume.SetUp failed for volume {:?} : {problem}", volume.name))
    };
    pod.spec.volumes.iter().filter_map(failure).collect()
}

pub fn mount_claims(agent: &Agent, runtime: &dyn Runtime, object: &Object, pod: &Workload) -> Mounting {
    if pod.spec.volumes.iter().all(|volume| volume.persistent_volume_claim.is_none()) {
        return Mounting::default();
    }
    let uses = || pod.containers().flat_map(|(_, it)| it.volume_mounts.iter().chain(&it.volume_devices));
    disks::mount(agent, runtime, object, |name| uses().any(|used| used.name == name))
}

/// Why the container's environment cannot be made.
pub fn environment_failure(agent: &Agent, pod: &Key, container: &Container) -> Option<String> {
    let variables = container.env.iter().filter_map(|variable| variable.value_from.as_deref());
    container.env_from.iter().chain(variables).filter(|it| it.is_needed()).find_map(|it| it.problem(agent, pod))
}

impl Source {
    fn is_needed(&self) -> bool {
        self.config_map.iter().filter(|map| map.name != ROOT_CA).chain(&self.secret).any(|it| !it.optional)
    }

    /// Where there is one, the pod is queued when the object next changes.
    fn problem(&self, agent: &Agent, pod: &Key) -> Option<String> {
        let (resource, kind, missing_item, reference) = match (&self.config_map, &self.secret) {
            (Some(map), _) => (Resource::CONFIG_MAPS, "ConfigMap", "configmap references non-existent config key", map),
            (None, secret) => (Resource::SECRETS, "Secret", "references non-existent secret key", secret.as_ref()?),
        };
        let key = resource.key(pod.namespace.clone(), reference.name.clone());
        // Held from before the read, so that a change after it finds the pod waiting.
        let mut awaited = agent.awaited.lock();
        let problem = match agent.context.cache.object(&key) {
            None => format!("{} {:?} not found", kind.to_lowercase(), key.name),
            Some(_) if reference.key.is_none() && reference.items.is_empty() => return None,
            Some(object) => {
                let Contents { data, binary_data } = &*object.view();
                let is_absent = |item: &&Item| !data.contains_key(&item.key) && !binary_data.contains_key(&item.key);
                match reference.key.as_ref().filter(|name| !data.contains_key(*name)) {
                    Some(name) => format!("couldn't find key {name} in {kind} {key}"),
                    None => format!("{missing_item}: {}", reference.items.iter().find(is_absent)?.key),
                }
            }
        };
        if agent.context.cache.list::<Cluster>("").iter().any(|cluster| cluster.spec.skip_missing_references) {
            return None;
        }
        awaited.add(pod, key);
        Some(problem)
    }
}
