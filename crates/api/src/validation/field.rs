//! A cursor over an object that knows its own path, so that a rule can blame a field in one call.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::{Deref, RangeInclusive};

use coracle_model::Text;
use coracle_model::json::Json;
use coracle_model::names::Problems;
use serde_json::Value;

use super::{Fault, FieldError};

/// Past this many errors the rest are dropped, which bounds the reply to a huge, wholly wrong object.
const MAX_ERRORS: usize = 1000;

enum Step {
    Member(&'static str),
    Index(usize),
    Key(Text),
    DottedKey(Text),
}

/// Collects the errors of one validation. Paths are kept as links, and spelled out only for an error.
#[derive(Default)]
pub struct Findings {
    steps: RefCell<Vec<(Option<usize>, Step)>>,
    errors: RefCell<Vec<FieldError>>,
    warnings: RefCell<Vec<String>>,
}

impl Findings {
    /// The errors that `rules` finds in `value`.
    pub fn of(value: &Value, rules: impl FnOnce(Field)) -> Vec<FieldError> {
        Self::with_warnings(value, rules).0
    }

    /// The errors that `rules` finds in `value`, and what it only warns of.
    pub fn with_warnings(value: &Value, rules: impl FnOnce(Field)) -> (Vec<FieldError>, Vec<String>) {
        let findings = Self { steps: Vec::with_capacity(256).into(), ..Self::default() };
        rules(Field { value, findings: &findings, step: None });
        (findings.errors.into_inner(), findings.warnings.into_inner())
    }

    /// What `rules` warns of in `value`.
    pub fn warnings(value: &Value, rules: impl FnOnce(Field)) -> Vec<String> {
        Self::with_warnings(value, rules).1
    }
}

/// Dereferences to its value, which is null where the field is absent: `field.text()`, `field.is_null()`.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub value: &'a Value,
    findings: &'a Findings,
    step: Option<usize>,
}

impl Deref for Field<'_> {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.value
    }
}

impl<'a> Field<'a> {
    pub fn get(self, member: &'static str) -> Self {
        self.descend(Step::Member(member), &self.value[member])
    }

    /// [`Self::get`] for a name that is known only at run time.
    pub fn member(self, name: &str) -> Self {
        self.descend(Step::DottedKey(name.into()), &self.value[name])
    }

    /// For a fault that upstream ties to no field.
    pub fn nowhere(self) -> Self {
        Self { step: None, ..self }
    }

    /// The member, unless it is absent or null.
    pub fn optional(self, member: &'static str) -> Option<Self> {
        (!self.value[member].is_null()).then(|| self.get(member))
    }

    pub fn index(self, index: usize) -> Self {
        self.descend(Step::Index(index), &self.value[index])
    }

    /// An entry of a map, blamed as `map[key]`.
    pub fn key(self, key: &str) -> Self {
        self.descend(Step::Key(key.into()), &self.value[key])
    }

    /// An entry of a map, blamed as `map.key`.
    pub fn dotted_key(self, key: &str) -> Self {
        self.descend(Step::DottedKey(key.into()), &self.value[key])
    }

    pub fn each(self) -> impl Iterator<Item = Self> {
        (0..self.value.items().len()).map(move |index| self.index(index))
    }

    pub fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        self.value.members().map(move |(key, _)| (key.as_str(), self.key(key)))
    }

    /// This path with another value, for where upstream blames a path that is not the value's own.
    pub fn showing(self, value: &'a Value) -> Self {
        Self { value, ..self }
    }

    /// The string, borrowed for as long as the object. Empty where there is none.
    pub fn text(self) -> &'a str {
        self.value.text()
    }

    fn descend(self, step: Step, value: &'a Value) -> Self {
        let mut steps = self.findings.steps.borrow_mut();
        steps.push((self.step, step));
        Self { value, findings: self.findings, step: Some(steps.len() - 1) }
    }

    pub fn path(self) -> String {
        let steps = self.findings.steps.borrow();
        let links = std::iter::successors(self.step.map(|last| &steps[last]), |(parent, _)| Some(&steps[(*parent)?]));
        let mut parts: Vec<String> = links
            .map(|(parent, step)| match step {
                Step::Member(name) if parent.is_none() => (*name).to_owned(),
                Step::DottedKey(name) if parent.is_none() => name.to_string(),
                Step::Member(name) => format!(".{name}"),
                Step::Index(index) => format!("[{index}]"),
                Step::Key(key) => format!("[{key}]"),
                Step::DottedKey(key) => format!(".{key}"),
            })
            .collect();
        parts.reverse();
        parts.concat()
    }

    /// How many errors the whole validation has found so far.
    pub fn error_count(self) -> usize {
        self.findings.errors.borrow().len()
    }

    pub fn report(self, fault: Fault, value: Option<Value>, detail: impl Display) {
        if self.error_count() < MAX_ERRORS {
            let field = if self.step.is_some() { self.path() } else { FieldError::NOWHERE.to_owned() };
            let error = FieldError { field, fault, value, detail: detail.to_string() };
            self.findings.errors.borrow_mut().push(error);
        }
    }

    /// Only [`Findings::warnings`] hears of this.
    pub fn warn(self, detail: impl Display) {
        self.warn_plainly(format!("{}: {detail}", self.path()));
    }

    /// [`Self::warn`] without the field's path.
    pub fn warn_plainly(self, warning: String) {
        let mut warnings = self.findings.warnings.borrow_mut();
        if warnings.len() < MAX_ERRORS {
            warnings.push(warning);
        }
    }

    /// Runs `rules`, and returns their errors instead of keeping them.
    pub fn trial(self, rules: impl FnOnce()) -> Vec<FieldError> {
        let earlier = self.findings.errors.take();
        rules();
        self.findings.errors.replace(earlier)
    }

    /// Makes warnings of the errors that `rules` finds.
    pub fn warn_of(self, rules: impl FnOnce()) {
        let errors = self.trial(rules);
        self.findings.warnings.borrow_mut().extend(errors.iter().map(FieldError::to_string));
    }

    /// Whether the whole validation has found any of these so far.
    pub fn has_any(self, faults: &[Fault]) -> bool {
        self.findings.errors.borrow().iter().any(|error| faults.contains(&error.fault))
    }

    /// Keeps errors that a [`Self::trial`] returned.
    pub fn adopt(self, errors: Vec<FieldError>) {
        let room = MAX_ERRORS.saturating_sub(self.error_count());
        self.findings.errors.borrow_mut().extend(errors.into_iter().take(room));
    }

    pub fn required(self, detail: impl Display) {
        self.report(Fault::Required, None, detail);
    }

    pub fn forbidden(self, detail: impl Display) {
        self.report(Fault::Forbidden, None, detail);
    }

    pub fn invalid(self, detail: impl Display) {
        self.invalid_value(self.value.clone(), detail);
    }

    pub fn invalid_value(self, value: impl Into<Value>, detail: impl Display) {
        self.report(Fault::Invalid, Some(value.into()), detail);
    }

    pub fn duplicate(self) {
        self.report(Fault::Duplicate, Some(self.value.clone()), "");
    }

    pub fn not_found(self) {
        self.report(Fault::NotFound, Some(self.value.clone()), "");
    }

    pub fn too_long(self, max_bytes: usize) {
        self.report(Fault::TooLong, None, format_args!("may not be more than {max_bytes} bytes"));
    }

    pub fn too_many(self, max_items: usize) {
        let count = self.value.items().len().into();
        self.report(Fault::TooMany, Some(count), format_args!("must have at most {max_items} items"));
    }

    pub fn not_supported(self, supported: &[&str]) {
        let quoted: Vec<_> = supported.iter().map(|value| format!("{value:?}")).collect();
        let detail = format!("supported values: {}", quoted.join(", "));
        let shown = if self.is_null() { "".into() } else { self.value.clone() };
        self.report(Fault::NotSupported, Some(shown), detail);
    }

    /// Blames a field that is absent or zero, and returns whether it was set.
    pub fn must_be_set(self) -> bool {
        let is_set = !self.value.is_zero();
        if !is_set {
            self.required("");
        }
        is_set
    }

    pub fn must_be_one_of(self, supported: &[&str]) {
        if !supported.contains(&self.text()) {
            self.not_supported(supported);
        }
    }

    pub fn must_be_set_to_one_of(self, supported: &[&str]) {
        if self.must_be_set() {
            self.must_be_one_of(supported);
        }
    }

    pub fn must_be_set_and_pass(self, check: impl FnOnce(&str) -> Problems) {
        if self.must_be_set() {
            self.must_pass(check);
        }
    }

    pub fn must_pass_if_present(self, check: impl FnOnce(&str) -> Problems) {
        if !self.is_null() {
            self.must_pass(check);
        }
    }

    pub fn must_fit(self, max_bytes: usize) {
        if self.text().len() > max_bytes {
            self.too_long(max_bytes);
        }
    }

    /// Bounds the keys and values of a map of strings, all together.
    pub fn entries_must_fit(self, max_bytes: usize) {
        if self.members().map(|(key, value)| key.len() + value.text().len()).sum::<usize>() > max_bytes {
            self.too_long(max_bytes);
        }
    }

    /// Blames a longer list, and returns whether it was short enough.
    pub fn must_have_at_most(self, max_items: usize) -> bool {
        let fits = self.items().len() <= max_items;
        if !fits {
            self.too_many(max_items);
        }
        fits
    }

    /// Blames each string of a list that came before.
    pub fn must_not_repeat(self) {
        let mut seen = BTreeSet::new();
        self.each().filter(|item| !seen.insert(item.text())).for_each(Self::duplicate);
    }

    /// Blames the string once for each problem that a check of [`coracle_model::names`] finds.
    pub fn must_pass(self, check: impl FnOnce(&str) -> Problems) {
        self.text_must_pass(self.text(), check);
    }

    /// [`Self::must_pass`] for a text that is not the field's value, such as a key.
    pub fn text_must_pass(self, text: &str, check: impl FnOnce(&str) -> Problems) {
        check(text).into_iter().for_each(|problem| self.invalid_value(text, problem));
    }

    pub fn must_not_be_negative(self) {
        if self.int() < 0 {
            self.invalid("must be greater than or equal to 0");
        }
    }

    pub fn must_be_positive(self) {
        if self.int() <= 0 {
            self.invalid_value(self.int(), "must be greater than zero");
        }
    }

    pub fn must_have(self, members: &[&'static str]) {
        members.iter().filter(|member| self[member].is_zero()).for_each(|member| self.get(member).required(""));
    }

    pub fn must_not_have_negative(self, members: &[&'static str]) {
        members.iter().filter_map(|member| self.optional(member)).for_each(Self::must_not_be_negative);
    }

    pub fn must_be_within(self, range: RangeInclusive<i64>) {
        if !range.contains(&self.int()) {
            self.invalid_value(
                self.int(),
                format_args!("must be between {} and {}, inclusive", range.start(), range.end()),
            );
        }
    }

    pub fn must_equal(self, old: &Value) {
        if self.value != old {
            self.invalid("field is immutable");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn errors_spell_out_their_path() {
        let pod = json!({"spec": {"containers": [{"limits": {"cpu": -1}}]}});
        let errors = Findings::of(&pod, |pod| {
            for container in pod.get("spec").get("containers").each() {
                container.get("image").must_be_set();
                container.get("limits").entries().for_each(|(_, limit)| limit.must_not_be_negative());
            }
        });
        assert_eq!(
            errors.iter().map(FieldError::to_string).collect::<Vec<_>>(),
            [
                "spec.containers[0].image: Required value",
                "spec.containers[0].limits[cpu]: Invalid value: -1: must be greater than or equal to 0"
            ]
        );
    }
}
