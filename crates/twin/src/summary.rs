//! What was copied, what was stood in for and what was left out, in a few lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use coracle_diagnose::{GapCause, Snapshot};
use coracle_model::{Key, Object, Resource, Text};

/// Of each list. The rest is only counted.
const MOST_NAMED: usize = 8;
/// A rehearsal misleads without these.
const VITAL: [Resource; 3] = [Resource::NODES, Resource::PODS, Resource::DISRUPTION_BUDGETS];
/// These are named first, and then the most numerous.
const FOREMOST: [Resource; 7] = [
    Resource::NODES,
    Resource::PODS,
    Resource::DEPLOYMENTS,
    Resource::STATEFUL_SETS,
    Resource::DAEMON_SETS,
    Resource::DISRUPTION_BUDGETS,
    Resource::PERSISTENT_VOLUME_CLAIMS,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omission {
    NeverCalled,
    NotServed,
}

/// It displays as indented lines, each with its end.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    original: String,
    copied: Tally,
    groups: Vec<String>,
    stood_in: Tally,
    omitted: BTreeMap<Omission, Tally>,
    /// The kinds of which the snapshot may lack objects.
    unseen: Vec<String>,
    faults: Vec<String>,
}

/// Each resource with the name of its kind, and a count.
#[derive(Clone, Debug, Default)]
struct Tally(BTreeMap<Resource, (Text, usize)>);

impl Summary {
    pub(crate) fn of(original: &Snapshot) -> Self {
        let mut summary = Self { original: original.cluster.clone(), ..Self::default() };
        for kind in original.kinds() {
            let (plural, is_vital) = (kind.resource.plural(), VITAL.contains(&kind.resource));
            match original.gap(kind.resource, "").map(|gap| gap.cause) {
                Some(GapCause::Malformed(cause)) => summary.faults.push(format!("{} {cause}", kind.name)),
                Some(GapCause::OnlyIn(places)) if kind.resource == Resource::PODS => {
                    summary.unseen.push(format!("{plural} outside {places}"));
                }
                Some(GapCause::Refused(_)) => summary.unseen.push(plural.into()),
                Some(GapCause::NotIncluded) if is_vital && original.objects(kind.resource, "").next().is_none() => {
                    summary.unseen.push(plural.into());
                }
                _ => {}
            }
        }
        summary
    }

    /// What was left out for being wrong, which the user may want to mend.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.faults.iter().take(MOST_NAMED).map(|it| format!("the twin lacks {it}")));
        let more = self.faults.len() - warnings.len();
        warnings.extend((more > 0).then(|| format!("the twin lacks {more} more objects that are malformed")));
        warnings
    }

    pub(crate) fn first_fault(&self) -> Option<String> {
        self.faults.first().cloned()
    }

    pub(crate) fn note_copy(&mut self, object: &Object) {
        self.copied.add(object);
    }

    pub(crate) fn note_stand_in(&mut self, object: &Object) {
        self.stood_in.add(object);
    }

    pub(crate) fn note_omission(&mut self, omission: Omission, object: &Object) {
        self.omitted.entry(omission).or_default().add(object);
    }

    pub(crate) fn note_fault(&mut self, key: &Key, cause: &str) {
        self.faults.push(format!("{}/{key}: {cause}", key.resource.plural()));
    }

    pub(crate) fn note_group(&mut self, group: &Object) {
        let spec = &group.view::<coracle_model::fleet::InstanceGroup>().spec;
        let bounds = spec.is_autoscaled().then(|| format!(", of {} to {}", spec.min_size, spec.max_size));
        self.groups.push(format!("{} ({}{})", group.name(), spec.replicas, bounds.unwrap_or_default()));
    }
}

impl Tally {
    fn add(&mut self, object: &Object) {
        self.0.entry(object.key.resource).or_insert_with(|| (object.kind.clone(), 0)).1 += 1;
    }

    fn phrases(&self) -> Vec<String> {
        let mut entries = Vec::from_iter(&self.0);
        entries.sort_by_key(|(resource, (_, count))| {
            (FOREMOST.iter().position(|it| it == *resource).unwrap_or(usize::MAX), Reverse(*count))
        });
        let phrase = |(resource, (kind, count)): (&Resource, &(Text, usize))| match count {
            1 => format!("1 {}", kind.to_lowercase()),
            _ => format!("{count} {}", resource.plural()),
        };
        entries.into_iter().map(phrase).collect()
    }
}

fn listed(items: &[String], noun: &str) -> String {
    match items.split_at_checked(MOST_NAMED).filter(|(_, rest)| rest.len() > 1) {
        Some((named, rest)) => format!("{} and {} more {noun}", named.join(", "), rest.len()),
        None => items.join(", "),
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let omitted = self.omitted.iter().map(|(omission, tally)| {
            let cause = if *omission == Omission::NeverCalled { "never called" } else { "not served" };
            format!("{} ({cause})", listed(&tally.phrases(), "kinds"))
        });
        let lines = [
            ("twin of:", self.original.clone()),
            ("copied:", listed(&self.copied.phrases(), "kinds")),
            ("groups:", listed(&self.groups, "groups")),
            ("stood in:", listed(&self.stood_in.phrases(), "kinds")),
            ("left out:", Vec::from_iter(omitted.chain(["the values of Secrets".into()])).join("; ")),
            ("not seen:", listed(&self.unseen, "kinds")),
        ];
        lines
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .try_for_each(|(title, text)| writeln!(f, "  {title:<11} {text}"))
    }
}
