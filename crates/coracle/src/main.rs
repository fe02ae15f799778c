//! The command line.

mod commands;
mod location;
mod terminal;
mod user_kubeconfig;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;
use commands::{
    backup, clock, completions, down, envtest, examples, image, kubeconfig, list, node, report, reset, restore, serve,
    test, up, validate, why,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "Examples:
  coracle up                 Start a cluster of three simulated nodes, and point kubectl at it
  coracle why                Say what is stuck in kubectl's cluster, whoever made it
  coracle examples demo      Write a manifest and scenarios to try
  coracle down --delete

`coracle COMMAND --help` has more.";

/// A whole Kubernetes cluster in one binary
#[derive(Parser)]
#[command(name = "coracle", version, after_help = EXAMPLES)]
enum Command {
    /// Start or resume a cluster in the background, and return when it is ready
    #[command(after_help = up::EXAMPLES)]
    Up(serve::Args),
    /// Run a cluster in the foreground
    #[command(after_help = serve::EXAMPLES)]
    Serve(serve::Args),
    /// Stop a cluster
    #[command(after_help = down::EXAMPLES)]
    Down(down::Args),
    /// List the named clusters
    #[command(after_help = list::EXAMPLES)]
    List,
    /// Print a cluster's kubeconfig
    #[command(after_help = kubeconfig::EXAMPLES)]
    Kubeconfig(location::Location),
    /// Save a cluster's objects and keys in a file, whether it runs or not
    #[command(after_help = backup::EXAMPLES)]
    Backup(backup::Args),
    /// Make a cluster from a backup
    #[command(after_help = restore::EXAMPLES)]
    Restore(restore::Args),
    /// Show a running cluster's time, or advance it
    #[command(after_help = clock::EXAMPLES)]
    Clock(clock::Args),
    /// Return a running cluster to a saved point, or save one
    #[command(after_help = reset::EXAMPLES)]
    Reset(reset::Args),
    /// Check that a cluster's groups, nodes and critical pods are well
    #[command(after_help = validate::EXAMPLES)]
    Validate(validate::Args),
    /// Say why something is stuck, in any cluster, dump or log, and what would fix it
    #[command(after_help = why::EXAMPLES)]
    Why(why::Args),
    /// Partition, heal or kill nodes, and give their problem detector something to find
    #[command(subcommand, after_help = node::EXAMPLES)]
    Node(node::Action),
    /// Load images into a cluster, and list them
    #[command(subcommand, after_help = image::EXAMPLES)]
    Image(image::Action),
    /// Play scenarios, each on a fresh cluster in virtual time
    #[command(after_help = test::EXAMPLES)]
    Test(test::Args),
    /// Write the assets with which controller-runtime's envtest runs on coracle, and print their folder
    #[command(after_help = envtest::EXAMPLES)]
    Envtest(envtest::Args),
    #[command(hide = true)]
    EnvtestAsset(envtest::Asset),
    /// Make an HTML page from JUnit files or Prow's folders
    #[command(after_help = report::EXAMPLES)]
    Report(report::Args),
    /// Write example manifests and scenarios into a folder
    #[command(after_help = examples::EXAMPLES)]
    Examples(examples::Args),
    /// Print a script that completes commands and flags in your shell
    #[command(after_help = completions::EXAMPLES)]
    Completions(completions::Args),
}

fn main() -> ExitCode {
    if let Some(code) = coracle_cluster::local::run_shim_if_asked() {
        return code;
    }
    let outcome = match Command::parse() {
        Command::Up(args) => up::run(&args),
        Command::Serve(args) => serve::run(&args),
        Command::Down(args) => down::run(&args),
        Command::List => list::run(),
        Command::Kubeconfig(location) => kubeconfig::run(&location),
        Command::Backup(args) => backup::run(&args),
        Command::Restore(args) => restore::run(&args),
        Command::Clock(args) => clock::run(args),
        Command::Reset(args) => reset::run(args),
        Command::Validate(args) => validate::run(args),
        Command::Why(args) => why::run(&args),
        Command::Node(action) => node::run(action),
        Command::Image(action) => image::run(action),
        Command::Test(args) => test::run(args),
        Command::Envtest(args) => envtest::run(&args),
        Command::EnvtestAsset(asset) => envtest::run_asset(&asset),
        Command::Report(args) => report::run(&args),
        Command::Examples(args) => examples::run(&args),
        Command::Completions(args) => completions::run(&args),
    };
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` has seen enough.
        if error.downcast_ref::<std::io::Error>().is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) {
            terminal::complain(error);
        }
        ExitCode::FAILURE
    })
}
