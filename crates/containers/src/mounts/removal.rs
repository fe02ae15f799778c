//! Removing mounts, and trees that have mounts in them or that containers have written to.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, ResolveFlags, fstat, open, openat, openat2, unlinkat};
use rustix::io::Errno;
use rustix::mount::{MountPropagationFlags, UnmountFlags, mount_change, unmount};

use super::{path_of, table};

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
const NO_DETOURS: ResolveFlags = ResolveFlags::NO_SYMLINKS.union(ResolveFlags::NO_XDEV);

/// A folder above the one that is being emptied.
struct Level {
    inode: u64,
    /// The last is the one that was entered.
    names: Vec<CString>,
}

/// Unmounts whatever is at or under `path`, and removes what is left. It never follows a link or enters a mount.
///
/// It is no failure that there is nothing. One folder is open at a time, so no tree is too deep.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let mut folder = match open(Path::new(".").join(parent), FOLDER, Mode::empty()) {
        Err(Errno::NOENT) => return Ok(()),
        folder => folder?,
    };
    let (mut names, mut above) = (vec![CString::new(name.as_encoded_bytes())?], Vec::new());
    loop {
        if let Some(name) = names.last() {
            match remove_or_enter(&folder, name) {
                Ok(None) | Err(Errno::NOENT) => drop(names.pop()),
                Ok(Some(inner)) => {
                    above.push(Level { inode: fstat(&folder)?.st_ino, names });
                    (names, folder) = (names_in(&inner)?, inner);
                }
                Err(error) => return Err(error.into()),
            }
        } else {
            let Some(level) = above.pop() else { return Ok(()) };
            (names, folder) = (level.names, openat2(&folder, c"..", FOLDER, Mode::empty(), NO_DETOURS)?);
            if fstat(&folder)?.st_ino != level.inode {
                return Err(io::Error::other("a folder was moved while it was being removed"));
            }
            match names.pop().map(|name| unlinkat(&folder, &name, AtFlags::REMOVEDIR)) {
                None | Some(Ok(()) | Err(Errno::NOENT)) => {}
                Some(Err(error)) => return Err(error.into()),
            }
        }
    }
}

/// Opens a folder, and removes anything else.
fn remove_or_enter(folder: &OwnedFd, name: &CStr) -> rustix::io::Result<Option<OwnedFd>> {
    loop {
        let outcome = match unlinkat(folder, name, AtFlags::empty()) {
            Err(Errno::ISDIR) => openat2(folder, name, FOLDER, Mode::empty(), NO_DETOURS).map(Some),
            removed => removed.map(|()| None),
        };
        match outcome {
            Err(Errno::BUSY | Errno::XDEV) => detach(folder, name)?,
            outcome => return outcome,
        }
    }
}

/// Detaches every mount at or under a folder, which may be missing, and leaves the files.
pub fn unmount_under(folder: &Path) -> io::Result<()> {
    let folder = match folder.canonicalize() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        folder => folder?,
    };
    let mut before = usize::MAX;
    loop {
        let points = table::read()?.into_iter().map(|mount| mount.point);
        let mut points = Vec::from_iter(points.filter(|point| point.starts_with(&folder)));
        match points.len() {
            0 => return Ok(()),
            left if left >= before => return Err(Errno::BUSY.into()),
            left => before = left,
        }
        // The outermost take the others with them.
        points.sort();
        points.dedup_by(|inner, outer| inner.starts_with(outer));
        for point in points {
            match detach(CWD, &point) {
                // It has gone meanwhile.
                Ok(()) | Err(Errno::INVAL | Errno::NOENT) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

fn detach(folder: impl AsFd, name: impl rustix::path::Arg) -> rustix::io::Result<()> {
    let mount = openat(folder, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    // Or else the mounts below a bind would take their originals with them.
    mount_change(path_of(&mount), MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    unmount(path_of(&mount), UnmountFlags::DETACH)
}

fn names_in(folder: &OwnedFd) -> rustix::io::Result<Vec<CString>> {
    let names = Dir::read_from(folder)?.map(|entry| Ok(entry?.file_name().to_owned()));
    names.filter(|name| !matches!(name.as_deref().map(CStr::to_bytes), Ok(b"." | b".."))).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use rustix::fs::mkdirat;
    use rustix::mount::{MountFlags, mount, mount_bind, mount_bind_recursive};

    use super::*;
    use crate::mounts::share;
    use crate::pod_files::tests::{Ground, names_in};

    #[test]
    fn what_links_and_mounts_lead_to_is_spared() {
        let ground = Ground::new();
        let (kept, doomed) = (ground.join("kept"), ground.join("doomed"));
        for folder in [kept.join("inner"), doomed.join("a b/folder")] {
            fs::create_dir_all(folder).unwrap();
        }
        share(&kept).unwrap();
        mount("tmpfs", kept.join("inner"), "tmpfs", MountFlags::empty(), None).unwrap();
        for file in [kept.join("file"), kept.join("inner/file"), doomed.join("file")] {
            fs::write(file, "data").unwrap();
        }
        symlink(&kept, doomed.join("link")).unwrap();
        symlink(&kept, ground.join("link")).unwrap();
        for _ in 0..2 {
            mount_bind(kept.join("file"), doomed.join("file")).unwrap();
        }
        mount_bind_recursive(&kept, doomed.join("a b/folder")).unwrap();

        for path in [&doomed, &doomed, &doomed.join("below"), &ground.join("link")] {
            remove_tree(path).unwrap();
        }
        assert_eq!(names_in(&ground), ["kept"]);
        assert_eq!([names_in(&kept), names_in(&kept.join("inner"))].concat(), ["file", "inner", "file"]);
    }

    #[test]
    fn unmounting_a_bind_spares_the_mounts_below_its_source() {
        let ground = Ground::new();
        let (disk, node) = (ground.join("host/disk"), ground.join("node"));
        [&disk, &node.join("sub path")].into_iter().try_for_each(fs::create_dir_all).unwrap();
        [&ground.join("host"), &node].into_iter().try_for_each(|folder| share(folder)).unwrap();
        mount("tmpfs", &disk, "tmpfs", MountFlags::empty(), None).unwrap();
        fs::write(disk.join("file"), "data").unwrap();
        for _ in 0..2 {
            mount_bind_recursive(ground.join("host"), node.join("sub path")).unwrap();
            unmount_under(&node).unwrap();
            assert!(table::read().unwrap().iter().all(|mount| !mount.point.starts_with(&node)));
            assert_eq!(names_in(&disk), ["file"]);
        }
    }

    #[test]
    fn no_tree_is_too_deep() {
        let ground = Ground::new();
        let mut folder = open(&*ground, FOLDER, Mode::empty()).unwrap();
        for _ in 0..3000 {
            mkdirat(&folder, "deep", Mode::RWXU).unwrap();
            folder = openat(&folder, "deep", FOLDER, Mode::empty()).unwrap();
        }
        remove_tree(&ground.join("deep")).unwrap();
        assert!(names_in(&ground).is_empty());
    }
}
