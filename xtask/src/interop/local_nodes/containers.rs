//! A container's life: probes, limits, order, hooks and signals.

use anyhow::Result;
use serde_json::{Value, json};

use super::lab::{Lab, SERVE, STAY};
use crate::interop::expect;

pub async fn a_failed_liveness_probe_restarts_and_the_old_log_stays(lab: &Lab<'_>) -> Result<()> {
    let probe = json!({
        "exec": {"command": ["test", "!", "-e", "/tmp/sick"]},
        "periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": 1,
    });
    let script = format!("cat /proc/sys/kernel/random/uuid; {STAY}");
    lab.start("patient", lab.container("main", &script, json!({"livenessProbe": probe})), json!({})).await?;
    lab.soon_shows("logs patient", &["-"]).await?;
    let first_log = lab.kubectl.run("logs patient").await?;
    lab.kubectl.spawn("exec patient -- touch /tmp/sick")?.finish().await?;

    lab.wait_for_container("patient", "restartCount", "1").await?;
    lab.wait("pod/patient", "condition=Ready").await?;
    lab.soon_has_events("patient", &["Liveness probe failed", "failed liveness probe, will be restarted"]).await?;
    lab.kubectl.prints("logs patient --previous", &first_log).await?;
    // The new container has a new root.
    lab.sh("patient", "test ! -e /tmp/sick").await.map(drop)
}

pub async fn readiness_follows_its_probe(lab: &Lab<'_>) -> Result<()> {
    let startup = json!({"tcpSocket": {"port": 80}, "periodSeconds": 1, "failureThreshold": 100});
    lab.start("moody", lab.server(json!({"startupProbe": startup})), json!({})).await?;
    lab.sh("moody", "rm /tmp/index.html").await?;
    lab.wait("pod/moody", "condition=Ready=false").await?;
    lab.soon_has_events("moody", &["Readiness probe failed: HTTP probe failed with statuscode: 404"]).await?;
    lab.sh("moody", "touch /tmp/index.html").await?;
    lab.wait("pod/moody", "condition=Ready").await
}

pub async fn a_memory_hog_is_oom_killed(lab: &Lab<'_>) -> Result<()> {
    let limits = json!({"resources": {"limits": {"memory": "32Mi"}}});
    let hog = lab.container("main", "exec dd if=/dev/zero of=/dev/null bs=200M count=1", limits);
    lab.create_pod("hog", hog, json!({"restartPolicy": "Never"})).await?;
    lab.wait("pod/hog", "jsonpath={.status.phase}=Failed").await?;
    expect::members(&ending(lab, "hog").await?, json!({"reason": "OOMKilled", "exitCode": 137}))
}

pub async fn init_containers_and_sidecars_keep_their_order(lab: &Lab<'_>) -> Result<()> {
    let mounts = json!([{"name": "notes", "mountPath": "/notes"}]);
    let first = lab.container("first", "sleep 0.5; echo first > /notes/order", json!({"volumeMounts": mounts}));
    let started = json!({"httpGet": {"port": 80}, "periodSeconds": 1, "failureThreshold": 100});
    let settings = json!({"volumeMounts": mounts, "restartPolicy": "Always", "startupProbe": started});
    let sidecar = lab.container("sidecar", &format!("sleep 0.5; echo sidecar >> /notes/order; {SERVE}"), settings);
    let script = "wget -qO- 127.0.0.1 | cat /notes/order - > /dev/termination-log";
    let spec = json!({
        "initContainers": [first, sidecar], "restartPolicy": "Never", "volumes": [{"name": "notes", "emptyDir": {}}],
    });
    lab.create_pod("ordered", lab.container("main", script, json!({"volumeMounts": mounts})), spec).await?;
    lab.wait("pod/ordered", "jsonpath={.status.phase}=Succeeded").await?;
    expect::members(&ending(lab, "ordered").await?, json!({"exitCode": 0, "message": "first\nsidecar\nordered\n"}))
}

pub async fn hooks_run_and_the_grace_period_ends_in_a_kill(lab: &Lab<'_>) -> Result<()> {
    let note = |word| format!("echo {word} >> /dev/termination-log");
    let hook = |word| json!({"exec": {"command": ["sh", "-c", note(word)]}});
    let hooks = json!({"lifecycle": {"postStart": hook("postStart"), "preStop": hook("preStop")}});
    let script = format!("trap '{}' TERM; touch /tmp/deaf; while true; do sleep 1000 & wait; done", note("TERM"));
    lab.start("stubborn", lab.container("main", &script, hooks), json!({"terminationGracePeriodSeconds": 8})).await?;
    lab.soon_in("stubborn", "test -e /tmp/deaf").await?;

    // The finalizer keeps its last status to be read.
    lab.kubectl.run(r#"patch pod stubborn -p {"metadata":{"finalizers":["example.test/keep"]}}"#).await?;
    lab.kubectl.run("delete pod stubborn --wait=false").await?;
    lab.wait("pod/stubborn", "jsonpath={.status.phase}=Failed").await?;
    expect::members(&ending(lab, "stubborn").await?, json!({"exitCode": 137, "message": "postStart\npreStop\nTERM\n"}))
}

/// How a pod's first container ended.
pub async fn ending(lab: &Lab<'_>, pod: &str) -> Result<Value> {
    Ok(serde_json::from_str(&lab.get_of_container(pod, "state.terminated").await?)?)
}
