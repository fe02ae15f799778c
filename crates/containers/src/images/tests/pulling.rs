//! Pulling from a registry on loopback.

use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::{Blobs, Digest, architecture, gzip, layer, names_in, which};
use crate::images::Images;

/// `user:right`
const LOGIN: &str = "Basic dXNlcjpyaWdodA==";

#[derive(Default)]
struct Shelf {
    blobs: Blobs,
    /// What every tag but `missing` stands for.
    tagged: Value,
    /// With it, the registry wants a token, which it gives for [`LOGIN`].
    token: Option<&'static str>,
    wants_login: bool,
    paths: Vec<String>,
}

impl Shelf {
    fn answer(&mut self, host: &str, path: &str, authorization: &str) -> (u16, String, Vec<u8>) {
        self.paths.push(path.into());
        let challenge = |scheme| (401, format!("www-authenticate: {scheme} realm=\"http://{host}/token\"\r\n"), vec![]);
        match self.token {
            Some(token) if path.starts_with("/token") && authorization == LOGIN => {
                return (200, String::new(), json!({"token": token}).to_string().into());
            }
            Some(token) if authorization != format!("Bearer {token}") => return challenge("Bearer"),
            None if self.wants_login && authorization != LOGIN => return challenge("Basic"),
            _ => {}
        }
        let last = path.rsplit('/').next().unwrap();
        let digest = if ["1", "2"].contains(&last) { self.tagged["digest"].as_str().unwrap() } else { last };
        let blob = digest.parse().ok().and_then(|digest| self.blobs.0.get(&digest));
        blob.map_or((404, String::new(), vec![]), |blob| (200, String::new(), blob.clone()))
    }
}

struct Rig {
    host: String,
    shelf: Arc<Mutex<Shelf>>,
    images: Images,
    folder: TempDir,
}

impl Rig {
    async fn new(stock: impl FnOnce(&mut Blobs) -> Value) -> Self {
        let mut blobs = Blobs::default();
        let shelf = Arc::new(Mutex::new(Shelf { tagged: stock(&mut blobs), blobs, ..Shelf::default() }));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let host = listener.local_addr().unwrap().to_string();
        tokio::spawn(serve(listener, host.clone(), shelf.clone()));
        let folder = TempDir::new().unwrap();
        Self { host, shelf, images: Images::open(folder.path()).unwrap(), folder }
    }

    /// What its layers say, or the error.
    async fn pull(&self, name: &str, passwords: &[&str]) -> Result<Vec<String>, String> {
        let secret = |password| json!({"auths": {&self.host: {"username": "user", "password": password}}});
        let secrets: Vec<Vec<u8>> = passwords.iter().map(|it| secret(it).to_string().into()).collect();
        let outcome = self.images.pull(&format!("{}/{name}", self.host), &secrets).await;
        outcome.map(|image| which(&image.layers)).map_err(|error| error.to_string())
    }

    fn requests(&self, ending: &str) -> usize {
        self.shelf.lock().paths.iter().filter(|path| path.ends_with(ending)).count()
    }
}

async fn serve(listener: TcpListener, host: String, shelf: Arc<Mutex<Shelf>>) {
    while let Ok((mut socket, _)) = listener.accept().await {
        let (mut lines, mut head) = (BufReader::new(&mut socket).lines(), Vec::new());
        while let Some(line) = lines.next_line().await.ok().flatten().filter(|line| !line.is_empty()) {
            head.push(line);
        }
        let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
        let authorization = head.iter().find_map(|line| line.strip_prefix("authorization: ")).unwrap_or_default();
        let (code, header, body) = shelf.lock().answer(&host, path, authorization);
        let head = format!("HTTP/1.1 {code} X\r\n{header}connection: close\r\ncontent-length: {}\r\n\r\n", body.len());
        let _ = socket.write_all(&[head.into_bytes(), body].concat()).await;
    }
}

#[tokio::test]
async fn pulls_at_once_share_the_work_and_a_later_one_sees_a_moved_tag() {
    let rig = Rig::new(|blobs| blobs.index(&["other", architecture()])).await;
    for outcome in join_all(["a:1", "a:1", "a:1", "b:2"].map(|name| rig.pull(name, &[]))).await {
        assert_eq!(outcome.unwrap(), [architecture()]);
    }
    let blob = Digest::of(&gzip(&layer(architecture()))).to_string();
    assert_eq!((rig.requests("/a/manifests/1"), rig.requests(&blob)), (1, 1));

    let moved = rig.shelf.lock().blobs.image(&[architecture(), "top"]);
    let old = std::mem::replace(&mut rig.shelf.lock().tagged, moved);
    assert_eq!(rig.pull("a:1", &[]).await.unwrap(), ["top", architecture()]);
    assert_eq!(rig.pull(&format!("c:1@{}", old["digest"].as_str().unwrap()), &[]).await.unwrap(), [architecture()]);
    assert_eq!(rig.requests(&blob), 1);
}

#[tokio::test]
async fn each_secret_is_tried_and_none_is_lent_to_another_pull() {
    let rig = Rig::new(|blobs| blobs.image(&["a"])).await;
    rig.shelf.lock().wants_login = true;
    for (token, refusal) in [(None, "pull access denied"), (Some("pass"), "failed to authorize")] {
        rig.shelf.lock().token = token;
        let (right, wrong, none) =
            tokio::join!(rig.pull("a:1", &["wrong", "right"]), rig.pull("a:1", &["wrong"]), rig.pull("a:1", &[]));
        assert_eq!(right.unwrap(), ["a"]);
        for error in [wrong.unwrap_err(), none.unwrap_err()] {
            assert!(error.contains(refusal), "{error}");
        }
    }
    rig.shelf.lock().token = Some("two\nlines");
    assert!(rig.pull("a:1", &["right"]).await.unwrap_err().ends_with("the registry's answer is malformed"));
}

#[tokio::test]
async fn a_missing_image_is_not_found() {
    let rig = Rig::new(|blobs| blobs.index(&["other"])).await;
    let name = format!("{}/a:missing", rig.host);
    let expected =
        format!("failed to pull and unpack image {name:?}: failed to resolve reference {name:?}: {name}: not found");
    assert_eq!(rig.pull("a:missing", &[]).await, Err(expected));
    assert!(rig.pull("a:1", &[]).await.unwrap_err().contains("no match for platform in manifest"));
}

#[tokio::test]
async fn a_corrupt_layer_is_never_kept() {
    let rig = Rig::new(|blobs| blobs.image(&["a"])).await;
    let good = gzip(&layer("a"));
    // The same content under another time: only the blob's own digest tells.
    let mut restamped = good.clone();
    restamped[4] ^= 1;
    for bad in [gzip(&layer("b")), good[..good.len() / 2].to_vec(), layer("a"), restamped] {
        rig.shelf.lock().blobs.0.insert(Digest::of(&good), bad);
        assert!(rig.pull("a:1", &[]).await.unwrap_err().contains("failed to extract layer"));
        assert!(["l", "unfinished"].iter().all(|name| names_in(rig.folder.path().join(name)).is_empty()));
        assert!(rig.images.list().is_empty());
    }
    rig.shelf.lock().blobs.add(good);
    assert_eq!(rig.pull("a:1", &[]).await.unwrap(), ["a"]);
}

#[tokio::test]
async fn a_manifest_that_is_not_the_one_asked_for_is_refused() {
    let rig = Rig::new(|blobs| blobs.image(&["a"])).await;
    let asked = Digest::of(b"another");
    rig.shelf.lock().blobs.0.insert(asked, b"{}".into());
    assert!(rig.pull(&format!("a@{asked}"), &[]).await.unwrap_err().contains("Digest error"));
}
