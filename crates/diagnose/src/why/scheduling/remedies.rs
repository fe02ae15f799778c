//! Small changes that might give pods a node, the least intrusive first. Trials sort out those that do.

mod capacity;
mod rules;

pub use capacity::enlarged;
use coracle_model::Key;
use coracle_model::world::Chance;
use coracle_scheduler::{Pod, Unschedulable};
use serde_json::{Value, json};

use super::deadlock;
use crate::why::action::Action;
use crate::why::stage::Stage;
use crate::why::trial::{Goal, Pace};
use crate::why::trouble::Proposal;
use crate::why::workloads;

/// A summary, and what it takes.
type Idea = (String, Action);

struct Plight<'a> {
    stage: &'a Stage,
    pod: &'a Pod,
    refusal: &'a Unschedulable,
    /// The pod's spec as its author wrote it, where that is known.
    spec: Value,
}

#[derive(Default)]
pub struct Remedies {
    /// They mend what looks like a slip, so they are right even where they are not enough.
    pub corrections: Vec<Proposal>,
    pub others: Vec<Proposal>,
}

/// `pods` has one for each family. Changes to one family are no remedy for several.
pub fn remedies(stage: &mut Stage, pods: &[Key]) -> Remedies {
    let Some(pod) = pods.first().and_then(|key| stage.placeable(key)).cloned() else { return Remedies::default() };
    let Err(refusal) = stage.placement.place(&pod, &mut Chance::seeded(0)) else { return Remedies::default() };
    let growth = capacity::growth(stage, pods);
    let plight = Plight { stage, pod: &pod, refusal: &refusal, spec: stage.template_of(&pod.key)["spec"].take() };
    let corrections = if pods.len() == 1 { plight.corrections() } else { Vec::new() };
    let label = if corrections.is_empty() { plight.labelling() } else { Vec::new() };
    let others = match pods {
        [_] => [
            plight.pace(),
            plight.uncordonings(),
            label,
            growth,
            plight.loosenings(),
            plight.cuts(),
            plight.tolerations(),
        ]
        .concat(),
        _ => [plight.uncordonings(), growth].concat(),
    };
    let proposal =
        |(summary, action)| Proposal { summary, action, goal: Some(Goal::Runs(pods.to_vec())), is_last_resort: false };
    Remedies {
        corrections: corrections.into_iter().map(proposal).collect(),
        others: others.into_iter().map(proposal).collect(),
    }
}

impl Plight<'_> {
    fn change(&self, summary: String, spec: Value) -> Idea {
        let (action, family) =
            (self.stage.change_template(&self.pod.key, json!({"spec": spec})), self.stage.family_of(&self.pod.key));
        match action.commands.is_empty() {
            true => (format!("{summary}, in whatever {} makes its pods from", self.stage.name(&family)), action),
            false => (summary, action),
        }
    }

    fn pace(&self) -> Vec<Idea> {
        let (stage, family) = (self.stage, self.stage.family_of(&self.pod.key));
        if stage.snapshot.object(&family).is_none() || deadlock::predecessors(stage, self.pod, &family).is_empty() {
            return Vec::new();
        }
        let pace = Pace::of(stage, &family, workloads::replicas_of(stage, &family));
        Vec::from_iter((pace.unavailable == 0).then(|| pace.eased(stage, &family)))
    }
}
