//! What it is about a pod that makes the autoscaler keep its node, and how to say that it may go.

use coracle_fleet::scale_down::Blocker;
use coracle_model::json::Json;
use coracle_model::{Key, Resource, Text, time};
use serde_json::{Value, json};

use super::scale_down;
use crate::why::stage::Stage;
use crate::why::trial::Goal;
use crate::why::trouble::{Cause, Lead};
use crate::why::{budgets, owner, prose};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const SAFE_VOLUMES_SINCE: u32 = 27;
const SECONDS_IN_A_YEAR: i64 = 365 * 86_400;

struct Keeper<'a> {
    stage: &'a Stage,
    node: &'a Text,
    pod: &'a Key,
    family: Key,
}

pub fn leads(stage: &mut Stage, node: &Text, pod: &Key, blocker: &Blocker) -> Vec<Lead> {
    stage.sees(Resource::DISRUPTION_BUDGETS, &pod.namespace);
    let keeper = Keeper { stage, node, pod, family: stage.family_of(pod) };
    let cause = match blocker {
        Blocker::BudgetSpent(budget) | Blocker::TwoBudgets(budget, _) => return budgets::refusal(stage, budget, pod),
        Blocker::BudgetPromised(_) | Blocker::NoRoom => return Vec::new(),
        Blocker::LocalStorage(_) => keeper.local_storage(),
        Blocker::NotSafeToEvict => {
            keeper.or_safe(keeper.cause("NotSafeToEvict", "metadata.annotations", &blocker.to_string()))
        }
        Blocker::NoController | Blocker::CustomController(_) => {
            keeper.or_safe(keeper.cause("NotReplicated", "metadata.ownerReferences", &blocker.to_string()))
        }
        Blocker::SystemPod { until } => {
            let deed = "is in kube-system, and has no disruption budget";
            let cause = keeper.or_safe(keeper.cause("SystemPod", "metadata.namespace", deed));
            match *until > time::after_seconds(stage.snapshot.taken, SECONDS_IN_A_YEAR) {
                true => cause,
                false => cause.detail([format!("That ends at {}", time::format(*until))]).deliberate(),
            }
        }
    };
    // A group that is at its minimum is idle too, and has the cluster's own pods on every node.
    let is_unbounded = scale_down::is_unbounded(stage, node);
    let is_usual = pod.namespace == "kube-system" && (is_unbounded || *blocker == Blocker::NotSafeToEvict);
    let cause = cause.detail(is_unbounded.then(|| scale_down::UNKNOWN_MINIMUM.to_owned()));
    vec![if is_usual { cause.deliberate() } else { cause }.into()]
}

impl Keeper<'_> {
    fn cause(&self, reason: &'static str, path: &str, deed: &str) -> Cause {
        let (node, pod) = (self.node, &self.pod.name);
        let message = format!("the autoscaler keeps node {node}, which is little used, as pod {pod} {deed}");
        Cause::new(&self.family, reason, message).at(owner::field(&self.family, path))
    }

    fn local_storage(&self) -> Cause {
        let spec = self.stage.manifest(self.pod).remove("spec");
        let is_local = |it: &&Value| {
            it["hostPath"].is_object() || it["emptyDir"].is_object() && it["emptyDir"]["medium"] != "Memory"
        };
        let volumes = Vec::from_iter(spec["volumes"].items().iter().filter(is_local));
        let deed = format!("has {}", prose::some_of(volumes.iter().map(|it| local_volume(&spec, it))));
        let cause = self.cause("LocalStorage", "spec.volumes", &deed);
        if !self.stage.has_version(SAFE_VOLUMES_SINCE) {
            return self.or_safe(cause);
        }
        let names = Vec::from_iter(volumes.iter().map(|it| it["name"].text())).join(",");
        let cause = self.or_annotated(cause, "Say that the data may be lost", SAFE_VOLUMES, &names);
        // Something else about the pod may keep the node as well.
        let known = cause.proposals.len();
        let mut cause = self.or_safe(cause);
        cause.proposals.iter_mut().skip(known).for_each(|it| it.is_last_resort = true);
        cause
    }

    fn or_safe(&self, cause: Cause) -> Cause {
        self.or_annotated(cause, "Mark the pod as safe to evict", SAFE_TO_EVICT, "true")
    }

    fn or_annotated(&self, cause: Cause, what: &str, name: &str, value: &str) -> Cause {
        let (stage, goal) = (self.stage, Goal::Frees { node: self.node.clone(), family: self.family.clone() });
        let siblings = stage.pods_on(self.node).into_iter().filter(|it| stage.family_of(it.key()) == self.family);
        let at_once = siblings.map(|it| stage.annotate(it.key(), name, value)).collect();
        if ![Resource::DEPLOYMENTS, Resource::STATEFUL_SETS].contains(&self.family.resource) {
            return cause.try_fix(what, at_once, goal);
        }
        let for_good = stage.change_template(self.pod, json!({"metadata": {"annotations": {name: value}}}));
        let cause = cause.try_fix(format!("{what}, in the template"), for_good, goal.clone());
        cause.try_fix(format!("{what}, until the pod is replaced"), at_once, goal)
    }
}

fn local_volume(spec: &Value, volume: &Value) -> String {
    let containers = ["initContainers", "containers"].into_iter().flat_map(|list| spec[list].items());
    let users = containers.filter(|it| it["volumeMounts"].items().iter().any(|mount| mount["name"] == volume["name"]));
    let users = prose::some_of(users.map(|it| it["name"].text()));
    let kind = if volume["hostPath"].is_object() { "hostPath" } else { "disk-backed emptyDir" };
    format!("the {kind} {}{}{users}", volume["name"].text(), if users.is_empty() { "" } else { " of container " })
}
