//! The pods by which a control-plane node shows the components that it stands for.

use coracle_api::Result;
use coracle_model::{Object, Resource};
use coracle_reconcile::{Context, together};
use serde_json::{Value, json};

use crate::registration::KUBERNETES_VERSION;

const NAMESPACE: &str = "kube-system";
/// Each with the CPU that kOps requests for it.
const COMPONENTS: [(&str, &str); 3] =
    [("kube-apiserver", "150m"), ("kube-controller-manager", "100m"), ("kube-scheduler", "100m")];

/// Creates those that are missing.
pub async fn post(context: &Context, node: &Object) -> Result<()> {
    let missing = COMPONENTS.into_iter().filter_map(|(component, cpu)| {
        let key = Resource::PODS.key(NAMESPACE, format!("{component}-{}", node.name()));
        context.cache.object(&key).is_none().then(|| context.client.create(manifest(&key.name, component, cpu, node)))
    });
    together(missing).await.into_iter().try_for_each(|outcome| outcome.map(drop))
}

fn manifest(name: &str, component: &str, cpu: &str, node: &Object) -> Value {
    let hash = format!("{component}-{}", node.meta.uid);
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": name, "namespace": NAMESPACE,
            "labels": {"k8s-app": component, "component": component, "tier": "control-plane"},
            "annotations": {
                "kubernetes.io/config.mirror": hash, "kubernetes.io/config.hash": hash, "kubernetes.io/config.source": "file",
            },
            "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": node.name(), "uid": node.meta.uid, "controller": true}],
        },
        "spec": {
            "nodeName": node.name(),
            "hostNetwork": true,
            "priorityClassName": "system-cluster-critical",
            "tolerations": [{"operator": "Exists", "effect": "NoExecute"}],
            "containers": [{
                "name": component,
                "image": format!("registry.k8s.io/{component}:{KUBERNETES_VERSION}"),
                "resources": {"requests": {"cpu": cpu}},
            }],
        },
    })
}
