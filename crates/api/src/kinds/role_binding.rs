//! RoleBinding and ClusterRoleBinding: defaults, validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::names::{self, Problems};
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::cells;
use super::role::API_VERSION;
use crate::kind::{Column, Kind, Rules, age};
use crate::validation::Field;

const GROUP: &str = "rbac.authorization.k8s.io";

pub fn kind() -> Kind {
    Kind {
        creates_on_update: true,
        ..Kind::namespaced(API_VERSION, "RoleBinding", Resource::ROLE_BINDINGS, Binding { namespaced: true })
    }
}

pub fn cluster_kind() -> Kind {
    let rules = Binding { namespaced: false };
    Kind {
        creates_on_update: true,
        ..Kind::cluster_scoped(API_VERSION, "ClusterRoleBinding", Resource::CLUSTER_ROLE_BINDINGS, rules)
    }
}

struct Binding {
    namespaced: bool,
}

impl Rules for Binding {
    fn set_defaults(&self, binding: &mut Value) {
        binding.at("roleRef").set_default("apiGroup", GROUP);
        for subject in binding.items_at("subjects") {
            if matches!(subject["kind"].text(), "User" | "Group") {
                subject.set_default("apiGroup", GROUP);
            }
        }
    }

    fn name_problems(&self, name: &str) -> Problems {
        names::path_segment(name)
    }

    fn validate(&self, binding: Field) {
        let role = binding.get("roleRef");
        role.get("apiGroup").must_be_one_of(&[GROUP]);
        role.get("kind").must_be_one_of(if self.namespaced { &["Role", "ClusterRole"] } else { &["ClusterRole"] });
        role.get("name").must_be_set_and_pass(names::path_segment);
        binding.get("subjects").each().for_each(|subject| self.validate_subject(subject));
    }

    fn validate_update(&self, binding: Field, old: &Value) {
        self.validate(binding);
        if binding["roleRef"] != old["roleRef"] {
            binding.get("roleRef").invalid("cannot change roleRef");
        }
    }

    fn columns(&self) -> Vec<Column> {
        let wide = ["Users", "Groups", "ServiceAccounts"].map(|name| Column::text(name).wide());
        [Column::NAME, Column::text("Role"), Column::AGE].into_iter().chain(wide).collect()
    }

    fn cells(&self, binding: &Value, now: Timestamp) -> Vec<Value> {
        let subjects = |kind: &str| {
            let names = binding["subjects"].items().iter().filter(|subject| subject["kind"] == kind).map(|subject| {
                let (namespace, name) = (subject["namespace"].text(), subject["name"].text());
                if kind == "ServiceAccount" { format!("{namespace}/{name}") } else { name.to_owned() }
            });
            Vec::from_iter(names).join(", ").into()
        };
        let role = format!("{}/{}", binding["roleRef"]["kind"].text(), binding["roleRef"]["name"].text());
        let (users, groups, accounts) = (subjects("User"), subjects("Group"), subjects("ServiceAccount"));
        vec![cells::name(binding), role.into(), age(binding, now), users, groups, accounts]
    }
}

impl Binding {
    fn validate_subject(&self, subject: Field) {
        let is_named = subject.get("name").must_be_set();
        match subject["kind"].text() {
            "ServiceAccount" => {
                if is_named {
                    subject.get("name").must_pass(names::dns_subdomain);
                }
                subject.get("apiGroup").must_be_one_of(&[""]);
                if !self.namespaced {
                    subject.get("namespace").must_be_set();
                }
            }
            "User" | "Group" => subject.get("apiGroup").must_be_one_of(&[GROUP]),
            _ => subject.get("kind").not_supported(&["ServiceAccount", "User", "Group"]),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    fn binding() -> Value {
        let subjects = json!([{"kind": "User", "name": "ann"}, {"kind": "ServiceAccount", "name": "robot"}]);
        json!({"roleRef": {"kind": "Role", "name": "read"}, "subjects": subjects})
    }

    #[test]
    fn groups_are_defaulted_and_the_role_is_fixed() {
        let binding = Trial::create(kind(), binding());
        assert_eq!((binding.blamed.len(), binding.cell("Role")), (0, json!("Role/read")));
        assert_eq!(binding.update(|binding| binding.at("roleRef").set("name", "write")).blamed, ["roleRef Invalid"]);
    }

    #[test]
    fn a_cluster_binding_has_no_namespace_to_lend() {
        let blamed = Trial::create(cluster_kind(), binding()).blamed;
        assert_eq!(blamed, ["roleRef.kind NotSupported", "subjects[1].namespace Required"]);
    }
}
