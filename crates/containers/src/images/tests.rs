//! Builds layers, images and archives for the tests. Like unpacking itself, they need root.

mod loading;
mod pulling;
mod unpacking;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

use super::digest::Digest;
use super::manifest::architecture;

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Writes any name, which the `tar` crate would not.
struct Tar(Builder<Vec<u8>>);

impl Tar {
    fn new() -> Self {
        Self(Builder::new(Vec::new()))
    }

    fn entry(mut self, kind: EntryType, path: &str, content: &[u8], edit: impl FnOnce(&mut Header)) -> Self {
        self.0.append_pax_extensions([("path", path.as_bytes())]).unwrap();
        let mut header = Header::new_ustar();
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_mtime(1000);
        header.set_size(content.len() as u64);
        edit(&mut header);
        header.set_cksum();
        self.0.append(&header, content).unwrap();
        self
    }

    fn record(mut self, key: &str, value: &[u8]) -> Self {
        self.0.append_pax_extensions([(key, value)]).unwrap();
        self
    }

    fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, path, content.as_ref(), |_| {})
    }

    fn folder(self, path: &str) -> Self {
        self.entry(EntryType::Directory, path, b"", |_| {})
    }

    fn symlink(self, path: &str, target: &str) -> Self {
        self.record("linkpath", target.as_bytes()).entry(EntryType::Symlink, path, b"", |_| {})
    }

    fn hard_link(self, path: &str, target: &str) -> Self {
        self.record("linkpath", target.as_bytes()).entry(EntryType::Link, path, b"", |_| {})
    }

    fn bytes(self) -> Vec<u8> {
        self.0.into_inner().unwrap()
    }
}

/// It has one file, `which`, that holds `text`.
fn layer(text: &str) -> Vec<u8> {
    Tar::new().file("which", text).bytes()
}

fn which(layers: &[impl AsRef<Path>]) -> Vec<String> {
    layers.iter().map(|layer| std::fs::read_to_string(layer.as_ref().join("which")).unwrap()).collect()
}

fn configuration(layers: &[&str]) -> Value {
    let diff_ids: Vec<_> = layers.iter().map(|text| Digest::of(&layer(text))).collect();
    let settings = json!({"Cmd": ["sh"], "Entrypoint": null, "User": "7", "Volumes": {"/data": {}}});
    json!({"os": "linux", "architecture": architecture(), "config": settings, "rootfs": {"diff_ids": diff_ids}})
}

#[derive(Clone, Default)]
struct Blobs(BTreeMap<Digest, Vec<u8>>);

impl Blobs {
    /// Returns its descriptor, as the others do.
    fn add(&mut self, bytes: impl Into<Vec<u8>>) -> Value {
        let bytes = bytes.into();
        let descriptor = json!({"digest": Digest::of(&bytes), "size": bytes.len()});
        self.0.insert(Digest::of(&bytes), bytes);
        descriptor
    }

    fn manifest(&mut self, configuration: &Value, layers: &[&str]) -> Value {
        let layers: Vec<_> = layers.iter().map(|text| self.add(gzip(&layer(text)))).collect();
        let config = self.add(configuration.to_string());
        self.add(json!({"config": config, "layers": layers}).to_string())
    }

    fn image(&mut self, layers: &[&str]) -> Value {
        self.manifest(&configuration(layers), layers)
    }

    /// Each image has one layer, which says its architecture.
    fn index(&mut self, architectures: &[&str]) -> Value {
        let entry = |&architecture: &&str| {
            let mut entry = self.image(&[architecture]);
            entry["platform"] = json!({"os": "linux", "architecture": architecture});
            entry
        };
        let entries: Vec<_> = architectures.iter().map(entry).collect();
        self.add(json!({"manifests": entries}).to_string())
    }
}

fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
