//! One container's course: waiting, running, exited, backing off, and running again.

use coracle_model::time::{self, Timestamp};

use super::lifecycle::Pass;
use super::status::{ContainerStatus, State};
use super::{Container, ContainerKind, Exit};
use crate::runtime::{Effects, Progress, Report, Task};

const BACKING_OFF: &str = "CrashLoopBackOff";
const CREATING: &str = "ContainerCreating";
/// The wait before each restart. The last one repeats.
const BACK_OFFS: [(i64, &str); 7] =
    [(0, "0s"), (10, "10s"), (20, "20s"), (40, "40s"), (80, "1m20s"), (160, "2m40s"), (300, "5m0s")];
/// A container that has lasted this long is restarted at once.
const STEADY_SECONDS: i64 = 600;

pub struct Course<'a> {
    pass: &'a Pass<'a>,
    container: &'a Container,
    pub kind: ContainerKind,
    pub status: ContainerStatus,
}

impl<'a> Course<'a> {
    /// It goes on from the stored status.
    pub fn resume(pass: &'a Pass, kind: ContainerKind, container: &'a Container) -> Self {
        let (spec, stored) = (&pass.pod.spec, &pass.pod.status);
        let lists = [&stored.init_container_statuses, &stored.container_statuses, &stored.ephemeral_container_statuses];
        let status = lists.into_iter().flatten().find(|status| status.name == container.name).cloned();
        let status = status.unwrap_or_else(|| ContainerStatus {
            name: container.name.clone(),
            image: container.image.clone(),
            state: State::waiting(if spec.init_containers.is_empty() { CREATING } else { "PodInitializing" }, ""),
            ..ContainerStatus::default()
        });
        Self { pass, container, kind, status }
    }

    pub fn is_running(&self) -> bool {
        self.status.state.running.is_some()
    }

    pub fn has_run(&self) -> bool {
        !self.status.container_id.is_empty()
    }

    pub fn exit_code(&self) -> Option<i32> {
        self.status.state.terminated.as_ref().map(|exit| exit.exit_code)
    }

    /// It has exited, and its restart policy leaves it so.
    pub fn is_over(&self) -> bool {
        self.exit_code().is_some_and(|code| !self.pass.pod.restarts(self.kind, code))
    }

    /// Whether the containers after it must wait for it.
    pub fn holds_up_start(&self) -> bool {
        match self.kind {
            ContainerKind::Init => self.exit_code() != Some(0),
            ContainerKind::Sidecar => !self.status.started,
            ContainerKind::Main | ContainerKind::Ephemeral => false,
        }
    }

    pub fn keep_running(&mut self, effects: &mut Effects) {
        let is_outdated = self.has_run() && self.status.image != self.container.full_image();
        if is_outdated && self.is_running() {
            let cause = format!("Container {} definition changed, will be restarted", self.container.name);
            let deadline = time::after_seconds(self.pass.now, self.pass.pod.spec.termination_grace_period_seconds);
            self.halt(&cause, deadline, effects);
            if !self.is_running() {
                self.status.last_state = std::mem::take(&mut self.status.state);
                self.restart(effects);
            }
            return;
        }
        if self.exit_code().is_none() && !self.is_backing_off() {
            self.observe(effects);
        }
        if self.exit_code().is_some() && !self.is_over() {
            self.status.last_state = std::mem::take(&mut self.status.state);
            self.back_off(effects);
        }
        if self.is_backing_off() {
            let finished = self.status.last_state.terminated.as_ref().and_then(|exit| exit.finished_at);
            match finished.map(|finished| time::after_seconds(finished, self.delay().0)) {
                Some(due) if due > self.pass.now && !is_outdated => effects.wake_at(due),
                _ => self.restart(effects),
            }
        }
    }

    /// Ends it for good.
    pub fn stop(&mut self, deadline: Timestamp, effects: &mut Effects) {
        if self.is_running() {
            self.halt(&format!("Stopping container {}", self.container.name), deadline, effects);
        } else if self.exit_code().is_none() && self.status.last_state.terminated.is_some() {
            self.status.state = std::mem::take(&mut self.status.last_state);
        }
    }

    /// For a container whose pod has ended before it could start.
    pub fn give_up(&mut self) {
        self.status.state = State::terminated(Exit {
            exit_code: 137,
            reason: "ContainerStatusUnknown".into(),
            message: "The container could not be located when the pod was terminated".into(),
            ..Exit::default()
        });
    }

    fn task(&self) -> Task<'a> {
        let Pass { agent, object, pod, pod_ip, now } = *self.pass;
        let running_since = self.status.state.running.as_ref().and_then(|running| running.started_at);
        let Self { container, kind, .. } = *self;
        Task {
            object,
            pod,
            pod_ip,
            container,
            kind,
            attempt: self.status.restart_count,
            running_since,
            now,
            pods: &agent.pods,
        }
    }

    fn observe(&mut self, effects: &mut Effects) {
        let task = self.task();
        match self.pass.agent.runtime.run(&task, effects) {
            Report::Waiting { reason, message } => {
                self.status.state = State::waiting(reason, message);
                (self.status.started, self.status.ready) = (false, false);
            }
            Report::Launched { id, image_id, since, progress } => {
                if !self.is_running() {
                    effects.normal(&task, "Created", format!("Created container: {}", self.container.name));
                    effects.normal(&task, "Started", format!("Started container {}", self.container.name));
                }
                let serves = matches!(self.kind, ContainerKind::Main | ContainerKind::Sidecar);
                let status = &mut self.status;
                (status.container_id, status.image_id, status.image) = (id, image_id, self.container.full_image());
                status.state = State::running(since);
                status.started = !matches!(progress, Progress::Starting);
                status.ready = serves && matches!(progress, Progress::Ready);
                if let Progress::Exited(exit) = progress {
                    self.record(exit);
                }
            }
        }
    }

    fn halt(&mut self, cause: &str, deadline: Timestamp, effects: &mut Effects) {
        if let Some(exit) = self.pass.agent.runtime.stop(&self.task(), cause, deadline, effects) {
            self.record(exit);
        }
    }

    fn record(&mut self, exit: Exit) {
        let (started_at, status) = (self.task().running_since, &mut self.status);
        status.started = false;
        status.ready = self.kind == ContainerKind::Init && exit.exit_code == 0;
        status.state = State::terminated(Exit { started_at, container_id: status.container_id.clone(), ..exit });
    }

    fn restart(&mut self, effects: &mut Effects) {
        self.status.restart_count = self.status.restart_count.saturating_add(1);
        self.observe(effects);
    }

    fn is_backing_off(&self) -> bool {
        self.status.state.waiting.as_ref().is_some_and(|waiting| waiting.reason == BACKING_OFF)
    }

    fn back_off(&mut self, effects: &mut Effects) {
        let (object, name, (seconds, spelt)) = (self.pass.object, &self.container.name, self.delay());
        let pod = format!("{}_{}({})", object.name(), object.namespace(), object.meta.uid);
        let message = format!("back-off {spelt} restarting failed container={name} pod={pod}");
        self.status.state = State::waiting(BACKING_OFF, message);
        if seconds > 0 {
            effects.warning(
                &self.task(),
                "BackOff",
                format!("Back-off restarting failed container {name} in pod {pod}"),
            );
        }
    }

    fn delay(&self) -> (i64, &'static str) {
        let lasted = |exit: &Exit| Some(exit.finished_at?.as_second() - exit.started_at?.as_second());
        let was_steady = self.status.last_state.terminated.as_ref().and_then(lasted) >= Some(STEADY_SECONDS);
        let failures = if was_steady { 0 } else { self.status.restart_count.try_into().unwrap_or(0) };
        BACK_OFFS[failures.min(BACK_OFFS.len() - 1)]
    }
}
