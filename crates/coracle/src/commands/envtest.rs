//! `coracle envtest`: writes the programs that controller-runtime's envtest looks for, and runs as them.

mod api_server;
mod etcd;
mod flags;
mod plan;
mod static_tokens;

use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use flags::Flags;
use tokio::signal::unix::{SignalKind, signal};

use crate::location::for_shell;

pub const EXAMPLES: &str = r#"Examples:
  KUBEBUILDER_ASSETS="$(coracle envtest bin/coracle)" go test ./...

CORACLE_ENVTEST, in the environment of the tests, says what runs:
  api        Only the API server, as suites expect. It is the default
  gc         Also garbage collection and namespace deletion
  cluster    Also the scheduler, every controller and three simulated nodes"#;

/// How an asset starts, by which a later run knows that it may replace it.
const HEADING: &str = "#!/bin/sh\n# Written by `coracle envtest`.\n";
const NO_KUBECTL: &str = "there is no kubectl on the PATH. Only a suite that runs it needs one: \
                          install it, or set TEST_ASSET_KUBECTL";

#[derive(clap::Args)]
pub struct Args {
    /// Where to write etcd, kube-apiserver and kubectl
    folder: PathBuf,
}

#[derive(clap::Args)]
pub struct Asset {
    program: Program,
    #[arg(last = true)]
    words: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Program {
    Etcd,
    KubeApiserver,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    // Each package's tests run in a folder of their own.
    let folder = std::path::absolute(&args.folder)?;
    let coracle = for_shell(&std::env::current_exe()?);
    let kubectl = find_kubectl();
    let server = |name| (name, format!("exec {coracle} envtest-asset {name} -- \"$@\""));
    let client = match &kubectl {
        Some(kubectl) => format!("exec {} \"$@\"", for_shell(kubectl)),
        None => format!("echo 'coracle envtest: {NO_KUBECTL}, and write the assets again' >&2\nexit 127"),
    };
    let mut assets = vec![server("etcd"), server("kube-apiserver")];
    for path in assets.iter().map(|(name, _)| folder.join(name)) {
        ensure!(
            !is_foreign(&path),
            "{} is not coracle's, and would be overwritten: choose another folder",
            path.display()
        );
    }
    if !is_foreign(&folder.join("kubectl")) {
        assets.push(("kubectl", client));
        if kubectl.is_none() {
            crate::terminal::warn(NO_KUBECTL);
        }
    }
    for (name, script) in assets {
        write_script(&folder, name, &script)
            .with_context(|| format!("cannot write {}", folder.join(name).display()))?;
    }
    writeln!(io::stdout(), "{}", folder.display())?;
    Ok(ExitCode::SUCCESS)
}

/// Not an asset, which could end up running itself.
fn find_kubectl() -> Option<PathBuf> {
    let is_program = |path: &Path| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let folders = std::env::var_os("PATH")?;
    let mut candidates = std::env::split_paths(&folders).filter_map(|it| std::path::absolute(it.join("kubectl")).ok());
    candidates.find(|path| is_program(path) && is_foreign(path))
}

fn is_foreign(path: &Path) -> bool {
    let mut start = [0; HEADING.len()];
    let is_ours =
        fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == HEADING.as_bytes();
    path.symlink_metadata().is_ok() && !is_ours
}

/// In one step, because another package's tests may be starting it.
fn write_script(folder: &Path, name: &str, script: &str) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempfile_in(folder)?;
    writeln!(draft, "{HEADING}{script}")?;
    Ok(draft.into_temp_path().persist(folder.join(name))?)
}

pub fn run_asset(asset: &Asset) -> Result<ExitCode> {
    let mut flags = Flags::parse(&asset.words)?;
    let (help, version) = match asset.program {
        Program::Etcd => (etcd::HELP, etcd::VERSION),
        Program::KubeApiserver => (api_server::HELP, api_server::VERSION),
    };
    for (flag, answer) in [("help", help), ("h", help), ("version", version)] {
        if flags.text(flag).is_some_and(|value| value != "false") {
            writeln!(io::stdout(), "{answer}")?;
            return Ok(ExitCode::SUCCESS);
        }
    }
    match asset.program {
        Program::Etcd => tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(etcd::run(flags)),
        Program::KubeApiserver => tokio::runtime::Runtime::new()?.block_on(api_server::run(flags)),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// Listens at once, so that a signal which comes before the wait is not lost.
fn told_to_stop() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            biased;
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
