//! `coracle validate cluster`: kOps' checks, flags and output, for a live cluster or a dump.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use coracle_diagnose::{Report, Wanted, validate};
use coracle_model::time::parse_duration;

use super::source::Source;
use crate::terminal;

pub const EXAMPLES: &str = "Examples:
  coracle validate cluster --wait 5m --interval 1s      Until the groups, nodes and critical pods are well
  coracle validate cluster --context prod -o json
  coracle validate cluster --from kops-validate.log     What a -v=10 log saw, and why";

#[derive(clap::Args)]
pub struct Args {
    /// What to validate
    #[arg(value_parser = ["cluster"])]
    subject: String,
    /// The same as --name
    #[arg(conflicts_with_all = ["name", "dir"])]
    cluster: Option<String>,
    /// The form of the report
    #[arg(short, long, value_enum, default_value = "table")]
    output: Output,
    /// Keep trying for this long, such as 10m
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    wait: Option<Duration>,
    /// How many passes in a row it takes
    #[arg(long, default_value_t = 1)]
    count: u32,
    /// The pause between tries
    #[arg(long, default_value = "10s", value_parser = parse_duration, value_name = "DURATION")]
    interval: Duration,
    #[command(flatten, next_help_heading = "Which cluster")]
    source: Source,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Table,
    Json,
    Yaml,
}

/// Prints one report, the last. Progress goes to standard error.
pub fn run(mut args: Args) -> Result<ExitCode> {
    args.source.name = args.cluster.take().or(args.source.name);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (report, passed) = runtime.block_on(async {
        let reader = args.source.open().await?;
        ensure!(
            reader.is_live() || (args.wait.is_none() && args.count <= 1),
            "a file never changes: drop --wait and --count"
        );
        let (mut report, passed) =
            repeat(&args, async || Ok(validate(&reader.snapshot(Wanted::Validation).await?))).await?;
        if !report.failures.is_empty() {
            match reader.snapshot(Wanted::Everything).await {
                Ok(snapshot) => report.explain(snapshot),
                Err(error) => terminal::warn(error.context("cannot look for causes")),
            }
        }
        anyhow::Ok((report, passed))
    })?;
    let text = match args.output {
        Output::Table => report.to_string(),
        Output::Json => serde_json::to_string(&report)? + "\n",
        Output::Yaml => serde_saphyr::to_string(&report)?,
    };
    terminal::print(&text)?;
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The last report, and whether it completed `--count` passes in a row.
#[expect(clippy::disallowed_methods, reason = "a client of a live cluster waits in real time")]
async fn repeat(args: &Args, check: impl AsyncFn() -> Result<Report>) -> Result<(Report, bool)> {
    let wait = args.wait.filter(|wait| !wait.is_zero());
    let mut last = None;
    let tries = async {
        let mut passes = 0;
        loop {
            let outcome = last.insert(check().await);
            passes = if outcome.as_ref().is_ok_and(Report::is_healthy) { passes + 1 } else { 0 };
            if passes >= args.count.max(1) || (passes == 0 && wait.is_none()) {
                return passes > 0;
            }
            eprintln!("(will retry): {}", progress(outcome, passes, args.count));
            tokio::time::sleep(args.interval).await;
        }
    };
    let passed = tokio::time::timeout(wait.unwrap_or(Duration::MAX), tries).await.unwrap_or_else(|_| {
        eprintln!("wait time exceeded during validation");
        false
    });
    Ok((last.context("the cluster did not answer in time")??, passed))
}

fn progress(outcome: &Result<Report>, passes: u32, count: u32) -> String {
    match outcome {
        Err(error) => format!("{error:#}"),
        Ok(report) if report.is_healthy() => format!("cluster passed validation {passes} of {count} times in a row"),
        Ok(report) => {
            let failures = report.failures.iter().map(ToString::to_string);
            let first = failures.chain(report.gaps.iter().map(ToString::to_string)).next().unwrap_or_default();
            let ready = report.nodes.iter().filter(|node| node.status == "True").count();
            let more = report.failures.len().saturating_sub(1);
            let others = if more > 0 { format!(", and {more} more") } else { String::new() };
            format!("cluster not yet healthy, {ready} of {} nodes ready: {first}{others}", report.nodes.len())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use clap::{Args as _, Command, FromArgMatches};
    use coracle_diagnose::Snapshot;

    use super::*;

    /// Plays a script of passes (`+`), failures (`-`) and errors (`!`), after which the cluster never answers.
    /// Returns the verdict and the part of the script that was not needed.
    async fn play(flags: &str, script: &str) -> (Option<bool>, String) {
        let line = format!("validate cluster --interval 0 {flags}");
        let matches = Args::augment_args(Command::new("validate")).get_matches_from(line.split_whitespace());
        let script = RefCell::new(script.chars());
        let check = async || {
            let step = script.borrow_mut().next();
            let mut snapshot = Snapshot::new("shop", Default::default());
            match step {
                Some('+') => snapshot = Snapshot::whole("shop", snapshot.taken, []),
                Some('-') => {}
                Some(_) => anyhow::bail!("unreachable cluster"),
                None => std::future::pending().await,
            }
            Ok(validate(&snapshot))
        };
        let verdict = repeat(&Args::from_arg_matches(&matches).unwrap(), check).await.ok().map(|(_, passed)| passed);
        (verdict, script.into_inner().collect())
    }

    #[tokio::test]
    async fn without_a_wait_the_first_setback_is_final() {
        assert_eq!(play("", "++").await, (Some(true), "+".to_owned()));
        assert_eq!(play("--wait 0", "!+").await, (None, "+".to_owned()));
        assert_eq!(play("--count 3", "+-+").await, (Some(false), "+".to_owned()));
    }

    #[tokio::test]
    async fn a_setback_restarts_the_count() {
        assert_eq!(play("--wait 1h --count 2", "+-+!++-").await, (Some(true), "-".to_owned()));
    }

    #[tokio::test]
    async fn the_wait_also_ends_a_request_that_hangs() {
        assert_eq!(play("--wait 1ms", "").await.0, None);
        assert_eq!(play("--wait 1ms --count 2", "+").await.0, Some(false));
    }
}
