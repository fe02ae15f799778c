//! The settings of the whole cluster.

use std::time::Duration;

use serde::Deserialize;

use crate::views::View;
use crate::{Resource, Text, time};

/// Its default is what a cluster without the object goes by.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Cluster {
    pub spec: Spec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub cluster_autoscaler: AutoscalerSettings,
    pub scheduler: SchedulerSettings,
    /// Unless false, an admission webhook whose Service has only simulated pods is skipped with a warning.
    pub skip_simulated_webhooks: Option<bool>,
}

impl View for Cluster {
    const RESOURCE: Resource = Resource::CLUSTERS;
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerSettings {
    scan_interval: Text,
    pub expander: Expander,
}

impl AutoscalerSettings {
    pub fn scan_interval(&self) -> Duration {
        time::parse_duration(&self.scan_interval).unwrap_or(Duration::from_secs(10))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SchedulerSettings {
    pub scoring_strategy: ScoringStrategy,
}

/// Whether pods go to the emptiest nodes or to the fullest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum ScoringStrategy {
    #[default]
    LeastAllocated,
    MostAllocated,
}

impl ScoringStrategy {
    pub const NAMES: &[&str] = &["LeastAllocated", "MostAllocated"];
}

/// How the autoscaler chooses among the groups that would help.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Expander {
    #[default]
    LeastWaste,
    MostPods,
    LeastNodes,
    Random,
}

impl Expander {
    pub const NAMES: &[&str] = &["least-nodes", "least-waste", "most-pods", "random"];
}
