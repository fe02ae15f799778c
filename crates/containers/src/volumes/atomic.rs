//! Replacing all of a volume's files at once.
//!
//! They lie in a folder that is named for its time, `..data` is a link to that, and each name at the top is a link
//! through `..data`. Programs that reload their configuration watch for that link to be replaced.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};

use coracle_model::time::Timestamp;
use walkdir::WalkDir;

use super::scratch::INHERIT_GROUP;
use crate::mounts::remove_tree;

const DATA: &str = "..data";
const NEXT_DATA: &str = "..data_tmp";

pub struct File {
    pub contents: Vec<u8>,
    pub mode: u32,
    pub owner: Option<u32>,
}

/// By relative path.
pub type Files = BTreeMap<PathBuf, File>;

/// Leaves files that are right alone, and finishes what a crash has cut short. With a `group`, the volume's folder
/// hands it down.
pub fn write(volume: &Path, files: &Files, group: Option<u32>, now: Timestamp) -> io::Result<()> {
    let current = match fs::read_link(volume.join(DATA)).ok().filter(|name| holds(&volume.join(name), files)) {
        Some(name) => name,
        None => {
            let name = write_version(volume, files, 0o755 | group.map_or(0, |_| INHERIT_GROUP), now)?;
            remove_tree(&volume.join(NEXT_DATA))?;
            symlink(&name, volume.join(NEXT_DATA))?;
            fs::rename(volume.join(NEXT_DATA), volume.join(DATA))?;
            name
        }
    };
    let mut unlinked = BTreeSet::from_iter(files.keys().filter_map(|path| path.iter().next()));
    for entry in fs::read_dir(volume)?.collect::<io::Result<Vec<_>>>()? {
        let name = entry.file_name();
        let is_wanted = unlinked.remove(name.as_os_str()) || name == DATA || name == current;
        // Anything else is a subPath or a mount point, which a container is using.
        let is_own = name.as_encoded_bytes().starts_with(b"..") || entry.file_type()?.is_symlink();
        if is_own && !is_wanted {
            remove_tree(&entry.path())?;
        }
    }
    unlinked.into_iter().try_for_each(|name| symlink(Path::new(DATA).join(name), volume.join(name)))
}

fn holds(version: &Path, files: &Files) -> bool {
    let is_right = |(path, file): (&PathBuf, &File)| {
        let path = version.join(path);
        fs::metadata(&path).is_ok_and(|it| it.mode() & 0o777 == file.mode && it.len() == file.contents.len() as u64)
            && fs::read(path).is_ok_and(|contents| contents == file.contents)
    };
    let found = WalkDir::new(version).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    version.is_dir() && files.iter().all(is_right) && found.count() == files.len()
}

/// Returns the name of the new folder. Modes are set apart from creation, where the umask would have a say.
fn write_version(volume: &Path, files: &Files, folder_mode: u32, now: Timestamp) -> io::Result<PathBuf> {
    let prefix = now.strftime("..%Y_%m_%d_%H_%M_%S.").to_string();
    let version = tempfile::Builder::new().prefix(&prefix).tempdir_in(volume)?;
    fs::set_permissions(version.path(), Permissions::from_mode(folder_mode))?;
    for folder in BTreeSet::from_iter(files.keys().flat_map(|path| path.ancestors().skip(1))) {
        if folder != Path::new("") {
            fs::create_dir(version.path().join(folder))?;
            fs::set_permissions(version.path().join(folder), Permissions::from_mode(folder_mode))?;
        }
    }
    for (path, File { contents, mode, owner }) in files {
        let mut file = fs::File::create_new(version.path().join(path))?;
        file.write_all(contents)?;
        if owner.is_some() {
            fchown(&file, *owner, None)?;
        }
        file.set_permissions(Permissions::from_mode(*mode))?;
    }
    Ok(version.keep().file_name().unwrap_or_default().into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod_files::tests::names_in;

    fn put(volume: &Path, entries: &[(&str, &str)]) -> io::Result<PathBuf> {
        let file = |text: &str| File { contents: text.into(), mode: 0o644, owner: None };
        let files = entries.iter().map(|(path, text)| (PathBuf::from(path), file(text))).collect();
        write(volume, &files, None, Timestamp::UNIX_EPOCH)?;
        fs::read_link(volume.join(DATA))
    }

    #[test]
    fn a_change_makes_a_new_version_and_nothing_else_does() {
        let folder = tempfile::tempdir().unwrap();
        let volume = folder.path();
        let first = put(volume, &[("a", "1"), ("b/c/d", "2")]).unwrap();
        assert!(first.to_str().unwrap().starts_with("..1970_01_01_00_00_00."));
        assert_eq!(fs::read_link(volume.join("b")).unwrap(), Path::new("..data/b"));
        assert_eq!(put(volume, &[("a", "1"), ("b/c/d", "2")]).unwrap(), first);

        fs::create_dir(volume.join("mounted")).unwrap();
        let second = put(volume, &[("b/c/d", "2")]).unwrap();
        assert_eq!(names_in(volume), [second.to_str().unwrap(), DATA, "b", "mounted"]);
        put(volume, &[("b/c/d", "3")]).unwrap();
        assert_eq!(fs::read_to_string(volume.join("b/c/d")).unwrap(), "3");
    }

    #[test]
    fn a_write_that_fails_or_was_cut_short_does_no_harm() {
        let folder = tempfile::tempdir().unwrap();
        let volume = folder.path();
        put(volume, &[("a", "1")]).unwrap();
        let before = names_in(volume);
        put(volume, &[("a", "2"), ("a/b", "3")]).unwrap_err();
        assert_eq!(names_in(volume), before);

        fs::remove_file(volume.join("a")).unwrap();
        fs::create_dir(volume.join("..half")).unwrap();
        symlink("..half", volume.join(NEXT_DATA)).unwrap();
        put(volume, &[("a", "1")]).unwrap();
        assert_eq!((names_in(volume), fs::read_to_string(volume.join("a")).unwrap()), (before, "1".into()));
    }
}
