//! Mutating and validating admission webhooks.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Case, cases, expect,
    kubectl::Kubectl,
    mock::{self, Call, Mock, Reply},
};
use crate::poll;

pub(super) const CASES: &[Case] = cases![
    portable: patches_add_up_and_an_attentive_webhook_is_called_again,
    a_webhook_warns_or_denies,
    a_path_is_cleaned_before_it_is_called,
    a_review_names_the_user_and_the_options,
    the_failure_policy_decides_when_a_call_fails,
    match_conditions_and_selectors_choose_the_writes,
    an_equivalent_version_is_converted_for_the_webhook,
    an_eviction_is_reviewed_as_an_eviction_only,
];

/// Does what the path says.
fn review(call: &Call) -> Reply {
    let request = &call.body["request"];
    let adding = |path: &str, value: Value| {
        let patch = BASE64_STANDARD.encode(json!([{"op": "add", "path": path, "value": value}]).to_string());
        json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
    };
    let containers = request["object"]["spec"]["containers"].as_array().map_or(0, Vec::len);
    let mut response = match call.uri.path() {
        "/allow" => json!({"allowed": true}),
        "/warn" => json!({"allowed": true, "warnings": ["mind the step"]}),
        "/deny" => json!({"allowed": false, "status": {"code": 403, "reason": "Forbidden", "message": "not today"}}),
        "/inject" => adding("/spec/containers/-", json!({"name": "proxy", "image": "proxy:1"})),
        "/count-once" => adding("/metadata/labels/first", containers.to_string().into()),
        "/count-again" => adding("/metadata/labels/last", containers.to_string().into()),
        "/target" => adding("/spec/targetCPUUtilizationPercentage", 35.into()),
        "/hang" => return Reply::Never,
        "/mumble" => return Reply::Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"})),
        _ => return Reply::Status(500),
    };
    response["uid"] = request["uid"].clone();
    Reply::Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}

/// A webhook for the writes to a resource of the core group in the default namespace, with `settings` laid over it.
pub fn webhook(name: &str, resource: &str, client_config: Value, settings: Value) -> Value {
    let mut webhook = json!({
        "name": format!("{name}.example.com"), "clientConfig": client_config,
        "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "rules": [{"operations": ["*"], "apiGroups": [""], "apiVersions": ["v1"], "resources": [resource]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
    });
    settings.as_object().into_iter().flatten().for_each(|(name, value)| webhook[name] = value.clone());
    webhook
}

/// Makes these the only webhooks of their `sort`, which is Mutating or Validating. Upstream takes a moment to notice.
pub async fn configure(kubectl: &Kubectl, sort: &str, webhooks: &[Value]) -> Result<()> {
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{sort}WebhookConfiguration"),
        "metadata": {"name": "mock"}, "webhooks": webhooks,
    });
    kubectl.apply(&configuration.to_string()).await.map(drop)
}

pub const TRY_A_WRITE: &str = "create configmap trial --dry-run=server";

async fn patches_add_up_and_an_attentive_webhook_is_called_again(kubectl: &Kubectl) -> Result<()> {
    let mock = Mock::start(None, review).await?;
    kubectl.apply(mock::SERVICE).await?;
    let webhooks = [
        webhook("once", "pods", mock.by_url("/count-once"), json!({})),
        webhook("again", "pods", mock.by_url("/count-again"), json!({"reinvocationPolicy": "IfNeeded"})),
        webhook("inject", "pods", mock.by_service("mock", "/inject"), json!({})),
    ];
    configure(kubectl, "Mutating", &webhooks).await?;
    let shown = "{.metadata.labels.first},{.metadata.labels.last},{.spec.containers[1].imagePullPolicy}";
    kubectl
        .soon_prints(&format!("run web --image web --dry-run=server -o jsonpath={shown}"), "1,2,IfNotPresent")
        .await?;
    let mount = "run web --image web --dry-run=server -o jsonpath={.spec.containers[1].volumeMounts[*].mountPath}";
    kubectl.prints(mount, "/var/run/secrets/kubernetes.io/serviceaccount").await
}

async fn a_path_is_cleaned_before_it_is_called(kubectl: &Kubectl) -> Result<()> {
    let mock = Mock::start(None, review).await?;
    let untidy = webhook("untidy", "configmaps", mock.by_url("//allow/.././deny/"), json!({}));
    configure(kubectl, "Validating", &[untidy]).await?;
    kubectl.soon_refuses(TRY_A_WRITE, &["not today"]).await
}

async fn a_webhook_warns_or_denies(kubectl: &Kubectl) -> Result<()> {
    let mock = Mock::start(None, review).await?;
    kubectl.run("create configmap kept").await?;
    for sort in ["Validating", "Mutating"] {
        // A denial is no failure, so this policy does not forgive it.
        let doorman = |path| [webhook("door", "configmaps", mock.by_url(path), json!({"failurePolicy": "Ignore"}))];
        configure(kubectl, sort, &doorman("/warn")).await?;
        let strict = format!("{TRY_A_WRITE} --warnings-as-errors");
        kubectl.soon_refuses(&strict, &["Warning: mind the step", "configmap/trial created"]).await?;
        configure(kubectl, sort, &doorman("/deny")).await?;
        let denial = r#"admission webhook "door.example.com" denied the request: not today"#;
        kubectl.soon_refuses(TRY_A_WRITE, &[denial]).await?;
        for write in ["label configmap kept a=b", "delete configmap kept"] {
            kubectl.refuses(write, &["(Forbidden)", denial]).await?;
        }
        configure(kubectl, sort, &[]).await?;
    }
    kubectl.prints("get configmap kept -o jsonpath={.metadata.name}{.metadata.labels}", "kept").await
}

async fn a_review_names_the_user_and_the_options(kubectl: &Kubectl) -> Result<()> {
    let mock = Mock::start(None, review).await?;
    let settings = json!({"objectSelector": {"matchLabels": {"seen": "by-mock"}}});
    configure(kubectl, "Validating", &[webhook("log", "configmaps", mock.by_url("/allow"), settings)]).await?;
    kubectl.write("note.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: note, labels: {seen: by-mock}}}")?;
    let review_of = async |command: &str| {
        kubectl.run(&format!("{command} --as ann --as-group system:masters")).await?;
        anyhow::Ok(mock.last_call("/allow")?.body["request"].take())
    };
    let version = "meta.k8s.io/v1";

    let trial = poll::eventually(async || review_of("create -f note.yaml --dry-run=server").await).await?;
    let options = json!({
        "apiVersion": version, "kind": "CreateOptions",
        "dryRun": ["All"], "fieldManager": "kubectl-create", "fieldValidation": "Strict",
    });
    expect::members(&trial, json!({"operation": "CREATE", "dryRun": true, "options": options, "oldObject": null}))?;
    expect::members(
        &trial["userInfo"],
        json!({"username": "ann", "groups": ["system:masters", "system:authenticated"]}),
    )?;

    kubectl.run("create -f note.yaml").await?;
    let patch = review_of("label configmap note a=b").await?;
    let options = json!({"apiVersion": version, "kind": "UpdateOptions", "fieldManager": "kubectl-label"});
    expect::members(
        &patch,
        json!({"operation": "UPDATE", "name": "note", "namespace": "default", "options": options}),
    )?;
    expect::members(&patch["oldObject"]["metadata"], json!({"labels": {"seen": "by-mock"}}))?;

    let deletion = review_of("delete configmap note --grace-period 7").await?;
    let options = json!({
        "apiVersion": version, "kind": "DeleteOptions", "gracePeriodSeconds": 7, "propagationPolicy": "Background",
    });
    expect::members(&deletion, json!({"operation": "DELETE", "dryRun": false, "options": options, "object": null}))
}

async fn the_failure_policy_decides_when_a_call_fails(kubectl: &Kubectl) -> Result<()> {
    let (mock, stranger) = (Mock::start(None, review).await?, Mock::start(None, review).await?);
    let closed = Mock::start(None, review).await?.by_url("/allow");
    let mut distrusted = stranger.by_url("/allow");
    distrusted["caBundle"] = mock.ca_bundle.clone().into();
    kubectl.apply(&mock::SERVICE.replace("name: mock", "name: alias")).await?;
    for (name, client_config, cause) in [
        ("closed", closed, "refused"),
        ("distrusted", distrusted, "certificate"),
        ("misnamed", stranger.by_service("alias", "/allow"), "certificate"),
        ("absent", mock.by_service("absent", "/allow"), r#"service "absent" not found"#),
        ("slow", mock.by_url("/hang"), "context deadline exceeded"),
        ("broken", mock.by_url("/crash"), "failed to call webhook"),
        ("unclear", mock.by_url("/mumble"), "webhook response was absent"),
    ] {
        let with = |policy| {
            [webhook(name, "configmaps", client_config.clone(), json!({"failurePolicy": policy, "timeoutSeconds": 1}))]
        };
        configure(kubectl, "Validating", &with("Fail")).await?;
        kubectl.soon_refuses(TRY_A_WRITE, &[&format!(r#"failed calling webhook "{name}.example.com""#), cause]).await?;
        configure(kubectl, "Validating", &with("Ignore")).await?;
        poll::eventually(async || kubectl.run(TRY_A_WRITE).await).await?;
    }
    anyhow::ensure!(stranger.take_calls().is_empty(), "a server with the wrong certificate was sent a review");
    Ok(())
}

async fn match_conditions_and_selectors_choose_the_writes(kubectl: &Kubectl) -> Result<()> {
    let mock = Mock::start(None, review).await?;
    let conditions = json!({"matchConditions": [
        {"name": "marked", "expression": "object.metadata.name.startsWith('secret')"},
        {"name": "hot", "expression": "object.data.heat == 'high'"},
    ]});
    configure(kubectl, "Validating", &[webhook("door", "configmaps", mock.by_url("/deny"), conditions)]).await?;
    let create = |arguments| format!("create configmap --dry-run=server {arguments}");
    kubectl.soon_refuses(&create("secret --from-literal heat=high"), &["not today"]).await?;
    kubectl.refuses(&create("secret --from-literal size=1"), &["is forbidden", "no such key: heat"]).await?;
    // In the second, a condition that is false outweighs one that fails.
    for passed_over in ["secret --from-literal heat=low", "plain", "secret --from-literal heat=high -n kube-public"] {
        kubectl.run(&create(passed_over)).await?;
    }
    Ok(())
}

async fn an_equivalent_version_is_converted_for_the_webhook(kubectl: &Kubectl) -> Result<()> {
    let mock = Mock::start(None, review).await?;
    let rule = json!({
        "operations": ["CREATE"], "apiGroups": ["autoscaling"], "apiVersions": ["v1"], "resources": ["*"],
    });
    let matching =
        |policy| [webhook("old", "", mock.by_url("/target"), json!({"rules": [rule], "matchPolicy": policy}))];
    kubectl.write(
        "scaler.yaml",
        "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
          spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 3}}",
    )?;
    let create = "create -f scaler.yaml --dry-run=server -o jsonpath={.apiVersion},{..averageUtilization}";
    configure(kubectl, "Mutating", &matching("Equivalent")).await?;
    kubectl.soon_prints(create, "autoscaling/v2,35").await?;
    let kind = |version| json!({"group": "autoscaling", "version": version, "kind": "HorizontalPodAutoscaler"});
    expect::members(
        &mock.last_call("/target")?.body["request"],
        json!({"kind": kind("v1"), "requestKind": kind("v2")}),
    )?;
    configure(kubectl, "Mutating", &matching("Exact")).await?;
    kubectl.soon_prints(create, "autoscaling/v2,80").await
}

async fn an_eviction_is_reviewed_as_an_eviction_only(kubectl: &Kubectl) -> Result<()> {
    let mock = Mock::start(None, review).await?;
    kubectl.run("run web --image web --overrides {\"spec\":{\"schedulerName\":\"none\"}}").await?;
    let webhooks = [
        webhook("pods", "pods", mock.by_url("/deny"), json!({})),
        webhook("evictions", "pods/eviction", mock.by_url("/allow"), json!({})),
    ];
    configure(kubectl, "Validating", &webhooks).await?;
    kubectl.soon_refuses("delete pod web --dry-run=server", &["not today"]).await?;
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web"}});
    let mut connection = kubectl.client()?.connect().await?;
    connection.post("/api/v1/namespaces/default/pods/web/eviction", eviction.to_string()).await?;
    let request = &mock.last_call("/allow")?.body["request"];
    expect::members(request, json!({"operation": "CREATE", "subResource": "eviction", "name": "web"}))?;
    kubectl.soon_counts("pods", 0).await
}
