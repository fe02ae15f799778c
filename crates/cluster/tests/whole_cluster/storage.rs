//! Storage under a cluster's settings, and across its restarts.

use std::sync::Arc;
use std::time::Duration;

use coracle_cluster::{Cluster, Manifest, Settings, Surroundings};
use coracle_model::views::{PodState, Typed};
use coracle_model::{Object, Resource, World};
use coracle_store::Store;
use serde_json::json;

use crate::MINUTE;

const SECOND: Duration = Duration::from_secs(1);
const CLAIMS: Resource = Resource::PERSISTENT_VOLUME_CLAIMS;
const VOLUMES: Resource = Resource::PERSISTENT_VOLUMES;
const ATTACHMENTS: Resource = Resource::VOLUME_ATTACHMENTS;

const CLAIM_AND_POD: &str = "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: db}
spec:
  containers: [{name: main, image: db, volumeMounts: [{name: data, mountPath: /data}]}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
";

struct Site(Cluster);

impl Site {
    async fn advance(&self, duration: Duration) {
        self.0.world().advance(duration).await;
    }

    async fn delete(&self, resource: Resource, name: &str) {
        self.0.client.delete(&self.get(resource, name)).await.unwrap();
        self.advance(2 * SECOND).await;
    }

    fn all(&self, resource: Resource) -> Vec<Arc<Object>> {
        self.0.api().cache().objects(resource, "")
    }

    fn get(&self, resource: Resource, name: &str) -> Arc<Object> {
        self.all(resource).into_iter().find(|object| object.name() == name).unwrap()
    }

    fn pod(&self, name: &str) -> Typed<PodState> {
        Typed::new(self.get(Resource::PODS, name))
    }
}

#[tokio::test]
async fn only_a_cluster_with_controllers_has_the_standard_class() {
    for controllers in [false, true] {
        let site = Site(Cluster::simulated(1, &Settings { controllers, ..Settings::default() }).await.unwrap());
        assert_eq!(site.all(Resource::STORAGE_CLASSES).len(), usize::from(controllers));
    }
}

#[tokio::test]
async fn a_restart_after_any_write_neither_doubles_nor_leaks_a_volume() {
    let manifests = Manifest::parse("a.yaml", CLAIM_AND_POD).unwrap();
    let first = Settings { manifests, nodes: Some(1), ..Settings::default() };
    let world = World::simulated(1);
    let store = Store::in_memory(&world);
    let cluster = Cluster::start(&world, store.clone(), &first, Surroundings::default()).await.unwrap();
    let mut changes = cluster.api().cache().subscribe(&[CLAIMS, VOLUMES, ATTACHMENTS]);
    let mut restarts = 0;
    while let Some(change) = changes.recv().await {
        let world = World::simulated(restarts);
        let (copy, settings) = (store.scratch_copy(&world), Settings::default());
        let site = Site(Cluster::start(&world, copy, &settings, Surroundings::default()).await.unwrap());
        site.advance(MINUTE).await;
        assert!(site.pod("db").ready && site.all(VOLUMES).len() == 1, "restart {restarts}");
        site.delete(Resource::PODS, "db").await;
        site.delete(CLAIMS, "data").await;
        assert!(site.all(VOLUMES).is_empty() && site.all(ATTACHMENTS).is_empty(), "restart {restarts}");
        world.stop().await;
        restarts += 1;
        if change.object.to_value()["status"] == json!({"attached": true}) {
            break;
        }
    }
    assert!(restarts > 8);
}
