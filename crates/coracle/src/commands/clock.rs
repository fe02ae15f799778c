//! `coracle clock`: the time of the cluster in a kubeconfig.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use coracle_model::time;
use coracle_server::controls::{CLOCK, Reading};
use http::Method;
use indicatif::ProgressBar;

use super::node::ClusterChoice;

pub const EXAMPLES: &str = "Examples:
  coracle clock                  Show the cluster's time
  coracle clock advance 20m      CronJobs run, and idle nodes go
  coracle clock advance 1d12h";

const DAY_SECONDS: u64 = 24 * 3600;
const REDRAW: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    cluster: ClusterChoice,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Play this much time at once, firing every timer in order. Ctrl-C stops the clock where it has got to
    #[command(after_help = "Example:\n  coracle clock advance 20m")]
    Advance {
        /// Such as 90s, 20m, 1h30m or 7d; at most 31d
        #[arg(value_parser = parse_duration, allow_hyphen_values = true)]
        duration: Duration,
        #[command(flatten)]
        cluster: ClusterChoice,
    },
}

pub fn run(Args { action, cluster }: Args) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let Reading { now, offset_seconds } = runtime.block_on(async {
        match action {
            None => cluster.own_routes().await?.ask(Method::GET, CLOCK, None).await,
            Some(Action::Advance { duration, cluster: later }) => match (cluster.is_given(), later.is_given()) {
                (true, true) => bail!("choose the cluster before `advance` or after it, not both"),
                (true, false) => advance(duration, cluster).await,
                (false, _) => advance(duration, later).await,
            },
        }
    })?;
    let offset = match Duration::try_from_secs_f64(offset_seconds)? {
        Duration::ZERO => "the same as its machine's".to_owned(),
        offset => format!("{} ahead of its machine's", spell(offset)),
    };
    writeln!(io::stdout(), "The cluster's time is {}, {offset}.", time::format(now))?;
    Ok(ExitCode::SUCCESS)
}

async fn advance(duration: Duration, cluster: ClusterChoice) -> Result<Reading> {
    let mut routes = cluster.own_routes().await?;
    let spinner = ProgressBar::new_spinner().with_message(format!("Playing {}", spell(duration)));
    spinner.enable_steady_tick(REDRAW);
    let seconds = format!("{}.{:09}s", duration.as_secs(), duration.subsec_nanos());
    let reading = routes.ask(Method::POST, CLOCK, Some(("advance", &seconds))).await;
    spinner.finish_and_clear();
    reading
}

/// As elsewhere, and with days of 24 hours too.
fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    if text.starts_with('-') && !text.starts_with("--") {
        return Err("the clock only goes forwards");
    }
    let parse = || {
        let (days, rest) = text.split_once('d').unwrap_or(("0", text));
        let rest =
            if rest.is_empty() && !text.is_empty() { Duration::ZERO } else { time::parse_duration(rest).ok()? };
        rest.checked_add(Duration::from_secs(u64::from(days.parse::<u32>().ok()?) * DAY_SECONDS))
    };
    parse().ok_or("write it like 90s, 20m, 1h30m or 7d")
}

/// To the millisecond, as [`parse_duration`] reads it.
fn spell(duration: Duration) -> String {
    let (seconds, millis) = (duration.as_secs(), duration.subsec_millis().into());
    let counts = [seconds / DAY_SECONDS, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60, millis];
    let parts = counts.into_iter().zip(["d", "h", "m", "s", "ms"]).filter(|(count, _)| *count > 0);
    let text: String = parts.map(|(count, unit)| format!("{count}{unit}")).collect();
    if text.is_empty() { "0s".to_owned() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_may_have_days_and_are_spelt_as_they_are_read() {
        for text in ["0s", "20m", "7d", "1d12h", "1h30m5s250ms"] {
            assert_eq!(spell(parse_duration(text).unwrap()), text);
        }
        for text in ["", "20", "d", "1.5d", "-1h", "1d-1h", "1h1d", "soon", "99999999999d"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
