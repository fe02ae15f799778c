//! Commands, variables and the files under `/etc`.

use super::*;
use crate::environment::expand_probe_command;

#[tokio::test]
async fn the_command_overrides_the_image_and_alone_is_expanded() {
    let node = Node::new().await;
    for (name, container, command) in [
        ("neither", "", &["entry", "$(a)"][..]),
        ("args", "args: [$(a), $(OWN), $$(a)]", &["entry", "pod", "$(OWN)", "$(a)"]),
        ("command", "command: [$(a)]", &["pod"]),
        ("both", "command: [run], args: [it]", &["run", "it"]),
    ] {
        let prepared = node.run(name, &format!("env: [{{name: a, value: pod}}], {container}"), "").await.unwrap();
        assert_eq!(prepared.command, command);
    }
}

#[tokio::test]
async fn later_sources_override_and_see_earlier_ones() {
    let node = Node::new().await;
    let container = "envFrom: [{configMapRef: {name: settings}}, {prefix: S_, secretRef: {name: keys}},
          {secretRef: {name: absent, optional: true}}],
        env: [{name: early, value: $(a) $(late)}, {name: late, value: x}, {name: a, value: $(a)+$(S_a)},
          {name: key, valueFrom: {secretKeyRef: {name: keys, key: a}}},
          {name: late, valueFrom: {configMapKeyRef: {name: settings, key: absent, optional: true}}}]";
    let prepared = node.run("web", container, "").await.unwrap();
    let own =
        Vec::from_iter(prepared.env.iter().filter(|it| !it.starts_with("KUBERNETES_") && !it.starts_with("PATH=/")));
    assert_eq!(
        own,
        [
            "HOSTNAME=web",
            "OWN=x=y",
            "S_a=hidden",
            "a=one+hidden",
            "b=$(a)",
            "early=one $(late)",
            "key=hidden",
            "late=x"
        ]
    );
}

#[tokio::test]
async fn fields_and_resources_come_from_the_pod_and_its_node() {
    let node = Node::new().await;
    let cases = [
        ("fieldRef: {fieldPath: status.podIP}", "10.244.0.2"),
        ("fieldRef: {fieldPath: status.hostIPs}", "10.0.0.1"),
        ("fieldRef: {fieldPath: spec.nodeName}", "one"),
        ("fieldRef: {fieldPath: spec.serviceAccountName}", "default"),
        ("resourceFieldRef: {resource: requests.cpu}", "1"),
        ("resourceFieldRef: {resource: requests.cpu, divisor: 1m}", "250"),
        ("resourceFieldRef: {resource: limits.cpu}", "4"),
        ("resourceFieldRef: {resource: limits.memory, divisor: 1Mi}", "96"),
        ("resourceFieldRef: {resource: requests.ephemeral-storage}", "0"),
    ];
    let env =
        cases.iter().enumerate().map(|(index, (source, _))| format!("{{name: V{index}, valueFrom: {{{source}}}}}"));
    let resources = "resources: {requests: {cpu: 250m}, limits: {memory: 100M}}";
    let prepared =
        node.run("web", &format!("{resources}, env: [{}]", Vec::from_iter(env).join(",")), "").await.unwrap();
    for (index, (source, value)) in cases.into_iter().enumerate() {
        assert_eq!(prepared.variable(&format!("V{index}")), Some(value), "{source}");
    }
}

#[tokio::test]
async fn services_with_an_address_are_linked_unless_the_pod_declines() {
    let node = Node::new().await;
    let ports = "ports: [{name: dns-udp, port: 53, protocol: UDP}]";
    node.create("Service", "my-dns", &format!("spec: {{clusterIP: 10.96.0.77, {ports}}}")).await;
    node.create("Service", "my-peers", &format!("spec: {{clusterIP: None, {ports}}}")).await;
    let linked = node.run("linked", "args: [$(MY_DNS_SERVICE_HOST)]", "").await.unwrap();
    assert_eq!(linked.command, ["entry", "10.96.0.77"]);
    assert_eq!(
        Vec::from_iter(linked.env.iter().filter_map(|it| it.strip_prefix("MY_"))),
        [
            "DNS_PORT=udp://10.96.0.77:53",
            "DNS_PORT_53_UDP=udp://10.96.0.77:53",
            "DNS_PORT_53_UDP_ADDR=10.96.0.77",
            "DNS_PORT_53_UDP_PORT=53",
            "DNS_PORT_53_UDP_PROTO=udp",
            "DNS_SERVICE_HOST=10.96.0.77",
            "DNS_SERVICE_PORT=53",
            "DNS_SERVICE_PORT_DNS_UDP=53",
        ]
    );
    let alone = node.run("alone", "", "enableServiceLinks: false").await.unwrap();
    assert_eq!([alone.variable("MY_DNS_PORT"), alone.variable("KUBERNETES_SERVICE_PORT")], [None, Some("443")]);
}

#[tokio::test]
async fn an_environment_that_cannot_be_made_says_why() {
    let node = Node::new().await;
    node.create("Secret", "binary", "data: {bytes: /wA=}").await;
    let doubling = format!("env: [{{name: a, value: x}}{}]", ", {name: a, value: $(a)$(a)}".repeat(60));
    for (name, container, message) in [
        ("a", "envFrom: [{configMapRef: {name: absent}}]", r#"configmap "absent" not found"#),
        (
            "b",
            "env: [{name: a, valueFrom: {configMapKeyRef: {name: settings, key: raw}}}]",
            "couldn't find key raw in ConfigMap default/settings",
        ),
        (
            "c",
            "envFrom: [{secretRef: {name: binary}}]",
            "the value of the variable bytes is not UTF-8, or holds a NUL byte",
        ),
        ("d", &doubling, "the command and the environment expand to more than a process can be given"),
    ] {
        assert_eq!(node.run(name, container, "").await.unwrap_err(), message);
    }
}

#[tokio::test]
async fn a_cluster_may_let_pods_start_without_what_they_name() {
    let node = Node::new().await;
    let cluster = "kind: Cluster\nmetadata: {name: shop}\nspec: {skipMissingReferences: true}";
    node.rig.create(&format!("apiVersion: coracle.dev/v1alpha1\n{cluster}")).await;
    let container = "env: [{name: key, valueFrom: {secretKeyRef: {name: absent, key: a}}}]";
    assert_eq!(node.run("web", container, "").await.unwrap().variable("key"), None);
}

#[test]
fn a_probe_sees_only_literal_values() {
    let pod = unstored_pod("web", "{containers: [{name: main, env: [{name: a, value: x}, {name: b, value: $(a)}]}]}");
    assert_eq!(expand_probe_command(&pod, "main", &["$(a) $(b) $(c)".into()]), ["x $(a) $(c)"]);
}

#[tokio::test]
async fn a_container_gets_its_own_files_unless_it_mounts_others_there() {
    let node = Node::new().await;
    let container = "securityContext: {readOnlyRootFilesystem: true},
        volumeMounts: [{name: v, mountPath: etc/hosts/, subPath: a}]";
    let pod = node.pod("web", container, "volumes: [{name: v, configMap: {name: settings}}]").await;
    let prepared = node.start_pod(&pod).await.unwrap();
    assert_eq!([prepared.read("/etc/hosts"), prepared.read("/etc/hostname")], ["one", "web\n"]);
    assert!(prepared.read("/etc/resolv.conf").contains("nameserver 10.96.0.10\n"));
    assert_eq!(prepared.mount("/etc/resolv.conf").access, Access::ReadOnly);

    fs::write(prepared.locate("/dev/termination-log"), "done").unwrap();
    assert_eq!([0, 1].map(|attempt| node.files.termination_message(&pod, "main", attempt)), ["done", ""]);
}
