//! A twin stands still until it is changed, and then does what its original would.

mod oddities;
mod production;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_cluster::{Cluster, Manifest, Settings, StartError, Surroundings, Twin, apply};
use coracle_model::json::Json;
use coracle_model::views::{NodeState, PodState};
use coracle_model::{Object, Resource, Text, World};
use coracle_store::Store;
use serde_json::{Value, json};

use super::{MINUTE, record};

/// What a dump may lack, from nothing to all but the nodes and the pods.
const OMISSIONS: [&[&str]; 3] = [
    &[],
    &["ReplicaSet", "PersistentVolumeClaim", "Secret", "CustomResourceDefinition"],
    &["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "PersistentVolumeClaim", "PersistentVolume"],
];

fn settings_for(objects: &[Value]) -> Settings {
    let file = tempfile::NamedTempFile::new().unwrap();
    serde_json::to_writer(&file, &json!({"apiVersion": "v1", "kind": "List", "items": objects})).unwrap();
    let twin = Twin::from_dumps(&[file.path().into()]).unwrap();
    Settings { twin: Some(twin.into()), leases_are_read: false, ..Settings::default() }
}

fn production(without: &[&str]) -> Settings {
    settings_for(&Vec::from_iter(production::objects().into_iter().filter(|it| !without.contains(&it["kind"].text()))))
}

async fn settled(settings: &Settings) -> Cluster {
    let cluster = Cluster::simulated(1, settings).await.unwrap();
    assert_eq!(cluster.warnings, [""; 0]);
    cluster.world().advance(MINUTE).await;
    cluster
}

fn get(cluster: &Cluster, resource: Resource, name: &str) -> Arc<Object> {
    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
    cluster.api().cache().object(&resource.key(namespace, name)).unwrap()
}

/// By UID, the name and the node of each.
fn pods(cluster: &Cluster) -> BTreeMap<Text, (Text, Text)> {
    let pods = cluster.api().cache().list::<PodState>("");
    pods.iter().map(|pod| (pod.meta().uid.clone(), (pod.name().clone(), pod.node_name.clone()))).collect()
}

fn is_ready(cluster: &Cluster, pod: &str) -> bool {
    get(cluster, Resource::PODS, pod).view::<PodState>().ready
}

async fn change(cluster: &Cluster, manifest: &str) {
    apply::one(&cluster.client, Manifest::parse("change", manifest).unwrap().remove(0).object).await.unwrap();
    cluster.world().advance(MINUTE).await;
}

/// The copies that are no longer as they were imported.
fn changed(cluster: &Cluster, settings: &Settings) -> Vec<String> {
    let is_same = |it: &Object| cluster.api().cache().object(&it.key).is_some_and(|now| now.body() == it.body());
    let copies = settings.twin.iter().flat_map(|twin| &twin.objects);
    copies.filter(|it| !is_same(it)).map(|it| format!("{} {}", it.kind, it.name())).collect()
}

#[tokio::test]
async fn nothing_moves_in_hours_nor_after_a_restart() {
    // Each of these only gets a status of today's form.
    let judged = [
        "CustomResourceDefinition gadgets.example.org",
        "CustomResourceDefinition widgets.example.com",
        "InstanceGroup general-1",
        "InstanceGroup nodes",
        "PodDisruptionBudget web",
        "Pod unconfigured",
    ];
    for without in OMISSIONS {
        let (settings, world) = (production(without), World::simulated(1));
        let store = Store::in_memory(&world);
        let first = Cluster::start(&world, store.clone(), &settings, Surroundings::default()).await.unwrap();
        world.advance(MINUTE).await;
        assert_eq!(changed(&first, &settings), judged, "without {without:?}");
        let given = production::objects().into_iter().filter(|it| it["kind"] == "Pod");
        assert!(
            given
                .map(|it| it["metadata"]["uid"].text().into())
                .collect::<BTreeSet<Text>>()
                .iter()
                .eq(pods(&first).keys())
        );

        let history = record(&first);
        world.advance(120 * MINUTE).await;
        world.stop().await;
        let later = World::simulated(2);
        later.advance(600 * MINUTE).await;
        let resumed = Settings { leases_are_read: false, ..Settings::default() };
        let second =
            Cluster::start(&later, store.scratch_copy(&later), &resumed, Surroundings::default()).await.unwrap();
        let sequel = record(&second);
        later.advance(30 * MINUTE).await;
        let mut written = [history, sequel].map(|it| it.lock().unwrap().clone()).concat();
        written.retain(|it| !matches!(it.key.resource, Resource::LEASES | Resource::EVENTS));
        assert!(written.is_empty(), "without {without:?}: {written:?}");
    }
}

#[tokio::test]
async fn a_drain_moves_the_pods_of_one_node_with_their_volume_and_no_others() {
    for without in OMISSIONS {
        let cluster = settled(&production(without)).await;
        let (before, cache) = (pods(&cluster), cluster.api().cache());
        let cordon = |node: &mut Value| node.at("spec").set("unschedulable", true);
        cluster.client.edit(&get(&cluster, Resource::NODES, "node-0"), cordon).await.unwrap();
        assert_eq!(
            get(&cluster, Resource::DISRUPTION_BUDGETS, "shop/web").to_value()["status"]["disruptionsAllowed"],
            1
        );
        for pod in ["shop/web-5d9c-a", "shop/web-5d9c-b", "shop/db-0"] {
            cluster.client.evict(&get(&cluster, Resource::PODS, pod)).await.unwrap();
            cluster.world().advance(MINUTE).await;
        }

        let after = pods(&cluster);
        let gone = before.iter().filter(|(uid, _)| !after.contains_key(*uid)).map(|(_, (name, _))| name);
        assert_eq!(Vec::from_iter(gone), ["db-0", "web-5d9c-a", "web-5d9c-b"], "without {without:?}");
        let new = Vec::from_iter(after.iter().filter(|(uid, _)| !before.contains_key(*uid)).map(|(_, (name, _))| name));
        assert!(
            new.len() == 3 && new.iter().all(|it| is_ready(&cluster, &format!("shop/{it}"))),
            "{without:?}: {new:?}"
        );
        let attachments = cache.objects(Resource::VOLUME_ATTACHMENTS, "");
        let holders = Vec::from_iter(attachments.iter().map(|it| Text::from(it.to_value()["spec"]["nodeName"].text())));
        assert_eq!(holders, [get(&cluster, Resource::PODS, "shop/db-0").view::<PodState>().node_name.clone()]);
        let node = get(&cluster, Resource::NODES, "node-0").to_value();
        assert_eq!(node["status"]["nodeInfo"]["kubeletVersion"], "v1.25.8");
    }
}

#[tokio::test]
async fn a_group_that_may_grow_gets_a_node_like_its_others_and_no_address_is_given_twice() {
    let cluster = settled(&production(&[])).await;
    let cache = cluster.api().cache();
    change(
        &cluster,
        "{apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: general-1}, spec: {maxSize: 9}}",
    )
    .await;
    let host = get(&cluster, Resource::PODS, "shop/pending").view::<PodState>().node_name.clone();
    assert!(is_ready(&cluster, "shop/pending") && host.starts_with("general-1-"), "on {host:?}");
    let node = get(&cluster, Resource::NODES, &host).to_value();
    let (labels, room) = (&node["metadata"]["labels"], &node["status"]["allocatable"]);
    assert_eq!([&labels["node.kubernetes.io/instance-type"], &room["cpu"], &room["pods"]], ["z9.2xlarge", "2", "58"]);

    change(
        &cluster,
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}, spec: {replicas: 20}}",
    )
    .await;
    let nodes = cache
        .objects(Resource::NODES, "")
        .into_iter()
        .map(|it| it.to_value()["status"]["addresses"][0]["address"].clone());
    let pods = cache.list::<PodState>("").into_iter().filter(|pod| !pod.phase.is_finished());
    let pods = pods.map(|pod| pod.object.to_value()["status"]["podIP"].clone());
    let addresses = Vec::from_iter(nodes.chain(pods).map(|it| it.text().to_owned()));
    assert!(addresses.len() > 40 && !addresses.contains(&String::new()), "{addresses:?}");
    assert_eq!(BTreeSet::from_iter(&addresses).len(), addresses.len(), "{addresses:?}");
    for spec in [
        json!({"clusterIP": "10.96.7.7", "ports": [{"port": 1}]}),
        json!({"type": "NodePort", "ports": [{"port": 1, "nodePort": 30080}]}),
    ] {
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "rival"}, "spec": spec});
        assert!(cluster.client.create(service).await.unwrap_err().message.contains("already allocated"));
    }
}

#[tokio::test]
async fn an_autoscaled_group_keeps_its_size_until_a_new_pod_needs_a_node() {
    let mut objects = production::objects();
    let spec = json!({"minSize": 1, "maxSize": 9, "role": "Node"});
    objects.push(json!({"apiVersion": "kops.k8s.io/v1alpha2", "kind": "InstanceGroup", "metadata": {"name": "General_1"}, "spec": spec}));
    let cluster = settled(&settings_for(&objects)).await;
    let nodes = || cluster.api().cache().objects(Resource::NODES, "").len();
    cluster.world().advance(60 * MINUTE).await;
    assert_eq!(nodes(), 5);
    change(
        &cluster,
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}, spec: {replicas: 20}}",
    )
    .await;
    assert!(nodes() > 5);
}

#[tokio::test]
async fn what_is_touched_comes_to_life() {
    let cluster = settled(&production(&[])).await;
    let cache = cluster.api().cache();
    change(&cluster, "{apiVersion: v1, kind: ConfigMap, metadata: {name: late, namespace: shop}}").await;
    assert!(is_ready(&cluster, "shop/unconfigured"));

    change(&cluster, "{apiVersion: v1, kind: Pod, metadata: {name: web-5d9c-a, namespace: shop, labels: {a: b}}}")
        .await;
    let status = get(&cluster, Resource::PODS, "shop/web-5d9c-a").to_value().remove("status");
    let container = &status["containerStatuses"][0];
    assert_eq!([&status["podIP"], &container["state"]["running"]["startedAt"]], ["10.128.0.2", production::THEN]);
    assert_eq!(container["restartCount"], 2);

    change(
        &cluster,
        "{apiVersion: batch/v1, kind: CronJob, metadata: {name: report, namespace: shop, labels: {a: b}}}",
    )
    .await;
    assert_eq!(cache.objects(Resource::JOBS, "shop").len(), 3);

    cluster.client.delete(&get(&cluster, Resource::NODE_FAULTS, "node-3")).await.unwrap();
    change(
        &cluster,
        "{apiVersion: coracle.dev/v1alpha1, kind: NodeFault, metadata: {name: node-1}, spec: {partitioned: true}}",
    )
    .await;
    let is_up = |name| cache.get::<NodeState>("", name).unwrap().is_ready();
    assert_eq!([is_up("node-3"), is_up("node-1"), is_ready(&cluster, "shop/web-5d9c-c")], [true, false, false]);

    change(&cluster, "{apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: nodes}, spec: {minSize: 0, replicas: 0}}").await;
    assert!(
        [Resource::NODES, Resource::INSTANCES]
            .iter()
            .all(|it| cache.object(&it.key("", production::LONG_NAME)).is_none())
    );

    cluster.client.delete(&get(&cluster, Resource::DEPLOYMENTS, "shop/web")).await.unwrap();
    cluster.world().advance(MINUTE).await;
    assert!(cache.object(&Resource::PODS.key("shop", "web-5d9c-a")).is_none());
}

#[tokio::test]
async fn secrets_lose_their_values_and_nothing_is_left_to_call() {
    let settings = production(&[]);
    let (cluster, twin) = (settled(&settings).await, settings.twin.as_ref().unwrap());
    for text in twin.objects.iter().map(|it| str::from_utf8(it.body()).unwrap()) {
        assert!(!text.contains(production::SECRET) && !text.contains("127.0.0.1"), "{text}");
    }
    assert_eq!(get(&cluster, Resource::SECRETS, "shop/db").to_value()["data"], json!({"password": ""}));
    assert!(cluster.api().cache().objects(Resource::API_SERVICES, "").is_empty());
    change(
        &cluster,
        "{apiVersion: example.com/v2, kind: Widget, metadata: {name: first, namespace: shop}, spec: {size: 2}}",
    )
    .await;
    change(&cluster, "{apiVersion: example.org/v1, kind: Gadget, metadata: {name: second, namespace: shop}}").await;
    let omitted = "1 apiservice, 1 validatingwebhookconfiguration (never called); 1 podsecuritypolicy (not served)";
    assert!(twin.summary.to_string().contains(omitted), "{}", twin.summary);
}

#[tokio::test]
async fn pods_alone_get_nodes_and_a_malformed_object_is_told_of() {
    let mut objects = production::objects();
    objects.retain(|it| it["kind"] != "Node");
    objects.push(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "odd"}, "spec": {"replicas": "two"}}));
    let cluster = Cluster::simulated(1, &settings_for(&objects)).await.unwrap();
    assert!(
        matches!(&cluster.warnings[..], [only] if only.contains("deployments/default/odd")),
        "{:?}",
        cluster.warnings
    );
    let before = pods(&cluster);
    cluster.world().advance(10 * MINUTE).await;
    assert_eq!((pods(&cluster), cluster.api().cache().objects(Resource::NODES, "").len()), (before, 4));
}

#[tokio::test]
async fn a_twin_is_made_only_of_a_new_cluster_and_only_whole() {
    let (settings, world) = (production(&[]), World::simulated(1));
    let store = Store::in_memory(&world);
    let bare = Settings { scheduler: false, controllers: false, ..Settings::default() };
    Cluster::start(&world, store.clone(), &bare, Surroundings::default()).await.unwrap();
    assert!(matches!(Cluster::start(&world, store, &settings, Surroundings::default()).await, Err(StartError::NotNew)));

    let store = Store::in_memory(&world);
    store.write(coracle_store::Write::Create(Object::clone(&settings.twin.unwrap().record))).await.unwrap();
    assert!(matches!(Cluster::start(&world, store, &bare, Surroundings::default()).await, Err(StartError::HalfTwin)));
}
