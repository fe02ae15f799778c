//! Why a workload lacks ready pods, or its rollout does not end.

mod admission;
pub mod batch;
mod holds;

use coracle_model::json::Json;
use coracle_model::views::{Phase, PodState, Typed};
use coracle_model::{Key, Object, Resource, Text, conditions};
pub use holds::outdated;
use serde_json::Value;

use super::stage::{PATIENCE_SECONDS, Stage};
use super::trouble::{Cause, Lead, Trouble, UNEXPLAINED};
use super::{owner, prose};

/// The kinds that keep pods of `spec.template` running.
pub const REPLICATED: [Resource; 5] = [
    Resource::DEPLOYMENTS,
    Resource::REPLICA_SETS,
    Resource::REPLICATION_CONTROLLERS,
    Resource::STATEFUL_SETS,
    Resource::DAEMON_SETS,
];

pub fn is_scalable(family: &Key) -> bool {
    family.resource != Resource::DAEMON_SETS && REPLICATED.contains(&family.resource)
}

/// A count as the API would have it.
pub fn count(number: i64) -> i64 {
    number.clamp(0, i32::MAX.into())
}

/// The node of a DaemonSet's pod, which its affinity names before it is bound.
pub fn daemon_node(pod: &Typed<PodState>) -> Text {
    const NAMED: &str = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution\
        /nodeSelectorTerms/0/matchFields/0/values/0";
    match pod.node_name.is_empty() {
        true => pod.object.to_value().pointer(NAMED).map_or("", Json::text).into(),
        false => pod.node_name.clone(),
    }
}

/// What its spec asks for, or else how many it has.
pub fn replicas_of(stage: &Stage, family: &Key) -> i64 {
    let stated = stage.manifest(family)["spec"]["replicas"].as_i64().filter(|_| REPLICATED.contains(&family.resource));
    stated.map(count).unwrap_or_else(|| {
        let pods = Vec::from_iter(stage.family(family).into_iter().filter(Typed::is_active));
        let newest = newest_pod(stage, &pods).map(|pod| pod.meta().controller());
        let new = pods.iter().filter(|pod| Some(pod.meta().controller()) == newest).count();
        // During a rollout the surge is no replica.
        new.max(pods.len() - new) as i64
    })
}

/// One of a Deployment's latest revision.
pub fn newest_pod<'a>(stage: &Stage, pods: &'a [Typed<PodState>]) -> Option<&'a Typed<PodState>> {
    let mut one_of_each = Vec::from_iter(pods);
    one_of_each.sort_by_key(|pod| (pod.meta().controller().map(|it| it.name.clone()), !pod.node_name.is_empty()));
    one_of_each.dedup_by_key(|pod| pod.meta().controller().map(|it| it.name.clone()));
    let revision = |pod: &Typed<PodState>| {
        let set = stage
            .manifest(&Resource::REPLICA_SETS.key(pod.key().namespace.clone(), pod.meta().controller()?.name.clone()));
        set["metadata"]["annotations"]["deployment.kubernetes.io/revision"].text().parse::<i64>().ok()
    };
    one_of_each.into_iter().max_by_key(|pod| (revision(pod), pod.meta().creation_timestamp, !pod.ready))
}

fn unready(pods: &[Typed<PodState>]) -> impl Iterator<Item = Lead> {
    let is_lacking = |pod: &&Typed<PodState>| {
        pod.meta().is_terminating() || !pod.phase.is_finished() && (!pod.ready || pod.restarts > 0)
    };
    pods.iter().filter(is_lacking).map(|pod| pod.key().clone().into())
}

struct Counts {
    wanted: i64,
    present: i64,
    ready: i64,
    updated: i64,
}

impl Counts {
    fn of(workload: &Value, resource: Resource) -> Self {
        let status = &workload["status"];
        let [wanted, present, ready, updated] = match resource {
            Resource::DAEMON_SETS => {
                ["desiredNumberScheduled", "currentNumberScheduled", "numberReady", "updatedNumberScheduled"]
                    .map(|it| status[it].int())
            }
            _ => [
                workload["spec"]["replicas"].as_i64().unwrap_or(1),
                status["replicas"].int(),
                status["readyReplicas"].int(),
                status["updatedReplicas"].int(),
            ],
        };
        let [wanted, present, ready, updated] = [wanted, present, ready, updated].map(count);
        let rolls = ![Resource::REPLICA_SETS, Resource::REPLICATION_CONTROLLERS].contains(&resource);
        Self { wanted, present, ready, updated: if rolls { updated } else { present } }
    }

    fn are_met(&self) -> bool {
        self.ready >= self.wanted && self.updated >= self.wanted && self.present <= self.wanted
    }
}

pub fn examine(stage: &Stage, object: &Object) -> Option<Trouble> {
    let (key, workload) = (&object.key, object.to_value());
    if workload["status"].is_zero() && object.meta.generation == 0 {
        // No server has had it in this form, so only its pods can tell how it does.
        return unready_among(&pods_of(stage, object));
    }
    let (counts, pods) = (Counts::of(&workload, key.resource), pods_of(stage, object));
    let is_observed = workload["status"]["observedGeneration"].int() >= object.meta.generation;
    let mut leads = Vec::from_iter(unready(&pods));
    if counts.are_met() && is_observed {
        let is_nowhere = key.resource == Resource::DAEMON_SETS && counts.wanted == 0;
        leads.extend(is_nowhere.then(|| holds::nowhere(stage, object, &workload)).flatten().map(Lead::from));
        return (!leads.is_empty())
            .then(|| Trouble { symptom: format!("{} of {} ready", counts.ready, counts.wanted), leads });
    }
    stage.sees(Resource::PODS, &key.namespace);
    leads.extend(holds::held_back(stage, object, &workload, &counts).map(Lead::from));
    let newest = newest_set(stage, object).map_or(object, |set| set);
    let lacks_pods = pods.iter().filter(|pod| pod.is_active()).count() < counts.wanted.try_into().unwrap_or(0)
        || counts.updated < counts.wanted;
    leads.extend(admission::refusal(stage, key, newest).filter(|_| lacks_pods).map(Lead::from));
    if pods.iter().all(|pod| !pod.is_active() || pod.ready) && leads.iter().all(|lead| matches!(lead, Lead::See(_))) {
        let refused =
            pods.iter().filter(|pod| pod.phase == Phase::Failed).max_by_key(|pod| pod.meta().creation_timestamp);
        leads.push(
            refused
                .filter(|_| counts.ready < counts.wanted)
                .map_or_else(|| waiting(stage, object, &workload, is_observed).into(), |pod| pod.key().clone().into()),
        );
    }
    let updated = if counts.updated < counts.present { format!(", {} updated", counts.updated) } else { String::new() };
    Some(Trouble { symptom: format!("{} of {} ready{updated}", counts.ready, counts.wanted), leads })
}

/// A ReplicaSet's pods are in the family of its Deployment.
fn pods_of(stage: &Stage, workload: &Object) -> Vec<Typed<PodState>> {
    let Some(owner) = workload.meta.controller().filter(|_| workload.key.resource == Resource::REPLICA_SETS) else {
        return stage.family(&workload.key);
    };
    let mut pods = stage.family(&owner::key_of(&stage.snapshot, workload.namespace(), owner));
    pods.retain(|pod| pod.meta().controller().is_some_and(|it| owner::refers_to(it, workload)));
    pods
}

pub fn newest_set<'a>(stage: &'a Stage, deployment: &Object) -> Option<&'a Object> {
    let sets = stage.dependents(deployment).filter(|it| it.key.resource == Resource::REPLICA_SETS);
    let revision = |set: &Object| {
        set.to_value()["metadata"]["annotations"]["deployment.kubernetes.io/revision"].text().parse::<i64>().ok()
    };
    sets.map(|set| &**set).max_by_key(|set| revision(set))
}

fn waiting(stage: &Stage, object: &Object, workload: &Value, is_observed: bool) -> Cause {
    let name = stage.name(&object.key);
    let is_unseen = workload["status"]["observedGeneration"].is_null() && !is_observed;
    if is_unseen && stage.has_lasted(object.meta.creation_timestamp, PATIENCE_SECONDS) {
        let message = "no controller has looked at workloads that have waited for minutes";
        return Cause::new(&Resource::PODS.key("kube-system", "kube-controller-manager"), "ControllerSilent", message);
    }
    let progress = conditions::find(&workload["status"], "Progressing").filter(|it| it["status"] == "False");
    let is_blind = !stage.sees(Resource::PODS, object.namespace());
    match is_blind {
        true => Cause::new(&object.key, UNEXPLAINED, format!("{name} lacks ready pods, and its pods were not seen")),
        false => Cause::waiting(&object.key, format!("{name} is rolling out"), progress.is_some()),
    }
    .detail(progress.map(|it| prose::quoted(it["message"].text())))
}

/// An owner that the snapshot knows only by its pods.
pub fn examine_implied(stage: &Stage, family: &Key) -> Option<Trouble> {
    unready_among(&stage.family(family))
}

fn unready_among(pods: &[Typed<PodState>]) -> Option<Trouble> {
    let leads = Vec::from_iter(unready(pods));
    (!leads.is_empty()).then(|| Trouble { symptom: "has pods that are not ready".to_owned(), leads })
}

/// An object of any other kind is as well as what it owns.
pub fn examine_owner(stage: &Stage, owner: &Object) -> Option<Trouble> {
    let pods = stage.family(&owner.key);
    let owned =
        stage.dependents(owner).filter(|it| it.key.resource != Resource::REPLICA_SETS).map(|it| it.key.clone().into());
    let leads = Vec::from_iter(unready(&pods).chain(owned));
    (!leads.is_empty()).then(|| Trouble { symptom: "owns what is affected".to_owned(), leads })
}
