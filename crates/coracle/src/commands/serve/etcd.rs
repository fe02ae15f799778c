//! The flags of a server on etcd.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use coracle_cluster::{EtcdSettings, Membership};

#[derive(clap::Args)]
#[group(id = "etcd", requires = "etcd_servers")]
#[command(next_help_heading = "With --store etcd")]
pub struct Flags {
    /// The client URLs of etcd's members
    #[arg(long, value_delimiter = ',', value_name = "URLS", required_if_eq("store", "etcd"))]
    etcd_servers: Vec<String>,
    /// The authority that signs their certificates
    #[arg(long, value_name = "FILE")]
    etcd_cafile: Option<PathBuf>,
    /// The certificate to show them
    #[arg(long, value_name = "FILE", requires_all = ["etcd_keyfile", "etcd_cafile"])]
    etcd_certfile: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "etcd_certfile")]
    etcd_keyfile: Option<PathBuf>,
    /// Servers with the same prefix are one cluster
    #[arg(long, value_name = "PREFIX", default_value = "/coracle")]
    etcd_prefix: String,
    /// How long etcd keeps its history, for every prefix; 0 leaves compaction to others
    #[arg(long, value_name = "SECONDS", default_value = "300")]
    etcd_compaction_seconds: u32,
    /// The address to listen on
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    bind_address: IpAddr,
    /// More names or addresses for this server's certificate. Its kubeconfig and the other servers use the first
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    tls_san: Vec<String>,
}

impl Flags {
    pub fn membership(&self) -> Option<Membership> {
        let etcd = EtcdSettings {
            servers: self.etcd_servers.clone(),
            prefix: self.etcd_prefix.clone(),
            authority: self.etcd_cafile.clone(),
            identity: self.etcd_certfile.clone().zip(self.etcd_keyfile.clone()),
            compaction_interval: Duration::from_secs(self.etcd_compaction_seconds.into()),
        };
        (!etcd.servers.is_empty()).then(|| Membership {
            etcd,
            bind_address: self.bind_address,
            names: self.tls_san.clone(),
        })
    }
}
