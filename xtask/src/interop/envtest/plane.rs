//! Launches the assets step by step as controller-runtime's envtest does, with its files and its flags.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use regex::Regex;
use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::interop::{kubectl::Kubectl, lifecycle::signal};
use crate::process::Process;
use crate::sandbox::Sandbox;
use crate::upstream::{free_ports, wait_for};

type Authority = CertifiedIssuer<'static, KeyPair>;

pub struct Plane {
    folder: PathBuf,
    kubectl: Kubectl,
    pub etcd: Process,
    etcd_url: String,
    port: u16,
    serving: Authority,
    clients: Authority,
}

impl Plane {
    /// Writes the assets and the keys, and starts etcd.
    pub async fn start(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<Self> {
        let (folder, mut command) = (sandbox.folder().to_owned(), sandbox.command());
        command.args(["envtest", "my assets"]).env("PATH", kubectl.program().with_file_name(""));
        let printed = Process::spawn(&mut command, &folder)?.finish().await?.success()?;
        ensure!(Path::new(printed.trim_end()) == folder.join("my assets"), "it printed {printed:?}");

        let [etcd_port, peer_port, port] = free_ports()?;
        let etcd_url = format!("http://127.0.0.1:{etcd_port}");
        ensure!(offers(&folder, "etcd", "unsafe-no-fsync").await?);
        let flags = format!(
            "--advertise-client-urls={etcd_url} --data-dir=data --listen-client-urls={etcd_url}
             --listen-peer-urls=http://127.0.0.1:{peer_port} --unsafe-no-fsync=true"
        );
        let mut etcd = Process::spawn(asset(&folder, "etcd").args(flags.split_whitespace()), &folder)?;
        wait_for(&mut etcd, async || is_healthy(TcpStream::connect(("127.0.0.1", etcd_port)).await?, "/health").await)
            .await?;

        let (serving, clients, accounts) = (authority()?, authority()?, authority()?);
        let names = CertificateParams::new(["localhost", "127.0.0.1"].map(String::from))?;
        let [certificate, key] = issue(&serving, names, ExtendedKeyUsagePurpose::ServerAuth)?;
        for (name, pem) in [
            ("apiserver.crt", certificate),
            ("apiserver.key", key),
            ("sa-signer.crt", accounts.pem()),
            ("sa-signer.key", accounts.key().serialize_pem()),
            ("client-cert-auth-ca.crt", clients.pem()),
        ] {
            fs::write(folder.join(name), pem)?;
        }
        Ok(Self { folder, kubectl: kubectl.clone(), etcd, etcd_url, port, serving, clients })
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}/", self.port)
    }

    /// `mode` is `CORACLE_ENVTEST`, and `more` are the flags that a suite appends.
    pub async fn spawn_api_server(&self, mode: &str, more: &str) -> Result<Process> {
        ensure!(!offers(&self.folder, "kube-apiserver", "insecure-port").await?);
        let (etcd, issuer, port) = (&self.etcd_url, self.url(), self.port);
        let flags = format!(
            "--allow-privileged=true --authorization-mode=RBAC --bind-address=127.0.0.1 --cert-dir=.
             --client-ca-file=client-cert-auth-ca.crt --disable-admission-plugins=ServiceAccount --etcd-servers={etcd}
             --secure-port={port} --service-account-issuer={issuer} --service-account-key-file=sa-signer.crt
             --service-account-signing-key-file=sa-signer.key --service-cluster-ip-range=10.0.0.0/24 {more}"
        );
        let mut command = asset(&self.folder, "kube-apiserver");
        Process::spawn(command.args(flags.split_whitespace()).env("CORACLE_ENVTEST", mode), &self.folder)
    }

    /// Returns once `/healthz` answers a client that has no credentials.
    pub async fn start_api_server(&self, mode: &str, more: &str) -> Result<Process> {
        let mut server = self.spawn_api_server(mode, more).await?;
        let anonymous = self.user("anyone", "none")?.client()?.with_token("unsent".into())?;
        wait_for(&mut server, async || is_healthy(anonymous.socket().await?, "/healthz").await).await?;
        Ok(server)
    }

    /// The asset `kubectl`, with a new client certificate.
    pub fn user(&self, name: &str, group: &str) -> Result<Kubectl> {
        let mut subject = CertificateParams::default();
        subject.distinguished_name.push(DnType::CommonName, name);
        subject.distinguished_name.push(DnType::OrganizationName, group);
        let [certificate, key] = issue(&self.clients, subject, ExtendedKeyUsagePurpose::ClientAuth)?;
        let [certificate, key, authority] = [certificate, key, self.serving.pem()].map(|it| BASE64_STANDARD.encode(it));
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "envtest",
            "contexts": [{"name": "envtest", "context": {"cluster": "envtest", "user": "envtest"}}],
            "users": [{"name": "envtest", "user": {"client-certificate-data": certificate, "client-key-data": key}}],
            "clusters": [{"name": "envtest", "cluster": {"server": self.url(), "certificate-authority-data": authority}}],
        });
        let path = self.folder.join(format!("{name}.kubecfg"));
        fs::write(&path, config.to_string())?;
        Ok(self.kubectl.replaced(self.folder.join("my assets/kubectl"), path))
    }

    pub fn admin(&self) -> Result<Kubectl> {
        self.user("admin", "system:masters")
    }
}

/// Returns what it has logged.
pub async fn stop(server: Process) -> Result<String> {
    signal(server.id(), Signal::TERM)?;
    server.finish().await?.log()
}

fn asset(folder: &Path, name: &str) -> Command {
    Command::new(folder.join("my assets").join(name))
}

async fn offers(folder: &Path, name: &str, flag: &str) -> Result<bool> {
    let help = Process::spawn(asset(folder, name).arg("--help"), folder)?.finish().await?.exit_with(0)?;
    Ok(Regex::new(&format!(r"(?m)^\s*--{flag}\b"))?.is_match(&help))
}

async fn is_healthy(mut socket: impl AsyncRead + AsyncWrite + Unpin, path: &str) -> Result<()> {
    socket.write_all(format!("GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n").as_bytes()).await?;
    let mut status = [0; 12];
    socket.read_exact(&mut status).await?;
    ensure!(status == *b"HTTP/1.1 200", "{path}: {}", String::from_utf8_lossy(&status));
    Ok(())
}

fn authority() -> Result<Authority> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "envtest-environment");
    Ok(CertifiedIssuer::self_signed(params, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)?)
}

/// The certificate and its key.
fn issue(authority: &Authority, mut params: CertificateParams, usage: ExtendedKeyUsagePurpose) -> Result<[String; 2]> {
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    params.extended_key_usages = vec![usage];
    Ok([params.signed_by(&key, authority)?.pem(), key.serialize_pem()])
}
