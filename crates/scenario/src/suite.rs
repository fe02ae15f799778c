//! Plays many scenarios, each under one seed or several.

use std::fs::{self, File};
use std::io;
use std::num::NonZero;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use coracle_model::time::Timestamp;
use coracle_report::{Outcome, Run, Test};
use parking_lot::Mutex;

use crate::performance::{Performance, Played};
use crate::script::{self, Draft, Script};
use crate::site::Site;
use crate::stage::Remote;
use crate::{Error, Options, Progress};

/// The futures of a debug build are deep.
const STACK_BYTES: usize = 16 << 20;

/// The runs of one scenario.
#[derive(Default)]
struct Runs {
    /// That of the lowest seed that has failed, or else of the lowest seed.
    told: Option<(u64, Played)>,
    over: u64,
    wall_time: Duration,
}

struct Suite<'a> {
    options: &'a Options,
    progress: &'a dyn Progress,
    scripts: Vec<(Script, Mutex<Runs>)>,
    skipped: Vec<Test>,
}

/// Checks every scenario, and then plays them. One that fails is in the run, and is no error.
#[expect(clippy::disallowed_methods, reason = "a report says when it was made, and how long that took")]
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Run, Error> {
    let (started, clock) = (Timestamp::now(), Instant::now());
    let (suite, trace) = match &options.kubeconfig {
        None => {
            let (suite, trace) = Suite::load(options, progress, &Site::simulated())?;
            suite.play_in_parallel()?;
            (suite, trace)
        }
        Some(kubeconfig) => tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let remote = Remote::open(kubeconfig, options.context.as_deref()).await?;
            let (suite, trace) = Suite::load(options, progress, &remote.site().await?)?;
            suite.play_live(&remote).await?;
            Ok::<_, Error>((suite, trace))
        })?,
    };
    let seeds = (options.seeds.get() > 1).then(|| ("Seeds".to_owned(), options.seeds.to_string()));
    Ok(Run {
        name: "scenarios".to_owned(),
        started: Some(started),
        seed: Some(options.seed),
        properties: seeds.into_iter().collect(),
        tests: suite.into_tests(trace)?,
        wall_time: Some(clock.elapsed()),
        ..Run::default()
    })
}

impl<'a> Suite<'a> {
    /// With the trace's file, which is made now so that a bad path costs no run.
    fn load(options: &'a Options, progress: &'a dyn Progress, site: &Site) -> Result<(Self, Option<File>), Error> {
        let (mut complaints, mut scripts, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
        for draft in script::find(&options.paths, &mut complaints) {
            if let Some(reason) = exclusion(&draft, options) {
                let (suite, name) = (draft.file.display().to_string(), draft.name().to_owned());
                skipped.push(Test { suite, name, outcome: Outcome::Skipped(reason.to_owned()), ..Test::default() });
                continue;
            }
            match draft.finish(site) {
                Ok(script) => scripts.push((script, Mutex::default())),
                Err(found) => complaints.extend(found),
            }
        }
        if !complaints.is_empty() {
            complaints.dedup();
            return Err(Error::Invalid(complaints.join("\n")));
        } else if scripts.is_empty() {
            return Err(Error::NoneChosen(skipped.len()));
        }
        let create = |path: &Path| {
            let file = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(path));
            file.map_err(|cause| Error::Trace { path: path.into(), cause })
        };
        let trace = options.trace.as_deref().map(create).transpose()?;
        progress.planned((scripts.len() as u64).saturating_mul(options.seeds.get().into()));
        Ok((Self { options, progress, scripts, skipped }, trace))
    }

    /// The runs in order, with all the seeds of a scenario together.
    fn nth(&self, number: usize) -> Option<(Performance<'_>, &Mutex<Runs>)> {
        let seeds = self.options.seeds.get() as usize;
        let (script, runs) = self.scripts.get(number / seeds)?;
        let seed = self.options.seed.saturating_add((number % seeds) as u64);
        Some((Performance { script, options: self.options, seed }, runs))
    }

    fn play_in_parallel(&self) -> io::Result<()> {
        let next = AtomicUsize::new(0);
        let work = || {
            while let Some((performance, runs)) = self.nth(next.fetch_add(1, Ordering::SeqCst)) {
                let is_needed = !runs.lock().has_failed_before(performance.seed);
                self.note(runs, performance.seed, is_needed.then(|| performance.in_virtual_time()).transpose()?);
            }
            Ok(())
        };
        let jobs = self.options.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZero::get);
        std::thread::scope(|scope| {
            let spawn = |_| std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
            let workers =
                (0..jobs).take_while(|it| self.nth(*it).is_some()).map(spawn).collect::<io::Result<Vec<_>>>()?;
            workers.into_iter().try_for_each(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    async fn play_live(&self, remote: &Remote) -> Result<(), Error> {
        for (performance, runs) in (0..).map_while(|number| self.nth(number)) {
            if runs.lock().has_failed_before(performance.seed) {
                self.note(runs, performance.seed, None);
                continue;
            }
            let (played, is_interrupted) = Box::pin(performance.in_real_time(remote)).await?;
            if is_interrupted {
                return Err(Error::Interrupted(played.warnings));
            }
            self.note(runs, performance.seed, Some(played));
        }
        Ok(())
    }

    /// `played` is absent where a lower seed has failed already.
    fn note(&self, runs: &Mutex<Runs>, seed: u64, played: Option<Played>) {
        let mut runs = runs.lock();
        played.into_iter().for_each(|played| runs.add(seed, played));
        runs.over += 1;
        self.progress.advanced();
        let Runs { told, over, wall_time } = &mut *runs;
        if let Some((seed, played)) = told.as_mut().filter(|_| *over == u64::from(self.options.seeds.get())) {
            played.test.wall_time = *wall_time;
            self.progress.finished(&played.test, *seed, &played.warnings);
        }
    }

    fn into_tests(self, mut trace: Option<File>) -> io::Result<Vec<Test>> {
        let mut tests = Vec::new();
        for (_, played) in self.scripts.into_iter().filter_map(|(_, runs)| runs.into_inner().told) {
            if let Some((whole, part)) = trace.as_mut().zip(played.trace) {
                io::copy(&mut File::open(&part)?, whole)?;
            }
            tests.push(played.test);
        }
        tests.extend(self.skipped);
        Ok(tests)
    }
}

impl Runs {
    fn has_failed_before(&self, seed: u64) -> bool {
        self.told.as_ref().is_some_and(|(told, played)| *told < seed && played.test.outcome.failure().is_some())
    }

    fn add(&mut self, seed: u64, played: Played) {
        self.wall_time += played.test.wall_time;
        let rank = |(seed, played): &(u64, Played)| (played.test.outcome.failure().is_none(), *seed);
        self.told = self.told.take().into_iter().chain([(seed, played)]).min_by_key(rank);
    }
}

fn exclusion(draft: &Draft, options: &Options) -> Option<&'static str> {
    let matches =
        |pattern: &regex::Regex| pattern.is_match(draft.name()) || pattern.is_match(&draft.file.to_string_lossy());
    if options.focus.as_ref().is_some_and(|focus| !matches(focus)) {
        return Some("--focus does not match it");
    }
    options.skip.as_ref().is_some_and(matches).then_some("--skip matches it")
}
