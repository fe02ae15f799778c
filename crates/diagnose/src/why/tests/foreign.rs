//! Clusters with other versions, other autoscalers or none.

use super::*;

const LARGE: &str = "1200m";

fn eks(status: &str) -> Cluster {
    let labels = "eks.amazonaws.com/nodegroup: web, topology.kubernetes.io/zone: a";
    let cluster = Cluster::new().node("n1", labels).node("n2", labels);
    cluster.add("ConfigMap/cluster-autoscaler-status", &format!("data: {{status: 'nodeGroups: [{status}]'}}"))
}

fn group(name: &str, min: usize, target: usize, max: usize) -> String {
    format!("{{name: eks-{name}-1f, health: {{minSize: {min}, cloudProviderTarget: {target}, maxSize: {max}}}}}")
}

/// Incident 1.
pub(super) fn kops() -> Cluster {
    let fixed = |name: &str, role: &str| Group {
        name: name.into(),
        role: role.into(),
        bounds: Some((1, 1)),
        ..Group::default()
    };
    let spread = "topologySpreadConstraints: [{topologyKey: kubernetes.io/hostname, maxSkew: 1,
        whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: csi}}}]";
    Cluster { version: 25, kops_groups: vec![fixed("master", "Master"), fixed("nodes", "Node")], ..Cluster::new() }
        .node("m", "kops.k8s.io/instancegroup: master")
        .edit("Node/m", "spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}")
        .node("w", "kops.k8s.io/instancegroup: nodes")
        .deployment("csi", &["w", ""], spread)
}

#[test]
fn on_kops_1_25_neither_max_size_alone_nor_the_taints_policy_is_offered() {
    let finding = kops().has_only("TopologySpread", &["node m", "an empty domain", "shows no autoscaler"]);
    assert_eq!(
        checked(&finding),
        [
            "Add 1 node to group nodes: set minSize and maxSize to 2",
            "Make the spread by kubernetes.io/hostname a preference",
            "Run only 1 replica",
            "Tolerate the taint node-role.kubernetes.io/control-plane:NoSchedule",
        ]
    );
    assert!(finding.fixes[0].commands[0].contains("--set=spec.minSize=2"));
}

#[test]
fn a_group_at_its_maximum_is_one_cause_for_all_its_pods() {
    let full = eks(&group("web", 1, 2, 2)).deployment("a", &["n1", "n2", ""], &requesting(LARGE));
    let finding = full.deployment("b", &[""], &requesting(LARGE)).has_only("NoRoom", &["at its maxSize of 2"]);
    assert_eq!(checked(&finding), ["Let the autoscaler add 2 nodes to group web, with a maxSize of 4"]);
}

#[test]
fn a_pod_is_on_its_way_until_the_autoscaler_is_late() {
    let cluster = eks(&group("web", 1, 2, 5)).deployment("a", &["n1", "n2", ""], &requesting(LARGE));
    cluster.has_only("NoRoom", &["should add a node for it, and has not"]);
    cluster.edit("Pod/a-2", &format!("metadata: {{creationTimestamp: '{JUST_NOW}'}}")).is_healthy();
}

#[test]
fn nothing_is_claimed_of_a_group_that_only_the_status_names() {
    let cluster = eks(&[group("web", 2, 2, 2), group("gpu", 0, 0, 4)].join(","));
    let cluster = cluster.deployment("a", &[""], "nodeSelector: {accelerator: t4}");
    cluster.has_only("NoSuchLabel", &["which no node has", "eks-gpu-1f", "would be like is unknown"]);
    let fresh = cluster.edit("Pod/a-0", &format!("metadata: {{creationTimestamp: '{JUST_NOW}'}}"));
    fresh.event("Pod/a-0", "TriggeredScaleUp", "0->1").is_healthy();
}

#[test]
fn karpenters_pools_are_not_resized_and_its_words_are_quoted() {
    let cluster =
        Cluster::new().node("n1", "karpenter.sh/nodepool: main").deployment("a", &["n1", ""], &requesting(LARGE));
    let refused = cluster.event("Pod/a-1", "FailedScheduling", "Failed to schedule pod, limits exceeded");
    let finding = refused.has_only("NoRoom", &["Karpenter makes nodes here", "limits exceeded"]);
    assert!(!checked(&finding).iter().any(|fix| fix.contains("group")), "{finding}");
}

pub(super) fn idle() -> Cluster {
    eks(&group("web", 1, 2, 5)).deployment("base", &["n1"], &requesting(LARGE)).deployment(
        "cache",
        &["n2"],
        "volumes: [{name: tmp, emptyDir: {}}]",
    )
}

#[test]
fn an_older_autoscaler_gets_the_annotation_that_it_knows() {
    let command = |version| Cluster { version, ..idle() }.has_only("LocalStorage", &["n2"]).fixes[0].commands.concat();
    assert!(command(27).contains("safe-to-evict-local-volumes") && command(26).contains(r#"safe-to-evict":"true""#));
}

#[test]
fn every_pod_that_keeps_a_node_is_named() {
    let cluster =
        idle().pod("loner", "n2", "").deployment("logs", &["n2"], "volumes: [{name: v, hostPath: {path: /v}}]");
    let findings = cluster.about("node/n2").findings;
    let mut found = Vec::from_iter(findings.iter().map(|it| (it.object.name.as_str(), it.reason, checked(it).len())));
    found.sort_unstable();
    assert_eq!(found, [("cache", "LocalStorage", 2), ("logs", "LocalStorage", 2), ("loner", "NotReplicated", 1)]);
    only(cluster.about("deploy/logs"), "LocalStorage", &["the hostPath v"]);
    assert!(cluster.about("deploy/base").is_healthy());
}

#[test]
fn the_autoscalers_flags_are_heeded() {
    let flags = "args: [--nodes=1:5:eks-web-1f, --skip-nodes-with-local-storage=false]";
    let spec = format!("spec: {{containers: [{{name: main, image: x/cluster-autoscaler, {flags}}}]}}");
    idle().without("ConfigMap").pod("cluster-autoscaler", "n1", &spec).is_healthy();
}

#[test]
fn without_an_autoscaler_no_pod_keeps_a_node() {
    idle().without("ConfigMap").is_healthy();
}

#[test]
fn an_autoscaler_shows_by_its_events_or_its_deployment() {
    let blind = idle().without("ConfigMap");
    let event = "reason: ScaleDown, source: {component: cluster-autoscaler}";
    let deployment = "spec: {replicas: 1, template: {spec: {containers: [{name: main, image: x/cluster-autoscaler}]}}}";
    for cluster in [blind.clone().add("Event/e", event), blind.add("Deployment/cluster-autoscaler", deployment)] {
        cluster.has_only("LocalStorage", &["minimum size of the node's group is unknown"]);
    }
}

#[test]
fn system_pods_are_no_finding_in_a_group_that_may_be_at_its_minimum() {
    let system = "metadata: {namespace: kube-system}";
    let cluster =
        idle().edit("Pod/cache-0", system).edit("ReplicaSet/cache-a", system).edit("Deployment/cache", system);
    let cluster = Cluster { version: 30, ..cluster };
    cluster.has_only("SystemPod", &[]);
    let unbounded = cluster.edit("ConfigMap/cluster-autoscaler-status", "data: null");
    unbounded.is_healthy();
    only(unbounded.about("node/n2"), "SystemPod", &[]);
}

#[test]
fn a_pool_of_gke_is_known_by_its_nodes_names() {
    let (pool, nodes) =
        ("cloud.google.com/gke-nodepool: general-purpose", ["gke-general-pu-1a-x", "gke-general-pu-1a-y"]);
    let listed = "{name: zones/z/instanceGroups/gke-general-pu-1a-grp, health: {minSize: 2, cloudProviderTarget: 2, maxSize: 3}}";
    Cluster::new()
        .node(nodes[0], pool)
        .node(nodes[1], pool)
        .add("ConfigMap/cluster-autoscaler-status", &format!("data: {{status: 'nodeGroups: [{listed}]'}}"))
        .deployment("cache", &nodes, "volumes: [{name: tmp, emptyDir: {}}]")
        .is_healthy();
}
