//! FlowSchema: defaults, validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::names::{self, Problems};
use coracle_model::time::Timestamp;
use serde_json::Value;
use serde_json::json;
use std::collections::BTreeSet;

use super::cells;
use crate::kind::{Column, Kind, Rules, Subresource, age};
use crate::validation::{Field, metadata};

pub const API_VERSION: &str = "flowcontrol.apiserver.k8s.io/v1";
const VERBS: &[&str] = &["create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch"];

pub fn kind() -> Kind {
    let resource = Resource::new("flowschemas.flowcontrol.apiserver.k8s.io");
    Kind {
        subresources: vec![Subresource::Status],
        has_generation: true,
        ..Kind::cluster_scoped(API_VERSION, "FlowSchema", resource, FlowSchema)
    }
}

struct FlowSchema;

impl Rules for FlowSchema {
    fn set_defaults(&self, schema: &mut Value) {
        if schema["spec"]["matchingPrecedence"] == 0 {
            schema.at("spec").set("matchingPrecedence", 1000);
        }
    }

    fn prepare_status_update(&self, schema: &mut Value, old: &Value) {
        metadata::restore(schema, old);
    }

    fn validate(&self, schema: Field) {
        let (spec, name) = (schema.get("spec"), schema["metadata"]["name"].text());
        let precedence = spec.get("matchingPrecedence");
        match precedence.int() {
            ..=0 => precedence.invalid("must be a positive value"),
            1 if name != "exempt" => precedence.invalid("only the schema named 'exempt' may have matchingPrecedence 1"),
            10001.. => precedence.invalid("must not be greater than 10000"),
            _ => {}
        }
        if let Some(method) = spec.optional("distinguisherMethod") {
            method.get("type").must_be_one_of(&["ByNamespace", "ByUser"]);
        }
        match spec.get("priorityLevelConfiguration").get("name") {
            level if level.is_zero() => level.required("must reference a priority level"),
            level => level.must_pass(names::dns_subdomain),
        }
        spec.get("rules").each().for_each(validate_rule);
        if mandatory_spec(name).is_some_and(|fixed| fixed != *spec) {
            spec.invalid(format_args!("spec of '{name}' must equal the fixed value"));
        }
    }

    fn validate_status_update(&self, schema: Field, _old: &Value) {
        validate_conditions(schema);
    }

    fn columns(&self) -> Vec<Column> {
        let own = ["PriorityLevel", "MatchingPrecedence", "DistinguisherMethod"].map(Column::text);
        [Column::NAME].into_iter().chain(own).chain([Column::AGE, Column::text("MissingPL")]).collect()
    }

    fn cells(&self, schema: &Value, now: Timestamp) -> Vec<Value> {
        let spec = &schema["spec"];
        let dangling = schema["status"]["conditions"].items().iter().find(|condition| condition["type"] == "Dangling");
        vec![
            cells::name(schema),
            spec["priorityLevelConfiguration"]["name"].clone(),
            spec["matchingPrecedence"].clone(),
            cells::text_or(&spec["distinguisherMethod"]["type"], "<none>"),
            age(schema, now),
            dangling.map_or("?", |condition| condition["status"].text()).into(),
        ]
    }
}

pub fn validate_conditions(object: Field) {
    let mut seen = BTreeSet::new();
    for name in object.get("status").get("conditions").each().map(|condition| condition.get("type")) {
        if !seen.insert(name.text()) {
            name.duplicate();
        }
        if name.is_zero() {
            name.required("must not be empty");
        }
    }
}

fn mandatory_spec(name: &str) -> Option<Value> {
    let (precedence, groups): (_, &[_]) = match name {
        "exempt" => (1, &["system:masters"]),
        "catch-all" => (10000, &["system:unauthenticated", "system:authenticated"]),
        _ => return None,
    };
    let everything = json!({
        "subjects": Vec::from_iter(groups.iter().map(|group| json!({"kind": "Group", "group": {"name": group}}))),
        "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": true, "namespaces": ["*"]}],
        "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
    });
    let mut spec =
        json!({"priorityLevelConfiguration": {"name": name}, "matchingPrecedence": precedence, "rules": [everything]});
    spec.set("distinguisherMethod", (name == "catch-all").then(|| json!({"type": "ByUser"})));
    Some(spec)
}

fn validate_rule(rule: Field) {
    if rule["subjects"].is_zero() {
        rule.get("subjects").required("subjects must contain at least one value");
    }
    rule.get("subjects").each().for_each(validate_subject);
    if rule["resourceRules"].is_null() && rule["nonResourceRules"].is_null() {
        rule.required("at least one of resourceRules and nonResourceRules has to be non-empty");
    }
    for rule in rule.get("resourceRules").each() {
        validate_verbs(rule.get("verbs"));
        lists_names(rule.get("apiGroups"), "api groups", "resource rules must supply at least one api group");
        lists_names(rule.get("resources"), "resources", "resource rules must supply at least one resource");
        let namespaces = rule.get("namespaces");
        let if_empty = "resource rules that are not cluster scoped must supply at least one namespace";
        if !(namespaces.is_zero() && rule["clusterScope"].is_true()) && lists_names(namespaces, "namespaces", if_empty)
        {
            for namespace in namespaces.each() {
                for problem in names::dns_label(namespace.text()) {
                    namespace
                        .invalid(format_args!("each member of this list must be '*' or a DNS-1123 label; {problem}"));
                }
            }
        }
    }
    for rule in rule.get("nonResourceRules").each() {
        validate_verbs(rule.get("verbs"));
        let urls = rule.get("nonResourceURLs");
        if lists_names(urls, "non-resource URLs", "nonResourceURLs must contain at least one value") {
            urls.each().for_each(|url| url.must_pass(url_problems));
        }
    }
}

/// Blames a list that is empty or mixes `*` with names, and returns whether it holds only names.
fn lists_names(list: Field, noun: &str, if_empty: &str) -> bool {
    let has_wildcard = list.items().iter().any(|item| item == "*");
    match list.items().len() {
        0 => list.required(if_empty),
        2.. if has_wildcard => list.invalid(format_args!("if '*' is present, must not specify other {noun}")),
        _ => return !has_wildcard,
    }
    false
}

fn validate_verbs(verbs: Field) {
    if lists_names(verbs, "verbs", "verbs must contain at least one value")
        && let Some(unknown) = verbs.items().iter().find(|verb| !VERBS.contains(&verb.text()))
    {
        verbs.showing(unknown).not_supported(VERBS);
    }
}

fn url_problems(url: &str) -> Problems {
    let rules = [
        (url.is_empty(), "must not be empty"),
        (!url.starts_with('/'), "must start with slash"),
        (url.contains(' '), "must not contain white-space"),
        (url.contains("//"), "must not contain double slash"),
        (url.strip_suffix("/*").unwrap_or(url).contains('*'), "wildcard can only do suffix matching"),
    ];
    rules.iter().filter(|(broken, _)| *broken).map(|(_, problem)| (*problem).to_owned()).take(1).collect()
}

fn validate_subject(subject: Field) {
    let kinds = [("Group", "group"), ("ServiceAccount", "serviceAccount"), ("User", "user")];
    if !kinds.iter().any(|(kind, _)| subject["kind"] == *kind) {
        return subject.get("kind").not_supported(&kinds.map(|(kind, _)| kind));
    }
    for (kind, member) in kinds {
        let details = subject.get(member);
        match (subject["kind"] == kind, details.is_null()) {
            (false, true) => {}
            (false, false) => {
                details.forbidden(format_args!("{member} is forbidden when subject kind is not '{kind}'"))
            }
            (true, true) => details.required(format_args!("{member} is required when subject kind is '{kind}'")),
            (true, false) if kind == "ServiceAccount" => validate_service_account(details),
            (true, false) => drop(details.get("name").must_be_set()),
        }
    }
}

fn validate_service_account(account: Field) {
    if account["name"] != "*" {
        account.get("name").must_be_set_and_pass(names::dns_subdomain);
    }
    match account.get("namespace") {
        namespace if namespace.is_zero() => namespace.required("must specify namespace for service account"),
        namespace => namespace.must_pass(names::dns_label),
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn mandatory_schemas_are_valid_only_as_they_are() {
        for name in ["exempt", "catch-all"] {
            let schema = Trial::create(kind(), json!({"metadata": {"name": name}, "spec": mandatory_spec(name)}));
            assert_eq!(schema.blamed, [""; 0]);
            assert_eq!(schema.update(|schema| schema.at("spec").set("matchingPrecedence", 5)).blamed, ["spec Invalid"]);
        }
    }

    #[test]
    fn a_wildcard_stands_alone() {
        let urls = json!([{"verbs": ["*", "get"], "nonResourceURLs": ["/a/*", "/a*"]}]);
        let rule = json!({"subjects": [{"kind": "User"}], "nonResourceRules": urls});
        let schema = json!({"spec": {"priorityLevelConfiguration": {"name": "a"}, "rules": [rule]}});
        assert_eq!(
            Trial::create(kind(), schema).blamed,
            [
                "spec.rules[0].subjects[0].user Required",
                "spec.rules[0].nonResourceRules[0].verbs Invalid",
                "spec.rules[0].nonResourceRules[0].nonResourceURLs[1] Invalid"
            ]
        );
    }
}
