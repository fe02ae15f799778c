//! A Deployment's status: its counts, whether it is available, and whether its rollout is getting anywhere.

use coracle_model::Text;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{self, Typed};
use serde::{Deserialize, Serialize};

use super::sizes::Sets;
use super::view::Deployment;
use crate::replica_set::REPLICA_FAILURE;

pub const PROGRESSING: &str = "Progressing";
const AVAILABLE: &str = "Available";
const COMPLETE: &str = "NewReplicaSetAvailable";
const PAUSED: &str = "DeploymentPaused";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub replicas: i64,
    pub collision_count: Option<i32>,
    observed_generation: i64,
    updated_replicas: i64,
    ready_replicas: i64,
    available_replicas: i64,
    unavailable_replicas: i64,
    conditions: Vec<Condition>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    r#type: Text,
    status: Text,
    reason: Text,
    message: Text,
    last_update_time: Option<Timestamp>,
    last_transition_time: Option<Timestamp>,
}

impl Status {
    pub fn count(&mut self, deployment: &Typed<Deployment>, sets: &Sets, now: Timestamp) {
        self.observed_generation = deployment.meta().generation;
        self.replicas = sets.sum(|set| set.status.replicas);
        self.updated_replicas = sets.new.as_ref().map_or(0, |new| new.status.replicas);
        self.ready_replicas = sets.sum(|set| set.status.ready_replicas);
        self.available_replicas = sets.sum(|set| set.status.available_replicas);
        self.unavailable_replicas = (sets.sum(|set| set.spec.replicas) - self.available_replicas).max(0);
        if self.available_replicas >= deployment.min_available() {
            self.set(AVAILABLE, "True", "MinimumReplicasAvailable", "Deployment has minimum availability.", now);
        } else {
            self.set(
                AVAILABLE,
                "False",
                "MinimumReplicasUnavailable",
                "Deployment does not have minimum availability.",
                now,
            );
        }
    }

    /// [`Self::count`], and judges the rollout by what has changed since the last count.
    pub fn follow_rollout(&mut self, deployment: &Typed<Deployment>, sets: &Sets, now: Timestamp) {
        self.count(deployment, sets, now);
        let subject = match &sets.new {
            Some(new) => format!("ReplicaSet {:?}", new.name()),
            None => format!("Deployment {:?}", deployment.name()),
        };
        if deployment.progress_deadline().is_none() {
            self.take(PROGRESSING);
        } else if self.replicas == self.updated_replicas && self.progress_is(COMPLETE) {
            // Pods that are lost or added after a rollout do not start another.
        } else if self.is_complete(deployment) {
            self.set(PROGRESSING, "True", COMPLETE, &format!("{subject} has successfully progressed."), now);
        } else if self.is_ahead_of(&deployment.status) {
            self.renew(PROGRESSING, "True", "ReplicaSetUpdated", &format!("{subject} is progressing."), now);
        } else if self.deadline(deployment).is_some_and(|deadline| deadline <= now) {
            self.set(PROGRESSING, "False", TIMED_OUT, &format!("{subject} has timed out progressing."), now);
        }
        let mut newest_first = sets.new.iter().chain(&sets.old);
        match newest_first.find_map(|set| views::Condition::find(&set.status.conditions, REPLICA_FAILURE)) {
            Some(it) => {
                self.set(REPLICA_FAILURE, &it.status, &it.reason, &it.message, it.last_transition_time.unwrap_or(now))
            }
            None => drop(self.take(REPLICA_FAILURE)),
        }
    }

    /// The time of a pause does not count towards the deadline.
    pub fn note_pause(&mut self, deployment: &Deployment, now: Timestamp) {
        if deployment.progress_deadline().is_none() || self.progress_is(TIMED_OUT) {
            return;
        }
        if deployment.spec.paused {
            self.set(PROGRESSING, "Unknown", PAUSED, "Deployment is paused", now);
        } else if self.progress_is(PAUSED) {
            self.set(PROGRESSING, "Unknown", "DeploymentResumed", "Deployment is resumed", now);
        }
    }

    pub fn is_complete(&self, deployment: &Deployment) -> bool {
        [self.replicas, self.updated_replicas, self.available_replicas] == [deployment.spec.replicas; 3]
    }

    /// When the rollout times out, unless it makes progress first.
    pub fn deadline(&self, deployment: &Deployment) -> Option<Timestamp> {
        let running =
            self.condition(PROGRESSING).filter(|it| ![COMPLETE, PAUSED, TIMED_OUT].contains(&it.reason.as_str()))?;
        // The time of the last progress was rounded down to its second.
        Some(time::after_seconds(running.last_update_time?, deployment.progress_deadline()? + 1))
    }

    fn is_ahead_of(&self, before: &Self) -> bool {
        self.updated_replicas > before.updated_replicas
            || self.replicas - self.updated_replicas < before.replicas - before.updated_replicas
            || self.ready_replicas > before.ready_replicas
            || self.available_replicas > before.available_replicas
    }

    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == name)
    }

    fn progress_is(&self, reason: &str) -> bool {
        self.condition(PROGRESSING).is_some_and(|condition| condition.reason == reason)
    }

    /// Leaves alone a condition that already has this status and reason.
    pub fn set(&mut self, name: &str, status: &str, reason: &str, message: &str, now: Timestamp) {
        if self.condition(name).is_none_or(|known| known.status != status || known.reason != reason) {
            self.renew(name, status, reason, message, now);
        }
    }

    fn renew(&mut self, name: &str, status: &str, reason: &str, message: &str, now: Timestamp) {
        let now = Timestamp::from_second(now.as_second()).ok();
        let unchanged = self.take(name).filter(|known| known.status == status);
        self.conditions.push(Condition {
            r#type: name.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_update_time: now,
            last_transition_time: unchanged.map_or(now, |known| known.last_transition_time),
        });
    }

    fn take(&mut self, name: &str) -> Option<Condition> {
        let place = self.conditions.iter().position(|condition| condition.r#type == name)?;
        Some(self.conditions.remove(place))
    }
}
