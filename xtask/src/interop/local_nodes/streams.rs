//! Logs, exec, attach, cp, port-forward, the proxy and top.

use std::{fs, os::fd::OwnedFd, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use serde_json::json;

use super::lab::{Lab, STAY};
use crate::{
    interop::{expect, kubectl::Kubectl},
    poll,
};

pub async fn logs_are_followed_and_cut(lab: &Lab<'_>) -> Result<()> {
    let script = "seq 3; until test -e /tmp/go; do sleep 0.2; done; echo last >&2";
    lab.start("talker", lab.container("main", script, json!({})), json!({"restartPolicy": "Never"})).await?;
    let follower = lab.kubectl.spawn("logs talker --follow")?;
    poll::eventually(async || expect::reads(&follower.stdout()?, "1 2 3")).await?;
    // The container may end before `touch` is seen to, so its exit code says nothing.
    lab.kubectl.spawn("exec talker -- touch /tmp/go")?.finish().await?;
    expect::reads(&follower.finish().await?.success()?, "1 2 3 last")?;

    lab.kubectl.prints("logs talker --tail 2", "3 last").await?;
    lab.kubectl.prints("logs talker --since 1h --limit-bytes 4", "1 2").await?;
    lab.kubectl.prints("logs talker --since-time 2200-01-01T00:00:00Z", "").await
}

pub async fn exec_attach_cp_and_port_forward_work_over_websocket(lab: &Lab<'_>) -> Result<()> {
    use_every_stream(lab, lab.kubectl, "websocket", "GET").await
}

pub async fn exec_attach_cp_and_port_forward_work_over_spdy(lab: &Lab<'_>) -> Result<()> {
    use_every_stream(lab, &lab.kubectl.over_spdy(), "spdy", "POST").await
}

/// The `verb` of the upgrade tells the protocols apart. kubectl would fall back from one to the other in silence.
async fn use_every_stream(lab: &Lab<'_>, kubectl: &Kubectl, pod: &str, verb: &str) -> Result<()> {
    lab.start(pod, lab.server(json!({})), json!({})).await?;
    let exec = kubectl.spawn_words([
        "exec",
        "-v6",
        pod,
        "--",
        "sh",
        "-c",
        "echo $((6 * 7))out; echo $((6 * 8))err >&2; exit 7",
    ])?;
    let output = exec.finish().await?.exit_with(7)?;
    expect::mentions(&output, &["42out", "48err"])?;
    let is_upgrade = |line: &str| line.contains(verb) && line.contains("101 Switching Protocols");
    ensure!(output.lines().any(is_upgrade), "no {verb} was upgraded:\n{output}");

    let (_keyboard, terminal) = terminal()?;
    let exec = kubectl.spawn_reading(["exec", "-it", pod, "--", "sh", "-c", "tty; exit 3"], terminal.into())?;
    expect::mentions(&exec.finish().await?.exit_with(3)?, &["/dev/pts/"])?;

    let (folder, bytes) = (lab.sandbox.folder(), Vec::from_iter((0..=250).cycle().take(1 << 20)));
    fs::write(folder.join(format!("{pod}.sent")), &bytes)?;
    kubectl.run(&format!("cp {pod}.sent {pod}:/tmp/copy")).await?;
    kubectl.run(&format!("cp {pod}:/tmp/copy {pod}.back")).await?;
    ensure!(fs::read(folder.join(format!("{pod}.back")))? == bytes, "the file has changed on its way");

    let forwarder = kubectl.spawn(&format!("port-forward {pod} --address 127.0.0.1 :80"))?;
    let address = poll::eventually(async || {
        Ok(forwarder.stdout()?.split(' ').nth(2).context("kubectl does not listen")?.to_owned())
    });
    lab.soon_answers(&address.await?, pod).await?;
    attach(lab, kubectl, &format!("{pod}-reader")).await
}

async fn attach(lab: &Lab<'_>, kubectl: &Kubectl, pod: &str) -> Result<()> {
    let reader = lab.container("main", "tr a-z A-Z", json!({"stdin": true, "stdinOnce": true}));
    lab.start(pod, reader, json!({"restartPolicy": "Never"})).await?;
    kubectl.write(pod, "hello\n")?;
    let input = Stdio::from(fs::File::open(lab.sandbox.folder().join(pod))?);
    expect::reads(&kubectl.spawn_reading(["attach", "-qi", pod], input)?.finish().await?.success()?, "HELLO")
}

/// Both its ends.
fn terminal() -> Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let keyboard = openpt(flags)?;
    unlockpt(&keyboard)?;
    let terminal = ioctl_tiocgptpeer(&keyboard, flags)?;
    Ok((keyboard, terminal))
}

pub async fn the_api_is_a_proxy_to_pods_and_services(lab: &Lab<'_>) -> Result<()> {
    lab.start("site", lab.server(json!({})), json!({})).await?;
    lab.kubectl.prints("get --raw /api/v1/namespaces/default/pods/site:80/proxy/index.html", "site").await?;
    lab.kubectl.run("expose pod site --port 8080 --target-port 80").await?;
    lab.kubectl.soon_prints("get --raw /api/v1/namespaces/default/services/site:8080/proxy/", "site").await?;

    lab.sh("site", "httpd -h /tmp -p 127.0.0.1:81").await?;
    lab.soon_in("site", "wget -qO- 127.0.0.1:81").await?;
    lab.kubectl.refuses("get --raw /api/v1/namespaces/default/pods/site:81/proxy/", &["connection refused"]).await
}

pub async fn top_shows_what_a_pod_uses(lab: &Lab<'_>) -> Result<()> {
    let script = format!("head -c 20971520 /dev/zero > /dev/shm/ballast; yes > /dev/null & {STAY}");
    let limits = json!({"resources": {"requests": {"cpu": "10m"}, "limits": {"cpu": "50m"}}});
    lab.start("busy", lab.container("main", &script, limits), json!({})).await?;
    poll::until(Duration::from_secs(80), Duration::from_secs(2), async || {
        let row = lab.kubectl.run("top pod busy --no-headers").await?;
        let figures: Vec<u32> = row.split(|it: char| !it.is_ascii_digit()).filter_map(|it| it.parse().ok()).collect();
        ensure!(matches!(figures[..], [1..=60, 20..=40]), "expected at most its limit of 50m, and 20Mi, in: {row}");
        Ok(())
    })
    .await?;
    lab.kubectl.shows("top nodes", &["Mi"]).await
}
