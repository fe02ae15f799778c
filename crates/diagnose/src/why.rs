//! Follows owners and references from a symptom to its causes, and tries fixes on a copy of the snapshot.
//!
//! Each kind has an examiner, which says what is amiss with one object and where to look next. A cause that many
//! objects lead to becomes one [`Finding`].

mod action;
mod autoscaler;
mod budgets;
mod cases;
mod claims;
mod examine;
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
#[cfg(test)]
mod tests;
mod text;
mod trial;
mod trouble;
mod workloads;

use std::collections::BTreeSet;
use std::rc::Rc;

use cases::{Case, Cases, Troubles};
use coracle_model::{Key, Resource};
use examine::Bystanders;
pub use finding::{Explanation, Finding, Fix, Subject, Symptom};
use stage::Stage;
use trouble::{Cause, Outlook, Trouble};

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
    troubles: Troubles,
}

impl Inquiry {
    pub fn new(snapshot: Snapshot) -> Self {
        Self { stage: Stage::new(snapshot), troubles: Troubles::default() }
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

    /// All that is amiss with one object or through it, also what is on its way or may be meant so.
    pub fn about(&mut self, key: &Key) -> Explanation {
        let (mut cases, mut notes) = (Cases::default(), Vec::from_iter(examine::caveat(key.resource)));
        self.trace(&mut cases, [key.clone()], |_| true);
        if key.resource == Resource::NODES {
            let leads = nodes::drain::blockers(&mut self.stage, &key.name);
            let trouble = Rc::new(Trouble { symptom: "a drain would not finish".to_owned(), leads });
            cases.trace(&mut self.stage, &mut self.troubles, (key.clone(), trouble), |_| true);
            notes = nodes::notes(&mut self.stage, &key.name);
        } else {
            let Bystanders { objects, culprits } = Bystanders::of(&self.stage, key);
            self.trace(&mut cases, objects, |cause| culprits.contains(&cause.subject));
        }
        let subject = Some(self.stage.subject(key));
        Explanation { subject, notes, ..self.conclude(cases.sorted(), EFFORT_FOR_OBJECT) }
    }

    /// What is stuck in `namespace` or, if that is empty, in the whole cluster.
    pub fn survey(&mut self, namespace: &str) -> Explanation {
        let stage = &self.stage;
        let is_within = |key: &Key| {
            namespace.is_empty()
                || key.namespace == namespace
                || key.resource == Resource::NAMESPACES && key.name == namespace
        };
        let objects = stage
            .snapshot
            .all()
            .filter(|it| is_within(&it.key) && examine::is_worth_a_look(it))
            .map(|it| it.key.clone());
        let groups = stage.groups.iter().map(|it| Resource::INSTANCE_GROUPS.key("", it.name.clone())).filter(is_within);
        // Nodes come before budgets, so that a budget's fixes are tried on the drain that it holds up.
        let starts = Vec::from_iter(groups.chain(objects));
        let mut cases = Cases::default();
        self.trace(&mut cases, starts, |_| true);
        let (stuck, others): (Vec<_>, Vec<_>) =
            cases.sorted().into_iter().partition(|case| case.cause.outlook == Outlook::Stuck);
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
        let mut cases = Cases::default();
        self.trace(&mut cases, keys, |_| true);
        self.conclude(cases.sorted(), EFFORT_FOR_CLUSTER)
    }

    fn trace(&mut self, cases: &mut Cases, starts: impl IntoIterator<Item = Key>, is_wanted: impl Fn(&Cause) -> bool) {
        for start in starts {
            if let Some(trouble) = self.troubles.of(&mut self.stage, &start) {
                cases.trace(&mut self.stage, &mut self.troubles, (start, trouble), &is_wanted);
            }
        }
    }

    fn conclude(&mut self, cases: Vec<Case>, effort: usize) -> Explanation {
        let stage = &mut self.stage;
        stage.effort_left = effort;
        let findings = cases.into_iter().map(|case| case.conclude(stage)).collect();
        let misread = stage.snapshot.all().filter_map(|object| {
            let cause = GapCause::Malformed(format!("{}: {}", object.key, object.misreading()?));
            Some(Gap { kind: object.kind.clone(), cause })
        });
        let unchecked = BTreeSet::from_iter(misread.take(3).chain(stage.take_gaps())).into_iter().collect();
        let cluster = stage.snapshot.cluster.clone();
        Explanation { cluster, subject: None, findings, notes: Vec::new(), unchecked, is_conclusive: true }
    }
}
