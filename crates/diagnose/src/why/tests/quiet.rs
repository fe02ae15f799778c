//! What is no finding: history, what is on its way, and what a snapshot does not show.

use super::*;

fn web() -> Cluster {
    Cluster::new().node("n1", "").node("n2", "").deployment("web", &["n1", "n2"], "")
}

fn starting() -> Cluster {
    web()
        .ailing("web-1", "Running", &format!("state: {{running: {{startedAt: '{JUST_NOW}'}}}}"))
        .edit("Pod/web-1", &format!("metadata: {{creationTimestamp: '{JUST_NOW}'}}"))
        .edit("Deployment/web", "status: {readyReplicas: 1}")
        .event("Pod/web-1", "Unhealthy", "Readiness probe failed: connection refused")
}

#[test]
fn history_is_no_finding() {
    let restarted = format!(
        "status: {{containerStatuses: [{{name: main, ready: true, restartCount: 40, state: {{running: {{}}}},
        lastState: {{terminated: {{exitCode: 1, finishedAt: '{LONG_AGO}'}}}}}}]}}"
    );
    let mut cluster = web().edit("Pod/web-0", &restarted);
    cluster = cluster.add("Job/once", "status: {conditions: [{type: Complete, status: 'True'}]}");
    cluster.objects.extend([
        owned(with(pod("once-0", "n1"), "status: {phase: Failed, conditions: []}"), "Job/once"),
        owned(with(pod("web-x", "n1"), "status: {phase: Failed, reason: Evicted, conditions: []}"), "ReplicaSet/web-a"),
        owned(with(object("ReplicaSet/web-old"), "spec: {replicas: 0}"), "Deployment/web"),
    ]);
    cluster.is_healthy();
}

#[test]
fn a_probe_may_fail_while_its_container_starts() {
    starting().is_healthy();
    let later = starting().ailing("web-1", "Running", &format!("state: {{running: {{startedAt: '{LONG_AGO}'}}}}"));
    later.has_only("ReadinessProbe", &["connection refused"]);
}

#[test]
fn a_drain_that_waits_for_a_starting_pod_is_no_finding() {
    let budget = "spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}";
    starting().add("PodDisruptionBudget/web", budget).edit("Node/n1", "spec: {unschedulable: true}").is_healthy();
}

#[test]
fn a_new_node_may_lack_its_network() {
    let status = "status: {conditions: [{type: Ready, status: 'False', message: NetworkPluginNotReady}]}";
    let cluster = web().node("n3", "").edit("Node/n3", status);
    cluster.has_only("NodeNotReady", &["No network plugin"]);
    cluster.edit("Node/n3", &format!("metadata: {{creationTimestamp: '{JUST_NOW}'}}")).is_healthy();
}

#[test]
fn nothing_is_concluded_from_a_kind_that_was_not_seen() {
    let cases = [
        (storage::unbound("storageClassName: nfs"), "StorageClass"),
        (storage::unbound("volumeName: disk"), "PersistentVolume"),
        (storage::unbound("storageClassName: static"), "PersistentVolume"),
        (storage::mounting(), "PersistentVolumeClaim"),
        (storage::mounting(), "PersistentVolume"),
        (storage::mounting(), "Node"),
    ];
    for (cluster, kind) in cases {
        cluster.without(kind).has_only("Unexplained", &["Could not check", kind]);
    }
    let blind = web().add("Service/web", "spec: {selector: {app: web}}").without("Pod").survey();
    assert!(blind.findings.is_empty() && !blind.is_healthy(), "{blind}");
    let notes = web().without("PodDisruptionBudget").about("node/n1").notes;
    assert!(notes[0].starts_with("Nothing that was seen"), "{notes:?}");
}

#[test]
fn a_kind_with_no_examiner_is_not_vouched_for() {
    let cluster = web().add("HorizontalPodAutoscaler/web", "");
    assert!(cluster.about("hpa/web").notes[0].contains("not its spec or status"));
    assert_eq!(cluster.about("deploy/web").notes, [""; 0]);
}

#[test]
fn a_service_of_a_workload_at_zero_may_be_meant_so() {
    let cluster = web().deployment("idle", &[], "").add("Service/idle", "spec: {selector: {app: idle}}");
    cluster.is_healthy();
    only(cluster.about("svc/idle"), "ScaledToZero", &["scale deployment/idle --replicas=1"]);
}
