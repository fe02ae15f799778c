//! What real dumps have, and hand-written ones lack.

use super::*;

/// The objects of production, after `edit` has had each.
async fn twin_with(edit: impl FnMut(&mut Value)) -> Cluster {
    let mut objects = production::objects();
    objects.iter_mut().for_each(edit);
    settled(&settings_for(&objects)).await
}

/// With a pod on the node that is not ready, which is tainted for that.
async fn twin_with_stranded_pod() -> Cluster {
    const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
    twin_with(|object| match object["metadata"]["name"].text() {
        "node-3" => object.at("spec").set("taints", json!([{"key": UNREACHABLE, "effect": "NoExecute"}])),
        "web-5d9c-a" => {
            object.at("spec").set("nodeName", "node-3");
            object
                .at("spec")
                .set("tolerations", json!([{"key": UNREACHABLE, "operator": "Exists", "tolerationSeconds": 300}]));
            object.at("status").set("conditions", json!([{"type": "Ready", "status": "False"}]));
        }
        _ => {}
    })
    .await
}

#[tokio::test]
async fn the_pods_of_a_healed_node_catch_up() {
    let cluster = twin_with_stranded_pod().await;
    cluster.world().advance(20 * MINUTE).await;
    assert!(!is_ready(&cluster, "shop/web-5d9c-a"));
    cluster.client.delete(&get(&cluster, Resource::NODE_FAULTS, "node-3")).await.unwrap();
    cluster.world().advance(MINUTE).await;
    assert!(is_ready(&cluster, "shop/web-5d9c-a"));
}

#[tokio::test]
async fn the_pods_of_a_lost_node_go_once_it_is_touched() {
    let cluster = twin_with_stranded_pod().await;
    change(&cluster, "{apiVersion: v1, kind: Node, metadata: {name: node-3, labels: {a: b}}}").await;
    cluster.world().advance(6 * MINUTE).await;
    assert!(get(&cluster, Resource::PODS, "shop/web-5d9c-a").meta.is_terminating());
}

#[tokio::test]
async fn nodes_lose_their_finalizers_and_a_pull_secret_can_be_applied_again() {
    let cluster = twin_with(|object| match object["kind"].text() {
        "Node" => object.at("metadata").set("finalizers", json!(["karpenter.sh/termination"])),
        "Secret" => {
            object.set("type", "kubernetes.io/dockerconfigjson");
            object.at("metadata").at("annotations").set("meta.helm.sh/release-name", "shop");
        }
        _ => {}
    })
    .await;
    assert!(get(&cluster, Resource::NODES, "node-0").meta.finalizers.is_empty());
    change(
        &cluster,
        "{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: shop}, type: kubernetes.io/dockerconfigjson}",
    )
    .await;
    let secret = get(&cluster, Resource::SECRETS, "shop/db").to_value();
    assert_eq!(secret["metadata"]["annotations"], json!({"meta.helm.sh/release-name": "shop"}));
}

#[tokio::test]
async fn a_change_to_a_job_does_not_wake_its_cron_job() {
    let cluster = settled(&production(&[])).await;
    let jobs = || cluster.api().cache().objects(Resource::JOBS, "shop");
    for job in jobs() {
        cluster.client.delete(&job).await.unwrap();
    }
    cluster.world().advance(120 * MINUTE).await;
    assert!(jobs().is_empty());
}

#[tokio::test]
async fn a_dump_that_lacks_any_one_field_of_its_specs_starts() {
    let whole = production::objects();
    for field in BTreeSet::from_iter(whole.iter().flat_map(|it| it["spec"].members().map(|(name, _)| name))) {
        println!("without spec.{field}");
        let mut objects = whole.clone();
        objects.iter_mut().filter_map(|it| it.get_mut("spec")).for_each(|spec| drop(spec.remove(field)));
        let cluster = Cluster::simulated(1, &settings_for(&objects)).await.unwrap();
        cluster.world().settle().await;
        assert!(cluster.api().cache().objects(Resource::NODES, "").len() >= 5);
    }
}
