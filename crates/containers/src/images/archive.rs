//! Finds the images in an OCI layout or in what `docker save` writes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tar::EntryType;
use tempfile::TempDir;

use super::catalog::Record;
use super::compression::decompress;
use super::digest::{Digest, Measured};
use super::manifest::{self, Configuration, Descriptor, Document};
use super::name::{Name, Version};
use super::tar_reader::TarReader;
use super::unpack::normalize;
use super::{CHUNK_BYTES, about, invalid, layers};

const MAX_ENTRIES: usize = 20_000;
const MAX_IMAGES: usize = 1000;
const MAX_PATH_BYTES: usize = 4096;

/// The archive's names exist only in memory: on the disk its files are numbered.
pub struct Archive {
    members: BTreeMap<PathBuf, Member>,
    _scratch: TempDir,
}

enum Member {
    File(Stored),
    /// Docker stores a repeated layer once.
    Link(PathBuf),
}

struct Stored {
    path: PathBuf,
    digest: Digest,
    size: u64,
}

pub struct Found {
    pub name: Name,
    pub record: Record,
    /// Its layers, lowest first.
    pub files: Vec<PathBuf>,
}

/// An entry of `manifest.json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: PathBuf,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<PathBuf>>,
}

impl Archive {
    pub fn receive(bytes: impl BufRead, scratch: TempDir) -> io::Result<Self> {
        let mut whole = decompress(bytes)?.take(layers::MAX_BYTES);
        let members = spread(&mut whole, scratch.path());
        // Reading on checks the compression's checksum, and lets the sender finish.
        let members = members.and_then(|members| io::copy(&mut whole, &mut io::sink()).map(|_| members));
        if whole.limit() == 0 {
            return Err(invalid(format!("it is larger than {} GiB", layers::MAX_BYTES >> 30)));
        }
        Ok(Self { members: members?, _scratch: scratch })
    }

    pub fn images(&self, name: Option<Name>) -> io::Result<Vec<Found>> {
        let has = |name: &str| self.members.contains_key(Path::new(name));
        let index = has("index.json").then(|| Document::parse(&self.file("index.json")?.read()?)).transpose()?;
        match index {
            Some(Document::Index(entries)) if !entries.is_empty() => self.in_layout(entries, name),
            _ if has("manifest.json") => self.in_docker_list(name),
            _ => Err(invalid(
                "it lists no image in an index.json or a manifest.json. Use `docker save`, not `docker export`",
            )),
        }
    }

    fn in_layout(&self, mut entries: Vec<Descriptor>, name: Option<Name>) -> io::Result<Vec<Found>> {
        entries.retain(Descriptor::runs_here);
        if entries.is_empty() {
            return Err(manifest::no_match());
        }
        // Those with no name beside them are attestations.
        if entries.iter().any(|entry| own_name(entry).is_some()) {
            entries.retain(|entry| own_name(entry).is_some());
        }
        let images = entries.into_iter().map(|entry| (entry.digest, own_name(&entry).map(String::from)));
        let read = |(digest, name): (Digest, Name)| {
            let (config, layers) = self.manifest_at(digest)?;
            let layers = layers.iter().map(|layer| self.blob(layer.digest)).collect::<io::Result<Vec<_>>>()?;
            assemble(name, Some(digest), self.blob(config.digest)?, &layers)
        };
        give_names(images.collect(), name)?.into_iter().map(read).collect()
    }

    fn manifest_at(&self, mut digest: Digest) -> io::Result<(Descriptor, Vec<Descriptor>)> {
        for _ in 0..=manifest::MAX_NESTING {
            match Document::parse(&self.blob(digest)?.read()?)? {
                Document::Manifest { config, layers } => return Ok((config, layers)),
                // Docker lists every platform, and saves those that it has.
                Document::Index(entries) => {
                    let is_saved = |entry: &Descriptor| self.members.contains_key(&blob_path(entry.digest));
                    digest = manifest::choose(entries.into_iter().filter(is_saved))?.digest;
                }
            }
        }
        Err(manifest::too_deep())
    }

    fn in_docker_list(&self, name: Option<Name>) -> io::Result<Vec<Found>> {
        let list: Vec<Saved> = manifest::parse(&self.file("manifest.json")?.read()?, "manifest.json")?;
        let images = list.iter().enumerate().flat_map(|(at, saved)| match saved.repo_tags.as_deref() {
            None | Some([]) => vec![(at, None)],
            Some(tags) => tags.iter().map(|tag| (at, Some(tag.clone()))).collect(),
        });
        let read = |(at, name): (usize, Name)| {
            let Saved { config, layers, .. } = &list[at];
            let layers = layers.iter().flatten().map(|layer| self.file(layer)).collect::<io::Result<Vec<_>>>()?;
            let stored = self.file(config)?;
            // The file's name is the only record of its digest.
            let stem = config.file_stem().unwrap_or_default().to_string_lossy();
            if let Ok(digest) = format!("sha256:{}", stem.trim_start_matches("sha256:")).parse() {
                stored.digest.must_be(digest).map_err(about(config.display()))?;
            }
            assemble(name, None, stored, &layers)
        };
        give_names(images.collect(), name)?.into_iter().map(read).collect()
    }

    fn file(&self, path: impl AsRef<Path>) -> io::Result<&Stored> {
        let path = path.as_ref();
        let member = match normalize(path).ok().and_then(|path| self.members.get(&path)) {
            Some(Member::Link(target)) => self.members.get(target),
            member => member,
        };
        match member {
            Some(Member::File(stored)) => Ok(stored),
            _ => Err(invalid(format!("it lacks the file {path:?}"))),
        }
    }

    fn blob(&self, digest: Digest) -> io::Result<&Stored> {
        let stored = self.file(blob_path(digest))?;
        stored.digest.must_be(digest).map_err(about("a blob is damaged"))?;
        Ok(stored)
    }
}

impl Stored {
    fn read(&self) -> io::Result<Vec<u8>> {
        if self.size > manifest::MAX_BYTES {
            return Err(invalid(format!("one of its JSON files is larger than {} MiB", manifest::MAX_BYTES >> 20)));
        }
        fs::read(&self.path)
    }
}

fn spread(source: impl Read, folder: &Path) -> io::Result<BTreeMap<PathBuf, Member>> {
    let (mut tar, mut members) = (TarReader::new(source), BTreeMap::new());
    for number in 0..=MAX_ENTRIES {
        let Some(entry) = tar.next_entry()? else { return Ok(members) };
        if entry.path.as_os_str().len().max(entry.target.as_os_str().len()) > MAX_PATH_BYTES {
            return Err(invalid(format!("one of its paths is longer than {MAX_PATH_BYTES} bytes")));
        }
        let inside = |path: &Path| normalize(path).map_err(about(format_args!("{:?}", entry.path)));
        let name = inside(&entry.path)?;
        let member = match entry.header.entry_type() {
            EntryType::Symlink => Member::Link(inside(&name.with_file_name("").join(&entry.target))?),
            EntryType::Link => Member::Link(inside(&entry.target)?),
            EntryType::Regular => {
                let path = folder.join(number.to_string());
                let mut file = BufWriter::with_capacity(CHUNK_BYTES, File::create_new(&path)?);
                let mut content = Measured::new(&mut tar, u64::MAX);
                let size = io::copy(&mut content, &mut file)?;
                file.flush()?;
                Member::File(Stored { path, digest: content.finish()?, size })
            }
            _ => continue,
        };
        members.insert(name, member);
    }
    Err(invalid(format!("it has more than {MAX_ENTRIES} entries")))
}

fn blob_path(digest: Digest) -> PathBuf {
    Path::new("blobs/sha256").join(digest.hex())
}

/// OCI's own annotation often holds just a tag, which names no repository.
fn own_name(entry: &Descriptor) -> Option<&str> {
    let standard = || entry.annotation("org.opencontainers.image.ref.name").filter(|it| it.contains(['/', ':']));
    entry.annotation("io.containerd.image.name").or_else(standard)
}

/// `images` has a key and a name for each name of each image. `wanted` replaces them all.
fn give_names<K: PartialEq + Copy>(
    images: Vec<(K, Option<String>)>,
    wanted: Option<Name>,
) -> io::Result<Vec<(K, Name)>> {
    let &(first, _) = images.first().ok_or_else(|| invalid("it holds no image"))?;
    match wanted {
        Some(name) if images.iter().all(|(key, _)| *key == first) => Ok(vec![(first, name)]),
        Some(_) => Err(invalid("it holds several images, so --name cannot tell which to name")),
        None if images.len() > MAX_IMAGES => Err(invalid(format!("it names more than {MAX_IMAGES} images"))),
        None => {
            let parse = |(key, name): (K, Option<String>)| {
                let name = name.ok_or_else(|| invalid("an image in it has no name: give one with --name"))?;
                Ok((key, Name::parse(&name).map_err(io::Error::other)?))
            };
            images.into_iter().map(parse).collect()
        }
    }
}

fn assemble(name: Name, digest: Option<Digest>, config: &Stored, layers: &[&Stored]) -> io::Result<Found> {
    let sizes: Vec<_> = layers.iter().map(|layer| layer.size).collect();
    let (record, platform) = Configuration::read(&config.read()?, digest, &sizes)?;
    if !platform.runs_here() {
        let here = manifest::architecture();
        return Err(invalid(format!("{name} is for {platform}, and this machine is linux/{here}")));
    }
    if matches!(name.version, Version::Digest(claimed) if Some(claimed) != digest) {
        return Err(invalid(format!("the digest in {name} is not this image's: name it with a tag")));
    }
    Ok(Found { name, record, files: layers.iter().map(|layer| layer.path.clone()).collect() })
}
