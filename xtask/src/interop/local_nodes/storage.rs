//! What the checks of volumes share.

use std::{fs::File, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::lab::{Lab, STAY};

pub const FIRST_NODE: &str = ".items[0].metadata.name";

/// It is a part of a claim, and of a template for claims. The class `-` is the default.
pub fn claim_spec(class: &str, mode: &str) -> Value {
    let class = Some(class).filter(|class| *class != "-");
    let resources = json!({"requests": {"storage": "1Mi"}});
    json!({"accessModes": ["ReadWriteOnce"], "resources": resources, "storageClassName": class, "volumeMode": mode})
}

/// A pod's `volumes`: the claim of this name, as `data`.
pub fn claimed(name: &str) -> Value {
    json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}])
}

impl Lab<'_> {
    pub async fn create_claim(&self, name: &str, spec: Value) -> Result<()> {
        self.create(
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}),
        )
        .await
    }

    /// It has the volume `data` at `/data`.
    pub fn user_of_data(&self) -> Value {
        self.container("main", STAY, json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}))
    }

    /// It has the volume `data` at `/dev/data`.
    pub fn user_of_device(&self) -> Value {
        self.container("main", STAY, json!({"volumeDevices": [{"name": "data", "devicePath": "/dev/data"}]}))
    }

    pub async fn volume_of(&self, claim: &str) -> Result<String> {
        self.get(&format!("pvc/{claim}"), ".spec.volumeName").await
    }

    /// Waits until what `coracle why` prints has each of `parts`.
    pub async fn soon_explains(&self, subject: &str, parts: &[&str]) -> Result<()> {
        crate::poll::eventually(async || {
            let answer = self.sandbox.spawn(&format!("why {subject}"))?.finish().await?.failure()?;
            crate::interop::expect::mentions(&answer, parts)
        })
        .await
    }
}

/// A block device over a file in the sandbox. The kernel frees it when this and every mount of it have gone.
pub struct LoopDevice {
    pub path: String,
    _open: File,
}

impl LoopDevice {
    pub fn new(lab: &Lab<'_>, name: &str) -> Result<Self> {
        let file = lab.sandbox.folder().join(name);
        File::create_new(&file)?.set_len(8 << 20)?;
        let losetup = |command: &mut Command| {
            let output = command.output().context("this needs `losetup`")?;
            ensure!(output.status.success(), "losetup failed: {}", String::from_utf8_lossy(&output.stderr));
            Ok(String::from_utf8(output.stdout)?.trim().to_owned())
        };
        let path = losetup(Command::new("losetup").args(["--find", "--show"]).arg(file))?;
        let open = File::open(&path)?;
        losetup(Command::new("losetup").args(["--detach", &path]))?;
        Ok(Self { path, _open: open })
    }
}
