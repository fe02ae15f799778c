//! Goes through the steps of a scenario as a run would, with no cluster.

use std::collections::{BTreeMap, BTreeSet};

use coracle_model::json::Json;

use super::{Complaints, Cue, Script, complaint};
use crate::bindings::Bindings;
use crate::claim::{Need, Word};
use crate::flaw::{Flaw, Within};
use crate::plan::{Action, Plan};
use crate::words;

#[derive(Default)]
struct Review {
    bindings: Bindings,
    /// The line of each id so far.
    ids: BTreeMap<String, u64>,
    /// The ids of the invariants that are in force.
    invariants: BTreeSet<String>,
}

pub fn review(script: &mut Script) -> Result<(), Complaints> {
    let (mut review, mut flaws, mut plans) = (Review::default(), Vec::new(), Vec::new());
    let mut reviewed = BTreeSet::new();
    for cue in script.steps.iter().filter(|cue| reviewed.insert(std::sync::Arc::as_ptr(cue))) {
        match review.step(cue, script) {
            Ok(plan) => plans.push((cue, plan)),
            Err(flaw) => flaws.push((cue, flaw)),
        }
    }
    let expectations =
        || plans.iter().flat_map(|(cue, plan)| plan.expectations().iter().map(move |it| (*cue, plan, it)));
    let words =
        || expectations().flat_map(|(cue, plan, it)| it.terms.words.iter().map(move |word| (cue, plan, it, word)));
    // A word that some step waits for cannot be wrong in a scenario that passes.
    let awaited = BTreeSet::from_iter(words().map(|it| it.3).filter(|it| !it.may_be_absent).map(|it| &it.text));
    let is_in_doubt = |word: &Word| !word.is_vouched_for && (!word.may_be_absent || !awaited.contains(&word.text));
    for (cue, plan, expected, word) in words().filter(|it| is_in_doubt(it.3)) {
        let checked = word.vocabulary.check(&word.text, word.may_be_absent);
        flaws.extend(checked.within(word.key).within(&expected.index).within(&plan.verb).err().map(|flaw| (cue, flaw)));
    }
    if !flaws.is_empty() {
        flaws.sort_by_key(|(cue, _)| cue.line());
        return Err(flaws.iter().map(|(cue, flaw)| complaint(&script.file, &cue.outline, flaw)).collect());
    }
    script.reads_metrics = expectations().any(|(.., expected)| expected.terms.need == Need::Metrics);
    script.kinds = plans.iter().flat_map(|(_, plan)| plan.kinds()).collect();
    Ok(())
}

impl Review {
    /// A wrong step still gives its names to those after it, so that one mistake is one complaint.
    fn step(&mut self, cue: &Cue, script: &Script) -> Result<Plan, Flaw> {
        let mut value = cue.value.clone();
        let filled = self.bindings.fill(&mut value);
        if let Some(name) = cue.value["as"].as_str() {
            self.bindings.bind(name, name.to_lowercase())?;
        }
        if let Some(id) = cue.value["id"].as_str() {
            self.invariants.extend(cue.value.get("invariant").map(|_| id.to_owned()));
            if let Some(line) = self.ids.insert(id.to_owned(), cue.line()) {
                return Err(Flaw::at("id", format!("the step on line {line} has this id")));
            }
        }
        let plan = filled.and_then(|()| Plan::new(&value, &cue.outline, &script.library))?;
        if let Action::Lift(id) = &plan.action
            && !self.invariants.remove(id)
        {
            let suggestion = words::suggestion(id, self.invariants.iter().map(String::as_str));
            return Err(Flaw::at(
                "lift",
                format!("no invariant in force has `id: {}`{suggestion}", value["lift"].text()),
            ));
        }
        for expected in plan.expectations() {
            if let Some(id) = expected.terms.since.as_ref().filter(|id| !self.ids.contains_key(*id)) {
                let suggestion = words::suggestion(id, self.ids.keys().map(String::as_str));
                let flaw = Flaw::at("since", format!("no earlier step has `id: {id}`{suggestion}"));
                return Err(flaw.within(&expected.index).within(&plan.verb));
            }
        }
        Ok(plan)
    }
}
