//! Objects with the fields and the bulk that those of a real cluster have.

use std::hash::{DefaultHasher, Hash, Hasher};

use coracle_model::json::Json;
use serde_json::{Value, json};

const CREATED: &str = "2030-01-01T08:00:00Z";
const NOW: &str = "2030-01-01T09:00:00Z";
const TEMPLATE_HASH: &str = "7d9c6b8f54";
const IMAGE: &str = "registry.example.com/shop/service";
const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

fn object(api_version: &str, kind: &str, namespace: Option<&str>, name: &str, labels: Value) -> Value {
    let mut hasher = DefaultHasher::new();
    (kind, namespace, name).hash(&mut hasher);
    let uid = format!("00000000-0000-4000-{:04x}-{:012x}", hasher.finish() >> 48, hasher.finish() << 16 >> 16);
    let mut metadata =
        json!({"name": name, "uid": uid, "labels": labels, "creationTimestamp": CREATED, "resourceVersion": "8123456"});
    metadata.set("namespace", namespace);
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

fn with(mut object: Value, spec: Value, status: Value) -> Value {
    object.set("spec", spec);
    object.set("status", status);
    object
}

fn adopt(owner: &Value, owned: &mut Value) {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true,
    });
    owned.at("metadata").push_to("ownerReferences", reference);
}

fn condition(name: &str, holds: bool) -> Value {
    json!({"type": name, "status": if holds { "True" } else { "False" }, "lastProbeTime": null, "lastTransitionTime": CREATED})
}

fn is_ready(pod: &Value) -> bool {
    pod["status"]["containerStatuses"][0]["ready"].is_true()
}

pub fn node(index: usize) -> Value {
    let (name, zone) = (format!("node-{index}"), format!("us-east-2{}", ["a", "b", "c"][index % 3]));
    let labels = json!({
        "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64", "pool": "general",
        "node.kubernetes.io/instance-type": "m5.2xlarge", "topology.kubernetes.io/zone": zone, "eks.amazonaws.com/nodegroup": zone,
    });
    let room = json!({"cpu": "8", "memory": "31Gi", "pods": "110", "ephemeral-storage": "100Gi"});
    let conditions = ["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(|name| {
        let mut condition = condition(name, name == "Ready");
        condition.set("lastHeartbeatTime", NOW);
        condition
    });
    let image = |tag: usize| json!({"names": [format!("{IMAGE}@sha256:{tag:064x}"), format!("{IMAGE}:1.{tag}")], "sizeBytes": 81_234_567});
    let status = json!({
        "allocatable": room, "capacity": room, "conditions": conditions, "images": Value::from_iter((0..25).map(image)),
        "nodeInfo": {"kubeletVersion": "v1.34.1", "containerRuntimeVersion": "containerd://2.1.4", "operatingSystem": "linux"},
    });
    with(
        object("v1", "Node", None, &name, labels),
        json!({"providerID": format!("aws:///{zone}/i-{index:017x}")}),
        status,
    )
}

pub struct Workload {
    namespace: String,
    name: String,
    replicas: usize,
    /// Of its pods.
    pub spec: Value,
}

impl Workload {
    pub fn new(namespace: &str, name: &str, replicas: usize) -> Self {
        let probe = json!({"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "failureThreshold": 3,
                           "periodSeconds": 10, "successThreshold": 1, "timeoutSeconds": 1});
        let variable =
            |index| json!({"name": format!("SETTING_{index}"), "value": format!("https://{name}.internal/{index}")});
        let container = json!({
            "name": "main", "image": format!("{IMAGE}:1.4"), "imagePullPolicy": "IfNotPresent",
            "env": Value::from_iter((0..8).map(variable)), "livenessProbe": probe, "readinessProbe": probe,
            "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
            "resources": {"requests": {"cpu": "200m", "memory": "512Mi"}, "limits": {"memory": "1Gi"}},
            "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
            "volumeMounts": [{"name": "kube-api-access", "mountPath": TOKEN_PATH, "readOnly": true}],
        });
        let tolerations = ["not-ready", "unreachable"].map(|taint| {
            json!({"key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})
        });
        let sources = json!([
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        ]);
        let spec = json!({
            "containers": [container], "tolerations": tolerations, "dnsPolicy": "ClusterFirst", "restartPolicy": "Always",
            "schedulerName": "default-scheduler", "serviceAccountName": "default", "terminationGracePeriodSeconds": 30,
            "volumes": [{"name": "kube-api-access", "projected": {"defaultMode": 420, "sources": sources}}],
        });
        Self { namespace: namespace.to_owned(), name: name.to_owned(), replicas, spec }
    }

    fn labels(&self) -> Value {
        json!({"app": self.name})
    }

    fn object(&self, api_version: &str, kind: &str, suffix: &str) -> Value {
        object(api_version, kind, Some(&self.namespace), &format!("{}{suffix}", self.name), self.labels())
    }

    fn controller(&self, kind: &str, suffix: &str, status: Value) -> Value {
        let template = json!({"metadata": {"labels": self.labels()}, "spec": self.spec});
        let mut spec = json!({"selector": {"matchLabels": self.labels()}, "template": template});
        spec.set("replicas", (kind != "DaemonSet").then_some(self.replicas));
        with(self.object("apps/v1", kind, suffix), spec, status)
    }

    fn pod(&self, replica: usize, status: Value) -> Value {
        with(self.object("v1", "Pod", &format!("-{TEMPLATE_HASH}-{replica:05}")), self.spec.clone(), status)
    }

    pub fn running_pod(&self, replica: usize, node: usize) -> Value {
        let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
        let container = json!({
            "name": "main", "image": format!("{IMAGE}:1.4"), "imageID": format!("{IMAGE}@sha256:{:064x}", 4),
            "containerID": format!("containerd://{replica:032x}{node:032x}"), "ready": true, "started": true,
            "restartCount": 0, "lastState": {}, "state": {"running": {"startedAt": CREATED}},
        });
        let status = json!({
            "phase": "Running", "conditions": conditions.map(|name| condition(name, true)), "containerStatuses": [container],
            "podIP": format!("10.{}.{}.{}", node / 256, node % 256, replica % 256), "qosClass": "Burstable", "startTime": CREATED,
        });
        let mut pod = self.pod(replica, status);
        pod.at("spec").set("nodeName", format!("node-{node}"));
        pod
    }

    pub fn pending_pod(&self) -> Value {
        let mut unscheduled = condition("PodScheduled", false);
        unscheduled.set("reason", "Unschedulable");
        self.pod(0, json!({"phase": "Pending", "conditions": [unscheduled]}))
    }

    pub fn crashing_pod(&self) -> Value {
        let container = json!({
            "name": "main", "ready": false, "restartCount": 14, "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": NOW}},
        });
        let mut pod = self.running_pod(0, 0);
        pod.at("status").set("conditions", [condition("PodScheduled", true), condition("Ready", false)].to_vec());
        pod.at("status").set("containerStatuses", vec![container]);
        pod
    }

    /// With its ReplicaSet and `pods`.
    pub fn deployment(&self, mut pods: Vec<Value>) -> Vec<Value> {
        let (all, ready) = (pods.len(), pods.iter().filter(|pod| is_ready(pod)).count());
        let status =
            json!({"replicas": all, "updatedReplicas": all, "readyReplicas": ready, "availableReplicas": ready});
        let mut deployment = self.controller("Deployment", "", status.clone());
        let pace = json!({"maxSurge": "25%", "maxUnavailable": "25%"});
        deployment.at("spec").set("strategy", json!({"type": "RollingUpdate", "rollingUpdate": pace}));
        let mut set = self.controller("ReplicaSet", &format!("-{TEMPLATE_HASH}"), status);
        adopt(&deployment, &mut set);
        pods.iter_mut().for_each(|pod| adopt(&set, pod));
        [vec![deployment, set], pods].concat()
    }

    /// With a pod on each node.
    pub fn daemon_set(&self) -> Vec<Value> {
        let counts = [
            "desiredNumberScheduled",
            "currentNumberScheduled",
            "updatedNumberScheduled",
            "numberReady",
            "numberAvailable",
        ];
        let set = self.controller("DaemonSet", "", Value::from_iter(counts.map(|name| (name, self.replicas))));
        let mut pods = Vec::from_iter((0..self.replicas).map(|node| self.running_pod(node, node)));
        pods.iter_mut().for_each(|pod| adopt(&set, pod));
        [vec![set], pods].concat()
    }

    pub fn service_and_budget(&self) -> Vec<Value> {
        let service =
            json!({"type": "ClusterIP", "selector": self.labels(), "ports": [{"port": 80, "targetPort": "http"}]});
        let budget = json!({"maxUnavailable": 1, "selector": {"matchLabels": self.labels()}});
        let all = self.replicas;
        let health =
            json!({"expectedPods": all, "currentHealthy": all, "desiredHealthy": all - 1, "disruptionsAllowed": 1});
        vec![
            with(self.object("v1", "Service", ""), service, Value::Null),
            with(self.object("policy/v1", "PodDisruptionBudget", ""), budget, health),
        ]
    }
}
