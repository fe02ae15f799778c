//! Ownership through the whole write path. The expected entries and messages are upstream's.

mod properties;

use std::sync::Arc;
use std::time::Duration;

use coracle_model::json::Json;
use coracle_model::{Object, Resource, World, yaml};
use coracle_store::Store;
use serde_json::{Value, json};

use super::set;
use crate::kind::Subresource;
use crate::{Api, Client, DeleteOptions, Mutation, Outside, Patch, Reason, Result};

/// A cluster, and the name of one object in it.
struct Subject {
    api: Arc<Api>,
    resource: Resource,
}

impl Subject {
    async fn new(resource: Resource) -> Self {
        let world = World::simulated(1);
        let api = Api::new(&world, Store::in_memory(&world), Outside::default());
        for (kind, name) in [("Namespace", "default"), ("ServiceAccount", "default")] {
            let manifest = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
            Client::new(api.clone(), "test").create(manifest).await.unwrap();
        }
        Self { api, resource }
    }

    /// Each write comes a second after the last.
    async fn write(&self, manager: &str, through: Option<Subresource>, mutation: Mutation<'_>) -> Result<Arc<Object>> {
        self.api.world().advance(Duration::from_secs(1)).await;
        let request = Client::new(self.api.clone(), manager).request(&self.resource.key("default", "web"))?;
        Ok(self.api.update(&request.with_subresource(through), mutation).await?.object)
    }

    async fn apply(&self, manager: &str, manifest: Value) -> Result<Arc<Object>> {
        self.write(manager, None, Mutation::Apply { manifest, force: false }).await
    }

    async fn force(&self, manager: &str, manifest: Value) -> Arc<Object> {
        self.write(manager, None, Mutation::Apply { manifest, force: true }).await.unwrap()
    }

    async fn patch(&self, manager: &str, patch: Value) -> Arc<Object> {
        self.write(manager, None, Mutation::Patch(Patch::Merge(patch))).await.unwrap()
    }
}

fn config_map(data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": data})
}

fn deployment(containers: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": containers}});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
}

/// `manager: path path…` for each entry.
fn owners(object: &Object) -> Vec<String> {
    let entries = super::entry::decode(object.managed_fields());
    entries.iter().map(|entry| format!("{}: {}", entry.manager, set::paths(&entry.fields).join(" "))).collect()
}

#[tokio::test]
async fn a_create_owns_what_it_sent_and_its_defaults_but_not_what_admission_adds() {
    let pod = Subject::new(Resource::PODS).await;
    let manifest = "{apiVersion: v1, kind: Pod, metadata: {name: web, finalizers: [a.b/c]}, status: {phase: Running},
        spec: {containers: [{name: c, image: i, ports: [{containerPort: 80}]}]}}";
    let client = Client::new(pod.api.clone(), "maker");
    let created = client.create(yaml::parse(manifest.as_bytes()).unwrap()).await.unwrap();
    let port = json!({".": {}, "f:containerPort": {}, "f:protocol": {}});
    let fields = json!({
        "f:metadata": {"f:finalizers": {".": {}, r#"v:"a.b/c""#: {}}},
        "f:spec": {
            "f:containers": {r#"k:{"name":"c"}"#: {
                ".": {}, "f:image": {}, "f:imagePullPolicy": {}, "f:name": {}, "f:resources": {},
                "f:ports": {".": {}, r#"k:{"containerPort":80,"protocol":"TCP"}"#: port},
                "f:terminationMessagePath": {}, "f:terminationMessagePolicy": {},
            }},
            "f:dnsPolicy": {}, "f:enableServiceLinks": {}, "f:restartPolicy": {}, "f:schedulerName": {},
            "f:securityContext": {}, "f:terminationGracePeriodSeconds": {},
        },
    });
    let metadata = &created.to_served_value()["metadata"];
    let entry = json!({
        "manager": "maker", "operation": "Update", "apiVersion": "v1", "time": metadata["creationTimestamp"],
        "fieldsType": "FieldsV1", "fieldsV1": fields,
    });
    assert_eq!(metadata["managedFields"], json!([entry]));

    client.bind(&created, "node").await.unwrap();
    let marked = client.delete_with(&created, DeleteOptions::default()).await.unwrap().object;
    assert_eq!(marked.managed_fields(), created.managed_fields(), "binding and deleting keep the entries");
}

#[tokio::test]
async fn a_conflict_lists_every_owner_and_force_takes_their_fields() {
    let map = Subject::new(Resource::CONFIG_MAPS).await;
    map.apply("first", config_map(json!({"a": "1", "b": "1", "c": "1"}))).await.unwrap();
    map.patch("editor", json!({"data": {"b": "2"}})).await;

    let wanted = config_map(json!({"a": "3", "b": "3", "c": "1"}));
    let refusal = map.apply("second", wanted.clone()).await.unwrap_err();
    assert_eq!(
        refusal.message,
        "Apply failed with 2 conflicts: conflicts with \"editor\" using v1:\n- .data.b\nconflicts with \"first\":\n- .data.a"
    );
    let cause = json!({"reason": "FieldManagerConflict", "message": "conflict with \"first\"", "field": ".data.a"});
    assert_eq!((refusal.reason, &refusal.details["causes"][1]), (Reason::Conflict, &cause));
    assert_eq!(owners(&*map.force("second", wanted).await), ["first: .data.c", "second: .data.a .data.b .data.c"]);
}

#[tokio::test]
async fn a_field_goes_when_its_last_owner_stops_applying_it() {
    let map = Subject::new(Resource::CONFIG_MAPS).await;
    map.apply("first", config_map(json!({"kept": "1", "shared": "1", "own": "1"}))).await.unwrap();
    map.apply("second", config_map(json!({"shared": "1"}))).await.unwrap();
    let object = map.apply("first", config_map(json!({"kept": "1"}))).await.unwrap();
    assert_eq!(object.to_value()["data"], json!({"kept": "1", "shared": "1"}));
}

#[tokio::test]
async fn applied_items_take_the_manifests_order_and_others_keep_their_place() {
    let web = Subject::new(Resource::DEPLOYMENTS).await;
    let named = |names: &str| deployment(names.split(' ').map(|name| json!({"name": name, "image": "i"})).collect());
    web.apply("first", named("a b c")).await.unwrap();
    let object = web.apply("second", named("c d a")).await.unwrap().to_value();
    let containers = object["spec"]["template"]["spec"]["containers"].items();
    assert_eq!(Vec::from_iter(containers.iter().map(|container| container["name"].text())), ["b", "c", "d", "a"]);
}

#[tokio::test]
async fn each_endpoint_owns_only_what_it_can_change() {
    let web = Subject::new(Resource::DEPLOYMENTS).await;
    let mut manifest = deployment(json!([{"name": "c", "image": "i"}]));
    manifest.set("status", json!({"replicas": 1}));
    web.apply("author", manifest.clone()).await.unwrap();
    let status = Mutation::Apply { manifest: manifest.clone(), force: false };
    web.write("controller", Some(Subresource::Status), status).await.unwrap();
    let scale = Mutation::Patch(Patch::Merge(json!({"spec": {"replicas": 5}})));
    let owners = owners(&web.write("autoscaler", Some(Subresource::Scale), scale).await.unwrap());
    assert!(!owners[0].contains("replicas"), "{owners:?}");
    assert_eq!(owners[1..], ["controller: .status.replicas", "autoscaler: .spec.replicas"]);
    let conflict = r#"conflict with "autoscaler" with subresource "scale" using apps/v1: .spec.replicas"#;
    assert!(web.apply("author", manifest).await.unwrap_err().message.ends_with(conflict));
}

#[tokio::test]
async fn cleared_entries_stay_away_until_the_next_apply() {
    for cleared in [json!([]), json!([{}])] {
        let map = Subject::new(Resource::CONFIG_MAPS).await;
        map.apply("first", config_map(json!({"a": "1"}))).await.unwrap();
        map.patch("editor", json!({"metadata": {"managedFields": cleared}})).await;
        assert_eq!(map.patch("editor", json!({"data": {"a": "2"}})).await.managed_fields(), None);
        let object = map.apply("first", config_map(json!({"b": "1"}))).await.unwrap();
        assert_eq!(owners(&object), ["first: .data.b", "before-first-apply: .data .data.a"]);
    }
}

#[tokio::test]
async fn a_client_may_rewrite_the_entries_if_it_leaves_them_valid() {
    let map = Subject::new(Resource::CONFIG_MAPS).await;
    map.apply("first", config_map(json!({"a": "1"}))).await.unwrap();
    let replace = async |member: &str, value: &str| {
        let path = format!("/metadata/managedFields/0/{member}");
        let patch = Patch::json(json!([{"op": "replace", "path": path, "value": value}])).unwrap();
        map.write("editor", None, Mutation::Patch(patch)).await
    };
    assert_eq!(owners(&replace("manager", "renamed").await.unwrap()), ["renamed: .data.a"]);
    assert_eq!(owners(&replace("fieldsType", "Unknown").await.unwrap()), ["renamed: .data.a"]);
    let refusal = replace("manager", &"m".repeat(129)).await.unwrap_err();
    assert_eq!(refusal.details["causes"][0]["field"], "metadata.managedFields[0].manager");
}

#[tokio::test]
async fn the_oldest_of_more_than_ten_updaters_are_merged() {
    let map = Subject::new(Resource::CONFIG_MAPS).await;
    let mut object = map.apply("author", config_map(json!({"x": ""}))).await.unwrap();
    for name in 'a'..='l' {
        object = map.patch(&name.to_string(), json!({"data": {name: ""}})).await;
    }
    let owners = owners(&object);
    assert_eq!(owners[..3], ["author: .data.x", "ancient-changes: .data.a .data.b .data.c", "d: .data.d"]);
    assert_eq!(owners.len(), 11);
}

#[tokio::test]
async fn kubectl_takes_over_what_it_last_applied_unless_that_was_edited() {
    const ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";
    let map = Subject::new(Resource::CONFIG_MAPS).await;
    let mut manifest = config_map(json!({"a": "1", "b": "1"}));
    let last = manifest.to_string();
    manifest.at("metadata").set("annotations", json!({ANNOTATION: last}));
    Client::new(map.api.clone(), "kubectl-client-side-apply").create(manifest).await.unwrap();
    map.patch("editor", json!({"data": {"b": "2"}})).await;

    let refusal = map.apply("kubectl", config_map(json!({"a": "3", "b": "3"}))).await.unwrap_err();
    assert_eq!(refusal.message, r#"Apply failed with 1 conflict: conflict with "editor" using v1: .data.b"#);
    let object = map.apply("kubectl", config_map(json!({"a": "<"}))).await.unwrap().to_value();
    assert_eq!(
        object["metadata"]["annotations"][ANNOTATION],
        concat!(r#"{"apiVersion":"v1","data":{"a":"\u003c"},"kind":"ConfigMap","metadata":{"name":"web"}}"#, "\n")
    );
}

#[tokio::test]
async fn a_manifest_that_departs_from_its_type_is_refused() {
    let web = Subject::new(Resource::DEPLOYMENTS).await;
    for (containers, fault) in [
        (json!([{"name": "c", "x": 1}]), r#".containers[name="c"].x: field not declared in schema"#),
        (json!([{"name": "c"}, {"name": "c"}]), r#".containers: duplicate entries for key [name="c"]"#),
        (json!([{"name": "c", "args": [1]}]), r#".containers[name="c"].args[0]: expected string, got 1"#),
        (json!([null]), ".containers: element 0: associative list with keys may not have a null element"),
    ] {
        let refusal = web.apply("first", deployment(containers)).await.unwrap_err();
        assert!(refusal.message.ends_with(fault), "{refusal}");
    }
}

#[tokio::test]
async fn an_item_with_none_of_its_keys_ends_the_tracking() {
    let account = Subject::new(Resource::SERVICE_ACCOUNTS).await;
    let manifest =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "web"}, "secrets": [{"name": "a"}]});
    assert_eq!(owners(&account.apply("first", manifest).await.unwrap()).len(), 1);
    assert_eq!(account.patch("editor", json!({"secrets": [{"kind": "Secret"}]})).await.managed_fields(), None);
}
