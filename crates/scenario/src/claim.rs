//! An expectation, with what it has seen so far.

mod diagnosis;
mod events;
mod metrics;
mod objects;

use std::fmt;
use std::sync::Arc;

use coracle_diagnose::Snapshot;
use coracle_model::Key;
use coracle_store::Change;
pub use metrics::Samples;
pub use objects::{ObjectClaim, Quantity};

use crate::flaw::Flaw;
use crate::format::{Bounds, Expectation, Several};
use crate::record::Record;
use crate::site::{Kind, Site};
use crate::vocabulary::Vocabulary;

/// Those that need nothing but the record follow it write by write, at the cost of what changed.
pub trait Claim {
    fn holds(&self) -> bool;

    /// What there is instead.
    fn sight(&self, record: &Record) -> Sight;

    /// Why it could hold whatever the cluster does, as it does for the absence of a misspelt name.
    fn blind_spot(&self, _: &Record) -> Option<String> {
        None
    }

    fn begin(&mut self, _: &Record) {}

    /// `record` holds this change and no later one.
    fn hear(&mut self, _: &Change, _: &Record) {}

    /// Takes in what [`Terms::need`] has asked for.
    fn read(&mut self, _: &Reading, _: &Record) {}
}

/// What must be known of a claim before it is tried.
#[derive(Default)]
pub struct Terms {
    pub need: Need,
    /// Those whose objects it follows.
    pub kinds: Vec<Arc<Kind>>,
    /// The id of the step that it counts from.
    pub since: Option<String>,
    pub words: Vec<Word>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Need {
    #[default]
    Record,
    Metrics,
    Validation,
    Everything,
}

pub enum Reading {
    Metrics(Samples),
    Snapshot(Box<Snapshot>),
}

/// One that could be misspelt.
pub struct Word {
    pub key: &'static str,
    pub text: String,
    pub vocabulary: &'static Vocabulary,
    pub may_be_absent: bool,
    pub is_vouched_for: bool,
}

#[derive(Default)]
pub struct Sight {
    pub text: String,
    /// What `why` should be asked about.
    pub suspects: Vec<Key>,
}

impl From<String> for Sight {
    fn from(text: String) -> Self {
        Self { text, suspects: Vec::new() }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sense {
    Presence,
    Absence,
}

pub fn compile(expectation: Expectation, sense: Sense, site: &Site) -> Result<(Box<dyn Claim>, Terms), Flaw> {
    fn boxed((claim, terms): (impl Claim + 'static, Terms)) -> (Box<dyn Claim>, Terms) {
        (Box::new(claim), terms)
    }
    match expectation {
        Expectation::Objects(it) => ObjectClaim::compile(*it, sense, site).map(boxed),
        Expectation::Event(it) => events::EventClaim::compile(it, sense, site).map(boxed),
        Expectation::Metric(it) => metrics::MetricClaim::compile(it, sense).map(boxed),
        Expectation::Validate(it) => diagnosis::ValidationClaim::compile(it, sense).map(boxed),
        Expectation::Why(it) => diagnosis::CauseClaim::compile(it, sense, site).map(boxed),
    }
}

#[derive(Clone, Copy)]
pub struct Range {
    min: f64,
    max: f64,
}

impl Range {
    const SOME: Self = Self { min: 1.0, max: f64::INFINITY };

    pub fn at_least(count: usize) -> Self {
        Self { min: count as f64, ..Self::SOME }
    }

    fn new<T: Into<f64>>(key: &str, bounds: Bounds<T>) -> Result<Self, Flaw> {
        match bounds {
            Bounds::Exactly(value) => Ok(value.into()).map(|value| Self { min: value, max: value }),
            Bounds::Between { min: None, max: None } => Err(Flaw::at(key, "give `min`, `max` or both")),
            Bounds::Between { min, max } => {
                let (min, max) = (min.map_or(f64::NEG_INFINITY, T::into), max.map_or(f64::INFINITY, T::into));
                if min <= max { Ok(Self { min, max }) } else { Err(Flaw::at(key, "`min` is above `max`")) }
            }
        }
    }

    fn of_count(count: Option<Bounds<u32>>, sense: Sense) -> Result<Option<Self>, Flaw> {
        match (count, sense) {
            (None, Sense::Presence) => Ok(None),
            (None, Sense::Absence) => Ok(Some(Self { min: 0.0, max: 0.0 })),
            (Some(_), Sense::Absence) => Err(Flaw::at("count", "`error` means a count of 0: use `assert` for another")),
            (Some(Bounds::Between { min: Some(0), max: None }), _) => Err(Flaw::at("count", "this always holds")),
            (Some(count), Sense::Presence) => Self::new("count", count).map(Some),
        }
    }

    fn contains(self, value: f64) -> bool {
        (self.min..=self.max).contains(&value)
    }

    fn allows(self, count: usize) -> bool {
        self.contains(count as f64)
    }

    fn is_exceeded_by(self, count: usize) -> bool {
        count as f64 > self.max
    }
}

/// Pieces of text that must all be in another.
struct Phrases(Vec<String>);

impl Phrases {
    fn new(written: Option<Several<String>>) -> Self {
        Self(written.into_iter().flat_map(Several::indexed).map(|(_, phrase)| phrase).collect())
    }

    fn are_in(&self, text: impl fmt::Display) -> bool {
        let text = text.to_string();
        self.0.iter().all(|phrase| text.contains(phrase))
    }
}
