//! A claim that waits for the scheduler to place its first pod.

use std::collections::BTreeSet;

use coracle_model::views::{PodState, Typed};
use coracle_model::{Key, Labels, Resource};
use coracle_scheduler::storage::{Claim, Class, SELECTED_NODE, Volume};
use serde_json::json;

use super::binding::Case;
use super::matching::free_volumes;
use crate::why::action::Action;
use crate::why::stage::Stage;
use crate::why::trial::Goal;
use crate::why::trouble::{Cause, Lead};
use crate::why::{owner, workloads};

impl Case<'_> {
    pub(super) fn has_pinned_user(&self) -> bool {
        self.stage.users_of(self.key).iter().any(|pod| pod.is_active() && !pod.node_name.is_empty())
    }

    /// Its class leaves it to the scheduler to say where the volume is to be.
    pub(super) fn consumers(&self) -> Vec<Lead> {
        let users = Vec::from_iter(self.stage.users_of(self.key).into_iter().filter(Typed::is_active));
        let (pinned, waiting): (Vec<_>, Vec<_>) = users.iter().partition(|pod| !pod.node_name.is_empty());
        match pinned.first() {
            Some(pod) if waiting.is_empty() => vec![self.passed_by(pod).into()],
            None if waiting.is_empty() && !self.stage.sees(Resource::PODS, &self.key.namespace) => {
                vec![self.as_reported().into()]
            }
            None if waiting.is_empty() => {
                let message = format!(
                    "{} waits for its first pod, as class {} is WaitForFirstConsumer, and no pod uses it",
                    self.name,
                    self.claim.class()
                );
                vec![self.cause("NoConsumer", "", message).deliberate().into()]
            }
            _ if self.stage.is_trial() => vec![Cause::passing(self.key, "it waits for the scheduler").into()],
            _ => waiting.iter().map(|pod| pod.key().clone().into()).collect(),
        }
    }

    fn passed_by(&self, pod: &Typed<PodState>) -> Cause {
        let (stage, node, family) = (self.stage, &pod.node_name, self.stage.family_of(pod.key()));
        let message = format!(
            "pod {} sets nodeName and so bypasses the scheduler, without which claim {} is never bound, \
             as class {} is WaitForFirstConsumer",
            pod.name(),
            self.key.name,
            self.claim.class()
        );
        let labels = stage.placement.host(node).map(|host| &host.node.labels);
        let pin = match labels.and_then(|it| it.get(Labels::HOSTNAME)) {
            Some(hostname) => json!({"nodeName": null, "nodeSelector": {Labels::HOSTNAME: hostname}}),
            None => json!({"nodeName": null}),
        };
        let summary = if pin["nodeSelector"].is_null() {
            "Let the scheduler choose the node".to_owned()
        } else {
            format!("Ask for node {node} by a selector, in place of nodeName")
        };
        let cause =
            Cause::new(&family, "NodeNameBypassesScheduler", message).at(owner::field(&family, "spec.nodeName"));
        let cause = cause.try_fix(
            summary,
            stage.change_template(pod.key(), json!({"spec": pin})),
            Goal::Runs(vec![pod.key().clone()]),
        );
        match by_hand(stage, pod, &family) {
            Some(action) => cause.try_fix("Do for its claims what the scheduler would", action, self.goal.clone()),
            None => cause,
        }
    }
}

/// Gives each waiting claim of the pod a volume on its node. Nothing if other pods would get claims of their own.
fn by_hand(stage: &Stage, pod: &Typed<PodState>, family: &Key) -> Option<Action> {
    let (mounts, labels) = (&stage.placeable(pod.key())?.mounts, &stage.placement.host(&pod.node_name)?.node.labels);
    let has_own_claims = family.resource == Resource::STATEFUL_SETS || mounts.iter().any(|it| it.ephemeral);
    if has_own_claims && workloads::replicas_of(stage, family) > 1 {
        return None;
    }
    let claims = mounts.iter().filter_map(|it| stage.snapshot.get::<Claim>(&it.claim.namespace, &it.claim.name));
    let mut taken = BTreeSet::new();
    let serve = |claim: Typed<Claim>| {
        let mut free = free_volumes(stage, &claim).into_iter().filter(|volume| Volume::serves(volume, labels));
        match free.find(|volume| taken.insert(volume.name().clone())) {
            Some(volume) => Some(stage.patch(claim.key(), json!({"spec": {"volumeName": volume.name()}}))),
            None => {
                stage.snapshot.get::<Class>("", claim.class()).filter(|it| it.provisions() && it.allows(labels))?;
                Some(stage.annotate(claim.key(), SELECTED_NODE, &pod.node_name))
            }
        }
    };
    claims.filter(|it| it.spec.volume_name.is_empty() && it.selected_node().is_none()).map(serve).collect()
}
