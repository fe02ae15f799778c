//! Describes a container to an OCI runtime. The shim adds the user, for whom it has to look into the image.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use rustix::fs::{major, minor};
use rustix::io::Errno;
use serde_json::{Value, json};
use walkdir::WalkDir;

use super::cgroups::{self, Cgroup, Grant};
use super::container::Home;
use super::error::{Result, Step};
use super::process::Process;
use super::security::Confinement;
use super::{ContainerSpec, Device, Mount, PidMode, Propagation, Refusal, Sandbox, capabilities};
use crate::mounts::restrictions;
use crate::shim::protocol::Plan;
use crate::shim::root;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

const MASKED: [&str; 12] = [
    "/proc/acpi",
    "/proc/asound",
    "/proc/interrupts",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/proc/timer_list",
    "/proc/timer_stats",
    "/sys/devices/virtual/powercap",
    "/sys/firmware",
];
const READ_ONLY: [&str; 5] = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];

pub fn plan(sandbox: &Sandbox, home: &Home, spec: &ContainerSpec, confinement: Confinement) -> Result<Plan> {
    if spec.argv.first().is_none_or(String::is_empty) {
        return Err(Refusal::NoCommand.into());
    }
    if spec.argv.iter().any(|argument| argument.contains('\0')) {
        return Err(Refusal::Nul("the command".into()).into());
    }
    let volumes = volumes(sandbox, spec)?;
    let (devices, mut nodes): (Vec<_>, Vec<_>) = spec.devices.iter().map(block_device).collect::<Result<_>>()?;
    if confinement.privileged {
        let is_free = |node: &Value| nodes.iter().all(|own| own["path"] != node["path"]);
        nodes.extend(Vec::from_iter(host_devices().into_iter().filter(is_free)));
    }
    let granted = capabilities::names(confinement.capabilities);
    let both_ways = volumes.iter().any(|volume| volume.propagation == Propagation::Bidirectional);
    let masked = |paths: &'static [&str]| if confinement.masks_proc { paths } else { &[] };
    let config = json!({
        "ociVersion": "1.0.2",
        "root": {"path": root::FOLDER, "readonly": confinement.read_only_root},
        "mounts": mounts(&volumes, &home.cgroup, confinement.privileged),
        "process": {
            "terminal": spec.tty,
            "args": spec.argv,
            "env": environment(sandbox.0.spec.hostname.as_deref(), spec)?,
            "cwd": Path::new("/").join(&spec.working_dir).to_string_lossy(),
            "capabilities":
                {"bounding": granted, "effective": granted, "permitted": granted, "inheritable": [], "ambient": []},
            "noNewPrivileges": confinement.no_new_privileges,
            "apparmorProfile": confinement.app_armor,
        },
        "linux": {
            "namespaces": namespaces(sandbox, sandbox.pid_owner(spec)?, confinement.privileged),
            "rootfsPropagation": if both_ways { "shared" } else { "slave" },
            "devices": nodes,
            "resources": {"devices": cgroups::allowed_devices(confinement.privileged, &devices)},
            "maskedPaths": masked(&MASKED),
            "readonlyPaths": masked(&READ_ONLY),
            "seccomp": confinement.seccomp.as_ref().map(|filter| &filter.profile),
        },
    });
    Ok(Plan {
        config,
        layers: spec.layers.iter().map(std::path::absolute).collect::<Result<_, _>>().step("find the layers")?,
        volumes,
        devices,
        user: confinement.user,
        seccomp: confinement.seccomp.map(|filter| filter.program),
        oom_score_adj: spec.oom_score_adj,
        cgroup: home.cgroup.clone(),
        pod_cgroup: sandbox.0.cgroup.clone(),
        oci_runtime: sandbox.0.engine.0.oci_runtime.clone(),
    })
}

fn environment(hostname: Option<&str>, spec: &ContainerSpec) -> Result<Vec<String>, Refusal> {
    let host = rustix::system::uname();
    let hostname = hostname.or(host.nodename().to_str().ok()).unwrap_or_default();
    let defaults = [("PATH", DEFAULT_PATH), ("HOSTNAME", hostname)].into_iter();
    let given = spec.env.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let (mut entries, mut places) = (Vec::new(), BTreeMap::new());
    for (name, value) in defaults.chain(spec.tty.then_some(("TERM", "xterm"))).chain(given) {
        let entry = format!("{name}={value}");
        if entry.contains('\0') {
            return Err(Refusal::Nul(format!("the environment variable {name:?}")));
        }
        let place = *places.entry(name).or_insert(entries.len());
        match entries.get_mut(place) {
            Some(earlier) => *earlier = entry,
            None => entries.push(entry),
        }
    }
    Ok(entries)
}

/// A volume comes after those that it is mounted into.
fn volumes(sandbox: &Sandbox, spec: &ContainerSpec) -> Result<Vec<Mount>> {
    let mut volumes = Vec::new();
    for mount in &spec.mounts {
        let source = std::path::absolute(&mount.source).step("find a volume")?;
        let target = Path::new("/").join(&mount.target).to_string_lossy().into();
        volumes.push(Mount { source, target, ..*mount });
    }
    if !volumes.iter().any(|volume| Path::new(&volume.target) == Path::new("/dev/shm")) {
        let source = sandbox.0.namespaces.shared_memory.clone();
        volumes.push(Mount { source, target: "/dev/shm".into(), ..Default::default() });
    }
    volumes.sort_by_key(|volume| Path::new(&volume.target).components().count());
    Ok(volumes)
}

fn mounts(volumes: &[Mount], cgroup: &Cgroup, privileged: bool) -> Vec<Value> {
    let mount = |target: &str, kind: &str, source: &str, options: &str| {
        let options = Vec::from_iter(options.split_whitespace());
        json!({"destination": target, "type": kind, "source": source, "options": options})
    };
    let kernel = if privileged { "nosuid noexec nodev rw" } else { "nosuid noexec nodev ro" };
    let mut mounts = vec![
        mount("/proc", "proc", "proc", "nosuid noexec nodev"),
        mount("/dev", "tmpfs", "tmpfs", "nosuid strictatime mode=755 size=65536k"),
        mount("/dev/pts", "devpts", "devpts", "nosuid noexec newinstance ptmxmode=0666 mode=0620 gid=5"),
        mount("/dev/mqueue", "mqueue", "mqueue", "nosuid noexec nodev"),
        mount("/sys", "sysfs", "sysfs", kernel),
    ];
    // A container sees its own cgroup, from which programs learn their limits.
    if matches!(cgroup, Cgroup::V1 { .. }) {
        mounts.push(mount(cgroups::MOUNT_POINT, "tmpfs", "tmpfs", "nosuid noexec nodev mode=755 size=64k"));
    }
    for (name, folder) in cgroup.hierarchies() {
        let target = format!("{}/{name}", cgroups::MOUNT_POINT);
        mounts.push(mount(target.trim_end_matches('/'), "bind", &folder.to_string_lossy(), &format!("bind {kernel}")));
    }
    mounts.extend(volumes.iter().enumerate().map(|(index, volume)| {
        let access = match volume {
            Mount { recursive_read_only: true, .. } => "ro rro",
            Mount { read_only: true, .. } => "ro",
            _ => "",
        };
        // A source that cannot be looked at fails when it is mounted.
        let kept =
            String::from_iter(restrictions(&volume.source).into_iter().flatten().map(|(name, _)| format!(" {name}")));
        let propagation = match volume.propagation {
            Propagation::None => "rprivate",
            Propagation::HostToContainer => "rslave",
            Propagation::Bidirectional => "rshared",
        };
        mount(&volume.target, "bind", &root::staged(index), &format!("rbind {access}{kept} {propagation}"))
    }));
    mounts
}

fn namespaces(sandbox: &Sandbox, pid_owner: Option<Process>, privileged: bool) -> Vec<Value> {
    let mut namespaces = vec![json!({"type": "mount"})];
    namespaces.extend(match pid_owner {
        Some(owner) => Some(json!({"type": "pid", "path": owner.namespace("pid")})),
        None => (sandbox.0.spec.pids != PidMode::Host).then(|| json!({"type": "pid"})),
    });
    if !privileged && matches!(sandbox.0.cgroup, Cgroup::V2(_)) {
        namespaces.push(json!({"type": "cgroup"}));
    }
    let pinned = sandbox.0.namespaces.pinned();
    namespaces.extend(pinned.map(|(kind, pin)| json!({"type": kind, "path": pin.to_string_lossy()})));
    namespaces
}

fn host_devices() -> Vec<Value> {
    let containers_own = ["/dev/console", "/dev/mqueue", "/dev/ptmx", "/dev/pts", "/dev/shm"].map(Path::new);
    let entries = WalkDir::new("/dev").into_iter().filter_entry(|entry| !containers_own.contains(&entry.path()));
    entries.flatten().filter_map(|entry| device_node(entry.path().to_str()?, &entry.metadata().ok()?)).collect()
}

fn block_device(Device { source, target, read_only }: &Device) -> Result<(Grant, Value)> {
    let finding = format!("find the block device for {target}");
    let file = source.metadata().step(&finding)?;
    let node = device_node(&Path::new("/").join(target).to_string_lossy(), &file).filter(|node| node["type"] == "b");
    let grant = Grant { major: major(file.rdev()), minor: minor(file.rdev()), read_only: *read_only };
    Ok((grant, node.ok_or(Errno::NOTBLK).step(finding)?))
}

/// Nothing for a file that is no device.
fn device_node(path: &str, file: &Metadata) -> Option<Value> {
    let kinds = [("c", file.file_type().is_char_device()), ("b", file.file_type().is_block_device())];
    Some(json!({
        "path": path,
        "type": kinds.into_iter().find(|kind| kind.1)?.0,
        "major": major(file.rdev()),
        "minor": minor(file.rdev()),
        "fileMode": file.mode() & 0o777,
        "uid": file.uid(),
        "gid": file.gid(),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_variable_replaces_an_earlier_one_in_its_place() {
        let with = |env: &[(&str, &str)]| {
            let env = env.iter().map(|&(name, value)| (name.into(), value.into())).collect();
            environment(Some("web"), &ContainerSpec { env, tty: true, ..Default::default() })
        };
        let entries = with(&[("A", "1"), ("PATH", "/x"), ("A", "b=c")]).unwrap();
        assert_eq!(entries, ["PATH=/x", "HOSTNAME=web", "TERM=xterm", "A=b=c"]);
        assert_eq!(with(&[("A", "\0")]), Err(Refusal::Nul(r#"the environment variable "A""#.into())));
    }
}
