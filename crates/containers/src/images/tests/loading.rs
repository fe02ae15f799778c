//! Loading archives.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Blobs, Digest, Tar, architecture, configuration, gzip, layer, names_in, which};
use crate::images::Images;

fn layout(blobs: &Blobs, entries: &[(&Value, &str)]) -> Vec<u8> {
    let named = |&(entry, name): &(&Value, &str)| {
        let mut entry = entry.clone();
        entry["annotations"] = json!({"org.opencontainers.image.ref.name": name});
        entry
    };
    let index = json!({"manifests": entries.iter().map(named).collect::<Vec<_>>()});
    let add = |tar: Tar, (digest, bytes): (&Digest, _)| tar.file(&format!("./blobs/sha256/{}", digest.hex()), bytes);
    blobs.0.iter().fold(Tar::new(), add).file("index.json", index.to_string()).bytes()
}

#[tokio::test]
async fn a_loaded_image_is_found_by_tag_and_digest_after_a_restart() {
    let (folder, mut blobs) = (TempDir::new().unwrap(), Blobs::default());
    let (old, new) = (blobs.image(&["a", "b", "a", "c"]), blobs.index(&["other", architecture()]));
    let images = Images::open(folder.path()).unwrap();
    assert!(names_in(&folder).is_empty());
    images.load(&layout(&blobs, &[(&old, "web:1")])[..], None).await.unwrap();
    assert_eq!(images.list().len(), 1);
    images.load(&gzip(&layout(&blobs, &[(&new, "latest")]))[..], Some("web:1")).await.unwrap();

    let images = Images::open(folder.path()).unwrap();
    let pinned = |entry: &Value| format!("docker.io/library/web@{}", entry["digest"].as_str().unwrap());
    let image = images.find("docker.io/web:1").unwrap();
    assert_eq!((which(&image.layers), image.repo_digest), (vec![architecture().into()], pinned(&new)));
    let image = images.find(&pinned(&old)).unwrap();
    assert_eq!(which(&image.layers), ["c", "a", "b"]);
    assert_eq!(image.id, Digest::of(configuration(&["a", "b", "a", "c"]).to_string().as_bytes()).to_string());
    assert_eq!([image.config.cmd, image.config.volumes, vec![image.config.user]], [["sh"], ["/data"], ["7"]]);
    let names: Vec<_> = images.list().into_iter().map(|image| image.name).collect();
    assert_eq!(names, ["docker.io/library/web:1".into(), pinned(&old)]);
    assert!(images.find("web").is_none());
}

#[tokio::test]
async fn dockers_older_layout_has_tags_linked_layers_and_perhaps_no_layer() {
    let list = json!([
        {"Config": "1.json", "RepoTags": ["a:1", "a:2"], "Layers": ["x/layer.tar", "y/layer.tar"]},
        {"Config": "2.json", "RepoTags": ["bare"], "Layers": null},
    ]);
    let archive = Tar::new()
        .symlink("y/layer.tar", "../x/layer.tar")
        .file("x/layer.tar", layer("x"))
        .file("1.json", configuration(&["x", "x"]).to_string())
        .file("2.json", configuration(&[]).to_string())
        .file("manifest.json", list.to_string());
    let folder = TempDir::new().unwrap();
    let images = Images::open(folder.path()).unwrap();
    assert_eq!(images.load(&archive.bytes()[..], None).await.unwrap().len(), 3);
    let image = images.find("a:2").unwrap();
    assert_eq!((which(&image.layers), image.repo_digest), (vec!["x".into()], image.id));
    assert!(names_in(&images.find("bare").unwrap().layers[0]).is_empty());
}

#[tokio::test]
async fn a_bad_archive_is_explained_and_leaves_nothing() {
    let mut blobs = Blobs::default();
    let (good, second, foreign) = (blobs.image(&["a"]), blobs.image(&["b"]), blobs.index(&["other"]));
    let lying = blobs.manifest(&configuration(&["a"]), &["b"]);
    let short = blobs.manifest(&configuration(&["a"]), &[]);
    let deep = blobs.image(&["a"; 129]);
    let mut elsewhere = configuration(&["a"]);
    elsewhere["architecture"] = "other".into();
    let elsewhere = blobs.manifest(&elsewhere, &["a"]);
    let mut damaged = blobs.clone();
    damaged.0.insert(Digest::of(&gzip(&layer("a"))), gzip(&layer("b")));
    let one = |entry| layout(&blobs, &[(entry, "a:1")]);
    let pinned = format!("a@{}", Digest::of(b""));

    let folder = TempDir::new().unwrap();
    std::fs::create_dir_all(folder.path().join("unfinished/left/over")).unwrap();
    let images = Images::open(folder.path()).unwrap();
    for (archive, name, expected) in [
        (Vec::new(), None, "lists no image"),
        (b"text".to_vec(), None, "not a tar file"),
        (layer("a"), None, "docker export"),
        (Tar::new().file("../a", "").bytes(), None, "outside the root"),
        (Tar::new().file("index.json", "[".repeat(100_000)).bytes(), None, "malformed"),
        (one(&good)[..1600].to_vec(), None, "ends in the middle"),
        (layout(&Blobs::default(), &[(&good, "a:1")]), None, "lacks the file"),
        (layout(&damaged, &[(&good, "a:1")]), None, "a blob is damaged"),
        (layout(&blobs, &[(&good, "latest")]), None, "give one with --name"),
        (layout(&blobs, &[(&good, "a:1"), (&second, "b:1")]), Some("c"), "several images"),
        (one(&good), Some("Web"), "invalid reference format"),
        (one(&good), Some(&pinned), "not this image's"),
        (one(&foreign), None, "no match for platform"),
        (one(&elsewhere), None, "is for linux/other"),
        (one(&lying), None, "unexpected digest"),
        (one(&short), None, "mismatched image rootfs"),
        (one(&deep), None, "more than 128 layers"),
    ] {
        let error = images.load(&archive[..], name).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{expected}: {error}");
    }
    assert!(images.list().is_empty());
    assert!(["l", "unfinished"].iter().all(|name| names_in(folder.path().join(name)).is_empty()));
}
