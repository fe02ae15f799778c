use coracle_api::{Mutation, Reason};
use coracle_model::json::Json;
use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn rival_edits_all_count() {
    let client = start(Outside::default()).await;
    let map = config_map(&client, "name: a").await.unwrap();
    let append = |map: &mut Value| {
        let longer = format!("{}x", map["data"]["text"].text());
        map.at("data").set("text", longer);
    };
    join_all((0..10).map(|_| client.edit(&map, append))).await;
    assert_eq!(client.api().cache().object(&map.key).unwrap().to_value()["data"]["text"], "x".repeat(10));
}

#[tokio::test]
async fn a_stale_replacement_conflicts_and_an_idle_one_writes_nothing() {
    let client = start(Outside::default()).await;
    let first = config_map(&client, "name: a").await.unwrap();
    let second = client.edit(&first, |map| map.at("data").set("a", "b")).await.unwrap();
    let request = client.request(&first.key).unwrap();
    let replace = |object: &Object| client.api().update(&request, Mutation::Replace(object.to_served_value()));
    assert_eq!(replace(&first).await.err().unwrap().reason, Reason::Conflict);
    assert_eq!(replace(&second).await.unwrap().object.revision, second.revision);
}

#[tokio::test]
async fn spec_and_status_are_written_apart() {
    let client = start(Outside::default()).await;
    let pod = pod(&client, "web", "one").await;
    let change_both = |pod: &mut Value| {
        pod.at("spec").items_at("containers")[0].set("image", "next");
        pod.at("status").set("message", "changed");
    };
    let seen = |pod: Arc<Object>| (pod.meta.generation, pod.to_value()["status"]["message"].text().to_owned());
    assert_eq!(seen(client.edit(&pod, change_both).await.unwrap()), (2, String::new()));
    assert_eq!(seen(client.edit_status(&pod, change_both).await.unwrap()), (2, "changed".to_owned()));
}

#[tokio::test]
async fn a_pod_is_bound_once() {
    let client = start(Outside::default()).await;
    let pod = pod(&client, "web", "").await;
    client.bind(&pod, "first").await.unwrap();
    assert!(client.bind(&pod, "second").await.unwrap_err().message.contains(r#"already assigned to node "first""#));
}

#[tokio::test]
async fn a_dry_run_keeps_nothing() {
    let client = start(Outside::default()).await;
    let (manifest, before) = (
        parse("{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 1}]}}"),
        client.api().revision(),
    );
    let mut request = client.request_for(&manifest).unwrap();
    request.dry_run = true;
    assert!(client.api().create(&request, manifest).await.unwrap().to_value()["spec"]["clusterIP"].is_string());
    assert_eq!(client.api().revision(), before);
}

#[tokio::test]
async fn a_creator_owns_the_metadata_that_defaults_add() {
    let client = start(Outside::default()).await;
    let template = "template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}], restartPolicy";
    let set = format!(
        "{{apiVersion: apps/v1, kind: DaemonSet, metadata: {{name: a}}, spec: {{selector: {{matchLabels: {{app: a}}}}, {template}: Always}}}}}}}}"
    );
    let job = format!("{{apiVersion: batch/v1, kind: Job, metadata: {{name: a}}, spec: {{{template}: Never}}}}}}}}");
    for (manifest, owned) in [
        (set, "{f:annotations: {.: {}, f:deprecated.daemonset.template.generation: {}}}"),
        (job, "{f:labels: {.: {}, f:app: {}}}"),
    ] {
        let created = create(&client, &manifest).await.unwrap();
        let entries: Value = serde_json::from_slice(created.managed_fields().unwrap()).unwrap();
        assert_eq!(entries[0]["fieldsV1"]["f:metadata"], parse(owned));
    }
}

#[tokio::test]
async fn only_a_dry_run_may_create_with_a_revision() {
    let client = start(Outside::default()).await;
    let copy = parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: copy, resourceVersion: '7'}}");
    let mut request = client.request_for(&copy).unwrap();
    assert!(client.api().create(&request, copy.clone()).await.unwrap_err().message.contains("should not be set"));
    request.dry_run = true;
    client.api().create(&request, copy).await.unwrap();
}
