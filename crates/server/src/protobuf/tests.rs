//! The codec against known bytes, seeded objects of every shape, and garbage.

use coracle_model::schema::{Alternative, Shape, conform};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use serde_json::{Map, json};

use super::*;

/// Between them, these have every shape and every option of a field.
const KINDS: [(&str, &str); 10] = [
    ("v1", "PodList"),
    ("v1", "Secret"),
    ("v1", "Event"),
    ("v1", "Status"),
    ("v1", "APIResourceList"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "ControllerRevision"),
    ("authentication.k8s.io/v1", "TokenReview"),
    ("resource.k8s.io/v1", "ResourceSlice"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
];

fn random_value(shape: &Shape, chance: &mut ChaCha8Rng, depth: u32) -> Value {
    let choices = match shape {
        Shape::Bool => json!([false, true]),
        Shape::Int32 => json!([0, 1, -1, i32::MAX, i32::MIN]),
        Shape::Int64 => json!([0, 300, i64::MAX, i64::MIN]),
        Shape::Double => json!([0, -1.5, 1e300]),
        Shape::String => json!(["", "a", "é".repeat(100)]),
        Shape::Bytes => json!(["", "AP8="]),
        Shape::Time => json!([null, "1970-01-01T00:00:00Z", "1969-01-01T00:00:01Z", "9999-12-31T23:59:59Z"]),
        Shape::MicroTime => json!([null, "2026-01-01T00:00:00.000001Z", "1969-12-31T23:59:59.250000Z"]),
        Shape::Quantity => json!(["0", "100m", "1Gi"]),
        Shape::IntOrString => json!([0, -80, "", "25%"]),
        Shape::Opaque(_) => json!([null, {}, {"a": [1, null]}, 0]),
        Shape::SchemaOr(_, Alternative::Bool) => json!([true, false, {}, {"type": "string"}]),
        Shape::SchemaOr(_, Alternative::Schemas) => json!([{}, [{"type": "string"}, {}]]),
        Shape::SchemaOr(_, Alternative::Strings) => json!([{"type": "string"}, ["a", ""]]),
        Shape::List(element) => return (0..2).map(|_| random_value(element, chance, depth)).collect(),
        Shape::Map(element) => {
            return ["", "k"].map(|key| (key, random_value(element, chance, depth))).into_iter().collect();
        }
        Shape::Message(message) => {
            let mut object = Map::new();
            for field in message.fields().iter().filter(|field| field.number != 0) {
                if chance.random_ratio(4, 4 + depth * depth) && depth < 7 {
                    object.insert(field.name.to_owned(), random_value(&field.shape, chance, depth + 1));
                }
            }
            return object.into();
        }
    };
    choices.as_array().unwrap().choose(chance).unwrap().clone()
}

fn random_objects(seed: u64) -> [(&'static Message, Value); 10] {
    let mut chance = ChaCha8Rng::seed_from_u64(seed);
    KINDS.map(|(api_version, kind)| {
        let message = message_for(api_version, kind).unwrap();
        let mut object = random_value(&Shape::Message(message), &mut chance, 0);
        (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
        conform(message, &mut object).unwrap();
        (message, object)
    })
}

fn envelope(api_version: &str, kind: &str, body: &[u8]) -> Vec<u8> {
    let mut out = Writer::default();
    out.unframed(MAGIC);
    out.nested(1, |out| {
        out.text(1, api_version);
        out.text(2, kind);
    });
    out.bytes(2, body);
    out.into_bytes()
}

#[test]
fn fields_that_are_not_pointers_are_sent_even_when_empty() {
    let bytes = b"k8s\0\n\x0f\n\x02v1\x12\tConfigMap\x12\x1b\
        \n\x11\n\x01a\x12\0\x1a\0\x22\0\x2a\0\x32\0\x38\0\x42\0\x12\x06\n\x01k\x12\x01v\x1a\0\x22\0";
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": "v"}});
    assert_eq!(encode(&object).unwrap(), bytes);
    assert_eq!(decode(bytes).unwrap(), object);
}

#[test]
fn objects_survive_a_round_trip() {
    for (message, object) in (0..20).flat_map(random_objects) {
        let mut decoded = decode(&encode(&object).unwrap()).unwrap();
        assert_eq!(conform(message, &mut decoded), Ok(Vec::new()));
        assert_eq!(decoded, object);
    }
}

#[test]
fn damaged_bodies_are_refused_or_hold_only_known_fields() {
    let mut chance = ChaCha8Rng::seed_from_u64(0);
    let mut refused = 0;
    for (message, object) in random_objects(0) {
        let intact = encode(&object).unwrap();
        for _ in 0..100 {
            let mut damaged = intact.clone();
            damaged[chance.random_range(0..intact.len())] = chance.random();
            match decode(&damaged) {
                Ok(mut decoded) => assert_eq!(conform(message, &mut decoded).unwrap_or_default(), [""; 0]),
                Err(_) => refused += 1,
            }
        }
        assert_eq!(decode(&intact[..intact.len() - 5]), Err(ProtobufError::Malformed));
    }
    assert!(refused > 100);
}

#[test]
fn unknown_fields_are_skipped_and_packed_lists_are_read() {
    let pod = envelope("v1", "Pod", b"\xf8\x07\x01\x12\x06\x72\x04\x22\x02\x01\x02");
    assert_eq!(decode(&pod).unwrap()["spec"], json!({"securityContext": {"supplementalGroups": [1, 2]}}));
}

#[test]
fn a_list_of_verbs_is_boxed_but_one_of_validation_rules_is_not() {
    let resources = envelope("v1", "APIResourceList", b"\x12\x07\x22\x05\n\x03get");
    assert_eq!(decode(&resources).unwrap()["resources"], json!([{"verbs": ["get"]}]));
    let body = b"\x12\x0f\x3a\x0d\x22\x0b\n\x09\xe2\x02\x06\n\x04true";
    let definition = decode(&envelope("apiextensions.k8s.io/v1", "CustomResourceDefinition", body)).unwrap();
    let schema = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    assert_eq!(schema["x-kubernetes-validations"], json!([{"rule": "true"}]));
}

#[test]
fn deep_nesting_is_refused() {
    let wrap = |inner: Vec<u8>, number| {
        let mut out = Writer::default();
        out.bytes(number, &inner);
        out.into_bytes()
    };
    // `not` within `not`, inside spec.versions[0].schema.openAPIV3Schema.
    let body = std::iter::repeat_n(28, 2000).chain([1, 4, 7, 2]).fold(Vec::new(), wrap);
    let definition = envelope("apiextensions.k8s.io/v1", "CustomResourceDefinition", &body);
    assert_eq!(decode(&definition), Err(ProtobufError::TooDeep));

    let json = ["[", "]"].map(|bracket| bracket.repeat(125)).concat();
    let revision = envelope("apps/v1", "ControllerRevision", &[1, 2].into_iter().fold(json.into_bytes(), wrap));
    assert_eq!(decode(&revision), Err(ProtobufError::TooDeep));
}

#[test]
fn what_has_no_encoding_is_refused() {
    assert_eq!(decode(b"{}"), Err(ProtobufError::NoEnvelope));
    assert!(supports("meta.k8s.io/v1", "PartialObjectMetadata") && !supports("coracle.dev/v1alpha1", "Cluster"));
    assert!(matches!(decode(&envelope("v9", "Pod", b"")), Err(ProtobufError::UnsupportedKind { .. })));
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": 1}});
    assert_eq!(encode(&pod), Err(ProtobufError::InvalidField("nodeName")));
}

#[test]
fn a_watch_event_is_its_length_then_its_type_and_object() {
    let object = json!({"apiVersion": "v1", "kind": "Status", "code": 410});
    let frame = encode_watch_event("ERROR", &object).unwrap();
    let (length, event) = frame.split_first_chunk().unwrap();
    assert_eq!(u32::from_be_bytes(*length) as usize, event.len());
    assert_eq!(Records::last_bytes(event, 1).unwrap(), b"ERROR");
    assert_eq!(Records::last_bytes(Records::last_bytes(event, 2).unwrap(), 1).unwrap(), encode(&object).unwrap());
}
