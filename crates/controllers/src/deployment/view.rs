//! What a Deployment asks for.

use coracle_model::Resource;
use coracle_model::selector::Selector;
use coracle_model::views::{UpdateStrategy, View};
use serde::Deserialize;

use super::status::Status;
use crate::annotations::Annotated;
use crate::family::Owner;
use crate::template::Template;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Deployment {
    pub metadata: Annotated,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: i64,
    pub paused: bool,
    pub min_ready_seconds: i64,
    pub revision_history_limit: usize,
    pub template: Template,
    progress_deadline_seconds: i32,
    selector: Selector,
    strategy: UpdateStrategy,
}

impl View for Deployment {
    const RESOURCE: Resource = Resource::DEPLOYMENTS;
}

impl Owner for Deployment {
    const KIND: &str = "Deployment";

    fn selector(&self) -> &Selector {
        &self.spec.selector
    }
}

impl Deployment {
    pub fn recreates(&self) -> bool {
        self.spec.strategy.r#type == "Recreate"
    }

    /// In seconds. The largest number means none.
    pub fn progress_deadline(&self) -> Option<i64> {
        Some(self.spec.progress_deadline_seconds).filter(|&seconds| seconds != i32::MAX).map(i64::from)
    }

    /// The most pods that a rollout may have.
    pub fn max_replicas(&self) -> i64 {
        self.spec.replicas + self.surge()
    }

    /// The fewest available pods that a rollout may leave.
    pub fn min_available(&self) -> i64 {
        let allowed = self.spec.strategy.rolling_update.max_unavailable.as_ref();
        let unavailable = match allowed.map(|allowed| allowed.of_rounded_down(self.spec.replicas)) {
            // Rounding must not leave a rollout no room to move.
            Some(0) if self.surge() == 0 => 1,
            unavailable => unavailable.unwrap_or(0),
        };
        (self.spec.replicas - unavailable).max(0)
    }

    fn surge(&self) -> i64 {
        self.spec.strategy.rolling_update.max_surge.as_ref().map_or(0, |surge| surge.of_rounded_up(self.spec.replicas))
    }
}
