//! What in a workload's own spec keeps its pods from being made or replaced.

use std::collections::BTreeSet;

use coracle_model::json::Json;
use coracle_model::{Key, Labels, Object, Resource};
use coracle_scheduler::{Node, Pod};
use serde_json::{Value, json};

use super::{Counts, count};
use crate::why::action::Action;
use crate::why::stage::Stage;
use crate::why::trial::Goal;
use crate::why::trouble::Cause;
use crate::why::{prose, scheduling};

const NO_ELIGIBLE_NODE: &str = "NoEligibleNode";

pub(super) fn held_back(stage: &Stage, object: &Object, workload: &Value, counts: &Counts) -> Option<Cause> {
    let (key, spec, name) = (&object.key, &workload["spec"], stage.name(&object.key));
    let (strategy, left) = (&spec["updateStrategy"], prose::count(counts.wanted - counts.updated, "pod"));
    let partition = count(strategy["rollingUpdate"]["partition"].int());
    if counts.updated >= counts.wanted {
        None
    } else if spec["paused"].is_true() {
        let cause =
            Cause::new(key, "Paused", format!("{name} is paused, with {left} still to be made")).at("spec.paused");
        Some(cause.advise("Resume it", Action::command(stage.kubectl_on("rollout resume", key, &[]))))
    } else if strategy["type"] == "OnDelete" && counts.updated < counts.present {
        let message =
            format!("{name} replaces a pod only when someone deletes it, and has {left} of an older revision");
        let rolling = stage.patch(key, json!({"spec": {"updateStrategy": {"type": "RollingUpdate"}}}));
        Some(
            Cause::new(key, "OnDelete", message)
                .at("spec.updateStrategy.type")
                .deliberate()
                .advise("Delete the old pods, or have them rolled", rolling),
        )
    } else if partition > 0 && counts.updated >= counts.wanted - partition && counts.updated < counts.present {
        let message = format!("{name} leaves the pods below ordinal {partition} at their older revision");
        let lowered = stage.patch(key, json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}}));
        Some(
            Cause::new(key, "Partitioned", message)
                .at("spec.updateStrategy.rollingUpdate.partition")
                .deliberate()
                .advise("Update them too", lowered),
        )
    } else {
        None
    }
}

/// A StatefulSet's template has been changed, but not for this pod, which is stuck.
pub fn outdated(stage: &Stage, pod: &Object, family: &Key) -> Option<Cause> {
    let set = (family.resource == Resource::STATEFUL_SETS).then(|| stage.manifest(family))?;
    let (own, newest) = (pod.meta.labels.get(Labels::REVISION)?, set["status"]["updateRevision"].as_str()?);
    let is_partitioned = set["spec"]["updateStrategy"]["rollingUpdate"]["partition"].int() > 0;
    if own == newest || is_partitioned || set["spec"]["podManagementPolicy"] == "Parallel" {
        return None;
    }
    let (name, stuck) = (stage.name(family), pod.name());
    let message =
        format!("{name} has a newer template, but updates no pod while {stuck}, of an older revision, is not ready");
    let advice = "Delete that pod, which comes back with the new template";
    Some(Cause::new(family, "StuckOnOldRevision", message).advise(advice, stage.remove(&pod.key)))
}

/// A DaemonSet wants no pod at all.
pub(super) fn nowhere(stage: &Stage, set: &Object, workload: &Value) -> Option<Cause> {
    let template = &workload["spec"]["template"];
    let pod = Pod::from_template(set.namespace(), set.name(), template).ok()?;
    let nodes = || stage.placement.hosts().map(|host| &*host.node);
    if nodes().any(|node| pod.node_affinity.allows(node) && node.untolerated_taint(&pod.tolerations).is_none()) {
        return None;
    }
    let refusal = |node: &Node| Some(scheduling::describe(&pod, node, &stage.placement.check(&pod, &node.name).err()?));
    let reasons = BTreeSet::from_iter(nodes().filter_map(refusal));
    let cause = Cause::new(&set.key, NO_ELIGIBLE_NODE, format!("{} may run on no node", stage.name(&set.key)));
    let cause = cause.at("spec.template.spec").detail(reasons.into_iter().take(5));
    let respellings = scheduling::respellings(stage, &pod, &template["spec"]);
    // Providers install many that wait for a label, and those labels are much alike.
    let cause = if respellings.is_empty() || set.namespace() == "kube-system" { cause.deliberate() } else { cause };
    let respell = |cause: Cause, (summary, spec): (String, Value)| {
        let patch = stage.patch(&set.key, json!({"spec": {"template": {"spec": spec}}}));
        cause.try_fix(summary, patch, Goal::Clears(set.key.clone(), NO_ELIGIBLE_NODE))
    };
    Some(respellings.into_iter().fold(cause, respell))
}
