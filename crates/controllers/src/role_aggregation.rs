//! Gives a ClusterRole that has an `aggregationRule` the rules of the roles that it selects.

use coracle_api::Result;
use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::selector::Selector;
use coracle_model::views::{Typed, View};
use coracle_reconcile::{Context, Next, Queue};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::writes::write_all;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Role {
    aggregation_rule: Option<Aggregation>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Aggregation {
    cluster_role_selectors: Vec<Selector>,
}

impl View for Role {
    const RESOURCE: Resource = Resource::CLUSTER_ROLES;
}

pub fn start(context: &Context) {
    let queue = Queue::default();
    let (changes, shared) = (queue.clone(), context.clone());
    context.cache.listen(&[Resource::CLUSTER_ROLES], move |_, _| changes.add(()));
    context.run("role aggregation", queue, move |()| reconcile(shared.clone()));
}

async fn reconcile(Context { cache, client, .. }: Context) -> Result<Next> {
    let roles = cache.list::<Role>("");
    let due: Vec<_> = roles.iter().filter_map(|role| Some((role, aggregated_rules(role, &roles)?))).collect();
    let stale = due.iter().filter(|(role, rules)| role.object.to_value()["rules"].items() != rules);
    write_all(
        stale.map(|(role, rules)| async { client.edit(&role.object, |role| role.set("rules", json!(*rules))).await }),
    )
    .await?;
    Ok(Next::OnChange)
}

/// By selector and then by the name of the role, each rule once.
fn aggregated_rules(role: &Typed<Role>, all: &[Typed<Role>]) -> Option<Vec<Value>> {
    let mut rules = Vec::new();
    for selector in &role.aggregation_rule.as_ref()?.cluster_role_selectors {
        for source in all.iter().filter(|source| source.key() != role.key() && selector.matches(&source.meta().labels))
        {
            for rule in source.object.to_value()["rules"].items() {
                if !rules.contains(rule) {
                    rules.push(rule.clone());
                }
            }
        }
    }
    Some(rules)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trial::Trial;

    #[tokio::test]
    async fn a_rule_for_viewers_reaches_admins_and_leaves_with_its_role() {
        let trial = Trial::new().await;
        let admins_have_it =
            || trial.object(Resource::CLUSTER_ROLES, "admin").to_value()["rules"].to_string().contains("widgets");
        let role = "
            apiVersion: rbac.authorization.k8s.io/v1
            kind: ClusterRole
            metadata: {name: extra, labels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}
            rules: [{apiGroups: [example.com], resources: [widgets], verbs: [get]}]";
        let role = trial.create(role).await;
        assert!(admins_have_it());
        trial.delete(&role).await;
        assert!(!admins_have_it());
    }
}
