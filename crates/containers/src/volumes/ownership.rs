//! Gives a persistent volume's files to a pod's `fsGroup`.
//!
//! Another pod may swap any name for a link meanwhile, so each file is opened without following one, and changed as
//! that open file.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, Dir, FileType, Gid, Mode, OFlags, chmod, chownat, fstat, open, openat};
use rustix::io::{Errno, Result};

use super::scratch::INHERIT_GROUP;
use crate::mounts::path_of;

const HANDLE: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
const OF_FILE: u32 = 0o660;
const OF_FOLDER: u32 = 0o770 | INHERIT_GROUP;

/// With `trusts_root`, a volume whose root is right is left alone.
pub fn give(volume: &Path, group: u32, trusts_root: bool) -> Result<()> {
    let root = open(volume, HANDLE, Mode::empty())?;
    let status = fstat(&root)?;
    if trusts_root && status.st_gid == group && status.st_mode & OF_FOLDER == OF_FOLDER {
        return Ok(());
    }
    // A folder comes after all that is in it, so a root that is right means that the whole has been done.
    let mut open_folders = Vec::from_iter(enter_or_change(root, group)?);
    while let Some(folder) = open_folders.last_mut() {
        let Some(entry) = folder.read().transpose()? else {
            change(folder.fd()?, group, OF_FOLDER)?;
            open_folders.pop();
            continue;
        };
        if !matches!(entry.file_name().to_bytes(), b"." | b"..") {
            match openat(folder.fd()?, entry.file_name(), HANDLE, Mode::empty()) {
                Err(Errno::NOENT) => {}
                file => open_folders.extend(enter_or_change(file?, group)?),
            }
        }
    }
    Ok(())
}

fn enter_or_change(file: OwnedFd, group: u32) -> Result<Option<Dir>> {
    match FileType::from_raw_mode(fstat(&file)?.st_mode) {
        FileType::Directory => Dir::new(openat(file, c".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?).map(Some),
        FileType::Symlink => chownat(file, c"", None, Some(Gid::from_raw(group)), AtFlags::EMPTY_PATH).map(|()| None),
        _ => change(file, group, OF_FILE).map(|()| None),
    }
}

fn change(file: impl AsFd, group: u32, added_mode: u32) -> Result<()> {
    let before = fstat(&file)?;
    if before.st_gid != group || before.st_mode & added_mode != added_mode {
        chownat(&file, c"", None, Some(Gid::from_raw(group)), AtFlags::EMPTY_PATH)?;
        chmod(path_of(&file), Mode::from_raw_mode(before.st_mode | added_mode))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

    use super::*;

    #[test]
    fn all_is_given_but_what_links_lead_to() {
        let ground = tempfile::tempdir().unwrap();
        let at = |path: &str| ground.path().join(path);
        fs::create_dir_all(at("volume/inner")).unwrap();
        for (path, mode) in [("outside", 0o600), ("volume/inner/file", 0o400), ("volume/program", 0o705)] {
            fs::write(at(path), "").unwrap();
            fs::set_permissions(at(path), PermissionsExt::from_mode(mode)).unwrap();
        }
        symlink(at("outside"), at("volume/link")).unwrap();
        let found = |path| fs::metadata(at(path)).map(|it| (it.gid(), it.mode() & 0o7770)).unwrap();

        give(&at("volume"), 2000, true).unwrap();
        let paths = ["volume", "volume/inner", "volume/inner/file", "volume/program", "outside"];
        assert_eq!(paths.map(found), [(2000, 0o2770), (2000, 0o2770), (2000, 0o660), (2000, 0o760), (0, 0o600)]);

        std::os::unix::fs::chown(at("volume/program"), None, Some(7)).unwrap();
        for (trusts_root, group) in [(true, 7), (false, 2000)] {
            give(&at("volume"), 2000, trusts_root).unwrap();
            assert_eq!(found("volume/program").0, group);
        }
    }
}
