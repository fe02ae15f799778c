//! Role-based access control.

use coracle_cache::Cache;
use coracle_model::json::null_as_default;
use coracle_model::{Resource, Text};
use serde::Deserialize;

use super::{Action, User};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Role {
    #[serde(deserialize_with = "null_as_default")]
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    verbs: Vec<Text>,
    api_groups: Vec<Text>,
    resources: Vec<Text>,
    resource_names: Vec<Text>,
    #[serde(rename = "nonResourceURLs")]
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

pub fn allows(cache: &Cache, user: &User, action: Action) -> bool {
    let grants = |bindings, namespace: &str| {
        cache.objects(bindings, namespace).iter().any(|binding| {
            let Binding { subjects, role_ref } = &*binding.view::<Binding>();
            let role = || match role_ref.kind.as_str() {
                "Role" => cache.object(&Resource::ROLES.key(namespace, role_ref.name.clone())),
                _ => cache.object(&Resource::CLUSTER_ROLES.key("", role_ref.name.clone())),
            };
            subjects.iter().any(|subject| subject.includes(user, namespace))
                && role().is_some_and(|role| role.view::<Role>().rules.iter().any(|rule| rule.allows(action)))
        })
    };
    matches!(action, Action::Resource(it) if !it.namespace.is_empty() && grants(Resource::ROLE_BINDINGS, it.namespace))
        || grants(Resource::CLUSTER_ROLE_BINDINGS, "")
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
    fn allows(&self, action: Action) -> bool {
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
    use crate::auth::ResourceAction;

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
