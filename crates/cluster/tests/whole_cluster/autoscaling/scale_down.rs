//! What the status ConfigMap tells of a scale-down.

use coracle_model::yaml;

use super::*;

#[tokio::test]
async fn a_group_goes_back_to_zero_and_publishes_each_stage() {
    let objects = [
        group("workers", json!({"minSize": 0, "maxSize": 20, "zones": ["a", "b"]})),
        deployment("default", "web", 12, "1500m"),
    ];
    let cluster = start(1, &objects).await;
    assert_eq!(published(&cluster)["nodeGroups"][0]["health"]["nodeCounts"]["registered"]["ready"], 12);
    set_spec(&cluster, Resource::DEPLOYMENTS.key("default", "web"), "replicas", 0.into()).await;
    cluster.world().advance(10 * MINUTE).await;
    let scale_down = &published(&cluster)["clusterWide"]["scaleDown"];
    assert_eq!((scale_down["status"].text(), scale_down["candidates"].int()), ("CandidatesPresent", 12));
    cluster.world().advance(MINUTE / 3).await;
    assert_eq!(nodes(&cluster).len(), 2);
    cluster.world().advance(2 * MINUTE).await;
    assert_eq!((nodes(&cluster).len(), workers(&cluster).spec.replicas), (0, 0));
    assert_eq!(published(&cluster)["clusterWide"]["scaleDown"]["status"], "NoCandidates");
    assert!(metrics(&cluster).contains("cluster_autoscaler_scaled_up_nodes_total 12"));
}

fn published(cluster: &Cluster) -> Value {
    let map = cluster.api().cache().object(&Resource::CONFIG_MAPS.key("kube-system", "cluster-autoscaler-status"));
    yaml::parse(map.unwrap().to_value()["data"]["status"].text().as_bytes()).unwrap()
}

fn metrics(cluster: &Cluster) -> String {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &cluster.api().metrics()).unwrap();
    text
}
