//! ControllerRevision: defaults, validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::cells;
use crate::kind::{self, Column, Kind, Rules};
use crate::validation::Field;

pub fn kind() -> Kind {
    Kind::namespaced("apps/v1", "ControllerRevision", Resource::CONTROLLER_REVISIONS, ControllerRevision)
}

struct ControllerRevision;

impl Rules for ControllerRevision {
    fn validate(&self, revision: Field) {
        match revision.get("data") {
            data if data.is_null() => data.required("data is mandatory"),
            data if !data.is_object() => data.required("data must be a valid JSON object"),
            _ => {}
        }
        revision.must_not_have_negative(&["revision"]);
    }

    fn validate_update(&self, revision: Field, old: &Value) {
        revision.must_not_have_negative(&["revision"]);
        revision.get("data").must_equal(&old["data"]);
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("Controller"), Column::text("Revision"), Column::AGE]
    }

    fn cells(&self, revision: &Value, now: Timestamp) -> Vec<Value> {
        let controller = revision["metadata"]["ownerReferences"].items().iter().find(|it| it["controller"].is_true());
        let controller = controller.map_or("<none>".to_owned(), |owner| {
            let group = owner["apiVersion"].text().split_once('/').map(|(group, _)| format!(".{group}"));
            format!("{}{}/{}", owner["kind"].text().to_lowercase(), group.unwrap_or_default(), owner["name"].text())
        });
        vec![cells::name(revision), controller.into(), revision["revision"].clone(), kind::age(revision, now)]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn a_revision_may_be_renumbered_but_not_rewritten() {
        let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "controller": true});
        let revision = Trial::create(kind(), json!({"metadata": {"ownerReferences": [owner]}, "data": {"a": 1}}));
        assert_eq!(revision.cell("Controller"), "daemonset.apps/agent");
        let renumbered = revision.update(|revision| revision.set("revision", 2));
        assert_eq!(renumbered.blamed, [""; 0]);
        assert_eq!(renumbered.update(|revision| revision["data"].set("a", 2)).blamed, ["data Invalid"]);
    }
}
