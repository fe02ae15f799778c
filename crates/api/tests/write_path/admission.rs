//! The built-in admission steps that depend on limit ranges, classes, labels and accounts.

use coracle_api::{Client, Outside};
use coracle_model::json::Json;
use serde_json::{Value, json};

use crate::{create, parse, start};

pub const CONTAINERS: &str = "containers: [{name: a, image: a}]";

pub fn object(api_version: &str, kind: &str, metadata: &str, members: &str) -> String {
    format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{{metadata}}}, {members}}}")
}

pub fn pod(spec: &str) -> String {
    object("v1", "Pod", "generateName: p", &format!("spec: {{{spec}}}"))
}

pub fn pod_with(resources: &str) -> String {
    pod(&format!("containers: [{{name: a, image: a, resources: {{{resources}}}}}]"))
}

pub fn claim(size: &str) -> String {
    let spec = format!("spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}}}");
    object("v1", "PersistentVolumeClaim", "generateName: c", &spec)
}

pub async fn created(client: &Client, manifest: &str) -> Value {
    create(client, manifest).await.unwrap().to_value()
}

pub async fn refusal(client: &Client, manifest: &str) -> String {
    create(client, manifest).await.unwrap_err().message.split_once(" is forbidden: ").unwrap().1.to_owned()
}

async fn with_limits(limits: &str) -> Client {
    let client = start(Outside::default()).await;
    created(&client, &object("v1", "LimitRange", "name: l", &format!("spec: {{limits: [{limits}]}}"))).await;
    client
}

/// Labels `default`, and returns the warnings.
async fn set_pod_security(client: &Client, label: &str, value: &str) -> coracle_api::Result<Vec<String>> {
    let request = client.request(&coracle_model::Resource::NAMESPACES.key("", "default"))?;
    let patch = json!({"metadata": {"labels": {format!("pod-security.kubernetes.io/{label}"): value}}});
    client.api().update(&request, coracle_api::Mutation::Patch(coracle_api::Patch::Merge(patch))).await?;
    Ok(request.take_warnings())
}

#[tokio::test]
async fn a_limit_range_fills_in_what_a_container_leaves_out_and_says_so() {
    let client = with_limits("{type: Container, default: {cpu: 1, memory: 1Gi}}").await;
    let pod = created(&client, &pod_with("requests: {cpu: 100m}")).await;
    assert_eq!(
        pod["spec"]["containers"][0]["resources"],
        json!({"requests": {"cpu": "100m", "memory": "1Gi"}, "limits": {"cpu": "1", "memory": "1Gi"}})
    );
    assert_eq!(
        pod["metadata"]["annotations"]["kubernetes.io/limit-ranger"],
        "LimitRanger plugin set: memory request for container a; cpu, memory limit for container a"
    );
}

#[tokio::test]
async fn a_limit_range_bounds_containers_pods_and_claims() {
    let client = with_limits(
        "{type: Container, maxLimitRequestRatio: {cpu: 2}}, {type: Pod, min: {cpu: 1}}, {type: PersistentVolumeClaim, max: {storage: 2Gi}}",
    )
    .await;
    assert_eq!(
        refusal(&client, &pod_with("requests: {cpu: 100m}, limits: {cpu: 1}")).await,
        "[cpu max limit to request ratio per Container is 2, but provided ratio is 10.000000, minimum cpu usage per Pod is 1, but request is 100m]"
    );
    assert_eq!(
        refusal(&client, &claim("3Gi")).await,
        "maximum storage usage per PersistentVolumeClaim is 2Gi, but request is 3Gi"
    );
    created(&client, &pod_with("requests: {cpu: 1}, limits: {cpu: 2}")).await;
}

#[tokio::test]
async fn a_standard_is_enforced_as_its_version_defined_it() {
    let client = start(Outside::default()).await;
    set_pod_security(&client, "enforce", "restricted").await.unwrap();
    let confined = format!("securityContext: {{runAsNonRoot: true}}, {CONTAINERS}");
    set_pod_security(&client, "enforce-version", "v1.8").await.unwrap();
    assert_eq!(
        refusal(&client, &pod(&confined)).await,
        r#"violates PodSecurity "restricted:v1.8": allowPrivilegeEscalation != false (container "a" must set securityContext.allowPrivilegeEscalation=false)"#
    );
    set_pod_security(&client, "enforce-version", "v1.7").await.unwrap();
    created(&client, &pod(&confined)).await;
    let unreadable = set_pod_security(&client, "enforce-version", "1.7").await.unwrap_err();
    assert!(unreadable.message.ends_with(r#"must be "latest" or "v1.x""#), "{unreadable}");
}

#[tokio::test]
async fn pods_that_exist_and_templates_are_only_warned_of() {
    let client = start(Outside::default()).await;
    let spec = format!("spec: {{hostPID: true, {CONTAINERS}}}");
    let first = create(&client, &object("v1", "Pod", "name: a", &spec)).await.unwrap();
    created(&client, &object("v1", "Pod", "name: b", &spec)).await;
    assert_eq!(
        set_pod_security(&client, "enforce", "baseline").await.unwrap(),
        [
            r#"existing pods in namespace "default" violate the new PodSecurity enforce level "baseline:latest""#,
            "a (and 1 other pod): host namespaces"
        ]
    );
    client.edit(&first, |pod| pod.at("metadata").at("labels").set("a", "b")).await.unwrap();
    client.edit(&first, |pod| pod.at("spec").items_at("containers")[0].set("image", "b")).await.unwrap_err();

    let template = parse(&object("v1", "PodTemplate", "name: t", &format!("template: {{{spec}}}")));
    let request = client.request_for(&template).unwrap();
    client.api().create(&request, template).await.unwrap();
    assert_eq!(
        request.take_warnings(),
        [r#"would violate PodSecurity "baseline:latest": host namespaces (hostPID=true)"#]
    );
}

#[tokio::test]
async fn a_claim_gets_the_default_class_and_grows_only_if_that_allows_it() {
    let client = start(Outside::default()).await;
    let metadata = "name: disk, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}";
    let class =
        create(&client, &object("storage.k8s.io/v1", "StorageClass", metadata, "provisioner: a")).await.unwrap();
    let claim = create(&client, &claim("1Gi")).await.unwrap();
    assert_eq!(claim.to_value()["spec"]["storageClassName"], "disk");
    assert!(claim.meta.has_finalizer("kubernetes.io/pvc-protection"));

    client.edit_status(&claim, |claim| claim.at("status").set("phase", "Bound")).await.unwrap();
    let grow = |claim: &mut Value| claim.at("spec").at("resources").at("requests").set("storage", "2Gi");
    assert!(client.edit(&claim, grow).await.unwrap_err().message.ends_with("must support resize"));
    client.edit(&class, |class| class.set("allowVolumeExpansion", true)).await.unwrap();
    client.edit(&claim, grow).await.unwrap();
}

#[tokio::test]
async fn an_ingress_gets_the_default_class_unless_an_annotation_names_one() {
    let client = start(Outside::default()).await;
    let group = "networking.k8s.io/v1";
    let metadata = "name: edge, annotations: {ingressclass.kubernetes.io/is-default-class: 'true'}";
    created(&client, &object(group, "IngressClass", metadata, "spec: {controller: example.com/edge}")).await;
    for (metadata, class) in [("name: a", "edge"), ("name: b, annotations: {kubernetes.io/ingress.class: old}", "")] {
        let ingress =
            object(group, "Ingress", metadata, "spec: {defaultBackend: {service: {name: a, port: {number: 1}}}}");
        assert_eq!(created(&client, &ingress).await["spec"]["ingressClassName"].text(), class);
    }
}

#[tokio::test]
async fn a_pod_takes_on_its_runtime_class() {
    let client = start(Outside::default()).await;
    let sandboxed = pod(&format!("runtimeClassName: vm, {CONTAINERS}"));
    assert_eq!(refusal(&client, &sandboxed).await, r#"pod rejected: RuntimeClass "vm" not found"#);
    let class = "handler: vm, overhead: {podFixed: {cpu: 250m}}, scheduling: {nodeSelector: {vm: ready}, tolerations: [{operator: Exists}]}";
    created(&client, &object("node.k8s.io/v1", "RuntimeClass", "name: vm", class)).await;
    let spec = created(&client, &sandboxed).await.remove("spec");
    assert_eq!(
        json!([spec["overhead"], spec["nodeSelector"], spec["tolerations"]]),
        json!([{"cpu": "250m"}, {"vm": "ready"}, [{"operator": "Exists"}]])
    );
    assert!(refusal(&client, &pod(&format!("overhead: {{cpu: 1}}, {CONTAINERS}"))).await.contains("set without"));
}

#[tokio::test]
async fn a_strict_account_lends_only_its_secrets_and_a_mirror_pod_gets_none() {
    let client = start(Outside::default()).await;
    let metadata = "name: strict, annotations: {kubernetes.io/enforce-mountable-secrets: 'true'}";
    created(&client, &object("v1", "ServiceAccount", metadata, "secrets: [{name: own}]")).await;
    let mounting = |secret: &str| format!("volumes: [{{name: v, secret: {{secretName: {secret}}}}}], {CONTAINERS}");
    created(&client, &pod(&format!("serviceAccountName: strict, {}", mounting("own")))).await;
    assert_eq!(
        refusal(&client, &pod(&format!("serviceAccountName: strict, {}", mounting("other")))).await,
        r#"volume with secret.secretName="other" is not allowed because service account strict does not reference that secret"#
    );
    let metadata = "name: m, annotations: {kubernetes.io/config.mirror: a}";
    let mirror = object("v1", "Pod", metadata, &format!("spec: {{nodeName: a, {}}}", mounting("own")));
    assert_eq!(refusal(&client, &mirror).await, "a mirror pod may not reference secrets");
}
