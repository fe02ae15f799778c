//! What `assert`, `error` and `invariant` can say.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Objects, Several};

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Expectation {
    Objects(Box<OfObjects>),
    Event(OfEvents),
    Metric(OfMetric),
    Validate(OfValidation),
    Why(OfCauses),
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OfObjects {
    #[serde(flatten)]
    pub objects: Objects,
    /// How many must match. Without it, there must be some and all must match.
    pub count: Option<Bounds<u32>>,
    /// Accept names and conditions that have never been seen.
    pub allow_unknown: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OfEvents {
    /// The reason, such as FailedScheduling.
    pub event: String,
    /// KIND or KIND/NAME.
    pub about: Option<String>,
    /// That of the object. The default is all.
    pub namespace: Option<String>,
    /// Words that the message has.
    pub message: Option<Several<String>>,
    /// How often it has happened. The default is at least once.
    pub count: Option<Bounds<u32>>,
    /// Count from the start of the step that has this id.
    pub since: Option<String>,
    /// Accept a reason or an object that has never been seen.
    pub allow_unknown: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OfMetric {
    /// The name of a series, as /metrics prints it.
    pub metric: String,
    /// The series that have these labels are added up.
    pub labels: Option<BTreeMap<String, String>>,
    /// What the sum is.
    pub value: Option<Bounds<f64>>,
    /// How much the sum has risen.
    pub rise: Option<Bounds<f64>>,
    /// The rise counts from the start of the step that has this id.
    pub since: Option<String>,
    /// Accept a series that does not exist, as 0.
    pub allow_unknown: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct OfValidation {
    /// The outcome of coracle validate cluster.
    pub validate: Validity,
    /// Words that one of its failures has.
    pub message: Option<Several<String>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Validity {
    Passes,
    Fails,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OfCauses {
    /// What coracle why is asked about: KIND/NAME, or "cluster".
    pub why: String,
    /// That of the object, or the one that the look at the cluster keeps to.
    pub namespace: Option<String>,
    /// The reason of a finding, such as TopologySpread.
    pub reason: Option<String>,
    /// The object that the finding blames: KIND or KIND/NAME.
    pub cause: Option<String>,
    /// Words that its message or its details have.
    pub message: Option<Several<String>>,
    /// Words that one of its checked fixes has.
    pub fix: Option<Several<String>>,
    /// How many findings must match. The default is at least one.
    pub count: Option<Bounds<u32>>,
    /// Accept a reason that has never been seen.
    pub allow_unknown: Option<bool>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Bounds<T> {
    Exactly(T),
    Between { min: Option<T>, max: Option<T> },
}
