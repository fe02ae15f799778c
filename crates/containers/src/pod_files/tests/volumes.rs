//! Volumes, from their making to their removal.

use std::os::unix::fs::MetadataExt;

use coracle_model::json::Json;

use super::*;
use crate::engine::Propagation;

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const MOUNT: &str = "volumeMounts: [{name: v, mountPath: /v}]";

fn volume(source: &str) -> String {
    format!("volumes: [{{name: v, {source}}}]")
}

fn mode_and_owners(path: PathBuf) -> (u32, u32, u32) {
    let file = fs::metadata(path).unwrap();
    (file.mode() & 0o7777, file.uid(), file.gid())
}

fn mounts_under(folder: &Path) -> usize {
    let table = fs::read_to_string("/proc/thread-self/mountinfo").unwrap();
    table.lines().filter(|line| line.replace(r"\040", " ").contains(folder.to_str().unwrap())).count()
}

#[tokio::test]
async fn the_token_is_bound_to_the_pod_and_renewed_at_four_fifths_of_its_life() {
    let node = Node::new().await;
    let pod = node.pod("web", "", "").await;
    let prepared = node.start_pod(&pod).await.unwrap();
    let read = |name| prepared.read(&format!("{ACCOUNT}/{name}"));
    assert_eq!([read("ca.crt"), read("namespace")], ["PEM", "default"]);
    assert_eq!(mounts_under(&prepared.locate(ACCOUNT)), 1);
    for _ in 0..2 {
        let token = read("token");
        let user = node.rig.client.api().user_of_token(&token, "https://kubernetes.default.svc").unwrap();
        assert_eq!(user.extra["authentication.kubernetes.io/pod-uid"], [pod.meta.uid.as_str()]);
        node.rig.advance(2880).await;
        node.edit(&node.rig.object(Resource::CONFIG_MAPS, "kube-root-ca.crt"), |map| map.at("data").set("x", &*token))
            .await;
        assert_eq!(read("token"), token);
        node.rig.advance(6).await;
        assert_ne!(read("token"), token);
    }
}

#[tokio::test]
async fn items_have_their_modes_and_the_pods_group() {
    let node = Node::new().await;
    let source = volume(
        "projected: {defaultMode: 256, sources: [{configMap: {name: settings}},
           {secret: {name: keys, optional: true, items: [{key: a, path: in/key, mode: 448}, {key: absent, path: x}]}},
           {serviceAccountToken: {path: token, audience: vault}}]}",
    );
    let plain = node.run("plain", MOUNT, &source).await.unwrap();
    assert_eq!(names_in(&plain.locate("/v/..data")), ["a", "b", "in", "raw", "token"]);
    assert_eq!((fs::read(plain.locate("/v/raw")).unwrap(), plain.read("/v/in/key")), (vec![255, 0], "hidden".into()));
    assert!(plain.read("/v/token").contains(r#""aud":["vault"]"#));
    assert_eq!(plain.mount("/v").access, Access::ReadOnly);

    let owned = format!("securityContext: {{runAsUser: 7, fsGroup: 9}}, {source}");
    let owned = node.run("owned", MOUNT, &owned).await.unwrap();
    for (path, without, with) in [
        ("/v/a", (0o400, 0, 0), (0o440, 0, 9)),
        ("/v/in", (0o755, 0, 0), (0o2755, 0, 9)),
        ("/v/in/key", (0o700, 0, 0), (0o740, 0, 9)),
        ("/v/token", (0o400, 0, 0), (0o640, 7, 9)),
    ] {
        assert_eq!([&plain, &owned].map(|it| mode_and_owners(it.locate(path))), [without, with], "{path}");
    }
}

#[tokio::test]
async fn files_follow_their_objects_but_a_sub_path_waits_for_the_next_attempt() {
    let node = Node::new().await;
    let mounts = "volumeMounts: [{name: map, mountPath: /map}, {name: map, mountPath: /a, subPath: a},
        {name: late, mountPath: /late}, {name: own, mountPath: /own}]";
    let volumes =
        "volumes: [{name: map, configMap: {name: settings}}, {name: late, secret: {secretName: late, optional: true}},
        {name: own, downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}]";
    let pod = node.pod("web", mounts, volumes).await;
    let (prepared, settings) =
        (node.start_pod(&pod).await.unwrap(), node.rig.object(Resource::CONFIG_MAPS, "settings"));
    let folder = node.files.node_folder("one").join("pods").join(&pod.meta.uid);
    assert_eq!(prepared.locate("/map"), folder.join("volumes/kubernetes.io~configmap/map"));

    node.edit(&settings, |map| map.at("data").set("a", "two")).await;
    node.edit(&pod, |pod| pod.at("metadata").at("labels").set("app", "web")).await;
    let late = node.create("Secret", "late", "stringData: {key: here}").await;
    let paths = ["/map/a", "/a", "/late/key", "/own/labels"];
    assert_eq!(paths.map(|path| prepared.read(path)), ["two", "one", "here", r#"app="web""#]);
    assert_eq!(node.start_pod(&pod).await.unwrap().read("/a"), "two");

    for object in [late, settings] {
        node.rig.client.delete(&object).await.unwrap();
    }
    node.rig.advance(1).await;
    assert_eq!((prepared.locate("/late/key").is_symlink(), prepared.read("/map/a")), (false, "two".into()));
    let event = r#"FailedMount: MountVolume.SetUp failed for volume "map" : configmap "settings" not found"#;
    assert_eq!(node.rig.events(&pod), [event]);
    node.create("ConfigMap", "settings", "data: {a: three}").await;
    assert_eq!(prepared.read("/map/a"), "three");
}

#[tokio::test]
async fn an_empty_dir_is_open_to_all_and_limited_in_memory() {
    let node = Node::new().await;
    let disk = format!("securityContext: {{fsGroup: 9}}, {}", volume("emptyDir: {sizeLimit: 1Mi}"));
    let disk = node.run("disk", MOUNT, &disk).await.unwrap();
    assert_eq!((mode_and_owners(disk.locate("/v")), disk.mount("/v").access), ((0o2777, 0, 9), Access::ReadWrite));
    assert!(matches!(disk.warnings[..], [("SizeLimitNotEnforced", _)]));

    let memory = node.run("memory", MOUNT, &volume("emptyDir: {medium: Memory, sizeLimit: 64Ki}")).await.unwrap();
    fs::write(memory.locate("/v/file"), vec![1; 64 << 10]).unwrap();
    assert_eq!(fs::write(memory.locate("/v/more"), "x").unwrap_err().kind(), io::ErrorKind::StorageFull);
}

#[tokio::test]
async fn a_volume_that_cannot_be_made_says_why_unless_nothing_uses_it() {
    let node = Node::new().await;
    for (name, source, cause) in [
        ("a", "nfs: {server: example.invalid, path: /}", "local nodes do not support nfs volumes"),
        ("b", "persistentVolumeClaim: {claimName: data}", "PVC is not bound"),
        ("c", "emptyDir: {medium: HugePages}", "local nodes do not support the emptyDir medium HugePages"),
        ("d", "secret: {secretName: absent}", r#"secret "absent" not found"#),
        ("e", "secret: {secretName: keys, items: [{key: b, path: b}]}", "references non-existent secret key: b"),
    ] {
        let message = format!(r#"MountVolume.SetUp failed for volume "v" : {cause}"#);
        assert_eq!(node.run(name, MOUNT, &volume(source)).await.unwrap_err(), message);
        node.run(&format!("unused-{name}"), "", &volume(source)).await.unwrap();
    }
}

#[tokio::test]
async fn an_expanded_sub_path_stays_in_its_volume() {
    let node = Node::new().await;
    let run = async |name: &str, value: &str| {
        let mount = "volumeMounts: [{name: v, mountPath: /v}, {name: v, mountPath: /part, subPathExpr: $(P)}]";
        node.run(name, &format!("env: [{{name: P, value: '{value}'}}], {mount}"), &volume("emptyDir: {}")).await
    };
    let prepared = run("a", "logs/web").await.unwrap();
    fs::write(prepared.locate("/part/file"), "text").unwrap();
    assert_eq!(prepared.read("/v/logs/web/file"), "text");
    assert_eq!(run("b", "").await.unwrap_err(), "missing value for P");
    assert_eq!(run("c", "/a").await.unwrap_err(), "error SubPath `/a` must not be an absolute path");
    assert_eq!(run("d", "a/..").await.unwrap_err(), "unable to provision SubPath `a/..`: must not contain '..'");
}

#[tokio::test]
async fn a_mount_inside_a_read_only_volume_comes_later_and_finds_its_place() {
    let node = Node::new().await;
    let mounts = "volumeMounts: [{name: v, mountPath: /v/in/folder}, {name: v, mountPath: /v/file, subPath: a},
        {name: v, mountPath: /v}]";
    let prepared = node.run("web", mounts, &volume("configMap: {name: settings}")).await.unwrap();
    let outer = &prepared.mounts[0];
    assert!(
        outer.destination == Path::new("/v")
            && outer.source.join("in/folder").is_dir()
            && outer.source.join("file").is_file()
    );
}

#[tokio::test]
async fn propagation_is_passed_on_where_it_can_work() {
    let node = Node::new().await;
    let container =
        "securityContext: {privileged: true}, volumeMounts: [{name: v, mountPath: /v, mountPropagation: Bidirectional},
        {name: v, mountPath: /r, readOnly: true, recursiveReadOnly: Enabled}]";
    let own =
        node.run("own", container, &volume("hostPath: {path: /var/lib/kubelet/pods, type: Directory}")).await.unwrap();
    assert_eq!(own.locate("/v"), node.files.node_folder("one").join("pods"));
    assert_eq!(
        (own.mount("/v").propagation, own.mount("/r").access),
        (Propagation::Bidirectional, Access::RecursivelyReadOnly)
    );

    let private = node.run("private", container, &volume(&format!("hostPath: {{path: {:?}}}", &*node.ground))).await;
    assert!(private.unwrap_err().ends_with("is not on a shared mount, which its mountPropagation needs"));
}

#[tokio::test]
async fn a_new_process_adopts_the_volumes_and_leaves_nothing_of_them() {
    let mut node = Node::new().await;
    let mounts = "volumeMounts: [{name: v, mountPath: /v}, {name: map, mountPath: /map},
        {name: host, mountPath: /host, subPath: data}]";
    let volumes = "volumes: [{name: v, emptyDir: {medium: Memory}}, {name: map, configMap: {name: settings}},
        {name: host, hostPath: {path: /var/lib/kubelet/kept}}]";
    let pod = node.pod("web", mounts, volumes).await;
    let before = node.start_pod(&pod).await.unwrap();
    for path in ["/v/file", "/host/file"] {
        fs::write(before.locate(path), "text").unwrap();
    }
    let folder = node.files.node_folder("one");
    let state =
        || (mounts_under(&folder), fs::read_link(before.locate("/map/..data")).unwrap(), before.read("/v/file"));
    let first = state();

    node.files.volumes.forget(&pod.meta.uid);
    node.files = Node::start(&node.rig, &node.ground);
    assert_eq!(node.files.pods_on("one").unwrap(), [pod.meta.uid.as_str()]);
    assert_eq!(node.start_pod(&pod).await.unwrap().mounts, before.mounts);
    assert_eq!(state(), first);

    node.files.tear_down("one", "").unwrap_err();
    for _ in 0..2 {
        node.files.tear_down("one", &pod.meta.uid).unwrap();
    }
    node.edit(&node.rig.object(Resource::CONFIG_MAPS, "settings"), |map| map.at("data").set("a", "two")).await;
    node.rig.advance(4000).await;
    assert_eq!((node.files.pods_on("one").unwrap().len(), mounts_under(&folder.join("pods"))), (0, 0));
    assert_eq!(fs::read_to_string(folder.join("kept/data/file")).unwrap(), "text");
}
