//! Edits the kubeconfig that the user's kubectl reads.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use coracle_model::yaml;
use serde_json::Value;

/// Returns the file's path. A file that cannot be read is left as it is.
pub fn edit(change: impl FnOnce(&mut Value)) -> Result<PathBuf> {
    let path = locate()?;
    rewrite(&path, change).with_context(|| format!("cannot update {}", path.display()))?;
    Ok(path)
}

/// The first file of `$KUBECONFIG`, whose settings win, or else `~/.kube/config`.
fn locate() -> Result<PathBuf> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let path = match std::env::split_paths(&listed).find(|path| !path.as_os_str().is_empty()) {
        Some(first) => first,
        None => etcetera::home_dir()?.join(".kube/config"),
    };
    // Through a link, it is the target that is replaced.
    Ok(path.canonicalize().or_else(|_| std::path::absolute(path))?)
}

fn rewrite(path: &Path, change: impl FnOnce(&mut Value)) -> Result<()> {
    let folder = path.parent().context("it has no folder")?;
    fs::create_dir_all(folder)?;
    // Clusters that start side by side take turns.
    let turn = File::open(folder)?;
    turn.lock()?;
    let before = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Value::Null,
        text => yaml::parse(&text?)?,
    };
    ensure!(before.is_null() || before.is_object(), "it is not a kubeconfig");
    let mut config = before.clone();
    change(&mut config);
    if config != before {
        ensure!(path.is_file() || !path.exists(), "it is not a regular file");
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(serde_saphyr::to_string(&config)?.as_bytes())?;
        draft.as_file().sync_data()?;
        draft.persist(path)?;
    }
    Ok(())
}
