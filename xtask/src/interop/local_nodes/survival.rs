//! What becomes of containers when their server is killed.

use std::fs;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::json;

use super::{containers::ending, lab::Lab};
use crate::{interop::expect, poll, process};

pub async fn containers_are_adopted_after_a_kill(lab: &Lab<'_>) -> Result<()> {
    let signals = lab.sandbox.folder().join("signals");
    let script = "echo before; until test -e /signals/go; do sleep 0.2; done; echo meanwhile; exit 5";
    let quitter =
        lab.container("main", script, json!({"volumeMounts": [{"name": "signals", "mountPath": "/signals"}]}));
    let volume = json!({"name": "signals", "hostPath": {"path": signals, "type": "DirectoryOrCreate"}});
    lab.start("quitter", quitter, json!({"restartPolicy": "Never", "volumes": [volume]})).await?;
    lab.start("keeper", lab.server(json!({})), json!({})).await?;
    lab.kubectl.run("expose pod keeper --port 80").await?;
    lab.sh("keeper", "echo marked > /tmp/index.html").await?;
    let (id, address) = (lab.get_of_container("keeper", "containerID").await?, lab.address("keeper").await?);

    kill_server(lab).await?;
    lab.soon_answers(&address, "marked").await?;
    fs::write(signals.join("go"), "")?;
    poll::eventually(async || {
        ensure!(process::all()?.iter().all(|(_, arguments)| !arguments.contains(script)), "the container still runs");
        Ok(())
    })
    .await?;

    lab.sandbox.up("").await?;
    lab.wait("pod/quitter", "jsonpath={.status.phase}=Failed").await?;
    expect::members(&ending(lab, "quitter").await?, json!({"exitCode": 5}))?;
    lab.kubectl.prints("logs quitter", "before meanwhile").await?;
    lab.soon_in("keeper", "wget -qO- keeper | grep marked").await?;
    expect::reads(&lab.get_of_container("keeper", "containerID").await?, &id)?;
    expect::reads(&lab.get_of_container("keeper", "restartCount").await?, "0")
}

pub async fn down_clears_up_after_a_kill_and_up_starts_the_pods_again(lab: &Lab<'_>) -> Result<()> {
    kill_server(lab).await?;
    lab.down("").await?;
    lab.sandbox.up("").await?;
    lab.wait_for_container("keeper", "restartCount", "1").await?;
    lab.soon_answers(&lab.address("keeper").await?, "keeper").await
}

pub async fn kill_server(lab: &Lab<'_>) -> Result<()> {
    let server = Pid::from_raw(lab.sandbox.server_id()?.try_into()?).context("the server has no pid")?;
    kill_process(server, Signal::KILL)?;
    poll::eventually(async || test_kill_process(server).err().map(drop).context("the server still runs")).await
}
