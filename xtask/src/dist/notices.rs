//! The licences of the crates that are linked into the program, which most of them ask to be passed on.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;
use walkdir::WalkDir;

use crate::cargo;

/// How the names of licence files begin. Vendored C code has its own, a few folders down.
const NOTICES: [&str; 5] = ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE"];

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    /// Absent for the workspace's own.
    source: Option<String>,
    license: Option<String>,
    repository: Option<String>,
    manifest_path: PathBuf,
}

/// A line for each crate, and then each distinct text once, under the crates that have it.
pub fn of_dependencies() -> Result<String> {
    let tree = cargo::output("tree --locked --package coracle --edges normal,no-proc-macro --prefix none")?;
    let linked = BTreeSet::from_iter(tree.lines().map(|line| line.trim_end_matches(" (*)")));
    let metadata = cargo::output("metadata --locked --format-version 1 --filter-platform host-tuple")?;
    let (mut notices, mut texts) = (String::from("coracle contains these crates.\n\n"), BTreeMap::new());
    for package in serde_json::from_str::<Metadata>(&metadata)?.packages {
        let title = format!("{} v{}", package.name, package.version);
        if package.source.is_none() || !linked.contains(title.as_str()) {
            continue;
        }
        let [license, repository] = [package.license, package.repository].map(Option::unwrap_or_default);
        notices += &format!("{title}: {license} {repository}\n");
        for entry in WalkDir::new(package.manifest_path.with_file_name("")).max_depth(4) {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().to_uppercase();
            if entry.file_type().is_file() && NOTICES.iter().any(|start| name.starts_with(start)) {
                let text = String::from_utf8_lossy(&fs::read(entry.path())?).trim().to_owned();
                texts.entry(text).or_insert_with(BTreeSet::new).insert(title.clone());
            }
        }
    }
    for (text, crates) in texts {
        notices += &format!("\n==== {} ====\n\n{text}\n", Vec::from_iter(crates).join(", "));
    }
    Ok(notices)
}
