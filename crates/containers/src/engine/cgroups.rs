//! Control groups, v1 and v2: making, joining, measuring and emptying them.

mod devices;
mod limits;
pub mod placement;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

pub use devices::{Grant, allowed_devices};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::error::{Result, Step};

pub const MOUNT_POINT: &str = "/sys/fs/cgroup";
const V2_CONTROLLERS: &str = "+cpu +memory";
/// For killed processes to go.
const PATIENCE: Duration = Duration::from_secs(20);
/// Keeps within the limit on open files.
const KILLED_AT_ONCE: usize = 128;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cgroup {
    /// A folder in each hierarchy. Controllers that are mounted together have the same one.
    V1 {
        cpu: PathBuf,
        cpuacct: PathBuf,
        memory: PathBuf,
        devices: PathBuf,
    },
    V2(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counters {
    /// Since the container started.
    pub cpu: Duration,
    pub working_set_bytes: u64,
}

impl Cgroup {
    pub fn child(&self, name: &str) -> Self {
        match self {
            Self::V1 { cpu, cpuacct, memory, devices } => Self::V1 {
                cpu: cpu.join(name),
                cpuacct: cpuacct.join(name),
                memory: memory.join(name),
                devices: devices.join(name),
            },
            Self::V2(folder) => Self::V2(folder.join(name)),
        }
    }

    /// Each folder, with the name under [`MOUNT_POINT`] at which programs look for it.
    pub fn hierarchies(&self) -> Vec<(&'static str, &Path)> {
        match self {
            Self::V1 { cpu, cpuacct, memory, devices } => {
                vec![("cpu", cpu), ("cpuacct", cpuacct), ("memory", memory), ("devices", devices)]
            }
            Self::V2(folder) => vec![("", folder)],
        }
    }

    pub fn folders(&self) -> BTreeSet<&Path> {
        self.hierarchies().into_iter().map(|(_, folder)| folder).collect()
    }

    pub fn exists(&self) -> bool {
        self.folders().iter().all(|folder| folder.is_dir())
    }

    /// For processes.
    pub fn create(&self) -> Result<()> {
        self.folders().into_iter().try_for_each(|folder| match fs::create_dir(folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            outcome => outcome.step(format_args!("make the cgroup {}", folder.display())),
        })
    }

    /// For other cgroups.
    pub fn create_branch(&self) -> Result<()> {
        self.create()?;
        match self {
            Self::V1 { .. } => Ok(()),
            Self::V2(folder) => write(folder, "cgroup.subtree_control", V2_CONTROLLERS),
        }
    }

    /// Moves the calling process, which has one thread, into it.
    pub fn join(&self) -> Result<()> {
        // Moving a thread spares the kernel a global lock that takes milliseconds to get.
        let file = if matches!(self, Self::V1 { .. }) { "tasks" } else { "cgroup.procs" };
        self.folders().into_iter().try_for_each(|folder| write(folder, file, 0))
    }

    pub fn counters(&self) -> Option<Counters> {
        let (cpu, used, reclaimable) = match self {
            Self::V1 { cpuacct, memory, .. } => (
                Duration::from_nanos(number(cpuacct, "cpuacct.usage")?),
                number(memory, "memory.usage_in_bytes")?,
                field(memory, "memory.stat", "total_inactive_file")?,
            ),
            Self::V2(folder) => (
                Duration::from_micros(field(folder, "cpu.stat", "usage_usec")?),
                number(folder, "memory.current")?,
                field(folder, "memory.stat", "inactive_file")?,
            ),
        };
        Some(Counters { cpu, working_set_bytes: used.saturating_sub(reclaimable) })
    }

    pub fn ran_out_of_memory(&self) -> bool {
        let kills = match self {
            Self::V1 { memory, .. } => field(memory, "memory.oom_control", "oom_kill"),
            Self::V2(folder) => field(folder, "memory.events", "oom_kill"),
        };
        kills.is_some_and(|kills| kills > 0)
    }

    /// Returns when no process is left in it or below it.
    pub fn kill(&self) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let victims = Vec::from_iter(self.tree().flat_map(|folder| kill_members(&folder)).take(KILLED_AT_ONCE));
            if victims.is_empty() {
                return Ok(());
            }
            if Instant::now() > deadline {
                return Err(ErrorKind::TimedOut).step(format_args!("end the processes in {:?}", self.folders()));
            }
            // One may wait for another that has not been killed yet.
            let moment = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
            let _ = victims.iter().all(|it| poll(&mut [PollFd::new(it, PollFlags::IN)], Some(&moment)) == Ok(1));
        }
    }

    /// With its processes and the cgroups below it. It may be missing.
    pub fn remove(&self) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            self.kill()?;
            match self.tree().try_for_each(fs::remove_dir) {
                // A process counts for a moment after it has left the list, and nothing tells when that is over.
                Err(error)
                    if matches!(error.kind(), ErrorKind::ResourceBusy | ErrorKind::NotFound)
                        && Instant::now() < deadline =>
                {
                    thread::sleep(Duration::from_millis(2));
                }
                outcome => return outcome.step(format_args!("remove the cgroup {:?}", self.folders())),
            }
        }
    }

    /// Children come before their parents.
    fn tree(&self) -> impl Iterator<Item = PathBuf> {
        let entries = self.folders().into_iter().flat_map(|folder| WalkDir::new(folder).contents_first(true)).flatten();
        entries.filter(|entry| entry.file_type().is_dir()).map(walkdir::DirEntry::into_path)
    }
}

fn members(folder: &Path) -> BTreeSet<i32> {
    let list = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
    list.lines().filter_map(|line| line.parse().ok()).collect()
}

/// Gives the pidfds of those that were signalled.
fn kill_members(folder: &Path) -> Vec<OwnedFd> {
    let open = |pid| Some((pid, pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?));
    let opened = Vec::from_iter(members(folder).into_iter().filter_map(open).take(KILLED_AT_ONCE));
    if opened.is_empty() {
        return Vec::new();
    }
    // An ID may have passed to a stranger before it was opened. It cannot have if it is still listed.
    let listed = members(folder);
    let confirmed = opened.into_iter().filter(|(pid, _)| listed.contains(pid)).map(|(_, pidfd)| pidfd);
    confirmed.filter(|pidfd| pidfd_send_signal(pidfd, Signal::KILL).is_ok()).collect()
}

fn write(folder: &Path, file: &str, value: impl Display) -> Result<()> {
    let (path, value) = (folder.join(file), value.to_string());
    let write = || -> io::Result<()> {
        fs::File::options().write(true).truncate(true).open(&path)?.write_all(value.as_bytes())
    };
    write().step(format_args!("write {value:?} to {}", path.display()))
}

fn number(folder: &Path, file: &str) -> Option<u64> {
    fs::read_to_string(folder.join(file)).ok()?.trim().parse().ok()
}

fn field(folder: &Path, file: &str, name: &str) -> Option<u64> {
    let text = fs::read_to_string(folder.join(file)).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    pub fn fake_tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let tree = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = tree.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        tree
    }

    #[test]
    fn the_working_set_leaves_out_idle_files_on_v2() {
        let tree = fake_tree(&[
            ("cpu.stat", "usage_usec 1500\nuser_usec 1000\n"),
            ("memory.current", "9000\n"),
            ("memory.stat", "active_file 1\ninactive_file 2000\n"),
            ("memory.events", "oom 3\noom_kill 0\noom_group_kill 2\n"),
        ]);
        let cgroup = Cgroup::V2(tree.path().into());
        assert_eq!(cgroup.counters(), Some(Counters { cpu: Duration::from_micros(1500), working_set_bytes: 7000 }));
        assert!(!cgroup.ran_out_of_memory());
        fs::write(tree.path().join("memory.events"), "oom_kill 1\n").unwrap();
        assert!(cgroup.ran_out_of_memory());
    }
}
