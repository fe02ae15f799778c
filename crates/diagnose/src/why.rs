//! Follows owners and references from a symptom to its causes, and tries fixes on a copy of the snapshot.
//!
//! Each kind has an examiner, which says what is amiss with one object and where to look next. A cause that many
//! objects lead to becomes one [`Finding`].

mod action;
mod autoscaler;
mod budgets;
mod claims;
mod finding;
mod groups;
mod labels;
mod nodes;
mod owner;
mod pods;
mod prose;
mod scheduling;
mod services;
mod stage;
mod terminating;
mod text;
mod trial;
mod trouble;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use coracle_model::views::PodState;
use coracle_model::{Key, Object, Resource};
pub use finding::{Explanation, Finding, Fix, Subject, Symptom};
use rustc_hash::{FxHashMap, FxHashSet};
use stage::Stage;
use trouble::{Cause, Lead, Outlook, Trouble};

use crate::{Gap, GapCause, Snapshot};

/// What trying fixes may cost, in about microseconds. It is counted and not timed, so that answers repeat.
const EFFORT_FOR_CLUSTER: usize = 500_000;
const EFFORT_FOR_OBJECT: usize = 5_000_000;
/// The kinds without which a cluster is not called healthy.
const ESSENTIAL: [Resource; 2] = [Resource::NODES, Resource::PODS];
/// What a look at the whole cluster would otherwise be taken to have covered.
const SURVEYED: [Resource; 8] = [
    Resource::DEPLOYMENTS,
    Resource::STATEFUL_SETS,
    Resource::DAEMON_SETS,
    Resource::JOBS,
    Resource::SERVICES,
    Resource::PERSISTENT_VOLUME_CLAIMS,
    Resource::DISRUPTION_BUDGETS,
    Resource::EVENTS,
];

#[derive(Debug, thiserror::Error)]
pub enum NoSuchObject {
    #[error("the snapshot knows no kind {word:?}{}", prose::suggestion(nearest))]
    Kind { word: String, nearest: Option<String> },
    #[error("{wanted} not found{}", prose::suggestion(nearest))]
    Absent { wanted: String, nearest: Option<String> },
    #[error("{wanted} was not seen: {}", gap.cause)]
    Unseen { wanted: String, gap: Gap },
}

/// Questions about one snapshot. Later ones reuse the work of earlier ones.
pub struct Inquiry {
    stage: Stage,
    troubles: FxHashMap<Key, Option<Rc<Trouble>>>,
}

/// A cause with all that leads to it.
struct Case {
    cause: Rc<Cause>,
    symptoms: BTreeMap<Key, String>,
    /// One pod that fits nowhere for each owner.
    unplaced: BTreeMap<Key, Key>,
}

impl Inquiry {
    pub fn new(snapshot: Snapshot) -> Self {
        Self { stage: Stage::new(snapshot), troubles: FxHashMap::default() }
    }

    /// The object that kubectl would take `kind` and `name` for. Without a `namespace`, a name must be unique.
    pub fn find(&self, kind: &str, name: &str, namespace: Option<&str>) -> Result<Key, NoSuchObject> {
        let snapshot = &self.stage.snapshot;
        let Some(kind) = snapshot.kinds().iter().find(|it| it.answers_to(kind)) else {
            let words = Vec::from_iter(snapshot.kinds().iter().map(|it| it.name.to_lowercase()));
            let nearest = prose::nearest(&kind.to_lowercase(), words.iter().map(String::as_str)).map(str::to_owned);
            return Err(NoSuchObject::Kind { word: kind.to_owned(), nearest });
        };
        let all = || snapshot.objects(kind.resource, "").map(|it| &it.key);
        let namesakes = Vec::from_iter(all().filter(|key| key.name == name));
        let key = match (namespace, namesakes.as_slice()) {
            _ if !kind.namespaced => kind.resource.key("", name),
            (None, [only]) => (*only).clone(),
            _ => kind.resource.key(namespace.unwrap_or("default"), name),
        };
        if snapshot.object(&key).is_some() || self.stage.is_implied(&key) {
            return Ok(key);
        }
        let wanted = self.stage.name(&key);
        let near = || prose::nearest(name, all().filter(|it| it.namespace == key.namespace).map(|it| it.name.as_str()));
        let nearest = namesakes.first().map(|it| format!("-n {}", it.namespace)).or_else(|| near().map(str::to_owned));
        match snapshot.gap(kind.resource, &key.namespace) {
            Some(gap) if namesakes.is_empty() => Err(NoSuchObject::Unseen { wanted, gap }),
            _ => Err(NoSuchObject::Absent { wanted, nearest }),
        }
    }

    /// All that is amiss with one object, also what is on its way or may be meant so.
    pub fn about(&mut self, key: &Key) -> Explanation {
        let mut cases = self.trace([key.clone()]);
        let mut notes = Vec::new();
        if key.resource == Resource::NODES {
            let causes = nodes::prospects(&mut self.stage, &key.name, &mut notes);
            let symptom = "a drain would not finish".to_owned();
            let trouble = (!causes.is_empty()).then(|| Rc::new(Trouble { symptom, leads: causes }));
            let known = self.troubles.insert(key.clone(), trouble);
            let more = self.trace([key.clone()]).into_iter();
            cases.extend(Vec::from_iter(more.filter(|it| !cases.iter().any(|case| case.cause.is(&it.cause)))));
            self.troubles.insert(key.clone(), known.flatten());
        }
        let subject = Some(self.stage.subject(key));
        Explanation { subject, notes, ..self.conclude(cases, EFFORT_FOR_OBJECT) }
    }

    /// What is stuck in `namespace` or, if that is empty, in the whole cluster.
    pub fn survey(&mut self, namespace: &str) -> Explanation {
        let stage = &self.stage;
        let is_within = |key: &Key| {
            namespace.is_empty()
                || key.namespace == namespace
                || key.resource == Resource::NAMESPACES && key.name == namespace
        };
        let objects =
            stage.snapshot.all().filter(|it| is_within(&it.key) && is_worth_a_look(it)).map(|it| it.key.clone());
        let groups = stage.groups.iter().map(|it| Resource::INSTANCE_GROUPS.key("", it.name.clone())).filter(is_within);
        // Nodes come before budgets, so that a budget's fixes are tried on the drain that it holds up.
        let starts = Vec::from_iter(groups.chain(objects));
        let (stuck, others): (Vec<_>, Vec<_>) =
            self.trace(starts).into_iter().partition(|case| case.cause.outlook == Outlook::Stuck);
        let passing = others.iter().filter(|case| case.cause.outlook == Outlook::Passing);
        let mut notes = Vec::from_iter(passing.map(|case| format!("On its way: {}", case.cause.message)));
        prose::shorten(&mut notes, 5);
        SURVEYED.into_iter().chain(ESSENTIAL).for_each(|resource| _ = self.stage.sees(resource, namespace));
        let is_blind = |resource| {
            self.stage.snapshot.objects(resource, "").next().is_none() && !self.stage.sees(resource, namespace)
        };
        let is_conclusive = !ESSENTIAL.into_iter().any(is_blind);
        Explanation { notes, is_conclusive, ..self.conclude(stuck, EFFORT_FOR_CLUSTER) }
    }

    /// [`Self::survey`] of a namespace that a user has named, and that may be misspelt.
    pub fn survey_namespace(&mut self, namespace: &str) -> Result<Explanation, NoSuchObject> {
        if !self.stage.snapshot.all().any(|object| object.namespace() == namespace) {
            self.find("namespace", namespace, None)?;
        }
        let subject = Some(self.stage.subject(&Resource::NAMESPACES.key("", namespace)));
        Ok(Explanation { subject, ..self.survey(namespace) })
    }

    /// The causes behind several objects together, such as those that have failed validation.
    pub fn behind(&mut self, keys: impl IntoIterator<Item = Key>) -> Explanation {
        let cases = self.trace(keys);
        self.conclude(cases, EFFORT_FOR_CLUSTER)
    }

    fn trouble(&mut self, key: &Key) -> Option<Rc<Trouble>> {
        self.troubles.entry(key.clone()).or_insert_with(|| examine(&mut self.stage, key).map(Rc::new)).clone()
    }

    /// The cases in the order of how much they affect.
    fn trace(&mut self, starts: impl IntoIterator<Item = Key>) -> Vec<Case> {
        let (mut cases, mut places) = (Vec::<Case>::new(), FxHashMap::default());
        for start in starts {
            if self.trouble(&start).is_none() {
                continue;
            }
            let (mut seen, mut paths) = (FxHashSet::default(), vec![(start, Vec::new())]);
            while let Some((key, mut path)) = paths.pop() {
                let Some(trouble) = self.trouble(&key).filter(|_| seen.insert(key.clone())) else { continue };
                path.push((key, trouble.clone()));
                for lead in &trouble.leads {
                    let cause = match lead {
                        Lead::See(next) => {
                            paths.push((next.clone(), path.clone()));
                            continue;
                        }
                        Lead::Cause(cause) => cause,
                    };
                    let place = *places.entry(cause.identity()).or_insert_with(|| {
                        cases.push(Case { cause: cause.clone(), symptoms: BTreeMap::new(), unplaced: BTreeMap::new() });
                        cases.len() - 1
                    });
                    let case = &mut cases[place];
                    for (key, trouble) in &path {
                        case.symptoms.entry(key.clone()).or_insert_with(|| trouble.symptom.clone());
                    }
                    if let Some(pod) = &cause.unplaced {
                        case.unplaced.entry(self.stage.family_of(pod)).or_insert_with(|| pod.clone());
                    }
                }
            }
        }
        cases.sort_by_key(|case| (case.cause.outlook, std::cmp::Reverse(case.symptoms.len())));
        cases
    }

    fn conclude(&mut self, cases: Vec<Case>, effort: usize) -> Explanation {
        let stage = &mut self.stage;
        stage.effort_left = effort;
        let finding = |Case { cause, symptoms, unplaced }| {
            let fixes = trial::fixes(stage, &cause, &Vec::from_iter(unplaced.into_values()));
            let symptom = |(key, message)| Symptom { object: stage.subject(&key), message };
            Finding {
                object: stage.subject(&cause.subject),
                reason: cause.reason,
                field: cause.field.clone(),
                message: cause.message.clone(),
                details: cause.details.clone(),
                symptoms: symptoms.into_iter().map(symptom).collect(),
                fixes,
            }
        };
        let findings = cases.into_iter().map(finding).collect();
        let misread = stage.snapshot.all().filter_map(|object| {
            let cause = GapCause::Malformed(format!("{}: {}", object.key, object.misreading()?));
            Some(Gap { kind: object.kind.clone(), cause })
        });
        let unchecked = BTreeSet::from_iter(misread.take(3).chain(stage.take_gaps())).into_iter().collect();
        let cluster = stage.snapshot.cluster.clone();
        Explanation { cluster, subject: None, findings, notes: Vec::new(), unchecked, is_conclusive: true }
    }
}

/// What has been replaced is history, and its owner says whether it matters.
fn is_worth_a_look(object: &Arc<Object>) -> bool {
    let is_owned = object.meta.controller().is_some();
    object.meta.is_terminating()
        || match object.key.resource {
            Resource::REPLICA_SETS | Resource::JOBS => !is_owned,
            Resource::PODS => !is_owned || !object.view::<PodState>().phase.is_finished(),
            Resource::EVENTS => false,
            _ => true,
        }
}

fn examine(stage: &mut Stage, key: &Key) -> Option<Trouble> {
    let object = stage.snapshot.object(key).cloned();
    match (key.resource, &object) {
        (_, Some(object)) if object.meta.is_terminating() => Some(terminating::examine(stage, object)),
        (Resource::INSTANCE_GROUPS, _) => groups::examine(stage, &key.name),
        (_, None) => workloads::examine_implied(stage, key),
        (Resource::PODS, Some(pod)) => pods::examine(stage, pod),
        (Resource::NODES, Some(node)) => nodes::examine(stage, node),
        (Resource::INSTANCES, Some(instance)) => groups::examine_instance(instance),
        (Resource::DISRUPTION_BUDGETS, Some(budget)) => budgets::examine(stage, budget),
        (Resource::PERSISTENT_VOLUME_CLAIMS, Some(claim)) => claims::examine(stage, claim),
        (Resource::PERSISTENT_VOLUMES, Some(volume)) => claims::examine_volume(stage, volume),
        (Resource::SERVICES, Some(service)) => services::examine(stage, service),
        (Resource::API_SERVICES, Some(service)) => services::examine_api(stage, service),
        (Resource::JOBS, Some(job)) => workloads::batch::examine_job(stage, job),
        (Resource::CRON_JOBS, Some(schedule)) => workloads::batch::examine_cron_job(stage, schedule),
        (resource, Some(workload)) if workloads::REPLICATED.contains(&resource) => workloads::examine(stage, workload),
        (_, Some(owner)) => workloads::examine_owner(stage, owner),
    }
}
