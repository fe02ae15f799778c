//! A VolumeAttachment.

use std::collections::BTreeMap;

use coracle_model::views::{Typed, View};
use coracle_model::{Resource, Text};
use serde::Deserialize;

use super::{ATTACHMENTS, CsiSource};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Attachment {
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub attacher: Text,
    pub node_name: Text,
    source: Source,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Source {
    persistent_volume_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub attached: bool,
    pub attachment_metadata: BTreeMap<String, String>,
    pub attach_error: Option<Failure>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub message: Text,
}

impl View for Attachment {
    const RESOURCE: Resource = ATTACHMENTS;
}

impl Attachment {
    /// The name under which a kubelet looks for it.
    pub fn name_for(volume: &CsiSource, node: &str) -> String {
        let identity = format!("{}{}{node}", volume.volume_handle, volume.driver);
        let digest = ring::digest::digest(&ring::digest::SHA256, identity.as_bytes());
        digest.as_ref().iter().fold("csi-".to_owned(), |name, byte| name + &format!("{byte:02x}"))
    }

    /// Whether the node has the volume, and is to keep it.
    pub fn holds(attachment: &Typed<Self>) -> bool {
        attachment.status.attached && !attachment.meta().is_terminating()
    }

    pub fn volume(&self) -> &Text {
        &self.spec.source.persistent_volume_name
    }
}
