//! `coracle test`: plays scenarios.

use std::io::{self, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Result;
use coracle_report::{Test, duration, write_junit, write_page};
use coracle_scenario::{Options, Printout, Progress, json_schema, printable};
use indicatif::{ProgressBar, ProgressStyle};
use regex::Regex;

use crate::terminal;

pub const EXAMPLES: &str = "Examples:
  coracle test scenarios/                       Each on a fresh cluster, in virtual time
  coracle test scenarios/ --seeds 100           Other orders, delays and fault times
  coracle test zone.yaml --seed 7 --trace writes.jsonl --report site
  coracle test smoke.yaml --kubeconfig ~/.kube/config

A scenario:
  scenario: The shop outlives a node
  cluster: {nodes: 3, apply: shop.yaml}
  steps:
    - kill: {hosting: {selector: app=shop}, limit: 1}
    - sleep: 10m
    - assert: {kind: Pod, selector: app=shop, ready: true, count: 4}";

#[derive(clap::Args)]
pub struct Args {
    /// Scenario files, or folders that are searched for them
    #[arg(value_name = "PATH", required_unless_present = "schema")]
    paths: Vec<PathBuf>,
    /// Play only the scenarios whose name or file matches
    #[arg(long, value_name = "REGEX")]
    focus: Option<Regex>,
    /// Leave out the scenarios whose name or file matches
    #[arg(long, value_name = "REGEX")]
    skip: Option<Regex>,
    /// What fixes every name, order and delay. Any but 0 also shifts the times of faults
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// Play each scenario under this many seeds, from --seed on, until one fails
    #[arg(long, default_value = "1", value_name = "N")]
    seeds: NonZero<u32>,
    /// How many run at once [default: one for each core]
    #[arg(long, short, value_name = "N", conflicts_with = "kubeconfig")]
    jobs: Option<NonZero<usize>>,
    /// Write the results as JUnit
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write each step and each write as a line of JSON
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Write an HTML report into this folder
    #[arg(long, value_name = "FOLDER")]
    report: Option<PathBuf>,
    /// Play on this live cluster, in real time and one after another. $KUBECONFIG is never used
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context in it [default: the current one]
    #[arg(long, requires = "kubeconfig")]
    context: Option<String>,
    /// Print the JSON Schema of a scenario, for editors
    #[arg(long, exclusive = true)]
    schema: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Args { paths, focus, skip, seed, seeds, jobs, junit, trace, report, kubeconfig, context, schema } = args;
    if schema {
        io::stdout().write_all(json_schema().as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    let options = Options { paths, focus, skip, seed, seeds, jobs, trace, kubeconfig, context };
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} runs, {elapsed}")?;
    let terminal = Terminal { bar: ProgressBar::no_length().with_style(style), seeds: seeds.get() };
    let outcome = coracle_scenario::run(&options, &terminal);
    terminal.bar.finish_and_clear();
    let mut run = outcome?;

    let mut summary = String::new();
    summary
        .extend(run.tests.iter().filter(|it| it.outcome.failure().is_some()).map(|it| format!("\n{}", Printout(it))));
    summary += &format!("\n{} in {}", run.counts(), duration(run.wall_time.unwrap_or_default()));
    // The files are written even if nobody reads on.
    let printed = terminal::print(&(summary + "\n"));
    if junit.is_some() || report.is_some() {
        run.revision = options.paths.first().and_then(|path| revision(path));
    }
    junit.map_or(Ok(()), |path| write_junit(&run, &path))?;
    if let Some(folder) = report {
        let page = write_page(std::slice::from_ref(&run), &folder)?;
        writeln!(io::stdout(), "Wrote {}", page.display())?;
    }
    printed?;
    Ok(if run.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The commit of the repository that `path` is in, if it is in one.
fn revision(path: &Path) -> Option<String> {
    let folder = path.canonicalize().ok()?.ancestors().find(|it| it.is_dir())?.to_owned();
    let output = Command::new("git").args(["rev-parse", "--short", "HEAD"]).current_dir(folder).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// A line for each scenario, and on a terminal a bar below them.
struct Terminal {
    bar: ProgressBar,
    seeds: u32,
}

impl Progress for Terminal {
    fn planned(&self, runs: u64) {
        self.bar.set_length(runs);
        self.bar.tick();
    }

    fn advanced(&self) {
        self.bar.inc(1);
    }

    fn finished(&self, test: &Test, seed: u64, warnings: &[String]) {
        let has_failed = test.outcome.failure().is_some();
        let extent = match (self.seeds, test.virtual_time) {
            (1, Some(time)) => format!("{} in ", duration(time)),
            (1, None) => String::new(),
            _ if has_failed => format!("seed {seed}, after "),
            (seeds, _) => format!("{seeds} seeds in "),
        };
        let mark = if has_failed { "FAIL" } else { "ok  " };
        let mut lines = format!("{mark} {}: {} ({extent}{})\n", test.suite, test.name, duration(test.wall_time));
        lines.extend(warnings.iter().map(|warning| format!("     warning: {warning}\n")));
        // A reader that has gone is noticed at the end.
        _ = self.bar.suspend(|| terminal::print(&printable(&lines)));
    }
}
