//! Role-based access control.

use std::sync::Arc;

use coracle_cache::Cache;
use coracle_model::json::null_as_default;
use coracle_model::{Object, Resource, Text};
use serde::{Deserialize, Serialize};

use super::{Action, ResourceAction, User};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Role {
    #[serde(deserialize_with = "null_as_default")]
    pub rules: Vec<Rule>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    verbs: Vec<Text>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    api_groups: Vec<Text>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resources: Vec<Text>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resource_names: Vec<Text>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "Vec::is_empty")]
    paths: Vec<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Binding {
    subjects: Vec<Reference>,
    role_ref: Reference,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: Text,
    namespace: Text,
    name: Text,
}

/// A role that a user has, and the binding that gives it.
struct Grant {
    binding: Arc<Object>,
    role: Arc<Object>,
}

/// Those that hold in `namespace`, or with an empty one those that hold everywhere.
fn grants<'a>(cache: &'a Cache, user: &'a User, namespace: &'a str) -> impl Iterator<Item = Grant> + 'a {
    let local = (!namespace.is_empty()).then_some((Resource::ROLE_BINDINGS, namespace));
    let scopes = local.into_iter().chain([(Resource::CLUSTER_ROLE_BINDINGS, "")]);
    scopes.flat_map(|(resource, namespace)| cache.objects(resource, namespace)).filter_map(|binding| {
        let Binding { subjects, role_ref } = &*binding.view::<Binding>();
        subjects.iter().find(|subject| subject.includes(user, binding.namespace()))?;
        let role = match role_ref.kind.as_str() {
            "Role" => Resource::ROLES.key(binding.namespace().clone(), role_ref.name.clone()),
            _ => Resource::CLUSTER_ROLES.key("", role_ref.name.clone()),
        };
        Some(Grant { role: cache.object(&role)?, binding })
    })
}

fn grant_for(cache: &Cache, user: &User, action: Action) -> Option<Grant> {
    let namespace = if let Action::Resource(action) = action { action.namespace } else { "" };
    grants(cache, user, namespace).find(|grant| grant.role.view::<Role>().rules.iter().any(|rule| rule.allows(action)))
}

pub fn allows(cache: &Cache, user: &User, action: Action) -> bool {
    grant_for(cache, user, action).is_some()
}

/// Why the action is allowed, if it is.
pub fn explain(cache: &Cache, user: &User, action: Action) -> Option<String> {
    let Grant { binding, role } = grant_for(cache, user, action)?;
    let view = binding.view::<Binding>();
    let subject = view.subjects.iter().find(|subject| subject.includes(user, binding.namespace()))?;
    let quoted = |name: &str, namespace: &str| format!("{:?}", format!("{name}/{namespace}").trim_end_matches('/'));
    let (by, to) = (quoted(binding.name(), binding.namespace()), quoted(&subject.name, &subject.namespace));
    Some(format!("RBAC: allowed by {} {by} of {} {:?} to {} {to}", binding.kind, role.kind, role.name(), subject.kind))
}

pub fn rules_of(cache: &Cache, user: &User, namespace: &str) -> Vec<Rule> {
    grants(cache, user, namespace).flat_map(|grant| grant.role.view::<Role>().rules.clone()).collect()
}

impl Reference {
    fn includes(&self, user: &User, binding_namespace: &str) -> bool {
        match self.kind.as_str() {
            "User" => self.name == user.name,
            "Group" => user.is_in(&self.name),
            _ => {
                let namespace = if self.namespace.is_empty() { binding_namespace } else { &self.namespace };
                let account = user.name.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
                account == Some((namespace, &self.name))
            }
        }
    }
}

impl Rule {
    pub fn is_for_paths(&self) -> bool {
        !self.paths.is_empty()
    }

    /// Each single thing that it allows, with its wildcards as they are written.
    pub fn actions(&self) -> impl Iterator<Item = Action<'_>> {
        let names = || self.resource_names.iter().map(Text::as_str).chain(self.resource_names.is_empty().then_some(""));
        self.verbs.iter().flat_map(move |verb| {
            let targets =
                self.api_groups.iter().flat_map(|group| self.resources.iter().map(move |resource| (group, resource)));
            let on_resources = targets.flat_map(move |(group, resource)| {
                let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
                names().map(move |name| {
                    Action::Resource(ResourceAction { verb, group, resource, subresource, name, ..Default::default() })
                })
            });
            on_resources.chain(self.paths.iter().map(move |path| Action::Path { verb, path }))
        })
    }

    pub fn allows(&self, action: Action) -> bool {
        let covers = |listed: &[Text], asked: &str| listed.iter().any(|item| item == "*" || item == asked);
        match action {
            Action::Path { verb, path } => {
                let is_covered =
                    |listed: &Text| listed.strip_suffix('*').map_or(listed == path, |stem| path.starts_with(stem));
                covers(&self.verbs, verb) && self.paths.iter().any(is_covered)
            }
            Action::Resource(asked) => {
                let is_covered = |listed: &Text| match listed.split_once('/') {
                    None => listed == "*" || (listed == asked.resource && asked.subresource.is_empty()),
                    Some((resource, subresource)) => {
                        !subresource.is_empty()
                            && subresource == asked.subresource
                            && (resource == "*" || resource == asked.resource)
                    }
                };
                covers(&self.verbs, asked.verb)
                    && covers(&self.api_groups, asked.group)
                    && self.resources.iter().any(is_covered)
                    && (self.resource_names.is_empty() || self.resource_names.iter().any(|name| name == asked.name))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_covers_subresources_and_names_only_as_listed() {
        let rule =
            json!({"verbs": ["get"], "apiGroups": [""], "resources": ["pods", "*/scale"], "resourceNames": ["web"]});
        let rule = Rule::deserialize(rule).unwrap();
        let allows = |resource, subresource, name| {
            rule.allows(Action::Resource(ResourceAction {
                verb: "get",
                resource,
                subresource,
                name,
                ..Default::default()
            }))
        };
        assert!(allows("pods", "", "web"));
        assert!(allows("replicationcontrollers", "scale", "web"));
        assert!(!allows("pods", "status", "web"));
        assert!(!allows("pods", "", ""));
        assert!(!rule.allows(Action::Path { verb: "get", path: "/metrics" }));
    }
}
