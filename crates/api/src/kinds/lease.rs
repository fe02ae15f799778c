//! Lease: validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::cells;
use crate::kind::{Column, Kind, Rules, age};
use crate::validation::Field;

pub fn kind() -> Kind {
    Kind {
        creates_on_update: true,
        allows_blind_update: false,
        ..Kind::namespaced("coordination.k8s.io/v1", "Lease", Resource::LEASES, Lease)
    }
}

struct Lease;

impl Rules for Lease {
    fn prepare_create(&self, lease: &mut Value, _now: Timestamp) {
        drop_coordinated_election(lease);
    }

    fn prepare_update(&self, lease: &mut Value, _old: &Value) {
        drop_coordinated_election(lease);
    }

    fn allows_bare_finalizers(&self) -> bool {
        true
    }

    fn validate(&self, lease: Field) {
        let spec = lease.get("spec");
        if let Some(duration) = spec.optional("leaseDurationSeconds").filter(|seconds| seconds.int() <= 0) {
            duration.invalid("must be greater than 0");
        }
        spec.get("leaseTransitions").must_not_be_negative();
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("Holder"), Column::AGE]
    }

    fn cells(&self, lease: &Value, now: Timestamp) -> Vec<Value> {
        vec![cells::name(lease), lease["spec"]["holderIdentity"].text().into(), age(lease, now)]
    }
}

/// The gate `CoordinatedLeaderElection` is off.
fn drop_coordinated_election(lease: &mut Value) {
    lease.at("spec").remove("strategy");
    lease.at("spec").remove("preferredHolder");
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn a_duration_is_positive_and_gated_fields_go() {
        let lease = Trial::create(kind(), json!({"spec": {"leaseDurationSeconds": 0, "strategy": "x"}}));
        assert_eq!(lease.blamed, ["spec.leaseDurationSeconds Invalid"]);
        assert_eq!(lease.object["spec"], json!({"leaseDurationSeconds": 0}));
    }
}
