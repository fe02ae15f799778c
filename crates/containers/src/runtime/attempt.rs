//! One attempt to run a container: the state that the agent's calls and the attempt's task share.

use std::sync::Arc;

use coracle_api::nodes::Usage;
use coracle_model::Text;
use coracle_model::time::{self, Timestamp};
use coracle_node::runtime::{Effects, Exit, Launched, Progress, Report, Requirements, Resizing, Task, User};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::pod::Ground;
use super::spec::{ContainerSpec, Manifest};
use crate::engine::Container;

pub struct Attempt {
    pub ground: Arc<Ground>,
    pub spec: ContainerSpec,
    pub number: i32,
    field_path: String,
    pub state: Mutex<State>,
    /// For [`State::deadline`].
    pub stop_ordered: Notify,
    /// For [`State::resources`].
    pub resize_ordered: Notify,
}

#[derive(Default)]
pub struct State {
    is_launching: bool,
    setback: Option<Setback>,
    pub container: Option<Container>,
    /// As its task named it, in full.
    pub image: Text,
    pub image_id: Text,
    /// Until then it counts as being created.
    pub is_past_hook: bool,
    pub has_started: bool,
    pub is_ready: bool,
    pub has_failed_probe: bool,
    /// What it is to have.
    pub resources: Requirements,
    pub resizing: Resizing,
    /// When it is killed, once it is to stop.
    pub deadline: Option<Timestamp>,
    pub usage: Option<Usage>,
    pub exit: Option<Exit>,
}

/// Why the last launch failed.
struct Setback {
    reason: Text,
    message: Text,
    failures: u32,
    retry: Timestamp,
}

pub fn container_id(container: &Container) -> Text {
    format!("coracle://{}", container.id()).into()
}

/// A status holds no more.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// The end of a container that a status shows as running, and that is not there.
pub fn vanished(task: &Task) -> Exit {
    let mut exit = Exit::with_code(137, task.now);
    exit.reason = "ContainerStatusUnknown".into();
    exit
}

pub fn report_vanished(task: &Task, since: Timestamp) -> Report {
    Report::Launched(Box::new(Launched {
        id: "coracle://unknown".into(),
        image: task.container.full_image(),
        image_id: Text::default(),
        since,
        user: None,
        progress: Progress::Exited(vanished(task)),
        resizing: Resizing::Done,
    }))
}

impl Attempt {
    pub fn new(ground: &Arc<Ground>, pod: &Manifest, name: &Text, number: i32) -> Arc<Self> {
        let (list, spec) = pod.spec.container(name).unwrap_or_default();
        Arc::new(Self {
            ground: ground.clone(),
            spec,
            number,
            field_path: format!("spec.{list}{{{name}}}"),
            state: Mutex::default(),
            stop_ordered: Notify::new(),
            resize_ordered: Notify::new(),
        })
    }

    pub fn container(&self) -> Option<Container> {
        self.state.lock().container.clone()
    }

    pub fn usage(&self) -> Option<Usage> {
        self.state.lock().usage
    }

    pub fn tell(&self, severity: &'static str, reason: &str, message: impl Into<Text>) {
        self.ground.tell(&self.field_path, severity, reason, message);
    }

    /// For a change that the agent should hear of.
    pub fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.ground.wake();
    }

    /// Whether the caller is to launch it now.
    pub fn takes_launch(&self, task: &Task, effects: &mut Effects) -> bool {
        let mut state = self.state.lock();
        if state.is_launching || state.container.is_some() {
            return false;
        }
        if let Some(setback) = state.setback.as_ref().filter(|setback| task.now < setback.retry) {
            effects.wake_at(setback.retry);
            return false;
        }
        (state.is_launching, state.image) = (true, task.container.full_image());
        state.resources.clone_from(task.resources);
        true
    }

    pub fn fail_launch(&self, reason: Text, message: Text) {
        let now = self.ground.site.parts.world.now();
        self.update(|state| {
            let failures = state.setback.as_ref().map_or(0, |setback| setback.failures).saturating_add(1);
            let retry = whole_seconds(time::after(now, crate::retry::delay(failures + 1)));
            (state.is_launching, state.setback) = (false, Some(Setback { reason, message, failures, retry }));
        });
    }

    /// Also passes on the resources that the task has been granted.
    pub fn report(&self, task: &Task) -> Report {
        let state = &mut *self.state.lock();
        let container = match (&state.container, &state.setback) {
            (Some(container), _) if state.is_past_hook || state.exit.is_some() => container,
            (None, Some(it)) => return Report::Waiting { reason: it.reason.clone(), message: it.message.clone() },
            _ => return Report::creating(),
        };
        if state.resources != *task.resources {
            (state.resources, state.resizing) = (task.resources.clone(), Resizing::UnderWay);
            self.resize_ordered.notify_one();
        }
        let progress = match state.exit.clone() {
            Some(exit) if state.has_failed_probe => Progress::Unhealthy(exit),
            Some(exit) => Progress::Exited(exit),
            None if !state.has_started => Progress::Starting,
            None if state.is_ready => Progress::Ready,
            None => Progress::Unready,
        };
        let user =
            Some(container.user()).filter(|_| state.exit.as_ref().is_none_or(|it| it.reason != Exit::START_ERROR));
        Report::Launched(Box::new(Launched {
            id: container_id(container),
            image: state.image.clone(),
            image_id: state.image_id.clone(),
            since: task.running_since.unwrap_or_else(|| self.on_cluster_clock(container.started_at())),
            user: user.map(|it| User { uid: it.uid, gid: it.gid, supplemental_groups: it.groups.clone() }),
            progress,
            resizing: state.resizing.clone(),
        }))
    }

    /// A cluster's clock may have been moved ahead of the machine's.
    pub fn on_cluster_clock(&self, real: Timestamp) -> Timestamp {
        let lead = time::between(Timestamp::now(), self.ground.site.parts.world.now());
        whole_seconds(time::after_seconds(real, lead.as_secs_f64().round() as i64))
    }

    /// The earliest deadline holds. Returns how it has ended, if it has.
    pub fn stop(&self, deadline: Timestamp) -> Option<Exit> {
        let mut state = self.state.lock();
        if state.deadline.is_none_or(|known| deadline < known) {
            state.deadline = Some(deadline);
            self.stop_ordered.notify_one();
        }
        state.exit.clone()
    }
}
