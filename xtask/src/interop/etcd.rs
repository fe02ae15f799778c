//! Several servers on one etcd.

mod members;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use members::{Members, TLS_FLAGS};
use serde_json::{Value, json};

use super::{Case, cases, expect, kubectl::Kubectl};
use crate::{
    linearizability, poll,
    process::Process,
    sandbox::{CLUSTER, Sandbox},
    upstream::Binaries,
};

pub(super) const CASES: &[Case] = cases![a_rollout_survives_the_leader_and_a_member, servers_share_and_hand_over];

const REPLICAS: usize = 30;
const MAPS: &str = "/api/v1/namespaces/default/configmaps";

struct Server {
    process: Process,
    kubectl: Kubectl,
    welcome: String,
}

fn on_etcd(members: &Members) -> String {
    format!("--store etcd --etcd-servers {} {TLS_FLAGS}", members.urls())
}

async fn serve(sandbox: &Sandbox, members: &Members<'_>, folder: &str, flags: &str) -> Result<Server> {
    let mut process = sandbox.spawn(&format!("serve --dir {folder} {} {flags}", on_etcd(members)))?;
    let welcome = poll::eventually(async || match process.ensure_running() {
        Ok(()) => Some(process.stdout()?).filter(|text| !text.is_empty()).context("the server is not ready").map(Ok),
        Err(exit) => Ok(Err(exit)),
    });
    let welcome = welcome.await??;
    let kubeconfig = sandbox.folder().join(folder).join("kubeconfig");
    Ok(Server { process, welcome, kubectl: Kubectl::new(&Binaries::find_or_install()?, sandbox.folder(), kubeconfig) })
}

/// Starts two at once on an empty etcd, and returns the leader first.
async fn serve_two(sandbox: &Sandbox, members: &Members<'_>) -> Result<(Server, Server)> {
    let (one, two) = tokio::try_join!(
        serve(sandbox, members, "one", "--bind-address 127.0.0.2 --port 6443"),
        serve(sandbox, members, "two", "--bind-address 0.0.0.0 --tls-san 127.0.0.3 --port 6444"),
    )?;
    expect::mentions(&one.welcome, &["ready at https://127.0.0.2:6443"])?;
    expect::mentions(&two.welcome, &["ready at https://127.0.0.3:6444"])?;
    let (leader, follower) = if one.welcome.contains("this server") { (one, two) } else { (two, one) };
    expect::mentions(&leader.welcome, &["leader: this server"])?;
    expect::mentions(&follower.welcome, &["leader: https://127.0.0."])?;
    Ok((leader, follower))
}

async fn a_rollout_survives_the_leader_and_a_member(sandbox: &Sandbox, _: &Kubectl) -> Result<()> {
    let mut members = Members::start(sandbox.folder()).await?;
    let (leader, Server { kubectl, process: _survivor, .. }) = serve_two(sandbox, &members).await?;
    kubectl.run(&format!("create deployment web --image old --replicas {REPLICAS}")).await?;
    kubectl.run("rollout status deployment web --timeout 60s").await?;
    let machines = "get nodes,instances -o custom-columns=NAME:.metadata.name,UID:.metadata.uid";
    let machines_before = kubectl.run(machines).await?;
    let pods: Value = serde_json::from_str(&kubectl.run("get --raw /api/v1/pods").await?)?;
    let since = pods["metadata"]["resourceVersion"].as_str().context("the list has no revision")?;
    let watch = kubectl.spawn(&format!("get --raw /api/v1/pods?watch=true&resourceVersion={since}"))?;
    let events = |kind: &str| {
        let text = watch.stdout()?;
        let events = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        anyhow::Ok(events.filter(|event| event["type"] == kind).count())
    };

    let (acknowledged, is_over) = (RefCell::new(BTreeSet::new()), Cell::new(false));
    let doomed = write_maps(&leader.kubectl, "doomed", &acknowledged, &is_over);
    let surviving = write_maps(&kubectl, "surviving", &acknowledged, &is_over);
    let rollout = async {
        // At this pace it would take minutes, so the kill cannot come too late.
        let slowly = json!({"spec": {
            "minReadySeconds": 30, "strategy": {"rollingUpdate": {"maxSurge": 8, "maxUnavailable": 0}},
            "template": {"spec": {"containers": [{"name": "old", "image": "new"}]}},
        }});
        kubectl.run(&format!("patch deployment web -p {slowly}")).await?;
        poll::until(Duration::from_secs(60), Duration::from_millis(2), async || {
            ensure!(events("ADDED")? > 0, "the rollout has not begun");
            Ok(())
        })
        .await?;
        drop(leader.process);
        members.kill_first();
        ensure!(events("ADDED")? < REPLICAS, "the rollout was over before the kill");
        poll::eventually(async || kubectl.run(r#"patch deployment web -p {"spec":{"minReadySeconds":0}}"#).await)
            .await?;
        kubectl.run("rollout status deployment web --timeout 80s").await?;
        is_over.set(true);
        Ok(())
    };
    tokio::try_join!(doomed, surviving, rollout)?;

    kubectl.soon_prints("get pods -o jsonpath={.items[*].spec.containers[0].image}", &"new ".repeat(REPLICAS)).await?;
    poll::eventually(async || {
        let counts = (events("ADDED")?, events("DELETED")?);
        ensure!(counts == (REPLICAS, REPLICAS), "one watch saw {counts:?} pods come and go, not {REPLICAS}");
        Ok(())
    })
    .await?;
    kubectl.soon_counts("replicasets", 2).await?;
    kubectl.prints(machines, &machines_before).await?;
    let stored = kubectl.run("get configmaps -o jsonpath={.items[*].data.write}").await?;
    let distinct = BTreeSet::from_iter(stored.split_whitespace().map(str::to_owned));
    ensure!(distinct.len() == stored.split_whitespace().count(), "a write was doubled: {stored}");
    ensure!(!acknowledged.borrow().is_empty(), "no write was acknowledged");
    let lost = Vec::from_iter(acknowledged.take().difference(&distinct).cloned());
    ensure!(lost.is_empty(), "acknowledged writes were lost: {lost:?}");
    Ok(())
}

/// The server makes up their names, so that only it can keep a write from being doubled.
async fn write_maps(
    server: &Kubectl,
    writer: &str,
    acknowledged: &RefCell<BTreeSet<String>>,
    is_over: &Cell<bool>,
) -> Result<()> {
    let mut connection = server.client()?.connect().await?;
    for write in (0..).map(|number| format!("{writer}-{number}")).take_while(|_| !is_over.get()) {
        let map = json!({"metadata": {"generateName": "map-"}, "data": {"write": write}});
        if connection.post(MAPS, map.to_string()).await.is_ok() {
            acknowledged.borrow_mut().insert(write);
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    Ok(())
}

async fn servers_share_and_hand_over(sandbox: &Sandbox, _: &Kubectl) -> Result<()> {
    let members = Members::start(sandbox.folder()).await?;
    let (leader, follower) = serve_two(sandbox, &members).await?;
    a_follower_answers_for_the_nodes(&leader.kubectl, &follower.kubectl).await?;
    linearizability::check(&["one", "two"].map(|folder| sandbox.folder().join(folder).join("kubeconfig"))).await?;
    wrong_flags_are_refused(sandbox, &members).await?;
    for command in ["clock advance 1m --dir one", "reset --dir two"] {
        super::faults::refuses(sandbox, command, "on etcd can be neither advanced nor reset").await?;
    }

    members.etcdctl("del /coracle/leader").await?;
    expect::mentions(&leader.process.finish().await?.failure()?, &["lost the leader's lease"])?;
    follower.kubectl.run("create deployment second --image nginx").await?;
    follower.kubectl.run("rollout status deployment second --timeout 60s").await?;

    let coracle = async |arguments: &str| sandbox.spawn(arguments)?.finish().await?.success();
    for folder in ["one", "two"] {
        expect::mentions(&coracle(&format!("down --dir {folder} --delete")).await?, &["stay in etcd"])?;
    }
    // The last leader has resigned, so there is no lease to wait out.
    expect::mentions(&sandbox.up(&on_etcd(&members)).await?, &["leader: this server", "3 ready"])?;
    ensure!(
        sandbox.client()?.connect().await?.get("/apis/apps/v1/namespaces/default/deployments/second").await.is_ok()
    );
    coracle(&format!("down --dir {CLUSTER}")).await?;
    let without_flags = sandbox.spawn(&format!("up --dir {CLUSTER}"))?.finish().await?.failure()?;
    expect::mentions(&without_flags, &["belongs to a cluster with `--store etcd --etcd-servers https://"])
}

async fn a_follower_answers_for_the_nodes(leader: &Kubectl, follower: &Kubectl) -> Result<()> {
    follower.run("create deployment first --image nginx").await?;
    follower.run("rollout status deployment first --timeout 60s").await?;
    follower.prints("logs deployment/first", &leader.run("logs deployment/first").await?).await?;
    follower.refuses("exec deployment/first -- true", &["simulated"]).await?;
    follower.shows("top nodes", &["CPU", "nodes-"]).await?;

    // One server signs the token, and the other passes the request on as that user's.
    let stranger = follower.with_token(leader.run("create token default").await?.trim()).await?;
    let refusal = ["Forbidden", "system:serviceaccount:default:default"];
    stranger.refuses("get --raw /api/v1/namespaces/default/pods/any/log", &refusal).await
}

async fn wrong_flags_are_refused(sandbox: &Sandbox, members: &Members<'_>) -> Result<()> {
    let (right, bare) = (on_etcd(members), format!("--store etcd --etcd-servers {}", members.urls()));
    let refusals = [
        ("--store etcd".to_owned(), 2, "--etcd-servers"),
        ("--bind-address 127.0.0.2".to_owned(), 2, "--etcd-servers"),
        (format!("--etcd-servers {}", members.urls()), 1, "needs --store etcd"),
        (bare.clone(), 1, "needs --etcd-cafile"),
        (format!("{bare} --etcd-cafile absent.crt"), 1, "cannot use absent.crt"),
        (format!("{bare} --etcd-cafile client.crt"), 1, "invalid peer certificate"),
        (format!("{bare} --etcd-cafile etcd-ca.crt"), 1, "cannot reach etcd"),
        (format!("{right} --provider local"), 1, "local nodes cannot run"),
        (format!("{right} --disable scheduler"), 1, "another --disable"),
        (format!("{right} --tls-san no/name"), 1, "neither a host name nor an IP address"),
    ];
    let attempts = refusals.iter().map(async |(flags, code, message)| {
        let output = sandbox.spawn(&format!("serve --dir refused {flags}"))?.finish().await?.exit_with(*code)?;
        expect::mentions(&output, &[message])
    });
    futures_util::future::try_join_all(attempts).await?;
    ensure!(!sandbox.folder().join("refused").exists(), "a refused server made its folder");
    Ok(())
}
