//! Starts a process with libcontainer.
//!
//! Only the part of it that runs inside the container is used: namespaces, mounts, devices, the terminal and the user.
//! Its cgroup manager wants one path for all v1 hierarchies, and takes most of the time of a start.

mod last_steps;

use std::error::Error as _;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use last_steps::LastSteps;
use libcgroups::common::CgroupConfig;
use libcontainer::notify_socket::NotifyListener;
use libcontainer::oci_spec::runtime::{LinuxNamespace, LinuxNamespaceType, Spec};
use libcontainer::process::args::{ContainerArgs, ContainerType};
use libcontainer::process::channel;
use libcontainer::process::init::container_init_process;
use rustix::process::{DumpableBehavior, Pid, set_dumpable_behavior};
use rustix::thread::{UnshareFlags, move_into_link_name_space};

use super::launch::Order;
use super::root;
use crate::engine::error::{Result, Step};
use crate::engine::{Error, syscalls};

/// Where the root is shown to libcontainer, which cannot find a mount with a space in its path. Every host has this
/// folder, no cluster can be in it, and it is only covered in a namespace that ends with the start.
const PLAIN_PATH: &str = "/sys/dev";

pub fn start(order: Order) -> Result<Pid> {
    let mut spec: Spec = serde_json::from_value(order.config).step("read the OCI configuration")?;
    let namespaces = spec.linux_mut().as_mut().and_then(|linux| linux.namespaces_mut().as_mut());
    let namespaces = namespaces.map(Vec::as_mut_slice).unwrap_or_default();
    if let Some(container) = order.joins {
        for namespace in namespaces.iter_mut() {
            let path = container.namespace(kernel_name(namespace.typ()));
            namespace.set_path(Some(path.into()));
        }
    }
    if let Some(pids) = namespaces.iter().find(|namespace| namespace.typ() == LinuxNamespaceType::Pid) {
        choose_pid_namespace(pids).step("enter the PID namespace")?;
    }

    if order.joins.is_none() {
        rustix::mount::mount_bind(root::FOLDER, PLAIN_PATH).step("mount the container's root")?;
    }

    // libcontainer waits here for the word to start. It is given beforehand.
    let go = order.scratch.join("go");
    let notify_listener = NotifyListener::new(&go).map_err(io::Error::other).step("listen for the start")?;
    UnixStream::connect(&go).step("order the start")?;
    let console = order.console.map(UnixStream::connect).transpose().step("connect to the terminal's socket")?;
    let args = ContainerArgs {
        container_type: match order.joins {
            Some(_) => ContainerType::TenantContainer { exec_notify_fd: -1 },
            None => ContainerType::InitContainer,
        },
        executor: Box::new(LastSteps::take_from(&mut spec, order.plan.seccomp.clone(), order.joins.is_none())),
        spec: Rc::new(spec),
        rootfs: PLAIN_PATH.into(),
        console_socket: console.as_ref().map(AsRawFd::as_raw_fd),
        notify_listener,
        syscall: Default::default(),
        cgroup_config: CgroupConfig { cgroup_path: "".into(), systemd_cgroup: false, container_name: String::new() },
        preserve_fds: 0,
        container: None,
        user_ns_config: None,
        detached: true,
        no_pivot: false,
        stdin: None,
        stdout: None,
        stderr: None,
        as_sibling: false,
        pid_file: None,
    };

    // The container's processes can see the new one while it still holds the host's files.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).step("hide from the container")?;
    let (mut complaints, mut complain) = io::pipe().step("make a pipe")?;
    let pid = syscalls::fork(move || {
        let complaint = order.plan.cgroup.join().map_or_else(|error| error.to_string(), |()| become_container(args));
        let _ = complain.write_all(complaint.as_bytes());
    });
    // The pipe closes, empty, when the program is executed.
    let mut complaint = String::new();
    complaints.read_to_string(&mut complaint).step("hear from the new process")?;
    let pid = pid.step("start a process")?;
    if complaint.is_empty() {
        return Ok(pid);
    }
    super::launch::reap(pid).step("wait for the failed process")?;
    Err(Error::Exec(complaint))
}

fn kernel_name(kind: LinuxNamespaceType) -> &'static str {
    match kind {
        LinuxNamespaceType::Cgroup => "cgroup",
        LinuxNamespaceType::Ipc => "ipc",
        LinuxNamespaceType::Mount => "mnt",
        LinuxNamespaceType::Network => "net",
        LinuxNamespaceType::Pid => "pid",
        LinuxNamespaceType::Time => "time",
        LinuxNamespaceType::User => "user",
        LinuxNamespaceType::Uts => "uts",
    }
}

/// It applies to the children that follow.
fn choose_pid_namespace(namespace: &LinuxNamespace) -> io::Result<()> {
    match namespace.path() {
        Some(path) => Ok(move_into_link_name_space(File::open(path)?.as_fd(), None)?),
        None => syscalls::unshare(UnshareFlags::NEWPID),
    }
}

/// Only returns if it fails, with the reason.
fn become_container(args: ContainerArgs) -> String {
    // libcontainer closes some of its descriptors by number, so they must not be closed again.
    let args = std::mem::ManuallyDrop::new(args);
    syscalls::join_new_keyring();
    let mut channels = std::mem::ManuallyDrop::new((channel::main_channel(), channel::init_channel()));
    let (Ok((reports, _)), Ok((_, orders))) = &mut *channels else { return "out of sockets".into() };
    let Err(error) = container_init_process(&args, reports, orders) else { return "nothing was executed".into() };
    let mut reason = error.to_string();
    for cause in std::iter::successors(error.source(), |&error| error.source()).map(ToString::to_string) {
        if !reason.contains(&cause) {
            reason = format!("{reason}: {cause}");
        }
    }
    reason
}
