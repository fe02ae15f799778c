//! A scenario as it is written. The comments on these types are the descriptions in the JSON Schema.

mod choice;
mod conformity;
mod expectation;
mod faults;
mod schema;

use std::borrow::Cow;
use std::time::Duration;

pub use choice::{Choice, Nodes, Objects, Targets};
pub use conformity::read;
use coracle_model::time;
pub use expectation::{Bounds, Expectation, OfCauses, OfEvents, OfMetric, OfObjects, OfValidation, Validity};
pub use faults::{DriverFault, GroupFault, Log, Plugin, VolumeFault};
pub use schema::json_schema;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// A test of a cluster: what it starts with, what happens to it, and what is expected of it.
#[derive(Deserialize, JsonSchema)]
#[schemars(title = "a scenario")]
pub struct Scenario {
    /// Its name, which --focus and --skip match.
    pub scenario: String,
    /// What it shows.
    #[serde(rename = "description")]
    _description: Option<String>,
    /// What there is before the first step.
    pub cluster: Option<Setting>,
    /// The timeout of each step that has none of its own. The default is 1m.
    pub timeout: Option<Span>,
    /// When to give up on a cluster that does not come to rest.
    pub limits: Option<Limits>,
    /// Played in order, until one fails.
    #[schemars(with = "Vec<Step>", length(min = 1))]
    pub steps: Vec<Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Setting {
    /// The size of the fixed group "nodes", which a cluster gets if it applies no InstanceGroup. The default is 3.
    #[schemars(range(max = 10_000))]
    pub nodes: Option<u32>,
    /// A dump, a folder of dumps or a -v=10 log, of which the cluster is a twin.
    pub from: Option<String>,
    /// Files, folders and objects.
    pub apply: Option<Several<Source>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// The most writes while no time passes. The default is 200,000.
    pub writes_at_once: Option<u64>,
    /// The most time in the cluster. The default is 720h.
    pub cluster_time: Option<Span>,
    /// The most time on the machine's clock, unless the cluster is live. The default is 5m.
    pub wall_time: Option<Span>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(title = "a step")]
pub struct Step {
    /// What reports call this step.
    #[serde(rename = "description")]
    _description: Option<String>,
    /// A name for "since" and "lift" in later steps.
    pub id: Option<String>,
    /// How long the step may wait.
    pub timeout: Option<Span>,
    /// How long the expectation must then hold. Without a timeout, it must hold from now.
    #[serde(rename = "for")]
    pub lasting: Option<Span>,
    /// The step must be refused, with these words.
    pub refused: Option<Several<String>>,
    /// Later steps can write $NAME for the names of what this step has chosen.
    #[serde(rename = "as")]
    pub binding: Option<String>,
    /// Under a seed other than 0, the step first waits for up to this long. The default is 10s for partition, heal
    /// and kill, and 0s for the others.
    pub jitter: Option<Span>,
    #[serde(flatten)]
    pub verb: Verb,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    /// Applies files, folders and objects, on the server's side.
    Apply(Several<Source>),
    /// Changes objects.
    Patch(Patch),
    /// Sets the replicas of workloads or of instance groups.
    Scale(Scale),
    /// Deletes objects, and waits until they have gone.
    Delete(Delete),
    /// Asks once for the eviction of pods.
    Evict(Evict),
    /// Marks nodes unschedulable.
    Cordon(Nodes),
    /// Marks nodes schedulable.
    Uncordon(Nodes),
    /// Cordons nodes, and evicts their pods within their budgets.
    Drain(Nodes),
    /// Cuts nodes off from the API.
    Partition(Nodes),
    /// Ends a partition.
    Heal(Nodes),
    /// Loses machines for good.
    Kill(Nodes),
    /// Adds a line to the kernel log of nodes.
    Log(Log),
    /// Says what a custom plugin of the problem detector gives.
    Plugin(Plugin),
    /// Sets the faults of an instance group. Those that are left out end.
    GroupFault(GroupFault),
    /// Delays or fails one operation on volumes. What is left out ends.
    VolumeFault(VolumeFault),
    /// Sets the faults of a CSIDriver. Those that are left out end.
    DriverFault(DriverFault),
    /// Chooses an object, for "as".
    Pick(Pick),
    /// Lets time pass.
    Sleep(Span),
    /// Waits until all of these hold at once.
    Assert(Several<Expectation>),
    /// Waits until nothing matches any of these.
    Error(Several<Expectation>),
    /// From here on, these must hold after every write.
    Invariant(Several<Expectation>),
    /// Ends the invariant of the step that has this id.
    Lift(String),
    /// Plays steps several times.
    Repeat(#[schemars(with = "Repeat")] IgnoredAny),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Source {
    /// A file or a folder of manifests, from the scenario's folder.
    #[schemars(title = "a path")]
    Path(String),
    /// A manifest.
    #[schemars(title = "an object")]
    Object(Map<String, Value>),
}

#[derive(Deserialize, JsonSchema)]
pub struct Patch {
    #[serde(flatten)]
    pub targets: Targets,
    /// A part of the object, which is merged as by kubectl patch. A list is a JSON patch.
    #[schemars(extend("type" = ["object", "array"]))]
    pub with: Value,
    pub subresource: Option<Subresource>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Subresource {
    Status,
    Resize,
}

#[derive(Deserialize, JsonSchema)]
pub struct Scale {
    #[serde(flatten)]
    pub targets: Targets,
    pub replicas: u32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Delete {
    #[serde(flatten)]
    pub targets: Targets,
    /// In place of a pod's own.
    pub grace_period: Option<Span>,
    /// If false, the step does not wait until they have gone.
    pub wait: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Evict {
    #[serde(flatten)]
    pub pods: Choice,
    /// Take this many of them, by chance.
    #[schemars(range(min = 1))]
    pub limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Pick {
    #[serde(flatten)]
    pub targets: Targets,
    /// What to bind in place of its name, such as spec.nodeName or metadata.labels[app.kubernetes.io/name].
    pub field: Option<String>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it is written out before steps are read, so only its schema is of use")]
struct Repeat {
    #[schemars(range(min = 1))]
    times: usize,
    #[schemars(length(min = 1))]
    steps: Vec<Step>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Several<T> {
    Many(#[schemars(length(min = 1))] Vec<T>),
    One(T),
}

impl<T> Several<T> {
    /// Each with its index, which is empty where there is no list.
    pub fn indexed(self) -> Vec<(String, T)> {
        match self {
            Self::Many(items) => items.into_iter().enumerate().map(|(index, it)| (index.to_string(), it)).collect(),
            Self::One(item) => vec![(String::new(), item)],
        }
    }
}

#[derive(Clone, Copy)]
pub struct Span(pub Duration);

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        time::parse_duration(&String::deserialize(input)?).map(Self).map_err(serde::de::Error::custom)
    }
}

impl Span {
    const TITLE: &str = "a duration such as 30s, 5m or 1h30m";
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({"title": Self::TITLE, "type": "string"})
    }
}
