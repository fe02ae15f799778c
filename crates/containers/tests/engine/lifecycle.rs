//! Starting, ending, limiting, adopting and sweeping.

use std::fs;
use std::os::unix::fs::MetadataExt;

use coracle_containers::engine::{self, ContainerSpec, Error, ExitReason, PidMode, Refusal, Resources, SandboxSpec};
use futures_util::future::join_all;
use rustix::process::{Pid, Signal, kill_process};

use crate::rig::{Rig, ask, first_output, log_of, pod};

crate::tests![
    a_container_runs_as_described_and_leaves_its_exit_code,
    what_cannot_start_says_why,
    the_stop_signal_comes_before_the_kill,
    a_memory_hog_is_oom_killed,
    limits_change_in_place,
    a_later_server_adopts_what_runs_and_what_has_ended,
    pods_start_side_by_side_and_a_sweep_leaves_nothing,
];

async fn a_container_runs_as_described_and_leaves_its_exit_code(rig: &Rig) {
    let script = rig.script("app", "echo $$ $(hostname) $PWD $HOME $A; touch /written; exit 3");
    let mut spec = ContainerSpec { env: vec![("A".into(), "b c".into())], working_dir: "/new/dir".into(), ..script };
    spec.layers.insert(0, spec.layers[1].clone());
    let container = rig.sandbox().await.start(spec).await.unwrap();
    let exit = container.wait().await;
    assert_eq!((exit.code, exit.reason, &*exit.message), (3, ExitReason::Error, ""));
    assert!(exit.finished_at > container.started_at());
    assert_eq!(log_of(&container).await, "1 pod /new/dir /root b c\n");
    assert!(!rig.folder.join("upper/written").exists());
    assert!(matches!(container.run(vec!["id".into()], None).await, Err(Error::NotRunning)));
    container.remove().await.unwrap();
    container.remove().await.unwrap();
    assert_eq!(log_of(&container).await, "");
}

async fn what_cannot_start_says_why(rig: &Rig) {
    let sandbox = rig.sandbox().await;
    let missing = sandbox.start(ContainerSpec { argv: vec!["nope".into()], ..rig.sleeper("app") }).await.unwrap();
    let exit = missing.exit().unwrap();
    assert_eq!((exit.code, exit.reason), (128, ExitReason::StartError));
    assert!(exit.message.contains("nope") && exit.message.contains("not found in $PATH"), "{}", exit.message);

    let stranger = sandbox.start(ContainerSpec { image_user: "hidden".into(), ..rig.sleeper("app") }).await;
    assert_eq!(stranger.err().unwrap().to_string(), r#"no users found: the image has no user "hidden""#);
    let empty = sandbox.start(ContainerSpec { argv: Vec::new(), ..rig.sleeper("app") }).await;
    assert!(matches!(empty, Err(Error::Refused(Refusal::NoCommand))));
    let mapped = rig.engine.create_sandbox(SandboxSpec { user_namespace: true, ..pod("mapped") }).await;
    assert!(matches!(mapped, Err(Error::Refused(Refusal::UserNamespace))));
}

async fn the_stop_signal_comes_before_the_kill(rig: &Rig) {
    let sandbox = rig.sandbox().await;
    let script = rig.script("polite", "trap 'exit 0' USR1; echo ready; sleep 1000 & wait");
    let polite = sandbox.start(ContainerSpec { stop_signal: "SIGUSR1".into(), ..script }).await.unwrap();
    first_output(&polite).await;
    polite.terminate();
    assert_eq!(polite.wait().await.reason, ExitReason::Completed);

    let deaf = sandbox.start(rig.sleeper("deaf")).await.unwrap();
    deaf.terminate();
    assert_eq!(ask(&deaf, "echo here").await, "here\n");
    deaf.kill();
    assert_eq!(deaf.wait().await.code, 137);
}

async fn a_memory_hog_is_oom_killed(rig: &Rig) {
    let resources = Resources { memory_limit_bytes: Some(24 << 20), ..Default::default() };
    let hog = ContainerSpec { resources, ..rig.script("hog", "a=a; while :; do a=$a$a; done") };
    let exit = rig.sandbox().await.start(hog).await.unwrap().wait().await;
    assert_eq!((exit.code, exit.reason), (137, ExitReason::OomKilled));
}

async fn limits_change_in_place(rig: &Rig) {
    let limits = |millis, bytes| Resources {
        cpu_request_millis: 100,
        cpu_limit_millis: Some(millis),
        memory_limit_bytes: Some(bytes),
    };
    let spec = ContainerSpec { resources: limits(500, 32 << 20), ..rig.sleeper("app") };
    let container = rig.sandbox().await.start(spec).await.unwrap();
    let read = "cd /sys/fs/cgroup; cat cpu.max memory.max cpu/cpu.cfs_quota_us memory/memory.limit_in_bytes 2>/dev/null \
                | cut -d' ' -f1";
    assert_eq!(ask(&container, read).await, "50000\n33554432\n");
    container.resize(limits(750, 64 << 20)).unwrap();
    assert_eq!(ask(&container, read).await, "75000\n67108864\n");
    let usage = container.usage().unwrap();
    assert!(!usage.cpu.is_zero() && usage.working_set_bytes > 4096, "{usage:?}");
    assert!(matches!(container.resize(limits(750, 4096)), Err(Error::Refused(Refusal::MemoryInUse { .. }))));
}

async fn a_later_server_adopts_what_runs_and_what_has_ended(rig: &Rig) {
    let labels = [("node".to_owned(), "a".to_owned())].into();
    let earlier = std::thread::scope(|scope| {
        // Its tasks end with it, as a server's do.
        let server = || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let spec = SandboxSpec { labels, pids: PidMode::Host, ..pod("pod") };
                let sandbox = rig.reopen().create_sandbox(spec).await.unwrap();
                let mut told = Vec::new();
                for name in ["ended", "orphaned", "running"] {
                    let container = sandbox.start(rig.script(name, "echo $$; exec sleep 1000")).await.unwrap();
                    told.push(first_output(&container).await.trim().parse::<i32>().unwrap());
                }
                told
            })
        };
        scope.spawn(server).join().unwrap()
    });
    let status = fs::read_to_string(format!("/proc/{}/status", earlier[1])).unwrap();
    let shim = status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok()).unwrap();
    assert_eq!(fs::read_to_string(format!("/proc/{shim}/comm")).unwrap(), "coracle-shim\n");
    let executable = rustix::fs::statvfs(format!("/proc/{shim}/exe")).unwrap();
    assert!(executable.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY));
    kill_process(Pid::from_raw(earlier[0]).unwrap(), Signal::TERM).unwrap();
    kill_process(Pid::from_raw(shim).unwrap(), Signal::KILL).unwrap();
    fs::create_dir(rig.engine_folder().join("pods/half-made")).unwrap();

    let adopted = rig.reopen().adopt().await.unwrap();
    let [(sandbox, containers)] = &adopted[..] else { panic!("{} sandboxes", adopted.len()) };
    let [ended, orphaned, running] = &containers[..] else { panic!("{} containers", containers.len()) };
    assert_eq!(sandbox.labels()["node"], "a");
    assert_eq!((ended.wait().await.code, orphaned.wait().await.code), (143, 137));
    assert_eq!(log_of(ended).await, format!("{}\n", earlier[0]));
    assert_eq!((running.exit(), &*ask(running, "hostname").await), (None, "pod\n"));
    sandbox.remove().await.unwrap();
    assert_eq!(running.wait().await.code, 137);
    assert_eq!(rig.engine_folder().join("pods").read_dir().unwrap().count(), 0);
}

async fn pods_start_side_by_side_and_a_sweep_leaves_nothing(rig: &Rig) {
    let containers = join_all((0..6).map(|number| async move {
        let pids = [PidMode::Container, PidMode::Pod, PidMode::Host][number % 3];
        let sandbox = rig.engine.create_sandbox(SandboxSpec { pids, ..pod(&format!("pod{number}")) }).await.unwrap();
        sandbox.start(rig.script("app", "sleep 1000 & wait")).await.unwrap()
    }))
    .await;
    assert!(containers.iter().all(|container| container.exit().is_none()));
    let status = fs::metadata(rig.engine_folder()).unwrap();
    let name = format!("coracle-{:x}-{:x}", status.dev(), status.ino());
    let traces = || {
        let entries = walkdir::WalkDir::new("/sys/fs/cgroup").into_iter().flatten();
        let cgroups = entries.filter(|entry| entry.file_name() == name.as_str()).count();
        let root = rig.folder.parent().unwrap().to_str().unwrap();
        [cgroups, fs::read_to_string("/proc/self/mountinfo").unwrap().matches(root).count()]
    };
    assert!(!traces().contains(&0));

    engine::sweep(&rig.engine_folder()).unwrap();
    assert_eq!(traces(), [0, 0]);
    assert!(!rig.engine_folder().exists());
    assert!(join_all(containers.iter().map(|container| container.wait())).await.iter().all(|exit| exit.code == 137));
}
