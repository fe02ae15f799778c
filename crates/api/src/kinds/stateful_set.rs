//! StatefulSet: defaults, validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::names::{self, Problems};
use coracle_model::time::Timestamp;
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use super::equivalence::equivalent;
use super::pod::template;
use super::storage::claim_spec;
use super::{cells, persistent_volume_claim, workload};
use crate::kind::{self, Column, Kind, Rules, Subresource};
use crate::validation::{Field, Findings};

const FIXED: [&str; 4] = ["podManagementPolicy", "selector", "serviceName", "volumeClaimTemplates"];
const RETENTION_CASES: [&str; 2] = ["whenDeleted", "whenScaled"];

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["sts".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Scale, Subresource::Status],
        has_generation: true,
        ..Kind::namespaced("apps/v1", "StatefulSet", Resource::STATEFUL_SETS, StatefulSet)
    }
}

struct StatefulSet;

impl Rules for StatefulSet {
    fn set_defaults(&self, set: &mut Value) {
        let spec = set.at("spec");
        spec.set_default("podManagementPolicy", "OrderedReady");
        spec.set_default("replicas", 1);
        spec.set_default("revisionHistoryLimit", 10);
        for case in RETENTION_CASES {
            spec.at("persistentVolumeClaimRetentionPolicy").set_default(case, "Retain");
        }
        let strategy = spec.at("updateStrategy");
        if strategy["type"].is_null() {
            strategy.set("type", "RollingUpdate");
            strategy.set_absent("rollingUpdate", json!({}));
        }
        if strategy["type"] == "RollingUpdate" && !strategy["rollingUpdate"].is_null() {
            strategy.at("rollingUpdate").set_default("partition", 0);
        }
        spec.items_at("volumeClaimTemplates").iter_mut().for_each(persistent_volume_claim::set_defaults);
        template::set_defaults(spec);
    }

    fn prepare_create(&self, set: &mut Value, _now: Timestamp) {
        drop_gated_fields(set.at("spec"));
    }

    fn prepare_update(&self, set: &mut Value, _old: &Value) {
        drop_gated_fields(set.at("spec"));
    }

    fn name_problems(&self, name: &str) -> Problems {
        names::dns_label(name)
    }

    fn validate(&self, set: Field) {
        let spec = set.get("spec");
        validate_spec(spec);
        spec.get("volumeClaimTemplates").each().for_each(|claim| claim_spec::validate(claim.get("spec")));
        if !spec["serviceName"].is_zero() {
            spec.get("serviceName").must_pass(names::dns_label);
        }
    }

    fn validate_update(&self, set: Field, old: &Value) {
        let spec = set.get("spec");
        validate_spec(spec);
        if !FIXED.iter().all(|member| equivalent(&spec[member], &old["spec"][member])) {
            spec.forbidden("updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden");
        }
    }

    fn validate_status_update(&self, set: Field, old: &Value) {
        workload::validate_replica_counts(set.get("status"), &["currentReplicas", "updatedReplicas"]);
        workload::collisions_must_not_fall(set.get("status"), &old["status"]);
    }

    fn warnings(&self, set: &Value, old: Option<&Value>) -> Vec<String> {
        let mut warnings = template::warnings(set, old, &["spec", "template"]);
        warnings.extend(Findings::warnings(set, |set| {
            let spec = set.get("spec");
            spec.get("volumeClaimTemplates").each().for_each(|claim| claim_spec::warn(claim.get("spec")));
            if spec["revisionHistoryLimit"].int() < 0 {
                spec.get("revisionHistoryLimit")
                    .warn("a negative value retains all historical revisions; a value >= 0 is recommended");
            }
        }));
        warnings
    }

    fn columns(&self) -> Vec<Column> {
        [Column::NAME, Column::text("Ready"), Column::AGE]
            .into_iter()
            .chain(template::COLUMNS.map(Column::wide))
            .collect()
    }

    fn cells(&self, set: &Value, now: Timestamp) -> Vec<Value> {
        let own = [cells::name(set), workload::readiness(set), kind::age(set, now)];
        own.into_iter().chain(template::cells(&set["spec"])).collect()
    }
}

fn drop_gated_fields(spec: &mut Value) {
    if let Some(rolling) = spec.at("updateStrategy").get_mut("rollingUpdate") {
        rolling.remove("maxUnavailable");
    }
    template::drop_gated_fields(spec);
}

fn validate_spec(spec: Field) {
    if !matches!(spec["podManagementPolicy"].text(), "OrderedReady" | "Parallel") {
        spec.get("podManagementPolicy").invalid("must be 'OrderedReady' or 'Parallel'");
    }
    let strategy = spec.get("updateStrategy");
    match (strategy["type"].text(), strategy.get("rollingUpdate")) {
        ("RollingUpdate", rolling) => rolling.must_not_have_negative(&["partition"]),
        ("OnDelete", rolling) if rolling.is_null() => {}
        ("OnDelete", rolling) => rolling.invalid("only allowed for updateStrategy 'RollingUpdate'"),
        _ => strategy.invalid("must be 'RollingUpdate' or 'OnDelete'"),
    }
    for case in RETENTION_CASES {
        spec.get("persistentVolumeClaimRetentionPolicy").get(case).must_be_one_of(&["Retain", "Delete"]);
    }
    spec.must_not_have_negative(&["replicas", "minReadySeconds"]);
    spec.get("ordinals").must_not_have_negative(&["start"]);
    if spec["selector"].is_null() {
        spec.get("selector").required("");
    }
    if workload::validate_selector(spec, "statefulset") {
        template::validate(spec.showing(&with_claim_volumes(&spec)));
    } else {
        spec.get("selector").invalid("");
    }
    workload::pods_must_last(spec, "StatefulSet");
}

/// Each claim template gives the pods a volume, in place of any of the same name.
fn with_claim_volumes(spec: &Value) -> Value {
    let mut claimed = FxHashSet::default();
    let names = spec["volumeClaimTemplates"].items().iter().map(|claim| claim["metadata"]["name"].text());
    let mut volumes: Vec<_> = names
        .filter(|name| claimed.insert(*name))
        .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}))
        .collect();
    let own = spec["template"]["spec"]["volumes"].items();
    volumes.extend(own.iter().filter(|volume| !claimed.contains(volume["name"].text())).cloned());
    let mut holder = json!({"template": spec["template"]});
    holder.at("template").at("spec").set("volumes", volumes);
    holder
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::trial::Trial;
    use crate::kinds::workload::tests::workload;

    #[test]
    fn claim_templates_can_be_mounted_but_not_changed() {
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let mut set = workload(json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}));
        set["spec"]["template"]["spec"]["containers"][0]
            .push_to("volumeMounts", json!({"name": "data", "mountPath": "/d"}));
        let set = Trial::create(kind(), set);
        assert_eq!(set.blamed, [""; 0]);
        assert_eq!(set.cell("Ready"), "0/1");
        let grown = set.update(|set| {
            set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"].set("storage", "2Gi")
        });
        assert_eq!(grown.blamed, ["spec Forbidden"]);
    }
}
