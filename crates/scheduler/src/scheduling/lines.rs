//! The order in which pods get their turn. Interchangeable pods stand in one line, and are refused as one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use coracle_model::time::{self, Timestamp};
use coracle_model::{Key, Text};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Pod, SharedTemplate};

/// A refused pod's message is brought up to date after upstream's back-off, the longer the more pods wait. Otherwise
/// every node that joins would cost a write for every pod that waits.
const SOONEST_RESTATEMENT: Duration = Duration::from_secs(1);
const LATEST_RESTATEMENT: Duration = Duration::from_secs(10);

/// The least goes first: by priority, and then by arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(Reverse<i32>, u64);

/// A template, and a nominated node.
type LineId = (SharedTemplate, Text);

#[derive(Default)]
pub struct Lines {
    lines: FxHashMap<LineId, Line>,
    /// The first pod of each line that is not refused.
    heads: BTreeMap<Ticket, Key>,
    /// One pod of each line that is.
    refused: FxHashMap<LineId, Pod>,
    /// Lines in which some pod's message may be out of date.
    stale: FxHashSet<LineId>,
    issued: u64,
}

#[derive(Default)]
struct Line {
    pods: BTreeMap<Ticket, Key>,
    /// Those that hear of the next refusal at once.
    untold: BTreeSet<Ticket>,
    last_message: Option<Text>,
}

fn line_of(pod: &Pod) -> LineId {
    (pod.template.clone(), pod.nominated_node.clone())
}

impl Lines {
    pub fn ticket_for(&mut self, pod: &Pod) -> Ticket {
        self.issued += 1;
        Ticket(Reverse(pod.priority), self.issued)
    }

    pub fn next(&self) -> Option<&Key> {
        self.heads.values().next()
    }

    /// The line gets another try, so that the newcomer is told what is true now.
    pub fn join(&mut self, pod: &Pod, ticket: Ticket) {
        let id = line_of(pod);
        self.refused.remove(&id);
        self.edit(id, |line| {
            line.pods.insert(ticket, pod.key.clone());
            line.untold.insert(ticket);
        });
    }

    pub fn leave(&mut self, pod: &Pod, ticket: Ticket) {
        self.edit(line_of(pod), |line| {
            line.pods.remove(&ticket);
            line.untold.remove(&ticket);
        });
    }

    /// Sets the pod's line aside, and returns the pods in it that should be told now.
    pub fn refuse(&mut self, pod: &Pod, message: &Text) -> Vec<Key> {
        let id = line_of(pod);
        self.refused.insert(id.clone(), pod.clone());
        let (untold, has_outdated) = self.edit(id.clone(), |line| {
            let untold = std::mem::take(&mut line.untold);
            let is_new = line.last_message.replace(message.clone()).is_some_and(|last| last != *message);
            let keys = untold.iter().filter_map(|ticket| line.pods.get(ticket).cloned()).collect();
            (keys, is_new && untold.len() < line.pods.len())
        });
        if has_outdated {
            self.stale.insert(id);
        }
        untold
    }

    pub fn wake(&mut self, could_fit: impl Fn(&Pod) -> bool) {
        let woken: Vec<_> = self.refused.extract_if(|_, pod| could_fit(pod)).collect();
        woken.into_iter().for_each(|(id, _)| self.edit(id, |_| {}));
    }

    pub fn outdate_messages(&mut self) {
        self.stale.extend(self.refused.keys().cloned());
    }

    /// When to [`Self::recall_stale`], if any line is.
    pub fn restatement_due(&self, now: Timestamp, waiting: usize) -> Option<Timestamp> {
        let delay = Duration::from_millis(waiting as u64).clamp(SOONEST_RESTATEMENT, LATEST_RESTATEMENT);
        (!self.stale.is_empty()).then(|| time::after(now, delay))
    }

    /// Gives the stale lines another try, of which all their pods will hear.
    pub fn recall_stale(&mut self) {
        for id in std::mem::take(&mut self.stale) {
            self.refused.remove(&id);
            self.edit(id, |line| line.untold.extend(line.pods.keys()));
        }
    }

    /// Changes a line, and keeps `heads` true to it and to `refused`.
    fn edit<T>(&mut self, id: LineId, edit: impl FnOnce(&mut Line) -> T) -> T {
        let line = self.lines.entry(id.clone()).or_default();
        if let Some(head) = line.pods.keys().next() {
            self.heads.remove(head);
        }
        let result = edit(line);
        match line.pods.first_key_value() {
            Some(_) if self.refused.contains_key(&id) => {}
            Some((ticket, key)) => drop(self.heads.insert(*ticket, key.clone())),
            None => {
                self.lines.remove(&id);
                self.refused.remove(&id);
                self.stale.remove(&id);
            }
        }
        result
    }
}
