//! Three etcd members that demand a client certificate. Their ports are fixed, so they need a network namespace.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::{
    poll,
    process::Process,
    upstream::{self, Binaries},
};

pub const TLS_FLAGS: &str = "--etcd-cafile etcd-ca.crt --etcd-certfile client.crt --etcd-keyfile client.key";

pub struct Members<'a> {
    binaries: Binaries,
    folder: &'a Path,
    /// Each with its client URL. The first led them at the start.
    running: Vec<(String, Process)>,
}

impl<'a> Members<'a> {
    pub async fn start(folder: &'a Path) -> Result<Self> {
        write_certificates(folder)?;
        let mut members = Self { binaries: Binaries::find_or_install()?, folder, running: Vec::new() };
        let peer = |number| format!("http://127.0.0.1:2380{number}");
        let cluster = [0, 1, 2].map(|number| format!("m{number}={}", peer(number))).join(",");
        for number in 0..3 {
            let (url, peer) = (format!("https://127.0.0.1:2379{number}"), peer(number));
            let flags = format!(
                "--name m{number} --initial-cluster {cluster} --listen-peer-urls {peer} --initial-advertise-peer-urls {peer}
                 --listen-client-urls {url} --advertise-client-urls {url}
                 --cert-file member.crt --key-file member.key --client-cert-auth --trusted-ca-file etcd-ca.crt"
            );
            members.running.push((url, upstream::spawn(&members.binaries, "etcd", folder, &flags)?));
        }
        let leader = poll::eventually(async || {
            let table = members.etcdctl("endpoint status").await?;
            table.lines().position(|row| row.split(", ").nth(4) == Some("true")).context("no member leads")
        });
        let leader = leader.await?;
        members.running.swap(0, leader);
        Ok(members)
    }

    pub fn urls(&self) -> String {
        Vec::from_iter(self.running.iter().map(|(url, _)| url.as_str())).join(",")
    }

    /// The member that clients try first.
    pub fn kill_first(&mut self) {
        self.running.remove(0);
    }

    pub async fn etcdctl(&self, arguments: &str) -> Result<String> {
        let mut command = Command::new(self.binaries.path("etcdctl"));
        let access = format!("--endpoints {} --cacert etcd-ca.crt --cert client.crt --key client.key", self.urls());
        command
            .args(access.split(' '))
            .args(["--dial-timeout=30s", "--command-timeout=30s"])
            .args(arguments.split(' '));
        Process::spawn(&mut command, self.folder)?.finish().await?.success()
    }
}

fn write_certificates(folder: &Path) -> Result<()> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "etcd-ca");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    fs::write(folder.join("etcd-ca.crt"), authority.pem())?;
    for name in ["member", "client"] {
        let key = KeyPair::generate()?;
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &authority)?;
        fs::write(folder.join(format!("{name}.crt")), certificate.pem())?;
        fs::write(folder.join(format!("{name}.key")), key.serialize_pem())?;
    }
    Ok(())
}
