//! Joins each failure to its root causes.

use coracle_model::{Key, Resource};

use super::{Failure, Problem, Report};
use crate::{Finding, Fix, Inquiry, Snapshot, Subject, Symptom};

impl Report {
    /// Finds the causes of the failures in `snapshot`, which should have more kinds than validation reads.
    pub fn explain(&mut self, snapshot: Snapshot) {
        let mut inquiry = Inquiry::new(snapshot);
        let explanation = inquiry.behind(self.failures.iter().filter_map(Failure::key));
        self.findings = explanation.findings;
        self.findings.extend(self.failures.iter().filter_map(Failure::own_cause));
        let unseen = explanation.unchecked.into_iter().filter(|gap| !self.gaps.iter().any(|it| it.kind == gap.kind));
        self.gaps.extend(Vec::from_iter(unseen));
    }

    pub fn causes_of(&self, failure: &Failure) -> impl Iterator<Item = &Finding> {
        let subject = failure.subject();
        self.findings.iter().filter(move |finding| finding.affects(&subject))
    }
}

impl Failure {
    /// The object to ask about, where one would tell.
    fn key(&self) -> Option<Key> {
        let Subject { namespace, name, .. } = self.subject();
        let resource = match self.problem {
            Problem::PlaceholderAddress { .. } | Problem::ControlPlanePodMissing { .. } => return None,
            Problem::GroupMissing | Problem::GroupTooSmall { .. } | Problem::NotJoined => Resource::INSTANCE_GROUPS,
            Problem::NodeNotReady { .. } => Resource::NODES,
            Problem::CriticalPod { .. } => Resource::PODS,
        };
        Some(resource.key(namespace, name))
    }

    fn subject(&self) -> Subject {
        let (kind, namespace, name) = match &self.problem {
            Problem::NotJoined => ("InstanceGroup", "", self.group.clone().unwrap_or_default()),
            Problem::ControlPlanePodMissing { component } => {
                ("Pod", "kube-system", format!("{component}-{}", self.name))
            }
            Problem::CriticalPod { namespace, .. } => ("Pod", namespace.as_str(), self.name.clone()),
            _ => (self.kind(), "", self.name.clone()),
        };
        Subject { kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    /// For a failure whose cause lies on a machine, where no object tells of it.
    fn own_cause(&self) -> Option<Finding> {
        let (reason, message, advice) = match &self.problem {
            Problem::PlaceholderAddress { .. } => (
                "PlaceholderAddress",
                "dns-controller publishes the API's address once a control-plane node is up, and has not yet"
                    .to_owned(),
                "Give a new cluster some minutes. After that, read the logs of protokube and dns-controller on such a node",
            ),
            Problem::ControlPlanePodMissing { component } => (
                "StaticPodMissing",
                format!("the kubelet of node {} has posted no static pod for {component}", self.name),
                "On the node, look for its manifest in /etc/kubernetes/manifests, and read the kubelet's journal",
            ),
            _ => return None,
        };
        Some(Finding {
            object: self.subject(),
            reason,
            field: String::new(),
            message,
            details: Vec::new(),
            symptoms: vec![Symptom { object: self.subject(), message: self.to_string() }],
            fixes: vec![Fix { summary: advice.to_owned(), checked: false, commands: Vec::new() }],
        })
    }
}

#[cfg(test)]
mod tests {
    use coracle_model::json::Json;
    use serde_json::{Value, json};

    use crate::{read_dumps, validate};

    /// What kOps prints of one tainted master, one worker, and two replicas that must spread by hostname.
    fn log() -> String {
        let node = |name: &str, role: &str, taints: Value| {
            let labels = json!({"kubernetes.io/hostname": name, "kops.k8s.io/instancegroup": role});
            let status = json!({
                "allocatable": {"cpu": "2", "pods": "110"}, "nodeInfo": {"kubeletVersion": "v1.25.8"},
                "conditions": [{"type": "Ready", "status": "True"}],
            });
            json!({"metadata": {"name": name, "labels": labels}, "spec": {"taints": taints}, "status": status})
        };
        let pod = |name: &str, node: &str, status: Value| {
            let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "csi-5f", "controller": true});
            let labels = json!({"app": "csi", "pod-template-hash": "5f"});
            let spread = json!({
                "topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": {"matchLabels": {"app": "csi"}},
            });
            json!({
                "metadata": {"name": name, "namespace": "kube-system", "labels": labels, "ownerReferences": [owner]},
                "spec": {"nodeName": node, "priorityClassName": "system-cluster-critical", "topologySpreadConstraints": [spread]},
                "status": status,
            })
        };
        let nodes =
            [node("m", "master", json!([{"key": "master", "effect": "NoSchedule"}])), node("w", "nodes", json!([]))];
        let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        let pods = [pod("csi-5f-a", "w", running), pod("csi-5f-b", "", json!({"phase": "Pending"}))];
        let exchange = |path, kind, items: &[Value]| {
            let list = json!({"kind": kind, "apiVersion": "v1", "metadata": {}, "items": items});
            let head = "I0418 17:03:45.658523 1";
            format!(
                "{head} round_trippers.go:553] GET https://api.example.com/api/v1/{path} 200 OK in 4 milliseconds\n\
                 {head} request.go:1154] Response Body: {list}\n"
            )
        };
        let groups = "INSTANCE GROUPS\nNAME\tROLE\tMACHINETYPE\tMIN\tMAX\tSUBNETS\n\
                      master\tMaster\tt3.medium\t1\t1\ta\nnodes\tNode\tt3.medium\t1\t1\ta\n";
        exchange("nodes", "NodeList", &nodes) + &exchange("pods", "PodList", &pods) + groups
    }

    #[test]
    fn each_failure_in_a_log_gets_its_cause_and_only_fixes_that_its_cluster_could_use() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, log()).unwrap();
        let snapshot = read_dumps(&[file.path().to_owned()]).unwrap();
        let mut report = validate(&snapshot);
        report.explain(snapshot);
        let failures = serde_json::to_value(&report).unwrap().remove("failures");
        let reasons = Vec::from_iter(failures.items().iter().map(|failure| failure["causes"][0]["reason"].text()));
        assert_eq!(reasons, ["StaticPodMissing", "StaticPodMissing", "StaticPodMissing", "TopologySpread"]);

        let cause = &failures[3]["causes"][0];
        assert_eq!(cause["object"], json!({"kind": "Deployment", "namespace": "kube-system", "name": "csi"}));
        assert!(cause["message"].text().contains("empty domain"), "{cause}");
        let checked = cause["fixes"].items().iter().filter(|fix| fix["checked"] == true);
        let commands = Vec::from_iter(checked.map(|fix| fix["commands"][0].text()));
        assert_eq!(commands[0], "kops edit instancegroup nodes --set=spec.maxSize=2 --set=spec.minSize=2");
        assert!(commands.contains(&"kubectl -n kube-system scale deployment/csi --replicas=1"), "{commands:?}");
        assert!(!report.to_string().contains("nodeTaintsPolicy"));
    }
}
