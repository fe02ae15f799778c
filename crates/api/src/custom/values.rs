//! Checks a value against the OpenAPI keywords of its schema.

use coracle_model::json::Json;
use serde_json::{Number, Value};

use super::lists;
use super::schema::{Limits, Schema};
use crate::validation::{Fault, Field, FieldError};

/// What an update leaves as it was in `old` passes, so that a stricter schema does not freeze the objects before it.
pub fn validate(schema: &Schema, field: Field, old: Option<&Value>) {
    if old == Some(field.value) {
        return;
    }
    validate_type(schema, field);
    if !field.is_null() {
        validate_alternatives(schema, field);
    }
    match field.value {
        Value::String(text) => validate_text(schema, field, text),
        Value::Number(number) => validate_number(schema, field, number),
        Value::Array(items) => {
            if let Some(item_schema) = &schema.items {
                let predecessor = lists::predecessors(schema, old);
                field.each().for_each(|item| validate(item_schema, item, predecessor(item.value)));
            }
            validate_count(schema.item_count, field, items.len(), "items");
        }
        Value::Object(members) => {
            validate_count(schema.property_count, field, members.len(), "properties");
            validate_members(schema, field, old);
        }
        Value::Null | Value::Bool(_) => {}
    }
    if !schema.allowed.is_empty() && !schema.allowed.iter().any(|allowed| is_same(allowed, field.value)) {
        let spell = |allowed: &Value| format!("{:?}", allowed.as_str().map_or(allowed.to_string(), str::to_owned));
        let allowed = Vec::from_iter(schema.allowed.iter().map(spell)).join(", ");
        field.report(Fault::NotSupported, Some(field.value.clone()), format_args!("supported values: {allowed}"));
    }
}

fn is_same(allowed: &Value, value: &Value) -> bool {
    !value.is_null() && (allowed == value || allowed.is_f64() && allowed.as_f64() == value.as_f64())
}

fn validate_type(schema: &Schema, field: Field) {
    let found = match field.value {
        Value::Null if schema.nullable => return,
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let expected = if schema.int_or_string { "integer,string" } else { &schema.value_type };
    if !(expected.is_empty() || expected.contains(found) || (expected, found) == ("number", "integer")) {
        wrong_type(field, expected, found);
    }
}

fn wrong_type(field: Field, expected: &str, found: &str) {
    let detail = format!("{} in body must be of type {expected}: {found:?}", field.path());
    field.report(Fault::TypeInvalid, Some(found.into()), detail);
}

fn should(field: Field, shown: impl Into<Value>, expectation: std::fmt::Arguments) {
    field.invalid_value(shown, format_args!("{} in body should {expectation}", field.path()));
}

fn validate_text(schema: &Schema, field: Field, text: &str) {
    let length = || text.chars().count() as i64;
    if let Some(max) = schema.length.max.filter(|&max| length() > max) {
        field.report(Fault::TooLong, None, format_args!("may not be more than {max} byte{}", plural(max)));
    } else if let Some(min) = schema.length.min.filter(|&min| length() < min) {
        should(field, text, format_args!("be at least {min} chars long"));
    } else if let Some(pattern) = schema.pattern.as_ref().filter(|pattern| !pattern.matches(text)) {
        should(field, text, format_args!("match '{}'", pattern.source));
    }
    if let Some(format) = schema.format.as_ref().filter(|format| !format.admits(text)) {
        wrong_type(field, &format.name, text);
    }
}

fn validate_number(schema: &Schema, field: Field, number: &Number) {
    let value = number.as_f64().unwrap_or_default();
    // Upstream compares an integer with the whole part of each keyword.
    let operand = |keyword: f64| if number.is_i64() { keyword.trunc() } else { keyword };
    match schema.multiple_of.map(operand) {
        Some(factor) if factor <= 0.0 => {
            let detail = format!("factor MultipleOf declared for {} must be positive: {factor}", field.path());
            field.invalid_value(factor as i64, detail);
        }
        Some(factor) if !is_multiple(number, factor) => {
            should(field, number.clone(), format_args!("be a multiple of {factor}"));
        }
        _ => {}
    }
    for (bound, sign, relation) in [(schema.minimum, 1.0, "greater than"), (schema.maximum, -1.0, "less than")] {
        let Some(bound) = bound else { continue };
        let limit = operand(bound.value);
        if value * sign < limit * sign || bound.exclusive && value == limit {
            let or_equal = if bound.exclusive { "" } else { " or equal to" };
            should(field, number.clone(), format_args!("be {relation}{or_equal} {limit}"));
        }
    }
}

fn is_multiple(number: &Number, factor: f64) -> bool {
    const TOLERANCE: f64 = 1e-9;
    if let Some(integer) = number.as_i64() {
        return integer.checked_rem(factor as i64) == Some(0);
    }
    let quotient = number.as_f64().unwrap_or_default() / factor;
    (quotient - quotient.round()).abs() <= TOLERANCE * quotient.abs()
}

fn validate_count(limits: Limits, field: Field, count: usize, noun: &str) {
    if let Some(min) = limits.min.filter(|&min| (count as i64) < min) {
        should(field, count, format_args!("have at least {min} {noun}"));
    }
    if let Some(max) = limits.max.filter(|&max| count as i64 > max) {
        field.report(Fault::TooMany, Some(count.into()), format_args!("must have at most {max} item{}", plural(max)));
    }
}

fn plural(count: i64) -> &'static str {
    if count == 1 { "" } else { "s" }
}

fn validate_members(schema: &Schema, object: Field, old: Option<&Value>) {
    for (name, _) in object.value.members() {
        if schema.is_closed {
            object.invalid_value(name.as_str(), format!("{}.{name} in body is a forbidden property", object.path()));
        } else if let Some(member) = schema.member(name) {
            validate(member, object.member(name), old.and_then(|old| old.get(name)));
        }
    }
    let missing = schema.required.iter().filter(|name| object.value.get(name).is_none());
    missing.for_each(|name| object.member(name).required(""));
}

fn validate_alternatives(schema: &Schema, field: Field) {
    let attempt = |schema: &Schema| field.trial(|| validate(schema, field, None));
    let attempts = |schemas: &[Schema]| Vec::from_iter(schemas.iter().map(attempt));
    let passes = |attempts: &[Vec<FieldError>]| attempts.iter().filter(|errors| errors.is_empty()).count();
    let blame_nearest =
        |attempts: Vec<Vec<_>>| field.adopt(attempts.into_iter().min_by_key(Vec::len).unwrap_or_default());
    let must = |demand: &str| field.nowhere().invalid_value("", format_args!("{:?} must {demand}", field.path()));

    let any = attempts(&schema.any_of);
    if !any.is_empty() && passes(&any) == 0 {
        must("validate at least one schema (anyOf)");
        blame_nearest(any);
    }
    let one = attempts(&schema.one_of);
    if !one.is_empty() && passes(&one) != 1 {
        let found = match passes(&one) {
            0 => "none valid".to_owned(),
            count => format!("{count} valid alternatives"),
        };
        must(&format!("validate one and only one schema (oneOf). Found {found}"));
        blame_nearest(one);
    }
    let all = attempts(&schema.all_of);
    if passes(&all) < all.len() {
        let remark = if passes(&all) == 0 { ". None validated" } else { "" };
        field.adopt(all.concat());
        must(&format!("validate all the schemas (allOf){remark}"));
    }
    if schema.not.as_ref().is_some_and(|schema| attempt(schema).is_empty()) {
        must("not validate the schema (not)");
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::validation::Findings;

    fn errors(schema: Value, value: Value, old: Option<Value>) -> Vec<String> {
        let schema = Schema::new(&json!({"properties": {"a": schema}}));
        let old = old.map(|old| json!({"a": old}));
        let errors = Findings::of(&json!({"a": value}), |object| validate(&schema, object, old.as_ref()));
        errors.iter().map(FieldError::to_string).collect()
    }

    #[test]
    fn each_keyword_has_upstreams_words() {
        for (schema, value, expected) in [
            (
                json!({"type": "string"}),
                json!(1),
                r#"a: Invalid value: "integer": a in body must be of type string: "integer""#,
            ),
            (json!({"maxLength": 1}), json!("éé"), "a: Too long: may not be more than 1 byte"),
            (json!({"pattern": "^x"}), json!("y"), r#"a: Invalid value: "y": a in body should match '^x'"#),
            (json!({"enum": ["x", 1]}), json!(2), r#"a: Unsupported value: 2: supported values: "x", "1""#),
            (json!({"minimum": 1}), json!(0), "a: Invalid value: 0: a in body should be greater than or equal to 1"),
            (
                json!({"maximum": 1, "exclusiveMaximum": true}),
                json!(1),
                "a: Invalid value: 1: a in body should be less than 1",
            ),
            (json!({"multipleOf": 0.1}), json!(0.35), "a: Invalid value: 0.35: a in body should be a multiple of 0.1"),
            (json!({"maxItems": 0}), json!([1]), "a: Too many: 1: must have at most 0 items"),
            (json!({"required": ["b"]}), json!({}), "a.b: Required value"),
            (json!({"not": {}}), json!(1), r#"<nil>: Invalid value: "": "a" must not validate the schema (not)"#),
        ] {
            assert_eq!(errors(schema, value, None), [expected]);
        }
        assert_eq!(errors(json!({"type": "number", "multipleOf": 0.1}), json!(0.3), None), [""; 0]);
    }

    #[test]
    fn an_update_answers_only_for_what_it_changes() {
        let list = |list_type| {
            let items = json!({"properties": {"size": {"minimum": 5}}});
            json!({"x-kubernetes-list-type": list_type, "x-kubernetes-list-map-keys": ["name"], "items": items})
        };
        let old = json!([{"name": "x", "size": 1}]);
        let new = json!([{"name": "y", "size": 5}, {"name": "x", "size": 1}]);
        assert_eq!(errors(list("map"), new.clone(), Some(old.clone())).len(), 0);
        assert_eq!(errors(list("atomic"), old.clone(), Some(old.clone())).len(), 0);
        assert_eq!(errors(list("atomic"), new, Some(old)).len(), 1);
    }
}
