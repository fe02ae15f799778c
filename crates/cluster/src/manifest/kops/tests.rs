use super::*;

fn cluster(spec: &str) -> String {
    let subnets = "[{name: a, zone: east-1a}, {name: b, zone: east-1b}, {name: u, zone: east-1c, type: Utility}]";
    format!(
        "apiVersion: kops.k8s.io/v1alpha2\nkind: Cluster\nmetadata: {{name: shop.example, creationTimestamp: null}}\n\
         spec: {{subnets: {subnets}, {spec}}}\n---\n"
    )
}

fn group(name: &str, spec: &str) -> String {
    format!(
        "apiVersion: kops.k8s.io/v1alpha2\nkind: InstanceGroup\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n---\n"
    )
}

fn translated(documents: &[String]) -> Result<Vec<Manifest>, ManifestError> {
    Ok(Manifest::translate_kops(&Manifest::parse("a.yaml", &documents.concat())?, |_, _| false)?.into_owned())
}

/// The specs, and the remarks.
fn read(documents: &[String]) -> (Vec<Value>, Vec<String>) {
    let manifests = translated(documents).unwrap();
    let specs = manifests.iter().map(|it| it.object["spec"].clone()).collect();
    (specs, manifests.into_iter().flat_map(|it| it.remarks).collect())
}

#[test]
fn a_group_takes_zones_and_defaults_from_its_cluster_wherever_that_is_written() {
    let (specs, remarks) = read(&[
        group("web", "subnets: [b], kubelet: {taints: ['a=b:NoSchedule']}, rootVolumeSize: 10, taints: null"),
        cluster("kubelet: {maxPods: 30, nodeLabels: {a: b}}, rollingUpdate: {maxSurge: 2}"),
        group("top", "role: Master, machineType: m5.large"),
    ]);
    let web = json!({
        "role": "Node", "minSize": 2, "maxSize": 2, "zones": ["east-1b"], "taints": ["a=b:NoSchedule"],
        "nodeLabels": {"a": "b", "kops.k8s.io/instancegroup": "web"}, "rollingUpdate": {"maxSurge": 2},
        "resources": {"pods": 30, "ephemeral-storage": "9216Mi"},
    });
    let top = json!({
        "role": "ControlPlane", "minSize": 1, "maxSize": 1, "zones": ["east-1a", "east-1b"], "autoscale": false,
        "nodeLabels": {"kops.k8s.io/instancegroup": "top"}, "rollingUpdate": {"maxSurge": 2}, "machineType": "m5.large",
    });
    assert_eq!((&specs[1..], remarks.len()), (&[web, top][..], 0));
    assert_eq!(read(&[group("a", "subnets: [utility-east-1a]")]).0[0]["zones"], json!(["east-1a"]));
}

#[test]
fn what_is_not_used_is_listed_once() {
    let (_, remarks) = read(&[
        cluster(
            "channel: stable, iam: {}, clusterAutoscaler: {enabled: true, image: a}, kubelet: {anonymousAuth: false}",
        ),
        group("a", "image: a, maxSzie: 3"),
        group("b", "image: a, mixedInstancesPolicy: {instances: [m5.large, c5.large], onDemandBase: 1}"),
        group("door", "role: Bastion"),
        "{apiVersion: kops.k8s.io/v1alpha2, kind: SSHCredential, metadata: {name: admin}}".into(),
    ]);
    let expected = [
        "Cluster shop.example: not used: channel, clusterAutoscaler.image, iam, kubelet",
        "left out: InstanceGroup door (Bastion), SSHCredential admin",
        "2 InstanceGroups: not used: image, maxSzie, mixedInstancesPolicy.onDemandBase",
        "InstanceGroup b: of its 2 machine types, every node has m5.large",
    ];
    assert_eq!(remarks, expected);
}

#[test]
fn nothing_grows_without_an_autoscaler_but_the_groups_of_karpenter() {
    let (web, burst) = (group("web", "minSize: 1, maxSize: 3"), group("burst", "manager: Karpenter"));
    let (specs, remarks) = read(&[cluster(""), web.clone()]);
    assert_eq!(specs[0]["clusterAutoscaler"], json!({"enabled": false, "expander": "random"}));
    assert!(remarks[0].contains("groups stay at minSize"));
    let (specs, _) = read(&[cluster(""), web, burst]);
    assert!(specs[0]["clusterAutoscaler"]["enabled"] == true && specs[1]["autoscale"] == false);
    assert_eq!((specs[2]["minSize"].int(), specs[2]["maxSize"].int(), &specs[2]["autoscale"]), (0, 100, &Value::Null));
}

#[test]
fn priorities_are_of_groups_or_of_their_names_in_the_cloud() {
    let priorities = |custom: &str| {
        let settings = format!("clusterAutoscaler: {{enabled: true, expander: priority, {custom}}}");
        let (specs, _) =
            read(&[cluster(&settings), group("a", "autoscale: true, autoscalePriority: 7"), group("b", "")]);
        specs[0]["clusterAutoscaler"]["customPriorityExpanderConfig"].clone()
    };
    assert_eq!(priorities(""), json!({"7": ["^a$"]}));
    let custom = priorities("customPriorityExpanderConfig: {9: [b.shop], 0: [.*]}");
    assert_eq!(custom, json!({"9": ["b.shop", "^b$"], "0": [".*"]}));
}

#[test]
fn an_unknown_type_keeps_its_name_as_a_label() {
    let (specs, remarks) = read(&[group("a", "machineType: 'r7gd.large,m5.large'"), group("b", "machineType: cx23")]);
    assert_eq!(specs[0]["resources"], json!({"cpu": 2, "memory": "16384Mi"}));
    assert_eq!(specs[0]["nodeLabels"]["kubernetes.io/arch"], "arm64");
    assert_eq!(specs[1]["nodeLabels"]["node.kubernetes.io/instance-type"], "cx23");
    assert_eq!(remarks[2], "InstanceGroup b: cx23 is an unknown machine type, and is sized as t3.medium");
}

#[test]
fn long_names_stay_apart() {
    let long = |middle: &str| group(&format!("{0}.{middle}.{0}", "a".repeat(29)), "");
    let manifests = translated(&[long("x"), long("y")]).unwrap();
    let [x, y] = [0, 1].map(|index| manifests[index].object["metadata"]["name"].text());
    assert!(x != y && x.len() == 57 && manifests[0].remarks[0].contains(x));
}

#[test]
fn a_label_that_cannot_hold_the_name_of_the_cluster_goes() {
    let labelled = group(&format!("a, labels: {{a: b, {CLUSTER_LABEL}: {}}}", "a".repeat(64)), "");
    assert_eq!(translated(&[labelled]).unwrap()[0].object["metadata"]["labels"], json!({"a": "b"}));
}

#[test]
fn a_fault_names_its_line_and_field() {
    let fault = |documents: &[String]| translated(documents).err().unwrap().to_string();
    assert!(fault(&[group("a", "minSize: two")]).starts_with("a.yaml:4: InstanceGroup a: spec.minSize: invalid type"));
    let stray = fault(&[cluster(""), group("a", "subnets: [c]")]);
    assert_eq!(stray, "a.yaml:9: InstanceGroup a: spec.subnets[0]: the Cluster has no subnet \"c\"");
    assert!(fault(&[cluster("clusterAutoscaler: {enabled: 3}")]).contains("spec.clusterAutoscaler.enabled"));
    assert!(fault(&[cluster(""), cluster("")]).ends_with("only one Cluster"));
    assert!(fault(&[group("a", "").replace("v1alpha2", "v1alpha1")]).contains("apiVersion"));
    assert!(fault(&[group("a", "role: Bastion")]).ends_with("by itself"));
}

#[test]
fn where_their_kinds_are_served_they_are_left_alone() {
    let manifests = Manifest::parse("a.yaml", &group("a", "")).unwrap();
    assert!(matches!(Manifest::translate_kops(&manifests, |_, _| true), Ok(Cow::Borrowed(_))));
}

#[test]
fn a_value_that_would_pass_for_absent_is_refused_or_remarked_on() {
    for (document, fault) in [
        (group("a", "mixedInstancesPolicy: {instances: m5.large}"), "instances: must be a list"),
        (group("a", "kubelet: {nodeLabels: [a=b]}"), "spec.kubelet.nodeLabels: must be a map"),
        (group("a", "manager: karpenter"), "CloudGroup or Karpenter"),
        (group("a", "rootVolumeSize: 0"), "above 0"),
        (group("a, lables: {}", ""), "metadata.lables: unknown field"),
    ] {
        let refusal = translated(&[document]).err().unwrap().to_string();
        assert!(refusal.contains(fault), "{refusal}");
    }
    let stranger = group("a, labels: {kops.k8s.io/cluster: other}", "");
    let remarks = read(&[cluster("").replace("zone:", "zoen:"), stranger]).1.concat();
    assert!(remarks.contains("a group of other") && remarks.contains("none of its subnets has a zone"), "{remarks}");
}
