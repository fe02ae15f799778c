//! Which cluster a command is about: a named one in the user's state folder, or the one in a folder of their choice.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use coracle_cluster::files::DataFolder;
use etcetera::BaseStrategy;

const DEFAULT_NAME: &str = "default";

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Location {
    /// The cluster's name; it lives in your state folder and has a context in your kubeconfig
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    /// The cluster's folder; nothing outside it is touched
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
}

impl Location {
    pub fn in_folder(dir: PathBuf) -> Self {
        Self { name: None, dir: Some(dir) }
    }

    /// The named cluster, if there is one.
    pub fn existing(name: &str) -> Option<Self> {
        Some(Self { name: Some(parse_name(name).ok()?), dir: None }).filter(|it| it.existing_folder().is_ok())
    }

    /// Absent for a cluster in a folder of the user's choice.
    pub fn name(&self) -> Option<&str> {
        self.dir.is_none().then(|| self.name.as_deref().unwrap_or(DEFAULT_NAME))
    }

    pub fn is_given(&self) -> bool {
        self.name.is_some() || self.dir.is_some()
    }

    pub fn folder(&self) -> Result<PathBuf> {
        match &self.dir {
            Some(dir) => std::path::absolute(dir).with_context(|| format!("cannot use the folder {dir:?}")),
            None => Ok(named_clusters()?.join(self.name().unwrap_or_default())),
        }
    }

    pub fn existing_folder(&self) -> Result<PathBuf> {
        let folder = self.folder()?;
        ensure!(DataFolder::exists(&folder), "there is no cluster {self}");
        Ok(folder)
    }

    pub fn context(&self) -> String {
        self.name().map_or("coracle".to_owned(), |name| format!("coracle-{name}"))
    }

    /// The flag that names this cluster, after a space, as a shell needs it. Empty for the default cluster.
    pub fn flag(&self) -> String {
        match (&self.name, &self.dir) {
            (Some(name), _) => format!(" --name {name}"),
            (_, Some(dir)) => format!(" --dir {}", for_shell(dir)),
            _ => String::new(),
        }
    }
}

/// To follow the word "cluster".
impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.dir {
            Some(dir) => write!(f, "in {}", dir.display()),
            None => write!(f, "{:?}", self.name().unwrap_or_default()),
        }
    }
}

/// The folder that holds one folder for each named cluster.
pub fn named_clusters() -> Result<PathBuf> {
    let folders = etcetera::choose_base_strategy().context("cannot find your home folder: pass --dir")?;
    Ok(folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("coracle"))
}

pub fn for_shell(path: &std::path::Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
}

fn parse_name(name: &str) -> Result<String, &'static str> {
    let is_valid = coracle_model::names::dns_label(name).is_empty();
    is_valid.then(|| name.to_owned()).ok_or("a name has up to 63 lower case letters, digits and inner dashes")
}
