//! Small clusters written by hand, as other parties' dumps show them. `cargo xtask interop why` applies the fixes.

mod drivers;
mod foreign;
mod odd;
mod partial;
mod pods;
mod quiet;
mod storage;

use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::{Object, Resource, yaml};
use serde_json::{Value, json};

use super::{Explanation, Finding, Inquiry};
use crate::{Coverage, GapCause, Group, Kind, Snapshot};

const NOW: &str = "2026-01-01T12:00:00Z";
const JUST_NOW: &str = "2026-01-01T11:59:55Z";
const LONG_AGO: &str = "2026-01-01T09:00:00Z";

#[derive(Clone)]
struct Cluster {
    objects: Vec<Value>,
    version: u32,
    kops_groups: Vec<Group>,
    unseen: Vec<Resource>,
}

/// `base` with the members of the YAML mapping `more`, which needs no outer braces.
fn with(mut base: Value, more: &str) -> Value {
    json_patch::merge(&mut base, &yaml::parse(format!("{{{more}}}").as_bytes()).unwrap());
    base
}

fn object(title: &str) -> Value {
    let (kind, name) = title.split_once('/').unwrap();
    let known = Kind::examined().find(|it| it.name == kind).unwrap();
    let version = format!("{}/v1", known.resource.group());
    let mut metadata = json!({"name": name, "uid": title, "creationTimestamp": LONG_AGO});
    metadata.set("namespace", known.namespaced.then_some("default"));
    json!({"apiVersion": version.trim_start_matches('/'), "kind": kind, "metadata": metadata})
}

fn owned(mut dependent: Value, owner: &str) -> Value {
    let Value::Object(mut reference) = object(owner) else { unreachable!() };
    let name = reference.remove("metadata").unwrap()["name"].clone();
    reference.extend([("name".into(), name), ("uid".into(), owner.into()), ("controller".into(), true.into())]);
    dependent.at("metadata").set("ownerReferences", json!([reference]));
    dependent
}

/// It is ready, or has no `node`.
fn pod(name: &str, node: &str) -> Value {
    let status = match node {
        "" => "phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]",
        _ => "phase: Running, conditions: [{type: Ready, status: 'True'}]",
    };
    let spec = format!("nodeName: '{node}', restartPolicy: Always, containers: [{{name: main, image: nginx}}]");
    with(object(&format!("Pod/{name}")), &format!("spec: {{{spec}}}, status: {{{status}}}"))
}

fn requesting(cpu: &str) -> String {
    format!("containers: [{{name: main, image: nginx, resources: {{requests: {{cpu: '{cpu}'}}}}}}]")
}

impl Cluster {
    fn new() -> Self {
        Self { objects: Vec::new(), version: 34, kops_groups: Vec::new(), unseen: Vec::new() }
    }

    fn add(mut self, title: &str, more: &str) -> Self {
        self.objects.push(with(object(title), more));
        self
    }

    fn edit(mut self, title: &str, more: &str) -> Self {
        let found = self.objects.iter_mut().find(|it| it["metadata"]["uid"] == title).unwrap();
        *found = with(found.take(), more);
        self
    }

    /// A ready one with two CPUs.
    fn node(self, name: &str, labels: &str) -> Self {
        let status = "allocatable: {cpu: '2', memory: 4Gi, pods: '110'}, conditions: [{type: Ready, status: 'True'}]";
        let labels = format!("kubernetes.io/hostname: {name}, {labels}");
        self.add(&format!("Node/{name}"), &format!("metadata: {{labels: {{{labels}}}}}, status: {{{status}}}"))
    }

    fn pod(mut self, name: &str, node: &str, more: &str) -> Self {
        self.objects.push(with(pod(name, node), more));
        self
    }

    /// With its ReplicaSet `NAME-a`, and a pod `NAME-0` and so on for each of `nodes`.
    fn deployment(mut self, name: &str, nodes: &[&str], spec: &str) -> Self {
        let (title, set) = (format!("Deployment/{name}"), format!("ReplicaSet/{name}-a"));
        let written = format!("metadata: {{labels: {{app: {name}}}}}, spec: {{{spec}}}");
        let template = with(json!({"spec": {"containers": [{"name": "main", "image": "nginx"}]}}), &written);
        let (all, ready) = (nodes.len(), nodes.iter().filter(|node| !node.is_empty()).count());
        let status = json!({"replicas": all, "updatedReplicas": all, "readyReplicas": ready});
        let body = json!({"spec": {"replicas": all, "template": template}, "status": status});
        for mut workload in [object(&title), owned(object(&set), &title)] {
            json_patch::merge(&mut workload, &body);
            self.objects.push(workload);
        }
        let pods = nodes.iter().enumerate().map(|(index, node)| with(pod(&format!("{name}-{index}"), node), &written));
        self.objects.extend(pods.map(|pod| owned(pod, &set)));
        self
    }

    /// Makes a pod's container not ready, with this status.
    fn ailing(self, pod: &str, phase: &str, status: &str) -> Self {
        let containers = format!("containerStatuses: [{{name: main, {status}}}]");
        self.edit(&format!("Pod/{pod}"), &format!("status: {{phase: {phase}, conditions: [], {containers}}}"))
    }

    fn event(self, about: &str, reason: &str, message: &str) -> Self {
        let (kind, name) = about.split_once('/').unwrap();
        let namespace = if kind == "Node" { "''" } else { "default" };
        let about = format!("kind: {kind}, name: {name}, namespace: {namespace}, fieldPath: 'spec.containers{{main}}'");
        let title = format!("Event/e{}", self.objects.len());
        self.add(&title, &format!("reason: {reason}, message: {}, involvedObject: {{{about}}}", json!(message)))
    }

    fn without(mut self, kind: &str) -> Self {
        self.objects.retain(|it| it["kind"] != kind);
        self.unseen.extend(Kind::examined().find(|it| it.name == kind).map(|it| it.resource));
        self
    }

    fn inquiry(&self) -> Inquiry {
        let read = |it: &Value| {
            let kind = Kind::examined().find(|kind| it["kind"] == kind.name.as_str())?;
            Object::new(kind.resource, it).ok().map(Arc::new)
        };
        let mut snapshot = Snapshot::whole("test", NOW.parse().unwrap(), self.objects.iter().filter_map(read));
        (snapshot.minor_version, snapshot.kops_groups) = (Some(self.version), self.kops_groups.clone());
        self.unseen.iter().for_each(|it| snapshot.cover(*it, Coverage::Nowhere(GapCause::NotIncluded)));
        crate::dump::omissions::restore(&mut snapshot);
        Inquiry::new(snapshot)
    }

    fn survey(&self) -> Explanation {
        self.inquiry().survey("")
    }

    fn about(&self, title: &str) -> Explanation {
        let (mut inquiry, (kind, name)) = (self.inquiry(), title.split_once('/').unwrap());
        inquiry.about(&inquiry.find(kind, name, None).unwrap())
    }

    /// The whole cluster has one finding, whose text has each of `words`.
    #[track_caller]
    fn has_only(&self, reason: &str, words: &[&str]) -> Finding {
        only(self.survey(), reason, words)
    }

    #[track_caller]
    fn is_healthy(&self) {
        let explanation = self.survey();
        assert!(explanation.is_healthy(), "{explanation}");
    }
}

#[track_caller]
fn only(mut explanation: Explanation, reason: &str, words: &[&str]) -> Finding {
    let text = explanation.to_string();
    assert_eq!(Vec::from_iter(explanation.findings.iter().map(|it| it.reason)), [reason], "{text}");
    for word in words {
        assert!(text.contains(word), "expected {word:?} in:\n{text}");
    }
    explanation.findings.remove(0)
}

fn checked(finding: &Finding) -> Vec<&str> {
    finding.fixes.iter().filter(|fix| fix.checked).map(|fix| fix.summary.as_str()).collect()
}
