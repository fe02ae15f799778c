//! The downward API: a pod's own fields and resources, as text.

use coracle_cache::Cache;
use coracle_model::views::NodeState;
use coracle_model::{Labels, Quantity, Text};

use super::spec::{Pod, ResourceRef};

#[derive(Debug, thiserror::Error)]
pub enum FieldError {
    #[error("unsupported fieldPath: {0}")]
    Path(String),
    #[error("unsupported container resource : {0}")]
    Resource(Text),
    #[error("container {0} not found")]
    Container(Text),
}

/// Any field but the addresses, which the object may not have yet.
pub fn field(pod: &Pod, path: &str) -> Result<String, FieldError> {
    let Pod { object, annotations, spec } = pod;
    let entry = |map: &Labels, key| map.get(key).map(Text::to_string).unwrap_or_default();
    Ok(match path.strip_suffix("']").and_then(|path| path.split_once("['")).ok_or(path) {
        Ok(("metadata.labels", key)) => entry(&object.meta.labels, key),
        Ok(("metadata.annotations", key)) => entry(annotations, key),
        Err("metadata.labels") => listing(&object.meta.labels),
        Err("metadata.annotations") => listing(annotations),
        Err("metadata.name") => object.name().to_string(),
        Err("metadata.namespace") => object.namespace().to_string(),
        Err("metadata.uid") => object.meta.uid.to_string(),
        Err("spec.nodeName" | "spec.host") => spec.node_name.to_string(),
        Err("spec.serviceAccountName") => spec.service_account_name.to_string(),
        _ => return Err(FieldError::Path(path.into())),
    })
}

fn listing(map: &Labels) -> String {
    let line = |(key, value): (&Text, &Text)| format!("{key}=\"{}\"", String::from_iter(value.chars().map(escaped)));
    Vec::from_iter(map.iter().map(line)).join("\n")
}

/// As in a Go string, which is how programs read these files.
fn escaped(letter: char) -> String {
    match letter {
        '\x07' => r"\a".into(),
        '\x08' => r"\b".into(),
        '\x0b' => r"\v".into(),
        '\x0c' => r"\f".into(),
        '"' | '\\' | '\n' | '\r' | '\t' => letter.escape_default().to_string(),
        _ if letter.is_ascii_control() => format!(r"\x{:02x}", u32::from(letter)),
        _ if letter.is_control() || (letter.is_whitespace() && letter != ' ') => {
            format!(r"\u{:04x}", u32::from(letter))
        }
        _ => letter.into(),
    }
}

/// In whole divisors, rounded up. `container` is meant unless the reference names another.
pub fn resource(cache: &Cache, pod: &Pod, container: &str, reference: &ResourceRef) -> Result<String, FieldError> {
    let container = if reference.container_name.is_empty() { container } else { &reference.container_name };
    let own = &pod.container(container).ok_or_else(|| FieldError::Container(container.into()))?.resources;
    let (name, amount) = match reference.resource.split_once('.') {
        Some(("requests", name)) => (name, own.requests.get(name).copied()),
        Some(("limits", name)) if name.starts_with("hugepages-") => (name, own.limits.get(name).copied()),
        Some(("limits", name)) => {
            let mut set = [own, &pod.spec.resources].into_iter().filter_map(|it| it.limits.get(name).copied());
            (name, set.find(|limit| !limit.is_zero()).or_else(|| allocatable(cache, pod, name)))
        }
        _ => return Err(FieldError::Resource(reference.resource.clone())),
    };
    let steps = |it: Quantity| (if name == "cpu" { it.millis() } else { it.units() }).unsigned_abs();
    let divisor = if reference.divisor.is_zero() { Quantity::from_millis(1000) } else { reference.divisor };
    Ok(steps(amount.unwrap_or_default()).div_ceil(steps(divisor)).to_string())
}

/// Of the pod's node.
pub fn allocatable(cache: &Cache, pod: &Pod, resource: &str) -> Option<Quantity> {
    cache.get::<NodeState>("", &pod.spec.node_name)?.status.allocatable.get(resource).copied()
}

#[cfg(test)]
mod tests {
    use coracle_model::{Object, Resource};
    use serde_json::json;

    use super::*;

    #[test]
    fn maps_are_listed_as_go_quotes_them() {
        let annotations = json!({"b": "it's \"é\"\n\\\u{1}\u{a0}\u{7}", "a": ""});
        let object = json!({"metadata": {"name": "web", "annotations": annotations, "labels": {"x/y": "z"}}});
        let object = Object::new(Resource::PODS, &object).unwrap();
        let field = |path| field(&Pod::read(&object), path).unwrap_or_else(|error| error.to_string());
        assert_eq!(field("metadata.annotations"), concat!("a=\"\"\n", r#"b="it's \"é\"\n\\\x01\u00a0\a""#));
        assert_eq!([field("metadata.labels['x/y']"), field("metadata.labels['absent']")], ["z", ""]);
        assert_eq!(field("metadata.name['x']"), "unsupported fieldPath: metadata.name['x']");
    }
}
