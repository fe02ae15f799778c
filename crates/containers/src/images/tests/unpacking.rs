//! What a layer becomes on the disk.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tar::EntryType;
use tempfile::TempDir;

use super::{Tar, names_in};
use crate::images::unpack::unpack;

fn unpacked(tar: Tar) -> (TempDir, std::path::PathBuf) {
    let scratch = TempDir::new().unwrap();
    let root = scratch.path().join("root");
    unpack(&tar.bytes()[..], &root).unwrap();
    (scratch, root)
}

fn attribute(path: impl AsRef<Path>, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 64];
    rustix::fs::lgetxattr(path.as_ref(), name, &mut value[..]).ok().map(|length| value[..length].to_vec())
}

#[test]
fn owners_modes_times_links_and_capabilities_are_kept() {
    // The permitted set holds line feeds.
    let capability = [[1, 0, 0, 2], [10, 10, 0, 0], [0; 4], [0; 4], [0; 4]].concat();
    let tar = Tar::new()
        .entry(EntryType::Directory, "./bin/", b"", |header| header.set_mode(0o1777))
        .record("SCHILY.xattr.security.capability", &capability)
        .record("SCHILY.xattr.com.apple.provenance", b"x")
        .record("uid", b"3000000")
        .entry(EntryType::Regular, "/bin/su", b"program", |header| {
            header.set_mode(0o4750);
            header.set_gid(8);
        })
        .hard_link("bin/again", "bin/su")
        .symlink("sh", "/bin/su")
        .entry(EntryType::Fifo, "run/pipe", b"", |_| {});
    let (_scratch, root) = unpacked(tar);
    let at = |path| fs::symlink_metadata(root.join(path)).unwrap();
    let su = at("bin/su");
    assert_eq!((su.uid(), su.gid(), su.mode() & 0o7777, su.mtime(), su.len()), (3_000_000, 8, 0o4750, 1000, 7));
    assert_eq!(attribute(root.join("bin/su"), "security.capability"), Some(capability));
    assert_eq!(at("bin/again").ino(), su.ino());
    assert_eq!((at("bin").mode() & 0o7777, at("bin").mtime(), at("run").mode() & 0o7777), (0o1777, 1000, 0o755));
    assert_eq!(fs::read_link(root.join("sh")).unwrap(), Path::new("/bin/su"));
    assert!(at("run/pipe").file_type().is_fifo());
}

#[test]
fn whiteouts_hide_lower_layers_only_and_nothing_else_steers_overlayfs() {
    let tar = Tar::new()
        .file(".wh.gone", "")
        .file("emptied/.wh..wh..opq", "")
        .file(".wh.remade", "")
        .folder("remade")
        .file(".wh.implied", "")
        .file("implied/a", "")
        .file("early/a", "")
        .file(".wh.early", "")
        .record("SCHILY.xattr.trusted.overlay.opaque", b"y")
        .record("SCHILY.xattr.user.overlay.opaque", b"y")
        .folder("plain");
    let (_scratch, root) = unpacked(tar);
    assert_eq!(names_in(&root), ["early", "emptied", "gone", "implied", "plain", "remade"]);
    let gone = fs::symlink_metadata(root.join("gone")).unwrap();
    assert!(gone.file_type().is_char_device() && gone.rdev() == 0);
    for folder in ["emptied", "remade", "implied", "early"] {
        assert_eq!(attribute(root.join(folder), "trusted.overlay.opaque"), Some(b"y".into()), "{folder}");
    }
    assert_eq!(names_in(root.join("early")), ["a"]);
    for name in ["trusted.overlay.opaque", "user.overlay.opaque"] {
        assert_eq!(attribute(root.join("plain"), name), None);
    }
}

#[test]
fn links_are_followed_as_if_the_layer_were_the_root() {
    let outside = TempDir::new().unwrap();
    let absolute = outside.path().to_str().unwrap();
    let tar = Tar::new().symlink("lib", absolute).file("lib/a", "").symlink("up", "../usr").file("up/b", "");
    let (scratch, root) = unpacked(tar);
    assert_eq!([names_in(root.join(&absolute[1..])), names_in(root.join("usr"))], [["a"], ["b"]]);
    assert_eq!([names_in(&scratch), names_in(&outside)].concat(), ["root"]);
}

#[test]
fn a_bad_entry_is_named() {
    let cut = Tar::new().file("a", [1; 600]).bytes()[..1600].to_vec();
    for (tar, expected) in [
        (Tar::new().file("a/../../b", "").bytes(), r#""a/../../b": it leads outside the root"#),
        (Tar::new().hard_link("a", "../b").bytes(), "outside the root"),
        (Tar::new().hard_link("a", "b").bytes(), r#"cannot link to "b""#),
        (Tar::new().symlink(".", "b").bytes(), "it has no name"),
        (Tar::new().file(".wh...", "").bytes(), "a whiteout of nothing"),
        (Tar::new().symlink("a", "a").file("a/b", "").bytes(), "symbolic links"),
        (Tar::new().file(&"a/".repeat(300), "").bytes(), "256 folders deep"),
        (Tar::new().file(&"a".repeat(2 << 20), "").bytes(), "larger than 1 MiB"),
        (Tar::new().record("uid", b"4294967296").file("a", "").bytes(), "uid is too large"),
        (Tar::new().record("GNU.sparse.major", b"1").file("a", "").bytes(), "sparse"),
        (cut, "ends in the middle of a file"),
        (vec![7; 512], "not a tar file"),
    ] {
        let scratch = TempDir::new().unwrap();
        let error = unpack(&tar[..], &scratch.path().join("root")).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn no_layer_changes_anything_beside_its_root() {
    let scratch = TempDir::new().unwrap();
    let outside = scratch.path().join("outside");
    fs::create_dir_all(outside.join("b")).unwrap();
    fs::write(outside.join("a"), "mine").unwrap();
    let state = || {
        let entries = walkdir::WalkDir::new(&outside).sort_by_file_name().into_iter().map(Result::unwrap);
        let changed = |it: fs::Metadata| (it.ctime(), it.ctime_nsec(), it.mtime(), it.nlink());
        entries.map(|entry| (changed(entry.metadata().unwrap()), entry.into_path())).collect::<Vec<_>>()
    };
    let before = state();
    let (folder, file) = (outside.to_str().unwrap(), format!("{}/a", outside.display()));
    let paths = ["a", "b", "a/a", "a/b", "b/a", "b/b", "a/.wh.a", "a/.wh.b", "b/.wh..wh..opq", &file];
    let targets = ["a", "b", "a/a", "..", "../outside", "../outside/a", "b/../../outside", folder, &file];
    let (mut chance, mut accepted) = (ChaCha8Rng::seed_from_u64(1), 0);
    for round in 0..500 {
        let tar = (0..5).fold(Tar::new(), |tar, _| {
            let (path, target) = (paths.choose(&mut chance).unwrap(), targets.choose(&mut chance).unwrap());
            match chance.random_range(0..8) {
                0 => tar.hard_link(path, target),
                1 | 2 => tar.file(path, "theirs"),
                3 | 4 => tar.folder(path),
                _ => tar.symlink(path, target),
            }
        });
        let root = scratch.path().join("root");
        accepted += usize::from(unpack(&tar.bytes()[..], &root).is_ok());
        fs::remove_dir_all(root).unwrap();
        assert_eq!((state(), names_in(&scratch)), (before.clone(), vec!["outside".into()]), "round {round}");
    }
    assert!(accepted > 100, "{accepted}");
}
