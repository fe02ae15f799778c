//! Finds upstream's programs, installing them from conda-forge on first use.

use std::{env, io, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;

const PACKAGES: [&str; 4] = ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "kubernetes-helm", "etcd=3.4"];
const PROGRAMS: [&str; 6] = ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl", "helm"];

/// A folder whose `bin` holds upstream's programs.
#[derive(Clone)]
pub struct Binaries {
    prefix: PathBuf,
}

impl Binaries {
    /// Looks in `$CORACLE_UPSTREAM`, or else in the user's cache folder.
    pub fn find_or_install() -> Result<Self> {
        let prefix = match env::var_os("CORACLE_UPSTREAM") {
            Some(prefix) => std::path::absolute(prefix)?,
            None => etcetera::choose_base_strategy()?.cache_dir().join("coracle/upstream"),
        };
        let binaries = Self { prefix };
        if !PROGRAMS.iter().all(|program| binaries.path(program).is_file()) {
            binaries.install()?;
        }
        Ok(binaries)
    }

    pub fn path(&self, program: &str) -> PathBuf {
        self.prefix.join("bin").join(program)
    }

    fn install(&self) -> Result<()> {
        let prefix = self.prefix.display();
        eprintln!("installing {} in {prefix}", PACKAGES.join(", "));
        // `create` would replace an environment that is already there.
        let action = if self.prefix.join("conda-meta").is_dir() { "install" } else { "create" };
        let status = Command::new("micromamba")
            .args([action, "--yes", "--quiet", "--channel", "conda-forge", "--prefix"])
            .arg(&self.prefix)
            .args(PACKAGES)
            .stdout(io::stderr())
            .status()
            .with_context(|| {
                format!(
                    "cannot run micromamba: install it, or set CORACLE_UPSTREAM to a folder whose bin/ holds {}",
                    PROGRAMS.join(", ")
                )
            })?;
        ensure!(status.success(), "micromamba could not install upstream in {prefix}: {status}");
        Ok(())
    }
}
