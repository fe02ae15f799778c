//! The generator, the interop suites and the benchmarks.

mod bench;
mod busybox;
mod cargo;
mod client;
mod crash;
mod csi_driver;
mod dist;
mod enclosure;
mod generate;
mod interop;
mod isolation;
mod linearizability;
mod parity;
mod poll;
mod process;
mod sandbox;
mod soak;
mod upstream;

use anyhow::{Result, anyhow};
use clap::Parser;

/// Development tasks for coracle.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measures coracle beside upstream Kubernetes
    Bench(bench::Args),
    /// Kills a busy server again and again, and checks that nothing is lost or doubled
    Crash(crash::Args),
    #[command(hide = true, subcommand)]
    CsiDriver(csi_driver::Part),
    /// Packs a release archive for this kind of machine
    Dist(dist::Args),
    /// Rewrites the schema table and the default RBAC policy from upstream
    Generate,
    /// Tests coracle with the real kubectl
    Interop(interop::Args),
    /// Compares the API with upstream's, on manifests with each field altered in turn
    Parity(parity::Args),
    /// Churns a cluster, and says whether its memory and files stay flat
    Soak(soak::Args),
    /// Runs upstream Kubernetes on loopback until interrupted, to ask it how it behaves
    Upstream(upstream::Args),
}

// One thread: the servers under test need the other cores.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    // Dropping the task stops its clusters, which would outlive a plain exit.
    tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
        outcome = run(Task::parse()) => outcome,
    }
}

async fn run(task: Task) -> Result<()> {
    match task {
        Task::Bench(args) => bench::run(args).await,
        Task::Crash(args) => crash::run(args).await,
        Task::CsiDriver(part) => csi_driver::run(part).await,
        Task::Dist(args) => dist::run(args),
        Task::Generate => generate::run().await,
        Task::Interop(args) => interop::run(args).await,
        Task::Parity(args) => parity::run(args).await,
        Task::Soak(args) => soak::run(args).await,
        Task::Upstream(args) => upstream::run(args).await,
    }
}
