//! Namespace: defaults, validation and columns.

use coracle_model::json::Json;
use coracle_model::names::{self, Problems};
use coracle_model::time::Timestamp;
use coracle_model::{Object, Resource};
use serde_json::{Value, json};

use crate::kind::{Column, Kind, Rules, Subresource, age};
use crate::validation::{Field, metadata};

/// Lifted by the namespace controller once the namespace is empty.
const CONTENT_FINALIZER: &str = "kubernetes";

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ns".into()],
        verbs: &["create", "delete", "get", "list", "patch", "update", "watch"],
        subresources: vec![Subresource::Finalize, Subresource::Status],
        returns_deleted: true,
        ..Kind::cluster_scoped("v1", "Namespace", Resource::NAMESPACES, Namespace)
    }
}

struct Namespace;

impl Rules for Namespace {
    fn set_defaults(&self, namespace: &mut Value) {
        label_with_name(namespace);
        namespace.at("status").set_default("phase", "Active");
    }

    fn prepare_create(&self, namespace: &mut Value, _now: Timestamp) {
        // A generated name is not known when defaults are set.
        label_with_name(namespace);
        namespace.set("status", json!({"phase": "Active"}));
        if !namespace["spec"]["finalizers"].items().iter().any(|name| name == CONTENT_FINALIZER) {
            namespace.at("spec").push_to("finalizers", CONTENT_FINALIZER);
        }
    }

    fn prepare_update(&self, namespace: &mut Value, old: &Value) {
        namespace.set("spec", old["spec"].clone());
    }

    fn name_problems(&self, name: &str) -> Problems {
        names::dns_label(name)
    }

    fn validate(&self, namespace: Field) {
        let finalizers = namespace.get("spec").get("finalizers");
        finalizers.items().iter().for_each(|name| validate_finalizer(finalizers.showing(name)));
    }

    fn validate_status_update(&self, namespace: Field, _old: &Value) {
        namespace.get("spec").get("finalizers").each().for_each(validate_finalizer);
        let phase = namespace.get("status").get("Phase").showing(&namespace.value["status"]["phase"]);
        match (namespace["metadata"]["deletionTimestamp"].is_null(), phase.text()) {
            (true, "Active") | (false, "Terminating") => {}
            (true, _) => phase.invalid("may only be 'Active' if `deletionTimestamp` is empty"),
            (false, _) => phase.invalid("may only be 'Terminating' if `deletionTimestamp` is not empty"),
        }
    }

    fn prepare_deletion(&self, namespace: &mut Value) {
        namespace.at("status").set("phase", "Terminating");
    }

    fn holds_deletion(&self, namespace: &Object) -> bool {
        !namespace.to_value()["spec"]["finalizers"].is_zero()
    }

    fn selectable_fields(&self) -> &[&str] {
        &["status.phase"]
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("Status"), Column::AGE]
    }

    fn cells(&self, namespace: &Value, now: Timestamp) -> Vec<Value> {
        vec![namespace["metadata"]["name"].clone(), namespace["status"]["phase"].text().into(), age(namespace, now)]
    }
}

fn label_with_name(namespace: &mut Value) {
    let name = namespace["metadata"]["name"].clone();
    if !name.is_zero() {
        namespace.at("metadata").at("labels").set("kubernetes.io/metadata.name", name);
    }
}

fn validate_finalizer(name: Field) {
    name.must_pass(names::qualified_name);
    name.must_pass(metadata::finalizer_domain);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn a_new_namespace_is_active_labelled_and_held() {
        let namespace = Trial::create(kind(), json!({"metadata": {"name": "shop"}}));
        assert_eq!(namespace.object["metadata"]["labels"], json!({"kubernetes.io/metadata.name": "shop"}));
        assert_eq!(namespace.cell("Status"), "Active");
        let updated = namespace.update(|namespace| namespace.set("spec", json!({})));
        assert_eq!(updated.object["spec"], json!({"finalizers": ["kubernetes"]}));
    }

    #[test]
    fn only_deletion_makes_it_terminating() {
        let namespace = Trial::create(kind(), json!({"metadata": {"name": "shop"}}));
        assert_eq!(namespace.update_status(json!({"phase": "Terminating"})).blamed, ["status.Phase Invalid"]);
    }
}
