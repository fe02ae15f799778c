//! What a container shares, and what it is kept from.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use coracle_containers::engine::{ContainerSpec, Error, Mount, PidMode, Propagation, Refusal, SandboxSpec};
use rustix::mount::{MountPropagationFlags, UnmountFlags, mount_bind, mount_change, unmount};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::UnshareFlags;
use serde_json::{Value, from_value, json};

use crate::rig::{Rig, ask, mount_tmpfs, output_of, pod};

crate::tests![
    an_exec_is_confined_as_its_container_is,
    only_a_privileged_container_opens_the_hosts_devices,
    the_kernels_files_are_masked_or_read_only,
    seccomp_profiles_are_applied,
    a_pod_shares_its_namespaces,
    a_pid_namespace_is_shared_with_the_pod_or_a_target,
    mounts_propagate_only_as_asked,
    a_volume_at_dev_is_left_as_it_is,
    a_volume_is_mounted_where_a_dangling_link_leads,
    an_exec_cannot_change_the_machines_null_device,
    a_missing_working_folder_belongs_to_root,
    a_root_of_any_depth_is_removed,
];

fn secured(security: Value, spec: ContainerSpec) -> ContainerSpec {
    ContainerSpec { security: from_value(security).unwrap(), ..spec }
}

fn volume(source: &Path, target: &str) -> Mount {
    Mount { source: source.into(), target: target.into(), ..Default::default() }
}

async fn an_exec_is_confined_as_its_container_is(rig: &Rig) {
    let security = from_value(json!({"fsGroup": 7, "seccompProfile": {"type": "RuntimeDefault"}})).unwrap();
    let sandbox = rig.engine.create_sandbox(SandboxSpec { security, ..pod("pod") }).await.unwrap();
    let capabilities = json!({"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]});
    let security = json!({"capabilities": capabilities, "allowPrivilegeEscalation": false});
    let container = sandbox.start(secured(security, ContainerSpec { image_user: "web".into(), ..rig.sleeper("app") }));
    let container = container.await.unwrap();
    assert_eq!(container.user().groups, [7, 44, 50]);
    for process in ["1", "self"] {
        let fields = "Uid|Gid|Groups|SigIgn|CapEff|CapBnd|NoNewPrivs|Seccomp";
        let script = format!("exec grep -E '^({fields}):' /proc/{process}/status >/dev/stdout");
        assert_eq!(
            Vec::from_iter(ask(&container, &script).await.split_whitespace()).join(" "),
            "Uid: 33 33 33 33 Gid: 44 44 44 44 Groups: 7 44 50 SigIgn: 0000000000000000 CapEff: 0000000000000000 \
             CapBnd: 0000000000000400 NoNewPrivs: 1 Seccomp: 2"
        );
    }
    assert_eq!(ask(&container, "cat /proc/self/cgroup").await, ask(&container, "cat /proc/1/cgroup").await);
    assert_eq!(ask(&container, "echo $HOME; ls /proc/1/fd; ls /proc/$$/fd; :").await, "/srv\n0\n1\n2\n0\n1\n2\n");
}

async fn only_a_privileged_container_opens_the_hosts_devices(rig: &Rig) {
    // /dev/loop-control, which opening does not change.
    let script = "mknod /dev/made c 10 237; head -c 1 /dev/zero >/dev/null && (: </dev/made) 2>&1 | grep -c permitted";
    let sandbox = rig.sandbox().await;
    assert_eq!(output_of(&sandbox, rig.script("plain", script)).await, "1\n");
    assert_eq!(output_of(&sandbox, secured(json!({"privileged": true}), rig.script("mighty", script))).await, "0\n");
}

async fn the_kernels_files_are_masked_or_read_only(rig: &Rig) {
    let script = r#"for path in / /sys /proc/sys; do grep " $path " /proc/mounts | tail -n 1 | cut -d' ' -f4 | cut -c-2; done
        grep ' /sys/fs/cgroup' /proc/mounts | grep -c 'cgroup2\? rw'; [ -c /proc/interrupts ] && echo masked"#;
    let sandbox = rig.sandbox().await;
    let spec = secured(json!({"readOnlyRootFilesystem": true}), rig.script("app", script));
    assert_eq!(output_of(&sandbox, spec).await, "ro\nro\nro\n0\nmasked\n");
    let spec = secured(json!({"procMount": "Unmasked"}), rig.script("app", script));
    assert_eq!(output_of(&sandbox, spec).await, "rw\nro\n0\n");
}

async fn seccomp_profiles_are_applied(rig: &Rig) {
    let sandbox = rig.sandbox().await;
    let with = |profile, script| secured(json!({"seccompProfile": profile}), rig.script("app", script));
    let script = "exec 2>&1; grep NoNewPrivs /proc/self/status; unshare -U id";
    let default = output_of(&sandbox, with(json!({"type": "RuntimeDefault"}), script)).await;
    assert!(default.starts_with("NoNewPrivs:\t0\n") && default.ends_with("Operation not permitted\n"), "{default}");

    // The machine's own folder is covered, in this process's mount namespace.
    mount_tmpfs(Path::new("/var/lib"));
    fs::create_dir_all("/var/lib/kubelet/seccomp").unwrap();
    let rule = json!({"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO", "errnoRet": 28});
    let profile = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]});
    fs::write("/var/lib/kubelet/seccomp/full.json", profile.to_string()).unwrap();
    let own =
        output_of(&sandbox, with(json!({"type": "Localhost", "localhostProfile": "full.json"}), "mkdir /a")).await;
    unmount("/var/lib", UnmountFlags::DETACH).unwrap();
    assert!(own.ends_with("No space left on device\n"), "{own}");
}

async fn a_pod_shares_its_namespaces(rig: &Rig) {
    let network = rig.folder.join("network");
    fs::write(&network, "").unwrap();
    let pin = || {
        #[expect(unsafe_code, reason = "rustix has no safe way")]
        // SAFETY: the table of descriptors stays shared.
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }.unwrap();
        mount_bind("/proc/thread-self/ns/net", &network).unwrap();
    };
    std::thread::scope(|scope| scope.spawn(pin).join().unwrap());
    let security = from_value(json!({"sysctls": [{"name": "net.ipv4.tcp_fin_timeout", "value": "17"}]})).unwrap();
    let sandbox = rig.engine.create_sandbox(SandboxSpec { network: Some(network), security, ..pod("pod") });
    let sandbox = sandbox.await.unwrap();

    let script = "for kind in ipc uts net; do readlink /proc/self/ns/$kind; done";
    let first = output_of(&sandbox, rig.script("first", &format!("echo shared >/dev/shm/note; {script}"))).await;
    assert_eq!(output_of(&sandbox, rig.script("second", script)).await, first);
    let own = ["ipc", "uts", "net"].map(|kind| fs::read_link(format!("/proc/self/ns/{kind}")).unwrap());
    assert!(own.iter().all(|own| !first.contains(own.to_str().unwrap())), "{first}");
    let third = rig.script("third", "cat /dev/shm/note /proc/sys/net/ipv4/tcp_fin_timeout");
    assert_eq!(output_of(&sandbox, third).await, "shared\n17\n");

    let on_host = rig.engine.create_sandbox(SandboxSpec { host_ipc: true, hostname: None, ..pod("host") }).await;
    let seen = output_of(&on_host.unwrap(), rig.script("app", script)).await;
    assert_eq!(Vec::from_iter(seen.lines().map(Path::new)), own);
}

async fn a_pid_namespace_is_shared_with_the_pod_or_a_target(rig: &Rig) {
    let sandbox = rig.engine.create_sandbox(SandboxSpec { pids: PidMode::Pod, ..pod("shared") }).await.unwrap();
    let tracer = json!({"capabilities": {"add": ["SYS_PTRACE"]}});
    let script = rig.script("app", "sleep 1000 & cat /proc/1/comm; ls /proc/1/root/");
    assert_eq!(output_of(&sandbox, secured(tracer, script)).await, "pause\n");

    let sandbox = rig.sandbox().await;
    let target = sandbox.start(ContainerSpec { argv: vec!["/bin/sleep".into(), "1000".into()], ..rig.sleeper("app") });
    let target = target.await.unwrap();
    let debugger = ContainerSpec { target: Some(target.clone()), ..rig.script("debugger", "cat /proc/1/comm") };
    assert_eq!(output_of(&sandbox, debugger.clone()).await, "sleep\n");
    target.remove().await.unwrap();
    assert!(matches!(sandbox.start(debugger).await, Err(Error::Refused(Refusal::Target(_)))));
}

async fn mounts_propagate_only_as_asked(rig: &Rig) {
    let (sandbox, source, file) = (rig.sandbox().await, rig.folder.join("volume"), rig.folder.join("file"));
    mount_tmpfs(&source);
    fs::write(&file, "text\n").unwrap();
    let propagating = |target, propagation| Mount { propagation, ..volume(&source, target) };
    let mounts = vec![
        Mount { read_only: true, ..volume(&file, "/none/file") },
        propagating("/none", Propagation::None),
        propagating("/down", Propagation::HostToContainer),
        propagating("/both", Propagation::Bidirectional),
    ];
    let spec = secured(json!({"privileged": true}), ContainerSpec { mounts, ..rig.sleeper("app") });
    mount_change(&source, MountPropagationFlags::SHARED).unwrap();
    let container = sandbox.start(spec).await.unwrap();
    assert_eq!(container.exit(), None);
    assert_eq!(ask(&container, "cat /none/file; touch /none/file 2>&1 | grep -c Read-only").await, "text\n1\n");
    assert_eq!(fs::read(source.join("file")).unwrap(), b"");
    mount_tmpfs(&source.join("late"));
    fs::write(source.join("late/x"), "").unwrap();
    assert_eq!(ask(&container, "echo /*/late/x").await, "/both/late/x /down/late/x\n");
    ask(&container, "for v in none down both; do mkdir /$v/$v; mount -t tmpfs t /$v/$v; touch /$v/$v/y; done").await;
    assert_eq!(["none", "down", "both"].map(|name| source.join(name).join("y").exists()), [false, false, true]);
}

async fn a_volume_at_dev_is_left_as_it_is(rig: &Rig) {
    let dev = rig.folder.join("dev");
    mount_tmpfs(&dev);
    fs::write(dev.join("ptmx"), "mine\n").unwrap();
    fs::write(dev.join("null"), "").unwrap();
    mount_bind("/dev/null", dev.join("null")).unwrap();
    let spec = ContainerSpec { mounts: vec![volume(&dev, "/dev")], ..rig.script("app", "cat /dev/ptmx") };
    assert_eq!(output_of(&rig.sandbox().await, spec).await, "mine\n");
    assert_eq!(fs::read_to_string(dev.join("ptmx")).unwrap(), "mine\n");
}

async fn a_volume_is_mounted_where_a_dangling_link_leads(rig: &Rig) {
    let (image, file, folder) = (rig.folder.join("upper"), rig.folder.join("file"), rig.folder.join("folder"));
    fs::create_dir(&folder).unwrap();
    fs::write(&file, "text\n").unwrap();
    let outside = rig.folder.join("outside");
    symlink("../../run/resolve/stub", image.join("etc/resolv.conf")).unwrap();
    symlink(&outside, image.join("data")).unwrap();
    let mounts = vec![volume(&file, "/etc/resolv.conf"), volume(&folder, "/data"), volume(&file, "/data/inner")];
    let spec = ContainerSpec { mounts, ..rig.script("app", "cat /etc/resolv.conf /data/inner; touch /data/made") };
    assert_eq!(output_of(&rig.sandbox().await, spec).await, "text\ntext\n");
    assert!(folder.join("made").exists() && !outside.exists());
}

async fn an_exec_cannot_change_the_machines_null_device(rig: &Rig) {
    let container = rig.sandbox().await.start(rig.sleeper("app")).await.unwrap();
    // It asks for the mode that the device has. An external runtime may hand over the container's own instead.
    let script = "[ /dev/stdin -ef /dev/null ] || ! chmod 666 /dev/stdin 2>/dev/null && cat && echo safe";
    assert_eq!(ask(&container, script).await, "safe\n");
}

async fn a_missing_working_folder_belongs_to_root(rig: &Rig) {
    let script = rig.script("app", "pwd; for path in . ..; do [ -O $path ] && echo mine; done; :");
    let spec = ContainerSpec { image_user: "web".into(), working_dir: "/new/folder".into(), ..script };
    assert_eq!(output_of(&rig.sandbox().await, spec).await, "/new/folder\n");
}

async fn a_root_of_any_depth_is_removed(rig: &Rig) {
    let sandbox = rig.sandbox().await;
    output_of(&sandbox, rig.script("app", &format!("mkdir -p {}", "x/".repeat(300)))).await;
    let usual = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: Some(200), ..usual }).unwrap();
    let removed = sandbox.remove().await;
    setrlimit(Resource::Nofile, usual).unwrap();
    removed.unwrap();
}
