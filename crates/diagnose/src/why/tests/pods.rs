//! Pods that are refused, do not start, crash or do not end, and what they hold up.

use super::*;

const CRASH: &str = "restartCount: 5, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated:";

fn web() -> Cluster {
    Cluster::new().node("n1", "").node("n2", "").deployment("web", &["n1", "n2"], "")
}

fn budget(cluster: Cluster, rule: &str) -> Cluster {
    cluster.add("PodDisruptionBudget/web", &format!("spec: {{{rule}, selector: {{matchLabels: {{app: web}}}}}}"))
}

pub(super) fn crashing() -> Cluster {
    let crash = format!("{CRASH} {{exitCode: 127}}}}");
    let cluster = web().ailing("web-0", "Running", &crash).ailing("web-1", "Running", &crash);
    budget(cluster, "maxUnavailable: 1").add("Service/web", "spec: {selector: {app: web}, ports: [{port: 80}]}")
}

#[test]
fn a_crash_is_one_cause_for_its_pods_their_service_and_their_budget() {
    let finding = crashing().has_only("CrashLoop", &["code 127", "cannot find", "Service default/web: no endpoints"]);
    assert_eq!(finding.symptoms.len(), 5);
}

#[test]
fn each_way_in_which_a_container_fails_has_its_reason() {
    let waiting = |reason, message| format!("state: {{waiting: {{reason: {reason}, message: '{message}'}}}}");
    let cases = [
        (format!("{CRASH} {{exitCode: 137, reason: OOMKilled}}}}"), "OutOfMemory", "no memory limit"),
        (format!("{CRASH} {{exitCode: 0}}}}"), "CrashLoop", "belongs in a Job"),
        (waiting("ImagePullBackOff", "manifest unknown"), "ImagePull", "no such tag"),
        (waiting("CreateContainerConfigError", r#"secret "db" not found"#), "MissingReference", "Secret default/db"),
        (waiting("CreateContainerConfigError", "runAsNonRoot"), "BadContainerConfig", "runAsNonRoot"),
    ];
    for (status, reason, words) in cases {
        web().ailing("web-0", "Running", &status).has_only(reason, &[words]);
    }
}

#[test]
fn each_refusal_of_admission_has_its_reason() {
    let cases = [
        ("exceeded quota: team, requested: pods=1, used: pods=2, limited: pods=2", "QuotaExceeded"),
        ("failed quota: team: must specify limits.cpu", "QuotaNeedsResources"),
        (r#"serviceaccount "robot" not found"#, "MissingReference"),
        (r#"violates PodSecurity "restricted:latest": runAsNonRoot"#, "PodSecurity"),
        (r#"failed calling webhook "a.b": Post "https://hook.sys.svc:443/""#, "WebhookUnreachable"),
        ("maximum cpu usage per Container is 1", "LimitRange"),
        (r#"admission webhook "a.b" denied the request"#, "AdmissionRefused"),
    ];
    for (said, reason) in cases {
        let failure = format!("status: {{conditions: [{{type: ReplicaFailure, status: 'True', message: '{said}'}}]}}");
        web()
            .edit("Deployment/web", "spec: {replicas: 3}")
            .edit("ReplicaSet/web-a", &failure)
            .has_only(reason, &[said]);
    }
}

/// Incident 3.
#[test]
fn a_dead_node_is_the_cause_for_its_pods_and_is_named_for_those_that_lack_it() {
    let dead = "spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoSchedule}]},
        status: {conditions: [{type: Ready, status: Unknown}]}";
    let cluster = web().edit("Node/n2", dead).ailing("web-1", "Running", "");
    cluster.has_only("NodeUnreachable", &["Deployment default/web", "on a node that is not ready"]);
    let short = cluster.deployment("big", &["n1", ""], &requesting("1500m")).about("pod/big-1");
    assert_eq!(Vec::from_iter(short.findings.iter().map(|it| it.reason)), ["NodeUnreachable", "NoRoom"]);
}

/// Incidents 5 and 6.
#[test]
fn a_node_that_is_full_of_pods_refuses_one_more() {
    let full = Cluster::new().node("n1", "").edit("Node/n1", "status: {allocatable: {pods: '2'}}");
    let full = full.deployment("filler", &["n1", "n1"], "");
    let finding = full.clone().pod("extra", "", "").has_only("NoRoom", &["full, with 2 pods", "default/filler (2)"]);
    assert_eq!(checked(&finding), ["Add 1 node like n1"]);
    let refused = full.pod("extra", "n1", "status: {phase: Failed, reason: OutOfpods, conditions: []}");
    refused.has_only("RefusedByNode", &["OutOfpods", "nodeName"]);
}

pub(super) fn guarded() -> Cluster {
    let quota = "spec: {hard: {pods: '2'}}, status: {used: {pods: '2'}}";
    budget(web(), "minAvailable: 2").add("ResourceQuota/team", quota).edit("Node/n1", "spec: {unschedulable: true}")
}

#[test]
fn more_replicas_are_not_offered_beyond_a_quota() {
    assert_eq!(checked(&guarded().has_only("BudgetAllowsNoDisruption", &[])), ["Let 1 pod be unavailable"]);
    let roomy = guarded().edit("ResourceQuota/team", "spec: {hard: {pods: '3'}}");
    assert_eq!(checked(&roomy.has_only("BudgetAllowsNoDisruption", &[]))[0], "Run 3 replicas, so that one can go");
}

#[test]
fn more_replicas_are_not_offered_of_a_pod_that_is_never_ready() {
    let cluster = Cluster::new().node("n1", "").node("n2", "").deployment("web", &["n1"], "");
    let cluster = budget(cluster, "minAvailable: 1").ailing("web-0", "Running", &format!("{CRASH} {{exitCode: 1}}}}"));
    let finding = only(cluster.about("node/n1"), "BudgetAllowsNoDisruption", &[]);
    assert_eq!(checked(&finding), ["Let pods that are not ready be evicted"]);
}

#[test]
fn a_budget_over_a_daemon_set_holds_up_no_drain() {
    let mut cluster = budget(Cluster::new().node("n1", ""), "maxUnavailable: 1");
    cluster.objects.push(owned(with(pod("web", "n1"), "metadata: {labels: {app: web}}"), "DaemonSet/web"));
    cluster.is_healthy();
    let finding = only(cluster.about("pdb/web"), "BudgetCannotCount", &["holds up no drain"]);
    assert_eq!(checked(&finding), ["Let 1 pod go"]);
}

#[test]
fn one_finalizer_on_many_objects_is_one_cause() {
    let held = format!("metadata: {{deletionTimestamp: '{LONG_AGO}', finalizers: [example.com/backup]}}");
    let finding = web().add("ConfigMap/a", &held).add("ConfigMap/b", &held).has_only("Finalizer", &["default/b"]);
    assert_eq!(finding.fixes[0].commands.len(), 2);
}

#[test]
fn a_daemon_set_that_runs_nowhere_is_a_finding_only_for_a_slip() {
    let selecting = |label| {
        let set =
            format!("spec: {{template: {{spec: {{nodeSelector: {{{label}}}}}}}}}, status: {{observedGeneration: 1}}");
        Cluster::new().node("n1", "pool: batch").add("DaemonSet/agent", &set)
    };
    selecting("pool: windows").is_healthy();
    assert_eq!(
        checked(&selecting("pool: bacth").has_only("NoEligibleNode", &[])),
        ["Select pool=batch in place of pool=bacth"]
    );
}

#[test]
fn more_replicas_come_with_bounds_that_keep_them() {
    let autoscaler = "spec: {scaleTargetRef: {kind: Deployment, name: web}, maxReplicas: 2}";
    let cluster = budget(web(), "minAvailable: 2").add("HorizontalPodAutoscaler/auto", autoscaler);
    assert_eq!(
        cluster.has_only("BudgetAllowsNoDisruption", &[]).fixes[0].commands,
        [
            r#"kubectl -n default patch horizontalpodautoscaler/auto -p '{"spec":{"maxReplicas":3,"minReplicas":3}}'"#,
            "kubectl -n default scale deployment/web --replicas=3"
        ]
    );
}

#[test]
fn a_node_that_could_never_hold_the_pod_does_not_come_closest() {
    let gpu = "spec: {taints: [{key: gpu, effect: NoSchedule}]}, status: {allocatable: {nvidia.com/gpu: '1'}}";
    let asks = "containers: [{name: main, image: ml, resources: {limits: {nvidia.com/gpu: '1'}}}]";
    web().edit("Node/n1", gpu).deployment("ml", &[""], asks).has_only("Taint", &["On n1"]);
}
