//! Upstream Kubernetes on loopback: the reference for behaviour and the peer for speed.

mod binaries;
mod credentials;

use std::{
    net::TcpListener,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::{client::Client, poll, process::Process};
pub use binaries::Binaries;

const START_LIMIT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    /// Leave out the scheduler and the controller manager
    #[arg(long)]
    bare: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let binaries = Binaries::find_or_install()?;
    let mut upstream = Upstream::start(&binaries).await?;
    if !args.bare {
        upstream.start_scheduler_and_controllers()?;
    }
    let version: Value = serde_json::from_slice(&upstream.client.connect().await?.get("/version").await?)?;
    eprintln!("Kubernetes {} was ready in {:.1?}; Ctrl-C stops it", version["gitVersion"], upstream.start_time);
    println!("{} --kubeconfig {}", binaries.path("kubectl").display(), upstream.kubeconfig().display());
    std::future::pending().await
}

/// A new upstream cluster with its rate limits lifted. Dropping it kills its processes and removes its data.
pub struct Upstream {
    // Before `folder`, so that nothing still writes there when it is removed.
    processes: Vec<Process>,
    folder: TempDir,
    pub binaries: Binaries,
    /// An administrator's client.
    pub client: Client,
    /// From launching etcd until the API server's `/readyz` passed.
    pub start_time: Duration,
}

impl Upstream {
    /// Starts etcd and the API server, and waits until they are ready.
    pub async fn start(binaries: &Binaries) -> Result<Self> {
        let folder = TempDir::with_prefix("upstream-")?;
        let [etcd_port, peer_port, api_port] = free_ports()?;
        credentials::write(folder.path(), api_port)?;
        let client = Client::from_kubeconfig(&folder.path().join(credentials::KUBECONFIG))?;

        let started = Instant::now();
        let mut etcd = spawn(binaries, "etcd", folder.path(), &etcd_flags(etcd_port, peer_port))?;
        // An API server that finds no etcd backs off for a second, which would count against it.
        wait_for(&mut etcd, async || Ok(TcpStream::connect(("127.0.0.1", etcd_port)).await.map(drop)?)).await?;
        let mut api = spawn(binaries, "kube-apiserver", folder.path(), &api_flags(etcd_port, api_port))?;
        wait_for(&mut api, async || client.connect().await?.get("/readyz").await.map(drop)).await?;
        let start_time = started.elapsed();

        Ok(Self { processes: vec![api, etcd], folder, binaries: binaries.clone(), client, start_time })
    }

    /// Launches the rest of the control plane, without waiting for it.
    pub fn start_scheduler_and_controllers(&mut self) -> Result<()> {
        let shared = format!(
            "--kubeconfig={} --leader-elect=false --secure-port=0 --kube-api-qps=20000 --kube-api-burst=20000",
            credentials::KUBECONFIG
        );
        // No kubelet renews a lease here, so with the default grace period every Node is soon tainted.
        let controllers = format!(
            "{shared} --node-monitor-grace-period=24h --root-ca-file={} --service-account-private-key-file={}",
            credentials::CERTIFICATE,
            credentials::SIGNING_KEY
        );
        for (name, flags) in [("kube-scheduler", &shared), ("kube-controller-manager", &controllers)] {
            self.processes.push(spawn(&self.binaries, name, self.folder.path(), flags)?);
        }
        Ok(())
    }

    pub fn process_ids(&self) -> Vec<u32> {
        self.processes.iter().map(Process::id).collect()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join(credentials::KUBECONFIG)
    }
}

/// Runs `name` in `folder`, so that `flags`, which white space separates, can name files there.
pub fn spawn(binaries: &Binaries, name: &str, folder: &Path, flags: &str) -> Result<Process> {
    Process::spawn(Command::new(binaries.path(name)).args(flags.split_whitespace()), folder)
}

/// Waits until `probe` passes, and no longer than `process` lives.
pub async fn wait_for(process: &mut Process, probe: impl AsyncFn() -> Result<()>) -> Result<()> {
    let outcome = poll::until(START_LIMIT, Duration::from_millis(20), async || match process.ensure_running() {
        Ok(()) => probe().await.map(Ok),
        Err(exit) => Ok(Err(exit)),
    });
    outcome.await?
}

pub fn free_ports() -> Result<[u16; 3]> {
    let bind = || TcpListener::bind("127.0.0.1:0");
    let held = [bind()?, bind()?, bind()?];
    Ok([held[0].local_addr()?.port(), held[1].local_addr()?.port(), held[2].local_addr()?.port()])
}

fn etcd_flags(port: u16, peer_port: u16) -> String {
    format!(
        "--data-dir=etcd --quota-backend-bytes=8000000000 --experimental-watch-progress-notify-interval=1s
         --listen-client-urls=http://127.0.0.1:{port} --advertise-client-urls=http://127.0.0.1:{port}
         --listen-peer-urls=http://127.0.0.1:{peer_port}"
    )
}

fn api_flags(etcd_port: u16, port: u16) -> String {
    use credentials::{CERTIFICATE, PROXY_CERTIFICATE, PROXY_KEY, SERVING_KEY, SIGNING_KEY, TOKENS, VERIFYING_KEY};
    format!(
        "--etcd-servers=http://127.0.0.1:{etcd_port}
         --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} --endpoint-reconciler-type=none
         --tls-cert-file={CERTIFICATE} --tls-private-key-file={SERVING_KEY}
         --proxy-client-cert-file={PROXY_CERTIFICATE} --proxy-client-key-file={PROXY_KEY}
         --requestheader-client-ca-file={PROXY_CERTIFICATE} --requestheader-username-headers=X-Remote-User
         --token-auth-file={TOKENS} --authorization-mode=Node,RBAC
         --service-account-key-file={VERIFYING_KEY} --service-account-signing-key-file={SIGNING_KEY}
         --service-account-issuer=https://kubernetes.default.svc
         --service-cluster-ip-range=10.96.0.0/16 --allow-privileged
         --enable-priority-and-fairness=false --max-requests-inflight=0 --max-mutating-requests-inflight=0"
    )
}
