//! The autoscaler that a snapshot shows, and what it would do.

mod evidence;
mod templates;

use coracle_fleet::scale_up::{self, Growth, Obstacle, Plan, Situation};
use coracle_model::fleet::AutoscalerSettings;
use coracle_model::views::NodeState;
use coracle_model::world::Chance;
use coracle_model::{Key, Text};
use coracle_scheduler::Pod;
pub use templates::{Template, templates};

use super::stage::Stage;
use crate::{Group, Origin};

/// As many nodes as a group is asked to add, at most.
const MOST_ADDED: usize = 1000;

#[derive(Clone)]
pub struct Autoscaler {
    pub settings: AutoscalerSettings,
    /// The groups that it is known to manage, unless that is all of them.
    managed: Option<Vec<Text>>,
    /// It is coracle's own, which manages a group by its bounds alone.
    pub is_built_in: bool,
}

impl Autoscaler {
    /// Whether it would resize `group`, if that had room between its bounds.
    pub fn manages(&self, group: &Group) -> bool {
        !group.opts_out && self.managed.as_ref().is_none_or(|names| names.contains(&group.name))
    }
}

impl Stage {
    pub fn is_autoscaled(&self, group: &Group) -> bool {
        self.autoscaler.as_ref().is_some_and(|it| it.manages(group))
    }
}

/// Karpenter makes each node to measure, so such a group has no template and no size to set.
pub fn is_karpenters(group: &Group) -> bool {
    matches!(group.origin, Origin::Label(key) if key.starts_with("karpenter."))
}

/// Whether [`templates`] shows every node that could be added.
pub fn knows_all_templates(stage: &Stage) -> bool {
    let templates = templates(stage);
    stage.groups.iter().all(|group| !is_karpenters(group) && templates.iter().any(|(name, _)| *name == group.name))
}

/// How many nodes a group that is sized by hand must add, so that `wanted` of them go to one of `zones`.
pub fn nodes_to_reach(stage: &Stage, group: &Group, zones: &[Text], wanted: usize) -> usize {
    let template = Template::of(stage, group).filter(|it| it.zones.iter().any(|(zone, _)| zones.contains(zone)));
    let Some(mut template) = template else { return wanted };
    let launches = std::iter::from_fn(|| template.fill_emptiest_zone()).take(MOST_ADDED).enumerate();
    let mut useful = launches.filter(|(_, zone)| zones.contains(zone));
    useful.nth(wanted.saturating_sub(1)).map_or(wanted, |(index, _)| index + 1)
}

pub fn size_of(group: &Group) -> usize {
    group.target.unwrap_or(group.nodes.len())
}

/// What the autoscaler would do for `pods`. A group whose bounds are unknown is not counted on.
pub fn plan(stage: &mut Stage, pods: &[Key]) -> Option<Plan> {
    let settings = stage.autoscaler.as_ref()?.settings.clone();
    let offers = stage.groups.iter().filter(|group| stage.is_autoscaled(group));
    let offers =
        offers.filter_map(|group| Some((group.clone(), group.bounds.filter(|(min, max)| max > min)?.1))).collect();
    Some(plan_with(stage, offers, pods, &settings))
}

/// How many nodes `group` would have to add for `pods`, whatever its bounds. Nothing if no number will do.
pub fn nodes_needed(stage: &mut Stage, group: &Group, pods: &[Key]) -> Option<usize> {
    let group = Group { backoff: None, ..group.clone() };
    let limit = size_of(&group).saturating_add(MOST_ADDED);
    let settings = AutoscalerSettings {
        expendable_pods_priority_cutoff: i32::MIN,
        max_total_unready_percentage: 100,
        ..Default::default()
    };
    let plan = plan_with(stage, vec![(group, limit)], pods, &settings);
    plan.growths.first().map(|growth| growth.to - growth.from)
}

/// `offers` are groups with their greatest sizes.
fn plan_with(stage: &mut Stage, offers: Vec<(Group, usize)>, pods: &[Key], settings: &AutoscalerSettings) -> Plan {
    stage.spend_on_plan();
    let stage = &*stage;
    let offer = |(group, max_size): &(Group, usize)| {
        let template = Template::of(stage, group)?;
        Some(scale_up::Group {
            name: group.name.clone(),
            size: size_of(group),
            max_size: *max_size,
            zones: template.zones.clone(),
            hold: group.backoff.clone().map(Obstacle::Backoff),
            foresee: Box::new(move |name, zone| template.node(name, zone)),
        })
    };
    let pods: Vec<Pod> = pods.iter().filter_map(|key| stage.placeable(key)).cloned().collect();
    let nodes = Vec::from_iter(stage.snapshot.list::<NodeState>(""));
    let situation = Situation {
        is_healthy: settings.is_healthy(nodes.iter().filter(|node| !node.is_ready()).count(), nodes.len()),
        daemons: templates::daemons(stage).into_iter().map(|(pod, _)| pod).collect(),
        ..Situation::new(&stage.placement, offers.iter().filter_map(offer).collect(), pods)
    };
    scale_up::plan(situation, settings, &mut Chance::seeded(0))
}

/// Adds the nodes that the autoscaler would, in a trial. Returns whether there were any.
pub fn grow_for(stage: &mut Stage, pods: &[Key]) -> bool {
    let growths = plan(stage, pods).map(|plan| plan.growths).unwrap_or_default();
    for Growth { group, zones, .. } in &growths {
        let Some(template) = stage.group(group).and_then(|group| Template::of(stage, group)) else { continue };
        for ((zone, wanted), (_, present)) in zones.iter().zip(&template.zones) {
            (*present..*wanted).for_each(|_| templates::launch(stage, group, &template, zone));
        }
    }
    !growths.is_empty()
}

/// Gives a group its new form and the nodes that its target adds, each in the emptiest zone, in a trial.
pub fn reshape(stage: &mut Stage, changed: &Group) {
    let size = stage.group(&changed.name).map_or(changed.nodes.len(), size_of);
    stage.groups.retain(|group| group.name != changed.name);
    stage.groups.push(Group { target: Some(size), ..changed.clone() });
    let Some(mut template) = Template::of(stage, changed) else { return };
    for _ in size..size_of(changed) {
        let Some(zone) = template.fill_emptiest_zone() else { return };
        templates::launch(stage, &changed.name, &template, &zone);
    }
}
