//! Why the autoscaler keeps a node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_fleet::scale_down::{self, Blocker, Budget, Need, Situation, Standing, Verdict};
use coracle_fleet::{NodeDetails, PodDetails};
use coracle_model::fleet::Instance;
use coracle_model::views::{NodeState, Typed};
use coracle_model::{Key, Object, Resource, Text};

use super::keeping_pod;
use crate::Group;
use crate::why::stage::Stage;
use crate::why::trial::Goal;
use crate::why::trouble::{Cause, Lead};
use crate::why::{autoscaler, budgets};

const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

pub const UNKNOWN_MINIMUM: &str = "The minimum size of the node's group is unknown, and taken to be 0";
/// A plan names one blocking pod for each node. So many plans are made to find the others.
const MOST_ROUNDS: usize = 4;

/// What keeps each node, worked out once for all of them.
#[derive(Default)]
pub struct Keepers {
    verdicts: BTreeMap<Text, Verdict>,
    /// The pods but for which a node would go.
    pods: BTreeMap<Text, Vec<(Key, Blocker)>>,
}

/// `is_excused` tells the pods that are taken to be safe to evict.
fn plan(stage: &Stage, is_excused: &dyn Fn(&Key) -> bool) -> BTreeMap<Text, Verdict> {
    let Some(settings) = stage.autoscaler.as_ref().map(|it| &it.settings) else { return BTreeMap::new() };
    let groups = Vec::from_iter(
        stage.groups.iter().filter(|it| stage.is_autoscaled(it) && it.bounds.is_none_or(|(min, max)| min < max)),
    );
    let group_of =
        BTreeMap::from_iter(groups.iter().flat_map(|group| group.nodes.iter().map(|node| (node, &group.name))));
    let standing = |node: Typed<NodeState>| {
        let instance = stage.snapshot.get::<Instance>("", node.name());
        let status = instance.as_ref().map(|it| &it.status);
        Standing {
            name: node.name().clone(),
            group: group_of.get(node.name()).copied().cloned().unwrap_or_default(),
            state: coracle_fleet::state_of(
                &node,
                status.and_then(|it| Some(it.drain.as_ref()?.reason)),
                stage.snapshot.taken,
                settings,
            ),
            is_protected: node.object.view::<NodeDetails>().forbids_scale_down(),
            unneeded_since: status.and_then(|it| it.scale_down.as_ref()?.unneeded_since),
        }
    };
    let details = |pod: &Key| match stage.snapshot.object(pod).map_or_else(Arc::default, |it| it.view::<PodDetails>()) {
        details if is_excused(pod) => Arc::new(PodDetails { safe_to_evict: Some(true), ..PodDetails::clone(&details) }),
        details => details,
    };
    let bounds = |group: &&Group| {
        (
            group.name.clone(),
            scale_down::Group {
                size: autoscaler::size_of(group),
                min_size: group.bounds.map_or(0, |it| it.0),
                is_rolling: false,
            },
        )
    };
    let budget = |object: &Arc<Object>| {
        let known = Budget::from_object(object);
        // No controller has seen what a trial has changed.
        let standing = stage.is_trial().then(|| budgets::Standing::of(stage, &object.key)).flatten();
        Budget { disruptions_allowed: standing.map_or(known.disruptions_allowed, |it| it.allowed()), ..known }
    };
    let situation = Situation {
        now: stage.snapshot.taken,
        snapshot: &stage.placement,
        nodes: stage.snapshot.list("").map(standing).collect(),
        groups: groups.iter().map(bounds).collect(),
        budgets: stage.snapshot.objects(Resource::DISRUPTION_BUDGETS, "").map(budget).collect(),
        pending: Vec::new(),
        details: &details,
        history: Vec::new(),
    };
    scale_down::plan(&situation, settings).verdicts
}

impl Keepers {
    fn find(stage: &Stage) -> Self {
        let mut keepers = Self { verdicts: plan(stage, &|_| false), pods: BTreeMap::new() };
        let (mut verdicts, mut excused) = (keepers.verdicts.clone(), BTreeSet::new());
        for round in 1..=MOST_ROUNDS {
            let known = excused.len();
            for (node, verdict) in &verdicts {
                if let Verdict::Needed(Need::Pod(pod, blocker)) = verdict
                    && *blocker != Blocker::NoRoom
                {
                    keepers.pods.entry(node.clone()).or_default().push((pod.clone(), blocker.clone()));
                    excused.insert(stage.family_of(pod));
                }
            }
            if excused.len() == known {
                break;
            }
            verdicts = plan(stage, &|pod| round == MOST_ROUNDS || excused.contains(&stage.family_of(pod)));
        }
        keepers.pods.retain(|node, _| matches!(verdicts.get(node), Some(Verdict::Unneeded { .. })));
        keepers
    }

    fn of(stage: &mut Stage) -> &Self {
        let keepers = stage.memory.keepers.take().unwrap_or_else(|| Self::find(stage));
        stage.memory.keepers.insert(keepers)
    }
}

/// Whether no pod of `family` is what keeps the node any more, in a trial. Its pods may have moved.
pub fn is_freed(stage: &mut Stage, node: &Text, family: &Key) -> bool {
    stage.spend_on_plan();
    let verdicts = plan(stage, &|pod| stage.family_of(pod) != *family);
    let is_unneeded = |name: &Text| matches!(verdicts.get(name), Some(Verdict::Unneeded { .. }));
    let is_outdone = || {
        matches!(verdicts.get(node), Some(Verdict::Needed(Need::MinSize { .. } | Need::Pod(_, Blocker::NoRoom))))
            && verdicts.keys().any(is_unneeded)
    };
    is_unneeded(node) || is_outdone()
}

pub fn is_unbounded(stage: &Stage, node: &str) -> bool {
    stage.groups.iter().any(|group| group.bounds.is_none() && group.nodes.iter().any(|it| it == node))
}

pub fn standing(stage: &mut Stage, node: &str) -> String {
    let doubt = if is_unbounded(stage, node) { format!(" {UNKNOWN_MINIMUM}.") } else { String::new() };
    match Keepers::of(stage).verdicts.get(node) {
        None => "The snapshot shows no autoscaler, so nothing would remove the node.".to_owned(),
        Some(Verdict::Needed(need)) => format!("The autoscaler keeps it: {need}.{doubt}"),
        Some(verdict) => format!("The autoscaler does not need it: {verdict}.{doubt}"),
    }
}

/// The pods that alone keep a node that is little used.
pub fn blockers(stage: &mut Stage, node: &Text) -> Vec<Lead> {
    let keepers = Keepers::of(stage);
    let is_protected = keepers.verdicts.get(node) == Some(&Verdict::Needed(Need::Annotation));
    let pods = keepers.pods.get(node).cloned().unwrap_or_default();
    let mut leads =
        Vec::from_iter(pods.iter().flat_map(|(pod, blocker)| keeping_pod::leads(stage, node, pod, blocker)));
    if is_protected {
        let key = Resource::NODES.key("", node.clone());
        let cause =
            Cause::new(&key, "ScaleDownDisabled", format!("node {node} is annotated {SCALE_DOWN_DISABLED}=true"))
                .deliberate();
        let goal = Goal::Frees { node: node.clone(), family: key.clone() };
        leads.push(
            cause
                .try_fix("Let the autoscaler remove it", stage.annotate(&key, SCALE_DOWN_DISABLED, "false"), goal)
                .into(),
        );
    }
    leads
}
