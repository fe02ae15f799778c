//! The conditions that a node reports for a pod.

use coracle_model::Text;
use coracle_model::time::Timestamp;
use coracle_model::views::Phase;
use serde::{Deserialize, Serialize};

use super::ContainerKind;
use super::container::Course;
use super::lifecycle::Pass;

/// In upstream's order.
const OWN: [&str; 5] = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
pub const RESIZE_PENDING: &str = "PodResizePending";
const RESIZE_IN_PROGRESS: &str = "PodResizeInProgress";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: Text,
    status: Text,
    reason: Text,
    message: Text,
    last_transition_time: Option<Timestamp>,
    observed_generation: i64,
}

#[derive(Clone, Default)]
struct Finding {
    holds: bool,
    reason: &'static str,
    message: String,
}

impl Finding {
    fn plain(holds: bool) -> Self {
        Self { holds, ..Self::default() }
    }

    fn failing(reason: &'static str, message: String) -> Self {
        Self { holds: false, reason, message }
    }
}

pub fn is_own(name: &str) -> bool {
    OWN.contains(&name) || [RESIZE_PENDING, RESIZE_IN_PROGRESS].contains(&name)
}

/// Those of others as they are stored, and then the node's.
pub fn of(pass: &Pass, phase: Phase, is_initialized: bool, courses: &[Course]) -> Vec<Condition> {
    let stored = &pass.pod.status.conditions;
    let has_sandbox = Finding::plain(pass.pod_ip.is_some() && !phase.is_finished());
    let containers_ready = containers_ready(phase, courses);
    let ready = if containers_ready.holds { gates_passed(pass) } else { containers_ready.clone() };
    let findings =
        [has_sandbox, initialized(phase, is_initialized, courses), ready, containers_ready, Finding::plain(true)];
    let pending = pass.postponement.as_ref().filter(|_| !phase.is_finished());
    let pending =
        pending.map(|it| (RESIZE_PENDING, Finding { holds: true, reason: it.reason(), message: it.to_string() }));
    let resizing = match courses.iter().find_map(|course| course.resize_failure.as_ref()) {
        Some(cause) => Finding { holds: true, reason: "Error", message: cause.to_string() },
        None => Finding::plain(true),
    };
    let in_progress = courses.iter().any(Course::awaits_resize).then_some((RESIZE_IN_PROGRESS, resizing));
    let own = pending.into_iter().chain(in_progress).chain(OWN.into_iter().zip(findings));
    let own = own.map(|(name, Finding { holds, reason, message })| {
        let status = if holds { "True" } else { "False" };
        let unchanged = stored.iter().find(|condition| condition.r#type == name && condition.status == status);
        Condition {
            r#type: name.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time: unchanged.and_then(|condition| condition.last_transition_time).or(Some(pass.now)),
            observed_generation: pass.object.meta.generation,
        }
    });
    stored.iter().filter(|condition| !is_own(&condition.r#type)).cloned().chain(own).collect()
}

fn initialized(phase: Phase, is_initialized: bool, courses: &[Course]) -> Finding {
    if is_initialized {
        return Finding { reason: if phase == Phase::Succeeded { "PodCompleted" } else { "" }, ..Finding::plain(true) };
    }
    let incomplete = names(courses, |course| course.holds_up_start());
    Finding::failing("ContainersNotInitialized", format!("containers with incomplete status: [{incomplete}]"))
}

fn containers_ready(phase: Phase, courses: &[Course]) -> Finding {
    let serves = |course: &Course| matches!(course.kind, ContainerKind::Main | ContainerKind::Sidecar);
    match (phase, names(courses, |course| serves(course) && !course.status.ready)) {
        (Phase::Succeeded, _) => Finding::failing("PodCompleted", String::new()),
        (Phase::Failed, _) => Finding::failing("PodFailed", String::new()),
        (_, unready) if unready.is_empty() => Finding::plain(true),
        (_, unready) => Finding::failing("ContainersNotReady", format!("containers with unready status: [{unready}]")),
    }
}

fn gates_passed(pass: &Pass) -> Finding {
    let complaints =
        pass.pod.spec.readiness_gates.iter().map(|gate| &gate.condition_type).filter_map(|gate| {
            match pass.pod.status.conditions.iter().find(|condition| condition.r#type == *gate) {
                None => Some(format!("corresponding condition of pod readiness gate {gate:?} does not exist.")),
                Some(Condition { status, .. }) if status == "True" => None,
                Some(Condition { status, .. }) => {
                    Some(format!("the status of pod readiness gate {gate:?} is not \"True\", but {status}"))
                }
            }
        });
    match Vec::from_iter(complaints).join(", ") {
        complaints if complaints.is_empty() => Finding::plain(true),
        complaints => Finding::failing("ReadinessGatesNotReady", complaints),
    }
}

fn names(courses: &[Course], is_meant: impl Fn(&Course) -> bool) -> String {
    Vec::from_iter(courses.iter().filter(|course| is_meant(course)).map(|course| course.status.name.as_str())).join(" ")
}
