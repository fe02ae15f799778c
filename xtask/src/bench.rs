//! `cargo xtask bench`: the same work given to coracle and to upstream, in one run.

mod binding;
mod dump;
mod explaining;
mod load;
mod planning;
mod playing;
mod pods;
mod requests;
mod resetting;
mod scaling;
mod server;
mod table;
mod twinning;
mod writes;

use std::{env, os::unix::process::CommandExt, path::PathBuf, process::Command, time::Duration};

use anyhow::{Context, Result};
use clap::{ValueEnum, value_parser};

use crate::{cargo, enclosure, upstream::Binaries};
use binding::Workload;
use server::{Nodes, Program};
use table::{Figures, Row};

#[derive(clap::Args)]
#[command(after_help = "Both sides keep their data in $TMPDIR. On a tmpfs no write is durable: point it at a disk.")]
pub struct Args {
    /// The work to measure [default: all]
    #[arg(value_enum)]
    work: Vec<Work>,
    /// Measure one side only
    #[arg(long, value_enum, value_name = "SIDE")]
    only: Option<Side>,
    /// Measure this coracle, instead of building one
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// How many starts to take the median of
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..=1_000))]
    starts: u32,
    /// How many Node objects to schedule to
    #[arg(long, default_value_t = 1_000, value_parser = value_parser!(u32).range(1..=10_000))]
    nodes: u32,
    /// How many pods to bind
    #[arg(long, default_value_t = 5_000, value_parser = value_parser!(u32).range(1..=200_000))]
    pods: u32,
    /// How many ConfigMaps to create
    #[arg(long, default_value_t = 20_000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    writes: u32,
    /// How many simulated nodes the clusters of `scale` have
    #[arg(long, value_delimiter = ',', default_value = "500,5000", value_parser = value_parser!(u32).range(100..=10_000))]
    sizes: Vec<u32>,
    /// How long a new cluster rests before it is measured, so that its start does not count twice
    #[arg(long, default_value_t = 10, value_name = "SECONDS")]
    rest: u16,
    /// Skip the release build of the load generator, which then understates a fast server
    #[arg(long)]
    unoptimised: bool,
    /// Measure one side's real pods in the enclosure that has been made for that, and print the figures as JSON
    #[arg(long, hide = true, requires = "only")]
    enclosed: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Work {
    /// Start until ready
    Start,
    /// Memory at rest
    Idle,
    /// Binding the pods of a Deployment, memory after that, and listing them
    Bind,
    /// Binding pods that have topology spread and anti-affinity
    Spread,
    /// Durable creates
    Write,
    /// One write that reaches many watchers
    Watch,
    /// Server-side apply
    Apply,
    /// Real pods from their creation to Running, and their node's memory. It needs root, and containerd for upstream
    Pods,
    /// Planning a scale-up, in this process. Upstream has no counterpart
    ScaleUp,
    /// Planning a scale-down, likewise
    ScaleDown,
    /// `coracle why` on a large dump, and on a tenth of it. Upstream has no counterpart
    Why,
    /// `coracle up --from` on that large dump, likewise
    Twin,
    /// `coracle test` on twelve hours of a cluster with churn, likewise
    Play,
    /// `coracle reset`, and `coracle clock advance` by a day, likewise
    Reset,
    /// Whole clusters up to upstream's stated limit, likewise
    Scale,
}

impl Args {
    fn wants(&self, work: Work) -> bool {
        self.work.is_empty() || self.work.contains(&work)
    }

    fn binary(&self) -> Result<PathBuf> {
        self.binary.clone().map_or_else(|| cargo::program("coracle", "release"), Ok)
    }

    fn program(&self, side: Side) -> Result<Program> {
        Ok(match side {
            Side::Coracle => Program::Coracle(self.binary()?),
            Side::Upstream => Program::Upstream(Binaries::find_or_install()?),
        })
    }

    fn needs_servers(&self) -> bool {
        self.work.is_empty()
            || self.work.iter().any(|work| {
                !matches!(
                    work,
                    Work::ScaleUp | Work::ScaleDown | Work::Why | Work::Twin | Work::Play | Work::Reset | Work::Scale
                )
            })
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Side {
    Coracle,
    Upstream,
}

pub async fn run(args: Args) -> Result<()> {
    if cfg!(debug_assertions) && !args.unoptimised {
        // The flag ends the recursion even where the release profile keeps debug assertions.
        let error =
            Command::new(cargo::program("xtask", "release")?).args(env::args_os().skip(1)).arg("--unoptimised").exec();
        return Err(error).context("running the optimised load generator");
    }
    if let Some(side) = args.only.filter(|_| args.enclosed) {
        println!("{}", serde_json::to_string(&pods::measure_here(&args.program(side)?, &args).await?)?);
        return Ok(());
    }
    binding::ensure_room(args.nodes, args.pods)?;
    let (mut coracle, mut upstream, mut notes) = (Figures::new(), Figures::new(), String::new());
    let wants_pods = match enclosure::ensure_possible() {
        Err(error) if args.work.contains(&Work::Pods) => return Err(error),
        Err(error) if args.work.is_empty() => {
            notes = format!("\nNo pods were run, since {error}\n");
            false
        }
        _ => args.wants(Work::Pods),
    };
    if args.only != Some(Side::Upstream) && args.needs_servers() {
        let program = args.program(Side::Coracle)?;
        coracle = measure(&program, &args).await.context("measuring coracle")?;
        if wants_pods {
            coracle.extend(pods::measure(&program, &args).await.context("measuring coracle's pods")?);
        }
    }
    if args.only != Some(Side::Upstream) && args.wants(Work::Why) {
        for nodes in [explaining::NODES / 10, explaining::NODES] {
            let (time, peak) = explaining::measure(&args.binary()?, nodes).await?;
            coracle.extend([(Row::Why { nodes }, time.as_secs_f64() * 1e3), (Row::WhyMemory { nodes }, peak)]);
        }
    }
    if args.only != Some(Side::Upstream) && args.wants(Work::Twin) {
        let (time, peak) = twinning::measure(&args.binary()?).await?;
        coracle.extend([(Row::Twin, time.as_secs_f64() * 1e3), (Row::TwinMemory, peak)]);
    }
    if args.only != Some(Side::Upstream) && args.wants(Work::Play) {
        coracle.insert(Row::Play, playing::measure(&args.binary()?).await?.as_secs_f64() * 1e3);
    }
    if args.only != Some(Side::Upstream) && args.wants(Work::Reset) {
        coracle.insert(Row::Reset, resetting::reset(&args.binary()?).await?.as_secs_f64() * 1e3);
        coracle.insert(Row::Advance, resetting::advance_a_day(&args.binary()?).await?.as_secs_f64() * 1e3);
    }
    if args.only != Some(Side::Upstream) && args.wants(Work::ScaleUp) {
        coracle.insert(Row::ScaleUp, planning::scale_up()?.as_secs_f64() * 1e3);
    }
    if args.only != Some(Side::Upstream) && args.wants(Work::ScaleDown) {
        coracle.insert(Row::ScaleDown, planning::scale_down()?.as_secs_f64() * 1e3);
    }
    if args.only != Some(Side::Coracle) && args.needs_servers() {
        let program = args.program(Side::Upstream)?;
        upstream = measure(&program, &args).await.context("measuring upstream")?;
        if wants_pods {
            match pods::measure(&program, &args).await {
                Ok(figures) => upstream.extend(figures),
                Err(error) => {
                    notes =
                        format!("\nUpstream's kubelet could not run: {error:#}\n{}\n", pods::baseline(&coracle, &args));
                }
            }
        }
    }
    if args.work != [Work::Scale] {
        println!("{}{notes}", table::render(&coracle, &upstream, &args)?);
    }
    if args.only != Some(Side::Upstream) && args.wants(Work::Scale) {
        print!("{}", scaling::table(&args.binary()?, &args.sizes).await?);
    }
    Ok(())
}

/// Gives each piece of work a new cluster, and runs one cluster at a time.
async fn measure(program: &Program, args: &Args) -> Result<Figures> {
    let wanted = |work| args.wants(work);
    let rested = async |nodes| {
        let server = program.start(nodes).await?;
        tokio::time::sleep(Duration::from_secs(args.rest.into())).await;
        anyhow::Ok(server)
    };
    let mut figures = Figures::new();
    let mut record = |row: Row, value: f64| {
        eprintln!("{program}: {}: {}", row.title(args), row.show(value));
        figures.insert(row, value);
    };
    if wanted(Work::Start) {
        let mut times = Vec::new();
        for _ in 0..args.starts {
            times.push(program.time_start().await?);
        }
        times.sort();
        record(Row::Start, times[times.len() / 2].as_secs_f64() * 1e3);
    }
    if wanted(Work::Idle) {
        let server = rested(Nodes::Default).await?;
        record(Row::IdleMemory, server.resident_megabytes()?);
    }
    if wanted(Work::Bind) {
        let server = rested(Nodes::None).await?;
        let time = binding::time(&server.client()?, args.nodes, Workload::Plain { pods: args.pods }).await?;
        record(Row::Binding, f64::from(args.pods) / time.as_secs_f64());
        record(Row::LoadedMemory, server.resident_megabytes()?);
        record(Row::Listing, requests::time_list(&server.client()?, args.pods).await?.as_secs_f64() * 1e3);
    }
    if wanted(Work::Spread) {
        let (server, workload) = (rested(Nodes::None).await?, Workload::Spread { replicas: args.nodes });
        let time = binding::time(&server.client()?, args.nodes, workload).await?;
        record(Row::Spreading, f64::from(workload.pods()) / time.as_secs_f64());
    }
    if wanted(Work::Write) {
        let server = rested(Nodes::Default).await?;
        let time = writes::time(&server.client()?, args.writes).await?;
        record(Row::Writes, f64::from(args.writes) / time.as_secs_f64());
    }
    if wanted(Work::Watch) {
        for connections in requests::WATCHERS_CONNECTIONS {
            let server = rested(Nodes::Default).await?;
            let time = requests::time_fan_out(&server.client()?, connections).await?;
            record(Row::FanOut { connections }, time.as_secs_f64() * 1e3);
        }
    }
    if wanted(Work::Apply) {
        let server = rested(Nodes::Default).await?;
        record(Row::Applies, requests::rate_of_applies(&server.client()?).await?);
    }
    Ok(figures)
}
