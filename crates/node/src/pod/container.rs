//! One container's course: waiting, running, exited, backing off, and running again.

use coracle_model::{Text, time};

use super::lifecycle::Pass;
use super::notes::{self, ContainerNotes};
use super::preparation::{self, CREATING};
use super::status::{ContainerStatus, ContainerUser, State};
use super::{Container, ContainerKind, Exit, Requirements};
use crate::pressure;
use crate::runtime::{Effects, Grace, Launched, Progress, Report, Resizing, Task};

const BACKING_OFF: &str = "CrashLoopBackOff";
const INITIALIZING: &str = "PodInitializing";
/// A container that has lasted this long is restarted at once, and its back-off starts over.
const STEADY_SECONDS: i64 = 600;

pub struct Course<'a> {
    pass: &'a Pass<'a>,
    container: &'a Container,
    /// What the node has granted.
    resources: &'a Requirements,
    stored: Option<&'a ContainerStatus>,
    pub kind: ContainerKind,
    pub status: ContainerStatus,
    pub notes: ContainerNotes,
    pub resize_failure: Option<Text>,
    /// This pass has found that it was stopped for failing a probe.
    was_unhealthy: bool,
}

impl<'a> Course<'a> {
    /// It goes on from the stored status.
    pub fn resume(pass: &'a Pass, kind: ContainerKind, container: &'a Container) -> Self {
        let stored = pass.pod.status.of(&container.name);
        let mut status = stored.cloned().unwrap_or_else(|| ContainerStatus {
            name: container.name.clone(),
            state: first_state(pass),
            ..ContainerStatus::default()
        });
        if status.container_id.is_empty() {
            status.image = container.image.clone();
        } else if pass.agent.context.cache.imported().is_some_and(|imported| imported.has_spec_of(pass.object)) {
            // Another runtime may know the same image by another name, which is no reason for a restart.
            status.image = container.full_image();
        }
        let kept = stored.filter(|_| pass.postponement.is_some());
        if kept.is_none() && status.allocated_resources != container.resources.requests {
            status.allocated_resources = container.resources.requests.clone();
        }
        let resources = kept.and_then(|kept| kept.resources.as_ref()).unwrap_or(&container.resources);
        let notes = pass.notes.containers.get(&container.name).cloned().unwrap_or_default();
        Self { pass, container, resources, stored, kind, status, notes, resize_failure: None, was_unhealthy: false }
    }

    pub fn is_running(&self) -> bool {
        self.status.state.running.is_some()
    }

    pub fn has_run(&self) -> bool {
        !self.status.container_id.is_empty()
    }

    /// It has run in an earlier sandbox, and waits for the init containers to run in the new one.
    pub fn awaits_its_turn(&self) -> bool {
        self.has_run() && self.status.state.waiting.as_ref().is_some_and(|waiting| waiting.reason == INITIALIZING)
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

    /// The main containers after it wait for its `postStart` hook. A mesh's proxy uses that to come up first.
    pub fn holds_up_peers(&self) -> bool {
        self.container.has_post_start_hook() && self.status.state == first_state(self.pass)
    }

    /// It runs with other resources than it has been granted.
    pub fn awaits_resize(&self) -> bool {
        self.is_running() && self.status.resources.as_ref().is_some_and(|present| present != self.resources)
    }

    /// Whether this pass has given it other resources.
    pub fn was_resized(&self) -> bool {
        self.stored.is_some_and(|stored| stored.resources.is_some() && stored.resources != self.status.resources)
    }

    pub fn keep_running(&mut self, effects: &mut Effects) {
        if self.is_running()
            && let Some(cause) = self.cause_to_replace()
        {
            self.halt(&format!("Container {} {cause}", self.container.name), effects);
            if !self.is_running() {
                self.status.last_state = std::mem::take(&mut self.status.state);
                self.notes.restarts = 0;
                self.observe(effects);
            }
            return;
        }
        if self.exit_code().is_none() && !self.is_backing_off() {
            self.observe(effects);
        }
        let is_revived = self.was_unhealthy && self.pass.pod.restarts(self.kind, 1);
        if self.exit_code().is_some() && (is_revived || !self.is_over()) {
            self.status.last_state = std::mem::take(&mut self.status.state);
            self.back_off(effects);
        }
        if self.is_backing_off() {
            self.restart_when_due(effects);
        }
    }

    /// Ends it for good.
    pub fn stop(&mut self, effects: &mut Effects) {
        if self.is_running() {
            self.halt(&format!("Stopping container {}", self.container.name), effects);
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

    /// For when its sandbox has gone.
    pub fn record_loss(&mut self) {
        if self.is_running() {
            self.record(Exit { reason: "Unknown".into(), ..Exit::with_code(255, self.pass.now) });
        }
    }

    /// For a new sandbox, in which even an init container that has completed runs again.
    pub fn start_over(&mut self) {
        if self.has_run() && (self.kind == ContainerKind::Init || !self.is_over()) {
            let present = std::mem::replace(&mut self.status.state, first_state(self.pass));
            if present.terminated.is_some() {
                self.status.last_state = present;
            }
            self.status.ready = false;
        }
    }

    /// The attempt that runs, or else the next one.
    fn task(&self) -> Task<'a> {
        let Pass { object, pod, pod_ip, now, .. } = *self.pass;
        let Self { container, kind, resources, .. } = *self;
        Task {
            object,
            pod,
            pod_ip,
            container,
            kind,
            resources,
            attempt: self.status.restart_count.saturating_add((self.has_run() && !self.is_running()).into()),
            running_since: self.status.state.running.as_ref().and_then(|running| running.started_at),
            was_unready: self.status.is_unready(),
            now,
        }
    }

    fn has_new_image(&self) -> bool {
        self.status.image != self.container.full_image()
    }

    fn cause_to_replace(&self) -> Option<&'static str> {
        let needs_restart = |present: &Requirements| self.container.restarts_to_resize(present, self.resources);
        if self.status.resources.as_ref().is_some_and(needs_restart) {
            Some("resize requires restart")
        } else {
            // One that was asked to stop goes on stopping, though the change be undone.
            (self.has_new_image() || self.notes.asked_to_stop.is_some())
                .then_some("definition changed, will be restarted")
        }
    }

    fn observe(&mut self, effects: &mut Effects) {
        let (Pass { agent, runtime, .. }, task, known_events) = (self.pass, self.task(), effects.events.len());
        if !self.is_running()
            && let Some(waiting) = preparation::obstacle(agent, *runtime, &task, &mut self.notes.failed_pull, effects)
        {
            return self.wait(waiting, known_events, effects);
        }
        match runtime.run(&task, effects) {
            Report::Waiting { reason, message } => self.wait(State::waiting(reason, message), known_events, effects),
            Report::Launched(launched) => {
                if !self.is_running() {
                    announce(&task, &launched.progress, effects);
                    self.status.image = launched.image.clone();
                }
                self.take_in(task.attempt, *launched);
            }
        }
    }

    fn take_in(&mut self, attempt: i32, Launched { id, image_id, since, user, progress, resizing, .. }: Launched) {
        let serves = matches!(self.kind, ContainerKind::Main | ContainerKind::Sidecar);
        let has_resources = resizing == Resizing::Done || !self.is_running();
        let status = &mut self.status;
        (status.container_id, status.image_id, status.restart_count) = (id, image_id, attempt);
        if has_resources && status.resources.as_ref() != Some(self.resources) {
            status.resources = Some(self.resources.clone());
        }
        status.user = user.map(|linux| ContainerUser { linux });
        status.state = State::running(since);
        status.started = !matches!(progress, Progress::Starting);
        status.ready = serves && matches!(progress, Progress::Ready);
        if let Resizing::Failed(cause) = resizing {
            self.resize_failure = Some(cause);
        }
        self.was_unhealthy = matches!(progress, Progress::Unhealthy(_));
        if let Progress::Exited(exit) | Progress::Unhealthy(exit) = progress {
            self.record(exit);
        }
    }

    /// Finding what the last look found is no news, so the events after `known_events` are then dropped.
    fn wait(&mut self, waiting: State, known_events: usize, effects: &mut Effects) {
        let is_first_creation = !self.has_run() && waiting == State::waiting(CREATING, "");
        let waiting = if is_first_creation { first_state(self.pass) } else { waiting };
        if self.status.state == waiting {
            effects.events.truncate(known_events);
        }
        (self.status.state, self.status.started, self.status.ready) = (waiting, false, false);
    }

    fn halt(&mut self, cause: &str, effects: &mut Effects) {
        let (task, Pass { runtime, object, pod, now, .. }) = (self.task(), self.pass);
        let since = *self.notes.asked_to_stop.get_or_insert_with(|| {
            effects.normal(&task, "Killing", cause);
            *now
        });
        let after_grace = || time::after_seconds(since, pod.spec.termination_grace_period_seconds);
        let deadline = match pod.is_evicted() {
            true => time::after_seconds(since, pressure::GRACE_SECONDS),
            false => object.meta.deletion_timestamp.unwrap_or_else(after_grace),
        };
        if let Some(exit) = runtime.stop(&task, Grace { since, deadline }, effects) {
            self.record(exit);
        }
    }

    fn record(&mut self, exit: Exit) {
        let (started_at, status) = (self.status.state.started_at(), &mut self.status);
        status.started = false;
        status.ready = self.kind == ContainerKind::Init && exit.exit_code == 0;
        status.state = State::terminated(Exit { started_at, container_id: status.container_id.clone(), ..exit });
        self.notes.asked_to_stop = None;
    }

    fn is_backing_off(&self) -> bool {
        self.status.state.waiting.as_ref().is_some_and(|waiting| waiting.reason == BACKING_OFF)
    }

    fn back_off(&mut self, effects: &mut Effects) {
        let lasted = |exit: &Exit| Some(exit.finished_at?.as_second() - exit.started_at?.as_second());
        if self.status.last_state.terminated.as_ref().and_then(lasted) >= Some(STEADY_SECONDS) {
            self.notes.restarts = 0;
        }
        let (name, pod) = (&self.container.name, super::label(self.pass.object));
        let (seconds, spelt) = notes::back_off(self.notes.restarts);
        let message = format!("back-off {spelt} restarting failed container={name} pod={pod}");
        self.status.state = State::waiting(BACKING_OFF, message);
        if seconds > 0 {
            let message = format!("Back-off restarting failed container {name} in pod {pod}");
            effects.warning(&self.task(), "BackOff", message);
        }
    }

    /// A new image, or new resources, are tried at once.
    fn restart_when_due(&mut self, effects: &mut Effects) {
        if self.has_new_image() || self.status.resources.as_ref() != Some(self.resources) {
            self.notes.restarts = 0;
        }
        let finished = self.status.last_state.terminated.as_ref().and_then(|exit| exit.finished_at);
        match finished.map(|finished| time::after_seconds(finished, notes::back_off(self.notes.restarts).0)) {
            Some(due) if due > self.pass.now => effects.wake_at(due),
            _ => {
                self.notes.restarts += 1;
                self.observe(effects);
            }
        }
    }
}

/// How a container waits for its first start in a sandbox.
fn first_state(pass: &Pass) -> State {
    State::waiting(if pass.pod.spec.init_containers.is_empty() { CREATING } else { INITIALIZING }, "")
}

fn announce(task: &Task, progress: &Progress, effects: &mut Effects) {
    effects.normal(task, "Created", format!("Created container: {}", task.container.name));
    match progress {
        Progress::Exited(exit) if exit.reason == Exit::START_ERROR => {
            effects.warning(task, "Failed", format!("Error: {}", exit.message));
        }
        _ => effects.normal(task, "Started", format!("Started container {}", task.container.name)),
    }
}
