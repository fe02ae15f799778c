//! Cluster: validation and columns. A setting that is left out keeps upstream's default, and is not written in.

use std::time::Duration;

use coracle_model::Resource;
use coracle_model::fleet::{self, Expander, ScoringStrategy};
use coracle_model::time::{self, Timestamp};
use serde_json::Value;

use super::cells;
use crate::kind::{Column, Kind, Rules, age};
use crate::validation::Field;

const SCALE_DOWN_TIMERS: [&str; 2] = ["scaleDownUnneededTime", "scaleDownDelayAfterAdd"];
const MIN_SCAN_INTERVAL: Duration = Duration::from_millis(10);

pub fn kind() -> Kind {
    Kind { has_generation: true, ..Kind::cluster_scoped(fleet::API_VERSION, "Cluster", Resource::CLUSTERS, Cluster) }
}

struct Cluster;

impl Rules for Cluster {
    fn validate(&self, cluster: Field) {
        let autoscaler = cluster.get("spec").get("clusterAutoscaler");
        let timers = SCALE_DOWN_TIMERS.map(|timer| (timer, Duration::ZERO));
        for (name, least) in [("scanInterval", MIN_SCAN_INTERVAL)].into_iter().chain(timers) {
            let Some(field) = autoscaler.optional(name) else { continue };
            match time::parse_duration(field.text()) {
                Ok(duration) if duration >= least => {}
                Ok(_) => field.invalid(format_args!("must be at least {least:?}")),
                Err(error) => field.invalid(error),
            }
        }
        autoscaler.optional("expander").into_iter().for_each(|expander| expander.must_be_one_of(Expander::NAMES));
        let scheduler = cluster.get("spec").get("scheduler");
        scheduler.optional("scoringStrategy").into_iter().for_each(|it| it.must_be_one_of(ScoringStrategy::NAMES));
    }

    fn warnings(&self, cluster: &Value, _old: Option<&Value>) -> Vec<String> {
        let set = SCALE_DOWN_TIMERS.iter().filter(|timer| !cluster["spec"]["clusterAutoscaler"][timer].is_null());
        set.map(|timer| format!("spec.clusterAutoscaler.{timer}: has no effect yet, as the autoscaler only adds nodes"))
            .collect()
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("Expander"), Column::text("Scan Interval"), Column::AGE]
    }

    fn cells(&self, cluster: &Value, now: Timestamp) -> Vec<Value> {
        let setting = |name: &str, default| cells::text_or(&cluster["spec"]["clusterAutoscaler"][name], default);
        vec![
            cells::name(cluster),
            setting("expander", "least-waste"),
            setting("scanInterval", "10s"),
            age(cluster, now),
        ]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    fn cluster(autoscaler: Value) -> Trial {
        Trial::create(kind(), json!({"spec": {"clusterAutoscaler": autoscaler}}))
    }

    #[test]
    fn bad_settings_name_their_field() {
        assert_eq!(
            cluster(json!({"scanInterval": "0s", "scaleDownUnneededTime": "soon", "expander": "price"})).blamed,
            ["scanInterval Invalid", "scaleDownUnneededTime Invalid", "expander NotSupported"]
                .map(|blamed| format!("spec.clusterAutoscaler.{blamed}"))
        );
    }

    #[test]
    fn an_unknown_scoring_strategy_is_refused() {
        let cluster = Trial::create(kind(), json!({"spec": {"scheduler": {"scoringStrategy": "Fullest"}}}));
        assert_eq!(cluster.blamed, ["spec.scheduler.scoringStrategy NotSupported"]);
    }

    #[test]
    fn only_a_setting_without_effect_warns() {
        let cluster = cluster(json!({"scanInterval": "1s", "scaleDownDelayAfterAdd": "0s"}));
        assert_eq!(cluster.blamed, [""; 0]);
        assert!(
            matches!(&cluster.warnings()[..], [warning] if warning.contains("scaleDownDelayAfterAdd: has no effect"))
        );
    }
}
