//! Seccomp and AppArmor profiles, as fields and as the annotations that came before them.

use coracle_model::json::Json;
use serde_json::{Value, json};

use super::{ALL_CONTAINERS, each_container};
use crate::kinds::storage::paths;
use crate::validation::Field;

pub const APP_ARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";
pub const POD_SECCOMP_ANNOTATION: &str = "seccomp.security.alpha.kubernetes.io/pod";
pub const CONTAINER_SECCOMP_ANNOTATION: &str = "container.seccomp.security.alpha.kubernetes.io/";
const TYPES: &[&str] = &["Localhost", "RuntimeDefault", "Unconfined"];
const MAX_APP_ARMOR_NAME: usize = 4095;

/// The valid profile that an annotation stands for.
pub fn app_armor_of_annotation(annotation: &str) -> Option<Value> {
    match annotation {
        "unconfined" => Some(json!({"type": "Unconfined"})),
        "runtime/default" => Some(json!({"type": "RuntimeDefault"})),
        _ => annotation
            .strip_prefix("localhost/")
            .filter(|name| (1..=MAX_APP_ARMOR_NAME).contains(&name.len()) && name.trim() == *name)
            .map(|name| json!({"type": "Localhost", "localhostProfile": name})),
    }
}

pub fn validate_seccomp(profile: Field) {
    let (profile_type, path) = (profile.get("type"), profile.get("localhostProfile"));
    if profile_type.is_zero() {
        profile_type.required("type is required when seccompProfile is set");
    } else {
        profile_type.must_be_one_of(TYPES);
    }
    match (profile_type.text(), path.is_null()) {
        ("Localhost", true) => path.required("must be set when seccomp type is Localhost"),
        ("Localhost", false) => paths::must_descend(path),
        (_, false) => path.invalid("can only be set when seccomp type is Localhost"),
        (_, true) => {}
    }
}

pub fn validate_app_armor(profile: Field) {
    let (profile_type, name) = (profile.get("type"), profile.get("localhostProfile"));
    match profile_type.text() {
        "" => profile_type.required("type is required when appArmorProfile is set"),
        "Localhost" => {
            if name.is_zero() {
                name.required("must be set when AppArmor type is Localhost");
            } else if name.text().trim() != name.text() {
                name.invalid("must not be padded with whitespace");
            }
            if name.text().len() > MAX_APP_ARMOR_NAME {
                name.too_long(MAX_APP_ARMOR_NAME);
            }
        }
        "RuntimeDefault" | "Unconfined" if !name.is_null() => {
            name.invalid("can only be set when AppArmor type is Localhost");
        }
        _ => profile_type.must_be_one_of(TYPES),
    }
}

pub fn validate_annotations(annotations: Field, spec: &Value) {
    for (key, value) in annotations.value.members() {
        let profile = value.text();
        if key == POD_SECCOMP_ANNOTATION || key.starts_with(CONTAINER_SECCOMP_ANNOTATION) {
            let annotation = annotations.dotted_key(key);
            if let Some(path) = profile.strip_prefix("localhost/") {
                paths::must_descend(annotation.showing(&path.into()));
            } else if !matches!(profile, "runtime/default" | "docker/default" | "unconfined") {
                annotation.invalid("must be a valid seccomp profile");
            }
        } else if let Some(name) = key.strip_prefix(APP_ARMOR_ANNOTATION) {
            if !ALL_CONTAINERS.iter().flat_map(|list| spec[list].items()).any(|container| container["name"] == name) {
                annotations.key(key).invalid_value(name, "container not found");
            }
            if !matches!(profile, "" | "runtime/default" | "unconfined") && !profile.starts_with("localhost/") {
                annotations.key(key).invalid(format_args!("invalid AppArmor profile name: {value}"));
            }
        }
    }
}

/// Where a profile is given both ways, the two must say the same.
pub fn seccomp_must_match_annotations(spec: Field, annotations: &Value) {
    if annotations.is_null() {
        return;
    }
    let keys = each_container(spec).map(|it| (it, format!("{CONTAINER_SECCOMP_ANNOTATION}{}", it["name"].text())));
    for (holder, key) in [(spec, POD_SECCOMP_ANNOTATION.to_owned())].into_iter().chain(keys) {
        if let Some(annotation) = annotations[key].as_str() {
            let annotation = if annotation == "docker/default" { "runtime/default" } else { annotation };
            must_match(holder.get("securityContext").get("seccompProfile"), annotation, "seccomp");
        }
    }
}

pub fn app_armor_must_match_annotations(spec: Field, annotations: &Value) {
    if annotations.is_null() || spec["os"]["name"] == "windows" {
        return;
    }
    for container in each_container(spec) {
        if let Some(annotation) = annotations[format!("{APP_ARMOR_ANNOTATION}{}", container["name"].text())].as_str() {
            let own = container.get("securityContext").get("appArmorProfile");
            let of_pod = own.showing(&spec.value["securityContext"]["appArmorProfile"]);
            must_match(if own.is_null() { of_pod } else { own }, annotation, "apparmor");
        }
    }
}

fn must_match(profile: Field, annotation: &str, module: &str) {
    let (member, noun) = match (profile["type"].text(), annotation.strip_prefix("localhost/")) {
        ("Localhost", Some(name)) if profile["localhostProfile"] != name => ("localhostProfile", "profile"),
        ("Localhost", None) => ("type", "type"),
        ("Unconfined", _) if annotation != "unconfined" => ("type", "type"),
        ("RuntimeDefault", _) if annotation != "runtime/default" => ("type", "type"),
        _ => return,
    };
    profile.get(member).forbidden(format_args!("{module} {noun} in annotation and field must match"));
}
