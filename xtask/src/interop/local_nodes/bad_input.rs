//! Images, pods and machines that are not as they should be.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    containers::ending,
    lab::{Lab, STAY},
    traces::Traces,
};
use crate::{
    busybox::Busybox,
    interop::expect,
    process::Process,
    sandbox::{self, CLUSTER, Sandbox},
};

/// It comes before any other pull, since the sound image has the same digests.
pub async fn a_corrupt_layer_is_not_kept(lab: &Lab<'_>) -> Result<()> {
    let registry = Busybox::build()?.with_damaged_layer().serve().await?;
    lab.create_pod("corrupt", lab.container("main", STAY, json!({"image": registry.image()})), json!({})).await?;
    lab.soon_has_events("corrupt", &["ErrImagePull", "digest"]).await?;
    lab.kubectl.run("delete pod corrupt").await?;
    expect::reads(&lab.coracle("image list").await?, "")?;
    let layers = fs::read_dir(lab.sandbox.cluster_file("images/l")).into_iter().flatten().count();
    ensure!(layers == 0, "the corrupt layer is kept");

    lab.start("sound", lab.container("main", STAY, json!({})), json!({})).await?;
    expect::mentions(&lab.coracle("image list").await?, &[&lab.registry.image()])
}

pub async fn a_missing_image_backs_off(lab: &Lab<'_>) -> Result<()> {
    let image = lab.registry.image().replace("busybox", "absent");
    lab.create_pod("imageless", lab.container("main", STAY, json!({"image": image})), json!({})).await?;
    lab.wait_for_container("imageless", "state.waiting.reason", "ImagePullBackOff").await?;
    lab.soon_has_events("imageless", &["ErrImagePull", "not found", "Back-off pulling image"]).await
}

pub async fn a_missing_program_is_a_start_error(lab: &Lab<'_>) -> Result<()> {
    let container = lab.container("main", "", json!({"command": ["absent"]}));
    lab.create_pod("idle", container, json!({"restartPolicy": "Never"})).await?;
    lab.wait("pod/idle", "jsonpath={.status.phase}=Failed").await?;
    let ending = ending(lab, "idle").await?;
    expect::members(&ending, json!({"reason": "StartError", "exitCode": 128}))?;
    expect::mentions(&ending["message"].to_string(), &["absent"])
}

pub async fn a_sub_path_cannot_leave_its_volume(lab: &Lab<'_>) -> Result<()> {
    let outside = lab.sandbox.folder().join("outside");
    fs::create_dir(&outside)?;
    let mount = |sub_path| json!({"volumeMounts": [{"name": "data", "mountPath": "/data", "subPath": sub_path}]});
    let link = lab.container("link", &format!("ln -s '{}' /data/link", outside.display()), mount(""));
    let spec = json!({"initContainers": [link], "volumes": [{"name": "data", "emptyDir": {}}]});
    lab.create_pod("astray", lab.container("main", "touch /data/file", mount("link/below")), spec).await?;
    lab.wait_for_container("astray", "state.waiting.reason", "CreateContainerConfigError").await?;
    expect::mentions(&lab.get_of_container("astray", "state.waiting.message").await?, &["subPath"])?;
    ensure!(fs::read_dir(&outside)?.next().is_none(), "something was made outside the volume");
    Ok(())
}

pub async fn a_setting_that_cannot_be_honoured_stops_the_pod(lab: &Lab<'_>) -> Result<()> {
    for (pod, spec, reason) in [
        ("rooted", json!({"securityContext": {"runAsNonRoot": true}}), "runAsNonRoot and image will run as root"),
        ("mapped", json!({"hostUsers": false}), "hostUsers"),
    ] {
        lab.create_pod(pod, lab.container("main", STAY, json!({})), spec).await?;
        lab.soon_has_events(pod, &[reason]).await?;
        expect::reads(&lab.get(&format!("pod/{pod}"), ".status.phase").await?, "Pending")?;
    }
    Ok(())
}

pub async fn up_names_a_missing_privilege_or_runtime(sandbox: &Sandbox) -> Result<()> {
    let before = Traces::find()?;
    for (wrapper, flags, expected) in [
        (&["unshare", "--user"][..], "", "need root"),
        (&["setpriv", "--bounding-set=-net_admin", "--inh-caps=-net_admin"], "", "CAP_NET_ADMIN"),
        (&["env"], "--oci-runtime absent", "absent was not found"),
    ] {
        let mut command =
            sandbox::isolated(Path::new(wrapper[0]), sandbox.folder(), &sandbox.cluster_file("kubeconfig"));
        command.args(&wrapper[1..]).arg(sandbox.binary());
        command.args(format!("up --dir {CLUSTER} --provider local {flags}").split_whitespace());
        expect::mentions(&Process::spawn(&mut command, sandbox.folder())?.finish().await?.failure()?, &[expected])?;
    }
    Traces::find()?.ensure_same_as(&before)
}
