//! Definitions and their objects, through the whole write path.

use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::{Object, Resource, World, conditions, yaml};
use coracle_store::Store;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::DEFINITIONS;
use crate::kind::Subresource;
use crate::outbound::{Destination, Transport};
use crate::subresources::scale;
use crate::{Api, Client, EventType, ListOptions, Outside, Reason, Request, Selection};

const OVENS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ovens.bakery.example}
spec:
  group: bakery.example
  scope: Cluster
  names: {kind: Oven, plural: ovens, shortNames: [ov]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}, scale: {specReplicasPath: .spec.heat, statusReplicasPath: .status.heat}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {heat: {type: integer, maximum: 300}}}
            status: {type: object, default: {heat: 20}, properties: {heat: {type: integer}}}
    - name: v2
      served: true
      storage: false
      selectableFields: [{jsonPath: .spec.degrees}]
      schema:
        openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {degrees: {type: integer}}}}}
";
const SPEC_PROPERTIES: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";

/// A conversion webhook that renames the one field, and notes how many objects each call brought.
#[derive(Default)]
struct Converter(Mutex<Vec<usize>>);

impl Transport for Converter {
    fn post<'a>(&'a self, _: &'a Destination, _: &'a str, body: Vec<u8>) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        let mut review: Value = serde_json::from_slice(&body).unwrap();
        let mut request = review.remove("request");
        let version = request["desiredAPIVersion"].clone();
        let (from, to) = if version == "bakery.example/v2" { ("heat", "degrees") } else { ("degrees", "heat") };
        for object in request.items_at("objects") {
            object["spec"] = json!({to: object["spec"][from]});
            object["apiVersion"] = version.clone();
        }
        self.0.lock().push(request["objects"].items().len());
        review["response"] =
            json!({"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": request["objects"]});
        Box::pin(async move { Ok(review.to_string().into_bytes()) })
    }
}

struct Bakery {
    client: Client,
    store: Store,
    converter: Arc<Converter>,
    definition: Arc<Object>,
}

fn ovens(edit: impl FnOnce(&mut Value)) -> Value {
    let mut definition = yaml::parse(OVENS.as_bytes()).unwrap();
    edit(&mut definition);
    definition
}

fn with_webhook(definition: &mut Value) {
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://localhost/convert"}});
    definition["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
}

fn oven(version: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("bakery.example/{version}"), "kind": "Oven", "metadata": {"name": name}, "spec": spec})
}

impl Bakery {
    async fn open(edit: impl FnOnce(&mut Value)) -> Self {
        let world = World::simulated(1);
        let (store, converter) = (Store::in_memory(&world), Arc::new(Converter::default()));
        let outside = Outside { transport: Some(converter.clone()), ..Outside::default() };
        let client = Client::new(Api::new(&world, store.clone(), outside), "test");
        let definition = client.create(ovens(edit)).await.unwrap();
        Self { client, store, converter, definition }
    }

    async fn add(&self, name: &str, heat: i64) -> Arc<Object> {
        self.client.create(oven("v1", name, json!({"heat": heat}))).await.unwrap()
    }

    fn select(&self, version: &str, fields: &str) -> (Request, Selection) {
        let request = self.client.request_for(&oven(version, "", Value::Null)).unwrap();
        let selection = Selection::parse(&request.kind, "", fields).unwrap();
        (request, selection)
    }

    async fn specs(&self, version: &str, fields: &str) -> Value {
        let (request, selection) = self.select(version, fields);
        let list = self.client.api().list_served(&request, &selection, &ListOptions::default()).await.unwrap();
        list.objects.iter().map(|object| object.to_value().remove("spec")).collect()
    }

    /// The reason of a definition's condition, once all has settled. Null once the definition has gone.
    async fn reason(&self, name: &str, condition: &str) -> Value {
        self.client.api().world().settle().await;
        let definition = self.store.get(&DEFINITIONS.key("", name)).map(|it| it.to_value()).unwrap_or_default();
        conditions::find(&definition["status"], condition).map(|it| it["reason"].clone()).unwrap_or_default()
    }
}

#[tokio::test]
async fn a_definition_is_served_at_once_and_again_after_a_restart() {
    let bakery = Bakery::open(|_| {}).await;
    assert_eq!(bakery.add("a", 200).await.to_value()["status"], json!({"heat": 20}));
    let world = World::simulated(2);
    let reopened = Client::new(Api::new(&world, bakery.store.scratch_copy(&world), Outside::default()), "test");
    let refusal = reopened.create(oven("v1", "b", json!({"heat": 400}))).await.unwrap_err();
    assert_eq!((refusal.reason, &refusal.details["causes"][0]["field"]), (Reason::Invalid, &json!("spec.heat")));
}

#[tokio::test]
async fn a_new_schema_reshapes_what_is_read_and_ends_watches() {
    let bakery = Bakery::open(|_| {}).await;
    let (request, selection) = bakery.select("v1", "");
    let mut watch = bakery.client.api().watch(&request, selection, bakery.store.revision());
    bakery.add("a", 200).await;
    let replace = |it: &mut Value| {
        *it.pointer_mut(SPEC_PROPERTIES).unwrap() = json!({"fuel": {"type": "string", "default": "gas"}})
    };
    bakery.client.edit(&bakery.definition, replace).await.unwrap();
    assert_eq!(bakery.specs("v1", "").await, json!([{"fuel": "gas"}]));
    assert_eq!(watch.next().await.unwrap().unwrap().len(), 1);
    assert!(watch.next().await.unwrap().is_none());
}

#[tokio::test]
async fn a_scale_follows_the_paths_of_the_definition() {
    let bakery = Bakery::open(|_| {}).await;
    let oven = bakery.add("a", 200).await;
    let heat = |scale: &mut Value| scale.at("spec").set("replicas", 250);
    let oven = bakery.client.edit_subresource(&oven, Some(Subresource::Scale), heat).await.unwrap();
    assert_eq!((&oven.to_value()["spec"], oven.meta.generation), (&json!({"heat": 250}), 2));
    assert_eq!(scale::served(&bakery.select("v1", "").0.kind, &oven).unwrap()["status"], json!({"replicas": 20}));
}

#[tokio::test]
async fn a_webhook_converts_writes_whole_lists_and_watches() {
    let bakery = Bakery::open(with_webhook).await;
    let (request, selection) = bakery.select("v2", "spec.degrees=100");
    let mut watch = bakery.client.api().watch(&request, selection, bakery.store.revision());
    bakery.add("a", 200).await;
    bakery.client.create(oven("v2", "b", json!({"degrees": 100}))).await.unwrap();
    assert_eq!(std::mem::take(&mut *bakery.converter.0.lock()), [1, 1]);

    assert_eq!(bakery.specs("v1", "").await, json!([{"heat": 200}, {"heat": 100}]));
    assert_eq!(bakery.specs("v2", "spec.degrees=200").await, json!([{"degrees": 200}]));
    assert_eq!(*bakery.converter.0.lock(), [2]);
    let events = watch.next().await.unwrap().unwrap();
    let seen = Vec::from_iter(events.iter().map(|(event, it)| (*event, it.name().as_str(), it.api_version.as_str())));
    assert_eq!(seen, [(EventType::Added, "b", "bakery.example/v2")]);
}

#[tokio::test]
async fn a_deleted_definition_waits_for_its_objects_and_frees_its_names() {
    let bakery = Bakery::open(|_| {}).await;
    let rival = ovens(|rival| {
        rival["metadata"]["name"] = "kilns.bakery.example".into();
        rival["spec"]["names"] = json!({"kind": "Kiln", "plural": "kilns", "shortNames": ["ov"]});
    });
    bakery.client.create(rival).await.unwrap();
    assert_eq!(bakery.reason("kilns.bakery.example", "NamesAccepted").await, "ShortNamesConflict");
    assert!(bakery.client.api().catalog().by_type("bakery.example/v1", "Kiln").is_none());

    let (_, held) = (bakery.add("a", 1).await, bakery.add("b", 2).await);
    bakery.client.edit(&held, |it| it.at("metadata").push_to("finalizers", "a/b")).await.unwrap();
    bakery.client.delete(&bakery.definition).await.unwrap();
    assert_eq!(bakery.reason("ovens.bakery.example", "Terminating").await, "InstanceDeletionInProgress");
    assert_eq!(bakery.specs("v1", "").await, json!([{"heat": 2}]));
    assert_eq!(bakery.client.create(oven("v1", "c", json!({}))).await.unwrap_err().reason, Reason::Forbidden);

    bakery.client.edit(&held, |it| drop(it.at("metadata").remove("finalizers"))).await.unwrap();
    assert_eq!(bakery.reason("ovens.bakery.example", "Terminating").await, Value::Null);
    assert_eq!(bakery.reason("kilns.bakery.example", "Established").await, "InitialNamesAccepted");
    assert!(bakery.client.api().catalog().by_type("bakery.example/v1", "Oven").is_none());
}

#[tokio::test]
async fn a_definition_cannot_shadow_a_built_in_kind() {
    let bakery = Bakery::open(|definition| {
        definition["metadata"]["name"] = Resource::INSTANCE_GROUPS.as_str().into();
        definition["spec"]["group"] = "coracle.dev".into();
        definition["spec"]["names"]["plural"] = "instancegroups".into();
    })
    .await;
    let group = json!({"apiVersion": "coracle.dev/v1alpha1", "kind": "InstanceGroup", "metadata": {"name": "a"}});
    let group = bakery.client.create(group).await.unwrap();
    bakery.client.delete(&bakery.definition).await.unwrap();
    assert_eq!(bakery.reason(bakery.definition.name(), "Terminating").await, Value::Null);
    assert!(bakery.store.get(&group.key).is_some());
}

#[tokio::test]
async fn a_schema_must_be_structural_and_its_defaults_valid() {
    let bakery = Bakery::open(|_| {}).await;
    for (property, blamed) in [
        (json!({}), "type"),
        (json!({"type": "array"}), "items"),
        (json!({"type": "string", "pattern": "("}), "pattern"),
        (json!({"type": "string", "anyOf": [{"type": "string"}]}), "anyOf[0].type"),
        (json!({"type": "string", "$ref": "a"}), "$ref"),
        (json!({"type": "integer", "default": 0, "minimum": 1}), "default"),
        (json!({"type": "object", "default": {"unknown": 1}}), "default"),
        (json!({"type": "object", "x-kubernetes-embedded-resource": true}), "properties"),
        (
            json!({"type": "array", "items": {"type": "object"}, "x-kubernetes-list-type": "map"}),
            "x-kubernetes-list-map-keys",
        ),
    ] {
        let edit = |it: &mut Value| it.pointer_mut(SPEC_PROPERTIES).unwrap().set("a", property.clone());
        let causes = bakery.client.edit(&bakery.definition, edit).await.unwrap_err().details.remove("causes");
        let expected = format!("spec.versions[0].schema.openAPIV3Schema.properties[spec].properties[a].{blamed}");
        assert_eq!(Vec::from_iter(causes.items().iter().map(|cause| cause["field"].text())), [expected]);
    }
}
