//! What a few ConfigMaps would answer if they took one request at a time.

use todc_utils::specifications::Specification;

pub const KEYS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    /// No two writes have the same.
    pub value: u64,
    pub revision: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    pub key: usize,
    /// Absent for a deletion.
    pub value: Option<u64>,
    pub revision: u64,
}

impl Change {
    pub fn entry(self) -> Option<Entry> {
        self.value.map(|value| Entry { value, revision: self.revision })
    }
}

/// What a write needs of its key.
#[derive(Clone, Copy, Debug)]
pub enum Condition {
    Absent,
    Present,
    At(u64),
}

impl Condition {
    fn holds(self, entry: Option<Entry>) -> bool {
        match self {
            Self::Absent => entry.is_none(),
            Self::Present => entry.is_some(),
            Self::At(revision) => entry.is_some_and(|entry| entry.revision == revision),
        }
    }
}

/// A request with its answer.
#[derive(Clone, Debug)]
pub enum Operation {
    Get {
        key: usize,
        found: Option<Entry>,
    },
    List {
        found: [Option<Entry>; KEYS],
        revision: u64,
    },
    Write {
        condition: Condition,
        change: Change,
    },
    /// A write that got 409.
    Conflict {
        key: usize,
        condition: Condition,
    },
    /// A watcher was told of this revision, so no later read may miss it.
    Heard(u64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Maps {
    entries: [Option<Entry>; KEYS],
    /// The revision of the last write.
    written: u64,
    /// The highest of a list. A later write at or below it would be missed by a watch from that list.
    listed: u64,
}

impl Specification for Maps {
    type State = Self;
    type Operation = Operation;

    fn init() -> Self {
        Self::default()
    }

    fn apply(operation: &Operation, before: &Self) -> (bool, Self) {
        let mut after = *before;
        let is_possible = match *operation {
            Operation::Get { key, found } => before.entries[key] == found,
            Operation::List { found, revision } => {
                after.listed = before.listed.max(revision);
                before.entries == found && revision >= before.written
            }
            Operation::Write { condition, change } => {
                (after.entries[change.key], after.written) = (change.entry(), change.revision);
                condition.holds(before.entries[change.key]) && change.revision > before.written.max(before.listed)
            }
            Operation::Conflict { key, condition } => {
                before.entries[key].is_some() && !condition.holds(before.entries[key])
            }
            Operation::Heard(revision) => revision <= before.written,
        };
        (is_possible, after)
    }
}
