//! A node with no runtime, in a mount namespace of its own.

mod environment;
mod volumes;

use std::ops::Deref;

use coracle_api::Outside;
use coracle_api::subresources::TokenSigner;
use coracle_model::{Resource, yaml};
use coracle_reconcile::rig::Rig;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::thread::{UnshareFlags, unshare_unsafe};
use serde_json::{Value, json};

use super::*;

/// An empty folder. The thread that made it has left the machine's mount namespace.
pub struct Ground(PathBuf);

impl Ground {
    pub fn new() -> Self {
        #[expect(unsafe_code, reason = "rustix has one call for every kind of namespace")]
        // SAFETY: the table of open files stays shared.
        unsafe { unshare_unsafe(UnshareFlags::NEWNS | UnshareFlags::FS) }.expect("these tests need CAP_SYS_ADMIN");
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).unwrap();
        let path = tempfile::Builder::new().prefix("pod files").tempdir().unwrap().keep();
        mount("tmpfs", &path, "tmpfs", MountFlags::empty(), None).unwrap();
        Self(path)
    }
}

impl Deref for Ground {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Drop for Ground {
    fn drop(&mut self) {
        remove_tree(&self.0).unwrap();
    }
}

pub fn names_in(folder: &Path) -> Vec<String> {
    let mut names =
        Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

/// In the namespace `shop`.
pub fn unstored_pod(name: &str, spec: &str) -> Object {
    let spec = yaml::parse(format!("spec: {spec}").as_bytes()).unwrap()["spec"].take();
    Object::new(Resource::PODS, &json!({"metadata": {"name": name, "namespace": "shop"}, "spec": spec})).unwrap()
}

/// Its tokens are their claims.
struct PlainSigner;

impl TokenSigner for PlainSigner {
    fn sign(&self, claims: &Value) -> coracle_api::Result<String> {
        Ok(claims.to_string())
    }

    fn claims(&self, token: &str) -> Option<Arc<Value>> {
        serde_json::from_str(token).ok()
    }

    fn public_key(&self) -> &Value {
        &Value::Null
    }
}

struct Node {
    rig: Rig,
    files: PodFiles,
    ground: Ground,
}

impl Node {
    async fn new() -> Self {
        let ground = Ground::new();
        let rig = Rig::with(1, Outside { signer: Some(Arc::new(PlainSigner)), ..Outside::default() }).await;
        let node = Self { files: Self::start(&rig, &ground), rig, ground };
        node.create("Node", "one", "status: {allocatable: {cpu: 3500m, memory: 1Gi}}").await;
        node.create("ConfigMap", "kube-root-ca.crt", "data: {ca.crt: PEM}").await;
        node.create("ConfigMap", "settings", "data: {a: one, b: $(a)}\nbinaryData: {raw: /wA=}").await;
        node.create("Secret", "keys", "stringData: {a: hidden}").await;
        node
    }

    fn start(rig: &Rig, ground: &Path) -> PodFiles {
        let [root, host_resolv_conf, host_hosts] = ["nodes", "resolv.conf", "hosts"].map(|name| ground.join(name));
        let disks = Disks { root: ground.join("disks"), world: rig.world.clone() };
        PodFiles::start(
            rig,
            Settings { root, disks, cluster_dns: Ipv4Addr::new(10, 96, 0, 10), host_resolv_conf, host_hosts },
        )
    }

    async fn create(&self, kind: &str, name: &str, rest: &str) -> Arc<Object> {
        self.rig.create(&format!("apiVersion: v1\nkind: {kind}\nmetadata: {{name: {name}}}\n{rest}")).await
    }

    /// With one container, `main`. Both are the insides of YAML maps.
    async fn pod(&self, name: &str, container: &str, spec: &str) -> Arc<Object> {
        let containers = format!("containers: [{{name: main, image: app, {container}}}]");
        self.create("Pod", name, &format!("spec: {{nodeName: one, {containers}, {spec}}}")).await
    }

    async fn edit(&self, object: &Object, edit: impl Fn(&mut Value) + Sync) {
        self.rig.client.edit(object, edit).await.unwrap();
        self.rig.world.settle().await;
    }

    async fn start_pod(&self, pod: &Arc<Object>) -> Result<Prepared, String> {
        let describe =
            |failures: Vec<MountFailure>| Vec::from_iter(failures.iter().map(|it| it.to_string())).join("\n");
        self.files.set_up(pod).await.map_err(describe)?;
        let launch = Launch {
            pod,
            container: "main",
            attempt: 0,
            pod_ip: Ipv4Addr::new(10, 244, 0, 2),
            host_ip: Ipv4Addr::new(10, 0, 0, 1),
            image_entrypoint: &["entry".into()],
            image_cmd: &["$(a)".into()],
            image_env: &["a=image".into(), "OWN=x=y".into()],
        };
        self.files.prepare(&launch).map_err(|error| error.to_string())
    }

    async fn run(&self, name: &str, container: &str, spec: &str) -> Result<Prepared, String> {
        self.start_pod(&self.pod(name, container, spec).await).await
    }
}

impl Prepared {
    fn mount(&self, destination: &str) -> &Mount {
        self.mounts.iter().find(|mount| mount.destination == Path::new(destination)).unwrap()
    }

    /// Where the machine has what the container sees at `path`.
    fn locate(&self, path: &str) -> PathBuf {
        let locate = |mount: &Mount| Some(mount.source.join(Path::new(path).strip_prefix(&mount.destination).ok()?));
        self.mounts.iter().rev().find_map(locate).unwrap().components().collect()
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.locate(path)).unwrap()
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.env.iter().find_map(|variable| variable.strip_prefix(name)?.strip_prefix('='))
    }
}
