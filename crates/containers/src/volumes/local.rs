//! Mounts a folder or a block device of the machine, for a `local` volume or a standard disk.

use std::ffi::CString;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::process::{Command, Output};
use std::{fs, io};

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::mount::{MountFlags, mount, mount_bind, mount_remount};

use crate::mounts::{is_mount_point, remove_tree, restrictions};

const DEFAULT_FILE_SYSTEM: &str = "ext4";
/// What `blkid` exits with if it recognises nothing.
const BLANK: i32 = 2;
const FLAGS: [(&str, MountFlags); 13] = [
    ("defaults", MountFlags::empty()),
    ("dirsync", MountFlags::DIRSYNC),
    ("lazytime", MountFlags::LAZYTIME),
    ("noatime", MountFlags::NOATIME),
    ("nodev", MountFlags::NODEV),
    ("nodiratime", MountFlags::NODIRATIME),
    ("noexec", MountFlags::NOEXEC),
    ("nosuid", MountFlags::NOSUID),
    ("relatime", MountFlags::RELATIME),
    ("ro", MountFlags::RDONLY),
    ("rw", MountFlags::empty()),
    ("strictatime", MountFlags::STRICTATIME),
    ("sync", MountFlags::SYNCHRONOUS),
];

/// Two pods must not both find a device blank.
static FORMATTING: Mutex<()> = Mutex::new(());

#[derive(Default)]
pub struct Settings {
    pub options: Vec<String>,
    /// For a device. Empty for whichever it has.
    pub file_system: String,
    pub may_format: bool,
}

/// It blocks. `source` may be a link.
pub fn mount_at(target: &Path, source: &Path, settings: &Settings) -> io::Result<()> {
    fs::create_dir_all(target)?;
    if is_mount_point(target)? {
        return Ok(());
    }
    let (flags, others) = sort_options(&settings.options);
    let kind = fs::metadata(source)?.file_type();
    if kind.is_block_device() {
        let file_system = format_if_blank(source, settings)?;
        let data = CString::new(others.join(","))?;
        let mount_with = |flags| mount(source, target, file_system.as_str(), flags, data.as_c_str());
        match mount_with(flags) {
            // The device is write-protected.
            Err(Errno::ACCESS | Errno::ROFS) => Ok(mount_with(flags | MountFlags::RDONLY)?),
            outcome => Ok(outcome?),
        }
    } else if kind.is_dir() {
        let all = restrictions(source)?.into_iter().fold(flags | MountFlags::BIND, |all, (_, flag)| all | flag);
        mount_bind(source, target)?;
        let restricted = if flags.is_empty() { Ok(()) } else { mount_remount(target, all, "") };
        restricted.or_else(|error| remove_tree(target).and(Err(error.into())))
    } else {
        Err(io::Error::other("only directory and block device are supported"))
    }
}

/// Those that are flags of any mount, and those that only a file system knows.
fn sort_options(options: &[String]) -> (MountFlags, Vec<&str>) {
    let (mut flags, mut others) = (MountFlags::empty(), Vec::new());
    for option in options.iter().flat_map(|it| it.split(',')) {
        match FLAGS.iter().find(|(name, _)| *name == option) {
            Some((_, flag)) => flags |= *flag,
            None => others.push(option),
        }
    }
    (flags, others)
}

/// Returns the file system to mount it as. A device with any signature on it is never formatted.
fn format_if_blank(device: &Path, Settings { file_system, may_format, .. }: &Settings) -> io::Result<String> {
    let _alone = FORMATTING.lock();
    let probe = run(Command::new("blkid").args(["--probe", "--match-tag=TYPE", "--output=value"]).arg(device))?;
    if probe.status.code() != Some(BLANK) || !probe.stderr.is_empty() {
        let found = String::from_utf8_lossy(&succeeded("blkid", probe)?.stdout).trim().to_owned();
        return match [file_system, &found].into_iter().find(|it| !it.is_empty()) {
            Some(chosen) => Ok(chosen.clone()),
            None => Err(io::Error::other("the device has no file system, but is not blank: it may have partitions")),
        };
    }
    let wanted = if file_system.is_empty() { DEFAULT_FILE_SYSTEM } else { file_system };
    if !may_format {
        return Err(io::Error::other("cannot mount an unformatted disk read-only"));
    } else if !wanted.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err(io::Error::other(format!("{wanted:?} is not the name of a file system")));
    }
    let program = format!("mkfs.{wanted}");
    succeeded(&program, run(Command::new(&program).arg(device))?).map(|_| wanted.to_owned())
}

fn run(command: &mut Command) -> io::Result<Output> {
    command
        .output()
        .map_err(|error| io::Error::other(format!("cannot run {}: {error}", command.get_program().display())))
}

fn succeeded(program: &str, output: Output) -> io::Result<Output> {
    match output.status.success() {
        true => Ok(output),
        false => Err(io::Error::other(format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim()))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod_files::tests::Ground;

    #[test]
    fn options_add_to_what_the_source_forbids() {
        let ground = Ground::new();
        let (source, target) = (ground.join("source"), ground.join("target"));
        let with = |options: &str| Settings { options: vec![options.into()], ..Settings::default() };
        mount_at(&source, &ground, &with("ro")).unwrap();
        mount_at(&target, &source, &with("noatime,noexec,rw")).unwrap();
        assert_eq!(Vec::from_iter(restrictions(&target).unwrap().into_iter().map(|it| it.0)), ["ro", "noexec"]);
    }
}
