//! Gives a pod its service account, that account's pull secrets, and a volume with its token.

mod secrets;

use std::time::Duration;

use coracle_cache::Cache;
use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::views::{Typed, View};
use serde::Deserialize;
use serde_json::{Value, json};

use super::forbid;
use crate::{Api, Request, Result};

const VOLUME_PREFIX: &str = "kube-api-access-";
const MOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// A pod sent right after its namespace waits this often, this long, for the controller to make `default`.
const WAITS_FOR_DEFAULT: (usize, Duration) = (100, Duration::from_millis(10));

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Account {
    metadata: Metadata,
    automount_service_account_token: Option<bool>,
    image_pull_secrets: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    annotations: Value,
}

impl View for Account {
    const RESOURCE: Resource = Resource::SERVICE_ACCOUNTS;
}

pub async fn attach(api: &Api, request: &Request, pod: &mut Value) -> Result<()> {
    if is_mirror(pod) {
        return restrict_secrets(&api.cache, request, pod);
    }
    for member in ["serviceAccountName", "serviceAccount"] {
        pod.at("spec").set_default(member, "default");
    }
    let (namespace, name) = (&request.key.namespace, pod["spec"]["serviceAccountName"].text());
    let account = find(api, namespace, name).await.ok_or_else(|| {
        let cause = format!("error looking up service account {namespace}/{name}: serviceaccount {name:?} not found");
        forbid(request, pod, cause)
    })?;
    let spec = pod.at("spec");
    if spec["automountServiceAccountToken"].as_bool().or(account.automount_service_account_token).unwrap_or(true) {
        mount_token(api, spec);
    }
    spec.set_default("imagePullSecrets", account.image_pull_secrets.clone());
    Ok(())
}

pub fn restrict_secrets(cache: &Cache, request: &Request, pod: &Value) -> Result<()> {
    let spec = &pod["spec"];
    let refusal = if is_mirror(pod) {
        secrets::refusal_of_mirror(spec).map(str::to_owned)
    } else {
        let account = cache.get::<Account>(&request.key.namespace, spec["serviceAccountName"].text());
        let strict = account.filter(|account| secrets::are_enforced(&account.metadata.annotations));
        strict.and_then(|account| secrets::refusal_by(&account.object.to_value(), spec))
    };
    refusal.map_or(Ok(()), |cause| Err(forbid(request, pod, cause)))
}

fn is_mirror(pod: &Value) -> bool {
    !pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_null()
}

async fn find(api: &Api, namespace: &str, name: &str) -> Option<Typed<Account>> {
    // A simulated clock does not move while its caller waits.
    let (waits, pause) =
        if name == "default" && !api.world.is_simulated() { WAITS_FOR_DEFAULT } else { Default::default() };
    for _ in 0..waits {
        match api.cache.get(namespace, name) {
            None => api.world.real_sleep(pause).await,
            found => return found,
        }
    }
    api.cache.get(namespace, name)
}

fn mount_token(api: &Api, spec: &mut Value) {
    let existing =
        spec["volumes"].items().iter().map(|volume| volume["name"].text()).find(|name| name.starts_with(VOLUME_PREFIX));
    let has_volume = existing.is_some();
    let name = existing.map_or_else(|| format!("{VOLUME_PREFIX}{}", api.chance.lock().name_suffix()), str::to_owned);
    let mut mounted = false;
    for list in ["initContainers", "containers"] {
        for container in spec.items_at(list) {
            if !container["volumeMounts"].items().iter().any(|mount| mount["mountPath"] == MOUNT_PATH) {
                container.push_to("volumeMounts", json!({"name": name, "readOnly": true, "mountPath": MOUNT_PATH}));
                mounted = true;
            }
        }
    }
    if mounted && !has_volume {
        let namespace =
            json!({"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}});
        let sources = json!([
            {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [namespace]}},
        ]);
        let mut volume = json!({"name": name, "projected": {"defaultMode": 0o644}});
        volume.at("projected").set("sources", sources);
        spec.push_to("volumes", volume);
    }
}
