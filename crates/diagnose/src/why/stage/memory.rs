//! What many objects would each have an examiner work out anew.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::rc::Rc;

use coracle_fleet::scale_up::Verdict;
use coracle_model::views::Typed;
use coracle_model::{Key, Text};
use coracle_scheduler::storage::{Attachment, Volume};
use coracle_scheduler::{Node, SharedTemplate};
use rustc_hash::FxHashMap;

use super::Stage;
use crate::why::budgets::Standing;
use crate::why::nodes::Keepers;
use crate::why::trouble::{Cause, Lead, Trouble};
use crate::why::{pods, scheduling, services};

pub type Answers<K, V> = RefCell<FxHashMap<K, V>>;
type AttachmentsByVolume = BTreeMap<Text, Vec<Typed<Attachment>>>;

/// It is about the snapshot as it was taken, and not about any trial.
#[derive(Default)]
pub struct Memory {
    /// What the autoscaler makes of each pod that has no node.
    pub verdicts: Option<Rc<BTreeMap<Key, Verdict>>>,
    pub keepers: Option<Keepers>,
    pub unplaced: FxHashMap<scheduling::Likeness, Vec<Lead>>,
    pub awaiting_groups: FxHashMap<scheduling::Likeness, Vec<Lead>>,
    pub refusals: Answers<SharedTemplate, Vec<String>>,
    pub ailing: Answers<pods::Likeness, Option<Trouble>>,
    pub standings: Answers<Key, Option<Rc<Standing>>>,
    pub templates: Answers<(), Rc<[(Text, Node)]>>,
    pub attachments: Answers<(), Rc<AttachmentsByVolume>>,
    pub unbound_volumes: Answers<(), Rc<[Typed<Volume>]>>,
    /// By namespace.
    pub makers: Answers<Text, Rc<[services::Maker]>>,
    /// By driver and node.
    pub unregistered: Answers<(Text, Option<Text>), Cause>,
}

impl Stage {
    /// The answer to `question`, which outside a trial is worked out once.
    pub fn recall<K: Eq + Hash, V: Clone>(&self, answers: &Answers<K, V>, question: K, work: impl FnOnce() -> V) -> V {
        if self.is_trial() {
            return work();
        }
        if let Some(known) = answers.borrow().get(&question) {
            return known.clone();
        }
        let answer = work();
        answers.borrow_mut().insert(question, answer.clone());
        answer
    }
}
