//! The rules of volumes whose files the node writes: config maps, secrets, the downward API and their projections.

use coracle_model::json::Json;
use rustc_hash::FxHashSet;

use super::downward;
use crate::kinds::storage::paths;
use crate::validation::Field;

/// A config map or a secret, named by the member `name_member`.
pub fn of_object(source: Field, name_member: &'static str) {
    source.must_have(&[name_member]);
    mode(source, "defaultMode");
    for item in source.get("items").each() {
        item.must_have(&["key"]);
        file_path(item.get("path"));
        mode(item, "mode");
    }
}

pub fn downward(source: Field) {
    mode(source, "defaultMode");
    // Upstream blames an item's members as if they were the source's.
    for item in source.value["items"].items().iter().map(|item| source.showing(item)) {
        file_path(item.get("path"));
        match (item.optional("fieldRef"), item.optional("resourceFieldRef")) {
            (Some(field), resource) => {
                downward::pod_field(field, downward::FILE_FIELDS);
                if resource.is_some() {
                    item.invalid_value("resource", "fieldRef and resourceFieldRef can not be specified simultaneously");
                }
            }
            (None, Some(resource)) => downward::container_resource(resource, true),
            (None, None) => item.required("one of fieldRef and resourceFieldRef is required"),
        }
        mode(item, "mode");
    }
}

pub fn projected(volume: Field) {
    mode(volume, "defaultMode");
    let mut seen = FxHashSet::default();
    for source in volume.get("sources").each() {
        for member in ["secret", "configMap", "downwardAPI"] {
            let Some(files) = source.optional(member) else { continue };
            if member == "downwardAPI" {
                downward(files)
            } else {
                of_object(files, "name")
            }
            for path in files.value["items"].items().iter().map(|item| item["path"].text()) {
                if !path.is_empty() && !seen.insert(path) {
                    volume.invalid_value(files["name"].as_str().unwrap_or(path), "conflicting duplicate paths");
                }
            }
        }
        if let Some(token) = source.optional("serviceAccountToken") {
            let lifetime = token.get("expirationSeconds");
            if lifetime.int() < 600 {
                lifetime.invalid("may not specify a duration less than 10 minutes");
            } else if lifetime.int() > 1 << 32 {
                lifetime.invalid("may not specify a duration larger than 2^32 seconds");
            }
            file_path(volume.showing(token.value).get("path"));
        }
        if source.members().count() > 1 {
            source.forbidden("may not specify more than 1 volume type per source");
        }
    }
}

/// Names that start with `..` are kept for the node's own bookkeeping.
fn file_path(path: Field) {
    path.must_be_set();
    paths::must_descend(path);
    if path.text().starts_with("..") && !path.text().starts_with("../") {
        path.invalid("must not start with '..'");
    }
}

fn mode(holder: Field, member: &'static str) {
    if !(0..=0o777).contains(&holder[member].int()) {
        holder.get(member).invalid("must be a number between 0 and 0777 (octal), both inclusive");
    }
}
