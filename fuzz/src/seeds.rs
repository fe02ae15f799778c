//! Valid inputs for the fuzzer to start from.

use coracle_model::json::Json;
use coracle_model::{schema, yaml};
use coracle_server::protobuf;
use coracle_server::spdy::{Encoder, Frame};
use serde_json::Value;

pub fn frames() -> Vec<Vec<u8>> {
    let open = |id, kind: &str| Frame::Open { id, headers: vec![("streamtype".into(), kind.into())], is_last: false };
    let data = Frame::Data { id: 3, bytes: "hello".into(), is_last: true };
    let (frames, mut encoder) = (
        [open(1, "error"), open(3, "stdin"), Frame::Accept(1), data, Frame::Ping(1), Frame::Reset(3)],
        Encoder::default(),
    );
    vec![frames.iter().flat_map(|frame| encoder.encode(frame).unwrap()).collect()]
}

pub fn texts() -> Vec<Vec<u8>> {
    bytes(&[
        "1.5Gi",
        "-12e-3",
        "a in (b, c),!d,e/f!=g,h>1",
        r"spec.nodeName=a\,b,c!=d",
        "1h2.5m3us",
        "*/15 0-6,9 1 jan-jun mon",
        "@every 90s",
        "1,3-7",
        r#"{"a": [1.5, null], "a": "b"}"#,
    ])
}

pub fn expressions() -> Vec<Vec<u8>> {
    bytes(&[
        "self.list.all(a, self.map.exists(k, v, k < a || v.matches('^x+$')))",
        "self.?text.orValue('').split('.').map(a, a.upperAscii()).join('/').substring(1, 2).charAt(0)",
        "'%s %.2f %e %x %b'.format([self.list, 1.5, 2.5, self.number, 1u])",
        "quantity('1.5Gi').add(quantity('1m')).sub(self.number).asApproximateFloat()",
        "cidr('10.0.0.0/8').containsIP(ip('10.1.2.3')) && url('https://a:1/b?c=d').getQuery().size() > 0",
        "(timestamp('2020-01-01T00:00:00Z') + duration('1h')).getDayOfYear('Europe/Oslo') % -7 / 2",
        "semver('1.2.3-a').isLessThan(semver('v1.3', true)) ? sets.contains([1], [1]) : format.dns1123Label().validate('a').hasValue()",
        "lists.range(3).reverse().slice(0, 2).sort().sum() + int('4') * size(b'ab') + {1: 2}[1]",
        ".spec.items[?(@.type=='Ready')].status[0:2]",
        r".a*|[[:alpha:]\d]{1,3}\Q.\E(?P<n>\pL)",
    ])
}

pub fn patches() -> Vec<Vec<u8>> {
    let patches = [
        "metadata: {$deleteFromPrimitiveList/finalizers: [example.com/a]}, spec: {strategy: {$retainKeys: [type], type: Recreate}}",
        "spec: {template: {spec: {$setElementOrder/containers: [{name: b}, {name: c}], containers: [{name: a, $patch: delete}, {name: c, image: c}]}}}",
        "spec: {template: {spec: {volumes: [{$patch: replace}, {name: b, emptyDir: {}}]}}}",
        "metadata: {name: web}, spec: {template: {spec: {containers: [{name: a, ports: [{containerPort: 80, protocol: UDP}]}]}}}",
        r#"metadata: {managedFields: [{manager: a, operation: Update, apiVersion: apps/v1, fieldsType: FieldsV1, fieldsV1: {"f:metadata": {"f:finalizers": {'v:"a"': {}, 'k:{"a":1}': {".": {}}, "i:0": {}}}}}]}"#,
    ];
    let whole = |patch| yaml::parse(format!("{{apiVersion: apps/v1, kind: Deployment, {patch}}}").as_bytes()).unwrap();
    patches.map(|patch| whole(patch).to_string().into_bytes()).into()
}

pub fn manifests() -> Vec<Vec<u8>> {
    objects().map(|object| object.to_string().into_bytes()).collect()
}

pub fn messages() -> Vec<Vec<u8>> {
    let encode = |mut object: Value| {
        schema::conform(schema::message_for(object["apiVersion"].text(), object["kind"].text())?, &mut object).ok()?;
        protobuf::encode(&object).ok()
    };
    objects().filter_map(encode).collect()
}

fn objects() -> impl Iterator<Item = Value> {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../xtask/manifests")).unwrap();
    files.flat_map(|file| {
        let text = std::fs::read_to_string(file.unwrap().path()).unwrap();
        serde_saphyr::from_multiple_with_options::<Value>(&text, yaml::options()).unwrap()
    })
}

fn bytes(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}
