//! The downward API: what a pod may read about itself, as a variable or as a file.

use coracle_model::json::Json;
use coracle_model::names;

use crate::kinds::resource_list::is_huge_pages;
use crate::validation::Field;

pub const VARIABLE_FIELDS: &[&str] = &[
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];
pub const FILE_FIELDS: &[&str] =
    &["metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid"];
/// Known, which changes the message, but of no use to either.
const OTHER_FIELDS: &[&str] = &["spec.restartPolicy", "spec.schedulerName", "status.phase"];
const RESOURCES: &[&str] = &[
    "limits.cpu",
    "limits.ephemeral-storage",
    "limits.memory",
    "requests.cpu",
    "requests.ephemeral-storage",
    "requests.memory",
];
const BYTE_DIVISORS: &[&str] = &["1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"];

pub fn pod_field(reference: Field, supported: &[&str]) {
    let path = reference.get("fieldPath");
    if !path.must_be_set() {
        return;
    }
    let refuse =
        |problem: &str, subject: &str| path.invalid(format_args!("error converting fieldPath: {problem}: {subject}"));
    if reference["apiVersion"] != "v1" {
        return refuse("unsupported pod version", reference["apiVersion"].text());
    }
    let name = if path.text() == "spec.host" { "spec.nodeName" } else { path.text() };
    match name.strip_suffix("']").and_then(|name| name.split_once("['")).filter(|(map, _)| !map.is_empty()) {
        Some(("metadata.labels", key)) => reference.text_must_pass(key, names::qualified_name),
        Some(("metadata.annotations", key)) => {
            reference.text_must_pass(key, |key| names::qualified_name(&key.to_lowercase()));
        }
        Some(_) => refuse("field label does not support subscript", name),
        None if supported.contains(&name) => {}
        None if [VARIABLE_FIELDS, FILE_FIELDS, OTHER_FIELDS].concat().contains(&name) => path.not_supported(supported),
        None => refuse("field label not supported", name),
    }
}

pub fn container_resource(reference: Field, needs_container: bool) {
    let resource = reference.get("resource");
    let name = ["limits.", "requests."].iter().find_map(|side| resource.text().strip_prefix(side)).unwrap_or_default();
    if (!needs_container || reference.get("containerName").must_be_set())
        && resource.must_be_set()
        && !is_huge_pages(name)
    {
        resource.must_be_one_of(RESOURCES);
    }
    let (divisors, noun) = match name {
        "cpu" => (&["1m", "1"][..], "cpu"),
        "memory" => (BYTE_DIVISORS, "memory"),
        "ephemeral-storage" => (BYTE_DIVISORS, "local ephemeral storage"),
        _ if is_huge_pages(name) => (BYTE_DIVISORS, "hugepages"),
        _ => return,
    };
    let divisor = reference.get("divisor");
    if !matches!(divisor.text(), "" | "0") && !divisors.contains(&divisor.text()) {
        let listed = divisors.join(if name == "cpu" { " and " } else { ", " });
        let detail = format!("only divisor's values {listed} are supported with the {noun} resource");
        divisor.invalid_value(resource.text(), detail);
    }
}
