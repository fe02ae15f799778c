//! `cargo xtask interop`: named cases that drive the real kubectl, each against a new cluster.

mod access;
mod aggregation;
mod api;
mod apply;
mod autoscaling;
mod bad_input;
mod browser;
mod clock;
mod comparisons;
mod consistency;
mod conversion;
mod custom;
mod durability;
mod envtest;
mod etcd;
mod expect;
mod faults;
mod images;
mod kops;
mod kops_manifests;
mod kubectl;
mod lifecycle;
mod local_nodes;
mod manual;
mod mock;
mod moto;
mod openid;
mod overload;
mod parity;
mod reads;
mod report;
mod reset;
mod scenarios;
mod shop;
mod simulated_backends;
mod simulated_pods;
mod snapshots;
mod twins;
mod upstream_components;
mod validation;
mod webhooks;
mod why;
mod workloads;

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tempfile::TempDir;

use crate::{
    cargo, enclosure, isolation, poll,
    sandbox::Sandbox,
    upstream::{Binaries, Upstream},
};
use kubectl::Kubectl;

#[derive(clap::Args)]
pub struct Args {
    /// Run the cases whose names contain this
    #[arg(default_value = "", hide_default_value = true)]
    filter: String,
    /// Test this coracle, instead of building one
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Run the cases that need no nodes against upstream, to show that they expect the right thing
    #[arg(long, conflicts_with = "binary")]
    upstream: bool,
    /// Run just this case, for which namespaces have been made already
    #[arg(long, hide = true, value_name = "CASE")]
    inside_namespace: Option<String>,
}

struct Case {
    name: &'static str,
    body: Body,
}

enum Body {
    /// Holds for any Kubernetes control plane. The runner starts one.
    Portable(for<'a> fn(&'a Kubectl) -> LocalBoxFuture<'a, Result<()>>),
    /// Gets an empty sandbox, and starts coracle itself.
    Coracle(for<'a> fn(&'a Sandbox, &'a Kubectl) -> LocalBoxFuture<'a, Result<()>>),
}

/// Lists async functions as cases named after them. One left out of its list is reported as dead code.
macro_rules! cases {
    (portable: $($function:ident),+ $(,)?) => {
        &[$(super::Case {
            name: concat!(module_path!(), "::", stringify!($function)),
            body: super::Body::Portable(|kubectl| Box::pin($function(kubectl))),
        }),+]
    };
    ($($function:ident),+ $(,)?) => {
        &[$(super::Case {
            name: concat!(module_path!(), "::", stringify!($function)),
            body: super::Body::Coracle(|sandbox, kubectl| Box::pin($function(sandbox, kubectl))),
        }),+]
    };
}
use cases;

impl Case {
    fn short_name(&self) -> &'static str {
        self.name.trim_start_matches(concat!(module_path!(), "::"))
    }

    /// [`Self::run_here`] in a network namespace of its own.
    fn run_isolated(&self, binary: Option<&Path>) -> Result<()> {
        let mut command = isolation::this_program()?;
        command.args(["interop", "--inside-namespace", self.name]);
        match binary {
            Some(binary) => command.arg("--binary").arg(binary),
            None => command.arg("--upstream"),
        };
        let output = command.output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
        Ok(())
    }

    /// [`Self::run_here`] in an enclosure of its own.
    async fn run_enclosed(&self, binary: &Path) -> Result<()> {
        let words = ["interop", "--inside-namespace", self.name, "--binary"].map(PathBuf::from);
        enclosure::run_this_program(words.into_iter().chain([std::path::absolute(binary)?])).await.map(drop)
    }

    /// Against the coracle `binary`, or else against upstream.
    async fn run_here(&self, binary: Option<&Path>, binaries: &Binaries) -> Result<()> {
        match binary {
            Some(binary) => on_coracle(&self.body, binary, binaries).await,
            None => on_upstream(&self.body, binaries).await,
        }
    }
}

/// The cases in which the API server calls other servers, or that need mounts or ports of their own. Each gets namespaces.
const ISOLATED: [&[Case]; 10] = [
    envtest::CASES,
    etcd::CASES,
    parity::CASES,
    webhooks::CASES,
    conversion::CASES,
    aggregation::PORTABLE_CASES,
    aggregation::CASES,
    simulated_backends::CASES,
    durability::ISOLATED_CASES,
    reset::ISOLATED_CASES,
];

pub async fn run(args: Args) -> Result<()> {
    if let Some(name) = &args.inside_namespace {
        let mut cases = ISOLATED.into_iter().flatten().chain(local_nodes::CASES);
        let case = cases.find(|case| case.name == name).context("no such case")?;
        return case.run_here(args.binary.as_deref(), &Binaries::find_or_install()?).await;
    }
    let all = [
        api::CASES,
        reads::PORTABLE_CASES,
        reads::CASES,
        openid::CASES,
        custom::PORTABLE_CASES,
        custom::CASES,
        apply::PORTABLE_CASES,
        apply::CASES,
        access::CASES,
        access::SIGNING_CASES,
        upstream_components::CASES,
        workloads::CASES,
        autoscaling::CASES,
        simulated_pods::CASES,
        faults::CASES,
        clock::CASES,
        reset::CASES,
        images::CASES,
        manual::CASES,
        validation::CASES,
        report::CASES,
        scenarios::CASES,
        snapshots::CASES,
        twins::CASES,
        kops::CASES,
        kops_manifests::CASES,
        lifecycle::CASES,
        consistency::CASES,
        durability::CASES,
        overload::CASES,
        bad_input::CASES,
    ];
    let chosen = |case: &&Case| {
        case.short_name().contains(&args.filter) && (!args.upstream || matches!(case.body, Body::Portable(_)))
    };
    let cases: Vec<_> = all.into_iter().chain(ISOLATED).flatten().filter(chosen).collect();
    let enclosed: Vec<_> = local_nodes::CASES.iter().filter(chosen).collect();
    let mut sequences = comparisons::sequences()?;
    sequences.retain(|sequence| sequence.name.contains(&args.filter) && !args.upstream);
    let mut troubles = why::cases()?;
    troubles.retain(|case| case.name.contains(&args.filter) && !args.upstream);
    ensure!(cases.len() + enclosed.len() + sequences.len() + troubles.len() > 0, "no case matches {:?}", args.filter);

    let binaries = Binaries::find_or_install()?;
    let binary =
        if args.upstream { None } else { Some(args.binary.map_or_else(|| cargo::program("coracle", "dev"), Ok)?) };
    let mut tally = Tally::default();
    // These mostly wait for elections and leases, so they run beside the others.
    let (waiting, in_turn): (Vec<&'static Case>, Vec<_>) =
        cases.iter().copied().partition(|case| etcd::CASES.iter().any(|it| it.name == case.name));
    let waiting = Vec::from_iter(waiting.into_iter().map(|case| {
        let (binary, started) = (binary.clone(), Instant::now());
        (case, std::thread::spawn(move || (case.run_isolated(binary.as_deref()), started.elapsed())))
    }));
    for case in in_turn {
        let started = Instant::now();
        let outcome = if ISOLATED.into_iter().flatten().any(|isolated| isolated.name == case.name) {
            case.run_isolated(binary.as_deref())
        } else {
            case.run_here(binary.as_deref(), &binaries).await
        };
        tally.record(case.short_name(), started, outcome);
    }
    for (case, run) in waiting {
        let (outcome, taken) = run.join().ok().context("a case has panicked")?;
        tally.record(case.short_name(), Instant::now() - taken, outcome);
    }
    if let Some(binary) = &binary {
        why::run(&troubles, binary, &binaries, &mut tally).await;
        let started = Instant::now();
        let runs = enclosed.iter().map(async |case| (case.short_name(), case.run_enclosed(binary).await));
        let mut runs = FuturesUnordered::from_iter(runs);
        while let Some((name, outcome)) = runs.next().await {
            tally.record(name, started, outcome);
        }
    }
    if let Some(binary) = binary.filter(|_| !sequences.is_empty()) {
        comparisons::run(&sequences, &binary, &binaries, &mut tally).await?;
    }
    println!("{} passed, {} failed", tally.passed, tally.failed);
    if tally.failed > 0 {
        // Every cluster is stopped by now, and an error's message would follow the closing line.
        std::process::exit(1);
    }
    Ok(())
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
}

impl Tally {
    fn record(&mut self, name: &str, started: Instant, outcome: Result<()>) {
        let verdict = if outcome.is_ok() { "ok  " } else { "FAIL" };
        println!("{verdict} {name} ({:.1} s)", started.elapsed().as_secs_f64());
        match outcome {
            Ok(()) => self.passed += 1,
            Err(error) => {
                self.failed += 1;
                format!("{error:#}").lines().for_each(|line| println!("     {line}"));
            }
        }
    }
}

async fn on_coracle(body: &Body, binary: &Path, binaries: &Binaries) -> Result<()> {
    let mut sandbox = Sandbox::new(binary)?;
    let kubectl = Kubectl::new(binaries, sandbox.folder(), sandbox.cluster_file("kubeconfig"));
    let outcome = match body {
        Body::Portable(body) => {
            async {
                sandbox.up("").await?;
                body(&kubectl).await
            }
            .await
        }
        Body::Coracle(body) => body(&sandbox, &kubectl).await,
    };
    if outcome.is_err() {
        sandbox.keep();
    }
    outcome.with_context(|| format!("in {}", sandbox.folder().display()))
}

async fn on_upstream(body: &Body, binaries: &Binaries) -> Result<()> {
    let Body::Portable(body) = body else { anyhow::bail!("this case needs coracle") };
    let mut upstream = Upstream::start(binaries).await?;
    upstream.start_scheduler_and_controllers()?;
    let folder = TempDir::with_prefix("kubectl-")?;
    let kubectl = Kubectl::new(binaries, folder.path(), upstream.kubeconfig());
    poll::eventually(async || kubectl.run("get serviceaccount default").await).await?;
    body(&kubectl).await
}
