//! Whether this machine can run containers, and what it lacks if not.

use std::path::{Path, PathBuf};

use rustix::mount::{FsOpenFlags, fsopen};
use rustix::thread::CapabilitySet;

use super::error::{Error, Result, Step};
use super::{capabilities, cgroups};

/// It brought `mount_setattr`, the youngest system call in use.
const OLDEST_KERNEL: (u32, u32) = (5, 12);

const NEEDED: CapabilitySet = CapabilitySet::SYS_ADMIN
    .union(CapabilitySet::NET_ADMIN)
    .union(CapabilitySet::SYS_CHROOT)
    .union(CapabilitySet::SYS_PTRACE)
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::MKNOD)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETPCAP)
    .union(CapabilitySet::SETUID);

/// Says which privilege or feature of the kernel is missing. It changes nothing.
pub fn check() -> Result<()> {
    let missing = |what: String| Err(Error::Missing(format!("real containers need {what}")));
    if !rustix::process::geteuid().is_root() {
        return missing("root: run coracle with sudo".into());
    }
    let lacking = capabilities::names(NEEDED - capabilities::of_server());
    if !lacking.is_empty() {
        return missing(format!("{}: in a container, make it privileged", lacking.join(", ")));
    }
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    if version(&release) < OLDEST_KERNEL {
        return missing(format!("Linux {}.{} or later, and this is {release}", OLDEST_KERNEL.0, OLDEST_KERNEL.1));
    }
    if let Err(error) = fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC) {
        return missing(format!("overlayfs, which the kernel refuses: {error}"));
    }
    cgroups::placement::check()
}

fn version(release: &str) -> (u32, u32) {
    let mut numbers = release.split(|letter: char| !letter.is_ascii_digit()).map(|part| part.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

pub(super) fn check_folder(folder: &Path) -> Result<()> {
    let unfit = |why| Err(Error::Missing(format!("{} cannot hold containers: {why}", folder.display())));
    if folder.to_str().is_none() {
        return unfit("its path is not UTF-8");
    }
    if rustix::fs::statfs(folder).step("examine the containers' folder")?.f_type == libc::OVERLAYFS_SUPER_MAGIC {
        return unfit("it is on overlayfs; in a container, put it on a volume");
    }
    Ok(())
}

/// A bare name is looked up in `PATH`.
pub fn find_runtime(program: &Path) -> Result<PathBuf> {
    let folders = match program.components().count() {
        1 => Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())),
        _ => vec![PathBuf::new()],
    };
    let found = folders.iter().filter_map(|folder| folder.join(program).canonicalize().ok()).find(|it| it.is_file());
    found.ok_or_else(|| Error::Missing(format!("the OCI runtime {} was not found", program.display())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernel_releases_compare_by_number() {
        assert!(version("5.4.0-150-generic") < OLDEST_KERNEL);
        assert!(version("5.15.90.1-microsoft-standard-WSL2") > OLDEST_KERNEL);
        assert_eq!(version("6.1-rc1"), (6, 1));
    }

    #[test]
    fn a_missing_runtime_is_named() {
        let error = find_runtime(Path::new("/nowhere/crun")).unwrap_err();
        assert_eq!(error.to_string(), "the OCI runtime /nowhere/crun was not found");
    }
}
