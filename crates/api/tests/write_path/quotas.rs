//! Quota admission, with the tests playing the quota controller.

use std::sync::Arc;

use coracle_api::quota::Quota;
use coracle_api::{Client, Outside};
use coracle_model::Object;
use coracle_model::json::Json;
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::admission::{CONTAINERS, claim, created, object, pod, pod_with, refusal};
use crate::{create, parse, start};

async fn counted_quota(client: &Client, name: &str, spec: &str) -> Arc<Object> {
    let manifest = object("v1", "ResourceQuota", &format!("name: {name}"), &format!("spec: {{{spec}}}"));
    let quota = create(client, &manifest).await.unwrap();
    let spec = &quota.view::<Quota>().spec;
    let status = json!({"hard": spec.hard, "used": client.api().count_usage("default", spec).used});
    client.edit_status(&quota, |quota| quota.set("status", status.clone())).await.unwrap()
}

fn used(client: &Client, quota: &Object) -> Value {
    client.api().cache().object(&quota.key).unwrap().to_value()["status"]["used"].clone()
}

#[tokio::test]
async fn a_pod_must_state_what_is_limited_and_fit() {
    let client = start(Outside::default()).await;
    counted_quota(&client, "q", "hard: {requests.cpu: 1, limits.memory: 1Gi}").await;
    assert_eq!(
        refusal(&client, &pod(CONTAINERS)).await,
        "failed quota: q: must specify limits.memory for: a; requests.cpu for: a"
    );
    let sized = pod_with("requests: {cpu: 600m}, limits: {memory: 1Mi}");
    created(&client, &sized).await;
    assert_eq!(
        refusal(&client, &sized).await,
        "exceeded quota: q, requested: requests.cpu=600m, used: requests.cpu=600m, limited: requests.cpu=1"
    );
}

#[tokio::test]
async fn creates_that_race_get_exactly_what_is_left() {
    let client = start(Outside::default()).await;
    let loose = counted_quota(&client, "loose", "hard: {pods: 100}").await;
    let tight = counted_quota(&client, "tight", "hard: {pods: 7}").await;
    let manifest = pod(CONTAINERS);
    let outcomes = join_all((0..50).map(|_| create(&client, &manifest))).await;
    assert_eq!(outcomes.iter().flatten().count(), 7);
    assert_eq!([used(&client, &loose), used(&client, &tight)], [json!({"pods": "7"}), json!({"pods": "7"})]);
}

#[tokio::test]
async fn nothing_is_granted_while_usage_is_unknown() {
    let client = start(Outside::default()).await;
    let quota = counted_quota(&client, "q", "hard: {requests.storage: 1Gi, pods: 1}").await;
    client.edit_status(&quota, |quota| drop(quota.at("status").at("used").remove("requests.storage"))).await.unwrap();
    assert_eq!(refusal(&client, &claim("1Mi")).await, "status unknown for quota: q, resources: requests.storage");
    created(&client, &pod(CONTAINERS)).await;
}

#[tokio::test]
async fn a_dry_run_claims_nothing() {
    let client = start(Outside::default()).await;
    let quota = counted_quota(&client, "q", "hard: {pods: 1}").await;
    let manifest = parse(&pod(CONTAINERS));
    let mut request = client.request_for(&manifest).unwrap();
    request.dry_run = true;
    client.api().create(&request, manifest).await.unwrap();
    assert_eq!(used(&client, &quota), json!({"pods": "0"}));
}

#[tokio::test]
async fn an_update_is_charged_for_its_growth_and_for_a_scope_that_it_enters() {
    let client = start(Outside::default()).await;
    // One is the Service `kubernetes`.
    let services = counted_quota(&client, "s", "hard: {services: 2, services.nodeports: 2}").await;
    let service = create(&client, &object("v1", "Service", "name: a", "spec: {ports: [{port: 1}]}")).await.unwrap();
    client.edit(&service, |service| service.at("spec").set("type", "NodePort")).await.unwrap();
    assert_eq!(used(&client, &services), json!({"services": "2", "services.nodeports": "1"}));

    counted_quota(&client, "t", "hard: {pods: 0}, scopes: [Terminating]").await;
    let lasting = create(&client, &pod(CONTAINERS)).await.unwrap();
    let refused = client.edit(&lasting, |pod| pod.at("spec").set("activeDeadlineSeconds", 9)).await.unwrap_err();
    assert!(refused.message.ends_with("exceeded quota: t, requested: pods=1, used: pods=0, limited: pods=0"));
}

#[tokio::test]
async fn a_scope_selector_picks_pods_by_their_priority_class() {
    let client = start(Outside::default()).await;
    let others = "{scopeName: PriorityClass, operator: NotIn, values: [system-node-critical]}";
    let spec = format!("hard: {{pods: 0, count/secrets: 0}}, scopeSelector: {{matchExpressions: [{others}]}}");
    counted_quota(&client, "q", &spec).await;
    assert!(refusal(&client, &pod(CONTAINERS)).await.starts_with("exceeded quota: q"));
    created(&client, &pod(&format!("priorityClassName: system-node-critical, {CONTAINERS}"))).await;
    created(&client, &object("v1", "Secret", "name: s", "")).await;
}
