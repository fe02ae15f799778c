//! Which fields differ between two objects.

use std::cmp::Ordering;

use coracle_model::json::Json;
use serde_json::Value;

use super::layout::{Form, Identity, Layout, member_or_deduced};
use super::scope::Scope;
use super::set::{self, Writer};
use super::step;

pub(super) struct Change {
    /// The fields that were added or got another value.
    pub written: String,
    /// Those, and the ones that were removed.
    pub touched: String,
    /// Whether a changed list holds an item with none of its keys, which no path can name.
    pub has_unnamed_item: bool,
}

impl Change {
    pub fn between(layout: &dyn Layout, scope: Scope, old: &Value, new: &Value) -> Self {
        Self::walk(Some(Writer::new(2048)), layout, scope, old, new)
    }

    /// For an object that has no owners to take fields from: it leaves [`Self::touched`] empty.
    pub fn without_owners(layout: &dyn Layout, scope: Scope, old: &Value, new: &Value) -> Self {
        Self::walk(None, layout, scope, old, new)
    }

    fn walk(touched: Option<Writer>, layout: &dyn Layout, scope: Scope, old: &Value, new: &Value) -> Self {
        let mut walk = Walk { written: Writer::new(2048), touched, has_unnamed_item: false };
        walk.members(layout, scope, old, new);
        let touched = walk.touched.map_or_else(|| set::EMPTY.to_owned(), Writer::finish);
        Self { written: walk.written.finish(), touched, has_unnamed_item: walk.has_unnamed_item }
    }
}

struct Walk {
    written: Writer,
    touched: Option<Writer>,
    has_unnamed_item: bool,
}

impl Walk {
    fn node(&mut self, prefix: &str, step: &str, written: bool, touched: bool, children: impl FnOnce(&mut Self)) {
        let written = self.written.open(prefix, step, written);
        let touched = self.touched.as_mut().map(|out| out.open(prefix, step, touched));
        children(self);
        self.written.close(written);
        if let Some((out, node)) = self.touched.as_mut().zip(touched) {
            out.close(node);
        }
    }

    /// `old` and `new` differ.
    fn value(
        &mut self,
        (prefix, step): (&str, &str),
        layout: &dyn Layout,
        scope: Scope,
        old: Option<&Value>,
        new: Option<&Value>,
    ) {
        let form = layout.form();
        let divides = |value: &Value| match &form {
            Form::Object { atomic: false } | Form::Deduced => value.is_object(),
            Form::List { identity: Identity::Value | Identity::Keys(_), .. } => value.is_array(),
            _ => false,
        };
        let is_whole = |value: &Value| !value.is_null() && !divides(value);
        let touched = match (old, new) {
            (Some(old), Some(new)) => is_whole(old) || is_whole(new) || (old.is_zero() && new.is_zero()),
            _ => true,
        };
        self.node(prefix, step, touched && new.is_some(), touched, |walk| {
            let (old, new) = (old.unwrap_or(&Value::Null), new.unwrap_or(&Value::Null));
            match &form {
                _ if !divides(old) && !divides(new) => {}
                Form::List { items, identity } => walk.items(*items, identity, scope, old, new),
                _ => walk.members(layout, scope, old, new),
            }
        });
    }

    fn members(&mut self, layout: &dyn Layout, scope: Scope, old: &Value, new: &Value) {
        for (name, old, new) in pairs(old.members(), new.members()) {
            if let Some(scope) = scope.member(name).filter(|_| old != new) {
                self.value(("f:", name), member_or_deduced(layout, name).layout, scope, old, new);
            }
        }
    }

    fn items(&mut self, layout: &dyn Layout, identity: &Identity, scope: Scope, old: &Value, new: &Value) {
        fn by_step<T>(items: &[(String, T)]) -> impl Iterator<Item = (&String, &[(String, T)])> {
            items.chunk_by(|left, right| left.0 == right.0).filter_map(|run| Some((&run.first()?.0, run)))
        }
        let count = new.items().len();
        let (old, new) = (step::sorted_items(layout, identity, old), step::sorted_items(layout, identity, new));
        self.has_unnamed_item |= new.len() < count;
        for (step, old, new) in pairs(by_step(&old), by_step(&new)).filter(|(_, old, new)| old != new) {
            // Items that share a step have one owner, and no parts.
            match (single(old), single(new)) {
                (None, None) => self.node("", step, new.is_some(), true, |_| {}),
                (Some(old), None) if new.is_some() => {
                    self.node("", step, true, true, |walk| walk.members(layout, scope, old, &Value::Null));
                }
                (old, new) => self.value(("", step), layout, scope, old, new),
            }
        }
    }
}

fn single<'a>(run: Option<&[(String, &'a Value)]>) -> Option<&'a Value> {
    match run {
        Some([(_, item)]) => Some(item),
        _ => None,
    }
}

/// Joins two sequences that are sorted by name.
fn pairs<'a, T>(
    left: impl Iterator<Item = (&'a String, T)>,
    right: impl Iterator<Item = (&'a String, T)>,
) -> impl Iterator<Item = (&'a str, Option<T>, Option<T>)> {
    let (mut left, mut right) = (left.peekable(), right.peekable());
    std::iter::from_fn(move || {
        let (name, side) = match (left.peek(), right.peek()) {
            (Some((left, _)), Some((right, _))) => match left.cmp(right) {
                Ordering::Greater => (*right, Ordering::Greater),
                side => (*left, side),
            },
            (Some((name, _)), None) => (*name, Ordering::Less),
            (None, right) => (right?.0, Ordering::Greater),
        };
        let (left, right) = (left.next_if(|_| side.is_le()), right.next_if(|_| side.is_ge()));
        Some((name.as_str(), left.map(|(_, value)| value), right.map(|(_, value)| value)))
    })
}
