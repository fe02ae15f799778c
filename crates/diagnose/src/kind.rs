//! The names of a kind: in objects, in paths and on the command line.

use coracle_model::{Resource, Text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kind {
    /// Such as `Deployment`.
    pub name: Text,
    pub resource: Resource,
    pub namespaced: bool,
    pub short_names: Vec<Text>,
}

const NAMESPACED: bool = true;
const GLOBAL: bool = false;
pub const POD_AUTOSCALERS: Resource = Resource::new("horizontalpodautoscalers.autoscaling");

/// What some check reads.
const EXAMINED: &[(&str, Resource, bool, &str)] = &[
    ("Cluster", Resource::CLUSTERS, GLOBAL, ""),
    ("InstanceGroup", Resource::INSTANCE_GROUPS, GLOBAL, "ig"),
    ("Instance", Resource::INSTANCES, GLOBAL, ""),
    ("NodeFault", Resource::NODE_FAULTS, GLOBAL, ""),
    ("Node", Resource::NODES, GLOBAL, "no"),
    ("Namespace", Resource::NAMESPACES, GLOBAL, "ns"),
    ("CronJob", Resource::CRON_JOBS, NAMESPACED, "cj"),
    ("Job", Resource::JOBS, NAMESPACED, ""),
    ("Deployment", Resource::DEPLOYMENTS, NAMESPACED, "deploy"),
    ("ReplicaSet", Resource::REPLICA_SETS, NAMESPACED, "rs"),
    ("ReplicationController", Resource::REPLICATION_CONTROLLERS, NAMESPACED, "rc"),
    ("StatefulSet", Resource::STATEFUL_SETS, NAMESPACED, "sts"),
    ("DaemonSet", Resource::DAEMON_SETS, NAMESPACED, "ds"),
    ("HorizontalPodAutoscaler", POD_AUTOSCALERS, NAMESPACED, "hpa"),
    ("Pod", Resource::PODS, NAMESPACED, "po"),
    ("PodDisruptionBudget", Resource::DISRUPTION_BUDGETS, NAMESPACED, "pdb"),
    ("Service", Resource::SERVICES, NAMESPACED, "svc"),
    ("EndpointSlice", Resource::ENDPOINT_SLICES, NAMESPACED, ""),
    ("APIService", Resource::API_SERVICES, GLOBAL, ""),
    ("PersistentVolumeClaim", Resource::PERSISTENT_VOLUME_CLAIMS, NAMESPACED, "pvc"),
    ("PersistentVolume", Resource::PERSISTENT_VOLUMES, GLOBAL, "pv"),
    ("VolumeAttachment", Resource::VOLUME_ATTACHMENTS, GLOBAL, ""),
    ("StorageClass", Resource::STORAGE_CLASSES, GLOBAL, "sc"),
    ("CSIDriver", Resource::CSI_DRIVERS, GLOBAL, ""),
    ("CSINode", Resource::CSI_NODES, GLOBAL, ""),
    ("ResourceQuota", Resource::RESOURCE_QUOTAS, NAMESPACED, "quota"),
    ("LimitRange", Resource::LIMIT_RANGES, NAMESPACED, "limits"),
    ("ServiceAccount", Resource::SERVICE_ACCOUNTS, NAMESPACED, "sa"),
    ("ConfigMap", Resource::CONFIG_MAPS, NAMESPACED, "cm"),
    ("Secret", Resource::SECRETS, NAMESPACED, ""),
    ("Event", Resource::EVENTS, NAMESPACED, "ev"),
];

impl Kind {
    pub fn examined() -> impl Iterator<Item = Self> {
        EXAMINED.iter().map(|&(name, resource, namespaced, short)| Self {
            name: name.into(),
            resource,
            namespaced,
            short_names: short.split_whitespace().map(Text::from).collect(),
        })
    }

    pub(crate) fn resource_of(group: &str, plural: &str) -> Resource {
        if group.is_empty() { Resource::intern(plural) } else { Resource::intern(&format!("{plural}.{group}")) }
    }

    /// Whether kubectl would take `word` for it: `po`, `Pod`, `pods`, `deploy.apps` or `deployments.v1.apps`.
    pub fn answers_to(&self, word: &str) -> bool {
        let word = word.to_ascii_lowercase();
        let (name, suffix) = word.split_once('.').unwrap_or((&word, ""));
        let group = self.resource.group();
        let is_versioned = || suffix.starts_with('v') && suffix.split_once('.').map_or("", |it| it.1) == group;
        (name == self.resource.plural()
            || self.name.eq_ignore_ascii_case(name)
            || self.short_names.iter().any(|it| it == name))
            && (group.starts_with(suffix) || is_versioned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_answers_to_what_kubectl_takes() {
        let named = |word| Kind::examined().find(|kind| kind.answers_to(word)).map(|kind| kind.name);
        for word in ["deploy", "Deployment", "deployments", "deployment.apps", "deployments.v1.apps"] {
            assert_eq!(named(word).unwrap(), "Deployment", "{word}");
        }
        assert_eq!(["deployment.batch", "pod.apps", ""].map(named), [None, None, None]);
    }
}
