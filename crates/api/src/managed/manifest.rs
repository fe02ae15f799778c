//! Checks an applied manifest against its type, and lists the fields that it states.

use coracle_model::json::Json;
use rustc_hash::FxHashSet;
use serde_json::Value;

use super::layout::{Form, Identity, Layout, member_or_deduced};
use super::scope::Scope;
use super::set::Writer;
use super::step;

const MAX_FAULTS: usize = 100;

/// Where `manifest` departs from `layout`, each as `.path: fault`.
pub(super) fn faults(layout: &dyn Layout, manifest: &Value) -> Vec<String> {
    let mut check = Check::default();
    check.value(layout, manifest);
    check.faults
}

#[derive(Default)]
struct Check {
    /// The steps to the value in hand.
    path: Vec<String>,
    faults: Vec<String>,
}

impl Check {
    fn blame(&mut self, fault: impl std::fmt::Display) {
        if self.faults.len() < MAX_FAULTS {
            self.faults.push(format!("{}: {fault}", String::from_iter(self.path.iter().map(|it| step::display(it)))));
        }
    }

    fn value(&mut self, layout: &dyn Layout, value: &Value) {
        let expected = match (layout.form(), value) {
            (_, Value::Null) | (Form::Opaque | Form::Deduced, _) => return,
            (Form::String | Form::Scalar, Value::String(_)) => return,
            (Form::Number | Form::Scalar, Value::Number(_)) => return,
            (Form::Boolean | Form::Scalar, Value::Bool(_)) => return,
            (Form::Object { .. }, Value::Object(_)) => return self.members(layout, value),
            (Form::List { items, identity }, Value::Array(list)) => return self.items(items, &identity, list),
            (Form::String, _) => "string",
            (Form::Number, _) => "numeric (int or float)",
            (Form::Boolean, _) => "boolean",
            (Form::Scalar, _) => "any scalar",
            (Form::Object { .. }, _) => "map",
            (Form::List { .. }, _) => "list",
        };
        self.blame(format_args!("expected {expected}, got {value}"));
    }

    fn members(&mut self, layout: &dyn Layout, object: &Value) {
        for (name, value) in object.members() {
            self.path.push(format!("f:{name}"));
            match layout.member(name) {
                Some(member) => self.value(member.layout, value),
                None => self.blame("field not declared in schema"),
            }
            self.path.pop();
        }
    }

    fn items(&mut self, layout: &dyn Layout, identity: &Identity, list: &[Value]) {
        let mut seen = FxHashSet::default();
        for (index, item) in list.iter().enumerate() {
            let step = match identity {
                Identity::Atomic => format!("i:{index}"),
                _ => match step::of_item(layout, identity, item) {
                    Ok(step) => step,
                    Err(fault) => return self.blame(format_args!("element {index}: {fault}")),
                },
            };
            if !seen.insert(step.clone()) {
                self.blame(format_args!("duplicate entries for key {}", step::display(&step)));
            }
            self.path.push(step);
            self.value(layout, item);
            self.path.pop();
        }
    }
}

/// The fields that `manifest`, which has no [`faults`], gives an opinion on.
pub(super) fn fields(layout: &dyn Layout, scope: Scope, manifest: &Value) -> String {
    let mut out = Writer::new(1024);
    write_parts(layout, scope, manifest, &mut out);
    out.finish()
}

fn write_parts(layout: &dyn Layout, scope: Scope, value: &Value, out: &mut Writer) {
    match layout.form() {
        Form::Object { atomic: false } | Form::Deduced => {
            for (name, value) in value.members() {
                let Some(scope) = scope.member(name) else { continue };
                let member = member_or_deduced(layout, name);
                let node = out.open("f:", name, !member.declared || !only_leads_on(member.layout, value));
                write_parts(member.layout, scope, value, out);
                out.close(node);
            }
        }
        Form::List { items, identity: identity @ (Identity::Value | Identity::Keys(_)) } => {
            for (step, item) in step::sorted_items(items, &identity, value) {
                let node = out.open("", &step, true);
                write_parts(items, scope, item, out);
                out.close(node);
            }
        }
        _ => {}
    }
}

/// Whether a field with this value says something about its parts alone, and nothing about itself.
fn only_leads_on(layout: &dyn Layout, value: &Value) -> bool {
    match (layout.form(), value) {
        (Form::Object { atomic: false } | Form::Deduced, Value::Object(members)) => !members.is_empty(),
        (Form::List { identity: Identity::Value | Identity::Keys(_), .. }, Value::Array(_)) => true,
        _ => false,
    }
}
