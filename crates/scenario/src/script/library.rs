//! The manifests that a scenario applies, and the kinds that they define.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use coracle_cluster::{Manifest, Outline, apply};
use serde_json::Value;

use super::{Complaints, complaint};
use crate::flaw::{Flaw, Within};
use crate::format::{Several, Source};
use crate::site::{Kind, Site};
use crate::words;

pub struct Library {
    pub site: Site,
    file: Arc<str>,
    /// By their paths as they are written.
    files: BTreeMap<String, Vec<Manifest>>,
}

impl Library {
    /// Reads what the `apply` of each of `holders` names.
    pub fn gather<'a>(
        file: &Path,
        site: &Site,
        holders: impl Iterator<Item = (&'a Value, &'a Outline)>,
    ) -> Result<Self, Complaints> {
        let mut library = Self { site: site.clone(), file: file.display().to_string().into(), files: BTreeMap::new() };
        let mut complaints = Vec::new();
        for (holder, outline) in holders {
            let sources = holder["apply"].as_array().map_or(std::slice::from_ref(&holder["apply"]), Vec::as_slice);
            for (index, source) in sources.iter().enumerate() {
                match source.as_str() {
                    Some(path) if library.files.contains_key(path) => {}
                    Some(path) => {
                        let manifests = read(file, path, outline.part("apply").part(&index.to_string()));
                        let manifests = manifests.map_err(|error| complaints.push(error)).unwrap_or_default();
                        manifests.iter().for_each(|manifest| library.site.learn(&manifest.object));
                        library.files.insert(path.to_owned(), manifests);
                    }
                    None => library.site.learn(source),
                }
            }
        }
        if complaints.is_empty() { Ok(library) } else { Err(complaints) }
    }

    /// In the order in which they can be created. Their fields are left to the server unless `is_strict`.
    pub fn manifests(
        &self,
        sources: Several<Source>,
        outline: &Outline,
        is_strict: bool,
    ) -> Result<Vec<(Arc<Kind>, Manifest)>, Flaw> {
        let mut manifests = Vec::new();
        for (index, source) in sources.indexed() {
            match source {
                Source::Object(object) => {
                    let manifest = Manifest::embedded(object.into(), self.file.clone(), outline.part(&index).clone());
                    self.check(&manifest.object, is_strict).within(&index)?;
                    manifests.push(manifest);
                }
                Source::Path(path) => {
                    let read = self.files.get(&path).ok_or_else(|| Flaw::at(&index, "a path cannot have a $name"))?;
                    for manifest in read {
                        let elsewhere = |it: Flaw| format!("{}: {}: {}", manifest.place(&it.path), it.path, it.message);
                        // Those of built-in kinds were checked as they were read.
                        let is_custom = self.site.kind_of(&manifest.object).is_ok_and(|it| it.custom_schema.is_some());
                        self.check(&manifest.object, is_strict && is_custom)
                            .map_err(|it| Flaw::at(&index, elsewhere(it)))?;
                    }
                    manifests.extend(read.iter().cloned());
                }
            }
        }
        let manifests = Manifest::translate_kops(&manifests, |version, kind| self.site.serves(version, kind));
        let manifests = manifests.map_err(|error| Flaw::new(error.to_string()))?;
        let typed = |manifest: &Manifest| Ok((self.site.kind_of(&manifest.object)?, manifest.clone()));
        apply::in_order(&manifests).into_iter().map(typed).collect()
    }

    fn check(&self, object: &Value, is_strict: bool) -> Result<(), Flaw> {
        let kind = match self.site.kind_of(object) {
            // It is checked as it is translated.
            Err(_) if Manifest::is_from_kops(object) => return Ok(()),
            kind => kind?,
        };
        if !is_strict {
            return Ok(());
        }
        if ["name", "generateName"].iter().all(|key| object["metadata"][key].is_null()) {
            return Err(Flaw::at("metadata", "`name` is missing"));
        }
        kind.layout().check(&mut object.clone())
    }
}

fn read(scenario: &Path, written: &str, outline: &Outline) -> Result<Vec<Manifest>, String> {
    let path = scenario.parent().unwrap_or(scenario).join(written);
    // `-` would be standard input.
    if path.exists() && path != Path::new("-") {
        return Manifest::read(&path).map_err(|error| error.to_string());
    }
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let siblings = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let siblings = Vec::from_iter(siblings.filter_map(|entry| entry.file_name().into_string().ok()));
    let name = path.file_name().and_then(|it| it.to_str()).unwrap_or_default();
    let suggestion = words::suggestion(name, siblings.iter().map(String::as_str));
    Err(complaint(scenario, outline, &Flaw::new(format!("there is no file {}{suggestion}", path.display()))))
}
