//! An expectation of objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_model::{Key, Object, Resource};
use coracle_store::Change;
use serde_json::Value;

use super::{Claim, Range, Sense, Sight, Terms, Word};
use crate::flaw::{Flaw, Within};
use crate::format::OfObjects;
use crate::record::Record;
use crate::selection::{Fit, Names, Selection};
use crate::site::Site;
use crate::{vocabulary, words};

pub struct ObjectClaim {
    selection: Selection,
    quantity: Quantity,
    allows_unknown: bool,
    selected: BTreeMap<Key, (Arc<Object>, Fit)>,
    matches: usize,
    undecided: usize,
    /// What the expression on all matches holds against them.
    objection: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Quantity {
    /// Some are selected, each name is among them, and all match.
    All,
    Counted(Range),
    /// That many match, and each name is selected.
    Enough(Range),
}

impl ObjectClaim {
    pub fn new(selection: Selection, quantity: Quantity) -> Self {
        let selected = BTreeMap::new();
        Self { selection, quantity, allows_unknown: false, selected, matches: 0, undecided: 0, objection: None }
    }

    pub(super) fn compile(written: OfObjects, sense: Sense, site: &Site) -> Result<(Self, Terms), Flaw> {
        let kind = site.kind(&written.objects.kind).within("kind")?;
        let selection = Selection::new(kind.clone(), written.objects.choice, site)?;
        if sense == Sense::Absence && selection.overall.is_some() {
            return Err(Flaw::at("cel", "`error` is about each `object`: use `assert` for `objects`"));
        }
        let range = Range::of_count(written.count, sense)?;
        let allows_unknown = written.allow_unknown.unwrap_or_default();
        let word = |(text, _): &(String, _)| Word {
            key: "conditions",
            text: text.clone(),
            vocabulary: &vocabulary::CONDITIONS,
            may_be_absent: range.is_some_and(|range| range.allows(0)),
            is_vouched_for: allows_unknown,
        };
        let words = selection.test.conditions.iter().map(word).collect();
        let claim = Self { allows_unknown, ..Self::new(selection, range.map_or(Quantity::All, Quantity::Counted)) };
        Ok((claim, Terms { kinds: vec![kind], words, ..Terms::default() }))
    }

    /// In the order of their keys.
    pub fn matching(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.selected.values().filter(|(_, fit)| *fit == Fit::Match).map(|(object, _)| object)
    }

    /// Whether the object was selected before, or is now.
    fn place(&mut self, key: &Key, object: Option<&Arc<Object>>) -> bool {
        let Selection { scope, test, .. } = &self.selection;
        let new = object.filter(|object| scope.has(object)).map(|object| (object.clone(), test.fit(object)));
        let now = new.as_ref().map(|(_, fit)| *fit);
        let before = match new {
            Some(entry) => self.selected.insert(key.clone(), entry),
            None => self.selected.remove(key),
        };
        let before = before.map(|(_, fit)| fit);
        for (count, fit) in [(&mut self.matches, Fit::Match), (&mut self.undecided, Fit::Undecided)] {
            *count = *count + usize::from(now == Some(fit)) - usize::from(before == Some(fit));
        }
        now.or(before).is_some()
    }

    fn judge_overall(&mut self) {
        let all = || Value::from_iter(self.matching().map(|object| object.to_value()));
        self.objection = self.selection.overall.as_ref().and_then(|cel| cel.objection(&all()));
    }

    fn missing_name(&self) -> Option<&str> {
        let mut names = self.selection.scope.names.iter().flat_map(Names::each);
        names.find(|name| !self.selected.keys().any(|key| Names::one_accepts(name, &key.name)))
    }

    fn range(&self) -> Range {
        match self.quantity {
            Quantity::All => Range::at_least(self.selected.len().max(1)),
            Quantity::Counted(range) | Quantity::Enough(range) => range,
        }
    }

    /// Says what there is that could have been meant.
    fn neighbours(&self, record: &Record) -> String {
        let scope = &self.selection.scope;
        let all = || record.objects(scope.kind.resource());
        let name = self.missing_name().unwrap_or_default();
        let is_near = |it: &&Arc<Object>| scope.namespace.is_empty() || *it.namespace() == scope.namespace;
        if let Some(elsewhere) = all().find(|it| it.name() == name && !is_near(it)) {
            return format!(": there is one in {}", elsewhere.namespace());
        } else if let Some(slip) = record.slip_in(scope) {
            return slip;
        }
        match words::suggestion(name, all().filter(is_near).map(|it| it.name().as_str())) {
            none if none.is_empty() && all().any(|it| is_near(&it)) => {
                format!(": there are {}", words::some_of(all().filter(is_near).map(|it| it.name()), ", "))
            }
            suggestion => suggestion,
        }
    }
}

impl Claim for ObjectClaim {
    fn begin(&mut self, record: &Record) {
        record.objects(self.selection.scope.kind.resource()).for_each(|it| _ = self.place(&it.key, Some(it)));
        self.judge_overall();
    }

    fn hear(&mut self, change: &Change, _: &Record) {
        let key = &change.object.key;
        if key.resource == self.selection.scope.kind.resource() && self.place(key, change.current()) {
            self.judge_overall();
        }
    }

    /// An object whose expression fails counts against the claim, whichever way that is.
    fn holds(&self) -> bool {
        let range = self.range();
        range.allows(self.matches)
            && range.allows(self.matches + self.undecided)
            && self.objection.is_none()
            && (matches!(self.quantity, Quantity::Counted(_)) || self.missing_name().is_none())
    }

    fn blind_spot(&self, record: &Record) -> Option<String> {
        if self.allows_unknown || !self.range().allows(0) {
            return None;
        }
        let scope = &self.selection.scope;
        let mut nodes = scope.nodes.iter().flat_map(Names::each);
        let is_unknown = |name: &&str| !record.ever(Resource::NODES).any(|it| Names::one_accepts(name, &it.0.name));
        match nodes.find(is_unknown) {
            Some(node) => Some(format!("there has never been a node {node}")),
            None => record.never_had(scope),
        }
    }

    fn sight(&self, record: &Record) -> Sight {
        let Selection { scope, test, .. } = &self.selection;
        let lacks_name = self.missing_name().filter(|_| !matches!(self.quantity, Quantity::Counted(_)));
        if self.selected.is_empty() {
            return format!("there is no {scope}{}", self.neighbours(record)).into();
        } else if let Some(name) = lacks_name {
            return format!("there is no {} {name}{}", scope.kind.names.name, self.neighbours(record)).into();
        }
        let mut text = format!("{} of {} match ({scope})", self.matches, self.selected.len());
        let is_too_many = self.range().is_exceeded_by(self.matches);
        let is_unsure = self.range().allows(self.matches);
        let misses =
            self.selected.values().filter(|(_, fit)| *fit == Fit::Undecided || *fit == Fit::Miss && !is_unsure);
        let objections = misses.clone().map(|(object, _)| (test.objections(object), object));
        match objections.min_by_key(|(objections, object)| (objections.len(), object.meta.is_terminating())) {
            _ if is_too_many => text += &format!(": {}", words::some_of(self.matching().map(|it| it.name()), ", ")),
            Some((objections, object)) => {
                text += &format!("\nthe nearest miss is {}: {}", object.name(), words::some_of(objections, "; "));
            }
            None => {}
        }
        self.objection.iter().for_each(|objection| text += &format!("\n{objection}"));
        let suspects = match Vec::from_iter(misses.map(|(object, _)| object.key.clone())) {
            misses if misses.is_empty() || is_too_many => self.selected.keys().cloned().collect(),
            misses => misses,
        };
        Sight { text, suspects }
    }
}
