//! Each check, on a small healthy cluster with one thing changed.

use std::sync::Arc;

use coracle_model::Object;
use coracle_model::time::Timestamp;
use serde_json::{Value, json};

use super::pods::{CONTROL_PLANE_PODS, CRITICAL_CLASSES, NODE_CRITICAL};
use super::*;
use crate::Coverage;

struct Cluster {
    groups: Vec<Value>,
    instances: Vec<Value>,
    nodes: Vec<Value>,
    pods: Vec<Value>,
}

const CONTROL: usize = 0;
const WORKER: usize = 1;

impl Cluster {
    fn healthy() -> Self {
        let group = |name, role| {
            let spec = json!({"role": role, "machineType": "t3.medium", "minSize": 1, "maxSize": 3, "replicas": 1, "zones": ["a", "b"]});
            json!({"metadata": {"name": name}, "spec": spec})
        };
        let instance =
            |name, group| json!({"metadata": {"name": name}, "spec": {"instanceGroup": group, "providerID": name}});
        let node = |name, labels| {
            let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            json!({"metadata": {"name": name, "labels": labels}, "spec": {"providerID": name}, "status": status})
        };
        let pod = |component| {
            json!({
                "metadata": {"name": component, "namespace": "kube-system", "labels": {"k8s-app": component}},
                "spec": {"nodeName": "c1", "priorityClassName": "system-cluster-critical"},
                "status": {"phase": "Running", "containerStatuses": [{"name": "main", "ready": true}]},
            })
        };
        Self {
            groups: vec![group("control", "ControlPlane"), group("workers", "Node")],
            instances: vec![instance("c1", "control"), instance("w1", "workers")],
            nodes: vec![
                node("c1", json!({"node-role.kubernetes.io/control-plane": ""})),
                node("w1", json!({"topology.kubernetes.io/zone": "a", "kubernetes.io/hostname": "w1"})),
            ],
            pods: CONTROL_PLANE_PODS.map(pod).into(),
        }
    }

    fn with_pod(mut self, class: &str, status: Value) -> Self {
        let spec = json!({"nodeName": "w1", "priorityClassName": class});
        self.pods.push(json!({"metadata": {"name": "dns", "namespace": "infra"}, "spec": spec, "status": status}));
        self
    }

    fn snapshot(&self) -> Snapshot {
        let kinds = Report::KINDS.iter().zip([&self.groups, &self.instances, &self.nodes, &self.pods]);
        let objects =
            kinds.flat_map(|(kind, objects)| objects.iter().map(|it| Arc::new(Object::new(*kind, it).unwrap())));
        Snapshot::whole("shop", Timestamp::UNIX_EPOCH, objects)
    }

    fn messages(&self) -> Vec<String> {
        validate(&self.snapshot()).failures.iter().map(|failure| format!("{}: {failure}", failure.kind())).collect()
    }
}

#[test]
fn a_healthy_cluster_is_ready() {
    let report = validate(&Cluster::healthy().snapshot());
    assert!(report.is_healthy());
    assert_eq!(
        report.to_string(),
        "\
Validating cluster shop

INSTANCE GROUPS
NAME     ROLE          MACHINETYPE  MIN  MAX  SUBNETS
control  ControlPlane  t3.medium    1    3    a,b
workers  Node          t3.medium    1    3    a,b

NODE STATUS
NAME  ROLE           READY
c1    control-plane  True
w1    node           True

Your cluster shop is ready
"
    );
}

#[test]
fn a_group_is_held_to_its_target_and_not_its_minimum() {
    let mut cluster = Cluster::healthy();
    cluster.groups[WORKER]["spec"]["replicas"] = json!(2);
    assert_eq!(cluster.messages(), [r#"InstanceGroup: InstanceGroup "workers" did not have enough nodes 1 vs 2"#]);
    cluster.groups[WORKER]["metadata"]["deletionTimestamp"] = json!("2030-01-01T00:00:00Z");
    assert_eq!(cluster.messages(), [""; 0]);
}

#[test]
fn a_machine_joins_by_name_and_provider_id() {
    let expected = [r#"Machine: machine "w1" has not yet joined cluster"#];
    let mut cluster = Cluster::healthy();
    cluster.nodes[WORKER]["spec"]["providerID"] = json!("another");
    assert_eq!(cluster.messages(), expected);
    cluster.nodes.remove(WORKER);
    assert_eq!(cluster.messages(), expected);
}

#[test]
fn a_leaving_instance_neither_counts_nor_fails() {
    let expected = [r#"InstanceGroup: InstanceGroup "workers" did not have enough nodes 0 vs 1"#];
    let mut cluster = Cluster::healthy();
    cluster.instances[WORKER]["metadata"]["deletionTimestamp"] = json!("2030-01-01T00:00:00Z");
    cluster.nodes[WORKER]["status"] = json!({});
    assert_eq!(cluster.messages(), expected);
    cluster.nodes.remove(WORKER);
    assert_eq!(cluster.messages(), expected);
}

#[test]
fn a_node_needs_to_be_ready_and_to_have_its_network() {
    let no_network = json!([{"type": "Ready", "status": "True"}, {"type": "NetworkUnavailable", "status": "True"}]);
    for conditions in [json!([]), json!([{"type": "Ready", "status": "Unknown"}]), no_network] {
        let mut cluster = Cluster::healthy();
        cluster.nodes[WORKER]["status"]["conditions"] = conditions;
        assert_eq!(cluster.messages(), [r#"Node: node "w1" of role "node" is not ready"#]);
    }
}

#[test]
fn a_node_outside_any_group_is_checked_too() {
    let mut cluster = Cluster::healthy();
    cluster.nodes.push(json!({"metadata": {"name": "stray"}}));
    assert_eq!(cluster.messages(), [r#"Node: node "stray" of role "node" is not ready"#]);
}

#[test]
fn a_ready_control_plane_node_needs_its_own_three_pods() {
    let mut cluster = Cluster::healthy();
    cluster.pods[0]["spec"]["nodeName"] = json!("w1");
    cluster.pods[2]["metadata"]["namespace"] = json!("default");
    assert_eq!(
        cluster.messages(),
        [
            r#"Node: control-plane node "c1" is missing kube-apiserver pod"#,
            r#"Node: control-plane node "c1" is missing kube-scheduler pod"#
        ]
    );
    cluster.nodes[CONTROL]["status"] = json!({});
    assert_eq!(cluster.messages(), [r#"Node: node "c1" of role "control-plane" is not ready"#]);
}

#[test]
fn only_critical_pods_that_are_unwell_fail() {
    let containers = json!([{"name": "a"}, {"name": "b", "ready": true}, {"name": "c", "ready": false}]);
    let faults = [
        ("Pending", Some("pending")),
        ("Unknown", Some("unknown phase")),
        ("Running", Some("not ready (a,c)")),
        ("Failed", Some("not ready (a,c)")),
        ("Succeeded", None),
    ];
    for (phase, fault) in faults {
        let status = json!({"phase": phase, "containerStatuses": containers});
        for class in CRITICAL_CLASSES {
            let expected = Vec::from_iter(fault.map(|fault| format!(r#"Pod: {class} pod "dns" is {fault}"#)));
            assert_eq!(Cluster::healthy().with_pod(class, status.clone()).messages(), expected);
        }
        assert_eq!(Cluster::healthy().with_pod("batch", status).messages(), [""; 0]);
    }
}

#[test]
fn a_failure_reads_as_kops_prints_it() {
    let report = validate(&Cluster::healthy().with_pod(NODE_CRITICAL, json!({"phase": "Pending"})).snapshot());
    let ending = r#"
VALIDATION ERRORS
KIND  NAME       MESSAGE
Pod   infra/dns  system-node-critical pod "dns" is pending

Validation Failed
"#;
    assert!(report.to_string().ends_with(ending), "{report}");
    let spec = &Cluster::healthy().groups[WORKER]["spec"];
    assert_eq!(
        json!(report),
        json!({
            "failures": [{
                "type": "Pod", "name": "infra/dns", "message": r#"system-node-critical pod "dns" is pending"#,
                "instanceGroup": {"metadata": {"name": "workers"}, "spec": spec},
            }],
            "nodes": [
                {"name": "c1", "role": "control-plane", "status": "True"},
                {"name": "w1", "zone": "a", "role": "node", "hostname": "w1", "status": "True"},
            ],
        })
    );
}

#[test]
fn nothing_is_concluded_from_a_kind_that_could_not_be_read() {
    let expected = [("Machine", true), ("Machine", true), ("Node", false), ("Pod", false)];
    for (&resource, (kind, healthy)) in Report::KINDS.iter().zip(expected) {
        let mut snapshot = Cluster::healthy().snapshot();
        for key in Vec::from_iter(snapshot.objects(resource, "").map(|object| object.key.clone())) {
            snapshot.remove(&key);
        }
        snapshot.cover(resource, Coverage::Nowhere(GapCause::Refused("no access".to_owned())));
        let report = validate(&snapshot);
        assert_eq!((report.failures.as_slice(), report.is_healthy()), (&[][..], healthy), "without {resource}");
        assert!(report.to_string().contains("NOT CHECKED"), "{report}");
        assert_eq!(json!(report)["unchecked"][0]["message"], format!("could not check {kind} objects: no access"));
    }
}

#[test]
fn a_malformed_or_absent_kind_is_a_gap() {
    let report = validate(&Cluster::healthy().with_pod(NODE_CRITICAL, json!({"containerStatuses": 7})).snapshot());
    let cause = GapCause::Malformed("infra/dns: invalid type: integer `7`, expected a sequence".to_owned());
    assert_eq!((&report.gaps[0].cause, report.failures.len(), report.is_healthy()), (&cause, 0, false));
    let report = validate(&Snapshot::new("empty", Timestamp::UNIX_EPOCH));
    assert_eq!((report.gaps.len(), report.is_healthy()), (3, false));
}

#[test]
fn other_distributions_are_held_to_the_pods_that_they_use() {
    let mut kubeadm = Cluster { groups: Vec::new(), instances: Vec::new(), ..Cluster::healthy() };
    for pod in &mut kubeadm.pods {
        pod["metadata"]["labels"] = json!({"component": pod["metadata"]["name"]});
    }
    assert_eq!(kubeadm.messages(), [""; 0]);
    kubeadm.pods.pop();
    assert_eq!(kubeadm.messages(), [r#"Node: control-plane node "c1" is missing kube-scheduler pod"#]);
    let k3s = Cluster { pods: Vec::new(), ..kubeadm };
    assert_eq!(k3s.messages(), [""; 0]);
}

#[test]
fn a_placeholder_address_fails_as_dns() {
    let mut snapshot = Snapshot::new("shop", Timestamp::UNIX_EPOCH);
    snapshot.placeholder = Some([203, 0, 113, 123].into());
    let failure = &json!(validate(&snapshot))["failures"][0];
    assert_eq!((&failure["type"], &failure["name"]), (&json!("dns"), &json!("apiserver")));
}
