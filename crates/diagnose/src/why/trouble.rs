//! What an examiner says of one object.

use std::rc::Rc;

use coracle_model::Key;

use super::action::Action;
use super::trial::Goal;

/// The reason of a cause that is only a symptom that has lasted too long.
pub const UNEXPLAINED: &str = "Unexplained";
const UNDER_WAY: &str = "UnderWay";

#[derive(Clone)]
pub struct Trouble {
    /// What someone who looks at the object sees, such as `2 of 3 ready`.
    pub symptom: String,
    pub leads: Vec<Lead>,
}

#[derive(Clone)]
pub enum Lead {
    Cause(Rc<Cause>),
    /// Whatever is amiss with this other object.
    See(Key),
}

#[derive(Clone)]
pub struct Cause {
    /// The object at the root, which need not exist.
    pub subject: Key,
    pub reason: &'static str,
    pub field: String,
    pub message: String,
    pub details: Vec<String>,
    pub outlook: Outlook,
    pub proposals: Vec<Proposal>,
    /// A pod that fits nowhere. Changes that could place it are costly to think of, so that is done last.
    pub unplaced: Option<Key>,
    /// It is one cause with all of the same reason and field, whatever their subjects.
    pub is_shared: bool,
}

/// Causes with the same identity are one.
pub type Identity = (Option<Key>, &'static str, String, Outlook);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Outlook {
    Stuck,
    /// It may well be meant so, and is told only to someone who asks about the object.
    Deliberate,
    /// It should end by itself.
    Passing,
}

#[derive(Clone)]
pub struct Proposal {
    pub summary: String,
    pub action: Action,
    /// What it must achieve on a copy. Without one it is mere advice.
    pub goal: Option<Goal>,
    /// It is of use only if none before it works.
    pub is_last_resort: bool,
}

impl Trouble {
    pub fn new(symptom: impl Into<String>, lead: impl Into<Lead>) -> Self {
        Self { symptom: symptom.into(), leads: vec![lead.into()] }
    }
}

impl From<Cause> for Lead {
    fn from(cause: Cause) -> Self {
        Self::Cause(Rc::new(cause))
    }
}

impl From<Key> for Lead {
    fn from(key: Key) -> Self {
        Self::See(key)
    }
}

impl Cause {
    pub fn new(subject: &Key, reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            subject: subject.clone(),
            reason,
            field: String::new(),
            message: message.into(),
            details: Vec::new(),
            outlook: Outlook::Stuck,
            proposals: Vec::new(),
            unplaced: None,
            is_shared: false,
        }
    }

    pub fn passing(subject: &Key, message: impl Into<String>) -> Self {
        Self { outlook: Outlook::Passing, ..Self::new(subject, UNDER_WAY, message) }
    }

    /// A state that has no known cause, and is a problem only once it `is_overdue`.
    pub fn waiting(subject: &Key, message: String, is_overdue: bool) -> Self {
        match is_overdue {
            true => Self::new(subject, UNEXPLAINED, format!("{message}, and nothing in the snapshot says why")),
            false => Self::passing(subject, message),
        }
    }

    pub fn deliberate(self) -> Self {
        Self { outlook: Outlook::Deliberate, ..self }
    }

    /// It should end by itself, unless it `is_overdue`.
    pub fn passing_unless(self, is_overdue: bool) -> Self {
        if is_overdue { self } else { Self { outlook: Outlook::Passing, ..self } }
    }

    pub fn at(self, field: impl Into<String>) -> Self {
        Self { field: field.into(), ..self }
    }

    pub fn detail(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(lines);
        self
    }

    /// A change that is shown only if it achieves `goal` on a copy.
    pub fn try_fix(mut self, summary: impl Into<String>, action: Action, goal: Goal) -> Self {
        self.proposals.push(Proposal { summary: summary.into(), action, goal: Some(goal), is_last_resort: false });
        self
    }

    /// A change that no copy can bear out.
    pub fn advise(mut self, summary: impl Into<String>, action: Action) -> Self {
        self.proposals.push(Proposal { summary: summary.into(), action, goal: None, is_last_resort: false });
        self
    }

    /// Keeps the change that was last added for when no other works.
    pub fn last_resort(mut self) -> Self {
        self.proposals.last_mut().into_iter().for_each(|it| it.is_last_resort = true);
        self
    }

    pub fn identity(&self) -> Identity {
        ((!self.is_shared).then(|| self.subject.clone()), self.reason, self.field.clone(), self.outlook)
    }
}
