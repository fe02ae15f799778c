//! The `paths` of a document: one operation for each verb of each resource and subresource.

use coracle_model::schema::message_for;
use serde_json::{Value, json};

use super::{
    Dialect, KindName, ServedKind,
    operations::{Body, OPERATIONS, Operation},
    schemas::Schemas,
};
use crate::protobuf;

/// A custom resource takes all but the last, which is how kubectl knows to send it a merge patch.
const PATCH_TYPES: [&str; 4] = [
    "application/json-patch+json",
    "application/merge-patch+json",
    "application/apply-patch+yaml",
    "application/strategic-merge-patch+json",
];

pub(super) fn render<'a>(kinds: impl Iterator<Item = &'a ServedKind<'a>>, schemas: &mut Schemas) -> Value {
    let mut paths = Paths { items: json!({}), schemas, custom: None };
    for served in kinds {
        let ServedKind { name, plural, .. } = *served;
        paths.custom = served.custom.map(|custom| (name, paths.schemas.custom(name, custom)));
        let (scope, subject) = match served.namespaced {
            true => ("namespaces/{namespace}/", format!("Namespaced{}", name.kind)),
            false => ("", name.kind.to_owned()),
        };
        let collection = format!("/{}/{scope}{plural}", name.root());
        let object = format!("{collection}/{{name}}");
        for operation in OPERATIONS.iter().filter(|operation| served.verbs.contains(&operation.verb)) {
            paths.add(if operation.on_collection { &collection } else { &object }, operation, name, name, &subject);
            if served.namespaced && operation.reply == Body::List {
                let subject = format!("{}ForAllNamespaces", name.kind);
                paths.add(&format!("/{}/{plural}", name.root()), operation, name, name, &subject);
            }
        }
        for subresource in &served.subresources {
            let path = format!("{object}/{}", subresource.name);
            let subject = format!("{subject}{}", capitalised(subresource.name));
            for operation in OPERATIONS.iter().filter(|operation| subresource.verbs.contains(&operation.verb)) {
                paths.add(&path, operation, name, subresource.kind, &subject);
            }
        }
    }
    paths.items
}

struct Paths<'a> {
    items: Value,
    schemas: &'a mut Schemas,
    /// The kind being added, if it is custom, with the schemas of its object and its list.
    custom: Option<(KindName<'a>, [Value; 2])>,
}

impl Paths<'_> {
    /// `owner` is the resource's kind, and `kind` that of the bodies, which a subresource may change.
    fn add(&mut self, path: &str, operation: &Operation, owner: KindName, kind: KindName, subject: &str) {
        let group = if owner.group.is_empty() { "core" } else { owner.group.trim_end_matches(".k8s.io") };
        let mut words = group.split(['.', '-']);
        let group: String = words.next().map(str::to_owned).into_iter().chain(words.map(capitalised)).collect();
        let (before, after) = operation.id_words;
        let mut rendered = json!({
            "tags": [format!("{group}_{}", owner.version)],
            "operationId": format!("{before}{}{}{after}{subject}", capitalised(&group), capitalised(owner.version)),
            "responses": {"401": {"description": "Unauthorized"}},
            "x-kubernetes-action": operation.action,
            "x-kubernetes-group-version-kind": kind.to_json(),
        });
        let query = operation.parameters.iter().copied().flatten();
        let mut parameters: Vec<_> = query.map(|(name, of_type)| self.parameter(name, "query", of_type)).collect();
        parameters.extend(self.describe_request(&mut rendered, operation, kind));
        if !parameters.is_empty() {
            rendered["parameters"] = parameters.into();
        }
        self.describe_replies(&mut rendered, operation, kind);
        self.items[path][operation.method] = rendered;

        let variables = ["name", "namespace"].into_iter().filter(|name| path.contains(&format!("{{{name}}}")));
        let shared = variables.map(|name| self.parameter(name, "path", "string"));
        self.items[path]["parameters"] = shared.chain([self.parameter("pretty", "query", "string")]).collect();
    }

    /// Version 2 counts the body as a parameter, which this returns.
    fn describe_request(&mut self, rendered: &mut Value, operation: &Operation, kind: KindName) -> Option<Value> {
        let body = operation.request?;
        let media_types: &[_] = match body {
            Body::Patch if self.custom.is_some() => &PATCH_TYPES[..3],
            Body::Patch => &PATCH_TYPES,
            _ => &["*/*"],
        };
        let required = body != Body::DeleteOptions;
        let schema = self.schema(body, kind)?;
        if self.schemas.dialect == Dialect::V2 {
            rendered["consumes"] = media_types.into();
            return Some(json!({"name": "body", "in": "body", "required": required, "schema": schema}));
        }
        rendered["requestBody"] = json!({"required": required, "content": content(media_types, &schema)});
        None
    }

    fn describe_replies(&mut self, rendered: &mut Value, operation: &Operation, kind: KindName) {
        let mut media_types = vec!["application/json", "application/yaml"];
        media_types.extend(protobuf::supports(&kind.api_version(), kind.kind).then_some(protobuf::MEDIA_TYPE));
        let schema = self.schema(operation.reply, kind).unwrap_or_else(|| json!({"type": "string"}));
        for &(code, description) in operation.successes {
            rendered["responses"][code] = match self.schemas.dialect {
                Dialect::V2 => json!({"description": description, "schema": schema}),
                Dialect::V3 => json!({"description": description, "content": content(&media_types, &schema)}),
            };
        }
        if self.schemas.dialect == Dialect::V2 {
            rendered["produces"] = media_types.into();
        }
    }

    /// Nothing for a stream such as `exec`, whose kind has no message.
    fn schema(&mut self, body: Body, kind: KindName) -> Option<Value> {
        match (&self.custom, body) {
            (Some((name, [object, _])), Body::Object) if *name == kind => return Some(object.clone()),
            (Some((_, [_, list])), Body::List) => return Some(list.clone()),
            _ => {}
        }
        let message = match body {
            Body::Patch => return Some(self.schemas.patch()),
            Body::Object => message_for(&kind.api_version(), kind.kind),
            Body::List => message_for(&kind.api_version(), &format!("{}List", kind.kind)),
            Body::DeleteOptions => message_for("v1", "DeleteOptions"),
            Body::Status => message_for("v1", "Status"),
        };
        Some(self.schemas.message(message?))
    }

    fn parameter(&self, name: &str, place: &str, of_type: &str) -> Value {
        let mut parameter = match self.schemas.dialect {
            Dialect::V2 => json!({"name": name, "in": place, "type": of_type}),
            Dialect::V3 => json!({"name": name, "in": place, "schema": {"type": of_type}}),
        };
        if place == "path" {
            parameter["required"] = true.into();
        }
        parameter
    }
}

fn content(media_types: &[&str], schema: &Value) -> Value {
    media_types.iter().map(|media_type| (*media_type, json!({"schema": schema}))).collect()
}

fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}
