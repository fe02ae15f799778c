//! A part of a volume, pinned where no container can change what its path means.
//!
//! A container may swap any name in the volume for a link at any time. So the kernel resolves the path beneath the
//! volume, and it is the open file that is bound, to a place that no container reaches.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, chmod, fstat, mkdirat, open, openat2};
use rustix::io::Errno;
use rustix::mount::mount_bind_recursive;

use crate::mounts::{path_of, remove_tree};

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// The kernel gives up on a link with `..` in it if anything on the machine is renamed or mounted meanwhile.
const TRIES: usize = 64;

/// Binds `sub_path` of `volume` to `target`, making the folders that are missing.
pub fn bind(volume: &Path, sub_path: &Path, target: &Path) -> io::Result<()> {
    let source = open_or_create(volume, sub_path).map_err(|error| match error {
        Errno::XDEV => io::Error::other("it leads out of the volume"),
        error => error.into(),
    })?;
    let found = fs::metadata(path_of(&source))?;
    if fs::symlink_metadata(target).is_ok_and(|bound| (bound.dev(), bound.ino()) == (found.dev(), found.ino())) {
        return Ok(());
    }
    remove_tree(target)?;
    create_mount_point(target, found.is_dir())?;
    Ok(mount_bind_recursive(path_of(&source), target)?)
}

pub fn create_mount_point(path: &Path, is_folder: bool) -> io::Result<()> {
    match path.parent().filter(|_| !is_folder) {
        Some(parent) => fs::create_dir_all(parent).and_then(|()| fs::File::create_new(path).map(drop)),
        None => fs::create_dir_all(path),
    }
}

fn open_or_create(volume: &Path, sub_path: &Path) -> rustix::io::Result<OwnedFd> {
    let root = open(volume, HANDLE, Mode::empty())?;
    let mode = Mode::from_raw_mode(fstat(&root)?.st_mode);
    let (mut reached, mut path) = (rustix::io::fcntl_dupfd_cloexec(&root, 0)?, PathBuf::new());
    for name in sub_path {
        path.push(name);
        reached = match open_beneath(&root, &path) {
            Err(Errno::NOENT) => match mkdirat(&reached, name, mode) {
                Ok(()) => {
                    let made =
                        openat2(&reached, name, HANDLE | OFlags::DIRECTORY, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
                    chmod(path_of(&made), mode)?;
                    made
                }
                Err(Errno::EXIST) => open_beneath(&root, &path)?,
                Err(error) => return Err(error),
            },
            // An absolute link may lead back in, as many do in a hostPath.
            Err(Errno::XDEV) => {
                path = within(volume, &path).ok_or(Errno::XDEV)?;
                open_beneath(&root, &path)?
            }
            opened => opened?,
        };
    }
    Ok(reached)
}

/// Only a suggestion: it may be out of date at once.
fn within(volume: &Path, path: &Path) -> Option<PathBuf> {
    let resolved = volume.join(path).canonicalize().ok()?;
    Some(Path::new(".").join(resolved.strip_prefix(volume.canonicalize().ok()?).ok()?))
}

fn open_beneath(root: &OwnedFd, path: &Path) -> rustix::io::Result<OwnedFd> {
    let open = || openat2(root, path, HANDLE, Mode::empty(), ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS);
    (0..TRIES).map(|_| open()).find(|outcome| !matches!(outcome, Err(Errno::AGAIN))).unwrap_or(Err(Errno::AGAIN))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::sync::atomic::{AtomicBool, Ordering};

    use rustix::fs::{CWD, RenameFlags, renameat_with};

    use super::*;
    use crate::pod_files::tests::{Ground, names_in};

    /// A volume and a folder beside it, each with a file that says where it is.
    fn ground() -> (Ground, PathBuf) {
        let ground = Ground::new();
        for (folder, file) in [("volume/real", "inside"), ("other", "outside")] {
            fs::create_dir_all(ground.join(folder)).unwrap();
            fs::write(ground.join(folder).join(file), "").unwrap();
        }
        let volume = ground.join("volume");
        (ground, volume)
    }

    #[test]
    fn links_are_followed_within_the_volume_and_no_further() {
        let (ground, volume) = ground();
        let target = ground.join("target");
        for (index, (link, is_inside)) in [
            (PathBuf::from("real/../real"), true),
            (volume.join("real"), true),
            (PathBuf::from("../other"), false),
            (ground.join("other"), false),
            (ground.join("other/absent"), false),
        ]
        .into_iter()
        .enumerate()
        {
            let name = PathBuf::from(index.to_string());
            symlink(link, volume.join(&name)).unwrap();
            if is_inside {
                bind(&volume, &name, &target).unwrap();
                assert_eq!(names_in(&target), ["inside"]);
            } else {
                for path in [name.join("new"), name] {
                    assert_eq!(bind(&volume, &path, &target).unwrap_err().to_string(), "it leads out of the volume");
                }
            }
        }
        assert_eq!(names_in(&ground.join("other")), ["outside"]);
    }

    #[test]
    fn missing_folders_get_the_mode_of_the_volume() {
        let (ground, volume) = ground();
        fs::set_permissions(&volume, fs::Permissions::from_mode(0o2777)).unwrap();
        bind(&volume, Path::new("./a/b"), &ground.join("target")).unwrap();
        for path in [volume.join("a"), ground.join("target")] {
            assert_eq!(fs::metadata(path).unwrap().mode() & 0o7777, 0o2777);
        }
    }

    #[test]
    fn a_folder_that_is_swapped_for_a_link_never_leads_out() {
        let (ground, volume) = ground();
        let (real, link, target) = (volume.join("real"), volume.join("link"), ground.join("target"));
        symlink(ground.join("other"), &link).unwrap();
        let is_over = AtomicBool::new(false);
        let seen = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    renameat_with(CWD, &real, CWD, &link, RenameFlags::EXCHANGE).unwrap();
                }
            });
            let bound = (0..100_000).filter(|_| bind(&volume, Path::new("real"), &target).is_ok());
            let seen = Vec::from_iter(bound.take(500).map(|_| target.join("inside").exists()));
            is_over.store(true, Ordering::Relaxed);
            seen
        });
        assert!(!seen.is_empty() && !seen.contains(&false));
    }
}
