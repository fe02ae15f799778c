//! The loop: it keeps a snapshot of the cluster, decides for the pods that wait, and writes what it decided.
//!
//! Deciding never waits for a write. A pod counts as on its node from the moment that its binding is sent.

mod changes;
mod copies;
mod lines;
mod openings;
#[cfg(test)]
mod tests;
mod volumes;
mod writes;

use std::sync::Arc;

use coracle_cache::Change;
use coracle_model::time::Timestamp;
use coracle_model::world::{Chance, yield_now};
use coracle_model::{Key, Object, Text};
use coracle_reconcile::Context;
use lines::{Lines, Ticket};
use openings::Opening;
use rustc_hash::FxHashMap;
use tokio::sync::mpsc;
use volumes::Vigils;
use writes::{Outcome, Report, Writer};

use crate::{Pod, Preemption, Snapshot, Unschedulable, Victims};

/// Pods that name another scheduler are left to it.
const NAME: &str = "default-scheduler";
/// After this many decisions, the loop lets other tasks run and catches up with the cluster.
const DECISIONS_IN_A_TURN: usize = 64;

pub fn start(context: &Context) {
    let (herald, mut news) = mpsc::unbounded_channel();
    changes::subscribe(&context.cache, herald.clone());
    let (world, start) = (context.world.clone(), context.client.api().revision());
    let mut scheduler = Scheduler {
        context: context.clone(),
        chance: context.world.chance(NAME),
        snapshot: Snapshot::default(),
        waiting: FxHashMap::default(),
        lines: Lines::default(),
        restate_at: None,
        vigils: Vigils::default(),
        writer: Writer::new(context, herald),
    };
    context.world.spawn(async move {
        let mut is_behind = scheduler.set_copies_aside(&mut news, start);
        loop {
            let restate_at = scheduler.restate_at.unwrap_or(Timestamp::MAX);
            tokio::select! {
                biased;
                Some(first) = news.recv() => {
                    let rest = (0..news.len()).map_while(|_| news.try_recv().ok());
                    std::iter::once(first).chain(rest).for_each(|news| scheduler.hear(news));
                }
                () = std::future::ready(()), if is_behind => {}
                () = world.sleep_until(restate_at), if scheduler.restate_at.is_some() => {}
                else => return,
            }
            is_behind = scheduler.take_turn();
            yield_now().await;
        }
    });
}

/// Both come through one channel, so the outcome of a write is heard after the change that it made.
enum News {
    Change(Change),
    Outcome(Outcome),
}

struct Scheduler {
    context: Context,
    chance: Chance,
    snapshot: Snapshot,
    waiting: FxHashMap<Key, Waiting>,
    lines: Lines,
    /// When the pods whose messages are out of date get new ones.
    restate_at: Option<Timestamp>,
    vigils: Vigils,
    writer: Writer,
}

/// A pod of ours that is not yet seen to be bound.
struct Waiting {
    object: Arc<Object>,
    /// Its nominated node is the one last decided on, which the object may not show yet.
    pod: Pod,
    ticket: Ticket,
    stage: Stage,
    /// What it was last told. Dropping that calls off its write.
    report: Option<Arc<Report>>,
}

#[derive(PartialEq)]
enum Stage {
    InLine,
    Binding(Text),
    /// Its victims are being evicted.
    Preempting,
}

impl Scheduler {
    fn hear(&mut self, news: News) {
        match news {
            News::Change(change) => self.follow(&change),
            News::Outcome(outcome) => self.conclude(outcome),
        }
    }

    /// Returns whether there is more to decide at once.
    fn take_turn(&mut self) -> bool {
        let now = self.context.world.now();
        if self.restate_at.take_if(|due| *due <= now).is_some() {
            self.lines.recall_stale();
        }
        let decided = (0..DECISIONS_IN_A_TURN).map_while(|_| self.decide_next()).count();
        self.restate_at = self.restate_at.or_else(|| self.lines.restatement_due(now, self.waiting.len()));
        decided == DECISIONS_IN_A_TURN
    }

    fn decide_next(&mut self) -> Option<()> {
        let key = self.lines.next().filter(|_| self.writer.has_capacity())?;
        let pod = self.waiting.get(key)?.pod.clone();
        match self.snapshot.place(&pod, &mut self.chance) {
            Ok(node) => self.bind(&pod.key, node),
            Err(refusal) => match self.victims_for(&pod, &refusal) {
                Some(victims) => self.preempt(&pod, &refusal, victims),
                None if !pod.nominated_node.is_empty() && matches!(refusal.preemption, Preemption::Futile { .. }) => {
                    self.drop_nomination(&pod.key);
                }
                None => self.refuse(&pod, &refusal),
            },
        }
        Some(())
    }

    fn bind(&mut self, key: &Key, node: Text) {
        let Some(mut waiting) = self.withdraw(key) else { return };
        match self.reserve_volumes(&waiting.pod, &node) {
            Some(preparation) => self.writer.bind_with_volumes(&waiting, node.clone(), preparation),
            None => self.writer.bind(&waiting, node.clone()),
        }
        let nominated = std::mem::take(&mut waiting.pod.nominated_node);
        self.enter(Waiting { stage: Stage::Binding(node), report: None, ..waiting });
        self.offer_room(&nominated);
    }

    fn victims_for(&mut self, pod: &Pod, refusal: &Unschedulable) -> Option<Victims> {
        let cache = (refusal.preemption == Preemption::Possible).then_some(&self.context.cache)?;
        let start_time = |victim: &Pod| changes::start_time(cache, &victim.key);
        self.snapshot.preempt(pod, &changes::budgets(cache), start_time, &mut self.chance)
    }

    fn preempt(&mut self, pod: &Pod, refusal: &Unschedulable, victims: Victims) {
        let nominees = self.snapshot.host(&victims.node).into_iter().flat_map(|host| &host.nominees);
        let outranked: Vec<_> = nominees.filter(|it| it.priority < pod.priority).map(|it| it.key.clone()).collect();
        outranked.iter().for_each(|nominee| self.drop_nomination(nominee));
        let Some(mut waiting) = self.withdraw(&pod.key) else { return };
        waiting.pod.nominated_node = victims.node.clone();
        self.writer.report([&mut waiting], &refusal.to_string().into());
        self.writer.evict(&waiting, victims);
        self.enter(Waiting { stage: Stage::Preempting, ..waiting });
        self.offer_room(&pod.nominated_node);
    }

    fn drop_nomination(&mut self, key: &Key) {
        let Some(mut waiting) = self.withdraw(key) else { return };
        let former = std::mem::take(&mut waiting.pod.nominated_node);
        self.enter(waiting);
        self.offer_room(&former);
    }

    fn offer_room(&mut self, node: &str) {
        if !node.is_empty() {
            self.offer(Opening::Room(node));
        }
    }

    /// One refusal stands for the pod's whole line.
    fn refuse(&mut self, pod: &Pod, refusal: &Unschedulable) {
        let message: Text = refusal.to_string().into();
        let untold = self.lines.refuse(pod, &message);
        let mut untold: Vec<_> = untold.iter().filter_map(|key| self.waiting.remove(key)).collect();
        // A pod that has been told of its nomination learns nothing from hearing that its victims are still leaving.
        let is_news = |waiting: &&mut Waiting| refusal.preemption != Preemption::UnderWay || waiting.report.is_none();
        self.writer.report(untold.iter_mut().filter(is_news), &message);
        self.waiting.extend(untold.into_iter().map(|waiting| (waiting.pod.key.clone(), waiting)));
    }

    /// Sends the pods that a finished write leaves unbound back to their lines.
    fn conclude(&mut self, outcome: Outcome) {
        self.writer.forget(&outcome);
        self.release_volumes(&outcome.choices, outcome.unfinished.is_empty());
        for (key, ticket) in &outcome.unfinished {
            let is_meant = |it: &Waiting| it.ticket == *ticket && (outcome.ends_stage || it.stage == Stage::InLine);
            if !self.waiting.get(key).is_some_and(is_meant) {
                continue;
            }
            let Some(waiting) = self.withdraw(key) else { continue };
            let report = waiting.report.clone().filter(|_| outcome.ends_stage);
            self.enter(Waiting { stage: Stage::InLine, report, ..waiting });
        }
    }

    /// Makes a pod count where its stage says. [`Self::withdraw`] undoes it.
    fn enter(&mut self, waiting: Waiting) {
        match &waiting.stage {
            Stage::InLine => self.lines.join(&waiting.pod, waiting.ticket),
            Stage::Binding(node) => self.seat(waiting.pod.clone(), node),
            Stage::Preempting => {}
        }
        self.snapshot.add_nominee(&waiting.pod);
        self.waiting.insert(waiting.pod.key.clone(), waiting);
    }

    fn withdraw(&mut self, key: &Key) -> Option<Waiting> {
        let waiting = self.waiting.remove(key)?;
        match waiting.stage {
            Stage::InLine => self.lines.leave(&waiting.pod, waiting.ticket),
            Stage::Binding(_) => self.unseat(key),
            Stage::Preempting => {}
        }
        self.snapshot.remove_nominee(&waiting.pod);
        Some(waiting)
    }

    fn seat(&mut self, pod: Pod, node: &str) {
        self.offer(Opening::PodCame(&pod));
        self.snapshot.add_pod(pod, node);
    }

    fn unseat(&mut self, key: &Key) {
        if let Some(pod) = self.snapshot.remove_pod(key) {
            self.offer(Opening::PodWent(&pod));
        }
    }

    /// Gives another try to the refused pods that this could help.
    fn offer(&mut self, opening: Opening) {
        self.lines.wake(|pod| opening.could_help(&self.snapshot, pod));
    }
}
