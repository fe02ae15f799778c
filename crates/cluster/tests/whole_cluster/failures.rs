//! The pace at which failed zones are emptied, and the faults that are refused.

use coracle_cluster::faults::{Fault, Outcome, Targets};
use coracle_cluster::{Cluster, Manifest, Settings};
use coracle_model::faults::{MAX_LINES, StagedCheck};
use coracle_model::json::Json;
use coracle_model::views::{NodeState, TaintEffect};
use coracle_model::{Resource, Text};
use serde_json::json;

use crate::MINUTE;

fn group(name: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n"
    )
}

/// It has run for a minute.
async fn cluster_of(manifests: &str) -> Cluster {
    let settings = Settings { manifests: Manifest::parse("test.yaml", manifests).unwrap(), ..Settings::default() };
    let cluster = Cluster::simulated(1, &settings).await.unwrap();
    cluster.world().advance(MINUTE).await;
    cluster
}

fn nodes(cluster: &Cluster) -> Vec<Text> {
    cluster.api().cache().objects(Resource::NODES, "").iter().map(|node| node.name().clone()).collect()
}

async fn inject(cluster: &Cluster, fault: Fault, nodes: &[Text]) {
    fault.inject(&cluster.client, &Targets::Names(nodes.to_vec())).await.unwrap();
    cluster.world().settle().await;
}

/// When each node that is being emptied got its taint, in seconds after the first.
fn evictions(cluster: &Cluster) -> Vec<i64> {
    let taints = cluster.api().cache().list::<NodeState>("").into_iter().flat_map(|node| node.spec.taints.clone());
    let evicting = taints.filter(|taint| taint.effect == TaintEffect::NoExecute);
    let mut times: Vec<_> = evicting.map(|taint| taint.time_added.unwrap().as_second()).collect();
    times.sort_unstable();
    times.iter().map(|time| time - times[0]).collect()
}

#[tokio::test]
async fn a_zone_is_emptied_at_a_pace_that_follows_from_how_much_of_it_has_failed() {
    for (size, failed, expected) in
        [(6, 3, &[0, 10, 20][..]), (3, 2, &[0, 10]), (5, 3, &[]), (4, 4, &[0, 10, 20, 30]), (51, 29, &[0, 100])]
    {
        let groups = group("a", &format!("minSize: {size}, zones: [a]")) + &group("b", "minSize: 1, zones: [b]");
        let cluster = cluster_of(&groups).await;
        inject(&cluster, Fault::Partition, &nodes(&cluster)[..failed]).await;
        cluster.world().advance(3 * MINUTE).await;
        assert_eq!(evictions(&cluster), expected, "{failed} of {size}");
        cluster.world().stop().await;
    }
}

#[tokio::test]
async fn a_fault_that_cannot_take_effect_is_refused_and_changes_nothing() {
    let foreign = "---\n{apiVersion: v1, kind: Node, metadata: {name: other, labels: {kubernetes.io/os: linux}}}";
    let cluster = cluster_of(&(group("a", "minSize: 1") + foreign)).await;
    let own = nodes(&cluster).remove(0);
    let refusal = async |fault: Fault, targets| fault.inject(&cluster.client, &targets).await.unwrap_err().to_string();
    let beside = |name: &str| Targets::Names(vec![own.clone(), name.into()]);
    let check = Fault::Check(StagedCheck { plugin: "ntp.sh".into(), ..StagedCheck::default() });
    for (fault, targets, expected) in [
        (Fault::Kill, beside("nobody"), r#"there is no node "nobody""#),
        (Fault::Kill, beside("other"), r#"node "other" is not coracle's"#),
        (Fault::Kill, Targets::zone("mars"), "matches topology.kubernetes.io/zone=mars"),
        (check, beside(&own), r#"no monitor has the custom plugin "ntp.sh""#),
        (Fault::Log { log: "dockerd".into(), message: "a".into() }, beside(&own), "(known: kernel)"),
        (Fault::kernel_line("a".repeat(1025)), beside(&own), "spec.lines[0].message: Too long"),
    ] {
        let message = refusal(fault, targets).await;
        assert!(message.contains(expected), "{message}");
    }
    assert!(cluster.api().cache().objects(Resource::NODE_FAULTS, "").is_empty());

    let linux = Targets::Matching("kubernetes.io/os=linux".parse().unwrap());
    let outcomes = Fault::Partition.inject(&cluster.client, &linux).await.unwrap();
    assert_eq!(outcomes, [(own.clone(), Outcome::Done), ("other".into(), Outcome::Foreign)]);

    let lines = Vec::from_iter((1..=MAX_LINES).map(|number| json!({"number": number, "message": "a"})));
    let fault = cluster.api().cache().objects(Resource::NODE_FAULTS, "").remove(0);
    cluster.client.edit(&fault, |fault| fault.at("spec").set("lines", lines.clone())).await.unwrap();
    assert!(refusal(Fault::kernel_line("b"), beside(&own)).await.contains("256 lines that it has not read"));
    inject(&cluster, Fault::Heal, std::slice::from_ref(&own)).await;
    inject(&cluster, Fault::kernel_line("b"), &[own]).await;
}
