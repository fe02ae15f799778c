//! Each form of dump and log, as kubectl prints it and as people save it.

use std::fs;
use std::io::Write;

use coracle_model::Resource;
use serde_json::{Value, json};

use super::*;
use crate::{GapCause, validate};

const YAML: &str = "\
apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: \"2030-01-01T00:00:00Z\"
    name: n1
  status:
    nodeInfo: {kubeletVersion: v1.27.3}
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      note: |
        - not an item
    deletionTimestamp: \"2031-01-01T00:00:00Z\"
    name: web
    namespace: shop
kind: List
metadata:
  resourceVersion: \"\"
";

fn pretty_json() -> String {
    format!("{:#}\n", coracle_model::yaml::parse(YAML.as_bytes()).unwrap())
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Snapshot, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    read_dumps(&[file.path().into()]).map_err(|error| error.to_string().replace(&title(file.path()), "FILE"))
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    read(bytes).err().unwrap()
}

fn keys(snapshot: &Snapshot) -> Vec<String> {
    snapshot.all().map(|object| format!("{} {}", object.key.resource, object.key)).collect()
}

/// Of the whole cluster, `shop` and `infra`.
fn covered(snapshot: &Snapshot, resource: Resource) -> [bool; 3] {
    ["", "shop", "infra"].map(|namespace| snapshot.gap(resource, namespace).is_none())
}

/// A list as a server sends it, of objects named `namespace/name`.
fn typed(kind: &str, names: &[&str]) -> Value {
    let item =
        |key: &&str| key.split_once('/').map(|(space, name)| json!({"metadata": {"namespace": space, "name": name}}));
    json!({"kind": format!("{kind}List"), "apiVersion": "v1", "items": Vec::from_iter(names.iter().map(item))})
}

fn plain_log(path: &str, body: &Value) -> String {
    format!(
        "I0101 00:00:00.0 1 round_trippers.go:553] GET https://api.test{path} 200 OK in 4 milliseconds\n\
         I0101 00:00:00.0 1 round_trippers.go:580]     Date: Tue, 01 Jan 2030 00:00:07 GMT\n\
         I0101 00:00:00.0 1 request.go:1154] Response Body: {body}\n"
    )
}

fn structured_log(path: &str, value: &str) -> String {
    format!(
        "I0101 00:00:00.0 1 round_trippers.go:632] \"Response\" verb=\"GET\" url=\"https://api.test{path}\" headers=<\n\
         \tDate: Tue, 01 Jan 2030 00:00:07 GMT\n > milliseconds=4\n\
         I0101 00:00:00.0 1 helper.go:113] \"Response Body\" body={value}\n"
    )
}

#[test]
fn a_dump_reads_the_same_however_it_was_saved() {
    let expected = Vec::from_iter(read(YAML).unwrap().all().map(|object| object.to_value()));
    for text in [YAML.to_owned(), pretty_json()] {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(text.as_bytes()).unwrap();
        let variants = [
            text.replace('\n', "\r\n").into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            format!("\u{feff}{text}").into_bytes(),
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            format!("[me@box ~]$ kubectl get\nWarning: old\nerror: a: b\nnote: c\n{text}me@box:~$ ").into_bytes(),
            format!("Title\n- a point\n```yaml\n{text}```\nThanks\n").into_bytes(),
            format!("---\n{text}---\n{text}").into_bytes(),
            format!("{text}{text}").into_bytes(),
            gzip.finish().unwrap(),
        ];
        for bytes in variants {
            let snapshot = read(&bytes).unwrap();
            assert_eq!(Vec::from_iter(snapshot.all().map(|object| object.to_value())), expected);
            assert_eq!(keys(&snapshot), ["nodes n1", "pods shop/web"]);
            assert_eq!(
                (snapshot.taken.to_string().as_str(), snapshot.minor_version),
                ("2030-01-01T00:00:00Z", Some(27))
            );
        }
    }
}

#[test]
fn a_list_that_is_cut_anywhere_is_refused() {
    let (json, yaml_end) = (pretty_json(), YAML.find("kind: List").unwrap() + "kind: Lis".len());
    for cut in (1..json.len() - 1).map(|end| &json[..end]).chain((1..=yaml_end).map(|end| &YAML[..end])) {
        assert!(read(cut).is_err(), "{cut}");
    }
    let lines = |text: &str, range: std::ops::Range<usize>| Vec::from_iter(text.split_inclusive('\n'))[range].concat();
    assert_eq!(refusal(lines(&json, 0..5)), "FILE, line 6, column 1: the JSON is cut short");
    assert!(refusal(lines(YAML, 0..9)).starts_with("FILE, line 10, column 1: the YAML is broken or cut short"));
    assert!(refusal(lines(&json, 3..json.lines().count())).ends_with("beginning is missing"));
    assert!(refusal(lines(YAML, 9..21)).ends_with("beginning is missing"));
    assert!(refusal(YAML.replace("name: web", "name: a: b")).starts_with("FILE, line 17, column "));
    assert!(
        refusal("apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nwrapped\n  uid: b\n").starts_with("FILE, line 5")
    );
}

#[test]
fn a_file_with_no_objects_gets_advice() {
    assert!(refusal("").starts_with("FILE has no Kubernetes objects: save some"));
    assert!(refusal("NAME  READY\nweb   1/1\n").contains("-o json"));
    assert!(
        refusal(plain_log("/api/v1/pods", &json!({"kind": "Table", "apiVersion": "meta.k8s.io/v1"})))
            .contains("a table")
    );
    assert!(refusal(structured_log("/api/v1/pods", "<\n\t00000000  6b 38 73 00 0a\n >")).contains("protobuf"));
    assert!(refusal(plain_log("/api/v1/pods", &json!(0)).lines().next().unwrap()).contains("-v=10"));
    let cut = structured_log("/api/v1/pods", r#""{\"kind\":\"Po [truncated 99 chars]""#);
    assert_eq!(
        refusal(&cut),
        "FILE, line 4, column 56: the log cuts this response short: run the command again with -v=10"
    );
    assert_eq!(keys(&read(cut + YAML).unwrap()).len(), 2);
}

#[test]
fn coverage_is_no_wider_than_the_objects_show() {
    let snapshot = read(YAML).unwrap();
    let kinds = [Resource::NODES, Resource::PODS, Resource::SERVICES];
    assert_eq!(kinds.map(|kind| covered(&snapshot, kind)), [[true; 3], [false, true, false], [false; 3]]);
    let service = "- {apiVersion: v1, kind: Service, metadata: {name: a, namespace: infra}}\nkind: List";
    assert_eq!(covered(&read(YAML.replace("kind: List", service)).unwrap(), Resource::PODS), [true; 3]);
    let single = read("apiVersion: v1\nkind: Node\nmetadata: {name: a}").unwrap();
    assert_eq!((keys(&single).len(), covered(&single, Resource::NODES)), (1, [false; 3]));
    let mut page = typed("Pod", &["shop/a", "infra/b"]);
    page["metadata"] = json!({"continue": "more"});
    assert_eq!(covered(&read(page.to_string()).unwrap(), Resource::PODS), [false; 3]);
}

#[test]
fn a_cluster_info_dump_covers_its_namespaces_as_a_stream_and_as_a_folder() {
    let lists = [
        ("nodes", typed("Node", &[])),
        ("infra/events", typed("Event", &["infra/e"])),
        ("infra/pods", typed("Pod", &[])),
        ("shop/events", typed("Event", &[])),
        ("shop/pods", typed("Pod", &["shop/web"])),
    ];
    let logs =
        "==== START logs for container a of pod shop/web ====\n{\"broken\nkind: x==== END logs for container a ====\n";
    let folder = tempfile::tempdir().unwrap();
    for (name, list) in &lists {
        let file = folder.path().join(format!("{name}.json"));
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, list.to_string()).unwrap();
    }
    fs::write(folder.path().join("shop/logs.txt"), "{\"broken").unwrap();
    let json = String::from_iter(lists.iter().map(|(_, list)| format!("{list:#}\n{logs}")));
    let yaml = String::from_iter(lists.iter().map(|(_, list)| serde_saphyr::to_string(list).unwrap())) + logs;
    for snapshot in [read(&json).unwrap(), read(yaml).unwrap(), read_dumps(&[folder.path().into()]).unwrap()] {
        assert_eq!(keys(&snapshot), ["events infra/e", "pods shop/web"]);
        let coverage = [Resource::NODES, Resource::EVENTS, Resource::PODS].map(|kind| covered(&snapshot, kind));
        assert_eq!(coverage, [[true; 3], [false, true, true], [false, true, true]]);
    }
    assert!(refusal(&json[..json.len() - 40]).ends_with("cut short in a container's log"));
}

#[test]
fn in_a_log_pages_add_up_and_later_lists_replace_earlier_ones() {
    let mut first = typed("Pod", &["shop/\u{e9}"]);
    first["metadata"] = json!({"continue": "x"});
    let forms: [fn(&str, &Value) -> String; 3] = [
        plain_log,
        |path, body| structured_log(path, &json!(format!("{body}\n")).to_string().replace('\u{e9}', "\\u00e9")),
        |path, body| structured_log(path, &format!("<\n\t{body}\n >")),
    ];
    for log in forms {
        let old = log("/api/v1/namespaces/shop/pods", &typed("Pod", &["shop/gone"]));
        let opening = log("/api/v1/pods?limit=1", &first);
        let whole =
            read(format!("{old}{opening}{}", log("/api/v1/pods?continue=x", &typed("Pod", &["shop/b"])))).unwrap();
        assert_eq!(keys(&whole), ["pods shop/b", "pods shop/\u{e9}"]);
        assert_eq!(
            (covered(&whole, Resource::PODS), whole.taken.to_string()),
            ([true; 3], "2030-01-01T00:00:07Z".into())
        );
        assert_eq!(covered(&read(old + &opening).unwrap(), Resource::PODS), [false, true, false]);
        for path in ["/api/v1/pods?labelSelector=a", "/api/v1/pods?continue=x", "/api/v1/nodes"] {
            let partial = read(log(path, &typed("Pod", &["shop/b"])) + YAML).unwrap();
            assert_eq!(covered(&partial, Resource::PODS), [false; 3], "{path}");
        }
        assert!(refusal(&opening[..opening.len() - 9]).contains("cut short"));
    }
}

#[test]
fn a_kops_log_validates_as_kops_did() {
    let mut nodes = typed("Node", &["/i-1"]);
    nodes["items"][0]["metadata"]["labels"] = json!({"kops.k8s.io/instancegroup": "main"});
    let table = "INSTANCE GROUPS\nNAME\tROLE\tMACHINETYPE\tMIN\tMAX\tSUBNETS\nmain\t\tMaster\tt3.medium\t1\t1\ta,b\n\nNODE STATUS\n";
    let log = format!("Validating cluster shop.test\n\n{}{table}", plain_log("/api/v1/nodes", &nodes));
    for log in [log.replace('\t', "   "), log.replace('\n', "\r"), log.replace(' ', "\u{a0}"), log] {
        let report = validate(&read(log).unwrap()).to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        for part in
            ["cluster shop.test", "main Master t3.medium 1 1 a,b", r#"node "i-1" of role "master" is not ready"#]
        {
            assert!(report.contains(part), "{report}");
        }
    }
}

#[test]
fn a_node_with_no_group_label_goes_to_the_only_group_that_fits() {
    let mut nodes = typed("Node", &["/in-a", "/in-b", "/in-c"]);
    for (index, zone) in ["eu-1a", "eu-1b", "eu-1c"].into_iter().enumerate() {
        nodes["items"][index]["metadata"]["labels"] =
            json!({"topology.kubernetes.io/zone": zone, crate::MACHINE_TYPE_LABEL: "small"});
    }
    let table = "INSTANCE GROUPS\na Node small 1 1 eu-1a,eu-1c\nb Node small 1 1 eu-1b,eu-1c\nc Node large 1 1 eu-1a\nd Master small 1 1 eu-1a";
    let groups = crate::Group::all_of(&read(format!("{nodes}\n{table}")).unwrap());
    assert_eq!(Vec::from_iter(groups.iter().map(|group| group.nodes.join(","))), ["in-a", "in-b", "", ""]);
}

#[test]
fn other_versions_and_unknown_kinds_are_understood() {
    let snapshot = read(
        "
apiVersion: v1
kind: List
items:
  - {apiVersion: events.k8s.io/v1, kind: Event, metadata: {name: e}, note: hello, regarding: {name: web}}
  - {apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: b}, spec: {selector: {}}}
  - {apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: c}}
  - {apiVersion: a.io/v1, kind: Mouse, metadata: {name: m}}
  - {apiVersion: a.io/v1, kind: Policy, metadata: {name: p}}
  - {apiVersion: kops.k8s.io/v1alpha2, kind: InstanceGroup, metadata: {name: g}, spec: {maxSize: 5, taints: ['a:NoSchedule']}}
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: d}
    spec: {group: a.io, scope: Cluster, names: {kind: Mouse, plural: mice, shortNames: [ms]}}
",
    )
    .unwrap();
    let expected = [
        "cronjobs.batch default/c",
        "customresourcedefinitions.apiextensions.k8s.io d",
        "events default/e",
        "mice.a.io m",
        "poddisruptionbudgets.policy default/b",
        "policies.a.io p",
    ];
    assert_eq!(keys(&snapshot), expected);
    assert!(["ms", "crd"].iter().all(|word| snapshot.kinds().iter().any(|kind| kind.answers_to(word))));
    let only = |resource| snapshot.objects(resource, "").next().unwrap().to_value();
    let event = only(Resource::EVENTS);
    assert_eq!((&event["message"], &event["involvedObject"]["name"]), (&json!("hello"), &json!("web")));
    assert_eq!(only(Resource::DISRUPTION_BUDGETS)["spec"], json!({}));
    let group = &snapshot.kops_groups[0];
    assert_eq!((group.bounds, group.machine.taints().count()), (Some((2, 5)), 1));
}

#[test]
fn a_secret_keeps_only_its_key_names() {
    let secret =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: s, annotations: {copy: hunter2}}\ndata: {a: hunter2}\n";
    let snapshot = read(format!("{secret}stringData: {{b: hunter2}}")).unwrap();
    let kept = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"a": "", "b": ""}});
    assert_eq!(snapshot.all().next().unwrap().to_value(), kept);
    for broken in ["stringData: {b: *hunter2}", "stringData: {b: !!int hunter2}", "stringData: {b: \"hunter2"] {
        assert!(!refusal(format!("{secret}{broken}")).contains("hunter2"));
    }
}

#[test]
fn an_object_with_a_field_of_the_wrong_type_is_a_gap_that_names_it() {
    for (field, key) in [("  spec: {nodeName: 7}\n", "shop/web"), ("    labels: [a]\n", "shop/web")] {
        let snapshot = read(YAML.replace("kind: List", &format!("{field}kind: List"))).unwrap();
        let cause = snapshot.gap(Resource::PODS, "shop").unwrap().cause;
        assert!(matches!(&cause, GapCause::Malformed(text) if text.starts_with(key)), "{cause}");
        assert_eq!(keys(&snapshot), ["nodes n1"]);
    }
}

#[test]
fn single_objects_are_a_cluster_unless_a_pod_tells_of_other_nodes() {
    let covers = |pod: &str| {
        let object =
            |kind, rest| format!("---\napiVersion: v1\nkind: {kind}\nmetadata: {{name: a, namespace: shop}}\n{rest}\n");
        let snapshot = read([object("Node", ""), object("ConfigMap", ""), object("Pod", pod)].concat()).unwrap();
        [Resource::NODES, Resource::PODS, Resource::CONFIG_MAPS].map(|kind| snapshot.gap(kind, "shop").is_none())
    };
    let tried =
        |nodes| format!("status: {{conditions: [{{type: PodScheduled, message: 0/{nodes} nodes are available}}]}}");
    assert_eq!([covers("spec: {nodeName: a}"), covers(&tried(1))], [[true, true, false]; 2]);
    assert_eq!([covers("spec: {nodeName: b}"), covers(&tried(2))], [[false; 3]; 2]);
}
