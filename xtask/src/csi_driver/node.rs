//! The node plugin. It insists on the order of calls that the specification gives.

use std::{fs, future, path::Path};

use anyhow::{Context, Result, bail, ensure};
use http::{Request, Response};
use hyper::body::Incoming;
use prost::Message;
use rustix::{
    io::Errno,
    mount::{UnmountFlags, mount_bind, unmount},
};
use tokio::signal::unix::{SignalKind, signal};
use tonic::{Status, body::Body};

use super::messages::{About, AtPath, Empty, Nest, Number, Outcome, PluginInfo, Publishing, Segments, Staging};
use super::transport::{answer, serve};
use super::{DATA, NAME, TOPOLOGY_KEY};

const ENDPOINT: &str = "/var/lib/kubelet/plugins/folders/csi.sock";
const REGISTRAR: &str = "/var/lib/kubelet/plugins_registry/folders-reg.sock";
const STAGES: i64 = 1;
const EXPANDS: i64 = 3;

pub async fn run(node: String, version: String) -> Result<()> {
    let (mut stop, route) = (signal(SignalKind::terminate())?, move |it| route(it, node.clone(), version.clone()));
    tokio::select! {
        biased;
        failure = serve(ENDPOINT.as_ref(), route.clone()) => failure,
        failure = serve(REGISTRAR.as_ref(), route) => failure,
        _ = stop.recv() => Ok(fs::remove_file(REGISTRAR)?),
    }
}

async fn route(request: Request<Incoming>, node: String, version: String) -> Response<Body> {
    match request.uri().path() {
        "/pluginregistration.Registration/GetInfo" => answer(request, |Empty {}| plugin_info(version.clone())).await,
        "/pluginregistration.Registration/NotifyRegistrationStatus" => answer(request, hear).await,
        "/csi.v1.Node/NodeGetInfo" => answer(request, |Empty {}| about(node.clone())).await,
        "/csi.v1.Node/NodeGetCapabilities" => answer(request, capabilities).await,
        "/csi.v1.Node/NodeStageVolume" => answer(request, stage).await,
        "/csi.v1.Node/NodePublishVolume" => answer(request, publish).await,
        "/csi.v1.Node/NodeExpandVolume" => answer(request, expand).await,
        "/csi.v1.Node/NodeUnpublishVolume" => answer(request, unpublish).await,
        "/csi.v1.Node/NodeUnstageVolume" => answer(request, unstage).await,
        other => Status::unimplemented(other).into_http(),
    }
}

async fn plugin_info(supported_version: String) -> Result<PluginInfo> {
    Ok(PluginInfo { r#type: "CSIPlugin".into(), name: NAME.into(), endpoint: ENDPOINT.into(), supported_version })
}

async fn hear(Outcome { registered }: Outcome) -> Result<Empty> {
    println!("registered {registered}");
    Ok(Empty {})
}

async fn about(node: String) -> Result<About> {
    Ok(About {
        id: format!("id-of-{node}"),
        limit: 20,
        topology: Some(Segments { all: [(TOPOLOGY_KEY.into(), node)].into() }),
    })
}

async fn capabilities(_: Empty) -> Result<Nest> {
    let capability = |value| Nest { inner: vec![Number { value }.encode_to_vec()] }.encode_to_vec();
    Ok(Nest { inner: [STAGES, EXPANDS].map(capability).into() })
}

async fn stage(Staging { volume, from_controller, path, secrets, context }: Staging) -> Result<Empty> {
    println!("stage {volume} {secrets:?}");
    ensure!(from_controller.get("attached") == Some(&volume), "it is not attached");
    if context.contains_key("hang") {
        future::pending::<()>().await;
    }
    if !context.contains_key("device") {
        bind(&Path::new(DATA).join(volume), &path)?;
    }
    Ok(Empty {})
}

async fn publish(Publishing { volume, staged_at, path, usage, secrets, context }: Publishing) -> Result<Empty> {
    println!("publish {volume}");
    if let Some(failure) = context.get("failure") {
        bail!("{failure}");
    } else if usage.as_block.is_some() {
        fs::File::options().append(true).create(true).open(&path)?;
        bind(context.get("device").context("it has no device")?.as_ref(), &path)?;
    } else if context.get("csi.storage.k8s.io/ephemeral").is_some_and(|it| it == "true") {
        fs::create_dir_all(&path)?;
        for (key, value) in context.iter().chain(&secrets) {
            fs::write(Path::new(&path).join(key.trim_start_matches("csi.storage.k8s.io/")), value)?;
        }
    } else {
        ensure!(is_mounted(&staged_at)?, "it is not staged");
        fs::create_dir_all(&path)?;
        bind(staged_at.as_ref(), &path)?;
    }
    Ok(Empty {})
}

async fn expand(AtPath { volume, path, size }: AtPath) -> Result<Empty> {
    ensure!(is_mounted(&path)?, "it is not published");
    println!("expand {volume} {}", size.context("no size")?.value);
    Ok(Empty {})
}

async fn unpublish(AtPath { volume, path, .. }: AtPath) -> Result<Empty> {
    ensure!(!Path::new(DATA).join(&volume).join("busy").exists(), "target is busy");
    println!("unpublish {volume}");
    release(&path)
}

async fn unstage(AtPath { volume, path, .. }: AtPath) -> Result<Empty> {
    println!("unstage {volume}");
    release(&path)
}

fn bind(source: &Path, target: &str) -> Result<()> {
    if is_mounted(target)? { Ok(()) } else { Ok(mount_bind(source, target)?) }
}

fn release(path: &str) -> Result<Empty> {
    match unmount(path, UnmountFlags::empty()) {
        Ok(()) | Err(Errno::INVAL | Errno::NOENT) => Ok(Empty {}),
        Err(error) => Err(error.into()),
    }
}

fn is_mounted(path: &str) -> Result<bool> {
    Ok(fs::read_to_string("/proc/self/mounts")?.contains(&format!(" {path} ")))
}
