//! Renders upstream's default roles and bindings as the table that `coracle_api::bootstrap_policy` reads.

use serde_json::Value;

const AGGREGATE_TO: &str = "rbac.authorization.k8s.io/aggregate-to-";

/// One line for the object, then one for each of its rules or subjects.
pub fn render(kind: &str, object: &Value) -> String {
    let mut lines = format!("{kind} {}", qualified_name(&object["metadata"]));
    let selector = &object["aggregationRule"]["clusterRoleSelectors"][0]["matchLabels"];
    for (word, labels) in [("joins", &object["metadata"]["labels"]), ("gathers", selector)] {
        let keys = labels.as_object().into_iter().flat_map(|labels| labels.keys());
        lines.extend(keys.filter_map(|key| key.strip_prefix(AGGREGATE_TO)).map(|role| format!(" {word}={role}")));
    }
    if let Some(role) = object.get("roleRef") {
        lines += &format!(" {}={}", text(&role["kind"]), text(&role["name"]));
    }
    lines.push('\n');
    for rule in items(&object["rules"]).filter_map(Value::as_object) {
        let words: Vec<_> = rule
            .iter()
            .map(|(key, values)| format!("{key}={}", items(values).map(text).collect::<Vec<_>>().join(",")))
            .collect();
        lines += &format!("  {}\n", words.join(" "));
    }
    for subject in items(&object["subjects"]) {
        lines += &format!("  {} {}\n", text(&subject["kind"]), qualified_name(subject));
    }
    lines
}

fn qualified_name(holder: &Value) -> String {
    format!("{}/{}", text(&holder["namespace"]), text(&holder["name"])).trim_start_matches('/').to_owned()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
