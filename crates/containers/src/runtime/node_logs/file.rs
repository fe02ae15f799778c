//! Follows a file that an API object names, without leaving the node's folder.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

use crate::runtime::blocking;

/// The file and its folders may come and go, which no one watch would see.
const INTERVAL: Duration = Duration::from_secs(1);
const MOST_BYTES_AT_ONCE: u64 = 1 << 20;

struct Tail {
    root: PathBuf,
    path: PathBuf,
    /// The file's inode, and how much of it has been read.
    place: Option<(u64, u64)>,
    /// What is there at the first look is old.
    has_looked: bool,
}

pub async fn follow(root: PathBuf, path: PathBuf, hear: impl Fn(&[u8])) -> io::Result<Infallible> {
    let mut tail = Tail { root, path, place: None, has_looked: false };
    loop {
        let text;
        (text, tail) = blocking(move || tail.read().map(|text| (text, tail))).await?;
        text.split_inclusive(|&byte| byte == b'\n').for_each(&hear);
        tokio::time::sleep(INTERVAL).await;
    }
}

impl Tail {
    /// It crosses no mount, as pods' secrets and parts of the machine are mounted in the folder.
    fn open(&self) -> io::Result<File> {
        let (flags, confined) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::BENEATH | ResolveFlags::NO_XDEV);
        let found = openat2(File::open(&self.root)?, &self.path, flags, Mode::empty(), confined);
        let found = File::from(found.map_err(|errno| match errno {
            rustix::io::Errno::XDEV => io::Error::other("it leads out of the node's folder"),
            errno => errno.into(),
        })?);
        // Merely opening a device can act on it.
        if !found.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        File::open(format!("/proc/self/fd/{}", found.as_raw_fd()))
    }

    /// The whole lines that are new.
    fn read(&mut self) -> io::Result<Vec<u8>> {
        let has_looked = std::mem::replace(&mut self.has_looked, true);
        let mut file = match self.open() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.place = None;
                return Ok(Vec::new());
            }
            file => file?,
        };
        let (status, mut text) = (file.metadata()?, Vec::new());
        let start = match self.place {
            Some((inode, read)) if inode == status.ino() && read <= status.len() => read,
            _ if has_looked => 0,
            _ => status.len(),
        };
        file.seek(SeekFrom::Start(start))?;
        let is_full = file.take(MOST_BYTES_AT_ONCE).read_to_end(&mut text)? as u64 == MOST_BYTES_AT_ONCE;
        let whole_lines = text.iter().rposition(|&byte| byte == b'\n').map(|end| end + 1);
        text.truncate(whole_lines.unwrap_or(if is_full { text.len() } else { 0 }));
        self.place = Some((status.ino(), start + text.len() as u64));
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;
    use std::path::Path;

    use super::*;

    fn tail(root: &Path, path: &str) -> Tail {
        Tail { root: root.into(), path: path.into(), place: None, has_looked: false }
    }

    #[test]
    fn only_new_and_whole_lines_are_read_through_a_truncation() {
        let folder = tempfile::tempdir().unwrap();
        let mut tail = tail(folder.path(), "log");
        for (contents, news) in [("old\n", ""), ("old\na\nb", "a\n"), ("old\na\nbc\n", "bc\n"), ("d\n", "d\n")] {
            fs::write(folder.path().join("log"), contents).unwrap();
            assert_eq!(tail.read().unwrap(), news.as_bytes());
        }
    }

    #[test]
    fn no_path_leads_out_of_the_folder() {
        let folder = tempfile::tempdir().unwrap();
        let (root, outside) = (folder.path().join("node"), folder.path().join("outside"));
        fs::create_dir_all(root.join("folder")).unwrap();
        fs::write(&outside, "private\n").unwrap();
        symlink(&outside, root.join("link")).unwrap();
        let complaint = |path| tail(&root, path).read().unwrap_err().to_string();
        assert_eq!(["../outside", "link"].map(complaint), ["it leads out of the node's folder"; 2]);
        assert_eq!(complaint("folder"), "it is not a regular file");
    }
}
