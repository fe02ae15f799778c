//! `coracle node`: faults, sent through the API of the cluster in a kubeconfig.

mod remote;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use coracle_cluster::faults::{Fault, Outcome, Targets};
use coracle_cluster::files;
use coracle_diagnose::LiveCluster;
use coracle_model::faults::{KERNEL_LOG, MAX_LINE_BYTES, StagedCheck};
use coracle_model::names;
use coracle_model::selector::Selector;
use remote::Remote;

use super::own_routes::OwnRoutes;
use crate::location::Location;

pub const EXAMPLES: &str = "Examples:
  coracle node partition --zone us-east-2a      Cut a zone off, and watch its pods move
  coracle node heal --zone us-east-2a
  coracle node kill -l pool=batch
  coracle node log nodes-x7k2p 'task docker:7 blocked for more than 120 seconds.'
  coracle node check nodes-x7k2p check_ntp.sh --exit 1 --output 'no peer'

`kubectl get nodefaults` lists what has been done.";

#[derive(clap::Subcommand)]
pub enum Action {
    /// Cut nodes off from the API: their pods keep running, and they report nothing
    #[command(after_help = "Example:\n  coracle node partition nodes-x7k2p nodes-b4w9d")]
    Partition(Several),
    /// End a partition: the nodes report again, and catch up
    #[command(after_help = "Example:\n  coracle node heal --zone us-east-2a")]
    Heal(Several),
    /// Lose machines for good: their nodes go unreachable, and their groups replace them
    #[command(after_help = "Example:\n  coracle node kill -l coracle.dev/instance-group=batch")]
    Kill(Several),
    /// Add a line to a node's kernel log, for the problem detector to read
    #[command(
        after_help = "Example:\n  coracle node log nodes-x7k2p 'EXT4-fs (sda1): Remounting filesystem read-only'"
    )]
    Log {
        node: String,
        /// The message, with no timestamp: at most 1,024 bytes
        #[arg(value_parser = parse_line)]
        line: String,
        /// Another log that a monitor reads: its source in the journal, or its path
        #[arg(long, default_value = KERNEL_LOG, value_name = "LOG")]
        to: String,
        #[command(flatten)]
        cluster: ClusterChoice,
    },
    /// Say what a custom plugin of the problem detector gives on a simulated node
    #[command(after_help = "Example:\n  coracle node check nodes-x7k2p check_ntp.sh --exit 1 --output 'no peer'")]
    Check {
        node: String,
        /// The path in the plugin's rule, or the last part of it
        plugin: String,
        /// 0 for well, 1 for a problem, any other for unknown
        #[arg(long, value_name = "CODE")]
        exit: u8,
        /// What it prints
        #[arg(long, default_value = "", hide_default_value = true, value_name = "TEXT")]
        output: String,
        #[command(flatten)]
        cluster: ClusterChoice,
    },
}

#[derive(clap::Args)]
pub struct Several {
    #[command(flatten)]
    nodes: NodeChoice,
    #[command(flatten)]
    cluster: ClusterChoice,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct NodeChoice {
    /// The nodes' names
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// The nodes that have these labels, such as pool=batch
    #[arg(short = 'l', long, value_parser = parse_selector)]
    selector: Option<Selector>,
    /// The nodes in this zone
    #[arg(long, value_parser = parse_zone)]
    zone: Option<String>,
}

#[derive(clap::Args)]
pub struct ClusterChoice {
    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["name", "dir"])]
    kubeconfig: Option<PathBuf>,
    /// The context in it [default: the current one]
    #[arg(long)]
    context: Option<String>,
    #[command(flatten, next_help_heading = "Instead of a kubeconfig")]
    location: Location,
}

pub fn run(action: Action) -> Result<ExitCode> {
    let (fault, targets, cluster) = match action {
        Action::Partition(it) => (Fault::Partition, it.nodes.targets(), it.cluster),
        Action::Heal(it) => (Fault::Heal, it.nodes.targets(), it.cluster),
        Action::Kill(it) => (Fault::Kill, it.nodes.targets(), it.cluster),
        Action::Log { node, line, to, cluster } => {
            (Fault::Log { log: to.into(), message: line.into() }, named(&[node]), cluster)
        }
        Action::Check { node, plugin, exit, output, cluster } => {
            let check = StagedCheck { plugin: plugin.into(), exit_code: exit.into(), output: output.into() };
            (Fault::Check(check), named(&[node]), cluster)
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcomes = runtime.block_on(async { anyhow::Ok(fault.inject(&cluster.connect().await?, &targets).await?) })?;
    for (name, outcome) in outcomes {
        writeln!(io::stdout(), "node/{name} {}", describe(&fault, outcome))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(fault: &Fault, outcome: Outcome) -> &'static str {
    match (fault, outcome) {
        (_, Outcome::Foreign) => "skipped: it is not coracle's",
        (_, Outcome::Dead) => "skipped: it has been killed",
        (Fault::Partition, Outcome::Done) => "partitioned",
        (Fault::Partition, Outcome::Unchanged) => "already partitioned",
        (Fault::Heal, Outcome::Done) => "healed",
        (Fault::Heal, Outcome::Unchanged) => "not partitioned",
        (Fault::Kill, Outcome::Done) => "killed",
        (Fault::Kill, Outcome::Unchanged) => "already killed",
        (Fault::Log { .. }, _) => "logged",
        (Fault::Check(_), _) => "check set",
    }
}

impl NodeChoice {
    fn targets(self) -> Targets {
        self.selector.map(Targets::Matching).or(self.zone.map(Targets::zone)).unwrap_or_else(|| named(&self.nodes))
    }
}

/// Also as `kubectl get nodes -o name` prints them.
fn named(nodes: &[String]) -> Targets {
    Targets::Names(nodes.iter().map(|name| name.strip_prefix("node/").unwrap_or(name).into()).collect())
}

impl ClusterChoice {
    async fn connect(self) -> Result<Remote> {
        Ok(Remote(LiveCluster::open(self.kubeconfig()?.as_deref(), self.context.as_deref()).await?.into_client()))
    }

    pub(super) fn is_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some() || self.location.is_given()
    }

    pub(super) async fn own_routes(self) -> Result<OwnRoutes> {
        OwnRoutes::open(self.kubeconfig()?.as_deref(), self.context).await.context("cannot load the kubeconfig")
    }

    fn kubeconfig(&self) -> Result<Option<PathBuf>> {
        let own = self.location.is_given().then(|| self.location.existing_folder()).transpose()?;
        Ok(own.map(|folder| folder.join(files::KUBECONFIG)).or_else(|| self.kubeconfig.clone()))
    }
}

/// An empty one, as from a variable that is not set, would match every node.
fn parse_selector(text: &str) -> Result<Selector, String> {
    match text.parse::<Selector>() {
        Ok(selector) if selector.is_empty() => Err("it is empty: for every node, use kubernetes.io/hostname".into()),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

fn parse_zone(zone: &str) -> Result<String, &'static str> {
    let is_valid = !zone.is_empty() && names::label_value(zone).is_empty();
    is_valid.then(|| zone.to_owned()).ok_or("give the name of one zone, such as us-east-2a")
}

fn parse_line(line: &str) -> Result<String, String> {
    let fits = (1..=MAX_LINE_BYTES).contains(&line.len()) && !line.contains('\n');
    fits.then(|| line.to_owned()).ok_or_else(|| format!("give one line of 1 to {MAX_LINE_BYTES} bytes"))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    #[test]
    fn nodes_are_chosen_in_just_one_way_and_never_all_by_accident() {
        let parses = |words: &str| {
            crate::Command::try_parse_from(format!("coracle node kill {words}").split_whitespace()).is_ok()
        };
        assert!(["a b", "-l pool=batch", "--zone a --dir b"].into_iter().all(parses));
        for words in ["", "--selector=", "--zone=", "--zone a,b", "-l a=(", "a --zone b", "a --dir b --kubeconfig c"] {
            assert!(!parses(words), "{words}");
        }
    }
}
