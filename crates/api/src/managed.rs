//! Who owns which field: `metadata.managedFields`, and the server-side apply that rests on it.

mod change;
mod conflict;
mod entry;
mod last_applied;
pub(crate) mod layout;
mod manifest;
mod merge;
pub mod name;
mod scale;
mod scope;
mod set;
mod step;
#[cfg(test)]
mod tests;

use std::sync::{Arc, LazyLock};

use change::Change;
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::{Object, schema};
use entry::{Entry, Operation};
use layout::{Deduced, Layout};
use scope::Scope;
use serde_json::{Value, json};

use crate::kind::Subresource;
use crate::{ApiError, MAX_DEPTH, Reason, Request, Result, patch, write};

/// Owns what an object held when it was first applied to, if nobody did.
const EARLIER_MANAGER: &str = "before-first-apply";
const MAX_SUBRESOURCE_BYTES: usize = 256;

/// The managed fields of one object during one write: call [`Self::apply`] or not, then [`Self::record`].
pub(crate) struct Owners<'a> {
    request: &'a Request,
    /// Of the request's body, which is the object or its Scale.
    entries: Vec<Entry<'a>>,
    parent: Option<scale::Parent<'a>>,
    now: Timestamp,
    applied: bool,
}

impl<'a> Owners<'a> {
    /// `old` is absent for a create.
    pub fn new(request: &'a Request, old: Option<&'a Object>, now: Timestamp) -> Self {
        let entries = entry::decode(old.and_then(Object::managed_fields));
        if request.subresource != Some(Subresource::Scale) {
            return Self { request, entries, parent: None, now, applied: false };
        }
        let replicas = set::of_path(request.kind.scale_paths().spec_replicas_path.split('.').skip(1));
        let parent = scale::Parent { entries, api_version: &request.kind.api_version, replicas };
        Self { request, entries: parent.scale_entries(), parent: Some(parent), now, applied: false }
    }

    /// What `live` becomes when the request's manager applies `manifest`. It has yet to be decoded.
    pub fn apply(&mut self, live: Option<&Value>, manifest: &Value, force: bool) -> Result<Value> {
        let (layout, scope, blank) = (self.layout(), Scope::of(self.request), self.blank());
        let live = live.unwrap_or(blank);
        self.check(manifest)?;
        if self.entries.is_empty() {
            let fields = Change::without_owners(layout, scope, blank, live).written;
            let earlier = self.entry(Operation::Update, fields, self.time());
            self.entries.push(Entry { manager: EARLIER_MANAGER.into(), ..earlier });
        }

        let mut own = self.entry(Operation::Apply, manifest::fields(layout, scope, manifest), String::new());
        let mut object = live.clone();
        merge::merge(layout, &mut object, manifest);
        if let Some(last) = self.take_entry_of(&own) {
            if last.fields != own.fields {
                let owned =
                    self.entries.iter().fold(own.fields.to_string(), |all, entry| set::union(&all, &entry.fields));
                let mut owned = set::to_tree(&owned);
                // The object's identity is nobody's, and stays.
                owned.at("f:metadata").set("f:name", json!({}));
                merge::prune(layout, &mut object, &set::to_tree(&last.fields), &owned);
            }
            own.time = last.time;
        }

        let change = Change::between(layout, scope, live, &object);
        if !force {
            self.refuse_conflicts(live, change.written)?;
        }
        self.take_from_all(&change.touched);
        if object != *live {
            own.time = self.time().into();
        }
        self.entries.push(own);
        self.applied = true;
        if self.request.manager == last_applied::MANAGER {
            last_applied::refresh(&mut object, manifest);
        }
        Ok(object)
    }

    pub fn has_applied(&self) -> bool {
        self.applied
    }

    /// Gives the request's manager what `object` changes, unless it came from [`Self::apply`]. `object` is decoded
    /// and has its defaults. Entries that the client put in it are taken out, and replace the stored ones.
    pub fn record(&mut self, old: Option<&Value>, object: &mut Value) -> Result<()> {
        let stated = object.at("metadata").remove("managedFields");
        if self.applied {
            return Ok(());
        }
        let stated = match stated.items() {
            _ if self.request.subresource.is_some() => None,
            [] => None,
            [only] if only.is_zero() => Some(Vec::new()),
            _ => entry::from_tree(&stated),
        };
        let Some(stated) = stated else {
            self.track(old, object);
            return Ok(());
        };
        self.entries = stated;
        self.track(old, object);
        entry::arrange(&mut self.entries);
        let names = |entry: &Entry| json!({"manager": entry.manager, "subresource": entry.subresource});
        let names = self.entries.iter().map(names).collect();
        write::check(self.request, object, |object| {
            for entry in object.get("metadata").get("managedFields").showing(&names).each() {
                name::validate(entry.get("manager"));
                entry.get("subresource").must_fit(MAX_SUBRESOURCE_BYTES);
            }
        })
    }

    fn track(&mut self, old: Option<&Value>, object: &Value) {
        let (layout, scope, before) = (self.layout(), Scope::of(self.request), old.unwrap_or(self.blank()));
        let Change { written, touched, has_unnamed_item } = match (self.entries.is_empty(), old) {
            // An object that has lost its entries stays untracked until it is applied to.
            (true, Some(_)) => return,
            (true, None) => Change::without_owners(layout, scope, before, object),
            (false, _) => Change::between(layout, scope, before, object),
        };
        if has_unnamed_item {
            // As upstream, no entries are better than wrong ones.
            return self.entries.clear();
        }
        self.take_from_all(&touched);
        if written != set::EMPTY {
            let mut own = self.entry(Operation::Update, written, self.time());
            if let Some(last) = self.take_entry_of(&own) {
                own.fields = set::union(&last.fields, &own.fields).into();
            }
            self.entries.push(own);
        }
        entry::cap(&mut self.entries);
    }

    /// For [`Object::with_managed_fields`].
    pub fn encode(self) -> Option<Arc<[u8]>> {
        entry::encode(match self.parent {
            Some(parent) => parent.entries_after(self.entries),
            None => self.entries,
        })
    }

    fn layout(&self) -> &'a dyn Layout {
        match (self.request.custom_body(), self.message()) {
            (Some(custom), _) => custom.schema(),
            (None, Some(message)) => message,
            (None, None) => &Deduced,
        }
    }

    fn message(&self) -> Option<&'static schema::Message> {
        let (api_version, kind) = self.request.body_type();
        schema::message_for(api_version, kind).filter(|_| self.request.custom_body().is_none())
    }

    /// What a create starts from.
    fn blank(&self) -> &'static Value {
        static SCHEMALESS: LazyLock<Value> = LazyLock::new(|| json!({"metadata": {}}));
        self.message().map_or(&SCHEMALESS, schema::Message::zero)
    }

    fn time(&self) -> String {
        time::format(self.now)
    }

    fn entry(&self, operation: Operation, fields: String, time: String) -> Entry<'a> {
        let request = self.request;
        Entry {
            manager: if request.manager.is_empty() { "unknown" } else { &request.manager }.into(),
            operation,
            api_version: request.body_type().0.into(),
            time: time.into(),
            fields: fields.into(),
            subresource: request.subresource.map_or("", Subresource::name).into(),
        }
    }

    fn take_entry_of(&mut self, manager: &Entry) -> Option<Entry<'a>> {
        self.entries.iter().position(|entry| entry.is_same_manager(manager)).map(|at| self.entries.swap_remove(at))
    }

    fn take_from_all(&mut self, fields: &str) {
        let roots = Vec::from_iter(set::roots(fields));
        for entry in self.entries.iter_mut().filter(|entry| roots.iter().any(|root| entry.fields.contains(root))) {
            entry.fields = set::difference(&entry.fields, fields).into();
        }
    }

    fn check(&self, manifest: &Value) -> Result<()> {
        let (api_version, kind) = (manifest["apiVersion"].text(), manifest["kind"].text());
        let named_type = || format!("{}{api_version}, Kind={kind}", if api_version.contains('/') { "" } else { "/" });
        if (api_version, kind) != self.request.body_type() {
            return Err(ApiError::bad_request(format_args!("invalid object type: {}", named_type())));
        }
        let metadata = &manifest["metadata"];
        if metadata["managedFields"].is_array() {
            return Err(ApiError::bad_request("metadata.managedFields must be nil"));
        }
        if patch::extent(manifest).1 > MAX_DEPTH {
            return Err(ApiError::bad_request(format_args!("the manifest nests deeper than {MAX_DEPTH} levels")));
        }
        let faults = match manifest::faults(self.layout(), manifest).as_slice() {
            [] => return Ok(()),
            [fault] => fault.clone(),
            faults => format!("errors:\n  {}", faults.join("\n  ")),
        };
        let subject = format!("{}/{}; {}", metadata["namespace"].text(), metadata["name"].text(), named_type());
        Err(ApiError::new(
            Reason::InternalError,
            format_args!("failed to create typed patch object ({subject}): {faults}"),
        ))
    }

    fn refuse_conflicts(&self, live: &Value, mut written: String) -> Result<()> {
        if self.request.manager == last_applied::MANAGER
            && let Some(unchanged) = last_applied::unchanged_fields(self.layout(), live)
        {
            written = set::difference(&written, &unchanged);
        }
        let contested =
            |entry: &Entry<'a>| Entry { fields: set::intersection(&entry.fields, &written).into(), ..entry.clone() };
        let conflicts = Vec::from_iter(self.entries.iter().map(contested).filter(|entry| entry.fields != set::EMPTY));
        if conflicts.is_empty() { Ok(()) } else { Err(conflict::refusal(conflicts)) }
    }
}

/// Whether storing `object` over `old` would change nothing but the times of its entries.
pub(crate) fn changes_nothing(object: &Object, old: &Object) -> bool {
    object.body() == old.body() && entry::same_but_for_times(object.managed_fields(), old.managed_fields())
}

/// An empty list of entries clears them, as a list of one empty entry does. Only the latter survives decoding.
pub(crate) fn keep_request_to_clear(body: &mut Value) {
    let entries = body.get_mut("metadata").and_then(|metadata| metadata.get_mut("managedFields"));
    if let Some(entries) = entries.and_then(Value::as_array_mut).filter(|entries| entries.is_empty()) {
        entries.push(json!({}));
    }
}
