//! A cluster of local nodes with a registry beside it, and short ways to make and watch its pods.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use super::traces::Traces;
use crate::{
    busybox::{Busybox, Registry},
    interop::{expect, kubectl::Kubectl},
    poll,
    sandbox::{CLUSTER, Sandbox},
};

/// Ends a script whose container is to stay until it is told to stop.
pub const STAY: &str = "trap exit TERM; sleep 1000 & wait";
/// Answers with the pod's name on port 80, and stays.
pub const SERVE: &str = "hostname > /tmp/index.html; httpd -h /tmp; trap exit TERM; sleep 1000 & wait";
/// The machine may be very busy.
const PATIENCE: Duration = Duration::from_secs(80);

pub struct Lab<'a> {
    pub sandbox: &'a Sandbox,
    pub kubectl: &'a Kubectl,
    pub registry: Registry,
    before: Traces,
}

impl<'a> Lab<'a> {
    pub async fn open(sandbox: &'a Sandbox, kubectl: &'a Kubectl, flags: &str) -> Result<Self> {
        let (before, registry) = (Traces::find()?, Busybox::build()?.serve().await?);
        expect::mentions(&sandbox.up(&format!("--provider local {flags}")).await?, &["real containers"])?;
        Ok(Self { sandbox, kubectl, registry, before })
    }

    /// Stops the cluster, which must leave nothing behind.
    pub async fn down(&self, flags: &str) -> Result<()> {
        Traces::find()?.ensure_more_of_each_kind_than(&self.before)?;
        self.coracle(&format!("down --dir {CLUSTER} {flags}")).await?;
        Traces::find()?.ensure_same_as(&self.before).context("after `down`")
    }

    pub async fn close(self) -> Result<()> {
        self.down("--delete").await?;
        ensure!(!self.sandbox.folder().join(CLUSTER).exists(), "the cluster's folder is still there");
        Ok(())
    }

    pub async fn coracle(&self, arguments: &str) -> Result<String> {
        self.sandbox.spawn(arguments)?.finish().await?.success()
    }

    /// It runs `script`, with `settings` laid over it.
    pub fn container(&self, name: &str, script: &str, settings: Value) -> Value {
        merged(json!({"name": name, "image": self.registry.image(), "command": ["sh", "-c", script]}), settings)
    }

    /// One that is ready when it answers.
    pub fn server(&self, settings: Value) -> Value {
        let probe = json!({"readinessProbe": {"httpGet": {"port": 80}, "periodSeconds": 1, "timeoutSeconds": 30}});
        self.container("main", SERVE, merged(probe, settings))
    }

    pub async fn create(&self, object: Value) -> Result<()> {
        let file = format!("{:08x}.json", rand::random::<u32>());
        self.kubectl.write(&file, &object.to_string())?;
        self.kubectl.run(&format!("create -f {file}")).await.map(drop)
    }

    /// Its label `app` is its name.
    pub async fn create_pod(&self, name: &str, container: Value, spec: Value) -> Result<()> {
        let mut pod = template(name, container, spec);
        pod["metadata"]["name"] = name.into();
        self.create(merged(pod, json!({"apiVersion": "v1", "kind": "Pod"}))).await
    }

    /// Creates a pod, and waits until it is ready.
    pub async fn start(&self, name: &str, container: Value, spec: Value) -> Result<()> {
        self.create_pod(name, container, spec).await?;
        self.wait(&format!("pod/{name}"), "condition=Ready").await
    }

    /// Creates a Deployment, and waits until all its pods are ready.
    pub async fn deploy(&self, name: &str, replicas: u32, container: Value, spec: Value) -> Result<()> {
        let selector = json!({"matchLabels": {"app": name}});
        let spec = json!({"replicas": replicas, "selector": selector, "template": template(name, container, spec)});
        self.create(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}))
            .await?;
        self.wait(&format!("deployment/{name}"), &format!("jsonpath={{.status.readyReplicas}}={replicas}")).await
    }

    /// `kubectl wait`. If it fails, the error has the object's state.
    pub async fn wait(&self, object: &str, condition: &str) -> Result<()> {
        let Err(error) = self.kubectl.run(&format!("wait {object} --for {condition} --timeout {PATIENCE:?}")).await
        else {
            return Ok(());
        };
        let status = self.get(object, ".status").await.unwrap_or_default();
        Err(error.context(format!("{object} has the status {status}")))
    }

    /// Waits for a field in the status of a pod's first container.
    pub async fn wait_for_container(&self, pod: &str, field: &str, value: &str) -> Result<()> {
        self.wait(&format!("pod/{pod}"), &format!("jsonpath={{.status.containerStatuses[0].{field}}}={value}")).await
    }

    pub async fn get(&self, objects: &str, path: &str) -> Result<String> {
        self.kubectl.run(&format!("get {objects} -o jsonpath={{{path}}}")).await
    }

    pub async fn get_of_container(&self, pod: &str, field: &str) -> Result<String> {
        self.get(&format!("pod/{pod}"), &format!(".status.containerStatuses[0].{field}")).await
    }

    /// The output of a script that must succeed in a pod.
    pub async fn sh(&self, pod: &str, script: &str) -> Result<String> {
        self.kubectl.spawn_words(["exec", pod, "--", "sh", "-c", script])?.finish().await?.success()
    }

    /// Repeats a test in a pod until it passes.
    pub async fn soon_in(&self, pod: &str, test: &str) -> Result<()> {
        let script = format!("until {test}; do test $((tries += 1)) -lt 200 || exit; sleep 0.2; done");
        self.sh(pod, &script).await.map(drop)
    }

    pub async fn soon_shows(&self, arguments: &str, parts: &[&str]) -> Result<()> {
        poll::until(PATIENCE, Duration::from_secs(1), async || self.kubectl.shows(arguments, parts).await).await
    }

    pub async fn soon_has_events(&self, pod: &str, parts: &[&str]) -> Result<()> {
        self.soon_shows(&format!("events --for pod/{pod}"), parts).await
    }

    /// The page that the host gets from an address and port.
    pub async fn fetch(&self, address: &str) -> Result<String> {
        let exchange = async {
            let (mut socket, mut reply) = (TcpStream::connect(address).await?, String::new());
            socket.write_all(b"GET / HTTP/1.0\r\n\r\n").await?;
            socket.read_to_string(&mut reply).await?;
            Ok(reply.split_once("\r\n\r\n").context("the reply is cut short")?.1.to_owned())
        };
        timeout(Duration::from_secs(3), exchange).await?
    }

    /// A pod's address, with the port of [`SERVE`].
    pub async fn address(&self, pod: &str) -> Result<String> {
        Ok(self.get(&format!("pod/{pod}"), ".status.podIP").await? + ":80")
    }

    pub async fn soon_answers(&self, address: &str, name: &str) -> Result<()> {
        poll::eventually(async || expect::reads(&self.fetch(address).await?, name)).await
    }
}

fn template(app: &str, container: Value, spec: Value) -> Value {
    json!({"metadata": {"labels": {"app": app}}, "spec": merged(json!({"containers": [container]}), spec)})
}

fn merged(mut base: Value, settings: Value) -> Value {
    json_patch::merge(&mut base, &settings);
    base
}
