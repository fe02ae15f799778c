//! Gathers what the plan for a scale-up needs, and carries it out.

use std::collections::BTreeSet;

use coracle_api::Result;
use coracle_model::fleet::{AutoscalerSettings, Expander};
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::{Key, Resource, Text};
use coracle_scheduler::{Node, Pod, Snapshot};

use super::census::{Census, Roster, boot_deadline, state_of};
use super::{Autoscaler, taints};
use crate::groups::{self, Member};
use crate::scale_down::State;
use crate::scale_up::{Group, Growth, Obstacle, Plan, Priorities, Situation, Verdict};
use crate::{Limit, PodDetails, metrics, zones};

pub fn priorities_key() -> Key {
    Resource::CONFIG_MAPS.key("kube-system", "cluster-autoscaler-priority-expander")
}

impl Autoscaler {
    pub(super) fn for_scale_up<'a>(
        &'a self,
        census: &'a Census,
        snapshot: &'a Snapshot,
        unschedulable: &BTreeSet<Key>,
        daemons: Vec<Pod>,
        settings: &AutoscalerSettings,
    ) -> Situation<'a> {
        let cache = &self.context.cache;
        let mut situation = Situation::new(snapshot, Vec::new(), Vec::new());
        for object in unschedulable.iter().filter_map(|key| cache.object(key)) {
            let (pod, details) = (Pod::from_object(&object), object.view::<PodDetails>());
            let until = time::after(details.created, details.scale_up_delay.max(settings.new_pod_scale_up_delay));
            situation.delayed.extend((census.now < until).then(|| (pod.key.clone(), until)));
            // It may have been bound since it was listed.
            situation.unschedulable.extend(pod.node_name.is_empty().then_some(pod));
        }
        if situation.unschedulable.is_empty() {
            return situation;
        }
        Situation {
            is_healthy: census.counts.is_healthy(settings),
            upcoming: census.groups.iter().flat_map(|it| self.upcoming(it, snapshot, census.now, settings)).collect(),
            daemons,
            groups: census.autoscaled().map(|roster| self.group(roster, census.now, settings)).collect(),
            priorities: self.priorities(settings),
            ..situation
        }
    }

    fn foresee(&self, roster: &Roster, name: &str, zone: &Text) -> Node {
        taints::settled(self.providers.foresee(name, &groups::template(&roster.group, zone.clone())))
    }

    fn group<'a>(&'a self, roster: &'a Roster, now: Timestamp, settings: &AutoscalerSettings) -> Group<'a> {
        let spec = &roster.group.spec;
        // The zones as they will be when the group has launched, and replaced, all that it means to.
        let lasting = lasting_zones(roster);
        let planned = zones::next(spec, zones::sizes(spec, lasting.clone()));
        let planned: Vec<_> = planned.take(spec.replicas.saturating_sub(lasting.clone().count())).collect();
        let unhealthy = (!roster.counts.is_healthy(settings)).then_some(Obstacle::Unhealthy);
        Group {
            name: roster.name().clone(),
            size: spec.replicas,
            max_size: spec.max_size,
            zones: zones::sizes(spec, lasting_zones(roster).chain(&planned)),
            hold: roster.backoff(now).cloned().map(Obstacle::Backoff).or(unhealthy),
            foresee: Box::new(move |name, zone| self.foresee(roster, name, zone)),
        }
    }

    /// The nodes that the group has yet to launch, that are booting in good time, or that are about to take pods.
    fn upcoming(
        &self,
        roster: &Roster,
        snapshot: &Snapshot,
        now: Timestamp,
        settings: &AutoscalerSettings,
    ) -> Vec<Node> {
        let (group, spec) = (&roster.group, &roster.group.spec);
        // The machines of a group that has just failed are not waited for.
        let is_trusted = roster.backoff(now).is_none();
        let numbers =
            if !is_trusted || groups::shortage_of(group).is_some() { 0..0 } else { roster.size()..spec.replicas };
        let unlaunched = numbers.zip(zones::next(spec, zones::sizes(spec, lasting_zones(roster))));
        let unlaunched = unlaunched
            .map(|(index, zone)| self.foresee(roster, &format!("node {} of {}", index + 1, group.name()), &zone));
        let launched = roster.members.iter().filter_map(|member| {
            let foresee = || taints::settled(self.providers.foresee(member.name(), &member.instance.spec));
            let state = member.node.as_ref().map(|node| state_of(node, member.drain(), now, settings));
            match (state, snapshot.host(member.name())) {
                (None, _) => boot_deadline(member, settings).filter(|it| is_trusted && now < *it).map(|_| foresee()),
                (Some(State::Ready | State::Starting), None) => Some(foresee()),
                (Some(State::Starting), Some(host)) => Some(taints::settled(Node::clone(&host.node))),
                _ => None,
            }
        });
        unlaunched.chain(launched).collect()
    }

    fn priorities(&self, settings: &AutoscalerSettings) -> Priorities {
        if !settings.expander.contains(&Expander::Priority) {
            return Priorities::default();
        }
        let Some(map) = self.context.cache.object(&priorities_key()) else {
            return Priorities::new(&settings.custom_priority_expander_config).unwrap_or_default();
        };
        Priorities::parse(map.to_value()["data"]["priorities"].text()).unwrap_or_else(|error| {
            self.reporter.events.warning(
                &map,
                "PriorityConfigMapInvalid",
                format!("data.priorities is ignored: {error}"),
            );
            Priorities::default()
        })
    }

    pub(super) async fn grow(
        &self,
        census: &Census,
        Plan { growths, verdicts }: &Plan,
        settings: &AutoscalerSettings,
    ) -> Result<()> {
        let mut grown = Vec::new();
        for growth @ Growth { group, from, to, max_size, .. } in growths {
            if let Some(roster) = census.autoscaled().find(|roster| roster.name() == group)
                && self.raise(roster, growth).await?
            {
                grown.push(format!("{{{group} {from}->{to} (max: {max_size})}}"));
            }
        }
        let triggered = Text::from(format!("pod triggered scale-up: [{}]", grown.join(" ")));
        let (cache, events, mut memory) = (&self.context.cache, &self.reporter.events, self.memory.lock());
        let told = std::mem::take(&mut memory.told);
        let mut is_newly_capped = false;
        for (pod, verdict) in verdicts.iter().filter_map(|(key, verdict)| Some((cache.object(key)?, verdict))) {
            match verdict {
                Verdict::Triggers if !grown.is_empty() => events.normal(&pod, "TriggeredScaleUp", triggered.clone()),
                Verdict::Unhelped(obstacles) => {
                    let message = format!("pod didn't trigger scale-up: {obstacles}");
                    if told.get(&pod.meta.uid) != Some(&message) {
                        events.normal(&pod, "NotTriggerScaleUp", &message);
                        is_newly_capped |= obstacles.0.iter().any(|(_, it)| *it == Obstacle::Limit(Limit::Nodes));
                    }
                    memory.told.insert(pod.meta.uid.clone(), message);
                }
                _ => {}
            }
        }
        if is_newly_capped {
            let message = format!("Max total nodes in cluster reached: {}", settings.max_nodes_total);
            self.reporter.warn("MaxNodesTotalReached", message);
        }
        Ok(())
    }

    /// False where the group has changed since the plan was made. That change brings another scan.
    async fn raise(&self, roster: &Roster, Growth { group, from, to, max_size, zones }: &Growth) -> Result<bool> {
        let reporter = &self.reporter;
        let message = format!("Scale-up: setting group {group} size to {to} instead of {from} (max: {max_size})");
        reporter.announce("ScaledUpGroup", message);
        let has_grown = groups::resize(&self.context, &roster.group, *to, zones).await.inspect_err(|error| {
            metrics::count(&reporter.metrics.failed_scale_ups, "reason", "apiCallError");
            reporter.warn("FailedToScaleUpGroup", format!("Scale-up failed for group {group}: {error}"));
        })?;
        if has_grown {
            reporter.metrics.scaled_up.inc_by((to - from) as u64);
            let message = format!("Scale-up: group {group} size set to {to} instead of {from} (max: {max_size})");
            reporter.announce("ScaledUpGroup", message);
            self.record_now(&roster.group, "lastScaleUp").await?;
        }
        Ok(has_grown)
    }
}

fn lasting_zones(roster: &Roster) -> impl Iterator<Item = &Text> + Clone {
    roster.members.iter().filter(|member| member.counts() && !member.is_obsolete).map(Member::zone)
}
