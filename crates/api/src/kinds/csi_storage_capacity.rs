//! CSIStorageCapacity: validation.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::names;
use serde_json::Value;

use super::node_selector;
use crate::kind::{Kind, Rules};
use crate::validation::{Field, Findings, metadata};

pub fn kind() -> Kind {
    let resource = Resource::STORAGE_CAPACITIES;
    Kind {
        allows_blind_update: false,
        ..Kind::namespaced("storage.k8s.io/v1", "CSIStorageCapacity", resource, Capacity)
    }
}

struct Capacity;

impl Rules for Capacity {
    fn validate(&self, capacity: Field) {
        metadata::label_selector(capacity.get("nodeTopology"));
        capacity.get("storageClassName").must_pass(names::dns_subdomain);
        if capacity["capacity"].text().starts_with('-') {
            capacity.get("capacity").invalid("must be greater than or equal to 0");
        }
    }

    fn warnings(&self, capacity: &Value, _old: Option<&Value>) -> Vec<String> {
        Findings::warnings(capacity, |capacity| {
            let topology = capacity.get("nodeTopology");
            topology.get("matchExpressions").each().for_each(|it| node_selector::warn_of_label(it.get("key")));
            for (label, _) in topology["matchLabels"].members() {
                node_selector::deprecation(label)
                    .into_iter()
                    .for_each(|advice| topology.get("matchLabels").dotted_key(label).warn(advice));
            }
        })
    }

    fn validate_update(&self, capacity: Field, old: &Value) {
        self.validate(capacity);
        for member in ["nodeTopology", "storageClassName"] {
            capacity.get(member).must_equal(&old[member]);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn only_the_amounts_may_change() {
        let capacity = Trial::create(kind(), json!({"storageClassName": "fast", "capacity": "1Gi"}));
        let changed = capacity.update(|capacity| *capacity = json!({"storageClassName": "slow", "capacity": "2Gi"}));
        assert_eq!(changed.blamed, ["storageClassName Invalid"]);
    }
}
