//! A real CSI driver, which runs in pods and is spoken to over its socket.

use std::{env, fs, path::Path};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::lab::{Lab, STAY};
use super::storage::{FIRST_NODE, LoopDevice, claim_spec, claimed};
use super::survival::kill_server;
use crate::csi_driver::{DATA, NAME, TOPOLOGY_KEY};
use crate::{interop::expect, poll};

const CALLS: &str = "logs daemonset/plugin";

/// A pod that runs this program, with the machine's libraries.
fn driver_pod(lab: &Lab<'_>, app: &str, arguments: &[&str]) -> Result<Value> {
    let mut paths = vec![(env::current_exe()?, "/driver"), (lab.sandbox.folder().join("data"), DATA)];
    let same = ["/var/lib/kubelet", "/dev", "/lib", "/lib64"].into_iter();
    paths.extend(same.filter(|path| *path != "/lib64" || Path::new(path).exists()).map(|path| (path.into(), path)));
    let (volumes, mounts): (Vec<_>, Vec<_>) = (paths.iter().enumerate())
        .map(|(index, (source, target))| {
            let (name, way) = (format!("path-{index}"), target.ends_with("kubelet").then_some("Bidirectional"));
            (
                json!({"name": name, "hostPath": {"path": source}}),
                json!({"name": name, "mountPath": target, "mountPropagation": way}),
            )
        })
        .collect();
    let settings = json!({
        "command": ["/driver", "csi-driver"], "args": arguments, "volumeMounts": mounts, "securityContext": {"privileged": true},
        "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
    });
    let spec = json!({"containers": [lab.container("main", "", settings)], "volumes": volumes, "terminationGracePeriodSeconds": 1});
    Ok(
        json!({"selector": {"matchLabels": {"app": app}}, "template": {"metadata": {"labels": {"app": app}}, "spec": spec}}),
    )
}

async fn create_class(lab: &Lab<'_>, name: &str, parameters: Value) -> Result<()> {
    lab.create(json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}, "provisioner": NAME,
        "volumeBindingMode": "WaitForFirstConsumer", "allowVolumeExpansion": true, "parameters": parameters,
    }))
    .await
}

/// A claim with a class of its own, and a pod that uses it. All three have `name`.
async fn create_user(lab: &Lab<'_>, name: &str, parameters: Value) -> Result<()> {
    create_class(lab, name, parameters).await?;
    lab.create_claim(name, claim_spec(name, "Filesystem")).await?;
    lab.create_pod(name, lab.user_of_data(), json!({"volumes": claimed(name)})).await
}

/// What the node plugin has been asked about a volume, in order.
async fn soon_called(lab: &Lab<'_>, volume: &str, expected: &str) -> Result<()> {
    poll::eventually(async || {
        let log = lab.kubectl.run(CALLS).await?;
        expect::reads(
            &log.lines().filter(|line| line.contains(volume)).collect::<Vec<_>>().join(" ").replace(volume, ""),
            expected,
        )
    })
    .await
}

pub async fn a_driver_that_does_not_register_is_named_and_one_that_does_mounts_sub_paths(lab: &Lab<'_>) -> Result<()> {
    let node = lab.get("nodes", FIRST_NODE).await?;
    lab.kubectl
        .run("create clusterrolebinding driver --clusterrole cluster-admin --serviceaccount default:default")
        .await?;
    lab.kubectl.run("create secret generic key --from-literal word=sesame").await?;
    let spec = json!({
        "podInfoOnMount": true, "fsGroupPolicy": "File", "volumeLifecycleModes": ["Persistent", "Ephemeral"],
        "tokenRequests": [{"audience": "vault"}],
    });
    lab.create(
        json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": NAME}, "spec": spec}),
    )
    .await?;
    let parts =
        [("DaemonSet", "plugin", &["node", "$(NODE)", "0.3.0"][..]), ("StatefulSet", "controller", &["controller"])];
    for (kind, name, arguments) in parts {
        let spec = driver_pod(lab, name, arguments)?;
        lab.create(json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})).await?;
    }
    create_class(lab, "folders", json!({})).await?;
    lab.create_claim("site", claim_spec("folders", "Filesystem")).await?;
    let mounts = json!([
        {"name": "data", "mountPath": "/all"},
        {"name": "data", "mountPath": "/pages", "subPath": "www/pages"},
        {"name": "data", "mountPath": "/logs", "subPath": "logs", "readOnly": true},
    ]);
    let spec = json!({"volumes": claimed("site"), "securityContext": {"runAsUser": 1000, "fsGroup": 2000}});
    lab.create_pod("site", lab.container("main", STAY, json!({"volumeMounts": mounts})), spec).await?;
    lab.soon_shows(CALLS, &["registered false"]).await?;
    lab.soon_explains("pod/site", &["DriverNotRegistered", NAME, &node, "it must speak CSI 1"]).await?;

    let upgrade = r#"[{"op":"remove","path":"/spec/template/spec/containers/0/args/2"}]"#;
    lab.kubectl.run(&format!("patch daemonset plugin --type json -p {upgrade}")).await?;
    lab.wait("pod/site", "condition=Ready").await?;
    let script =
        "echo page > /pages/index; echo line > /all/logs/log; cat /all/www/pages/index /logs/log; ! touch /logs/more";
    expect::mentions(&lab.sh("site", script).await?, &["page line"])?;
    let volume = lab.volume_of("site").await?;
    expect::reads(&fs::read_to_string(lab.sandbox.folder().join(format!("data/{volume}/www/pages/index")))?, "page")?;
    let entry = lab.get("csinodes", &format!(".items[0].spec.drivers[?(@.name=='{NAME}')]")).await?;
    let id = format!("id-of-{node}");
    let expected = json!({"nodeID": id, "topologyKeys": [TOPOLOGY_KEY], "allocatable": {"count": 20}});
    expect::members(&serde_json::from_str(&entry)?, expected)?;
    lab.kubectl.shows(&format!("get nodes -l {TOPOLOGY_KEY}={node} -o yaml"), &[&id, "volumesInUse", &volume]).await
}

pub async fn a_volume_is_staged_once_grown_and_undone_in_order(lab: &Lab<'_>) -> Result<()> {
    create_user(lab, "first", json!({})).await?;
    lab.wait("pod/first", "condition=Ready").await?;
    lab.start("second", lab.user_of_data(), json!({"volumes": claimed("first")})).await?;
    lab.kubectl.run(r#"patch pvc first -p {"spec":{"resources":{"requests":{"storage":"2Mi"}}}}"#).await?;
    lab.wait("pvc/first", "jsonpath={.status.capacity.storage}=2Mi").await?;
    expect::reads(&lab.get("pvc/first", ".status.conditions").await?, "")?;
    let volume = lab.volume_of("first").await?;

    lab.sh("second", "touch /data/busy").await?;
    lab.kubectl.run("delete pod first --wait=false").await?;
    lab.soon_explains("pod/first", &["target is busy"]).await?;
    lab.sh("second", "rm /data/busy").await?;
    lab.kubectl.run("delete pod/second pvc/first").await?;
    soon_called(lab, &volume, r#"stage {"word": "sesame"} publish publish expand 2097152 unpublish unpublish unstage"#)
        .await?;
    poll::eventually(async || {
        let traces = lab.kubectl.run("get nodes,volumeattachments,pv -o yaml").await?;
        ensure!(!traces.contains(&volume), "the volume is still in use, attached or there");
        Ok(())
    })
    .await
}

pub async fn an_inline_volume_gets_its_pod_its_secret_and_a_token(lab: &Lab<'_>) -> Result<()> {
    let source =
        json!({"driver": NAME, "volumeAttributes": {"colour": "red"}, "nodePublishSecretRef": {"name": "key"}});
    lab.start("inline", lab.user_of_data(), json!({"volumes": [{"name": "data", "csi": source}]})).await?;
    let files = lab.sh("inline", "cd /data; awk 1 colour word pod.name serviceAccount.tokens").await?;
    expect::mentions(&files, &[r#"red sesame inline {"vault":{"#, "expirationTimestamp"])?;
    lab.kubectl.run("delete pod inline").await?;
    lab.kubectl.shows(CALLS, &["unpublish csi-"]).await
}

pub async fn a_block_volume_is_a_device(lab: &Lab<'_>) -> Result<()> {
    let device = LoopDevice::new(lab, "block")?;
    create_class(lab, "block", json!({"device": device.path})).await?;
    lab.create_claim("block", claim_spec("block", "Block")).await?;
    lab.start("block", lab.user_of_device(), json!({"volumes": claimed("block")})).await?;
    lab.sh("block", "echo bytes | dd of=/dev/data conv=fsync").await?;
    lab.kubectl.run("delete pod/block pvc/block").await?;
    ensure!(fs::read(lab.sandbox.folder().join("block"))?.starts_with(b"bytes"), "the device was not written");
    Ok(())
}

pub async fn a_failed_mount_is_explained_and_does_not_keep_its_pod(lab: &Lab<'_>) -> Result<()> {
    create_user(lab, "failing", json!({"failure": "no such pool"})).await?;
    lab.soon_explains("pod/failing", &["MountFailed", "Internal: no such pool"]).await?;
    lab.kubectl.run("delete pod failing").await.map(drop)
}

/// The call goes on hanging under the checks that follow.
pub async fn a_call_hangs(lab: &Lab<'_>) -> Result<()> {
    create_user(lab, "hanging", json!({"hang": "true"})).await?;
    lab.wait("pvc/hanging", "jsonpath={.status.phase}=Bound").await?;
    soon_called(lab, &lab.volume_of("hanging").await?, r#"stage {"word": "sesame"}"#).await
}

pub async fn the_driver_of_a_call_that_hangs_is_named(lab: &Lab<'_>) -> Result<()> {
    lab.soon_explains("pod/hanging", &["SlowDriver", NAME]).await
}

pub async fn mounts_outlast_the_server_and_are_made_again_after_down(lab: &Lab<'_>) -> Result<()> {
    kill_server(lab).await?;
    lab.sandbox.up("").await?;
    expect::reads(&lab.sh("site", "cat /pages/index").await?, "page")?;
    lab.down("").await?;
    lab.sandbox.up("").await?;
    lab.wait_for_container("site", "restartCount", "1").await?;
    poll::eventually(async || expect::reads(&lab.sh("site", "cat /pages/index").await?, "page")).await
}

pub async fn a_pod_waits_for_a_driver_that_has_left(lab: &Lab<'_>) -> Result<()> {
    let select = |selector| {
        format!(r#"patch daemonset plugin -p {{"spec":{{"template":{{"spec":{{"nodeSelector":{selector}}}}}}}}}"#)
    };
    lab.kubectl.run(&select(r#"{"no":"node"}"#)).await?;
    lab.kubectl.soon_prints("get csinodes -o jsonpath={..drivers[*].name}", "disk.coracle.dev").await?;
    lab.kubectl.run("delete pod site --wait=false").await?;
    lab.soon_explains("pod/site", &["not found in the list of registered CSI drivers"]).await?;
    ensure!(!fs::read_to_string("/proc/self/mounts")?.contains("volume-subpaths"), "a subPath outlasts its containers");
    lab.kubectl.run(&select("null")).await?;
    lab.wait("pod/site", "delete").await?;
    soon_called(lab, &lab.volume_of("site").await?, "unpublish unstage").await
}
