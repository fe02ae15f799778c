//! `coracle serve`: runs a cluster until it is told to stop.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use coracle_cluster::{LiveCluster, Manifest, Settings, Storage, files, kubeconfig};
use coracle_model::fleet::MAX_GROUP_SIZE;
use coracle_model::views::NodeState;
use coracle_model::yaml;
use tokio::signal::unix::{SignalKind, signal};

use crate::location::{Location, for_shell};
use crate::user_kubeconfig;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub location: Location,
    /// Manifests to apply: a file, a folder, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The size of the group `nodes`, which a new cluster gets if no manifest has a group; 0 makes none [default: 3]
    #[arg(long, value_parser = clap::value_parser!(u32).range(..=MAX_GROUP_SIZE))]
    nodes: Option<u32>,
    /// What runs that group's nodes
    #[arg(long, value_enum, default_value = "simulated")]
    provider: Provider,
    /// Where objects are kept; those in memory go when the cluster stops
    #[arg(long, value_enum, default_value = "sqlite")]
    store: Store,
    /// Parts to leave out; without both it is a bare API server
    #[arg(long, value_enum, value_delimiter = ',', value_name = "PARTS")]
    disable: Vec<Part>,
    /// The port on 127.0.0.1 [default: the one that the cluster had, or a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Leave the terminal once ready. It is how `up` runs this command.
    #[arg(long, hide = true)]
    detach: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Provider {
    Simulated,
    #[value(hide = true)]
    Local,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Store {
    Sqlite,
    Memory,
    #[value(hide = true)]
    Etcd,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Scheduler,
    Controllers,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    ensure!(args.provider != Provider::Local, "--provider local is not supported yet: nodes are simulated");
    ensure!(args.store != Store::Etcd, "--store etcd is not supported yet: use sqlite or memory");
    let manifests = args.files.iter().map(|path| Manifest::read(path)).collect::<Result<Vec<_>, _>>()?;
    let settings = Settings {
        scheduler: !args.disable.contains(&Part::Scheduler),
        controllers: !args.disable.contains(&Part::Controllers),
        nodes: args.nodes,
        manifests: manifests.into_iter().flatten().collect(),
        ..Settings::default()
    };
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).init();
    tokio::runtime::Runtime::new()?.block_on(serve(args, settings))?;
    Ok(ExitCode::SUCCESS)
}

async fn serve(args: &Args, settings: Settings) -> Result<()> {
    let folder = args.location.folder()?;
    let storage = if args.store == Store::Memory { Storage::Memory } else { Storage::Sqlite };
    let live = LiveCluster::start(&folder, storage, args.port, &args.location.context(), &settings).await?;
    drop(settings);
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);

    live.cluster.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    io::stdout().write_all(welcome(args, &live, &folder.join(files::KUBECONFIG)).as_bytes())?;
    if args.detach {
        detach(&folder)?;
    }
    tokio::select! {
        biased;
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    live.stop().await;
    Ok(())
}

fn welcome(args: &Args, live: &LiveCluster, own_kubeconfig: &Path) -> String {
    let location = &args.location;
    let merged = location
        .name()
        .and_then(|_| add_context(own_kubeconfig).inspect_err(|error| eprintln!("warning: {error:#}")).ok());
    let (kubeconfig, export) = match merged {
        Some(path) => {
            (format!("{}, whose current context is now {}", path.display(), location.context()), String::new())
        }
        None => (own_kubeconfig.display().to_string(), format!("  export KUBECONFIG={}\n", for_shell(own_kubeconfig))),
    };
    let nodes = live.cluster.api().cache().list::<NodeState>("");
    let ready = nodes.iter().filter(|node| node.is_ready()).count();
    let stop = if args.detach { format!("  coracle down{}\n", location.flag()) } else { String::new() };
    format!(
        "The cluster {location} is ready at https://127.0.0.1:{}
  kubeconfig: {kubeconfig}
  nodes:      {ready} ready. They are simulated: pods are scheduled and report status, but run no process.

Try:
{export}  kubectl create deployment web --image nginx --replicas 3
  kubectl get nodes,pods -o wide
  coracle validate cluster
{stop}",
        live.port
    )
}

fn add_context(own_kubeconfig: &Path) -> Result<PathBuf> {
    let own = yaml::parse(&std::fs::read(own_kubeconfig)?)?;
    user_kubeconfig::edit(|config| kubeconfig::merge(config, &own))
}

/// Closing standard output is what tells `up` to return.
fn detach(folder: &Path) -> io::Result<()> {
    let log = File::options().create(true).append(true).open(folder.join(files::LOG))?;
    rustix::process::setsid()?;
    std::env::set_current_dir("/")?;
    io::stdout().flush()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stderr(&log)?;
    Ok(rustix::stdio::dup2_stdout(&log)?)
}
