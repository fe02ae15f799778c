//! One of several servers on one etcd. Each serves the API, and the leader runs the components too.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::{Api, Outside};
use coracle_model::World;
use coracle_reconcile::Context;
use coracle_server::{Outbound, Pki, Server, Tokens};
use coracle_store::{DataFolder, Etcd, EtcdError, EtcdSettings, Store};
use serde::{Deserialize, Serialize};

use super::{LiveCluster, listen, settle};
use crate::{Cluster, Settings, StartError, Surroundings, files, keys, kubeconfig, local};

const PAUSE: Duration = Duration::from_millis(50);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(1);

/// How a server takes part in a cluster on etcd.
pub struct Membership {
    pub etcd: EtcdSettings,
    pub bind_address: IpAddr,
    /// The names and addresses by which others reach it. The first is the one that it gives out.
    pub names: Vec<String>,
}

/// What the leader tells the other servers.
#[derive(Deserialize, Serialize)]
struct Introduction {
    host: String,
    port: u16,
    scheduler: bool,
    controllers: bool,
}

fn leader(etcd: &Etcd) -> Option<Introduction> {
    serde_json::from_str(&etcd.leader()?).ok()
}

fn url(host: &str, port: u16) -> String {
    if host.contains(':') { format!("https://[{host}]:{port}") } else { format!("https://{host}:{port}") }
}

impl Membership {
    fn names(&self) -> Vec<String> {
        let own = match self.bind_address {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            address => address,
        };
        self.names.iter().cloned().chain([own.to_string()]).collect()
    }

    /// For the folder, which would otherwise pass for that of a cluster without objects.
    fn describe(&self) -> String {
        format!("--store etcd --etcd-servers {} --etcd-prefix {}\n", self.etcd.servers.join(","), self.etcd.prefix)
    }
}

impl LiveCluster {
    /// Like [`Self::start`], for a server of the cluster in etcd, which it creates if it is the first.
    pub async fn join(
        path: &Path,
        membership: &Membership,
        port: Option<u16>,
        context: &str,
        settings: &Settings,
    ) -> Result<Self, StartError> {
        crate::twin::check(settings, true)?;
        if local::are_asked_for(settings) {
            return Err(StartError::LocalNodes(local::lack_on_etcd()));
        }
        files::refuse_foreign(path)?;
        let existing = DataFolder::exists(path).then(|| open(path)).transpose()?;
        if path.join(files::DATABASE).exists() {
            return Err(StartError::OtherStore { path: path.into(), flags: "--store sqlite".into() });
        }
        let last_port = existing.as_ref().and_then(|folder| folder.read(files::PORT).ok()??.trim().parse().ok());
        let (listener, port) = listen(membership.bind_address, port, last_port).await?;
        let world = World::real();
        let store = Store::on_etcd(&world, &membership.etcd).await?;
        let etcd = store.etcd().cloned().ok_or(EtcdError::Settings("the store is not on etcd".into()))?;
        Cluster::rehearse(Some(&store), settings).await?;

        let names = membership.names();
        let pki = etcd.agree_on("keys", &serde_json::json!(Pki::generate()?).to_string()).await?;
        let pki = keys::parse(&pki).map_err(StartError::KeysInEtcd)?.serving_as(&names)?;
        let (host, scheduler, controllers) = (names[0].clone(), settings.scheduler, settings.controllers);
        let url = url(&host, port);
        if leader(&etcd).is_some_and(|it| (it.scheduler, it.controllers) != (scheduler, controllers)) {
            return Err(StartError::OtherParts);
        }
        let folder = existing.map_or_else(|| open(path), Ok)?;
        folder.write(files::ETCD, &membership.describe())?;

        let outside = Outside {
            signer: Some(Arc::new(Tokens::new(&pki)?)),
            transport: Some(Arc::new(Outbound::default())),
            leader_runs_nodes: controllers,
            ..Outside::default()
        };
        let api = Cluster::open_api(&world, store, settings, outside);
        let candidate = Candidate {
            introduction: serde_json::json!(Introduction { host, port, scheduler, controllers }).to_string(),
            settings: Settings { scheduler, controllers, ..Settings::default() },
            api: api.clone(),
            etcd: etcd.clone(),
            pki: pki.clone(),
        };
        let mut cluster = match candidate.begin(settings).await {
            Ok(cluster) => cluster,
            Err(error) => {
                world.stop().await;
                etcd.resign().await;
                return Err(error);
            }
        };
        if membership.etcd.is_exposed() {
            cluster.warnings.push("etcd is reached without TLS, so the cluster's keys and Secrets are exposed".into());
        }
        let server = Server::new(api, &pki).with_limits(settings.limits);
        let server = server.among_others(&pki, Box::new(move || leader(&etcd).map(|it| (it.host, it.port))))?;
        folder.write(files::PORT, &format!("{port}\n"))?;
        folder.write(files::KUBECONFIG, &kubeconfig::for_admin(context, &url, &pki))?;
        settle(&world).await;
        server.listen(listener, &pki)?;
        Ok(Self { cluster, url, folder, controls: None })
    }

    /// On etcd, the URL of the server that leads.
    pub fn leader(&self) -> Option<String> {
        leader(self.cluster.api().etcd()?).map(|leader| url(&leader.host, leader.port))
    }

    /// Waits until this server cannot go on, which only happens on etcd.
    pub async fn failure(&self) -> EtcdError {
        match self.cluster.api().etcd() {
            Some(etcd) => etcd.halted().await,
            None => std::future::pending().await,
        }
    }
}

fn open(path: &Path) -> Result<DataFolder, StartError> {
    let folder = DataFolder::open(path)?;
    folder.write(files::PID, &format!("{}\n", std::process::id()))?;
    Ok(folder)
}

struct Candidate {
    introduction: String,
    /// Of the components alone.
    settings: Settings,
    api: Arc<Api>,
    etcd: Arc<Etcd>,
    pki: Pki,
}

impl Candidate {
    /// Applies `settings`, and either leads at once or stands by.
    async fn begin(self, settings: &Settings) -> Result<Cluster, StartError> {
        // Only the leader fills a new cluster.
        while !self.etcd.campaign(&self.introduction).await? && !Cluster::is_filled(&self.api) {
            self.api.world().sleep(PAUSE).await;
            self.etcd.catch_up().await?;
        }
        let mut cluster = Cluster::populate(&self.api, settings).await?;
        if self.etcd.leads() {
            self.lead(&mut cluster).await?;
        } else {
            let successor = Cluster { client: cluster.client.clone(), warnings: Vec::new(), local: None };
            self.api.world().clone().spawn(self.stand_by(successor));
        }
        Ok(cluster)
    }

    async fn stand_by(self, mut cluster: Cluster) {
        while !self.etcd.leads() {
            if self.etcd.vacancy().await.is_err() {
                return;
            }
            if let Err(error) = self.etcd.campaign(&self.introduction).await {
                tracing::warn!(%error, "cannot take the lead");
                self.api.world().sleep(PAUSE_AFTER_REFUSAL).await;
            }
        }
        tracing::info!("this server leads now");
        if let Err(error) = self.lead(&mut cluster).await {
            tracing::error!(%error, "cannot finish taking the lead");
        }
    }

    async fn lead(&self, cluster: &mut Cluster) -> Result<(), StartError> {
        if self.settings.controllers {
            coracle_server::signer::start(&Context::new(&self.api, "kube-controller-manager"), &self.pki)?;
        }
        let (authority, local) = (Some(self.pki.authority.certificate.clone()), Some(local::none_on_etcd()));
        cluster.start_components(&self.settings, Surroundings { authority, local, ..Surroundings::default() }).await
    }
}
