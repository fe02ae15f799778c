//! `coracle serve`: runs a cluster until it is told to stop.

mod etcd;
mod original;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use coracle_cluster::files::{self, DataFolder};
use coracle_cluster::{LiveCluster, Manifest, Settings, Storage, kubeconfig, local};
use coracle_model::fleet::{self, InstanceGroup, MAX_GROUP_SIZE, SIMULATED_LABEL};
use coracle_model::views::NodeState;
use coracle_model::yaml;
use coracle_server::Limits;
use futures_util::FutureExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::location::{Location, for_shell};
use crate::{terminal, user_kubeconfig};

pub const EXAMPLES: &str = "Examples:
  coracle serve --dir /var/lib/coracle --port 6443
  coracle serve --dir ./api --store memory --disable scheduler,controllers    A bare API server";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub location: Location,
    /// Manifests to apply: a file, a folder, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub original: original::Flags,
    /// The size of the group `nodes`, which a new cluster gets if no manifest has a group; 0 makes none [default: 3]
    #[arg(long, value_parser = clap::value_parser!(u32).range(..=MAX_GROUP_SIZE))]
    nodes: Option<u32>,
    /// What runs that group's nodes
    #[arg(long, value_enum, default_value = "simulated")]
    provider: Provider,
    /// crun or runc, by name or path, to start the containers of local nodes [default: built in]
    #[arg(long, value_name = "PROGRAM")]
    oci_runtime: Option<PathBuf>,
    /// Where objects are kept; those in memory go when the cluster stops
    #[arg(long, value_enum, default_value = "sqlite")]
    store: Store,
    /// Parts to leave out; without both it is a bare API server
    #[arg(long, value_enum, value_delimiter = ',', value_name = "PARTS")]
    disable: Vec<Part>,
    /// How many reads may be under way before more get 429; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = Limits::default().reads)]
    max_requests_inflight: usize,
    /// The same for writes
    #[arg(long, value_name = "N", default_value_t = Limits::default().writes)]
    max_mutating_requests_inflight: usize,
    /// The port to listen on [default: the one that the cluster had, or a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Leave the terminal once ready. It is how `up` runs this command.
    #[arg(long, hide = true)]
    detach: bool,
    #[command(flatten)]
    etcd: etcd::Flags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Provider {
    /// Pods report their status, and run no process
    Simulated,
    /// Pods run real containers on this machine; it needs Linux and root
    Local,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Store {
    Sqlite,
    Memory,
    Etcd,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Scheduler,
    Controllers,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    ensure!(args.store == Store::Etcd || args.etcd.membership().is_none(), "--etcd-servers needs --store etcd");
    args.original.check(&args.location)?;
    let twin = args.original.read(&args.files)?;
    let manifests = args.files.iter().map(|path| Manifest::read(path)).collect::<Result<Vec<_>, _>>()?;
    let settings = Settings {
        scheduler: !args.disable.contains(&Part::Scheduler),
        controllers: !args.disable.contains(&Part::Controllers),
        nodes: args.nodes,
        provider: if args.provider == Provider::Local { fleet::LOCAL } else { fleet::SIMULATED },
        oci_runtime: args.oci_runtime.clone(),
        twin,
        manifests: manifests.into_iter().flatten().collect(),
        limits: Limits {
            reads: args.max_requests_inflight,
            writes: args.max_mutating_requests_inflight,
            ..Limits::default()
        },
        ..Settings::default()
    };
    // On a full disk, complaining of a line that cannot be logged would panic.
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false).init();
    // Each connection and each container is an open file, and the usual soft limit is 1,024. Where it cannot be raised, it holds.
    let open_files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files });
    // Dropping the runtime waits for the containers that are being started.
    let (folder, was_interrupted) = tokio::runtime::Runtime::new()?.block_on(serve(args, settings))?;
    if was_interrupted {
        local::sweep(folder.path()).context("cannot stop the local nodes")?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns the folder, still locked, and whether it was Ctrl-C that ended it.
async fn serve(args: &Args, settings: Settings) -> Result<(DataFolder, bool)> {
    let folder = args.location.folder()?;
    let storage = if args.store == Store::Memory { Storage::Memory } else { Storage::Sqlite };
    // From here on there may be something to undo.
    let mut interrupt = signal(SignalKind::interrupt())?;
    let context = args.location.context();
    let live = match args.etcd.membership() {
        None => LiveCluster::start(&folder, storage, args.port, &context, &settings).await?,
        // It may wait for etcd for any time, and has no containers to stop.
        Some(membership) => tokio::select! {
            biased;
            _ = interrupt.recv() => bail!("interrupted"),
            live = LiveCluster::join(&folder, &membership, args.port, &context, &settings) => live?,
        },
    };
    let copied = settings.twin.as_ref().map(|twin| twin.summary.to_string());
    drop(settings);
    if interrupt.recv().now_or_never().is_some() {
        return Ok((live.stop().await, true));
    }
    let mut terminate = signal(SignalKind::terminate())?;

    live.cluster.warnings.iter().for_each(terminal::warn);
    io::stdout().write_all(welcome(args, &live, copied, &folder.join(files::KUBECONFIG)).as_bytes())?;
    if args.detach {
        detach(&folder)?;
    }
    let was_interrupted = tokio::select! {
        biased;
        _ = interrupt.recv() => Ok(true),
        _ = terminate.recv() => Ok(false),
        failure = live.failure() => Err(failure),
    };
    Ok((live.stop().await, was_interrupted?))
}

fn welcome(args: &Args, live: &LiveCluster, copied: Option<String>, own_kubeconfig: &Path) -> String {
    let location = &args.location;
    let merged =
        location.name().and_then(|_| add_context(own_kubeconfig).inspect_err(|error| terminal::warn(error)).ok());
    let (kubeconfig, export) = match merged {
        Some(path) => {
            (format!("{}, whose current context is now {}", path.display(), location.context()), String::new())
        }
        None => (own_kubeconfig.display().to_string(), format!("  export KUBECONFIG={}\n", for_shell(own_kubeconfig))),
    };
    let nodes = describe_nodes(live);
    let leads = live.cluster.api().etcd().is_some_and(|etcd| etcd.leads());
    let leader = live.leader().map(|url| format!("  leader:     {}\n", if leads { "this server" } else { &url }));
    let leader = leader.unwrap_or_default();
    let commands = match live.cluster.api().cache().imported() {
        Some(_) => "  kubectl get instancegroups,nodes\n  kubectl get pods -A -o wide\n  coracle why",
        None => {
            "  kubectl create deployment web --image nginx --replicas 3\n  kubectl get nodes,pods -o wide\n  coracle validate cluster"
        }
    };
    let copied = copied.unwrap_or_default();
    let stop = if args.detach { format!("  coracle down{}\n", location.flag()) } else { String::new() };
    format!(
        "The cluster {location} is ready at {}
  kubeconfig: {kubeconfig}
  nodes:      {nodes}
{leader}{copied}
Try:
{export}{commands}
{stop}",
        live.url
    )
}

fn describe_nodes(live: &LiveCluster) -> String {
    let cache = live.cluster.api().cache();
    let ready = Vec::from_iter(cache.list::<NodeState>("").into_iter().filter(|node| node.is_ready()));
    let simulated = ready.iter().filter(|node| node.meta().labels.contains(SIMULATED_LABEL)).count();
    let groups = cache.list::<InstanceGroup>("");
    let kinds = match groups.iter().filter(|group| group.spec.machine.provider == fleet::LOCAL).count() {
        0 => "They are simulated: pods are scheduled and report status, but run no process.".to_owned(),
        local if local == groups.len() => "They are local: pods run real containers on this machine.".to_owned(),
        _ => format!("Pods run real containers on the local ones, and no process on the {simulated} simulated."),
    };
    format!("{} ready. {kinds}", ready.len())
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
