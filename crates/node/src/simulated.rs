//! A runtime that runs nothing. It keeps no state either: a container's fate follows from its pod and the time.

use coracle_model::time::{self, Timestamp};

use crate::runtime::{ContainerKind, Effects, Exit, Identity, Progress, Report, Runtime, Task};

/// How long a container lasts in a pod that is meant to finish.
const MOMENT_SECONDS: i64 = 2;

pub struct Simulated(Identity);

impl Simulated {
    /// `true` on every simulated node.
    pub const LABEL: &str = "coracle.dev/simulated";
}

impl Default for Simulated {
    fn default() -> Self {
        Self(Identity {
            os_image: "coracle (simulated)".into(),
            kernel_version: "simulated".into(),
            version: concat!("simulated://", env!("CARGO_PKG_VERSION")).into(),
            node_labels: vec![(Self::LABEL.into(), "true".into())],
        })
    }
}

impl Runtime for Simulated {
    fn identity(&self) -> &Identity {
        &self.0
    }

    fn run(&self, task: &Task, effects: &mut Effects) -> Report {
        let Task { object, container, attempt, .. } = task;
        let since = task.running_since.unwrap_or_else(|| {
            effects.normal(task, "Pulled", format!("Container image {:?} already present on machine", container.image));
            task.now
        });
        let progress = match lifetime_seconds(task).map(|seconds| time::after_seconds(since, seconds)) {
            Some(end) if end <= task.now => Progress::Exited(Exit::with_code(0, end)),
            end => {
                end.into_iter().for_each(|end| effects.wake_at(end));
                Progress::Ready
            }
        };
        let id = format!("simulated://{}-{}-{attempt}", object.meta.uid, container.name).into();
        Report::Launched { id, image_id: container.full_image(), since, progress }
    }

    fn stop(&self, task: &Task, cause: &str, _deadline: Timestamp, effects: &mut Effects) -> Option<Exit> {
        effects.normal(task, "Killing", cause);
        Some(Exit::with_code(0, task.now))
    }
}

/// Nothing for a container that runs until it is stopped.
fn lifetime_seconds(task: &Task) -> Option<i64> {
    match task.kind {
        ContainerKind::Init => Some(0),
        ContainerKind::Main if task.pod.spec.restart_policy != "Always" => Some(MOMENT_SECONDS),
        ContainerKind::Main | ContainerKind::Sidecar | ContainerKind::Ephemeral => None,
    }
}
