//! More nodes, or less to put on them.

use std::collections::BTreeSet;

use coracle_model::json::Json;
use coracle_model::views::Typed;
use coracle_model::{Key, Labels, Quantity, Text};
use coracle_scheduler::{Pod, Refusal, Resources};
use serde_json::{Value, json};

use super::{Idea, Plight};
use crate::groups::zone_of;
use crate::why::scheduling::growth::{is_for_control_plane, would_take};
use crate::why::stage::Stage;
use crate::why::{autoscaler, claims, prose, workloads};
use crate::{Group, Origin};

/// As many groups as are thought of growing.
const MOST_GROUPS: usize = 8;

/// Ways to add nodes for `pods` and their siblings.
pub fn growth(stage: &mut Stage, pods: &[Key]) -> Vec<Idea> {
    let siblings = pods.iter().flat_map(|pod| stage.family(&stage.family_of(pod)));
    let waiting =
        Vec::from_iter(siblings.filter(|it| it.is_active() && it.node_name.is_empty()).map(|it| it.key().clone()));
    let Some(pod) = pods.first().and_then(|pod| stage.placeable(pod)).cloned() else { return Vec::new() };
    let zones = claims::zones_for(stage, &pod);
    let can_be_sized = |group: &&Group| !is_for_control_plane(group) && !autoscaler::is_karpenters(group);
    let mut groups = Vec::from_iter(stage.groups.iter().filter(can_be_sized).cloned().chain(loose_node(stage, &pod)));
    let templates = autoscaler::templates(stage);
    let suits = |group: &Group| templates.iter().any(|(name, node)| *name == group.name && would_take(node, &pod));
    groups.sort_by_key(|group| (!suits(group), !zones.iter().any(|zone| group.zones.contains(zone))));
    let mut ideas = Vec::new();
    for mut group in groups.into_iter().take(MOST_GROUPS) {
        let new_zone = zones.first().filter(|_| !zones.iter().any(|zone| group.zones.contains(zone))).cloned();
        group.zones.extend(new_zone.clone());
        let Some(mut added) = autoscaler::nodes_needed(stage, &group, &waiting) else { continue };
        if !stage.is_autoscaled(&group) {
            added = autoscaler::nodes_to_reach(stage, &group, &zones, added);
        }
        ideas.extend(enlarged(stage, group, added, new_zone));
    }
    ideas
}

/// A node in no group, as if it were one.
fn loose_node(stage: &Stage, pod: &Pod) -> Option<Group> {
    let grouped = BTreeSet::from_iter(stage.groups.iter().flat_map(|group| &group.nodes));
    let mut nodes = stage.placement.hosts().map(|host| &host.node).filter(|node| !grouped.contains(&node.name));
    let node = nodes.find(|node| would_take(node, pod))?;
    let zones = zone_of(&node.labels).cloned().into_iter().collect();
    Some(Group {
        name: node.name.clone(),
        origin: Origin::Label(Labels::HOSTNAME),
        nodes: vec![node.name.clone()],
        zones,
        opts_out: true,
        ..Group::default()
    })
}

/// Nothing where the autoscaler needs no change to add them.
pub fn enlarged(stage: &Stage, mut group: Group, added: usize, new_zone: Option<Text>) -> Option<Idea> {
    let (size, name, nodes) =
        (autoscaler::size_of(&group).saturating_add(added), group.name.clone(), prose::count(added, "node"));
    let there = new_zone.as_ref().map(|zone| format!(" in zone {zone}")).unwrap_or_default();
    let summary = match group.bounds {
        Some((min, max)) if stage.is_autoscaled(&group) && group.backoff.is_none() => {
            if max >= size && max > min && new_zone.is_none() {
                return None;
            }
            group.bounds = Some((min, max.max(size)));
            let limit = if max < size { format!(", with a maxSize of {size}") } else { String::new() };
            format!("Let the autoscaler add {nodes} to group {name}{there}{limit}")
        }
        bounds => {
            (group.bounds, group.target) = (bounds.map(|(_, max)| (size, max.max(size))), Some(size));
            match (group.origin, bounds) {
                (Origin::Label(Labels::HOSTNAME), _) => format!("Add {nodes} like {name}{there}"),
                (_, Some((_, max))) if max < size => {
                    format!("Add {nodes} to group {name}{there}: set minSize and maxSize to {size}")
                }
                (_, Some(_)) => format!("Add {nodes} to group {name}{there}: set minSize to {size}"),
                (_, None) => format!("Add {nodes} to group {name}{there}"),
            }
        }
    };
    Some((summary, stage.change_group(group)))
}

impl Plight<'_> {
    /// Smaller requests, and fewer replicas.
    pub(super) fn cuts(&self) -> Vec<Idea> {
        let (stage, family) = (self.stage, self.stage.family_of(&self.pod.key));
        let pods = Vec::from_iter(stage.family(&family).into_iter().filter(Typed::is_active));
        let placed = pods.iter().filter(|pod| !pod.node_name.is_empty()).count() as i64;
        let mut ideas = Vec::from_iter(self.smaller_requests(pods.len() as i64 - placed));

        if workloads::is_scalable(&family) && (1..workloads::replicas_of(stage, &family)).contains(&placed) {
            ideas.push((format!("Run only {}", prose::count(placed, "replica")), stage.scale(&family, placed)));
        }
        ideas
    }

    /// As much as lets the `waiting` pods share what is free, taken from the container that asks most.
    fn smaller_requests(&self, waiting: i64) -> Option<Idea> {
        let short = self
            .refusal
            .refusals
            .iter()
            .filter_map(|(_, it)| if let Refusal::Resources(all) = it { Some(all) } else { None });
        let short = Vec::from_iter(short);
        let (mut containers, mut words) = (Vec::new(), Vec::new());
        for resource in short.iter().min_by_key(|all| all.len())?.iter().map(|it| it.resource.as_str()) {
            let free = short
                .iter()
                .flat_map(|all| all.iter())
                .filter(|it| it.resource == resource)
                .map(|it| it.allocatable.saturating_sub(it.used));
            let free = Vec::from_iter(free.filter(|free| *free > 0));
            let holds_all = |each: &i64| free.iter().map(|free| free / each).fold(0, i64::saturating_add) >= waiting;
            let most = free.iter().max().filter(|_| [Resources::CPU, Resources::MEMORY].contains(&resource))?;
            let each = (1..=10).map(|share| most / share).filter(|each| *each > 0).find(holds_all)?;
            let asked = |container: &Value| {
                let resources = &container["resources"];
                let stated = resources["requests"].get(resource).or(resources["limits"].get(resource));
                let mut amounts = Resources::default();
                amounts.set(resource, stated.and_then(|it| it.text().parse::<Quantity>().ok()).unwrap_or_default());
                amounts.get(resource)
            };
            let container = self.spec["containers"].items().iter().max_by_key(|it| asked(it))?;
            let excess = self.pod.requests.get(resource).saturating_sub(each);
            let left = Some(asked(container).saturating_sub(excess)).filter(|left| *left > 0)?;
            let (name, amount) = (container["name"].text(), prose::amount(resource, left));
            words.push(format!("{amount} of {resource} for container {name}"));
            match containers.iter_mut().find(|it: &&mut Value| it["name"] == name) {
                Some(known) => known.at("resources").at("requests").set(resource, amount),
                None => containers.push(json!({"name": name, "resources": {"requests": {resource: amount}}})),
            }
        }
        Some(self.change(format!("Request only {}", words.join(" and ")), json!({"containers": containers})))
    }
}
