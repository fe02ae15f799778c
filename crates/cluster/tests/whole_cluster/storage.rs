//! Claims, simulated disks and the pods that wait for them, under the default timers.

use std::sync::Arc;
use std::time::Duration;

use coracle_cluster::{Cluster, Manifest, Settings, Surroundings};
use coracle_model::json::Json;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Object, Resource, World, yaml};
use coracle_store::Store;
use serde_json::{Value, json};

use crate::MINUTE;

mod incidents;
mod scheduling;

const SECOND: Duration = Duration::from_secs(1);
const CLAIMS: Resource = Resource::PERSISTENT_VOLUME_CLAIMS;
const VOLUMES: Resource = Resource::PERSISTENT_VOLUMES;
const ATTACHMENTS: Resource = Resource::VOLUME_ATTACHMENTS;

fn claim(name: &str, more: &str) -> String {
    let spec = format!("{{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}, {more}}}");
    format!("{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}}}, spec: {spec}}}")
}

fn pod(name: &str, claim: &str, more: &str) -> String {
    let container = "{name: main, image: app, volumeMounts: [{name: data, mountPath: /a, subPath: a}, {name: data, mountPath: /b, subPath: b}]}";
    let volume = format!("{{name: data, persistentVolumeClaim: {{claimName: {claim}}}}}");
    let spec = format!("{{containers: [{container}], volumes: [{volume}], {more}}}");
    format!("{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {spec}}}")
}

/// An object of `storage.k8s.io`.
fn storage(kind: &str, name: &str, annotations: &str, more: &str) -> String {
    let metadata = format!("{{name: {name}, annotations: {{{annotations}}}}}");
    format!("{{apiVersion: storage.k8s.io/v1, kind: {kind}, metadata: {metadata}, {more}}}")
}

fn group(name: &str, spec: &str) -> String {
    format!("{{apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {{name: {name}}}, spec: {{{spec}}}}}")
}

struct Site(Cluster);

impl Site {
    /// It has run for a minute.
    async fn new(manifests: &[String]) -> Self {
        let manifests = manifests.iter().flat_map(|text| Manifest::parse("test.yaml", text).unwrap()).collect();
        let site = Self(Cluster::simulated(1, &Settings { manifests, ..Settings::default() }).await.unwrap());
        site.advance(MINUTE).await;
        site
    }

    async fn advance(&self, duration: Duration) {
        self.0.world().advance(duration).await;
    }

    async fn create(&self, manifests: &[String]) {
        for manifest in manifests {
            self.0.client.create(yaml::parse(manifest.as_bytes()).unwrap()).await.unwrap();
        }
        self.advance(2 * SECOND).await;
    }

    async fn edit(&self, resource: Resource, name: &str, edit: impl Fn(&mut Value) + Sync) {
        self.0.client.edit(&self.get(resource, name), edit).await.unwrap();
        self.advance(2 * SECOND).await;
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

    fn node(&self, index: usize) -> String {
        self.all(Resource::NODES)[index].name().to_string()
    }

    #[track_caller]
    fn assert_told(&self, name: &str, reason: &str, part: &str) {
        let events = self.all(Resource::EVENTS).into_iter().map(|event| event.to_value());
        let events = events.filter(|event| event["involvedObject"]["name"] == name);
        let told: Vec<_> = events.map(|it| format!("{}: {}", it["reason"].text(), it["message"].text())).collect();
        assert!(told.iter().any(|event| event.starts_with(reason) && event.contains(part)), "{told:#?}");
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
async fn a_production_class_is_served_in_its_own_zone_and_wins_as_the_default() {
    let zones = "[{matchLabelExpressions: [{key: topology.ebs.csi.aws.com/zone, values: [b]}]}]";
    let spec =
        format!("provisioner: ebs.csi.aws.com, volumeBindingMode: WaitForFirstConsumer, allowedTopologies: {zones}");
    let class = storage("StorageClass", "zonal", "storageclass.kubernetes.io/is-default-class: 'true'", &spec);
    let site =
        Site::new(&[group("g", "minSize: 3, zones: [a, b, c]"), claim("data", ""), class, pod("db", "data", "")]).await;
    assert!(site.pod("db").ready);
    let node = site.get(Resource::NODES, &site.pod("db").node_name);
    assert_eq!(node.meta.labels.get("topology.kubernetes.io/zone").unwrap(), "b");
    assert_eq!(site.all(VOLUMES)[0].to_value()["spec"]["csi"]["driver"], "ebs.csi.aws.com");
}

#[tokio::test]
async fn a_pod_waits_out_each_injected_delay_and_failure() {
    let faults = "coracle.dev/provision-delay: 30s, coracle.dev/attach-failure: busy, coracle.dev/mount-delay: 10m";
    let site = Site::new(&[storage("StorageClass", "slow", faults, "provisioner: disk.coracle.dev")]).await;
    site.create(&[claim("data", "storageClassName: slow"), pod("db", "data", "")]).await;
    site.assert_told("db", "FailedScheduling", "pod has unbound immediate PersistentVolumeClaims");
    site.advance(MINUTE).await;
    site.assert_told("db", "FailedAttachVolume", "busy");
    let mend = |class: &mut Value| drop(class.at("metadata").at("annotations").remove("coracle.dev/attach-failure"));
    site.edit(Resource::STORAGE_CLASSES, "slow", mend).await;
    site.advance(9 * MINUTE).await;
    site.assert_told("db", "SuccessfulAttachVolume", "succeeded");
    assert!(!site.pod("db").ready);
    site.advance(2 * MINUTE).await;
    assert!(site.pod("db").ready);
}

#[tokio::test]
async fn a_claim_grows_once_a_node_has_its_disk() {
    let class = storage("StorageClass", "now", "", "provisioner: kubernetes.io/aws-ebs, allowVolumeExpansion: true");
    let site = Site::new(&[class, claim("data", "storageClassName: now")]).await;
    site.edit(CLAIMS, "data", |claim| claim.at("spec").at("resources").at("requests").set("storage", "1500Mi")).await;
    let status = || site.get(CLAIMS, "data").to_value().remove("status");
    assert_eq!(
        [&status()["capacity"]["storage"], &status()["conditions"][0]["type"]],
        ["1Gi", "FileSystemResizePending"]
    );
    site.create(&[pod("db", "data", "")]).await;
    assert_eq!(status()["capacity"]["storage"], "2Gi");
    assert!(status()["conditions"].is_zero());
}

#[tokio::test]
async fn a_disk_serves_one_node_at_a_time() {
    let site = Site::new(&[group("g", "minSize: 2, zones: [a]"), claim("data", ""), pod("first", "data", "")]).await;
    let other = (0..2).map(|index| site.node(index)).find(|node| *node != site.pod("first").node_name).unwrap();
    site.create(&[pod("second", "data", &format!("nodeName: {other}"))]).await;
    site.assert_told("second", "FailedAttachVolume", "Volume is already used by pod(s) first");
    assert!(!site.pod("second").ready);
    site.delete(Resource::PODS, "first").await;
    assert!(site.pod("second").ready);
    let lists_it = |node: &Arc<Object>| node.to_value()["status"]["volumesAttached"].items().len() == 1;
    assert!(site.all(Resource::NODES).iter().all(|node| lists_it(node) == (*node.name() == other)));
}

#[tokio::test]
async fn many_pods_at_once_each_hear_of_their_disk_and_of_no_failure() {
    let site = Site::new(&[]).await;
    let manifests = (0..30).map(|n| format!("n{n}")).flat_map(|name| [claim(&name, ""), pod(&name, &name, "")]);
    site.create(&manifests.collect::<Vec<_>>()).await;
    let events: Vec<_> = site.all(Resource::EVENTS).iter().map(|event| event.to_value()).collect();
    assert_eq!(events.iter().filter(|event| event["reason"] == "SuccessfulAttachVolume").count(), 30);
    assert_eq!(events.iter().find(|event| event["type"] == "Warning"), None);
}

#[tokio::test]
async fn a_restart_after_any_write_neither_doubles_nor_leaks_a_volume() {
    let manifests = Manifest::parse("a.yaml", &[claim("data", ""), pod("db", "data", "")].join("\n---\n")).unwrap();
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

#[tokio::test]
async fn a_volume_that_is_deleted_before_its_claim_waits_for_its_disk() {
    let class = storage("StorageClass", "slow", "coracle.dev/delete-delay: 2m", "provisioner: disk.coracle.dev");
    let site = Site::new(&[class, claim("data", "storageClassName: slow")]).await;
    site.delete(VOLUMES, site.all(VOLUMES)[0].name()).await;
    site.delete(CLAIMS, "data").await;
    site.advance(MINUTE).await;
    assert_eq!(site.all(VOLUMES).len(), 1);
    site.advance(MINUTE + 10 * SECOND).await;
    assert!(site.all(VOLUMES).is_empty());
}

#[tokio::test]
async fn an_attachment_on_a_dead_node_goes_with_its_volume() {
    let class = storage("StorageClass", "kept", "", "provisioner: disk.coracle.dev, reclaimPolicy: Retain");
    let site = Site::new(&[class, claim("data", "storageClassName: kept"), pod("db", "data", "")]).await;
    let node = site.pod("db").node_name.clone();
    let fault = format!(
        "{{apiVersion: coracle.dev/v1alpha1, kind: NodeFault, metadata: {{name: {node}}}, spec: {{partitioned: true}}}}"
    );
    site.create(&[fault]).await;
    site.advance(2 * MINUTE).await;
    let at_once = coracle_api::DeleteOptions { grace_period_seconds: Some(0), ..Default::default() };
    site.0.client.delete_with(&site.pod("db").object, at_once).await.unwrap();
    site.delete(CLAIMS, "data").await;
    assert_eq!(site.all(ATTACHMENTS).len(), 1);
    site.delete(VOLUMES, site.all(VOLUMES)[0].name()).await;
    assert!(site.all(VOLUMES).is_empty() && site.all(ATTACHMENTS).is_empty());
}

#[tokio::test]
async fn a_cloud_refuses_a_disk_beyond_its_largest() {
    let class = storage("StorageClass", "ebs", "", "provisioner: ebs.csi.aws.com");
    let site = Site::new(&[class, claim("data", "storageClassName: ebs").replace("1Gi", "8Ei")]).await;
    site.assert_told("data", "ProvisioningFailed", "at most 65536 GiB");
}
