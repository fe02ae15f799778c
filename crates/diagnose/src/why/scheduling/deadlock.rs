//! A new pod needs the place of an old one, which may not go before the new one is ready.

use coracle_model::views::{IntOrPercent, PodState, Typed};
use coracle_model::{Key, Resource};
use coracle_scheduler::Pod;

use crate::why::stage::Stage;
use crate::why::trial::Pace;
use crate::why::trouble::Cause;
use crate::why::{prose, workloads};

/// So many old pods are tried for whether they are in the way.
const MOST_TRIED: usize = 20;

/// The ready pods that `pod` is to replace.
pub fn predecessors(stage: &Stage, pod: &Pod, family: &Key) -> Vec<Typed<PodState>> {
    let is_older =
        |other: &Typed<PodState>| stage.placeable(other.key()).is_some_and(|it| it.controller != pod.controller);
    let mut pods = match family.resource {
        Resource::DEPLOYMENTS => stage.family(family).into_iter().filter(is_older).collect(),
        Resource::DAEMON_SETS => {
            let own = stage.snapshot.get::<PodState>(&pod.key.namespace, &pod.key.name);
            own.map(|own| stage.pods_on(&workloads::daemon_node(&own))).unwrap_or_default()
        }
        _ => Vec::new(),
    };
    pods.retain(|it| it.ready && stage.family_of(it.key()) == *family);
    pods
}

pub fn of(stage: &mut Stage, pod: &Pod) -> Option<Cause> {
    let family = stage.family_of(&pod.key);
    let old = Some(predecessors(stage, pod, &family)).filter(|old| !old.is_empty())?;
    let pace = stalled_pace(stage, &family)?;
    let makes_room = |stage: &mut Stage, old: &Typed<PodState>| {
        stage.delete(old.key());
        stage.placement.check(pod, &old.node_name).is_ok()
    };
    old.iter().take(MOST_TRIED).find(|old| stage.trying(|stage| makes_room(stage, old)))?;
    let cause = cause(stage, pod, &family, &pace);
    // Without the workload, its pace cannot be changed in a trial.
    Some(if stage.snapshot.object(&family).is_none() { with_advice(stage, cause, &family, &pace) } else { cause })
}

/// For a snapshot with no nodes: the scheduler has `said` that other pods are in the way.
pub fn as_reported(stage: &Stage, pod: &Pod, said: &str) -> Option<Cause> {
    let family = stage.family_of(&pod.key);
    let avoids_siblings =
        pod.anti_affinity.iter().any(|term| term.label_selector.as_ref().is_some_and(|it| it.matches(&pod.labels)));
    let is_crowded_out = avoids_siblings && said.contains("anti-affinity") || said.contains("free ports");
    let pace =
        stalled_pace(stage, &family).filter(|_| is_crowded_out && !predecessors(stage, pod, &family).is_empty())?;
    let cause = cause(stage, pod, &family, &pace).detail([format!("The scheduler says: {}", prose::quoted(said))]);
    Some(with_advice(stage, cause, &family, &pace))
}

fn stalled_pace(stage: &Stage, family: &Key) -> Option<Pace> {
    Some(Pace::of(stage, family, workloads::replicas_of(stage, family))).filter(|pace| pace.unavailable == 0)
}

fn with_advice(stage: &Stage, cause: Cause, family: &Key, pace: &Pace) -> Cause {
    let (summary, action) = pace.eased(stage, family);
    cause.advise(summary, action)
}

fn cause(stage: &Stage, pod: &Pod, family: &Key, pace: &Pace) -> Cause {
    let replicas = workloads::replicas_of(stage, family);
    let allowance = match &pace.stated_unavailable {
        _ if stage.snapshot.object(family).is_none() => {
            "no old pod has been stopped, as when maxUnavailable is or rounds down to 0".to_owned()
        }
        IntOrPercent::Percent(share) => {
            format!("maxUnavailable is {share} of {}, which rounds down to 0", prose::count(replicas, "replica"))
        }
        IntOrPercent::Int(_) => "maxUnavailable is 0".to_owned(),
    };
    let name = &pod.key.name;
    let message =
        format!("the rollout cannot go on: new pod {name} fits only in the place of an old pod, and {allowance}");
    Cause::new(family, "RolloutDeadlock", message).at(format!("spec.{}.rollingUpdate.maxUnavailable", pace.field))
}
