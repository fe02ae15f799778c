//! Why no group adds a node for a pod, or which is about to.

use coracle_fleet::scale_up::{Obstacle, Verdict};
use coracle_model::{Object, Resource, time};
use coracle_scheduler::storage::Volume;
use coracle_scheduler::{Node, Pod, Usage};

use crate::Group;
use crate::why::autoscaler::{self, Template};
use crate::why::stage::{Event, Stage};
use crate::why::trouble::{Cause, Lead};
use crate::why::{claims, prose};

/// Whether an empty node would, leaving other pods aside.
pub fn would_take(node: &Node, pod: &Pod) -> bool {
    node.untolerated_taint(&pod.tolerations).is_none()
        && pod.matches_node(node)
        && Usage::default().has_room(pod, &node.allocatable)
}

/// The groups that are short of nodes that would take the pod.
pub fn awaited_groups(stage: &Stage, pod: &Pod) -> Vec<Lead> {
    let is_short = |name: &str| stage.group(name).is_some_and(|group| group.target > Some(group.nodes.len()));
    let volumes = claims::volumes_of(stage, pod);
    let reaches = |node: &Node| volumes.iter().all(|(_, it)| Volume::serves(it, &node.labels));
    let templates = autoscaler::templates(stage);
    let awaited = templates.iter().filter(|(group, node)| is_short(group) && would_take(node, pod) && reaches(node));
    let mut groups = Vec::from_iter(awaited.map(|(group, _)| group.clone()));
    groups.dedup();
    groups.into_iter().map(|group| Resource::INSTANCE_GROUPS.key("", group).into()).collect()
}

/// Where a node is on its way, `cause` will pass.
pub fn add_prospects(stage: &Stage, object: &Object, cause: Cause, verdict: Option<&Verdict>) -> Cause {
    let Some(pod) = stage.placeable(&object.key) else { return cause };
    let is_own = stage.autoscaler.as_ref().is_some_and(|it| it.is_built_in);
    let said = stage.events_about(object).find(|event| !is_own && (is_promise(event) || is_refusal(event)));
    let will_grow = matches!(
        verdict,
        Some(Verdict::Triggers | Verdict::AwaitsNode(_) | Verdict::AwaitsTurn(_) | Verdict::Delayed(_))
    );
    if said.map_or(will_grow, is_promise) && (is_own || !is_late(stage, object)) {
        let family = stage.family_of(&pod.key);
        let message = format!("the autoscaler is to add a node for {}", stage.name(&family));
        return Cause::passing(&family, message).detail(cause.details);
    }
    let lines = match verdict {
        None if stage.family_of(&pod.key).resource == Resource::DAEMON_SETS => Vec::new(),
        None => vec![without_autoscaler(stage)],
        Some(Verdict::Daemon | Verdict::Fits(_) | Verdict::AwaitsPreemption(_)) => Vec::new(),
        Some(Verdict::Expendable) => {
            vec![format!("No group grows: the autoscaler adds no node for priority {}", pod.priority)]
        }
        Some(Verdict::ClusterUnhealthy) => {
            vec!["No group grows: the autoscaler stands still, as too many nodes are not ready".to_owned()]
        }
        Some(Verdict::Unhelped(obstacles)) => {
            let obstacle = |group: &Group| obstacles.0.iter().find(|(name, _)| *name == group.name).map(|(_, it)| it);
            let mut lines = Vec::from_iter(stage.groups.iter().filter(|it| !is_for_control_plane(it)).map(|group| {
                format!("Group {} does not grow: {}", group.name, hindrance(stage, pod, group, obstacle(group)))
            }));
            prose::shorten(&mut lines, 6);
            lines
        }
        Some(Verdict::Triggers | Verdict::AwaitsNode(_) | Verdict::AwaitsTurn(_) | Verdict::Delayed(_)) => {
            vec!["By the snapshot the autoscaler should add a node for it, and has not: see its log".to_owned()]
        }
    };
    cause.detail(lines).detail(said.map(|event| format!("The autoscaler says: {}", prose::quoted(&event.message))))
}

/// Of the Cluster Autoscaler or of Karpenter.
fn is_promise(event: &Event) -> bool {
    event.reason == "TriggeredScaleUp" || event.reason == "Nominated"
}

fn is_refusal(event: &Event) -> bool {
    ["NotTriggerScaleUp", "FailedScaleUp"].contains(&event.reason.as_str())
        || event.message.starts_with("Failed to schedule pod")
}

/// A node that was launched for the pod would have come by now.
fn is_late(stage: &Stage, pod: &Object) -> bool {
    let settings = stage.autoscaler.as_ref().map(|it| it.settings.clone()).unwrap_or_default();
    let patience = settings.max_node_provision_time.saturating_add(settings.new_pod_scale_up_delay);
    pod.meta.creation_timestamp.is_some_and(|it| time::after(it, patience) <= stage.snapshot.taken)
}

pub fn is_for_control_plane(group: &Group) -> bool {
    !group.role.is_empty() && group.role != "Node"
}

fn without_autoscaler(stage: &Stage) -> String {
    if stage.groups.iter().any(autoscaler::is_karpenters) {
        return "Karpenter makes nodes here. What it would do is not simulated: see its events".to_owned();
    }
    let bounds =
        |group: &Group| group.bounds.map(|(min, max)| format!("{} has minSize {min} and maxSize {max}", group.name));
    let sizes = prose::some_of(stage.groups.iter().filter(|it| !is_for_control_plane(it)).filter_map(bounds));
    format!("No group grows: the snapshot shows no autoscaler{}{sizes}", if sizes.is_empty() { "" } else { ", and " })
}

fn hindrance(stage: &Stage, pod: &Pod, group: &Group, obstacle: Option<&Obstacle>) -> String {
    match (obstacle, group.bounds) {
        (Some(Obstacle::MaxSize), Some((_, max))) => format!("it is at its maxSize of {max}"),
        (Some(Obstacle::Limit(limit)), _) => format!("the cluster is at its {limit}"),
        (Some(Obstacle::Backoff(backoff)), _) => {
            format!("it backs off after a failure. {}", prose::quoted(&backoff.message))
        }
        (Some(Obstacle::Unhealthy), _) => "too many of its nodes are not ready".to_owned(),
        (Some(Obstacle::Refused(refusal)), _) => {
            let node =
                Template::of(stage, group).and_then(|it| Some(it.node("", &it.zones.first()?.0))).unwrap_or_default();
            format!("a new node would not do: {}", super::describe(pod, &node, refusal))
        }
        (_, Some((min, max))) if min >= max => format!("it is fixed at {}", prose::count(max, "node")),
        _ if !stage.is_autoscaled(group) => "the autoscaler does not manage it".to_owned(),
        (_, None) => "its bounds are unknown".to_owned(),
        _ => "what its nodes would be like is unknown".to_owned(),
    }
}
