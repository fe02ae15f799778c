//! Holds a custom resource to the `x-kubernetes-validations` of its schema.

mod definition;
mod field_path;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use coracle_model::Text;
use coracle_model::json::Json;
use serde_json::Value;

use super::shape::Identity;
use super::{BUDGET, Failure, Program, Session, Shape, Val};
use crate::validation::{Fault, Field};

/// The place of `oldSelf` among a rule's inputs.
const OLD_SELF: usize = 1;

/// The rules of one schema, and of those inside it that lead to any.
pub(crate) struct SchemaRules {
    own: Option<(Arc<Shape>, Vec<Rule>)>,
    value_type: Text,
    properties: Vec<(String, SchemaRules)>,
    /// For the items of a list or the values of a map.
    elements: Option<Box<SchemaRules>>,
    identity: Identity,
}

struct Rule {
    program: Program,
    source: String,
    message: String,
    message_program: Option<Program>,
    fault: Fault,
    field_path: Vec<field_path::Step>,
    has_optional_old_self: bool,
}

/// What a value was before an update.
#[derive(Clone, Copy)]
struct Past<'a> {
    old: Option<&'a Value>,
    /// Whether it, or something that holds it, is as it was.
    is_unchanged: bool,
    /// Whether a value that is as it was may break a rule. A default may not.
    forgives: bool,
}

impl SchemaRules {
    /// Runs after the schema's other checks, since rules may count on the types and limits that those enforce.
    pub fn validate(&self, object: Field, old: Option<&Value>) {
        if object.has_any(&[Fault::NotSupported, Fault::Required, Fault::TooLong, Fault::TooMany, Fault::TypeInvalid]) {
            let detail = "some validation rules were not checked because the object was invalid; \
                correct the existing errors to complete validation";
            return object.nowhere().invalid_value(Value::Null, detail);
        }
        let _ = self.walk(object, Past { old, is_unchanged: false, forgives: true }, &mut { BUDGET });
    }

    /// Breaks off when a cost limit is reached.
    fn walk(&self, field: Field, past: Past, budget: &mut u64) -> ControlFlow<()> {
        if field.is_null() {
            return ControlFlow::Continue(());
        }
        let old = past.old.filter(|old| !old.is_null());
        let is_unchanged = past.is_unchanged || past.forgives && old == Some(field.value);
        let past = Past { old, is_unchanged, ..past };
        if let Some((shape, rules)) = &self.own {
            rules.iter().try_for_each(|rule| self.apply(rule, shape, field, past, budget))?;
        }
        let member = |name: &str| Past { old: old.and_then(|old| old.get(name)), ..past };
        for (name, rules) in self.properties.iter().filter(|(name, _)| field.value.get(name).is_some()) {
            rules.walk(field.member(name), member(name), budget)?;
        }
        let Some(rules) = &self.elements else { return ControlFlow::Continue(()) };
        field.entries().try_for_each(|(key, entry)| rules.walk(entry, member(key), budget))?;
        let old_items = old.map_or(&[][..], Json::items).iter();
        let old_items: BTreeMap<_, _> = old_items.map_while(|item| Some((self.key_of(item)?, item))).collect();
        field.each().try_for_each(|item| {
            let old = self.key_of(item.value).and_then(|key| old_items.get(&key).copied());
            rules.walk(item, Past { old, ..past }, budget)
        })
    }

    /// Only the items of a keyed list have a past.
    fn key_of(&self, item: &Value) -> Option<Vec<String>> {
        let Identity::Keys(keys) = &self.identity else { return None };
        Some(keys.iter().map(|key| item[key.as_str()].to_string()).collect())
    }

    fn apply(&self, rule: &Rule, shape: &Shape, field: Field, past: Past, budget: &mut u64) -> ControlFlow<()> {
        let is_transition = rule.program.uses(OLD_SELF);
        let old = match past.old.map(|old| shape.read(old)) {
            old if rule.has_optional_old_self => Val::optional(old),
            None if is_transition => return ControlFlow::Continue(()),
            old => old.unwrap_or(Val::Null),
        };
        let mut session = Session::new(vec![shape.read(field.value), old], *budget);
        let outcome = match session.run(&rule.program) {
            Ok(Val::Bool(true)) => Ok(()),
            Ok(_) => session.message(rule.message_program.as_ref()).map(|message| {
                let blame = || rule.blame(field, &self.value_type, message);
                // A rule that is newer than a value does not freeze the rest of its object.
                if past.is_unchanged && !is_transition { field.warn_of(blame) } else { blame() }
            }),
            Err(failure) => Err(failure),
        };
        *budget = session.budget;
        let Err(failure) = outcome else { return ControlFlow::Continue(()) };
        let name = if rule.message.is_empty() { &rule.source } else { &rule.message };
        let detail = match failure {
            Failure::OutOfBudget => failure.to_string(),
            Failure::TooCostly => {
                format!(
                    "'{failure}': no further validation rules will be run due to call cost exceeds limit for rule: {name}"
                )
            }
            Failure::NoOverload => format!(
                "'{failure}': call arguments did not match a supported operator, function or macro signature for rule: {name}"
            ),
            Failure::Other(_) => format!("{failure} evaluating rule: {name}"),
        };
        field.invalid_value(self.value_type.as_str(), detail);
        if failure.is_final() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Rule {
    fn blame(&self, field: Field, value_type: &str, message: Option<String>) {
        let message = message.unwrap_or_else(|| match self.message.as_str() {
            "" => format!("failed rule: {}", self.source),
            message => message.to_owned(),
        });
        let shown = Some(value_type.into());
        let target = self.field_path.iter().fold(field, |field, step| step.follow(field));
        match self.fault {
            Fault::Duplicate => target.report(self.fault, shown, ""),
            Fault::Invalid => target.report(self.fault, shown, message),
            _ => target.report(self.fault, None, message),
        }
    }
}
