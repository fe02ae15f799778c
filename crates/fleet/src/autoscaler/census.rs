//! The groups and the nodes at one moment, and how each fares.

use std::collections::BTreeMap;

use coracle_cache::Cache;
use coracle_model::Text;
use coracle_model::fleet::{AutoscalerSettings, Backoff, DrainReason, InstanceGroup, InstancePhase};
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{NodeState, Typed};

use super::taints;
use crate::NodeDetails;
use crate::groups::{self, Member};
use crate::scale_down::{Standing, State};

pub struct Census {
    pub now: Timestamp,
    pub groups: Vec<Roster>,
    /// Every node, in a group or not.
    pub nodes: Vec<Standing>,
    pub counts: Counts,
}

pub struct Roster {
    pub group: Typed<InstanceGroup>,
    pub members: Vec<Member>,
    pub is_autoscaled: bool,
    /// It is a twin's group that nobody has changed, which does not shrink.
    pub is_as_imported: bool,
    pub counts: Counts,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub ready: usize,
    pub starting: usize,
    pub unready: usize,
    pub leaving: usize,
    pub unregistered: usize,
    pub long_unregistered: usize,
}

impl Counts {
    pub fn registered(&self) -> usize {
        self.ready + self.starting + self.unready + self.leaving
    }

    pub fn is_healthy(&self, settings: &AutoscalerSettings) -> bool {
        settings.is_healthy(self.unready, self.registered())
    }

    fn add(&mut self, state: State) {
        *match state {
            State::Ready => &mut self.ready,
            State::Starting => &mut self.starting,
            State::Unready => &mut self.unready,
            State::Leaving(_) => &mut self.leaving,
        } += 1;
    }
}

impl Census {
    pub fn take(cache: &Cache, settings: &AutoscalerSettings, now: Timestamp) -> Self {
        let groups = cache.list::<InstanceGroup>("").into_iter().filter(|group| !group.meta().is_terminating());
        let groups: Vec<_> = groups.map(|group| Roster::take(cache, group, settings, now)).collect();
        let registered = groups.iter().flat_map(|roster| &roster.members).filter(|member| member.node.is_some());
        let members: BTreeMap<_, _> = registered.map(|member| (member.name(), member)).collect();
        let standing = |node: &Typed<NodeState>| {
            let instance = members.get(node.name()).map(|member| &member.instance);
            let status = instance.map(|instance| &instance.status);
            Standing {
                name: node.name().clone(),
                group: instance.map(|instance| instance.spec.instance_group.clone()).unwrap_or_default(),
                state: state_of(node, status.and_then(|status| Some(status.drain.as_ref()?.reason)), now, settings),
                is_protected: node.object.view::<NodeDetails>().forbids_scale_down(),
                unneeded_since: status.and_then(|status| status.scale_down.as_ref()?.unneeded_since),
            }
        };
        let nodes: Vec<_> = cache.list::<NodeState>("").iter().map(standing).collect();
        let mut counts = Counts {
            unregistered: groups.iter().map(|roster| roster.counts.unregistered).sum(),
            long_unregistered: groups.iter().map(|roster| roster.counts.long_unregistered).sum(),
            ..Counts::default()
        };
        nodes.iter().for_each(|node| counts.add(node.state));
        Self { now, groups, nodes, counts }
    }

    pub fn autoscaled(&self) -> impl Iterator<Item = &Roster> {
        self.groups.iter().filter(|roster| roster.is_autoscaled)
    }

    /// When each machine that is booting or starting times out, and each back-off ends.
    pub fn timers(&self, settings: &AutoscalerSettings) -> impl Iterator<Item = Timestamp> {
        let deadline =
            |it: &Member| boot_deadline(it, settings).or_else(|| startup_deadline(it.node.as_ref()?, settings));
        let deadlines = self.groups.iter().flat_map(|it| &it.members).filter_map(deadline);
        deadlines.chain(self.autoscaled().filter_map(|roster| Some(roster.backoff(self.now)?.until)))
    }
}

impl Roster {
    fn take(cache: &Cache, group: Typed<InstanceGroup>, settings: &AutoscalerSettings, now: Timestamp) -> Self {
        let (members, mut counts) = (groups::members(cache, &group), Counts::default());
        for member in &members {
            match (&member.node, boot_deadline(member, settings)) {
                (Some(node), _) => counts.add(state_of(node, member.drain(), now, settings)),
                (None, Some(deadline)) if now < deadline => counts.unregistered += 1,
                (None, Some(_)) => counts.long_unregistered += 1,
                (None, None) => {}
            }
        }
        let is_as_imported = cache.imported().is_some_and(|imported| imported.has_spec_of(&group.object));
        Self { is_autoscaled: settings.enabled && group.spec.is_autoscaled(), is_as_imported, group, members, counts }
    }

    pub fn name(&self) -> &Text {
        self.group.name()
    }

    /// How many instances count towards its target.
    pub fn size(&self) -> usize {
        self.members.iter().filter(|member| member.counts()).count()
    }

    /// What its target will be once the scale-downs that are under way have ended.
    pub fn remaining_target(&self) -> usize {
        let leaving = self.members.iter().filter(|member| member.drain().is_some_and(DrainReason::is_scale_down));
        self.group.spec.replicas.saturating_sub(leaving.count())
    }

    pub fn backoff(&self, now: Timestamp) -> Option<&Backoff> {
        self.group.status.autoscaler.backoff.as_ref().filter(|backoff| now < backoff.until)
    }
}

/// When a machine that is booting will have taken too long.
pub fn boot_deadline(member: &Member, settings: &AutoscalerSettings) -> Option<Timestamp> {
    let is_booting = member.node.is_none() && member.instance.status.phase == InstancePhase::Booting;
    let launched = member.instance.meta().creation_timestamp.filter(|_| is_booting && member.drain().is_none())?;
    Some(time::after(launched, settings.max_node_provision_time))
}

/// When a node that still has a startup taint will have taken too long.
fn startup_deadline(node: &Typed<NodeState>, settings: &AutoscalerSettings) -> Option<Timestamp> {
    let registered = node.meta().creation_timestamp.filter(|_| node.spec.taints.iter().any(taints::is_for_startup))?;
    Some(time::after(registered, settings.max_node_provision_time))
}

pub fn state_of(
    node: &Typed<NodeState>,
    drain: Option<DrainReason>,
    now: Timestamp,
    settings: &AutoscalerSettings,
) -> State {
    match drain {
        Some(reason) => State::Leaving(reason),
        None if !node.is_ready() || startup_deadline(node, settings).is_some_and(|it| it <= now) => State::Unready,
        None if node.spec.taints.iter().any(taints::is_of_new_node) => State::Starting,
        None => State::Ready,
    }
}
