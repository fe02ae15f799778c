//! A ReplicationController is a ReplicaSet whose selector is a plain map, and can change.

use coracle_model::selector::Selector;
use coracle_model::views::View;
use coracle_model::{Labels, Resource};
use serde::Deserialize;

use super::Replicator;
use crate::family::Owner;

#[derive(Default, Deserialize)]
#[serde(from = "Labels")]
pub struct PlainSelector(Selector);

impl From<Labels> for PlainSelector {
    fn from(labels: Labels) -> Self {
        Self(Selector::from(&labels))
    }
}

impl View for Replicator<PlainSelector> {
    const RESOURCE: Resource = Resource::REPLICATION_CONTROLLERS;
}

impl Owner for Replicator<PlainSelector> {
    const KIND: &str = "ReplicationController";

    fn selector(&self) -> &Selector {
        &self.spec.selector.0
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::trial::Trial;

    const CONTROLLER: &str = "{apiVersion: v1, kind: ReplicationController, metadata: {name: web}, spec: {replicas: 2,
        template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: web}]}}}}";

    #[tokio::test]
    async fn it_keeps_and_counts_its_pods() {
        let trial = Trial::new().await;
        let controller = trial.create(CONTROLLER).await;
        trial.delete(&trial.pods()[0].object).await;
        trial.run_pods().await;
        let status = json!({
            "replicas": 2, "fullyLabeledReplicas": 2, "readyReplicas": 2, "availableReplicas": 2, "observedGeneration": 1,
        });
        assert_eq!(trial.status(&controller), status);
    }

    #[tokio::test]
    async fn a_new_selector_releases_the_old_pods_and_adopts_others() {
        let trial = Trial::new().await;
        let stranger = trial.create_pod("name: stranger, labels: {app: other}", "").await;
        let controller = trial.create(CONTROLLER).await;
        let labels = json!({"app": "other"});
        let spec = json!({"replicas": 1, "selector": labels, "template": {"metadata": {"labels": labels}}});
        trial.edit(&controller, json!({"spec": spec})).await;
        let owned = trial.cache.dependents(&controller.meta.uid);
        assert_eq!(Vec::from_iter(owned.iter().map(|pod| pod.name())), [stranger.name()]);
        assert_eq!(trial.pods().len(), 3);
    }
}
