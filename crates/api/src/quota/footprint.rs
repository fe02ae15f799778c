//! What one object uses of quotas, and which scopes it is in.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::selector::Requirement;
use coracle_model::{Object, Quantity, QuantityFormat, Resource, Text};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Amounts, DEVICE_CLASS, STORAGE_CLASS};
use crate::kinds::pod::totals;
use crate::kinds::resource_list::{amount, amounts};
use crate::kinds::storage::{attribute_classes_of, class_of};

/// What a request for all devices of a class is charged: the most that a claim can be given.
const ALL_DEVICES: i64 = 32;

#[derive(Default, PartialEq)]
pub struct Footprint {
    pub amounts: Amounts,
    /// The scopes that can select it, each with the value that a selector is asked about.
    scopes: Vec<(&'static str, Option<Text>)>,
}

/// Pods are many and recounted often, so each revision keeps its footprint.
#[derive(Default, Deserialize)]
#[serde(from = "Value")]
struct OfPod(Arc<Footprint>);

impl From<Value> for OfPod {
    fn from(pod: Value) -> Self {
        Self(Arc::new(Footprint::of(Resource::PODS, &pod)))
    }
}

impl Footprint {
    /// What an object uses by existing.
    pub fn bare(resource: Resource) -> Self {
        let mut footprint = Self::default();
        footprint.count(format!("count/{resource}"), 1);
        if resource != Resource::PODS {
            footprint.count(resource.as_str(), 1);
        }
        footprint
    }

    pub fn of(resource: Resource, object: &Value) -> Self {
        let mut footprint = Self::bare(resource);
        Self::measure_for(resource).into_iter().for_each(|measure| measure(&mut footprint, object));
        footprint
    }

    /// `None` where every object of its kind has the [bare](Self::bare) footprint.
    pub fn of_stored(object: &Object) -> Option<Arc<Self>> {
        match object.key.resource {
            Resource::PODS => Some(object.view::<OfPod>().0.clone()),
            resource => Self::measure_for(resource).map(|_| Arc::new(Self::of(resource, &object.to_value()))),
        }
    }

    pub fn is_in(&self, scope: &str, requirement: &Requirement) -> bool {
        self.scopes.iter().any(|(name, value)| *name == scope && requirement.accepts(value.as_deref()))
    }

    fn measure_for(resource: Resource) -> Option<fn(&mut Self, &Value)> {
        match resource {
            Resource::PODS => Some(Self::measure_pod),
            Resource::SERVICES => Some(Self::measure_service),
            Resource::PERSISTENT_VOLUME_CLAIMS => Some(Self::measure_volume_claim),
            Resource::RESOURCE_CLAIMS => Some(Self::measure_device_claim),
            _ => None,
        }
    }

    fn add(&mut self, name: impl Into<Text>, more: Quantity) {
        let total = self.amounts.entry(name.into()).or_default();
        *total = *total + more;
    }

    fn count(&mut self, name: impl Into<Text>, more: i64) {
        self.add(name, Quantity::new(more, QuantityFormat::Decimal));
    }

    fn measure_pod(&mut self, pod: &Value) {
        let spec = &pod["spec"];
        let marks = [
            Some(if spec["activeDeadlineSeconds"].is_null() { "NotTerminating" } else { "Terminating" }),
            Some(if totals::qos_class(spec) == "BestEffort" { "BestEffort" } else { "NotBestEffort" }),
            looks_across_namespaces(&spec["affinity"]).then_some("CrossNamespacePodAffinity"),
        ];
        self.scopes.extend(marks.into_iter().flatten().map(|scope| (scope, Some(Text::default()))));
        self.scopes.push(("PriorityClass", spec["priorityClassName"].as_str().map(Text::from)));
        if matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed") {
            return;
        }
        self.count("pods", 1);
        let (held, overhead) = (held_resources(pod), &spec["overhead"]);
        let requests = totals::of_pod(&held, "requests");
        for (name, request) in requests.iter().map(|(name, it)| (name.as_str(), *it)).chain(amounts(overhead)) {
            self.add(format!("requests.{name}"), request);
            self.add(name, request);
        }
        for (name, limit) in totals::of_pod(&held, "limits") {
            self.add(format!("limits.{name}"), limit + amount(&overhead[&name]));
        }
    }

    fn measure_service(&mut self, service: &Value) {
        let spec = &service["spec"];
        let is_balanced = spec["type"] == "LoadBalancer";
        if is_balanced || spec["type"] == "NodePort" {
            let allocates = spec["allocateLoadBalancerNodePorts"].as_bool().unwrap_or(true);
            let ports = spec["ports"].items().iter().filter(|port| allocates || !port["nodePort"].is_zero());
            self.count("services.nodeports", ports.count() as i64);
            self.count("services.loadbalancers", is_balanced.into());
        }
    }

    fn measure_volume_claim(&mut self, claim: &Value) {
        let (asked, granted) = (&claim["spec"]["resources"]["requests"], &claim["status"]["allocatedResources"]);
        let exact = amount(&granted["storage"]).max(amount(&asked["storage"]));
        let in_whole_bytes = Quantity::new(exact.units(), QuantityFormat::Decimal);
        let size = if in_whole_bytes == exact { exact } else { in_whole_bytes };
        self.add("requests.storage", size);
        if let Some(class) = class_of(claim).filter(|class| !class.is_empty()) {
            self.count(format!("{class}{STORAGE_CLASS}persistentvolumeclaims"), 1);
            self.add(format!("{class}{STORAGE_CLASS}requests.storage"), size);
        }
        self.scopes.extend(attribute_classes_of(claim).map(|class| ("VolumeAttributesClass", Some(class.into()))));
        if self.scopes.is_empty() {
            self.scopes.push(("VolumeAttributesClass", None));
        }
    }

    fn measure_device_claim(&mut self, claim: &Value) {
        for request in claim["spec"]["devices"]["requests"].items() {
            // Only one alternative is granted, so each class is charged its largest.
            let mut largest = BTreeMap::new();
            for choice in request.get("exactly").into_iter().chain(request["firstAvailable"].items()) {
                let count = if choice["allocationMode"] == "All" { ALL_DEVICES } else { choice["count"].int() };
                let most = largest.entry(choice["deviceClassName"].text()).or_insert(count);
                *most = count.max(*most);
            }
            largest.into_iter().for_each(|(class, count)| self.count(format!("{class}{DEVICE_CLASS}"), count));
        }
    }
}

fn looks_across_namespaces(affinity: &Value) -> bool {
    ["podAffinity", "podAntiAffinity"].iter().any(|direction| {
        let required = affinity[direction]["requiredDuringSchedulingIgnoredDuringExecution"].items();
        let preferred = affinity[direction]["preferredDuringSchedulingIgnoredDuringExecution"].items();
        let mut terms = required.iter().chain(preferred.iter().map(|weighted| &weighted["podAffinityTerm"]));
        terms.any(|term| !term["namespaces"].is_zero() || !term["namespaceSelector"].is_null())
    })
}

/// The resources of a pod's spec. During a resize, a container holds the larger of what it asks for and what it has.
fn held_resources(pod: &Value) -> Value {
    let (spec, status) = (&pod["spec"], &pod["status"]);
    let is_infeasible =
        status["conditions"].items().iter().any(|it| it["type"] == "PodResizePending" && it["reason"] == "Infeasible");
    let mut held = json!({"resources": spec["resources"]});
    for (list, statuses) in [("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")] {
        for container in spec[list].items() {
            let reported = status[statuses].items().iter().find(|it| it["name"] == container["name"]);
            let actual = reported.and_then(|it| it.get("resources"));
            let mut resources = actual.filter(|_| is_infeasible).unwrap_or(&container["resources"]).clone();
            for side in ["requests", "limits"] {
                for (name, has) in actual.into_iter().flat_map(|actual| amounts(&actual[side])) {
                    if has > amount(&resources[side][name]) {
                        resources.at(side).set(name, has.to_string());
                    }
                }
            }
            held.push_to(list, json!({"restartPolicy": container["restartPolicy"], "resources": resources}));
        }
    }
    held
}
