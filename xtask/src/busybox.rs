//! An image made of this machine's static busybox, as an archive or in a registry on loopback.

use std::{collections::BTreeMap, ffi::CStr, fs, process::Command, sync::Arc};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use elf::{ElfBytes, abi::PT_INTERP, endian::AnyEndian};
use http::{Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};
use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet},
};

const PROGRAM: &str = "/bin/busybox";
const NEEDS: &str = "this needs a static /bin/busybox, as in Debian's package busybox-static";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// It has every applet in `/bin`, the users `root` and `nobody`, and `/tmp`.
#[derive(Clone)]
pub struct Busybox {
    /// By digest.
    blobs: BTreeMap<String, Bytes>,
    /// The manifest's descriptor.
    manifest: Value,
}

/// Dropping it closes its port and its connections.
pub struct Registry {
    port: u16,
    task: JoinHandle<()>,
}

impl Busybox {
    /// It runs `sh`.
    pub fn build() -> Result<Self> {
        Self::with_command(&["sh"])
    }

    pub fn with_command(command: &[&str]) -> Result<Self> {
        let mut blobs = BTreeMap::new();
        let mut add = |media_type: &str, bytes: Vec<u8>| {
            let hash = ring::digest::digest(&ring::digest::SHA256, &bytes);
            let digest = hash.as_ref().iter().fold("sha256:".to_owned(), |text, byte| format!("{text}{byte:02x}"));
            let descriptor = json!({"mediaType": media_type, "digest": digest, "size": bytes.len()});
            blobs.insert(digest, bytes.into());
            descriptor
        };
        let layer = add("application/vnd.oci.image.layer.v1.tar", layer()?);
        let config = json!({
            "os": "linux",
            "architecture": std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"),
            "config": {"Cmd": command, "Env": ["PATH=/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        });
        let config = add("application/vnd.oci.image.config.v1+json", config.to_string().into());
        let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
        let manifest = add(MANIFEST, manifest.to_string().into());
        Ok(Self { blobs, manifest })
    }

    /// One bit of a file differs, and the digests stay.
    pub fn with_damaged_layer(mut self) -> Self {
        if let Some(layer) = self.blobs.values_mut().max_by_key(|blob| blob.len()) {
            let mut bytes = layer.to_vec();
            bytes[layer.len() / 2] ^= 1;
            *layer = bytes.into();
        }
        self
    }

    pub fn oci_archive(&self, name: &str) -> Result<Vec<u8>> {
        let mut entry = self.manifest.clone();
        entry["annotations"] = json!({"org.opencontainers.image.ref.name": name});
        let index = json!({"schemaVersion": 2, "manifests": [entry]}).to_string();
        let mut tar = Builder::new(Vec::new());
        append(&mut tar, "oci-layout", 0o644, br#"{"imageLayoutVersion": "1.0.0"}"#)?;
        append(&mut tar, "index.json", 0o644, index.as_bytes())?;
        for (digest, bytes) in &self.blobs {
            append(&mut tar, &format!("blobs/{}", digest.replace(':', "/")), 0o644, bytes)?;
        }
        Ok(tar.into_inner()?)
    }

    /// Serves it as [`Registry::image`], and nothing else.
    pub async fn serve(&self) -> Result<Registry> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (port, image) = (listener.local_addr()?.port(), Arc::new(self.clone()));
        let service =
            service_fn(move |request: Request<Incoming>| std::future::ready(image.answer(request.uri().path())));
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()));
            }
        });
        Ok(Registry { port, task })
    }

    fn answer(&self, path: &str) -> http::Result<Response<Full<Bytes>>> {
        let (digest, media_type) = match path.strip_prefix("/v2/busybox/").and_then(|rest| rest.split_once('/')) {
            Some(("manifests", "1")) => (self.manifest["digest"].as_str(), MANIFEST),
            Some(("manifests", digest)) => (Some(digest), MANIFEST),
            Some(("blobs", digest)) => (Some(digest), "application/octet-stream"),
            _ => (None, ""),
        };
        match digest.and_then(|digest| self.blobs.get(digest)) {
            Some(blob) => Response::builder().header(header::CONTENT_TYPE, media_type).body(blob.clone().into()),
            None if path == "/v2/" => Ok(Response::default()),
            None => Response::builder().status(StatusCode::NOT_FOUND).body(Full::default()),
        }
    }
}

impl Registry {
    pub fn image(&self) -> String {
        format!("127.0.0.1:{}/busybox:1", self.port)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The path of the dynamic loader that a program needs.
pub fn loader(program: &[u8]) -> Result<Option<String>> {
    let file = ElfBytes::<AnyEndian>::minimal_parse(program)?;
    let Some(segment) = file.segments().into_iter().flatten().find(|it| it.p_type == PT_INTERP) else {
        return Ok(None);
    };
    Ok(Some(CStr::from_bytes_until_nul(file.segment_data(&segment)?)?.to_str()?.to_owned()))
}

fn layer() -> Result<Vec<u8>> {
    let program = fs::read(PROGRAM).context(NEEDS)?;
    ensure!(loader(&program)?.is_none(), NEEDS);
    let mut tar = Builder::new(Vec::new());
    for (folder, mode) in [("bin/", 0o755), ("etc/", 0o755), ("root/", 0o700), ("tmp/", 0o1777)] {
        append(&mut tar, folder, mode, b"")?;
    }
    append(&mut tar, "etc/passwd", 0o644, b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")?;
    append(&mut tar, "etc/group", 0o644, b"root:x:0:\nnobody:x:65534:\n")?;
    append(&mut tar, "bin/busybox", 0o755, &program)?;
    let applets = String::from_utf8(Command::new(PROGRAM).arg("--list").output()?.stdout)?;
    for applet in applets.lines().filter(|&applet| applet != "busybox") {
        tar.append_link(&mut tar_header(EntryType::Symlink, 0o777, 0), format!("bin/{applet}"), "busybox")?;
    }
    Ok(tar.into_inner()?)
}

/// A `path` that ends in a slash is a folder's.
fn append(tar: &mut Builder<Vec<u8>>, path: &str, mode: u32, content: &[u8]) -> Result<()> {
    let kind = if path.ends_with('/') { EntryType::Directory } else { EntryType::Regular };
    Ok(tar.append_data(&mut tar_header(kind, mode, content.len()), path, content)?)
}

fn tar_header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header
}
