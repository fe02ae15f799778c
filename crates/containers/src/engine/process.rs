//! Names a process in a way that a later one with the same ID cannot be taken for.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};

use rustix::process::{Pid, PidfdFlags, pidfd_open};
use serde::{Deserialize, Serialize};

use super::syscalls;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pid: i32,
    /// In ticks since the machine started.
    born: u64,
}

impl Process {
    /// Nothing if it has ended.
    pub fn find(pid: Pid) -> Option<Self> {
        Some(Self { pid: pid.as_raw_pid(), born: birth(&stat(pid)?)? })
    }

    pub fn parent_of(pid: Pid) -> Option<Pid> {
        Pid::from_raw(fields(&stat(pid)?).get(1)?.parse().ok()?)
    }

    pub fn is_alive(self) -> bool {
        self.open().is_some()
    }

    /// Does nothing if it has ended.
    pub fn signal(self, signal: i32) {
        if let Some(pidfd) = self.open() {
            let _ = syscalls::send_signal(pidfd.as_fd(), signal);
        }
    }

    /// The path of one of its namespaces, such as `pid`.
    pub fn namespace(self, kind: &str) -> String {
        format!("/proc/{}/ns/{kind}", self.pid)
    }

    fn open(self) -> Option<OwnedFd> {
        let pid = Pid::from_raw(self.pid.max(0))?;
        // Opened before the comparison, so that the ID cannot change hands in between.
        pidfd_open(pid, PidfdFlags::empty()).ok().filter(|_| Self::find(pid) == Some(self))
    }
}

fn stat(pid: Pid) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?).into())
}

/// Those after the name in brackets, which the process chooses.
fn fields(stat: &str) -> Vec<&str> {
    stat.rsplit(')').next().unwrap_or_default().split_whitespace().collect()
}

fn birth(stat: &str) -> Option<u64> {
    let fields = fields(stat);
    // A leader that has left its threads to run on shows as a zombie too.
    let ended = *fields.first()? == "Z" && *fields.get(17)? == "1";
    fields.get(19).filter(|_| !ended)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_reuses_an_id_is_another() {
        let own = Process::find(rustix::process::getpid()).unwrap();
        assert!(own.is_alive());
        assert!(!Process { born: own.born + 1, ..own }.is_alive());
    }

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let stat = |state| format!("7 (a) Z 1 (b) {state} 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 4242 0");
        assert_eq!(birth(&stat("S")), Some(4242));
        assert_eq!(birth(&stat("Z")), None);
    }
}
