//! One pass over a pod: starts and stops its containers in order, and says what status follows from that.

use std::net::Ipv4Addr;

use coracle_model::time::{self, Timestamp};
use coracle_model::views::Phase;
use coracle_model::{Object, Text};

use super::container::Course;
use super::notes::{ContainerNotes, Notes};
use super::resize::{self, Postponement};
use super::status::Status;
use super::{ContainerKind, Workload, conditions};
use crate::runtime::Effects;
use crate::{Agent, Runtime};

const DEADLINE_REASON: &str = "DeadlineExceeded";
const DEADLINE_MESSAGE: &str = "Pod was active on the node longer than the specified deadline";

pub struct Pass<'a> {
    pub agent: &'a Agent,
    pub runtime: &'a dyn Runtime,
    pub object: &'a Object,
    pub pod: &'a Workload,
    /// Absent until the pod has its sandbox.
    pub pod_ip: Option<Ipv4Addr>,
    /// Its containers have gone with the sandbox that it had. The next pass makes another.
    pub has_lost_sandbox: bool,
    pub now: Timestamp,
    /// From the pass before.
    pub notes: &'a Notes,
    pub postponement: Option<Postponement>,
}

impl Pass<'_> {
    /// What the next pass must know of the containers is added to `notes`.
    pub fn status(&self, host_ip: Ipv4Addr, notes: &mut Notes, effects: &mut Effects) -> Status {
        let (meta, stored) = (&self.object.meta, &self.pod.status);
        let start_time = stored.start_time.unwrap_or(self.now);
        let mut courses: Vec<_> = self.pod.containers().map(|(kind, it)| Course::resume(self, kind, it)).collect();
        let is_overdue = self.is_overdue(start_time, effects);
        let is_doomed = is_overdue || self.pod.is_evicted();
        let is_cut_short = is_doomed || meta.is_terminating();
        if self.has_lost_sandbox {
            courses.iter_mut().for_each(Course::record_loss);
            if !is_cut_short && !is_decided(&courses) {
                effects.about_pod("Normal", "SandboxChanged", "Pod sandbox changed, it will be killed and re-created.");
                courses.iter_mut().for_each(Course::start_over);
            }
        }
        if self.pod_ip.is_some() && !is_cut_short && !is_decided(&courses) {
            start_in_order(&mut courses, effects);
        }
        if courses.iter().any(Course::was_resized) && !courses.iter().any(Course::awaits_resize) {
            effects.about_pod("Normal", "ResizeCompleted", resize::completion_message(self.pod));
        }
        let is_initialized = is_initialized(&courses);
        let is_ending = is_cut_short || is_decided(&courses);
        if is_ending {
            stop_in_order(&mut courses, effects);
        }
        let has_ended = is_ending && !courses.iter().any(Course::is_running);
        if has_ended && is_initialized {
            courses.iter_mut().filter(|course| course.exit_code().is_none()).for_each(Course::give_up);
        }
        let phase = match has_ended {
            true if !is_doomed && main(&courses).all(|course| course.exit_code() == Some(0)) => Phase::Succeeded,
            true => Phase::Failed,
            false if main(&courses).all(Course::has_run) => Phase::Running,
            false => Phase::Pending,
        };
        let (reason, message) = match is_overdue {
            true => (DEADLINE_REASON.into(), DEADLINE_MESSAGE.into()),
            false => (stored.reason.clone(), stored.message.clone()),
        };
        let mut status = Status {
            observed_generation: meta.generation,
            phase: phase.as_str().into(),
            reason,
            message,
            host_ip: host_ip.to_string().into(),
            pod_ip: self.pod_ip.map_or_else(Text::default, |address| address.to_string().into()),
            start_time: Some(start_time),
            conditions: conditions::of(self, phase, is_initialized, &courses),
            ..Status::default()
        };
        for course in courses {
            if course.notes != ContainerNotes::default() {
                notes.containers.insert(course.status.name.clone(), course.notes);
            }
            match course.kind {
                ContainerKind::Init | ContainerKind::Sidecar => status.init_container_statuses.push(course.status),
                ContainerKind::Main => status.container_statuses.push(course.status),
                ContainerKind::Ephemeral => status.ephemeral_container_statuses.push(course.status),
            }
        }
        status
    }

    /// Whether `activeDeadlineSeconds` have passed.
    fn is_overdue(&self, start_time: Timestamp, effects: &mut Effects) -> bool {
        let Some(seconds) = self.pod.spec.active_deadline_seconds else { return false };
        let deadline = time::after_seconds(start_time, seconds);
        if self.now < deadline {
            effects.wake_at(deadline);
        } else if self.pod.status.reason != DEADLINE_REASON {
            effects.about_pod("Normal", DEADLINE_REASON, DEADLINE_MESSAGE);
        }
        self.now >= deadline
    }
}

fn main<'a, 'b>(courses: &'a [Course<'b>]) -> impl Iterator<Item = &'a Course<'b>> {
    courses.iter().filter(|course| course.kind == ContainerKind::Main)
}

/// Once a main container has run, a sidecar that restarts holds nothing up.
fn is_initialized(courses: &[Course]) -> bool {
    main(courses).any(Course::has_run) && !main(courses).any(Course::awaits_its_turn)
        || !courses.iter().any(Course::holds_up_start)
}

/// Whether it is clear how the pod ends: its main containers are over, or an init container has failed for good.
fn is_decided(courses: &[Course]) -> bool {
    main(courses).all(Course::is_over) || courses.iter().any(|course| course.is_over() && course.holds_up_start())
}

fn start_in_order(courses: &mut [Course], effects: &mut Effects) {
    let was_initialized = is_initialized(courses);
    let mut is_held_up = false;
    for course in courses {
        if !is_held_up || course.has_run() && !course.awaits_its_turn() || course.kind == ContainerKind::Ephemeral {
            course.keep_running(effects);
        }
        is_held_up |= !was_initialized && course.holds_up_start() || course.holds_up_peers();
    }
}

/// Sidecars outlast the containers that they serve, and go one by one, the last first.
fn stop_in_order(courses: &mut [Course], effects: &mut Effects) {
    let (sidecars, mut served): (Vec<_>, Vec<_>) = courses.iter_mut().partition(|it| it.kind == ContainerKind::Sidecar);
    served.iter_mut().for_each(|course| course.stop(effects));
    let mut must_wait = served.iter().any(|course| course.is_running());
    for sidecar in sidecars.into_iter().rev() {
        if !must_wait {
            sidecar.stop(effects);
            must_wait = sidecar.is_running();
        }
    }
}
