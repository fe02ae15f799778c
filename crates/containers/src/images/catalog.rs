//! Which name stands for which image: in memory, and in one file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use super::Config;
use super::digest::Digest;
use super::name::{Name, Version};

const FILE: &str = "names.json";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub id: Digest,
    /// Of the manifest, or of the index that led to it.
    pub digest: Option<Digest>,
    pub size: u64,
    pub config: Config,
    /// Diff ids, lowest first.
    pub layers: Vec<Digest>,
}

type Records = BTreeMap<Name, Arc<Record>>;

pub struct Catalog {
    records: RwLock<Records>,
    /// Locked while the file is written, for which readers do not wait.
    folder: Mutex<PathBuf>,
}

impl Catalog {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let stored: BTreeMap<String, Arc<Record>> = match fs::read(folder.join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => BTreeMap::new(),
            bytes => serde_json::from_slice(&bytes?)?,
        };
        let records = stored.into_iter().map(|(name, record)| Name::parse(&name).map(|name| (name, record)));
        let records = records.collect::<Result<_, _>>().map_err(io::Error::other)?;
        Ok(Self { records: RwLock::new(records), folder: Mutex::new(folder.to_owned()) })
    }

    pub fn get(&self, name: &Name) -> Option<Arc<Record>> {
        self.records.read().get(name).cloned()
    }

    /// Leaves out the digests to which a tag leads.
    pub fn list(&self) -> Records {
        let mut records = self.records.read().clone();
        let tags = records.iter().filter(|(name, _)| matches!(name.version, Version::Tag(_)));
        let tagged: BTreeSet<_> = tags.filter_map(|(name, record)| Some(name.at(record.digest?))).collect();
        records.retain(|name, _| !tagged.contains(name));
        records
    }

    /// Each image can be found by its digest too, also after its tag has moved on.
    pub fn add(&self, named: Vec<(Name, Record)>) -> io::Result<()> {
        let folder = self.folder.lock();
        let mut records = self.records.read().clone();
        for (name, record) in named {
            let record = Arc::new(record);
            records.extend(record.digest.map(|digest| (name.at(digest), record.clone())));
            records.insert(name, record);
        }
        if records != *self.records.read() {
            save(&folder, &records)?;
            *self.records.write() = records;
        }
        Ok(())
    }
}

fn save(folder: &Path, records: &Records) -> io::Result<()> {
    let stored: BTreeMap<_, _> = records.iter().map(|(name, record)| (name.to_string(), record)).collect();
    let draft = folder.join(FILE).with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(&serde_json::to_vec(&stored)?)?;
    file.sync_all()?;
    fs::rename(draft, folder.join(FILE))?;
    File::open(folder)?.sync_all()
}
