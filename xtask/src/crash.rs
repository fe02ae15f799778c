//! `cargo xtask crash`: kills a busy server again and again, and checks after each restart that nothing is amiss.

mod ledger;
mod workload;

use std::{
    cell::Cell,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::sleep;

use crate::{
    cargo, poll,
    process::Process,
    sandbox::{CLUSTER, Sandbox},
};
use ledger::Ledger;
use workload::Workload;

const WRITERS: u64 = 8;

#[derive(clap::Args)]
pub struct Args {
    /// How many times to kill the server
    #[arg(long, default_value_t = 200)]
    rounds: u32,
    /// Test this coracle, instead of building one
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

pub async fn run(args: Args) -> Result<()> {
    let mut sandbox = Sandbox::new(&args.binary.map_or_else(|| cargo::program("coracle", "release"), Ok)?)?;
    let started = Instant::now();
    let outcome = survive(&sandbox, args.rounds, |line| println!("{line}")).await;
    if outcome.is_err() {
        sandbox.keep();
    }
    outcome.with_context(|| format!("in {}", sandbox.folder().display()))?;
    println!("Nothing was lost or doubled in {} rounds ({:.0?}).", args.rounds, started.elapsed());
    Ok(())
}

pub async fn survive(sandbox: &Sandbox, rounds: u32, report: impl Fn(String)) -> Result<()> {
    let mut server = start(sandbox).await?;
    let workload = Workload::create(&sandbox.client()?).await?;
    let ledger = Ledger::open(&sandbox.client()?).await?;
    for round in 1..=rounds {
        let play = async {
            kill_at_work(sandbox, server, &ledger, &workload, round).await?;
            if round % 5 == 2 {
                // During its recovery, at no point in particular.
                let _killed_on_drop = sandbox.spawn(&format!("serve --dir {CLUSTER}"))?;
                sleep(Duration::from_millis(below(60))).await;
            }
            let server = start(sandbox).await?;
            let client = sandbox.client()?;
            ledger.audit(&client).await?;
            workload.audit(&client).await?;
            anyhow::Ok(server)
        };
        server = play.await.with_context(|| format!("in round {round}"))?;
        report(format!("round {round}: {ledger}"));
    }
    Ok(())
}

fn below(limit: u64) -> u64 {
    rand::random::<u64>() % limit
}

async fn start(sandbox: &Sandbox) -> Result<Process> {
    let mut server = sandbox.spawn(&format!("serve --dir {CLUSTER} --nodes 0"))?;
    let is_up = poll::until(Duration::from_secs(60), Duration::from_millis(5), async || {
        let outcome = server.ensure_running();
        anyhow::ensure!(outcome.is_err() || server.stdout()?.contains("is ready"), "the server is not ready");
        Ok(outcome)
    });
    is_up.await??;
    Ok(server)
}

/// Kills the server some way into a stream of writes, during which a Deployment and a group begin to scale.
async fn kill_at_work(sandbox: &Sandbox, server: Process, ledger: &Ledger, work: &Workload, round: u32) -> Result<()> {
    let client = sandbox.client()?;
    let mut connections = try_join_all((0..WRITERS).map(|_| client.connect())).await?;
    let (mut control, events) = (client.connect().await?, ledger.watch(&client).await?);
    let is_killed = Cell::new(false);
    let kill = async {
        ledger.wait_for(10 + below(200)).await;
        work.scale(&mut control, round).await?;
        ledger.wait_for(below(100)).await;
        // In some rounds the writers' last words reach the watcher, which can then resume.
        if round.is_multiple_of(3) {
            ledger.rest().await;
        }
        is_killed.set(true);
        Ok(kill_process(Pid::from_raw(server.id().try_into()?).context("0 is no process id")?, Signal::KILL)?)
    };
    // Each of these goes on until its connection breaks.
    let ended = |error: anyhow::Error| if is_killed.get() { Ok(()) } else { Err(error) };
    let writers = async {
        let writers = connections.iter_mut().zip(0..).map(async |(it, id)| ledger.write(id, it).await.or_else(ended));
        try_join_all(writers).await
    };
    let listener = async { ledger.listen(events).await.or_else(ended) };
    let observer = async { work.observe(&client).await.or_else(ended) };
    tokio::try_join!(kill, writers, listener, observer).map(drop)
}
