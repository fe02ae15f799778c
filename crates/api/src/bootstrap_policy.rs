//! Upstream's default roles and bindings, which every new cluster starts with.
//!
//! In the generated table an object starts with its kind and `[NAMESPACE/]NAME`. `joins=X` labels a role to be
//! aggregated into X, `gathers=X` aggregates the roles so labelled, and `KIND=NAME` is a binding's role. Each indented
//! line is a rule or a subject.

use serde_json::{Map, Value, json};

const TABLE: &str = include_str!("bootstrap_policy/upstream.table");
const GROUP: &str = "rbac.authorization.k8s.io";

/// The ClusterRoles, ClusterRoleBindings, Roles and RoleBindings, with the aggregated roles' rules already gathered.
pub fn objects() -> Vec<Value> {
    let mut entries: Vec<Entry> = Vec::new();
    for line in TABLE.lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.split(' ');
        match (line.strip_prefix("  "), entries.last_mut(), words.next(), words.next()) {
            (Some(member), Some(entry), ..) => entry.members.push(member),
            (None, _, Some(kind), Some(name)) => {
                let settings = words.filter_map(|word| word.split_once('=')).collect();
                entries.push(Entry { kind, name, settings, members: Vec::new() });
            }
            _ => {}
        }
    }
    entries.iter().map(|entry| entry.object(&entries)).collect()
}

struct Entry {
    kind: &'static str,
    name: &'static str,
    settings: Vec<(&'static str, &'static str)>,
    members: Vec<&'static str>,
}

impl Entry {
    fn object(&self, all: &[Entry]) -> Value {
        let mut object = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": self.kind});
        object["metadata"] = names(self.name);
        object["metadata"]["annotations"] = json!({"rbac.authorization.kubernetes.io/autoupdate": "true"});
        object["metadata"]["labels"] = json!({"kubernetes.io/bootstrapping": "rbac-defaults"});
        for &(key, value) in &self.settings {
            let label = || format!("{GROUP}/aggregate-to-{value}");
            match key {
                "joins" => object["metadata"]["labels"][label()] = "true".into(),
                "gathers" => {
                    object["aggregationRule"] = json!({"clusterRoleSelectors": [{"matchLabels": {label(): "true"}}]});
                }
                kind => object["roleRef"] = json!({"apiGroup": GROUP, "kind": kind, "name": value}),
            }
        }
        if self.kind.ends_with("Role") {
            object["rules"] = self.rules(all).into_iter().map(rule).collect();
        } else if !self.members.is_empty() {
            object["subjects"] = self.members.iter().copied().filter_map(subject).collect();
        }
        object
    }

    /// In the order that upstream's aggregation controller gives them: by role name, without repeats.
    fn rules(&self, all: &[Entry]) -> Vec<&'static str> {
        let mut rules = self.members.clone();
        for &(_, gathered) in self.settings.iter().filter(|(key, _)| *key == "gathers") {
            let sources = all.iter().filter(|entry| entry.settings.contains(&("joins", gathered)));
            for rule in sources.flat_map(|source| source.rules(all)) {
                if !rules.contains(&rule) {
                    rules.push(rule);
                }
            }
        }
        rules
    }
}

fn names(qualified: &str) -> Value {
    match qualified.split_once('/') {
        Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
        None => json!({"name": qualified}),
    }
}

fn rule(line: &str) -> Value {
    let lists = line.split(' ').filter_map(|word| word.split_once('='));
    lists.map(|(key, values)| (key.to_owned(), values.split(',').collect())).collect::<Map<_, _>>().into()
}

fn subject(line: &str) -> Option<Value> {
    let (kind, name) = line.split_once(' ')?;
    let mut subject = names(name);
    subject["kind"] = kind.into();
    if kind != "ServiceAccount" {
        subject["apiGroup"] = GROUP.into();
    }
    Some(subject)
}

#[cfg(test)]
mod tests {
    use coracle_model::schema::{conform, message_for};

    use super::*;

    fn find(kind: &str, name: &str) -> Value {
        objects().into_iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap()
    }

    #[test]
    fn every_object_is_already_in_its_stored_form() {
        for object in objects() {
            let message = message_for("rbac.authorization.k8s.io/v1", object["kind"].as_str().unwrap()).unwrap();
            let mut conformed = object.clone();
            conform(message, &mut conformed).unwrap();
            assert_eq!(conformed, object);
        }
    }

    #[test]
    fn the_masters_are_bound_to_every_right() {
        let binding = find("ClusterRoleBinding", "cluster-admin");
        assert_eq!(binding["subjects"], json!([{"apiGroup": GROUP, "kind": "Group", "name": "system:masters"}]));
        assert_eq!(binding["roleRef"], json!({"apiGroup": GROUP, "kind": "ClusterRole", "name": "cluster-admin"}));
        let everything = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]});
        assert_eq!(find("ClusterRole", "cluster-admin")["rules"][0], everything);
    }

    #[test]
    fn admin_gathers_edit_which_gathers_view() {
        let [view, edit, admin] =
            ["view", "edit", "admin"].map(|name| find("ClusterRole", name)["rules"].as_array().unwrap().clone());
        assert!(!view.is_empty() && view.len() < edit.len() && edit.len() < admin.len());
        assert!(edit.ends_with(&view) && admin.starts_with(&edit));
    }
}
