//! Wires the parts into one cluster, live or virtual.

pub mod apply;
pub mod backup;
mod caveats;
pub mod envtest;
pub mod faults;
pub mod files;
#[cfg(all(target_os = "linux", feature = "containers"))]
mod images;
mod keys;
pub mod kubeconfig;
mod live;
pub mod local;
mod manifest;
mod stethoscope;
mod system_objects;
mod twin;

use std::path::PathBuf;
use std::sync::Arc;

use coracle_api::{Api, ApiError, Client, Outside, bootstrap};
use coracle_fleet::{Equipment, Folders};
use coracle_model::{Resource, World, fleet};
use coracle_reconcile::Context;
pub use coracle_store::EtcdSettings;
use coracle_store::Store;
pub use coracle_twin::{Twin, TwinError};
pub use live::{LiveCluster, Membership, Storage};
pub use manifest::{Manifest, ManifestError, Outline, read_text};
use serde_json::json;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: std::net::SocketAddr, cause: std::io::Error },
    #[error("{0} is not coracle's, and would be overwritten: choose an empty folder")]
    ForeignFile(PathBuf),
    #[error("{path} belongs to a cluster with `{flags}`: give the flags that it had, or choose another folder")]
    OtherStore { path: PathBuf, flags: String },
    #[error("the cluster's leader has another --disable: every server must leave out the same parts")]
    OtherParts,
    #[error("a twin must be a new cluster, and this one exists: choose another, or delete this one first")]
    NotNew,
    #[error("this twin was interrupted while it was being made: delete it, and make it again")]
    HalfTwin,
    #[error("a twin cannot be kept in etcd")]
    TwinOnEtcd,
    #[error(transparent)]
    Etcd(#[from] coracle_store::EtcdError),
    #[error(transparent)]
    Folder(#[from] coracle_store::FolderError),
    #[error(transparent)]
    Database(#[from] coracle_store::OpenError),
    #[cfg(all(target_os = "linux", feature = "containers"))]
    #[error(transparent)]
    Images(#[from] coracle_containers::images::Error),
    #[error("{0}")]
    LocalNodes(coracle_model::Text),
    #[error(transparent)]
    Pki(#[from] coracle_server::PkiError),
    #[error("the cluster's keys in {path} are lost or damaged: {cause}. `coracle restore` can bring back a backup's")]
    Keys { path: PathBuf, cause: std::io::Error },
    #[error("the cluster's keys in etcd are damaged: {0}")]
    KeysInEtcd(std::io::Error),
    #[error("cannot create the cluster's first objects: {0}")]
    Bootstrap(#[from] ApiError),
}

const DEFAULT_NODES: u32 = 3;

#[derive(Clone)]
pub struct Settings {
    pub scheduler: bool,
    /// Every loop but the scheduler, and every object that a bare API server lacks.
    pub controllers: bool,
    /// The size of the group `nodes`, which a new cluster gets if `manifests` has no group. Zero makes none.
    pub nodes: Option<u32>,
    /// Of that group.
    pub provider: &'static str,
    /// What starts the containers of local nodes, such as `crun`. By default that is built in.
    pub oci_runtime: Option<PathBuf>,
    /// What a new cluster starts as, in place of that group: `Some(Twin::from_dumps(&[path])?.into())`.
    pub twin: Option<Arc<Twin>>,
    pub manifests: Vec<Manifest>,
    /// Unless so, nodes tell the node controller directly that they are alive, and seldom renew their Leases.
    pub leases_are_read: bool,
    pub limits: coracle_server::Limits,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            scheduler: true,
            controllers: true,
            nodes: None,
            provider: fleet::SIMULATED,
            oci_runtime: None,
            twin: None,
            manifests: Vec::new(),
            leases_are_read: true,
            limits: coracle_server::Limits::default(),
        }
    }
}

/// What only a cluster with clients has.
#[derive(Default)]
pub struct Surroundings {
    pub outside: Outside,
    /// The certificate authority, as PEM.
    pub authority: Option<String>,
    pub local: Option<local::Supplier>,
    pub disk_folders: Option<Arc<dyn Folders>>,
}

/// An API and its components, with no server. It runs until its world stops.
pub struct Cluster {
    pub client: Client,
    /// What the API had to say about the manifests.
    pub warnings: Vec<String>,
    /// Absent without controllers.
    local: Option<coracle_fleet::LocalSupply>,
}

impl Cluster {
    /// On a single-threaded runtime, all that it does follows from `seed`.
    pub async fn simulated(seed: u64, settings: &Settings) -> Result<Self, StartError> {
        let world = World::simulated(seed);
        Self::start(&world, Store::in_memory(&world), settings, Surroundings::default()).await
    }

    /// Returns once the components have started. The world may not have settled.
    pub async fn start(
        world: &World,
        store: Store,
        settings: &Settings,
        mut surroundings: Surroundings,
    ) -> Result<Self, StartError> {
        let api = Self::open_api(world, store, settings, std::mem::take(&mut surroundings.outside));
        let mut cluster = Self::populate(&api, settings).await?;
        cluster.start_components(settings, surroundings).await?;
        cluster.change_twin(settings).await?;
        Ok(cluster)
    }

    fn open_api(world: &World, store: Store, settings: &Settings, outside: Outside) -> Arc<Api> {
        let caveats = if settings.controllers { caveats::STORED_ONLY } else { &[] };
        Api::new(world, store, Outside { caveats, ..outside })
    }

    async fn start_components(&mut self, settings: &Settings, surroundings: Surroundings) -> Result<(), StartError> {
        self.run_components(settings, surroundings);
        Ok(self.report_components(settings).await?)
    }

    /// It writes nothing itself, and a reset calls it again.
    fn run_components(&mut self, settings: &Settings, surroundings: Surroundings) {
        let api = self.api().clone();
        system_objects::keep(&Context::new(&api, "apiserver"));
        if settings.scheduler {
            coracle_scheduler::start(&Context::new(&api, "kube-scheduler"));
        }
        if settings.controllers {
            let pulses = coracle_controllers::start(
                &Context::new(&api, "kube-controller-manager"),
                surroundings.authority.as_deref(),
            );
            let context = Context::new(&api, "fleet");
            let supplier = api.cache().imported().map(|_| local::none_in_a_twin()).or(surroundings.local);
            let local = supplier.map_or_else(local::none_in_virtual_time, |supply| supply(&context));
            let stethoscope = Some(stethoscope::between(api.world(), pulses, settings.leases_are_read));
            let equipment = Equipment { stethoscope, disk_folders: surroundings.disk_folders };
            api.attach_nodes(Arc::downgrade(&coracle_fleet::start(&context, local.clone(), equipment)));
            self.local = Some(local);
        }
    }

    /// Whether a start has ever been completed. Each writes the ComponentStatuses last.
    fn is_filled(api: &Api) -> bool {
        api.cache().object(&Resource::new("componentstatuses").key("", "scheduler")).is_some()
    }

    async fn populate(api: &Arc<Api>, settings: &Settings) -> Result<Self, StartError> {
        let (is_new, is_twin) = (!Self::is_filled(api), twin::import(api, settings).await?);
        bootstrap::ensure(&Client::new(api.clone(), "apiserver")).await?;

        let client = Client::new(api.clone(), "coracle");
        if is_twin {
            let warnings = settings.twin.iter().flat_map(|twin| twin.summary.warnings());
            let warnings =
                warnings.chain(settings.nodes.map(|_| "--nodes is ignored: a twin has its own groups".into()));
            return Ok(Self { client, warnings: warnings.collect(), local: None });
        }
        let mut warnings = apply::all(&client, &settings.manifests).await?;
        if let Some(class) = coracle_controllers::standard_class(api.cache()).filter(|_| is_new && settings.controllers)
        {
            client.create(class).await?;
        }
        let has_group = !api.cache().objects(Resource::INSTANCE_GROUPS, "").is_empty();
        let size = settings.nodes.unwrap_or(DEFAULT_NODES);
        if size > 0 && (!is_new || !settings.controllers || has_group) {
            let ignored = "--nodes is ignored: it is for a new cluster that has controllers and no InstanceGroup. Edit a group instead";
            warnings.extend(settings.nodes.map(|_| ignored.to_owned()));
            let groups = api.cache().list::<fleet::InstanceGroup>("");
            if settings.provider == fleet::LOCAL && groups.iter().all(|it| it.spec.machine.provider != fleet::LOCAL) {
                warnings.push(ignored.replace("--nodes", "--provider"));
            }
        } else if size > 0 {
            let spec = json!({"provider": settings.provider, "minSize": size, "maxSize": size});
            let group = json!({"apiVersion": "coracle.dev/v1alpha1", "kind": "InstanceGroup", "metadata": {"name": "nodes"}, "spec": spec});
            client.create(group).await?;
        }
        Ok(Self { client, warnings, local: None })
    }

    /// The ComponentStatuses. A component is a part of this process, so it is healthy if it was started.
    async fn report_components(&self, settings: &Settings) -> Result<(), ApiError> {
        let report = |(name, runs): (&str, bool)| {
            let (status, message) = if runs { ("True", "ok") } else { ("False", "disabled") };
            let conditions = json!([{"type": "Healthy", "status": status, "message": message}]);
            json!({"apiVersion": "v1", "kind": "ComponentStatus", "metadata": {"name": name}, "conditions": conditions})
        };
        let reports = [("controller-manager", settings.controllers), ("scheduler", settings.scheduler)].map(report);
        coracle_reconcile::together(reports.map(|it| apply::one(&self.client, it)))
            .await
            .into_iter()
            .try_for_each(|it| it.map(drop))
    }

    /// Applies the manifests to a copy of `store`, or to an empty one, so that a bad one is found before any is kept.
    async fn rehearse(store: Option<&Store>, settings: &Settings) -> Result<(), StartError> {
        if settings.manifests.is_empty() {
            return Ok(());
        }
        let world = World::simulated(0);
        let copy = store.map_or_else(|| Store::in_memory(&world), |store| store.scratch_copy(&world));
        let api = Api::new(&world, copy, Outside::default());
        let outcome = async { Self::populate(&api, settings).await?.change_twin(settings).await }.await;
        world.stop().await;
        outcome
    }

    pub fn api(&self) -> &Arc<Api> {
        self.client.api()
    }

    pub fn world(&self) -> &World {
        self.api().world()
    }
}
