//! The small files from which a later server learns what an earlier one did.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{Result, Step};
use crate::mounts::remove_tree;

/// A reader sees all of it or nothing. It is not synced: what it describes ends with the machine too.
pub fn write(path: &Path, record: &impl Serialize) -> Result<()> {
    let draft = path.with_extension("draft");
    let write = || fs::write(&draft, serde_json::to_vec(record)?).and_then(|()| fs::rename(&draft, path));
    write().step(format_args!("write {}", path.display()))
}

/// Nothing if it is missing, or was torn by a crash of the machine.
pub fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// The names in a folder, in order. A missing folder has none.
pub fn list(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.step(format_args!("list {}", folder.display()))?,
    };
    let mut names = Vec::from_iter(entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()));
    names.sort();
    Ok(names)
}

/// With the mounts in it, and however deep a container has made its root. It may be missing.
pub fn remove(folder: &Path) -> Result<()> {
    remove_tree(folder).step(format_args!("remove {}", folder.display()))
}
