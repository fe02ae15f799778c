//! The labels by which a namespace chooses its standards.

use std::fmt;

use coracle_model::json::Json;
use serde_json::Value;

use crate::validation::Field;

/// Each mode's label, and that of its version.
const ENFORCE: [&str; 2] = ["pod-security.kubernetes.io/enforce", "pod-security.kubernetes.io/enforce-version"];
const AUDIT: [&str; 2] = ["pod-security.kubernetes.io/audit", "pod-security.kubernetes.io/audit-version"];
const WARN: [&str; 2] = ["pod-security.kubernetes.io/warn", "pod-security.kubernetes.io/warn-version"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Privileged,
    Baseline,
    Restricted,
}

impl Level {
    fn name(self) -> &'static str {
        match self {
            Self::Privileged => "privileged",
            Self::Baseline => "baseline",
            Self::Restricted => "restricted",
        }
    }

    fn parse(text: &str) -> Option<Self> {
        [Self::Privileged, Self::Baseline, Self::Restricted].into_iter().find(|level| level.name() == text)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Standard {
    pub level: Level,
    /// The Kubernetes 1.x that defines the level. Absent for the latest.
    pub minor: Option<u64>,
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.minor {
            Some(minor) => write!(f, "{}:v1.{minor}", self.level.name()),
            None => write!(f, "{}:latest", self.level.name()),
        }
    }
}

pub struct Policy {
    pub enforce: Standard,
    pub warn: Standard,
}

impl Policy {
    pub fn of<'a>(label: impl Fn(&str) -> Option<&'a str>) -> Self {
        let standard = |[level, version]: [&str; 2], if_unreadable| Standard {
            level: label(level).map_or(Level::Privileged, |text| Level::parse(text).unwrap_or(if_unreadable)),
            minor: label(version).and_then(parse_minor),
        };
        let (enforce, mut warn) = (standard(ENFORCE, Level::Restricted), standard(WARN, Level::Privileged));
        // What will be refused in a pod is warned of in its workload.
        if label(WARN[0]).is_none() {
            warn.level = enforce.level;
            warn.minor = if label(WARN[1]).is_none() { enforce.minor } else { warn.minor };
        }
        Self { enforce, warn }
    }
}

fn parse_minor(version: &str) -> Option<u64> {
    let digits = version.strip_prefix("v1.")?;
    digits.parse().ok().filter(|minor: &u64| minor.to_string() == digits)
}

/// A label that was unreadable before may stay so.
pub fn validate_labels(labels: Field, old: &Value) {
    let changed = |key: &str| labels.value.get(key).filter(|&value| *value != old[key]).map(Json::text);
    for [level, version] in [ENFORCE, AUDIT, WARN] {
        if changed(level).is_some_and(|text| Level::parse(text).is_none()) {
            labels.key(level).invalid("must be one of privileged, baseline, restricted");
        }
        if changed(version).is_some_and(|text| text != "latest" && parse_minor(text).is_none()) {
            labels.key(version).invalid(r#"must be "latest" or "v1.x""#);
        }
    }
}
