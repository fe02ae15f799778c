//! Gives each definition the names that no other in its group has, and establishes it once it has them all.

use std::collections::BTreeSet;
use std::slice;

use coracle_model::json::{Json, null_as_default};
use coracle_model::{Object, Text, conditions};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::DEFINITIONS;
use crate::kind::Subresource;
use crate::{Api, Mutation, Reason, Result};

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Names {
    pub plural: Text,
    pub singular: Text,
    pub short_names: Vec<Text>,
    pub kind: Text,
    pub list_kind: Text,
    pub categories: Vec<Text>,
}

/// A definition without its versions.
#[derive(Default, Deserialize)]
pub(super) struct Outline {
    metadata: Metadata,
    spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "api-approved.kubernetes.io")]
    approval: Text,
}

#[derive(Default, Deserialize)]
struct Spec {
    names: Names,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub accepted_names: Names,
    #[serde(deserialize_with = "null_as_default")]
    conditions: Vec<Value>,
}

impl Outline {
    pub fn is_established(&self) -> bool {
        self.status.conditions.iter().any(|it| it["type"] == "Established" && it["status"] == "True")
    }
}

pub(super) fn group_of(definition: &Object) -> &str {
    definition.name().split_once('.').map_or("", |(_, group)| group)
}

pub fn condition(name: &str, holds: bool, reason: &str, message: &str) -> Value {
    json!({"type": name, "status": if holds { "True" } else { "False" }, "reason": reason, "message": message})
}

/// Whether a group of the Kubernetes project's own says that it was approved.
#[derive(Clone, Copy, PartialEq)]
pub enum Approval {
    Needless,
    Given,
    Waived,
    Missing,
    Malformed,
}

impl Approval {
    pub fn of(group: &str, annotation: &str) -> Self {
        let is_within = |domain| group.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        match annotation {
            _ if !is_within("k8s.io") && !is_within("kubernetes.io") => Self::Needless,
            "" => Self::Missing,
            text if text.starts_with("unapproved") => Self::Waived,
            text if text.parse::<http::Uri>().is_ok_and(|url| url.scheme().is_some()) => Self::Given,
            _ => Self::Malformed,
        }
    }
}

impl Api {
    /// Runs before a write of `definition` is answered, so that its client can use it at once.
    pub(crate) fn establish<'a>(&'a self, definition: &'a Object) -> BoxFuture<'a, ()> {
        // The write has set off a task that does the same, and that one reports a failure and tries again.
        Box::pin(async move { drop(self.name_group(group_of(definition)).await) })
    }

    pub(super) async fn name_group(&self, group: &str) -> Result<()> {
        let _alone = self.registry.naming.lock().await;
        let mut members = self.cache.objects(DEFINITIONS, "");
        members.retain(|definition| group_of(definition) == group);
        let mut outlines = Vec::from_iter(members.iter().map(|definition| definition.view::<Outline>()));
        for (place, definition) in members.iter().enumerate() {
            let own = outlines[place].clone();
            let others = outlines.iter().enumerate().filter(|(other, _)| *other != place);
            let (names, verdicts) = decide(group, &own, others.map(|(_, other)| &other.status.accepted_names));
            let is_recorded = |verdict: &Value| {
                own.status.conditions.iter().any(|known| verdict.members().all(|(name, value)| known[name] == *value))
            };
            if names == own.status.accepted_names && verdicts.iter().all(is_recorded) {
                continue;
            }
            let record = |object: &mut Value| {
                let status = object.at("status");
                status.set("acceptedNames", json!(names));
                verdicts.iter().for_each(|verdict| conditions::set(status, verdict.clone(), self.world.now()));
            };
            let request = self.own_request(&definition.key, Some(Subresource::Status))?;
            match self.update(&request, Mutation::Edit(&definition.meta.uid, &record)).await {
                Ok(updated) => outlines[place] = updated.object.view(),
                Err(error) if error.reason == Reason::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// The names that a definition gets, and the conditions that say so. It keeps its old name where a new one is taken.
fn decide<'a>(group: &str, own: &Outline, others: impl Iterator<Item = &'a Names>) -> (Names, Vec<Value>) {
    let (wanted, mut names) = (&own.spec.names, own.status.accepted_names.clone());
    let (mut resources, mut kinds) = (BTreeSet::new(), BTreeSet::new());
    if *wanted != names {
        for other in others {
            resources.extend([&other.plural, &other.singular].into_iter().chain(&other.short_names));
            kinds.extend([&other.kind, &other.list_kind]);
        }
    }
    let mut conflict = None;
    let mut is_free = |held: &[Text], wanted: &[Text], taken: &BTreeSet<&Text>, reason| {
        let lost = wanted.iter().filter(|name| !held.contains(name) && taken.contains(name));
        let lost = Vec::from_iter(lost.map(|name| format!("{name:?} is already in use")));
        match lost.as_slice() {
            [] => {}
            [only] => conflict = Some((reason, only.clone())),
            all => conflict = Some((reason, format!("[{}]", all.join(", ")))),
        }
        lost.is_empty()
    };
    if is_free(&names.short_names, &wanted.short_names, &resources, "ShortNamesConflict") {
        names.short_names.clone_from(&wanted.short_names);
    }
    for (held, wanted, taken, reason) in [
        (&mut names.plural, &wanted.plural, &resources, "PluralConflict"),
        (&mut names.singular, &wanted.singular, &resources, "SingularConflict"),
        (&mut names.kind, &wanted.kind, &kinds, "KindConflict"),
        (&mut names.list_kind, &wanted.list_kind, &kinds, "ListKindConflict"),
    ] {
        if is_free(slice::from_ref(held), slice::from_ref(wanted), taken, reason) {
            held.clone_from(wanted);
        }
    }
    names.categories = wanted.categories.clone();

    let mut verdicts = vec![match &conflict {
        Some((reason, message)) => condition("NamesAccepted", false, reason, message),
        None => condition("NamesAccepted", true, "NoConflicts", "no conflicts found"),
    }];
    verdicts.extend((!own.is_established()).then(|| match conflict {
        Some(_) => condition("Established", false, "NotAccepted", "not all names are accepted"),
        None => condition("Established", true, "InitialNamesAccepted", "the initial names have been accepted"),
    }));
    verdicts.extend(approval_condition(group, &own.metadata.annotations.approval));
    (names, verdicts)
}

fn approval_condition(group: &str, text: &str) -> Option<Value> {
    let (holds, reason, message) = match Approval::of(group, text) {
        Approval::Given => (true, "ApprovedAnnotation", format!("approved in {text}")),
        Approval::Waived => (false, "UnapprovedAnnotation", format!("not approved: {text:?}")),
        // Validation refuses the last two.
        Approval::Needless | Approval::Missing | Approval::Malformed => return None,
    };
    Some(condition("KubernetesAPIApprovalPolicyConformant", holds, reason, &message))
}
