//! Starts a process with crun or runc. The cgroups stay the engine's, and the runtime's state goes with the folder.

use std::os::fd::IntoRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rustix::mount::{UnmountFlags, unmount};
use rustix::process::Pid;
use serde_json::Value;

use super::launch::{Order, set};
use super::protocol::Plan;
use super::root;
use crate::engine::cgroups::{self, Cgroup};
use crate::engine::error::{Result, Step};
use crate::engine::{Error, records};
use crate::mounts::table;

/// Each container has a state folder of its own.
const ID: &str = "container";

/// crun can be told to leave cgroups alone. runc cannot, and is pointed at the container's.
fn is_crun(plan: &Plan) -> bool {
    plan.oci_runtime.as_ref().and_then(|path| path.file_name()?.to_str()).is_some_and(|name| name.contains("crun"))
}

pub fn adapt(plan: &Plan, config: &mut Value) -> Result<()> {
    if is_crun(plan) {
        set(config, "/linux", "resources", Value::Null);
    } else {
        let path = match &plan.cgroup {
            // Relative to the caller's, which is the pod's, since it differs between the hierarchies.
            Cgroup::V1 { memory, .. } => memory.file_name().map(PathBuf::from),
            Cgroup::V2(folder) => folder.strip_prefix(cgroups::MOUNT_POINT).ok().map(|it| Path::new("/").join(it)),
        };
        set(config, "/linux", "cgroupsPath", path.unwrap_or_default().to_string_lossy().into());
    }
    // crun takes a null for a value.
    for object in ["/linux", "/process"] {
        if let Some(Value::Object(fields)) = config.pointer_mut(object) {
            fields.retain(|_, value| !value.is_null());
        }
    }
    // runc refuses a comma in the path of a namespace. These stay open until this process ends, after the start.
    let namespaces = config.pointer_mut("/linux/namespaces").and_then(Value::as_array_mut).into_iter().flatten();
    for path in namespaces.filter_map(|namespace| namespace.get_mut("path")) {
        let namespace = fs::File::open(path.as_str().unwrap_or_default()).step(format_args!("open {path}"))?;
        *path = format!("/proc/{}/fd/{}", std::process::id(), namespace.into_raw_fd()).into();
    }
    Ok(())
}

pub fn start(runtime: &Path, order: &Order) -> Result<Pid> {
    let folder = env::current_dir().step("find the container's folder")?;
    // Relative, since crun takes a colon in the log's path for the end of a scheme.
    let [log, pid_file, process] = ["log", "pid", "process"].map(|name| order.scratch.join(name));
    let mut command = Command::new(runtime);
    // Naming a group avoids `posix_spawn`, which would leave two signals ignored in the container.
    command.gid(rustix::process::getgid().as_raw());
    command.arg("--root").arg(folder.join("state")).arg("--log").arg(&log).args(["--log-format", "json"]);
    if is_crun(order.plan) {
        command.arg("--cgroup-manager=disabled");
    }
    if order.joins.is_some() {
        root::leave_host()?;
        records::write(&process, &order.config["process"])?;
        command.args(["exec", "--process"]).arg(&process);
    } else {
        command.args(["run", "--bundle"]).arg(&folder);
    }
    if let Some(console) = &order.console {
        command.arg("--console-socket").arg(console);
    }
    arrange_cgroups(order.plan)?;
    command.args(["--detach", "--pid-file"]).arg(&pid_file).arg(ID);

    let status = command.status().step(format_args!("run {}", runtime.display()))?;
    let pid = records::read::<u32>(&pid_file).and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
    pid.filter(|_| status.success()).ok_or_else(|| {
        let log = fs::read_to_string(&log).unwrap_or_default();
        let last = log.lines().rev().find_map(|line| Some(line.parse::<Value>().ok()?["msg"].as_str()?.to_owned()));
        let reason = last.unwrap_or_else(|| format!("{} ended with {status}", runtime.display()));
        Error::Exec(reason.rsplit("unable to start container process: ").next().unwrap_or_default().into())
    })
}

fn arrange_cgroups(plan: &Plan) -> Result<()> {
    match &plan.cgroup {
        cgroup if is_crun(plan) => cgroup.join()?,
        Cgroup::V1 { .. } => plan.pod_cgroup.join()?,
        Cgroup::V2(_) => {}
    }
    // In the other hierarchies runc would make cgroups that nothing removes, and crun refuses a hybrid host.
    let used = plan.cgroup.folders();
    let mounts = table::read().step("read the mounts")?;
    let hierarchies =
        mounts.iter().filter(|it| it.kind.starts_with("cgroup") && it.point.starts_with(cgroups::MOUNT_POINT));
    let mut unused = hierarchies.filter(|mount| !used.iter().any(|folder| folder.starts_with(&mount.point)));
    unused
        .try_for_each(|mount| unmount(&mount.point, UnmountFlags::DETACH))
        .step("hide unused cgroups from the runtime")
}
