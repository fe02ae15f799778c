//! Where drivers stage and publish, and the records from which a later process can have that undone.
//!
//! Paths are those that a driver sees, and upstream's. A record is written before its call and removed after the reverse.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use coracle_model::Text;
use coracle_scheduler::storage::CsiSource;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::volumes::KUBELET_FOLDER;

const PLUGIN: &str = "plugins/kubernetes.io/csi";
const IN_POD: &str = "volumes/kubernetes.io~csi";
const FILE: &str = "vol_data.json";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct VolumeId {
    #[serde(rename = "driverName")]
    pub driver: Text,
    #[serde(rename = "volumeHandle")]
    pub handle: Text,
}

impl VolumeId {
    pub fn source(&self) -> CsiSource {
        CsiSource { driver: self.driver.clone(), volume_handle: self.handle.clone() }
    }

    pub fn on_nodes(&self) -> String {
        self.source().id_on_nodes()
    }

    fn folder(&self) -> String {
        format!("{KUBELET_FOLDER}/{PLUGIN}/{}/{}", self.driver, hash(&self.handle))
    }

    pub fn staging_record(&self) -> String {
        format!("{}/{FILE}", self.folder())
    }
}

pub fn hash(text: &str) -> String {
    digest(&SHA256, text.as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

pub struct Places {
    pub staging: String,
    pub target: String,
    pub target_record: String,
}

impl Places {
    /// `name` is the PersistentVolume's, or that of an inline volume.
    pub fn new(id: &VolumeId, name: &str, pod_uid: &str, is_block: bool) -> Self {
        let in_pod = format!("{KUBELET_FOLDER}/pods/{pod_uid}/{IN_POD}/{name}");
        let devices = format!("{KUBELET_FOLDER}/{PLUGIN}/volumeDevices");
        let (staging, target) = match is_block {
            true => (format!("{devices}/staging/{name}"), format!("{devices}/publish/{name}/{pod_uid}")),
            false => (format!("{}/globalmount", id.folder()), format!("{in_pod}/mount")),
        };
        Self { staging, target, target_record: format!("{in_pod}/{FILE}") }
    }
}

/// Some drivers read a kubelet's, so it has those fields.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    #[serde(flatten)]
    pub id: VolumeId,
    #[serde(rename = "specVolID")]
    pub name: Text,
    pub node_name: Text,
    /// Empty for a volume that needs no attaching.
    #[serde(rename = "attachmentID")]
    pub attachment: String,
    pub volume_lifecycle_mode: Text,
    /// Where it was staged or published.
    pub path: String,
}

impl Record {
    pub fn read(file: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(file).ok()?).ok()
    }

    pub fn write(&self, file: &Path) -> io::Result<()> {
        let folder = file.parent().ok_or(io::ErrorKind::InvalidInput)?;
        fs::create_dir_all(folder)?;
        let mut draft = NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec(self)?)?;
        Ok(draft.persist(file).map(drop)?)
    }
}

pub fn stagings(node: &Path) -> impl Iterator<Item = Record> {
    entries(node.join(PLUGIN)).flat_map(entries).filter_map(|folder| Record::read(&folder.join(FILE)))
}

/// Each with its file.
pub fn publications(node: &Path, pod_uid: &str) -> Vec<(PathBuf, Record)> {
    let files = entries(node.join("pods").join(pod_uid).join(IN_POD)).map(|folder| folder.join(FILE));
    files.filter_map(|file| Record::read(&file).map(|record| (file, record))).collect()
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
