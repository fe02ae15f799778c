//! A write, or a connection, as webhooks and policies are shown it.

use coracle_model::json::Json;
use serde_json::{Value, json};

use crate::{Api, DeleteOptions, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Review<'a> {
    pub request: &'a Request,
    /// Absent for a deletion. For a connection it is the options, which have no metadata.
    pub object: Option<&'a Value>,
    /// Absent for a create.
    pub old: Option<&'a Value>,
    pub deletion: Option<&'a DeleteOptions>,
    /// The subresource that is connected to, such as `exec`.
    pub connection: Option<&'a str>,
}

impl<'a> Review<'a> {
    /// Of a create or an update.
    pub fn of_write(request: &'a Request, object: &'a Value, old: Option<&'a Value>) -> Self {
        Self { request, object: Some(object), old, deletion: None, connection: None }
    }

    pub fn subresource(&self) -> &'a str {
        self.connection.or(self.request.subresource.map(|it| it.name())).unwrap_or_default()
    }

    pub fn name(&self) -> &'a str {
        match self.connection {
            Some(_) => &self.request.key.name,
            None => self.states().next().map_or("", |object| object["metadata"]["name"].text()),
        }
    }

    pub fn operation(&self) -> Operation {
        match (self.object, self.old) {
            _ if self.connection.is_some() => Operation::Connect,
            (_, None) => Operation::Create,
            (Some(_), Some(_)) => Operation::Update,
            (None, Some(_)) => Operation::Delete,
        }
    }

    /// The new state, if any, and the old, if any. A connection has neither.
    pub fn states(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.object.filter(|_| self.connection.is_none()).into_iter().chain(self.old)
    }

    /// A patch is shown as the create or the update that it comes to.
    fn options(&self) -> Value {
        let kind = match self.operation() {
            Operation::Create => "CreateOptions",
            Operation::Update => "UpdateOptions",
            Operation::Delete => "DeleteOptions",
            Operation::Connect => return Value::Null,
        };
        let mut options = json!({"apiVersion": "meta.k8s.io/v1", "kind": kind});
        match self.deletion {
            Some(deletion) => json!(deletion).members().for_each(|(name, value)| options.set(name, value.clone())),
            None => self.request.stated_options.iter().for_each(|(name, value)| options.set(name, value.as_str())),
        }
        options.set("dryRun", self.request.dry_run.then(|| json!(["All"])));
        options
    }

    /// The AdmissionRequest.
    pub fn to_json(self, api: &Api) -> Value {
        let (request, user) = (self.request, &self.request.user);
        let (api_version, kind) = match self.connection.and(self.object) {
            Some(options) => (options["apiVersion"].text(), options["kind"].text()),
            None => request.body_type(),
        };
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = json!({"group": group, "version": version, "kind": kind});
        let resource = json!({"group": request.kind.group(), "version": request.kind.version(), "resource": request.kind.resource.plural()});
        let mut review = json!({
            "uid": api.chance.lock().uid(), "operation": self.operation().name(), "dryRun": request.dry_run,
            "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
            "userInfo": user.to_json(), "options": self.options(),
        });
        let (subresource, name) = (self.subresource(), self.name());
        let namespace =
            if request.kind.resource == coracle_model::Resource::NAMESPACES { name } else { &request.key.namespace };
        for (member, text) in [
            ("subResource", subresource),
            ("requestSubResource", subresource),
            ("name", name),
            ("namespace", namespace),
        ] {
            review.set(member, Some(text).filter(|text| !text.is_empty()));
        }
        // If another write has moved the revision on, this one will lose its race and be reviewed again.
        let revision = self.old.and(api.store.get(&request.key)).map(|stored| stored.revision.to_string());
        for (member, state) in [("object", self.object), ("oldObject", self.old)] {
            *review.at(member) = state.cloned().unwrap_or_default();
            if state.is_some() && self.connection.is_none() {
                review.at(member).at("metadata").set("resourceVersion", revision.clone());
            }
        }
        review
    }
}
