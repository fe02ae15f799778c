//! The first process of a PID namespace that a pod shares. It reaps orphans, and holds nothing of the host's.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};
use rustix::process::{DumpableBehavior, Gid, Uid, chdir, pivot_root, set_dumpable_behavior};
use rustix::thread::{self, UnshareFlags};

use super::launch::reap;
use super::protocol::{self, Pause};
use super::root;
use crate::engine::error::{Result, Step};
use crate::engine::process::Process;
use crate::engine::{Error, syscalls};

const NOBODY: u32 = 65535;

pub fn run(job: &Pause, server: &UnixStream) -> io::Result<()> {
    syscalls::unshare(UnshareFlags::NEWPID)?;
    let (mut complaints, mut complain) = io::pipe()?;
    let pid = syscalls::fork(move || match withdraw(job) {
        Err(error) => drop(complain.write_all(error.to_string().as_bytes())),
        Ok(()) => {
            // The kernel then reaps for it.
            syscalls::ignore_signal(libc::SIGCHLD, true);
            syscalls::close_other_descriptors();
            loop {
                rustix::event::pause();
            }
        }
    })?;
    let mut complaint = String::new();
    complaints.read_to_string(&mut complaint)?;
    let answer = Process::find(pid).filter(|_| complaint.is_empty());
    let answer = answer.ok_or_else(|| format!("the pause process failed: {complaint}"));
    protocol::send(server, &answer, &[]).inspect_err(|_| answer.iter().for_each(|it| it.signal(libc::SIGKILL)))?;
    reap(pid).map(drop)
}

/// A container that may trace it gains nothing by that.
fn withdraw(job: &Pause) -> Result<(), Error> {
    job.cgroup.join()?;
    for pin in &job.namespaces {
        let namespace = File::open(pin).step("open the pod's namespace")?;
        thread::move_into_link_name_space(namespace.as_fd(), None).step("join the pod's namespace")?;
    }
    root::leave_host()?;
    let empty_root = || {
        mount("tmpfs", &job.folder, "tmpfs", MountFlags::RDONLY, None)?;
        chdir(&job.folder)?;
        pivot_root(".", ".")?;
        unmount(".", UnmountFlags::DETACH)
    };
    empty_root().step("leave the host's files")?;
    syscalls::join_new_keyring();
    let (user, group) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    let become_nobody = || {
        thread::set_name(c"pause")?;
        thread::set_no_new_privs(true)?;
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(group, group, group)?;
        thread::set_thread_res_uid(user, user, user)?;
        set_dumpable_behavior(DumpableBehavior::NotDumpable)
    };
    become_nobody().step("give up root")
}
