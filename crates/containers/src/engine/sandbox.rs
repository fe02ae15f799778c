//! A pod's cgroup and namespaces, and the starting of containers in them.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::cgroups::Cgroup;
use super::container::Home;
use super::error::{Result, Step};
use super::namespaces::Namespaces;
use super::process::Process;
use super::spec::check_name;
use super::{
    Container, ContainerSpec, Engine, Error, PidMode, Refusal, Resources, SandboxSpec, blocking, records, sysctls,
};
use crate::shim::protocol::{self, Job};

/// Written last, so a sandbox without it was never whole.
const RECORD: &str = "sandbox.json";
const PAUSE_RECORD: &str = "pause.json";
const STOPPED: &str = "stopped.json";
const CONTAINERS: &str = "containers";

#[derive(Clone)]
pub struct Sandbox(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub engine: Engine,
    pub spec: SandboxSpec,
    pub cgroup: Cgroup,
    pub namespaces: Namespaces,
    folder: PathBuf,
    pause: Mutex<Option<Process>>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    spec: SandboxSpec,
    /// Process IDs mean nothing after the machine has restarted.
    boot: String,
}

impl Sandbox {
    pub fn id(&self) -> &str {
        &self.0.spec.id
    }

    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.0.spec.labels
    }

    /// Returns when the process runs, or with a container that has ended in `StartError`. An error leaves nothing.
    ///
    /// Whatever is left of a container with the same name is removed first.
    pub async fn start(&self, spec: ContainerSpec) -> Result<Container> {
        let sandbox = self.clone();
        blocking(move || Container::start(&sandbox, &spec)).await
    }

    /// On cgroup v1 a container's CPU limit cannot exceed its pod's: raise the pod's first, and lower it last.
    pub fn resize(&self, resources: Resources) -> Result<()> {
        self.0.cgroup.resize(resources)
    }

    /// Leaves nothing but its containers' logs and exits: every mount slows the start of each later container.
    pub async fn stop(&self) -> Result<()> {
        let sandbox = self.clone();
        blocking(move || {
            let Shared { cgroup, folder, .. } = &*sandbox.0;
            if !folder.exists() || sandbox.is_stopped() {
                return Ok(());
            }
            sandbox.homes()?.iter().try_for_each(Home::end)?;
            cgroup.remove()?;
            Namespaces::release(folder)?;
            records::write(&folder.join(STOPPED), &())
        })
        .await
    }

    fn is_stopped(&self) -> bool {
        self.0.folder.join(STOPPED).exists()
    }

    /// With its containers, which are killed, and their logs. It may be repeated.
    pub async fn remove(&self) -> Result<()> {
        let sandbox = self.clone();
        blocking(move || sandbox.discard()).await
    }

    fn new(engine: &Engine, spec: SandboxSpec) -> Self {
        let folder = engine.0.pods.join(&spec.id);
        Self(Arc::new(Shared {
            engine: engine.clone(),
            cgroup: engine.0.pods_cgroup.child(&format!("pod-{}", spec.id)),
            namespaces: Namespaces::of(&spec, &folder),
            pause: Mutex::new(records::read(&folder.join(PAUSE_RECORD))),
            folder,
            spec,
        }))
    }

    pub(super) fn create(engine: &Engine, spec: SandboxSpec) -> Result<Self> {
        check_name(&spec.id)?;
        if spec.user_namespace {
            return Err(Refusal::UserNamespace.into());
        }
        let sysctls = sysctls::settings(&spec)?;
        let sandbox = Self::new(engine, spec);
        let Shared { spec, cgroup, namespaces, folder, pause, .. } = &*sandbox.0;
        if folder.exists() {
            sandbox.discard()?;
            *pause.lock() = None;
        }
        let build = || {
            fs::create_dir_all(folder.join(CONTAINERS)).step(format_args!("make {}", folder.display()))?;
            cgroup.create_branch()?;
            cgroup.limit(spec.resources)?;
            namespaces.create(spec.hostname.as_deref().unwrap_or_default(), &sysctls)?;
            records::write(&folder.join(RECORD), &Record { spec: spec.clone(), boot: boot()? })
        };
        build().inspect_err(|_| drop(sandbox.discard()))?;
        Ok(sandbox)
    }

    pub(super) fn adopt(engine: &Engine, id: &str) -> Result<Option<(Self, Vec<Container>)>> {
        let boot = boot()?;
        let record = records::read::<Record>(&engine.0.pods.join(id).join(RECORD)).filter(|it| it.boot == boot);
        let sandbox = record.map(|record| Self::new(engine, record.spec));
        let Some(sandbox) = sandbox.filter(|it| it.is_stopped() || it.0.cgroup.exists() && it.0.namespaces.exist())
        else {
            return Self::new(engine, SandboxSpec { id: id.into(), ..Default::default() }).discard().map(|()| None);
        };
        let containers = sandbox.homes()?.into_iter().filter_map(|home| Container::adopt(engine, home).transpose());
        Ok(Some((sandbox, containers.collect::<Result<_>>()?)))
    }

    pub(super) fn home(&self, name: &str) -> Home {
        // The prefix keeps a name apart from the cgroup's own files, such as `tasks`.
        let cgroup = self.0.cgroup.child(&format!("container-{name}"));
        Home { folder: self.0.folder.join(CONTAINERS).join(name), cgroup }
    }

    fn homes(&self) -> Result<Vec<Home>> {
        Ok(records::list(&self.0.folder.join(CONTAINERS))?.iter().map(|name| self.home(name)).collect())
    }

    /// The process whose PID namespace a container joins, if any.
    pub(super) fn pid_owner(&self, spec: &ContainerSpec) -> Result<Option<Process>> {
        match (self.0.spec.pids, &spec.target) {
            (PidMode::Host, _) | (PidMode::Container, None) => Ok(None),
            (PidMode::Container, Some(target)) => {
                Ok(Some(target.process().filter(|it| it.is_alive()).ok_or(Refusal::Target(target.name().into()))?))
            }
            (PidMode::Pod, _) => self.pause().map(Some),
        }
    }

    fn pause(&self) -> Result<Process> {
        let mut known = self.0.pause.lock();
        if let Some(process) = known.filter(|process| process.is_alive()) {
            return Ok(process);
        }
        let cgroup = self.0.cgroup.child("pause");
        cgroup.create()?;
        cgroup.deny_devices(&[])?;
        let namespaces = self.0.namespaces.pinned().map(|(_, pin)| pin.clone()).collect();
        let job = Job::Pause(protocol::Pause { folder: self.0.folder.clone(), cgroup, namespaces });
        let connection = self.0.engine.0.spawner.submit(&job, &[])?;
        let (started, _) = protocol::receive::<Result<Process, String>>(&connection).step("start the pause process")?;
        let process = *known.insert(started.map_err(Error::Create)?);
        records::write(&self.0.folder.join(PAUSE_RECORD), &process).map(|()| process)
    }

    fn discard(&self) -> Result<()> {
        self.homes()?.iter().try_for_each(Home::end)?;
        self.0.cgroup.remove()?;
        records::remove(&self.0.folder)
    }
}

fn boot() -> Result<String> {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").step("read the boot ID")
}
