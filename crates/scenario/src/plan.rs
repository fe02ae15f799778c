//! A step, checked and ready to be played.

mod actions;
mod targets;

use std::sync::Arc;
use std::time::Duration;

use coracle_cluster::faults::Fault;
use coracle_cluster::{Manifest, Outline};
use coracle_model::json::Json;
use serde::Deserialize;
use serde_json::Value;
pub use targets::Targets;

use crate::claim::{self, Claim, Need, Sense, Terms};
use crate::flaw::{Flaw, Within};
use crate::format::{Expectation, Several, Step, Verb};
use crate::script::Library;
use crate::site::Kind;
use crate::stage::Patch;
use crate::words;

/// A heartbeat's period, so that a fault can fall anywhere between two.
const FAULT_JITTER: Duration = Duration::from_secs(10);

pub struct Plan {
    pub verb: String,
    pub text: String,
    /// Whether the timeline marks it.
    pub is_fault: bool,
    pub id: Option<String>,
    pub timeout: Option<Duration>,
    pub lasting: Option<Duration>,
    pub refusal: Option<Vec<String>>,
    pub binding: Option<String>,
    pub jitter: Duration,
    pub action: Action,
}

pub enum Action {
    Apply(Vec<(Arc<Kind>, Manifest)>),
    On(Box<Targets>, Deed),
    Sleep(Duration),
    Expect(Vec<Expected>),
    Keep(Vec<Expected>),
    Lift(String),
}

pub enum Deed {
    Patch(Patch),
    Delete {
        grace: Option<Duration>,
        waits: bool,
    },
    Evict,
    Drain,
    Inject(Fault),
    /// With the way to the field that is bound.
    Pick(Vec<String>),
}

pub struct Expected {
    /// Its place in the step's list, which is empty where there is none.
    pub index: String,
    pub text: String,
    pub claim: Box<dyn Claim>,
    pub terms: Terms,
}

/// A step's body: what stands under its verb.
#[derive(Clone, Copy)]
pub struct Body<'a> {
    pub value: &'a Value,
    pub outline: &'a Outline,
    pub library: &'a Library,
}

const STEP_KEYS: [&str; 7] = ["description", "id", "timeout", "for", "refused", "as", "jitter"];

impl Plan {
    /// `value` conforms to the schema, and has its names filled in.
    pub fn new(value: &Value, outline: &Outline, library: &Library) -> Result<Self, Flaw> {
        let step = Step::deserialize(value).map_err(Flaw::new)?;
        let name = verb_of(value);
        let body = Body { value: &value[name], outline: outline.part(name), library };
        let is_sudden = matches!(step.verb, Verb::Partition(_) | Verb::Heal(_) | Verb::Kill(_));
        let is_fault = is_sudden
            || matches!(
                step.verb,
                Verb::Drain(_)
                    | Verb::Log(_)
                    | Verb::Plugin(_)
                    | Verb::GroupFault(_)
                    | Verb::VolumeFault(_)
                    | Verb::DriverFault(_)
            );
        if is_fault && !matches!(step.verb, Verb::Drain(_)) && !library.site.is_coracle() {
            return Err(Flaw::at(name, "only a coracle cluster can be given faults"));
        }
        let action = actions::compile(step.verb, body, step.refused.is_some()).within(name)?;
        let plan = Self {
            verb: name.to_owned(),
            text: Self::text_of(value, outline),
            is_fault,
            id: step.id,
            timeout: step.timeout.map(|it| it.0),
            lasting: step.lasting.map(|it| it.0),
            refusal: step.refused.map(|phrases| phrases.indexed().into_iter().map(|it| it.1).collect()),
            binding: step.binding,
            jitter: step.jitter.map_or(if is_sudden { FAULT_JITTER } else { Duration::ZERO }, |it| it.0),
            action,
        };
        plan.check_keys().map(|()| plan)
    }

    /// The description, or else the step as it was written.
    pub fn text_of(step: &Value, outline: &Outline) -> String {
        let (verb, body) = (verb_of(step), &step[verb_of(step)]);
        let source = |it: &Value| match it.as_str() {
            Some(path) => path.to_owned(),
            None => format!("{} {}", it["kind"].text(), it["metadata"]["name"].text()),
        };
        match (step["description"].as_str(), verb, body) {
            (Some(description), ..) => description.trim().to_owned(),
            (_, "apply", Value::Array(sources)) => {
                format!("apply {}", words::some_of(sources.iter().map(source), ", "))
            }
            (_, "apply", only) => format!("apply {}", source(only)),
            _ => format!("{verb} {}", words::short(words::flow(body, Some(outline.part(verb))))),
        }
    }

    fn check_keys(&self) -> Result<(), Flaw> {
        let is_pick = matches!(self.action, Action::On(_, Deed::Pick(_)));
        let has_targets = matches!(self.action, Action::On(..));
        let writes = matches!(self.action, Action::Apply(_)) || has_targets && !is_pick;
        let misplaced = [
            ("for", self.lasting.is_some() && !matches!(self.action, Action::Expect(_))),
            ("refused", self.refusal.is_some() && !writes),
            ("as", self.binding.is_some() && !has_targets),
            (
                "timeout",
                self.timeout.is_some() && matches!(self.action, Action::Sleep(_) | Action::Lift(_) | Action::Apply(_)),
            ),
        ];
        match misplaced.into_iter().find(|it| it.1) {
            Some((key, _)) => Err(Flaw::at(key, format!("`{key}` does not apply to `{}`", self.verb))),
            None if is_pick && self.binding.is_none() => Err(Flaw::new("`as` is missing")),
            None => Ok(()),
        }
    }

    pub fn expectations(&self) -> &[Expected] {
        match &self.action {
            Action::Expect(expectations) | Action::Keep(expectations) => expectations,
            _ => &[],
        }
    }

    /// Those whose objects it needs to see.
    pub fn kinds(&self) -> Vec<Arc<Kind>> {
        match &self.action {
            Action::On(targets, _) => vec![targets.kind.clone()],
            _ => self.expectations().iter().flat_map(|it| it.terms.kinds.clone()).collect(),
        }
    }
}

fn verb_of(step: &Value) -> &str {
    step.members().map(|(key, _)| key.as_str()).find(|key| !STEP_KEYS.contains(key)).unwrap_or_default()
}

fn expectations(written: Several<Expectation>, sense: Sense, body: Body) -> Result<Vec<Expected>, Flaw> {
    let compile = |(index, expectation): (String, _)| {
        let (claim, terms) = claim::compile(expectation, sense, &body.library.site).within(&index)?;
        let value = index.parse::<usize>().map_or(body.value, |index| &body.value[index]);
        let negation = if sense == Sense::Absence { "no " } else { "" };
        let text = format!("{negation}{}", words::flow(value, Some(body.outline.part(&index))));
        Ok(Expected { index, text, claim, terms })
    };
    written.indexed().into_iter().map(compile).collect()
}

fn invariants(written: Several<Expectation>, body: Body) -> Result<Vec<Expected>, Flaw> {
    let invariants = expectations(written, Sense::Presence, body)?;
    match invariants.iter().find(|it| it.terms.need != Need::Record) {
        Some(it) => Err(Flaw::at(&it.index, "an invariant is about objects or events: use `assert` with `for`")),
        None => Ok(invariants),
    }
}
