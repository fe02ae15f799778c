//! The file in which a container says why it ended.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::mounts::remove_tree;

const LONGEST_MESSAGE: u64 = 4096;
/// Neither through a link, nor waiting on a pipe.
const WARILY: i32 = libc::O_NOFOLLOW | libc::O_NONBLOCK;

fn folder(pod: &Path, container: &str) -> PathBuf {
    pod.join("containers").join(container)
}

/// Any user may write to it. That of the attempt before is kept, and no older one.
pub fn create(pod: &Path, container: &str, attempt: i32) -> io::Result<PathBuf> {
    let folder = folder(pod, container);
    fs::create_dir_all(&folder)?;
    remove_tree(&folder.join(attempt.saturating_sub(2).to_string()))?;
    let path = folder.join(attempt.to_string());
    let file = File::options().append(true).create(true).custom_flags(WARILY).open(&path)?;
    file.set_permissions(Permissions::from_mode(0o666))?;
    Ok(path)
}

pub fn read(pod: &Path, container: &str, attempt: i32) -> io::Result<String> {
    let path = folder(pod, container).join(attempt.to_string());
    let mut file = File::options().read(true).custom_flags(WARILY).open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LONGEST_MESSAGE)))?;
    let mut message = Vec::new();
    file.take(LONGEST_MESSAGE).read_to_end(&mut message)?;
    Ok(String::from_utf8_lossy(&message).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_long_message_is_read() {
        let pod = tempfile::tempdir().unwrap();
        fs::write(create(pod.path(), "main", 0).unwrap(), "a".repeat(5000) + "end").unwrap();
        create(pod.path(), "main", 0).unwrap();
        create(pod.path(), "main", 1).unwrap();
        assert_eq!(read(pod.path(), "main", 0).unwrap(), "a".repeat(4093) + "end");
        create(pod.path(), "main", 2).unwrap();
        assert_eq!(read(pod.path(), "main", 0).unwrap_err().kind(), io::ErrorKind::NotFound);
    }

    #[test]
    fn a_link_is_not_followed() {
        let pod = tempfile::tempdir().unwrap();
        let (log, other) = (create(pod.path(), "main", 0).unwrap(), pod.path().join("other"));
        fs::write(&other, "private").unwrap();
        fs::remove_file(&log).unwrap();
        std::os::unix::fs::symlink(other, log).unwrap();
        assert_eq!(read(pod.path(), "main", 0).unwrap_err().raw_os_error(), Some(libc::ELOOP));
    }
}
