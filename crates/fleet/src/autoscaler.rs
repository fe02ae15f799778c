//! Scans for pods that need new nodes, and raises a group's target size for them.
//!
//! A scan comes one `scanInterval` after a change that could matter to an unschedulable pod, and never otherwise.

mod mirror;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_api::Result;
use coracle_cache::Change;
use coracle_model::fleet::{Cluster, Expander, InstanceGroup};
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{PodState, Typed};
use coracle_model::world::Chance;
use coracle_model::{Key, Object, Resource, Text};
use coracle_reconcile::{Context, Next, Queue, Recorder};
use mirror::{Backlog, Mirror};
use parking_lot::Mutex;
use serde_json::Value;

use crate::provider::Provider;
use crate::scale_up::{self, Growth, Plan, Verdict};

const WATCHED: [Resource; 7] = [
    Resource::CLUSTERS,
    Resource::DAEMON_SETS,
    Resource::INSTANCE_GROUPS,
    Resource::INSTANCES,
    Resource::NAMESPACES,
    Resource::NODES,
    Resource::PODS,
];

struct Autoscaler {
    context: Context,
    provider: Arc<dyn Provider>,
    events: Recorder,
    queue: Queue<()>,
    /// Shared with the commit path, so never held for long.
    news: Mutex<News>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct News {
    unschedulable: BTreeSet<Key>,
    /// The time of the first change that no scan has seen.
    since: Option<Timestamp>,
    backlog: Backlog,
}

struct Memory {
    mirror: Mirror,
    chance: Chance,
    /// What each unhelped pod has been told, by UID, so that it is told once.
    told: BTreeMap<Text, String>,
}

pub fn start(context: &Context, provider: Arc<dyn Provider>) {
    let memory = Memory { mirror: Mirror::default(), chance: context.world.chance("expander"), told: BTreeMap::new() };
    let autoscaler = Arc::new(Autoscaler {
        context: context.clone(),
        provider,
        events: context.recorder("cluster-autoscaler"),
        queue: Queue::default(),
        news: Mutex::default(),
        memory: Mutex::new(memory),
    });
    // The cache outlives the autoscaler, which holds it.
    let listener = Arc::downgrade(&autoscaler);
    context.cache.listen(&WATCHED, move |_, change| listener.upgrade().into_iter().for_each(|it| it.hear(change)));
    context.run("autoscaler", autoscaler.queue.clone(), move |()| autoscaler.clone().scan_when_due());
}

impl Autoscaler {
    fn hear(&self, change: &Change) {
        let key = &change.object.key;
        let mut news = self.news.lock();
        if key.resource == Resource::PODS {
            let pod = Typed::<PodState>::new(change.object.clone());
            let is_waiting = !change.deleted && pod.unschedulable && pod.node_name.is_empty() && pod.is_active();
            if is_waiting {
                news.unschedulable.insert(key.clone());
            } else if !news.unschedulable.remove(key) && !changes_placement(change) {
                return;
            }
        }
        news.backlog.add(key);
        if news.unschedulable.is_empty() {
            news.since = None;
        } else if news.since.is_none() || key.resource == Resource::CLUSTERS {
            news.since.get_or_insert(self.context.world.now());
            self.queue.add(());
        }
    }

    async fn scan_when_due(self: Arc<Self>) -> Result<Next> {
        let Context { cache, world, .. } = &self.context;
        let Some(since) = self.news.lock().since else { return Ok(Next::OnChange) };
        let settings =
            cache.list::<Cluster>("").first().map(|it| it.spec.cluster_autoscaler.clone()).unwrap_or_default();
        let due = time::after(since, settings.scan_interval());
        if world.now() < due {
            return Ok(Next::At(due));
        }
        self.news.lock().since = None;
        self.scan(settings.expander).await.inspect_err(|_| self.news.lock().since = Some(since))?;
        Ok(Next::OnChange)
    }

    async fn scan(&self, expander: Expander) -> Result<()> {
        let cache = &self.context.cache;
        let groups = cache.list::<InstanceGroup>("");
        if !groups.iter().any(survey::is_autoscaled) {
            return Ok(());
        }
        let Plan { growth, verdicts } = self.plan(&groups, expander);
        let mut triggered = None;
        if let Some(growth @ Growth { group: name, from, to, max_size }) = &growth
            && let Some(group) = groups.iter().find(|group| group.name() == name)
            && self.grow(&group.object, growth).await?
        {
            triggered =
                Some(Text::from(format!("pod triggered scale-up: [{{{name} {from}->{to} (max: {max_size})}}]")));
        }
        let mut memory = self.memory.lock();
        let told = std::mem::take(&mut memory.told);
        for (pod, verdict) in verdicts.iter().filter_map(|(key, verdict)| Some((cache.object(key)?, verdict))) {
            match (verdict, &triggered) {
                (Verdict::Triggers, Some(message)) => self.events.normal(&pod, "TriggeredScaleUp", message.clone()),
                (Verdict::Unhelped(obstacles), _) => {
                    let message = format!("pod didn't trigger scale-up: {obstacles}");
                    if told.get(&pod.meta.uid) != Some(&message) {
                        self.events.normal(&pod, "NotTriggerScaleUp", &message);
                    }
                    memory.told.insert(pod.meta.uid.clone(), message);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn plan(&self, groups: &[Typed<InstanceGroup>], expander: Expander) -> Plan {
        let cache = &self.context.cache;
        let Memory { mirror, chance, .. } = &mut *self.memory.lock();
        let (unschedulable, changed) = {
            let mut news = self.news.lock();
            (news.unschedulable.clone(), news.backlog.take())
        };
        let snapshot = mirror.catch_up(cache, changed);
        scale_up::plan(survey::situation(cache, &*self.provider, snapshot, groups, &unschedulable), expander, chance)
    }

    /// False where the group has changed since the plan was made. That change brings another scan.
    async fn grow(&self, group: &Arc<Object>, Growth { group: name, from, to, max_size }: &Growth) -> Result<bool> {
        let resize = |latest: &mut Value| {
            if latest["metadata"]["generation"] == group.meta.generation {
                latest.at("spec").set("replicas", *to);
            }
        };
        let outcome = self.context.client.edit(group, resize).await.inspect_err(|error| {
            self.events.warning(group, "FailedToScaleUpGroup", format!("Scale-up failed for group {name}: {error}"));
        });
        let has_grown = outcome?.view::<InstanceGroup>().spec.replicas == *to;
        if has_grown {
            let message = format!("Scale-up: group {name} size set to {to} instead of {from} (max: {max_size})");
            self.events.normal(group, "ScaledUpGroup", message);
        }
        Ok(has_grown)
    }
}

/// Whether a pod has come to a node, left it, or changed in a way that other pods' filters see.
fn changes_placement(change: &Change) -> bool {
    fn placement(pod: Option<&Arc<Object>>) -> Option<impl PartialEq> {
        let pod = pod?;
        Some((mirror::seat_of(pod)?, pod.meta.generation, &pod.meta.labels))
    }
    placement(change.previous.as_ref()) != placement(change.current())
}
