//! Registration, heartbeats and mirror pods.

use coracle_api::Reason;
use coracle_model::time;
use coracle_model::views::NodeState;

use super::*;

#[tokio::test]
async fn a_node_registers_ready_as_the_one_that_was_foreseen() {
    let site =
        Site::with(Simulated::default(), json!({"nodeLabels": {"pool": "batch"}, "taints": ["a=b:NoSchedule"]})).await;
    let node = site.node();
    assert!(node.view::<NodeState>().is_ready());
    for (key, value) in [
        ("pool", "batch"),
        ("topology.kubernetes.io/region", "us-east-2"),
        (coracle_model::fleet::SIMULATED_LABEL, "true"),
    ] {
        assert_eq!(node.meta.labels.get(key).unwrap(), value);
    }
    let mut registered = coracle_scheduler::Node::from_object(&node);
    assert_eq!(registered.taints.pop().unwrap().key, "node.kubernetes.io/not-ready");
    assert_eq!(registered, Agent::foresee("one", &site.spec, Some(site.runtime.identity())));
    assert_eq!(site.events(&node).last().unwrap(), "NodeReady: Node one status is now: NodeReady");
}

#[tokio::test]
async fn the_lease_is_renewed_every_ten_seconds_and_the_status_every_five_minutes() {
    let site = Site::new().await;
    let mut changes = site.cache.subscribe(&[Resource::LEASES, Resource::NODES]);
    while changes.try_recv().is_ok() {}
    site.advance(600).await;
    let changes = Vec::from_iter(std::iter::from_fn(|| changes.try_recv().ok()));
    let count = |kind: &str| changes.iter().filter(|change| change.object.kind == kind).count();
    assert_eq!((count("Lease"), count("Node")), (60, 2));
    let ready = &site.node().to_value()["status"]["conditions"][6];
    assert_eq!(ready["lastHeartbeatTime"], time::format(site.world.now()));
    assert_eq!(ready["lastTransitionTime"], time::format(site.node().meta.creation_timestamp.unwrap()));
}

#[tokio::test]
async fn a_beat_corrects_the_status_and_keeps_what_others_have_added() {
    let site = Site::new().await;
    let meddle = |node: &mut Value| {
        let status = node.at("status");
        status.items_at("conditions")[6].set("status", "Unknown");
        status.push_to("conditions", json!({"type": "Dusty", "status": "False"}));
        status.at("capacity").set("example.com/dongle", "4");
    };
    site.client.edit_status(&site.node(), meddle).await.unwrap();
    site.advance(10).await;
    let status = &site.node().to_value()["status"];
    assert_eq!(conditions(status)[6..], ["Ready=True KubeletReady", "Dusty=False"]);
    assert_eq!(status["allocatable"]["example.com/dongle"], "4");
}

#[tokio::test]
async fn a_control_plane_node_is_tainted_and_posts_its_mirror_pods_again() {
    let site = Site::with(Simulated::default(), json!({"role": "ControlPlane"})).await;
    assert_eq!(site.node().view::<NodeState>().spec.taints[0].key, "node-role.kubernetes.io/control-plane");
    let before = site.cache.pods_on("one");
    site.client.delete(&before[0].object).await.unwrap();
    site.world.settle().await;
    let after = site.cache.pods_on("one");
    let apps = after.iter().filter(|pod| pod.ready).map(|pod| pod.meta().labels.get("k8s-app").unwrap());
    assert_eq!(Vec::from_iter(apps), ["kube-apiserver", "kube-controller-manager", "kube-scheduler"]);
    assert_ne!(before[0].meta().uid, after[0].meta().uid);

    let mut static_pod = Object::clone(&after[1].object);
    static_pod.meta.uid = static_pod.to_value()["metadata"]["annotations"]["kubernetes.io/config.mirror"].text().into();
    assert_eq!(site.reasons(&static_pod), ["Pulled", "Created", "Started"]);
}

#[tokio::test]
async fn another_partys_node_and_its_pods_are_left_alone() {
    let site = Site::new().await;
    let node =
        site.create("{apiVersion: v1, kind: Node, metadata: {name: other}, spec: {podCIDR: 10.128.1.0/24}}").await;
    let pod = site.run("web", json!({"nodeName": "other"})).await;
    assert_eq!(
        site.agent.join(&"other".into(), &site.spec, &site.runtime).await.unwrap_err().reason,
        Reason::AlreadyExists
    );
    site.advance(600).await;
    assert_eq!(site.object(Resource::NODES, "other").revision, node.revision);
    assert_eq!(site.object(Resource::PODS, "web").revision, pod.revision);

    site.agent.join(&"two".into(), &site.spec, &site.runtime).await.unwrap();
    assert_eq!(site.object(Resource::NODES, "two").to_value()["spec"]["podCIDR"], "10.128.2.0/24");
}

#[tokio::test]
async fn a_new_agent_changes_nothing_and_knows_what_is_taken() {
    let mut site = Site::with(Simulated::default(), json!({"role": "ControlPlane"})).await;
    site.run("old", requesting("1500m")).await;
    site.advance(15).await;
    let mut changes = site.cache.subscribe(&[]);
    while changes.try_recv().is_ok() {}
    site.restart().await;
    assert!(changes.is_empty(), "{:?}", changes.try_recv());

    site.run("large", requesting("1")).await;
    site.run("small", json!({})).await;
    assert_eq!(site.status("large")["reason"], "OutOfcpu");
    assert_eq!(["old", "small"].map(|pod| site.status(pod).remove("podIP")), ["10.128.0.2", "10.128.0.3"]);
}
