//! The objects of a small cluster in a cloud, two years old, with one of each trouble.

use coracle_model::json::Json;
use serde_json::{Value, json};

pub const THEN: &str = "2023-04-18T20:00:00Z";
pub const SECRET: &str = "c3dvcmRmaXNo";
pub const LONG_NAME: &str = "odd-one-out.europe-west4-a.c.a-project-with-a-long-name-0123456789.internal";
const TOKEN: &str = "kube-api-access-x7k2p";

fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    let (namespace, name) = name.split_once('/').map_or((None, name), |(namespace, name)| (Some(namespace), name));
    let metadata = rest.at("metadata");
    metadata.set("name", name);
    metadata.set("namespace", namespace);
    metadata.set("uid", format!("{kind}-{name}"));
    metadata.set("resourceVersion", "8123456");
    metadata.set_absent("creationTimestamp", THEN);
    rest.set("apiVersion", api_version);
    rest.set("kind", kind);
    rest
}

fn owned_by(api_version: &str, kind: &str, name: &str) -> Value {
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": format!("{kind}-{name}"), "controller": true}])
}

fn condition(name: &str, status: &str) -> Value {
    json!({"type": name, "status": status, "lastTransitionTime": THEN})
}

/// Its addresses are where simulated nodes would have theirs.
fn node(name: &str, number: u8, group: Option<&str>, cpu: &str, ready: &str) -> Value {
    let mut labels = json!({
        "kubernetes.io/hostname": format!("host-{number}"), "kubernetes.io/os": "linux", "team": "shop",
        "node.kubernetes.io/instance-type": format!("z9.{cpu}xlarge"), "topology.kubernetes.io/zone": "eu-1a",
    });
    labels.set("eks.amazonaws.com/nodegroup", group);
    let room = json!({"cpu": cpu, "memory": "7901232Ki", "pods": "58", "attachable-volumes-aws-ebs": "25"});
    let mut spec =
        json!({"providerID": format!("aws:///eu-1a/i-{number}"), "podCIDR": format!("10.128.{number}.0/24")});
    if ready != "True" {
        let taint = |effect| json!({"key": "node.kubernetes.io/not-ready", "effect": effect, "timeAdded": THEN});
        spec.set("taints", json!([taint("NoSchedule"), taint("NoExecute")]));
    } else if group.is_none() {
        spec = json!({"taints": [{"key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule"},
                                 {"key": "odd", "effect": "NoSchedule"}]});
    }
    let status = json!({
        "capacity": room, "allocatable": room, "conditions": [condition("Ready", ready)],
        "addresses": [{"type": "InternalIP", "address": format!("10.0.0.{}", number + 6)}],
        "nodeInfo": {"kubeletVersion": "v1.25.8"},
    });
    object("v1", "Node", name, json!({"metadata": {"labels": labels}, "spec": spec, "status": status}))
}

fn template(app: &str) -> Value {
    let container = json!({
        "name": "main", "image": "registry.example.com/app:1", "resources": {"requests": {"cpu": "250m"}},
        "envFrom": [{"configMapRef": {"name": "settings"}}],
        "env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}],
    });
    let spec = json!({"containers": [container], "serviceAccountName": "app", "priorityClassName": "important"});
    json!({"metadata": {"creationTimestamp": null, "labels": {"app": app}}, "spec": spec})
}

/// It runs on the node of this number, with this last byte in its address.
fn pod(name: &str, app: &str, owners: Value, (node, host): (u8, u8)) -> Value {
    let mut pod = template(app);
    pod.at("metadata").set("ownerReferences", owners);
    let spec = pod.at("spec");
    spec.set("nodeName", format!("node-{node}"));
    spec.set("priority", 1000);
    for key in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        spec.push_to(
            "tolerations",
            json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}),
        );
    }
    spec.push_to(
        "volumes",
        json!({"name": TOKEN, "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}),
    );
    let mount = json!({"name": TOKEN, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"});
    spec.items_at("containers")[0].push_to("volumeMounts", mount);
    let container = json!({
        "name": "main", "image": "sha256:0123", "imageID": "sha256:0123", "containerID": format!("containerd://{name}"),
        "ready": true, "started": true, "restartCount": 2, "state": {"running": {"startedAt": THEN}},
    });
    let conditions = ["Initialized", "Ready", "ContainersReady", "PodScheduled"].map(|name| condition(name, "True"));
    let status = json!({
        "phase": "Running", "conditions": conditions, "containerStatuses": [container], "qosClass": "Burstable",
        "podIP": format!("10.128.{node}.{host}"), "hostIP": format!("10.0.0.{}", node + 6), "startTime": THEN,
    });
    pod.set("status", status);
    object("v1", "Pod", &format!("shop/{name}"), pod)
}

fn unready(mut pod: Value, phase: &str, state: Value) -> Value {
    let status = pod.at("status");
    status.set("phase", phase);
    status.items_at("conditions")[1..3].iter_mut().for_each(|it| it.set("status", "False"));
    status.items_at("containerStatuses")[0].set("ready", false);
    status.items_at("containerStatuses")[0].set("state", state);
    pod
}

fn labelled(mut object: Value, key: &str, value: &str) -> Value {
    object.at("metadata").at("labels").set(key, value);
    object
}

fn workload(kind: &str, name: &str, app: &str, replicas: usize) -> Value {
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": app}}, "template": template(app)});
    let status = json!({"observedGeneration": 3, "replicas": replicas, "updatedReplicas": replicas});
    object(
        "apps/v1",
        kind,
        &format!("shop/{name}"),
        json!({"metadata": {"generation": 3}, "spec": spec, "status": status}),
    )
}

fn web() -> Vec<Value> {
    let mut set = labelled(workload("ReplicaSet", "web-5d9c", "web", 3), "app", "web");
    set.at("metadata").set("ownerReferences", owned_by("apps/v1", "Deployment", "web"));
    set.at("spec").at("template").at("metadata").at("labels").set("pod-template-hash", "5d9c");
    let pods = [(0, 2), (0, 3), (1, 2)].into_iter().zip(["a", "b", "c"]).map(|(place, suffix)| {
        let pod = pod(&format!("web-5d9c-{suffix}"), "web", owned_by("apps/v1", "ReplicaSet", "web-5d9c"), place);
        labelled(pod, "pod-template-hash", "5d9c")
    });
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let scaling =
        json!({"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 9, "targetCPUUtilizationPercentage": 60});
    let budget = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}});
    let ports = json!([{"port": 80, "nodePort": 30080}]);
    let service = json!({"type": "NodePort", "clusterIP": "10.96.7.7", "selector": {"app": "web"}, "ports": ports});
    let others = [
        workload("Deployment", "web", "web", 3),
        set,
        object("autoscaling/v1", "HorizontalPodAutoscaler", "shop/web", json!({"spec": scaling})),
        object("policy/v1beta1", "PodDisruptionBudget", "shop/web", json!({"spec": budget})),
        object("v1", "Service", "shop/web", json!({"spec": service})),
    ];
    pods.chain(others).collect()
}

fn database() -> Vec<Value> {
    let wish = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "8Gi"}}, "storageClassName": "fast"});
    let mut set = workload("StatefulSet", "db", "db", 1);
    set.at("spec").push_to("volumeClaimTemplates", json!({"metadata": {"name": "data"}, "spec": wish}));
    let mount = json!({"name": "data", "mountPath": "/data"});
    set.at("spec").at("template").at("spec").items_at("containers")[0].push_to("volumeMounts", mount.clone());
    let mut pod = labelled(
        pod("db-0", "db", owned_by("apps/v1", "StatefulSet", "db"), (0, 4)),
        "controller-revision-hash",
        "db-77f",
    );
    pod = labelled(pod, "statefulset.kubernetes.io/pod-name", "db-0");
    pod.at("spec").push_to("volumes", json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}));
    pod.at("spec").items_at("containers")[0].push_to("volumeMounts", mount);
    let status = json!({"phase": "Bound", "capacity": {"storage": "8Gi"}, "accessModes": ["ReadWriteOnce"]});
    let mut claim = json!({"spec": wish, "status": status});
    claim.at("spec").set("volumeName", "disk");
    let volume = json!({
        "capacity": {"storage": "8Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "fast",
        "csi": {"driver": "disk.csi.azure.com", "volumeHandle": "vol-1"}, "persistentVolumeReclaimPolicy": "Delete",
        "claimRef": {"namespace": "shop", "name": "data-db-0", "uid": "PersistentVolumeClaim-data-db-0"},
    });
    vec![
        set,
        pod,
        object("v1", "PersistentVolumeClaim", "shop/data-db-0", claim),
        object("v1", "PersistentVolume", "disk", json!({"spec": volume, "status": {"phase": "Bound"}})),
    ]
}

fn daemons() -> Vec<Value> {
    let pods = (0..4).map(|node| {
        let mut pod = pod(&format!("logs-{node}"), "logs", owned_by("apps/v1", "DaemonSet", "logs"), (node, 9));
        pod.at("spec").set("tolerations", json!([{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}]));
        labelled(labelled(pod, "controller-revision-hash", "6b7"), "pod-template-generation", "2")
    });
    pods.chain([workload("DaemonSet", "logs", "logs", 4)]).collect()
}

fn troubles() -> Vec<Value> {
    let lone = |name, host| pod(name, name, owned_by("example.com/v1", "Widget", "absent"), (2, host));
    let waiting = |reason: &str, message: &str| json!({"waiting": {"reason": reason, "message": message}});
    let mut terminating = lone("terminating", 5);
    terminating.at("metadata").set("deletionTimestamp", THEN);
    terminating.at("metadata").set("deletionGracePeriodSeconds", 30);
    let mut mirror = pod("proxy-node-2", "proxy", owned_by("v1", "Node", "node-2"), (2, 6));
    mirror.at("metadata").set("annotations", json!({"kubernetes.io/config.mirror": "abc"}));
    let mut unconfigured = unready(
        lone("unconfigured", 7),
        "Pending",
        waiting("CreateContainerConfigError", r#"configmap "late" not found"#),
    );
    unconfigured.at("spec").items_at("containers")[0].set("envFrom", json!([{"configMapRef": {"name": "late"}}]));
    unconfigured.at("status").items_at("containerStatuses")[0].remove("containerID");
    let mut pending = lone("pending", 8);
    pending.at("spec").remove("nodeName");
    pending.at("spec").set("nodeSelector", json!({"team": "shop"}));
    pending.at("spec").items_at("containers")[0].set("resources", json!({"requests": {"cpu": "1700m"}}));
    let verdict = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    pending.set("status", json!({"phase": "Pending", "conditions": [verdict]}));
    // Nothing in the dump shows what keeps it out.
    let mut inexplicable = lone("inexplicable", 10);
    inexplicable.at("spec").remove("nodeName");
    inexplicable.at("spec").items_at("containers")[0].remove("resources");
    inexplicable.set("status", pending["status"].clone());
    vec![
        unready(lone("crashing", 2), "Running", waiting("CrashLoopBackOff", "back-off 5m0s")),
        unready(lone("unready", 3), "Running", json!({"running": {"startedAt": THEN}})),
        unready(lone("unpullable", 4), "Pending", waiting("ImagePullBackOff", "Back-off pulling image")),
        unready(pod("stranded", "stranded", Value::Null, (3, 2)), "Running", json!({"running": {"startedAt": THEN}})),
        terminating,
        mirror,
        unconfigured,
        pending,
        inexplicable,
    ]
}

fn batch() -> Vec<Value> {
    let mut template = template("report");
    template.at("spec").set("restartPolicy", "Never");
    let job = |name: &str, status: Value| {
        let spec = json!({"template": template, "selector": {"matchLabels": {"app": "report"}}, "manualSelector": true,
                          "ttlSecondsAfterFinished": 60, "activeDeadlineSeconds": 600});
        object("batch/v1", "Job", &format!("shop/{name}"), json!({"spec": spec, "status": status}))
    };
    let worker = |name: &str, host| {
        let mut pod = pod(&format!("{name}-x"), "report", owned_by("batch/v1", "Job", name), (1, host));
        pod.at("spec").set("restartPolicy", "Never");
        pod
    };
    let schedule = json!({"schedule": "*/5 * * * *", "jobTemplate": {"spec": {"template": template}}});
    vec![
        job("done", json!({"succeeded": 1, "startTime": THEN, "conditions": [condition("Complete", "True")]})),
        unready(worker("done", 3), "Succeeded", json!({"terminated": {"exitCode": 0, "finishedAt": THEN}})),
        job("busy", json!({"active": 1, "startTime": THEN})),
        worker("busy", 4),
        object("batch/v1beta1", "CronJob", "shop/report", json!({"spec": schedule})),
    ]
}

fn extensions() -> Vec<Value> {
    let config = json!({"url": "https://127.0.0.1:1/"});
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["*"]});
    let hook = json!({"name": "all.example.com", "clientConfig": config, "rules": [rule], "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions =
        ["v1", "v2"].map(|name| json!({"name": name, "served": true, "storage": name == "v2", "schema": schema}));
    let definition = json!({
        "group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": versions,
        "conversion": {"strategy": "Webhook", "webhook": {"clientConfig": config, "conversionReviewVersions": ["v1"]}},
    });
    let annotations =
        json!({"kubectl.kubernetes.io/last-applied-configuration": SECRET, "kapp.k14s.io/original": SECRET});
    let backend =
        json!({"group": "custom.metrics.k8s.io", "version": "v1", "service": {"namespace": "shop", "name": "web"}});
    vec![
        object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "all", json!({"webhooks": [hook]})),
        object("apiregistration.k8s.io/v1", "APIService", "v1.custom.metrics.k8s.io", json!({"spec": backend})),
        object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "widgets.example.com",
            json!({"spec": definition}),
        ),
        object("example.com/v1", "Widget", "shop/first", json!({"spec": {"size": 1}})),
        object("example.org/v1", "Gadget", "shop/undefined", json!({"status": {"phase": "Fine"}})),
        object("policy/v1beta1", "PodSecurityPolicy", "old", json!({})),
        object(
            "v1",
            "Secret",
            "shop/db",
            json!({"metadata": {"annotations": annotations}, "data": {"password": SECRET}}),
        ),
        object(
            "v1",
            "Service",
            "default/kubernetes",
            json!({"spec": {"clusterIP": "100.64.0.1", "ports": [{"port": 443}]}}),
        ),
    ]
}

pub fn objects() -> Vec<Value> {
    let nodes = vec![
        node("node-0", 0, Some("General_1"), "2", "True"),
        node("node-1", 1, Some("General_1"), "2", "True"),
        node("node-2", 2, Some("General_1"), "3", "True"),
        node("node-3", 3, Some("General_1"), "2", "False"),
        node(LONG_NAME, 4, None, "1", "True"),
    ];
    [nodes, web(), database(), daemons(), troubles(), batch(), extensions()].concat()
}
