//! RuntimeClass: validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::names;
use coracle_model::time::Timestamp;
use serde_json::Value;
use std::collections::BTreeSet;

use super::{cells, node_selector, pod};
use crate::kind::{Column, Kind, Rules, age};
use crate::validation::{Field, metadata};

pub fn kind() -> Kind {
    Kind {
        creates_on_update: true,
        allows_blind_update: false,
        ..Kind::cluster_scoped(
            "node.k8s.io/v1",
            "RuntimeClass",
            Resource::new("runtimeclasses.node.k8s.io"),
            RuntimeClass,
        )
    }
}

struct RuntimeClass;

impl Rules for RuntimeClass {
    fn allows_bare_finalizers(&self) -> bool {
        true
    }

    fn validate(&self, class: Field) {
        class.get("handler").must_pass(names::dns_label);
        pod::resources::validate_overhead(class.get("overhead").showing(&class["overhead"]["podFixed"]));
        let scheduling = class.get("scheduling");
        metadata::labels(scheduling.get("nodeSelector"));
        // Upstream repeats the step.
        let tolerations = scheduling.get("tolerations");
        pod::placement::tolerations(tolerations.get("tolerations").showing(tolerations.value));
        let mut seen = BTreeSet::new();
        for toleration in tolerations.each() {
            if !seen.insert(["key", "operator", "value", "effect"].map(|member| toleration.value[member].text())) {
                toleration.duplicate();
            }
        }
    }

    fn validate_update(&self, class: Field, old: &Value) {
        self.validate(class);
        class.get("handler").must_equal(&old["handler"]);
    }

    fn warnings(&self, class: &Value, _old: Option<&Value>) -> Vec<String> {
        let labels = class["scheduling"]["nodeSelector"].members().map(|(label, _)| label);
        labels
            .filter_map(|label| Some(format!("scheduling.nodeSelector: {}", node_selector::deprecation(label)?)))
            .collect()
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("Handler"), Column::AGE]
    }

    fn cells(&self, class: &Value, now: Timestamp) -> Vec<Value> {
        vec![cells::name(class), class["handler"].clone(), age(class, now)]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn overhead_is_blamed_as_limits_and_tolerations_may_not_repeat() {
        let scheduling = json!({"tolerations": [{"key": "a"}, {"key": "a"}]});
        let class = json!({"handler": "runsc", "overhead": {"podFixed": {"cpu": -1}}, "scheduling": scheduling});
        assert_eq!(
            Trial::create(kind(), class).blamed,
            ["overhead.limits[cpu] Invalid", "scheduling.tolerations[1] Duplicate"]
        );
    }
}
