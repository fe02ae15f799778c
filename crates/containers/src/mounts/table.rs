//! The mounts that this thread sees.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub struct Mounted {
    /// The folder of the file system that shows at `point`.
    pub root: PathBuf,
    pub point: PathBuf,
    pub shared: bool,
    pub slave: bool,
    pub kind: String,
    /// Of the file system.
    pub options: String,
}

/// A mount comes after those that it covers.
pub fn read() -> io::Result<Vec<Mounted>> {
    Ok(parse(&fs::read("/proc/thread-self/mountinfo")?))
}

pub fn parse(table: &[u8]) -> Vec<Mounted> {
    table.split(|&byte| byte == b'\n').filter_map(parse_line).collect()
}

fn parse_line(line: &[u8]) -> Option<Mounted> {
    let fields = Vec::from_iter(line.split(|&byte| byte == b' '));
    let (mount, system) = fields.split_at(fields.iter().position(|field| *field == b"-")?);
    let tagged = |tag: &[u8]| mount.iter().skip(6).any(|field| field.starts_with(tag));
    Some(Mounted {
        root: unescape(mount.get(3)?),
        point: unescape(mount.get(4)?),
        shared: tagged(b"shared:"),
        slave: tagged(b"master:"),
        kind: String::from_utf8_lossy(system.get(1)?).into(),
        options: String::from_utf8_lossy(system.get(3)?).into(),
    })
}

/// White space and backslashes are written as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.push(digits.iter().fold(0, |byte, digit| (byte << 3) | (digit & 7)));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

/// The mount on which a canonical path lies.
pub fn holding<'a>(table: &'a [Mounted], path: &Path) -> Option<&'a Mounted> {
    table.iter().filter(|mount| path.starts_with(&mount.point)).max_by_key(|mount| mount.point.as_os_str().len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_lies_on_the_deepest_and_latest_mount() {
        let table = parse(
            b"1 0 8:1 / / rw shared:1 - ext4 /dev/a rw\n\
              2 1 0:2 / /my\\040disk\\134 rw - tmpfs none rw\n\
              3 2 0:3 /sub /my\\040disk\\134 rw master:4 - xfs /dev/b rw,quota\n",
        );
        let mount = holding(&table, Path::new("/my disk\\/file")).unwrap();
        assert_eq!((&*mount.kind, &*mount.options, mount.shared, mount.slave), ("xfs", "rw,quota", false, true));
        assert!(holding(&table, Path::new("/my disk")).unwrap().shared);
    }
}
