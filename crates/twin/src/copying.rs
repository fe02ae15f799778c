//! Brings each object of the original into the form that coracle stores, or leaves it out.

use std::net::Ipv4Addr;
use std::sync::Arc;

use coracle_api::custom::DEFINITIONS;
use coracle_api::kind::Kind;
use coracle_diagnose::parallel;
use coracle_model::json::Json;
use coracle_model::views::PodState;
use coracle_model::{Object, Resource, Text};
use serde_json::{Value, json};

use crate::draft::{Draft, uid_for};
use crate::summary::Omission;

const MUTATING: Resource = Resource::new("mutatingwebhookconfigurations.admissionregistration.k8s.io");
const VALIDATING: Resource = Resource::new("validatingwebhookconfigurations.admissionregistration.k8s.io");
/// Each cluster has its own.
const OWN: [Resource; 7] = [
    Resource::new("componentstatuses"),
    Resource::new("ipaddresses.networking.k8s.io"),
    Resource::new("servicecidrs.networking.k8s.io"),
    Resource::SIGNING_REQUESTS,
    Resource::INSTANCE_GROUPS,
    Resource::INSTANCES,
    Resource::NODE_FAULTS,
];
/// These versions differ from today's in more than their names.
const TOO_OLD: [(&str, &str); 4] = [
    ("CustomResourceDefinition", "v1beta1"),
    ("EndpointSlice", "v1beta1"),
    ("HorizontalPodAutoscaler", "v2beta1"),
    ("Ingress", "v1beta1"),
];
/// Only the original's cloud would lift these.
const CLOUD_FINALIZERS: [&str; 3] =
    ["external-attacher/", "service.kubernetes.io/load-balancer-cleanup", "service.k8s.aws/resources"];
/// `{}` in Base64.
const EMPTY_JSON: &str = "e30=";
const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";

/// A pod's node, and its address unless that is the node's.
pub type PodAddress = (Text, Ipv4Addr);

enum Fate {
    Copied {
        object: Arc<Object>,
        address: Option<PodAddress>,
        rests: bool,
    },
    Omitted(Omission),
    Malformed(String),
    /// Not worth a word.
    Dropped,
}

pub fn copy_all(draft: &mut Draft) -> Vec<PodAddress> {
    let (original, mut addresses) = (draft.original, Vec::new());
    let fates = parallel::map(original.all().collect(), |object| copy(draft, object));
    for (found, fate) in original.all().zip(fates) {
        match fate {
            Fate::Copied { object, address, rests } => {
                draft.summary.note_copy(&object);
                draft.restless.extend((!rests).then(|| object.key.clone()));
                draft.copy.insert(object);
                addresses.extend(address);
            }
            Fate::Omitted(omission) => draft.summary.note_omission(omission, found),
            Fate::Malformed(cause) => draft.summary.note_fault(&found.key, &cause),
            Fate::Dropped => {}
        }
    }
    addresses
}

fn copy(draft: &Draft, found: &Object) -> Fate {
    let (mut manifest, kind) = (found.to_value(), built_in_kind(draft, found));
    let key = match kind {
        Some(kind) => kind.resource.key(if kind.namespaced { found.namespace() } else { "" }, found.name().clone()),
        None => found.key.clone(),
    };
    if let Some(fate) = refusal(draft, found, key.resource, &manifest, kind.is_some()) {
        return fate;
    }
    draft.identify(&key, &found.kind, &mut manifest);
    mend_metadata(draft, found, manifest.at("metadata"));
    modernize(key.resource, &mut manifest);
    disarm(key.resource, &mut manifest);
    if let Some(kind) = kind {
        manifest.set("apiVersion", kind.api_version.as_str());
        if let Err(mismatch) = kind.canonize(&mut manifest) {
            return Fate::Malformed(mismatch.to_string());
        }
    }
    if let Some(field) = essential_field(key.resource).filter(|field| manifest["spec"][field].is_null()) {
        return Fate::Malformed(format!("spec.{field}: Required value"));
    }
    match Object::new(key.resource, &manifest).map(Arc::new) {
        Ok(object) => {
            let is_pod = key.resource == Resource::PODS;
            // The cache would read this view on one thread.
            let node = is_pod.then(|| object.view::<PodState>().node_name.clone());
            let address = manifest["status"]["podIP"].text().parse().ok();
            let address = node.zip(address).filter(|_| !manifest["spec"]["hostNetwork"].is_true());
            Fate::Copied { rests: has_been_judged(&object, &manifest), object, address }
        }
        Err(error) => Fate::Malformed(error.to_string()),
    }
}

/// Copies are not validated, but no component can read one that lacks this field of its spec.
fn essential_field(resource: Resource) -> Option<&'static str> {
    match resource {
        DEFINITIONS => Some("versions"),
        Resource::PODS => Some("containers"),
        Resource::DEPLOYMENTS | Resource::REPLICA_SETS | Resource::STATEFUL_SETS | Resource::DAEMON_SETS => {
            Some("selector")
        }
        _ => None,
    }
}

/// The version that it was written in if that is served, and else the one that is stored.
fn built_in_kind<'a>(draft: &'a Draft, object: &Object) -> Option<&'a Kind> {
    let is_untyped = object.api_version.is_empty();
    let is_its = |kind: &&Kind| kind.resource == object.key.resource || is_untyped && kind.name == object.kind;
    let rank = |kind: &&Kind| (kind.api_version != object.api_version, kind.translation.is_some());
    draft.built_in.iter().filter(is_its).min_by_key(rank)
}

fn refusal(draft: &Draft, found: &Object, resource: Resource, manifest: &Value, is_built_in: bool) -> Option<Fate> {
    let (group, version) = found.api_version.rsplit_once('/').unwrap_or(("", &found.api_version));
    let is = |namespace: &str, name: &str| found.namespace() == namespace && found.name() == name;
    let is_custom = || {
        group.contains('.')
            && !group.ends_with("metrics.k8s.io")
            && draft.built_in.iter().all(|kind| kind.group() != group)
    };
    Some(match resource {
        MUTATING | VALIDATING => Fate::Omitted(Omission::NeverCalled),
        Resource::API_SERVICES if !manifest["spec"]["service"].is_null() => Fate::Omitted(Omission::NeverCalled),
        Resource::API_SERVICES => Fate::Dropped,
        Resource::LEASES if found.namespace() == "kube-node-lease" => Fate::Dropped,
        Resource::ENDPOINTS | Resource::ENDPOINT_SLICES if is("default", "kubernetes") => Fate::Dropped,
        Resource::CONFIG_MAPS if is("kube-system", "coracle-network") => Fate::Dropped,
        // Helm could not read one that has lost its value.
        Resource::SECRETS if manifest["type"] == "helm.sh/release.v1" => Fate::Dropped,
        _ if OWN.contains(&resource) => Fate::Dropped,
        _ if is_built_in && TOO_OLD.contains(&(&found.kind, version)) => Fate::Omitted(Omission::NotServed),
        _ if !is_built_in && !is_custom() => Fate::Omitted(Omission::NotServed),
        _ => return None,
    })
}

fn mend_metadata(draft: &Draft, found: &Object, metadata: &mut Value) {
    metadata.remove("selfLink");
    for reference in metadata.items_at("ownerReferences").iter_mut().filter(|it| it["uid"].text().is_empty()) {
        let (kind, name) = (reference["kind"].text(), reference["name"].text());
        let known = draft.original.kinds().iter().find(|it| it.name == kind);
        let namespace = if known.is_none_or(|it| it.namespaced) { found.namespace().as_str() } else { "" };
        let owner = known.and_then(|it| draft.original.object(&it.resource.key(namespace, name)));
        let uid = owner.map(|it| it.meta.uid.to_string()).filter(|uid| !uid.is_empty());
        reference.set("uid", uid.unwrap_or_else(|| uid_for(kind, namespace, name)));
    }
    if let Some(Value::Array(finalizers)) = metadata.get_mut("finalizers") {
        let job = found.meta.controller().map(|it| Resource::JOBS.key(found.namespace().clone(), it.name.clone()));
        let has_job = job.is_some_and(|job| draft.original.object(&job).is_some());
        let is_futile =
            |name: &str| CLOUD_FINALIZERS.iter().any(|it| name.starts_with(it)) || name == JOB_TRACKING && !has_job;
        finalizers.retain(|name| !is_futile(name.text()));
    }
}

/// Adds what an older server did not keep, and no default gives.
fn modernize(resource: Resource, manifest: &mut Value) {
    match resource {
        // It tells a change of the spec from one of the status.
        Resource::PODS => manifest.at("metadata").set_absent("generation", 1),
        // Addresses are claimed by the list.
        Resource::SERVICES => {
            let address = manifest["spec"]["clusterIP"].as_str().filter(|it| !it.is_empty()).map(|it| json!([it]));
            manifest.at("spec").set_absent("clusterIPs", address);
        }
        _ => {}
    }
}

/// Takes away what would reach for the original, or need a value that was not copied.
fn disarm(resource: Resource, manifest: &mut Value) {
    match resource {
        DEFINITIONS => manifest.at("spec").set("conversion", json!({"strategy": "None"})),
        // It must stay valid, and its type cannot be changed by a later apply.
        Resource::SECRETS => match manifest["type"].text() {
            "kubernetes.io/dockerconfigjson" => manifest.at("data").set(".dockerconfigjson", EMPTY_JSON),
            "kubernetes.io/dockercfg" => manifest.at("data").set(".dockercfg", EMPTY_JSON),
            "kubernetes.io/ssh-auth" => manifest.at("data").set("ssh-privatekey", EMPTY_JSON),
            "kubernetes.io/service-account-token" => manifest.set("type", "Opaque"),
            _ => {}
        },
        _ => {}
    }
}

/// False for one that is of no use until a controller has given it a status.
fn has_been_judged(object: &Object, manifest: &Value) -> bool {
    let status = &manifest["status"];
    match object.key.resource {
        Resource::DISRUPTION_BUDGETS => {
            status["expectedPods"].int() > 0 && status["observedGeneration"].int() == object.meta.generation
        }
        Resource::RESOURCE_QUOTAS => !status["hard"].is_zero(),
        Resource::PODS | Resource::PERSISTENT_VOLUME_CLAIMS => !status["phase"].is_zero(),
        _ => true,
    }
}
