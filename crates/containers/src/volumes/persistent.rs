//! The volumes that are not the pod's own to make: those of claims, and those of CSI drivers.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use coracle_model::{Key, Text, time};
use coracle_scheduler::storage::{CLAIMS, Claim, MADE_FOR_NODE, STANDARD_DRIVER, VOLUMES};
use serde::Deserialize;
use serde_json::json;

use super::{Made, Occasion, RETRY_SECONDS, Tenant, VolumeError, Volumes, host_path, layout, local, ownership, tokens};
use crate::blocking;
use crate::csi::{self, Order, Terms};
use crate::pod_files::spec::{HostPath, Pod, Volume};

const REPUBLISH_SECONDS: i64 = 60;
/// The fields of a PersistentVolume that are objects, but no source.
const NO_SOURCES: [&str; 3] = ["capacity", "claimRef", "nodeAffinity"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    access_modes: Vec<Text>,
    mount_options: Vec<String>,
    volume_mode: Text,
    csi: Option<csi::Source>,
    host_path: Option<HostPath>,
    local: Option<LocalSource>,
    #[serde(flatten)]
    others: BTreeMap<Text, serde_json::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LocalSource {
    path: String,
    fs_type: String,
}

/// One volume of one pod, on its way to being [`Made`].
pub(super) struct Errand<'a> {
    pub volumes: &'a Volumes,
    pub tenant: &'a Tenant,
    pub pod: &'a Pod<'a>,
    pub volume: &'a Volume,
    pub occasion: Occasion,
}

impl Errand<'_> {
    pub async fn bring_claimed(&self) -> Result<Made, VolumeError> {
        let (cache, source) = (&self.volumes.context.cache, self.volume.persistent_volume_claim.as_ref());
        let ephemeral = || format!("{}-{}", self.pod.object.name(), self.volume.name).into();
        let claim =
            CLAIMS.key(self.pod.object.namespace().clone(), source.map_or_else(ephemeral, |it| it.claim_name.clone()));
        let name = cache.object(&claim).map(|claim| claim.view::<Claim>().spec.volume_name.clone());
        let bound = name.and_then(|name| cache.object(&VOLUMES.key("", name))).ok_or(VolumeError::NotBound)?;
        let brought =
            self.bring(bound.name(), bound.parse::<Manifest>().spec, claim, source.is_some_and(|it| it.read_only));
        brought.await.map_err(|cause| VolumeError::OfClaim { volume: bound.name().clone(), cause: Box::new(cause) })
    }

    pub async fn bring_inline(&self, source: &csi::Source) -> Result<Made, VolumeError> {
        self.order(Order::new(&self.volumes.context.cache, self.pod, &self.volume.name, source.clone(), None)).await
    }

    async fn bring(&self, name: &Text, spec: Spec, claim: Key, is_read_only: bool) -> Result<Made, VolumeError> {
        let (node, is_block) = (self.volumes.layout.node(&self.pod.spec.node_name), spec.volume_mode == "Block");
        self.check_uses(is_block)?;
        let settings = local::Settings { options: spec.mount_options, may_format: !is_read_only, ..Default::default() };
        let path = match (spec.csi, spec.local, spec.host_path) {
            (Some(mut source), ..) if source.driver != STANDARD_DRIVER.name => {
                source.read_only |= is_read_only;
                self.volumes.follow(self.tenant, self.pod, self.volume, claim.clone())?;
                let access_mode = spec.access_modes.first().cloned().unwrap_or_default();
                let terms = Terms { claim, access_mode, mount_options: settings.options, is_block };
                return self.order(Order::new(&self.volumes.context.cache, self.pod, name, source, Some(terms))).await;
            }
            (_, Some(source), _) if is_block => blocking(move || device(&existing(&source.path, &node)?)).await?,
            _ if is_block => return Err(VolumeError::NoDevice),
            (Some(source), ..) => self.mount("disk", name, self.disk(&source).await?, settings).await?,
            (_, Some(LocalSource { path, fs_type }), _) => {
                let settings = local::Settings { file_system: fs_type, ..settings };
                self.mount("local-volume", name, blocking(move || existing(&path, &node)).await?, settings).await?
            }
            (.., Some(source)) => blocking(move || host_path::prepare(&source, &node)).await?,
            _ => {
                let mut sources =
                    spec.others.into_iter().filter(|it| it.1.is_object() && !NO_SOURCES.contains(&&*it.0));
                return Err(VolumeError::UnsupportedKind(sources.next().map(|(kind, _)| kind).unwrap_or_default()));
            }
        };
        Ok(Made { path, is_read_only, tokens: Vec::new() })
    }

    fn check_uses(&self, is_block: bool) -> Result<(), VolumeError> {
        let mut wrong =
            self.pod.containers().flat_map(|it| if is_block { &it.volume_mounts } else { &it.volume_devices });
        let (mode, list) = if is_block { ("Block", "volumeMounts") } else { ("Filesystem", "volumeDevices") };
        match wrong.any(|used| used.name == self.volume.name) {
            true => Err(VolumeError::WrongMode { volume: self.volume.name.clone(), mode, list }),
            false => Ok(()),
        }
    }

    /// A disk that was made for a zone gets its folder when a local node first has it.
    async fn disk(&self, source: &csi::Source) -> Result<PathBuf, VolumeError> {
        let (disks, handle) = (self.volumes.disks.clone(), source.volume_handle.clone());
        let path = disks.path(&handle)?;
        if !source.volume_attributes.contains_key(MADE_FOR_NODE) {
            blocking(move || disks.create(&handle)).await?;
        }
        if path.exists() { Ok(path) } else { Err(VolumeError::NoSuchPath(path.display().to_string())) }
    }

    async fn mount(&self, plugin: &str, name: &str, source: PathBuf, settings: local::Settings) -> io::Result<PathBuf> {
        let path = layout::volume(&self.tenant.folder, plugin, name)?;
        let (target, is_writable) = (path.clone(), settings.may_format);
        blocking(move || local::mount_at(&target, &source, &settings)).await?;
        if is_writable {
            self.give_to_group(&path).await?;
        }
        Ok(path)
    }

    async fn give_to_group(&self, path: &Path) -> io::Result<()> {
        let security = &self.pod.spec.security_context;
        let Some(group) = security.fs_group.filter(|_| self.occasion == Occasion::Start) else { return Ok(()) };
        let (path, trusts_root) = (path.to_owned(), security.fs_group_change_policy == "OnRootMismatch");
        match blocking(move || Ok::<_, io::Error>(ownership::give(&path, group, trusts_root)?)).await {
            Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => Ok(()),
            outcome => outcome.map_err(|error| io::Error::other(format!("applyFSGroup failed: {error}"))),
        }
    }

    async fn order(&self, mut order: Order) -> Result<Made, VolumeError> {
        let Self { volumes, tenant, pod, volume, occasion } = self;
        let csi = volumes.drivers_of(&pod.spec.node_name).ok_or(VolumeError::TornDown)?;
        let (path, is_read_only) = (csi.on_machine(&order.places.target), order.source.read_only);
        let (requests, held) = (Vec::from_iter(order.token_requests()), tenant.tokens_of(volume));
        let tokens = tokens::renew(&volumes.context, pod, requests.clone(), held).await?;
        let entries = requests.iter().zip(&tokens).map(|(request, token)| {
            (&request.audience, json!({"token": token.text, "expirationTimestamp": token.expiry}))
        });
        order.tokens = (!tokens.is_empty()).then(|| json!(BTreeMap::from_iter(entries)).to_string());
        let next_look = match occasion {
            Occasion::Start => {
                if csi.publish(&order).await?.leaves_group_to_node && !is_read_only && !order.is_block() {
                    self.give_to_group(&path).await?;
                }
                // For what has changed meanwhile.
                Some(1)
            }
            // Its driver has yet to register with this process.
            Occasion::Adoption => Some(RETRY_SECONDS),
            Occasion::Upkeep => {
                csi.keep_up(&order).await.map(|()| order.is_republished().then_some(REPUBLISH_SECONDS))?
            }
        };
        let id = (pod.object.meta.uid.clone(), volume.name.clone());
        next_look
            .inspect(|seconds| volumes.queue.add_at(id, time::after_seconds(volumes.context.world.now(), *seconds)));
        Ok(Made { path, is_read_only, tokens })
    }
}

fn existing(path: &str, node_folder: &Path) -> Result<PathBuf, VolumeError> {
    host_path::on_machine(path, node_folder).canonicalize().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => VolumeError::NoSuchPath(path.into()),
        _ => error.into(),
    })
}

fn device(path: &Path) -> Result<PathBuf, VolumeError> {
    if path.metadata()?.file_type().is_block_device() { Ok(path.into()) } else { Err(VolumeError::NoDevice) }
}
