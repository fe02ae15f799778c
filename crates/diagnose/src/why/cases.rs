//! Follows leads from objects to causes, and makes one case of all that leads to one cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use coracle_model::{Key, Resource};
use rustc_hash::{FxHashMap, FxHashSet};

use super::stage::Stage;
use super::trouble::{Cause, Identity, Lead, Trouble};
use super::{Finding, Symptom, examine, prose, trial};

/// What has been found amiss with each object so far.
#[derive(Default)]
pub struct Troubles(FxHashMap<Key, Option<Rc<Trouble>>>);

pub struct Case {
    pub cause: Rc<Cause>,
    /// The same cause, as it holds for other objects.
    kin: BTreeMap<Key, Rc<Cause>>,
    symptoms: BTreeMap<Key, String>,
    /// One pod that fits nowhere for each owner.
    unplaced: BTreeMap<Key, Key>,
}

/// The cases of one question.
#[derive(Default)]
pub struct Cases {
    cases: Vec<Case>,
    places: FxHashMap<Identity, usize>,
}

impl Troubles {
    pub fn of(&mut self, stage: &mut Stage, key: &Key) -> Option<Rc<Trouble>> {
        self.0.entry(key.clone()).or_insert_with(|| examine::object(stage, key).map(Rc::new)).clone()
    }
}

impl Cases {
    /// Adds the causes that `is_wanted` among those to which the trouble of `start` leads.
    pub fn trace(
        &mut self,
        stage: &mut Stage,
        troubles: &mut Troubles,
        start: (Key, Rc<Trouble>),
        is_wanted: impl Fn(&Cause) -> bool,
    ) {
        let mut seen = FxHashSet::from_iter([start.0.clone()]);
        let (mut paths, mut has_cause) = (vec![vec![start.clone()]], false);
        while let Some(path) = paths.pop() {
            for lead in path.last().into_iter().flat_map(|(_, trouble)| &trouble.leads) {
                has_cause |= matches!(lead, Lead::Cause(_));
                match lead {
                    Lead::Cause(cause) if is_wanted(cause) => self.add(stage, cause, &path),
                    Lead::See(next) if seen.insert(next.clone()) => {
                        let step = troubles.of(stage, next).map(|trouble| (next.clone(), trouble));
                        paths.extend(step.map(|step| [&path[..], &[step]].concat()));
                    }
                    _ => {}
                }
            }
        }
        let (key, trouble) = &start;
        // A pod that is in trouble is never passed over for want of a cause.
        if !has_cause
            && key.resource == Resource::PODS
            && stage.snapshot.object(key).is_some_and(|it| stage.is_settled(it))
        {
            let cause = Cause::waiting(&stage.family_of(key), format!("pod {}: {}", key.name, trouble.symptom), true);
            if is_wanted(&cause) {
                self.add(stage, &Rc::new(cause), &[start]);
            }
        }
    }

    fn add(&mut self, stage: &Stage, cause: &Rc<Cause>, path: &[(Key, Rc<Trouble>)]) {
        let place = *self.places.entry(cause.identity()).or_insert(self.cases.len());
        if place == self.cases.len() {
            let (kin, symptoms, unplaced) = Default::default();
            self.cases.push(Case { cause: cause.clone(), kin, symptoms, unplaced });
        }
        let case = &mut self.cases[place];
        case.kin.entry(cause.subject.clone()).or_insert_with(|| cause.clone());
        for (key, trouble) in path {
            case.symptoms.entry(key.clone()).or_insert_with(|| trouble.symptom.clone());
        }
        if let Some(pod) = &cause.unplaced {
            case.unplaced.entry(stage.family_of(pod)).or_insert_with(|| pod.clone());
        }
    }

    /// What is stuck comes first, and then what affects most.
    pub fn sorted(mut self) -> Vec<Case> {
        self.cases.sort_by_key(|case| (case.cause.outlook, Reverse(case.symptoms.len())));
        self.cases
    }
}

impl Case {
    /// Tries its fixes, for as long as the stage has effort left.
    pub fn conclude(mut self, stage: &mut Stage) -> Finding {
        let cause = self.kin.pop_first().map_or(self.cause, |(_, first)| first);
        let mut fixes = trial::fixes(stage, &cause, &Vec::from_iter(self.unplaced.into_values()));
        for fix in &mut fixes {
            let alike = self.kin.values().flat_map(|it| &it.proposals).filter(|it| it.summary == fix.summary);
            fix.commands.extend(Vec::from_iter(alike.flat_map(|it| it.action.commands.clone())));
        }
        let kin = prose::some_of(self.kin.keys().map(|key| stage.name(key)));
        let likewise = (!kin.is_empty()).then(|| format!("The same holds for {kin}"));
        let symptom = |(key, message)| Symptom { object: stage.subject(&key), message };
        Finding {
            object: stage.subject(&cause.subject),
            reason: cause.reason,
            field: cause.field.clone(),
            message: cause.message.clone(),
            details: cause.details.iter().cloned().chain(likewise).collect(),
            symptoms: self.symptoms.into_iter().map(symptom).collect(),
            fixes,
        }
    }
}
