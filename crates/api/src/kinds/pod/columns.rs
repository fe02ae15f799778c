//! A pod's row in `kubectl get`.

use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use serde_json::Value;

use super::is_sidecar;
use crate::kind::{self, Column};
use crate::kinds::cells;

pub fn columns() -> Vec<Column> {
    let wide = ["IP", "Node", "Nominated Node", "Readiness Gates"].map(|name| Column::text(name).wide());
    [Column::NAME, Column::text("Ready"), Column::text("Status"), Column::text("Restarts"), Column::AGE]
        .into_iter()
        .chain(wide)
        .collect()
}

pub fn cells(pod: &Value, now: Timestamp) -> Vec<Value> {
    let (spec, status) = (&pod["spec"], &pod["status"]);
    let summary = Summary::of(pod);
    let total =
        spec["containers"].items().len() + spec["initContainers"].items().iter().filter(|it| is_sidecar(it)).count();
    let gates = spec["readinessGates"].items();
    let open_gates = gates.iter().filter(|gate| holds(status, gate["conditionType"].text())).count();
    let or_none = |text| cells::text_or(text, "<none>");
    vec![
        cells::name(pod),
        format!("{}/{total}", summary.ready).into(),
        summary.reason.into(),
        restarts(&summary.counted, now).into(),
        kind::age(pod, now),
        or_none(&status["podIPs"][0]["ip"]),
        or_none(&spec["nodeName"]),
        or_none(&status["nominatedNodeName"]),
        if gates.is_empty() { "<none>".into() } else { format!("{open_gates}/{}", gates.len()).into() },
    ]
}

fn holds(status: &Value, condition: &str) -> bool {
    status["conditions"].items().iter().find(|it| it["type"] == condition).is_some_and(|it| it["status"] == "True")
}

struct Summary<'a> {
    reason: String,
    ready: usize,
    /// The statuses of the containers whose restarts are shown.
    counted: Vec<&'a Value>,
}

impl<'a> Summary<'a> {
    fn of(pod: &'a Value) -> Self {
        let (init_containers, status) = (pod["spec"]["initContainers"].items(), &pod["status"]);
        let is_gated = |it: &Value| it["type"] == "PodScheduled" && it["reason"] == "SchedulingGated";
        let reason = match status["reason"].as_str() {
            _ if status["conditions"].items().iter().any(is_gated) => "SchedulingGated",
            reason => reason.unwrap_or(status["phase"].text()),
        };
        let mut summary = Self { reason: reason.to_owned(), ready: 0, counted: Vec::new() };
        let of_sidecar = |it: &Value| init_containers.iter().any(|spec| spec["name"] == it["name"] && is_sidecar(spec));
        let mut is_initializing = false;
        for (place, container) in status["initContainerStatuses"].items().iter().enumerate() {
            summary.counted.push(container);
            if container["state"]["terminated"]["exitCode"] == 0 {
                continue;
            }
            if of_sidecar(container) && container["started"].is_true() {
                summary.ready += usize::from(container["ready"].is_true());
                continue;
            }
            let trouble = trouble(container).filter(|reason| reason != "PodInitializing");
            summary.reason =
                format!("Init:{}", trouble.unwrap_or_else(|| format!("{place}/{}", init_containers.len())));
            is_initializing = true;
            break;
        }
        if !is_initializing || holds(status, "Initialized") {
            summary.counted.retain(|container| of_sidecar(container));
            summary.add_containers(status);
        }
        if !pod["metadata"]["deletionTimestamp"].is_null() {
            if status["reason"] == "NodeLost" {
                "Unknown".clone_into(&mut summary.reason);
            } else if !matches!(status["phase"].text(), "Succeeded" | "Failed") {
                "Terminating".clone_into(&mut summary.reason);
            }
        }
        summary
    }

    fn add_containers(&mut self, status: &'a Value) {
        let containers = status["containerStatuses"].items();
        let running = containers.iter().filter(|it| it["ready"].is_true() && !it["state"]["running"].is_null()).count();
        self.counted.extend(containers);
        self.ready += running;
        if let Some(reason) = containers.iter().find_map(trouble) {
            self.reason = reason;
        }
        if self.reason == "Completed" && running > 0 {
            if holds(status, "Ready") { "Running" } else { "NotReady" }.clone_into(&mut self.reason);
        }
    }
}

/// Why a container is not running.
fn trouble(container: &Value) -> Option<String> {
    let (waiting, ending) = (&container["state"]["waiting"], &container["state"]["terminated"]);
    match waiting["reason"].as_str().or(ending["reason"].as_str()) {
        Some(reason) => Some(reason.to_owned()),
        None if ending.is_null() => None,
        None if ending["signal"].is_zero() => Some(format!("ExitCode:{}", ending["exitCode"].int())),
        None => Some(format!("Signal:{}", ending["signal"])),
    }
}

fn restarts(containers: &[&Value], now: Timestamp) -> String {
    let count: i64 = containers.iter().map(|container| container["restartCount"].int()).sum();
    let endings = containers.iter().filter_map(|it| it["lastState"]["terminated"]["finishedAt"].text().parse().ok());
    match endings.max() {
        Some(last) if count != 0 => format!("{count} ({} ago)", time::age(last, now)),
        _ => count.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn row(init_status: Value, status: Value) -> String {
        let pod = json!({
            "spec": {"initContainers": [{"name": "setup"}], "containers": [{"name": "main"}]},
            "status": {"phase": "Running", "initContainerStatuses": [init_status], "containerStatuses": [status]},
        });
        let cells = cells(&pod, time::after_seconds(Timestamp::UNIX_EPOCH, 90));
        cells[1..4].iter().map(Json::text).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_status_is_that_of_the_first_container_in_trouble() {
        let done = json!({"restartCount": 7, "state": {"terminated": {"exitCode": 0}}});
        let crashing = json!({
            "restartCount": 2,
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"finishedAt": "1970-01-01T00:01:00Z"}},
        });
        assert_eq!(row(json!({"state": {"running": {}}}), json!({})), "0/1 Init:0/1 0");
        assert_eq!(row(crashing.clone(), json!({})), "0/1 Init:CrashLoopBackOff 2 (30s ago)");
        assert_eq!(row(done.clone(), crashing), "0/1 CrashLoopBackOff 2 (30s ago)");
        assert_eq!(row(done, json!({"ready": true, "state": {"running": {}}})), "1/1 Running 0");
    }
}
