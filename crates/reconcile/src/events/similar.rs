//! Notices a run of events that differ only in their message, which upstream's recorder merges into one.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::time::Duration;

use coracle_model::time::{self, Timestamp};
use rustc_hash::FxBuildHasher;

use super::Topic;
use super::recent::Recent;

/// This many messages of a run get an Event each.
const KEPT_APART: usize = 9;
/// A longer pause ends a run.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Similar(Recent<Topic, Run>);

struct Run {
    last_heard: Timestamp,
    /// Hashes of the latest distinct messages, the oldest first.
    messages: VecDeque<u64>,
}

impl Similar {
    pub fn forget(&mut self, is_gone: impl Fn(&str) -> bool) {
        self.0.retain(|topic, _| !is_gone(&topic.uid));
    }

    /// Notes an event, and tells whether it is one too many to stand alone.
    pub fn are_many(&mut self, topic: Topic, message: &str, now: Timestamp) -> bool {
        let run = self.0.entry(topic, || Run { last_heard: now, messages: VecDeque::new() });
        if time::between(std::mem::replace(&mut run.last_heard, now), now) > LONGEST_PAUSE {
            run.messages.clear();
        }
        let hash = FxBuildHasher.hash_one(message);
        if !run.messages.contains(&hash) {
            run.messages.push_back(hash);
        }
        let are_many = run.messages.len() > KEPT_APART;
        if are_many {
            run.messages.pop_front();
        }
        are_many
    }
}
