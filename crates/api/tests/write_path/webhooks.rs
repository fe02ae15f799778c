use base64::Engine;
use coracle_api::outbound::{Destination, Transport};
use coracle_model::json::Json;
use futures_util::future::BoxFuture;
use serde_json::json;

use super::*;

/// Webhooks with no network. Each does what its path says.
struct Scripted;

impl Transport for Scripted {
    fn post<'a>(&'a self, _: &'a Destination, path: &'a str, body: Vec<u8>) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        let mut review: Value = serde_json::from_slice(&body).unwrap();
        let request = review.remove("request");
        let adding = |path: &str, value: Value| {
            let patch = base64::engine::general_purpose::STANDARD
                .encode(json!([{"op": "add", "path": path, "value": value}]).to_string());
            json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
        };
        let containers = request["object"]["spec"]["containers"].items().len();
        let mut response = match path.split('?').next().unwrap() {
            "/count" => adding("/metadata/labels/containers", containers.to_string().into()),
            "/inject" => adding("/spec/containers/-", json!({"name": "proxy", "image": "proxy:1"})),
            "/deny" => json!({"allowed": false, "status": {"code": 403, "message": request["operation"]}}),
            _ => return Box::pin(async { Err("connection refused".to_owned()) }),
        };
        response.set("uid", request["uid"].clone());
        review.set("response", response);
        Box::pin(async move { Ok(review.to_string().into_bytes()) })
    }
}

async fn scripted() -> Client {
    start(Outside { transport: Some(Arc::new(Scripted)), ..Outside::default() }).await
}

async fn register(client: &Client, kind: &str, name: &str, resource: &str, settings: &str) {
    let manifest = format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: {kind}WebhookConfiguration, metadata: {{name: {name}}},
          webhooks: [{{name: {name}.example.com, sideEffects: None, admissionReviewVersions: [v1], {settings},
                       rules: [{{operations: ['*'], apiGroups: [''], apiVersions: [v1], resources: [{resource}]}}]}}]}}"
    );
    create(client, &manifest).await.unwrap();
}

fn at(path: &str) -> String {
    format!("clientConfig: {{url: 'https://127.0.0.1/{path}'}}")
}

#[tokio::test]
async fn what_one_webhook_adds_is_defaulted_and_shown_to_an_earlier_one() {
    let client = scripted().await;
    register(&client, "Mutating", "a", "pods", &format!("reinvocationPolicy: IfNeeded, {}", at("count"))).await;
    register(&client, "Mutating", "b", "pods", &at("inject")).await;
    let pod = pod(&client, "web", "").await.to_value();
    assert_eq!(pod["metadata"]["labels"]["containers"], "2");
    let proxy = &pod["spec"]["containers"][1];
    assert_eq!((proxy["imagePullPolicy"].text(), proxy["volumeMounts"].items().len()), ("IfNotPresent", 1));
}

#[tokio::test]
async fn a_denial_keeps_its_code_and_covers_only_what_is_selected() {
    let client = scripted().await;
    let guarded = config_map(&client, "name: a, labels: {guard: x}").await.unwrap();
    let settings = format!("objectSelector: {{matchLabels: {{guard: x}}}}, {}", at("deny"));
    register(&client, "Validating", "guard", "configmaps", &settings).await;
    config_map(&client, "name: b").await.unwrap();
    let refusal = client.delete(&guarded).await.err().unwrap();
    assert_eq!(refusal.reason.code(), 403);
    assert_eq!(refusal.message, r#"admission webhook "guard.example.com" denied the request: DELETE"#);
}

#[tokio::test]
async fn the_failure_policy_holds() {
    let client = scripted().await;
    register(&client, "Validating", "lax", "configmaps", &format!("failurePolicy: Ignore, {}", at("down"))).await;
    config_map(&client, "name: a").await.unwrap();
    register(&client, "Validating", "strict", "configmaps", &at("down")).await;
    assert!(
        config_map(&client, "name: b")
            .await
            .unwrap_err()
            .message
            .contains(r#"failed calling webhook "strict.example.com""#)
    );
}

#[tokio::test]
async fn a_webhook_with_only_simulated_pods_is_skipped_unless_the_cluster_says_otherwise() {
    let client = scripted().await;
    register(
        &client,
        "Validating",
        "guard",
        "configmaps",
        "clientConfig: {service: {namespace: default, name: guard}}",
    )
    .await;
    let service =
        "{apiVersion: v1, kind: Service, metadata: {name: guard}, spec: {selector: {app: web}, ports: [{port: 443}]}}";
    create(&client, service).await.unwrap();
    assert!(config_map(&client, "name: a").await.unwrap_err().message.contains("no endpoints available"));

    create(&client, "{apiVersion: v1, kind: Node, metadata: {name: one, labels: {coracle.dev/simulated: 'true'}}}")
        .await
        .unwrap();
    pod(&client, "guard", "one").await;
    let manifest = parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}");
    let request = client.request_for(&manifest).unwrap();
    client.api().create(&request, manifest).await.unwrap();
    assert!(request.take_warnings()[0].starts_with(r#"admission webhook "guard.example.com" was skipped"#));

    let cluster =
        "{apiVersion: coracle.dev/v1alpha1, kind: Cluster, metadata: {name: c}, spec: {skipSimulatedWebhooks: false}}";
    create(&client, cluster).await.unwrap();
    assert!(config_map(&client, "name: b").await.unwrap_err().message.contains("only simulated pods"));
}
