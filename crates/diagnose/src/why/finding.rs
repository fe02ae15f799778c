//! The answer to a question. It serialises as `why -o json` prints it.

use std::fmt;

use coracle_model::Text;
use serde::{Serialize, Serializer};

use crate::Gap;

#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    pub cluster: String,
    /// What was asked about, unless that was the whole cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<Subject>,
    pub findings: Vec<Finding>,
    /// What is worth knowing, but is no fault.
    pub notes: Vec<String>,
    #[serde(serialize_with = "gaps")]
    pub unchecked: Vec<Gap>,
    /// Enough was seen for the lack of findings to mean something.
    #[serde(rename = "conclusive")]
    pub is_conclusive: bool,
}

/// One root cause.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub object: Subject,
    /// One word for this kind of cause, for programs.
    pub reason: &'static str,
    /// The field of `object` that is to blame, if one is.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub field: String,
    pub message: String,
    pub details: Vec<String>,
    pub symptoms: Vec<Symptom>,
    /// The checked ones come first.
    pub fixes: Vec<Fix>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Subject {
    pub kind: Text,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub namespace: Text,
    pub name: Text,
}

#[derive(Clone, Debug, Serialize)]
pub struct Symptom {
    pub object: Subject,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fix {
    pub summary: String,
    /// It has worked on a copy of the snapshot.
    pub checked: bool,
    /// For a POSIX shell, in order. There are none where the change is not made through a known tool.
    pub commands: Vec<String>,
}

impl Explanation {
    pub fn is_healthy(&self) -> bool {
        self.findings.is_empty() && self.is_conclusive
    }
}

impl Finding {
    pub fn affects(&self, object: &Subject) -> bool {
        self.symptoms.iter().any(|symptom| symptom.object == *object)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

fn gaps<S: Serializer>(gaps: &[Gap], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(gaps.iter().map(|gap| serde_json::json!({"kind": gap.kind, "message": gap.to_string()})))
}
