//! `coracle image`.

use std::{fs, process::Command};

use anyhow::{Result, ensure};

use super::{Case, cases, expect, kubectl::Kubectl};
use crate::{
    busybox::Busybox,
    sandbox::{CLUSTER, Sandbox},
};

pub(super) const CASES: &[Case] = cases![
    a_loaded_image_outlasts_a_restart_and_goes_with_its_cluster,
    a_bad_archive_is_explained,
    loading_and_listing_each_need_leave,
];

const NAME: &str = "example.test/busybox:1";

async fn says(sandbox: &Sandbox, arguments: &str, expected: &[&str]) -> Result<()> {
    expect::mentions(&sandbox.spawn(arguments)?.finish().await?.success()?, expected)
}

async fn refuses(sandbox: &Sandbox, arguments: &str, expected: &str) -> Result<()> {
    expect::mentions(&sandbox.spawn(arguments)?.finish().await?.failure()?, &[expected])
}

/// Returns what it has written to `busybox.tar`.
async fn prepare(sandbox: &Sandbox) -> Result<Vec<u8>> {
    sandbox.up("--nodes 0").await?;
    let archive = Busybox::build()?.oci_archive(NAME)?;
    fs::write(sandbox.folder().join("busybox.tar"), &archive)?;
    Ok(archive)
}

async fn a_loaded_image_outlasts_a_restart_and_goes_with_its_cluster(sandbox: &Sandbox, _: &Kubectl) -> Result<()> {
    let archive = prepare(sandbox).await?;
    says(sandbox, "image load busybox.tar", &[&format!("{NAME} loaded")]).await?;
    // Past the limit of other requests.
    fs::write(sandbox.folder().join("padded.tar"), [archive, vec![0; 4 << 20]].concat())?;
    says(sandbox, "image load padded.tar --name web", &["docker.io/library/web:latest loaded"]).await?;
    let layers = fs::read_dir(sandbox.cluster_file("images/l"))?.collect::<Result<Vec<_>, _>>()?;
    ensure!(layers.len() == 1, "the two names have the layers {layers:?}");
    let output = Command::new(layers[0].path().join("bin/echo")).arg("whole").output()?;
    expect::reads(&String::from_utf8(output.stdout)?, "whole")?;

    says(sandbox, &format!("down --dir {CLUSTER}"), &["stopped"]).await?;
    refuses(sandbox, "image list", "cannot reach the cluster").await?;
    sandbox.up("").await?;
    says(sandbox, &format!("image list --dir {CLUSTER}"), &["NAME ID SIZE docker.io/library/web:latest", NAME]).await?;
    says(sandbox, &format!("down --delete --dir {CLUSTER}"), &["deleted"]).await?;
    ensure!(!sandbox.folder().join(CLUSTER).exists(), "the cluster's folder is still there");
    Ok(())
}

async fn a_bad_archive_is_explained(sandbox: &Sandbox, _: &Kubectl) -> Result<()> {
    let archive = prepare(sandbox).await?;
    let mut damaged = archive.clone();
    damaged[archive.len() / 2] ^= 1;
    for (bytes, expected) in [
        (damaged, "a blob is damaged"),
        (archive[..archive.len() / 2].to_vec(), "ends in the middle of a file"),
        (Busybox::build()?.oci_archive("latest")?, "give one with --name"),
        // The refusal comes long before the end.
        (vec![b'x'; 100 << 20], "not a tar file"),
    ] {
        fs::write(sandbox.folder().join("bad.tar"), bytes)?;
        refuses(sandbox, "image load bad.tar", expected).await?;
    }
    refuses(sandbox, "image load -", "lists no image").await?;
    refuses(sandbox, "image load absent.tar", "cannot read absent.tar").await?;
    refuses(sandbox, "image load home", "it is a folder").await?;
    refuses(sandbox, "image load busybox.tar --name a&name=b", r#""a&name=b" is not an image's name"#).await?;
    expect::reads(&sandbox.spawn("image list")?.finish().await?.success()?, "")
}

async fn loading_and_listing_each_need_leave(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    prepare(sandbox).await?;
    kubectl.run("create serviceaccount builder").await?;
    kubectl.with_token(kubectl.run("create token builder").await?.trim()).await?;
    refuses(sandbox, "image list --kubeconfig token.kubeconfig", r#"cannot get path "/coracle/v1/images""#).await?;
    let allow = async |verb: &str| {
        kubectl.run(&format!("create clusterrole {verb} --verb {verb} --non-resource-url /coracle/v1/images")).await?;
        kubectl
            .run(&format!("create clusterrolebinding {verb} --clusterrole {verb} --serviceaccount default:builder"))
            .await
    };
    let load = "image load busybox.tar --kubeconfig token.kubeconfig";
    allow("get").await?;
    refuses(sandbox, load, r#"cannot post path "/coracle/v1/images""#).await?;
    allow("post").await?;
    says(sandbox, load, &["loaded"]).await
}
