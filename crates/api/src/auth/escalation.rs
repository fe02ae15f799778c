//! Nobody may grant a permission that they lack, unless they are allowed to `escalate` or to `bind`.

use coracle_model::Resource;
use coracle_model::json::Json;
use serde::Deserialize;
use serde_json::Value;

use super::rbac::{self, Role, Rule};
use super::{Action, MASTERS, ResourceAction};
use crate::{Api, ApiError, Request, Result};

/// A refusal lists no more missing permissions than this.
const MAX_LISTED: usize = 50;

/// `object` is a role or a binding, and `old` is absent for a create.
pub(crate) fn prevent(api: &Api, request: &Request, object: &Value, old: Option<&Value>) -> Result<()> {
    let (user, namespace) = (&request.user, request.key.namespace.as_str());
    if user.is_in(MASTERS) || old.is_some_and(|old| is_garbage_collection(object, old)) {
        return Ok(());
    }
    let name = object["metadata"]["name"].text();
    let is_role = matches!(request.kind.resource, Resource::ROLES | Resource::CLUSTER_ROLES);
    let (verb, role) = match &object["roleRef"] {
        _ if is_role => ("escalate", request.kind.resource.key(namespace, name)),
        role if role["kind"] == "Role" => ("bind", Resource::ROLES.key(namespace, role["name"].text())),
        role => ("bind", Resource::CLUSTER_ROLES.key("", role["name"].text())),
    };
    let (group, resource) = (role.resource.group(), role.resource.plural());
    if api.allows(
        user,
        Action::Resource(ResourceAction {
            verb,
            group,
            resource,
            namespace,
            name: &role.name,
            ..ResourceAction::default()
        }),
    ) {
        return Ok(());
    }

    let held = rbac::rules_of(&api.cache, user, namespace);
    let holds = |action: Action| held.iter().any(|rule| rule.allows(action));
    let granted = match is_role {
        true => Role::deserialize(object).unwrap_or_default().rules,
        false => api.cache.object(&role).ok_or_else(|| ApiError::not_found(&role))?.view::<Role>().rules.clone(),
    };
    let missing: Vec<_> = granted
        .iter()
        .flat_map(Rule::actions)
        .filter(|&action| !holds(action))
        .take(MAX_LISTED)
        .map(describe)
        .collect();
    let aggregates = object.get("aggregationRule").or(old.and_then(|old| old.get("aggregationRule"))).is_some();
    let everything = ResourceAction { verb: "*", group: "*", resource: "*", ..ResourceAction::default() };
    let cause = if !missing.is_empty() {
        let groups = user.groups.iter().map(|group| format!("{group:?}")).collect::<Vec<_>>().join(" ");
        format!(
            "user {:?} (groups=[{groups}]) is attempting to grant RBAC permissions not currently held:\n{}",
            user.name,
            missing.join("\n")
        )
    } else if aggregates && !(holds(Action::Resource(everything)) && holds(Action::Path { verb: "*", path: "*" })) {
        "must have cluster-admin privileges to use the aggregationRule".to_owned()
    } else {
        return Ok(());
    };
    Err(ApiError::forbidden(request.kind.resource, name, cause))
}

/// Whether nothing changes but owners and finalizers.
fn is_garbage_collection(object: &Value, old: &Value) -> bool {
    let [object, old] = [object, old].map(|state| {
        let mut state = state.clone();
        ["ownerReferences", "finalizers", "managedFields"]
            .iter()
            .for_each(|member| drop(state.at("metadata").remove(member)));
        state
    });
    object == old
}

fn describe(action: Action) -> String {
    match action {
        Action::Path { verb, path } => format!("{{NonResourceURLs:[{path:?}], Verbs:[{verb:?}]}}"),
        Action::Resource(action @ ResourceAction { verb, group, name, .. }) => {
            let names = if name.is_empty() { String::new() } else { format!(" ResourceNames:[{name:?}],") };
            format!("{{APIGroups:[{group:?}], Resources:[{:?}],{names} Verbs:[{verb:?}]}}", action.full_resource())
        }
    }
}
