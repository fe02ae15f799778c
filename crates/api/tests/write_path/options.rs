use coracle_api::auth::{Action, User};
use coracle_api::{Options, Plugin};
use coracle_model::Resource;
use serde_json::json;

use super::*;

async fn with(options: Options) -> Client {
    start(Outside { options, ..Outside::default() }).await
}

fn pod_with(metadata: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: a, {metadata}}}, spec: {{containers: [{{name: a, image: a}}], {spec}}}}}"
    )
}

#[tokio::test]
async fn a_disabled_plugin_lets_through_what_it_would_refuse() {
    let strict = "{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}}";
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: strict}}";
    let limits =
        "{apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: [{type: Pod, min: {cpu: 1}}]}}";
    let quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: a}, spec: {hard: {pods: 0}}}";
    let homeless = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: none}}".to_owned();
    for (plugin, setting, refused) in [
        (Plugin::ServiceAccount, vec![], pod_with("", "serviceAccountName: none")),
        (Plugin::Priority, vec![], pod_with("", "priorityClassName: none")),
        (Plugin::RuntimeClass, vec![], pod_with("", "runtimeClassName: none")),
        (Plugin::PodSecurity, vec![strict, account], pod_with("namespace: strict", "")),
        (Plugin::LimitRanger, vec![limits], pod_with("", "")),
        (Plugin::ResourceQuota, vec![quota], pod_with("", "")),
        (Plugin::NamespaceLifecycle, vec![], homeless),
    ] {
        for disabled_plugins in [vec![], vec![plugin]] {
            let is_disabled = !disabled_plugins.is_empty();
            let client = with(Options { disabled_plugins, ..Options::default() }).await;
            for manifest in &setting {
                let made = create(&client, manifest).await.unwrap();
                if plugin == Plugin::ResourceQuota {
                    let status = json!({"hard": {"pods": "0"}, "used": {"pods": "0"}});
                    client.edit_status(&made, |quota| quota["status"] = status.clone()).await.unwrap();
                }
            }
            assert_eq!(create(&client, &refused).await.is_ok(), is_disabled, "{plugin:?}");
        }
    }
}

#[tokio::test]
async fn a_disabled_plugin_adds_nothing() {
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a},
                  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}";
    for (plugin, manifest, field) in [
        (Plugin::ServiceAccount, pod_with("", ""), "/spec/volumes"),
        (Plugin::DefaultTolerationSeconds, pod_with("", ""), "/spec/tolerations"),
        (Plugin::TaintNodesByCondition, "{apiVersion: v1, kind: Node, metadata: {name: a}}".into(), "/spec/taints"),
        (Plugin::StorageObjectInUseProtection, claim.into(), "/metadata/finalizers"),
    ] {
        for disabled_plugins in [vec![], vec![plugin]] {
            let is_disabled = !disabled_plugins.is_empty();
            let made = create(&with(Options { disabled_plugins, ..Options::default() }).await, &manifest).await;
            assert_eq!(made.unwrap().to_value().pointer(field).is_none(), is_disabled, "{plugin:?}");
        }
    }
}

#[tokio::test]
async fn small_ranges_are_given_out_to_the_last_value() {
    let service_range = "10.0.0.0/29".parse().unwrap();
    let client = with(Options { service_range, node_ports: 80..=80, ..Options::default() }).await;
    let own = client.api().cache().object(&Resource::SERVICES.key("default", "kubernetes")).unwrap();
    assert_eq!(own.to_value()["spec"]["clusterIP"], "10.0.0.1");
    let service = async |sort: &str| {
        let spec = json!({"type": sort, "ports": [{"port": 1}]});
        client
            .create(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"generateName": "a"}, "spec": spec}))
            .await
    };
    assert_eq!(service("NodePort").await.unwrap().to_value()["spec"]["ports"][0]["nodePort"], 80);
    assert!(service("NodePort").await.unwrap_err().message.ends_with("nodePort: range is full"));
    for _ in 0..4 {
        service("ClusterIP").await.unwrap();
    }
    assert!(service("ClusterIP").await.unwrap_err().message.ends_with("serviceIP: range is full"));
}

#[tokio::test]
async fn always_allow_is_only_for_those_who_are_known() {
    let client = with(Options { always_allows: true, ..Options::default() }).await;
    let may = |user: User| client.api().authorize(&user, Action::Path { verb: "get", path: "/metrics" }).is_ok();
    assert!(may(User::authenticated("ann", [])) && !may(User::anonymous()));
}
