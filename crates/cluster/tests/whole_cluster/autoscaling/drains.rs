//! The order of a drain's writes, and a restart after each.

use std::sync::Mutex;

use coracle_cluster::Surroundings;
use coracle_model::time::{self, Timestamp};
use coracle_model::{Object, World};
use coracle_store::{Store, Write};

use super::*;

/// Two nodes with two replicas each, of which one may be unavailable. The autoscaler may make them one node.
async fn two_scaled_nodes() -> Cluster {
    let workers = group("workers", json!({"minSize": 1, "maxSize": 2, "replicas": 2, "autoscale": false}));
    let cluster = start(1, &[workers]).await;
    for object in [deployment("default", "web", 4, "200m"), budget("default", "web", 1)] {
        cluster.client.create(object).await.unwrap();
    }
    cluster.world().advance(MINUTE).await;
    change_workers(&cluster, "autoscale", true.into()).await;
    cluster
}

#[tokio::test]
async fn a_scale_down_cuts_long_grace_periods_short_and_evicts_daemons_last() {
    let cluster = two_scaled_nodes().await;
    let mut daemons = deployment("default", "logs", 0, "10m");
    daemons.set("kind", "DaemonSet");
    daemons.at("spec").remove("replicas");
    daemons.at("spec").at("template").at("spec").set("terminationGracePeriodSeconds", 3600);
    cluster.client.create(daemons).await.unwrap();
    let writes = crate::record(&cluster);
    cluster.world().advance(12 * MINUTE).await;
    let writes = writes.lock().unwrap();
    let pods = writes.iter().filter(|object| object.key.resource == Resource::PODS);
    let evicted =
        pods.filter_map(|pod| Some((pod.meta.labels.get("app")?.as_str(), pod.meta.deletion_grace_period_seconds?)));
    let mut evicted: Vec<_> = evicted.filter(|(_, grace)| *grace > 0).collect();
    evicted.dedup();
    assert_eq!((evicted, nodes(&cluster).len()), (vec![("web", 30), ("logs", 600)], 1));
}

type Cut = (Timestamp, BTreeMap<Key, Arc<Object>>);

/// All the objects after each write, from now on, to a group, an instance or a node.
fn watch_cuts(cluster: &Cluster) -> Arc<Mutex<Vec<Cut>>> {
    let (cuts, start) = (Arc::new(Mutex::new(Vec::new())), cluster.api().revision());
    let (taken, world, mut objects) = (cuts.clone(), cluster.world().clone(), BTreeMap::new());
    cluster.api().cache().listen(&[], move |_, change| {
        let key = &change.object.key;
        match change.current() {
            Some(object) => objects.insert(key.clone(), object.clone()),
            None => objects.remove(key),
        };
        let is_of_the_fleet = [Resource::INSTANCE_GROUPS, Resource::INSTANCES, Resource::NODES].contains(&key.resource);
        if is_of_the_fleet && change.object.revision > start {
            taken.lock().unwrap().push((world.now(), objects.clone()));
        }
    });
    cuts
}

async fn restart((now, objects): Cut) -> Cluster {
    let world = World::simulated(2);
    world.advance(time::between(world.now(), now)).await;
    let store = Store::in_memory(&world);
    for object in objects.values() {
        store.write(Write::Create(Object::new(object.key.resource, &object.to_value()).unwrap())).await.unwrap();
    }
    Cluster::start(&world, store, &Settings::default(), Surroundings::default()).await.unwrap()
}

#[tokio::test]
async fn a_restart_after_any_write_of_a_scale_down_ends_with_exactly_one_node_gone() {
    let cluster = two_scaled_nodes().await;
    // With room to shrink further, a target that was lowered twice would show.
    change_workers(&cluster, "minSize", 0.into()).await;
    cluster.world().advance(10 * MINUTE).await;
    let cuts = watch_cuts(&cluster);
    cluster.world().advance(2 * MINUTE).await;
    cluster.world().stop().await;
    let cuts = std::mem::take(&mut *cuts.lock().unwrap());
    assert!(cuts.len() > 10, "{} writes", cuts.len());
    for (index, cut) in cuts.into_iter().enumerate() {
        let cluster = restart(cut).await;
        let (fewest, writes) = (watch_availability(&cluster, "web"), crate::record(&cluster));
        cluster.world().advance(2 * MINUTE).await;
        let instances = cluster.api().cache().list::<Instance>("").len();
        let outcome = (workers(&cluster).spec.replicas, instances, nodes(&cluster).len(), taints(&cluster).len());
        assert_eq!((outcome, ready_pods(&cluster, "web")), ((1, 1, 1, 0), 4), "after write {index}");
        let is_emptied = |it: &Arc<Object>| {
            it.key.resource == Resource::INSTANCE_GROUPS && it.view::<InstanceGroup>().spec.replicas == 0
        };
        assert!(
            fewest.load(Ordering::Relaxed) >= 3 && !writes.lock().unwrap().iter().any(is_emptied),
            "after write {index}"
        );
        cluster.world().stop().await;
    }
}
