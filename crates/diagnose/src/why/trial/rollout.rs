//! What a family's controller would do until it has its way or is stuck, in a trial.

use std::collections::{BTreeMap, BTreeSet};

use coracle_model::json::Json;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Key, Object, Resource};
use coracle_scheduler::storage::{CLAIMS, Claim, Class};
use serde_json::{Value, json};

use super::{Order, Pace, patch_manifest, respawn, seat};
use crate::why::owner::TEMPLATE_HASH;
use crate::why::stage::Stage;
use crate::why::{claims, workloads};

/// A trial of more new pods than a cluster can hold is not begun.
const MOST_REPLICAS: i64 = 150_000;

struct Rollout<'a> {
    stage: &'a mut Stage,
    family: &'a Key,
    patches: &'a [Value],
    replicas: i64,
}

/// Whether all of the family's pods end up with nodes.
pub(super) fn converges(stage: &mut Stage, family: &Key, order: &Order) -> bool {
    let mut pods = stage.family(family);
    // They are about to make room.
    pods.iter().filter(|pod| pod.meta().is_terminating()).for_each(|pod| stage.delete(pod.key()));
    pods.retain(Typed::is_active);
    let replicas = order.replicas.unwrap_or_else(|| workloads::replicas_of(stage, family));
    let spec = stage.manifest(family).remove("spec");
    let is_held = spec["paused"].is_true() || spec["updateStrategy"]["rollingUpdate"]["partition"].int() > 0;
    let mut rollout = Rollout { stage, family, patches: &order.patches, replicas };
    let outcome = match family.resource {
        _ if replicas > MOST_REPLICAS || is_held && !order.patches.is_empty() => None,
        Resource::DEPLOYMENTS => rollout.roll(pods),
        Resource::DAEMON_SETS => rollout.roll_daemons(&pods),
        _ => rollout.replace_in_place(pods),
    };
    outcome.is_some()
}

/// The pod that `maker` would make, before admission.
fn pod_from(maker: &Object) -> Value {
    let mut manifest = maker.to_value();
    let owner = json!({
        "apiVersion": manifest["apiVersion"], "kind": maker.kind, "name": maker.name(), "uid": maker.meta.uid,
        "controller": true,
    });
    let template = manifest.remove("spec").remove("template");
    let metadata = json!({
        "name": maker.name(), "namespace": maker.namespace(), "labels": template["metadata"]["labels"],
        "ownerReferences": [owner],
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})
}

impl Rollout<'_> {
    fn patched(&self, mut pod: Value) -> Option<Value> {
        self.patches.iter().try_for_each(|patch| patch_manifest(&mut pod, Resource::PODS, patch))?;
        Some(pod)
    }

    fn delete<'p>(&mut self, pods: impl IntoIterator<Item = &'p Typed<PodState>>) {
        pods.into_iter().for_each(|pod| self.stage.delete(pod.key()));
    }

    /// Deletes the pods beyond the replicas, from the end.
    fn trim(&mut self, pods: &mut Vec<Typed<PodState>>) {
        let surplus = pods.split_off(pods.len().min(self.replicas.try_into().unwrap_or(0)));
        self.delete(&surplus);
    }

    fn seat_all(&mut self, pods: Vec<Key>) -> Option<()> {
        seat(self.stage, pods).is_empty().then_some(())
    }

    /// A pod of a Deployment's latest revision, which may have none yet.
    fn latest_pod(&self, pods: &[Typed<PodState>]) -> Option<Value> {
        let stage = &*self.stage;
        let set = stage.snapshot.object(self.family).and_then(|it| workloads::newest_set(stage, it));
        let is_of =
            |set: &Object, pod: &Typed<PodState>| pod.meta().controller().is_some_and(|it| it.name == *set.name());
        match set.filter(|set| !pods.iter().any(|pod| is_of(set, pod))) {
            Some(empty) => Some(pod_from(empty)),
            None => Some(workloads::newest_pod(stage, pods)?.object.to_value()),
        }
    }

    fn roll(&mut self, pods: Vec<Typed<PodState>>) -> Option<()> {
        let latest = self.latest_pod(&pods)?;
        let (mut model, is_changed) = (self.patched(latest.clone())?, !self.patches.is_empty());
        if is_changed && let Some(hash) = latest["metadata"]["labels"][TEMPLATE_HASH].as_str() {
            // Selectors that follow `matchLabelKeys` have it too.
            model = serde_json::from_str(&model.to_string().replace(&format!("\"{hash}\""), "\"next\"")).ok()?;
        }
        let sets = latest["metadata"]["ownerReferences"].items();
        let is_latest = |name: &str| !is_changed && sets.iter().any(|set| set["name"] == name);
        let (mut new, mut old): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|pod| pod.meta().controller().is_some_and(|it| is_latest(&it.name)));
        // Those that are not ready go first, from the end.
        new.sort_by_key(|pod| (!pod.ready, pod.node_name.is_empty()));
        old.sort_by_key(|pod| (!pod.ready, pod.node_name.is_empty()));
        self.trim(&mut new);
        let is_waiting = |pod: &&Typed<PodState>| {
            pod.node_name.is_empty() || !pod.ready && claims::rival_node(self.stage, pod.key()).is_some()
        };
        let waiting = Vec::from_iter(new.iter().filter(is_waiting).map(|pod| pod.key().clone()));
        self.step_through(&model, new.len() as i64, waiting, old)
    }

    /// Makes and deletes pods as the pace allows. Of the `made` new pods, all but those `waiting` are ready.
    fn step_through(
        &mut self,
        model: &Value,
        mut made: i64,
        mut waiting: Vec<Key>,
        mut old: Vec<Typed<PodState>>,
    ) -> Option<()> {
        let (replicas, pace) = (self.replicas, Pace::of(self.stage, self.family, self.replicas));
        loop {
            let before = (made, old.len(), waiting.len());
            let room = (replicas - made).min(replicas + pace.surge - made - old.len() as i64);
            let admitted = Vec::from_iter((0..room).map_while(|_| respawn(self.stage, model.clone(), false)));
            made += admitted.len() as i64;
            waiting = seat(self.stage, [waiting, admitted].concat());
            let spare = old.len() as i64 + made - waiting.len() as i64 - (replicas - pace.unavailable);
            let going = Vec::from_iter((0..spare).map_while(|_| old.pop()));
            self.delete(&going);
            if before == (made, old.len(), waiting.len()) {
                return (old.is_empty() && waiting.is_empty() && made == replicas).then_some(());
            }
        }
    }

    /// With a surge, a node's new pod must fit beside its old one.
    fn roll_daemons(&mut self, pods: &[Typed<PodState>]) -> Option<()> {
        let surges = Pace::of(self.stage, self.family, self.replicas).surge > 0;
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        pods.iter().for_each(|pod| by_node.entry(workloads::daemon_node(pod)).or_default().push(pod));
        for pods in by_node.into_values() {
            let (pending, placed): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| pod.node_name.is_empty());
            if pending.is_empty() && self.patches.is_empty() {
                continue;
            }
            let model = self.patched(pending.first().or(placed.first())?.object.to_value())?;
            self.delete(pending.into_iter().chain(placed.iter().copied().filter(|_| !surges)));
            let successor = respawn(self.stage, model, false)?;
            self.seat_all(vec![successor])?;
            self.delete(placed);
        }
        Some(())
    }

    /// For pods that go before their successors come.
    fn replace_in_place(&mut self, mut pods: Vec<Typed<PodState>>) -> Option<()> {
        let is_stateful = self.family.resource == Resource::STATEFUL_SETS;
        let keeps_ready_pods =
            [Resource::REPLICA_SETS, Resource::REPLICATION_CONTROLLERS].contains(&self.family.resource);
        let unmade = || self.stage.snapshot.object(self.family).map(|maker| pod_from(maker));
        let model = self.patched(pods.first().map(|pod| pod.object.to_value()).or_else(unmade)?)?;
        match is_stateful {
            true => pods.sort_by_key(|pod| (pod.name().len(), pod.name().clone())),
            false => pods.sort_by_key(|pod| pod.node_name.is_empty()),
        }
        self.trim(&mut pods);
        let mut waiting = Vec::new();
        for pod in pods.iter().rev() {
            if !(self.patches.is_empty() || keeps_ready_pods && pod.ready) {
                let successor = self.patched(pod.object.to_value())?;
                waiting.push(respawn(self.stage, successor, true)?);
            } else if pod.node_name.is_empty() {
                waiting.push(pod.key().clone());
            }
        }
        let taken = BTreeSet::from_iter(pods.iter().map(|pod| pod.name().as_str()));
        let family = self.family;
        let names = (0..).map(|ordinal| format!("{}-{ordinal}", family.name)).filter(|it| !taken.contains(&**it));
        for (_, name) in (pods.len() as i64..self.replicas).zip(names) {
            let pod = if is_stateful { self.with_own_claims(model.clone(), &name)? } else { model.clone() };
            waiting.push(respawn(self.stage, pod, is_stateful)?);
        }
        self.seat_all(waiting)
    }

    /// Makes `pod` the StatefulSet's pod of this name, and the claims that it lacks.
    fn with_own_claims(&mut self, mut pod: Value, name: &str) -> Option<Value> {
        let (family, set) = (self.family, self.stage.manifest(self.family));
        let suffix = format!("-{}", pod["metadata"]["name"].text());
        let is_shared = |volume: &&Value| !volume["persistentVolumeClaim"]["claimName"].text().ends_with(&suffix);
        let mut volumes = Vec::from_iter(pod["spec"]["volumes"].items().iter().filter(is_shared).cloned());
        for template in set["spec"]["volumeClaimTemplates"].items() {
            let volume = template["metadata"]["name"].text();
            let claim = CLAIMS.key(family.namespace.clone(), format!("{volume}-{name}"));
            if self.stage.snapshot.object(&claim).is_some() || self.make_claim(&claim, template["spec"].clone())? {
                volumes.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": claim.name}}));
            }
        }
        pod.at("metadata").set("name", name);
        pod.at("spec").set("volumes", volumes);
        Some(pod)
    }

    /// Returns whether the claim bears on its pod's place, which one that is bound at once is taken not to.
    fn make_claim(&mut self, key: &Key, mut spec: Value) -> Option<bool> {
        let default = self.stage.snapshot.list::<Class>("").find(|class| class.is_default());
        default.into_iter().for_each(|class| spec.set_absent("storageClassName", class.name().as_str()));
        let metadata = json!({"name": key.name, "namespace": key.namespace});
        let manifest = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec});
        self.stage.admit(CLAIMS, &manifest)?;
        let claim = self.stage.snapshot.get::<Claim>(&key.namespace, &key.name)?;
        let class = self.stage.snapshot.get::<Class>("", claim.class());
        Some(class.is_none_or(|class| class.waits_for_consumer() || !class.provisions()))
    }
}
