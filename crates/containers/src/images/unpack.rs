//! Turns a layer's tar stream into a folder for overlayfs, and writes nowhere else.
//!
//! Nobody else can reach the folder meanwhile. So it is enough to follow the symbolic links above an entry by hand, as
//! if the folder were the root, and never to follow the entry itself.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, Timespec, Timestamps, XattrFlags, lsetxattr, makedev, mknodat};
use rustix::io::Errno;
use tar::EntryType;

use super::tar_reader::{Entry, TarReader};
use super::{CHUNK_BYTES, about, invalid};

const MAX_ENTRIES: usize = 2_000_000;
const MAX_DEPTH: usize = 256;
const MAX_LINKS: usize = 40;
const WHITEOUT: &[u8] = b".wh.";
/// These would steer overlayfs, or belong to the machine that built the layer.
const DROPPED_ATTRIBUTES: [&[u8]; 3] = [b"trusted.", b"user.overlay.", b"security.selinux"];

/// `root` must not exist yet.
pub fn unpack(layer: impl Read, root: &Path) -> io::Result<()> {
    make_folder(root)?;
    let mut tree = Tree { root, folder_times: BTreeMap::new(), last_folder: None };
    let mut tar = TarReader::new(BufReader::with_capacity(CHUNK_BYTES, layer));
    for _ in 0..=MAX_ENTRIES {
        let Some(entry) = tar.next_entry()? else {
            return tree.folder_times.iter().try_for_each(|(folder, &seconds)| set_time(folder, seconds));
        };
        tree.add(&entry, &mut tar).map_err(about(format_args!("{:?}", entry.path)))?;
    }
    Err(invalid(format!("it has more than {MAX_ENTRIES} entries")))
}

struct Tree<'a> {
    root: &'a Path,
    /// Set last, because each new entry changes them.
    folder_times: BTreeMap<PathBuf, u64>,
    /// As the layer names it, and where it is. Most entries follow a sibling.
    last_folder: Option<(PathBuf, PathBuf)>,
}

impl Tree<'_> {
    fn add(&mut self, entry: &Entry, content: &mut impl Read) -> io::Result<()> {
        let path = normalize(&entry.path)?;
        // A name that ends in a slash is the old way to mark a folder.
        let kind = match entry.header.entry_type() {
            EntryType::Regular if entry.path.as_os_str().as_bytes().ends_with(b"/") => EntryType::Directory,
            kind => kind,
        };
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return if kind.is_dir() { self.describe(self.root, entry, kind) } else { Err(invalid("it has no name")) };
        };
        let folder = self.folder(parent)?;
        if let Some(hidden) = name.as_bytes().strip_prefix(WHITEOUT) {
            return hide(&folder, hidden);
        }
        let place = folder.join(name);
        if kind.is_hard_link() {
            return self.link(&place, &entry.target);
        }
        let old = look_at(&place)?;
        if !(kind.is_dir() && old.as_ref().is_some_and(Metadata::is_dir)) {
            self.clear(&place, old.as_ref())?;
            match create(&place, entry, kind, content) {
                // Nobody in a user namespace may make a device, and containers get a /dev of their own.
                Err(error) if is_device(kind) && error.kind() == ErrorKind::PermissionDenied => return Ok(()),
                outcome => outcome?,
            }
            if kind.is_dir() && old.is_some() {
                make_opaque(&place)?;
            }
        }
        self.describe(&place, entry, kind)
    }

    fn link(&mut self, place: &Path, target: &Path) -> io::Result<()> {
        let target = normalize(target)?;
        let name = target.file_name().ok_or_else(|| invalid("it is a hard link to the root"))?;
        let original = self.folder(target.parent().unwrap_or(&target))?.join(name);
        if original == place {
            return Ok(());
        }
        self.clear(place, look_at(place)?.as_ref())?;
        fs::hard_link(original, place).map_err(about(format_args!("cannot link to {target:?}")))
    }

    /// Where the folder `path` is, with no link on the way. What is missing is made.
    fn folder(&mut self, path: &Path) -> io::Result<PathBuf> {
        if let Some((_, place)) = self.last_folder.as_ref().filter(|(last, _)| last == path) {
            return Ok(place.clone());
        }
        let steps_of = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let (mut steps, mut place, mut depth, mut links) = (steps_of(path), self.root.to_owned(), 0, 0);
        while let Some(step) = steps.pop() {
            match step.as_bytes() {
                b"/" => (place, depth) = (self.root.to_owned(), 0),
                b".." if depth > 0 => depth -= usize::from(place.pop()),
                b".." | b"." => {}
                _ if depth >= MAX_DEPTH => return Err(invalid(format!("it is more than {MAX_DEPTH} folders deep"))),
                _ => {
                    let next = place.join(step);
                    match look_at(&next)? {
                        Some(found) if found.is_dir() => {}
                        Some(found) if found.is_symlink() && links < MAX_LINKS => {
                            links += 1;
                            steps.extend(steps_of(&fs::read_link(next)?));
                            continue;
                        }
                        Some(found) if found.is_symlink() => return Err(Errno::LOOP.into()),
                        Some(found) if found.file_type().is_char_device() && found.rdev() == 0 => {
                            fs::remove_file(&next)?;
                            make_folder(&next)?;
                            make_opaque(&next)?;
                        }
                        Some(_) => return Err(Errno::NOTDIR.into()),
                        None => make_folder(&next)?,
                    }
                    (place, depth) = (next, depth + 1);
                }
            }
        }
        self.last_folder = Some((path.to_owned(), place.clone()));
        Ok(place)
    }

    /// Also forgets the paths through `place`, which may be about to become a link.
    fn clear(&mut self, place: &Path, old: Option<&Metadata>) -> io::Result<()> {
        let Some(old) = old else { return Ok(()) };
        self.last_folder = None;
        if !old.is_dir() {
            return fs::remove_file(place);
        }
        let below = self.folder_times.range(place.to_owned()..).map(|(folder, _)| folder);
        for folder in below.take_while(|folder| folder.starts_with(place)).cloned().collect::<Vec<_>>() {
            self.folder_times.remove(&folder);
        }
        fs::remove_dir_all(place)
    }

    /// The owner comes first, because changing it clears setuid bits and capabilities.
    fn describe(&mut self, place: &Path, entry: &Entry, kind: EntryType) -> io::Result<()> {
        let (user, group) = entry.owner()?;
        lchown(place, Some(user), Some(group)).map_err(about(format_args!("cannot give it to {user}:{group}")))?;
        if !kind.is_symlink() {
            fs::set_permissions(place, Permissions::from_mode(entry.header.mode()? & 0o7777))?;
        }
        for (name, value) in entry.attributes() {
            // The kernel keeps `user.` attributes on files and folders only.
            let is_misplaced = name.starts_with(b"user.") && !kind.is_file() && !kind.is_dir();
            if !is_misplaced && !DROPPED_ATTRIBUTES.iter().any(|prefix| name.starts_with(prefix)) {
                match lsetxattr(place, name, value, XattrFlags::empty()) {
                    // Such as those of macOS.
                    Err(Errno::NOTSUP) if name != b"security.capability" => {}
                    outcome => outcome.map_err(about(format_args!("cannot set {}", name.escape_ascii())))?,
                }
            }
        }
        let seconds = entry.header.mtime().unwrap_or_default();
        if kind.is_dir() {
            self.folder_times.insert(place.to_owned(), seconds);
            return Ok(());
        }
        set_time(place, seconds)
    }
}

/// Relative to the root, also if it was absolute, and with no `.` or `..`.
pub fn normalize(path: &Path) -> io::Result<PathBuf> {
    let mut plain = PathBuf::new();
    for step in path.components() {
        match step {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir if !plain.pop() => return Err(invalid("it leads outside the root")),
            _ => {}
        }
    }
    Ok(plain)
}

fn create(place: &Path, entry: &Entry, kind: EntryType, content: &mut impl Read) -> io::Result<()> {
    let node = |file_type, device| Ok(mknodat(CWD, place, file_type, Mode::empty(), device)?);
    let device = || -> io::Result<_> {
        Ok(makedev(entry.header.device_major()?.unwrap_or(0), entry.header.device_minor()?.unwrap_or(0)))
    };
    match kind {
        EntryType::Regular | EntryType::Continuous => {
            let mut file = io::BufWriter::with_capacity(CHUNK_BYTES, File::create_new(place)?);
            io::copy(content, &mut file)?;
            io::Write::flush(&mut file)
        }
        EntryType::Directory => fs::create_dir(place),
        EntryType::Symlink => symlink(&entry.target, place),
        EntryType::Fifo => node(FileType::Fifo, 0),
        EntryType::Char => node(FileType::CharacterDevice, device()?),
        EntryType::Block => node(FileType::BlockDevice, device()?),
        _ => Err(invalid(format!("its type {} is unknown", kind.as_byte().escape_ascii()))),
    }
}

fn is_device(kind: EntryType) -> bool {
    kind.is_character_special() || kind.is_block_special()
}

/// Hides `name` in the layers below, but not in this one.
fn hide(folder: &Path, name: &[u8]) -> io::Result<()> {
    match name {
        b".wh..opq" => make_opaque(folder),
        b"" | b"." | b".." => Err(invalid("it is a whiteout of nothing")),
        // The bookkeeping of aufs.
        _ if name.starts_with(WHITEOUT) => Ok(()),
        _ => {
            let place = folder.join(OsStr::from_bytes(name));
            match look_at(&place)? {
                None => Ok(mknodat(CWD, &place, FileType::CharacterDevice, Mode::empty(), 0)?),
                Some(own) if own.is_dir() => make_opaque(&place),
                Some(_) => Ok(()),
            }
        }
    }
}

fn make_opaque(folder: &Path) -> io::Result<()> {
    lsetxattr(folder, "trusted.overlay.opaque", b"y", XattrFlags::empty())
        .map_err(about("cannot mark a folder as opaque, which needs root outside any user namespace"))
}

/// One that the layer does not describe.
fn make_folder(place: &Path) -> io::Result<()> {
    fs::create_dir(place)?;
    lchown(place, Some(0), Some(0))?;
    fs::set_permissions(place, Permissions::from_mode(0o755))
}

fn look_at(place: &Path) -> io::Result<Option<Metadata>> {
    match fs::symlink_metadata(place) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

fn set_time(place: &Path, seconds: u64) -> io::Result<()> {
    let time = Timespec { tv_sec: seconds.try_into().unwrap_or_default(), tv_nsec: 0 };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(rustix::fs::utimensat(CWD, place, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}
