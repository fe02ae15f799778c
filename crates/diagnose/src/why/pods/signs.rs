//! The little of a container's status by which pods that fail alike are told, without reading all of each.

use coracle_model::{Object, Text};
use serde::Deserialize;

#[derive(Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Signs {
    state: State,
    last_state: State,
    ready: bool,
}

#[derive(Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct State {
    waiting: Option<Reason>,
    terminated: Option<Reason>,
}

#[derive(Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reason {
    reason: Text,
    exit_code: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    init_container_statuses: Vec<Signs>,
    container_statuses: Vec<Signs>,
}

impl Signs {
    /// Those of each container, if one waits after a failure.
    pub fn of_failing(pod: &Object) -> Option<Vec<Self>> {
        let Status { mut init_container_statuses, container_statuses } = pod.parse::<Pod>().status;
        init_container_statuses.extend(container_statuses);
        let is_failure = |it: &Reason| it.reason.contains("Err") || it.reason.ends_with("BackOff");
        let has_failed = init_container_statuses.iter().filter_map(|it| it.state.waiting.as_ref()).any(is_failure);
        has_failed.then_some(init_container_statuses)
    }
}
