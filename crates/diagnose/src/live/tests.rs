//! What is asked of a server, and what is made of its answers.

use std::cell::RefCell;

use serde_json::{Value, json};

use super::server::{Detail, Transport};
use super::*;
use crate::GapCause;

/// Answers by path, with a body or a status code. Null stands for an empty list.
struct Scripted<F> {
    answer: F,
    asked: RefCell<Vec<(String, Detail)>>,
}

impl<F: Fn(&str) -> Value> Transport for Scripted<F> {
    async fn get(&self, path: &str, detail: Detail) -> Result<String, RequestError> {
        let path = path.replace("?limit=500", "");
        self.asked.borrow_mut().push((path.clone(), detail));
        match (self.answer)(&path) {
            Value::Number(code) => {
                Err(RequestError::Refused { code: code.as_u64().unwrap() as u16, message: "no".into() })
            }
            Value::Null if path.contains("cluster-autoscaler") => Err(RequestError::Late),
            Value::Null => Ok("{}".to_owned()),
            body => Ok(body.to_string()),
        }
    }
}

async fn read(
    wanted: Wanted<'_>,
    answer: impl Fn(&str) -> Value,
) -> Result<(Snapshot, Vec<(String, Detail)>), LiveError> {
    let server = Scripted { answer, asked: RefCell::default() };
    let mut snapshot = Snapshot::new("shop", Timestamp::UNIX_EPOCH);
    survey::survey(&server, wanted, "mine", &mut snapshot).await?;
    Ok((snapshot, server.asked.into_inner()))
}

fn page(name: &str, token: &str) -> Value {
    json!({"metadata": {"continue": token}, "items": [{"metadata": {"name": name, "namespace": "mine"}}]})
}

fn names(snapshot: &Snapshot, resource: Resource) -> Vec<&str> {
    snapshot.objects(resource, "").map(|object| object.name().as_str()).collect()
}

fn resource(plural: &str, kind: &str) -> Value {
    json!({"name": plural, "kind": kind, "namespaced": true, "verbs": ["list", "delete"], "shortNames": [&plural[..3]]})
}

#[tokio::test]
async fn pages_are_followed_and_an_expired_list_begins_again() {
    let firsts = RefCell::new(vec![page("b", "a+b="), page("a", "old")]);
    let answer = |path: &str| match path {
        "/version" => json!({"gitVersion": "v1.29.3-eks"}),
        "/api/v1/pods" => firsts.borrow_mut().pop().unwrap(),
        "/api/v1/pods&continue=old" => json!(410),
        "/api/v1/pods&continue=a%2Bb%3D" => page("c", ""),
        _ => Value::Null,
    };
    let (snapshot, asked) = read(Wanted::Validation, answer).await.unwrap();
    assert_eq!((names(&snapshot, Resource::PODS), snapshot.minor_version, asked.len()), (vec!["b", "c"], Some(29), 8));
}

#[tokio::test]
async fn a_copy_has_every_kind_whole_but_secrets_and_what_is_aggregated() {
    let group = |name: &str| json!({"preferredVersion": {"groupVersion": format!("{name}/v1")}});
    let answer = |path: &str| match path {
        "/apis" => json!({"groups": [group("apiextensions.k8s.io"), group("example.com"), group("elsewhere.com")]}),
        "/api/v1" => json!({"resources": [resource("secrets", "Secret"), resource("configmaps", "ConfigMap")]}),
        "/apis/apiextensions.k8s.io/v1" => {
            let definitions = json!({"name": "customresourcedefinitions", "kind": "CustomResourceDefinition", "verbs": ["list", "delete"]});
            json!({"resources": [definitions]})
        }
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions" => page("widgets.example.com", ""),
        "/apis/example.com/v1" => json!({"resources": [resource("widgets", "Widget")]}),
        "/apis/elsewhere.com/v1" => json!({"resources": [resource("tokens", "Token")]}),
        _ => Value::Null,
    };
    let (_, asked) = read(Wanted::Copy, answer).await.unwrap();
    let was_listed = |plural: &str| asked.iter().any(|(path, _)| path.ends_with(plural));
    assert_eq!(["configmaps", "widgets", "secrets", "tokens"].map(was_listed), [true, true, false, false]);
    assert!(asked.iter().all(|(_, detail)| *detail == Detail::Whole));
}

#[tokio::test]
async fn a_forbidden_kind_is_tried_in_one_namespace() {
    let answer = |path: &str| match path {
        "/api/v1/namespaces/mine/pods" => page("a", ""),
        "/apis/policy/v1/poddisruptionbudgets" => json!(404),
        _ => json!(403),
    };
    let (snapshot, _) = read(Wanted::Everything, answer).await.unwrap();
    let cause = |resource, namespace| snapshot.gap(resource, namespace).map(|gap| gap.cause);
    assert_eq!((names(&snapshot, Resource::PODS), cause(Resource::PODS, "mine")), (vec!["a"], None));
    assert_eq!(cause(Resource::PODS, ""), Some(GapCause::OnlyIn("mine".to_owned())));
    assert_eq!(cause(Resource::NODES, ""), Some(GapCause::Refused("no".to_owned())));
    assert_eq!(cause(Resource::DISRUPTION_BUDGETS, ""), Some(GapCause::NotServed));
}

#[tokio::test]
async fn only_bad_credentials_and_failing_vital_kinds_are_errors() {
    let failing = async |broken: &str, code: u16| {
        read(Wanted::Everything, |path| if path == broken { json!(code) } else { Value::Null }).await.is_err()
    };
    assert!(
        failing("/version", 401).await && failing("/api/v1/events", 401).await && failing("/api/v1/pods", 500).await
    );
    assert!(!failing("/api/v1/events", 500).await && !failing("/apis", 503).await);
}

#[tokio::test]
async fn discovery_finds_old_versions_and_other_kinds() {
    let group =
        |versions: &[&str]| json!({"versions": Vec::from_iter(versions.iter().map(|it| json!({"groupVersion": it})))});
    let answer = |path: &str| match path {
        "/apis" => {
            json!({"groups": [group(&["batch/v1", "batch/v1beta1"]), group(&["down.io/v1"]), group(&["a.io/v2"])]})
        }
        "/apis/batch/v1beta1" => json!({"resources": [resource("cronjobs", "CronJob")]}),
        "/apis/down.io/v1" => json!(503),
        "/apis/a.io/v2" => json!({"resources": [resource("widgets", "Widget"), resource("widgets/status", "Widget")]}),
        "/apis/batch/v1beta1/cronjobs" => page("nightly", ""),
        "/apis/a.io/v2/namespaces/mine/widgets" => page("other", ""),
        "/apis/a.io/v2/namespaces/mine/widgets/w" => json!({"metadata": {"name": "w", "namespace": "mine"}, "spec": 1}),
        _ => Value::Null,
    };
    let (snapshot, asked) = read(Wanted::Object { kind: "wid", namespace: "mine", name: "w" }, answer).await.unwrap();
    let widgets = Resource::new("widgets.a.io");
    assert_eq!(
        (names(&snapshot, Resource::CRON_JOBS), names(&snapshot, widgets)),
        (vec!["nightly"], vec!["other", "w"])
    );
    assert_eq!(snapshot.object(&widgets.key("mine", "w")).unwrap().to_value()["spec"], 1);
    let bare = asked.iter().filter(|(_, detail)| *detail == Detail::Metadata).map(|(path, _)| path);
    assert_eq!(Vec::from_iter(bare), ["/api/v1/configmaps", "/apis/a.io/v2/namespaces/mine/widgets"]);
}

#[tokio::test]
async fn secrets_are_never_asked_for() {
    let answer = |path: &str| {
        if path == "/api/v1" { json!({"resources": [resource("secrets", "Secret")]}) } else { Value::Null }
    };
    let (snapshot, asked) =
        read(Wanted::Object { kind: "secret", namespace: "mine", name: "a" }, answer).await.unwrap();
    assert!(asked.iter().all(|(path, _)| !path.contains("secrets")), "{asked:?}");
    assert_eq!(snapshot.gap(Resource::SECRETS, "mine").unwrap().cause, GapCause::Confidential);
    let sneaked = read(Wanted::Object { kind: "ns", namespace: "", name: "mine/secrets" }, answer).await;
    assert!(matches!(sneaked, Err(LiveError::Name(_))));
}

#[tokio::test]
async fn a_placeholder_is_known_by_its_address() {
    let found = async |host: &str| placeholder(&format!("https://{host}").parse().unwrap()).await.is_some();
    assert_eq!(
        [found("203.0.113.123").await, found("[fd00:dead:add::]").await, found("127.0.0.1").await],
        [true, true, false]
    );
}

#[test]
fn loopback_is_known_by_name_and_by_address() {
    let verdicts = ["localhost", "127.0.0.1", "[::1]", "api.example.com", "192.0.2.1"]
        .map(|host| is_loopback(&format!("https://{host}:6443").parse().unwrap()));
    assert_eq!(verdicts, [true, true, true, false, false]);
}
