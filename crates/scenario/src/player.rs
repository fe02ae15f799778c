//! Plays the steps of one scenario on a stage.

mod acting;
mod draining;
mod waiting;

use std::time::Duration;

use coracle_api::ApiError;
use coracle_model::time::{self, Timestamp};
use coracle_model::world::Chance;
use coracle_model::{Key, Resource};
use coracle_report::{Step, StepOutcome, duration};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::bindings::Bindings;
use crate::claim::{Samples, Sight};
use crate::plan::{Action, Expected, Plan};
use crate::record::{Mark, Record};
use crate::script::{Cue, Script};
use crate::stage::{Heard, Stage};
use crate::trace::Trace;

/// What a live cluster is watched for, whatever the steps name.
const ALWAYS_FOLLOWED: [Resource; 5] =
    [Resource::NAMESPACES, Resource::NODES, Resource::PODS, Resource::EVENTS, Resource::NODE_FAULTS];

pub struct Player<'a, S> {
    pub stage: &'a S,
    pub script: &'a Script,
    pub record: Record,
    /// Those that have begun.
    pub steps: Vec<Step>,
    pub warnings: Vec<String>,
    pub trace: Option<Trace>,
    writes: UnboundedReceiver<Heard>,
    start: Timestamp,
    chance: Chance,
    has_jitter: bool,
    bindings: Bindings,
    invariants: Vec<Invariant>,
    /// What the current step waits for, or holds to.
    awaited: Vec<Expected>,
    /// Since when `awaited` must hold after every write.
    held_since: Option<Duration>,
    /// Whether there has been a write, other than a heartbeat, since the last reading.
    is_stirred: bool,
    /// The instant of the last write, and how many that has had.
    burst: (Timestamp, u64),
}

struct Invariant {
    id: Option<String>,
    line: u64,
    expected: Expected,
}

/// Why a scenario has failed.
#[derive(Default)]
pub struct Defeat {
    pub expected: String,
    pub seen: String,
    pub suspects: Vec<Key>,
    /// The API has refused a write.
    is_refusal: bool,
}

type Outcome<T = ()> = Result<T, Defeat>;

impl Defeat {
    pub fn new(expected: impl Into<String>, sight: impl Into<Sight>) -> Self {
        let Sight { text: seen, suspects } = sight.into();
        Self { expected: expected.into(), seen, suspects, is_refusal: false }
    }

    fn refusal(said: String) -> Self {
        Self { is_refusal: true, ..Self::new("that the cluster accepts it", said) }
    }
}

impl From<ApiError> for Defeat {
    fn from(error: ApiError) -> Self {
        Self::new("an answer from the cluster", error.to_string())
    }
}

impl<'a, S: Stage> Player<'a, S> {
    pub fn new(
        stage: &'a S,
        script: &'a Script,
        writes: UnboundedReceiver<Heard>,
        seed: u64,
        trace: Option<Trace>,
    ) -> Self {
        let start = stage.world().now();
        Self {
            stage,
            script,
            record: Record::default(),
            steps: Vec::new(),
            warnings: Vec::new(),
            trace,
            writes,
            start,
            chance: Chance::seeded(seed),
            has_jitter: seed != 0,
            bindings: Bindings::default(),
            invariants: Vec::new(),
            awaited: Vec::new(),
            held_since: None,
            is_stirred: false,
            burst: (start, 0),
        }
    }

    pub fn elapsed(&self) -> Duration {
        time::between(self.start, self.stage.world().now())
    }

    /// Does for a live cluster what starting does for a fresh one.
    pub async fn set_up(&mut self) -> Outcome {
        let site = &self.script.library.site;
        for kind in ALWAYS_FOLLOWED.iter().filter_map(|resource| site.kind(resource.as_str()).ok()) {
            self.stage.follow(&kind).await?;
        }
        for kind in &self.script.kinds {
            // One that the scenario defines is not served yet, and each step asks again.
            _ = self.stage.follow(kind).await;
        }
        self.mark(None).await?;
        self.apply(&self.script.setting).await
    }

    pub async fn play(&mut self) -> Outcome {
        self.settle().await?;
        for cue in &self.script.steps {
            let plan = self.plan(cue)?;
            let (line, at) = (cue.line(), self.elapsed());
            self.trace.iter_mut().for_each(|trace| trace.step(at, line, &plan.text));
            self.steps.push(Step {
                text: plan.text.clone(),
                line: Some(line),
                at: Some(at),
                outcome: StepOutcome::Passed,
            });
            self.take_step(plan, line).await?;
        }
        self.lift(|_| true)
    }

    fn plan(&self, cue: &Cue) -> Outcome<Plan> {
        let mut value = cue.value.clone();
        let plan = self.bindings.fill(&mut value).and_then(|()| Plan::new(&value, &cue.outline, &self.script.library));
        plan.map_err(|flaw| {
            Defeat::new(
                format!("a valid step on line {}, with its names filled in", cue.line()),
                format!("{}: {}", flaw.path, flaw.message),
            )
        })
    }

    async fn take_step(&mut self, plan: Plan, line: u64) -> Outcome {
        for kind in plan.kinds() {
            self.stage.follow(&kind).await?;
        }
        if self.has_jitter && !plan.jitter.is_zero() {
            let milliseconds = usize::try_from(plan.jitter.as_millis()).unwrap_or(usize::MAX);
            let wait = self.chance.below(milliseconds.max(1));
            self.sleep(Duration::from_millis(wait as u64)).await?;
        }
        self.settle().await?;
        if plan.id.is_some() {
            self.mark(plan.id.clone()).await?;
        }
        let timeout = plan.timeout.unwrap_or(self.script.timeout);
        let at_once = plan.timeout.unwrap_or_default();
        let done = match plan.action {
            Action::Sleep(duration) => self.sleep(duration).await,
            Action::Expect(expectations) => match plan.lasting {
                Some(lasting) => self.hold(expectations, at_once, lasting).await,
                None => self.expect(expectations, timeout).await.map(drop),
            },
            Action::Keep(expectations) => {
                let expectations = self.reach(expectations, at_once).await?.into_iter();
                self.invariants.extend(expectations.map(|expected| Invariant { id: plan.id.clone(), line, expected }));
                Ok(())
            }
            Action::Lift(id) => self.lift(|invariant| invariant.id.as_ref() == Some(&id)),
            Action::Apply(manifests) => self.apply(&manifests).await,
            Action::On(targets, deed) => {
                let fault = Some(plan.verb.as_str()).filter(|_| plan.is_fault);
                self.act(*targets, deed, timeout, plan.binding.as_deref(), fault).await
            }
        };
        judge_refusal(done, plan.refusal)?;
        self.settle().await
    }

    async fn mark(&mut self, id: Option<String>) -> Outcome {
        let samples = if self.script.reads_metrics { self.stage.metrics().await? } else { Samples::default() };
        self.record.marks.insert(id, Mark { occurrences: self.record.occurrences.len(), samples });
        Ok(())
    }

    fn lift(&mut self, is_meant: impl Fn(&Invariant) -> bool) -> Outcome {
        for invariant in self.invariants.extract_if(.., |it| is_meant(it)) {
            if let Some(spot) = invariant.expected.claim.blind_spot(&self.record) {
                return Err(Defeat::new(invariant.to_string(), waiting::unproven(&spot)));
            }
        }
        Ok(())
    }

    fn warn(&mut self, place: &str, warnings: Vec<String>) {
        self.warnings.extend(warnings.iter().map(|warning| format!("{place}: {warning}")));
    }

    /// That of the current step, or of `cluster` before the first.
    pub fn place(&self) -> String {
        format!(
            "{}:{}",
            self.script.file.display(),
            self.steps.last().and_then(|it| it.line).unwrap_or(self.script.line)
        )
    }

    pub fn out_of_time(&self, limit: Duration) -> Defeat {
        let expected = format!("an end within {} on the machine's clock (limits.wallTime)", duration(limit));
        Defeat::new(expected, format!("the cluster has only come to {}", duration(self.elapsed())))
    }
}

impl std::fmt::Display for Invariant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "after every write, by the invariant on line {}: {}", self.line, self.expected.text)
    }
}

fn judge_refusal(done: Outcome, phrases: Option<Vec<String>>) -> Outcome {
    let Some(phrases) = phrases else { return done };
    let expected = format!("a refusal that says {phrases:?}");
    match done {
        Ok(()) => Err(Defeat::new(expected, "it was accepted".to_owned())),
        Err(defeat) if !defeat.is_refusal => Err(defeat),
        Err(defeat) if phrases.iter().all(|phrase| defeat.seen.contains(phrase)) => Ok(()),
        Err(defeat) => Err(Defeat { expected, ..defeat }),
    }
}
