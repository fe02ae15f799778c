//! The server's handle on one container, from its start or adoption to its removal.

use std::collections::BTreeMap;
use std::fs;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

use super::cgroups::Cgroup;
use super::error::{Result, Step};
use super::process::Process;
use super::security::Confinement;
use super::signals::parse_stop_signal;
use super::spec::check_name;
use super::{ContainerSpec, Counters, Engine, Error, Resources, Sandbox, User};
use super::{blocking, bundle, capabilities, pipes, records};
use crate::shim::protocol::{self, Failure, Job, Plan, Request, Started};

/// Written once the shim has answered, so a container without it was never reported to anyone.
const RECORD: &str = "container.json";
/// For a shim to write down the exit of a container that is already dead.
const SHIM_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Container(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub engine: Engine,
    pub home: Home,
    record: Record,
    exit: OnceLock<Exit>,
    ended: CancellationToken,
}

#[derive(Serialize, Deserialize)]
struct Record {
    id: String,
    name: String,
    labels: BTreeMap<String, String>,
    started_at: Timestamp,
    stop_signal: i32,
    started: Started,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// 128 and the signal's number, for one that was killed.
    pub code: i32,
    pub reason: ExitReason,
    pub message: String,
    pub finished_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExitReason {
    Completed,
    Error,
    OomKilled,
    StartError,
}

impl ExitReason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Completed => "Completed",
            Self::Error => "Error",
            Self::OomKilled => "OOMKilled",
            Self::StartError => "StartError",
        }
    }
}

impl Container {
    /// 64 hexadecimal digits.
    pub fn id(&self) -> &str {
        &self.0.record.id
    }

    pub fn name(&self) -> &str {
        &self.0.record.name
    }

    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.0.record.labels
    }

    pub fn started_at(&self) -> Timestamp {
        self.0.record.started_at
    }

    pub fn user(&self) -> &User {
        &self.0.record.started.user
    }

    pub fn exit(&self) -> Option<Exit> {
        self.0.exit.get().cloned()
    }

    /// Its log is complete by then.
    pub async fn wait(&self) -> Exit {
        self.0.ended.cancelled().await;
        self.0.exit.wait().clone()
    }

    /// Sends its stop signal.
    pub fn terminate(&self) {
        self.signal(self.0.record.stop_signal);
    }

    pub fn kill(&self) {
        self.signal(libc::SIGKILL);
    }

    pub fn resize(&self, resources: Resources) -> Result<()> {
        self.process().ok_or(Error::NotRunning)?;
        self.0.home.cgroup.resize(resources)
    }

    /// Nothing once it has ended.
    pub fn usage(&self) -> Option<Counters> {
        self.process().and_then(|_| self.0.home.cgroup.counters())
    }

    /// Kills it if it runs, and deletes its files and its log. It may be repeated.
    pub async fn remove(&self) -> Result<()> {
        self.kill();
        self.wait().await;
        let container = self.clone();
        blocking(move || if container.is_at_home() { container.0.home.discard() } else { Ok(()) }).await
    }

    pub(super) fn process(&self) -> Option<Process> {
        self.0.record.started.process.filter(|_| self.0.exit.get().is_none())
    }

    fn signal(&self, signal: i32) {
        if let Some(process) = self.process() {
            process.signal(signal);
        }
    }

    /// Whether it has been neither removed nor replaced by another of its name.
    fn is_at_home(&self) -> bool {
        records::read::<Record>(&self.0.home.folder.join(RECORD)).is_some_and(|record| record.id == self.id())
    }

    pub(super) fn start(sandbox: &Sandbox, spec: &ContainerSpec) -> Result<Self> {
        check_name(&spec.name)?;
        let stop_signal = parse_stop_signal(&spec.stop_signal)?;
        let confinement = Confinement::of(&sandbox.0.spec.security, spec, capabilities::of_server())?;
        let privileged = confinement.privileged;
        let (engine, home) = (&sandbox.0.engine, sandbox.home(&spec.name));
        let plan = bundle::plan(sandbox, &home, spec, confinement)?;
        if home.folder.exists() {
            home.discard()?;
        }
        let start = || {
            home.prepare(&plan, spec.resources, privileged)?;
            let started_at = Timestamp::now();
            let (started, shim) = home.launch(engine, spec)?;
            let (name, labels) = (spec.name.clone(), spec.labels.clone());
            let record = Record { id: new_id()?, name, labels, started_at, stop_signal, started };
            records::write(&home.folder.join(RECORD), &record)?;
            Self::watch(engine, home.clone(), record, shim)
        };
        start().inspect_err(|_| drop(home.discard()))
    }

    pub(super) fn adopt(engine: &Engine, home: Home) -> Result<Option<Self>> {
        let Some(record) = records::read(&home.folder.join(RECORD)) else { return home.discard().map(|()| None) };
        let shim = home.call_shim(&Request::Watch, &[])?;
        Self::watch(engine, home, record, shim).map(Some)
    }

    /// The shim closes the connection when it has written down the exit, or dies.
    fn watch(engine: &Engine, home: Home, record: Record, shim: Option<UnixStream>) -> Result<Self> {
        let (exit, ended) = (OnceLock::new(), CancellationToken::new());
        let container = Self(Arc::new(Shared { engine: engine.clone(), home, record, exit, ended }));
        let Some(shim) = shim else {
            container.conclude();
            return Ok(container);
        };
        let (mut shim, watched) = (pipes::connection(shim)?, container.clone());
        tokio::spawn(async move {
            let _ = shim.read_u8().await;
            tokio::task::spawn_blocking(move || watched.conclude());
        });
        Ok(container)
    }

    fn conclude(&self) {
        let (file, at_home) = (self.0.home.folder.join(protocol::EXIT), self.is_at_home());
        let exit = records::read(&file).filter(|_| at_home).unwrap_or_else(|| {
            // Nothing reads its output any more, and nothing could learn how it ends.
            self.kill();
            let message = "the container was killed, as its shim had ended".into();
            let exit = Exit { code: 137, reason: ExitReason::Error, message, finished_at: Timestamp::now() };
            if at_home && let Err(error) = self.0.home.cgroup.kill().and_then(|()| records::write(&file, &exit)) {
                tracing::debug!(%error, "could not clear up after a shim");
            }
            exit
        });
        self.0.exit.get_or_init(|| exit);
        self.0.ended.cancel();
    }
}

/// Where a container of some name lives, whether or not one does.
#[derive(Clone)]
pub(super) struct Home {
    pub folder: PathBuf,
    pub cgroup: Cgroup,
}

impl Home {
    fn prepare(&self, plan: &Plan, resources: Resources, privileged: bool) -> Result<()> {
        fs::create_dir(&self.folder).step(format_args!("make {}", self.folder.display()))?;
        records::write(&self.folder.join(protocol::PLAN), plan)?;
        self.cgroup.create()?;
        self.cgroup.limit(resources)?;
        self.cgroup.kill_together()?;
        if privileged { Ok(()) } else { self.cgroup.deny_devices(&plan.devices) }
    }

    /// There is no shim left to watch after a `StartError`.
    fn launch(&self, engine: &Engine, spec: &ContainerSpec) -> Result<(Started, Option<UnixStream>)> {
        let (Self { folder, cgroup }, &ContainerSpec { stdin, stdin_once, tty, .. }) = (self.clone(), spec);
        let shim = engine.0.spawner.submit(&Job::Run(protocol::Run { folder, cgroup, stdin, stdin_once, tty }), &[])?;
        match protocol::receive(&shim).step("hear from the container's shim")?.0 {
            Ok(started) => Ok((started, Some(shim))),
            Err(Failure::Create(message)) => Err(Error::Create(message)),
            Err(Failure::Start(cause)) => {
                let message = format!("unable to start container process: {cause}");
                let exit = Exit { code: 128, reason: ExitReason::StartError, message, finished_at: Timestamp::now() };
                records::write(&self.folder.join(protocol::EXIT), &exit).map(|()| (Started::default(), None))
            }
        }
    }

    /// Nothing if the shim is gone.
    pub fn call_shim(&self, request: &Request, fds: &[BorrowedFd]) -> Result<Option<UnixStream>> {
        use std::io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound};
        let call = || {
            // A socket's own path may have only 107 bytes.
            let folder = fs::File::open(&self.folder)?;
            let shim = UnixStream::connect(format!("/proc/self/fd/{}/{}", folder.as_raw_fd(), protocol::SOCKET))?;
            protocol::send(&shim, request, fds).map(|()| shim)
        };
        match call() {
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset | BrokenPipe) => {
                Ok(None)
            }
            outcome => outcome.map(Some).step("call the container's shim"),
        }
    }

    /// Returns when its processes are dead and its shim writes no more.
    pub fn end(&self) -> Result<()> {
        let shim = self.call_shim(&Request::Watch, &[])?;
        self.cgroup.kill()?;
        if let Some(mut shim) = shim {
            let _ = shim.set_read_timeout(Some(SHIM_PATIENCE)).and_then(|()| std::io::Read::read(&mut shim, &mut [0]));
        }
        Ok(())
    }

    fn discard(&self) -> Result<()> {
        self.end()?;
        self.cgroup.remove()?;
        records::remove(&self.folder)
    }
}

fn new_id() -> Result<String> {
    let random = ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new());
    let bytes = random.map_err(|_| std::io::ErrorKind::Other).step("draw a container's ID")?.expose();
    Ok(bytes.map(|byte| format!("{byte:02x}")).concat())
}
