//! Holds a document against the schema, to say where it is wrong and what was likely meant.

use coracle_model::json::Json;
use coracle_model::time;
use serde::Deserialize;
use serde_json::Value;

use super::schema::SCHEMA;
use super::{Scenario, Span};
use crate::flaw::{Flaw, Within};
use crate::words;

pub fn read(document: &Value) -> Result<Scenario, Vec<Flaw>> {
    let flaws = check(&SCHEMA, document);
    if flaws.is_empty() { Scenario::deserialize(document).map_err(|error| vec![Flaw::new(error)]) } else { Err(flaws) }
}

fn check(schema: &'static Value, value: &Value) -> Vec<Flaw> {
    let forms = forms(schema);
    let likeness = |form: &&Value| {
        let shared = value.members().filter(|(key, _)| form["properties"].get(key).is_some()).count();
        (missing(form, value).next().is_none(), shared)
    };
    let Some(form) = forms.iter().copied().filter(|form| has_type(form, value)).rev().max_by_key(likeness) else {
        let mut expected = Vec::from_iter(forms.iter().map(|form| noun(form)));
        expected.dedup();
        // YAML reads `y`, `no` and `on` as booleans.
        let needs_quotes = (value.is_boolean() || value.is_number()) && expected.iter().any(|noun| noun == "text");
        let hint = if needs_quotes { ": put it in quotes" } else { "" };
        return vec![Flaw::new(format!("expected {}, not {}{hint}", words::either(expected), words::noun_of(value)))];
    };
    match value {
        Value::Object(_) => check_members(form, &forms, value),
        Value::Array(items) if items.is_empty() && form["minItems"].int() > 0 => vec![Flaw::new("the list is empty")],
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(index, item)| check(&form["items"], item).within(index)).collect()
        }
        _ => Vec::from_iter(scalar_fault(form, value).map(Flaw::new)),
    }
}

/// The alternatives of a schema, with references followed.
fn forms(schema: &'static Value) -> Vec<&'static Value> {
    let target = schema["$ref"].as_str().and_then(|reference| SCHEMA.pointer(reference.strip_prefix('#')?));
    let inner = Vec::from_iter(target.into_iter().chain(schema["allOf"].items()).chain(schema["anyOf"].items()));
    if inner.is_empty() { vec![schema] } else { inner.into_iter().flat_map(forms).collect() }
}

fn has_type(form: &Value, value: &Value) -> bool {
    let is = |name: &Value| match name.text() {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        _ => true,
    };
    form["type"].as_array().map_or_else(|| is(&form["type"]), |names| names.iter().any(is))
}

fn noun(form: &Value) -> String {
    match (form["title"].as_str(), form["type"].as_str()) {
        _ if form["enum"].is_array() => words::either(form["enum"].items().iter().map(Json::text)),
        (Some(title), _) => title.to_owned(),
        (_, Some("array")) => "a list".to_owned(),
        (_, Some("string")) => "text".to_owned(),
        (_, Some("boolean")) => "true or false".to_owned(),
        (_, Some("integer")) => "a whole number".to_owned(),
        (_, Some("number")) => "a number".to_owned(),
        _ => "a mapping".to_owned(),
    }
}

fn missing<'a>(form: &'a Value, value: &'a Value) -> impl Iterator<Item = &'a str> {
    form["required"].items().iter().map(Json::text).filter(|key| value.get(key).is_none())
}

fn check_members(form: &'static Value, forms: &[&Value], value: &Value) -> Vec<Flaw> {
    let member = |(key, member): (&String, &Value)| match (form["properties"].get(key), &form["additionalProperties"]) {
        (Some(schema), _) => check(schema, member).within(key),
        (None, Value::Bool(false)) => vec![Flaw::new(unknown_key(key, form, forms))].within(key),
        (None, schema) => check(schema, member).within(key),
    };
    let flaws = Vec::from_iter(value.members().flat_map(member));
    if !flaws.is_empty() {
        return flaws;
    }
    if missing(form, value).next().is_some() {
        let keys = forms.iter().filter_map(|form| missing(form, value).next());
        return vec![Flaw::new(format!("{} is missing", words::either(keys.map(|key| format!("`{key}`")))))];
    }
    let verbs = Vec::from_iter(form["oneOf"].items().iter().map(|verb| verb["required"][0].text()));
    match Vec::from_iter(verbs.iter().filter(|verb| value.get(verb).is_some())).as_slice() {
        [] if !verbs.is_empty() => vec![Flaw::new(format!("a step needs one of {}", words::either(verbs)))],
        [one, other, ..] => {
            vec![Flaw::new(format!("`{one}` and `{other}` are two steps: start each with a dash"))]
        }
        _ => Vec::new(),
    }
}

fn unknown_key(key: &str, form: &Value, forms: &[&Value]) -> String {
    let own = Vec::from_iter(form["properties"].members().map(|(key, _)| key.as_str()));
    let step = &SCHEMA["definitions"]["Step"];
    if !std::ptr::eq(form, &*SCHEMA) && step["properties"].get(key).is_some() {
        return format!("`{key}` is a key of a step: put it beside the step's verb");
    }
    let leading = forms.iter().filter_map(|form| form["required"][0].as_str());
    match words::nearest(key, own.iter().copied().chain(leading)) {
        Some(nearest) => format!("unknown key: did you mean {nearest}?"),
        None if ["advance", "wait"].contains(&key) && own.contains(&"sleep") => {
            "unknown key: did you mean sleep?".into()
        }
        None => format!("unknown key: expected {}", words::either(own)),
    }
}

fn scalar_fault(form: &Value, value: &Value) -> Option<String> {
    let number = value.as_f64();
    match (&form["enum"], form["minimum"].as_f64(), form["maximum"].as_f64()) {
        (Value::Array(allowed), ..) if !allowed.contains(value) => {
            Some(words::not_one_of(value.text(), allowed.iter().map(Json::text)))
        }
        (_, Some(min), _) if number < Some(min) => Some(format!("it must be at least {min}")),
        (.., Some(max)) if number > Some(max) => Some(format!("it must be at most {max}")),
        _ if form["title"] == Span::TITLE => time::parse_duration(value.text()).err().map(|it| it.to_string()),
        _ => (form["type"] == "string" && value.text().trim().is_empty()).then(|| "it is empty".to_owned()),
    }
}
