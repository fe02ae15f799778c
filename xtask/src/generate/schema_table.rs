//! Joins upstream's Go structs with its OpenAPI schemas into the table that `coracle_model::schema` reads.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

use super::go_types::{GoField, GoProgram, GoType};

const META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1";

/// Served on request, yet absent from the OpenAPI documents.
const METADATA_KINDS: [&str; 2] = ["PartialObjectMetadata", "PartialObjectMetadataList"];

/// The structs with a JSON form of their own, which the table treats as basic types.
fn basic_type(name: &str) -> Option<&'static str> {
    Some(match split(name).1 {
        "Time" => "time",
        "MicroTime" => "microtime",
        "Quantity" => "quantity",
        "IntOrString" => "intorstring",
        "RawExtension" => "raw",
        "FieldsV1" => "fieldset",
        "JSON" => "json",
        "JSONSchemaPropsOrArray" => "schemaorarray",
        "JSONSchemaPropsOrBool" => "schemaorbool",
        "JSONSchemaPropsOrStringArray" => "schemaorstrings",
        _ => return None,
    })
}

/// Renders every message in `schemas`, and every struct that they embed.
pub fn render(program: &GoProgram, schemas: &Map<String, Value>) -> Result<String> {
    let structs: BTreeMap<_, _> = program.structs().into_iter().map(|(name, at)| (openapi_name(&name), at)).collect();
    // An embedded struct has no schema: its properties are in the schema of the message that embeds it.
    let mut pending: Vec<(String, &Value)> = METADATA_KINDS.map(|kind| (format!("{META}.{kind}"), &Value::Null)).into();
    pending.extend(schemas.iter().map(|(name, schema)| (name.clone(), schema)));
    let mut messages = BTreeMap::new();
    while let Some((name, schema)) = pending.pop() {
        if basic_type(&name).is_some() || messages.contains_key(&name) {
            continue;
        }
        let at = structs.get(&name).with_context(|| format!("kube-apiserver has no struct for {name}"))?;
        let mut header = name.clone();
        let mut lines = String::new();
        for field in program.fields(*at).with_context(|| name.clone())? {
            match (&field.go_type, field.tag("json").first()) {
                _ if field.name == "TypeMeta" => header += &format!(" kind={}", api_version(&name, schema)?),
                (GoType::Struct(embedded), Some(&"")) => {
                    let embedded = openapi_name(embedded);
                    lines += &format!("  - {} {} inline\n", number(&field)?, reference(&name, &embedded));
                    let schema = schemas.get(&embedded).unwrap_or(schema);
                    pending.push((embedded, schema));
                }
                _ => lines += &field_line(&name, &field, schema)?,
            }
        }
        if schemas.get(&name).is_some_and(|own| own["x-kubernetes-map-type"] == "atomic") {
            header += " atomic";
        }
        messages.insert(name, format!("{header}\n{lines}"));
    }
    Ok(messages.into_values().collect())
}

fn api_version(name: &str, schema: &Value) -> Result<String> {
    Ok(match schema["x-kubernetes-group-version-kind"].as_array().map(Vec::as_slice) {
        Some([only]) => {
            let text = |key: &str| only[key].as_str().unwrap_or_default();
            format!("{}/{}", text("group"), text("version")).trim_start_matches('/').to_owned()
        }
        Some(_) => "*".to_owned(),
        None if METADATA_KINDS.contains(&split(name).1) => "meta.k8s.io/v1".to_owned(),
        None => bail!("{name} has a kind but no group and version"),
    })
}

fn field_line(message: &str, field: &GoField, schema: &Value) -> Result<String> {
    let json = field.tag("json");
    let name = *json.first().with_context(|| format!("{message}.{} has no JSON name", field.name))?;
    let property = &schema["properties"][name];
    let always = !json.contains(&"omitempty");
    let mut words = vec![name.to_owned(), number(field)?.to_owned(), type_text(message, &field.go_type)];
    let switches = [
        ("always", always),
        ("omitzero", json.contains(&"omitzero")),
        ("required", schema["required"].as_array().is_some_and(|names| names.iter().any(|each| each == name))),
        ("boxed", is_boxed(&field.go_type)),
        // Upstream's conversion code does this, so no tag tells of it.
        ("stamped", name == "volumeClaimTemplates"),
    ];
    words.extend(switches.iter().filter(|(_, on)| *on).map(|(word, _)| (*word).to_owned()));

    let default = &property["default"];
    let is_zero = [Value::from(""), 0.into(), false.into()].contains(default);
    let implied = default.is_object() || always && is_zero && matches!(field.go_type, GoType::Scalar(_));
    let members = [property, &property["items"], &property["additionalProperties"]].map(|each| &each["enum"]);
    let settings = [
        ("default", if default.is_null() || implied { String::new() } else { default.to_string() }),
        ("list", join(&property["x-kubernetes-list-type"], "")),
        ("keys", join(&property["x-kubernetes-list-map-keys"], ",")),
        ("map", join(&property["x-kubernetes-map-type"], "")),
        ("patch", field.tag("patchStrategy").join(",")),
        ("mergekey", field.tag("patchMergeKey").join(",")),
        ("enum", members.map(|members| join(members, "|")).concat()),
    ];
    words.extend(settings.iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| format!("{key}={value}")));
    Ok(format!("  {}\n", words.join(" ")))
}

/// Upstream gives a named list of strings a message of its own, but not a named list of structs.
fn is_boxed(go_type: &GoType) -> bool {
    matches!(go_type, GoType::Slice { named: true, element } if matches!(**element, GoType::Scalar("string")))
}

fn number<'a>(field: &GoField<'a>) -> Result<&'a str> {
    field.tag("protobuf").get(1).copied().with_context(|| format!("{} has no protobuf number", field.name))
}

fn join(strings: &Value, separator: &str) -> String {
    match strings {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(separator),
        single => single.as_str().unwrap_or_default().to_owned(),
    }
}

fn type_text(message: &str, go_type: &GoType) -> String {
    match go_type {
        GoType::Scalar(name) => (*name).to_owned(),
        GoType::Pointer(inner) => format!("*{}", type_text(message, inner)),
        GoType::Slice { element, .. } if matches!(**element, GoType::Scalar("byte")) => "bytes".to_owned(),
        GoType::Slice { element, .. } => format!("[]{}", type_text(message, element)),
        GoType::Map(value) => format!("{{}}{}", type_text(message, value)),
        GoType::Struct(name) => reference(message, &openapi_name(name)),
    }
}

/// How the message `from` writes the type `to`: bare within a package, otherwise after its group and version.
fn reference(from: &str, to: &str) -> String {
    let (package, name) = split(to);
    match basic_type(to) {
        Some(basic) => basic.to_owned(),
        None if split(from).0 == package => name.to_owned(),
        None => {
            let (rest, version) = split(package);
            format!("{}.{version}.{name}", split(rest).1)
        }
    }
}

fn split(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or(("", name))
}

fn openapi_name(go_name: &str) -> String {
    go_name.replacen("k8s.io", "io.k8s", 1).replace('/', ".")
}
