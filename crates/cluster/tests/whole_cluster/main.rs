//! Every component together, where a test needs what a scenario lacks: chance, restarts or the cluster's insides.
#![expect(clippy::unwrap_used, reason = "a failure should fail the test")]

mod autoscaling;
mod controls;
mod failures;
mod histories;
mod storage;
mod twin;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use coracle_cluster::{Cluster, Manifest, Settings, Surroundings};
use coracle_model::json::Json;
use coracle_model::views::{NodeState, PodState};
use coracle_model::{Object, Resource, World, time};
use coracle_store::Store;

const MINUTE: Duration = Duration::from_secs(60);

fn shop() -> Settings {
    Settings {
        manifests: Manifest::parse("shop.yaml", include_str!("../../../../examples/shop.yaml")).unwrap(),
        ..Settings::default()
    }
}

/// Every write from now on, as clients would see it.
fn record(cluster: &Cluster) -> Arc<Mutex<Vec<Arc<Object>>>> {
    let (history, start) = (Arc::new(Mutex::new(Vec::new())), cluster.api().revision());
    let writes = history.clone();
    cluster.api().cache().listen(&[], move |_, change| {
        writes.lock().unwrap().extend(Some(change.object.clone()).filter(|object| object.revision > start));
    });
    history
}

fn ready_nodes_and_shop_pods(cluster: &Cluster) -> (usize, usize) {
    let cache = cluster.api().cache();
    let nodes = cache.list::<NodeState>("").into_iter().filter(|node| node.is_ready());
    (nodes.count(), cache.list::<PodState>("default").iter().filter(|pod| pod.ready).count())
}

/// The shop grows, rolls out a new image, loses a pod and is deleted.
async fn history(seed: u64) -> Vec<String> {
    let cluster = Cluster::simulated(seed, &shop()).await.unwrap();
    let (history, cache, world) = (record(&cluster), cluster.api().cache(), cluster.world());
    world.advance(MINUTE).await;
    assert_eq!(ready_nodes_and_shop_pods(&cluster), (5, 4));

    let shop = cache.object(&Resource::DEPLOYMENTS.key("default", "shop")).unwrap();
    let upgrade = |shop: &mut serde_json::Value| {
        shop.at("spec").at("template").at("spec").items_at("containers")[0].set("image", "nginx:1.28")
    };
    cluster.client.edit(&shop, upgrade).await.unwrap();
    world.advance(2 * MINUTE).await;
    cluster.client.evict(&cache.objects(Resource::PODS, "default")[0]).await.unwrap();
    world.advance(MINUTE).await;
    assert_eq!(ready_nodes_and_shop_pods(&cluster).1, 4);

    cluster.client.delete(&shop).await.unwrap();
    world.advance(MINUTE).await;
    assert!(cache.objects(Resource::PODS, "default").is_empty());
    world.stop().await;
    history.lock().unwrap().iter().map(|object| object.to_served_value().to_string()).collect()
}

#[tokio::test]
async fn a_seed_fixes_the_whole_history() {
    let first = history(1).await;
    assert!(first.len() > 200, "{} writes", first.len());
    assert!(first == history(1).await);
    assert!(first != history(2).await);
}

#[tokio::test]
async fn a_settled_cluster_writes_nothing_but_heartbeats() {
    let cluster = Cluster::simulated(1, &shop()).await.unwrap();
    cluster.world().advance(MINUTE).await;
    let history = record(&cluster);
    cluster.world().advance(10 * MINUTE).await;
    let mut written: Vec<_> = history.lock().unwrap().iter().map(|object| object.key.resource).collect();
    written.sort();
    written.dedup();
    assert_eq!(written, [Resource::LEASES, Resource::NODES]);
}

#[tokio::test]
async fn unread_leases_cost_no_writes_and_a_silent_node_is_noticed_as_soon() {
    let mut outcomes = Vec::new();
    for leases_are_read in [true, false] {
        let cluster = Cluster::simulated(1, &Settings { leases_are_read, ..Settings::default() }).await.unwrap();
        let (cache, world) = (cluster.api().cache(), cluster.world());
        world.advance(Duration::from_secs(73)).await;
        let history = record(&cluster);
        world.advance(20 * MINUTE).await;
        let name = cache.objects(Resource::NODES, "")[0].name().clone();
        let fault = serde_json::json!({"apiVersion": "coracle.dev/v1alpha1", "kind": "NodeFault", "metadata": {"name": name}, "spec": {"partitioned": true}});
        cluster.client.create(fault).await.unwrap();
        world.advance(2 * MINUTE).await;
        let lost = cache.get::<NodeState>("", &name).unwrap().condition("Ready").cloned().unwrap();
        let renewals = history.lock().unwrap().iter().filter(|object| object.key.resource == Resource::LEASES).count();
        outcomes.push((lost, ready_nodes_and_shop_pods(&cluster).0, renewals));
    }
    assert_eq!((&outcomes[0].0, outcomes[0].0.status.as_str()), (&outcomes[1].0, "Unknown"));
    assert_eq!([outcomes[0].1, outcomes[1].1, outcomes[0].2, outcomes[1].2], [2, 2, 384, 0]);
}

#[tokio::test]
async fn nodes_stay_ready_when_their_leases_namespace_is_deleted() {
    let cluster = Cluster::simulated(1, &Settings::default()).await.unwrap();
    cluster.world().settle().await;
    let namespace = cluster.api().cache().object(&Resource::NAMESPACES.key("", "kube-node-lease")).unwrap();
    cluster.client.delete(&namespace).await.unwrap();
    cluster.world().advance(2 * MINUTE).await;
    assert_eq!(cluster.api().cache().objects(Resource::LEASES, "kube-node-lease").len(), 3);
    assert_eq!(ready_nodes_and_shop_pods(&cluster).0, 3);
}

#[tokio::test]
async fn a_resumed_cluster_drops_what_its_manifest_dropped_and_says_what_it_ignores() {
    let world = World::simulated(1);
    let store = Store::in_memory(&world);
    let start = async |data| {
        let manifest = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {data}}}");
        let manifests = Manifest::parse("a.yaml", &manifest).unwrap();
        let settings =
            Settings { scheduler: false, controllers: false, nodes: Some(5), manifests, ..Settings::default() };
        Cluster::start(&world, store.clone(), &settings, Surroundings::default()).await.unwrap()
    };
    start("{old: a}").await;
    let resumed = start("{new: b}").await;
    let map = resumed.api().cache().object(&Resource::CONFIG_MAPS.key("default", "a")).unwrap();
    assert_eq!(map.to_value()["data"], serde_json::json!({"new": "b"}));
    assert!(resumed.warnings[0].starts_with("--nodes is ignored"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nodes_stay_ready_while_a_threaded_cluster_on_sqlite_is_advanced_by_an_hour() {
    let (world, folder) = (World::real(), tempfile::tempdir().unwrap());
    let store = Store::on_sqlite(&world, &folder.path().join("db")).unwrap();
    let cluster = Cluster::start(&world, store, &Settings::default(), Surroundings::default()).await.unwrap();
    world.settle().await;
    let (history, start) = (record(&cluster), world.now());
    world.advance(60 * MINUTE).await;

    assert!(time::between(start, world.now()) >= 60 * MINUTE);
    assert_eq!(ready_nodes_and_shop_pods(&cluster).0, 3);
    let written =
        |resource| history.lock().unwrap().iter().filter(|it| it.key.resource == resource).cloned().collect::<Vec<_>>();
    assert!(written(Resource::NODES).iter().all(|node| node.view::<NodeState>().is_ready()));
    for lease in cluster.api().cache().objects(Resource::LEASES, "kube-node-lease") {
        let renewed = lease.to_value()["spec"]["renewTime"].text().parse().unwrap();
        assert!(time::between(renewed, world.now()) < Duration::from_secs(40));
    }
    assert!(written(Resource::LEASES).len() > 3 * 300);
    world.stop().await;
}
