//! Why a Service has no endpoints.

mod api;

use std::rc::Rc;

pub use api::examine_api;
use coracle_model::json::Json;
use coracle_model::selector::Selector;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Key, Labels, Object, Resource, Text};
use serde::Deserialize;
use serde_json::{Value, json};

use super::labels::Vocabulary;
use super::stage::Stage;
use super::trial::Goal;
use super::trouble::{Cause, Lead, Proposal, Trouble};
use super::{prose, workloads};

const NO_ENDPOINTS: &str = "no endpoints";

pub type Maker = (Key, Labels);

pub fn examine(stage: &Stage, object: &Object) -> Option<Trouble> {
    let (key, service) = (&object.key, object.to_value());
    let wanted = Labels::deserialize(&service["spec"]["selector"]).unwrap_or_default();
    if service["spec"]["type"] == "ExternalName" {
        return None;
    }
    if wanted.is_empty() {
        return unlisted(stage, key);
    }
    let mut pods = stage.selected(&key.namespace, &Selector::from(&wanted));
    pods.retain(Typed::is_active);
    if pods.is_empty() {
        return stage
            .sees(Resource::PODS, &key.namespace)
            .then(|| Trouble { symptom: NO_ENDPOINTS.to_owned(), leads: unmatched(stage, key, &wanted) });
    }
    let Some(ready) = pods.iter().find(|pod| pod.ready || service["spec"]["publishNotReadyAddresses"].is_true()) else {
        return Some(Trouble {
            symptom: NO_ENDPOINTS.to_owned(),
            leads: pods.iter().map(|pod| pod.key().clone().into()).collect(),
        });
    };
    let mut leads = Vec::from_iter(wrong_ports(stage, key, &service, ready, &pods).into_iter().map(Lead::from));
    if service["spec"]["type"] == "LoadBalancer" && service["status"]["loadBalancer"]["ingress"].is_zero() {
        let failure = stage.event(object, &["SyncLoadBalancerFailed", "AllocationFailed"]);
        let cause =
            Cause::new(key, "NoLoadBalancer", format!("no controller has given {} a load balancer", stage.name(key)))
                .at("spec.type");
        leads.push(
            if let Some(event) = failure { cause.detail([prose::quoted(&event.message)]) } else { cause.deliberate() }
                .into(),
        );
    }
    (!leads.is_empty()).then(|| Trouble { symptom: "cannot be reached".to_owned(), leads })
}

fn unlisted(stage: &Stage, key: &Key) -> Option<Trouble> {
    let mut slices = stage.snapshot.objects(Resource::ENDPOINT_SLICES, &key.namespace);
    let is_listed = slices
        .any(|it| it.meta.labels.get(Labels::SERVICE_NAME) == Some(&key.name) && !it.to_value()["endpoints"].is_zero());
    if is_listed
        || *key == Resource::SERVICES.key("default", "kubernetes")
        || !stage.sees(Resource::ENDPOINT_SLICES, &key.namespace)
    {
        return None;
    }
    let message = format!("{} has no selector, and no EndpointSlice lists addresses for it", stage.name(key));
    Some(Trouble::new(NO_ENDPOINTS, Cause::new(key, "NoSelector", message).at("spec.selector")))
}

/// The workloads of a namespace, each with the labels of the pods that it makes.
fn makers(stage: &Stage, namespace: &Text) -> Rc<[Maker]> {
    stage.recall(&stage.memory.makers, namespace.clone(), || {
        let all = workloads::REPLICATED.into_iter().flat_map(|resource| stage.snapshot.objects(resource, namespace));
        let labels = |it: &Object| Labels::deserialize(&it.to_value()["spec"]["template"]["metadata"]["labels"]);
        let own = all.filter(|it| it.key.resource != Resource::REPLICA_SETS || it.meta.controller().is_none());
        own.map(|it| (it.key.clone(), labels(it).unwrap_or_default())).collect()
    })
}

fn unmatched(stage: &Stage, key: &Key, wanted: &Labels) -> Vec<Lead> {
    let (selector, name) = (Selector::from(wanted), stage.name(key));
    if let Some((maker, _)) = makers(stage, &key.namespace).iter().find(|(_, labels)| selector.matches(labels)) {
        if stage.manifest(maker)["spec"]["replicas"] != 0 {
            return vec![maker.clone().into()];
        }
        let idle = Cause::new(maker, "ScaledToZero", format!("{} has no replicas", stage.name(maker)));
        return vec![idle.at("spec.replicas").deliberate().advise("Run one", stage.scale(maker, 1)).into()];
    }
    let pods = Vec::from_iter(stage.snapshot.list::<PodState>(&key.namespace).filter(Typed::is_active));
    let shared =
        |pod: &Typed<PodState>| wanted.iter().filter(|(key, value)| pod.meta().labels.get(key) == Some(value)).count();
    let most = pods.iter().map(shared).max().unwrap_or(0);
    let closest = Vec::from_iter(pods.iter().filter(|pod| shared(pod) == most));
    let known = Vocabulary::of(closest.iter().map(|pod| &pod.meta().labels));
    let mut cause = Cause::new(
        key,
        "SelectorMatchesNothing",
        format!("{name} selects {selector}, and no pod of its namespace has that"),
    )
    .at("spec.selector");
    for (label, value) in wanted.iter().filter(|(label, value)| !known.values(label).any(|it| it == *value)) {
        let mut fix = |summary: String, selector: Value| {
            cause.proposals.push(Proposal {
                summary,
                is_last_resort: false,
                action: stage.patch(key, json!({"spec": {"selector": selector}})),
                goal: Some(Goal::Mends(key.clone())),
            });
        };
        let near = known.near(label, Some(value));
        for (near_label, near_value) in &near {
            let mut selector = json!({label.as_str(): null});
            selector.set(near_label, near_value.as_str());
            fix(format!("Select {near_label}={near_value} in place of {label}={value}"), selector);
        }
        if most > 0 {
            fix(format!("Stop selecting {label}={value}"), json!({label.as_str(): null}));
        }
        let found = near
            .first()
            .map(|(key, value)| format!("{key}={value}"))
            .or_else(|| known.values(label).next().map(|_| format!("{label}={}", prose::some_of(known.values(label)))));
        cause.details.extend(found.map(|found| format!("Pods have {found}, and none {label}={value}")));
    }
    let elsewhere = stage
        .snapshot
        .objects(Resource::PODS, "")
        .find(|pod| *pod.namespace() != key.namespace && selector.matches(&pod.meta.labels));
    vec![
        cause
            .detail(elsewhere.map(|pod| format!("Pod {} matches, but a Service sees only its own namespace", pod.key)))
            .into(),
    ]
}

fn wrong_ports(
    stage: &Stage,
    key: &Key,
    service: &Value,
    sample: &Typed<PodState>,
    pods: &[Typed<PodState>],
) -> Vec<Cause> {
    let ports_of = |pod: &Typed<PodState>| {
        let spec = pod.object.to_value().remove("spec");
        Vec::from_iter(
            ["containers", "initContainers"]
                .iter()
                .flat_map(|list| spec[list].items())
                .flat_map(|it| it["ports"].items())
                .cloned(),
        )
    };
    let declared = ports_of(sample);
    let wrong = |(index, port): (usize, &Value)| {
        let target = port.get("targetPort").unwrap_or(&port["port"]);
        let has_it = |ports: &[Value]| ports.iter().any(|it| it["name"] == *target || it["containerPort"] == *target);
        if has_it(&declared)
            || target.is_number() && declared.is_empty()
            || target.is_string() && pods.iter().any(|pod| has_it(&ports_of(pod)))
        {
            return None;
        }
        let theirs = prose::some_of(
            declared.iter().map(|it| format!("{} {}", it["containerPort"], it["name"].text()).trim().to_owned()),
        );
        let theirs = if theirs.is_empty() { "none".to_owned() } else { theirs };
        let message = format!("{} sends to port {target}, and its pods declare {theirs}", stage.name(key));
        let cause = Cause::new(key, "WrongTargetPort", message).at(format!("spec.ports[{index}].targetPort"));
        let retarget = |it: &Value| {
            (
                format!("Send to port {}", it["containerPort"]),
                stage.patch(
                    key,
                    json!({"spec": {"ports": [{"port": port["port"], "targetPort": it["containerPort"]}]}}),
                ),
            )
        };
        let nearest = prose::nearest(target.text(), declared.iter().map(|it| it["name"].text()));
        let choices = declared.iter().filter(|it| nearest.is_none_or(|name| it["name"] == name)).take(2).map(retarget);
        // A container may listen on a port that it does not declare, but only a declared one has a name.
        Some(match target.is_string() {
            true => {
                choices.fold(cause, |cause, (summary, action)| cause.try_fix(summary, action, Goal::Mends(key.clone())))
            }
            false => choices.fold(cause.deliberate(), |cause, (summary, action)| cause.advise(summary, action)),
        })
    };
    service["spec"]["ports"].items().iter().enumerate().filter_map(wrong).collect()
}
