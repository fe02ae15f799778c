//! Why a group has fewer nodes than it should.

use coracle_model::fleet::{Instance, InstanceGroup, InstancePhase};
use coracle_model::views::{Condition, NodeState, Typed};
use coracle_model::{Object, Resource};
use serde_json::json;

use super::action::{Action, shell};
use super::prose;
use super::stage::Stage;
use super::trouble::{Cause, Lead, Trouble};
use crate::{Group, Origin};

pub fn examine(stage: &Stage, name: &str) -> Option<Trouble> {
    let group = stage.group(name)?;
    let unready =
        group.nodes.iter().filter(|node| stage.snapshot.get::<NodeState>("", node).is_some_and(|it| !it.is_ready()));
    let unready = Vec::from_iter(unready.map(|node| Lead::from(Resource::NODES.key("", node.clone()))));
    let ready = group.nodes.len() - unready.len();
    let own = if group.origin == Origin::Coracle {
        own_group(stage, group)
    } else {
        cloud_group(stage, group).map(Lead::from)
    };
    let leads = Vec::from_iter(own.into_iter().chain(unready));
    let wanted = group.target.unwrap_or(group.nodes.len());
    (!leads.is_empty())
        .then(|| Trouble { symptom: format!("{ready} of {} ready", prose::count(wanted, "node")), leads })
}

pub fn examine_instance(instance: &Object) -> Option<Trouble> {
    let view = instance.view::<Instance>();
    let group = Resource::INSTANCE_GROUPS.key("", view.spec.instance_group.clone());
    (view.status.phase == InstancePhase::Booting).then(|| Trouble::new("has not joined", group))
}

fn own_group(stage: &Stage, group: &Group) -> Option<Lead> {
    let object = stage.snapshot.get::<InstanceGroup>("", &group.name)?;
    let (key, name, faults) = (object.key(), &group.name, object.spec.faults);
    let state = Condition::find(&object.status.conditions, "Ready").filter(|it| !it.is_true())?;
    let lift = |fault: &str| stage.patch(key, json!({"spec": {"faults": {fault: null}}}));
    let cause = match state.reason.as_str() {
        "NoCapacity" => {
            let cause = Cause::new(key, "NoCapacity", format!("group {name} can launch no machine: {}", state.message));
            if faults.no_capacity {
                cause.at("spec.faults.noCapacity").advise("Lift the fault", lift("noCapacity"))
            } else {
                cause
            }
        }
        _ if faults.never_register && group.target > Some(group.nodes.len()) => {
            let cause = Cause::new(key, "MachineNotJoined", format!("the new machines of group {name} never register"));
            cause.at("spec.faults.neverRegister").advise("Lift the fault", lift("neverRegister"))
        }
        "DrainBlocked" => {
            let is_blocked = |it: &Typed<Instance>| {
                it.spec.instance_group == *name && it.status.drain.as_ref().is_some_and(|it| !it.blocker.is_empty())
            };
            return Some(
                Resource::NODES.key("", stage.snapshot.list::<Instance>("").find(is_blocked)?.name().clone()).into(),
            );
        }
        "ProviderUnavailable" => {
            Cause::new(key, "NoCapacity", format!("group {name} cannot run here: {}", state.message))
                .at("spec.provider")
        }
        "NodeNotReady" => return None,
        _ => Cause::passing(key, format!("group {name} is changing: {}", state.message)),
    };
    Some(cause.into())
}

fn cloud_group(stage: &Stage, group: &Group) -> Option<Cause> {
    let (key, name) = (Resource::INSTANCE_GROUPS.key("", group.name.clone()), &group.name);
    let members = || group.members.iter().flatten().filter(|it| !it.is_excused);
    let absent = Vec::from_iter(members().filter(|it| it.node.is_none()).map(|it| &it.id));
    if group.is_missing {
        let cause =
            Cause::new(&key, "GroupMissing", format!("group {name} is in the state store, but not in the cloud"));
        Some(cause.advise("Have kOps make it", Action::command(shell(["kops", "update", "cluster", "--yes"]))))
    } else if group.is_bastion() || !stage.sees(Resource::NODES, "") {
        None
    } else if !absent.is_empty() {
        let message =
            format!("machine {} of group {name} runs, but has not joined the cluster", prose::some_of(absent));
        Some(
            Cause::new(&key, "MachineNotJoined", message).advise(
                "Unless it is new, read the journals of kops-configuration and kubelet on it",
                Action::default(),
            ),
        )
    } else if let Some(backoff) = &group.backoff {
        Some(Cause::new(
            &key,
            "NoCapacity",
            format!("the autoscaler backs off from group {name}. {}", prose::quoted(&backoff.message)),
        ))
    } else {
        let (target, size) =
            (group.target?, if group.members.is_some() { members().count() } else { group.nodes.len() });
        let message = format!("group {name} has {size} of the {} that it is to have", prose::count(target, "machine"));
        (size < target).then(|| match group.members {
            Some(_) => Cause::new(&key, "GroupTooSmall", message)
                .advise("See in the cloud's activity history why it launches no more", Action::default()),
            None => Cause::passing(&key, message),
        })
    }
}
