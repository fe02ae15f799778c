//! Who a caller is, and what they may do.

mod rbac;

use std::fmt::Write;

use coracle_model::Text;

use crate::{Api, ApiError, Request, Result};

/// Its members may do anything.
pub const MASTERS: &str = "system:masters";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub name: Text,
    pub groups: Vec<Text>,
}

impl User {
    pub fn authenticated(name: impl Into<Text>, groups: impl IntoIterator<Item = Text>) -> Self {
        Self {
            name: name.into(),
            groups: groups.into_iter().chain([Text::new_static("system:authenticated")]).collect(),
        }
    }

    pub fn anonymous() -> Self {
        Self { name: "system:anonymous".into(), groups: vec!["system:unauthenticated".into()] }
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
}

impl Api {
    /// The server asks this before anything else. Callers in this process are trusted.
    pub fn authorize(&self, user: &User, action: Action) -> Result<()> {
        if user.is_in(MASTERS) || rbac::allows(&self.cache, user, action) { Ok(()) } else { Err(refusal(user, action)) }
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
        Action::Resource(ResourceAction { verb, group, resource, subresource, namespace, name }) => {
            let slash = if subresource.is_empty() { "" } else { "/" };
            let mut cause = format!(
                "User {user:?} cannot {verb} resource \"{resource}{slash}{subresource}\" in API group {group:?}"
            );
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
