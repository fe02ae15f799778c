//! One run of one scenario, from its cluster's start to its result.

use std::io;
use std::time::{Duration, Instant};

use coracle_model::World;
use coracle_report::{Failure, Outcome, Step, StepOutcome, Test};
use serde_json::json;
use tempfile::TempPath;
use tokio::sync::mpsc::unbounded_channel;

use crate::claim::Need;
use crate::plan::Plan;
use crate::player::{Defeat, Player};
use crate::script::Script;
use crate::stage::{Live, Remote, Simulated, Stage};
use crate::trace::Trace;
use crate::{Options, evidence};

const WALL_TIME: Duration = Duration::from_secs(300);

pub struct Performance<'a> {
    pub script: &'a Script,
    pub options: &'a Options,
    pub seed: u64,
}

pub struct Played {
    pub test: Test,
    pub warnings: Vec<String>,
    pub trace: Option<TempPath>,
}

#[expect(clippy::disallowed_methods, reason = "this is the time that a run takes, which it never sees")]
impl Performance<'_> {
    /// On a runtime of its own, with one thread: that is what lets the seed fix every write.
    pub fn in_virtual_time(&self) -> io::Result<Played> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        // tokio's budget would leave a write unheard while the clock moves on.
        runtime.block_on(tokio::task::unconstrained(async {
            let (started, world) = (Instant::now(), World::simulated(self.seed));
            let played = self.simulate(&world, started).await;
            world.stop().await;
            played
        }))
    }

    async fn simulate(&self, world: &World, started: Instant) -> io::Result<Played> {
        let (sender, writes) = unbounded_channel();
        let stage = match Simulated::start(world, self.script, sender).await {
            Ok(stage) => stage,
            Err(error) => {
                let place = format!("{}:{}", self.script.file.display(), self.script.line);
                let defeat = Defeat::new("that the cluster starts", error.to_string());
                let test = self.test(Some(self.failure(&defeat, place, Failure::default())), Vec::new(), started);
                return Ok(Played { test, warnings: Vec::new(), trace: None });
            }
        };
        let mut player = Player::new(&stage, self.script, writes, self.seed, self.trace());
        player.warnings.clone_from(&stage.0.warnings);
        let limit = self.script.limits.wall_time.map_or(WALL_TIME, |it| it.0);
        let outcome = tokio::time::timeout(limit, player.play()).await;
        let defeat = outcome.unwrap_or_else(|_| Err(player.out_of_time(limit))).err();
        let virtual_time = Some(player.elapsed());
        let played = self.conclude(player, defeat, started).await?;
        Ok(Played { test: Test { virtual_time, ..played.test }, ..played })
    }

    /// Also says whether the user has interrupted it. It cleans up even then.
    pub async fn in_real_time(&self, remote: &Remote) -> io::Result<(Played, bool)> {
        let (started, world, (sender, writes)) = (Instant::now(), World::real(), unbounded_channel());
        let stage = Live::new(remote, &self.script.library.site, world.clone(), sender);
        let mut player = Player::new(&stage, self.script, writes, self.seed, self.trace());
        let play = async {
            player.set_up().await?;
            player.play().await
        };
        let (defeat, is_interrupted) = tokio::select! {
            biased;
            Ok(()) = tokio::signal::ctrl_c() => (Some(Defeat::new("its end", "it was interrupted".to_owned())), true),
            outcome = tokio::task::unconstrained(play) => (outcome.err(), false),
        };
        let played = self.conclude(player, defeat, started).await;
        let (left, is_interrupted) = tokio::select! {
            biased;
            Ok(()) = tokio::signal::ctrl_c() => (vec!["the clean-up was interrupted".to_owned()], true),
            left = stage.clean_up() => (left, is_interrupted),
        };
        world.stop().await;
        played.map(|played| (Played { warnings: [played.warnings, left].concat(), ..played }, is_interrupted))
    }

    fn trace(&self) -> Option<Trace> {
        self.options.trace.as_ref().map(|_| Trace::start(&json!({"scenario": self.script.name, "seed": self.seed})))
    }

    async fn conclude(
        &self,
        player: Player<'_, impl Stage>,
        defeat: Option<Defeat>,
        started: Instant,
    ) -> io::Result<Played> {
        let mut failure = None;
        if let Some(defeat) = defeat {
            // A cluster that cannot be read is the failure itself.
            let snapshot = player.stage.snapshot(Need::Everything, &player.record).await.ok();
            let causes = snapshot.map(|it| evidence::causes(it, defeat.suspects.clone())).unwrap_or_default();
            failure =
                Some(self.failure(&defeat, player.place(), Failure { causes, ..evidence::state(&player.record) }));
        }
        let test = Test { timeline: player.record.timeline, ..self.test(failure, player.steps, started) };
        let mut warnings = player.warnings;
        warnings.sort();
        warnings.dedup();
        Ok(Played { test, warnings, trace: player.trace.map(Trace::finish).transpose()? })
    }

    fn failure(&self, defeat: &Defeat, place: String, evidence: Failure) -> Failure {
        let message = format!("expected {}\nseen     {}", defeat.expected, defeat.seen.replace('\n', "\n         "));
        Failure { message, place: Some(place), rerun: Some(self.rerun()), ..evidence }
    }

    fn test(&self, failure: Option<Failure>, mut steps: Vec<Step>, started: Instant) -> Test {
        steps.last_mut().filter(|_| failure.is_some()).into_iter().for_each(|step| step.outcome = StepOutcome::Failed);
        let unreached = self.script.steps.iter().skip(steps.len()).map(|cue| Step {
            text: Plan::text_of(&cue.value, &cue.outline),
            line: Some(cue.line()),
            at: None,
            outcome: StepOutcome::NotReached,
        });
        steps.extend(unreached);
        Test {
            suite: self.script.file.display().to_string(),
            name: self.script.name.clone(),
            outcome: failure.map_or(Outcome::Passed, |failure| Outcome::Failed(Box::new(failure))),
            wall_time: started.elapsed(),
            steps,
            ..Test::default()
        }
    }

    fn rerun(&self) -> String {
        let (file, options) = (self.script.file.display().to_string(), self.options);
        let flags = [
            ("--focus", (!self.script.is_alone_in_file).then(|| format!("^{}$", regex::escape(&self.script.name)))),
            ("--seed", Some(self.seed.to_string())),
            ("--kubeconfig", options.kubeconfig.as_ref().map(|path| path.display().to_string())),
            ("--context", options.context.clone()),
        ];
        let file = if file.starts_with('-') { format!("./{file}") } else { file };
        let flags = flags.iter().filter_map(|(flag, value)| Some([*flag, value.as_deref()?])).flatten();
        Vec::from_iter(["coracle", "test", &file].into_iter().chain(flags).map(quoted)).join(" ")
    }
}

/// For a POSIX shell.
fn quoted(word: &str) -> String {
    let is_plain = word.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_./=:,".contains(&it));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
