//! The generator, the interop suites and the benchmarks.

mod client;
mod generate;
mod poll;
mod upstream;

use anyhow::Result;
use clap::Parser;

/// Development tasks for coracle.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Rewrites the schema table and the default RBAC policy from upstream
    Generate,
    /// Runs upstream Kubernetes on loopback until interrupted, to ask it how it behaves
    Upstream(upstream::Args),
}

// One thread: the servers under test need the other cores.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match Task::parse() {
        Task::Generate => generate::run().await,
        Task::Upstream(args) => upstream::run(args).await,
    }
}
