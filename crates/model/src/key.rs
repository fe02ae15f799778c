//! Where an object lives: its resource, namespace and name.

use std::collections::BTreeSet;
use std::fmt;

use parking_lot::Mutex;

use crate::Text;

/// A collection of objects, named as kubectl does: `pods`, `deployments.apps`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resource(&'static str);

impl Resource {
    pub const API_SERVICES: Self = Self("apiservices.apiregistration.k8s.io");
    pub const CLUSTER_ROLE_BINDINGS: Self = Self("clusterrolebindings.rbac.authorization.k8s.io");
    pub const CLUSTER_ROLES: Self = Self("clusterroles.rbac.authorization.k8s.io");
    pub const CLUSTERS: Self = Self("clusters.coracle.dev");
    pub const CONFIG_MAPS: Self = Self("configmaps");
    pub const CONTROLLER_REVISIONS: Self = Self("controllerrevisions.apps");
    pub const CRON_JOBS: Self = Self("cronjobs.batch");
    pub const CSI_DRIVERS: Self = Self("csidrivers.storage.k8s.io");
    pub const CSI_NODES: Self = Self("csinodes.storage.k8s.io");
    pub const DAEMON_SETS: Self = Self("daemonsets.apps");
    pub const DEPLOYMENTS: Self = Self("deployments.apps");
    pub const DISRUPTION_BUDGETS: Self = Self("poddisruptionbudgets.policy");
    pub const ENDPOINTS: Self = Self("endpoints");
    pub const ENDPOINT_SLICES: Self = Self("endpointslices.discovery.k8s.io");
    pub const EVENTS: Self = Self("events");
    pub const INGRESSES: Self = Self("ingresses.networking.k8s.io");
    pub const INSTANCE_GROUPS: Self = Self("instancegroups.coracle.dev");
    pub const INSTANCES: Self = Self("instances.coracle.dev");
    pub const JOBS: Self = Self("jobs.batch");
    pub const LEASES: Self = Self("leases.coordination.k8s.io");
    pub const LIMIT_RANGES: Self = Self("limitranges");
    pub const NAMESPACES: Self = Self("namespaces");
    pub const NETWORK_POLICIES: Self = Self("networkpolicies.networking.k8s.io");
    pub const NODE_FAULTS: Self = Self("nodefaults.coracle.dev");
    pub const NODES: Self = Self("nodes");
    pub const PERSISTENT_VOLUME_CLAIMS: Self = Self("persistentvolumeclaims");
    pub const PERSISTENT_VOLUMES: Self = Self("persistentvolumes");
    pub const PODS: Self = Self("pods");
    pub const PRIORITY_CLASSES: Self = Self("priorityclasses.scheduling.k8s.io");
    pub const REPLICA_SETS: Self = Self("replicasets.apps");
    pub const REPLICATION_CONTROLLERS: Self = Self("replicationcontrollers");
    pub const RESOURCE_CLAIMS: Self = Self("resourceclaims.resource.k8s.io");
    pub const RESOURCE_CLAIM_TEMPLATES: Self = Self("resourceclaimtemplates.resource.k8s.io");
    pub const RESOURCE_QUOTAS: Self = Self("resourcequotas");
    pub const ROLE_BINDINGS: Self = Self("rolebindings.rbac.authorization.k8s.io");
    pub const ROLES: Self = Self("roles.rbac.authorization.k8s.io");
    pub const SECRETS: Self = Self("secrets");
    pub const SERVICE_ACCOUNTS: Self = Self("serviceaccounts");
    pub const SERVICES: Self = Self("services");
    pub const SIGNING_REQUESTS: Self = Self("certificatesigningrequests.certificates.k8s.io");
    pub const STATEFUL_SETS: Self = Self("statefulsets.apps");
    pub const STORAGE_CAPACITIES: Self = Self("csistoragecapacities.storage.k8s.io");
    pub const STORAGE_CLASSES: Self = Self("storageclasses.storage.k8s.io");
    pub const VOLUME_ATTACHMENTS: Self = Self("volumeattachments.storage.k8s.io");
    pub const VOLUME_ATTRIBUTES_CLASSES: Self = Self("volumeattributesclasses.storage.k8s.io");

    pub const fn new(name: &'static str) -> Self {
        Self(name)
    }

    /// A resource that is only known at run time. Each distinct name is kept for good, so never pass a request's.
    pub fn intern(name: &str) -> Self {
        static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
        let mut names = NAMES.lock();
        let name = names.get(name).copied().unwrap_or_else(|| String::leak(name.to_owned()));
        names.insert(name);
        Self(name)
    }

    pub fn as_str(self) -> &'static str {
        self.0
    }

    pub fn plural(self) -> &'static str {
        self.0.split_once('.').map_or(self.0, |(plural, _)| plural)
    }

    /// Empty for the core group.
    pub fn group(self) -> &'static str {
        self.0.split_once('.').map_or("", |(_, group)| group)
    }

    /// `namespace` is empty for a cluster-scoped object.
    pub fn key(self, namespace: impl Into<Text>, name: impl Into<Text>) -> Key {
        Key { resource: self, namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub resource: Resource,
    /// Empty for a cluster-scoped object.
    pub namespace: Text,
    pub name: Text,
}

/// `namespace/name`, or the name alone.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}
