//! An expectation of how often something has been reported.

use std::collections::BTreeSet;

use coracle_store::Change;

use super::{Claim, Phrases, Range, Sense, Sight, Terms, Word};
use crate::flaw::{Flaw, Within};
use crate::format::OfEvents;
use crate::record::{Event, Occurrence, Record};
use crate::selection::Scope;
use crate::site::Site;
use crate::{vocabulary, words};

pub struct EventClaim {
    reason: String,
    about: Option<Scope>,
    namespace: Option<String>,
    message: Phrases,
    range: Range,
    since: Option<String>,
    allows_unknown: bool,
    /// The first occurrence that counts, and the first that has not been looked at.
    span: std::ops::Range<usize>,
    count: usize,
}

impl EventClaim {
    pub fn compile(written: OfEvents, sense: Sense, site: &Site) -> Result<(Self, Terms), Flaw> {
        let OfEvents { event: reason, about, namespace, message, count, since, allow_unknown } = written;
        let about = about.map(|it| Scope::referred_to(&it, namespace.as_deref(), site)).transpose().within("about")?;
        let range = Range::of_count(count, sense)?.unwrap_or(Range::SOME);
        let allows_unknown = allow_unknown.unwrap_or_default();
        let word = Word {
            key: "event",
            text: reason.clone(),
            vocabulary: &vocabulary::EVENTS,
            may_be_absent: range.allows(0),
            is_vouched_for: allows_unknown,
        };
        let kinds = about.iter().map(|scope| scope.kind.clone()).collect();
        let terms = Terms { kinds, since: since.clone(), words: vec![word], ..Terms::default() };
        let (message, namespace) = (Phrases::new(message), namespace.filter(|it| it != "*" && about.is_none()));
        Ok((Self { reason, about, namespace, message, range, since, allows_unknown, span: 0..0, count: 0 }, terms))
    }

    fn is_about_it(&self, event: &Event) -> bool {
        let object = &event.involved_object;
        self.about.as_ref().is_none_or(|scope| scope.has_referent(&object.kind, &object.namespace, &object.name))
            && self.namespace.as_ref().is_none_or(|namespace| object.namespace == namespace)
    }

    fn matches(&self, event: &Event) -> bool {
        event.reason == self.reason && self.is_about_it(event) && self.message.are_in(&event.message)
    }

    fn catch_up(&mut self, record: &Record) {
        let new = record.occurrences.iter().skip(self.span.end);
        self.count += new.filter(|it| self.matches(&it.event)).map(|it| it.times).sum::<usize>();
        self.span.end = record.occurrences.len();
    }
}

impl Claim for EventClaim {
    fn begin(&mut self, record: &Record) {
        let start = record.mark(self.since.as_deref()).map_or(0, |mark| mark.occurrences);
        self.span = start..start;
        self.catch_up(record);
    }

    fn hear(&mut self, _: &Change, record: &Record) {
        self.catch_up(record);
    }

    fn holds(&self) -> bool {
        self.range.allows(self.count)
    }

    fn blind_spot(&self, record: &Record) -> Option<String> {
        let namespace = || record.never_had_namespace(self.namespace.as_ref()?);
        let is_in_doubt = !self.allows_unknown && self.count == 0;
        is_in_doubt.then(|| self.about.as_ref().and_then(|scope| record.never_had(scope)).or_else(namespace))?
    }

    fn sight(&self, record: &Record) -> Sight {
        let events = || record.occurrences.iter().skip(self.span.start).map(|Occurrence { event, .. }| event);
        let likeness = |it: &&std::sync::Arc<Event>| (self.matches(it), self.is_about_it(it));
        let mut text = format!("it has happened {} times", self.count);
        match events().filter(|event| event.reason == self.reason).max_by_key(likeness) {
            Some(event) => {
                let which = if self.matches(event) { "latest" } else { "nearest miss" };
                text += &format!("\nthe {which} is about {}: {}", event.involved_object, event.message);
            }
            None => {
                let reasons = events().filter(|it| self.is_about_it(it)).map(|it| it.reason.as_str());
                let reasons = Vec::from_iter(BTreeSet::from_iter(reasons));
                text += &format!("\nthe reasons that there are: [{}]", words::short(reasons.join(", ")));
            }
        }
        let named = self.about.iter().flat_map(|it| record.objects(it.kind.resource()).filter(|object| it.has(object)));
        Sight { text, suspects: named.map(|it| it.key.clone()).collect() }
    }
}
