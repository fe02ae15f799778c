//! Who a caller is, and what they may do.

pub(crate) mod escalation;
mod node;
pub(crate) mod rbac;

use std::collections::BTreeMap;
use std::fmt::Write;

use coracle_model::Text;
use coracle_model::json::Json;
use serde_json::{Value, json};

use crate::{Api, ApiError, Request, Result};

/// Its members may do anything.
pub const MASTERS: &str = "system:masters";
const AUTHENTICATED: &str = "system:authenticated";

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub struct User {
    pub name: Text,
    pub groups: Vec<Text>,
    pub uid: Text,
    pub extra: BTreeMap<Text, Vec<Text>>,
}

impl User {
    pub fn authenticated(name: impl Into<Text>, groups: impl IntoIterator<Item = Text>) -> Self {
        let groups = groups.into_iter().filter(|group| group != AUTHENTICATED).chain([Text::new_static(AUTHENTICATED)]);
        Self { name: name.into(), groups: groups.collect(), ..Self::default() }
    }

    pub fn anonymous() -> Self {
        Self { name: "system:anonymous".into(), groups: vec!["system:unauthenticated".into()], ..Self::default() }
    }

    /// The UserInfo.
    pub fn to_json(&self) -> Value {
        let mut info = json!({"username": self.name, "groups": self.groups});
        info.set("uid", (!self.uid.is_empty()).then_some(self.uid.as_str()));
        info.set("extra", (!self.extra.is_empty()).then(|| json!(self.extra)));
        info
    }

    pub fn service_account(namespace: &str, name: &str) -> Self {
        let groups = [Text::new_static("system:serviceaccounts"), format!("system:serviceaccounts:{namespace}").into()];
        Self::authenticated(format!("system:serviceaccount:{namespace}:{name}"), groups)
    }

    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    Resource(ResourceAction<'a>),
    Path { verb: &'a str, path: &'a str },
}

/// Parts that do not apply are empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResourceAction<'a> {
    pub verb: &'a str,
    pub group: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    /// The `spec.nodeName` that a list or a watch selects.
    pub node_name: &'a str,
}

impl ResourceAction<'_> {
    /// Such as `pods/status`.
    fn full_resource(&self) -> String {
        let slash = if self.subresource.is_empty() { "" } else { "/" };
        format!("{}{slash}{}", self.resource, self.subresource)
    }
}

impl Api {
    /// The server asks this before anything else. Callers in this process are trusted.
    pub fn authorize(&self, user: &User, action: Action) -> Result<()> {
        if self.allows(user, action) { Ok(()) } else { Err(refusal(user, action)) }
    }

    pub(crate) fn allows(&self, user: &User, action: Action) -> bool {
        let options = self.options();
        user.is_in(MASTERS)
            || (options.always_allows && user.is_in(AUTHENTICATED))
            || matches!(action, Action::Resource(action) if options.authorizes_nodes && node::allows(&self.cache, user, action))
            || rbac::allows(&self.cache, user, action)
    }

    /// For an update that turns out to create.
    pub(crate) fn authorize_create(&self, request: &Request) -> Result<()> {
        let (resource, key) = (request.kind.resource, &request.key);
        let action = ResourceAction {
            verb: "create",
            group: resource.group(),
            resource: resource.plural(),
            namespace: &key.namespace,
            name: &key.name,
            ..ResourceAction::default()
        };
        self.authorize(&request.user, Action::Resource(action))
    }
}

fn refusal(user: &User, action: Action) -> ApiError {
    let user = &user.name;
    match action {
        Action::Path { verb, path } => {
            let mut refusal = ApiError::forbidden("", "", "");
            refusal.message = format!("forbidden: User {user:?} cannot {verb} path {path:?}");
            refusal
        }
        Action::Resource(action @ ResourceAction { verb, group, resource, namespace, name, .. }) => {
            let mut cause =
                format!("User {user:?} cannot {verb} resource {:?} in API group {group:?}", action.full_resource());
            let _ = if namespace.is_empty() {
                write!(cause, " at the cluster scope")
            } else {
                write!(cause, " in the namespace {namespace:?}")
            };
            let dot = if group.is_empty() { "" } else { "." };
            ApiError::forbidden(format_args!("{resource}{dot}{group}"), name, cause)
        }
    }
}
