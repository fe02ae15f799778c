//! The two sides of the benchmark behind one face.

use std::{
    fmt,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::{
    client::Client,
    poll,
    sandbox::Sandbox,
    upstream::{Binaries, Upstream},
};

pub enum Program {
    Coracle(PathBuf),
    Upstream(Binaries),
}

/// Which nodes coracle runs: by default, simulated ones. Upstream starts with none, which is in its favour.
pub enum Nodes {
    Default,
    None,
    OneLocal,
}

impl Program {
    /// For coracle, all of `up`. Upstream's clock stops at `/readyz`, before its scheduler and controllers start.
    pub async fn time_start(&self) -> Result<Duration> {
        match self {
            Self::Coracle(binary) => {
                let sandbox = Sandbox::new(binary)?;
                let started = Instant::now();
                sandbox.up("--store sqlite").await?;
                Ok(started.elapsed())
            }
            Self::Upstream(binaries) => Ok(Upstream::start(binaries).await?.start_time),
        }
    }

    /// Starts a whole control plane, and waits until its controllers work.
    pub async fn start(&self, nodes: Nodes) -> Result<Server> {
        let server = match self {
            Self::Coracle(binary) => {
                let sandbox = Sandbox::new(binary)?;
                let flags = match nodes {
                    Nodes::Default => "--store sqlite",
                    Nodes::None => "--store sqlite --nodes 0",
                    Nodes::OneLocal => "--store sqlite --nodes 1 --provider local",
                };
                sandbox.up(flags).await?;
                Server::Coracle(sandbox)
            }
            Self::Upstream(binaries) => {
                let mut upstream = Upstream::start(binaries).await?;
                upstream.start_scheduler_and_controllers()?;
                Server::Upstream(Box::new(upstream))
            }
        };
        let mut connection = server.client()?.connect().await?;
        poll::eventually(async || connection.get("/api/v1/namespaces/default/serviceaccounts/default").await).await?;
        Ok(server)
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Coracle(_) => "coracle",
            Self::Upstream(_) => "upstream",
        })
    }
}

/// A running cluster, stopped on drop.
pub enum Server {
    Coracle(Sandbox),
    Upstream(Box<Upstream>),
}

impl Server {
    pub fn client(&self) -> Result<Client> {
        match self {
            Self::Coracle(sandbox) => sandbox.client(),
            Self::Upstream(upstream) => Ok(upstream.client.clone()),
        }
    }

    /// Resident memory, summed over the cluster's processes.
    pub fn resident_megabytes(&self) -> Result<f64> {
        let ids = match self {
            Self::Coracle(sandbox) => vec![sandbox.server_id()?],
            Self::Upstream(upstream) => upstream.process_ids(),
        };
        ids.into_iter().map(crate::process::resident_megabytes).sum()
    }
}
