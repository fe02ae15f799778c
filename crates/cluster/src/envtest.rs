//! A cluster in the place of controller-runtime's envtest, which brings its own keys, address and flags.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use coracle_api::{Catalog, Options, Outside};
use coracle_model::World;
use coracle_reconcile::Context;
use coracle_server::{Identity, Limits, Outbound, Pki, Server, Tokens, signer};
use coracle_store::{DataFolder, Store};
use tokio::net::TcpListener;

use crate::{Cluster, Settings, StartError, Surroundings, files, keys, local};

/// What runs beside the API server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Controllers {
    None,
    /// Garbage collection and namespace deletion.
    Collectors,
    /// The scheduler, every controller, and simulated nodes.
    All,
}

pub struct Plan {
    pub address: SocketAddr,
    pub serving: Identity,
    /// PEM.
    pub client_authorities: String,
    /// PEM. By default the cluster's own.
    pub token_key: Option<String>,
    pub options: Options,
    pub limits: Limits,
    pub controllers: Controllers,
    /// API versions or their resources, such as `batch/v1/jobs`, and whether each is meant to be served.
    pub runtime_config: Vec<(String, bool)>,
    pub warnings: Vec<String>,
}

/// Where the objects are kept, so that a server which is started again finds them.
#[derive(serde::Deserialize, serde::Serialize)]
pub struct Keeping {
    pub folder: PathBuf,
    pub syncs: bool,
}

pub struct Envtest {
    /// Its first client is sent its warnings too.
    pub cluster: Cluster,
    _lock: DataFolder,
}

impl Envtest {
    /// Returns once it serves.
    pub async fn start(plan: Plan, keeping: &Keeping) -> Result<Self, StartError> {
        let Plan { address, options, controllers, .. } = plan;
        // A health check that comes early waits here, and not until its next try.
        let listener = TcpListener::bind(address).await.map_err(|cause| StartError::Listen { address, cause })?;
        let (world, folder) = (World::real(), DataFolder::open(&keeping.folder)?);
        let open = if keeping.syncs { Store::on_sqlite } else { Store::on_unsynced_sqlite };
        let store = open(&world, &folder.path().join(files::DATABASE))?;

        let own = keys::read_or_make(&folder)?;
        let token_key = plan.token_key.unwrap_or(own.token_key);
        let pki = Pki { server: plan.serving, other_authorities: plan.client_authorities, token_key, ..own };
        let outside = Outside {
            signer: Some(Arc::new(Tokens::new(&pki)?)),
            transport: Some(Arc::new(Outbound::default())),
            options,
            ..Outside::default()
        };
        // Only envtest has the authority of the serving certificate, so that stands for itself.
        let (authority, local) = (Some(pki.server.certificate.clone()), Some(local::none_in_envtest()));
        let surroundings = Surroundings { outside, authority, local, ..Surroundings::default() };
        let is_whole = controllers == Controllers::All;
        let settings = Settings { scheduler: is_whole, controllers: is_whole, ..Settings::default() };
        let mut cluster = Cluster::start(&world, store, &settings, surroundings).await?;
        let context = Context::new(cluster.api(), "kube-controller-manager");
        match controllers {
            Controllers::None => {}
            Controllers::Collectors => coracle_controllers::start_collectors(&context),
            Controllers::All => signer::start(&context, &pki)?,
        }

        cluster.warnings.extend(plan.warnings);
        cluster.warnings.extend(unmet(&plan.runtime_config, &cluster.api().catalog()));
        let notices = cluster.warnings.iter().map(|warning| format!("coracle envtest: {warning}")).collect();
        let server = Server::new(cluster.api().clone(), &pki).with_limits(plan.limits).with_notices(notices);
        crate::live::settle(&world).await;
        server.listen(listener, &pki)?;
        Ok(Self { cluster, _lock: folder })
    }

    pub async fn stop(self) {
        self.cluster.world().stop().await;
    }
}

fn unmet(runtime_config: &[(String, bool)], catalog: &Catalog) -> Option<String> {
    let is_served = |name: &str| {
        let name = name.strip_prefix("api/").unwrap_or(name);
        let is_named = |version: &str, plural| name == version || name == format!("{version}/{plural}");
        name == "ga"
            || catalog.all().iter().any(|it| it.custom.is_none() && is_named(&it.api_version, it.resource.plural()))
    };
    let unmet = runtime_config.iter().filter(|(name, wanted)| name == "api/all" || is_served(name) != *wanted);
    let unmet = Vec::from_iter(unmet.map(|(name, wanted)| format!("{name}={wanted}")));
    let cause = "has no effect: the APIs that are on by default are served, and no others";
    (!unmet.is_empty()).then(|| format!("--runtime-config {} {cause}", unmet.join(",")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_runtime_config_that_does_not_hold_is_warned_of() {
        let cluster = Cluster::simulated(1, &Settings::default()).await.unwrap();
        let check = |name: &str, wanted| unmet(&[(name.to_owned(), wanted)], &cluster.api().catalog());
        for (name, is_served) in [("api/v1", true), ("batch/v1/jobs", true), ("api/alpha", false), ("a/v1", false)] {
            assert_eq!(check(name, is_served), None);
            assert!(check(name, !is_served).unwrap().contains(name));
        }
        assert!(check("api/all", true).is_some() && check("api/all", false).is_some());
    }
}
