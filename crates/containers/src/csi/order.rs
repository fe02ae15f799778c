//! What a pod wants of a driver, put together from the pod, the volume and the CSIDriver.

use std::sync::Arc;

use coracle_cache::Cache;
use coracle_model::views::{Typed, View};
use coracle_model::{Key, Object, Resource, Text};
use coracle_scheduler::storage::{Attachment, CSI_DRIVERS};
use serde::Deserialize;

use super::Error;
use super::messages::{Ability, AccessMode, Capabilities, Choice, MountVolume, Nothing, Strings, VolumeCapability};
use super::records::{self, Places, Record, VolumeId};
use crate::pod_files::references::{ReferenceError, Referent};
use crate::pod_files::spec::{Pod, Reference, TokenSource};

const PERSISTENT: &str = "Persistent";
const EPHEMERAL: &str = "Ephemeral";

/// The field `csi` of a PersistentVolume, or of a pod's volume.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    pub driver: Text,
    pub volume_handle: Text,
    pub read_only: bool,
    fs_type: String,
    pub volume_attributes: Strings,
    pub node_stage_secret_ref: Option<SecretName>,
    pub node_publish_secret_ref: Option<SecretName>,
    pub node_expand_secret_ref: Option<SecretName>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct SecretName {
    name: Text,
    namespace: Option<Text>,
}

/// A CSIDriver.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Declaration {
    spec: DeclaredSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeclaredSpec {
    attach_required: bool,
    pod_info_on_mount: bool,
    requires_republish: bool,
    fs_group_policy: Text,
    volume_lifecycle_modes: Vec<Text>,
    token_requests: Vec<TokenSource>,
}

impl View for Declaration {
    const RESOURCE: Resource = CSI_DRIVERS;
}

/// What a PersistentVolume adds.
pub struct Terms {
    pub claim: Key,
    pub access_mode: Text,
    pub mount_options: Vec<String>,
    pub is_block: bool,
}

pub struct Order {
    pub pod: Arc<Object>,
    pub id: VolumeId,
    /// The PersistentVolume's, or that of an inline volume.
    pub name: Text,
    pub source: Source,
    /// Absent for an inline volume.
    pub terms: Option<Terms>,
    pub places: Places,
    /// By their audiences, as JSON.
    pub tokens: Option<String>,
    declaration: Option<Typed<Declaration>>,
    node: Text,
    account: Text,
    group: Option<u32>,
}

impl Order {
    pub fn new(cache: &Cache, pod: &Pod, name: &Text, source: Source, terms: Option<Terms>) -> Self {
        let uid = &pod.object.meta.uid;
        let handle = match terms {
            Some(_) => source.volume_handle.clone(),
            None => format!("csi-{}", records::hash(&format!("{uid}{name}"))).into(),
        };
        let id = VolumeId { driver: source.driver.clone(), handle };
        Self {
            pod: Arc::new(pod.object.clone()),
            places: Places::new(&id, name, uid, terms.as_ref().is_some_and(|terms| terms.is_block)),
            declaration: cache.get("", &id.driver),
            id,
            name: name.clone(),
            source,
            terms,
            tokens: None,
            node: pod.spec.node_name.clone(),
            account: pod.spec.service_account_name.clone(),
            group: pod.spec.security_context.fs_group,
        }
    }

    fn declared(&self) -> Option<&DeclaredSpec> {
        self.declaration.as_ref().map(|it| &it.spec)
    }

    pub fn is_block(&self) -> bool {
        self.terms.as_ref().is_some_and(|terms| terms.is_block)
    }

    pub fn is_republished(&self) -> bool {
        self.declared().is_some_and(|it| it.requires_republish)
    }

    pub fn token_requests(&self) -> &[TokenSource] {
        self.declared().map_or(&[], |it| &it.token_requests)
    }

    fn lifecycle_mode(&self) -> &'static str {
        if self.terms.is_some() { PERSISTENT } else { EPHEMERAL }
    }

    fn access_mode(&self) -> &str {
        self.terms.as_ref().map_or("ReadWriteOnce", |terms| &terms.access_mode)
    }

    pub fn check_mode(&self) -> Result<(), Error> {
        let mode = self.lifecycle_mode();
        let lack = match self.declared().map(|it| &it.volume_lifecycle_modes) {
            None if mode == EPHEMERAL => "no CSIDriver object".to_owned(),
            Some(modes) if modes.iter().all(|it| it != mode) => format!("only supports {modes:?}"),
            _ => return Ok(()),
        };
        Err(Error::Mode { mode, driver: self.id.driver.clone(), lack })
    }

    /// Whether the node must give the files to the pod's `fsGroup`.
    pub fn leaves_group_to_node(&self, capabilities: &Capabilities) -> bool {
        !capabilities.include(Ability::SetGroup)
            && match self.declared().map(|it| it.fs_group_policy.as_str()) {
                Some("None") => false,
                Some("File") => true,
                _ => !self.source.fs_type.is_empty() && self.access_mode().starts_with("ReadWriteOnce"),
            }
    }

    /// The name of its VolumeAttachment, if it needs one.
    pub fn attachment(&self) -> Option<String> {
        let attaches = self.terms.is_some() && self.declared().is_none_or(|it| it.attach_required);
        attaches.then(|| Attachment::name_for(&self.id.source(), &self.node))
    }

    pub fn record(&self, path: &str) -> Record {
        Record {
            id: self.id.clone(),
            name: self.name.clone(),
            node_name: self.node.clone(),
            attachment: self.attachment().unwrap_or_default(),
            volume_lifecycle_mode: self.lifecycle_mode().into(),
            path: path.into(),
        }
    }

    /// Empty where it is not staged.
    pub fn staging_path(&self, capabilities: &Capabilities) -> String {
        let is_staged = self.terms.is_some() && capabilities.include(Ability::Stage);
        if is_staged { self.places.staging.clone() } else { String::new() }
    }

    pub fn capability(&self, capabilities: &Capabilities) -> VolumeCapability {
        let mode = match (self.access_mode(), capabilities.include(Ability::TellWritersApart)) {
            ("ReadOnlyMany", _) => AccessMode::MultiNodeReaderOnly,
            ("ReadWriteMany", _) => AccessMode::MultiNodeMultiWriter,
            (_, false) => AccessMode::SingleNodeWriter,
            ("ReadWriteOncePod", true) => AccessMode::SingleNodeSingleWriter,
            (_, true) => AccessMode::SingleNodeMultiWriter,
        };
        let group = self.group.filter(|_| capabilities.include(Ability::SetGroup));
        let mount = MountVolume {
            fs_type: self.source.fs_type.clone(),
            flags: self.terms.as_ref().map(|terms| terms.mount_options.clone()).unwrap_or_default(),
            group: group.map(|group| group.to_string()).unwrap_or_default(),
        };
        let (block, mount) = if self.is_block() { (Some(Nothing {}), None) } else { (None, Some(mount)) };
        VolumeCapability { block, mount, access_mode: Choice { value: mode as i32 } }
    }

    /// What the driver's controller said when it attached the volume.
    pub fn publish_context(&self, cache: &Cache) -> Result<Strings, Error> {
        let Some(name) = self.attachment() else { return Ok(Strings::new()) };
        let attachment = cache.get::<Attachment>("", &name).filter(|it| it.status.attached);
        Ok(attachment.ok_or(Error::NotAttached(name))?.status.attachment_metadata.clone())
    }

    /// For publishing.
    pub fn volume_context(&self) -> Strings {
        let about_pod = [
            ("pod.name", self.pod.name().as_str()),
            ("pod.namespace", self.pod.namespace()),
            ("pod.uid", &self.pod.meta.uid),
            ("serviceAccount.name", &self.account),
            ("ephemeral", if self.terms.is_none() { "true" } else { "false" }),
        ];
        let about_pod = about_pod.into_iter().filter(|_| self.declared().is_some_and(|it| it.pod_info_on_mount));
        let added = about_pod.chain(self.tokens.as_deref().map(|tokens| ("serviceAccount.tokens", tokens)));
        let mut context = self.source.volume_attributes.clone();
        context.extend(added.map(|(key, value)| (format!("csi.storage.k8s.io/{key}"), value.to_owned())));
        context
    }

    pub fn secrets(&self, cache: &Cache, secret: &Option<SecretName>) -> Result<Strings, ReferenceError> {
        let Some(SecretName { name, namespace }) = secret else { return Ok(Strings::new()) };
        let object = Resource::SECRETS.key(namespace.as_ref().unwrap_or(self.pod.namespace()).clone(), name.clone());
        let entries = Referent { object, reference: &Reference::default() }.variables(cache)?;
        Ok(entries.into_iter().map(|(key, value)| (key.into(), String::from_utf8_lossy(&value).into())).collect())
    }
}
