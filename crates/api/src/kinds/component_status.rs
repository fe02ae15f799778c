//! ComponentStatus: columns. Clients can only read it.

use coracle_model::time::Timestamp;
use coracle_model::{Resource, conditions};
use serde_json::Value;

use super::cells;
use crate::kind::{Column, Kind, Rules};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["cs".into()],
        verbs: &["get", "list"],
        ..Kind::cluster_scoped("v1", "ComponentStatus", Resource::new("componentstatuses"), ComponentStatus)
    }
}

struct ComponentStatus;

impl Rules for ComponentStatus {
    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("Status"), Column::text("Message"), Column::text("Error")]
    }

    fn cells(&self, component: &Value, _now: Timestamp) -> Vec<Value> {
        let health = conditions::find(component, "Healthy").unwrap_or(&Value::Null);
        let status = if health["status"] == "True" { "Healthy" } else { "Unhealthy" };
        vec![
            cells::name(component),
            status.into(),
            cells::text_or(&health["message"], ""),
            cells::text_or(&health["error"], ""),
        ]
    }
}
