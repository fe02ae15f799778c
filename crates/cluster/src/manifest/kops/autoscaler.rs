//! A Cluster's `clusterAutoscaler`, with kOps' defaults.

use coracle_model::json::Json;
use regex::Regex;
use serde_json::{Value, json};

use super::Draft;

const FIELD: &str = "clusterAutoscaler";
const PRIORITIES: &str = "customPriorityExpanderConfig";
/// Those that coracle has under the same names. The rest are about the autoscaler's own Deployment.
const SETTINGS: [&str; 15] = [
    "balanceSimilarNodeGroups",
    "cordonNodeBeforeTerminating",
    PRIORITIES,
    "enabled",
    "expander",
    "ignoreDaemonSetsUtilization",
    "maxNodeProvisionTime",
    "newPodScaleUpDelay",
    "scaleDownDelayAfterAdd",
    "scaleDownUnneededTime",
    "scaleDownUnreadyTime",
    "scaleDownUtilizationThreshold",
    "skipNodesWithCustomControllerPods",
    "skipNodesWithLocalStorage",
    "skipNodesWithSystemPods",
];

pub fn translate(cluster: &mut Draft, groups: &mut [Draft]) {
    let mut settings = json!({});
    SETTINGS.iter().for_each(|name| settings.set(name, cluster.take(FIELD, name)));
    settings.set_default("expander", "random");
    settings.set_absent("enabled", false);
    if let Some(share @ Value::Number(_)) = settings.get_mut("scaleDownUtilizationThreshold") {
        *share = share.to_string().into();
    }
    if settings["expander"] == "price" {
        settings.set("expander", "least-waste");
        cluster.remark("the expander least-waste stands in for price");
    }
    if settings["expander"].text().contains("priority") {
        prioritise(&mut settings, &cluster.name, groups);
    }
    if settings["enabled"] == false {
        hold_sizes(cluster, &mut settings, groups);
    }
    cluster.ours.set(FIELD, settings);
}

/// Karpenter's groups grow without the Cluster Autoscaler, and no others do.
fn hold_sizes(cluster: &mut Draft, settings: &mut Value, groups: &mut [Draft]) {
    let (karpenters, mut others): (Vec<_>, Vec<_>) =
        groups.iter_mut().partition(|group| group.manifest.object["spec"]["manager"] == "Karpenter");
    if others.iter().any(|Draft { ours, .. }| ours["minSize"] != ours["maxSize"] && ours["autoscale"] != false) {
        cluster.remark("groups stay at minSize, as clusterAutoscaler.enabled is not true");
    }
    if !karpenters.is_empty() {
        settings.set("enabled", true);
        others.iter_mut().for_each(|group| group.ours.set("autoscale", false));
    }
}

/// kOps' patterns are for the cloud's names of groups, `GROUP.CLUSTER`, and coracle's are for `GROUP`.
fn prioritise(settings: &mut Value, cluster: &str, groups: &mut [Draft]) {
    let custom = settings[PRIORITIES].clone();
    for group in groups.iter_mut().filter(|group| group.ours["autoscale"] != false) {
        let (original, exact) = (&group.manifest.object, format!("^{}$", regex::escape(&group.name)));
        let cloud_name = format!("{}.{cluster}", original["metadata"]["name"].text());
        for (priority, patterns) in custom.members() {
            let matches =
                |name| patterns.items().iter().any(|it| Regex::new(it.text()).is_ok_and(|it| it.is_match(name)));
            if matches(&cloud_name) && !matches(&group.name) {
                settings.at(PRIORITIES).push_to(priority, exact.as_str());
            }
        }
        // kOps ranks only the groups that state `autoscale`.
        if custom.is_null() && original["spec"]["autoscale"].is_true() {
            settings.at(PRIORITIES).push_to(&group.theirs.remove("autoscalePriority").int().to_string(), exact);
        }
    }
}
