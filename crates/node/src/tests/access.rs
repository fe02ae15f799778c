//! Logs, connections and usage, as the API gets them from the agent.

use coracle_api::auth::User;
use coracle_api::nodes::metrics::KINDS;
use coracle_api::nodes::{Entry, LogOptions, Nodes};
use coracle_api::{Request, Selection};
use futures_util::StreamExt;

use super::*;

impl Site {
    async fn attached() -> Self {
        let site = Self::new().await;
        let nodes: Arc<dyn Nodes> = site.agent.clone();
        site.client.api().attach_nodes(Arc::downgrade(&nodes));
        site
    }

    /// The log, or why there is none.
    async fn log(&self, pod: &str, container: &str, options: LogOptions) -> String {
        match self.client.api().logs(&Resource::PODS.key("default", pod), container, &options) {
            Ok(Some(log)) => String::from_utf8(log.concat().await).unwrap(),
            Ok(None) => "no content".to_owned(),
            Err(error) => error.to_string(),
        }
    }

    fn metrics(&self, plural: &str, fields: &str) -> Vec<Value> {
        let kind = KINDS.iter().find(|kind| kind.resource.plural() == plural).unwrap();
        let request = Request::new(Arc::new(User::authenticated("viewer", [])), kind.clone(), "", "");
        let list = self.client.api().list_metrics(&request, &Selection::parse(kind, "", fields).unwrap());
        list.objects.iter().map(|metrics| metrics.to_value()).collect()
    }
}

#[tokio::test]
async fn a_log_is_one_line_that_says_that_the_pod_is_simulated() {
    let site = Site::attached().await;
    let pod = site.run("web", json!({})).await;
    let line = "coracle: pod web is simulated, so no process runs in its container web\n";
    let all = LogOptions::default;
    assert_eq!(site.log("web", "", LogOptions { follow: true, ..all() }).await, line);
    assert_eq!(site.log("web", "", LogOptions { limit_bytes: Some(7), ..all() }).await, "coracle");
    assert_eq!(site.log("web", "", LogOptions { tail_lines: Some(0), ..all() }).await, "");
    assert!(site.log("web", "", LogOptions { timestamps: true, ..all() }).await.contains(".000000000Z coracle"));

    let previous = || LogOptions { previous: true, ..all() };
    assert_eq!(site.log("web", "", previous()).await, r#"previous terminated container "web" in pod "web" not found"#);
    site.annotate(&pod, "crash-loop", "true").await;
    site.advance(5).await;
    assert_eq!([site.log("web", "", previous()).await, site.log("web", "", all()).await], [line, line]);
}

#[tokio::test]
async fn a_pod_without_a_log_says_why() {
    let site = Site::attached().await;
    site.run_as("pull", &[("image-pull-failure", "true")], json!({})).await;
    site.run_as("init", &[("run-time.setup", "1h")], json!({"initContainers": [{"name": "setup", "image": "sh"}]}))
        .await;
    site.create("{apiVersion: v1, kind: Pod, metadata: {name: new}, spec: {containers: [{name: a, image: a}]}}").await;
    site.create("{apiVersion: v1, kind: Node, metadata: {name: foreign}}").await;
    site.run("away", json!({"nodeName": "foreign"})).await;
    for (pod, container, expected) in [
        ("pull", "", r#"container "web" in pod "pull" is waiting to start: image can't be pulled"#),
        ("init", "web", r#"container "web" in pod "init" is waiting to start: PodInitializing"#),
        ("init", "other", "container other is not valid for pod init"),
        ("new", "", "no content"),
        ("away", "", r#"no agent answers on node "foreign""#),
    ] {
        assert_eq!(site.log(pod, container, LogOptions::default()).await, expected);
    }
    let refusal = |pod| site.client.api().enter(&Resource::PODS.key("default", pod), Entry::default()).err().unwrap();
    assert_eq!(refusal("new").to_string(), "pod new does not have a host assigned");
    assert!(refusal("init").to_string().starts_with("pod init is simulated"));
}

#[tokio::test]
async fn usage_follows_the_annotations_within_the_limits_and_adds_up_on_the_node() {
    let site = Site::attached().await;
    let limited = with_container(json!({"resources": {"limits": {"cpu": "500m"}}}));
    let busy = site.run_as("busy", &[("cpu", "250m"), ("memory", "56Mi")], limited).await;
    site.run("idle", json!({})).await;
    site.run_as("stuck", &[("image-pull-failure", "true")], json!({})).await;
    let usage =
        |fields| Value::from_iter(site.metrics("pods", fields).iter().map(|it| it["containers"][0]["usage"].clone()));
    assert_eq!(usage(""), json!([{"cpu": "250m", "memory": "56Mi"}, {"cpu": "1m", "memory": "8Mi"}]));
    site.annotate(&busy, "cpu", "2").await;
    assert_eq!(usage("metadata.name=busy"), json!([{"cpu": "500m", "memory": "56Mi"}]));
    assert_eq!(site.metrics("nodes", "")[0]["usage"], json!({"cpu": "501m", "memory": "64Mi"}));
    site.agent.leave("one");
    assert!(site.metrics("pods", "").is_empty() && site.metrics("nodes", "").is_empty());
}
