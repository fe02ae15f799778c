//! Which cluster a command is about: a named one in the user's state folder, or the one in a folder of their choice.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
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

/// A folder that cannot be looked into may hold a cluster that runs, most likely one that was started with sudo.
pub fn holds_cluster(folder: &Path) -> Result<bool> {
    match folder.join(".").try_exists() {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            bail!("cannot look into {}: it belongs to another user; was it started with sudo?", folder.display())
        }
        _ => Ok(DataFolder::exists(folder)),
    }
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
        ensure!(holds_cluster(&folder)?, "there is no cluster {self}");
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

pub fn for_shell(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
}

fn parse_name(name: &str) -> Result<String, &'static str> {
    let is_valid = coracle_model::names::dns_label(name).is_empty();
    is_valid.then(|| name.to_owned()).ok_or("a name has up to 63 lower case letters, digits and inner dashes")
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_folder_that_cannot_be_looked_into_is_not_taken_for_empty() {
        let folder = tempfile::tempdir().unwrap();
        assert!(!holds_cluster(folder.path()).unwrap() && !holds_cluster(&folder.path().join("absent")).unwrap());
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o600)).unwrap();
        let as_a_user = || {
            if rustix::process::geteuid().is_root() {
                rustix::thread::set_thread_uid(rustix::thread::Uid::from_raw(65534)).unwrap();
            }
            holds_cluster(folder.path()).unwrap_err().to_string()
        };
        assert!(std::thread::scope(|scope| scope.spawn(as_a_user).join().unwrap()).contains("sudo"));
    }
}
