//! Reads users' manifests, and remembers where each field was written.

mod kops;
mod outline;

use std::fmt::Display;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use coracle_api::ApiError;
use coracle_model::json::Json;
use coracle_model::{schema, yaml};
pub use outline::Outline;
use serde_json::Value;

const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];
const MAX_FILE_BYTES: u64 = 256 << 20;

/// One line for each fault, each starting `file:line:`.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ManifestError(String);

/// One object from a file.
#[derive(Clone)]
pub struct Manifest {
    pub object: Value,
    /// What to warn of when it is applied.
    pub remarks: Vec<String>,
    file: Arc<str>,
    outline: Outline,
}

impl Manifest {
    /// An object that is written inside another document. It has not been checked.
    pub fn embedded(object: Value, file: Arc<str>, outline: Outline) -> Self {
        Self { object, remarks: Vec::new(), file, outline }
    }

    /// Reads a file, the YAML and JSON files of a folder, or for `-` standard input.
    pub fn read(path: &Path) -> Result<Vec<Self>, ManifestError> {
        let manifests = Self::read_any(path)?;
        if manifests.is_empty() {
            return Err(ManifestError(format!("{} holds no objects in YAML or JSON", path.display())));
        }
        Ok(manifests)
    }

    /// One empty file among a folder's is fine: templates leave such files.
    fn read_any(path: &Path) -> Result<Vec<Self>, ManifestError> {
        let failed = |cause: std::io::Error| ManifestError(format!("cannot read {}: {cause}", path.display()));
        if path == "-" {
            return Self::parse("(standard input)", &read_text(std::io::stdin()).map_err(failed)?);
        }
        if !path.is_dir() {
            let text = std::fs::File::open(path).and_then(read_text).map_err(failed)?;
            return Self::parse(&path.display().to_string(), &text);
        }
        if path.join("Chart.yaml").is_file() {
            return Err(ManifestError(format!("{} is a Helm chart: give what `helm template` prints", path.display())));
        }
        let entries = std::fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<std::path::PathBuf> = entries.map_err(failed)?;
        files.retain(|file| {
            file.is_file() && file.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it == *known))
        });
        files.sort();
        let manifests = files.iter().map(|file| Self::read_any(file)).collect::<Result<Vec<_>, _>>()?;
        Ok(manifests.into_iter().flatten().collect())
    }

    /// The objects of every document, with those of a `kind: List` one by one. Each has passed its schema.
    pub fn parse(file: &str, text: &str) -> Result<Vec<Self>, ManifestError> {
        let unreadable = |error: yaml::Error| {
            let line = error.location().map(|location| format!(":{}", location.line())).unwrap_or_default();
            ManifestError(format!("{file}{line}: {}", error.render_with_formatter(&serde_saphyr::UserMessageFormatter)))
        };
        // A key that is written twice is almost always a slip, and one of its values would be lost.
        let strict = yaml::strict_options;
        let objects: Vec<Value> = serde_saphyr::from_multiple_with_options(text, strict()).map_err(unreadable)?;
        let outlines: Vec<Outline> = serde_saphyr::from_multiple_with_options(text, strict()).map_err(unreadable)?;
        let (file, mut manifests) = (Arc::from(file), Vec::new());
        for (object, outline) in objects.into_iter().zip(outlines) {
            Self::embedded(object, Arc::clone(&file), outline).unpack(&mut manifests)?;
        }
        Ok(manifests)
    }

    fn unpack(mut self, manifests: &mut Vec<Self>) -> Result<(), ManifestError> {
        if self.object["kind"].text().ends_with("List") && self.object.get("items").is_some() {
            for (object, outline) in self.object.items_at("items").iter_mut().zip(self.outline.into_items()) {
                Self::embedded(object.take(), self.file.clone(), outline).unpack(manifests)?;
            }
            return Ok(());
        }
        self.check_schema()?;
        manifests.push(self);
        Ok(())
    }

    fn check_schema(&self) -> Result<(), ManifestError> {
        if !self.object.is_object() {
            return Err(self.faults([("", "this document is not a Kubernetes object")]));
        }
        if let Some(missing) = ["apiVersion", "kind"].into_iter().find(|member| self.object[member].text().is_empty()) {
            return Err(self.faults([(missing, "Required value")]));
        }
        let Some(message) = schema::message_for(self.object["apiVersion"].text(), self.object["kind"].text()) else {
            return Ok(());
        };
        match schema::conform(message, &mut self.object.clone()) {
            Ok(unknown) if unknown.is_empty() => Ok(()),
            Ok(unknown) => Err(self.faults(unknown.iter().map(|field| (field.as_str(), "unknown field")))),
            Err(mismatch) => Err(self.faults([(mismatch.path.as_str(), &mismatch)])),
        }
    }

    pub fn refused(&self, refusal: &ApiError) -> ManifestError {
        match refusal.details["causes"].items() {
            [] if refusal.details["kind"] == "namespaces" => self.faults([("metadata.namespace", refusal)]),
            [] => self.faults([("", refusal)]),
            causes => self.faults(causes.iter().map(|cause| (cause["field"].text(), cause["message"].text()))),
        }
    }

    /// `file:line` of `field` or, if it was not written, of the nearest field around it.
    pub fn place(&self, field: &str) -> String {
        format!("{}:{}", self.file, self.outline.line_of(field))
    }

    fn faults<'a>(&self, faults: impl IntoIterator<Item = (&'a str, impl Display)>) -> ManifestError {
        let subject = [self.object["kind"].text(), self.object["metadata"]["name"].text()].join(" ");
        let line = |(field, fault)| {
            let parts = [&self.place(field), subject.trim(), field, &format!("{fault}")];
            parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
        };
        ManifestError(faults.into_iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

/// UTF-8, or UTF-16 with a byte order mark, as PowerShell saves it.
pub fn read_text(source: impl Read) -> std::io::Result<String> {
    let mut source = source.take(MAX_FILE_BYTES);
    let text = std::io::read_to_string(encoding_rs_io::DecodeReaderBytes::new(&mut source))?;
    if source.limit() == 0 {
        return Err(std::io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(text: &str) -> String {
        Manifest::parse("a.yaml", text).err().unwrap().to_string()
    }

    #[test]
    fn a_fault_names_its_file_line_and_field() {
        let list = "# a comment\n---\n---\nkind: List\nitems:\n- apiVersion: v1\n  kind: Pod\n  metadata: {name: web}\n  spec:\n    containers:\n    - name: a\n      imag: b\n";
        assert_eq!(fault(list), "a.yaml:12: Pod web: spec.containers[0].imag: unknown field");
        assert_eq!(fault("kind: Pod\n"), "a.yaml:1: Pod: apiVersion: Required value");
        assert!(fault("a: 1\nb: [\n").starts_with("a.yaml:"));
        assert!(fault("a: 1\na: 2\n").starts_with("a.yaml:2: "));
    }

    #[test]
    fn an_empty_file_is_refused_unless_its_folder_has_objects() {
        let folder = tempfile::tempdir().unwrap();
        let empty = folder.path().join("empty.yaml");
        std::fs::write(&empty, "# nothing\n").unwrap();
        assert!(Manifest::read(&empty).err().unwrap().to_string().contains("holds no objects"));
        std::fs::write(folder.path().join("shop.yml"), "{apiVersion: v1, kind: Namespace}").unwrap();
        assert_eq!(Manifest::read(folder.path()).unwrap().len(), 1);
        std::fs::write(folder.path().join("Chart.yaml"), "name: shop").unwrap();
        assert!(Manifest::read(folder.path()).err().unwrap().to_string().contains("helm template"));
    }

    #[test]
    fn utf_16_reads_like_utf_8() {
        let bytes: Vec<u8> = "\u{feff}kind: Pöd".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(read_text(bytes.as_slice()).unwrap(), "kind: Pöd");
    }
}
