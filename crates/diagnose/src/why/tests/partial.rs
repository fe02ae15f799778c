//! Reports that lack kinds, or the fields that people trim.

use super::storage::{CREATING, MOUNT, bound, unbound};
use super::*;

impl Cluster {
    /// Without what a server adds to metadata, and with no status for workloads.
    fn by_hand(mut self) -> Self {
        for object in &mut self.objects {
            let metadata = object.at("metadata");
            ["uid", "creationTimestamp"].iter().for_each(|field| drop(metadata.remove(field)));
            metadata.items_at("ownerReferences").iter_mut().for_each(|owner| drop(owner.remove("uid")));
            if object["apiVersion"] == "apps/v1" {
                object.remove("status");
            }
        }
        self
    }
}

fn advice(finding: &Finding) -> Vec<&str> {
    finding.fixes.iter().filter(|fix| !fix.checked).map(|fix| fix.summary.as_str()).collect()
}

#[test]
fn workloads_with_no_uids_are_told_apart() {
    let crash = "state: {waiting: {reason: CrashLoopBackOff}}";
    let cluster = ["a", "b", "c"].iter().fold(Cluster::new().node("n1", ""), |all, it| all.deployment(it, &["n1"], ""));
    let survey = cluster.ailing("a-0", "Running", crash).ailing("b-0", "Running", crash).by_hand().survey();
    assert_eq!(Vec::from_iter(survey.findings.iter().map(|it| it.object.name.as_str())), ["a", "b"]);
    assert_eq!(survey.notes, [""; 0]);
}

#[test]
fn what_has_no_age_is_not_on_its_way() {
    unbound("storageClassName: nfs").by_hand().has_only("ProvisionerSilent", &[]);
    let unready =
        Cluster::new().node("n1", "").edit("Node/n1", "status: {conditions: [{type: Ready, status: 'False'}]}");
    unready.by_hand().has_only("NodeNotReady", &[]);
}

#[test]
fn a_claim_is_bound_without_its_annotations() {
    let cluster = bound("b").edit("PersistentVolumeClaim/data", "metadata: {annotations: null}");
    let cluster = cluster.edit("PersistentVolume/disk", "metadata: {labels: {topology.kubernetes.io/zone: c}}");
    cluster.deployment("db", &[""], MOUNT).has_only("VolumeUnreachable", &["zone c"]);
}

#[test]
fn a_pod_whose_leads_end_nowhere_is_still_a_finding() {
    let cluster = unbound("storageClassName: nfs").edit("PersistentVolumeClaim/data", "status: {phase: Bound}");
    cluster.deployment("db", &[""], MOUNT).has_only("Unexplained", &["db-0: pending"]);
}

#[test]
fn a_budget_is_judged_without_its_pods() {
    let budget = "spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}";
    let with_replicas =
        |nodes| Cluster::new().deployment("web", nodes, "").add("PodDisruptionBudget/web", budget).without("Pod");
    let finding = with_replicas(&["n1"]).has_only("BudgetAllowsNoDisruption", &["1 replica of Deployment default/web"]);
    assert_eq!(advice(&finding), ["Let 1 pod be unavailable"]);
    assert!(with_replicas(&["n1", "n1"]).survey().findings.is_empty());
}

#[test]
fn a_deadlock_is_named_without_the_nodes_or_the_deployment() {
    let term = "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}";
    let apart = format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}");
    let said =
        "status: {conditions: [{type: PodScheduled, status: 'False', message: did not match anti-affinity rules}]}";
    let mut cluster = Cluster::new().node("n1", "").deployment("web", &["n1"], &apart);
    let new = format!("metadata: {{labels: {{app: web}}}}, spec: {{{apart}}}, {said}");
    cluster.objects.push(owned(with(pod("web-new", ""), &new), "ReplicaSet/web-b"));
    cluster.objects.push(owned(object("ReplicaSet/web-b"), "Deployment/web"));
    for kind in ["Node", "Deployment"] {
        assert_eq!(
            advice(&cluster.clone().without(kind).has_only("RolloutDeadlock", &[])),
            ["Let one old pod go first"]
        );
    }
}

#[test]
fn a_claims_events_stand_in_for_its_class() {
    let claim = |reason, said| {
        unbound("storageClassName: ebs").without("StorageClass").event("PersistentVolumeClaim/data", reason, said)
    };
    let pinned = claim("WaitForFirstConsumer", "").deployment("db", &["n1"], MOUNT).ailing("db-0", "Pending", CREATING);
    let finding = pinned.has_only("NodeNameBypassesScheduler", &["db-0: waits for its volumes"]);
    assert_eq!(advice(&finding), ["Ask for node n1 by a selector, in place of nodeName"]);
    let said = "status: {conditions: [{type: PodScheduled, status: 'False', message: has unbound immediate claims}]}";
    let waiting = claim("ProvisioningFailed", "no space").deployment("db", &[""], MOUNT).edit("Pod/db-0", said);
    waiting.has_only("ProvisioningFailed", &["no space", "db-0: pending"]);
}

#[test]
fn a_running_pod_needs_no_conditions_and_a_node_only_its_capacity() {
    let cluster = Cluster::new().node("n1", "").edit("Node/n1", "status: {allocatable: null, capacity: {cpu: '2'}}");
    let cluster = cluster.deployment("web", &["n1"], "").edit("Pod/web-0", "status: {conditions: null}");
    cluster.is_healthy();
    let finding = cluster.deployment("big", &[""], &requesting("3")).has_only("RequestTooLarge", &["more than 2"]);
    assert_eq!(checked(&finding), ["Request only 2 of cpu for container main"]);
}
