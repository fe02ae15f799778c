//! CustomResourceDefinition: defaults, stored versions, deletion, and the validation of all but its versions.

mod conversion;
mod defaults;
mod keywords;
mod structure;
mod versions;

use std::collections::BTreeSet;

use coracle_model::json::Json;
use coracle_model::names::{self, Problems};
use coracle_model::time::Timestamp;
use coracle_model::{Object, conditions};
use serde_json::Value;

use crate::custom::naming::{Approval, condition};
use crate::custom::{CLEANUP_FINALIZER, DEFINITIONS, embedded};
use crate::kind::{Kind, Rules, Subresource};
use crate::validation::Field;

const APPROVAL_ANNOTATION: &str = "api-approved.kubernetes.io";

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["crd".into(), "crds".into()],
        categories: vec!["api-extensions".into()],
        subresources: vec![Subresource::Status],
        has_generation: true,
        allows_blind_update: false,
        ..Kind::cluster_scoped("apiextensions.k8s.io/v1", "CustomResourceDefinition", DEFINITIONS, Definition)
    }
}

struct Definition;

impl Rules for Definition {
    fn set_defaults(&self, definition: &mut Value) {
        let spec = definition.at("spec");
        let kind = spec["names"]["kind"].text().to_owned();
        if !kind.is_empty() {
            spec.at("names").set_default("singular", kind.to_lowercase());
            spec.at("names").set_default("listKind", format!("{kind}List"));
        }
        spec.set_absent("conversion", serde_json::json!({"strategy": "None"}));
        conversion::set_defaults(spec.at("conversion"));
        if definition["status"]["storedVersions"].is_zero() {
            record_stored_version(definition);
        }
    }

    fn prepare_create(&self, definition: &mut Value, _now: Timestamp) {
        record_stored_version(definition);
    }

    fn prepare_update(&self, definition: &mut Value, _old: &Value) {
        record_stored_version(definition);
    }

    fn allows_bare_finalizers(&self) -> bool {
        true
    }

    fn validate(&self, definition: Field) {
        let (name, spec) = (definition.get("metadata").get("name"), &definition["spec"]);
        if !name.is_zero() && name.text() != format!("{}.{}", spec["names"]["plural"].text(), spec["group"].text()) {
            name.invalid(r#"must be spec.names.plural+"."+spec.group"#);
        }
        validate(definition, &Value::Null);
    }

    fn validate_update(&self, definition: Field, old: &Value) {
        validate(definition, old);
        let (spec, old_spec) = (definition.get("spec"), &old["spec"]);
        if conditions::find(&old["status"], "Established").is_some_and(|it| it["status"] == "True") {
            spec.get("scope").must_equal(&old_spec["scope"]);
            spec.get("names").get("kind").must_equal(&old_spec["names"]["kind"]);
        }
        spec.get("group").must_equal(&old_spec["group"]);
        spec.get("names").get("plural").must_equal(&old_spec["names"]["plural"]);
    }

    fn validate_status_update(&self, definition: Field, _old: &Value) {
        validate_names(definition.get("status").get("acceptedNames"));
    }

    fn warnings(&self, definition: &Value, old: Option<&Value>) -> Vec<String> {
        let known = old.map(keywords::unrecognized_formats).unwrap_or_default();
        let added = keywords::unrecognized_formats(definition).into_iter().filter(|name| !known.contains(name));
        added.map(|name| format!("unrecognized format {name:?}")).collect()
    }

    /// A definition never goes at once: its objects go first.
    fn holds_deletion(&self, definition: &Object) -> bool {
        !definition.meta.is_terminating()
    }

    fn prepare_deletion(&self, definition: &mut Value) {
        let metadata = definition.at("metadata");
        // Unlike any other kind's, this deletion is not a new generation.
        metadata.set("generation", metadata["generation"].int() - 1);
        if !metadata["finalizers"].items().iter().any(|name| name == CLEANUP_FINALIZER) {
            metadata.push_to("finalizers", CLEANUP_FINALIZER);
        }
        let now = metadata["deletionTimestamp"].text().parse().unwrap_or_default();
        let message = "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon";
        conditions::set(
            definition.at("status"),
            condition("Terminating", true, "InstanceDeletionPending", message),
            now,
        );
    }
}

fn storage_versions(definition: &Value) -> impl Iterator<Item = &Value> {
    definition["spec"]["versions"].items().iter().filter(|it| it["storage"].is_true()).map(|it| &it["name"])
}

fn record_stored_version(definition: &mut Value) {
    let current = storage_versions(definition).next().cloned();
    if let Some(name) = current.filter(|name| !definition["status"]["storedVersions"].items().contains(name)) {
        definition.at("status").push_to("storedVersions", name);
    }
}

/// `old` is null for a create.
fn validate(definition: Field, old: &Value) {
    let spec = definition.get("spec");
    spec.get("group").must_be_set_and_pass(|group| match names::dns_subdomain(group) {
        problems if problems.is_empty() && !group.contains('.') => {
            vec!["should be a domain with at least one dot".into()]
        }
        problems => joined(problems),
    });
    spec.get("scope").must_be_set_to_one_of(&["Cluster", "Namespaced"]);
    for member in ["plural", "singular", "kind", "listKind"] {
        spec.get("names").get(member).must_be_set();
    }
    validate_names(spec.get("names"));
    versions::validate(spec, &old["spec"]);
    conversion::validate(spec, old);
    if spec["preserveUnknownFields"].is_true() {
        spec.get("preserveUnknownFields").invalid(
            "cannot set to true, set x-kubernetes-preserve-unknown-fields to true in spec.versions[*].schema instead",
        );
    }
    validate_stored_versions(definition);
    validate_approval(definition);
}

/// Upstream makes one error of all that is wrong with a name here.
fn joined(problems: Problems) -> Problems {
    Problems::from_iter((!problems.is_empty()).then(|| problems.join(",")))
}

fn label_problems(name: &str) -> Problems {
    joined(names::dns_1035_label(name))
}

fn validate_names(names: Field) {
    let set = |members: [&'static str; 2]| members.map(|it| names.get(it)).into_iter().filter(|name| !name.is_zero());
    let aliases = names.get("shortNames").each().chain(names.get("categories").each());
    set(["plural", "singular"]).chain(aliases).for_each(|name| name.must_pass(label_problems));
    set(["kind", "listKind"]).for_each(|kind| kind.must_pass(embedded::kind_problems));
    if !names["kind"].is_zero() && names["kind"] == names["listKind"] {
        names.get("listKind").invalid("kind and listKind may not be the same or parsing become ambiguous");
    }
}

fn validate_stored_versions(definition: Field) {
    let stored = definition.get("status").get("storedVersions");
    if stored.is_zero() {
        return stored.invalid("must have at least one stored version");
    }
    let mut unclaimed = BTreeSet::from_iter(stored.items().iter().map(Json::text));
    for name in storage_versions(&definition).filter(|name| !unclaimed.remove(name.text())) {
        stored.invalid(format_args!("must have the storage version {}", name.text()));
    }
    let versions = definition["spec"]["versions"].items();
    for name in stored.each().filter(|name| !versions.iter().any(|version| version["name"] == *name.value)) {
        let text = name.text();
        name.invalid(format_args!(
            "missing from spec.versions; {text} was previously a storage version, and must remain in spec.versions until a storage migration ensures no data remains persisted in {text} and removes {text} from status.storedVersions"
        ));
    }
}

fn validate_approval(definition: Field) {
    let annotation = definition.get("metadata").get("annotations").key(APPROVAL_ANNOTATION);
    let demand = format!("protected groups must have approval annotation {APPROVAL_ANNOTATION:?}");
    let source = "see https://github.com/kubernetes/enhancements/pull/1111";
    match Approval::of(definition["spec"]["group"].text(), annotation.text()) {
        Approval::Missing => annotation.required(format_args!("{demand}, {source}")),
        Approval::Malformed => annotation
            .invalid(format_args!(r#"{demand} with either a URL or a reason starting with "unapproved", {source}"#)),
        Approval::Needless | Approval::Given | Approval::Waived => {}
    }
}
