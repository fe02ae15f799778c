//! Indexes, manifests and configurations, which Docker's and OCI's formats spell alike.

use std::collections::BTreeMap;
use std::io;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::catalog::Record;
use super::digest::Digest;
use super::{Config, about, invalid};

/// Of an index, a manifest or a configuration.
pub const MAX_BYTES: u64 = 8 << 20;
/// Of indexes within indexes.
pub const MAX_NESTING: usize = 4;
const MAX_LAYERS: usize = 128;

#[derive(Clone, Deserialize)]
pub struct Descriptor {
    pub digest: Digest,
    pub size: u64,
    platform: Option<Platform>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

/// An index has `manifests`. A manifest has `config` and `layers`.
#[derive(Deserialize)]
struct Fields {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
    #[serde(rename = "fsLayers")]
    first_schema: Option<IgnoredAny>,
}

pub enum Document {
    Index(Vec<Descriptor>),
    Manifest { config: Descriptor, layers: Vec<Descriptor> },
}

#[derive(Deserialize)]
pub struct Configuration {
    #[serde(flatten)]
    pub platform: Platform,
    config: Option<Settings>,
    rootfs: Filesystem,
}

/// Docker writes null for what is empty.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Settings {
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    env: Option<Vec<String>>,
    working_dir: Option<String>,
    user: Option<String>,
    stop_signal: Option<String>,
    volumes: Option<BTreeMap<String, IgnoredAny>>,
}

#[derive(Deserialize)]
struct Filesystem {
    diff_ids: Option<Vec<Digest>>,
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8], what: &str) -> io::Result<T> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(invalid(format!("{what} is larger than {} MiB", MAX_BYTES >> 20)));
    }
    serde_json::from_slice(bytes).map_err(about(format_args!("{what} is malformed")))
}

pub fn no_match() -> io::Error {
    invalid(format!("no match for platform in manifest: not found (this machine is linux/{})", architecture()))
}

pub fn too_deep() -> io::Error {
    invalid(format!("its indexes are nested more than {MAX_NESTING} deep"))
}

/// This machine's, as Go names it.
pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        "loongarch64" => "loong64",
        same => same,
    }
}

impl Platform {
    pub fn runs_here(&self) -> bool {
        ["", "linux"].contains(&self.os.as_str()) && ["", architecture()].contains(&self.architecture.as_str())
    }
}

impl std::fmt::Display for Platform {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.os, self.architecture)
    }
}

impl Descriptor {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key).map(String::as_str)
    }

    pub fn runs_here(&self) -> bool {
        self.platform.as_ref().is_none_or(Platform::runs_here)
    }
}

/// The entry for this machine. One that says so beats one that says nothing, and the plainest variant runs anywhere.
pub fn choose(entries: impl IntoIterator<Item = Descriptor>) -> io::Result<Descriptor> {
    let rank = |entry: &Descriptor| (entry.platform.is_none(), entry.platform.clone().and_then(|it| it.variant));
    entries.into_iter().filter(Descriptor::runs_here).min_by_key(rank).ok_or_else(no_match)
}

impl Document {
    pub fn parse(bytes: &[u8]) -> io::Result<Self> {
        match parse(bytes, "a manifest")? {
            Fields { first_schema: Some(_), .. } => Err(invalid("Docker's schema 1 manifests are not supported")),
            Fields { config: Some(config), layers, manifests: None, .. } => {
                Ok(Self::Manifest { config, layers: layers.unwrap_or_default() })
            }
            Fields { config: None, manifests, .. } => Ok(Self::Index(manifests.unwrap_or_default())),
            _ => Err(invalid("a manifest claims to be an index too")),
        }
    }
}

impl Configuration {
    /// `sizes` has one number for each layer of the manifest, whose digest is `digest`.
    pub fn read(bytes: &[u8], digest: Option<Digest>, sizes: &[u64]) -> io::Result<(Record, Platform)> {
        let Self { platform, config, rootfs } = parse(bytes, "the image's configuration")?;
        let (settings, layers) = (config.unwrap_or_default(), rootfs.diff_ids.unwrap_or_default());
        if platform.os == "windows" {
            return Err(no_match());
        }
        if layers.len() != sizes.len() {
            return Err(invalid("mismatched image rootfs and manifest layers"));
        }
        if layers.len() > MAX_LAYERS {
            return Err(invalid(format!("it has more than {MAX_LAYERS} layers")));
        }
        let config = Config {
            entrypoint: settings.entrypoint.unwrap_or_default(),
            cmd: settings.cmd.unwrap_or_default(),
            env: settings.env.unwrap_or_default(),
            working_dir: settings.working_dir.unwrap_or_default(),
            user: settings.user.unwrap_or_default(),
            stop_signal: settings.stop_signal.unwrap_or_default(),
            volumes: settings.volumes.unwrap_or_default().into_keys().collect(),
        };
        let size = sizes.iter().fold(bytes.len() as u64, |sum, &size| sum.saturating_add(size));
        Ok((Record { id: Digest::of(bytes), digest, size, config, layers }, platform))
    }
}
