//! How far a rollout may go above and below the replicas.

use coracle_model::views::{IntOrPercent, UpdateStrategy};
use coracle_model::{Key, Resource};
use serde::Deserialize;
use serde_json::json;

use crate::why::action::Action;
use crate::why::stage::Stage;

pub struct Pace {
    pub surge: i64,
    pub unavailable: i64,
    /// As the workload has it.
    pub stated_unavailable: IntOrPercent,
    /// The field of the spec that states it.
    pub field: &'static str,
}

impl Pace {
    /// Of a Deployment or a DaemonSet.
    pub fn of(stage: &Stage, family: &Key, replicas: i64) -> Self {
        let is_daemon = family.resource == Resource::DAEMON_SETS;
        let quarter = || IntOrPercent::Percent("25%".into());
        let (field, usual_surge, usual_unavailable) = match is_daemon {
            true => ("updateStrategy", IntOrPercent::Int(0), IntOrPercent::Int(1)),
            false => ("strategy", quarter(), quarter()),
        };
        let UpdateStrategy { r#type, rolling_update } =
            UpdateStrategy::deserialize(&stage.manifest(family)["spec"][field]).unwrap_or_default();
        let surge = rolling_update.max_surge.unwrap_or(usual_surge).of_rounded_up(replicas);
        let stated_unavailable = rolling_update.max_unavailable.unwrap_or(usual_unavailable);
        let (surge, unavailable) = match (surge, stated_unavailable.of_rounded_down(replicas)) {
            _ if r#type == "Recreate" => (0, replicas),
            (0, 0) => (0, 1),
            (surge, unavailable) => (surge.clamp(0, replicas.max(0)), unavailable.clamp(0, replicas.max(0))),
        };
        Self { surge, unavailable, stated_unavailable, field }
    }

    /// Lets one old pod go before its successor is ready.
    pub fn eased(&self, stage: &Stage, family: &Key) -> (String, Action) {
        let rolling = match family.resource {
            // It may not have both.
            Resource::DAEMON_SETS => json!({"maxUnavailable": 1, "maxSurge": 0}),
            _ => json!({"maxUnavailable": 1}),
        };
        let patch = json!({"spec": {self.field: {"rollingUpdate": rolling}}});
        ("Let one old pod go first".to_owned(), stage.patch(family, patch))
    }
}
