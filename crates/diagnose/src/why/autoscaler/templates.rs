//! The node that a group would add.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use coracle_model::fleet::{self, InstanceSpec, MachineType};
use coracle_model::json::Json;
use coracle_model::{Labels, Object, Resource, Text};
use coracle_node::{Runtime, Simulated};
use coracle_scheduler::{Node, Pod, Resources};
use serde_json::{Value, json};

use crate::groups::{KOPS_LABEL, is_passing, zone_of};
use crate::why::stage::Stage;
use crate::{Group, Origin};

#[derive(Clone)]
pub struct Template {
    model: Model,
    /// At least one, each with the nodes that the group has there.
    pub zones: Vec<(Text, usize)>,
}

#[derive(Clone)]
enum Model {
    Machine(Box<InstanceSpec>, Origin),
    /// One of its nodes.
    Like(Arc<Node>),
}

impl Template {
    /// Nothing for a group with no node and an unknown machine type.
    pub fn of(stage: &Stage, group: &Group) -> Option<Self> {
        let nodes = Vec::from_iter(group.nodes.iter().filter_map(|name| stage.placement.host(name)).map(|it| &it.node));
        let mut sizes = BTreeMap::<Text, usize>::new();
        nodes
            .iter()
            .for_each(|node| *sizes.entry(zone_of(&node.labels).cloned().unwrap_or_default()).or_default() += 1);
        // kOps names subnets, which need not be named for their zones.
        let names_zones = !group.zones.is_empty()
            && (group.origin == Origin::Coracle || sizes.keys().all(|it| group.zones.contains(it)));
        let zones = match names_zones {
            true => group.zones.iter().map(|zone| (zone.clone(), sizes.get(zone).copied().unwrap_or(0))).collect(),
            false if sizes.is_empty() => vec![(Text::default(), 0)],
            false => sizes.into_iter().collect(),
        };
        let spec = InstanceSpec {
            instance_group: group.name.clone(),
            machine: group.machine.clone(),
            ..InstanceSpec::default()
        };
        let model = match nodes.first() {
            Some(node) if group.origin != Origin::Coracle => Model::Like(Arc::clone(node)),
            _ if group.origin != Origin::Coracle && MachineType::named(&group.machine.machine_type).is_none() => {
                return None;
            }
            _ => Model::Machine(Box::new(spec), group.origin),
        };
        Some(Self { model, zones })
    }

    /// Counts one more node in the zone where a group would put it.
    pub fn fill_emptiest_zone(&mut self) -> Option<Text> {
        let (zone, nodes) = self.zones.iter_mut().min_by_key(|(_, nodes)| *nodes)?;
        *nodes += 1;
        Some(zone.clone())
    }

    pub fn node(&self, name: &str, zone: &Text) -> Node {
        let node = match &self.model {
            Model::Machine(spec, origin) => {
                let spec = InstanceSpec { zone: zone.clone(), ..InstanceSpec::clone(spec) };
                let simulated = (spec.machine.provider == fleet::SIMULATED).then(Simulated::default);
                let node = coracle_node::foreseen(name, &spec, simulated.as_ref().map(Runtime::identity));
                let labels = node.labels.iter().map(|(key, value)| match key.as_str() {
                    fleet::GROUP_LABEL if *origin != Origin::Coracle => (KOPS_LABEL.into(), value.clone()),
                    _ => (key.clone(), value.clone()),
                });
                Node { labels: labels.collect(), ..node }
            }
            Model::Like(node) => {
                let labels = node.labels.iter().map(|(key, value)| match key.as_str() {
                    Labels::HOSTNAME => (key.clone(), name.into()),
                    _ if key.ends_with("/zone") && !zone.is_empty() => (key.clone(), zone.clone()),
                    _ => (key.clone(), value.clone()),
                });
                let lasting = node.taints.iter().filter(|taint| !is_passing(taint));
                Node {
                    name: name.into(),
                    labels: labels.collect(),
                    taints: lasting.cloned().collect(),
                    allocatable: node.allocatable.clone(),
                    ..Node::default()
                }
            }
        };
        coracle_fleet::settled(node)
    }
}

/// A new node of each group in each of its zones.
pub fn templates(stage: &Stage) -> Rc<[(Text, Node)]> {
    let of_group = |group: &Group| {
        let template = Template::of(stage, group)?;
        let node = |(zone, _): &(Text, usize)| {
            (group.name.clone(), template.node(&format!("a new node of {}", group.name), zone))
        };
        Some(Vec::from_iter(template.zones.iter().map(node)))
    };
    stage.recall(&stage.memory.templates, (), || stage.groups.iter().filter_map(of_group).flatten().collect())
}

/// A pod of each DaemonSet, no longer tied to its node, with the pod that it is copied from.
pub fn daemons(stage: &Stage) -> Vec<(Pod, Arc<Object>)> {
    let untied = |object: Arc<Object>| {
        let written = Pod::from_template(
            object.namespace(),
            object.name(),
            &stage.manifest(&stage.family_of(&object.key))["spec"]["template"],
        );
        let required = written.ok().and_then(|pod| pod.node_affinity.required.clone());
        let pod = stage.placeable(&object.key)?.sibling(object.name().clone());
        Some((pod.with_template(|it| it.node_affinity.required = required), object))
    };
    stage.one_of_each(Resource::DAEMON_SETS).into_iter().filter_map(|pod| untied(pod.object)).collect()
}

/// Adds a ready node with its daemons, in a trial.
pub fn launch(stage: &mut Stage, group: &Text, template: &Template, zone: &Text) {
    let node = template.node(&stage.new_name(group), zone);
    let quantity = |(name, amount): (&str, i64)| {
        (name.to_owned(), json!(format!("{amount}{}", if name == Resources::CPU { "m" } else { "" })))
    };
    let manifest = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": node.name, "labels": node.labels},
        "spec": {"taints": node.taints},
        "status": {
            "allocatable": Value::Object(node.allocatable.iter().map(quantity).collect()),
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    });
    stage.put(Resource::NODES, &manifest);
    for (pod, original) in daemons(stage) {
        if stage.placement.check(&pod, &node.name).is_ok() {
            let mut copy = original.to_value();
            copy.at("metadata").set("name", stage.new_name(original.name()).as_str());
            copy.at("spec").set("nodeName", node.name.as_str());
            stage.put(Resource::PODS, &copy);
        }
    }
    if let Some(group) = stage.groups.iter_mut().find(|it| it.name == *group) {
        group.target = Some(super::size_of(group).saturating_add(1));
        group.nodes.push(node.name);
    }
}
