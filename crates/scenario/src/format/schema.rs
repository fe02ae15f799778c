//! The JSON Schema of a scenario, which serves editors and the check of each file alike.

use std::sync::LazyLock;

use coracle_model::json::Json;
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::Scenario;

pub(super) static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let mut settings = SchemaSettings::draft07();
    settings.transforms.insert(0, Box::new(RecursiveTransform(tighten)));
    settings.into_generator().into_root_schema_for::<Scenario>().to_value()
});

/// For editors.
pub fn json_schema() -> String {
    format!("{:#}\n", *SCHEMA)
}

fn tighten(schema: &mut Schema) {
    let mut value = schema.as_value().clone();
    if !value.is_object() {
        return;
    }
    refuse_null(&mut value);
    lift_verbs(&mut value);
    if value["properties"].is_object() {
        value.set("additionalProperties", false);
    }
    value.remove("format");
    if let Some(description) = value["description"].as_str().map(|it| it.replace('\n', " ")) {
        value.set("description", description);
    }
    *schema = Schema::try_from(value).unwrap_or_default();
}

/// A key with no value is a slip, and as a selector it would select everything.
fn refuse_null(schema: &mut Value) {
    if let [only, last] = schema["type"].items()
        && last == "null"
    {
        schema.set("type", only.clone());
    }
    if let Some(Value::Array(alternatives)) = schema.get_mut("anyOf") {
        alternatives.retain(|it| it["type"] != "null");
    }
}

/// Puts every verb among a step's own keys, so that a misspelt one is an unknown key.
fn lift_verbs(step: &mut Value) {
    for mut verb in step.remove("oneOf").items().iter().cloned() {
        let name = verb["required"][0].text().to_owned();
        let mut body = verb.at("properties").remove(&name);
        body.set("description", verb.remove("description"));
        step.at("properties").set(&name, body);
        step.push_to("oneOf", json!({"required": [name]}));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_committed_schema_is_current() {
        let committed = include_str!("../../../../scenarios/scenario.schema.json").replace('\r', "");
        assert!(committed == super::json_schema(), "run `coracle test --schema > scenarios/scenario.schema.json`");
    }
}
