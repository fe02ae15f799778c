//! Chooses a step's objects, and writes to them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::{ApiError, Reason};
use coracle_cluster::Manifest;
use coracle_cluster::faults;
use coracle_model::faults::NodeFault;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use coracle_model::views::PodState;
use coracle_model::{Object, Resource};
use coracle_report::{Fault, duration};
use serde_json::Value;

use super::{Defeat, Outcome, Player};
use crate::claim::{Claim, ObjectClaim, Quantity, Range, Sight};
use crate::plan::{Deed, Targets};
use crate::selection::Selection;
use crate::site::Kind;
use crate::stage::{Patch, Stage};
use crate::words;

impl<S: Stage> Player<'_, S> {
    pub(super) async fn apply(&mut self, manifests: &[(Arc<Kind>, Manifest)]) -> Outcome {
        for (kind, manifest) in manifests {
            let applied = self.stage.apply(kind, manifest.object.clone()).await;
            let refused = |error| Defeat::refusal(format!("{}: {}", manifest.place(""), with_causes(&error)));
            self.warn(&manifest.place(""), manifest.remarks.clone());
            self.warn(&manifest.place(""), applied.map_err(refused)?);
        }
        Ok(())
    }

    /// `fault` is the verb, if the timeline marks it.
    pub(super) async fn act(
        &mut self,
        targets: Targets,
        deed: Deed,
        timeout: Duration,
        binding: Option<&str>,
        fault: Option<&str>,
    ) -> Outcome {
        let (deadline, kind) = (self.deadline(timeout), targets.kind.clone());
        let objects = self.choose(targets, deadline, timeout).await?;
        let names = || objects.iter().map(|object| object.name().clone());
        if let Some(binding) = binding {
            let values = match &deed {
                Deed::Pick(path) => objects.iter().map(|object| field(object, path)).collect::<Outcome<Vec<_>>>()?,
                _ => names().map(String::from).collect(),
            };
            self.bindings.bind(binding, values.join(",")).map_err(|it| Defeat::new("a valid name", it.message))?;
        }
        if let Some(verb) = fault {
            let label = format!("{verb} {}", words::some_of(names(), ", "));
            self.record.timeline.faults.push(Fault { at: self.elapsed(), label });
        }
        match deed {
            Deed::Pick(_) => Ok(()),
            Deed::Patch(patch) => self.patch(&kind, &objects, &patch).await,
            Deed::Drain => self.drain(&kind, &objects, deadline, timeout).await,
            Deed::Inject(fault) => {
                let injected = fault.inject(self.stage.faults(), &faults::Targets::Names(names().collect())).await;
                injected.map(drop).map_err(|error| Defeat::refusal(error.to_string()))
            }
            Deed::Evict => {
                for pod in &objects {
                    unless_gone(self.stage.evict(pod).await, pod)?;
                }
                Ok(())
            }
            Deed::Delete { grace, waits } => {
                let grace = grace.map(|it| i64::try_from(it.as_secs()).unwrap_or(i64::MAX));
                for object in &objects {
                    unless_gone(self.stage.delete(&kind, object, grace).await, object)?;
                }
                if waits { self.see_off(objects, deadline, timeout).await } else { Ok(()) }
            }
        }
    }

    pub(super) async fn patch(&mut self, kind: &Kind, objects: &[Arc<Object>], patch: &Patch) -> Outcome {
        for object in objects {
            let warnings = self.stage.patch(kind, object, patch).await.map_err(|error| refused(object, &error))?;
            self.warn(&self.place(), warnings);
        }
        Ok(())
    }

    pub(super) async fn see_off(
        &mut self,
        mut objects: Vec<Arc<Object>>,
        deadline: Timestamp,
        timeout: Duration,
    ) -> Outcome {
        self.settle().await?;
        loop {
            while objects.pop_if(|object| !self.record.still_has(object)).is_some() {}
            if objects.is_empty() {
                return Ok(());
            } else if self.has_come(deadline) {
                objects.retain(|object| self.record.still_has(object));
                let text = format!("still there: {}", words::some_of(objects.iter().map(|it| &it.key), ", "));
                let sight = Sight { text, suspects: objects.iter().map(|object| object.key.clone()).collect() };
                return Err(Defeat::new(format!("within {}: that they have gone", duration(timeout)), sight));
            }
            self.next(deadline, None).await?;
        }
    }

    /// Waits until there are enough of them.
    async fn choose(&mut self, targets: Targets, deadline: Timestamp, timeout: Duration) -> Outcome<Vec<Arc<Object>>> {
        let Targets { selection, hosting, limit, .. } = targets;
        let is_named = limit.is_none() && selection.scope.names.as_ref().is_some_and(|names| !names.0.contains('*'));
        let mut hosts = None;
        if let Some(mut pods) = hosting {
            pods.scope.nodes.get_or_insert_with(|| crate::selection::Names("*".to_owned()));
            let pods = self.enough(pods, 1, deadline, timeout).await?;
            let staying = pods.iter().filter(|pod| !pod.meta.is_terminating());
            hosts = Some(BTreeSet::from_iter(staying.map(|pod| pod.view::<PodState>().node_name.clone())));
        }
        let mut objects = self.enough(selection, limit.unwrap_or(1), deadline, timeout).await?;
        objects.retain(|object| hosts.as_ref().is_none_or(|hosts| hosts.contains(object.name())));
        objects
            .retain(|object| is_named || !(self.is_killed(object) || limit.is_some() && object.meta.is_terminating()));
        if objects.len() < limit.unwrap_or(1) {
            let seen = format!("there are {}, leaving out those that are killed or being deleted", objects.len());
            return Err(Defeat::new(format!("{} to choose from", limit.unwrap_or(1)), seen));
        }
        while limit.is_some_and(|limit| objects.len() > limit) {
            objects.swap_remove(self.chance.below(objects.len()));
        }
        objects.sort_by(|one, other| one.key.cmp(&other.key));
        Ok(objects)
    }

    async fn enough(
        &mut self,
        selection: Selection,
        count: usize,
        deadline: Timestamp,
        timeout: Duration,
    ) -> Outcome<Vec<Arc<Object>>> {
        let expected = format!("within {}: at least {count} {} to act on", duration(timeout), selection.scope);
        let mut claim = ObjectClaim::new(selection, Quantity::Enough(Range::at_least(count)));
        if self.find(&mut claim, deadline).await? {
            Ok(claim.matching().cloned().collect())
        } else {
            Err(Defeat::new(expected, claim.sight(&self.record)))
        }
    }

    fn is_killed(&self, object: &Object) -> bool {
        let fault = || self.record.object(&Resource::NODE_FAULTS.key("", object.name().clone()));
        object.key.resource == Resource::NODES && fault().is_some_and(|fault| fault.view::<NodeFault>().spec.killed)
    }
}

fn field(object: &Object, path: &[String]) -> Outcome<String> {
    let value = object.to_value();
    let found = path.iter().fold(&value, |value, name| match name.parse::<usize>() {
        Ok(index) if value.is_array() => &value[index],
        _ => &value[name],
    });
    match found {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(found.to_string()),
        other => {
            let sight = Sight {
                text: format!("{} has {}", object.key, words::noun_of(other)),
                suspects: vec![object.key.clone()],
            };
            Err(Defeat::new(format!("text or a number in {}", path.join(".")), sight))
        }
    }
}

/// The budget that refuses an eviction is named only among the causes.
fn with_causes(error: &ApiError) -> String {
    let causes = error.details["causes"].items().iter().map(|cause| cause["message"].text());
    causes.filter(|cause| !error.message.contains(cause)).fold(error.message.clone(), |text, cause| text + " " + cause)
}

pub fn refused(object: &Object, error: &ApiError) -> Defeat {
    let said = format!("{} {}: {}", object.kind, object.key, with_causes(error));
    Defeat { suspects: vec![object.key.clone()], ..Defeat::refusal(said) }
}

/// A conflict means that another has taken its name.
pub fn unless_gone(outcome: coracle_api::Result<()>, object: &Object) -> Outcome {
    match outcome {
        Err(error) if !matches!(error.reason, Reason::NotFound | Reason::Conflict) => Err(refused(object, &error)),
        _ => Ok(()),
    }
}
