//! The loop, with the test playing the nodes.

use std::sync::atomic::{AtomicI64, Ordering};

use coracle_api::nodes::{Entry, Log, LogOptions, Nodes, Pending, Ports, Session};
use coracle_model::Resource;

use super::*;
use crate::trial::{Trial, workload};

/// The pods share a load, in millicores.
struct SharedLoad(Context, AtomicI64);

impl Nodes for SharedLoad {
    fn serves(&self, node: &str) -> bool {
        !node.is_empty()
    }

    fn logs(&self, pod: &Object, _: &str, _: &LogOptions) -> Result<Log> {
        Err(ApiError::not_found(&pod.key))
    }

    fn enter(&self, pod: &Object, _: &Entry) -> Result<Pending<Session>> {
        Err(ApiError::not_found(&pod.key))
    }

    fn ports(&self, pod: &Object) -> Result<Arc<dyn Ports>> {
        Err(ApiError::not_found(&pod.key))
    }

    fn pod_usage(&self, _: &Object) -> Option<Sample<Vec<(Text, Usage)>>> {
        let pods = self.0.cache.objects(Resource::PODS, "").len() as i64;
        Some(sample(self.1.load(Ordering::Relaxed) / pods, self.0.world.now()))
    }

    fn node_usage(&self, _: &str) -> Sample<Usage> {
        Sample { at: self.0.world.now(), window: Duration::ZERO, usage: Usage::default() }
    }
}

async fn create_autoscaler(trial: &Trial, name: &str, target: &str, spec: &str) -> Arc<Object> {
    let spec = format!("{{scaleTargetRef: {{{target}, name: web}}, {spec}}}");
    let head = "apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler";
    trial.create(&format!("{{{head}, metadata: {{name: {name}}}, spec: {spec}}}")).await
}

const DEPLOYMENT: &str = "apiVersion: apps/v1, kind: Deployment";

#[tokio::test]
async fn a_deployment_follows_its_load_up_at_once_and_down_after_five_minutes() {
    let trial = Trial::new().await;
    let load = Arc::new(SharedLoad(Context::clone(&trial), 5000.into()));
    let nodes: Arc<dyn Nodes> = load.clone();
    trial.client.api().attach_nodes(Arc::downgrade(&nodes));
    trial.create_live_node("a").await;
    trial
        .create(&workload("Deployment", "").replace("name: main,", "name: main, resources: {requests: {cpu: '1'}},"))
        .await;
    let spec = format!("maxReplicas: 20, metrics: [{CPU_AT_HALF}]");
    let autoscaler = create_autoscaler(&trial, "web", DEPLOYMENT, &spec).await;
    let pods_after = async |seconds| {
        trial.run_pods().await;
        for pod in trial.pods() {
            trial.edit_status(&pod.object, json!({"startTime": pod.meta().creation_timestamp})).await;
        }
        trial.advance(seconds).await;
        trial.pods().iter().filter(|pod| pod.is_active()).count()
    };
    assert_eq!([pods_after(1).await, pods_after(15).await, pods_after(15).await, pods_after(15).await], [4, 8, 10, 10]);
    let status = trial.status(&autoscaler);
    assert_eq!(reasons(status["conditions"].items()), ["ReadyForNewScale", "ValidMetricFound", "DesiredWithinRange"]);
    assert_eq!(
        status["currentMetrics"][0]["resource"]["current"],
        json!({"averageUtilization": 50, "averageValue": "500m"})
    );

    let settled = trial.current(&autoscaler).revision;
    assert_eq!((pods_after(600).await, trial.current(&autoscaler).revision), (10, settled));

    load.1.store(1000, Ordering::Relaxed);
    assert_eq!(pods_after(285).await, 10);
    assert_eq!(reasons(trial.status(&autoscaler)["conditions"].items())[0], "ScaleDownStabilized");
    assert_eq!(pods_after(15).await, 2);
    let events = trial.events(&autoscaler);
    assert_eq!(
        events[0],
        "SuccessfulRescale: New size: 4; reason: cpu resource utilization (percentage of request) above target"
    );
    assert_eq!(events[3..], ["SuccessfulRescale: New size: 2; reason: All metrics below target"]);
}

#[tokio::test]
async fn an_autoscaler_that_cannot_work_says_so_once() {
    let trial = Trial::new().await;
    let autoscaler = create_autoscaler(&trial, "web", DEPLOYMENT, "maxReplicas: 3").await;
    trial.advance(1).await;
    assert_eq!(trial.events(&autoscaler), [r#"FailedGetScale: deployments.apps "web" not found"#]);
    trial.create(&workload("Deployment", "replicas: 5")).await;
    trial.advance(30).await;
    assert_eq!(trial.pods().len(), 3);
    assert_eq!(
        reasons(trial.status(&autoscaler)["conditions"].items()),
        ["SucceededGetScale", "FailedGetResourceMetric"]
    );
    let settled = trial.client.api().revision();
    trial.advance(500).await;
    assert_eq!(trial.client.api().revision(), settled);
}

#[tokio::test]
async fn two_autoscalers_of_the_same_pods_stand_still_until_one_goes() {
    let trial = Trial::new().await;
    trial.create(&workload("Deployment", "")).await;
    let first = create_autoscaler(&trial, "a", DEPLOYMENT, "maxReplicas: 3").await;
    let second = create_autoscaler(&trial, "b", DEPLOYMENT, "maxReplicas: 3").await;
    trial.advance(16).await;
    let message = "pods by selector app=web are controlled by multiple HPAs: [default/a default/b]";
    assert_eq!([&first, &second].map(|it| trial.status(it)["conditions"][1]["message"].clone()), [message; 2]);
    trial.delete(&second).await;
    trial.advance(15).await;
    assert_eq!(trial.status(&first)["conditions"][1]["reason"], "FailedGetResourceMetric");
}

#[tokio::test]
async fn a_custom_resource_is_scaled_through_its_subresource() {
    let trial = Trial::new().await;
    let version = json!({
        "name": "v1", "served": true, "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        "subresources": {"scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}},
    });
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "pools.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Pool", "plural": "pools"}, "versions": [version]},
    });
    trial.create(&definition.to_string()).await;
    let kind = "apiVersion: example.com/v1, kind: Pool";
    let pool = trial.create(&format!("{{{kind}, metadata: {{name: web}}, spec: {{size: 1}}}}")).await;
    let autoscaler = create_autoscaler(&trial, "web", kind, "minReplicas: 2, maxReplicas: 3").await;
    trial.advance(16).await;
    assert_eq!(trial.current(&pool).to_value()["spec"]["size"], 2);
    assert_eq!(trial.status(&autoscaler)["conditions"][1]["reason"], "InvalidSelector");
}
