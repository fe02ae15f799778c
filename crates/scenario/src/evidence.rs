//! What a failure's report shows: the root causes, and the events, pods and nodes at the end.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_diagnose::{Finding, Inquiry, Snapshot};
use coracle_model::json::Json;
use coracle_model::views::{NodeState, Phase, PodState};
use coracle_model::{Key, Labels, Object, Resource, conditions};
use coracle_report::{Cause, Event, Failure, Node, Pod, duration};

use crate::record::Record;
use crate::words;

const MAX_EVENTS: usize = 2000;

/// The causes behind `suspects` or, where they lead to none, whatever is stuck in the cluster.
pub fn causes(snapshot: Snapshot, suspects: Vec<Key>) -> Vec<Cause> {
    let (mut inquiry, has_suspects) = (Inquiry::new(snapshot), !suspects.is_empty());
    let findings = match <[Key; 1]>::try_from(suspects) {
        Ok([only]) => inquiry.about(&only).findings,
        Err(suspects) => inquiry.behind(suspects).findings,
    };
    if !findings.is_empty() {
        return findings.into_iter().map(cause).collect();
    }
    let caveat = if has_suspects { "perhaps unrelated: " } else { "" };
    let stuck = inquiry.survey("").findings.into_iter().map(cause);
    stuck.map(|cause| Cause { summary: format!("{caveat}{}", cause.summary), ..cause }).collect()
}

fn cause(finding: Finding) -> Cause {
    let symptoms = finding.symptoms.iter().map(|symptom| format!("{}: {}", symptom.object, symptom.message));
    let detail = finding.details.iter().cloned().chain([words::some_of(symptoms, "\n")]);
    let fixes = finding.fixes.into_iter().map(|fix| [vec![fix.summary], fix.commands].concat().join("\n"));
    Cause { summary: finding.message, detail: Vec::from_iter(detail).join("\n"), fixes: fixes.collect() }
}

pub fn state(record: &Record) -> Failure {
    Failure {
        events: events(record),
        pods: record.objects(Resource::PODS).map(pod).collect(),
        nodes: record.objects(Resource::NODES).map(node).collect(),
        ..Failure::default()
    }
}

/// The latest, each at the time of its last occurrence.
fn events(record: &Record) -> Vec<Event> {
    let (mut events, mut places) = (Vec::<Event>::new(), BTreeMap::new());
    for occurrence in record.occurrences.iter().rev() {
        let place = *places.entry(&occurrence.key).or_insert(events.len());
        match events.get_mut(place) {
            Some(event) => event.count += occurrence.times as u64,
            None => events.push(Event {
                time: duration(occurrence.at),
                warning: occurrence.event.r#type == "Warning",
                object: occurrence.event.involved_object.to_string(),
                reason: occurrence.event.reason.to_string(),
                message: occurrence.event.message.clone(),
                count: occurrence.times as u64,
            }),
        }
    }
    events.into_iter().take(MAX_EVENTS).rev().collect()
}

fn pod(object: &Arc<Object>) -> Pod {
    let (state, status) = (object.view::<PodState>(), object.to_value().remove("status"));
    let containers = status["initContainerStatuses"].items().iter().chain(status["containerStatuses"].items());
    let waiting = containers.map(|container| &container["state"]["waiting"]);
    let unplaced = conditions::find(&status, "PodScheduled").filter(|_| state.unschedulable);
    let trouble = [&status].into_iter().chain(unplaced).chain(waiting).find(|it| it["reason"].is_string());
    let word = trouble.map_or(state.phase.as_str(), |trouble| trouble["reason"].text());
    Pod {
        name: object.key.to_string(),
        node: state.node_name.to_string(),
        status: if object.meta.is_terminating() { "Terminating" } else { word }.to_owned(),
        healthy: state.ready || state.phase == Phase::Succeeded,
        detail: trouble.map_or("", |trouble| trouble["message"].text()).to_owned(),
    }
}

fn node(object: &Arc<Object>) -> Node {
    let state = object.view::<NodeState>();
    let readiness = if state.is_ready() { "Ready" } else { "NotReady" };
    let cordon = if state.spec.unschedulable { ",SchedulingDisabled" } else { "" };
    let problems =
        state.status.conditions.iter().filter(|it| it.is_true() && it.r#type != "Ready").map(|it| &it.r#type);
    let facts = object.meta.labels.get(Labels::ZONE).into_iter().chain(problems.clone());
    let taints = state.spec.taints.iter().map(|taint| format!("{}:{:?}", taint.key, taint.effect));
    Node {
        name: object.name().to_string(),
        status: format!("{readiness}{cordon}"),
        healthy: state.is_ready() && problems.count() == 0,
        detail: Vec::from_iter(facts.map(ToString::to_string).chain(taints)).join(", "),
    }
}
