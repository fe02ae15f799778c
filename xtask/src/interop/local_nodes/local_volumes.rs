//! `local` and hostPath volumes, on each thing that their path may be.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use anyhow::{Result, ensure};
use rustix::mount::{MountFlags, UnmountFlags, mount, mount_bind, unmount};
use serde_json::{Value, json};

use super::lab::{Lab, STAY};
use super::storage::{FIRST_NODE, LoopDevice, claim_spec, claimed};
use crate::interop::expect;

/// One of its two nodes has room for a single pod.
pub const GROUPS: &str = "
{apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: roomy}, spec: {provider: local, minSize: 1}}
---
{apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: tight},
 spec: {provider: local, minSize: 1, resources: {pods: 1}, taints: ['tight:NoSchedule']}}
";

fn folder(lab: &Lab<'_>, name: &str) -> Result<PathBuf> {
    let path = lab.sandbox.folder().join(name);
    Ok(fs::create_dir(&path).map(|()| path)?)
}

/// A volume on the node of this group, and a claim for it. Both have `name`.
async fn offer(lab: &Lab<'_>, name: &str, group: &str, mut spec: Value) -> Result<()> {
    let term =
        json!({"matchExpressions": [{"key": "coracle.dev/instance-group", "operator": "In", "values": [group]}]});
    let claim = claim_spec(name, spec["volumeMode"].as_str().unwrap_or("Filesystem"));
    let common = json!({
        "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Mi"}, "storageClassName": name,
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    });
    json_patch::merge(&mut spec, &common);
    lab.create(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}))
        .await?;
    lab.create_claim(name, claim).await
}

pub async fn a_full_node_refuses_the_pod_and_with_room_its_linked_folder_is_used(lab: &Lab<'_>) -> Result<()> {
    let node = lab.get("nodes -l coracle.dev/instance-group=tight", FIRST_NODE).await?;
    let (real, link) = (folder(lab, "real")?, lab.sandbox.folder().join("link"));
    symlink(&real, &link)?;
    offer(lab, "linked", "tight", json!({"local": {"path": link}})).await?;
    lab.start("filler", lab.container("main", STAY, json!({})), json!({"nodeName": node})).await?;
    lab.create_pod("prepare", lab.user_of_data(), json!({"nodeName": node, "volumes": claimed("linked")})).await?;
    lab.wait("pod/prepare", "jsonpath={.status.reason}=OutOfpods").await?;
    lab.soon_explains("pod/prepare", &["RefusedByNode", &node]).await?;

    lab.kubectl.run("delete pod filler").await?;
    let spec = json!({"volumes": claimed("linked"), "tolerations": [{"operator": "Exists"}]});
    lab.start("user", lab.user_of_data(), spec).await?;
    expect::reads(&lab.get("pod/user", ".spec.nodeName").await?, &node)?;
    lab.sh("user", "echo written > /data/file").await?;
    lab.kubectl.run("delete pod/user pod/prepare pvc/linked pv/linked").await?;
    expect::reads(&fs::read_to_string(real.join("file"))?, "written")
}

pub async fn files_outlast_a_pod_on_a_bind_mount_a_tmpfs_a_device_and_a_host_path(lab: &Lab<'_>) -> Result<()> {
    let (bound, memory, device) = (folder(lab, "bound")?, folder(lab, "memory")?, LoopDevice::new(lab, "formatted")?);
    mount_bind(folder(lab, "behind")?, &bound)?;
    mount("tmpfs", &memory, "tmpfs", MountFlags::empty(), None)?;
    let sources = [
        ("bound", json!({"local": {"path": bound}})),
        ("memory", json!({"local": {"path": memory}})),
        ("device", json!({"local": {"path": device.path}})),
        ("host", json!({"hostPath": {"path": folder(lab, "host")?}})),
    ];
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    for (name, source) in sources {
        offer(lab, name, "roomy", source).await?;
        volumes.push(json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        mounts.push(json!({"name": name, "mountPath": format!("/all/{name}")}));
    }
    let container = lab.container("main", STAY, json!({"volumeMounts": mounts}));
    let spec = json!({"volumes": volumes, "securityContext": {"fsGroup": 2000}});
    lab.start("writer", container.clone(), spec.clone()).await?;
    let write =
        "for it in /all/*; do cp /bin/busybox $it/echo; stat -c %g $it/echo; done; grep -o 'device ext4' /proc/mounts";
    expect::reads(&lab.sh("writer", write).await?, "2000 2000 0 2000 device ext4")?;
    lab.kubectl.run("delete pod writer").await?;
    lab.start("runner", container, spec).await?;
    expect::reads(
        &lab.sh("runner", "for it in /all/*; do $it/echo ${it##*/}; done").await?,
        "bound device host memory",
    )?;
    lab.kubectl.run("delete pod runner").await?;
    Ok([bound, memory].iter().try_for_each(|path| unmount(path, UnmountFlags::DETACH))?)
}

pub async fn a_raw_device_is_opened_without_privileges_and_only_as_the_claim_allows(lab: &Lab<'_>) -> Result<()> {
    let device = LoopDevice::new(lab, "raw")?;
    offer(lab, "raw", "roomy", json!({"local": {"path": device.path}, "volumeMode": "Block"})).await?;
    lab.start("raw-writer", lab.user_of_device(), json!({"volumes": claimed("raw")})).await?;
    lab.sh("raw-writer", "echo bytes > /dev/data").await?;
    let read_only = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "raw", "readOnly": true}}]);
    lab.start("raw-reader", lab.user_of_device(), json!({"volumes": read_only})).await?;
    let read = "head -c 6 /dev/data; (echo other > /dev/data) 2>&1; :";
    expect::mentions(&lab.sh("raw-reader", read).await?, &["bytes", "not permitted"])?;
    lab.create_pod("raw-mounter", lab.user_of_data(), json!({"volumes": claimed("raw")})).await?;
    lab.soon_has_events("raw-mounter", &["has volumeMode Block, but is specified in volumeMounts"]).await
}

pub async fn a_mount_of_one_container_reaches_another_that_only_reads(lab: &Lab<'_>) -> Result<()> {
    let path = folder(lab, "shared")?;
    offer(lab, "shared", "roomy", json!({"local": {"path": path}})).await?;
    let at_data = |propagation, read_only| json!([{"name": "data", "mountPath": "/data", "mountPropagation": propagation, "readOnly": read_only}]);
    let reader = lab.container("main", STAY, json!({"volumeMounts": at_data("HostToContainer", true)}));
    let script = format!("mkdir /data/inner; mount -t tmpfs none /data/inner; touch /data/inner/mark; {STAY}");
    let settings = json!({"volumeMounts": at_data("Bidirectional", false), "securityContext": {"privileged": true}});
    let containers = json!([reader, lab.container("mounter", &script, settings)]);
    lab.start("pair", json!({}), json!({"containers": containers, "volumes": claimed("shared")})).await?;
    lab.soon_in("pair", "test -e /data/inner/mark && ! touch /data/file").await?;
    ensure!(!path.join("inner/mark").exists(), "the file is not on the tmpfs");
    Ok(())
}

pub async fn a_missing_path_is_explained_and_waited_for(lab: &Lab<'_>) -> Result<()> {
    offer(lab, "late", "roomy", json!({"local": {"path": lab.sandbox.folder().join("late")}})).await?;
    lab.create_pod("early", lab.user_of_data(), json!({"volumes": claimed("late")})).await?;
    lab.soon_explains("pod/early", &["MountFailed", "late\" does not exist"]).await?;
    folder(lab, "late")?;
    lab.wait("pod/early", "condition=Ready").await
}
